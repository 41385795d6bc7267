"""Triangular factors ``L L' = gram + shift I`` of a training set's normal equations."""

from collections.abc import Iterable

import numpy as np
import scipy.linalg

from ridgepath.bases.normal_equations import NormalEquations, PrimalEquations
from ridgepath.runtime.arrays import EPS, Array

_INVERSE_ITERATIONS = 3
_NULL_SPACE_ENERGY = 1e-19  # the rounding error of a computed null vector, columns equilibrated
_QR_BLOCK_SIZE = 64


class TriangularFactor:
    """Vectors are the rows of an array. Entries outside ``is_active`` are treated as zero."""

    def __init__(
        self, equations: NormalEquations, shift: float, lower: Array, is_active: Array
    ) -> None:
        self.equations, self.shift, self.is_active = equations, shift, is_active
        self._lower, self.dtype = lower, lower.dtype
        self._trtrs = scipy.linalg.get_lapack_funcs("trtrs", [lower])

    def solve_triangular(self, vectors: Array, transpose: bool = False) -> Array:
        """``L^-1`` or ``L^-T`` times each vector."""
        vectors = vectors * self.is_active
        norms = np.abs(vectors).max(axis=1, keepdims=True)  # float32 has little range
        columns = (vectors / np.where(norms, norms, 1)).T.astype(self.dtype)
        return norms * self._trtrs(self._lower, columns, lower=True, trans=transpose)[0].T

    def solve(self, vectors: Array) -> Array:
        return self.solve_triangular(self.solve_triangular(vectors), transpose=True)

    def get_pivots(self) -> Array:
        """Each diagonal entry of the matrix, less what the earlier ones explain of it."""
        return self._lower.diagonal() ** 2 * self.is_active


def _compute_jitter(equations: NormalEquations, order: int) -> float:
    """A bound on the relative rounding error of a factorization in float64."""
    # Long sums of a few distinct values, as in one-hot columns, gather rounding of one sign.
    return EPS * max(4096, 4 * order, min(len(equations.train), 10**6) / 4)


class CholeskyFactor(TriangularFactor):
    """In float64 the diagonal is raised by its rounding error, so that a null space is harmless."""

    def __init__(self, equations: NormalEquations, shift: float) -> None:
        matrix, self._sizes = equations.create_matrix()
        is_double, is_active = matrix.dtype == np.float64, self._sizes > 0
        self._jitter = _compute_jitter(equations, len(matrix)) if is_double else 0.0
        matrix[~is_active], matrix[:, ~is_active] = 0.0, 0.0
        diagonal = np.where(is_active, shift + self._jitter * self._sizes, 1.0)
        matrix[np.diag_indices(len(matrix))] += diagonal
        potrf = scipy.linalg.get_lapack_funcs("potrf", [matrix])
        lower, status = potrf(matrix.T, lower=True, clean=False, overwrite_a=True)
        self.is_positive_definite = status == 0
        super().__init__(equations, shift, lower, is_active)

    def is_accurate(self, tolerance: float) -> bool:
        """Whether an unshifted factor holds every direction of ``X``, by inverse iteration.

        In float32, solutions must have a relative error below ``tolerance``. In float64, every
        direction near the rounding error must be a null vector of ``X`` itself.
        """
        if not (self.is_positive_definite and self.is_active.any()):
            return self.is_positive_definite
        norms = np.sqrt(self._sizes)
        vector = np.random.default_rng(0).standard_normal(len(norms))
        for _ in range(_INVERSE_ITERATIONS):
            previous, vector = vector, norms * self.solve((norms * vector)[None])[0]
        if self.dtype == np.float32:
            smallest = np.linalg.norm(previous) / np.linalg.norm(vector)
            return bool(np.finfo(np.float32).eps * np.sqrt(len(norms)) < tolerance * smallest)
        vector *= self._jitter**_INVERSE_ITERATIONS  # a null vector now has its initial length
        square, data = float(vector @ vector), self.equations.data
        if square < 1e-12:
            return True
        resolution = max(float(np.finfo(data.dtype).eps), data.features.resolution)
        energy = self.equations.compute_energy(vector / np.where(self.is_active, norms, 1))
        return energy <= resolution**2 * square + _NULL_SPACE_ENERGY * max(square, 1.0)


def triangularize(blocks: Iterable[Array], order: int) -> Array:
    """``R`` of a QR factorization of the stacked blocks of rows."""
    upper = np.zeros((order, order), order="F")
    for block in blocks:
        upper = scipy.linalg.lapack.dtpqrt(
            0, min(_QR_BLOCK_SIZE, order), upper, block, overwrite_a=True
        )[0]
    return upper


class QRFactorizer:
    """Factors from the training rows, which hold twice the digits of the Gram matrix's."""

    def __init__(self) -> None:
        self._triangles: dict[NormalEquations, tuple[Array, Array]] = {}
        """Each training set's unshifted ``R``, and the sizes of its columns."""

    def __call__(self, equations: NormalEquations, shift: float) -> TriangularFactor:
        assert isinstance(equations, PrimalEquations)
        if equations not in self._triangles:
            sizes = equations.create_matrix()[1]
            blocks = (block * (sizes > 0) for block in equations.iterate_rows())
            self._triangles[equations] = triangularize(blocks, len(sizes)), sizes
        (triangle, sizes), data = self._triangles[equations], equations.data
        order, is_active = len(sizes), sizes > 0
        resolution = max(_compute_jitter(equations, order), float(np.finfo(data.dtype).eps))
        diagonal = np.sqrt(np.where(is_active, shift + resolution**2 * sizes, 1.0))
        upper = scipy.linalg.lapack.dtpqrt(
            order, min(_QR_BLOCK_SIZE, order), triangle, np.diag(diagonal)
        )[0]
        return TriangularFactor(equations, shift, np.asfortranarray(upper.T), is_active)
