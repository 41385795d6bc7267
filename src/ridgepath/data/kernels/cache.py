"""Numba's disk cache, made safe against stale, raced, damaged and unwritable files.

Numba names a function's cache files after its ``__qualname__``, and numbers the signatures within
that name. Two processes can pick one number for different signatures, and a change to a function
in another module goes unnoticed. So each signature is compiled under a name of its own, which
includes digests of the sources and of the target. Numba would also run damaged machine code, so
the files are loaded only if they match a checksum that is stored beside them.
"""

import hashlib
import inspect
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from llvmlite import binding

_DIGEST_LENGTH = 12


def compile_cached(
    function: Callable[..., Any], signature: tuple[Any, ...], options: dict[str, Any]
) -> Any:
    """A dispatcher with ``signature`` loaded or compiled. A cache failure only costs time."""
    dispatcher = None
    with suppress(Exception):  # an error in the function itself is raised again below
        source_digest, constants = _describe_sources(function.__module__)
        variant_digest = _compute_digest(repr((signature, constants, _describe_target())).encode())
        name = f"{function.__name__}-{source_digest}-{variant_digest}"
        dispatcher = numba.njit(cache=True, **options)(_copy_function(function, name))
        prefix = f"{Path(inspect.getfile(function)).stem}.{function.__name__}-"
        entry = _CacheEntry(
            Path(dispatcher.stats.cache_path), prefix, source_digest, variant_digest
        )
        if not entry.is_intact():
            entry.delete()
        dispatcher.compile(signature)
        if dispatcher.stats.cache_misses:
            entry.write_checksum()
            entry.delete_stale_entries()
    if dispatcher is None or not dispatcher.signatures:
        dispatcher = numba.njit(**options)(function)
        dispatcher.compile(signature)
    return dispatcher


class _CacheEntry:
    """The index, the machine code and the checksum of one signature of one kernel."""

    def __init__(self, directory: Path, prefix: str, source_digest: str, variant: str) -> None:
        self._directory, self._kernel_prefix = directory, prefix
        self._source_prefix = f"{prefix}{source_digest}-"
        self._checksum_file = directory / f"{self._source_prefix}{variant}.checksum"

    def _list_files(self) -> list[Path]:
        return sorted(self._directory.glob(f"{self._checksum_file.stem}*.nb[ic]"))

    def _compute_checksum(self) -> bytes:
        return _compute_digest(*(file.read_bytes() for file in self._list_files())).encode()

    def is_intact(self) -> bool:
        try:
            return self._checksum_file.read_bytes() == self._compute_checksum()
        except OSError:
            return False

    def write_checksum(self) -> None:
        self._checksum_file.write_bytes(self._compute_checksum())

    def delete(self) -> None:
        for file in self._list_files():
            file.unlink(missing_ok=True)

    def delete_stale_entries(self) -> None:
        """Delete what was compiled from other versions of the kernel's sources."""
        for file in self._directory.glob(f"{self._kernel_prefix}*"):
            if not file.name.startswith(self._source_prefix):
                file.unlink(missing_ok=True)


def _compute_digest(*contents: bytes) -> str:
    return hashlib.sha256(b"\0".join(contents)).hexdigest()[:_DIGEST_LENGTH]


def _copy_function(function: Any, qualified_name: str) -> FunctionType:
    copy = FunctionType(
        function.__code__, function.__globals__, None, function.__defaults__, function.__closure__
    )
    copy.__qualname__ = qualified_name
    return copy


@cache
def _describe_sources(module_name: str) -> tuple[str, list[tuple[str, Any]]]:
    """A digest of a module and of all that it imports from its package, and their constants."""
    package = module_name.partition(".")[0]
    modules, pending = {}, [module_name]
    while pending:
        name = pending.pop()
        if name not in modules and name.partition(".")[0] == package:
            modules[name] = module = sys.modules[name]
            for value in vars(module).values():
                if isinstance(value, ModuleType):
                    pending.append(value.__name__)
                elif callable(value):
                    pending.append(getattr(value, "__module__", None) or "")
    ordered = [modules[name] for name in sorted(modules)]
    constants = [
        (name, value)
        for module in ordered
        for name, value in vars(module).items()
        if isinstance(value, int | float)
    ]
    sources = (Path(inspect.getfile(module)).read_bytes() for module in ordered)
    return _compute_digest(*sources), constants


@cache
def _describe_target() -> tuple[Any, ...]:
    """What else the machine code depends on. Different machines may share a cache directory."""
    overrides = "NUMBA_CPU_NAME", "NUMBA_CPU_FEATURES", "NUMBA_ENABLE_AVX"
    return (
        sys.version,
        numba.__version__,
        np.__version__,
        binding.get_host_cpu_name(),
        binding.get_host_cpu_features().flatten(),
        *map(os.environ.get, overrides),
    )
