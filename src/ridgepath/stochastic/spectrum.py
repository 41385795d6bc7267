"""The eigenvalues of a sample of rows, and the damping that they call for."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg

from ridgepath.runtime.arrays import EPS, Array
from ridgepath.stochastic.preconditioner import Preconditioner

_GRAM_RESOLUTION = 1e-13  # smaller eigenvalues of a Gram matrix, relative to its largest, are noise
_SVD_RESOLUTION = 1e-26
_MAX_SVD_WORK = 2**28  # rows * columns * order; an SVD costs about five times the Gram route
_MIN_DAMPED = 0.25  # a direction with a smaller time * eigenvalue is not damped
_TIMES_PER_DECADE = 3
_ERROR_TOLERANCE = 1.01
_TIED_ERROR, _BALANCED_GAIN = 1.05, 1.1
_MAX_TARGETS = 32


def compute_gram(factor: Array) -> Array:
    """The Gram matrix on the shorter side of ``factor``."""
    return factor.T @ factor if factor.shape[0] >= factor.shape[1] else factor @ factor.T


@dataclass(frozen=True, eq=False)
class Spectrum:
    """The non-zero eigenvalues of ``factor' factor``, descending.

    ``vectors`` are the singular vectors of ``factor`` on its shorter side.
    """

    factor: Array
    values: Array
    vectors: Array

    @classmethod
    def from_factor(cls, factor: Array, gram: Array | None = None) -> "Spectrum":
        """Decompose the Gram matrix, or a small ``factor`` itself if squaring loses its rank."""
        tall = factor if factor.shape[0] >= factor.shape[1] else factor.T
        values, vectors = np.linalg.eigh(compute_gram(factor) if gram is None else gram)
        values, vectors, resolution = values[::-1], vectors[:, ::-1], _GRAM_RESOLUTION
        lost = vectors[:, values <= resolution * values[0]]
        if lost.size and tall.size * tall.shape[1] <= _MAX_SVD_WORK:
            residuals = np.square(tall @ lost).sum(axis=0)
            if residuals.max() > _SVD_RESOLUTION * values[0]:
                _, roots, right = scipy.linalg.svd(tall, full_matrices=False, lapack_driver="gesvd")
                values, vectors, resolution = roots**2, right.T, _SVD_RESOLUTION
        rank = np.count_nonzero(values > resolution * values[0])
        return cls(factor, values[:rank], np.ascontiguousarray(vectors[:, :rank]))

    @property
    def _is_tall(self) -> bool:
        return self.factor.shape[0] >= self.factor.shape[1]

    def compute_left_vectors(self) -> Array:
        if not self._is_tall:
            return self.vectors
        return self.factor @ (self.vectors / np.sqrt(self.values))

    def compute_damped_trace(self, time: float) -> float:
        """The mean squared norm of a row after damping for ``time``."""
        return float(np.sum(self.values / (1 + time * self.values)))

    def create_preconditioner(
        self, time: float, columns: Array, scale: Array, keep_all: bool = False
    ) -> Preconditioner:
        """The preconditioner for ``time``. ``keep_all`` includes the directions it barely damps."""
        rank = max(int(np.count_nonzero(time * self.values > _MIN_DAMPED)), 1)
        if keep_all or (len(self.values) == len(scale) and 3 * rank > len(scale)):
            rank = len(self.values)  # a full rotation takes one matrix product, a projection two
        basis = self.vectors[:, :rank]
        if not self._is_tall:
            basis = scipy.linalg.qr(self.factor.T @ basis, mode="economic")[0]
        basis = np.where(self.factor.any(axis=0)[:, None], basis, 0.0)  # for constant columns
        return Preconditioner(columns, basis, 1 / (1 + time * self.values[:rank]), scale, time)


@dataclass(frozen=True)
class TimeEstimate:
    """How long SGD is expected to need, how long to damp for, and the error expected then."""

    required_time: float
    damping_time: float
    error: float


def choose_balanced(errors: Array, balanced_errors: Array, chosen: int) -> int:
    """``chosen``, unless a model of almost the same error is far better for targets in small units.

    ``balanced_errors`` weight each target by the inverse of its variance.
    """
    tied = np.where(errors <= _TIED_ERROR * errors[chosen], balanced_errors, np.inf)
    return int(tied.argmin()) if _BALANCED_GAIN * tied.min() < balanced_errors[chosen] else chosen


def estimate_time(spectrum: Spectrum, Y: Array, intercept: Array, penalty: float) -> TimeEstimate:
    """Estimate the best stopping time from ridge's leave-one-out error on the sample.

    Ridge with the penalty ``1 / time`` resembles SGD after ``time``. ``Y`` is weighted like the
    rows of the factor, and ``intercept`` is the weighted column of ones, of norm 1, or zeros.
    Damped directions converge at the rate ``1 / damping_time``, which has to bring their error
    below the noise well before ``required_time``.
    """
    values, left = spectrum.values, spectrum.compute_left_vectors()
    norms = np.linalg.norm(Y, axis=0)
    variants = [Y] if Y.shape[1] == 1 else [Y, Y / np.where(norms > 0, norms, 1.0)]
    if Y.shape[1] > _MAX_TARGETS:  # random combinations keep the expected sum of squares
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (Y.shape[1], _MAX_TARGETS))
        variants = [each @ signs for each in variants]
    Y = np.hstack(variants)
    decades = np.log10(values[0] / values[-1]) + 4
    times = np.geomspace(0.1 / values[0], 1e3 / values[-1], int(_TIMES_PER_DECADE * decades) + 1)
    loadings, squares = left.T @ Y, left**2
    base_residuals, base_slack = Y - left @ loadings, 1 - intercept**2 - squares.sum(axis=1)
    interpolated = base_slack < 1e-6  # there both are rounding error
    base_residuals[interpolated], base_slack[interpolated] = 0.0, 0.0
    errors = np.empty((len(times), len(variants)))
    for index, time in enumerate(times):
        unfitted = 1 / (1 + values / (1 / time + penalty))
        residuals = base_residuals + left @ (unfitted[:, None] * loadings)
        slack = np.maximum(base_slack + squares @ unfitted, EPS**2)
        errors[index] = (
            np.square(residuals / slack[:, None]).sum(axis=0).reshape(len(variants), -1).sum(axis=1)
        )
    errors, balanced = errors[:, 0], errors[:, -1]
    best = int(np.argmax(errors <= _ERROR_TOLERANCE * errors.min()))
    best = choose_balanced(errors, balanced, best)
    error = max(errors[best] / errors[0], EPS) if errors[0] else 1.0
    e_folds = 4 - np.log(error)
    time = min(times[best], e_folds / (values[-1] + penalty))
    return TimeEstimate(float(time), float(time / e_folds), float(error))
