"""PyTorch, CuPy and other array API matrices. Only sums and products leave their device."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ridgepath.data.dense import centre_of, sample_rows, unshifted_precision
from ridgepath.data.products import Products
from ridgepath.data.storage import Storage
from ridgepath.runtime import memory
from ridgepath.runtime.arrays import ALL, Array, Index, as_slice, batches
from ridgepath.runtime.devices import Accelerator, to_host
from ridgepath.runtime.progress import Stage

_PIECE_BYTES = (4 * memory.MB, 256 * memory.MB)  # of a shifted float64 copy of some rows


class OnDevice(Storage):
    is_resident = False

    def __init__(self, X: Any, weights: Array | None) -> None:
        """Shift the columns by ``weights``, unless that is None."""
        self.X, self.shape = X, (X.shape[0], X.shape[1])
        self.device = Accelerator(X)
        self.xp, self.put = self.device.xp, self.device.put
        sample = to_host(self._take(sample_rows(np.ones(1) if weights is None else weights)))
        self.shift = np.zeros(self.shape[1]) if weights is None else centre_of(sample)
        self.dtype, self.entries = sample.dtype, self.shape[0] * self.shape[1]
        self.nbytes = self.entries * self.dtype.itemsize

    def _take(self, rows: Index, columns: slice = ALL) -> Any:
        part = self.X[:, slice(*columns.indices(self.shape[1]))]
        rows = rows if isinstance(rows, slice) else as_slice(rows)
        if isinstance(rows, slice):
            return part[slice(*rows.indices(self.shape[0])), :]
        return self.xp.take(part, self.put(rows), axis=0)

    def _block(self, rows: Index, columns: slice = ALL, dtype: Any = np.float64) -> Any:
        """``block`` on the device. It is always a new array."""
        exact = np.float32 if dtype == self.dtype == np.float32 else np.float64
        shift = self.put(self.shift[columns].astype(exact))
        block = self.put(self._take(rows, columns), like=shift) - shift
        return self.xp.astype(block, getattr(self.xp, np.dtype(dtype).name), copy=False)

    def _cut(self, length: int, across: int) -> list[slice]:
        return batches(length, max(np.clip(self.nbytes // 16, *_PIECE_BYTES) // (8 * across), 64))

    def blocks(self, rows: Array, dtype: Any = np.float64) -> Iterator[tuple[slice, Any]]:
        for piece in self._cut(len(rows), self.shape[1]):
            yield piece, self._block(rows[piece], dtype=dtype)

    def block(
        self, rows: Index, columns: slice = ALL, dtype: Any = np.float64, out: Array | None = None
    ) -> Array:
        if out is None:
            return to_host(self._block(rows, columns, dtype))
        out[...] = to_host(self._block(rows, columns, dtype))
        return out

    def moments(self, weights: Array) -> tuple[Array, Array]:
        factors, sums = self.put(weights[None, :]), 0.0
        for piece, block in self.blocks(np.arange(self.shape[0])):
            sums += self.xp.concat([factors[:, piece] @ block, factors[:, piece] @ (block * block)])
        first, second = to_host(sums)
        mean = first / weights.sum()
        with np.errstate(invalid="ignore", over="ignore"):
            return mean, np.maximum(second - first * mean, 0.0)

    def first_non_finite(self) -> tuple[int, int, float] | None:
        for piece in self._cut(*self.shape) if self.dtype.kind == "f" else []:
            rows, columns = self.xp.nonzero(~self.xp.isfinite(self._take(piece)))
            if rows.shape[0]:
                row, column = piece.start + int(rows[0]), int(columns[0])
                return row, column, float(self.X[row, column])
        return None

    def images(self, matrix: Any, rows: Array) -> Any:
        matrix = self.put(matrix)
        dtype = np.float32 if matrix.dtype == self.xp.float32 else np.float64
        return self.xp.concat([block @ matrix for _, block in self.blocks(rows, dtype)])

    def times(self, matrix: Array, rows: Array) -> Array:
        if not len(rows):
            return np.zeros((0, matrix.shape[1]), matrix.dtype)
        return to_host(self.images(matrix, rows))

    def transposed_times(self, matrix: Array, rows: Array) -> Array:
        factors = self.put(matrix)
        return to_host(sum(B.T @ factors[at, :] for at, B in self.blocks(rows, matrix.dtype)))

    def _column_gram(
        self, rows: Array, roots: Array | None, extra: Callable[[Index], Array], dtype: Any
    ) -> Array:
        others, gram = self.put(extra(rows).astype(dtype)), 0.0
        factors = None if roots is None else self.put(roots[rows, None].astype(dtype))
        for piece, block in self.blocks(rows, dtype):
            block = self.xp.concat([block, others[piece, :]], axis=1)
            if factors is not None:
                block *= factors[piece, :]
            gram += block.T @ block
        return to_host(gram)

    def row_gram(self, rows: Array, scale: Array | None, dtype: Any) -> Array:
        pieces, gram = self._cut(self.shape[1], len(rows)), 0.0
        stage = Stage("Gram matrix", len(pieces), "block")
        for columns in pieces:
            block = self._block(rows, columns, dtype)
            if scale is not None:
                block *= self.put(scale[columns], like=block)
            gram += block @ block.T
            stage.advance()
        return to_host(gram)

    def products(self, deviations: Callable[[], Array], rough: bool) -> Products:
        dtype = unshifted_precision(self.shift, deviations(), rough and self.dtype == np.float32)
        if dtype is not None and self.X.dtype == getattr(self.xp, dtype.__name__):
            return DeviceProducts(self.device, self.shape, lambda: [(ALL, self.X)], dtype)
        rows, dtype = np.arange(self.shape[0]), np.float32 if rough and dtype else np.float64
        return DeviceProducts(self.device, self.shape, lambda: self.blocks(rows, dtype), dtype)


class DeviceProducts(Products):
    """``blocks`` gives the matrix on the device, as runs of rows. A pass makes one round trip."""

    def __init__(self, device: Any, shape: tuple[int, int], blocks: Any, dtype: Any) -> None:
        self.device, self.shape, self.blocks, self.dtype = device, shape, blocks, np.dtype(dtype)
        self._masks: tuple[Array, Any] | None = None

    def _put(self, lanes: Array) -> Any:
        return self.device.put(lanes.astype(self.dtype, copy=False))

    def _fetched(self, parts: Sequence[Any]) -> Array:
        return to_host(self.device.xp.concat(parts, axis=1)).astype(np.float64, copy=False)

    def forward(self, V: Array) -> Array:
        V = self._put(V)
        return self._fetched([V @ block.T for _, block in self.blocks()])

    def backward(self, U: Array) -> Array:
        U = self._put(U)
        return self._fetched([sum(U[:, rows] @ block for rows, block in self.blocks())])

    def _kept(self, masks: Array) -> Any:
        if self._masks is None or self._masks[0].__array_interface__ != masks.__array_interface__:
            self._masks = masks, self._put(masks)[:, None, :]
        return self._masks[1]

    def sandwich(self, V: Array, offsets: Array, masks: Array | None) -> tuple[Array, Array]:
        xp, both = self.device.xp, self._put(np.column_stack([V, offsets]))
        images, sums = [], 0.0
        for rows, block in self.blocks():
            images.append(masked := both[:, :-1] @ block.T + both[:, -1:])
            if masks is not None:
                grouped = xp.reshape(masked, (len(masks), -1, block.shape[0]))
                masked = xp.reshape(grouped * self._kept(masks)[:, :, rows], masked.shape)
            sums += masked @ block
        found = self._fetched([*images, sums])
        return found[:, : self.shape[0]], found[:, self.shape[0] :]
