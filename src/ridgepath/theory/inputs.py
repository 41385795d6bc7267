"""Checks of the laboratory's arguments."""

from numbers import Real
from typing import Any

import numpy as np

from ridgepath.runtime.arrays import Array

type Seed = int | np.random.SeedSequence | np.random.Generator | None

MAX_COUNT = 10**15  # counts take part in float64 arithmetic, which is exact up to 9e15


def count(value: Any, name: str, least: int = 1) -> int:
    """A whole number, which may be written as a float such as ``1e8``."""
    real = isinstance(value, Real) and not isinstance(value, bool)
    if not (real and least <= value <= MAX_COUNT and value == int(value)):
        raise ValueError(f"{name} must be a whole number from {least} to 1e15; got {value!r}.")
    return int(value)


def numbers(values: Any, name: str) -> Array:
    """A float64 copy of real numbers in any shape."""
    try:
        if np.iscomplexobj(values):
            raise TypeError
        return np.array(values, dtype=np.float64)
    except (TypeError, ValueError):
        raise ValueError(f"{name} must hold real numbers; got {values!r:.80}.") from None


def require_all(valid: Array, values: Array, name: str, demand: str) -> None:
    if not valid.all():
        at = np.unravel_index(valid.argmin(), valid.shape)
        place = f"{name}[{', '.join(map(str, at))}] is" if at else "got"
        raise ValueError(f"{name} must be {demand}; {place} {values[at]:g}.")


def non_negative(values: Any, name: str, *, finite: bool = False) -> Array:
    array = numbers(values, name)
    if finite:
        require_all(np.isfinite(array) & (array >= 0), array, name, "finite and 0 or more")
    else:
        require_all(array >= 0, array, name, "0 or more")
    return array


def level(value: Any, name: str) -> float:
    """One number from 0 to infinity, both included."""
    array = non_negative(value, name)
    if array.ndim:
        raise ValueError(f"{name} must be one number; got shape {array.shape}.")
    return float(array)


def vector(values: Any, name: str, length: int | None = None) -> Array:
    array = numbers(values, name)
    if array.ndim != 1:
        raise ValueError(f"{name} must have one dimension; got shape {array.shape}.")
    if length is not None and len(array) != length:
        raise ValueError(f"{name} must have length {length}; got length {len(array)}.")
    require_all(np.isfinite(array), array, name, "finite")
    return array
