"""Reduced draws, averages over designs, the deterministic equivalent and the comparison."""

import tracemalloc

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose
from textbook import Instance, assert_near, assert_same_mean

from ridgepath import theory
from ridgepath.theory.tridiagonal import eigenvalues_and_first_row


@pytest.mark.parametrize("n", [1, 2, 3, 40, 300])
def test_the_tridiagonal_solver_matches_lapack(n):
    rng = np.random.default_rng(n)
    d, e = rng.standard_normal(n), rng.standard_normal(n - 1) * (rng.random(n - 1) > 0.02)
    values, first = eigenvalues_and_first_row(d, e)
    expected, vectors = scipy.linalg.eigh_tridiagonal(d, e)
    assert_allclose(values, expected, 0, 1e-12)
    assert_allclose(first**2, vectors[0] ** 2, 0, 1e-11)


@pytest.mark.parametrize(
    "problem",
    [
        theory.sgd_beats_gd(4, noise_std=0.5),
        theory.Problem([1.0, 0.3], [2.0, 0.0], multiplicities=[1, 4]),
        theory.Problem([0.1, 1.0, 0.0, 0.5], [3.0, 1.0, 2.0, 1.0], multiplicities=[12, 2, 1, 5]),
    ],
    ids=["hard", "spike with the shortest tail", "groups"],
)
def test_reduced_draws_have_the_distribution_of_full_ones(problem):
    rng, full, reduced, real = np.random.default_rng(0), problem.expanded(), [], []
    for _ in range(600):
        design = theory.draw_design(problem, 4, rng)
        outside = design.risk("ridge", 5.0, penalty=0.1)
        inside = design.in_sample_risk("ridge", 5.0, penalty=0.1)
        prior = design.prior_risk("ridge", 1 / 0.3, 1.0)
        reduced.append([outside.bias, outside.variance, inside.bias, inside.variance, prior.bias])
        case = Instance(full.eigenvalues, full.coef, full.noise_std, *problem.sample(4, rng), 0.1)
        smoother = case.smoother("ridge", 5.0)
        real.append(
            [
                *case.linear_risk(smoother, np.diag(case.mu), case.beta),
                *case.linear_risk(smoother, case.H_lam, case.beta),
                (case.mu @ (np.eye(case.p) - smoother @ case.X) ** 2).sum(),
            ]
        )
    assert_same_mean(reduced, real)


def test_the_spike_shortcut_is_exact_for_the_matrix_it_stands_for():
    n, problem, rng = 12, theory.sgd_beats_gd(12), np.random.default_rng(5)
    (high, low), X = problem.eigenvalues, np.zeros((n, n + 1))
    X[0, 0] = np.sqrt(high * rng.chisquare(n))
    X[:, 1:] = np.diag(np.sqrt(low * rng.chisquare(n**2 - 1 - np.arange(n))))
    X[:, 1:] += np.diag(np.sqrt(low * rng.chisquare(n - 1 - np.arange(n - 1))), -1)
    columns = theory.Problem(problem.eigenvalues, problem.coef, multiplicities=[1, n])
    times = [1.0, 30.0, np.inf]
    expected = theory.conditional_risk(columns, X, "gf", times)
    found = theory.draw_design(problem, n, seed=5).risk("gf", times)
    assert_allclose([found.bias, found.variance], [expected.bias, expected.variance])


def test_a_towering_spike_is_drawn_accurately():
    """Its variance is that of fitting one coefficient, plus interpolating noise in the tail."""
    problem = theory.Problem([1e20, 1.0], [1e-10, 0.0], multiplicities=[1, 100])
    risk = theory.expected_risk(problem, 20, "gf", np.inf, n_draws=100)
    mild = theory.Problem([1e5, 1.0], [1e-5**0.5, 0.0], multiplicities=[1, 100])
    assert_same_mean(risk.draws, theory.expected_risk(mild, 20, "gf", np.inf, n_draws=100).draws)


def test_the_hard_problem_takes_no_matrix():
    n = 2000
    theory.draw_design(theory.sgd_beats_gd(5), 5)  # compiles
    tracemalloc.start()
    risk = theory.draw_design(theory.sgd_beats_gd(n), n, seed=0).risk("gf", np.inf)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50 * 8 * n
    assert_allclose(risk.bias, (1 + n**0.1) ** -2, rtol=0.15)


@pytest.mark.parametrize("method", ["gf", "cg"])
def test_least_squares_has_its_known_risk(method):
    risk = theory.expected_risk(theory.power_law(1, 2, 5, 2.0), 30, method, np.inf, n_draws=200)
    assert_near(risk, 0.0, 4 * 5 / (30 - 5 - 1))


def test_standard_errors_are_the_spread_between_seeds():
    problem = theory.isotropic(4)
    risks = [theory.expected_risk(problem, 12, "cg", 2.0, n_draws=8, seed=s) for s in range(60)]
    claimed = np.sqrt(np.mean([risk.standard_error**2 for risk in risks]))
    assert_allclose(np.std([risk.total for risk in risks]), claimed, rtol=0.3)


@pytest.mark.parametrize("problem", [theory.isotropic(200), theory.power_law(2, 2, 200)])
def test_the_deterministic_equivalent_is_within_two_percent_of_simulation(problem):
    simulated = theory.expected_risk(problem, 100, "ridge", [np.inf, 100, 1], n_draws=100)
    approximate = theory.ridge_equivalent(problem, 100, [0, 0.01, 1])
    for part in ("bias", "variance"):
        found, error = getattr(simulated, part), getattr(simulated, f"{part}_error")
        assert (np.abs(getattr(approximate, part) - found) <= 0.02 * found + 3 * error).all()


@pytest.mark.parametrize("seed", range(20))
def test_the_effective_penalty_solves_its_equation(seed):
    rng = np.random.default_rng(seed)
    mu, n = 10 ** rng.uniform(-8, 3, rng.integers(1, 40)), int(rng.integers(1, 40))
    lam = seed % 2 * 10 ** rng.uniform(-8, 3)
    kappa = theory.effective_penalty(theory.Problem(mu, mu), n, lam)
    assert_allclose(kappa, lam + kappa / n * (mu / (mu + kappa)).sum(), rtol=1e-12)
    assert lam <= kappa <= lam + mu.sum() / n
    assert (kappa > 0) == (lam > 0 or len(mu) > n)


def test_the_equivalent_at_its_ends():
    square = theory.ridge_equivalent(theory.isotropic(50), 50, [0, 1e-24, np.inf])
    assert_allclose(square.variance, [np.inf, 0.5e12, 0], rtol=1e-9)
    assert_allclose(square.bias, [0, 0.5e-12, 1], rtol=1e-9)
    assert_allclose(theory.ridge_equivalent(theory.isotropic(10), 50, 0).total, 0.25)


def test_compare_reports_the_risk_of_the_tuning_it_names():
    problem, n = theory.power_law(2, 3, 30), 25
    results = theory.compare(problem, n, n_draws=40, n_epochs=4)
    assert [*results] == ["ridge", "gf", "gd", "cg", "sgd", "replacement", "reshuffle"]
    assert results[results.best].risk.total == min(tuned.risk.total for tuned in results.values())
    assert all(name in repr(results) for name in results)
    for name, tuned in results.items():
        if tuned.schedule is None:
            again = theory.expected_risk(problem, n, name, tuned.time, n_draws=100, seed=1)
        else:
            schedule = {"constant": np.full, "staircase": theory.staircase}[tuned.schedule]
            steps = schedule(tuned.n_steps, tuned.step_size)
            assert_allclose(steps.sum(), tuned.time)
            again = theory.simulated_sgd_risk(problem, n, steps, name.replace("sgd", "one_pass"))
        error = np.hypot(again.standard_error, tuned.risk.standard_error)
        assert abs(again.total - tuned.risk.total) < 4 * error


def test_compare_finds_the_known_best_penalty_whatever_else_it_runs():
    alone = theory.compare(theory.isotropic(40), 80, ["ridge"])["ridge"]
    assert_allclose(alone.time, 80 / 40, rtol=0.15)
    together = theory.compare(theory.isotropic(40), 80, ["cg", "ridge"])["ridge"]
    assert together.risk.total == alone.risk.total


@pytest.mark.parametrize("schedule", ["constant", "staircase"])
def test_tuned_sgd_is_as_good_as_a_fine_grid(schedule):
    problem = theory.power_law(2, 4, 30)
    shape = np.ones(200) if schedule == "constant" else theory.staircase(200, 1.0)
    steps = theory.stability_limit(problem) * np.geomspace(1e-3, 0.99, 200)
    least = min(theory.sgd_risk(problem, step * shape).total for step in steps)
    assert_allclose(theory.tune_sgd(problem, 200, schedule).risk.total, least, rtol=2e-3)
