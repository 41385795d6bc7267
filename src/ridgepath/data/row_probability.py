"""How probable some rows are if the columns of ``X`` vary independently of each other."""

from typing import Any

import numpy as np
import scipy.sparse

from ridgepath.data.hashing import (
    encode_values,
    get_multipliers,
    make_canonical,
    select_local_rows,
    take_rows,
)
from ridgepath.data.strips import COLUMNS, ROWS, Harvest, Strips
from ridgepath.runtime.arrays import Array, batches

_BLOCK_WIDTH = 128


def compute_row_statistics(
    X: Any, reference: Array, rows: Array, shares: Array, floor: float
) -> Array:
    """Two sums over the columns for each of ``rows``, in an array of shape (2, rows).

    The first is of the log frequency of the row's value. Frequencies are counted in the rows
    ``reference``, and are at least the row's entry of ``shares``. The second counts the columns in
    which it alone among ``rows`` departs from the usual value. Once all first sums are below
    ``floor``, further columns may be skipped.
    """
    union = np.union1d(reference, rows)
    arguments = np.searchsorted(union, reference), np.searchsorted(union, rows), shares, floor
    if not isinstance(X, Strips):
        return _sum_over_columns(X, union, *arguments).total
    if X.easier_axis == COLUMNS:
        return X.run(_sum_over_columns, lambda _: (), [union, *arguments], COLUMNS).total
    sample = stack_rows(X.run(_take_rows, lambda s: select_local_rows(union, s), (), ROWS).parts)
    return _sum_over_columns(sample, np.arange(len(union)), *arguments).total


def stack_rows(parts: list[Any]) -> Any:
    if any(map(scipy.sparse.issparse, parts)):
        return scipy.sparse.vstack([*map(scipy.sparse.csr_array, parts)], format="csr")
    return np.vstack(parts)


def _take_rows(strip: Any, rows: Array) -> Harvest:
    return Harvest([take_rows(strip, rows).copy()])


def _sum_over_columns(
    X: Any, union: Array, reference: Array, rows: Array, shares: Array, floor: float
) -> Harvest:
    if scipy.sparse.issparse(X):
        return Harvest(total=_sum_over_block(take_rows(X, union), reference, rows, shares))
    total = np.zeros((2, len(rows)))
    for columns in batches(X.shape[1], _BLOCK_WIDTH):
        block = take_rows(X, union, columns).astype(np.float64)
        # A change of origin leaves the frequencies as they are, and makes scaled indicators sparse.
        block -= np.sort(block[:: 1 + len(block) // 16], axis=0)[min(len(block), 16) // 4]
        total += _sum_over_block(block, reference, rows, shares)
        if total[0].max() < floor:
            break
    return Harvest(total=total)


def _sum_over_block(block: Any, reference: Array, rows: Array, shares: Array) -> Array:
    """Starts from the log probability of a row of zeros, and corrects it at each stored entry."""
    matrix = make_canonical(block)
    counted, queried = matrix[reference], matrix[rows]
    zero_counts = len(reference) - np.bincount(counted.indices, minlength=matrix.shape[1])
    zero_logs = np.log(np.maximum(zero_counts, 1) / len(reference))
    keys, query = (encode_values(m.data) * get_multipliers(m.indices) for m in (counted, queried))
    keys.sort()
    counts = np.searchsorted(keys, query, side="right") - np.searchsorted(keys, query)
    owners = np.repeat(np.arange(len(rows)), np.diff(queried.indptr))
    logs = np.log(np.maximum(counts / len(reference), shares[owners]))
    logs = zero_logs.sum() + np.bincount(owners, logs - zero_logs[queried.indices], len(rows))
    is_exclusive = np.bincount(queried.indices)[queried.indices] == 1
    return np.stack([logs, np.bincount(owners, is_exclusive, len(rows))])
