"""The state of a few SGD runs that one kernel call advances together."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ridgepath.data.compiled import aligned_zeros
from ridgepath.runtime.arrays import Array
from ridgepath.stochastic import kernels
from ridgepath.stochastic.kernels import ERA, FACTOR, MASS, TOTAL_DOT, TOTAL_SQUARE
from ridgepath.stochastic.preconditioner import Preconditioner


class Feed(NamedTuple):
    """What the kernels need for each step, besides its row. See ``kernels``."""

    Y: Array
    rates: Array
    gains: Array
    moves: Array


@dataclass(frozen=True)
class Update:
    """The form of a step."""

    penalty: float = 0.0
    capped: bool = False
    averaged: bool = False

    @property
    def arguments(self) -> tuple[float, float]:
        return self.penalty, 1.0 if self.capped else np.inf


class Lanes(ABC):
    """Lane ``i`` fits target ``targets[i]`` with the step size ``steps[i]``.

    ``mass`` is the weight behind the centre, which matters only if later rows move it.
    """

    @abstractmethod
    def advance(self, operands: tuple[Array, ...], feed: Feed) -> None: ...

    @abstractmethod
    def read(self, sums: bool) -> Array:
        """The iterates, or the sums of all iterates so far, of shape (lanes, features)."""

    @abstractmethod
    def write(self, iterates: Array, sums: Array) -> None: ...

    @abstractmethod
    def centre(self) -> Array:
        """The mean of the stored rows."""

    def settle(self) -> None:  # noqa: B027  (only lazy lanes have anything to do)
        """Apply whatever has been put off, which keeps rounding errors from building up."""


class DenseLanes(Lanes):
    def __init__(
        self,
        steps: Array,
        targets: Array,
        update: Update,
        centre: Array,
        mass: float,
        scale: Array | None,
        penalty_factors: Array | None = None,
    ) -> None:
        self._steps, self._targets, self._update, self._p = steps, targets, update, len(centre)
        self._penalty_factors = np.empty(0) if penalty_factors is None else penalty_factors
        self._lanes = len(steps)
        width = self._p + -self._p % kernels.DENSE_PADDING
        self._block = aligned_zeros(3 + self._lanes * (1 + update.averaged), width)
        self._block[0, : self._p] = centre
        self._block[1, : self._p] = 1.0 if scale is None else scale
        self._mass = np.array([mass], np.float64)

    def _part(self, sums: bool) -> Array:
        return self._block[3 + self._lanes :] if sums else self._block[3 : 3 + self._lanes]

    def advance(self, operands: tuple[Array, ...], feed: Feed) -> None:
        centre, scale, scratch = self._block[:3]
        kernels.dense_steps(
            *operands,
            *feed,
            self._steps,
            self._targets,
            *self._update.arguments,
            centre,
            scale,
            self._penalty_factors,
            self._mass,
            scratch,
            self._part(False),
            self._part(True),
        )

    def read(self, sums: bool) -> Array:
        return self._part(sums)[:, : self._p] * self._block[1, : self._p]

    def write(self, iterates: Array, sums: Array) -> None:
        self._part(False)[:, : self._p] = iterates / self._block[1, : self._p]
        if self._update.averaged:
            self._part(True)[:, : self._p] = sums / self._block[1, : self._p]

    def centre(self) -> Array:
        return self._block[0, : self._p].copy()


class SparseLanes(Lanes):
    """One lane, or up to four in the lazy form that ``kernels.csr_steps`` describes."""

    def __init__(
        self,
        steps: Array,
        targets: Array,
        update: Update,
        centre: Array,
        mass: float,
        scale: Array | None,
    ) -> None:
        self._used, p = len(steps), len(centre)
        self._lanes = lanes = 1 if len(steps) == 1 else kernels.SPARSE_LANES
        self._steps, self._targets = np.resize(steps, lanes), np.resize(targets, lanes)
        self._update = update
        width = kernels.SINGLE if update.averaged or scale is not None else kernels.PLAIN
        self._table = aligned_zeros(p, width if lanes == 1 else kernels.FOURFOLD)
        self._side = aligned_zeros(0 if lanes == 1 else p, 2)
        self._columns[:, 0] = mass * centre
        self._columns[:, 1:] = 1.0 if scale is None else scale[:, None] ** 2
        self._scalars = aligned_zeros(8, lanes)
        self._shared[MASS] = mass
        # A log this long spreads the cost of settling every column over p / 8 steps or more.
        self._eras = np.zeros((lanes, p // 8 + 8 if update.penalty else 0, 2))
        self._stamps = np.zeros((p if update.penalty else 0, lanes), np.int32)
        self._reset()

    @property
    def _state(self) -> Array:
        return self._scalars[:6]

    @property
    def _shared(self) -> Array:
        return self._scalars[6:].reshape(-1)

    @property
    def _columns(self) -> Array:
        """Each column's ``t``, and its ``D`` unless the table is plain."""
        return self._table[:, 1::2] if self._lanes == 1 else self._side

    def _direction(self) -> Array:
        totals, *squares = self._columns.T
        return totals * squares[0] if squares else totals.copy()

    def _reset(self) -> None:
        totals = self._columns[:, 0]
        self._state[:], self._stamps[:] = 0.0, 0
        self._state[FACTOR] = 1.0
        self._state[TOTAL_DOT] = np.einsum("j,jl->l", totals, self._table[:, : self._lanes])
        self._shared[TOTAL_SQUARE] = np.einsum("j,j->", totals, self._direction())

    def _catch_up(self) -> None:
        if self._state[ERA].any():
            p = len(self._table)
            kernels.catch_up(np.arange(p), 0, p, self._table, self._state, self._eras, self._stamps)

    def advance(self, operands: tuple[Array, ...], feed: Feed) -> None:
        *matrix, order = operands
        while True:
            taken = kernels.csr_steps(
                *matrix,
                order,
                *feed,
                self._steps,
                self._targets,
                *self._update.arguments,
                (0,) * self._table.shape[1],
                self._table,
                self._side,
                self._state,
                self._shared,
                self._eras,
                self._stamps,
            )
            if taken == len(order):
                return
            self.settle()
            order, feed = order[taken:], Feed(*(part[taken:] for part in feed))

    def read(self, sums: bool) -> Array:
        self._catch_up()
        out = np.empty((self._used, len(self._table)))
        kernels.spell_out(self._table, self._direction(), self._state, sums, out)
        return out

    def write(self, iterates: Array, sums: Array) -> None:
        self._table[:, : self._used] = iterates.T
        if self._update.averaged:
            self._table[:, self._table.shape[1] // 2 :][:, : self._used] = sums.T
        self._reset()

    def settle(self) -> None:
        iterates = self.read(False)
        self.write(iterates, self.read(True) if self._update.averaged else iterates)

    def centre(self) -> Array:
        return self._columns[:, 0] / (self._shared[MASS] or 1.0)


class PreconditionedLanes(Lanes):
    """Lanes that step on transformed rows, and are read and written in the units of ``X``.

    The rows were centered on ``origin``, and stored less ``shift``.
    """

    def __init__(
        self, inner: Lanes, preconditioner: Preconditioner, origin: Array, shift: Array
    ) -> None:
        self._inner, self._preconditioner = inner, preconditioner
        self._origin, self._shift = origin, shift

    def advance(self, operands: tuple[Array, ...], feed: Feed) -> None:
        self._inner.advance(operands, feed)

    def read(self, sums: bool) -> Array:
        return self._preconditioner.decode_coef(self._inner.read(sums))

    def write(self, iterates: Array, sums: Array) -> None:
        self._inner.write(*map(self._preconditioner.encode_coef, (iterates, sums)))

    def centre(self) -> Array:
        row = self._preconditioner.decode_row(self._inner.centre(), self._origin, self._shift)
        return row - self._shift

    def settle(self) -> None:
        self._inner.settle()
