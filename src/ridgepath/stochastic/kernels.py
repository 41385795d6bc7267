"""Compiled SGD steps. Several *lanes*, each a step size and a target, share every row.

Step ``k`` reads row ``order[k]`` as ``x``, with ``z = x - centre`` and column scales ``S``:

    r = z'b - Y[k, target]
    b = (1 - rates[k] step penalty) b - min(gains[k] step, cap / |S z|^2) r S^2 z

``gains`` are the schedule's ``rates`` times the rows' weights. ``cap`` is 1, so that no step
overshoots its own row, or infinity for textbook SGD. Where ``moves`` is not empty the centre is a
running mean, and the row then joins it with the weight ``moves[k]``.
"""

from typing import Any

import numba
import numpy as np

from ridgepath.data.kernels import kernel
from ridgepath.data.kernels.simd import add_up, element, load, multiply_add, prefetch, splat, store
from ridgepath.runtime.arrays import Array

DENSE_PADDING = 16  # dense lanes are padded with zeros to a multiple of this length
SPARSE_LANES = 4
_LINE = 64  # bytes
_AHEAD_BYTES = 4096  # dense rows are fetched this far before their turn
_ERA_END = 1e-4  # a lane's lazy factor; below it, its running sum would start to lose digits
_ERAS_TO_VANISH = 5

# The widths of a sparse table. Its rows hold [v, t], [v, t, u, D] or [v, v, v, v, u, u, u, u].
PLAIN, SINGLE, FOURFOLD = 2, 4, 8
# The rows of a sparse lane's scalars, and the scalars that all lanes share.
FACTOR, PULL, FACTOR_SUM, PULL_SUM, TOTAL_DOT, ERA = range(6)
MASS, TOTAL_SQUARE = range(2)


@kernel
def dense_steps(
    X: Array,
    order: Array,
    Y: Array,
    rates: Array,
    gains: Array,
    moves: Array,
    steps: Array,
    targets: Array,
    penalty: float,
    cap: float,
    centre: Array,
    scale: Array,
    penalty_factors: Array,
    mass: Array,
    z: Array,
    B: Array,
    sums: Array,
) -> None:
    """Advance ``B``, of shape (lanes, padded columns), which holds ``b / S``.

    Each new iterate is added to ``sums``, unless that is empty. ``penalty_factors``, unless
    empty, multiplies each column's penalty. ``z`` is scratch space.
    """
    p, width, last = X.shape[1], len(z), len(order) - 1
    whole, line = p - p % 8, _LINE // X.itemsize
    ahead = 1 + _AHEAD_BYTES // (X.itemsize * p + _LINE)
    zero, one, minus = splat(0, z), splat(1, z), splat(-1, z)
    for k in range(len(order)):
        row, coming = order[k] * p, order[min(k + ahead, last)] * p
        low = high = zero
        for j in range(0, whole, 8):
            prefetch(X, coming + j)
            u = multiply_add(minus, load(centre, j, z), load(X, row + j, z))
            v = multiply_add(minus, load(centre, j + 4, z), load(X, row + j + 4, z))
            u = multiply_add(u, load(scale, j, z), zero)
            v = multiply_add(v, load(scale, j + 4, z), zero)
            store(z, j, u)
            store(z, j + 4, v)
            low, high = multiply_add(u, u, low), multiply_add(v, v, high)
        prefetch(X, coming + max(p - line, 0))
        prefetch(X, coming + p - 1)
        norm = add_up(low) + add_up(high)
        for j in range(whole, p):
            z[j] = (X[order[k], j] - centre[j]) * scale[j]
            norm += z[j] * z[j]
        limit = cap / norm

        for lane in range(len(steps)):
            at = lane * width
            a = b = c = d = zero
            for j in range(0, width, 16):
                a = multiply_add(load(z, j, z), load(B, at + j, z), a)
                b = multiply_add(load(z, j + 4, z), load(B, at + j + 4, z), b)
                c = multiply_add(load(z, j + 8, z), load(B, at + j + 8, z), c)
                d = multiply_add(load(z, j + 12, z), load(B, at + j + 12, z), d)
            fitted = add_up(multiply_add(one, multiply_add(one, a, b), multiply_add(one, c, d)))
            residual = fitted - Y[k, targets[lane]]
            push = splat(-min(gains[k] * steps[lane], limit) * residual, z)
            shrinkage = rates[k] * steps[lane] * penalty
            keep = one if len(penalty_factors) else splat(1 - shrinkage, z)
            for j in range(len(penalty_factors)):
                B[lane, j] *= 1 - shrinkage * penalty_factors[j]
            for j in range(0, width, 8):
                u = multiply_add(keep, load(B, at + j, z), zero)
                v = multiply_add(keep, load(B, at + j + 4, z), zero)
                u = multiply_add(push, load(z, j, z), u)
                v = multiply_add(push, load(z, j + 4, z), v)
                store(B, at + j, u)
                store(B, at + j + 4, v)
                if len(sums):
                    store(sums, at + j, multiply_add(one, u, load(sums, at + j, z)))
                    store(sums, at + j + 4, multiply_add(one, v, load(sums, at + j + 4, z)))

        if len(moves):
            mass[0] += moves[k]
            share = moves[k] / mass[0]
            for j in range(p):
                centre[j] += share * (X[order[k], j] - centre[j])


@kernel
def catch_up(
    columns: Array, start: int, stop: int, table: Array, state: Array, eras: Array, stamps: Array
) -> None:
    """Apply to ``columns[start:stop]`` the eras that have ended since they were last touched."""
    width = table.shape[1]
    for lane in range(state.shape[1]):
        now = int(state[ERA, lane])
        for e in range(start, stop if now else start):
            j = columns[e]
            for era in range(stamps[j, lane], min(now, stamps[j, lane] + _ERAS_TO_VANISH)):
                if width > PLAIN:
                    table[j, width // 2 + lane] += eras[lane, era, 1] * table[j, lane]
                table[j, lane] *= eras[lane, era, 0]
            if now > stamps[j, lane] + _ERAS_TO_VANISH:
                table[j, lane] = 0.0
            stamps[j, lane] = now


@kernel
def csr_steps(
    indptr: Array,
    indices: Array,
    data: Array,
    order: Array,
    Y: Array,
    rates: Array,
    gains: Array,
    moves: Array,
    steps: Array,
    targets: Array,
    penalty: float,
    cap: float,
    form: tuple[int, ...],
    table: Array,
    side: Array,
    state: Array,
    shared: Array,
    eras: Array,
    stamps: Array,
) -> int:
    """Advance one lane or four at the cost of the rows' non-zeros; return the steps taken.

    Each lane has the vectors ``v`` and ``u``. The centre is ``t / MASS``, and with ``D = S^2``

        b = FACTOR v + PULL D t,        the sum of all b so far = u + FACTOR_SUM v + PULL_SUM D t,

    so shrinking, centring and averaging change only scalars. ``TOTAL_DOT = t'v`` and
    ``TOTAL_SQUARE = t'D t`` are kept up to date alongside.

    A small ``FACTOR`` ends an *era*: it is logged in ``eras`` and reset to 1, and each column is
    rescaled when next touched. A full log ends the call early.

    A row of ``table`` keeps a column's entries within one cache line; with four lanes, its ``t``
    and ``D`` are in ``side``. ``form`` is any tuple as long as that row, which makes the layout
    known to the compiler.
    """
    width, last, moving = len(form), len(order) - 1, len(moves) > 0
    lanes = SPARSE_LANES if width == FOURFOLD else 1
    scratch, zero = np.zeros(3 * SPARSE_LANES), splat(0, table)
    rescaled = state[ERA].any()

    def entry(e: int) -> Any:
        """The column of an entry, ``x`` and ``D x``."""
        j, x = numba.intp(element(indices, e)), numba.float64(element(data, e))
        if width == PLAIN:
            return j, x, x
        return j, x, x * (element(table, 4 * j + 3) if lanes == 1 else element(side, 2 * j + 1))

    def gather(e: int, sums: Any) -> Any:
        (j, x, dx), (xv, xvs, xt, xx) = entry(e), sums
        if lanes == 1:
            xv += x * element(table, width * j)
            xt += dx * element(table, width * j + 1)
        else:
            xvs = multiply_add(splat(x, table), load(table, width * j, table), xvs)
            xt += dx * element(side, 2 * j)
        return xv, xvs, xt, xx + dx * x

    flat = table.reshape(-1)
    for k in range(len(order)):
        start, stop = numba.intp(indptr[order[k]]), numba.intp(indptr[order[k] + 1])
        if penalty:
            for lane in range(lanes):
                if state[FACTOR, lane] < _ERA_END:
                    era = int(state[ERA, lane])
                    if era == eras.shape[1]:
                        return k
                    eras[lane, era, 0] = state[FACTOR, lane]
                    eras[lane, era, 1] = state[FACTOR_SUM, lane]
                    state[TOTAL_DOT, lane] *= state[FACTOR, lane]
                    state[FACTOR, lane], state[FACTOR_SUM, lane] = 1.0, 0.0
                    state[ERA, lane], rescaled = era + 1, True
            if rescaled:
                catch_up(indices, start, stop, table, state, eras, stamps)

        # A coming row is fetched bit by bit, since a burst of requests would stall this one.
        prefetch(indptr, order[min(k + 16, last)])
        coming = order[min(k + 4, last)]
        ahead, end = numba.intp(element(indptr, coming)), numba.intp(element(indptr, coming + 1))
        prefetch(data, end - 1)
        prefetch(indices, end - 1)
        e, even, odd = start, (0.0, zero, 0.0, 0.0), (0.0, zero, 0.0, 0.0)
        while True:
            prefetch(data, ahead)
            prefetch(indices, ahead)
            if e + 4 > stop:
                break
            even, odd = gather(e, even), gather(e + 1, odd)
            even, odd = gather(e + 2, even), gather(e + 3, odd)
            e, ahead = e + 4, min(ahead + 8, end)
        while e < stop:
            even, e = gather(e, even), e + 1
        xt, xx = even[2] + odd[2], even[3] + odd[3]
        if lanes > 1:
            store(scratch, 0, multiply_add(splat(1, table), even[1], odd[1]))

        move = moves[k] if moving else 0.0
        inverse = 1 / shared[MASS] if shared[MASS] else 0.0
        zt = xt - inverse * shared[TOTAL_SQUARE]
        limit = cap / abs(xx - inverse * (xt + zt)) if cap < np.inf else cap
        dv = du = 0.0
        for lane in range(lanes):
            xv = even[0] + odd[0] if lanes == 1 else scratch[lane]
            factor, pull = state[FACTOR, lane], state[PULL, lane]
            fitted = factor * (xv - inverse * state[TOTAL_DOT, lane]) + pull * zt
            push = min(gains[k] * steps[lane], limit) * (fitted - Y[k, targets[lane]])
            keep = 1 - rates[k] * steps[lane] * penalty
            factor, pull = keep * factor, keep * pull + push * inverse
            dv = -(push + pull * move) * (1 / factor)
            du = -state[FACTOR_SUM, lane] * dv - state[PULL_SUM, lane] * move
            state[TOTAL_DOT, lane] += dv * xt + move * (xv + dv * xx)
            state[FACTOR, lane], state[PULL, lane] = factor, pull
            state[FACTOR_SUM, lane] += factor
            state[PULL_SUM, lane] += pull
            scratch[SPARSE_LANES + lane], scratch[2 * SPARSE_LANES + lane] = dv, du

        dvs, dus = load(scratch, SPARSE_LANES, table), load(scratch, 2 * SPARSE_LANES, table)
        e = start
        while e < stop:
            j, x, dx = entry(e)
            at, e = width * j, e + 1
            if lanes == 1:
                flat[numba.uintp(at)] += dv * dx
                if width == SINGLE:
                    flat[numba.uintp(at + 2)] += du * dx
            else:
                dxs = splat(dx, table)
                store(table, at, multiply_add(dvs, dxs, load(table, at, table)))
                store(table, at + 4, multiply_add(dus, dxs, load(table, at + 4, table)))

        if moving:
            shared[TOTAL_SQUARE] += move * (2 * xt + move * xx)
            shared[MASS] += move
            for e in range(start, stop):
                j, x, _ = entry(e)
                if lanes == 1:
                    table[j, 1] += move * x
                else:
                    side[j, 0] += move * x
    return len(order)


@kernel
def spell_out(table: Array, direction: Array, state: Array, sums: bool, out: Array) -> None:
    """Write each lane's ``b``, or its sum so far, given ``direction = D t``. See ``csr_steps``."""
    factors, pulls = (FACTOR_SUM, PULL_SUM) if sums else (FACTOR, PULL)
    for j in range(len(table)):
        for lane in range(len(out)):
            value = state[factors, lane] * table[j, lane] + state[pulls, lane] * direction[j]
            out[lane, j] = value + table[j, table.shape[1] // 2 + lane] if sums else value
