"""Compiled passes over rows. Through NumPy's temporaries they would cost several epochs of SGD."""

import numba

from ridgepath.data.kernels import kernel
from ridgepath.data.kernels.simd import add_up, load, multiply_add, splat
from ridgepath.runtime.arrays import Array


@kernel
def gather(X: Array, rows: Array, out: Array) -> None:
    """``out = X[rows]``, eight columns at a time, which suits any memory order of ``X``."""
    for left in range(0, X.shape[1], 8):
        for k in range(len(rows)):
            i = numba.uintp(rows[k])
            for j in range(numba.uintp(left), numba.uintp(min(left + 8, X.shape[1]))):
                out[k, j] = X[i, j]


@kernel
def dense_norms(X: Array, order: Array, centre: Array, squares: Array, out: Array) -> None:
    """``out = (X[order] - centre) ** 2 @ squares``"""
    p, zero, minus = X.shape[1], splat(0, out), splat(-1, out)
    for k in range(len(order)):
        sums = zero
        for j in range(0, p - p % 4, 4):
            z = multiply_add(minus, load(centre, j, out), load(X, order[k] * p + j, out))
            sums = multiply_add(multiply_add(z, load(squares, j, out), zero), z, sums)
        out[k] = add_up(sums)
        for j in range(p - p % 4, p):
            out[k] += (X[order[k], j] - centre[j]) ** 2 * squares[j]


@kernel
def csr_moments(
    indptr: Array, indices: Array, data: Array, order: Array, weights: Array, out: Array
) -> None:
    """Add the weighted sums of ``X[order]``, and of its squares, to the columns of ``out``."""
    for k in range(len(order)):
        for entry in range(numba.uintp(indptr[order[k]]), numba.uintp(indptr[order[k] + 1])):
            j, x = numba.uintp(indices[entry]), numba.float64(data[entry])
            out[j, 0] += weights[k] * x
            out[j, 1] += weights[k] * x * x


@kernel
def csr_norms(
    indptr: Array,
    indices: Array,
    data: Array,
    order: Array,
    centre: Array,
    squares: Array,
    out: Array,
) -> None:
    """``dense_norms``, less the norm of a row of zeros."""
    for k in range(len(order)):
        total = 0.0
        for entry in range(numba.uintp(indptr[order[k]]), numba.uintp(indptr[order[k] + 1])):
            j, x = numba.uintp(indices[entry]), numba.float64(data[entry])
            total += x * (x - 2 * centre[j]) * squares[j]
        out[k] = total
