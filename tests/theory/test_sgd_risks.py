"""The exact recursion for one pass, and SGD that reuses its rows."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from textbook import assert_near, instance

from ridgepath import theory
from ridgepath.stochastic import row_order, sgd_iterates
from ridgepath.theory import sgd


def second_moment_step(mu, moment, eta, sigma):
    """The full matrix recursion, by Gauss-Hermite quadrature, which is exact for quartics."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(3)
    result = eta**2 * sigma**2 * np.diag(mu)
    for index in map(list, itertools.product(range(3), repeat=len(mu))):
        row = np.sqrt(mu) * nodes[index]
        contraction = np.eye(len(mu)) - eta * np.outer(row, row)
        result += np.prod(weights[index] / weights.sum()) * contraction @ moment @ contraction
    return result


@pytest.mark.parametrize("seed", range(6))
def test_the_recursion_matches_quadrature(seed):
    case = instance(seed, largest=3)
    steps = np.random.default_rng(seed).uniform(0, theory.stability_limit(case.problem), 6)
    bias, variance, expected = np.outer(case.beta, case.beta), np.zeros((3, 3)), []
    for eta in steps:
        bias = second_moment_step(case.mu, bias, eta, 0.0)
        variance = second_moment_step(case.mu, variance, eta, case.sigma)
        expected.append([case.mu @ bias.diagonal(), case.mu @ variance.diagonal()])
    risk = theory.sgd_risk(case.problem, steps, np.arange(1, 7))
    assert_allclose(np.transpose([risk.bias, risk.variance]), expected)


def test_groups_give_the_risk_of_the_features_written_out():
    grouped = theory.Problem([0.5, 2.0, 0.0], [1.0, -2.0, 3.0], 0.5, multiplicities=[7, 2, 4])
    full, steps = grouped.expanded(), theory.staircase(50, 0.1)
    apart = theory.Problem(full.eigenvalues * (1 + 1e-13 * np.arange(13)), full.coef, 0.5)
    assert len(apart.groups.values) == 9
    for problem in (full, apart):
        assert_allclose(
            theory.sgd_risk(problem, steps).total, theory.sgd_risk(grouped, steps).total
        )


def test_checkpoints_in_any_order_across_calls_of_the_kernel(monkeypatch):
    problem, steps, marks = instance(0).problem, np.linspace(0.05, 0, 40), [40, 0, 7, 8, 7, 23]
    expected = [theory.sgd_risk(problem, steps[:mark]).total for mark in marks]
    monkeypatch.setattr(sgd, "_WORK_PER_CALL", 400)
    assert_allclose(theory.sgd_risk(problem, steps, marks).total, expected)
    assert_allclose(expected[1], problem.signal)


@pytest.mark.parametrize("seed", range(10))
def test_the_stability_limit_is_where_the_recursion_stops_contracting(seed):
    case = instance(seed)
    move = theory.stability_limit(case.problem) * case.mu
    transition = np.diag(1 - 2 * move + 2 * move**2) + np.outer(move, move)
    assert_allclose(np.linalg.eigvalsh(transition)[-1], 1)


@pytest.mark.parametrize("sampling", ["one_pass", "reshuffle"])
def test_the_first_epoch_of_the_kernel_has_the_exact_risk(sampling):
    problem = theory.Problem([1.0, 0.02], [1.0, 4.0], 0.7, multiplicities=[2, 50])
    steps, marks = theory.staircase(15, 0.15, decay=0.5), [3, 15]
    exact = theory.sgd_risk(problem, steps, marks)
    found = theory.simulated_sgd_risk(problem, 15, steps, sampling, checkpoints=marks, n_draws=800)
    assert_near(found, exact.bias, exact.variance)


@pytest.mark.parametrize("seed", range(4))
def test_with_replacement_the_mean_is_gradient_descent_and_the_loss_no_less(seed):
    case, eta = instance(seed, lam=0.0, largest=4), 0.05
    orders = itertools.product(range(case.n), repeat=3)
    ends = np.array([sgd_iterates(case.X, case.y, order, [eta] * 3, [3])[0] for order in orders])
    descent = case.smoother("gd", 3 * eta, eta) @ case.y
    assert_allclose(ends.mean(axis=0), descent)
    assert ((ends - case.beta) ** 2 @ case.mu).mean() > (descent - case.beta) ** 2 @ case.mu


@pytest.mark.parametrize("sampling", ["replacement", "reshuffle"])
def test_small_steps_tend_to_gradient_flow(sampling):
    case, count = instance(2), 20_000
    order = row_order(sampling, case.n, count, np.random.default_rng(0))
    end = sgd_iterates(case.X, case.y, order, np.full(count, 1 / count), [count])[0]
    flow = case.smoother("gf", 1.0) @ case.y
    gap = np.linalg.norm(end - flow) / np.linalg.norm(flow)
    assert gap < (count**-0.5 * 5 if sampling == "replacement" else 20 / count)


def test_simulation_given_x_tends_to_the_risk_of_the_flow():
    case = instance(2)
    found = theory.simulated_sgd_risk(case.problem, case.X, np.full(600, 1 / 600), n_draws=300)
    exact = case.design.risk("gf", 1.0)
    assert_allclose(found.bias, exact.bias, rtol=0.01)
    assert abs(found.variance - exact.variance) < 4 * found.variance_error


@pytest.mark.parametrize("n", [1000, 100_000])
def test_the_biases_on_the_hard_problem_follow_their_approximations(n):
    problem = theory.sgd_beats_gd(n)
    stairs = theory.sgd_risk(problem, theory.staircase(n, 1.0)).bias
    assert_allclose(np.log(stairs), -2.2 * n**0.1 / np.log(n), rtol=0.02)
    assert_allclose(np.log(theory.sgd_risk(problem, np.ones(n)).bias), -2 * n**0.1, rtol=0.05)


def test_the_staircase_overtakes_descent_only_near_1e25_rows():
    n = np.geomspace(1e2, 1e30, 2000)
    ahead = np.exp(-2.2 * n**0.1 / np.log(n)) < (1 + n**0.1) ** -2
    assert 1e24 < n[ahead.argmax()] < 1e26
