"""A fitted regularisation path: coefficients, intercepts and predictions at any time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike

from ridgepath.bases.basis import Basis, span
from ridgepath.data.convert import as_matrix, get_column_names
from ridgepath.data.dataset import Dataset
from ridgepath.data.dense import SMALL_ENTRIES
from ridgepath.data.project import project
from ridgepath.filters import ConjugateGradients, Filter, Spectrum
from ridgepath.runtime import memory, threads
from ridgepath.runtime.arrays import Array, batches
from ridgepath.runtime.devices import HOST, Device, device_of
from ridgepath.runtime.objects import FullCopyMixin

_SMALL_PRODUCT = 1e7  # operations; forming all directions takes less time than choosing a few
_SPAN_TOLERANCE = 1e-10  # the relative error of a path that is reduced to fewer directions
_SPAN_DIRECTIONS = 30  # about as many span one target's path to that tolerance
_SPAN_RANGE = 1e-12  # over a wider spectrum, a small error in a fit is large in its coefficients


@dataclass
class Segment(FullCopyMixin):
    """The spectral problem of some targets. A fit's coefficients are ``left @ right @ fit``."""

    targets: slice
    spectrum: Spectrum
    loadings: Array
    y_means: Array
    left: Any
    """Dense, sparse, or a list of dense blocks of columns that are joined only if need be."""
    right: Array | None
    deferred: bool = False
    """Whether ``left`` holds dense training rows, just to put off their product with ``right``."""

    def __getstate__(self) -> dict[str, Any]:
        return vars(self.multiply_deferred())

    @property
    def has_sparse_rows(self) -> bool:
        """Whether ``left`` holds sparse training rows. Sparse directions are in BSR format."""
        return getattr(self.left, "format", None) in ("csc", "csr")

    def multiply_deferred(self) -> "Segment":
        """The same segment, with directions in place of any dense training rows."""
        if not self.deferred:
            return self
        return replace(self, left=self.left @ self.right, right=None, deferred=False)

    def get_used_features(self) -> Array:
        """The rows of ``left`` that can be non-zero."""
        if not scipy.sparse.issparse(self.left):
            return np.arange(len(self.left[0] if isinstance(self.left, list) else self.left))
        by_feature = self.left.tocsr() if self.has_sparse_rows else self.left
        return np.flatnonzero(np.diff(by_feature.indptr))

    def compute_directions(self, matrix: Array) -> Array:
        """``left @ matrix`` as a new dense array, on the rows ``get_used_features()``."""
        left: Any = np.hstack(self.left) if isinstance(self.left, list) else self.left
        if scipy.sparse.issparse(left):
            left = left.tocsr()[self.get_used_features()]
        shape = left.shape[0], matrix.shape[1]
        memory.require(
            3 * 8 * shape[0] * shape[1],
            f"Replacing the model's training rows by directions of shape {shape}",
            "save(model, path, keep_rows=True) writes the rows instead.",
        )
        return left @ matrix

    def expand_directions(self, directions: Array) -> Any:
        """A ``left`` from ``compute_directions``. Unused features, often most, take no memory."""
        if not scipy.sparse.issparse(self.left):
            return directions
        used, shape = self.get_used_features(), (self.left.shape[0], directions.shape[1])
        if not directions.size:
            return np.zeros(shape, directions.dtype)
        pointers = np.append(0, np.cumsum(np.bincount(used, minlength=shape[0])))
        return scipy.sparse.bsr_array((directions[:, None], np.zeros_like(used), pointers), shape)

    def reduce(self, fits: Array) -> Array:
        return fits if self.right is None else fits @ self.right.T

    def coef(self, fits: Array) -> Any:
        reduced = self.reduce(fits)
        if not isinstance(self.left, list):
            return reduced @ self.left.T
        parts = np.split(reduced, np.cumsum([block.shape[1] for block in self.left]), axis=1)
        return sum(part @ block.T for part, block in zip(parts, self.left))

    def project(self, X: Any, centre: Array) -> Array:
        """``(X - centre) @ left``"""
        left = np.hstack(self.left) if isinstance(self.left, list) else self.left
        return project(X, left, centre).astype(self.loadings.dtype, copy=False)

    def predict(self, X: Any, fits: Array, centre: Array) -> Array:
        """Predictions about the targets' means, of shape (rows, fits), by the cheaper order."""
        if (
            len(fits) <= len(self.spectrum.values if self.right is None else self.right)
            and len(fits) * X.shape[1] <= 8 * memory.MB
        ):
            return project(X, self.coef(fits).T, centre)
        return self.project(X, centre) @ self.reduce(fits).T


@dataclass(frozen=True)
class Stop:
    """For each target, an index into ``filters`` and an alpha."""

    filters: Sequence[Filter]
    methods: Array
    alphas: Array

    def by_method(self, targets: slice) -> Iterator[tuple[Filter, Array]]:
        """Each filter in use, with a mask of its targets."""
        methods = self.methods[targets]
        for index, method in enumerate(self.filters):
            if (mask := methods == index).any():
                yield method, mask

    def fits(self, spectrum: Spectrum, loadings: Array, targets: slice) -> Array:
        fits = np.empty_like(loadings)
        for method, mask in self.by_method(targets):
            fits[mask] = method.fit_each(spectrum, loadings[mask], self.alphas[targets][mask])
        return fits


def segment(basis: Basis, stop: Stop, smallest: float | None, tolerance: float) -> Segment:
    """Detach a basis from the data, keeping the path down to alpha ``smallest``, or just its stop.

    A path spans few dimensions, about three for each target and digit of ``tolerance``, so only
    those are carried back to the features where that saves work. The stop itself is always kept to
    rounding error.
    """
    data, spectrum, targets = basis.data, basis.spectrum, basis.targets
    count, rank = targets.stop - targets.start, len(spectrum.values)
    loadings, y_means = load_all(basis)
    y_means = y_means + data.targets.shift[targets]

    # Where the features hold a private copy of the rows that is no larger than the directions,
    # or small outright, the coefficients stay combinations of those rows.
    sparse = data.features.is_sparse
    needed = count * (1 if smallest is None else -3 * np.log10(tolerance))
    few = count == 1 or needed < rank
    huge = 8 * data.n_features * min(needed, rank) > 8 * data.features.nbytes + 16 * memory.MB
    small = not sparse and data.features.entries <= SMALL_ENTRIES and smallest is not None
    as_large = not (sparse or few) and 2 * count < rank and data.work_dtype == np.float64
    dual = data.features.is_resident and ((sparse and huge) or (small and few) or as_large)
    if dual and (weights := basis.row_weights()) is not None:
        rows = data.features.private_rows(data.rows, None if data.scale is None else data.scale**2)
        return Segment(targets, spectrum, loadings, y_means, rows.T, weights, deferred=not sparse)

    # The path of conjugate gradients fills its Krylov space, so there is nothing to save.
    fills = all(isinstance(method, ConjugateGradients) for method, _ in stop.by_method(targets))
    if fills and smallest is not None and (factors := basis.factors()):
        blocks = [data.scaled(block) for block in factors[0]]
        return Segment(targets, spectrum, loadings, y_means, blocks, factors[1])

    right = None
    large = data.features.entries * rank > _SMALL_PRODUCT or sparse or smallest is None
    if basis.costly_coefficients and basis.compressible and large and few:
        right = span(stop.fits(spectrum, loadings, targets).astype(np.float64), 1e-14)
        if smallest is not None:
            parts = stop.by_method(targets)
            knots = [method.knots(spectrum, loadings[mask], smallest) for method, mask in parts]
            right = span(np.concatenate(knots), tolerance, right)
    left = data.scaled(basis.coefficients(right)).astype(loadings.dtype, copy=False)
    right = None if right is None else right.astype(loadings.dtype, copy=False)
    return Segment(targets, spectrum, loadings, y_means, left, right)


def load_all(basis: Basis) -> tuple[Array, Array]:
    def load(own: slice) -> None:
        loadings[own], means[own] = basis.load(slice(first + own.start, first + own.stop))

    first, count = basis.targets.start, basis.targets.stop - basis.targets.start
    if count <= 512:
        return basis.load(basis.targets)
    loadings = np.empty((count, len(basis.spectrum.values)), basis.data.work_dtype)
    means = np.empty(count)
    threads.run(load, batches(count, 512))
    return loadings, means


class Path(FullCopyMixin):
    """The models that a method passes through, indexed by time.

    Time is ``1 / lam`` for ridge, ``t`` for gradient flow, the summed step sizes for gradient
    descent and ``rho`` for conjugate gradients; ``alpha = total_weight / time`` in scikit-learn's
    units. Time 0 is the mean, and time infinity the minimiser of the criterion.

    Each method takes one time, or an array of times, whose shape then leads the result's.

    Attributes
    ----------
    total_weight : float
        The sum of the sample weights, or the number of rows.
    max_time : float
        The latest time that the path holds.
    """

    device: Device = HOST
    """Where coefficients and intercepts are delivered."""
    is_factored = False
    """Whether it holds only the factors of the chosen coefficients, and no other time."""

    def __init__(
        self, data: Dataset, segments: list[Segment], stop: Stop, centre: Array, smallest: float
    ) -> None:
        self.total_weight = data.weight
        self.max_time = data.weight / smallest if smallest else np.inf
        self.segments, self.stop, self.dtype = segments, stop, data.dtype
        self.centre = data.in_original_units(centre)
        self.target_shape: tuple[int, ...] = (data.n_targets,)
        self.feature_names: list[str] | None = None

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds directions in place of training rows."""
        state = vars(self).copy()
        if "segments" in state:
            state["segments"] = [self.remove_rows(part) for part in self.segments]
        return state

    def remove_rows(self, part: Segment, max_bytes: float = np.inf) -> Segment:
        """``part`` with directions in place of its training rows.

        Sparse rows stay if their directions would exceed ``max_bytes``.
        """
        if not part.has_sparse_rows:
            return part.multiply_deferred()
        values, right = part.spectrum.values, None
        max_width = max_bytes / (8 * max(len(part.get_used_features()), 1))
        expected_width = _SPAN_DIRECTIONS * len(part.loadings)
        is_reducible = expected_width < len(values) and values[0] >= _SPAN_RANGE * values[-1]
        if is_reducible and expected_width <= max_width:
            right = self._span_fits(part)
        if len(values if right is None else right) > max_width:
            return part
        assert part.right is not None
        weights = part.right if right is None else part.right @ right.T
        return replace(
            part, left=part.expand_directions(part.compute_directions(weights)), right=right
        )

    def _span_fits(self, part: Segment) -> Array:
        """Orthonormal rows that span the fits along the path, and its stop to rounding error."""
        spectrum, loadings = part.spectrum, part.loadings.astype(np.float64)
        smallest = self.total_weight / self.max_time
        methods = self.stop.by_method(part.targets)
        knots = [method.knots(spectrum, loadings[mask], smallest) for method, mask in methods]
        stops = span(self.stop.fits(spectrum, loadings, part.targets), 1e-14)
        return span(np.concatenate(knots), _SPAN_TOLERANCE, stops)

    def coef(self, time: ArrayLike) -> Array:
        """Coefficients, of shape (features,) or (targets, features) for each time."""
        return self.device.put(self._along(time, Segment.coef, len(self.centre)))

    def intercept(self, time: ArrayLike) -> Any:
        """The intercept, a number or one for each target, for each time."""
        at_zero = self.predict(np.zeros((1, len(self.centre))), time)
        return self.device.put(at_zero.squeeze(np.ndim(time))[()])

    def predict(self, X: Any, time: ArrayLike) -> Array:
        """Predictions, of shape (rows,) or (rows, targets) for each time."""

        def predictions(part: Segment, fits: Array) -> Array:
            centred = part.predict(X, fits, self.centre).T
            return centred + np.resize(part.y_means, len(centred))[:, None]

        device, X = device_of(X), self._checked(X)
        result = self._along(time, predictions, X.shape[0])
        return device.put(result.mT if self.target_shape else result)

    def time_at(self, step: ArrayLike) -> Any:
        """The time after some steps of gradient descent or conjugate gradients.

        Steps may be fractional. Conjugate gradients have a clock for each target, and it stands
        still once they have converged.
        """
        steps = non_negative(step, "step")
        times = self._times_at(steps)
        if np.isfinite(self.max_time):  # a clock that stands still out there has merely run out
            stalled = times == self._times_at(np.maximum(np.ceil(steps) - 1, 0))
            self._reach(np.max(times * stalled, initial=0.0))
        return times

    def _times_at(self, steps: Array) -> Any:
        times = np.empty((steps.size, len(self.stop.methods)))
        for part in self.segments:
            for method, mask in self.stop.by_method(part.targets):
                found = method.time_at(part.spectrum, part.loadings[mask], steps.ravel())
                times[:, part.targets][:, mask] = found
        return times.reshape(steps.shape + self.target_shape)[()]

    def _checked(self, X: Any) -> Any:
        names = get_column_names(X)
        if None not in (names, self.feature_names) and names != self.feature_names:
            raise ValueError(
                f"X has the columns {names}, but the path was fitted on {self.feature_names}, "
                "in that order."
            )
        X = as_matrix(X)
        if X.shape[1] != len(self.centre):
            raise ValueError(
                f"X has {X.shape[1]} features, but the path was fitted on {len(self.centre)}."
            )
        return X

    def _reach(self, time: float) -> None:
        if time > self.max_time * (1 + 1e-9):
            raise ValueError(
                f"This path ends at time {self.max_time:.6g}, where the search for the best model "
                f"stopped, and {time:.6g} lies beyond. Use regularization_path for a whole path."
            )

    def _along(self, time: ArrayLike, apply: Callable[[Segment, Array], Array], size: int) -> Array:
        """``apply`` to the fits at each time, in the shape (times, targets, size)."""
        times = non_negative(time, "time")
        self._reach(times.max(initial=0.0))
        with np.errstate(divide="ignore"):
            alphas = self.total_weight / times.ravel()
        result = np.empty((len(alphas), len(self.stop.methods), size), self.dtype)
        for part in self.segments:
            fits = np.empty((len(alphas), *part.loadings.shape), part.loadings.dtype)
            for method, mask in self.stop.by_method(part.targets):
                fits[:, mask] = method.fit(part.spectrum, part.loadings[mask], alphas)
            flat = fits.reshape(len(alphas) * fits.shape[1], fits.shape[2])
            result[:, part.targets] = apply(part, flat).reshape(*fits.shape[:2], size)
        return result.reshape(*times.shape, *self.target_shape, size)

    def _at_stop(self, part: Segment, use: Callable[[slice, slice, Array], None]) -> None:
        """Hand over batches of chosen fits, with their places in ``part`` and among all targets."""

        def batch(own: slice) -> None:
            targets = slice(part.targets.start + own.start, part.targets.start + own.stop)
            use(own, targets, self.stop.fits(part.spectrum, part.loadings[own], targets))

        threads.run(batch, batches(len(part.loadings), 512))

    def chosen_coef(self) -> Array:
        """The coefficients at each target's own stop, of shape (targets, features)."""

        def store(_: slice, targets: slice, fits: Array) -> None:
            coef[targets] = part.coef(fits)

        shape = (len(self.stop.methods), len(self.centre))
        memory.require(
            shape[0] * shape[1] * self.dtype.itemsize,
            f"coef_, of shape {shape},",
            "predict works without it.",
        )
        coef = np.empty(shape, self.dtype)
        for part in self.segments:
            self._at_stop(part, store)
        return coef

    def chosen_predictions(self, X: Any) -> Array:
        """The predictions at each target's own stop, without forming the coefficients."""

        def store(own: slice, targets: slice, fits: Array) -> None:
            result[:, targets] = projected @ part.reduce(fits).T + part.y_means[own]

        result = np.empty((X.shape[0], len(self.stop.methods)), self.dtype)
        for part in self.segments:
            projected = part.project(X, self.centre)
            self._at_stop(part, store)
        return result

    @property
    def y_means(self) -> Array:
        """The predictions at ``centre``, which are the same all along the path."""
        return np.concatenate([part.y_means for part in self.segments])


def non_negative(values: ArrayLike, name: str) -> Array:
    array = np.asarray(values, dtype=np.float64)
    if not (array >= 0).all():
        raise ValueError(f"{name} must be 0 or more; got {array[~(array >= 0)].flat[0]}.")
    return array
