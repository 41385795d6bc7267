"""Carrying an in-sample comparison over to new rows."""

import numpy as np
import scipy.linalg
from numpy.typing import ArrayLike

from ridgepath.estimators.checks import check_number
from ridgepath.theory.conditional import check_rows, require_room
from ridgepath.theory.problem import Problem


def covariance_gap(problem: Problem, X: ArrayLike, penalty: float = 0.0) -> float:
    """``Delta``: the norm of the sample covariance's error, whitened by ``Sigma + penalty I``.

    Every squared length under ``X'X / n + penalty I`` is within a factor of ``1 +- Delta`` of that
    under ``Sigma + penalty I``.
    """
    rows = check_rows(problem, X)
    mu = problem.expanded().eigenvalues
    penalised = mu + check_number(penalty, "penalty")
    if not penalised.all():
        raise ValueError("A problem with a zero eigenvalue needs a penalty above 0 here.")
    require_room(max(rows.shape), len(mu))
    whitened = rows / np.sqrt(len(rows) * penalised)
    gap = whitened.T @ whitened - np.diag(mu / penalised)
    return float(np.abs(scipy.linalg.eigvalsh(gap)).max())


def transfer_factor(problem: Problem, X: ArrayLike, penalty: float = 0.0) -> float:
    """``(1 + Delta) / (1 - Delta)``, and infinite if ``Delta >= 1``.

    An in-sample bound on a ratio of risks holds for the loss under ``Sigma + penalty I`` once it is
    multiplied by this.
    """
    gap = covariance_gap(problem, X, penalty)
    singular = penalty == 0 and np.shape(X)[0] < problem.n_features  # rounding may hide gap 1
    return np.inf if singular or gap >= 1 else (1 + gap) / (1 - gap)
