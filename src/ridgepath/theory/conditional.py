"""Risks for a matrix ``X`` that the caller supplies."""

from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike

from ridgepath.bases.exact import ExactBasis, Factoriser
from ridgepath.data.dataset import Dataset
from ridgepath.runtime import memory
from ridgepath.runtime.arrays import Array
from ridgepath.theory import inputs
from ridgepath.theory.design import Design, Target, split
from ridgepath.theory.inputs import Seed
from ridgepath.theory.losses import Loss, squared
from ridgepath.theory.problem import Problem, check_problem
from ridgepath.theory.risk import Risk


def conditional_risk(
    problem: Problem,
    X: ArrayLike,
    method: str,
    time: ArrayLike,
    *,
    penalty: float = 0.0,
    step_size: float | None = None,
    n_draws: int = 100,
    seed: Seed = 0,
) -> Risk:
    """The excess squared error on a new row, averaged over the noise in ``y``, given ``X``.

    Parameters
    ----------
    problem : Problem
    X : array-like of shape (rows, features)
        In the problem's eigenbasis. It is not centred, and there is no intercept.
    method : {"ridge", "gf", "gd", "cg"}
    time : float or array-like
        As for ``regularization_path``: ridge at time ``t`` has the penalty ``penalty + 1 / t``.
    penalty : float, default=0.0
    step_size : float or None, default=None
        For "gd" only. None is one over the largest eigenvalue of the criterion's Hessian.
    n_draws : int, default=100
    seed : int, Generator or None, default=0
        For "cg" only, whose risk is estimated from ``n_draws`` pairs of independent runs. Its
        bias is then an unbiased estimate, which can fall below zero.

    Examples
    --------
    >>> risk = conditional_risk(Problem([1.0], [2.0]), [[1.0], [-1.0]], "ridge", 1.0)
    >>> print(round(risk.bias, 6), round(risk.variance, 6))
    1.0 0.125
    """
    return factorise(problem, X).risk(
        method, time, penalty=penalty, step_size=step_size, n_draws=n_draws, seed=seed
    )


def in_sample_risk(
    problem: Problem,
    X: ArrayLike,
    method: str,
    time: ArrayLike,
    *,
    penalty: float = 0.0,
    target: Target = None,
    step_size: float | None = None,
    n_draws: int = 100,
    seed: Seed = 0,
) -> Risk:
    """The mean of ``|X (b - target)|^2 / n + penalty |b - target|^2`` over the noise in ``y``.

    ``target`` is a vector, None for the true coefficients, or a number ``l`` for the ridge solution
    at penalty ``l`` without noise. The other parameters are those of ``conditional_risk``.
    """
    return factorise(problem, X).in_sample_risk(
        method,
        time,
        penalty=penalty,
        target=target,
        step_size=step_size,
        n_draws=n_draws,
        seed=seed,
    )


def factorise(problem: Problem, X: ArrayLike) -> Design:
    """Factorise ``X`` once, for any number of methods, penalties and targets."""
    return design_from(problem, basis_of(check_rows(problem, X)))


def check_rows(problem: Problem, X: Any) -> Array:
    if scipy.sparse.issparse(X):
        raise ValueError("X must be dense here; pass X.toarray().")
    rows = X if type(X) is np.ndarray and X.dtype == np.float64 else inputs.numbers(X, "X")
    p = check_problem(problem).n_features
    if rows.ndim != 2 or rows.shape[1] != p or not len(rows):
        raise ValueError(
            f"X must have at least one row and the problem's {p} columns; got shape {rows.shape}."
        )
    inputs.require_all(np.isfinite(rows), rows, "X", "finite")
    return rows


def require_room(n_rows: int, n_columns: int) -> None:
    side = min(n_rows, n_columns)
    memory.require(
        8.0 * (2 * n_rows * n_columns + 3 * side * n_columns + 6 * side**2),
        f"Factorising {n_rows} rows of {n_columns} columns",
        "sgd_risk and ridge_equivalent need no matrix.",
    )


def basis_of(X: Array) -> ExactBasis:
    require_room(*X.shape)
    data = Dataset(X, np.zeros((len(X), 1)), fit_intercept=False)
    return Factoriser(data, [data.whole], 0.0).basis(data.whole)


def design_from(problem: Problem, basis: ExactBasis) -> Design:
    full = problem.expanded()
    directions = basis.coefficients(None)
    right = directions * np.sqrt(basis.spectrum.values)
    root = np.sqrt(full.eigenvalues)
    images = root[:, None] * directions
    loss = Loss(lambda fits: fits @ images.T, root * full.coef, squared(images.T))
    return Design(problem, basis.spectrum, *split(full.coef, right), loss, right)
