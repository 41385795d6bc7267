"""The weighted rows that one calibration is fitted on."""

from dataclasses import dataclass

import numpy as np

from ridgepath.runtime.arrays import Array

MIN_SPREAD = 1e-7
"""Decisions with a smaller root mean square are rounding error: the targets are -1 and +1."""
MIN_LOGIT_SPREAD = 1e-3
"""The root mean square left to the logits of a model without skill, so that it still ranks rows."""

_MISLABELED_ROWS = 0.5
_MIN_PRIOR = 1e-15  # for a class without weight, whose offset must be finite


@dataclass(frozen=True)
class Sample:
    rows: Array
    """Indices into the held-out decisions."""
    codes: Array
    """Each row's class index."""
    weights: Array
    """They add up to the effective row count, and each class has a share equal to its prior."""
    priors: Array
    class_sizes: Array
    """The effective row count of each class, by Kish's formula."""

    @classmethod
    def create(
        cls, rows: Array, codes: Array, weights: Array, repeats: Array, priors: Array
    ) -> "Sample":
        """``repeats`` is the number of independent observations that each row stands for."""
        class_count = len(priors)
        shares = weights / np.bincount(codes, weights, class_count)[codes]
        variances = np.bincount(codes, shares**2 / repeats, class_count)
        is_present = variances > 0
        class_sizes = np.divide(1, variances, out=np.zeros(class_count), where=is_present)
        weights = shares * priors[codes]
        if len(rows):
            weights *= priors[is_present].sum() / (priors**2 @ variances)
        return cls(rows, codes, weights, np.maximum(priors, _MIN_PRIOR), class_sizes)

    @property
    def has_two_classes(self) -> bool:
        return bool(np.count_nonzero(self.class_sizes) >= 2)

    def subsample(self, max_row_count: int) -> "Sample":
        """A seeded sample that is balanced among the classes, and weighted back to their priors."""
        if len(self.rows) <= max_row_count:
            return self
        totals = np.bincount(self.codes, self.weights, len(self.priors))
        # The quota that fills the sample once the smaller classes are taken whole.
        counts = np.sort(np.bincount(self.codes))
        remaining = max_row_count - (np.cumsum(counts) - counts)
        quota = np.max(remaining / np.arange(len(counts), 0, -1))
        chances = np.minimum(self.weights * quota / totals[self.codes], 1.0)
        # Systematic sampling in class order gives each class its quota to within one row.
        order = np.random.default_rng(0).permutation(len(chances))
        order = order[np.argsort(self.codes[order], kind="stable")]
        kept = np.sort(order[np.diff(np.floor(np.cumsum(chances[order]) + 0.5), prepend=0) > 0])
        return Sample.create(
            self.rows[kept],
            self.codes[kept],
            self.weights[kept] / chances[kept],
            np.ones(len(kept)),
            self.priors,
        )

    def get_smoothing(self) -> Array:
        """For each class, the probability that the targets move from it to the other classes.

        As in Platt scaling, this gives separable classes finite slopes. It mislabels the same small
        number of rows whatever the number of classes.
        """
        return _MISLABELED_ROWS / np.count_nonzero(self.class_sizes) / (self.class_sizes + 2)
