"""SGD on rows that arrive in batches, in constant memory.

Nothing here depends on where the batches end, except the choice among several candidates. The
centers are running means, and all else is taken from the stream's first ``OPENING_ROWS`` rows.
With automatic steps, ``RunningStatistics`` then revise it at fixed row counts.
"""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse

from ridgepath.runtime import threads
from ridgepath.runtime.arrays import Array
from ridgepath.stochastic.descent import Checkpoint, Descent
from ridgepath.stochastic.judging import JURY_ROWS, compute_losses, survivors
from ridgepath.stochastic.ladders import N_STEP_SIZES, Ladder, Options, compute_unit_scale
from ridgepath.stochastic.outcome import Outcome
from ridgepath.stochastic.preparation import Setup, prepare_fold
from ridgepath.stochastic.rows import DenseRows, Rows, SparseRows, as_rows
from ridgepath.stochastic.running_statistics import RunningStatistics
from ridgepath.stochastic.sampling import spread_sample

OPENING_ROWS = 256
_VECTORS_PER_CANDIDATE = 4  # the iterate, the sum of iterates, and two earlier sums
_MIN_HIDDEN_ROWS = 3  # two sums that differ by fewer rows determine them
_KEPT_CHECKPOINTS = 8
_LATEST_ROWS = 256  # the memory of the errors that show a lagging average
_MIN_LATEST_ROWS = 64
_LONG_BATCH_SHARE = 1 / 32  # of the stream; the last rows of a longer batch are scored apart
_LAG_RATIO = 1.2


class Stream:
    """Immutable: ``extended`` returns a new stream, so a failed call leaves this one whole."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self.opening: tuple[Any, Array, Array] | None = None
        self.descent: Descent | None = None
        self.statistics: RunningStatistics | None = None
        self.history: list[Checkpoint] = []
        self.weight = self.y_squares = 0.0
        self.entry_counts: Array = np.zeros((), np.uint8)  # non-zeros in each column, up to 2
        self.start_steps = 0  # the steps of the fit that this stream continues
        self.centred_steps = 0  # the steps at which the setup's centers were the running means
        # Each candidate's error on rows that it had not yet seen: since the last mark, and before.
        self.recent: Any = 0.0
        self.older: Any = 0.0
        # The same with exponential forgetting, of shape (2, candidates): the model and the iterate.
        self.latest: Any = 0.0
        self.latest_count = 0.0

    @classmethod
    def resuming(cls, outcome: Outcome) -> "Stream":
        """A stream that goes on from the model that a fit chose."""
        setup, point = outcome.setup, outcome.checkpoints[outcome.chosen]
        stream, mass = cls(setup.options), outcome.total_weight / setup.mean_weight
        stream.history = outcome.checkpoints[: outcome.chosen + 1][-_KEPT_CHECKPOINTS:]
        stream.weight = outcome.total_weight
        stream.y_squares = outcome.total_weight * setup.y_variance
        stream.start_steps = stream.centred_steps = point.steps
        stream.entry_counts = np.where(setup.centre == 0, 0, 2).astype(np.uint8)
        if outcome.rare_columns is not None:
            stream.entry_counts[outcome.rare_columns] //= 2
        stream.descent = Descent(setup, mass=mass)
        stream.descent.start_at(point, [point.steps // 2, point.steps])
        if outcome.variance is not None:
            density, count = np.zeros(len(setup.centre)), max(round(mass), 1)
            statistics = RunningStatistics.create(setup, outcome.variance, density, count)
            stream.statistics = replace(statistics, is_frozen=True)
            if outcome.needs_revision:
                with threads.serial_blas():
                    stream._adopt(stream.descent, *statistics.revise_setup(setup, setup.centres))
        return stream

    def extended(self, X: Any, Y: Array, weights: Array | None) -> tuple["Stream", Outcome]:
        """The stream after one step on each row of a batch, in order, and its best model."""
        weights = np.ones(len(Y)) if weights is None else weights
        if self.descent is None:
            as_rows(X).check_finite()
            with threads.serial_blas():
                return self._extend_opening(X, Y, weights)
        stream = copy.copy(self)
        descent = stream.descent = self.descent.copy()
        with threads.serial_blas():
            return stream, stream._consume(descent, X, Y, weights)

    def _extend_opening(self, X: Any, Y: Array, weights: Array) -> tuple["Stream", Outcome]:
        """Start again from the first row: until the opening is complete, the setup can change."""
        earlier = 0 if self.opening is None else len(self.opening[1])
        taken = np.flatnonzero(weights)[: OPENING_ROWS - earlier]
        head = X[taken], Y[taken].astype(np.float64), weights[taken]
        if self.opening is not None:
            head = (
                _stack_rows(self.opening[0], head[0]),
                np.concatenate([self.opening[1], head[1]]),
                np.concatenate([self.opening[2], head[2]]),
            )
        stream, descent, outcome = self._start(*head)
        if len(head[1]) < OPENING_ROWS:
            stream = Stream(self.options)
            stream.opening = head
            return stream, outcome
        rest = weights.copy()
        rest[taken] = 0.0
        return stream, stream._consume(descent, X, Y, rest) if rest.any() else outcome

    def _start(self, X: Any, Y: Array, weights: Array) -> tuple["Stream", Descent, Outcome]:
        """A stream with these rows as its whole opening."""
        order, stream, statistics = np.arange(len(Y)), Stream(self.options), None
        fold = prepare_fold(as_rows(X), Y, weights, order[:0], self.options)
        setup, rows = fold.setup, fold.data.rows
        if self.options.step_sizes is None:
            density = rows.count_non_zeros(order) / len(order)
            statistics = RunningStatistics.create(setup, fold.data.variance, density)
            while statistics.count < len(order):
                piece = order[statistics.count :][: statistics.rows_until_check]
                statistics = statistics.add_rows(rows, piece, weights, setup)
            statistics, setup = statistics.revise_setup(setup, setup.centres)
        descent = stream.descent = Descent(setup, mass=0.0)
        point = stream._train(descent, rows, Y, weights)[1]
        stream.statistics, stream.centred_steps = statistics, len(order)
        return stream, descent, stream._choose_model(descent, point, rows, Y, weights)

    @property
    def needs_opening_rows(self) -> bool:
        """Whether the opening is incomplete, and sets scales that are never revised."""
        return bool(self.opening and self.options.step_sizes and self.options.standardize)

    def find_disclosure(self) -> str | None:
        """How the state determines a training row even after ``without_rows``, if it does."""
        if self.needs_opening_rows:
            return (
                f"With a step_size and standardize=True, a stream takes its scales from its first "
                f"{OPENING_ROWS} rows, and keeps those rows until it has seen that many."
            )
        if self.descent is None:
            assert self.opening is not None
            count, candidates = (
                len(self.opening[1]),
                len(self.options.step_sizes or ()) or N_STEP_SIZES,
            )
        else:
            count, candidates = self.descent.steps, len(self.descent.setup.steps)
        if count <= _VECTORS_PER_CANDIDATE * candidates:
            return (
                f"The stream has seen {count} rows, which is no more than the sums that it keeps."
            )
        return None

    def without_rows(self) -> "Stream":
        """A stream with no row, no two sums one or two rows apart, and no column's only entry.

        An incomplete opening ends here. Otherwise the stream continues exactly as this one, unless
        something has to be hidden.
        """
        with threads.serial_blas():
            stream = self._start(*self.opening)[0] if self.opening else copy.copy(self)
            assert stream.descent is not None
            descent = stream.descent = stream.descent.copy()
            is_restarted = 0 < descent.steps - stream.start_steps < _MIN_HIDDEN_ROWS
            descent.hide_latest_steps(restart=is_restarted and stream.start_steps > 0)
            is_rare = stream.entry_counts == 1
            if is_rare.any() or 0 < descent.steps - stream.centred_steps < _MIN_HIDDEN_ROWS:
                stream._rebase(descent, is_rare)
            if statistics := stream.statistics:
                stream.statistics = replace(
                    statistics, sketch=statistics.sketch.without_single_row()
                )
        return stream

    def _rebase(self, descent: Descent, is_forgotten: Array) -> None:
        """Take the setup about the present means, as if the masked columns had been all zero."""
        centre, y_centre = descent.centres()
        centres = np.where(is_forgotten, 0.0, centre), y_centre
        self.entry_counts = np.where(is_forgotten, 0, self.entry_counts)
        if self.statistics is not None:
            statistics = self.statistics.without_columns(is_forgotten)
            self._adopt(descent, *statistics.revise_setup(descent.setup, centres))
        else:
            ladders = [ladder.hide_scales(is_forgotten) for ladder in descent.setup.ladders]
            setup = replace(descent.setup, ladders=ladders, centre=centres[0], y_centre=y_centre)
            self.descent, self.centred_steps = descent.recenter(setup), descent.steps

    def without_path(self) -> "Stream":
        stream = copy.copy(self)
        stream.history = []
        return stream

    def _adopt(self, descent: Descent, statistics: RunningStatistics, setup: Setup) -> Descent:
        """Continue under ``setup``. A new ladder starts as a copy of the last old one."""
        self.statistics = statistics
        if setup is descent.setup:
            return descent
        before = len(descent.setup.steps)
        ladders = np.minimum(np.arange(len(setup.ladders)), len(descent.setup.ladders) - 1)
        ladders[-1] = len(descent.setup.ladders) - 1
        parents = np.concatenate([np.flatnonzero(descent.setup.ladder_of == i) for i in ladders])
        parents = np.resize(parents, len(setup.steps))  # a fit has left one candidate
        if len(parents) != before:
            self.history = [replace(each, coef=each.coef[parents]) for each in self.history]
            self.recent = np.broadcast_to(self.recent, before)[parents]
            self.older = np.broadcast_to(self.older, before)[parents]
            self.latest = np.broadcast_to(self.latest, (2, before))[:, parents]
        self.descent = descent.under(setup, float(statistics.count), parents)
        self.centred_steps = descent.steps
        return self.descent

    def _consume(self, descent: Descent, X: Any, Y: Array, weights: Array) -> Outcome:
        rows = DenseRows(X) if descent.setup.shift is None else SparseRows(X, descent.setup.shift)
        if not weights.all():  # a bad entry in any other row spreads to the model
            rows.check_finite()
        return self._choose_model(*self._train(descent, rows, Y, weights), rows, Y, weights)

    def _train(
        self, descent: Descent, rows: Rows, Y: Array, weights: Array
    ) -> tuple[Descent, Checkpoint]:
        """Score the candidates on each piece of a batch, and then let them learn from it."""
        order = pending = np.flatnonzero(weights)
        point = None
        if self.entry_counts.min() < 2:
            counts = np.minimum(self.entry_counts + rows.count_non_zeros(order), 2)
            self.entry_counts = counts.astype(np.uint8)
        unit = self.statistics.unit if self.statistics else descent.setup.mean_weight
        is_long = len(order) >= max(2 * _LATEST_ROWS, _LONG_BATCH_SHARE * descent.steps)
        tail = _LATEST_ROWS if self.statistics and is_long else len(order)
        while len(pending):
            mark = 1 << descent.steps.bit_length()
            length = min(mark - descent.steps, len(pending) - tail * (len(pending) > tail))
            if self.statistics:
                length = min(length, self.statistics.rows_until_check)
            is_latest = self.options.step_sizes is None and len(pending) <= tail
            piece, pending = np.split(pending, [length])
            if self.statistics:
                self.statistics = self.statistics.add_rows(rows, piece, weights, descent.setup)
            if len(descent.setup.steps) > 1 and descent.steps:
                models = [(point or descent.checkpoint(mark=False)).coef]
                models += [descent.get_iterates().coef] if is_latest else []
                errors = _compute_errors(descent, np.concatenate(models), rows, piece, Y, weights)[
                    0
                ]
                self._record_errors(weights[piece].sum() / unit * errors, len(models), len(piece))
            descent.advance(rows, piece, Y, weights)
            point = descent.checkpoint(mark=descent.steps == mark)
            if descent.steps == mark:
                self.history = [*self.history, point][-_KEPT_CHECKPOINTS:]
                self.recent, self.older = 0.0, self.recent
            if (statistics := self.statistics) and statistics.is_check_due:
                descent = self._adopt(
                    descent, *statistics.check_setup(descent.setup, descent.centres())
                )
                point = point if len(point.coef) == len(descent.setup.steps) else None
        return descent, point or descent.checkpoint(mark=False)

    def _record_errors(self, errors: Array, kind_count: int, row_count: int) -> None:
        """Enter the errors of the models on a piece, and with two kinds those of the iterates."""
        errors, decay = errors.reshape(kind_count, -1), np.exp(-row_count / _LATEST_ROWS)
        self.recent = self.recent + errors[0]
        if kind_count == 1:  # the batch has _LATEST_ROWS more rows, which replace these
            self.latest, self.latest_count = 0.0, 0.0
        else:
            self.latest = decay * self.latest + errors
            self.latest_count = decay * self.latest_count + row_count

    def _choose_model(
        self, descent: Descent, point: Checkpoint, rows: Rows, Y: Array, weights: Array
    ) -> Outcome:
        """The candidate of the lowest error, unless another is far better on the latest rows."""
        setup, order = descent.setup, np.flatnonzero(weights)
        if self.options.step_sizes is None:  # capped steps can only fail by overflow
            order = order[-_MIN_LATEST_ROWS:]
        errors, null = _compute_errors(descent, point.coef, rows, order, Y, weights)
        errors[~np.isfinite(point.coef).all(axis=(1, 2))] = np.inf
        weight = float(weights.sum())
        self.weight, self.y_squares = self.weight + weight, self.y_squares + weight * null
        null = max(null, self.y_squares / self.weight, setup.y_variance)
        alive = np.flatnonzero(survivors(errors, null, setup, rows, order))
        unseen = np.broadcast_to(self.recent + self.older, errors.shape)
        winner = int(alive[unseen[alive].argmin()])
        if self.latest_count >= _MIN_LATEST_ROWS:
            latest = self.latest[:, alive]
            if self.latest[0, winner] > _LAG_RATIO * latest.min():
                is_iterate, index = np.unravel_index(latest.argmin(), latest.shape)
                point, winner = descent.get_iterates() if is_iterate else point, int(alive[index])
        kept = [earlier for earlier in self.history if earlier.clock < point.clock] + [point]
        if len(errors) > 1:
            kept = [each.only(winner) for each in kept]
        centre, y_centre = descent.centres()
        chosen = replace(setup.only(winner), centre=centre, y_centre=y_centre)
        is_rare = self.entry_counts == 1
        outcome = Outcome(chosen, kept, len(kept) - 1, self.weight, 1, rare_columns=is_rare)
        if (statistics := self.statistics) is None:
            return outcome
        variance = statistics.compute_variance(self.options)
        # An earlier scale beside the present moments could give the rows in between.
        scale = None if chosen.ladders[0].scale is None else compute_unit_scale(variance)
        chosen = replace(chosen, ladders=[Ladder(scale, chosen.steps)])
        outcome = replace(outcome, setup=chosen, needs_revision=not statistics.is_frozen)
        return outcome.with_variance(variance)


def _compute_errors(
    descent: Descent, coef: Array, rows: Rows, indices: Array, Y: Array, weights: Array
) -> tuple[Array, float]:
    sample = spread_sample(indices, JURY_ROWS)
    losses = compute_losses(rows, sample, Y, weights, descent.centres(), coef)
    return losses.errors, float(losses.null_by_row.sum())


def _stack_rows(top: Any, bottom: Any) -> Any:
    if scipy.sparse.issparse(top):
        return scipy.sparse.vstack([top, scipy.sparse.csr_array(bottom)], format="csr")
    return np.vstack([top, bottom.toarray() if scipy.sparse.issparse(bottom) else bottom])
