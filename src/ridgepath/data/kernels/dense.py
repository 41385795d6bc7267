"""Products of a dense matrix with a few vectors, or *lanes*.

BLAS is poor at six columns, and reads the matrix twice for ``M'(mask * (M V))``. These kernels work
on tiles of four rows by three lanes, which fill the sixteen registers of AVX2, and accumulate in
the type of the lanes whatever that of the matrix. Callers pad the lanes to a multiple of
``DENSE_LANES``.
"""

from typing import Any

from numba import types
from numba.extending import overload

from ridgepath.data.kernels.compiler import kernel, part
from ridgepath.data.kernels.simd import (
    add_up,
    load,
    multiply_add,
    prefetch,
    splat,
    store,
    width_of,
)
from ridgepath.runtime.arrays import Array

DENSE_LANES = 3
_TILE_COLUMNS = 2048  # this much of every lane stays in the second-level cache
_RUN_ROWS = 256  # summed in the type of the lanes; float32's error grows in proportion


@part
def add_scaled(x: Any, factors: Any, sums: Any) -> Any:
    return (
        multiply_add(x, factors[0], sums[0]),
        multiply_add(x, factors[1], sums[1]),
        multiply_add(x, factors[2], sums[2]),
    )


@part
def _row_starts(i: int, stop: int, p: int) -> Any:
    """Where the four rows of a tile begin. A short tile repeats its last row."""
    last = stop - 1
    return i * p, min(i + 1, last) * p, min(i + 2, last) * p, min(i + 3, last) * p


@part
def _forward(panel: Array, V: Array, out: Array, top: int, M: Array, ahead: int, pace: int) -> int:
    """``out[:, top:] += V @ panel.T``, while prefetching the panel of ``M`` at ``ahead``.

    That is fetched at a steady pace, in four streams, since one cannot use all the bandwidth.
    """
    (height, p), width = panel.shape, width_of(V)
    whole, zero, quarter, turn = p - p % width, splat(0, V), panel.size // 4, 0
    for left in range(0, whole, _TILE_COLUMNS):
        right = min(left + _TILE_COLUMNS, whole)
        for i in range(0, height, 4):
            r0, r1, r2, r3 = _row_starts(i, height, p)
            for lane in range(0, len(V), DENSE_LANES):
                a = b = c = d = (zero, zero, zero)
                at, j = lane * p, left
                while j < right:
                    prefetch(M, ahead + turn)
                    prefetch(M, ahead + turn + 2 * quarter)
                    turn = quarter - turn
                    v = (load(V, at + j, V), load(V, at + p + j, V), load(V, at + 2 * p + j, V))
                    a = add_scaled(load(panel, r0 + j, V), v, a)
                    b = add_scaled(load(panel, r1 + j, V), v, b)
                    c = add_scaled(load(panel, r2 + j, V), v, c)
                    d = add_scaled(load(panel, r3 + j, V), v, d)
                    j, ahead = j + width, ahead + pace
                _deposit(a, out, lane, top + i, top + height)
                _deposit(b, out, lane, top + i + 1, top + height)
                _deposit(c, out, lane, top + i + 2, top + height)
                _deposit(d, out, lane, top + i + 3, top + height)
    for j in range(whole, p):
        for i in range(height):
            for lane in range(len(V)):
                out[lane, top + i] += panel[i, j] * V[lane, j]
    return ahead


@part
def _deposit(sums: Any, out: Array, lane: int, row: int, stop: int) -> None:
    if row < stop:
        out[lane, row] += add_up(sums[0])
        out[lane + 1, row] += add_up(sums[1])
        out[lane + 2, row] += add_up(sums[2])


@part
def _factors(U: Array, lane: int, at: int, present: bool) -> Any:
    if present:
        return splat(U[lane, at], U), splat(U[lane + 1, at], U), splat(U[lane + 2, at], U)
    return splat(0, U), splat(0, U), splat(0, U)


@part
def _backward(panel: Array, U: Array, out: Array, M: Array, ahead: int, pace: int) -> None:
    """``out += U @ panel``, prefetching as ``_forward`` does."""
    (height, p), width = panel.shape, width_of(U)
    whole, quarter, turn = p - p % width, panel.size // 4, 0
    for left in range(0, whole, _TILE_COLUMNS):
        right = min(left + _TILE_COLUMNS, whole)
        for i in range(0, height, 4):
            r0, r1, r2, r3 = _row_starts(i, height, p)
            for lane in range(0, len(U), DENSE_LANES):
                a = _factors(U, lane, i, i < height)
                b = _factors(U, lane, i + 1, i + 1 < height)
                c = _factors(U, lane, i + 2, i + 2 < height)
                d = _factors(U, lane, i + 3, i + 3 < height)
                j = left
                while j < right:
                    prefetch(M, ahead + turn)
                    prefetch(M, ahead + turn + 2 * quarter)
                    turn = quarter - turn
                    at = lane * p + j
                    sums = (load(out, at, U), load(out, at + p, U), load(out, at + 2 * p, U))
                    sums = add_scaled(load(panel, r0 + j, U), a, sums)
                    sums = add_scaled(load(panel, r1 + j, U), b, sums)
                    sums = add_scaled(load(panel, r2 + j, U), c, sums)
                    sums = add_scaled(load(panel, r3 + j, U), d, sums)
                    store(out, at, sums[0])
                    store(out, at + p, sums[1])
                    store(out, at + 2 * p, sums[2])
                    j, ahead = j + width, ahead + pace
    for j in range(whole, p):
        for i in range(height):
            for lane in range(len(U)):
                out[lane, j] += panel[i, j] * U[lane, i]


@part
def _carry(run: Array, out: Array) -> None:
    for lane in range(len(out)):
        for j in range(out.shape[1]):
            out[lane, j] += run[lane, j]
            run[lane, j] = 0


def _panel(M: Array, top: int, bottom: int, converted: Array | None) -> Array:
    """Some rows of ``M``, by way of ``converted`` if that is given."""
    raise NotImplementedError("only kernels can call this")


@overload(_panel)
def _panel_for(M: Any, top: Any, bottom: Any, converted: Any) -> Any:
    def in_place(M: Any, top: Any, bottom: Any, converted: Any) -> Any:
        return M[top:bottom]

    def copied(M: Any, top: Any, bottom: Any, converted: Any) -> Any:
        source, target = M[top:bottom].reshape(-1), converted.reshape(-1)
        for k in range(len(source)):
            target[k] = source[k]
        return converted[: bottom - top]

    return copied if isinstance(converted, types.Array) else in_place


@kernel
def sandwich(
    M: Array,
    V: Array,
    images: Array,
    masks: Array,
    mask_of: Array,
    out: Array,
    run: Array,
    factors: Array,
    converted: Array | None,
    start: int,
    stop: int,
) -> None:
    """``images += V @ M.T``, then ``out += (masks[mask_of] * images) @ M``, in one pass.

    An empty ``V`` or ``out`` skips that half. The rows are taken in panels as high as the scratch
    array ``factors`` is wide, and each panel's arithmetic hides the fetching of the next. Given
    the scratch array ``converted``, a panel is converted once for all the tiles that read it.
    ``out`` is float64, and takes the sums of a few panels at a time from the zeroed array ``run``.
    """
    height = factors.shape[1]
    tiles = (len(V) + len(run)) // DENSE_LANES
    pace = -(-width_of(images) // tiles)
    for top in range(start, stop, height):
        panel = _panel(M, top, min(top + height, stop), converted)
        ahead = (top + len(panel)) * M.shape[1]
        if len(V):
            ahead = _forward(panel, V, images, top, M, ahead, pace)
        if len(out):
            for lane in range(len(mask_of)):
                for i in range(len(panel)):
                    factors[lane, i] = masks[mask_of[lane], top + i] * images[lane, top + i]
            _backward(panel, factors, run, M, ahead, pace)
            if (top + height - start) % _RUN_ROWS < height or top + height >= stop:
                _carry(run, out)
