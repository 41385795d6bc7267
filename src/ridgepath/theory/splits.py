"""Where a level of regularisation splits a spectrum (Wu et al. 2025, arXiv:2509.17251).

The directions before the split are learnt, and those after it are not. The theory leaves the
``threshold`` of the split unspecified, above 1. A split never falls inside a run of equal
eigenvalues, so the groups suffice.
"""

from dataclasses import dataclass

import numpy as np

from ridgepath.estimators.checks import check_number
from ridgepath.theory import inputs
from ridgepath.theory.problem import Groups, Problem, check_problem


@dataclass(frozen=True)
class Dimensions:
    """The split for ridge and gradient descent, and the split for SGD, which ignores the tail.

    Attributes
    ----------
    critical_index : int
        ``k*``, the least ``i`` with ``level + sum_{j > i} mu_j / n >= threshold mu_{i+1}``.
    effective_regularization : float
        That left-hand side at ``k*``: the level, plus what the tail adds by itself.
    effective_dimension : float
        ``k* + sum_{j > k*} (mu_j / effective_regularization)^2``.
    bias : float
        The signal after ``k*``, plus the signal before it times
        ``(effective_regularization / mu_j)^2``.
    sgd_index : int
        The least ``i`` with ``level >= threshold mu_{i+1}``.
    sgd_dimension, first_order_dimension : float
        That index, plus the later ``mu_j / level``, squared and not squared.
    """

    critical_index: int
    effective_regularization: float
    effective_dimension: float
    bias: float
    sgd_index: int
    sgd_dimension: float
    first_order_dimension: float


def dimensions(
    problem: Problem, n_samples: int, level: float, threshold: float = 2.0
) -> Dimensions:
    """Split the spectrum at a ``level``: ridge's penalty, or one over an iteration's time."""
    groups, n = check_problem(problem).groups, inputs.count(n_samples, "n_samples")
    level = inputs.level(level, "level")
    if check_number(threshold, "threshold") <= 1:
        raise ValueError(f"threshold must be above 1; got {threshold!r}.")
    cuts = threshold * np.append(groups.values, 0.0)
    k, ko = int((level + groups.tails / n >= cuts).argmax()), int((level >= cuts).argmax())
    effective = level + float(groups.tails[k]) / n
    head = groups.signals[:k] @ (effective / groups.values[:k]) ** 2
    return Dimensions(
        int(groups.heads[k]),
        effective,
        _dimension(groups, k, effective, 2),
        float(head + groups.signals[k:].sum()),
        int(groups.heads[ko]),
        _dimension(groups, ko, level, 2),
        _dimension(groups, ko, level, 1),
    )


def _dimension(groups: Groups, k: int, level: float, power: int) -> float:
    return float(groups.heads[k] + groups.counts[k:] @ (groups.values[k:] / level) ** power)


def benign_overfitting_index(problem: Problem, n_samples: int, threshold: float = 2.0) -> int:
    """The critical index without regularisation. Interpolation is benign if it is far below n."""
    return dimensions(problem, n_samples, 0.0, threshold).critical_index


def spectrum_constant(problem: Problem) -> float:
    """The least ``C`` with ``sum_{mu_j < l} mu_j / l <= C #{mu_j >= l}`` for all ``l <= mu_1``.

    Where ``C`` stays bounded as problems grow, gradient descent matches SGD up to constants. Any
    finite spectrum has some ``C``, so it is the size that tells.
    """
    groups = check_problem(problem).groups
    return float((groups.tails[1:-1] / (groups.heads[1:-1] * groups.values[1:])).max(initial=0.0))
