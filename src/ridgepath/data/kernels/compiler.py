"""How every kernel is compiled."""

import threading
from collections.abc import Callable, Hashable
from functools import wraps
from typing import Any

import numba
import numpy as np
from numba.extending import overload, register_jitable

from ridgepath.data.kernels.cache import compile_cached

_OPTIONS: Any = {"fastmath": {"contract"}, "error_model": "numpy"}
_SCALAR_TYPES = frozenset([bool, int, float, type(None), np.float64, np.int64])


def _get_type_key(argument: Any) -> Hashable:
    """A key that determines ``numba.typeof(argument)``, and is many times faster to compute."""
    kind: Any = type(argument)
    if kind is np.ndarray:
        return argument.dtype, argument.ndim, argument.flags.num
    return kind if kind in _SCALAR_TYPES else numba.typeof(argument)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a serial function that releases the GIL, and cache the result for later runs.

    Python calls it with all its arguments, by position. Other kernels may call it too.
    """
    lock = threading.Lock()
    by_signature: dict[tuple[Any, ...], Any] = {}
    by_type_key: dict[Hashable, Any] = {}

    @wraps(function)
    def call_kernel(*arguments: Any) -> Any:
        key = tuple(map(_get_type_key, arguments))
        if (compiled := by_type_key.get(key)) is None:
            signature = tuple(map(numba.typeof, arguments))
            with lock:
                if signature not in by_signature:
                    options = _OPTIONS | {"nogil": True}
                    by_signature[signature] = compile_cached(function, signature, options)
            compiled = by_type_key[key] = by_signature[signature]
        return compiled(*arguments)

    overload(call_kernel, jit_options=_OPTIONS, strict=False)(lambda *_: function)
    return call_kernel


def part(function: Callable[..., Any]) -> Any:
    """A function that only kernels call, which spares compiling its way in from Python."""
    return register_jitable(**_OPTIONS)(function)
