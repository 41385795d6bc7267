"""Where an array lives, and moving small arrays there and back, through the array API."""

from functools import cached_property
from typing import Any

import array_api_compat
import numpy as np
import scipy.linalg

from ridgepath.runtime.arrays import Array

MAX_SYEVD_ORDER = 32766
"""Above this order, LAPACK's workspace of ``2 n^2 + 6 n + 1`` overflows a 32-bit integer."""


class Device:
    """The host, where arrays are NumPy's and nothing has to move."""

    xp: Any = np
    speedup = 1.0
    """How many times faster than the host it is assumed to multiply matrices."""
    rounds_float32 = False
    """Whether float32 products are taken in fewer digits, as under TF32 or autocasting."""

    def put(self, array: Any, like: Any = None) -> Any:
        """A NumPy array on this device, with the type of ``like`` if that is given."""
        return array if like is None else array.astype(like.dtype, copy=False)

    def product(self, left: Any, right: Any) -> Array:
        """``left @ right`` as a NumPy array. Either may be on the device already."""
        return left @ right

    def eigh(self, matrix: Array) -> tuple[Array, Array]:
        if len(matrix) > MAX_SYEVD_ORDER:
            return scipy.linalg.eigh(matrix, driver="evr")  # its workspace is linear in the order
        return np.linalg.eigh(matrix)

    def empty(self, shape: tuple[int, ...], like: Any) -> Any:
        return self.xp.empty(shape, dtype=like.dtype, device=array_api_compat.device(like))

    def multiply(self, left: Any, right: Any, out: Any) -> None:
        """``out[...] = left @ right``"""
        np.matmul(left, right, out=out)

    def complex(self, pairs: Any) -> Any:
        """Read the last axis as real and imaginary parts in turn."""
        return pairs.view(np.complex128)

    def pairs(self, values: Any) -> Any:
        """The inverse of ``complex``."""
        return values.view(np.float64)

    def __reduce__(self) -> Any:
        return "HOST"


HOST = Device()


class Accelerator(Device):
    """The library and the device of an array that is not NumPy's."""

    speedup = 50.0

    def __init__(self, array: Any) -> None:
        self.xp, self.place = (
            array_api_compat.array_namespace(array),
            array_api_compat.device(array),
        )

    def __reduce__(self) -> Any:
        return Accelerator, (self.put(np.zeros(0, np.float32)),)

    @cached_property
    def has_float64(self) -> bool:
        return "float64" in self.xp.__array_namespace_info__().dtypes(device=self.place)

    @cached_property
    def rounds_float32(self) -> bool:  # type: ignore[override]
        matrix = np.random.default_rng(0).standard_normal((256, 256), np.float32)
        return bool(np.abs(self.product(matrix, matrix) - matrix @ matrix).max() > 1e-3)

    def put(self, array: Any, like: Any = None) -> Any:
        if isinstance(array, np.ndarray | np.generic):
            if array.ndim == 2 and array.flags.f_contiguous and not array.flags.c_contiguous:
                return self.put(array.T, like).T
            if array.dtype == np.float64 and not self.has_float64:
                array = array.astype(np.float32)
            array = self.xp.asarray(np.require(array, requirements=["C", "W"]), device=self.place)
        return array if like is None else self.xp.astype(array, like.dtype, copy=False)

    def product(self, left: Any, right: Any) -> Array:
        left, right = self.put(left), self.put(right)
        return to_host(self.xp.matmul(left, right))

    def eigh(self, matrix: Array) -> tuple[Array, Array]:
        values, vectors = self.xp.linalg.eigh(self.put(matrix))
        return to_host(values), to_host(vectors)

    def multiply(self, left: Any, right: Any, out: Any) -> None:
        out[...] = left @ right

    def complex(self, pairs: Any) -> Any:
        parts = self.xp.astype(pairs, self.xp.complex128)
        return parts[..., ::2] + 1j * parts[..., 1::2]

    def pairs(self, values: Any) -> Any:
        parts = self.xp.stack([self.xp.real(values), self.xp.imag(values)], axis=-1)
        return self.xp.reshape(parts, (*values.shape[:-1], -1))


def is_foreign(array: Any) -> bool:
    """Whether this is a dense, eager array of a library other than NumPy."""
    return (
        not isinstance(array, np.ndarray | np.generic)
        and array_api_compat.is_array_api_obj(array)
        and not array_api_compat.is_dask_array(array)
        and not array_api_compat.is_pydata_sparse_array(array)
    )


def device_of(array: Any) -> Device:
    return Accelerator(array) if is_foreign(array) else HOST


def is_in_host_memory(array: Any) -> bool:
    """Whether NumPy can share a foreign array's memory, which lets the compiled kernels read it."""
    if array_api_compat.is_jax_array(array):
        is_on_cpu = all(device.platform == "cpu" for device in array.devices())
    else:
        is_on_cpu = array_api_compat.is_torch_array(array) and array.device.type == "cpu"
    return is_on_cpu and "bfloat" not in str(array.dtype)


def is_computed_on_host(array: Any) -> bool:
    """Whether a foreign array is fitted as NumPy's. Device code needs float64 and mutability."""
    return (
        is_in_host_memory(array)
        or not array_api_compat.is_writeable_array(array)
        or not Accelerator(array).has_float64
    )


def to_host(array: Any, *, writable: bool = True) -> Any:
    """A foreign array as NumPy's. Anything else is passed on.

    Some libraries export read-only memory, which is copied if the result must be ``writable``.
    """
    if not is_foreign(array):
        return array
    if array_api_compat.is_torch_array(array):
        array = array.detach().cpu()
        return (array.float() if "bfloat" in str(array.dtype) else array).numpy()
    if array_api_compat.is_cupy_array(array):
        return array.get()
    if array_api_compat.is_jax_array(array):  # DLPack cannot export one that is sharded
        result = np.asarray(array.astype(np.float32) if "bfloat" in str(array.dtype) else array)
    else:
        result = np.from_dlpack(array, device="cpu")
    return result.copy() if writable and not result.flags.writeable else result
