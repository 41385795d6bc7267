"""Whether the per-fold statistics of a ``Stream`` determine a training row."""

from typing import Any

import numpy as np
import scipy.linalg

from ridgepath.data.summary import Summary
from ridgepath.estimators.stream import Stream
from ridgepath.runtime import threads
from ridgepath.runtime.arrays import Array

_RANK_TOLERANCE = 1e-8  # on a Gram matrix with a unit diagonal
_MIN_SHARE = 1e-5  # with less of its variance in the other folds, a direction is confined to one
_TOLERANCE = 1e-6
_MAX_ROW_WEIGHT = 5  # the assumed weight of the heaviest row, in units of the mean weight


def find_disclosure(stream: Stream) -> str | None:
    """A sentence on how the stream's statistics determine a row, or None if no test finds one."""
    summaries = stream.settled().summaries
    if not summaries:
        return None
    with threads.serial_blas():
        for fold, summary in summaries.items():
            if _has_too_few_rows(summary):
                return (
                    f"Fold {fold} has too few rows, {summary.count}, for "
                    f"{len(summary.products)} features."
                )
        parts = [*summaries.values()]
        if len(columns := _find_singleton_columns(parts)):
            return f"Column {columns[0]} differs from its usual value in about one row of a fold."
        if (column := _find_singleton_reference_level(parts)) is not None:
            return f"The one-hot columns from {column} on are all zero in about one row of a fold."
        # Without groups the rows are assigned evenly, so only a very rare feature is in one fold.
        if stream.groups is None and len(parts) > 1 and _has_confined_direction(parts):
            return (
                "A combination of columns varies in only one fold, as when a category has one row."
            )
    return None


def _compute_gram(summary: Summary) -> Array:
    rows = summary.rows[:, : len(summary.products)]
    return summary.products[:, : len(summary.products)] + rows.T @ rows


def _compute_squares(summary: Summary) -> Array:
    """The diagonal of ``_compute_gram``."""
    return summary.products.diagonal() + (summary.rows[:, : len(summary.products)] ** 2).sum(axis=0)


def _get_means(summaries: list[Summary], origin: Array | float) -> Array:
    feature_count = len(summaries[0].products)
    return np.array([(each.shift - origin + each.mean)[:feature_count] for each in summaries])


def _find_independent_columns(gram: Array) -> Array:
    varying = np.flatnonzero(gram.diagonal() > 0)
    if not len(varying):
        return varying
    norms = np.sqrt(gram.diagonal()[varying])
    equilibrated = gram[np.ix_(varying, varying)] / norms / norms[:, None]
    _, order, rank, _ = scipy.linalg.lapack.dpstrf(equilibrated, tol=_RANK_TOLERANCE)
    return varying[order[:rank] - 1]


def _has_too_few_rows(summary: Summary) -> bool:
    """Two rows follow from their sums, and the targets of a wide fold from its features."""
    return bool(summary.count <= np.count_nonzero(_compute_squares(summary)) + 2)


def _has_one_row(row_counts: Array, summaries: list[Summary]) -> Array:
    """Whether some fold's count, in units of the mean weight, can be that of a single row."""
    if all(each.weight == each.count for each in summaries):
        return (np.abs(row_counts - 1) < _TOLERANCE).any(axis=0)
    return (row_counts <= _MAX_ROW_WEIGHT).any(axis=0)


def _find_singleton_reference_level(summaries: list[Summary]) -> int | None:
    """The first column of a one-hot block whose dropped level has one row in some fold."""
    means = _get_means(summaries, 0.0)
    counts = np.array([each.count for each in summaries])
    moments: Any = sum(
        _compute_gram(s) / s.weight + np.outer(m, m) for s, m in zip(summaries, means)
    )
    totals = means.sum(axis=0)
    tolerance = _TOLERANCE / counts.max()
    blocks: list[list[int]] = []
    for column in np.flatnonzero(np.abs(np.diagonal(moments) - totals) < tolerance).tolist():
        if not blocks or (np.abs(moments[column, blocks[-1]]) > tolerance).any():
            blocks.append([])
        blocks[-1].append(column)
    for block in blocks:
        row_counts = counts * (1 - means[:, block].sum(axis=1))
        if _has_one_row(row_counts[row_counts > _TOLERANCE], summaries):
            return block[0]
    return None


def _find_singleton_columns(summaries: list[Summary]) -> Array:
    """Columns that differ from a baseline in one row of some fold. Their products are that row.

    A column that equals a baseline in all rows but ``k``, and one other value in those, has
    ``k = count * gap² / (variance + gap²)``, where ``gap = mean - baseline``. The baseline is zero,
    the column's value in a fold where it is constant, or one of its two values. With sample
    weights, ``k`` is in units of the mean weight.
    """
    feature_count, origin = len(summaries[0].products), summaries[0].shift
    counts = np.array([[each.count] for each in summaries])
    weights = np.array([[each.weight] for each in summaries])
    variances = np.array([_compute_squares(each) for each in summaries]) / weights
    means = _get_means(summaries, origin)
    is_constant = variances <= _TOLERANCE**3 * variances.max(axis=0)

    def count_rows(baseline: Array) -> Array:
        gaps = (means - baseline) ** 2
        return np.where(is_constant, np.nan, counts * gaps / (variances + gaps))

    def has_one_row(baseline: Array) -> Array:
        return _has_one_row(count_rows(baseline), summaries)

    with np.errstate(all="ignore"):
        constants = np.where(is_constant, means, -np.inf).max(axis=0)
        low, high = _fit_two_values(means, variances)
        found = has_one_row(constants) | has_one_row(low) | has_one_row(high)
        # Signed integers can have k = 1 by chance, but then rarely have k >= 1 and one sign in all
        # other folds, as non-negative columns do.
        zero = -origin[:feature_count]
        row_counts, signs = count_rows(zero), np.sign(means - zero)
        is_one_signed = np.ptp(signs, axis=0) == 0
        is_sparse = is_one_signed & (row_counts > 1 - _TOLERANCE).all(axis=0) & np.isnan(low)
        found |= is_sparse & (np.abs(row_counts - 1) < _TOLERANCE).any(axis=0)
    return np.flatnonzero(found)


def _fit_two_values(means: Array, variances: Array) -> tuple[Array, Array]:
    """The values of each column with ``variance = (mean - low) * (high - mean)`` in every fold.

    NaN for other columns, and where fewer than three folds leave that unverified.
    """
    center = means.mean(axis=0)
    gaps = means - center
    moments = variances + gaps**2
    slope, level = (gaps * moments).sum(axis=0) / (gaps**2).sum(axis=0), moments.mean(axis=0)
    errors = np.abs(moments - level - slope * gaps).max(axis=0)
    is_two_valued = (errors <= _TOLERANCE**1.5 * level) & (len(means) > 2)
    radius = np.where(is_two_valued, np.sqrt(slope**2 / 4 + level), np.nan)
    return center + slope / 2 - radius, center + slope / 2 + radius


def _has_confined_direction(summaries: list[Summary]) -> bool:
    """Whether some combination of columns varies, but is constant outside one fold."""
    weights = np.array([each.weight for each in summaries])
    means = _get_means(summaries, summaries[0].shift)
    within = sum(map(_compute_gram, summaries))

    def compute_between(weights: Array) -> Array:
        gaps = means - weights @ means / weights.sum()
        return (gaps.T * weights) @ gaps

    total = within + compute_between(weights)
    columns = _find_independent_columns(np.where(np.diagonal(within) > 0, total, 0.0))
    norms = np.sqrt(total.diagonal()[columns])
    for index, summary in enumerate(summaries):
        others = np.where(np.arange(len(weights)) == index, 0.0, weights)
        rest = within - _compute_gram(summary) + compute_between(others) - _MIN_SHARE * total
        try:
            np.linalg.cholesky(rest[np.ix_(columns, columns)] / norms / norms[:, None])
        except np.linalg.LinAlgError:
            return True
    return False
