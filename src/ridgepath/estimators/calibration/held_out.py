"""Held-out decisions, and the calibrations and logits that follow from them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ridgepath.data.dataset import Split
from ridgepath.estimators.calibration.binary import fit_sigmoid
from ridgepath.estimators.calibration.discriminant import MAX_CLASS_COUNT, compute_class_sums
from ridgepath.estimators.calibration.maps import Calibration
from ridgepath.estimators.calibration.multinomial import fit_softmax
from ridgepath.estimators.calibration.sample import Sample
from ridgepath.estimators.labels import Labels
from ridgepath.runtime import memory
from ridgepath.runtime.arrays import EPS, Array, batches

_FOLD_COUNT = 5  # of the calibration itself, so that no row is scored by one that saw its label
_MAX_MEAN_REPEATS = 10
_SMALL_CLASS_SIZE = 100  # with fewer rows on average, held-out decisions locate a class poorly
_ROWS_PER_PARAMETER = 100  # with this many, a calibration's training score is as good as held-out


@dataclass(frozen=True)
class HeldOutDecisions:
    rows: Array
    values: Array
    """Shape (rows, targets): each model's decisions less the mean of its training targets.

    That mean moves away from the held-out labels, which makes a weak model look worse than chance.
    """
    is_learnable: Array
    """Whether the row's class was among the training rows. Multi-label: for each label."""


class Calibrator:
    """Calibrates any held-out decisions for one set of labels and weights."""

    def __init__(
        self,
        labels: Labels,
        sample_weight: Array | None,
        weights: Array | None,
        label_weights: Array | None,
        fit_intercept: bool,
    ) -> None:
        """``weights`` are the regression's, and include the weights of exclusive classes.

        ``label_weights``, of shape (labels, 2), weights the 0 and the 1 of each label.
        """
        self.labels, self.label_weights, self.fit_intercept = labels, label_weights, fit_intercept
        self.validates_with_intercept = fit_intercept
        """Whether the held-out decisions come from models with an intercept."""
        self.weights = np.ones(len(labels.y)) if weights is None else weights / weights.max()
        self.repeats = _count_repeats(sample_weight, len(labels.y))
        self.totals = self._sum_by_class(self.weights)
        self.counts = self._sum_by_class(self.weights > 0)
        self._training_sets: dict[Split, tuple[Array, Array]] = {}

    def _sum_by_class(self, weights: Array) -> Array:
        """Shape (classes,), or multi-label (labels, 2)."""
        if self.labels.codes is not None:
            return np.bincount(self.labels.codes, weights, len(self.labels.coding.classes))
        return np.array([np.bincount(column, weights, 2) for column in self.labels.truth.T])

    def _compute_target_means(self, totals: Array) -> Array:
        shares = totals / totals.sum(axis=-1, keepdims=True)
        positive = shares[:, 1] if shares.ndim == 2 else shares[1:] if len(shares) == 2 else shares
        return (2 * positive - 1) * self.validates_with_intercept

    def _get_own_class(self, by_class: Array, rows: Array) -> Array:
        if self.labels.codes is not None:
            return by_class[self.labels.codes[rows]]
        return np.where(self.labels.truth[rows], by_class[:, 1], by_class[:, 0])

    def _describe_training_set(self, split: Split) -> tuple[Array, Array]:
        """The means of the targets, and whether each class is present."""
        if split not in self._training_sets:
            weights = self.weights * np.bincount(split.train, minlength=len(self.weights))
            totals = self._sum_by_class(weights)
            self._training_sets[split] = self._compute_target_means(totals), totals > 0
        return self._training_sets[split]

    def get_target_means(self, split: Split | None = None) -> Array:
        """The decisions at the mean of the training rows of ``split``, or of all rows."""
        if split is None:
            return self._compute_target_means(self.totals)
        return self._describe_training_set(split)[0]

    def center_decisions(
        self, rows: Array, decisions: Array, splits: Sequence[Split] | None
    ) -> HeldOutDecisions:
        """Overwrite ``decisions``, which are in the order of ``splits``, or leave-one-out."""
        if splits is not None:
            is_learnable, start = [], 0
            for split in splits:
                means, is_present = self._describe_training_set(split)
                block = slice(start, start := start + len(split.test))
                decisions[block] -= means
                is_learnable.append(self._get_own_class(is_present, rows[block]))
            return HeldOutDecisions(rows, decisions, np.concatenate(is_learnable))
        means, total, weights = self.get_target_means(), self.weights.sum(), self.weights[rows]
        remaining = np.maximum(total - weights, EPS * total)
        if self.validates_with_intercept:
            for block in batches(len(rows), memory.BATCH_BYTES / (8 * len(means))):
                residuals = self.labels.get_targets(rows[block]) - means
                decisions[block] -= means - (weights / remaining)[block, None] * residuals
        return HeldOutDecisions(rows, decisions, self._get_own_class(self.counts > 1, rows))

    def _create_sample(self, rows: Array, codes: Array, mask: Array, totals: Array) -> Sample:
        indices = np.flatnonzero(mask)
        # A row that several splits hold out is still one observation.
        rows = rows[indices]
        repeats = self.repeats[rows] / np.bincount(rows)[rows]
        priors = totals / totals.sum()
        return Sample.create(indices, codes[indices], self.weights[rows], repeats, priors)

    def _compute_default_slopes(self) -> Array:
        """Slopes that keep the sign and order of the decisions, and map the mean to the prior."""
        counts = self.counts
        if counts.ndim == 1 and len(counts) > 2:
            odds = np.full(len(counts), len(counts) - 1.0)
        else:
            odds = np.divide(*(counts.reshape(-1, 2).T + 0.5))
        excess = np.where(odds == 1, 1e-8, odds - 1)
        return np.log1p(excess) * (excess + 2) / excess

    def fit_calibration(
        self,
        held_out: HeldOutDecisions,
        mask: Array | bool = True,
        keep_ranking: bool = False,
        training_sums: Array | None = None,
    ) -> Calibration:
        """The calibration of centered decisions, from the rows in ``mask``.

        Decisions without skill get a slope of 0, or with ``keep_ranking`` a negligible one. Where
        the held-out rows have fewer than two classes, the decisions are only rescaled.
        """
        rows, values, codes = held_out.rows, held_out.values, self.labels.codes
        means = self.get_target_means()
        slopes = self._compute_default_slopes()
        offsets = slopes * means * self.fit_intercept
        if codes is not None and len(means) > 1:
            sample = self._create_sample(
                rows, codes[rows], held_out.is_learnable & mask, self.totals
            )
            if sample.has_two_classes:
                return fit_softmax(values, sample, self.fit_intercept, keep_ranking, training_sums)
            return Calibration.create_diagonal(slopes, offsets)
        all_totals = self.totals.reshape(-1, 2)
        if self.label_weights is not None:
            all_totals = all_totals * self.label_weights
        is_learnable = held_out.is_learnable.reshape(values.shape)
        for index, totals in enumerate(all_totals):
            column = self.labels.truth[rows, index].view(np.int8) if codes is None else codes[rows]
            usable = is_learnable[:, index] & mask & (totals[column] > 0)
            sample = self._create_sample(rows, column, usable, totals)
            if sample.has_two_classes:
                slopes[index], offsets[index] = fit_sigmoid(
                    values[:, index], sample, self.fit_intercept, keep_ranking
                )
        return Calibration.create_diagonal(slopes, offsets)

    def fit_final_calibration(
        self, held_out: HeldOutDecisions, predict_training_rows: Callable[[], Array]
    ) -> Calibration:
        """The calibration of the model fitted on all rows."""
        codes, means, training_sums = self.labels.codes, self.get_target_means(), None
        rows = np.flatnonzero(self.weights)
        is_small = self.repeats[rows].sum() < _SMALL_CLASS_SIZE * len(means)
        is_analyzed = self.fit_intercept and 1 < len(means) <= MAX_CLASS_COUNT
        if codes is not None and is_small and is_analyzed:
            decisions, priors = predict_training_rows(), self.totals / self.totals.sum()
            training_sums = compute_class_sums(
                decisions, rows, codes[rows], self.weights[rows], priors
            )
        calibration = self.fit_calibration(held_out, keep_ranking=True, training_sums=training_sums)
        return calibration.shift_origin(means) if self.fit_intercept else calibration

    def compute_logits(self, held_out: HeldOutDecisions) -> Array:
        """Held-out logits, cross-fitted where the calibration has many parameters for the rows."""
        calibration = self.fit_calibration(held_out)
        logits, codes = calibration.map_decisions(held_out.values), self.labels.codes
        parameter_count = calibration.offsets.size + calibration.loadings.size
        is_ample = len(logits) >= _ROWS_PER_PARAMETER * parameter_count
        if codes is None or logits.shape[1] == 1 or is_ample:
            return logits
        rows, positions = np.unique(held_out.rows, return_inverse=True)
        order = np.random.default_rng(0).permutation(len(rows))
        order = order[np.argsort(codes[rows[order]], kind="stable")]
        folds = (np.argsort(order) % _FOLD_COUNT)[positions]
        for fold in np.unique(folds):
            calibration = self.fit_calibration(held_out, folds != fold)
            logits[folds == fold] = calibration.map_decisions(held_out.values[folds == fold])
        return logits

    def calibrate_splits(
        self, held_out: HeldOutDecisions, splits: Sequence[Split]
    ) -> list[Calibration] | None:
        """For each split, a calibration of its model's decisions from the other splits' rows.

        None if a split holds out all the rows that the others do.
        """
        is_disjoint = np.bincount(held_out.rows).max() == 1
        count = min(len(splits), _FOLD_COUNT) if is_disjoint else len(splits)
        calibrations = []
        for index in range(count):
            scored = np.concatenate([split.test for split in splits[index::count]])
            mask = np.isin(held_out.rows, scored, invert=True)
            if not mask.any():
                return None
            calibrations.append(self.fit_calibration(held_out, mask))
        return [
            calibrations[index % count].shift_origin(self.get_target_means(split))
            for index, split in enumerate(splits)
        ]


def _count_repeats(sample_weight: Array | None, row_count: int) -> Array:
    """How many observations each row stands for: its weight if weights are small counts, else 1."""
    if sample_weight is not None:
        with np.errstate(over="ignore"):
            ratios = sample_weight / sample_weight[sample_weight > 0].min()
        if ratios[ratios > 0].mean() <= _MAX_MEAN_REPEATS and np.allclose(ratios, ratios.round()):
            return ratios.round()
    return np.ones(row_count)
