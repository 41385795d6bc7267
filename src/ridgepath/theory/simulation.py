"""Expected risks by Monte Carlo: over designs, and for SGD that reuses its rows."""

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ridgepath.estimators.checks import check_option, make_filter
from ridgepath.filters import Filter, LinearFilter
from ridgepath.runtime.arrays import Array
from ridgepath.stochastic import row_order, sgd_iterates
from ridgepath.stochastic.sampling import SAMPLINGS
from ridgepath.theory import inputs
from ridgepath.theory.conditional import check_rows
from ridgepath.theory.design import Design
from ridgepath.theory.draws import draw_design, draw_rows
from ridgepath.theory.inputs import Seed
from ridgepath.theory.problem import Problem
from ridgepath.theory.risk import Risk, averaged
from ridgepath.theory.sgd import check_checkpoints, check_steps

NOISE_DRAWS = 4  # for each design, where the noise is simulated: it varies more than designs do


def streams(seed: Seed, n_draws: int) -> list[np.random.Generator]:
    """A generator for each draw, so that one seed gives the same designs to every method."""
    return np.random.default_rng(seed).spawn(inputs.count(n_draws, "n_draws", least=2))


def expected_risk(
    problem: Problem,
    n_samples: int,
    method: str,
    time: ArrayLike,
    *,
    penalty: float = 0.0,
    step_size: float | None = None,
    n_draws: int = 30,
    seed: Seed = 0,
) -> Risk:
    """``conditional_risk``, averaged over ``n_draws`` random designs of ``n_samples`` rows."""
    chosen = make_filter(method, penalty, step_size)
    times = inputs.non_negative(time, "time")
    terms = [
        filter_terms(draw_design(problem, n_samples, rng), chosen, times, rng)
        for rng in streams(seed, n_draws)
    ]
    return averaged(terms, times)


def filter_terms(design: Design, method: Filter, times: Array, rng: np.random.Generator) -> Array:
    """One design's estimate of bias and variance."""
    repeats = range(1 if isinstance(method, LinearFilter) else NOISE_DRAWS)
    return np.mean(
        [design.terms(method, design.out_of_sample, times, rng) for _ in repeats], axis=0
    )


def simulated_sgd_risk(
    problem: Problem,
    rows: Any,
    step_sizes: ArrayLike,
    sampling: str = "reshuffle",
    *,
    checkpoints: ArrayLike | None = None,
    n_draws: int = 100,
    seed: Seed = 0,
) -> Risk:
    """The out-of-sample risk of SGD on a finite sample, which it may visit many times.

    Parameters
    ----------
    problem : Problem
    rows : int or array-like of shape (rows, features)
        A number of rows, drawn afresh each time, or a matrix ``X`` to condition on.
    step_sizes, checkpoints
        As for ``sgd_risk``, whose meaning of bias and variance also holds here.
    sampling : {"reshuffle", "replacement", "one_pass"}, default="reshuffle"
        Epochs that visit each row once, rows drawn independently, or a single epoch.
    n_draws : int, default=100
    seed : int, Generator or None, default=0
    """
    check_option(sampling, "sampling", SAMPLINGS)
    steps = check_steps(problem, step_sizes)
    marks = check_checkpoints(checkpoints, len(steps))
    given = None if isinstance(rows, Real) else (problem.expanded(), check_rows(problem, rows))
    terms = []
    for rng in streams(seed, n_draws):
        columns, X = given or draw_rows(problem, inputs.count(rows, "rows"), rng)
        terms.append(sgd_terms(columns, X, sampling, steps, marks.ravel(), rng))
        if not (terms[-1] < 1e150).all():
            raise ValueError(
                f"SGD diverged on these {len(X)} rows, for which the step size {steps.max():g} is "
                "unstable. Use smaller steps."
            )
    return averaged(terms, marks)


def sgd_terms(
    problem: Problem, X: Array, sampling: str, steps: Array, marks: Array, rng: np.random.Generator
) -> Array:
    """One estimate of bias and variance. SGD is linear in ``y``, so signal and noise run apart."""
    noises = problem.noise_std * rng.standard_normal((NOISE_DRAWS, len(X)))
    order = row_order(sampling, len(X), len(steps), rng)
    errors = [
        sgd_iterates(X, X @ problem.coef, order, steps, marks) - problem.coef,
        *(sgd_iterates(X, noise, order, steps, marks) for noise in noises),
    ]
    with np.errstate(over="ignore", invalid="ignore"):
        losses = np.square(errors) @ problem.eigenvalues
        return np.stack([losses[0], losses[1:].mean(axis=0)])
