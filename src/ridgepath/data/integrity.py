"""Checks that the rows of a file-backed array are really stored.

Zarr and HDF5 read an absent chunk as the fill value, HDF5 reads zeros past the end of its file, and
a memory map kills the process there. Zarr also omits every chunk that equals the fill value, so an
absent chunk is an error only where it cannot be ordinary data.
"""

import mmap
import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from ridgepath.runtime.arrays import Array

_SCAN_ENTRIES = 2**20
_MIN_RUN_PROBABILITY = 1e-12


class MissingRowsError(OSError, ValueError):
    """Some rows of an array are not in its file."""


def _describe_truncation(filename: Any, size: int, first_row: int, last_row: int) -> str:
    return (
        f"The file {filename} is truncated: it ends at byte {size:,}, so rows {first_row} to "
        f"{last_row} are incomplete."
    )


def check_mapped_file(array: Array) -> None:
    """Raise if ``array`` is a view of a memmap, and extends past the end of its file."""
    root: Any = array
    while isinstance(root.base, np.ndarray):
        root = root.base
    if not (isinstance(root, np.memmap) and isinstance(root.base, mmap.mmap) and array.size):
        return
    size = root.base.size()
    excess = byte_bounds(array)[1] - root.ctypes.data + root.offset - size
    if excess > 0:
        length, stride = (len(array), array.strides[0]) if array.ndim else (1, 0)
        count = min(-(-excess // abs(stride)), length) if stride else length
        first = length - count if stride > 0 else 0
        raise MissingRowsError(_describe_truncation(root.filename, size, first, first + count - 1))


class ChunkStore(ABC):
    """The chunks of a Zarr or HDF5 array. A *band* is the chunks that cover one range of rows."""

    array: Any
    fill_value: Any
    advice: str

    @abstractmethod
    def get_chunk_sizes(self, axis: int) -> tuple[int, ...]: ...

    @abstractmethod
    def has_chunk(self, origin: tuple[int, ...]) -> bool:
        """Whether the chunk that starts at ``origin`` and holds only the fill value is stored."""

    def check_file_length(self, rows: slice) -> None:  # noqa: B027
        """Raise if a read of ``rows`` passed the end of the file without an error."""

    @cached_property
    def _boundaries(self) -> list[Array]:
        sizes = map(self.get_chunk_sizes, range(len(self.array.shape)))
        return [np.array([*accumulate(along_axis, initial=0)]) for along_axis in sizes]

    def _has_band(self, band: int) -> bool:
        start = int(self._boundaries[0][band])
        if len(self._boundaries) == 1:
            return self.has_chunk((start,))
        return any(self.has_chunk((start, int(column))) for column in self._boundaries[1][:-1])

    def _is_fill(self, values: Array) -> Array:
        fill = self.fill_value
        return np.asarray(values == fill if fill == fill else values != values)

    def _find_fill_rows(self, block: Array) -> Array:
        block = block.reshape(len(block), -1)
        candidates = self._is_fill(block[:, 0])
        return self._is_fill(block).all(axis=1) if candidates.any() else candidates

    def _find_fill_bands(self, is_fill: Array, first_row: int) -> Array:
        """The bands whose rows, so far as ``is_fill`` covers them, are all the fill value."""
        edges = (self._boundaries[0] - first_row).clip(0, len(is_fill))
        counts, lengths = np.diff(np.append(0, is_fill.cumsum())[edges]), np.diff(edges)
        return np.flatnonzero((counts == lengths) & (lengths > 0))

    def _require_bands(self, bands: Array, name: str) -> None:
        for band in bands:
            if not self._has_band(band):
                start, stop = self._boundaries[0][band : band + 2]
                raise MissingRowsError(
                    f"Rows {start} to {stop - 1} of {name} are not stored: every chunk that covers "
                    f"them is absent from {self.array!r:.200}, and reads as the fill value "
                    f"{self.fill_value}. {self.advice}"
                )

    def check_features(self, block: Array, first_row: int) -> None:
        """Raise if ``block``, as read from ``first_row``, has rows without any stored chunk."""
        if block.size and (is_fill := self._find_fill_rows(block)).any():
            self._require_bands(self._find_fill_bands(is_fill, first_row), "X")

    def check_targets(self, values: Any, name: str) -> None:
        """``check_features`` for targets or groups. ``values`` is the array, or a copy of it.

        Sorted or rare labels fill whole chunks with zeros. So a band may be absent if the other
        rows repeat often enough to make a constant run of its length probable.
        """
        repeat_count = pair_count = 0
        fill_bands: list[int] = []
        for rows in self._group_bands():
            block = np.asarray(values[rows]).reshape(rows.stop - rows.start, -1)
            bands = self._find_fill_bands(self._find_fill_rows(block), rows.start)
            fill_bands += bands.tolist()
            is_stored = np.ones(len(block), bool)
            for start, stop in self._boundaries[0][np.add.outer(bands, [0, 1])] - rows.start:
                is_stored[start:stop] = False
            stored = block[is_stored]
            repeat_count += int((stored[1:] == stored[:-1]).all(axis=1).sum())
            pair_count += len(stored[1:])
        candidates = np.array(fill_bands, np.intp)
        lengths = np.diff(self._boundaries[0])[candidates]
        is_improbable = (repeat_count / max(pair_count, 1)) ** lengths < _MIN_RUN_PROBABILITY
        self._require_bands(candidates[is_improbable], name)

    def _group_bands(self) -> Iterator[slice]:
        """Consecutive whole bands, with a bounded number of entries."""
        start, (row_count, *columns) = 0, self.array.shape
        for stop in self._boundaries[0][1:].tolist():
            if stop == row_count or (stop - start) * np.prod(columns) >= _SCAN_ENTRIES:
                yield slice(start, stop)
                start = stop


class _ZarrStore(ChunkStore):
    advice = (
        "Zarr omits chunks that equal it, so if those rows are right, write and open the array "
        "with config={'write_empty_chunks': True}."
    )

    def __init__(self, array: Any) -> None:
        self.array, self.fill_value = array, 0 if array.fill_value is None else array.fill_value

    def get_chunk_sizes(self, axis: int) -> tuple[int, ...]:
        return tuple(self.array.read_chunk_sizes[axis])

    def has_chunk(self, origin: tuple[int, ...]) -> bool:
        array = self.array
        try:
            array.with_config({"read_missing_chunks": False})[origin]
        except sys.modules["zarr.errors"].ChunkNotFoundError:
            return False
        # Zarr does not report a chunk that is absent from a stored shard. By default it omits
        # those that hold only the fill value.
        return array.read_chunk_sizes == array.write_chunk_sizes or array.config.write_empty_chunks


class _Hdf5Store(ChunkStore):
    advice = "If those rows are right, write them explicitly."

    def __init__(self, array: Any) -> None:
        self.array, self.fill_value = array, array.fillvalue

    def get_chunk_sizes(self, axis: int) -> tuple[int, ...]:
        length = self.array.shape[axis]
        size = self.array.chunks[axis] if self.array.chunks else length
        return tuple(min(size, length - start) for start in range(0, length, size))

    def has_chunk(self, origin: tuple[int, ...]) -> bool:
        if self.array.chunks is None:
            return bool(self.array.id.get_storage_size())
        return self.array.id.get_chunk_info_by_coord(origin).byte_offset is not None

    def check_file_length(self, rows: slice) -> None:
        file = self.array.file
        if file.driver != "sec2":  # the default; other drivers have no one file descriptor
            return
        descriptor = file.id.get_vfd_handle()
        if os.fstat(descriptor).st_size >= file.id.get_filesize():
            return
        if file.mode != "r":
            self.array.flush()  # rows in the write buffer are not in the file yet
        size = os.fstat(descriptor).st_size
        lost = [span for span in self._find_rows_past(size) if span.start < span.stop]
        if any(span.start < rows.stop and rows.start < span.stop for span in lost):
            first, stop = min(span.start for span in lost), max(span.stop for span in lost)
            raise MissingRowsError(_describe_truncation(file.filename, size, first, stop - 1))

    def _find_rows_past(self, size: int) -> list[slice]:
        array, row_count = self.array, len(self.array)
        if array.chunks is None:
            if (offset := array.id.get_offset()) is None:
                return []
            row_bytes = array.id.get_storage_size() // row_count
            return [slice(max(size - offset, 0) // row_bytes, row_count)]
        chunks: list[Any] = []
        array.id.chunk_iter(chunks.append)
        starts = (c.chunk_offset[0] for c in chunks if c.byte_offset + c.size > size)
        return [slice(start, min(start + array.chunks[0], row_count)) for start in starts]


class _VirtualHdf5Store(_Hdf5Store):
    """A virtual data set, whose chunks are the parts that it maps from other files."""

    advice = "Check that the source files of this virtual data set exist."

    @cached_property
    def _sources(self) -> list[tuple[range, str]]:
        sources = self.array.virtual_sources()
        bounds = ((source.vspace.get_select_bounds(), source.file_name) for source in sources)
        return [(range(first[0], last[0] + 1), name) for (first, last), name in bounds]

    def get_chunk_sizes(self, axis: int) -> tuple[int, ...]:
        length = self.array.shape[axis]
        edges = [edge for rows, _ in self._sources for edge in (rows.start, rows.stop)]
        edges = [0, length, *(edge for edge in edges if axis == 0 and edge < length)]
        return tuple(np.diff(np.unique(edges)).tolist())

    def has_chunk(self, origin: tuple[int, ...]) -> bool:
        directory = Path(self.array.file.filename).parent
        return any(
            origin[0] in rows and (Path(name).exists() or (directory / name).exists())
            for rows, name in self._sources
        )


def find_chunk_store(array: Any) -> ChunkStore | None:
    """The chunks of a non-empty Zarr or HDF5 vector or matrix. None for any other object."""
    is_zarr = isinstance(array, getattr(sys.modules.get("zarr"), "Array", ()))
    is_hdf5 = isinstance(array, getattr(sys.modules.get("h5py"), "Dataset", ()))
    if not (is_zarr or is_hdf5) or array.ndim not in (1, 2) or not array.size:
        return None
    if is_hdf5:
        return _VirtualHdf5Store(array) if array.is_virtual else _Hdf5Store(array)
    return _ZarrStore(array) if hasattr(array, "read_chunk_sizes") else None  # not in old releases


def check_targets_stored(array: Any, values: Any, name: str) -> None:
    """``ChunkStore.check_targets``, if ``array`` has chunks. Absent weights are ordinary zeros."""
    if name != "sample_weight" and (store := find_chunk_store(array)):
        store.check_targets(values, name)
