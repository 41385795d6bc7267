"""Access to ``X`` one row at a time, in any order, without copying it."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse

from ridgepath.data.compiled import read_only
from ridgepath.data.dataset import check_finite, store
from ridgepath.data.dense import SMALL_ENTRIES, Dense, rough_centre
from ridgepath.data.kernels import row_moments
from ridgepath.data.sparse import Sparse
from ridgepath.runtime import memory, threads
from ridgepath.runtime.arrays import Array, as_slice, batches
from ridgepath.stochastic import survey

_PIECE_ENTRIES = 2**23  # a kernel returns after about this many, so that Ctrl-C is heard
_ROW_OVERHEAD = 16  # what a row costs besides its entries, in entries
_LARGE_OFFSET = 100.0  # deviations; lazy centring loses the square of this in accuracy


class Rows(ABC):
    """``shift`` is what has been subtracted from the stored rows; centres are in ``X``'s units."""

    X: Any
    shift: Array
    stored: int

    @abstractmethod
    def operands(self, rows: Array) -> tuple[Array, ...]:
        """A kernel's leading arguments: the matrix, and where in it these rows are."""

    @abstractmethod
    def moments(self, weights: Array) -> tuple[Array, Array]:
        """Each column's weighted mean and variance. Raises if ``X`` is not finite."""

    @abstractmethod
    def added_moments(self, sums: Array, rows: Array, weights: Array, origin: Array) -> Array:
        """``sums`` plus the weighted sums of ``X[rows] - origin`` and of its squares.

        Sparse rows need their ``shift`` as the origin. Raises if the result is not finite.
        """

    @abstractmethod
    def norms(self, rows: Array, centre: Array, squares: Array) -> Array:
        """``(X[rows] - centre) ** 2 @ squares``"""

    @abstractmethod
    def times(self, rows: Array, centre: Array, matrix: Array) -> Array:
        """``(X[rows] - centre) @ matrix``, for one of the ``pieces`` of some rows."""

    @abstractmethod
    def read_block(self, rows: Array, columns: Array, centre: Array) -> Array:
        """``(X - centre)[rows][:, columns]`` as a new float64 array. ``columns`` ascend."""

    def sum_groups(
        self, rows: Array, factors: Array, groups: Array, columns: Array, centre: Array
    ) -> Array:
        """The sums of ``factors`` times the rows of ``read_block``, for ascending ``groups``."""
        sums = np.zeros((groups[-1] + 1, len(columns)))
        for piece in self.pieces(len(rows), 32):
            own = groups[piece]
            starts = np.searchsorted(own, np.arange(own[0], own[-1] + 2))
            matrix = scipy.sparse.csr_array((factors[piece], np.arange(len(own)), starts))
            sums[own[0] : own[-1] + 1] += self._multiply_block(matrix, rows[piece], columns, centre)
        return sums

    def _multiply_block(self, matrix: Any, rows: Array, columns: Array, centre: Array) -> Array:
        return matrix @ self.read_block(rows, columns, centre)

    @abstractmethod
    def count_non_zeros(self, rows: Array) -> Array:
        """The number of non-zeros in each column of ``X[rows]``."""

    @property
    def piece_entries(self) -> int:
        return _PIECE_ENTRIES

    def pieces(self, n_rows: int, repeats: int = 1) -> list[slice]:
        """Runs of rows that are quick to go through ``repeats`` times."""
        entries = min(self.piece_entries, 4 * _PIECE_ENTRIES // repeats)
        return batches(n_rows, entries / self.cost_of_row(self.stored / self.X.shape[0]))

    @staticmethod
    def cost_of_row(entries: float) -> float:
        return entries + _ROW_OVERHEAD

    def check_finite(self) -> None:
        check_finite(store(self.X, None), "X")

    def _checked(self, sums: Array) -> Array:
        if not np.isfinite(sums).all():
            self.check_finite()
            raise ValueError("The squares of X overflow. Rescale X.")
        return sums


class DenseRows(Rows):
    """C-ordered floats are read where they lie. Anything else is gathered a piece at a time."""

    def __init__(self, X: Any) -> None:
        self.X, self.shift = X, np.zeros(X.shape[1])
        self.stored = X.shape[0] * X.shape[1]
        self._direct: Array | None = None
        if isinstance(X, np.ndarray):
            if X.dtype in (np.float32, np.float64) and X.flags.c_contiguous and X.flags.aligned:
                self._direct = read_only(np.asarray(X))
            elif X.size <= SMALL_ENTRIES:
                self._direct = read_only(np.array(X, np.float64, order="C"))

    @cached_property
    def _storage(self) -> Any:
        return store(self.X, None)

    @property
    def piece_entries(self) -> int:
        if self._direct is not None:
            return _PIECE_ENTRIES
        # An eighth of the rows meets most cache lines of a column; fewer rows would waste them.
        return min(max(self.stored // 8, memory.BATCH_BYTES // 32), _PIECE_ENTRIES)

    def operands(self, rows: Array) -> tuple[Array, ...]:
        if self._direct is not None:
            return self._direct, rows
        distinct, places = np.unique(rows, return_inverse=True)
        return read_only(self._gathered(distinct)), places

    def _gathered(self, rows: Array) -> Array:
        X = self.X
        if not (isinstance(X, np.ndarray) and X.dtype.isnative) or X.dtype.char in "eg":
            return np.ascontiguousarray(self._storage.block(as_slice(rows)))
        out, source = np.empty((len(rows), X.shape[1])), read_only(np.asarray(X))
        threads.run(
            lambda own: survey.gather(source, rows[own], out[own]), batches(len(rows), 1024)
        )
        return out

    def moments(self, weights: Array) -> tuple[Array, Array]:
        with np.errstate(invalid="ignore", over="ignore"):
            storage = store(self.X, weights)
            mean, squares = storage.moments(weights)
        return storage.shift + mean, self._checked(squares) / weights.sum()

    def added_moments(self, sums: Array, rows: Array, weights: Array, origin: Array) -> Array:
        out = sums.copy()
        for piece in self.pieces(len(rows)):
            X, places = self.operands(rows[piece])
            row_moments(read_only(X[as_slice(places)]), origin, weights[piece], out, 0, len(places))
        return self._checked(out)

    def norms(self, rows: Array, centre: Array, squares: Array) -> Array:
        def fill(piece: slice) -> None:
            survey.dense_norms(*self.operands(rows[piece]), centre, squares, out[piece])

        out = np.empty(len(rows))
        threads.run(fill, self.pieces(len(rows)))
        return out

    def times(self, rows: Array, centre: Array, matrix: Array) -> Array:
        X, places = self.operands(rows)
        if X.size > SMALL_ENTRIES:
            return Dense(X, centre).times(matrix, places)
        return (X[places] - centre) @ matrix

    def read_block(self, rows: Array, columns: Array, centre: Array) -> Array:
        block = np.empty((len(rows), len(columns)))
        selection = as_slice(columns)
        for piece in self.pieces(len(rows), 32):
            X, indices = self.operands(rows[piece])
            np.subtract(X[as_slice(indices)][:, selection], centre[selection], out=block[piece])
        return block

    def count_non_zeros(self, rows: Array) -> Array:
        counts = np.zeros(self.X.shape[1], np.intp)
        for piece in self.pieces(len(rows), 32):
            X, indices = self.operands(rows[piece])
            counts += np.count_nonzero(X[indices], axis=0)
        return counts


class SparseRows(Rows):
    """CSR of any real type, read where it lies unless it has duplicates or large offsets."""

    def __init__(self, X: Any, shift: Array | None = None) -> None:
        self.X = X
        matrix = scipy.sparse.csr_array(X)
        if matrix.dtype.char in "eg" or not matrix.has_canonical_format:
            matrix = Sparse(matrix, None).matrix
        self._unshifted = self._matrix = matrix
        self.shift = np.zeros(X.shape[1]) if shift is None else shift
        if shift is not None and shift.any():
            ones = scipy.sparse.csr_array(np.ones((self.X.shape[0], 1)))
            self._matrix = self._matrix - ones @ scipy.sparse.csr_array(shift[None, :])
        parts = self._matrix.indptr, self._matrix.indices, self._matrix.data
        self._parts = [read_only(np.ascontiguousarray(part)) for part in parts]
        self.stored = self._matrix.nnz

    def operands(self, rows: Array) -> tuple[Array, ...]:
        return *self._parts, rows

    def moments(self, weights: Array) -> tuple[Array, Array]:
        def sums(piece: slice) -> Array:
            out, rows = np.zeros((len(self.shift), 2)), np.arange(piece.start, piece.stop)
            survey.csr_moments(*self.operands(rows), weights[piece], out)
            return out

        totals = threads.total(sums, self.pieces(len(weights), 8))
        mean, square = self._checked(totals.T) / weights.sum()
        return self.shift + mean, np.maximum(square - mean**2, 0.0)

    def added_moments(self, sums: Array, rows: Array, weights: Array, origin: Array) -> Array:
        out = sums.T.copy()
        for piece in self.pieces(len(rows)):
            survey.csr_moments(*self.operands(rows[piece]), weights[piece], out)
        return self._checked(out.T)

    def without_offsets(self, weights: Array, mean: Array, variance: Array) -> "SparseRows | None":
        """A copy in which the columns with large offsets are shifted, if there are any."""
        far = np.flatnonzero(np.abs(mean - self.shift) > _LARGE_OFFSET * np.sqrt(variance))
        if not len(far):
            return None
        shift = self.shift.copy()
        block = self._unshifted[:, far].toarray()
        rough = rough_centre(block, weights)  # exact for a constant, but it can be one row
        shift[far] = rough + np.average(block - rough, axis=0, weights=weights)
        return SparseRows(self.X, shift)

    def norms(self, rows: Array, centre: Array, squares: Array) -> Array:
        def fill(piece: slice) -> None:
            survey.csr_norms(*self.operands(rows[piece]), mean, squares, out[piece])

        out, mean = np.empty(len(rows)), centre - self.shift
        threads.run(fill, self.pieces(len(rows), 8))
        return np.maximum(out + mean**2 @ squares, 0.0)

    def times(self, rows: Array, centre: Array, matrix: Array) -> Array:
        return self._matrix[rows] @ matrix - (centre - self.shift) @ matrix

    def read_csr(self, rows: Array) -> Any:
        """``X[rows] - shift``"""
        return self._matrix[rows]

    def read_block(self, rows: Array, columns: Array, centre: Array) -> Array:
        block = self._unshifted[rows][:, as_slice(columns)].toarray()
        return np.subtract(block, centre[columns], dtype=np.float64)

    def _multiply_block(self, matrix: Any, rows: Array, columns: Array, centre: Array) -> Array:
        product = (matrix @ self._matrix[rows][:, as_slice(columns)]).toarray()
        return product - np.outer(matrix.sum(axis=1), (centre - self.shift)[columns])

    def count_non_zeros(self, rows: Array) -> Array:
        return self._unshifted[rows].count_nonzero(axis=0)


def as_rows(X: Any) -> Rows:
    return SparseRows(X) if scipy.sparse.issparse(X) else DenseRows(X)
