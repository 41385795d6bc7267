"""Risks given X, against dense matrix formulas."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from textbook import assert_near, assert_same_mean, instance, power

from ridgepath import regularization_path, theory

SEEDS = range(12)
TIMES = np.geomspace(1e-3, 1e4, 120)


@pytest.mark.parametrize("method", ["ridge", "gf", "gd"])
@pytest.mark.parametrize("seed", SEEDS)
def test_risks_match_the_smoother_matrix(seed, method):
    case = instance(seed)
    step = (0.5, 1.8)[seed % 3 == 0] / np.linalg.eigvalsh(case.H_lam)[-1]
    times, vector = step * np.array([1, 4, 25]), np.random.default_rng(seed).normal(size=case.p)
    options = {"penalty": case.lam, "step_size": step if method == "gd" else None}
    smoothers = [case.smoother(method, time, step) for time in times]

    def check(risk, metric, target):
        expected = [case.linear_risk(smoother, metric, target) for smoother in smoothers]
        assert_allclose(np.transpose([risk.bias, risk.variance]), expected, 1e-8, 1e-14)

    arguments = (case.problem, case.X, method, times)
    check(theory.conditional_risk(*arguments, **options), np.diag(case.mu), case.beta)
    for target, gamma in [(None, case.beta), (0.3, case.noise_free_ridge(0.3)), (vector, vector)]:
        check(theory.in_sample_risk(*arguments, target=target, **options), case.H_lam, gamma)


@pytest.mark.parametrize("method", ["ridge", "gf", "gd", "cg"])
@pytest.mark.parametrize("seed", range(4))
def test_every_path_runs_from_zero_to_the_minimiser(seed, method):
    case = instance(seed)
    risk = case.design.risk(method, [0, np.inf], penalty=case.lam, n_draws=400)
    end = case.linear_risk(power(case.H_lam, -1) @ case.X.T / case.n, np.diag(case.mu), case.beta)
    assert_near(risk, [case.problem.signal, end[0]], [0, end[1]])


def test_results_take_the_shape_of_the_times():
    case = instance(0)
    for method in ("gf", "cg"):
        grid = case.design.risk(method, np.arange(6.0).reshape(2, 3), n_draws=3)
        one = case.design.risk(method, 5.0, n_draws=3)
        assert grid.total.shape == (2, 3)
        assert isinstance(one.total, float)
        assert_allclose(
            [grid[1, 2].total, grid[1, 2].standard_error], [one.total, one.standard_error]
        )
        assert case.design.risk(method, [], n_draws=3).total.shape == (0,)


def test_degenerate_designs():
    problem = theory.Problem([2.0, 1.0, 0.0], [1.0, 3.0, 5.0])
    for method in ("ridge", "gf", "gd", "cg"):
        assert theory.conditional_risk(problem, np.zeros((4, 3)), method, 1.0).total == 11
    twins = theory.conditional_risk(problem, [[1, 1, 0], [1, 1, 0]], "gf", np.inf)
    assert_allclose([twins.bias, twins.variance], [2 * 1 + 1 * 1, 3 / 8])


@pytest.mark.parametrize("n", [20, 80])
def test_a_graded_spectrum_keeps_its_small_directions(n):
    """Scaling the columns does not change the risk of least squares on the columns it can see."""
    problem, white = theory.exponential(10, 2, 18), theory.Problem(np.ones(18), np.zeros(18))
    rows = white.sample(n, seed=0)[0]
    risk = theory.conditional_risk(problem, rows * np.sqrt(problem.eigenvalues), "gf", np.inf)
    assert_allclose(risk.variance, np.trace(np.linalg.inv(rows.T @ rows)), rtol=1e-9)
    assert risk.bias < 1e-18


def test_the_risk_of_cg_matches_refits_through_the_library():
    case, rng, times = instance(3), np.random.default_rng(0), [0.3, 1.0, 3.0]
    targets = (case.X @ case.beta)[:, None] + case.sigma * rng.standard_normal((case.n, 1500))
    path = regularization_path(case.X, targets, "cg", penalty=case.lam, fit_intercept=False)
    errors = path.coef(times) - case.beta
    risk = case.design.risk("cg", times, penalty=case.lam, n_draws=700)
    assert_same_mean(risk.draws, (errors**2 @ case.mu).T)
    assert_allclose(risk.variance, errors.var(axis=1) @ case.mu, rtol=0.15)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_loss_against_noise_free_ridge_is_twice_the_excess_criterion(seed):
    case = instance(seed)
    case.y = case.X @ case.beta  # the noise only adds a constant to the mean criterion
    ridge, b = case.noise_free_ridge(case.lam), case.smoother("gf", 0.7) @ case.y
    loss = case.design.in_sample_risk("gf", 0.7, penalty=case.lam, target=case.lam).bias
    constant = case.beta @ case.H @ case.beta - ridge @ case.H_lam @ ridge
    assert_allclose(2 * case.criterion(b), loss + constant)
    assert_allclose(2 * (case.criterion(b) - case.criterion(ridge)), loss)


def test_scalar_inequalities_between_flow_and_ridge():
    v = np.geomspace(1e-6, 1e6, 10**5)
    fitted = -np.expm1(-v)
    assert (np.exp(-v) <= 1 / (1 + v)).all()
    assert (fitted <= np.sqrt(theory.path_constant()) * v / (1 + v)).all()
    assert (np.exp(-2 * v) + fitted**2 / v <= theory.optimum_constant() / (1 + v)).all()
    assert (np.minimum(2 * v, 1) <= fitted / (1 - np.exp(-0.5))).all()


@pytest.mark.parametrize("seed", SEEDS)
def test_flow_and_descent_stay_within_their_constants_of_ridge(seed):
    case = instance(seed, largest=30)
    step, counts = 1 / np.linalg.eigvalsh(case.H_lam)[-1], [1, 2, 10, 100]
    for target in (None, 0.0, case.lam / 2, case.lam):

        def risk(method, times, target=target):
            return case.design.in_sample_risk(method, times, penalty=case.lam, target=target).total

        assert (risk("gf", TIMES) <= theory.path_constant() * risk("ridge", TIMES)).all()
        ratios = risk("gd", step * np.array(counts)) / risk("ridge", step * np.array(counts))
        assert (ratios <= [theory.path_constant(k) for k in counts]).all()


@pytest.mark.parametrize("seed", SEEDS)
def test_under_an_isotropic_prior_ridge_is_best_and_flow_close(seed):
    case, r = instance(seed, lam=0.0), 0.1 + seed / 4
    flow, ridge, descent = (
        case.design.prior_risk(m, TIMES, r).total for m in ("gf", "ridge", "gd")
    )
    best_time = case.n * r**2 / case.sigma**2
    best = case.design.prior_risk("ridge", best_time, r).total
    assert (flow <= theory.path_constant() * ridge).all()
    assert best <= min(flow.min(), ridge.min(), descent.min())
    assert case.design.prior_risk("gf", best_time, r).total <= theory.optimum_constant() * best
    missed = np.eye(case.p) - case.smoother("gf", 2.0) @ case.X
    assert_allclose(case.design.prior_risk("gf", 2.0, r).bias, r**2 * (case.mu @ missed**2).sum())


@pytest.mark.parametrize("seed", SEEDS)
def test_the_covariance_gap_is_the_tightest_sandwich(seed):
    case = instance(seed)
    whiten = np.diag((case.mu + case.lam) ** -0.5)
    ratios = np.linalg.eigvalsh(whiten @ case.H_lam @ whiten)
    assert_allclose(theory.covariance_gap(case.problem, case.X, case.lam), np.abs(ratios - 1).max())
    if case.p > case.n:
        assert theory.transfer_factor(case.problem, case.X) == np.inf


@pytest.mark.parametrize("seed", range(4))
def test_a_comparison_transfers_out_of_sample(seed):
    problem = theory.power_law(1, 2, 6)
    X = problem.sample(200, seed)[0]
    design, factor = theory.factorise(problem, X), theory.transfer_factor(problem, X)
    inside, outside = (
        risk("gf", TIMES).total / risk("ridge", TIMES).total
        for risk in (design.in_sample_risk, design.risk)
    )
    assert 1 < factor < 4
    assert ((inside / factor <= outside) & (outside <= inside * factor)).all()
