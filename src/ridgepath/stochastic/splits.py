"""The rows that a fit holds out."""

import numpy as np

from ridgepath.runtime.arrays import Array

MIN_VALIDATION_ROWS = 200  # with fewer, the choice of a step size and a checkpoint is noisy


def create_validation_sets(
    weights: Array, groups: Array | None, fraction: float, seed: int, max_count: int
) -> list[Array]:
    """Disjoint sets of rows to hold out, each the share ``fraction`` of the groups.

    There are as many as make up ``MIN_VALIDATION_ROWS`` groups, and at most ``max_count``. Without
    ``groups`` each row is its own. Rows of zero weight are in no set.
    """
    used = np.flatnonzero(weights)
    if not fraction:
        return [used[:0]]
    if len(used) < 2:
        raise ValueError(
            "Holding out rows needs at least 2 samples of non-zero weight; got 1 sample. "
            "Set validation_fraction=0 to fit without validation."
        )
    labels = np.arange(len(used))
    if groups is not None and np.ptp(groups[used]):
        labels = np.unique(groups[used], return_inverse=True)[1]
    group_count = int(labels.max()) + 1
    size = min(max(round(fraction * group_count), 1), group_count - 1)
    count = min(max_count, group_count // size, -(-MIN_VALIDATION_ROWS // size))
    chosen = np.random.default_rng([seed, 1]).choice(group_count, count * size, replace=False)
    set_indices = np.full(group_count, -1)
    set_indices[chosen] = np.arange(count * size) // size
    return [used[set_indices[labels] == index] for index in range(count)]
