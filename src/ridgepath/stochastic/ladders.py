"""The candidates of a run: column scales, preconditioners and step sizes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ridgepath.runtime.arrays import Array
from ridgepath.stochastic.preconditioner import Preconditioner
from ridgepath.stochastic.rows import Rows

N_STEP_SIZES = 4
_STEP_RATIO = 4.0
_UNEVEN_VARIANCES = 10.0  # from this ratio between columns on, standardizing is worth a try
_BULK_QUANTILE = 0.95  # larger row norms are clipped when the step size is set


@dataclass(frozen=True)
class Options:
    """The user's description of the iteration. None leaves a choice to the data."""

    step_sizes: tuple[float, ...] | None
    schedule: str
    decay: float
    penalty: float
    fit_intercept: bool
    standardize: bool | None


@dataclass(frozen=True, eq=False)
class Ladder:
    """Step sizes to compare on columns multiplied by ``scale``, under one preconditioner.

    A run does not stop before its longest step has reached ``required_time``.
    """

    scale: Array | None
    steps: Array
    preconditioner: Preconditioner | None = None
    required_time: float = 0.0

    def with_steps(self, steps: Array) -> "Ladder":
        return replace(self, steps=steps)

    def hide_scales(self, is_rare: Array) -> "Ladder":
        """With one scale for all rare columns, since each one's own gives its entry."""
        if self.scale is None or not is_rare.any():
            return self
        shared_scale = np.exp2(np.floor(np.log2(self.scale[is_rare].min())))
        return replace(self, scale=np.where(is_rare, shared_scale, self.scale))

    def compute_norms(self, rows: Rows, indices: Array, centre: Array) -> Array:
        """The squared norms of ``rows[indices]`` as the steps see them."""
        if self.preconditioner is not None:
            return self.preconditioner.compute_norms(rows, indices, centre)
        return rows.norms(indices, centre, get_full_scale(self.scale, len(centre)) ** 2)


PLAIN_LADDER = Ladder(None, np.empty(0))


def get_full_scale(scale: Array | None, feature_count: int) -> Array:
    return np.ones(feature_count) if scale is None else scale


def compute_unit_scale(variance: Array) -> Array:
    return 1 / np.sqrt(np.where(variance > 0, variance, 1.0))


def compute_variance_ratio(variance: Array) -> float:
    """The largest variance over the smallest that is not zero."""
    with np.errstate(over="ignore"):
        return float(variance.max() / variance[variance > 0].min(initial=np.inf))


def choose_scales(variance: Array, options: Options, both: bool = False) -> list[Any]:
    """Each ladder's scale. ``both`` keeps a standardized ladder where the variances are even."""
    scale = compute_unit_scale(variance)
    if options.standardize is not None:
        return [scale if options.standardize else None]
    if options.step_sizes is not None or options.penalty:  # both are given in the units of X
        return [None]
    return [None, scale] if both or compute_variance_ratio(variance) > _UNEVEN_VARIANCES else [None]


def get_bulk_limit(norms: Array) -> float:
    positive = norms[norms > 0]
    return float(np.quantile(positive, _BULK_QUANTILE, method="lower")) if len(positive) else 0.0


def compute_typical_norm(norms: Array, weights: Array) -> float:
    """The mean of squared row norms, clipped so that a few huge rows do not decide it."""
    return float(np.average(np.minimum(norms, get_bulk_limit(norms)), weights=weights))


def create_steps(typical_norm: float, max_weight: float, options: Options) -> Array:
    """Step sizes down from one over the mean squared norm of a row.

    That is half the limit of stability for Gaussian rows. The shortest step never has to be capped
    on an ordinary row of the relative weight ``max_weight``.
    """
    longest = 1 / ((typical_norm + 2 * options.penalty) or 1.0)
    ratio = max(_STEP_RATIO, (_STEP_RATIO * max_weight) ** (1 / (N_STEP_SIZES - 1)))
    return longest / ratio ** np.arange(N_STEP_SIZES)
