"""Sums over the rows of a dense matrix: its moments and its Gram matrix."""

from typing import Any

from ridgepath.data.kernels.compiler import kernel, part
from ridgepath.data.kernels.dense import add_scaled
from ridgepath.data.kernels.simd import (
    add_up,
    element,
    load,
    multiply_add,
    prefetch,
    splat,
    store,
    width_of,
    zero_register,
)
from ridgepath.runtime.arrays import Array

GRAM_COLUMNS = 12


@kernel
def row_moments(M: Array, shift: Array, weights: Array, out: Array, start: int, stop: int) -> None:
    """``out += weights @ [M - shift, (M - shift)**2]`` over some rows."""
    first, second = out[0], out[1]
    for i in range(start, stop):
        row, weight = M[i], weights[i]
        for j in range(len(row)):
            x = row[j] - shift[j]
            first[j] += weight * x
            second[j] += weight * x * x


@kernel
def column_moments(
    M: Array, shift: Array, weights: Array, out: Array, start: int, stop: int
) -> None:
    """``row_moments`` of the matrix ``M.T``, over some of its columns."""
    n, width = M.shape[1], width_of(out)
    whole, one, zero = n - n % width, splat(1, out), splat(0, out)
    for j in range(start, stop):
        first, second, less, i = zero, zero, splat(-shift[j], out), 0
        while i < whole:
            x = multiply_add(load(M, j * n + i, out), one, less)
            weighted = multiply_add(x, load(weights, i, out), zero)
            first, second = multiply_add(weighted, one, first), multiply_add(weighted, x, second)
            i += width
        out[0, j], out[1, j] = add_up(first), add_up(second)
        for i in range(whole, n):
            out[0, j] += weights[i] * (M[j, i] - shift[j])
            out[1, j] += weights[i] * (M[j, i] - shift[j]) ** 2


@part
def _gather(M: Array, rows: Array, shift: Array, roots: Array, extra: Array, out: Array) -> None:
    """``out = roots * [M[rows] - shift, extra]``, with any further columns left alone."""
    p = M.shape[1]
    if M.strides[0] < M.strides[1]:
        for j in range(p):
            for i in range(len(rows)):
                out[i, j] = roots[i] * (M[rows[i], j] - shift[j])
    else:
        for i in range(len(rows)):
            source, target, root = M[rows[i]], out[i], roots[i]
            for j in range(p):
                target[j] = root * (source[j] - shift[j])
    for i in range(len(rows)):
        for j in range(extra.shape[1]):
            out[i, p + j] = roots[i] * extra[i, j]


@part
def _three(array: Array, at: int, like: Any) -> Any:
    width = width_of(like)
    return load(array, at, like), load(array, at + width, like), load(array, at + 2 * width, like)


@part
def _add_into(sums: Any, out: Array, at: int) -> None:
    one, width = splat(1, sums[0]), width_of(sums[0])
    totals = add_scaled(one, sums, _three(out, at, one))
    store(out, at, totals[0])
    store(out, at + width, totals[1])
    store(out, at + 2 * width, totals[2])


@part
def _add_tile(flat: Array, stop: int, i: int, j: int, zero: Any, out: Array) -> None:
    """Add the products of four columns, from ``i``, with three vectors of columns, from ``j``."""
    a = b = c = d = (zero, zero, zero)
    q, at = out.shape[1], 0
    while at < stop:
        v = _three(flat, at + j, zero)
        a = add_scaled(splat(element(flat, at + i), zero), v, a)
        b = add_scaled(splat(element(flat, at + i + 1), zero), v, b)
        c = add_scaled(splat(element(flat, at + i + 2), zero), v, c)
        d = add_scaled(splat(element(flat, at + i + 3), zero), v, d)
        at += q
    _add_into(a, out, i * q + j)
    _add_into(b, out, (i + 1) * q + j)
    _add_into(c, out, (i + 2) * q + j)
    _add_into(d, out, (i + 3) * q + j)


@kernel
def gram(
    M: Array, rows: Array, shift: Array, roots: Array, extra: Array, block: Array, out: Array
) -> None:
    """Add the upper triangle of ``B.T @ B`` to ``out``, for the rows ``B`` of ``_gather``.

    ``block`` is zeroed scratch that stays in the cache. Its width, and that of ``out``, is a
    multiple of ``GRAM_COLUMNS``. Entries just beneath the diagonal are written too.
    """
    q, zero = block.shape[1], zero_register(block)
    p, line, span = M.shape[1], 64 // M.itemsize, 3 * width_of(zero)
    used, flat, tiles = p + extra.shape[1], block.reshape(-1), q * (q + span) // (8 * span)
    lines = 0 if M.strides[0] < M.strides[1] else 1 + len(block) * (p // line + 2) // tiles
    for top in range(0, len(rows), len(block)):
        end = min(top + len(block), len(rows))
        _gather(M, rows[top:end], shift, roots[top:end], extra[top:end], block)
        stop, row, column = (end - top) * q, end, 0
        for right in range(q, 0, -span):
            for i in range(0, min(right, used), 4):
                for _ in range(lines):  # the next block's rows arrive during this one's arithmetic
                    prefetch(M, rows[min(row, len(rows) - 1)] * p + column)
                    row, column = (row, column + line) if column < p else (row + 1, 0)
                if right >= span:
                    _add_tile(flat, stop, i, right - span, zero, out)
                else:
                    _add_tile(flat, stop, i, 0, splat(0, block), out)
