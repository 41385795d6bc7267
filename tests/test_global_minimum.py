"""The default search finds the lowest point of the validation curve, wherever it lies.

``RIDGEPATH_SEARCH_PROBLEMS=320 pytest tests/test_global_minimum.py`` runs the whole battery.
"""

import os
import pickle

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from references import FOLDS, METHODS, rms
from scipy.fft import dct
from scipy.sparse.linalg import aslinearoperator
from search_problems import KINDS, create_one_hot, create_problem, create_word_counts
from sklearn import linear_model

from ridgepath import PathClassifier, PathRegressor, RidgeCV, regularization_path
from ridgepath.bases.normal_equations import create_equations
from ridgepath.bases.triangular_factors import CholeskyFactor, QRFactorizer
from ridgepath.data.dataset import Dataset, Split
from ridgepath.filters import GradientFlow, Ridge
from ridgepath.selection import cost
from ridgepath.selection.direct_curves import compute_direct_curves
from ridgepath.selection.request import Request

PROBLEM_COUNT = int(os.environ.get("RIDGEPATH_SEARCH_PROBLEMS", 3 * len(KINDS)))
IS_QUICK = "RIDGEPATH_SEARCH_PROBLEMS" not in os.environ


@pytest.fixture
def without_factorizations(monkeypatch):
    """Treats small sparse matrices as those that are too large to factorize."""
    monkeypatch.setattr(cost.Costs, "exact_fits", False)
    monkeypatch.setattr(cost.Costs, "direct_curves", lambda *_: np.inf)
    return monkeypatch


@pytest.mark.parametrize("seed", range(PROBLEM_COUNT))
def test_the_held_out_error_is_within_one_percent_of_the_exact_engines(seed, monkeypatch):
    problem = create_problem(seed)
    if IS_QUICK and min(problem.X.shape) > 1000:
        pytest.skip("only the whole battery has the problems whose exact fit takes many seconds")
    arguments = problem.X, problem.y, problem.weights
    expected = PathRegressor(cv=problem.splits, engine="exact").fit(*arguments).best_score_
    scores = [
        PathRegressor(cv=problem.splits, engine=engine).fit(*arguments).best_score_
        for engine in ("auto", "krylov")
    ]
    if scipy.sparse.issparse(problem.X):
        monkeypatch.setattr(cost.Costs, "can_afford_direct_curves", lambda *_: False)
        scores.append(PathRegressor(cv=problem.splits, engine="krylov").fit(*arguments).best_score_)
    print(seed, "over the exact error:", *np.divide(scores, expected), problem.description)
    assert_allclose(scores, expected, rtol=0.01, err_msg=problem.description)


def create_mixed_units(row_count=1500, small_count=150, seed=0):
    """Large columns with a little of the signal, and small ones with most of it."""
    rng = np.random.default_rng(seed)
    large, small = (rng.standard_normal((row_count, count)) for count in (350, small_count))
    y = 0.5 * large[:, 0] + small @ rng.standard_normal(small_count) / np.sqrt(small_count)
    X = np.hstack([large * 1000 / np.arange(1, 351) ** 0.7, small / 10])
    return dct(X, norm="ortho"), y + 0.2 * rng.standard_normal(row_count)


@pytest.mark.parametrize(
    "options",
    [
        {"method": "gd"},
        {"method": "cg"},
        {"method": "ridge", "penalty": 1e-6},
        {"standardize": True},
        {"fit_intercept": False},
        {"scoring": "r2"},
        {"scoring": "correlation"},
        {"scoring": "neg_mean_absolute_error"},
    ],
    ids=str,
)
def test_every_method_and_score_reaches_the_second_minimum(options):
    X, y = create_mixed_units()
    expected = PathRegressor(cv=FOLDS, engine="exact", **options).fit(X, y)
    model = PathRegressor(cv=FOLDS, engine="krylov", **options).fit(X, y)
    assert model.best_score_ == pytest.approx(expected.best_score_, rel=0.005)
    assert model.score(X, y) > 0.9


def test_each_target_reaches_its_own_minimum():
    X, y = create_mixed_units()
    Y = np.column_stack([np.random.default_rng(1).standard_normal(len(y)), y])
    options = {"cv": FOLDS, "alpha_per_target": True}
    expected = PathRegressor(engine="exact", **options).fit(X, Y).best_score_
    model = PathRegressor(engine="krylov", **options).fit(X, Y)
    assert_allclose(model.best_score_, expected, rtol=0.005)


def test_a_classifier_reaches_the_second_minimum():
    X, y = create_mixed_units(3000)
    model = PathClassifier(engine="krylov").fit(X[:2000], y[:2000] > 0)
    assert model.score(X[2000:], y[2000:] > 0) > 0.8


def test_a_linear_operator_reaches_the_second_minimum():
    X, y = create_mixed_units()
    expected = PathRegressor(cv=FOLDS, engine="exact").fit(X, y).best_score_
    model = PathRegressor(cv=FOLDS).fit(aslinearoperator(X), y)
    assert model.best_score_ == pytest.approx(expected, rel=0.005)


def test_mallows_cp_reaches_the_second_minimum():
    X, y = create_mixed_units()
    model = PathRegressor(stop="cp", noise_std=0.2, engine="krylov").fit(X, y)
    assert -model.best_score_ < 2 * 0.2**2


def test_ridge_cv_scores_every_given_alpha():
    (X, y), alphas = create_mixed_units(3000, 600), [1e9, 1e7, 1e6, 1e5, 1e-1]
    expected = linear_model.RidgeCV(alphas, cv=3).fit(X, y)
    model = RidgeCV(alphas, cv=3).fit(X, y)
    assert model.alpha_ == expected.alpha_ == 1e-1
    assert model.best_score_ == pytest.approx(expected.best_score_, rel=1e-3)


def solve_ridge(X, y, alpha):
    """Ridge as least squares on columns of unit norm, which keeps the small ones' digits."""
    centered = X - X.mean(axis=0)
    stacked = np.vstack([centered, np.sqrt(alpha) * np.eye(X.shape[1])])
    norms = np.linalg.norm(stacked, axis=0)
    target = np.append(y - y.mean(), np.zeros(X.shape[1]))
    return centered @ (np.linalg.lstsq(stacked / norms, target)[0] / norms) + y.mean()


def create_counts_with_large_columns(shape, units, seed=0):
    rng = np.random.default_rng(seed)
    counts = create_word_counts(rng, *shape)
    numeric = rng.standard_normal((shape[0], len(units))) + rng.standard_normal((shape[0], 1))
    y = counts @ rng.standard_normal(shape[1]) / 4 + numeric.sum(axis=1)
    X = scipy.sparse.hstack([counts, (numeric + 3) * units], format="csr")
    return X, y + rng.standard_normal(shape[0])


@pytest.mark.parametrize("shape", [(900, 300), (300, 700)], ids=["tall", "wide"])
@pytest.mark.parametrize(
    "units", [[3e4], [1e9, 1e9, 1e5], np.logspace(0, 8, 12)], ids=["income", "timestamps", "graded"]
)
def test_columns_in_huge_units_are_deflated(shape, units, without_factorizations):
    X, y = create_counts_with_large_columns(shape, np.array(units))
    model = PathRegressor("ridge", cv=FOLDS).fit(X, y)
    fixed = PathRegressor("ridge", alphas=model.alpha_).fit(X, y)
    expected = solve_ridge(X.toarray(), y, model.alpha_)
    assert model.engine_ == fixed.engine_ == "krylov"
    assert rms(model.predict(X) - expected) <= model.tol * np.sqrt(-model.best_score_)
    assert rms(fixed.predict(X) - expected) <= fixed.tol**2 * expected.std()

    without_factorizations.undo()
    exact = PathRegressor("ridge", cv=FOLDS, engine="exact").fit(X, y)
    assert model.best_score_ == pytest.approx(exact.best_score_, rel=0.003)


@pytest.mark.parametrize("method", METHODS)
def test_deflation_serves_every_method_and_the_discrepancy_principle(
    method, without_factorizations
):
    X, y = create_counts_with_large_columns((900, 300), np.array([3e4, 1e5]))
    options = {"stop": "discrepancy", "noise_std": 1.0}
    model = PathRegressor(method, **options).fit(X, y)
    without_factorizations.undo()
    expected = PathRegressor(method, engine="exact", **options).fit(X, y)
    assert model.engine_ == "krylov"
    assert rms(model.predict(X) - expected.predict(X)) < 1e-3


@pytest.mark.parametrize("filled_share", [1.0, 0.2])
def test_a_signal_in_nearly_equal_numeric_columns_is_found(filled_share, without_factorizations):
    rng = np.random.default_rng(0)
    common, hidden = rng.standard_normal((2, 4000)) * (rng.random(4000) < filled_share)
    numeric = np.column_stack([common, common + 1e-4 * hidden])
    X = scipy.sparse.hstack([create_one_hot(rng, 4000, 300), numeric], format="csr")
    y = hidden + 0.3 * rng.standard_normal(4000)
    assert -PathRegressor(cv=FOLDS).fit(X, y).best_score_ < 0.12


def test_slopes_for_each_group_are_found_beside_text(without_factorizations):
    rng = np.random.default_rng(0)
    groups, years = create_one_hot(rng, 3000, 150), rng.integers(1995, 2005, 3000)
    slopes = scipy.sparse.diags_array(years / 2000) @ groups
    X = scipy.sparse.hstack([create_word_counts(rng, 3000, 200), groups, slopes], format="csr")
    y = groups @ rng.standard_normal(150) * (years - 2000) / 3 + 0.3 * rng.standard_normal(3000)
    assert -PathRegressor("ridge", cv=FOLDS).fit(X, y).best_score_ < y.var() / 3


@pytest.mark.parametrize("is_rotated", [False, True])
@pytest.mark.parametrize("shape", [(1000, 3500), (4000, 900)], ids=["wide", "tall"])
def test_held_out_predictions_keep_their_tolerance_beside_one_large_column(shape, is_rotated):
    rng = np.random.default_rng(0)
    X = rng.standard_normal(shape) / np.arange(1, shape[1] + 1) ** 0.3
    y = X @ rng.standard_normal(shape[1]) + 3 * X[:, 0] + 5 * rng.standard_normal(shape[0])
    X[:, 0] *= 1500
    X = dct(X, norm="ortho") if is_rotated else X
    model = PathRegressor("ridge", cv=FOLDS, engine="krylov", store_predictions=True).fit(X, y)
    expected = np.empty(len(y))
    for train, test in FOLDS.split(X):
        expected[test] = linear_model.Ridge(model.alpha_).fit(X[train], y[train]).predict(X[test])
    assert rms(model.cv_predictions_ - expected) < 3 * model.tol * rms(y - expected)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 10**6),
    shape=st.sampled_from([(90, 40), (40, 90)]),
    decades=st.sampled_from([0.5, 2.0]),
    is_weighted=st.booleans(),
    has_null_space=st.booleans(),
    fit_intercept=st.booleans(),
    prefers_qr=st.booleans(),
)
def test_direct_curves_equal_explicit_fits(
    seed, shape, decades, is_weighted, has_null_space, fit_intercept, prefers_qr
):
    rng = np.random.default_rng(seed)
    X = (rng.standard_normal(shape) + 1) * 10 ** rng.uniform(-decades, 0, shape[1])
    Y = X @ rng.standard_normal((shape[1], 2)) + 0.1 * rng.standard_normal((shape[0], 2))
    if has_null_space:
        X[1], X[:, 1], X[:, 2] = X[0], X[:, 0], 0.0
    weights = rng.uniform(0.1, 2, shape[0]) if is_weighted else np.ones(shape[0])
    train, test = np.arange(shape[0] - 10), np.arange(shape[0] - 10, shape[0])
    alphas, filters = np.logspace(3, -7, 41), [Ridge(), GradientFlow()]
    data = Dataset(X, Y, weights, fit_intercept=fit_intercept)
    equations = create_equations(data, [Split(train, test)], np.float64)
    levels = np.full(2, 0.01)
    factorize = QRFactorizer() if prefers_qr and not data.is_wide else CholeskyFactor
    errors = compute_direct_curves(
        equations, Request(filters), slice(0, 2), alphas, levels, factorize
    )

    x_mean, y_mean = (fit_intercept * np.average(a[train], 0, weights[train]) for a in (X, Y))
    roots = np.sqrt(weights[train, None])
    U, singular, Vt = np.linalg.svd(roots * (X[train] - x_mean), full_matrices=False)
    U, singular, Vt = (a[singular > 1e-10] for a in (U.T, singular, Vt))
    ratios = singular**2 / alphas[:, None]
    for curve, fractions in zip(errors.errors, (ratios / (1 + ratios), -np.expm1(-ratios))):
        coef = Vt.T @ ((fractions / singular)[:, :, None] * (U @ (roots * (Y[train] - y_mean))))
        residuals = Y[test] - y_mean - (X[test] - x_mean) @ coef
        assert_allclose(curve, np.average(residuals**2, 1, weights[test]), rtol=3e-3)


@pytest.mark.parametrize(("difference", "is_accurate"), [(1e-3, True), (1e-8, False), (0.0, True)])
def test_a_cholesky_factor_tells_a_null_space_from_a_lost_direction(difference, is_accurate):
    X = np.random.default_rng(0).standard_normal((200, 20))
    X[:, 1] = X[:, 0] + difference * X[:, 1]
    data = Dataset(X * np.logspace(0, 9, 20), X[:, :1])
    (equations,) = create_equations(data, [data.whole], np.float64)
    assert CholeskyFactor(equations, 0.0).is_accurate(0.0) == is_accurate


@pytest.mark.parametrize("has_hidden_signal", [False, True])
@pytest.mark.parametrize("shape", [(1500, 500), (500, 1500)], ids=["tall", "wide"])
def test_directions_that_the_gram_matrix_loses_are_scored_by_qr(shape, has_hidden_signal):
    rng = np.random.default_rng(0)
    factors = rng.standard_normal((shape[0], 130))
    scales = np.append(np.arange(1.0, 121) ** -0.7, np.full(10, 1e-8))
    X = dct(np.pad(factors * scales, [(0, 0), (0, shape[1] - 130)]), norm="ortho")
    y = factors[:, 0] + has_hidden_signal * factors[:, -1] + 0.3 * rng.standard_normal(shape[0])
    expected = PathRegressor(cv=FOLDS, engine="exact").fit(X, y).best_score_
    model = PathRegressor(cv=FOLDS, engine="krylov").fit(X, y)
    assert -expected < 0.2
    assert model.best_score_ == pytest.approx(expected, rel=0.005)


def test_a_pickled_lazy_path_holds_no_row_and_reaches_any_time():
    X, y = create_mixed_units(600)
    path = regularization_path(X, y, engine="krylov")
    serialized = pickle.dumps(path)
    assert not any(value.tobytes() in serialized for value in (*X[:20, 0], *y[:20]))
    expected = linear_model.Ridge(len(y) / 50.0).fit(X, y).predict(X)
    assert_allclose(pickle.loads(serialized).predict(X, 50.0), expected, atol=1e-6)
