"""Rounding in the input is not signal, and extreme units do not reach the model."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold

from ridgepath import PathRegressor


@pytest.mark.parametrize(("offset", "dtype"), [(1e3, float), (1e6, float), (300, np.float32)])
def test_columns_derived_from_offset_ones_add_no_direction(offset, dtype, store):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        A = (rng.standard_normal((100, 3)) + offset).astype(dtype)
        X = np.c_[A, A[:, 0] * dtype(1.8) + 32, A.sum(axis=1)]
        y = (A - offset).sum(axis=1) + 0.1 * rng.standard_normal(100)
        assert np.abs(PathRegressor().fit(store(X), y).coef_).max() < 1


@pytest.mark.parametrize("standardize", [False, True])
def test_a_column_that_is_constant_up_to_rounding_is_constant(standardize, engine):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X = np.c_[rng.standard_normal((100, 3)), rng.dirichlet(np.ones(7), 100).sum(axis=1)]
        y = X.sum(axis=1) + 0.1 * rng.standard_normal(100)
        model = PathRegressor(standardize=standardize, engine=engine).fit(X, y)
        assert_allclose(model.coef_, [1, 1, 1, 0], atol=0.05)


def test_a_float32_intercept_does_not_bias_predictions():
    rng = np.random.default_rng(0)
    X = (rng.standard_normal((2000, 200)) + 1e4).astype(np.float32)
    y = (X.astype(float) - 1e4).sum(axis=1) + 0.01 * rng.standard_normal(2000)
    model = PathRegressor().fit(X, y)
    assert model.intercept_.dtype == np.float32
    assert abs(np.mean(model.predict(X) - y)) < 1e-4
    model.intercept_ += 1000
    assert np.mean(model.predict(X) - y) == pytest.approx(1000, abs=0.2)


@pytest.mark.parametrize("decades", [12, 20, 30])
def test_leave_one_out_survives_weights_that_decay_exponentially(decades):
    rng = np.random.default_rng(0)
    X, weights = rng.standard_normal((40, 120)), np.logspace(0, -decades, 40)
    y = X[:, :5].sum(axis=1) + rng.standard_normal(40)
    model = PathRegressor("ridge").fit(X, y, weights)
    errors = []
    for i in range(12):  # the later rows weigh too little to show
        rest = np.arange(40) != i
        fit = PathRegressor("ridge", alphas=model.alpha_).fit(X[rest], y[rest], weights[rest])
        errors.append((fit.predict(X[i : i + 1])[0] - y[i]) ** 2)
    assert -model.best_score_ == pytest.approx(weights[:12] @ errors / weights.sum(), rel=1e-2)


def test_the_discrepancy_principle_resolves_low_noise_on_many_float32_targets():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((400, 60), np.float32)
    Y = (X @ rng.standard_normal((60, 64)) + 1e-3 * rng.standard_normal((400, 64))).astype("f")
    model = PathRegressor("ridge", stop="discrepancy", noise_std=1.5e-3, alpha_per_target=True)
    assert_allclose((model.fit(X, Y).predict(X) - Y).std(axis=0), 1.5e-3, rtol=1e-2)


@pytest.mark.parametrize("unit", [1e-50, 1e37])
def test_float32_passes_take_a_target_in_any_units(unit):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((6000, 1200))
    y = X.sum(axis=1) + 30 * rng.standard_normal(6000)
    model = PathRegressor("ridge").fit(X, unit * y)
    assert model.engine_ == "krylov"
    assert_allclose(model.coef_ / unit, Ridge(model.alpha_).fit(X, y).coef_, atol=1e-2)
    assert model.coef_.mean() / unit > 0.5


@pytest.mark.parametrize("unit", [1e-24, 1e18])
@pytest.mark.parametrize("cv", [None, 5])
def test_many_float32_targets_may_be_in_any_units(unit, cv):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((100, 20), np.float32)
    Y = (X @ rng.standard_normal((20, 64)) + rng.standard_normal((100, 64))).astype(np.float32)
    expected = PathRegressor("ridge", cv=cv).fit(X, Y).coef_
    found = PathRegressor("ridge", cv=cv).fit(X, np.float32(unit) * Y).coef_
    assert_allclose(found / np.float32(unit), expected, atol=1e-4)


def test_extended_precision_input_is_read_as_float64(engine):
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((30, 4)), rng.standard_normal(30)
    model = PathRegressor("cg", engine=engine)
    expected = model.fit(X, y).coef_
    assert_allclose(model.fit(X.astype(np.longdouble), y.astype(np.longdouble)).coef_, expected)


@pytest.mark.parametrize("unit", [300, 1e4])
def test_wide_text_with_one_column_in_large_units_is_solved_right(unit):
    rng = np.random.default_rng(0)
    words = scipy.sparse.random_array((1500, 6000), density=0.005, rng=rng)
    price = rng.standard_normal(1500)
    y = words @ rng.standard_normal(6000) + price + rng.standard_normal(1500)
    X = scipy.sparse.hstack([words, unit * price[:, None]]).tocsr()
    model = PathRegressor("ridge", cv=3, engine="krylov")
    model.fit(X, y)
    # The same ridge, with the large column fitted apart from the others by a Schur complement.
    K = (words @ words.T).toarray() + model.alpha_ * np.eye(1500)

    def predict(train, rows):
        free = np.c_[np.ones(1500), price]
        solved = np.linalg.solve(K[np.ix_(train, train)], np.c_[free[train], y[train]])
        schur = free[train].T @ solved
        b = np.linalg.solve(schur[:, :2] + np.diag([0, unit**-2]), schur[:, 2])
        dual = solved[:, 2] - solved[:, :2] @ b
        return words.tocsr()[rows] @ (words.tocsr()[train].T @ dual) + free[rows] @ b

    errors = [np.mean((predict(a, b) - y[b]) ** 2) for a, b in KFold(3).split(y)]
    assert -model.best_score_ == pytest.approx(np.mean(errors), rel=1e-3)
    everyone = np.arange(1500)
    gap = model.predict(X) - predict(everyone, everyone)
    assert np.sqrt(np.mean(gap**2)) < model.tol * np.sqrt(np.mean(errors))


def test_one_float32_column_of_timestamps_does_not_hide_the_others_in_wide_data():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((160, 5)) @ rng.standard_normal((5, 600))
    X += 0.1 * rng.standard_normal(X.shape)
    y = X[:, 1:4].sum(axis=1)
    X[:, 0] = 1.7e9 + rng.uniform(0, 3e7, 160)
    X = X.astype(np.float32)
    assert PathRegressor().fit(X[:100], y[:100]).score(X[100:], y[100:]) > 0.95


def test_a_few_heavy_float32_rows_do_not_hide_the_light_ones():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((200, 600)) * np.arange(1, 601) ** -1.5
    X = (X + 0.1 * X[:, ::-1].cumsum(axis=1) + 30).astype(np.float32)
    y, weights = X[:, :20] @ rng.standard_normal(20), np.where(np.arange(200) < 3, 1e6, 1.0)
    model = PathRegressor("ridge").fit(X, y + 0.1 * rng.standard_normal(200), weights)
    assert np.std(model.path_.predict(X, weights.sum() / 0.1) - y) < 0.2


@pytest.mark.parametrize("unit", [1e-100, 1e100])
@pytest.mark.parametrize("shape", [(200, 8), (30, 90)], ids=["tall", "wide"])
def test_a_target_beyond_the_range_of_float32_gets_float64_results(unit, shape, engine):
    rng = np.random.default_rng(0)
    X = rng.standard_normal(shape, np.float32)
    y = X.sum(axis=1) + rng.standard_normal(len(X))
    model = PathRegressor("ridge", engine=engine).fit(X, unit * y)
    expected = Ridge(model.alpha_).fit(X.astype(float), y)
    assert_allclose(model.coef_ / unit, expected.coef_, atol=1e-6)
    assert_allclose(model.predict(X) / unit, expected.predict(X.astype(float)), atol=1e-5)
