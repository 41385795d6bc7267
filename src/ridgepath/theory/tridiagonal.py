"""Eigenvalues of a symmetric tridiagonal matrix, with the first entry of each eigenvector.

Implicit QL sweeps, whose rotations are applied to one row only (the Golub-Welsch scheme), take
O(n^2) time and O(n) memory. LAPACK offers all of the eigenvectors or none.
"""

import math

import numpy as np

from ridgepath.data.kernels import kernel
from ridgepath.runtime.arrays import EPS, Array

_MAX_SWEEPS = 60


@kernel
def _sweep(d: Array, e: Array, row: Array, low: int, high: int) -> None:
    """Chase a bulge from ``high`` up to ``low``, shifted by the top corner's nearer eigenvalue."""
    gap = (d[low + 1] - d[low]) / (2 * e[low])
    shift = d[low] - e[low] / (gap + math.copysign(math.hypot(gap, 1.0), gap))
    pivot, cos, sin, moved = d[high] - shift, 1.0, 1.0, 0.0
    for i in range(high - 1, low - 1, -1):
        bulge, coupling = sin * e[i], cos * e[i]
        length = math.sqrt(bulge * bulge + pivot * pivot)
        e[i + 1] = length
        if length == 0:  # the matrix has come apart here
            d[i + 1] -= moved
            e[high] = 0.0
            return
        cos, sin = pivot / length, bulge / length
        lower = d[i + 1] - moved
        mixed = (d[i] - lower) * sin + 2 * cos * coupling
        moved = sin * mixed
        d[i + 1], pivot = lower + moved, cos * mixed - coupling
        row[i], row[i + 1] = cos * row[i] - sin * row[i + 1], sin * row[i] + cos * row[i + 1]
    d[low] -= moved
    e[low], e[high] = pivot, 0.0


@kernel
def _deflate(d: Array, e: Array, row: Array, low: int) -> bool:
    """Sweep until ``d[low]`` is an eigenvalue, and say whether that happened."""
    for _ in range(_MAX_SWEEPS):
        high = low
        while high + 1 < len(d) and abs(e[high]) > EPS * (abs(d[high]) + abs(d[high + 1])):
            high += 1
        if high == low:
            return True
        _sweep(d, e, row, low, high)
    return False


def eigenvalues_and_first_row(diagonal: Array, off_diagonal: Array) -> tuple[Array, Array]:
    """Both in the ascending order of the eigenvalues."""
    scale = np.abs(diagonal).max()
    d, e, row = diagonal / scale, np.append(off_diagonal, 0.0) / scale, np.zeros(len(diagonal))
    row[0] = 1.0
    if not all(_deflate(d, e, row, low) for low in range(len(d))):
        raise np.linalg.LinAlgError("The eigenvalues of a tridiagonal matrix did not converge.")
    order = np.argsort(d)
    return scale * d[order], row[order]
