"""What the displays share: their axes, the clock, and legends."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.transforms import offset_copy
from numpy.typing import ArrayLike

from ridgepath.experiments.drawing import COLOURS
from ridgepath.plots.text import LITERAL, ems
from ridgepath.plots.ticks import plain_log_ticks
from ridgepath.runtime.arrays import Array

NAMES = {
    "ridge": "ridge",
    "gf": "gradient flow",
    "gd": "gradient descent",
    "cg": "conjugate gradients",
    "sgd": "stochastic gradient descent",
}
LEGEND_EMS = 23  # the widest label that leaves a small figure its shape


class Display(ABC):
    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on ``ax``, or on a new pyplot figure, and set ``ax_`` and ``figure_``."""
        if ax is None:
            import matplotlib.pyplot as plt  # only here, so that given axes need no backend

            _, ax = plt.subplots(layout="constrained")
        self.ax_, self.figure_ = ax, ax.figure
        ax.spines[["top", "right"]].set_visible(False)
        self._draw(ax)
        return self

    @abstractmethod
    def _draw(self, ax: Axes) -> None: ...


class Clock:
    """A logarithmic axis of alphas on which time runs to the right.

    Alpha 0 and infinity, which a logarithm cannot place, get a labelled tick beyond the rest.
    """

    def __init__(self, alphas: Array) -> None:
        inner = alphas[(alphas > 0) & np.isfinite(alphas)]
        inner = inner if len(inner) else np.ones(1)
        self.low, self.high = float(inner.min()), float(inner.max())
        gap = max(3.0, (self.high / self.low) ** 0.15)
        self._ends = {0.0: self.low / gap, np.inf: self.high * gap}
        self._marks = {self._ends[a]: s for a, s in ((0.0, "0"), (np.inf, "∞")) if a in alphas}

    def __call__(self, alphas: ArrayLike) -> Array:
        """The positions of some alphas."""
        alphas = np.asarray(alphas, np.float64)
        return np.select([alphas == end for end in self._ends], [*self._ends.values()], alphas)

    def label(self, ax: Axes) -> None:
        ax.set_xscale("log")
        plain_log_ticks(ax.xaxis, self._marks)
        ends = [self.low, self.high, *self._marks]
        margin = max(1.1, (max(ends) / min(ends)) ** 0.03)
        ax.set_xlim(max(ends) * margin, min(ends) / margin)
        ax.set_xlabel(signposted("simpler model", "alpha", "closer fit"))


def signposted(left: str, name: str, right: str) -> str:
    """An axis's name between the meanings of its ends. SVG would collapse ordinary spaces."""
    return (2 * "\N{EM SPACE}").join([f"← {left}", name, f"{right} →"])


def method_style(method: str) -> dict[str, Any]:
    style = {"label": NAMES[method], "color": COLOURS[method], "linewidth": 2}
    # Gradient descent starts like conjugate gradients and goes on like flow, so it lies on top.
    return style | {"linestyle": (0, (2, 2)), "zorder": 2.2} if method == "gd" else style


def legend(ax: Axes, handles: Sequence[Artist]) -> None:
    """A legend whose labels are shown to the letter: below the axes, if a layout makes room."""
    labels = [str(handle.get_label()) for handle in handles]
    place: dict[str, Any] = {"loc": "best"}
    if (figure := ax.figure.figure).get_layout_engine() is not None:
        drop = 3.6 * ax.xaxis.label.get_fontproperties().get_size_in_points()
        half = (len(labels) + 1) // 2
        across = sum(max(map(ems, side), default=0) for side in (labels[:half], labels[half:]))
        place = {
            "loc": "upper center",
            "bbox_to_anchor": (0.5, 0),
            "bbox_transform": offset_copy(ax.transAxes, figure, y=-drop, units="points"),
            "ncols": 2 if across <= LEGEND_EMS - 3 else 1,
            "frameon": False,
            "borderaxespad": 0,
            "columnspacing": 1.2,
        }
    # The labels are set afterwards, since Matplotlib drops those that start with an underscore.
    box = ax.legend(handles, ["label"] * len(labels), handlelength=1.5, **place)
    for text, label in zip(box.get_texts(), labels):
        text.set(text=label, **LITERAL)
