"""The dense kernels' drivers: padding, scratch space and sharing rows among threads.

The kernels are imported on first use, so that small inputs never load Numba.
"""

from collections import deque
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ridgepath.data.products import Products
from ridgepath.runtime import memory, threads
from ridgepath.runtime.arrays import Array, Index, batches, unchecked
from ridgepath.runtime.progress import Stage

_PANEL_BYTES = 2**16  # of the rows that the fused product reads twice

ENTRIES_PER_THREAD = 50_000  # less work than this does not repay waking a thread
_SUMMED_ROWS = 8192  # rows in one call: bounds float32 rounding, and the wait for Ctrl-C
_GRAM_ROWS = 64
_FEW_LANES = 10


def _shares(length: int, entries: int, most: float) -> list[slice]:
    """Runs of at most ``most`` rows, as many for each thread."""
    workers = min(threads.count(), 1 + entries // ENTRIES_PER_THREAD)
    rounds = -(-length // int(max(most, 1) * workers))
    return batches(length, -(-length // (rounds * workers)))


def aligned_zeros(rows: int, columns: int, dtype: Any = np.float64) -> Array:
    """Zeros that start on a cache line."""
    size = rows * columns * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    return raw[-raw.ctypes.data % 64 :][:size].view(dtype).reshape(rows, columns)


@unchecked
def moments(X: Array, shift: Array, weights: Array) -> Array:
    """The weighted sums of ``X - shift``, and of its squares."""
    from ridgepath.data import kernels

    def of_rows(rows: slice) -> Array:
        sums = np.zeros((2, X.shape[1]))
        kernels.row_moments(X, shift, weights, sums, rows.start, rows.stop)
        return sums

    def of_columns(columns: slice) -> None:
        kernels.column_moments(X.T, shift, weights, out, columns.start, columns.stop)

    if X.flags.c_contiguous:
        return threads.total(of_rows, _shares(len(X), X.size, _SUMMED_ROWS))
    out = np.zeros((2, X.shape[1]))
    threads.run(of_columns, _shares(X.shape[1], X.size, _SUMMED_ROWS))
    return out


@unchecked
def grams(
    X: Array,
    shift: Array,
    parts: Sequence[Array],
    roots: Array | None,
    extra: Callable[[Index], Array],
) -> list[Array]:
    """``Storage.column_grams``. A stretch of ``X`` serves every part while it is in the cache."""
    from ridgepath.data import kernels

    def over(stretch: slice) -> Array:
        others = np.ascontiguousarray(extra(stretch), np.float64)
        factors = np.ones(len(others)) if roots is None else roots[stretch]
        scratch = aligned_zeros(_GRAM_ROWS, width)
        sums = aligned_zeros(len(parts) * width, width).reshape(-1, width, width)
        for rows, out in zip(parts, sums):
            own = rows[slice(*np.searchsorted(rows, (stretch.start, stretch.stop)))]
            at = own - stretch.start
            kernels.gram(X, own, shift, factors[at], others.take(at, axis=0), scratch, out)
        stage.advance()
        return sums

    used = X.shape[1] + extra(slice(1)).shape[1]
    width = used + -used % kernels.GRAM_COLUMNS
    parts = [rows if (rows[1:] >= rows[:-1]).all() else np.sort(rows) for rows in parts]
    cached = 8 * memory.CACHE_BYTES / X[0].nbytes
    stretches = _shares(
        len(X), X.size, max(cached, (2500 if X.flags.c_contiguous else 400) * len(parts))
    )
    stage = Stage("Gram matrices", len(stretches), "block")
    uppers = np.triu(threads.total(over, stretches)[:, :used, :used])
    return [upper + np.triu(upper, 1).T for upper in uppers]


class DenseKernels(Products):
    """The compiled kernels on a C-ordered matrix, computing in ``dtype``."""

    def __init__(self, matrix: Array, dtype: Any = np.float64) -> None:
        self.shape, self.dtype = matrix.shape, np.dtype(dtype)
        self.matrix = read_only(matrix.view(np.uint8) if matrix.dtype == bool else matrix)
        most = np.clip(2**22 // matrix.shape[1], 512, _SUMMED_ROWS)
        self.shares = _shares(len(matrix), matrix.size, most)
        self.height = 4 * int(np.clip(_PANEL_BYTES // (4 * matrix[0].nbytes), 2, 16))
        self._blas_shares = self.shares if matrix.size > 2**20 else [slice(None)]
        self._ones = np.ones((1, len(matrix)))
        self._spare: deque[Array | None] = deque()

    @cached_property
    def kernels(self) -> Any:
        from ridgepath.data import kernels

        return kernels

    def _suits_blas(self, lanes: int) -> bool:
        """Half a pass with one lane or with many, or on a matrix that stays in the cache."""
        few = 1 < lanes <= _FEW_LANES and self.matrix.nbytes > 2 * memory.CACHE_BYTES
        return self.matrix.dtype == self.dtype and not few

    def _zeros(self, lanes: int, length: int) -> Array:
        return aligned_zeros(lanes + -lanes % self.kernels.DENSE_LANES, length, self.dtype)

    def _padded(self, V: Array) -> Array:
        padded = self._zeros(*V.shape)
        padded[: len(V)] = V
        return padded

    def _run(self, V: Array, images: Array, masks: Array, lanes: int) -> Array:
        """The kernel on all rows, with ``lanes`` in its backward half."""

        def share(rows: slice) -> Array:
            run, factors = self._zeros(lanes, self.shape[1]), self._zeros(lanes, self.height)
            out = np.zeros((lanes, self.shape[1]))
            try:
                converted = self._spare.pop()
            except IndexError:
                converted = self._panel()
            self.kernels.sandwich(
                self.matrix,
                V,
                images,
                masks,
                mask_of,
                out,
                run,
                factors,
                converted,
                rows.start,
                rows.stop,
            )
            self._spare.append(converted)
            return out

        V, mask_of = self._padded(V), lane_masks(lanes, masks)
        return threads.total(share, self.shares)

    def _panel(self) -> Array | None:
        """Narrowing float64 is too slow to repeat for every tile; widening is not."""
        narrowed = self.matrix.itemsize > self.dtype.itemsize
        return aligned_zeros(self.height, self.shape[1], self.dtype) if narrowed else None

    def forward(self, V: Array) -> Array:
        if self._suits_blas(len(V)):
            V = V.astype(self.dtype, copy=False)
            return np.hstack(
                threads.run(lambda at: V @ self.matrix[at].T, self._blas_shares), dtype=np.float64
            )
        images = self._zeros(len(V), self.shape[0])
        self._run(V, images, self._ones, 0)
        return images[: len(V)].astype(np.float64, copy=False)

    def backward(self, U: Array) -> Array:
        def share(rows: slice) -> Array:
            lanes = U[:, rows].astype(self.dtype, copy=False)
            return (lanes @ self.matrix[rows]).astype(np.float64, copy=False)

        if self._suits_blas(len(U)):
            return threads.total(share, self._blas_shares)
        return self._run(np.zeros((0, self.shape[1])), self._padded(U), self._ones, len(U))

    def sandwich(self, V: Array, offsets: Array, masks: Array | None) -> tuple[Array, Array]:
        images = self._zeros(len(V), self.shape[0])
        images[: len(V)] = offsets[:, None]
        out = self._run(V, images, self._ones if masks is None else masks, len(V))
        return images[: len(V)].astype(np.float64, copy=False), out


def lane_masks(lanes: int, masks: Array) -> Array:
    return np.repeat(np.arange(len(masks)), lanes // len(masks))


def read_only(array: Array) -> Array:
    """Numba compiles apart for read-only arrays; this gives it one kind to compile for."""
    view = array.view()
    view.flags.writeable = False
    return view
