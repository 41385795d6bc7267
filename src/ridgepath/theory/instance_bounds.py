"""Bounds on the out-of-sample risk that hold up to unspecified constants (Wu et al. 2025).

They are orders of magnitude, never guarantees. They assume a signal no larger than the noise and
steps no larger than ``1 / trace``, both up to constants, and an unpenalised criterion for gradient
descent. They are stated for unit noise, so the variance is scaled by ``noise_std^2`` here.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from ridgepath.estimators.checks import check_number
from ridgepath.stochastic.schedules import stair_length, staircase
from ridgepath.theory import inputs
from ridgepath.theory.problem import Problem, check_problem
from ridgepath.theory.sgd import check_steps, require_steps
from ridgepath.theory.splits import dimensions

_RELATIONS = {"lower": "at least", "upper": "at most", "both": "about"}


@dataclass(frozen=True, repr=False)
class OrderOfMagnitude:
    """A formula that bounds a risk from below, from above or from both sides, up to a constant."""

    bias: float
    variance: float
    side: Literal["lower", "upper", "both"]

    @property
    def total(self) -> float:
        return self.bias + self.variance

    def __repr__(self) -> str:
        return (
            f"<{_RELATIONS[self.side]} {self.total:.3g}, up to a constant factor: "
            f"bias {self.bias:.3g}, variance {self.variance:.3g}>"
        )


def ridge_lower_bound(
    problem: Problem, n_samples: int, penalty: float, threshold: float = 2.0
) -> OrderOfMagnitude:
    """In mean (Tsigler and Bartlett 2023).

    It is an upper bound too, with high probability, only if the critical index is a small fraction
    of ``n_samples``.
    """
    split = dimensions(problem, n_samples, inputs.level(penalty, "penalty"), threshold)
    variance = min(split.effective_dimension / n_samples, 1.0)
    return OrderOfMagnitude(split.bias, problem.noise_std**2 * variance, "lower")


def gd_upper_bound(
    problem: Problem, n_samples: int, time: float, threshold: float = 2.0
) -> OrderOfMagnitude:
    """With high probability: ridge's formula at the penalty ``1 / time``, its variance uncapped."""
    split = dimensions(problem, n_samples, _level(time), threshold)
    variance = split.effective_dimension / n_samples
    return OrderOfMagnitude(split.bias, problem.noise_std**2 * variance, "upper")


def gd_lower_bound(
    problem: Problem, n_samples: int, time: float, threshold: float = 2.0
) -> OrderOfMagnitude:
    """In mean: the bias of interpolation, which no stopping time removes, and ridge's variance."""
    variance = ridge_lower_bound(problem, n_samples, _level(time), threshold).variance
    return OrderOfMagnitude(dimensions(problem, n_samples, 0.0, threshold).bias, variance, "lower")


def gd_early_bound(
    problem: Problem, n_samples: int, time: float, step_size: float, threshold: float = 2.0
) -> OrderOfMagnitude:
    """With high probability, for at most about ``n_samples`` steps: a bias that decays as SGD's."""
    split = dimensions(problem, n_samples, _level(time), threshold)
    step, groups = _check_gd_step(problem, step_size), problem.groups
    bias = groups.signals @ (1 - step * groups.values) ** (time / step)
    variance = split.sgd_dimension / n_samples + (split.first_order_dimension / n_samples) ** 2
    return OrderOfMagnitude(float(bias), problem.noise_std**2 * variance, "upper")


def sgd_bound(
    problem: Problem, n_samples: int, step_size: float, decay: float = 0.1, threshold: float = 2.0
) -> OrderOfMagnitude:
    """In mean, from both sides, for one pass with the staircase schedule (Wu et al. 2022)."""
    n, step = inputs.count(n_samples, "n_samples"), check_number(step_size, "step_size")
    if check_number(decay, "decay") >= 1:
        raise ValueError(f"decay must be below 1; got {decay!r}.")
    check_steps(problem, step)
    require_steps(n)
    groups, stair = problem.groups, stair_length(n)
    steps, repeats = np.unique(staircase(n, step, decay), return_counts=True)
    left = np.exp(2 * np.log1p(-np.outer(groups.values, steps)) @ repeats)
    variance = dimensions(problem, n, _level(step * stair), threshold).sgd_dimension / stair
    return OrderOfMagnitude(float(groups.signals @ left), problem.noise_std**2 * variance, "both")


def matching_time(
    problem: Problem, n_samples: int, penalty: float, step_size: float, threshold: float = 2.0
) -> float:
    """A time at which gradient descent is as good as ridge at ``penalty``, up to a constant.

    That is ``1 / penalty`` rounded to whole steps, or 0 if ridge's effective dimension exceeds
    ``n_samples``, since predicting zero then does as well.
    """
    lam, step = inputs.level(penalty, "penalty"), _check_gd_step(problem, step_size)
    if dimensions(problem, n_samples, lam, threshold).effective_dimension > n_samples:
        return 0.0
    return step * float(np.rint(_level(lam) / step))


def _level(time: float) -> float:
    return 1 / checked if (checked := inputs.level(time, "time")) else np.inf


def _check_gd_step(problem: Problem, step_size: float) -> float:
    step = check_number(step_size, "step_size", positive=True)
    largest = check_problem(problem).groups.values[0]
    if step * largest > 1:
        raise ValueError(
            f"step_size must be at most one over the largest eigenvalue, {1 / largest:.6g}, or "
            f"gradient descent overshoots; got {step:g}."
        )
    return step
