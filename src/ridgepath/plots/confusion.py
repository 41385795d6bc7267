"""A classifier's held-out predictions, against the true classes."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from sklearn.base import is_classifier

from ridgepath.estimators.labels import Coding
from ridgepath.plots import fitted
from ridgepath.plots.display import Display
from ridgepath.plots.text import LITERAL, ems, narrowed
from ridgepath.runtime.arrays import Array

MAX_CLASSES = 10
_SLANT: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}


class ConfusionDisplay(Display):
    """How many held-out rows of each class were predicted as each class.

    Of more than ten classes, the ten commonest are shown, and a last column counts all others.

    Attributes
    ----------
    counts : ndarray of shape (shown, shown) or (shown, shown + 1)
        A row for each true class.
    labels : list
        The classes shown.
    n_right, n_rows : int
        Over all classes.
    name : str or None
    ax_, figure_
    """

    def __init__(
        self,
        *,
        counts: Array,
        labels: Sequence[Any],
        n_right: int,
        n_rows: int,
        name: str | None = None,
    ) -> None:
        self.counts, self.labels, self.name = counts, labels, name
        self.n_right, self.n_rows = n_right, n_rows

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
        """Plot ``cv_predictions_`` against the ``y`` that the model was fitted on.

        With several labels a row, ``target`` is the index of the label to show.
        """
        decisions = fitted.held_out(estimator)
        if not is_classifier(estimator):
            raise TypeError("ConfusionDisplay is for classifiers. Use PredictionDisplay.")
        return cls.from_decisions(y, decisions, estimator.classes_, target=target, name=name, ax=ax)

    @classmethod
    def from_decisions(
        cls,
        y: Any,
        decisions: Any,
        classes: Any,
        *,
        target: int = 0,
        name: str | None = None,
        ax: Axes | None = None,
    ) -> Self:
        """Plot any values of ``decision_function``. Rows of NaN are left out."""
        y, decisions, labels = fitted.as_columns(y), fitted.as_columns(decisions), list(classes)
        multilabel = y.shape[1] > 1
        width = y.shape[1] if multilabel else len(labels) if len(labels) > 2 else 1
        if decisions.shape != (len(y), width):
            raise ValueError(
                f"For this y the decisions must have {len(y)} rows of {width}; got "
                f"{len(decisions)} rows of {decisions.shape[1]}."
            )
        target = fitted.check_target(target, y.shape[1])
        rows = fitted.rows_held_out(decisions[:, target])
        if multilabel:
            labels, truth = ["no", "yes"], (y[rows, target] > 0).astype(np.intp)
            decisions = decisions[:, target]
        else:
            truth = _codes(y[rows, 0], labels)
        found = Coding(np.arange(len(labels)), False).decode(decisions)[rows]

        sizes = np.bincount(truth, minlength=len(labels))
        shown = np.sort(np.argsort(-sizes, kind="stable")[:MAX_CLASSES])
        places = np.full(len(labels), len(shown))
        places[shown] = np.arange(len(shown))
        side = len(shown) + 1
        counts = np.bincount(places[truth] * side + places[found], minlength=side**2)
        return cls(
            counts=counts.reshape(side, side)[:-1, : min(len(labels), side)],
            labels=[labels[code] for code in shown],
            n_right=int((truth == found).sum()),
            n_rows=len(truth),
            name=name,
        ).plot(ax)

    def _draw(self, ax: Axes) -> None:
        height, width = self.counts.shape
        shares = self.counts / np.maximum(self.counts.sum(axis=1, keepdims=True), 1)
        edges = (np.arange(size + 1) - 0.5 for size in (width, height))
        ax.pcolormesh(*edges, shares, cmap="Blues", vmin=0, vmax=1, edgecolor="white")
        size = min(12.0, 300 / (width * len(f"{self.counts.max():,} ")))
        for row, column in zip(*np.nonzero(self.counts if width > 4 else self.counts + 1)):
            ax.text(
                column,
                row,
                f"{self.counts[row, column]:,}",
                ha="center",
                va="center",
                color="white" if shares[row, column] > 0.6 else "black",
                fontsize=size,
                in_layout=False,
            )
        names = [narrowed(label, 9) for label in self.labels]
        across = [*names, "any other"][:width]
        slanted = width * (max(map(ems, across)) + 0.5) > 21
        ax.set_xticks(range(width), across, **(LITERAL | _SLANT if slanted else LITERAL))
        ax.set_yticks(range(height), names, **LITERAL)
        ax.set_ylim(height - 0.5, -0.5)
        ax.tick_params(length=0)
        ax.spines[:].set_visible(False)
        name = "class" if self.name is None else narrowed(self.name, 12)
        ax.set_xlabel(f"predicted {name}", **LITERAL)
        ax.set_ylabel(f"true {name}", **LITERAL)


def _codes(y: Array, labels: list[Any]) -> Array:
    places = {label: code for code, label in enumerate(labels)}
    try:
        return np.fromiter(map(places.__getitem__, y.tolist()), np.intp, len(y))
    except KeyError as error:
        raise ValueError(f"y holds {error}, which is not one of the model's classes.") from None
