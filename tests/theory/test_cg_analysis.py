"""Conjugate gradients, against minimisation over Krylov spaces with dense matrices."""

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose
from textbook import Instance, assert_same_mean, instance, power

from ridgepath import theory

SEEDS = range(16)
ROUNDING = 1 + 1e-9


def some_steps(case):
    return [0.0, 0.4, 1.0, 1.5, 2.0, case.run.n_steps - 0.3]


def of_matrix(function, matrix):
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * function(values)) @ vectors.T


def whitened(case):
    """``y_lam``, its signal and its noise."""
    y = power(case.H_lam, -0.5) @ case.z
    signal = power(case.H_lam, 0.5) @ case.noise_free_ridge(case.lam)
    return y, signal, y - signal


@pytest.mark.parametrize("seed", SEEDS)
def test_iterates_clock_and_zeros(seed):
    case = instance(seed)
    run, ridge = case.run, power(case.H_lam, -1) @ case.z
    assert run.n_steps == min(case.n, case.p)
    assert_allclose(run.loss(np.inf), case.loss(ridge, case.beta))
    assert (np.diff(run.time_at(np.linspace(0, run.n_steps, 50))) > 0).all()
    for u in some_steps(case):
        b, R = case.cg(u)
        assert_allclose(
            b, power(case.H_lam, -1) @ (case.z - of_matrix(R, case.H_lam) @ case.z), 0, 1e-7
        )
        assert_allclose(run.loss(u), case.loss(b, case.beta))
        assert_allclose(run.out_of_sample_loss(u), case.mu @ (b - case.beta) ** 2)
        assert_allclose(run.criterion(u), case.criterion(b))
        assert_allclose(run.criterion(u), run.criterion(np.inf) + case.loss(b, ridge) / 2)
        assert_allclose(run.zeros(u), np.sort(R.roots()), 1e-6)
        assert_allclose(run.residual_polynomial(u, [0, 0.5, 2]), R(np.array([0, 0.5, 2])), 1e-6)
        assert_allclose(run.time_at(u), [-R.deriv()(0), (1 / run.zeros(u)).sum()])
        assert_allclose(run.step_at(run.time_at(u)), u)


def test_the_smallest_zero_survives_a_tiny_fraction_of_a_step():
    run = instance(1).run
    assert_allclose(run.zeros(2 + 1e-14)[:2], run.zeros(2), rtol=1e-11)


def test_the_run_ends_after_as_many_steps_as_distinct_eigenvalues_in_y():
    problem, X = theory.isotropic(5), np.diag([1.0, 1, 2, 3, 4])
    assert theory.analyse_cg(problem, X, [1, 2, 3, 4, 5]).n_steps == 4
    assert theory.analyse_cg(problem, X, [1, 2, 3, 0, 0]).n_steps == 2
    for y in ([1, 2, 3, 0, 0], np.zeros(5)):
        run = theory.analyse_cg(theory.Problem(np.ones(5), np.ones(5)), X, y)
        assert_allclose(run.standard_decomposition(1.5).total, run.loss(1.5))
        assert_allclose(run.decomposition(1.5).total, run.loss(1.5))


@pytest.mark.parametrize("seed", SEEDS)
def test_criterion_and_polynomial_between_steps(seed):
    run, f = instance(seed).run, np.random.default_rng(seed).uniform()
    for k in range(run.n_steps):
        mixed = (1 - f) ** 2 * run.criterion(k) + (1 - (1 - f) ** 2) * run.criterion(k + 1)
        assert_allclose(run.criterion(k + f), mixed)
        x, rho = np.linspace(0, run.zeros(k + f)[0], 40), run.time_at(k + f)
        R = run.residual_polynomial(k + f, x)
        assert (np.maximum(1 - rho * x, 0) - 1e-12 <= R).all()
        assert (np.exp(-rho * x) + 1e-12 >= R).all()


@pytest.mark.parametrize("seed", SEEDS)
def test_the_discrepancy_stop_meets_its_level(seed):
    case = instance(seed, lam=0.0)
    first, last = (2 * case.n * case.run.criterion(u) for u in (0, np.inf))
    level = last + np.random.default_rng(seed).uniform() ** 3 * (first - last)
    b, _ = case.cg(case.run.discrepancy_step(level))
    assert_allclose(((case.y - case.X @ b) ** 2).sum(), level)
    assert case.run.discrepancy_step(first * 2) == 0
    assert case.run.discrepancy_step() == case.run.discrepancy_step(case.n * case.sigma**2)
    if case.n > case.p:
        assert case.run.discrepancy_step(last / 2) == case.run.n_steps


@pytest.mark.parametrize("seed", SEEDS)
def test_both_decompositions(seed):
    case = instance(seed)
    (y, signal, noise), root = whitened(case), power(case.H_lam, 0.5)
    gamma = np.random.default_rng(seed).standard_normal(case.p)
    for u in some_steps(case):
        b, R = case.cg(u)
        whole, xi = of_matrix(R, case.H_lam), R.roots().min(initial=np.inf)
        a, e = whole @ signal + root @ gamma - signal, noise - whole @ noise
        parts = case.run.standard_decomposition(u, gamma)
        found = [parts.approximation, parts.stochastic, parts.cross, parts.total]
        assert_allclose(found, [a @ a, e @ e, a @ e, case.loss(b, gamma)], 1e-6, 1e-9)

        low = of_matrix(lambda x, R=R, xi=xi: R(x) * (x < xi), case.H_lam)
        A = signal @ low @ signal + y @ whole @ whole @ y - y @ low @ y
        S, C = noise @ noise - noise @ low @ noise, noise @ (whole - low) @ y
        parts, loss = case.run.decomposition(u), case.loss(b, case.noise_free_ridge(case.lam))
        found = [parts.approximation, parts.stochastic, parts.cross, parts.total]
        assert_allclose(found, [A, S, C, loss], 1e-6, 1e-9)
        assert parts.approximation <= signal @ low @ signal + 1e-9
        assert loss <= 2 * (parts.approximation + parts.stochastic) * ROUNDING


def test_the_decompositions_hold_at_high_degree():
    problem = theory.power_law(2, 2, 150)
    run = theory.draw_cg(theory.draw_design(problem, 100, seed=0), seed=1)
    steps = np.linspace(0.5, run.n_steps, 25)
    parts = [run.decomposition(u) for u in steps]
    assert_allclose([part.total for part in parts], run.loss(steps), 1e-7)
    assert_allclose([run.standard_decomposition(u).total for u in steps], run.loss(steps), 1e-7)
    assert_allclose([(1 / run.zeros(u)).sum() for u in steps], run.time_at(steps))
    assert min(part.approximation for part in parts) < 0


@pytest.mark.parametrize("seed", SEEDS)
def test_the_pathwise_bound(seed):
    case, rng = instance(seed), np.random.default_rng(seed)
    ridge, noise = case.noise_free_ridge(case.lam), whitened(case)[2]
    safe = [case.beta, ridge, case.noise_free_ridge(case.lam / 3)]
    for u in some_steps(case):
        b, R = case.cg(u)
        rho = -R.deriv()(0)
        flow = scipy.linalg.expm(-rho * case.H_lam / 2)
        capped = noise @ of_matrix(lambda x, rho=rho: np.minimum(rho * x, 1), case.H_lam) @ noise
        assert case.run.decomposition(u).stochastic <= capped + 1e-12
        assert case.run.bound(u, case.lam).factor == 2
        for index, gamma in enumerate([*safe, *(ridge + rng.standard_normal((4, case.p)))]):
            bound, bias = case.run.bound(u, gamma), case.loss(ridge - flow @ ridge, gamma)
            assert_allclose([bound.approximation, bound.stochastic], [bias, capped], 1e-6, 1e-12)
            holds = index < len(safe) or (case.H_lam @ flow @ ridge) @ (gamma - ridge) >= 0
            assert np.isfinite(bound.total) == holds
            assert case.loss(b, gamma) <= bound.total * ROUNDING
            if holds:
                assert case.loss(b, gamma) <= 4 * bias + 8 / 3 * capped
                kept = max(case.run.decomposition(u).approximation, 0) + case.loss(gamma, ridge)
                assert kept <= bias * ROUNDING + 1e-12
            if index >= len(safe):
                assert bound.factor == (3 if holds else np.inf)


@pytest.mark.parametrize("seed", range(8))
def test_risk_bound_comparison_theorem_and_oracle(seed):
    case, times = instance(seed, largest=12), np.geomspace(0.01, 100, 15)
    design, rng = case.design, np.random.default_rng(seed)
    runs = [theory.draw_cg(design, case.lam, rng) for _ in range(60)]
    for target in (None, case.lam):
        options = {"penalty": case.lam, "target": target}
        assert theory.cross_condition(design, times, **options).all()
        risk = np.mean([run.loss(run.shifted_step(times), target) for run in runs], axis=0)
        bound = theory.cg_risk_bound(design, times, **options)
        flow = design.in_sample_risk("gf", times, **options).total
        assert (risk <= bound).all()
        assert (bound <= theory.comparison_factor(design, times, **options) * flow).all()
        best = np.mean([run.loss(run.oracle_step(target), target) for run in runs])
        oracle = theory.oracle_bound(design, 0.1, **options)
        factor = theory.target_factor(design, 0.1, **options) * 2.541494
        factor *= 1 + theory.uniform_constant(design, 0.1, penalty=case.lam)
        late = np.geomspace(0.1, 1e5, 2000)
        least = {m: design.in_sample_risk(m, late, **options).total.min() for m in ("gf", "ridge")}
        assert best <= oracle <= 1.6862 * factor * least["ridge"]
        assert_allclose(oracle, factor * least["gf"], 1e-3)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_constants_of_the_comparison(seed):
    case, t = instance(seed), 10 ** np.random.default_rng(seed).uniform(-2, 0.5)
    design, noise = case.design, power(case.H_lam, -1) @ case.H
    E, eye = scipy.linalg.expm(-t * case.H_lam), np.eye(case.p)
    c = np.trace(noise @ E @ (eye - E)) / np.trace(noise @ (eye - E) @ (eye - E))
    assert_allclose(theory.comparison_constant(design, t, penalty=case.lam), c)
    capped = np.trace(noise @ of_matrix(lambda x: np.minimum(2 * t * x, 1), case.H_lam))
    ridge = case.noise_free_ridge(case.lam)
    expected = 2 * (case.loss(E @ ridge, 0) + case.sigma**2 / case.n * capped)
    assert_allclose(theory.cg_risk_bound(design, t, penalty=case.lam, target=case.lam), expected)
    factor = theory.comparison_factor(design, t, penalty=case.lam, target=case.lam)
    assert_allclose(factor, 2 * 2.541494 * (1 + c), 1e-6)

    x = np.linalg.eigvalsh(case.H_lam)[-min(case.n, case.p) :]
    Z0, Z, Z2t = (np.exp(-k * t * x).sum() for k in range(3))
    slope, curvature = x @ np.exp(-t * x), x**2 @ np.exp(-t * x)
    chain = [(Z - Z2t) / (Z0 - 2 * Z + Z2t), slope / (t * curvature), 1 / (t * x[0])]
    assert_allclose(theory.trace_bounds(design, t, penalty=case.lam), chain)
    assert (np.diff([c, *chain]) >= -1e-12).all()


def test_the_uniform_constant_finds_a_later_peak():
    X = np.diag(np.sqrt(31 * np.array([1e4, *np.ones(30)])))
    design, times = theory.factorise(theory.isotropic(31), X), np.geomspace(1e-3, 1e3, 10**5)
    along = theory.comparison_constant(design, times)
    assert along.argmax() > 0
    assert_allclose(theory.uniform_constant(design, 1e-3), along.max(), 1e-7)
    assert theory.comparison_constant(design, 0.0) == np.inf


def test_no_bound_is_given_where_cross_fails():
    case = instance(1)
    options = {"penalty": case.lam, "target": 10 * case.lam}
    assert not theory.cross_condition(case.design, 1.0, **options)
    for bound in (theory.cg_risk_bound, theory.comparison_factor, theory.oracle_bound):
        assert bound(case.design, 1.0, **options) == np.inf


@pytest.mark.parametrize("seed", SEEDS)
def test_the_oracle_step_beats_a_fine_grid(seed):
    run = instance(seed).run
    grid = run.loss(np.linspace(0, run.n_steps, 5001)).min()
    assert grid * (1 - 1e-3) <= run.loss(run.oracle_step()) <= grid * ROUNDING


def test_drawn_runs_have_the_distribution_of_real_ones():
    rng, problem = np.random.default_rng(0), theory.power_law(1, 2, 3, noise_std=2.0)
    X, drawn, real = problem.sample(9, rng)[0], [], []
    design = theory.factorise(problem, X)
    for _ in range(500):
        run = theory.draw_cg(design, 0.1, rng)
        drawn.append([run.loss(1.5), run.criterion(1.5)])
        y = X @ problem.coef + 2 * rng.standard_normal(9)
        case = Instance(problem.eigenvalues, problem.coef, 2.0, X, y, 0.1)
        b = case.cg(1.5)[0]
        real.append([case.loss(b, case.beta), case.criterion(b)])
    assert_same_mean(drawn, real)


def test_cross_keeps_its_sign_at_late_times():
    design = theory.factorise(theory.Problem([1.0, 1.0], [0.0, 1.0]), np.diag([1.0, 3.0]))
    times = [0.0, 1.0, 1e3, 1e9]
    assert not theory.cross_condition(design, times, penalty=0.1, target=1.0).any()
    assert theory.cross_condition(design, [*times, np.inf], penalty=0.1).all()


@pytest.mark.parametrize("time", [1e-200, 1e200])
def test_the_trace_bounds_hold_at_extreme_times(time):
    design = theory.draw_design(theory.power_law(2, 2, 5), 10, seed=0)
    first, second, third = theory.trace_bounds(design, time)
    assert 0 <= first <= ROUNDING * second <= ROUNDING**2 * third < np.inf


def test_a_design_of_zeros_has_a_path_and_no_oracle_bound():
    design = theory.factorise(theory.Problem([1.0], [1.0]), np.zeros((3, 1)))
    assert_allclose(design.risk("gf", theory.path_times(design)).total, [1, 1])
    assert theory.oracle_bound(design, 1.0) == np.inf
