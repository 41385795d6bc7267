"""NumPy arrays of any real type and memory order."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ridgepath.data import compiled
from ridgepath.data.compiled import DenseKernels, read_only
from ridgepath.data.products import BlockProducts, LibraryProducts, Products
from ridgepath.data.storage import POOLED_WIDTH, Storage
from ridgepath.runtime import threads
from ridgepath.runtime.arrays import ALL, Array, Index, unchecked

SMALL_ENTRIES = 2**20  # up to this size a shifted copy is cheaper than shifting block by block
_COMPILED_SUMS = 2**22  # entries; for a single pass over fewer, the kernels are not worth loading
_SAMPLE_ROWS = 32
_MILD_OFFSET = 1e3  # a mean of this many deviations costs unshifted products three digits


def rough_centre(X: Array, weights: Array) -> Array:
    """The mean of a few rows drawn by weight. It is exact for a constant column."""
    return centre_of(X[sample_rows(weights)])


def sample_rows(weights: Array) -> Array:
    cumulative = np.cumsum(weights)
    count = min(_SAMPLE_ROWS, 1 + len(weights) // 8)
    return np.searchsorted(cumulative, (np.arange(count) + 0.5) * (cumulative[-1] / count))


@unchecked
def centre_of(rows: Array) -> Array:
    sample, count = rows.astype(np.float64), len(rows)
    first = sample[0].copy()
    sample -= first
    centre = first + sample.sum(axis=0) / count
    if not np.isfinite(centre).all():
        centre[~np.isfinite(centre)] = 0.0  # the bad entries are found and reported later
    # Rounded to float32 where X is, so that float32 arithmetic subtracts the very same number.
    return centre.astype(rows.dtype).astype(np.float64) if rows.dtype == np.float32 else centre


def unshifted_precision(shift: Array, spread: Array, rough: bool) -> Any:
    """The arithmetic in which products may leave out the shift, or None if none is safe.

    Offsets cost digits, which float32 cannot spare.
    """
    varying = spread > 0
    offset = (np.abs(shift[varying]) / spread[varying]).max(initial=0.0)
    if offset > _MILD_OFFSET:
        return None
    typical = np.linalg.norm(shift[varying]) / (np.linalg.norm(spread) or 1.0)
    sizes = np.concatenate([spread[varying], np.abs(shift) + 1])
    mild = offset <= 100 and typical <= 10 and 1e-8 < sizes.min() <= sizes.max() < 1e8
    return np.float32 if rough and mild else np.float64


class Dense(Storage):
    @unchecked
    def __init__(self, X: Array, shift: Array) -> None:
        self.X, self.shift, self._less = X, shift, shift
        self.shape, self.dtype, self.nbytes, self.entries = X.shape, X.dtype, X.nbytes, X.size
        self._by_columns = X.strides[0] < X.strides[1] and X.shape[1] > 1
        self._shifted = np.subtract(X, shift, dtype=np.float64) if X.size <= SMALL_ENTRIES else None

    @classmethod
    def standing_for(cls, Z: Array, shift: Array, dtype: np.dtype, resolution: float) -> "Dense":
        """Rows that are shifted already, and that derive from data of the type ``dtype``."""
        storage = cls(Z, np.zeros(Z.shape[1]))
        storage.shift, storage.dtype, storage.resolution = shift, dtype, resolution
        return storage

    def block(
        self, rows: Index, columns: slice = ALL, dtype: Any = np.float64, out: Array | None = None
    ) -> Array:
        source = self.X if self._shifted is None else self._shifted
        if isinstance(rows, slice) or not source.flags.f_contiguous:
            part = source[rows, columns]
        else:
            part = source.T[columns].take(rows, axis=1).T
        if self._shifted is None:
            exact = np.float32 if dtype == self.X.dtype == np.float32 else np.float64
            if out is None:
                out = np.empty_like(part, dtype=dtype)
            return np.subtract(part, self._less[columns].astype(exact, copy=False), out=out)
        if out is None:
            return part.astype(dtype, copy=False)
        out[...] = part
        return out

    def fuses(self, dual: bool) -> bool:
        return dual == self._by_columns

    def empty_block(self, n_rows: int, n_columns: int, dtype: Any) -> Array:
        return np.empty((n_rows, n_columns), dtype, order="F" if self._by_columns else "C")

    def _for_kernels(self, threshold: int) -> Array | None:
        """``X``, if the compiled kernels can read it and it has more entries than ``threshold``."""
        X = self.X
        contiguous = X.flags.c_contiguous or X.flags.f_contiguous
        if X.size > threshold and contiguous and X.dtype.isnative and X.dtype.char not in "eg":
            return read_only(X.view(np.uint8) if X.dtype == bool else X)
        return None

    @unchecked
    def moments(self, weights: Array) -> tuple[Array, Array]:
        def sums(rows: slice) -> Array:
            block = self.block(rows)
            weighted = block * weights[rows, None]
            return np.stack([weighted.sum(axis=0), np.einsum("ij,ij->j", weighted, block)])

        X = self._for_kernels(_COMPILED_SUMS)
        if X is None:
            first, second = threads.total(sums, self.pieces(self.shape[0], 1))
        else:
            first, second = compiled.moments(X, self._less, weights)
        mean = first / weights.sum()
        return mean, np.maximum(second - first * mean, 0.0)

    def column_grams(
        self,
        parts: Sequence[Array],
        roots: Array | None,
        extra: Callable[[Index], Array],
        dtype: Any,
    ) -> list[Array]:
        X = self._for_kernels(_COMPILED_SUMS)
        if X is None or self.shape[1] > POOLED_WIDTH:
            return super().column_grams(parts, roots, extra, dtype)
        return [gram.astype(dtype) for gram in compiled.grams(X, self._less, parts, roots, extra)]

    def products(self, deviations: Callable[[], Array], rough: bool) -> Products:
        if self._shifted is not None:
            return LibraryProducts(self._shifted)
        X = self._for_kernels(SMALL_ENTRIES)
        dtype = None if X is None else unshifted_precision(self._less, deviations(), rough)
        if X is None or dtype is None:
            return BlockProducts(self.block, self.shape)
        products = DenseKernels(X, dtype) if X.flags.c_contiguous else DenseKernels(X.T, dtype).T
        products.excess = self._less
        return products

    def first_non_finite(self) -> tuple[int, int, float] | None:
        for rows in self.pieces(self.shape[0], 1):
            finite = np.isfinite(self.X[rows])
            if not finite.all():
                row, column = np.argwhere(~finite)[0]
                return rows.start + int(row), int(column), float(self.X[rows][row, column])
        return None
