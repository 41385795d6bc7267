"""A whole fit: hold out rows, run all candidates side by side, stop, and choose."""

from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from ridgepath.runtime import memory, progress, threads
from ridgepath.runtime.arrays import Array
from ridgepath.stochastic.conditioning import (
    FIRST_ORDER,
    LAST_ORDER,
    Block,
    choose_block,
    plan_ladders,
    replan_ladders,
)
from ridgepath.stochastic.descent import Checkpoint
from ridgepath.stochastic.judging import JURY_ROWS, Losses, Tally, pool_losses
from ridgepath.stochastic.ladders import Ladder, Options
from ridgepath.stochastic.outcome import Outcome
from ridgepath.stochastic.preparation import Fold, create_plain_ladders, prepare_fold
from ridgepath.stochastic.rows import Rows, as_rows
from ridgepath.stochastic.sampling import spread_sample
from ridgepath.stochastic.schedules import checkpoints
from ridgepath.stochastic.splits import MIN_VALIDATION_ROWS, create_validation_sets
from ridgepath.stochastic.training import Budget, TrainingRun

_MIN_ENTRIES = 2**21  # so little work is always done, to get across a plateau in the error
_MAX_FOLD_ENTRIES = 2**24  # in one epoch of all folds and targets
_MAX_FOLDS = 10
_RARE_ROWS = 3  # a column with k equal non-zeros has a squared mean of k / n times its variance
_EPOCH_LIMIT = 128  # or 64 times the epochs that _MIN_ENTRIES allows
_FIXED_EPOCHS = 16  # where nothing stops a run, and the user named no length
_REFIT_ERROR_RATIO = 4.0  # held-out over training error, at about two rows a degree of freedom


def search(
    X: Any, Y: Array, weights: Array, groups: Array | None, options: Options, budget: Budget
) -> Outcome:
    """Fit by SGD. If automatic steps reach the epoch limit, try a larger preconditioner.

    Rows with the same label in ``groups`` are copies, and are held out together.
    """
    with threads.serial_blas():
        rows, used = as_rows(X), np.flatnonzero(weights)
        fit = _Search(rows, Y, weights, groups, options, budget)
        if options.step_sizes is not None:
            return fit.run(None)
        block = choose_block(rows, used, FIRST_ORDER)
        outcome = fit.run(block)
        if not outcome.unfinished or budget.max_epochs is not None:
            return outcome
        larger = choose_block(rows, used, LAST_ORDER)
        entries = larger.count_entries(len(used))
        was_plain = block.is_complete and not outcome.needs_revision
        is_larger = entries > 2 * block.count_entries(len(used)) and memory.fits(64.0 * entries)
        if not (is_larger or was_plain):
            return outcome
        return fit.run(replace(larger if is_larger else block, plain_epochs=1))


class _Search:
    """Validation on one fold, or with automatic steps and few rows on several, and a refit.

    With no rows held out, several candidates are compared on the training rows.
    """

    def __init__(
        self,
        rows: Rows,
        Y: Array,
        weights: Array,
        groups: Array | None,
        options: Options,
        budget: Budget,
    ) -> None:
        self._weights, self._options, self._budget = weights, options, budget
        self._prepare = partial(prepare_fold, rows, Y, weights, options=options, groups=groups)
        used = np.flatnonzero(weights)
        sample = spread_sample(used, 32)  # non-zeros are counted, so that dense and sparse agree
        non_zeros = rows.count_non_zeros(sample)
        self._is_sparse = non_zeros <= min(2, len(sample) // 2)
        row_cost = rows.cost_of_row(non_zeros.sum() / len(sample))
        self._row_cost, max_folds = row_cost, 1
        if options.step_sizes is None:
            entries = (len(used) * row_cost + 8 * rows.X.shape[1]) * Y.shape[1]
            self._row_cost *= Y.shape[1]
            max_folds = int(np.clip(_MAX_FOLD_ENTRIES // entries, 1, _MAX_FOLDS))
        self._validation_sets = create_validation_sets(
            weights, groups, budget.validation_fraction, budget.seed, max_folds
        )

    def run(self, block: Block | None) -> Outcome:
        """``block`` is what to precondition, and None for given step sizes."""
        folds, whole = self._prepare_folds(block)
        is_compared = len(folds[0].setup.steps) > 1 or len(folds[0].held_out) > 0
        can_stop = is_compared and self._options.schedule != "staircase"
        if not len(folds[0].held_out) and not self._options.penalty:
            # The training error would lead preconditioned steps all the way to interpolation.
            can_stop &= not any(ladder.preconditioner for ladder in folds[0].setup.ladders)
        min_epochs, max_epochs = self._get_epoch_range(folds, can_stop)
        runs = [TrainingRun(fold, self._budget, max_epochs, 1 / len(folds)) for fold in folds]
        if not is_compared:
            history = _run_to_end(runs[0], max_epochs)
            return self._create_outcome(folds[0], history, len(history) - 1, max_epochs)
        tally, epoch_count, prospect = self._compare(runs, min_epochs if can_stop else None)
        winner, history, chosen, errors = _choose_model(runs, tally)
        fold = replace(folds[0], setup=folds[0].setup.only(winner))
        if block is not None and errors is not None:
            if whole is not None:
                fold = replace(whole, setup=whole.setup.only(winner))
            elif _needs_refit(runs[0], history[chosen], errors[chosen]):
                replan = partial(replan_ladders, block=block, ladders=fold.setup.ladders)
                fold = self._prepare(fold.held_out[:0], create_ladders=replan)
            if not len(fold.held_out):
                del runs, folds
                history = self._refit(fold, max_epochs, epoch_count)[-len(errors) :]
        unfinished = prospect if prospect > self._budget.tol and epoch_count > 1 else 0.0
        outcome = self._create_outcome(fold, history, chosen, epoch_count)
        return replace(outcome, errors=errors, unfinished=unfinished)

    def _create_outcome(
        self, fold: Fold, history: list[Checkpoint], chosen: int, epoch_count: int
    ) -> Outcome:
        weights = self._weights[fold.data.train]
        total = float(weights.sum())
        limit = _RARE_ROWS * weights.max() / total * fold.data.variance
        is_rare = self._is_sparse & (fold.setup.centre**2 <= limit)
        outcome = Outcome(fold.setup, history, chosen, total, epoch_count, rare_columns=is_rare)
        return outcome.with_variance(fold.data.variance)

    def _prepare_folds(self, block: Block | None) -> tuple[list[Fold], Fold | None]:
        """The folds, and all rows if there are several, since those must share their step sizes."""
        plan = create_plain_ladders if block is None else partial(plan_ladders, block=block)
        first = self._validation_sets[0]
        if block is None or len(self._validation_sets) == 1:
            return [self._prepare(first, create_ladders=plan)], None
        whole = self._prepare(first[:0], create_ladders=plan)
        replan = partial(replan_ladders, block=block, ladders=whole.setup.ladders)
        folds = [self._prepare(each, create_ladders=replan) for each in self._validation_sets]
        folds = [fold for fold in folds if len(fold.held_out)]  # huge rows are never held out
        return (folds, whole) if folds else ([whole], None)

    def _get_epoch_range(self, folds: list[Fold], can_stop: bool) -> tuple[int, int]:
        """The epochs before the error may stop a run, and the most."""
        row_count = len(folds[0].data.train)
        cheap = min(int(_MIN_ENTRIES / (row_count * self._row_cost)), _EPOCH_LIMIT)
        required = max(_count_required_epochs(each, row_count) for each in folds[0].setup.ladders)
        if can_stop:
            limit = max(_EPOCH_LIMIT, 64 * cheap)
        elif any(ladder.preconditioner for ladder in folds[0].setup.ladders):
            limit = max(_FIXED_EPOCHS, required)
        else:
            limit = max(_FIXED_EPOCHS, cheap, required)
        limit = 1 if self._budget.sampling == "one_pass" else self._budget.max_epochs or limit
        return max(cheap // len(folds), required), limit

    def _compare(self, runs: list[TrainingRun], min_epochs: int | None) -> tuple[Tally, int, float]:
        """Run the folds in step until the pooled error stops falling, if ``min_epochs`` allows.

        Returns the errors, the epochs run, and the last ``Tally.prospect``.
        """
        data, stage = runs[0].fold.data, progress.Stage("SGD", unit="epoch")
        tally, epoch_count, prospect = Tally(runs[0].fold.setup), 0, 0.0
        for points in zip(*(run.iterate_epoch_checkpoints() for run in runs)):
            earlier, epoch_count = epoch_count, points[0].steps // len(data.train)
            for _ in range(epoch_count - earlier):
                stage.advance()
            pooled = _pool_losses(runs, [point.coef for point in points])
            tally.add(epoch_count, pooled, data.rows, data.train)
            if min_epochs is not None:
                prospect = tally.prospect()
                if prospect <= self._budget.tol and epoch_count >= min_epochs:
                    break
        return tally, epoch_count, prospect

    def _refit(self, fold: Fold, max_epochs: int, epoch_count: int) -> list[Checkpoint]:
        count = len(checkpoints(len(fold.data.train), epoch_count))
        return list(
            islice(TrainingRun(fold, self._budget, max_epochs).iterate_checkpoints(), count)
        )


def _choose_model(
    runs: list[TrainingRun], tally: Tally
) -> tuple[int, list[Checkpoint], int, Array | None]:
    """The best candidate, its checkpoints, the index of the best one, and its held-out errors."""
    fold, late_count = runs[0].fold, len(tally.errors)
    is_automatic, is_validated = fold.setup.options.step_sizes is None, len(fold.held_out) > 0
    chosen, winner = best = tally.choice(prefer_latest=is_automatic and len(runs) == 1)
    if is_automatic:
        chosen, winner = tally.rebalance(*best)
    is_null = is_automatic and is_validated and (chosen, winner) == best and tally.sees_no_signal()
    if is_null:  # take the model nearest the mean
        winner = len(fold.setup.ladders[0].steps) - 1
    histories = [run.get_history(winner) for run in runs]
    if not is_validated:
        return winner, histories[0], chosen + len(histories[0]) - late_count, None
    errors = np.append(_compute_early_errors(runs, histories, late_count), tally.errors[:, winner])
    chosen = chosen + len(errors) - late_count if is_automatic else int(errors.argmin())
    return winner, histories[0], 0 if is_null else chosen, errors


def _count_required_epochs(ladder: Ladder, row_count: int) -> int:
    """The epochs after which even the tail average of the longest step has reached its time."""
    return int(min(2 * ladder.required_time / (ladder.steps[0] * row_count), _EPOCH_LIMIT / 2))


def _run_to_end(run: TrainingRun, epoch_count: int) -> list[Checkpoint]:
    """One step size and no validation: errors serve only to detect divergence."""
    data, setup, stage = run.fold.data, run.fold.setup, progress.Stage("SGD", unit="epoch")
    row_count, finished = len(data.train), 0
    for point in run.iterate_checkpoints():
        for _ in range(finished, finished := point.steps // row_count):
            stage.advance()
        if finished == epoch_count or not np.isfinite(point.coef).all():
            parts = run.compute_losses(spread_sample(data.train, JURY_ROWS), point.coef)
            Tally(setup).add(finished, parts, data.rows, data.train)
    return run.get_history(0)


def _pool_losses(runs: list[TrainingRun], coefs: list[Array]) -> Losses:
    """The losses on the held-out rows of all folds, or with none on the training rows."""
    parts, weights = [], []
    for run, coef in zip(runs, coefs):
        fold = run.fold
        indices = fold.held_out if len(fold.held_out) else fold.data.train
        parts.append(run.compute_losses(indices, coef))
        weights.append(fold.data.weights[indices].sum() * fold.setup.mean_weight)
    return pool_losses(parts, weights)


def _compute_early_errors(
    runs: list[TrainingRun], histories: list[list[Checkpoint]], late_count: int
) -> Array:
    """The winner's errors within the first epoch, where those of the others are not worth it."""
    count = min(map(len, histories))
    if count == late_count:
        return np.empty(0)
    coefs = [
        np.concatenate([point.coef for point in each[-count:-late_count]]) for each in histories
    ]
    return _pool_losses(runs, coefs).errors


def _needs_refit(run: TrainingRun, point: Checkpoint, validation_error: float) -> bool:
    """Whether rows are so scarce that the held-out ones would lower the error markedly."""
    if len(run.fold.held_out) < MIN_VALIDATION_ROWS:
        return True
    sample = spread_sample(run.fold.data.train, JURY_ROWS)
    return validation_error > _REFIT_ERROR_RATIO * run.compute_losses(sample, point.coef).errors[0]
