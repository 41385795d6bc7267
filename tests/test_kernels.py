"""The kernels' disk cache, their checks of array layout, and the float32 eigensolver."""

import importlib
import os
import sys

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose

from ridgepath.data import kernels
from ridgepath.data.kernels import cache, lapack
from ridgepath.runtime import devices

PARTS = """
from ridgepath.data.kernels.compiler import part
OFFSET = 0.0
@part
def scale(x):
    return 2 * x
"""
KERNELS = """
from ridgepath.data.kernels import kernel
from cached_package.parts import OFFSET, scale
@kernel
def get_corner(array):
    return array[0, 1]
@kernel
def scale_corner(array):
    return scale(get_corner(array)) + OFFSET
"""
MATRIX = np.array([[1.0, 3.0], [5.0, 7.0]])


@pytest.fixture
def package(tmp_path, monkeypatch):
    directory = tmp_path / "cached_package"
    directory.mkdir()
    for name, source in {"__init__": "", "parts": PARTS, "kernels": KERNELS}.items():
        (directory / f"{name}.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    return directory


@pytest.fixture
def call_kernel(package, monkeypatch):
    """Imports the package anew, and returns a result and whether it came from the cache."""

    def record_dispatcher(*arguments):
        dispatchers.append(cache.compile_cached(*arguments))
        return dispatchers[-1]

    def call(array=MATRIX):
        for name in [name for name in sys.modules if name.startswith("cached_package")]:
            del sys.modules[name]
        cache._describe_sources.cache_clear()
        result = importlib.import_module("cached_package.kernels").scale_corner(array)
        return result, bool(dispatchers[-1].stats.cache_hits)

    dispatchers = []
    monkeypatch.setattr("ridgepath.data.kernels.compiler.compile_cached", record_dispatcher)
    return call


def test_signatures_are_cached_in_files_of_their_own(call_kernel, package):
    arrays = MATRIX, np.asfortranarray(MATRIX), MATRIX.astype(np.int8)
    assert [call_kernel(array) for array in arrays] == [(6, False)] * 3
    assert [call_kernel(array) for array in arrays] == [(6, True)] * 3
    assert len(list(package.rglob("*.nbi"))) == len(list(package.rglob("*.1.nbc"))) == 3


@pytest.mark.parametrize("suffix", ["nbi", "nbc", "checksum"])
@pytest.mark.parametrize("damage", ["empty", "one bit", "deleted", "swapped"])
def test_a_damaged_file_is_replaced(call_kernel, package, suffix, damage):
    call_kernel(), call_kernel(np.asfortranarray(MATRIX))
    files = list(package.rglob(f"*.{suffix}"))
    contents = [bytearray(file.read_bytes()) for file in files]
    for file, own, other in zip(files, contents, contents[::-1], strict=True):
        if damage == "one bit":
            own[len(own) // 4] ^= 1
        file.write_bytes({"empty": b"", "swapped": other}.get(damage, own))
        if damage == "deleted":
            file.unlink()
    assert [call_kernel(), call_kernel()] == [(6, False), (6, True)]


@pytest.mark.parametrize(("old", "new"), [("2 * x", "3 * x"), ("0.0", "3.0")])
def test_a_change_in_an_imported_module_is_compiled(call_kernel, package, old, new):
    call_kernel()
    (package / "parts.py").write_text(PARTS.replace(old, new))
    assert call_kernel() == (9, False)
    assert len(list(package.rglob("*.nbc"))) == 1


def test_a_full_disk_costs_only_the_cache(call_kernel, monkeypatch):
    def fail(*_):
        raise OSError("No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", fail)
        assert call_kernel() == (6, False)
    assert [call_kernel(), call_kernel()] == [(6, False), (6, True)]


def test_kernels_run_without_any_writable_directory(call_kernel, package, monkeypatch):
    (package / "__pycache__").touch()
    for name in "HOME", "XDG_CACHE_HOME":
        monkeypatch.setenv(name, str(package / "__pycache__"))
    assert [call_kernel(), call_kernel()] == [(6, False)] * 2


def test_flat_indexing_refuses_a_strided_array():
    indices, strided, out = np.arange(2), np.ones(4)[::2], np.zeros(2)
    with pytest.raises(numba.TypingError, match="C-contiguous"):
        kernels.csr_sandwich_one(indices, indices, strided, out, 0.0, out, out, out, 0, 1)


@pytest.mark.parametrize("order", [1, 2, 45, 200])
@pytest.mark.parametrize("max_order", [devices.MAX_SYEVD_ORDER, 1], ids=["syevd", "syevr"])
def test_float32_eigh_agrees_with_float64(order, max_order, monkeypatch):
    expected_values = np.linspace(-1, 3, order)
    basis = np.linalg.qr(np.random.default_rng(0).standard_normal((order, order)))[0]
    matrix = ((basis * expected_values) @ basis.T).astype(np.float32)
    for module in devices, lapack:
        monkeypatch.setattr(module, "MAX_SYEVD_ORDER", max_order)
    values, vectors = kernels.eigh(matrix)
    assert values.dtype == vectors.dtype == np.float32
    assert_allclose(values, expected_values, atol=2e-5)
    assert_allclose((vectors * values) @ vectors.T, matrix, atol=1e-4)


def test_the_workspace_is_sufficient_where_float32_would_round_its_size_down(monkeypatch):
    sizes = []
    monkeypatch.setattr(lapack, "_ssyevd", lambda *arguments: sizes.append(arguments[7][0]))
    kernels.eigh(np.eye(2896, dtype=np.float32))
    assert sizes[0] >= 1 + 6 * 2896 + 2 * 2896**2
    largest = devices.MAX_SYEVD_ORDER
    assert (
        1 + 6 * largest + 2 * largest**2 < 2**31 <= 1 + 6 * (largest + 1) + 2 * (largest + 1) ** 2
    )
