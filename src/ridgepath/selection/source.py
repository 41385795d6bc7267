"""A supply of held-out predictions, and the loops that score it in batches."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ridgepath.data.dataset import Dataset, Split
from ridgepath.runtime import memory, threads
from ridgepath.runtime.arrays import EPS, Array, batches
from ridgepath.runtime.devices import device_of, to_host
from ridgepath.selection.candidates import Candidates
from ridgepath.selection.scoring import ScoreSums, Scoring, SplitScores, Trial, TrialScorer, tally

_SCORER_BYTES = 256 * memory.MB
_LOO_PRECISION = 1e-7  # a left-out prediction is the target less a residual, and has their error


@dataclass(frozen=True)
class Batch:
    """Some targets of a source. ``predict`` maps positions among its rows to an array of shape
    (candidates, targets, positions). Those predictions, and ``y``, are taken about ``centre``."""

    predict: Callable[[slice], Array]
    y: Array
    centre: Array


class Source(ABC):
    """The predictions of some candidates for some held-out rows."""

    batch_size: float
    """How many targets to open at once."""
    block_size: float
    """How many rows to predict at once, for one target."""
    split: Split | None = None
    """None under leave-one-out."""

    def __init__(self, data: Dataset, rows: Array, targets: slice, candidates: Candidates) -> None:
        self.data, self.rows, self.targets, self.candidates = data, rows, targets, candidates
        self.weights = data.weights[rows]

    @abstractmethod
    def open(self, targets: slice) -> Batch: ...

    def model(self, candidate: int, targets: slice) -> Callable[[], tuple[Array, Array]] | None:
        return None

    def batches(self) -> list[slice]:
        first, count = self.targets.start, self.targets.stop - self.targets.start
        return [slice(first + b.start, first + b.stop) for b in batches(count, self.batch_size)]

    def blocks(self, batch: Batch) -> list[slice]:
        return batches(len(self.rows), max(self.block_size / len(batch.y), 256))

    def sums(self, targets: slice, products: bool) -> tuple[Array, Array]:
        """``tally`` over all rows, and the ``y`` that it refers to.

        With ``products``, both are about the mean of the rows that each prediction was fitted on.
        """

        def block(at: slice) -> Array:
            predictions = batch.predict(at)
            if means is not None:
                predictions = predictions - device_of(predictions).put(means[:, at], predictions)
            return tally(predictions, y[:, at], self.weights[at], products)

        batch, means = self.open(targets), None
        if products and self.split is None and self.data.fit_intercept:
            means = self.compute_training_means(targets, batch.y)
        y = batch.y if means is None else batch.y - means
        return threads.total(block, self.blocks(batch)), y

    def compute_training_means(self, targets: slice, y: Array) -> Array:
        """Under leave-one-out, the mean of the centered ``y`` without each row."""
        return y * (self.weights / np.minimum(self.weights - self.data.weight, -EPS * self.weights))

    def predictions(self, targets: slice, pick: Array | None = None) -> Array:
        """Predictions for all rows of the shifted targets, of shape (candidates, targets, rows).

        ``pick``, of shape (k, targets), keeps just ``k`` candidates for each target.
        """

        def block(at: slice) -> Array:
            return only(batch.predict(at), pick)

        batch = self.open(targets)
        found = threads.run(block, self.blocks(batch))
        return np.concatenate(found, axis=2) + batch.centre[:, None]

    def all_predictions(self) -> Array:
        return np.hstack([self.predictions(batch) for batch in self.batches()])


Supplier = Callable[[Candidates], Source]


def only(predictions: Any, pick: Array | None) -> Array:
    """The candidates that ``pick`` names for each target, on the host."""
    found = to_host(predictions)
    return found if pick is None else np.take_along_axis(found, pick[:, :, None], axis=0)


def score(supplier: Supplier, candidates: Candidates, scoring: Scoring, per_target: bool) -> Array:
    """Scores of shape (candidates, targets), or their mean of shape (candidates, 1)."""
    return score_split([supplier], candidates, scoring, per_target).scores


def score_splits(
    splits: list[list[Supplier]], candidates: Candidates, scoring: Scoring, per_target: bool
) -> Array:
    """Each split's own scores, then the overall scores: shape (splits + 1, candidates, targets).

    A split's suppliers hold consecutive targets. Without ``per_target`` the last axis has length 1.
    """
    if scoring.function is None:
        parts = threads.run(
            lambda split: score_split(split, candidates, scoring, per_target), splits
        )
    else:
        parts = [*map(SplitScores, _call_scorer(splits, candidates, scoring.function, per_target))]
    overall = sum(parts[1:], parts[0]).compute_overall(scoring)
    is_tied = (np.isnan(overall) | (overall == overall[0])).all(axis=0)
    if scoring.function and scoring.pools_ties and is_tied.any() and len(splits) > 1:
        sources = [suppliers[0](candidates[:1]) for suppliers in splits]
        if all(has_constant_target(source.data, source.rows) for source in sources):
            pooled = _call_scorer(
                splits, candidates, partial(_score_pooled, scoring.function), per_target
            )
            overall = np.where(is_tied, pooled[0], overall)
    return np.array([*(part.scores for part in parts), overall])


def has_constant_target(data: Dataset, rows: Array) -> bool:
    y = data.y(rows)
    return bool((y == y[0]).all(axis=0).any())


def _score_pooled(function: TrialScorer, trials: list[Trial]) -> list[float]:
    """The score of all trials' rows together, once for each trial."""
    predictions = np.vstack([trial.predictions for trial in trials])
    rows = np.concatenate([trial.rows for trial in trials])
    pooled = replace(trials[0], predictions=predictions, rows=rows, model=None, split=None)
    return function([pooled]) * len(trials)


def score_split(
    suppliers: list[Supplier], candidates: Candidates, scoring: Scoring, per_target: bool
) -> SplitScores:
    """Score one split, whose suppliers hold consecutive targets on its held-out rows."""
    if scoring.function is not None:
        return SplitScores(_call_scorer([suppliers], candidates, scoring.function, per_target)[0])

    def score_batch(task: tuple[Source, slice]) -> tuple[Array, ScoreSums | None]:
        source, targets = task
        sums, y = source.sums(targets, scoring.needs_products)
        if not scoring.is_pooled:
            scores, statistics = scoring.score_errors(sums[0], source.weights.sum()), None
        else:
            if not scoring.needs_products:  # R² is about the pooled mean, not the training means
                sums, y = sums[:1].copy(), source.data.y(source.rows, targets, y.dtype).T
            statistics = ScoreSums.from_targets(sums, y, source.weights)
            scores = scoring.score_sums(statistics, 0.0 if source.split else _LOO_PRECISION)
        if per_target:
            return scores.astype(sums.dtype, copy=False), statistics
        return scores.sum(axis=1, keepdims=True, dtype=np.float64), statistics

    sources = [supplier(candidates) for supplier in suppliers]
    parts = threads.run(score_batch, [(s, batch) for s in sources for batch in s.batches()])
    scores = np.hstack([part for part, _ in parts])
    if not per_target:
        target_count = sources[-1].targets.stop - sources[0].targets.start
        scores = scores.sum(axis=1, keepdims=True) / target_count
    if not scoring.is_pooled:
        return SplitScores(scores)
    statistics = ScoreSums.concatenate([part for _, part in parts if part])
    return SplitScores(scores, statistics, has_varying_target=bool(statistics.y_squares.any()))


def _call_scorer(
    splits: list[list[Supplier]], candidates: Candidates, function: TrialScorer, per_target: bool
) -> Array:
    """Scores of shape (splits, candidates, targets), or (splits, candidates, 1)."""
    firsts = [suppliers[0](candidates[:1]) for suppliers in splits]
    row_count = sum(len(source.rows) for source in firsts)
    size = _SCORER_BYTES // (8 * row_count * firsts[0].data.n_targets)
    scores = []
    for chunk in batches(len(candidates), size):
        trials = [_generate_trials(split, candidates[chunk], per_target) for split in splits]
        scores += [function([*candidate_trials]) for candidate_trials in zip(*trials)]
    return np.array(scores, dtype=np.float64).T.reshape(len(splits), len(candidates), -1)


def _generate_trials(
    suppliers: list[Supplier], candidates: Candidates, per_target: bool
) -> Iterator[Trial]:
    """One split's trials: for each candidate, one for all targets or one for each."""
    sources = [supplier(candidates) for supplier in suppliers]
    first, targets = sources[0], slice(sources[0].targets.start, sources[-1].targets.stop)
    found = np.hstack([source.all_predictions() for source in sources])
    found = found + first.data.targets.shift[targets, None]
    singles = [slice(t, t + 1) for t in range(targets.start, targets.stop)]
    for candidate, predictions in enumerate(found):
        for part in singles if per_target else [targets]:
            own = predictions[part.start - targets.start : part.stop - targets.start]
            model = None if first.split is None else partial(_joint_model, sources, candidate, part)
            alpha = float(candidates.alphas[candidate])
            yield Trial(own.T, first.rows, part, model, first.split, alpha)


def _joint_model(sources: list[Source], candidate: int, targets: slice) -> tuple[Array, Array]:
    parts = []
    for source in sources:
        own = slice(
            max(targets.start, source.targets.start), min(targets.stop, source.targets.stop)
        )
        if own.start < own.stop and (model := source.model(candidate, own)):
            parts.append(model())
    coef, intercept = zip(*parts)
    return np.vstack(coef), np.concatenate(intercept)


def picked(supplier: Supplier, candidates: Candidates, chosen: Array) -> tuple[Source, Array]:
    """A source of just the candidates in ``chosen``, and ``chosen`` renumbered for it."""
    distinct, renumbered = np.unique(chosen, return_inverse=True)
    return supplier(candidates[distinct]), renumbered.reshape(chosen.shape)


def chosen_predictions(
    supplier: Supplier, candidates: Candidates, chosen: Array
) -> tuple[Array, Array]:
    """The held-out rows, and each target's chosen predictions there, of shape (rows, targets)."""
    source, pick = picked(supplier, candidates, chosen)
    pick = np.broadcast_to(pick, (1, source.data.n_targets))
    parts = [source.predictions(batch, pick[:, batch])[0] for batch in source.batches()]
    return source.rows, np.vstack(parts).T + source.data.targets.shift[source.targets]
