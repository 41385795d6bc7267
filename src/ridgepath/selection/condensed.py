"""Tall data that is dear to go through again: one pass sums it up, and stand-ins are searched.

Rows that every split treats alike form a *cell*. Folds have one each, and a time series split has
one more than its splits.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ridgepath.data.blocked import thick_enough
from ridgepath.data.dataset import MANY_TARGETS, Dataset, Split
from ridgepath.data.storage import Storage
from ridgepath.data.strips import Harvest, Strips
from ridgepath.data.summary import CHECKED_SPARSE_WIDTH, as_folds, bytes_needed, stand_in, summarise
from ridgepath.paths import Path
from ridgepath.runtime import memory
from ridgepath.runtime.arrays import Array
from ridgepath.selection.request import Request

_TRAIN, _TEST = 1, 2
MOST_CELLS = 1024


def is_worth_summing(X: Any, n_rows: int, n_targets: int, cells: int) -> bool:
    """Whether the sums of so many cells are much smaller than ``X``, and fit in memory."""
    p = X.shape[1]
    size = 8 * cells * p * (p + n_targets)
    return (
        2 * cells * (p + 2) <= n_rows
        and cells <= MOST_CELLS
        and memory.fits(bytes_needed(p, n_targets, cells))
        and (size <= 64 * memory.MB or size <= X.nbytes + 8 * n_rows * n_targets)
    )


def _cells(data: Dataset, splits: Sequence[Split]) -> tuple[Array, Array] | None:
    """Each row's cell, and each cell's role in each split. None if the cells are too many."""
    cells = np.zeros(data.n_samples, np.int16)
    if len(splits) > MOST_CELLS:
        return None
    if splits[0].of_partition:
        for cell, split in enumerate(splits):
            cells[split.test] = cell
        return cells, np.where(np.eye(len(splits)), _TEST, _TRAIN)
    roles = np.zeros((1, 0), int)
    for split in splits:
        role = np.zeros(data.n_samples, np.int8)
        role[split.train], role[split.test] = _TRAIN, _TEST
        if np.count_nonzero(role) < len(split.train) + len(split.test):  # some rows repeat
            return None
        codes = 3 * cells + role
        present = np.bincount(codes[data.rows], minlength=3 * len(roles)) > 0
        cells, found = (np.cumsum(present, dtype=np.int16) - 1).clip(0)[codes], present.nonzero()[0]
        roles = np.column_stack([roles[found // 3], found % 3])
        if len(roles) > MOST_CELLS:
            return None
    return cells, roles


def _summed(strip: Any, Y: Array, weights: Array | None, cells: Array) -> Harvest:
    return Harvest(total=summarise(strip, Y, weights, cells))


def _predicted(strip: Storage, cells: Array, weights: Array, models: Any) -> Harvest:
    found = []
    for held_out, coef, offset in models:
        rows = np.flatnonzero(held_out[cells] & (weights > 0))
        found.append(strip.times(coef, rows) + (strip.shift @ coef + offset))
    return Harvest([found])


@dataclass(frozen=True)
class Condensed:
    source: Dataset
    cells: Array
    roles: Array
    data: Dataset
    splits: list[Split]

    def training_sets(self) -> Iterator[Dataset]:
        for split in self.splits:
            weights = np.zeros(self.data.n_samples)
            weights[split.train] = self.data.weights[split.train]
            fold = Dataset(self.data.features, self.data.Y, weights, **self.data.settings)
            fold.centered_features = self.data.centered_features
            fold.compute_on(self.data.device)
            yield fold

    def predictions(self, paths: Sequence[Path]) -> tuple[Array, Array]:
        """The source's held-out rows, and what each split's model predicts there, in one pass."""
        source, models = self.source, []
        for roles, path in zip(self.roles.T, paths):
            coef = path.chosen_coef().astype(np.float64).T
            models.append((roles == _TEST, coef, path.y_means - path.centre @ coef))
        found = source.features.over_rows(_predicted, [self.cells, source.weights], [models]).parts
        rows = [source.rows[held_out[self.cells[source.rows]]] for held_out, *_ in models]
        return np.concatenate(rows), np.vstack([part for split in zip(*found) for part in split])


def _gains_from_sums(data: Dataset, request: Request) -> bool:
    """Rows in memory or on a device are worth replacing only for the sake of many targets."""
    if isinstance(data.X, Strips):
        return True
    checked = not data.features.is_sparse or data.n_features <= CHECKED_SPARSE_WIDTH
    by_gram = request.engine != "krylov" and request.max_iter is None
    return data.n_targets >= MANY_TARGETS and data.features.has_entries and checked and by_gram


def condense(data: Dataset, splits: Sequence[Split], request: Request) -> Condensed | None:
    """None unless the data is tall, and sums suffice for the scores."""
    X, features = data.X, data.features
    if data.is_wide or request.scoring.function is not None or not _gains_from_sums(data, request):
        return None
    if not (found := _cells(data, splits)):
        return None
    cells, roles = found
    stored = X if isinstance(X, Strips) else features
    if not is_worth_summing(stored, len(data.rows), data.n_targets, len(roles)):
        return None
    aligned: list[Any] = [data.Y, data.weights if data.weighted else None, cells]
    if isinstance(X, Strips):
        cutters, least = [X.along(a) for a in aligned], thick_enough(X.shape[1], len(roles))
        summaries = X.run(_summed, lambda span: [cut(span) for cut in cutters], least=least).total
    else:
        summaries = _summed(X, *aligned).total
    small, parts = stand_in(summaries, features.dtype, **data.settings)
    small.compute_on(data.device)
    small.folds = as_folds(small, parts)
    if not splits[0].of_partition:
        small.folds = [
            Split(
                *(
                    np.concatenate([parts[k] for k in np.flatnonzero(role == kind)])
                    for kind in (_TRAIN, _TEST)
                )
            )
            for role in roles.T
        ]
    return Condensed(data, cells, roles, small, small.folds)
