"""Writing a file so that it is either wholly new or wholly as it was."""

from __future__ import annotations

import errno
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a binary file that takes the place of `path` when the block ends without error.

    A file already there keeps its permissions, and a symbolic link keeps pointing where it did.
    A pipe or a device, such as /dev/stdout, cannot be replaced and is written directly.
    """
    try:
        mode = os.stat(path).st_mode
    except FileNotFoundError:
        mode = None
    if mode is not None and not stat.S_ISREG(mode):
        with open(path, "wb") as file:
            yield file
        return
    if mode is not None and not os.access(path, os.W_OK):
        # A rename asks only the folder's permission, and would defeat a read-only file.
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), os.fspath(path))

    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{target.name[:40]}.{secrets.token_hex(6)}.tmp")
    # The draft of a private file is private from the start.
    permissions = 0o666 if mode is None else stat.S_IMODE(mode)
    try:
        file = open(draft, "xb", opener=lambda name, flags: os.open(name, flags, permissions))  # noqa: SIM115
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    try:
        with file:
            if mode is not None:
                draft.chmod(permissions)
            yield file
        # Opened anew, because a wrapper such as TextIOWrapper closes the file it was given.
        _sync(draft, os.O_WRONLY)
        draft.replace(target)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise
    with suppress(OSError):  # Windows and some network file systems cannot sync a folder.
        _sync(target.parent, os.O_RDONLY)


def _sync(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
