"""The exact expected risk of one pass of SGD over Gaussian rows.

In the eigenbasis, the mean squared errors ``m_j`` of the coefficients form a closed system:

    m_j <- (1 - 2 eta mu_j + 2 eta^2 mu_j^2) m_j + eta^2 mu_j (sum_i mu_i m_i + noise_std^2)

Equal eigenvalues share one sum, so a step costs one operation for each distinct eigenvalue.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq

from ridgepath.data.kernels import kernel
from ridgepath.runtime import memory
from ridgepath.runtime.arrays import EPS, Array, batches
from ridgepath.theory import inputs
from ridgepath.theory.problem import Problem, check_problem
from ridgepath.theory.risk import Risk, shaped

_WORK_PER_CALL = 1e8  # Ctrl-C is only noticed between calls of the kernel


@kernel
def _advance(mu: Array, pull: Array, steps: Array, noise: float, state: Array, out: Array) -> None:
    """``state`` holds ``mu_j m_j`` for bias and variance, and ``out`` their sums from step 0."""
    for i, eta in enumerate(steps):
        from_bias, from_variance = eta * eta * out[0, i], eta * eta * (out[1, i] + noise)
        bias = variance = 0.0
        for j in range(len(mu)):
            kept = 1 - 2 * eta * mu[j] * (1 - eta * mu[j])
            state[0, j] = kept * state[0, j] + pull[j] * from_bias
            state[1, j] = kept * state[1, j] + pull[j] * from_variance
            bias += state[0, j]
            variance += state[1, j]
        out[0, i + 1], out[1, i + 1] = bias, variance


def sgd_risk(problem: Problem, step_sizes: ArrayLike, checkpoints: ArrayLike | None = None) -> Risk:
    """The expected out-of-sample risk of SGD's last iterate, with a fresh row at every step.

    The bias is the risk without noise, and the variance the risk without signal.

    Parameters
    ----------
    problem : Problem
    step_sizes : array-like of shape (steps,)
        One for each row, all below ``stability_limit(problem)``.
    checkpoints : int, array-like or None, default=None
        The numbers of steps after which to report the risk. None is after the last.

    Examples
    --------
    >>> problem = Problem([1.0, 0.5, 0.25], [1.0, -1.0, 0.5])
    >>> print(round(sgd_risk(problem, [0.2] * 10).total, 6))
    0.413165
    """
    steps = check_steps(problem, step_sizes)
    marks = check_checkpoints(checkpoints, len(steps))
    groups = problem.groups
    mu, unit = groups.values / groups.values[0], groups.values[0]
    state = np.stack([groups.signals, np.zeros(len(mu))])
    ends = np.unique(marks)
    found, risk, done = np.empty((2, len(ends))), state.sum(axis=1), 0
    for batch in batches(max(len(steps), 1), _WORK_PER_CALL / max(len(mu), 100)):
        out = np.empty((2, len(steps[batch]) + 1))
        out[:, 0] = risk
        _advance(mu, groups.counts * mu**2, unit * steps[batch], problem.noise_std**2, state, out)
        reached = int(np.searchsorted(ends, batch.stop, side="right"))
        found[:, done:reached] = out[:, ends[done:reached] - batch.start]
        risk, done = out[:, -1], reached
    return Risk(*(shaped(part[np.searchsorted(ends, marks.ravel())], marks) for part in found))


def stability_limit(problem: Problem) -> float:
    """The constant step of SGD from which the mean squared error grows without bound."""
    groups = check_problem(problem).groups
    shares = groups.values / problem.trace

    def excess(step: float) -> float:
        moves = step * shares
        return float(groups.counts @ (moves / (1 - moves))) - 2

    # The largest eigenvalue alone reaches 2 at a move of 2/3, and all together by a step of 2.
    return brentq(excess, 0.5, min(0.7 / shares[0], 2.1), xtol=EPS) / problem.trace


def require_steps(n_steps: int) -> None:
    memory.require(40.0 * n_steps, f"A schedule of {n_steps} steps", "Ask for fewer.")


def check_steps(problem: Problem, step_sizes: Any) -> Array:
    steps = np.atleast_1d(inputs.non_negative(step_sizes, "step_sizes", finite=True))
    if steps.ndim != 1:
        raise ValueError(f"step_sizes must have one dimension; got shape {steps.shape}.")
    limit = stability_limit(problem)
    if steps.max(initial=0.0) >= limit:
        raise ValueError(
            f"The step size {steps.max():g} is unstable: on this problem SGD diverges in mean "
            f"square unless its steps are below {limit:.6g}."
        )
    return steps


def check_checkpoints(checkpoints: Any, n_steps: int) -> Array:
    marks = inputs.numbers(n_steps if checkpoints is None else checkpoints, "checkpoints")
    valid = (marks >= 0) & (marks <= n_steps) & (marks == np.floor(marks))
    inputs.require_all(valid, marks, "checkpoints", f"whole numbers from 0 to {n_steps}")
    return marks.astype(np.intp)
