"""The passes over ``Strips`` that sum up a stream's folds and find the copies among its rows."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ridgepath.data.blocked import thick_enough
from ridgepath.data.hashing import hash_rows, select_local_rows
from ridgepath.data.row_probability import stack_rows
from ridgepath.data.strips import Harvest, Strips
from ridgepath.data.summary import summarise
from ridgepath.estimators import checks
from ridgepath.runtime.arrays import Array
from ridgepath.selection.copies import find_hashed_copies, may_have_copies
from ridgepath.selection.splits import assign_folds


def assign_copied_rows(
    X: Strips, y: Any, weights: Any, samples: list[Any], fold_count: int
) -> Array | None:
    """Each row's fold if there are copies. ``samples`` are the parts of ``sum_strips``."""
    blocks, hashes = zip(*samples)
    sample, y_hashes = stack_rows([*blocks]), np.concatenate(hashes)
    if not may_have_copies(sample, np.arange(len(y_hashes)), lambda: y_hashes):
        return None
    targets, factors = X.along(y), X.along(weights)
    parts = X.run(_hash_strip, lambda span: (targets(span), factors(span), span.start)).parts
    rows, x_hashes, y_hashes = map(np.concatenate, zip(*parts))
    if (copies := find_hashed_copies(X, rows, x_hashes, lambda: y_hashes)) is None:
        return None
    folds = np.zeros(X.shape[0], np.int16)
    folds[rows] = assign_folds(len(rows), None, copies, fold_count)
    return folds


def select_folds(folds: Array, span: slice) -> Array:
    return folds[span]


def sum_strips(
    X: Strips,
    y: Any,
    weights: Any,
    get_folds: Callable[[slice], Any],
    fold_count: int,
    sample: Array | None = None,
) -> Harvest:
    """The summaries as the total, and the rows ``sample`` with their ``y`` hashes as the parts."""

    def get_arguments(span: slice) -> tuple[Any, ...]:
        local = None if sample is None else select_local_rows(sample, span)
        return targets(span), factors(span), get_folds(span), local and local[0]

    targets, factors = X.along(y), X.along(weights)
    return X.run(_sum_strip, get_arguments, least=thick_enough(X.shape[1], fold_count))


def _sum_strip(strip: Any, y: Any, weights: Any, folds: Any, sample: Array | None) -> Harvest:
    """``folds`` is an array, or a function of the weights and the number of rows."""
    n = strip.shape[0]
    Y, weights = checks.check_targets(y, n).reshape(n, -1), checks.check_some_weights(weights, n)
    total = summarise(strip, Y, weights, folds(weights, n) if callable(folds) else folds)
    if sample is None:
        return Harvest(total=total)
    sample = sample if weights is None else sample[weights[sample] > 0]
    return Harvest([(strip[sample], hash_rows(Y, sample))], total)


def _hash_strip(strip: Any, y: Any, weights: Any, start: int) -> Harvest:
    n = strip.shape[0]
    Y, weights = checks.check_targets(y, n).reshape(n, -1), checks.check_some_weights(weights, n)
    rows = np.arange(n) if weights is None else np.flatnonzero(weights)
    return Harvest([(start + rows, hash_rows(strip, rows), hash_rows(Y, rows))])
