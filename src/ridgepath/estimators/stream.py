"""Rows that are seen once, summed up by fold: batches from ``partial_fit``, or strips of a file."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import LinearOperator

from ridgepath.data.blocked import thick_enough
from ridgepath.data.convert import beside, gathered
from ridgepath.data.dataset import Dataset, check_finite, store
from ridgepath.data.strips import Strips
from ridgepath.data.summary import Summaries, as_folds, bytes_needed, stand_in, summarise
from ridgepath.estimators import checks
from ridgepath.estimators.strip_passes import assign_copied_rows, select_folds, sum_strips
from ridgepath.runtime import memory
from ridgepath.runtime.arrays import Array
from ridgepath.runtime.devices import device_of, to_host
from ridgepath.selection.copies import sample_rows
from ridgepath.selection.splits import dealt
from ridgepath.selection.stream_folds import FoldHistory, get_history_capacity

_WAITING_ROWS = 4096  # smaller batches are gathered, since each update rewrites every Gram matrix
_DEALT_GROUPS = 4096  # the first groups go to the folds in turn, and later ones by their hash
_LARGEST = 1e140  # squares of larger entries could overflow once they are summed


@dataclass(frozen=True)
class _Batch:
    X: Any
    Y: Array
    weights: Array
    folds: Array | None
    """None without groups, where the folds depend on the earlier rows."""


@dataclass(frozen=True)
class Stream:
    """A stream never changes, so a batch that fails leaves the earlier one whole."""

    folds: int
    summaries: Summaries = field(default_factory=Summaries)
    count: int = 0
    """Rows of positive weight so far."""
    target_shape: tuple[int, ...] | None = None
    is_float32: bool = True
    groups: dict[int, int] | None = None
    """The folds of the first groups, by their hashes. None if the rows come without groups."""
    waiting: tuple[_Batch, ...] = ()
    history: FoldHistory = field(default_factory=FoldHistory)

    def __getstate__(self) -> dict[str, Any]:
        stream = self.settled()
        summaries = Summaries({fold: each.compacted() for fold, each in stream.summaries.items()})
        return vars(stream) | {"summaries": summaries, "history": FoldHistory()}

    def __deepcopy__(self, memo: dict[int, Any]) -> "Stream":
        """A copy keeps the history, which a pickle omits."""
        return self

    def settled(self) -> "Stream":
        """The same stream, holding sums and no rows."""
        if not self.waiting:
            return self
        X, Y, weights, folds = zip(*(vars(batch).values() for batch in self.waiting))
        join = scipy.sparse.vstack if scipy.sparse.issparse(X[0]) else device_of(X[0]).xp.concat
        joined_folds = None if folds[0] is None else np.concatenate(folds)
        batch = _Batch(join(X), np.concatenate(Y), np.concatenate(weights), joined_folds)
        return replace(self, waiting=())._add_sums(batch)

    def _add_sums(self, batch: _Batch) -> "Stream":
        history, folds = self.history, batch.folds
        if folds is None:
            history, folds = self._assign_folds(batch.X, batch.Y, batch.weights)
        found = summarise(batch.X, batch.Y, _unless_even(batch.weights), folds)
        return replace(self, summaries=self.summaries + found, history=history)

    def _assign_folds(self, X: Any, Y: Array, weights: Array) -> tuple[FoldHistory, Array]:
        rows, folds = np.flatnonzero(weights), np.zeros(len(weights), np.int16)
        earlier_count = sum(summary.count for summary in self.summaries.values())
        history, folds[rows] = self.history.assign_folds(X, Y, rows, earlier_count, self.folds)
        return history, folds

    def dataset(self, fit_intercept: bool, standardize: bool | Array) -> Dataset:
        if not self.count:
            raise ValueError("Every sample weight is zero; at least one weight must be non-zero.")
        dtype = np.dtype(np.float32 if self.is_float32 else np.float64)
        data, parts = stand_in(self.settled().summaries, dtype, fit_intercept, standardize)
        data.folds = as_folds(data, parts)
        return data

    def _expecting(self, X: Any, y: Any, groups: Any) -> "Stream":
        """Check that a batch goes with the earlier ones."""
        if self.target_shape is None:
            p, targets = X.shape[1], int(np.prod(y.shape[1:]))
            memory.require(
                bytes_needed(p, targets, self.folds),
                f"Keeping {self.folds} folds' Gram matrices of {p} features",
                "Use fit on an array on disk, or StochasticRegressor.partial_fit.",
            )
        elif y.shape[1:] != self.target_shape:
            raise ValueError(
                f"Each row of y had the shape {self.target_shape} in the earlier batches, and now "
                f"has {y.shape[1:]}."
            )
        elif (groups is None) != (self.groups is None):
            raise ValueError("Pass groups with every batch, or with none.")
        is_float32 = self.is_float32 and X.dtype == device_of(X).xp.float32
        return replace(self, target_shape=y.shape[1:], is_float32=bool(is_float32))

    def added(self, X: Any, y: Any, weights: Any, groups: Any) -> "Stream":
        if isinstance(X, LinearOperator):
            raise TypeError("partial_fit needs the entries of X, which a LinearOperator hides.")
        if isinstance(X, Strips) and groups is None:
            return self.settled()._add_strips(X, y, weights)
        X = gathered(X, "a batch with groups") if isinstance(X, Strips) else X
        n = X.shape[0]
        y, weights = checks.check_targets(y, n), checks.check_some_weights(weights, n)
        stream = self._expecting(X, y, groups)
        _check_range(X, y, weights)
        folds = None
        if groups is not None:
            stream, folds = stream._by_group(checks.check_groups(groups, n))
        weights = np.ones(n) if weights is None else weights
        stream = replace(stream, count=self.count + int(np.count_nonzero(weights)))
        return stream._holding(_Batch(X, y.reshape(n, -1), weights, folds))

    def _holding(self, batch: _Batch) -> "Stream":
        X, p = batch.X, batch.X.shape[1]
        usual = min(_WAITING_ROWS, 2**20 // (p + batch.Y.shape[1]))
        enough = max(usual, min(thick_enough(p, self.folds) or _WAITING_ROWS, 2 * p * self.folds))
        if X.shape[0] >= enough:
            return self.settled()._add_sums(batch)
        alike = not self.waiting or _kind(self.waiting[0].X) == _kind(X)
        stream = self if alike else self.settled()
        # The caller may fill the same buffers again.
        X = X.copy() if scipy.sparse.issparse(X) else device_of(X).xp.asarray(X, copy=True)
        waiting = *stream.waiting, replace(batch, X=X, Y=batch.Y.copy())
        stream = replace(stream, waiting=waiting)
        return stream.settled() if sum(len(b.Y) for b in waiting) >= enough else stream

    def _by_group(self, groups: Any) -> tuple["Stream", Array]:
        names, which = np.unique(groups, return_inverse=True)
        known, folds = dict(self.groups or {}), []
        for name in names.tolist():
            whole = isinstance(name, float) and name.is_integer()
            key = zlib.crc32(str(int(name) if whole else name).encode("utf-8", "replace"))
            if len(known) < _DEALT_GROUPS:
                known.setdefault(key, len(known) % self.folds)
            folds.append(known.get(key, key % self.folds))
        return replace(self, groups=known), np.array(folds)[which]

    def _add_strips(self, X: Strips, y: Any, weights: Any) -> "Stream":
        """A batch that fits the history is compared with the earlier batches, in a further pass."""
        n = X.shape[0]
        if self.history.is_closed or n > get_history_capacity(X.shape[1]):
            return self.read(X, y, weights)
        y, weights = checks.check_targets(y, n), checks.check_some_weights(weights, n)
        stream = self._expecting(X, y, None)
        history, folds = self._assign_folds(
            X, y.reshape(n, -1), np.ones(n) if weights is None else weights
        )
        found = sum_strips(X, y, weights, partial(select_folds, folds), self.folds).total
        return replace(stream._add_summaries(found), history=history)

    def _add_summaries(self, found: Summaries) -> "Stream":
        count = self.count + sum(summary.count for summary in found.values())
        return replace(self, summaries=self.summaries + found, count=count)

    def read(self, X: Strips, y: Any, weights: Any, in_runs: bool = False) -> "Stream":
        """Add all strips in one pass, which holds nothing as long as the rows.

        ``in_runs`` makes each fold a run of consecutive rows, as ``KFold`` does. Otherwise, if a
        sample of the rows has copies, further passes put all copies of a row in one fold.
        """

        def get_folds(span: slice) -> Callable[..., Array]:
            if in_runs:
                return partial(_runs, span.start, n, self.folds)
            return partial(_dealt, self.count + before[span.start], self.folds)

        n, least = X.shape[0], thick_enough(X.shape[1], self.folds)
        y = beside(X, y, "y", partial(checks.check_targets, n_samples=n))
        weights = beside(
            X, weights, "sample_weight", partial(checks.check_some_weights, n_samples=n)
        )
        stream, before = self._expecting(X, y, None), X.rows_before(weights, least)
        sample = None if in_runs else sample_rows(n, X.shape[1])
        found = sum_strips(X, y, weights, get_folds, self.folds, sample)
        folds = assign_copied_rows(X, y, weights, found.parts, self.folds) if found.parts else None
        if folds is not None:
            found = sum_strips(X, y, weights, partial(select_folds, folds), self.folds)
        return stream._add_summaries(found.total)


def _kind(X: Any) -> Any:
    return type(X), X.dtype, getattr(X, "device", None)


def _unless_even(weights: Array) -> Array | None:
    return None if (weights == 1).all() else weights


def _check_range(X: Any, y: Array, weights: Array | None) -> None:
    """A batch may be summed up long after it was accepted, so it must be known to be sound."""
    entries = X.data if scipy.sparse.issparse(X) else X
    xp, limit = (
        device_of(entries).xp,
        _LARGEST / np.sqrt(1 if weights is None else weights.max() + 1),
    )
    for name, whole, values, space in (("X", X, entries, xp), ("y", y, y, np)):
        if 0 in values.shape or not space.isdtype(values.dtype, "real floating"):
            continue
        ends = to_host(space.stack([space.min(values), space.max(values)])).astype(np.float64)
        if not (np.abs(ends) < limit).all():
            check_finite(store(whole if name == "X" else y.reshape(len(y), -1), None), name)
            raise ValueError(f"The weighted squares of {name} overflow. Rescale it.")


def _dealt(start: int, folds: int, weights: Array | None, n: int) -> Array:
    if weights is None:
        return dealt(start, n, folds)
    labels = np.zeros(n, np.int16)
    labels[weights > 0] = dealt(start, int(np.count_nonzero(weights)), folds)
    return labels


def _runs(start: int, total: int, folds: int, weights: Array | None, n: int) -> Array:
    ends = np.cumsum(total // folds + (np.arange(folds) < total % folds))
    return np.repeat(
        np.arange(folds, dtype=np.int16), np.diff(ends.clip(start, start + n), prepend=start)
    )
