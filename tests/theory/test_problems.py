"""Ready-made problems, and what invalid input is told."""

import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

from ridgepath import TooLargeError, theory

SMALL = theory.Problem([1.0, 0.5], [1.0, 1.0])
X = np.array([[1.0, 0.0], [0.0, 1.0], [1.0, 1.0]])
HARD = theory.sgd_beats_gd(10**6)


def test_samples_have_the_problems_moments():
    problem = theory.Problem([0.25, 4.0], [2.0, -1.0], 0.5, multiplicities=[2, 1])
    rows, y = problem.sample(40_000, seed=0)
    assert_allclose(np.cov(rows.T), np.diag([0.25, 0.25, 4]), rtol=0.03, atol=0.02)
    assert_allclose((y - rows @ [2, 0, -1]).std(), 0.5, rtol=0.02)
    assert (problem.trace, problem.signal) == (4.5, 5.0)
    assert_allclose(problem.sample(3, seed=1)[1], problem.sample(3, seed=1)[1])


def test_the_catalogue():
    j = np.arange(1.0, 6)
    for problem, values in [
        (theory.power_law(2, 3, 5), j**-2),
        (theory.exponential(3, 3, 5), 3**-j),
        (theory.slow_decay(2, 3, 5), 1 / ((j + 1) * np.log(j + 1) ** 2)),
    ]:
        assert_allclose([problem.eigenvalues, problem.groups.signals], [values, j**-3])
    assert_allclose(theory.spiked(5, 2, 9.0).expanded().eigenvalues, [9, 9, 1, 1, 1])
    assert_allclose([theory.spiked(5, 2, 9.0).signal, theory.isotropic(10**9).signal], [4.2, 1])
    assert_allclose([HARD.n_features, HARD.signal], [1e12, 1])


def test_pooling_a_tail_keeps_trace_signal_and_risk():
    full, pooled = theory.power_law(2, 1.5, 50_000), theory.power_law(2, 1.5, 50_000, n_exact=30)
    assert len(pooled.eigenvalues) <= 130
    assert_allclose(
        [pooled.n_features, pooled.trace, pooled.signal], [5e4, full.trace, full.signal]
    )
    risks = [theory.ridge_equivalent(problem, 1000, 1e-5).total for problem in (full, pooled)]
    assert_allclose(*risks, rtol=1e-3)


def test_a_problem_does_not_change_with_the_callers_arrays():
    values = np.array([1.0, 2.0])
    problem = theory.Problem(values, values)
    values[0] = 5
    assert problem.trace == 3


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: theory.Problem([1, -2], [1, 1]), r"non-negative; eigenvalues\[1\] is -2"),
        (lambda: theory.Problem([1, 2], [1]), "same length; got 2 and 1"),
        (lambda: theory.Problem([], []), "a positive one"),
        (lambda: theory.Problem([1, np.nan], [1, 1]), "finite"),
        (lambda: theory.Problem([1j], [1]), "real numbers"),
        (lambda: theory.Problem([[1]], [1]), "one dimension"),
        (lambda: theory.Problem([1], [1], -1), "noise_std"),
        (lambda: theory.Problem([1], [1e200]), "overflow"),
        (lambda: theory.Problem([1], [1], multiplicities=[1.5]), "whole numbers"),
        (lambda: theory.power_law(1, 2, 1000, n_exact=10), "a > 1"),
        (lambda: theory.exponential(2, 2, 5000), "fewer features"),
        (lambda: theory.spiked(5, 5), "below n_features"),
        (lambda: theory.sgd_beats_gd(10, 50), "n_features must be a whole number from 100"),
        (lambda: theory.sgd_risk(SMALL, [0.1, 3.0]), "step size 3 is unstable.*below 0.6"),
        (lambda: theory.sgd_risk(SMALL, [0.1, -0.1]), r"step_sizes\[1\]"),
        (lambda: theory.sgd_risk(SMALL, [0.1], [2]), "from 0 to 1"),
        (lambda: theory.simulated_sgd_risk(SMALL, 3, [0.1] * 4, "one_pass"), "3 rows"),
        (lambda: theory.simulated_sgd_risk(SMALL, 100 * X, [0.5] * 300), "diverged"),
        (lambda: theory.conditional_risk(SMALL, X, "gd", 1, step_size=9), "diverges"),
        (lambda: theory.conditional_risk(SMALL, X, "gf", 1, step_size=0.1), "for the method 'gd'"),
        (lambda: theory.conditional_risk(SMALL, X, "lasso", 1), "method must be one of"),
        (lambda: theory.conditional_risk(SMALL, X, "gf", [1, -1]), r"time\[1\] is -1"),
        (lambda: theory.conditional_risk(SMALL, X, "gf", np.nan), "time must be 0 or more"),
        (lambda: theory.conditional_risk(SMALL, X.T, "gf", 1), r"2 columns; got shape \(2, 3\)"),
        (lambda: theory.conditional_risk(SMALL, X * np.nan, "gf", 1), r"X\[0, 0\] is nan"),
        (lambda: theory.conditional_risk(SMALL, scipy.sparse.csr_array(X), "gf", 1), "dense"),
        (lambda: theory.conditional_risk(SMALL, X, "cg", 1, n_draws=1), "n_draws"),
        (lambda: theory.in_sample_risk(SMALL, X, "gf", 1, target=[1, 2, 3]), "length 2"),
        (lambda: theory.draw_design(SMALL, 3).in_sample_risk("gf", 1, target=[1, 2]), "factorise"),
        (lambda: theory.draw_design(HARD, 10**6), "at most 200000"),
        (lambda: theory.factorise(SMALL, X).prior_risk("cg", 1, 1), "exact for"),
        (lambda: theory.analyse_cg(SMALL, X, [1, 2]), "y must have length 3"),
        (lambda: theory.analyse_cg(SMALL, X, [1, 2, 3], 1).discrepancy_step(), "penalty 0"),
        (lambda: theory.compare(SMALL, 5, ["adam"]), "Each method must be one of"),
        (lambda: theory.compare(SMALL, 1000, n_epochs=1000, n_draws=10**4), "limited to 1e"),
        (lambda: theory.compare(SMALL, 2.5), "n_samples must be a whole number"),
        (lambda: theory.dimensions(SMALL, 5, 0.1, threshold=1), "above 1"),
        (lambda: theory.gd_early_bound(SMALL, 5, 1, 2.0), "overshoots"),
        (lambda: theory.power_law_rates(1, 2), "a > 1"),
        (lambda: theory.covariance_gap(theory.Problem([1, 0], [1, 1]), X), "zero eigenvalue"),
    ],
)
def test_invalid_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(
    "call",
    [
        lambda: HARD.sample(100),
        lambda: theory.power_law(2, 2, 10**14),
        lambda: theory.draw_design(theory.isotropic(10**9), 10**7),
        lambda: theory.compare(HARD, 10**6, ["reshuffle"]),
        lambda: theory.compare(SMALL, 100, ["reshuffle"], n_epochs=10**12),
        lambda: theory.tune_sgd(SMALL, 10**14),
    ],
)
def test_what_cannot_fit_is_refused(call):
    with pytest.raises(TooLargeError, match="GiB"):
        call()


def test_problems_and_designs_are_not_mistaken_for_each_other():
    for needs_design in (theory.comparison_constant, theory.uniform_constant, theory.draw_cg):
        with pytest.raises(TypeError, match="factorise or draw_design; got Problem"):
            needs_design(SMALL, 1.0)
    with pytest.raises(TypeError, match="Problem; got Design"):
        theory.conditional_risk(theory.factorise(SMALL, X), X, "gf", 1.0)


def test_theory_loads_on_first_use():
    script = "import ridgepath, sys; assert 'numpy' not in sys.modules; ridgepath.theory.Problem"
    subprocess.run([sys.executable, "-c", script], check=True)
