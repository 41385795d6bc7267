"""Checks and opens output paths."""

import errno
import os
import re
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

_COMPRESSIONS = (".gz", ".bz2", ".xz", ".zst")
_FORMATS = {
    ".pq": "parquet",
    ".feather": "arrow",
    ".ipc": "arrow",
    ".ndjson": "jsonl",
    ".tab": "tsv",
}
_FORMATS |= {f".{name}": name for name in ("tsv", "parquet", "arrow", "xlsx", "json", "jsonl")}
_UNSUPPORTED = ".xls .xlsm .xlsb .ods .npy .npz .zip .tar .h5 .hdf5 .pkl .rds .sav .dta .html .xml"
_UNSUPPORTED += " .orc .avro .sqlite .db .mat .pdf .docx .sas7bdat"


def get_output_format(path: Path) -> str:
    suffix = (path.with_suffix("") if path.suffix.lower() in _COMPRESSIONS else path).suffix.lower()
    if suffix in _UNSUPPORTED.split():
        raise ValueError(f"Cannot write {path}. Use one of .csv, {', '.join(sorted(_FORMATS))}.")
    return _FORMATS.get(suffix, "csv")


def find_descriptor(path: Path) -> int | None:
    """The open descriptor that ``path`` stands for. Replacing its file would lose other output."""
    if match := re.fullmatch(r"-|/dev/stdout|/(?:dev|proc/self)/fd/(\d+)", path.as_posix()):
        return int(match[1] or 1)
    for descriptor in 1, 2:
        with suppress(OSError):
            if path.is_symlink() and os.path.samestat(path.stat(), os.fstat(descriptor)):
                return descriptor
    return None


@contextmanager
def open_output(path: Path) -> Iterator[IO[bytes]]:
    from xopen import xopen

    from ridgepath.runtime.files import replacing

    with ExitStack() as stack:
        stream: IO[bytes] = sys.stdout.buffer
        if (descriptor := find_descriptor(path)) is None:
            stream = stack.enter_context(replacing(path))
        elif descriptor != 1:
            stream = stack.enter_context(open(descriptor, "wb", closefd=False))
        if (suffix := path.suffix.lower()) in _COMPRESSIONS:
            stream = stack.enter_context(xopen(stream, "wb", threads=0, format=suffix[1:]))
        yield stream
        stream.flush()


def _is_same_file(path: Path, other: Path) -> bool:
    """Or ``other`` is a directory that contains ``path``, or - with standard input redirected."""
    if str(other) != "-" and (real := os.path.realpath(other)) == os.path.realpath(path):
        return True
    with suppress(OSError, ValueError):
        if str(other) == "-":
            return os.path.samestat(path.stat(), os.fstat(sys.stdin.fileno()))
        return path.samefile(other) or path.resolve().is_relative_to(real)
    return False


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | str | None]) -> None:
    """Reject, before any work, an output that cannot be written or that would destroy a file."""
    used = [Path(path) for path in inputs if path is not None]
    for path in filter(None, outputs):
        if path.is_char_device() or path.is_fifo():
            continue
        if find_descriptor(path) is not None:
            raise ValueError(f"Cannot write {path}, which is an open stream. Name a file.")
        for other in used:
            if _is_same_file(path, other):
                name = "the file on standard input" if str(other) == "-" else other
                raise ValueError(f"Writing {path} would overwrite {name}. Choose another name.")
        used.append(path)
        try:
            if path.is_dir() or (path.exists() and not os.access(path, os.W_OK)):
                raise OSError(0, os.strerror(errno.EISDIR if path.is_dir() else errno.EACCES))
            tempfile.TemporaryFile(dir=Path(os.path.realpath(path)).parent).close()
        except OSError as error:
            raise ValueError(f"Cannot write {path}: {error.strerror}.") from None
