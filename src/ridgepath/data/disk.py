"""Arrays on disk: memmaps, Zarr, HDF5, and anything else with a shape, a dtype and slicing."""

import mmap
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from ridgepath.data.integrity import check_mapped_file, find_chunk_store
from ridgepath.data.strips import ROWS, Harvest, Own, Strips, on_strip
from ridgepath.runtime import memory, threads
from ridgepath.runtime.arrays import ALL, Array
from ridgepath.runtime.progress import Stage

_STRIP_ENTRIES = (2**17, 5 * 2**20)
_LARGEST_STRIP = 256 * memory.MB  # even where the file's chunks would rather be read whole
_SEEK_BYTES = 2**14  # moving to another place in a file costs as much as reading this


def is_sliceable(array: Any) -> bool:
    return (
        isinstance(getattr(array, "dtype", None), np.dtype)
        and isinstance(getattr(array, "shape", None), tuple)
        and hasattr(array, "__getitem__")
    )


def read(array: Any, span: slice, axis: int = ROWS) -> Array:
    """Some rows or columns. Raises if the file is too short to hold them."""
    if isinstance(array, np.ndarray):
        check_mapped_file(array)
    try:
        part = array[span] if axis == ROWS else array[ALL, span]
        part = part if np.ma.isMaskedArray(part) else np.asarray(part)
    except MemoryError:
        raise
    except Exception as error:  # each format, and each codec, has its own kind
        raise OSError(
            f"Cannot read {('rows', 'columns')[axis]} {span.start} to {span.stop - 1} of "
            f"{array!r:.200}, which may be truncated or damaged: {error}"
        ) from error
    if store := find_chunk_store(array):
        store.check_file_length(span if axis == ROWS else slice(0, array.shape[0]))
    return part


def _get_chunk_shape(array: Any) -> tuple[int, ...] | None:
    """The largest chunk length along each axis, if the array is chunked."""
    chunks = getattr(array, "read_chunk_sizes", None) or getattr(array, "chunks", None)
    if not isinstance(chunks, tuple):
        return None
    return tuple(int(np.max(sizes)) for sizes in chunks)


class DiskStrips(Strips):
    def __init__(self, array: Any) -> None:
        self.array, self.shape, self.dtype = array, array.shape, array.dtype.newbyteorder("=")
        self._chunks, self._store = _get_chunk_shape(array), find_chunk_store(array)
        fortran = isinstance(array, np.ndarray) and array.strides[0] < array.strides[1]
        self._contiguous_axis = int(fortran)

    def _thickness(self, axis: int, least: int = 0) -> int:
        across = self.shape[1 - axis]
        entries = np.clip(self.shape[0] * self.shape[1] // 16, *_STRIP_ENTRIES)
        wanted = max(int(entries) // across, least, 1)
        if self._chunks is None:
            return wanted
        chunk = min(self._chunks[axis], self.shape[axis])
        largest = np.clip(self.nbytes // 4, 32 * memory.MB, _LARGEST_STRIP)
        most = max(int(largest) // (across * self.dtype.itemsize), wanted)
        return int(-(-wanted // chunk) * chunk if chunk <= most else most)

    def spans(self, axis: int, least: int = 0) -> list[slice]:
        size, length = self._thickness(axis, least), self.shape[axis]
        return [slice(start, min(start + size, length)) for start in range(0, length, size)]

    def readings(self, axis: int) -> float:
        size = self._thickness(axis)
        if self._chunks is not None:
            return float(max(min(self._chunks[axis], self.shape[axis]) / size, 1.0))
        if axis == self._contiguous_axis or size >= self.shape[axis]:
            return 1.0
        return 1 + _SEEK_BYTES / (size * self.dtype.itemsize)

    def read_strip(self, span: slice, axis: int = ROWS) -> Array:
        block = read(self.array, span, axis)
        # Rows without chunks show in every strip of columns, so the first one is enough.
        if self._store and (axis == ROWS or span.start == 0):
            self._store.check_features(block, span.start)
        return block

    def along(self, values: Any) -> Callable[[slice], Any]:
        return lambda span: None if values is None else read(values, span)

    def _count_nonzero(self, pieces: Iterable[Any]) -> Sequence[int]:
        return [int(np.count_nonzero(piece)) for piece in pieces]

    def run(
        self,
        function: Callable[..., Harvest],
        own: Own,
        shared: Sequence[Any] = (),
        axis: int = ROWS,
        least: int = 0,
    ) -> Harvest:
        def work(span: slice) -> Harvest:
            found = Harvest()
            if (arguments := own(span)) is not None:
                with stage.covering():
                    block = self.read_strip(span, axis).astype(self.dtype, copy=False)
                    if not (block.flags.c_contiguous or block.flags.f_contiguous):
                        block = block.copy(order="K")
                    elif isinstance(self.array, np.memmap):
                        # Folds take their rows in no order, which would defeat reading ahead.
                        block.ravel("K").view(np.uint8)[:: mmap.PAGESIZE].max(initial=0)
                    found = on_strip(function, block, span.start, axis, *arguments, *shared)
            stage.advance()
            return found

        spans = self.spans(axis, least)
        stage = Stage.of_pass(len(spans))
        if least:  # one large result at a time, with all threads inside the strip
            return sum(map(work, spans), Harvest())
        harvest: Harvest = threads.total(work, spans)
        return harvest
