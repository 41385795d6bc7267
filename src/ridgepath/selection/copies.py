"""Find the rows that default validation must hold out together, because they are copies.

A copy in the training set makes a held-out row look predictable. But discrete columns also give
equal rows by chance, and new rows will then repeat them: holding those out together would hide a
whole category from the fit. So a set of rows with equal ``X`` is held out together if

- ``X`` repeats far more often than the frequencies of its values explain,
- the sets are not the levels of a one-hot variable,
- they are not the cells of a small table of labels: few, discrete, and each seen many times,
- it is not a point mass, such as a default record, and
- such sets nearly all agree on ``y``, or are a few replicates of a row with many varying columns.

Other rows are held out together only if they also share the value of a continuous ``y``.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import LinearOperator

from ridgepath.data.hashing import hash_rows, label_equal_rows
from ridgepath.data.row_probability import compute_row_statistics
from ridgepath.runtime.arrays import Array

# Copies are ignored if they lower the held-out squared error by a smaller share than the first
# value, and are a smaller share of the rows than the second.
_MIN_LEAK, _MIN_COPIED_SHARE = 0.005, 0.1
_MIN_SAMPLED_COPIES = 3
_CHANCE_SHARE = 0.05  # of a set's rows; if independent columns explain so many, it arose by chance
_AGREEING_SHARE = 0.9
MAX_REPLICATES = 8
_REPLICATE_EXPONENT = 10  # a replicated row is less probable than 1 / row_count to this power
_REFERENCE_ROWS = 1000
_MAX_TESTED_SETS = 500
_MIN_GROUPS = 3
_POINT_MASS_RATIO = 4
_MAX_LEVEL_COLUMNS = 3  # exclusive to one level, as are a postal code and a town that has only one


@dataclass(frozen=True)
class _RowSets:
    """Sets of rows with one label: each set's first row, each row's set, and each set's size."""

    firsts: Array
    indices: Array
    counts: Array

    @classmethod
    def from_labels(cls, labels: Array) -> "_RowSets":
        return cls(*np.unique(labels, True, True, True)[1:])


def sample_rows(row_count: int, feature_count: int) -> Array:
    """Ascending positions that hold ten pairs of copies on average at a leak of ``_MIN_LEAK``.

    The leak is about ``2 * feature_count * pair_count / row_count**2``.
    """
    size = int(np.sqrt(20 * max(feature_count, 50) / _MIN_LEAK))
    if row_count <= 4 * size:
        return np.arange(row_count)
    return np.sort(np.random.default_rng(0).choice(row_count, size, replace=False, shuffle=False))


def find_copies(X: Any, Y: Array, rows: Array) -> Array | None:
    """For each of ``rows``, the position among them of its first copy. None if copies are rare."""
    if isinstance(X, LinearOperator):
        return _find_operator_copies(X, Y, rows)
    sample = rows[sample_rows(len(rows), X.shape[1])]
    if len(sample) < len(rows) and not may_have_copies(X, sample, partial(hash_rows, Y, sample)):
        return None
    return find_hashed_copies(X, rows, label_equal_rows(X, rows), partial(hash_rows, Y, rows))


def _find_operator_copies(X: LinearOperator, Y: Array, rows: Array) -> Array | None:
    """Compares two random projections of the rows, rounded to float32 since products may differ.

    The frequencies of the entries are unknown, so only agreement on ``y`` marks a copy.
    """
    images = np.asarray(X @ np.random.default_rng(0).standard_normal((X.shape[1], 2)))
    labels = hash_rows(np.column_stack(np.frexp(images)).astype(np.float32), rows)
    firsts = match_copies(
        labels,
        X.shape[1],
        partial(hash_rows, Y, rows),
        lambda at, _, floor: np.full((2, len(at)), [[floor], [0]]),
    )
    return _drop_rare_copies(firsts, X.shape[1])


def merge_groups(groups: Array, rows: Array, copies: Array) -> Array:
    """New labels in which groups that hold copies of one row are one group."""
    names, codes = np.unique(groups, return_inverse=True)
    links = (np.ones(len(rows)), (codes[rows], codes[rows[copies]]))
    graph = scipy.sparse.coo_array(links, shape=(len(names),) * 2)
    return connected_components(graph, directed=False)[1][codes]


def may_have_copies(X: Any, sample: Array, get_y_hashes: Callable[[], Array]) -> bool:
    """Whether the rows from ``sample_rows`` repeat more than chance explains."""
    get_statistics = partial(estimate_row_statistics, X, sample)
    firsts = match_copies(label_equal_rows(X, sample), X.shape[1], get_y_hashes, get_statistics)
    return firsts is not None and len(sample) - len(np.unique(firsts)) >= _MIN_SAMPLED_COPIES


def find_hashed_copies(
    X: Any, rows: Array, x_labels: Array, get_y_hashes: Callable[[], Array]
) -> Array | None:
    """``find_copies``, given the hashes of all ``rows``."""
    get_statistics = partial(estimate_row_statistics, X, rows)
    firsts = match_copies(x_labels, X.shape[1], get_y_hashes, get_statistics)
    return _drop_rare_copies(firsts, X.shape[1])


def _drop_rare_copies(firsts: Array | None, feature_count: int) -> Array | None:
    if firsts is None:
        return None
    counts = np.bincount(firsts)
    others = counts[firsts] - 1
    leak = np.minimum(feature_count * others / len(firsts), others > 0).mean()
    is_material = leak >= _MIN_LEAK or np.mean(others > 0) >= _MIN_COPIED_SHARE
    return firsts if is_material and np.count_nonzero(counts) >= _MIN_GROUPS else None


def estimate_row_statistics(
    X: Any, rows: Array, positions: Array, shares: Array, floor: float
) -> Array:
    """``compute_row_statistics`` of ``rows[positions]``, with a sample of rows as reference."""
    reference = rows
    if len(rows) > _REFERENCE_ROWS:
        reference = np.random.default_rng(0).choice(rows, _REFERENCE_ROWS, replace=False)
    return compute_row_statistics(X, reference, rows[positions], shares, floor)


def match_copies(
    x_labels: Array,
    feature_count: int,
    get_y_hashes: Callable[[], Array],
    get_statistics: Callable[[Array, Array, float], Array],
    first_readable: int = 0,
) -> Array | None:
    """Each row's first copy, or None if no row has one.

    ``get_statistics`` takes positions counted from ``first_readable``: earlier rows of a stream
    are known by their hashes only.
    """
    by_x = _RowSets.from_labels(x_labels)
    if len(by_x.firsts) == len(x_labels):
        return None
    y_hashes = get_y_hashes()
    by_both = _RowSets.from_labels(x_labels + y_hashes * np.uint64(3))
    y_counts = np.bincount(by_x.indices[by_both.firsts])
    # Under a y that is discrete, or a function of X, equal values of y are no sign of a copy.
    is_continuous = len(np.unique(y_hashes)) >= _AGREEING_SHARE * len(by_both.firsts)
    is_copied = _select_copied_sets(
        by_x, feature_count, y_counts, is_continuous, get_statistics, first_readable
    )
    firsts = np.arange(len(x_labels))
    if is_continuous and y_counts.mean() >= 2:
        firsts = by_both.firsts[by_both.indices]
    firsts = np.where(is_copied[by_x.indices], by_x.firsts[by_x.indices], firsts)
    return firsts if (firsts != np.arange(len(firsts))).any() else None


def _find_point_masses(counts: Array) -> Array:
    """A mask of up to two sets that dwarf all others, such as the rows with every value missing."""
    third_largest = np.partition(counts, -3)[-3] if len(counts) > 2 else np.inf
    return counts > max(MAX_REPLICATES, _POINT_MASS_RATIO * third_largest)


def _select_copied_sets(
    sets: _RowSets,
    feature_count: int,
    y_counts: Array,
    is_y_continuous: bool,
    get_statistics: Callable[[Array, Array, float], Array],
    first_readable: int,
) -> Array:
    """A mask of the sets to hold out whole. ``y_counts`` counts each set's distinct ``y``."""
    row_count, is_copied = len(sets.indices), np.zeros(len(sets.counts), bool)
    lasts = np.zeros(len(sets.counts), np.intp)
    np.maximum.at(lasts, sets.indices, np.arange(row_count))
    is_repeated = (sets.counts > 1) & ~_find_point_masses(sets.counts)
    repeated = np.flatnonzero(is_repeated & (lasts >= first_readable))
    if not len(repeated):
        return is_copied
    # The largest sets are tested, and the others follow the majority of a sample of them.
    repeated = repeated[np.lexsort((sets.firsts[repeated], -sets.counts[repeated]))]
    largest, others = repeated[:_MAX_TESTED_SETS], repeated[_MAX_TESTED_SETS:]
    tested = np.concatenate([largest, others[:: 1 + len(others) // _MAX_TESTED_SETS]])
    shares, floor = sets.counts[tested] / row_count, -_REPLICATE_EXPONENT * np.log(row_count)
    logs, exclusive_counts = get_statistics(lasts[tested] - first_readable, shares, floor)
    # A column can be exclusive among the tested sets alone, unless there is one for every set.
    can_be_levels = len(sets.counts) <= feature_count + 1
    can_be_levels &= sets.counts[repeated].sum() > row_count / 2
    is_level = (exclusive_counts > 0) & (exclusive_counts <= _MAX_LEVEL_COLUMNS)
    if can_be_levels and is_level.mean() >= _AGREEING_SHARE:
        return is_copied  # one-hot columns name the sets, and the other columns are attributes
    is_improbable = logs < np.log(_CHANCE_SHARE * (shares - 1 / row_count))
    if not is_improbable.any():
        return is_copied
    is_chosen = is_improbable
    if np.mean(y_counts[tested[is_improbable]] == 1) < _AGREEING_SHARE:
        is_chosen = (logs < floor) & (sets.counts[repeated].mean() <= MAX_REPLICATES)
    elif not is_y_continuous and sets.counts.mean() > MAX_REPLICATES:
        is_chosen &= np.median(logs) < -_REPLICATE_EXPONENT * np.log(len(sets.counts))
    is_copied[largest] = is_chosen[: len(largest)]
    is_copied[others] = len(others) and is_chosen[len(largest) :].mean() > 0.5
    return is_copied
