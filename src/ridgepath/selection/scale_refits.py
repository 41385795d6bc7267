"""The rows that leave-one-out must refit under ``standardize``.

The closed form keeps the scales of all rows, so it shrinks the columns in which the left-out row is
extreme. A row with the share ``s`` of a column's variance changes that column's penalty by about
``s``, and the change in its prediction is at most of that order.
"""

import numpy as np

from ridgepath.data.dataset import Dataset
from ridgepath.data.sparse import Sparse
from ridgepath.data.storage import Storage
from ridgepath.data.strips import Harvest
from ridgepath.runtime.arrays import Array
from ridgepath.selection.cost import Costs

_MAX_TYPICAL_SHARE = 0.02  # root mean square over the columns, weighted by the row's squares
_MAX_SHARE = 0.5  # in any one column
_CALL_SECONDS = 7e-4


def estimate_refit_seconds(data: Dataset) -> float:
    """The nominal time of a fit without one row."""
    costs = Costs(data, as_resident=True)
    return _CALL_SECONDS + costs.exact(0) - (0.0 if data.is_wide else costs.gram)


def select_refit_rows(data: Dataset, budget: float) -> Array:
    """Positions in ``data.rows``: all if ``budget`` seconds suffice, else the influential ones."""
    if len(data.rows) * estimate_refit_seconds(data) <= budget:
        return np.arange(len(data.rows))
    assert data.scale is not None
    features = data.centered_features
    shared = [features.moments(data.weights)[0], data.scale * data.is_scaled]
    second, sixth = np.hstack(features.over_rows(_sum_powers, [], shared).parts)[:, data.rows]
    shares = data.weights[data.rows] / data.weight
    typical = shares * np.sqrt(np.maximum(sixth / np.maximum(second, 1e-300), 1.0))
    return np.flatnonzero((typical > _MAX_TYPICAL_SHARE) | (shares * np.cbrt(sixth) > _MAX_SHARE))


def _sum_powers(strip: Storage, mean: Array, scale: Array) -> Harvest:
    """For each row, the sums of the second and sixth powers of its standardized entries."""

    def compute_powers(values: Array) -> Array:
        squares = np.minimum(np.abs(values), 1e40) ** 2
        return np.stack([squares, squares * squares * squares])

    if not isinstance(strip, Sparse):
        blocks = map(strip.block, strip.pieces(strip.shape[0], 1))
        return Harvest([compute_powers((block - mean) * scale).sum(axis=2) for block in blocks])
    matrix, at_zero = strip.matrix, compute_powers(mean * scale)
    columns = matrix.indices
    changes = compute_powers((matrix.data - mean[columns]) * scale[columns]) - at_zero[:, columns]
    owners = np.repeat(np.arange(strip.shape[0]), np.diff(matrix.indptr))
    sums = np.array([np.bincount(owners, change, strip.shape[0]) for change in changes])
    return Harvest([sums + at_zero.sum(axis=1, keepdims=True)])
