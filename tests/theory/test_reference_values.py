"""Numbers computed independently of this library."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from ridgepath import regularization_path, theory

X = np.array([[2, 0, 1], [0, 1, 1], [1, 1, 0], [1, -1, 2]])
Y = np.array([3, -1, 1, 3])
SMALL = theory.Problem([1, 0.5, 0.25], [1, -1, 0.5])
INVERSE_SQUARES = theory.power_law(2, 2, 200)


def close(actual, expected, digits=10):
    assert_allclose(actual, expected, rtol=0, atol=0.51 * 10.0**-digits)


def test_paths_of_the_small_problem():
    def path(method, **options):
        return regularization_path(X, Y, method, penalty=0.1, fit_intercept=False, **options)

    close(theory.factorise(SMALL, X).eigenvalues, [0.4052536649, 0.8269131023, 2.5178332328])
    close(path("gf").coef(1), [1.0000766794, -0.4259997167, 0.5728109018])
    close(path("gd", step_size=0.25).coef(1), [1.0598266602, -0.4524256592, 0.6126789551])
    close(
        path("cg").coef(path("cg").time_at([1, 2, 3])),
        [
            [0.9783961090, -0.2935188327, 0.7827168872],
            [1.3414347542, -0.8729457416, 0.3007924745],
            [1.4121125612, -0.8115823817, 0.2406199021],
        ],
    )


def test_conjugate_gradients_on_the_small_problem():
    run = theory.analyse_cg(SMALL, X, Y, penalty=0.1)
    close(run.time_at([1, 2, 3]), [0.3913584436, 2.2410822138, 3.4400489396])
    close(run.shifted_step(0.5), 1.3290445666)
    close(run.zeros(1.5), [1.0667798907, 2.6397773217])
    close(run.loss(1.5, target=0.1), 0.1687690067)
    parts = run.decomposition(1.5)
    close(parts.approximation, -0.0436210089)
    close([parts.stochastic, parts.cross], [0.2023408643, -0.0050245756])


def test_gradient_flow_on_the_small_problem():
    inside = theory.in_sample_risk(SMALL, X, "gf", 1, penalty=0.1)
    outside = theory.conditional_risk(SMALL, X, "gf", 1, penalty=0.1)
    close([inside.bias, inside.variance], [0.2432188080, 0.3196163686])
    close([outside.bias, outside.variance], [0.2060891843, 0.1337286358])
    close(theory.comparison_constant(theory.factorise(SMALL, X), 1, penalty=0.1), 0.3678970316)


def test_sgd_on_the_small_problem():
    close(theory.sgd_risk(SMALL, [0.2]).total, 1.28109375)
    close(theory.sgd_risk(SMALL, [0.2] * 10).total, 0.4131646488)
    close(theory.sgd_risk(SMALL, theory.staircase(20, 0.25)).total, 0.5599167038)
    close(theory.stability_limit(SMALL), 0.5857864376)


@pytest.mark.parametrize(
    ("problem", "penalty", "expected"),
    [
        (theory.isotropic(200), 0, [1, 0.5, 1]),
        (theory.isotropic(200), 1, [2.4142135624, 0.6035533906, 0.2071067812]),
        (INVERSE_SQUARES, 0.01, [0.0115827905, 0.0853482205, 0.0729308288]),
    ],
)
def test_deterministic_equivalent(problem, penalty, expected):
    risk = theory.ridge_equivalent(problem, 100, penalty)
    close([theory.effective_penalty(problem, 100, penalty), risk.bias, risk.variance], expected)


def test_dimensions():
    split = theory.dimensions(INVERSE_SQUARES, 100, 0.01)
    assert (split.critical_index, split.sgd_index) == (13, 14)
    close([split.effective_regularization, split.bias], [0.0106905275, 0.1626541102])
    close(
        [split.effective_dimension, split.sgd_dimension, split.first_order_dimension],
        [14.1818402957, 15.0903860784, 20.3950707014],
    )
    assert [theory.benign_overfitting_index(INVERSE_SQUARES, n) for n in (100, 20)] == [200, 54]


def test_spectrum_constants():
    close(theory.spectrum_constant(theory.power_law(2, 2, 10**9, n_exact=100)), 2.5797, 4)
    close(theory.spectrum_constant(theory.exponential(2, 2, 100)), 2)


@pytest.mark.parametrize(
    ("k", "quoted"), [(None, 1.6862), (1, 4), (2, 2.4415), (10, 1.8008), (100, 1.6969)]
)
def test_constants_against_ridge(k, quoted):
    """The quoted values are bounds, rounded up. The sharp ones are found here by brute force."""
    v = np.linspace(1e-6, 3 if k is None else min(k, 3), 10**5)
    fitted = 1 - (np.exp(-v) if k is None else (1 - v / k) ** k)
    close(theory.path_constant(k), ((fitted * (1 + v) / v) ** 2).max(), 8)
    assert quoted - 3e-4 < theory.path_constant(k) <= quoted


def test_the_constant_at_the_optimum():
    close(theory.optimum_constant(), 1.2147, 4)


@pytest.mark.parametrize(
    ("n", "staircase", "constant"),
    [(100, 0.502436, 0.064060), (400, 0.520065, 0.031853), (10000, 0.546105, 0.006828)],
)
def test_sgd_on_the_hard_problem(n, staircase, constant):
    problem = theory.sgd_beats_gd(n)
    close(theory.sgd_risk(problem, theory.staircase(n, 1.0)).total, staircase, 6)
    close(theory.sgd_risk(problem, np.ones(n)).total, constant, 6)


@pytest.mark.parametrize(("n", "expected"), [(100, 0.17), (400, 0.13)])
def test_best_flow_on_the_hard_problem(n, expected):
    risk = theory.compare(theory.sgd_beats_gd(n), n, ["gf"], n_draws=100)["gf"].risk
    assert abs(risk.total - expected) <= 0.005 + 3 * risk.standard_error


def test_a_bound_with_the_factors_four_and_two_would_be_false():
    problem, rows = theory.Problem([1, 1], [-0.1, 0]), np.diag(np.sqrt([200, 0.02]))
    run = theory.analyse_cg(problem, rows, rows @ problem.coef + np.sqrt(2) * np.array([1.01, 10]))
    bound, loss = run.bound(1, [-0.15, 0]), run.loss(1, [-0.15, 0])
    close([run.time_at(1), bound.approximation, bound.stochastic, loss], [1, 0.25, 2.0201, 6.26], 2)
    assert 4 * bound.approximation + 2 * bound.stochastic < loss <= bound.total < np.inf
