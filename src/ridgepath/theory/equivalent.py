"""The deterministic equivalent of ridge's expected risk: no matrix, no simulation."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq

from ridgepath.theory import inputs
from ridgepath.theory.problem import Groups, Problem, check_problem
from ridgepath.theory.risk import Risk, shaped


def effective_penalty(problem: Problem, n_samples: int, penalty: float) -> float:
    """The largest root ``kappa`` of ``kappa - penalty = (kappa / n) sum mu / (mu + kappa)``.

    Ridge on ``n`` rows shrinks as ridge on infinitely many would at the penalty ``kappa``.
    """
    groups, n = check_problem(problem).groups, inputs.count(n_samples, "n_samples")
    lam, spare = inputs.level(penalty, "penalty"), groups.heads[-1] - n
    if lam == np.inf or (lam == 0 and spare <= 0):
        return lam

    def excess(log_kappa: float) -> float:
        # Eigenvalues above kappa count as 1 less a remainder, so nothing cancels near rank n.
        kappa, mu = np.exp(log_kappa), groups.values
        above = mu > kappa
        remainders = groups.counts @ (np.where(above, kappa, -mu) / (mu + kappa))
        return float((n - groups.counts[above].sum() + remainders) / n - lam / kappa)

    low, high = max(lam, groups.values[-1] * spare / n), lam + problem.trace / n
    return float(np.exp(brentq(excess, np.log(low) - 1, np.log(high) + 1, xtol=1e-14)))


def ridge_equivalent(problem: Problem, n_samples: int, penalty: ArrayLike) -> Risk:
    """An approximation to the expected out-of-sample risk of ridge, at each penalty.

    The penalty is ``1 / time``. At penalty 0 with as many rows as the covariance has rank, the
    variance is infinite, as is the true one.
    """
    groups, n = check_problem(problem).groups, inputs.count(n_samples, "n_samples")
    penalties = inputs.non_negative(penalty, "penalty")
    terms = [
        _terms(groups, n, lam, effective_penalty(problem, n, lam)) for lam in penalties.ravel()
    ]
    bias, inflation = np.reshape(terms, (-1, 2)).T
    variance = problem.noise_std**2 * inflation if problem.noise_std else np.zeros_like(bias)
    return Risk(shaped(bias, penalties), shaped(variance, penalties))


def _terms(groups: Groups, n: int, lam: float, kappa: float) -> tuple[float, float]:
    """The bias, and the variance at unit noise."""
    rank = groups.heads[-1]
    if kappa == 0:
        return 0.0, rank / (n - rank) if rank < n else np.inf
    if kappa == np.inf:
        return groups.signals.sum(), 0.0
    fitted, left = groups.values / (groups.values + kappa), kappa / (groups.values + kappa)
    slack = lam / kappa + groups.counts @ (fitted * left) / n  # 1 - df2 / n, without cancellation
    return float(groups.signals @ left**2 / slack), float(groups.counts @ fitted**2 / (n * slack))
