"""Opens a path and identifies its format by content."""

import lzma
import os
import re
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from compression import zstd
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import IO, Any

from xopen import xopen

from ridgepath.runtime import memory
from ridgepath.tables.frame import Frame
from ridgepath.tables.io.arrow import read_parquet
from ridgepath.tables.io.delimited import read_delimited
from ridgepath.tables.io.layout import skip_footnotes
from ridgepath.tables.io.workbook import read_workbook
from ridgepath.tables.options import ColumnRequest, ReadOptions

MATRIX_FORMATS = ("npy", "npz", "svmlight")
MAX_WORKBOOK_BYTES = 2**31

_SIGNATURES = {
    b"PK\x03\x04": "zip",
    b"PAR1\x15": "parquet",
    b"\x93NUMPY": "npy",
    b"\xd0\xcf\x11\xe0": "workbook",
}
_SVMLIGHT_ROW = re.compile(rb"\s*[-+.\deE]+(?:\s+qid:\d+)?\s+\d+:[-+.\deE]+(?:\s|$)")
# zipfile reports a corrupt header as NotImplementedError.
_CORRUPTION_ERRORS = (
    *(EOFError, lzma.LZMAError, zlib.error, zstd.ZstdError),
    *(zipfile.BadZipFile, NotImplementedError),
)


@dataclass(frozen=True)
class Source:
    format: str
    stream: Any
    """A seekable binary stream."""
    path: str | None
    """Set if the stream is an uncompressed regular file, which a library may open itself."""


@contextmanager
def open_source(path: str | os.PathLike[str]) -> Iterator[Source]:
    """``path`` may be compressed, a pipe, a directory of Parquet files, or - for standard input."""
    path = os.fspath(path)
    if path != "-" and os.path.isdir(path):
        yield Source("parquet", None, path)
        return
    with ExitStack() as stack:
        file: Any = sys.stdin.buffer
        if path != "-":
            # A file opened by descriptor has no name, so xopen ignores the extension.
            descriptor = stack.enter_context(open(path, "rb")).fileno()
            file = stack.enter_context(open(descriptor, "rb", closefd=False))
        try:
            stream = xopen(file, "rb", threads=0)
            is_regular = stream is file and path != "-" and file.seekable()
            if not is_regular:
                shutil.copyfileobj(stream, stream := stack.enter_context(tempfile.TemporaryFile()))
            yield Source(_detect_format(stream), stream, path if is_regular else None)
        except (*_CORRUPTION_ERRORS, OSError) as error:
            if getattr(error, "errno", None):  # gzip and bz2 raise OSError without one
                raise
            raise ValueError(f"The file is damaged or truncated: {error}.") from None


def _detect_format(stream: IO[bytes]) -> str:
    stream.seek(0)
    head = stream.read(2**16)
    stream.seek(0)
    for signature, kind in _SIGNATURES.items():
        if head.startswith(signature):
            return _detect_zip_format(stream) if kind == "zip" else kind
    # In svmlight a row of zeros is a label alone, and may come first.
    lines = (line for line in head.splitlines() if len(line.partition(b"#")[0].split()) > 1)
    is_svmlight = re.match(rb"\s*[-+.\d#]", head) and _SVMLIGHT_ROW.match(next(lines, b""))
    return "svmlight" if is_svmlight else "text"


def _detect_zip_format(stream: IO[bytes]) -> str:
    with zipfile.ZipFile(stream) as archive:
        names, size = archive.namelist(), sum(member.file_size for member in archive.infolist())
    stream.seek(0)
    if all(name.endswith(".npy") for name in names):
        memory.require(size, "This npz file", "Save X as npy, which is read in blocks.")
        return "npz"
    if not {"[Content_Types].xml", "mimetype"} & set(names):
        raise ValueError("This is a zip archive, but no workbook or npz file. Unpack it first.")
    if size > MAX_WORKBOOK_BYTES:
        raise memory.TooLargeError(
            f"The workbook unpacks to {size / 2**30:,.1f} GiB, and the limit is "
            f"{MAX_WORKBOOK_BYTES / 2**30:g} GiB. Save it as CSV."
        )
    return "workbook"


def read_frame(source: Source, options: ReadOptions, request: ColumnRequest) -> Frame:
    if source.format == "parquet":
        return read_parquet(source.path or source.stream)
    read = read_workbook if source.format == "workbook" else read_delimited
    frame = read(source.stream, options, request)
    return frame if request.is_legacy or options.keep_empty_rows else skip_footnotes(frame)
