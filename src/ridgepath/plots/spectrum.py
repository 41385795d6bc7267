"""Each method's filter, over the spectrum of the data."""

from typing import Any, Self

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter
from scipy.sparse.linalg import LinearOperator

from ridgepath.estimators import checks
from ridgepath.estimators.path_function import regularization_path
from ridgepath.estimators.stochastic_path import StochasticPath
from ridgepath.filters import LinearFilter, Spectrum
from ridgepath.plots import fitted
from ridgepath.plots.display import Display, legend, method_style, signposted
from ridgepath.plots.ticks import plain_log_ticks
from ridgepath.runtime.arrays import Array
from ridgepath.selection.choice import best

# X is factorised for a picture only up to this smaller side, and this many operations.
MAX_SIDE, MAX_WORK = 1000, 2e10


class FilterDisplay(Display):
    """The share of each direction of the data that each method fits, at its best alpha.

    Attributes
    ----------
    filters : dict of str to (eigenvalues, shares)
        The chosen method's is that of the fitted model.
    method : str
        The chosen method.
    eigenvalues : ndarray or None
        The positive eigenvalues of the centred, weighted and perhaps standardised ``X'X``. None if
        they are not known.
    ritz_values : ndarray or None
        What Lanczos found in their place. They lie within the spectrum's range, but are neither
        eigenvalues nor spread like them.
    lines_ : dict of str to Line2D
    ax_, figure_
    """

    def __init__(
        self,
        *,
        filters: dict[str, tuple[Array, Array]],
        method: str,
        eigenvalues: Array | None,
        ritz_values: Array | None = None,
    ) -> None:
        self.filters, self.method = filters, method
        self.eigenvalues, self.ritz_values = eigenvalues, ritz_values

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any = None,
        *,
        sample_weight: Any = None,
        target: int = 0,
        ax: Axes | None = None,
    ) -> Self:
        """Plot the filters of the methods that were compared.

        The exact engine keeps the eigenvalues. After Lanczos they are computed from ``X`` and
        ``sample_weight``, if those are all the training rows and quick to factorise.
        """
        path = fitted.path_of(estimator)
        if isinstance(path, StochasticPath):
            raise fitted.NothingToPlot("SGD is not a filter on the spectrum, so it has none.")
        target = fitted.check_target(target, len(path.y_means))
        problem = fitted.Problem.of(path, target)
        nodes = problem.segment.spectrum.values
        is_exact = estimator.engine_ == "exact"
        eigenvalues = nodes if is_exact else _eigenvalues(estimator, X, sample_weight)
        known = nodes if eigenvalues is None else eigenvalues
        if not len(known):
            raise fitted.NothingToPlot("There is no filter to draw: X or y does not vary.")

        chosen, alpha = fitted.choice(estimator, target)
        stops = {
            name: curve.alphas[best(fitted.scores_of(curve, target))]
            for name, curve in estimator.cv_curves_.items()
        } | {chosen: alpha}
        # The grid ends on the largest eigenvalue, from which gradient descent takes its step.
        grid = np.geomspace(min(known[0] / 2, known[-1] / 30), known[-1], 200)
        filters = {}
        for method in (each for each in path.stop.filters if each.name in stops):
            stop = np.array([stops[method.name]])
            if isinstance(method, LinearFilter):
                shares = method.fractions(Spectrum(grid, path.total_weight), stop)[0]
                filters[method.name] = grid, shares
            elif is_exact or method.name == chosen or stop * path.max_time >= path.total_weight:
                # Its polynomial swings wildly between the values that it was built on.
                size = np.abs(problem.loading)
                seen = size > np.sqrt(np.finfo(size.dtype).eps) * size.max(initial=0.0)
                shares = problem.fits(method, stop)[0, seen] / problem.loading[seen]
                filters[method.name] = nodes[seen], shares
        return cls(
            filters=filters,
            method=chosen,
            eigenvalues=eigenvalues,
            ritz_values=None if is_exact else nodes,
        ).plot(ax)

    def _draw(self, ax: Axes) -> None:
        ax.set_xscale("log")
        self.lines_ = {}
        for method, (values, shares) in self.filters.items():
            style = method_style(method)
            if method == self.method and len(self.filters) > 1:
                style |= {"label": f"{style['label']} (chosen)", "linewidth": 3}
            if method == "cg":
                style |= {"linestyle": "", "marker": "o", "markersize": 3.5}
            (self.lines_[method],) = ax.plot(values, shares, rasterized=len(values) > 500, **style)
        backdrop = self._ritz_marks(ax) if self.eigenvalues is None else self._histogram(ax)
        shares = np.concatenate([shares for _, shares in self.filters.values()])
        ax.set_ylim(max(shares.min(initial=0), -1) - 0.04, min(shares.max(initial=1), 2) + 0.04)
        ax.yaxis.set_major_formatter(PercentFormatter(1.0, decimals=0))
        ax.invert_xaxis()
        plain_log_ticks(ax.xaxis)
        ax.set_xlabel(signposted("strong", "eigenvalue of a pattern", "faint"))
        ax.set_ylabel("share that is fitted")
        legend(ax, [*self.lines_.values(), backdrop])

    def _ritz_marks(self, ax: Axes) -> Artist:
        assert self.ritz_values is not None
        heights = np.full(len(self.ritz_values), 0.03)
        return ax.plot(
            self.ritz_values,
            heights,
            "|",
            color="0.5",
            markersize=9,
            transform=ax.get_xaxis_transform(),
            rasterized=len(heights) > 500,
            label="Ritz values",
        )[0]

    def _histogram(self, ax: Axes) -> Artist:
        assert self.eigenvalues is not None
        low, high = self.eigenvalues[0], self.eigenvalues[-1]
        edges = np.geomspace(min(low / 1.05, high / 30), high * 1.05, 31)
        counts = np.histogram(self.eigenvalues, edges)[0]
        self.counts_ax_ = behind = ax.twinx()
        self.counts_ = behind.stairs(counts, edges, fill=True, color="0.85", label="eigenvalues")
        top = max(1.1 * counts.max(), 3)
        behind.set_ylim(0, top)
        behind.set_ylabel("number of eigenvalues", color="0.4")
        behind.yaxis.set_major_locator(MaxNLocator(5, integer=True))
        behind.tick_params(axis="y", colors="0.4")
        behind.spines[["top", "left", "bottom"]].set_visible(False)
        behind.spines["right"].set_color("0.6")
        ax.set_zorder(behind.get_zorder() + 1)
        ax.patch.set_visible(False)
        return self.counts_


def _eigenvalues(estimator: Any, X: Any, sample_weight: Any) -> Array | None:
    """The spectrum that a Krylov fit never computed, if ``X`` gives it exactly and quickly."""
    if X is None or getattr(estimator, "class_weight", None):
        return None
    X = fitted.check_rows(estimator, X)
    weights = checks.check_weights(sample_weight, X.shape[0])
    weight = X.shape[0] if weights is None else weights.sum()
    side = min(X.shape)
    if (
        isinstance(X, LinearOperator)
        or side > MAX_SIDE
        or getattr(X, "nnz", X.shape[0] * X.shape[1]) * side > MAX_WORK
        or abs(weight / estimator.path_.total_weight - 1) > 1e-9
    ):
        return None
    path = regularization_path(
        X,
        np.zeros(X.shape[0]),
        fit_intercept=estimator.fit_intercept,
        sample_weight=weights,
        standardize=estimator.standardize,
        engine="exact",
    )
    return path.segments[0].spectrum.values
