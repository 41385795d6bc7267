"""Storage for columns and matrices: memory up to a budget, then temporary files."""

import io
import math
import shutil
import tempfile
import threading
import weakref
from collections.abc import Callable
from typing import IO, Any, Literal

import numpy as np
import polars as pl

from ridgepath.runtime import memory
from ridgepath.runtime.arrays import Array

MEMORY_FRACTION = 0.4
_BUDGET_AFTER_SPILL = 64 * memory.MB


class Chunk:
    """Consecutive rows of one column."""

    def __init__(self, series: pl.Series) -> None:
        self.dtype = series.dtype
        self.load: Callable[[], pl.Series] = lambda: series


class SpillBuffer:
    """The files are anonymous, so the operating system removes them even after a crash."""

    def __init__(self) -> None:
        self.budget = MEMORY_FRACTION * memory.installed()
        self.has_spilled = False
        self._resident: list[Chunk] = []
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()

    def allocate_zeros(
        self, shape: tuple[int, ...], dtype: Any, order: Literal["C", "F"] = "C"
    ) -> Array:
        if self._reserve_memory(math.prod(shape) * np.dtype(dtype).itemsize):
            return np.zeros(shape, dtype, order)
        with tempfile.TemporaryFile() as file:
            return np.memmap(file, dtype, "w+", shape=shape, order=order)

    def store_chunk(self, series: pl.Series) -> Chunk:
        self._resident.append(chunk := Chunk(series))
        # A string costs a 16-byte view, which Polars omits from its estimate.
        self._reserve_memory(
            series.estimated_size() + 16 * len(series) * (chunk.dtype == pl.String)
        )
        return chunk

    def _reserve_memory(self, byte_count: float) -> bool:
        """Charge the budget, or else check the disk space and spill all resident chunks."""
        if byte_count <= self.budget:
            self.budget -= byte_count
            return True
        directory = tempfile.gettempdir()
        if byte_count > (free := shutil.disk_usage(directory).free):
            raise memory.TooLargeError(
                f"The data do not fit in memory, and need {byte_count / 2**30:,.1f} GiB more in "
                f"{directory}, which has {free / 2**30:,.1f} GiB free. Set TMPDIR to a larger disk."
            )
        # With this many rows, the fit needs the memory that the chunks occupy.
        self.has_spilled, self.budget = True, min(self.budget, _BUDGET_AFTER_SPILL)
        while self._resident:
            self._spill_chunk(self._resident.pop())
        return False

    def _spill_chunk(self, chunk: Chunk) -> None:
        if self._file is None:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        file, lock, buffer = self._file, self._lock, io.BytesIO()
        chunk.load().to_frame("chunk").write_ipc(buffer, compression="lz4")
        with lock:
            offset, size = file.seek(0, io.SEEK_END), file.write(buffer.getbuffer())

        def load_chunk() -> pl.Series:
            with lock:
                file.seek(offset)
                return pl.read_ipc(file.read(size)).to_series()

        chunk.load = load_chunk
