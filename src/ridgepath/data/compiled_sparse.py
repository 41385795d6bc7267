"""The sparse kernels' driver: packing lanes and masks, and sharing rows among threads."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from ridgepath.data.compiled import ENTRIES_PER_THREAD, aligned_zeros, lane_masks, read_only
from ridgepath.data.products import LibraryProducts, Products
from ridgepath.runtime import threads
from ridgepath.runtime.arrays import Array, batches


class SparseKernels(LibraryProducts):
    """The compiled fused product on a CSR matrix."""

    def __init__(self, matrix: Any) -> None:
        from ridgepath.data import kernels

        super().__init__(matrix)
        self.kernels, self._ones = kernels, np.ones((1, self.shape[0]))
        self._masks: dict[Any, tuple[Array, Array, Array]] = {}
        self._workspaces: deque[Array] = deque()
        components = matrix.indptr, matrix.indices, matrix.data
        self.arrays = [
            read_only(np.require(array, requirements=["C", "A"])) for array in components
        ]
        workers = min(threads.count(), 1 + matrix.nnz // ENTRIES_PER_THREAD)
        cuts = np.searchsorted(matrix.indptr, np.arange(1, workers) * (matrix.nnz // workers))
        self.cuts = [0, *cuts.tolist(), matrix.shape[0]]

    def backward(self, U: Array) -> Array:
        if len(U) < 2 or self.matrix.nnz > 4 * self.shape[0]:
            return super().backward(U)
        # Rows this short are read again for each lane in less time than interleaving the lanes.
        return np.stack(threads.run(self._transposed.dot, list(U)))

    def sandwich(self, V: Array, offsets: Array, masks: Array | None) -> tuple[Array, Array]:
        kept = self.shape[0] * self.gives_images
        return self._fused(V, offsets, self._ones if masks is None else masks, kept)

    def square(self, V: Array, mask: Array | None) -> Array:
        return self._fused(V, np.zeros(len(V)), self._ones if mask is None else mask[None], 0)[1]

    def _single(self, v: Array, offset: float, mask: Array, kept: int) -> tuple[Array, Array]:
        def share(rows: tuple[int, int]) -> Array:
            out = np.zeros(len(v))
            self.kernels.csr_sandwich_one(*self.arrays, v, offset, mask, image, out, *rows)
            return out

        v, mask, image = np.ascontiguousarray(v), np.ascontiguousarray(mask), np.empty(kept)
        return image[None], threads.total(share, list(pairwise(self.cuts)))[None]

    def _fused(self, V: Array, offsets: Array, masks: Array, kept: int) -> tuple[Array, Array]:
        if len(V) == 1:
            return self._single(V[0], offsets[0], masks[0], kept)
        width, mask_of = self.kernels.SPARSE_LANES, lane_masks(len(V), masks)
        images, result = np.empty((len(V), kept)), np.empty(V.shape)

        def group(lanes: slice) -> None:
            def share(index: int) -> Array:
                out, rows = sums[index], cuts[index : index + 2]
                out.fill(0)
                self.kernels.csr_sandwich(
                    *self.arrays, packed, starts, weights, switches, packed_images, out, *rows
                )
                return out

            used, share_count, p = lanes.stop - lanes.start, len(cuts) - 1, self.shape[1]
            with self._borrow_workspace(kept + (1 + share_count) * p) as workspace:
                packed_images, packed = workspace[:kept], workspace[kept : kept + p]
                sums, starts = workspace[kept + p :].reshape(-1, p, width), np.zeros(width)
                packed[:, :used], packed[:, used:], starts[:used] = V[lanes].T, 0, offsets[lanes]
                weights, switches = self._packed(masks, tuple(mask_of[lanes].tolist()))
                result[lanes] = threads.total(share, range(share_count))[:, :used].T
                images[lanes] = packed_images[:, :used].T

        groups = batches(len(V), width)
        cuts = [0, self.shape[0]] if len(groups) >= threads.count() else self.cuts
        threads.run(group, groups)
        return images, result

    @contextmanager
    def _borrow_workspace(self, row_count: int) -> Iterator[Array]:
        """Uninitialized scratch rows. A new allocation at each step would page-fault each time."""
        try:
            workspace = self._workspaces.pop()
        except IndexError:
            workspace = None
        if workspace is None or len(workspace) < row_count:
            workspace = aligned_zeros(row_count, self.kernels.SPARSE_LANES)
        yield workspace[:row_count]
        self._workspaces.append(workspace)

    def _packed(self, masks: Array, mask_of: tuple[int, ...]) -> tuple[Array, Array]:
        """Some lanes' masks as a weight for each row, and a byte that turns it on for each lane."""
        width = self.kernels.SPARSE_LANES
        if len(masks) == 1:
            return np.ascontiguousarray(masks[0]), np.zeros((0, width), np.uint8)
        key = masks.ctypes.data, masks.shape, mask_of
        if key not in self._masks:
            chosen = masks[mask_of[0] : mask_of[-1] + 1]
            weights, factors = chosen.max(axis=0), (chosen > 0).view(np.uint8)
            if not all(np.array_equal(f * weights, mask) for f, mask in zip(factors, chosen)):
                weights, factors = self._ones[0], chosen  # some rows repeat
            switches = np.zeros((len(weights), width), factors.dtype)
            switches[:, : len(mask_of)] = factors[np.subtract(mask_of, mask_of[0])].T
            self._masks[key] = weights, switches, masks  # which keeps its address from being reused
        return self._masks[key][:2]

    @cached_property
    def T(self) -> Products:
        return SparseKernels(self.matrix.T.tocsr())
