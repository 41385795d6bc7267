"""Dask arrays and data frames. Work goes to the blocks, and results are summed in a tree.

Every value that a task needs is in the task graph, never scattered, so that the scheduler can
compute it again when a worker dies.
"""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cached_property, partial
from typing import Any
from uuid import uuid4

import dask
import dask.array as da
import numpy as np
import scipy.sparse

from ridgepath.data.dask_graphs import guard_sources
from ridgepath.data.disk import read
from ridgepath.data.strips import COLUMNS, ROWS, Harvest, Own, Strips, as_strip, on_strip
from ridgepath.runtime import memory, progress
from ridgepath.runtime.arrays import Array

_FAN_IN = 4
_LARGEST_STRIP = 256 * memory.MB  # of those that are made by joining blocks
_SHUFFLE = 6.0  # readings that cutting every block anew, and exchanging the pieces, costs


_submission = threading.Lock()


def _client() -> Any:
    """The distributed client in use, if any."""
    owner = getattr(dask.base.get_scheduler(), "__self__", None)
    return owner if hasattr(owner, "scheduler_info") else None


@contextmanager
def _large_graphs() -> Iterator[None]:
    """Targets and weights from the caller's memory are in the graph on purpose."""
    with _submission, dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
        yield


def as_dask_array(collection: Any, name: str) -> Any:
    """A lazy array of the numbers in a Dask array, data frame or series."""
    if isinstance(collection, da.Array):
        return guard_sources(collection, name)
    is_frame = collection.ndim == 2
    types = dict(collection.dtypes) if is_frame else {collection.name: collection.dtype}
    if others := [column for column, dtype in types.items() if dtype.kind not in "fiub"]:
        raise ValueError(f"The columns {others} are not numeric. Encode or drop them first.")
    plain = all(isinstance(dtype, np.dtype) for dtype in types.values())
    dtype = np.result_type(*types.values()) if plain else np.float64
    return collection.astype(dtype).to_dask_array()


def with_known_chunks(array: Any) -> Any:
    """Counts the rows of the blocks if need be, which computes each once."""
    return array.copy().compute_chunk_sizes() if np.isnan(array.shape).any() else array


def map_rows(array: Any, function: Callable[[Any], Array], example: Array) -> Any:
    """``function`` on each strip of rows, lazily. ``example`` is its result for one row."""

    def apply(block: Any, block_id: tuple[int, int]) -> Array:
        if not block.shape[0]:
            return example[:0]
        start = starts[block_id[0]]
        if not np.isnan(start):
            return on_strip(function, block, int(start), ROWS)
        try:
            return function(as_strip(block))
        except ValueError as error:
            raise ValueError(f"In block {block_id[0]}: {error}") from None

    array = _whole(array, ROWS)
    starts = np.cumsum([0, *array.chunks[ROWS]])
    return array.map_blocks(
        apply,
        chunks=(array.chunks[ROWS], *((size,) for size in example.shape[1:])),
        drop_axis=[] if example.ndim == 2 else [COLUMNS],
        meta=example[:0],
        name=f"predict-{uuid4().hex}",
    )


def _joined_bytes(array: Any, axis: int) -> float:
    return float(max(array.chunks[axis]) * array.shape[1 - axis] * array.dtype.itemsize)


def _whole(array: Any, axis: int) -> Any:
    """The array with blocks that hold whole rows, or whole columns."""
    if array.numblocks[1 - axis] == 1:
        return array
    thickness = "auto" if _joined_bytes(array, axis) > _LARGEST_STRIP else None
    return array.rechunk({axis: thickness, 1 - axis: -1}, method="tasks")


def _constant(value: Any) -> Any:
    """A node of the graph that holds ``value``, without hashing or searching it."""
    return dask.delayed(value, name=f"value-{uuid4().hex}", traverse=False)


def _on_block(
    function: Any, whole: tuple[int, int], block: Any, start: int, stop: int, axis: int, *rest: Any
) -> Any:
    expected = (stop - start, whole[1]) if axis == ROWS else (whole[0], stop - start)
    if block.shape != expected:
        raise ValueError(
            f"The block of X from {('row', 'column')[axis]} {start} has the shape {block.shape}, "
            f"but its chunks say {expected}."
        )
    return on_strip(function, block, start, axis, *rest)


def _added(*harvests: Harvest) -> Harvest:
    return sum(harvests, Harvest())


def _beside(block: Any, value: Any) -> Any:
    """Depends on a block just so that ``value`` comes to rest on the same worker."""
    return value


def _density(strip: Any) -> Harvest:
    return Harvest([strip.nnz / np.prod(strip.shape) if scipy.sparse.issparse(strip) else None])


class ClusterStrips(Strips):
    is_remote = True

    def __init__(self, array: Any) -> None:
        self.array = with_known_chunks(array)
        self.shape, self.dtype = self.array.shape, self.array.dtype
        self._layouts: dict[int, tuple[Any, list[tuple[slice, Any]]]] = {}
        self._kept: dict[Any, tuple[Array, dict[int, Any]]] = {}

    def _layout(self, axis: int) -> tuple[Any, list[tuple[slice, Any]]]:
        if axis not in self._layouts:
            array = _whole(self.array, axis)
            self._layouts[axis] = array.chunks[axis], _pieces(array, axis)
        return self._layouts[axis]

    def spans(self, axis: int, least: int = 0) -> list[slice]:
        return [span for span, _ in self._layout(axis)[1]]

    def readings(self, axis: int) -> float:
        if self.array.numblocks[1 - axis] == 1:
            return 1.0
        joins = self.array.numblocks[axis] > 1 and _joined_bytes(self.array, axis) <= _LARGEST_STRIP
        return 2.0 if joins else _SHUFFLE

    @cached_property
    def sparse_entries(self) -> int | None:
        axis = self.easier_axis
        first = self.spans(axis)[0]
        (density,) = self.run(_density, lambda span: () if span == first else None, axis=axis).parts
        return None if density is None else 1 + int(density * self.shape[0] * self.shape[1])

    def along(self, values: Any) -> Callable[[slice], Any]:
        if not isinstance(values, da.Array):
            return lambda span: None if values is None else read(values, span)
        cut = values.rechunk((self._layout(ROWS)[0], *values.shape[1:]), method="tasks")
        pieces = {span.start: piece for span, piece in _pieces(cut, ROWS)}
        return lambda span: pieces[span.start]

    def _count_nonzero(self, pieces: Iterable[Any]) -> Sequence[int]:
        return [*map(int, dask.compute(*map(dask.delayed(np.count_nonzero), pieces)))]

    def kept(self, values: Any, axis: int = ROWS) -> Callable[[slice], Any]:
        if values is None:
            return self.along(None)
        key = values.ctypes.data, values.shape, values.strides, axis
        if key not in self._kept:
            pieces = self._layout(axis)[1]
            tasks = [dask.delayed(_beside)(block, _constant(values[at])) for at, block in pieces]
            with _large_graphs() if _client() else nullcontext():
                placed = dask.persist(*tasks)
            # Holding the array keeps its address from being used again.
            self._kept[key] = values, {span.start: at for (span, _), at in zip(pieces, placed)}
        return lambda span: self._kept[key][1][span.start]

    def run(
        self,
        function: Callable[..., Harvest],
        own: Own,
        shared: Sequence[Any] = (),
        axis: int = ROWS,
        least: int = 0,
    ) -> Harvest:
        common = [_constant(value) for value in shared]
        task = dask.delayed(
            partial(_on_block, function, self.shape), name=f"ridgepath-{uuid4().hex}"
        )
        level = leaves = [
            task(block, span.start, span.stop, axis, *arguments, *common)
            for span, block in self._layout(axis)[1]
            if (arguments := own(span)) is not None
        ]
        if not leaves:
            return Harvest()
        while len(level) > 1:
            groups = (level[i : i + _FAN_IN] for i in range(0, len(level), _FAN_IN))
            level = [dask.delayed(_added)(*group) for group in groups]
        return _computed(level[0], leaves)


def _pieces(array: Any, axis: int) -> list[tuple[slice, Any]]:
    """The span of each block that is not empty, and the block as a delayed value."""
    ends = np.cumsum(array.chunks[axis]).tolist()
    blocks = zip([0, *ends], ends, array.to_delayed().ravel())
    return [(slice(start, stop), block) for start, stop, block in blocks if stop > start]


def _computed(root: Any, leaves: list[Any]) -> Any:
    client, stage = _client(), progress.Stage.of_pass(len(leaves))
    if client is None:

        def finished(key: Any, *_: Any) -> None:
            if key in keys:
                stage.advance()

        keys, hooks = {leaf.key for leaf in leaves}, [(None, None, None, finished, None)]
        return root.compute(callbacks=hooks) if stage.is_watched else root.compute()
    from distributed import as_completed

    # Waiting on the leaves themselves would keep all their results in memory.
    marks = [dask.delayed(bool)(leaf) for leaf in leaves if stage.is_watched]
    with _large_graphs():
        result, *marks = client.compute([root, *marks])
    for mark in as_completed(marks) if marks else ():
        if mark.status == "error":
            break
        stage.advance()
    return result.result()
