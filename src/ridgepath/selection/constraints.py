"""Linear constraints that the rows of wide ``X`` share with ``y``.

Centering, regressing out covariates and interpolating new rows all give a vector ``v`` with
``v'X = 0`` and ``v'y = 0``. The other rows then determine a held-out row and its target, so plain
validation would report no error at a small alpha, even on noise.
"""

from dataclasses import replace

import numpy as np

from ridgepath.bases.exact import ExactBasis
from ridgepath.data.dataset import Dataset
from ridgepath.data.hashing import label_equal_rows
from ridgepath.paths import Path
from ridgepath.runtime.arrays import batches

_GAP = 1e-7  # eigenvalues this far below the next are those of constraints on rounded data
_NEGLIGIBLE = 1e-4  # the energy in a constraint, relative to that in another direction
_MAX_TARGET_MEAN = 2.0  # in standard errors
_SAMPLED_TARGETS = 64


def can_interpolate(data: Dataset) -> bool:
    return data.n_features >= data.count - 1


def _sample_targets(data: Dataset) -> slice:
    return batches(data.n_targets, _SAMPLED_TARGETS)[0]


def is_precentered(data: Dataset) -> bool:
    """Whether ``X`` and ``y`` have mean zero, no intercept is fitted, and ``X`` is not tall.

    On tall data, the leak is only about ``2 / (rows - features)`` of the held-out error.
    """
    if data.fit_intercept or 2 * data.n_features < data.count:
        return False
    y, shares = data.y(data.rows, _sample_targets(data)), data.weights[data.rows] / data.weight
    if data.count * ((shares @ y) ** 2).sum() > _MAX_TARGET_MEAN**2 * (shares @ y**2).sum():
        return False
    mean = data.transposed_times(shares[:, None], data.rows)
    energy = data.count * data.weight * (mean**2).sum()
    return bool(energy < _NEGLIGIBLE * data.column_squares.sum())


def add_intercept(data: Dataset) -> Dataset:
    """The same problem, with each training set centered by its own mean."""
    weights = data.weights if data.weighted else None
    centered = Dataset(data.X, data.Y, weights, standardize=data.is_scaled)
    centered.count, centered.folds = data.count, data.folds
    return centered


def remove_intercept(path: Path) -> None:
    """Make a path on precentered data pass through the origin."""
    path.centre = np.zeros_like(path.centre)
    path.segments = [replace(s, y_means=np.zeros_like(s.y_means)) for s in path.segments]


def find_constraints(basis: ExactBasis) -> int | None:
    """None without constraints, and else how many of the smallest eigenvalues belong to them.

    Rows that merely repeat are no constraint. Nor is a rank below half the rows: there ``y`` is a
    noise-free function of a few factors, which new rows share.
    """
    data, values = basis.data, basis.spectrum.values
    free_count = len(data.rows) - data.fit_intercept
    if not can_interpolate(data) or not len(values):
        return None
    gaps = 1 + np.flatnonzero(values[:-1] < _GAP * values[1:])
    weak_count = int(gaps[2 * (len(values) - gaps) >= free_count].max(initial=0))
    rank = len(values) - weak_count
    if not rank < min(free_count, data.n_features) or 2 * rank < free_count:
        return None
    targets = _sample_targets(data)
    squares = data.target_squares(targets)
    fitted = np.square(basis.load(targets)[0][:, weak_count:], dtype=np.float64).sum(axis=1)
    unfitted = 1 - fitted[squares > 0] / squares[squares > 0]
    if not len(unfitted) or np.median(unfitted) > _NEGLIGIBLE * (free_count - rank) / rank:
        return None
    distinct_count = len(np.unique(label_equal_rows(data.X, data.rows)))
    return weak_count if rank < distinct_count - data.fit_intercept else None
