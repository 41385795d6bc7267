"""Scores of held-out predictions. Higher is better."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ridgepath.data.dataset import Split
from ridgepath.runtime.arrays import Array
from ridgepath.runtime.devices import device_of, to_host

MSE = "neg_mean_squared_error"
FROM_SUMS = (MSE, "neg_root_mean_squared_error", "r2", "correlation")

# Predictions whose standard deviation is below this share of the target's are a null model's. Their
# held-out correlation is negative by construction in a balanced design, and counts as 0.
_NULL_MODEL_SPREAD = 0.02


@dataclass(frozen=True)
class Trial:
    """One candidate's predictions for some held-out rows, in the targets' own units."""

    predictions: Array
    rows: Array
    targets: slice
    model: Callable[[], tuple[Array, Array]] | None
    """Computes the coefficients and intercepts behind the predictions, if one model made them."""
    split: Split | None
    """None under leave-one-out."""
    alpha: float


TrialScorer = Callable[[list[Trial]], list[float]]
"""Scores one candidate on some splits. It gets all at once if ``Request.held_out`` is set."""


@dataclass(frozen=True)
class ScoreSums:
    """Sufficient statistics for the scores in ``FROM_SUMS``. They add up over held-out sets."""

    sums: Array
    """The output of ``tally``, of shape (sums, candidates, targets)."""
    weight: float
    row_count: int
    y_mean: Array
    y_squares: Array
    """The weighted sum of squares about ``y_mean``. Both are exact for a constant target."""

    @classmethod
    def from_targets(cls, sums: Array, y: Array, weights: Array) -> "ScoreSums":
        """``y`` has the shape (targets, rows)."""
        weight, deviations = float(weights.sum()), y - y[:, :1]
        offset = deviations @ weights / weight
        squares = (deviations - offset[:, None]) ** 2 @ weights
        return cls(sums, weight, len(weights), y[:, 0] + offset, squares)

    @classmethod
    def concatenate(cls, parts: Sequence["ScoreSums"]) -> "ScoreSums":
        """Join consecutive targets on the same rows."""
        return cls(
            np.concatenate([part.sums for part in parts], axis=2),
            parts[0].weight,
            parts[0].row_count,
            np.concatenate([part.y_mean for part in parts]),
            np.concatenate([part.y_squares for part in parts]),
        )

    def __add__(self, other: "ScoreSums") -> "ScoreSums":
        weight, gap = self.weight + other.weight, other.y_mean - self.y_mean
        share = other.weight / weight
        return ScoreSums(
            self.sums + other.sums,
            weight,
            self.row_count + other.row_count,
            self.y_mean + share * gap,
            self.y_squares + other.y_squares + self.weight * share * gap**2,
        )


@dataclass(frozen=True)
class Scoring:
    """One of ``FROM_SUMS``, computed for all candidates and targets at once, or any function."""

    name: str = MSE
    function: TrialScorer | None = None
    sklearn_r2: bool = False
    """Follow scikit-learn: average R² over the splits, and give a fitted constant target 1."""
    pools_ties: bool = False
    """Call ``function`` on all held-out rows at once if constant targets make every score tie."""

    @property
    def is_mse(self) -> bool:
        return self.function is None and self.name == MSE

    @property
    def needs_products(self) -> bool:
        return self.name == "correlation"

    @property
    def is_pooled(self) -> bool:
        """Whether the score is relative to the targets' variance, which a split alone may lack."""
        return self.name in ("r2", "correlation")

    def score_errors(self, squared_errors: Array, weight: float) -> Array:
        """The mean squared error or its root, negated."""
        return -squared_errors / weight if self.name == MSE else -np.sqrt(squared_errors / weight)

    def score_sums(self, statistics: ScoreSums, precision: float = 0.0) -> Array:
        """R² or the correlation, of shape (candidates, targets).

        Predictions whose spread is below ``precision`` times the target's count as constant.
        """
        if self.name == "correlation":
            return _compute_correlation(statistics, precision)
        errors, varies = statistics.sums[0], statistics.y_squares > 0
        r2 = 1 - errors / np.where(varies, statistics.y_squares, 1.0)
        r2 = np.where(varies, r2, (errors == 0) & self.sklearn_r2)
        return r2 if statistics.row_count > 1 else np.full_like(r2, np.nan)


def _compute_correlation(statistics: ScoreSums, precision: float) -> Array:
    """Pearson's correlation of predictions and targets, both less their split's training mean.

    The training mean moves away from the held-out targets, so with it a null model would score -1.
    """
    _, totals, squares, products = statistics.sums
    spread, y_squares = squares - totals * totals / statistics.weight, statistics.y_squares
    covariance = products - totals * statistics.y_mean
    usable = (y_squares > 0) & (spread > 16 * np.finfo(squares.dtype).eps * squares)
    usable &= spread > np.where(covariance > 0, precision, _NULL_MODEL_SPREAD) ** 2 * y_squares
    scale = np.sqrt(np.where(usable, spread, 1.0)) * np.sqrt(np.where(usable, y_squares, 1.0))
    return np.where(usable, covariance / scale, 0.0)


@dataclass(frozen=True)
class SplitScores:
    """The scores of one split, or the sum of several splits' scores."""

    scores: Array
    """Shape (candidates, targets), or (candidates, 1) where the targets share their choice."""
    statistics: ScoreSums | None = None
    """Present if the score is pooled."""
    split_count: int = 1
    has_varying_target: bool = False
    """Whether some target varies within a split."""

    def __add__(self, other: "SplitScores") -> "SplitScores":
        return SplitScores(
            self.scores + other.scores,
            self.statistics and other.statistics and self.statistics + other.statistics,
            self.split_count + other.split_count,
            self.has_varying_target or other.has_varying_target,
        )

    def compute_overall(self, scoring: Scoring) -> Array:
        """The score of all held-out rows if it is pooled, and else the mean over the splits."""
        mean = self.scores / self.split_count
        if self.statistics is None or self.split_count == 1:
            return mean
        # With constant targets in every split, scikit-learn's mean is the same for all candidates.
        if scoring.sklearn_r2 and (self.has_varying_target or np.isnan(mean).any()):
            return mean
        pooled = scoring.score_sums(self.statistics)
        if pooled.shape == mean.shape:
            return pooled.astype(mean.dtype, copy=False)
        return pooled.mean(axis=1, keepdims=True, dtype=np.float64)


def tally(predictions: Any, y: Array, weights: Array, products: bool) -> Array:
    """Weighted sums over the last axis, which add up across blocks of rows.

    First the squared errors; then, with ``products``, the predictions, their squares and their
    products with ``y``. The predictions, which may be on a device, are overwritten.
    """
    device = device_of(predictions)
    xp, y, weights = device.xp, device.put(y, predictions), device.put(weights, predictions)
    sums = []
    if products:
        weighted = predictions * weights
        sums = [xp.sum(weighted, axis=2), xp.vecdot(weighted, predictions), xp.vecdot(weighted, y)]
    predictions -= y
    predictions *= predictions
    errors = xp.reshape(predictions, (-1, weights.shape[0])) @ weights
    return to_host(xp.stack([xp.reshape(errors, predictions.shape[:2]), *sums]))
