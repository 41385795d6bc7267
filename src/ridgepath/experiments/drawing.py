"""The look that the figures share."""

from collections.abc import Collection
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from ridgepath.experiments.claims import STANDARD_ERRORS
from ridgepath.experiments.estimates import Estimate

# Okabe and Ito's colours, which survive colour blindness.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
LABELS = {
    "ridge": "ridge",
    "gf": "gradient flow",
    "gd": "GD",
    "cg": "CG",
    "sgd": "one-pass SGD",
    "replacement": "with replacement",
    "reshuffle": "reshuffled",
}
COLOURS = dict(zip(LABELS, PALETTE))


def panels(figure: Figure, rows: int, columns: int) -> list[Axes]:
    figure.set_size_inches(min(4.8 * columns, 12), 3.6 * rows)
    axes = [*figure.subplots(rows, columns, squeeze=False).flat]
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
    return axes


def style(method: str) -> dict[str, Any]:
    return {"label": LABELS[method], "color": COLOURS[method]}


def band(axes: Axes, x: Any, estimate: Estimate, **options: Any) -> None:
    """A curve with its error bars as a shaded band."""
    (line,) = axes.plot(x, estimate.value, **options)
    margin = STANDARD_ERRORS * estimate.error
    low, high = estimate.value - margin, estimate.value + margin
    axes.fill_between(x, low, high, color=line.get_color(), alpha=0.15, linewidth=0)


def points(axes: Axes, x: Any, estimate: Estimate, **options: Any) -> None:
    margin = STANDARD_ERRORS * np.asarray(estimate.error)
    options.setdefault("markersize", 4)
    axes.errorbar(x, estimate.value, margin, marker="o", **options)


def categories(axes: Axes, names: Collection[str]) -> None:
    axes.set_xticks(range(len(names)), names, rotation=25, ha="right", rotation_mode="anchor")
    axes.set_xlim(-0.5, len(names) - 0.5)


def limit(axes: Axes, height: float, label: str | None = None) -> None:
    axes.axhline(height, color="grey", linestyle="--" if label else ":", linewidth=1, label=label)


def finish(axes: Axes, title: str, x: str, y: str, log: str = "", legend: bool = True) -> None:
    """Name a panel. ``log`` lists the logarithmic axes."""
    axes.set(xlabel=x, ylabel=y, **{f"{name}scale": "log" for name in log})
    axes.set_title(title, fontsize=11)
    for axis in (axes.xaxis, axes.yaxis):
        low, high = axis.get_view_interval()
        if axis.get_scale() == "log" and high < 200 * low:
            axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axis.set_major_formatter(StrMethodFormatter("{x:g}"))
            axis.set_minor_formatter(NullFormatter())
    if legend:
        axes.legend(frameon=False, fontsize=8, handlelength=3)
