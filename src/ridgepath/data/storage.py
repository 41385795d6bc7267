"""What the rest of the data layer needs from a stored matrix, however it is stored."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from ridgepath.data.products import Products
from ridgepath.data.strips import Harvest
from ridgepath.runtime import memory, threads
from ridgepath.runtime.arrays import ALL, EPS, Array, Index, as_slice, batches, unchecked
from ridgepath.runtime.devices import HOST
from ridgepath.runtime.progress import Stage

POOLED_WIDTH = 512  # up to this order, each thread sums its own copy of a Gram matrix


class Storage(ABC):
    """A matrix ``Z = X - shift``. The shift is a rough centre that keeps offsets from cancelling.

    The caller's ``X`` is only ever read.
    """

    shape: tuple[int, int]
    shift: Array
    dtype: np.dtype
    nbytes: int
    entries: int
    is_sparse = False
    has_entries = True
    is_resident = True
    """Whether any few rows are as cheap to fetch as they are to use."""
    is_remote = False
    device = HOST
    resolution = 0.0
    """A relative error in the entries, beyond that of their type."""

    @abstractmethod
    def block(
        self, rows: Index, columns: slice = ALL, dtype: Any = np.float64, out: Array | None = None
    ) -> Array:
        """``Z[rows, columns]``, dense. Without ``out`` it may be a view, not to be written to."""

    @abstractmethod
    def moments(self, weights: Array) -> tuple[Array, Array]:
        """Each column's weighted mean, and its weighted sum of squares about that mean."""

    @abstractmethod
    def products(self, deviations: Callable[[], Array], rough: bool) -> Products:
        """The fastest accurate products, given a way to get each column's standard deviation.

        ``rough`` allows float32 arithmetic.
        """

    @abstractmethod
    def first_non_finite(self) -> tuple[int, int, float] | None:
        """The row, column and value of the first NaN or infinity."""

    def private_rows(self, rows: Array, scale: Array | None) -> Any:
        """``Z[rows] * scale``, sparse if ``X`` is, and sharing no memory with it."""
        block = self.block(as_slice(rows))
        return block if scale is None else block * scale

    def over_rows(
        self,
        function: Callable[..., Harvest],
        aligned: Sequence[Any],
        shared: Sequence[Any] = (),
        again: bool = False,
    ) -> Harvest:
        """Add up ``function(strip, *aligned, *shared)`` over strips of rows, where those live.

        Each strip is a ``Storage``, and the arrays ``aligned`` are cut to its rows. ``again``
        says that those will be needed again, unchanged.
        """
        return function(self, *aligned, *shared)

    def reading_seconds(self, axis: int) -> float:
        """The nominal time to fetch all rows, or all columns, before any work on them."""
        return 0.0

    def images(self, matrix: Any, rows: Array) -> Any:
        """``times``, with the result left on the device."""
        return self.times(matrix, rows)

    @property
    def rounding(self) -> Array:
        """A bound on the rounding error of entries that lie near the shift."""
        if self.dtype.kind != "f":
            return np.zeros(self.shape[1])
        return max(float(np.finfo(self.dtype).eps), 4 * EPS) * np.abs(self.shift)

    def fuses(self, dual: bool) -> bool:
        """Whether ``Z'Z``, or in the dual ``Z Z'``, can be applied in one reading of ``X``."""
        return True

    def empty_block(self, n_rows: int, n_columns: int, dtype: Any) -> Array:
        return np.empty((n_rows, n_columns), dtype)

    def pieces(self, length: int, width: int) -> list[slice]:
        """Runs of rows that fit the cache, yet keep a product ``width`` wide efficient."""
        size = max(memory.CACHE_BYTES // (8 * self.shape[1]), min(2 * width, 512), 16)
        return batches(length, size)

    def times(self, matrix: Array, rows: Array) -> Array:
        """``Z[rows] @ matrix``"""

        def fill(piece: slice) -> None:
            np.matmul(self.block(as_slice(rows[piece]), dtype=matrix.dtype), matrix, out=out[piece])

        out = np.empty((len(rows), matrix.shape[1]), matrix.dtype)
        threads.run(fill, self.pieces(len(rows), matrix.shape[1]))
        return out

    def transposed_times(self, matrix: Array, rows: Array) -> Array:
        """``Z[rows].T @ matrix``"""

        def fill(columns: slice) -> None:
            out[columns] = (matrix.T @ self.block(index, columns, matrix.dtype)).T

        index = as_slice(rows)
        out = np.empty((self.shape[1], matrix.shape[1]), matrix.dtype)
        threads.run(fill, batches(self.shape[1], max(4 * memory.MB // (8 * len(rows)), 128)))
        return out

    def column_grams(
        self,
        parts: Sequence[Array],
        roots: Array | None,
        extra: Callable[[Index], Array],
        dtype: Any,
    ) -> list[Array]:
        """``B.T @ B`` for ``B = roots * [Z, extra]``, on each of some sets of rows."""
        stage, grams = Stage("Gram matrices", len(parts), "fold"), []
        for rows in parts:
            grams.append(self._column_gram(rows, roots, extra, dtype))
            stage.advance()
        return grams

    @unchecked
    def _column_gram(
        self, rows: Array, roots: Array | None, extra: Callable[[Index], Array], dtype: Any
    ) -> Array:

        def augmented(piece: slice) -> Array:
            index = as_slice(rows[piece])
            block = self.empty_block(piece.stop - piece.start, width, dtype)
            self.block(index, dtype=dtype, out=block[:, :p])
            block[:, p:] = extra(index)
            if roots is not None:
                block *= roots[index, None].astype(dtype)
            return block

        p = self.shape[1]
        width = p + extra(rows[:1]).shape[1]
        return _gram(augmented, len(rows), width, dtype)

    @unchecked
    def row_gram(self, rows: Array, scale: Array | None, dtype: Any) -> Array:
        """``B @ B.T`` for ``B = Z[rows] * scale``."""

        def transposed(columns: slice) -> Array:
            block = self.block(index, columns, dtype)
            return (block if scale is None else block * scale[columns].astype(dtype)).T

        index = as_slice(rows)
        return _gram(transposed, self.shape[1], len(rows), dtype)


def _gram(block: Callable[[slice], Array], length: int, width: int, dtype: Any) -> Array:
    """The sum of ``B.T @ B`` over the blocks ``B`` of a ``length`` by ``width`` matrix.

    The threads share out the blocks of a narrow matrix, and the tiles of a wide one's result.
    """

    def square(piece: slice) -> Array:
        B = block(piece)
        return B.T @ B

    def add_tile(tile: tuple[slice, slice]) -> None:
        for B in blocks:
            out[tile] += B[:, tile[0]].T @ B[:, tile[1]]

    def mirror(tile: tuple[slice, slice]) -> None:
        out[tile[::-1]] = out[tile].T

    if width <= POOLED_WIDTH:
        height = length if length * width <= 2**20 else max(2 * memory.MB // (8 * width), 1024)
        return threads.total(square, batches(length, height))
    out = np.zeros((width, width), dtype)
    strips = batches(width, min(width / max(4, threads.count()) + 1, 1024))
    above = list(combinations(strips, 2))
    pieces = batches(length, 1024)
    with threads.serial_blas():
        for some in batches(len(pieces), min(threads.count(), 4)):
            blocks = threads.run(block, pieces[some])
            threads.run(add_tile, above + [(strip, strip) for strip in strips])
        threads.run(mirror, above)
    return out
