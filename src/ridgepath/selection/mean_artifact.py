"""Leave-one-out predictions of a model that is about the mean.

Leaving out a row moves the training mean away from that row's target. Where the features add next
to nothing, that is all the variation in the predictions, and their correlation with ``y`` is -1.
"""

import numpy as np

from ridgepath.data.dataset import Dataset
from ridgepath.runtime import memory
from ridgepath.runtime.arrays import EPS, Array, batches

_STANDARD_ERRORS = 2.0


def remove_mean_artifact(data: Dataset, predictions: Array, copies: Array | None) -> Array:
    """Put the mean of all rows in place of each training mean, for the targets that need it.

    Those are the targets whose ``predictions``, of shape (rows, targets), are negatively correlated
    with them beyond chance. The others stay exact.
    """
    if not data.fit_intercept:
        return predictions
    row_count, shares = len(data.rows), data.weights[data.rows] / data.weight
    firsts = np.arange(row_count) if copies is None else copies
    remaining = np.maximum(1 - np.bincount(firsts, shares)[firsts], EPS)[:, None]
    limit = min(_STANDARD_ERRORS / np.sqrt(row_count), 0.5)
    predictions = predictions.copy()
    for targets in batches(data.n_targets, memory.BATCH_BYTES / (8 * row_count)):
        y, own = data.centred_y(data.rows, targets, np.float64)[0], predictions[:, targets]
        centered = own - shares @ own
        scale = np.sqrt(shares @ centered**2) * np.sqrt(shares @ y**2)
        is_affected = shares @ (centered * y) < -limit * scale
        totals = np.zeros((row_count, np.count_nonzero(is_affected)))
        np.add.at(totals, firsts, shares[:, None] * y[:, is_affected])
        own[:, is_affected] += totals[firsts] / remaining
    return predictions
