"""Array aliases and batching."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Index = Array | slice

EPS = float(np.finfo(np.float64).eps)
ALL = slice(None)

unchecked = np.errstate(invalid="ignore", over="ignore")
"""Decorates sums over raw input, whose NaN or overflow is reported afterwards as an error."""


def batches(length: int, size: float) -> list[slice]:
    """Cut ``range(length)`` into the fewest near-equal slices of at most ``size`` items."""
    count = -(-length // max(int(size), 1))
    return [slice(i * length // count, (i + 1) * length // count) for i in range(count)]


def as_slice(indices: Array) -> Index:
    """Return a run of consecutive indices as a slice, so that indexing makes no copy."""
    if len(indices) and indices[-1] - indices[0] == len(indices) - 1:
        first = int(indices[0])
        if (indices[1:] > indices[:-1]).all():
            return slice(first, first + len(indices))
    return indices
