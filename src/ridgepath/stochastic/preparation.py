"""What a run takes from its training rows before the first step."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ridgepath.data.dense import rough_centre
from ridgepath.runtime.arrays import Array
from ridgepath.stochastic.conditioning import TrainingRows
from ridgepath.stochastic.ladders import (
    PLAIN_LADDER,
    Ladder,
    Options,
    choose_scales,
    get_bulk_limit,
)
from ridgepath.stochastic.rows import Rows, SparseRows

_HUGE = 100.0  # a squared norm of this many times any in the bulk makes a row huge
_TINY = 1e-150  # one over the square of much less is beyond float64


@dataclass(frozen=True, eq=False)
class Setup:
    """The steps see ``X - centre``, ``Y - y_centre`` and ``weights / mean_weight``.

    A *candidate* is one step size of one ladder. ``shift`` is None for dense rows.
    """

    options: Options
    ladders: list[Ladder]
    centre: Array
    y_centre: Array
    y_variance: float
    mean_weight: float
    shift: Array | None

    @property
    def steps(self) -> Array:
        """Each candidate's step size."""
        return np.concatenate([ladder.steps for ladder in self.ladders])

    @property
    def ladder_of(self) -> Array:
        """Each candidate's ladder."""
        return np.repeat(range(len(self.ladders)), [len(each.steps) for each in self.ladders])

    @property
    def centres(self) -> tuple[Array, Array]:
        return self.centre, self.y_centre

    def only(self, candidate: int) -> "Setup":
        ladder = self.ladders[self.ladder_of[candidate]]
        return replace(self, ladders=[ladder.with_steps(self.steps[[candidate]])])


@dataclass(frozen=True, eq=False)
class Fold:
    """A split of the rows, and the setup that its training rows give."""

    data: TrainingRows
    setup: Setup
    held_out: Array


def create_plain_ladders(data: TrainingRows) -> list[Ladder]:
    """A ladder without a preconditioner for each scaling of the columns."""
    steps = np.array(data.options.step_sizes or ())
    ladders = [Ladder(scale, steps) for scale in choose_scales(data.variance, data.options)]
    return ladders if len(steps) else [data.create_ladder(ladder) for ladder in ladders]


def prepare_fold(
    rows: Rows,
    Y: Array,
    weights: Array,
    held_out: Array,
    options: Options,
    create_ladders: Callable[[TrainingRows], list[Ladder]] = create_plain_ladders,
    groups: Array | None = None,
) -> Fold:
    """Set up a run on the rows of non-zero weight outside ``held_out``.

    With automatic step sizes, huge rows always train and count less towards the center. Otherwise
    one of them could decide the held-out error, or drag the center away from all other rows.
    ``groups`` has the same label for equal rows.
    """
    is_training = weights > 0
    is_training[held_out] = False
    mean_weight = float(weights[is_training].mean())
    robust = np.where(is_training, weights / mean_weight, 0.0)
    rows, centre, variance = _compute_moments(rows, robust, options.fit_intercept)
    if options.step_sizes is None:
        used = np.flatnonzero(weights)
        norms = PLAIN_LADDER.compute_norms(rows, used, centre)
        limit = _HUGE * get_bulk_limit(norms[is_training[used]])
        if limit and (huge := norms > limit).any():
            is_training[used[huge]] = True
            held_out = held_out[~is_training[held_out]]
            mean_weight = float(weights[is_training].mean())
            robust = np.where(is_training, weights / mean_weight, 0.0)
            robust[used[huge]] *= limit / norms[huge]
            rows, centre, variance = _compute_moments(rows, robust, options.fit_intercept)

    train = distinct = np.flatnonzero(is_training)
    y_centre, y_variance = _compute_target_moments(Y[train], robust[train], options.fit_intercept)
    if groups is not None:
        _, first, inverse = np.unique(groups[train], return_index=True, return_inverse=True)
        robust[train[first]] = np.bincount(inverse, robust[train])
        distinct = np.sort(train[first])
    relative = weights / mean_weight
    data = TrainingRows(rows, Y, train, distinct, relative, robust, centre, variance, options)
    shift = rows.shift if isinstance(rows, SparseRows) else None
    setup = Setup(options, create_ladders(data), centre, y_centre, y_variance, mean_weight, shift)
    return Fold(data, setup, held_out)


def _compute_moments(rows: Rows, weights: Array, fit_intercept: bool) -> tuple[Rows, Array, Array]:
    """The centre and the variances. An uncentred constant column counts with its square."""
    mean, variance = rows.moments(weights)
    if isinstance(rows, SparseRows) and (shifted := rows.without_offsets(weights, mean, variance)):
        mean, variance = shifted.moments(weights)
        rows = shifted if fit_intercept else rows
    if variance.max() < _TINY**2 and 0 < np.abs(mean).max() < _TINY:
        raise ValueError("The squares of X underflow. Rescale X.")
    if fit_intercept:
        return rows, mean, variance
    return rows, np.zeros_like(mean), np.where(variance > 0, variance, mean**2)


def _compute_target_moments(Y: Array, weights: Array, fit_intercept: bool) -> tuple[Array, float]:
    """The targets' centres, and their mean square about them."""
    shares, centre = weights / weights.sum(), np.zeros(Y.shape[1])
    with np.errstate(over="ignore", invalid="ignore"):
        if fit_intercept:
            centre = rough_centre(Y, weights)
            centre += np.einsum("i,it->t", shares, Y - centre)
        variance = float(np.einsum("i,it->t", shares, (Y - centre) ** 2).mean())
    if not np.isfinite(variance):
        raise ValueError("The squares of y overflow. Rescale y.")
    return centre, variance
