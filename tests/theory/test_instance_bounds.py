"""Splits of a spectrum and the bounds built on them, against their definitions spelt out."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from ridgepath import theory


def random_problem(seed):
    rng = np.random.default_rng(seed)
    k = rng.integers(1, 12)
    values, counts = 10 ** rng.uniform(-4, 0, k), rng.integers(1, 9, k)
    problem = theory.Problem(values, rng.standard_normal(k), 0.5, multiplicities=counts)
    order = np.argsort(-problem.expanded().eigenvalues)
    mu, beta = problem.expanded().eigenvalues[order], problem.expanded().coef[order]
    return problem, mu, beta, int(rng.integers(3, 60)), 10 ** rng.uniform(-4, -0.5)


def by_definition(mu, beta, n, level, c):
    after = np.append(mu, 0.0)
    k = next(i for i in range(len(after)) if level + mu[i:].sum() / n >= c * after[i])
    ko = next(i for i in range(len(after)) if level >= c * after[i])
    effective = level + mu[k:].sum() / n
    return theory.Dimensions(
        k,
        effective,
        k + sum(value**2 / effective**2 for value in mu[k:]),
        effective**2 * (beta[:k] ** 2 / mu[:k]).sum() + mu[k:] @ beta[k:] ** 2,
        ko,
        ko + sum(value**2 / level**2 for value in mu[ko:]),
        ko + sum(value / level for value in mu[ko:]),
    )


@pytest.mark.parametrize("seed", range(25))
def test_dimensions_follow_their_definitions(seed):
    problem, mu, beta, n, level = random_problem(seed)
    for at, c in [(level, 2.0), (level, 1.1), (0.0, 3.0)]:
        found, expected = theory.dimensions(problem, n, at, c), by_definition(mu, beta, n, at, c)
        assert_allclose([*vars(found).values()], [*vars(expected).values()])
        assert found.sgd_dimension <= found.first_order_dimension


@pytest.mark.parametrize("seed", range(25))
def test_the_five_bounds_follow_their_formulas(seed):
    problem, mu, beta, n, level = random_problem(seed)
    eta, stair = 0.3 / mu.sum(), max(1, int(n / np.log(n)))
    at, free = by_definition(mu, beta, n, level, 2), by_definition(mu, beta, n, 0.0, 2)
    share, signals = at.effective_dimension / n, mu * beta**2
    left = np.prod([(1 - eta * 0.1 ** (i // stair) * mu) ** 2 for i in range(1, n + 1)], axis=0)
    for bound, side, bias, variance in [
        (theory.ridge_lower_bound(problem, n, level), "lower", at.bias, min(share, 1)),
        (theory.gd_upper_bound(problem, n, 1 / level), "upper", at.bias, share),
        (theory.gd_lower_bound(problem, n, 1 / level), "lower", free.bias, min(share, 1)),
        (
            theory.gd_early_bound(problem, n, 1 / level, eta),
            "upper",
            signals @ (1 - eta * mu) ** (1 / (level * eta)),
            at.sgd_dimension / n + (at.first_order_dimension / n) ** 2,
        ),
        (
            theory.sgd_bound(problem, n, eta),
            "both",
            signals @ left,
            by_definition(mu, beta, n, 1 / (eta * stair), 2).sgd_dimension / stair,
        ),
    ]:
        assert_allclose([bound.bias, bound.variance], [bias, 0.25 * variance])
        assert bound.side == side
        assert "up to a constant" in repr(bound)


def test_at_time_zero_the_bound_is_the_signal():
    problem = theory.power_law(2, 2, 50)
    assert_allclose(theory.gd_upper_bound(problem, 20, 0.0).total, problem.signal)


@pytest.mark.parametrize("seed", range(25))
def test_the_spectrum_constant_is_the_best_one(seed):
    problem, mu, *_ = random_problem(seed)
    levels = np.concatenate([np.geomspace(mu[-1] / 10, mu[0], 200), mu[mu < mu[0]] * (1 + 1e-12)])
    ratios = [mu[mu < level].sum() / level / (mu >= level).sum() for level in levels]
    assert_allclose(theory.spectrum_constant(problem), max(ratios))


def test_the_spectrum_constant_grows_where_the_condition_fails():
    def constants(make):
        return [theory.spectrum_constant(make(size)) for size in (100, 1000, 100_000)]

    assert max(constants(lambda p: theory.power_law(2, 2, p))) < 2.58
    assert (np.diff(constants(theory.sgd_beats_gd)) > 1e5).all()
    ends = [theory.slow_decay(2, 2, p).groups for p in (10**3, 10**6)]
    late = [(g.tails[1:-1] / (g.heads[1:-1] * g.values[1:]))[30:].max() for g in ends]
    assert late[1] > 1.4 * late[0]


def test_the_matching_time():
    problem = theory.power_law(2, 2, 200)
    assert_allclose(theory.matching_time(problem, 100, 0.01, 0.3), 0.3 * 333)
    assert theory.matching_time(problem, 100, 0.0, 0.3) == 0  # 200 dimensions for 100 rows
    assert theory.matching_time(problem, 300, 0.0, 0.3) == np.inf


def test_the_ridge_formula_is_no_upper_bound_at_the_interpolation_threshold():
    problem = theory.isotropic(100)
    assert theory.ridge_lower_bound(problem, 100, 0.0).total == 1
    assert np.median(theory.expected_risk(problem, 100, "ridge", np.inf).draws) > 100


@pytest.mark.parametrize(
    ("b", "ridge", "sgd", "gd"),
    [(1.5, 1 / 3, 1 / 4, 1 / 3), (3, *[2 / 3] * 3), (8, 0.8, 0.875, 0.875)],
)
def test_the_table_of_rates(b, ridge, sgd, gd):
    assert_allclose([*vars(theory.power_law_rates(2, b)).values()], [ridge, sgd, gd, gd])
