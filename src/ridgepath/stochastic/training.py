"""The epochs of SGD on one fold's training rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from ridgepath.runtime import memory
from ridgepath.runtime.arrays import Array
from ridgepath.stochastic.descent import Checkpoint, Descent
from ridgepath.stochastic.judging import Losses, compute_losses
from ridgepath.stochastic.preparation import Fold, Setup
from ridgepath.stochastic.sampling import row_order
from ridgepath.stochastic.schedules import checkpoints

HISTORY_BYTES = 256 * memory.MB  # beyond this, only errors are kept and the winner is run again


@dataclass(frozen=True)
class Budget:
    """How the rows are used, and for how long."""

    sampling: str
    max_epochs: int | None
    validation_fraction: float
    tol: float
    seed: int


class TrainingRun:
    """All candidates of a fold, advanced from one checkpoint to the next.

    ``memory_share`` is the part of the limit on stored checkpoints that this run may use.
    """

    def __init__(
        self, fold: Fold, budget: Budget, epoch_count: int, memory_share: float = 1.0
    ) -> None:
        self.fold, self._budget, self._epoch_count = fold, budget, epoch_count
        limit = min(HISTORY_BYTES, HISTORY_BYTES // 4 + 32 * fold.data.rows.stored)
        self._history_limit = memory_share * limit if len(fold.setup.steps) > 1 else np.inf
        self._history: list[Checkpoint] = []
        self.checkpoint_count = 0

    def iterate_checkpoints(self) -> Iterator[Checkpoint]:
        for point in self._train(self.fold.setup):
            self.checkpoint_count += 1
            is_kept = self.checkpoint_count * point.coef.nbytes <= self._history_limit
            self._history = [*self._history, point] if is_kept else []
            yield point

    def iterate_epoch_checkpoints(self) -> Iterator[Checkpoint]:
        """The checkpoints from the end of the first epoch on, which all folds have in common."""
        row_count = len(self.fold.data.train)
        return (point for point in self.iterate_checkpoints() if point.steps >= row_count)

    def get_history(self, candidate: int, count: int | None = None) -> list[Checkpoint]:
        """A candidate's first ``count`` checkpoints, or all so far. Any not kept are run again."""
        count = self.checkpoint_count if count is None else count
        if not self._history:
            return list(islice(self._train(self.fold.setup.only(candidate)), count))
        is_single = len(self.fold.setup.steps) == 1
        return [point if is_single else point.only(candidate) for point in self._history[:count]]

    def compute_losses(self, indices: Array, coef: Array) -> Losses:
        """The losses of the models ``coef`` on some rows."""
        data, setup = self.fold.data, self.fold.setup
        return compute_losses(data.rows, indices, data.Y, data.weights, setup.centres, coef)

    def _train(self, setup: Setup) -> Iterator[Checkpoint]:
        data, rng = self.fold.data, np.random.default_rng(self._budget.seed)
        n, pending = len(data.train), data.train[:0]
        weights = (
            None if (data.weights[data.train] == 1).all() else data.weights * setup.mean_weight
        )
        descent = Descent(setup, n * self._epoch_count)
        if self._epoch_count > 1:
            descent.cache_transformed_rows(data.rows)
        for mark in checkpoints(n, self._epoch_count):
            while descent.steps < mark:
                if not len(pending):
                    epochs = max(1, min(mark - descent.steps, 2**16) // n)
                    pending = row_order(self._budget.sampling, n, epochs * n, rng)
                    pending = pending if n == len(data.Y) else data.train[pending]
                order, pending = np.split(pending, [mark - descent.steps])
                descent.advance(data.rows, order, data.Y, weights)
            yield descent.checkpoint(mark=True)
