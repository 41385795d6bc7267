"""A regression's held-out predictions, against the truth."""

from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from sklearn.base import is_classifier

from ridgepath.plots import fitted
from ridgepath.plots.display import Display, legend
from ridgepath.plots.text import LITERAL, narrowed
from ridgepath.plots.ticks import plain_ticks
from ridgepath.runtime.arrays import Array

MAX_POINTS = 3000


class PredictionDisplay(Display):
    """Each held-out row's true value against its prediction.

    Attributes
    ----------
    truth, predictions : ndarray
        All rows that were held out. Of more than 3000, a seeded sample is drawn.
    name : str or None
    points_ : Line2D
    ax_, figure_
    """

    def __init__(self, *, truth: Array, predictions: Array, name: str | None = None) -> None:
        self.truth, self.predictions, self.name = truth, predictions, name

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        y: Any,
        *,
        target: int = 0,
        name: str | None = None,
        ax: Axes | None = None,
    ) -> Self:
        """Plot ``cv_predictions_`` against the ``y`` that the model was fitted on."""
        predictions = fitted.held_out(estimator)
        if is_classifier(estimator):
            raise TypeError("PredictionDisplay is for regressions. Use ConfusionDisplay.")
        return cls.from_predictions(y, predictions, target=target, name=name, ax=ax)

    @classmethod
    def from_predictions(
        cls,
        y: Any,
        predictions: Any,
        *,
        target: int = 0,
        name: str | None = None,
        ax: Axes | None = None,
    ) -> Self:
        """Plot one target of any predictions. Rows whose prediction is NaN are left out."""
        y, predictions = fitted.as_columns(y), fitted.as_columns(predictions)
        if y.shape != predictions.shape:
            raise ValueError(
                f"y has {len(y)} rows of {y.shape[1]}, but the predictions have "
                f"{len(predictions)} rows of {predictions.shape[1]}."
            )
        target = fitted.check_target(target, y.shape[1])
        truth, found = (values[:, target].astype(np.float64) for values in (y, predictions))
        rows = fitted.rows_held_out(found)
        if not np.isfinite(truth[rows]).all():
            raise ValueError("y contains NaN or infinity in a row that has a prediction.")
        return cls(truth=truth[rows], predictions=found[rows], name=name).plot(ax)

    def _draw(self, ax: Axes) -> None:
        count = len(self.truth)
        rows = np.random.default_rng(0).choice(count, min(count, MAX_POINTS), replace=False)
        x, y = self.predictions[rows], self.truth[rows]
        crowded = count > 300
        sampled = f"{len(rows):,} of {count:,} rows" if count > len(rows) else "held-out rows"
        (self.points_,) = ax.plot(
            x,
            y,
            "o",
            color="#0072B2",
            markersize=3.5 if crowded else 5,
            markeredgewidth=0,
            alpha=0.35 if crowded else 0.6,
            rasterized=crowded,
            label=sampled,
        )
        low, high = min(x.min(), y.min()), max(x.max(), y.max())
        varies = high - low > 1e-12 * abs(high)
        margin = 0.04 * (high - low if varies else abs(high) or 1.0)
        ends = (low - margin, high + margin)
        (ideal,) = ax.plot(ends, ends, "k--", linewidth=1, label="perfect prediction")
        ax.set(xlim=ends, ylim=ends)
        for axis in (ax.xaxis, ax.yaxis):
            axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]))
            plain_ticks(axis)
        name = "value" if self.name is None else narrowed(self.name, 15)
        ax.set_xlabel(f"predicted {name}", **LITERAL)
        ax.set_ylabel(f"true {name}", **LITERAL)
        legend(ax, [self.points_, ideal])
