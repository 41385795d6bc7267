"""Assign the rows of a stream to folds. A copy joins the fold of the row that it repeats."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from ridgepath.data.hashing import hash_rows
from ridgepath.runtime.arrays import Array
from ridgepath.selection.copies import MAX_REPLICATES, estimate_row_statistics, match_copies
from ridgepath.selection.splits import dealt


def get_history_capacity(feature_count: int) -> int:
    """With more distinct rows than this, a copy lowers its held-out error by under 1 %."""
    return 100 * max(feature_count, 40)


@dataclass(frozen=True)
class FoldHistory:
    """The hashes and folds of a stream's first rows. Hashes identify rows, so pickles omit it."""

    hashes: Array = field(default_factory=lambda: np.zeros((2, 0), np.uint64))
    """Of ``X`` and of ``y``."""
    folds: Array = field(default_factory=lambda: np.zeros(0, np.int16))
    copy_count: int = 0
    is_closed: bool = False
    """Whether it filled up without a copy, so that later rows need no hashing."""

    def assign_folds(
        self, X: Any, Y: Array, rows: Array, earlier_count: int, fold_count: int
    ) -> tuple["FoldHistory", Array]:
        """The new history, and the folds of ``rows``, which follow ``earlier_count`` others."""
        start, known = earlier_count - self.copy_count, len(self.folds)
        if self.is_closed or not len(rows):
            return self, dealt(start, len(rows), fold_count)
        hashes = np.hstack([self.hashes, [hash_rows(X, rows), hash_rows(Y, rows)]])
        get_statistics = partial(estimate_row_statistics, X, rows)
        firsts = match_copies(hashes[0], X.shape[1], lambda: hashes[1], get_statistics, known)
        positions = np.arange(known, known + len(rows))
        firsts = positions if firsts is None else firsts[known:]
        originals = positions[firsts == positions]
        folds = np.concatenate([self.folds, np.zeros(len(rows), np.int16)])
        folds[originals] = dealt(start, len(originals), fold_count)
        folds[known:] = folds[firsts]
        copy_count = self.copy_count + len(rows) - len(originals)
        kept, capacity = _limit_repeats(hashes), get_history_capacity(X.shape[1])
        if len(kept) > capacity and not copy_count:
            return replace(FoldHistory(), is_closed=True), folds[known:]
        kept = kept[:capacity]
        return FoldHistory(hashes[:, kept], folds[kept], copy_count), folds[known:]


def _limit_repeats(hashes: Array) -> Array:
    """Ascending positions of each row's first occurrences, one more than ``MAX_REPLICATES``."""
    order = np.lexsort(hashes)
    ordered, lag = hashes[:, order], MAX_REPLICATES + 1
    is_excess = (ordered[:, lag:] == ordered[:, :-lag]).all(axis=0)
    return np.delete(np.arange(len(order)), order[lag:][is_excess])
