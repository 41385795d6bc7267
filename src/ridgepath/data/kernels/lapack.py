"""LAPACK routines that neither NumPy nor SciPy can run side by side in float32."""

import ctypes

import numpy as np
from numba.extending import get_cython_function_address

from ridgepath.runtime.arrays import Array
from ridgepath.runtime.devices import HOST, MAX_SYEVD_ORDER

_ssyevd = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 11)(
    get_cython_function_address("scipy.linalg.cython_lapack", "ssyevd")
)


def eigh(matrix: Array) -> tuple[Array, Array]:
    """``np.linalg.eigh`` in float32. NumPy's would upcast, and SciPy's holds the GIL.

    The workspace size is computed, not queried: LAPACK before 3.12 returns it as a float32, which
    from order 2895 can round below the minimum, and then aborts the process.
    """
    order = len(matrix)
    if matrix.dtype != np.float32 or not 0 < order <= MAX_SYEVD_ORDER:
        return HOST.eigh(matrix)
    if matrix.shape != (order, order) or not np.isfinite(matrix).all():
        raise np.linalg.LinAlgError(f"Expected a finite square matrix; got shape {matrix.shape}.")
    values, vectors = np.empty(order, np.float32), np.array(matrix, order="F")
    # The documented minimum, and for small orders enough for the blocked algorithms.
    work = np.empty(max(1 + 6 * order + 2 * order**2, 2**16), np.float32)
    integer_work = np.empty(3 + 5 * order, np.intc)
    status = ctypes.c_int()
    _ssyevd(
        b"V",
        b"L",
        ctypes.pointer(ctypes.c_int(order)),
        vectors.ctypes.data,
        ctypes.pointer(ctypes.c_int(order)),
        values.ctypes.data,
        work.ctypes.data,
        ctypes.pointer(ctypes.c_int(len(work))),
        integer_work.ctypes.data,
        ctypes.pointer(ctypes.c_int(len(integer_work))),
        ctypes.pointer(status),
    )
    if status.value:
        raise np.linalg.LinAlgError(f"ssyevd failed at order {order} with info={status.value}.")
    return values, vectors
