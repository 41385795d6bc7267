"""How the largest coefficients grow along the path."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from ridgepath.data.dataset import Dataset
from ridgepath.estimators import checks
from ridgepath.estimators.stochastic_path import StochasticPath
from ridgepath.experiments.drawing import PALETTE
from ridgepath.paths import Path
from ridgepath.plots import fitted
from ridgepath.plots.display import LEGEND_EMS, Clock, Display, legend
from ridgepath.plots.text import narrowed
from ridgepath.plots.ticks import plain_ticks
from ridgepath.runtime import memory
from ridgepath.runtime.arrays import Array, batches

_POINTS = 80


class CoefficientPathDisplay(Display):
    """The coefficients of one target along the chosen method's path.

    Attributes
    ----------
    alphas : ndarray of shape (points,)
        Descending, and no further than the path goes.
    values : ndarray of shape (points, shown)
    alpha : float
        The chosen alpha.
    chosen : ndarray of shape (shown,)
        The values there, largest first.
    columns : ndarray of shape (shown,)
        The indices of the columns shown.
    names : list of str
        The names of the first few, which get a colour. The rest are grey.
    per_deviation : bool
        Whether each coefficient is multiplied by its column's standard deviation.
    lines_ : list of Line2D
    ax_, figure_
    """

    def __init__(
        self,
        *,
        alphas: Array,
        values: Array,
        alpha: float,
        chosen: Array,
        columns: Array,
        names: Sequence[str],
        per_deviation: bool,
    ) -> None:
        self.alphas, self.values, self.alpha, self.chosen = alphas, values, alpha, chosen
        self.columns, self.names, self.per_deviation = columns, names, per_deviation

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any = None,
        *,
        sample_weight: Any = None,
        target: int = 0,
        feature_names: Any = None,
        n_named: int = 6,
        n_shown: int = 40,
        ax: Axes | None = None,
    ) -> Self:
        """Plot the ``n_shown`` columns that are largest in the chosen model, and name ``n_named``.

        Given ``X``, each coefficient is multiplied by its column's standard deviation there, which
        makes columns in different units comparable. ``target`` is a row of ``coef_``. A
        classifier's path is that of its regression on -1 and +1, before calibration.
        """
        path = fitted.path_of(estimator)
        target = fitted.check_target(target, len(path.y_means))
        checks.check_count(n_named, "n_named")
        checks.check_count(n_shown, "n_shown")
        width = estimator.n_features_in_
        if feature_names is None:
            feature_names = getattr(estimator, "feature_names_in_", None)
        if feature_names is not None:
            feature_names = fitted.check_names(feature_names, width, "feature_names")
        scale = None if X is None else _deviations(fitted.check_rows(estimator, X), sample_weight)
        method, alpha = fitted.choice(estimator, target)
        alphas, coef = _walk(path, target, method, alpha)

        def effects(alphas: Array) -> Array:
            return coef(alphas) * (1.0 if scale is None else scale)

        chosen = effects(np.array([alpha]))[0]
        columns = np.argsort(-np.abs(chosen), kind="stable")[:n_shown]
        held = width * (len(path.y_means) if isinstance(path, StochasticPath) else 1)
        pieces = batches(len(alphas), max(64 * memory.MB // (8 * held), 1))
        return cls(
            alphas=alphas,
            values=np.concatenate([effects(alphas[piece])[:, columns] for piece in pieces]),
            alpha=alpha,
            chosen=chosen[columns],
            columns=columns,
            names=[
                f"x{j}" if feature_names is None else str(feature_names[j])
                for j in columns[:n_named]
            ],
            per_deviation=scale is not None,
        ).plot(ax)

    def _draw(self, ax: Axes) -> None:
        clock = Clock(np.append(self.alphas, self.alpha))
        x, stop, named = clock(self.alphas), float(clock(self.alpha)), len(self.names)
        ax.axhline(0, color="black", linewidth=0.6)
        ax.axvline(stop, color="grey", linestyle=":", linewidth=1.5)
        others = [np.column_stack([x, values]) for values in self.values.T[named:]]
        ax.add_collection(LineCollection(others, color="0.8", linewidth=0.7, zorder=1))
        self.lines_ = []
        for place, name in enumerate(self.names):
            lap, colour = divmod(place, len(PALETTE))
            self.lines_ += ax.plot(
                x,
                self.values[:, place],
                color=PALETTE[colour],
                linestyle=("-", "--", ":")[lap % 3],
                linewidth=2,
                label=narrowed(name, LEGEND_EMS),
            )
            ax.plot(stop, self.chosen[place], "o", color=PALETTE[colour], markersize=6)
        clock.label(ax)
        # Past the stop, coefficients may grow by orders of magnitude and flatten all the rest.
        early = self.alphas >= min(self.alpha, self.alphas[0] / 100)
        reach = 2.5 * np.abs(self.values[early]).max(initial=0.0)
        seen = np.append(np.clip(self.values, -reach, reach) if reach else self.values, self.chosen)
        low, high = min(seen.min(), 0.0), max(seen.max(), 0.0)
        margin = 0.06 * (high - low) or 1.0
        ax.set_ylim(low - margin, high + margin)
        ax.set_ylabel("effect of one standard deviation" if self.per_deviation else "coefficient")
        plain_ticks(ax.yaxis)
        legend(ax, self.lines_)


def _deviations(X: Any, sample_weight: Any) -> Array | None:
    weights = checks.check_weights(sample_weight, X.shape[0])
    data = Dataset(X, np.zeros((X.shape[0], 1)), weights)
    return np.sqrt(data.column_squares / data.weight) if data.features.has_entries else None


def _walk(
    path: Path, target: int, method: str, alpha: float
) -> tuple[Array, Callable[[Array], Array]]:
    """The alphas worth drawing, and a map from alphas to coefficients (alphas, features)."""
    if isinstance(path, StochasticPath):

        def checkpoints(alphas: Array) -> Array:
            coef = path.coef(path.total_weight / alphas)
            return coef[:, target] if path.target_shape else coef

        return path.total_weight / path.times[1:], checkpoints

    if not path.max_time:
        raise fitted.NothingToPlot("The path ends where it starts, as the mean was fit enough.")
    problem = fitted.Problem.of(path, target)
    own = next(each for each in path.stop.filters if each.name == method)
    values = own.penalised(problem.segment.spectrum)
    smallest, largest = (values[0], values[-1]) if len(values) else (1.0, 1.0)
    end = path.total_weight / path.max_time
    high, low = 30 * largest, max(smallest / 30, min(alpha, largest) / 1000)
    if 0 < alpha < np.inf:
        high, low = max(high, 3 * alpha), min(low, alpha)
    low = max(low, end)
    alphas = np.geomspace(max(high, 10 * low), low, _POINTS)
    alphas = np.unique(np.append(alphas, alpha))[::-1]
    # A path that ends at the stop can do so a rounding error early.
    return (
        alphas[alphas >= end * (1 - 1e-9)],
        lambda alphas: problem.segment.coef(problem.fits(own, alphas)),
    )
