"""The extremes of a function of a positive number, such as a time or a step size."""

from collections.abc import Callable

import numpy as np

from ridgepath.runtime.arrays import Array

_ZOOM_POINTS = 7  # each round shrinks the bracket threefold


def log_grid(low: float, high: float, per_decade: float) -> Array:
    return np.geomspace(low, high, 2 + int(per_decade * (np.log10(high) - np.log10(low))))


def minimum(function: Callable[[Array], Array], grid: Array, rounds: int) -> tuple[float, float]:
    """Where a vectorised function is least, and its value: the best of a grid, then closer in."""
    for _ in range(rounds):
        at = int(np.argmin(function(grid)))
        ends = grid[max(at - 1, 0)], grid[min(at + 1, len(grid) - 1)]
        grid = np.geomspace(*ends, _ZOOM_POINTS)
    values = function(grid)
    return float(grid[values.argmin()]), float(values.min())


def supremum(function: Callable[[Array], Array], low: float, high: float) -> float:
    """The largest value of a smooth function between two bounds, to rounding error."""
    return -minimum(lambda x: -function(x), log_grid(low, high, 50), rounds=15)[1]
