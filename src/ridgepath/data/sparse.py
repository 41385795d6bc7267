"""SciPy sparse matrices, held as CSR."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse

from ridgepath.data.compiled_sparse import SparseKernels
from ridgepath.data.dense import centre_of, sample_rows
from ridgepath.data.products import LibraryProducts, Products
from ridgepath.data.storage import Storage
from ridgepath.runtime import memory, threads
from ridgepath.runtime.arrays import ALL, Array, Index, as_slice, batches, unchecked

SMALL_ENTRIES = 30_000  # below this, SciPy's products finish before the kernels have loaded
DENSE_ENOUGH = 0.03  # from this density on, BLAS on blocks beats a sparse Gram product
_FULL = 0.75


class Sparse(Storage):
    """Only columns that are mostly full are shifted, and in a stored copy. The mean of any other
    column is less than two standard deviations."""

    is_sparse = True

    def __init__(self, X: Any, weights: Array | None, shift: Array | None = None) -> None:
        """Shift the columns by their rough centre under ``weights``, or else by ``shift``."""
        matrix = scipy.sparse.csr_array(X)
        if not matrix.has_canonical_format:
            matrix = matrix.astype(np.float64)  # a copy, where duplicates cannot overflow
            matrix.sum_duplicates()
        self.X, self.shape, self.dtype = matrix, matrix.shape, X.dtype
        self.shift = np.zeros(self.shape[1]) if shift is None else shift
        self.matrix = matrix.astype(np.float64, copy=False)
        if weights is not None:
            self._centre_full_columns(weights)
        if self.shift.any():
            ones = scipy.sparse.csr_array(np.ones((self.shape[0], 1)))
            self.matrix = self.matrix - ones @ scipy.sparse.csr_array(self.shift[None, :])
        self.entries = self.matrix.nnz
        self.nbytes = matrix.data.nbytes + matrix.indices.nbytes + matrix.indptr.nbytes

    def _with_data(self, data: Array) -> Any:
        return scipy.sparse.csr_array((data, self.matrix.indices, self.matrix.indptr), self.shape)

    @unchecked
    def _centre_full_columns(self, weights: Array) -> None:
        filled = weights @ self._with_data(np.ones(self.matrix.nnz))
        full = np.flatnonzero(filled >= _FULL * weights.sum())
        if len(full):
            self.shift[full] = centre_of(self.matrix[sample_rows(weights)][:, full].toarray())

    def _rows(self, rows: Index) -> Any:
        rows = rows if isinstance(rows, slice) else as_slice(rows)
        whole = isinstance(rows, slice) and rows.indices(self.shape[0]) == (0, self.shape[0], 1)
        return self.matrix if whole else self.matrix[rows]

    def block(
        self, rows: Index, columns: slice = ALL, dtype: Any = np.float64, out: Array | None = None
    ) -> Array:
        part = self._rows(rows) if columns == ALL else self.matrix[:, columns][rows]
        if out is None:
            return part.astype(dtype, copy=False).toarray()
        out[...] = part.toarray()
        return out

    def private_rows(self, rows: Array, scale: Array | None) -> Any:
        return (
            self.matrix[rows]
            if scale is None
            else self.matrix[rows] @ scipy.sparse.diags_array(scale)
        )

    @unchecked
    def moments(self, weights: Array) -> tuple[Array, Array]:
        first, second = weights @ self.matrix, weights @ self._with_data(self.matrix.data**2)
        mean = first / weights.sum()
        return mean, np.maximum(second - first * mean, 0.0)

    def products(self, deviations: Callable[[], Array], rough: bool) -> Products:
        return self.of_rows(ALL)

    def of_rows(self, rows: Index) -> Products:
        return (LibraryProducts if self.entries <= SMALL_ENTRIES else SparseKernels)(
            self._rows(rows)
        )

    @property
    def has_short_rows(self) -> bool:
        """Whether a number for each row and lane would cost as much as the products themselves."""
        n, p = self.shape
        return n >= 4 * p and self.entries <= 16 * n

    def first_non_finite(self) -> tuple[int, int, float] | None:
        bad = np.flatnonzero(~np.isfinite(self.X.data))
        if not len(bad):
            return None
        row = int(np.searchsorted(self.X.indptr, bad[0], side="right")) - 1
        return row, int(self.X.indices[bad[0]]), float(self.X.data[bad[0]])

    def times(self, matrix: Array, rows: Array) -> Array:
        return self._rows(rows).astype(matrix.dtype, copy=False) @ matrix

    def transposed_times(self, matrix: Array, rows: Array) -> Array:
        return self._rows(rows).astype(matrix.dtype, copy=False).T @ matrix

    def _is_dense_enough(self) -> bool:
        return self.entries >= DENSE_ENOUGH * self.shape[0] * self.shape[1]

    @unchecked
    def _column_gram(
        self, rows: Array, roots: Array | None, extra: Callable[[Index], Array], dtype: Any
    ) -> Array:
        if self._is_dense_enough():
            return super()._column_gram(rows, roots, extra, dtype)
        Z, others, p = self._rows(rows), extra(rows), self.shape[1]
        if roots is not None:
            Z, others = scipy.sparse.diags_array(roots[rows]) @ Z, roots[rows, None] * others
        out = np.empty((p + others.shape[1],) * 2, dtype)
        _outer_square(Z.T.tocsr(), Z, out[:p, :p])
        out[:p, p:] = Z.T @ others
        out[p:, :p], out[p:, p:] = out[:p, p:].T, others.T @ others
        return out

    @unchecked
    def row_gram(self, rows: Array, scale: Array | None, dtype: Any) -> Array:
        if self._is_dense_enough():
            return super().row_gram(rows, scale, dtype)
        Z = self._rows(rows)
        if scale is not None:
            Z = Z @ scipy.sparse.diags_array(scale)
        out = np.empty((len(rows), len(rows)), dtype)
        _outer_square(Z, Z.T.tocsr(), out)
        return out


def _outer_square(left: Any, right: Any, out: Array) -> None:
    """``out = left @ right``, in strips, since the sparse form of the whole can outgrow ``out``."""

    def fill(strip: slice) -> None:
        out[strip] = (left[strip] @ right).toarray()

    threads.run(fill, batches(len(out), memory.BATCH_BYTES // (8 * len(out))))
