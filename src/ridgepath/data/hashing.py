"""64-bit hashes of rows, which are equal for equal values in any type, order or storage."""

from typing import Any

import numpy as np
import scipy.sparse

from ridgepath.data.strips import COLUMNS, ROWS, Harvest, Strips
from ridgepath.runtime import memory
from ridgepath.runtime.arrays import ALL, Array, as_slice, batches
from ridgepath.runtime.devices import device_of, to_host

_PREFIX_WIDTH = 32  # rows that differ in so many evenly spaced columns are not read further


def get_multipliers(columns: Array) -> Array:
    """An odd pseudorandom number for each column index, from the finalizer of SplitMix64."""
    bits = (columns.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return (bits ^ (bits >> np.uint64(31))) | np.uint64(1)


def encode_values(values: Array) -> Array:
    """The float64 bits of ``values``, with the high bytes added to the low ones. Zero gives 0."""
    bits = np.add(values, 0.0, dtype=np.float64).view(np.uint64)  # turns -0.0 into 0.0
    return bits + bits.byteswap()


def take_rows(X: Any, rows: Array, columns: slice = ALL) -> Any:
    """``X[rows, columns]`` on the host, for an array on any device or a CSR matrix."""
    if scipy.sparse.issparse(X):
        return X[rows] if columns == ALL else X[rows][:, columns]
    if isinstance(X, np.ndarray):
        return X[as_slice(rows), columns]
    device, columns = device_of(X), slice(*columns.indices(X.shape[1]))
    return to_host(device.xp.take(X[:, columns], device.put(rows), axis=0))


def hash_rows(X: Any, rows: Array, columns: slice = ALL, first_column: int = 0) -> Array:
    """The hashes of ``X[rows, columns]``. They add up over blocks of columns.

    ``rows`` must be ascending. ``first_column`` is the index of a block's first column.
    """
    if isinstance(X, Strips):
        return _hash_strips(X, rows)
    if scipy.sparse.issparse(X):
        part = make_canonical(take_rows(X, rows))
        terms = encode_values(part.data) * get_multipliers(part.indices + first_column)
        totals = np.concatenate([np.zeros(1, np.uint64), np.cumsum(terms)])
        return np.diff(totals[part.indptr])
    multipliers = get_multipliers(np.arange(X.shape[1])[columns] + first_column)
    hashes = np.empty(len(rows), np.uint64)
    block_bytes = memory.CACHE_BYTES if isinstance(X, np.ndarray) else memory.BATCH_BYTES
    for block in batches(len(rows), block_bytes / (16 * len(multipliers))):
        hashes[block] = encode_values(take_rows(X, rows[block], columns)) @ multipliers
    return hashes


def make_canonical(matrix: Any) -> Any:
    """A float64 CSR copy without duplicate entries or stored zeros."""
    matrix = scipy.sparse.csr_array(matrix).astype(np.float64)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix


def label_equal_rows(X: Any, rows: Array) -> Array:
    """Labels that are equal just where rows are. Unlike hashes, they hold only within one call."""
    stride = X.shape[1] // _PREFIX_WIDTH
    if scipy.sparse.issparse(X):
        matrix = scipy.sparse.csr_array(X[rows] if len(rows) < X.shape[0] else X)
        if not matrix.has_canonical_format:
            return hash_rows(X, rows)
        # SciPy adds a row's terms in order, so equal rows give equal sums, which BLAS may not.
        labels = encode_values(matrix @ np.random.default_rng(0).random(X.shape[1]))
    elif stride < 4 or isinstance(X, Strips):
        return hash_rows(X, rows)
    else:
        labels = hash_rows(X, rows, slice(0, None, stride))
    _, inverse, counts = np.unique(labels, return_inverse=True, return_counts=True)
    collides = counts[inverse] > 1
    labels[collides] = hash_rows(X, rows[collides])
    return labels


def select_local_rows(rows: Array, span: slice) -> tuple[Array] | None:
    """The indices within a strip of some ascending rows, as arguments for ``Strips.run``."""
    local = rows[slice(*np.searchsorted(rows, (span.start, span.stop)))] - span.start
    return (local,) if len(local) else None


def _hash_row_strip(strip: Any, rows: Array) -> Harvest:
    return Harvest([hash_rows(strip, rows)])


def _hash_column_strip(strip: Any, first_column: int, rows: Array) -> Harvest:
    return Harvest(total=hash_rows(strip, rows, first_column=first_column))


def _hash_strips(X: Strips, rows: Array) -> Array:
    if X.easier_axis == ROWS:
        return np.concatenate(X.run(_hash_row_strip, lambda s: select_local_rows(rows, s)).parts)
    return X.run(_hash_column_strip, lambda span: (span.start,), [rows], COLUMNS).total
