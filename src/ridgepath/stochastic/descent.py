"""SGD for every candidate and target at once: the steps, the tail average and the clock."""

import copy
from dataclasses import dataclass, replace

import numpy as np

from ridgepath.runtime import memory, threads
from ridgepath.runtime.arrays import Array, batches
from ridgepath.stochastic.kernels import SPARSE_LANES
from ridgepath.stochastic.ladders import Ladder
from ridgepath.stochastic.lanes import (
    DenseLanes,
    Feed,
    Lanes,
    PreconditionedLanes,
    SparseLanes,
    Update,
)
from ridgepath.stochastic.preparation import Setup
from ridgepath.stochastic.rows import Rows
from ridgepath.stochastic.schedules import stair_factors

_THREADED_ENTRIES = 2**17  # less work than this is not worth waking a thread for
_CACHE_BYTES = 256 * memory.MB  # or the size of X in float64, if that is larger
_COPIES = 8  # of the coefficients, at the most: iterates, sums, earlier sums and temporaries


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """Every candidate's model, of shape (candidates, targets, features), after some steps.

    A candidate's time is its step size times ``clock``.
    """

    steps: int
    clock: float
    coef: Array

    def only(self, candidate: int) -> "Checkpoint":
        return Checkpoint(self.steps, self.clock, self.coef[[candidate]])


@dataclass(frozen=True, eq=False)
class Position:
    """How far a run with constant steps has come, whatever the layout of its lanes.

    ``iterates`` and each of ``sums`` have the shape (candidates, targets, features).
    """

    setup: Setup  # with the present centre of the rows
    steps: int
    mass: float | None
    y_total: Array
    iterates: Array
    sums: dict[int, Array]
    """For a tail average, the sum of the iterates up to each marked step after 0."""
    total: Array | None
    """For a tail average, the sum of all iterates."""


class Descent:
    """``horizon`` is the length of the staircase. ``mass``, if given, is the relative weight
    behind the centres of ``setup``, and makes them running means."""

    def __init__(self, setup: Setup, horizon: int = 0, mass: float | None = None) -> None:
        options = setup.options
        self.setup, self._horizon, self.steps, self._elapsed = setup, horizon, 0, 0.0
        self._shape = (len(setup.steps), len(setup.y_centre), len(setup.centre))
        memory.require(
            8.0 * _COPIES * self._shape[0] * self._shape[1] * self._shape[2],
            "SGD with {} step sizes, {} targets and {} features".format(*self._shape),
            "Fit fewer targets at a time, or use PathRegressor.",
        )
        self._update = Update(
            options.penalty, options.step_sizes is None, options.schedule == "average"
        )
        self._mass = mass if options.fit_intercept else None
        self._y_total = np.zeros(self._shape[1])  # about the setup's centre
        self._earlier_sums: dict[int, Array | float] = {0: 0.0}
        lanes = [self._create_lanes(ladder) for ladder in setup.ladders]
        self._groups = [group for groups in lanes for group in groups]
        self._ladder_indices = [index for index, groups in enumerate(lanes) for _ in groups]
        self._transformed: dict[int, Rows] = {}

    def _create_lanes(self, ladder: Ladder) -> list[Lanes]:
        """Group the lanes for the kernels and the threads. No result depends on the grouping."""
        setup, (candidates, n_targets, p) = self.setup, self._shape
        shift = np.zeros(p) if setup.shift is None else setup.shift
        centre, scale, preconditioner = setup.centre - shift, ladder.scale, ladder.preconditioner
        is_sparse, factors = setup.shift is not None, None
        if preconditioner is not None:
            centre = preconditioner.pad_features(centre, 0.0)
            scale = preconditioner.pad_features(preconditioner.scale, 1.0)
            is_sparse &= preconditioner.is_partial
            factors = preconditioner.get_penalty_factors() if setup.options.penalty else None
        share = -(-candidates * n_targets // threads.count())
        size = SPARSE_LANES if is_sparse else min(share, max(memory.CACHE_BYTES // (64 * p), 4))
        mass = 1.0 if self._mass is None else self._mass
        steps = np.repeat(ladder.steps, n_targets)
        targets = np.tile(np.arange(n_targets), len(ladder.steps))
        groups: list[Lanes] = []
        for own in batches(len(steps), size):
            arguments = steps[own], targets[own], self._update, centre, mass, scale
            group: Lanes = SparseLanes(*arguments) if is_sparse else DenseLanes(*arguments, factors)
            if preconditioner is not None:
                group = PreconditionedLanes(group, preconditioner, setup.centre, shift)
            groups.append(group)
        return groups

    def cache_transformed_rows(self, rows: Rows) -> None:
        """Precondition all of ``rows`` once for many epochs, where the memory allows it."""
        row_count = rows.X.shape[0]
        for index, ladder in enumerate(self.setup.ladders):
            if (preconditioner := ladder.preconditioner) is not None:
                size = 8.0 * row_count * preconditioner.count_row_entries(rows)
                if size <= max(_CACHE_BYTES, 8.0 * rows.stored) and memory.fits(8 * size):
                    self._transformed[index] = preconditioner.transform_all(rows, self.setup.centre)

    def copy(self) -> "Descent":
        other = copy.copy(self)
        shared = {id(each.preconditioner): each.preconditioner for each in self.setup.ladders}
        other._groups = copy.deepcopy(self._groups, shared)
        other._earlier_sums = {**self._earlier_sums}
        return other

    def position(self) -> Position:
        setup = replace(self.setup, centre=self.centres()[0])
        sums = {step: np.asarray(kept) for step, kept in self._earlier_sums.items() if step}
        with np.errstate(over="ignore", invalid="ignore"):
            iterates, total = self._read(False), self._read(True) if self._update.averaged else None
        return Position(setup, self.steps, self._mass, self._y_total, iterates, sums, total)

    @classmethod
    def at(cls, position: Position) -> "Descent":
        descent = cls(position.setup, mass=position.mass)
        descent.steps, descent._elapsed = position.steps, float(position.steps)
        descent._y_total = position.y_total
        descent._earlier_sums |= position.sums
        total = position.iterates if position.total is None else position.total
        with np.errstate(over="ignore", invalid="ignore"):
            descent._write(position.iterates, total)
        return descent

    def start_at(self, checkpoint: Checkpoint, marks: list[int]) -> None:
        """Go on as if the iterates had rested at the checkpoint since before these marks."""
        self.steps, self._elapsed = checkpoint.steps, float(checkpoint.steps)
        self._earlier_sums = {mark: mark * checkpoint.coef for mark in marks}
        self._write(checkpoint.coef, self.steps * checkpoint.coef)

    def under(self, setup: Setup, mass: float, parents: Array) -> "Descent":
        """This run going on with another setup, each candidate from the state of its parent."""
        other = Descent(setup, self._horizon, mass)
        other.steps, other._elapsed = self.steps, self._elapsed
        other._earlier_sums = {
            step: sums[parents] if isinstance(sums, np.ndarray) else sums
            for step, sums in self._earlier_sums.items()
        }
        with np.errstate(over="ignore", invalid="ignore"):
            iterates = self._read(False)[parents]
            other._write(iterates, self._read(True)[parents] if self._update.averaged else iterates)
        return other

    def recenter(self, setup: Setup) -> "Descent":
        """This run under a ``setup`` with the same candidates and the present centers."""
        return self.under(setup, self._mass or 0.0, np.arange(self._shape[0]))

    def hide_latest_steps(self, restart: bool) -> None:
        """Change the sums so that they give no two successive iterates, which differ by a row.

        ``restart`` is for a run that has just left a checkpoint, which all its sums give.
        """
        marks = [mark for mark in self._earlier_sums if mark]
        with np.errstate(over="ignore", invalid="ignore"):
            if restart:
                self.start_at(self.checkpoint(mark=False), marks)
            elif self._update.averaged and self.steps - 2 in marks:
                self._earlier_sums[self.steps - 2] = self._read(True) - 2 * self._read(False)

    def get_iterates(self) -> Checkpoint:
        """The last iterates, not averaged."""
        with np.errstate(over="ignore", invalid="ignore"):
            return Checkpoint(self.steps, self._elapsed, self._read(False))

    def _write(self, iterates: Array, sums: Array) -> None:
        iterates, sums = (each.reshape(-1, self._shape[2]) for each in (iterates, sums))
        done = 0
        for group in self._groups:
            own = slice(done, done := done + len(group.read(False)))
            group.write(iterates[own], sums[own])

    def advance(self, rows: Rows, order: Array, Y: Array, weights: Array | None) -> None:
        """Take a step on each row of ``order``."""
        lanes, ladders = self._shape[0] * self._shape[1], self.setup.ladders
        pieces, entries = rows.pieces(len(order), lanes), rows.stored / rows.X.shape[0]
        for preconditioner in filter(None, (ladder.preconditioner for ladder in ladders)):
            pieces = max(pieces, preconditioner.split_rows(rows, len(order)), key=len)
        for piece in pieces:
            chosen = order[piece]
            operands = self._get_operands(rows, chosen)
            feed = self._feed(Y.take(chosen, axis=0), None if weights is None else weights[chosen])

            def work(index: int, operands: list[tuple] = operands, feed: Feed = feed) -> None:
                with np.errstate(over="ignore", invalid="ignore"):
                    self._groups[index].advance(operands[self._ladder_indices[index]], feed)

            if lanes * len(chosen) * entries < _THREADED_ENTRIES:
                for index in range(len(self._groups)):
                    work(index)
            else:
                threads.run(work, range(len(self._groups)))

    def _get_operands(self, rows: Rows, indices: Array) -> list[tuple[Array, ...]]:
        """The kernels' leading arguments for each ladder."""
        result, plain = [], None
        for index, ladder in enumerate(self.setup.ladders):
            if ladder.preconditioner is None:
                result.append(plain := plain or rows.operands(indices))
            elif index in self._transformed:
                result.append(self._transformed[index].operands(indices))
            else:
                with np.errstate(over="ignore", invalid="ignore"):
                    piece = ladder.preconditioner.transform_rows(rows, indices, self.setup.centre)
                result.append(piece.operands(np.arange(len(indices))))
        return result

    def _feed(self, Y: Array, weights: Array | None) -> Feed:
        """The kernels' inputs for the next steps, which then count as taken."""
        setup, start = self.setup, self.steps
        self.steps += len(Y)
        if setup.options.schedule == "staircase":
            rates = stair_factors(start, self.steps, self._horizon, setup.options.decay)
        else:
            rates = np.ones(len(Y))
        self._elapsed += float(rates.sum())
        Y = np.subtract(Y, setup.y_centre, order="C", dtype=np.float64)
        if self._mass is None:
            gains = rates if weights is None else rates * (weights / setup.mean_weight)
            return Feed(Y, rates, gains, np.empty(0))
        # Welford's update: about the mean of the earlier rows, a row adds this much covariance.
        moves = np.ones(len(Y)) if weights is None else weights / setup.mean_weight
        masses = np.cumsum(np.append(self._mass, moves))
        totals = np.cumsum(np.vstack([self._y_total, moves[:, None] * Y]), axis=0)
        self._mass, self._y_total = float(masses[-1]), totals[-1].copy()
        Y -= totals[:-1] / np.where(masses[:-1] > 0, masses[:-1], 1.0)[:, None]
        return Feed(Y, rates, rates * moves * masses[:-1] / masses[1:], moves)

    def centres(self) -> tuple[Array, Array]:
        """The row and the targets that every model passes through."""
        setup = self.setup
        if not self._mass:
            return setup.centre, setup.y_centre
        centre = self._groups[0].centre() + (0.0 if setup.shift is None else setup.shift)
        return centre, setup.y_centre + self._y_total / self._mass

    def _read(self, sums: bool) -> Array:
        parts = [group.read(sums) for group in self._groups]
        return (parts[0] if len(parts) == 1 else np.concatenate(parts)).reshape(self._shape)

    def checkpoint(self, mark: bool) -> Checkpoint:
        """The present models. A tail average starts at the last ``mark`` in the first half.

        Its time is the mean of the averaged iterates' times, which is the slope of its filter.
        """
        with np.errstate(over="ignore", invalid="ignore"):
            if mark and self._mass is not None:  # the lazy form of a running mean ages quickly
                for group in self._groups:
                    group.settle()
            if not self._update.averaged:
                return self.get_iterates()
            sums, earlier = self._read(True), self._earlier_sums
            start = max(step for step in earlier if 2 * step <= self.steps)
            count = self.steps - start
            coef = sums - earlier[start]
            coef /= count
        if mark:
            self._earlier_sums = {step: kept for step, kept in earlier.items() if step >= start}
            self._earlier_sums[self.steps] = sums
        return Checkpoint(self.steps, self._elapsed - (count - 1) / 2, coef)
