"""``PathRegressor.partial_fit`` gives the model of one fit on all the rows."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from references import (
    METHODS,
    assert_close,
    fold_curve,
    peak_bytes,
    power_law,
    problem,
    svd_ridge,
    uneven_weights,
)
from sklearn.base import clone
from sklearn.model_selection import PredefinedSplit

from ridgepath import PathRegressor, TooLargeError
from ridgepath.estimators import stream
from ridgepath.selection.splits import dealt


def streamed(model, X, y, weights=None, groups=None, cuts=(1, 2, 17)):
    for rows in np.split(np.arange(X.shape[0]), cuts):
        if len(rows):
            model.partial_fit(*(None if a is None else a[rows] for a in (X, y, weights, groups)))
    return model


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", [(60, 5), (20, 45)], ids=["tall", "wide"])
def test_curves_equal_refits_on_the_dealt_folds(method, shape, engine, store):
    X, y = problem(*shape)
    weights, alphas = uneven_weights(len(y)), np.array([500.0, 40.0, 3.0])
    model = PathRegressor(method, alphas=alphas, cv=4, engine=engine, tol=1e-6)
    streamed(model, store(X), y, weights)
    splits = list(PredefinedSplit(dealt(0, len(y), 4)).split())
    expected = fold_curve(X, y, method, alphas, splits, weights)
    assert_allclose(model.cv_curves_[method].scores, expected, rtol=1e-6)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.integers(0, 1000),
    st.lists(st.integers(1, 119), max_size=12).map(sorted),
    st.sampled_from([None, 3, 100]),
    st.sampled_from([None, "r2", "correlation"]),
    st.tuples(st.booleans(), st.booleans(), st.booleans()),
    st.sampled_from([1, 30, 4096]),
)
def test_any_batches_give_the_fit_on_all_rows(seed, cuts, targets, scoring, flags, waiting):
    X, y = problem(120, 1 + seed % 9, targets, seed=seed)
    X[:, 0] = np.sort(X[:, 0]) * 10.0 ** (seed % 4)
    weights = uneven_weights(120, seed) * (np.arange(120) % 11 > 0)
    options = dict(zip(("fit_intercept", "standardize", "alpha_per_target"), flags))
    model, folds = PathRegressor(scoring=scoring, **options), np.zeros(120, int)
    folds[weights > 0] = dealt(0, np.count_nonzero(weights))
    expected = clone(model).set_params(cv=PredefinedSplit(folds)).fit(X, y, weights)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stream, "_WAITING_ROWS", waiting)
        streamed(model, X, y, weights, cuts=cuts)
    assert_allclose(model.best_score_, expected.best_score_, rtol=1e-7, atol=1e-9)
    if scoring != "correlation":  # under which many alphas tie
        assert_close(model.predict(X), expected.predict(X), 1e-6)


def test_a_long_stream_is_the_default_fit_and_mixes_kinds_of_batch():
    X, y = power_law(30_000, 12)
    kinds = [np.asarray, scipy.sparse.csr_array, lambda a: da.from_array(a, 700), np.ndarray.tolist]
    model = PathRegressor()
    for k, rows in enumerate(np.array_split(np.arange(len(y)), 12)):
        model.partial_fit(kinds[k % 4](X[rows]), y[rows])
    expected = PathRegressor().fit(X, y)
    assert_allclose(model.cv_scores_, expected.cv_scores_, rtol=1e-9)
    assert_close(model.coef_, expected.coef_, 1e-9)


def test_the_solve_waits_until_the_model_is_used(monkeypatch):
    X, y = problem(90, 4)
    solves, search = [], PathRegressor._search_stream
    monkeypatch.setattr(PathRegressor, "_search_stream", lambda *a: solves.append(search(*a)))
    model = streamed(PathRegressor("ridge", alphas=2.0), X[:60], y[:60])
    assert not solves and model.n_features_in_ == 4
    model.set_params(alphas=1e6)  # as after fit, this changes nothing until the next batch
    assert_close(model.coef_, svd_ridge(X[:60], y[:60], 2.0))
    model.predict(X), model.alpha_
    assert len(solves) == 1
    assert_close(model.partial_fit(X[60:], y[60:]).coef_, svd_ridge(X, y, 1e6))


def test_memory_does_not_grow_with_the_stream():
    X, y = power_law(500, 40)

    def run(count):
        model = PathRegressor()
        for _ in range(count):
            model.partial_fit(X, y)
        return model.predict(X)

    assert peak_bytes(lambda: run(600)) < 1.3 * peak_bytes(lambda: run(60))


def test_a_buffer_that_is_filled_again_does_no_harm_and_pickles_hold_no_rows():
    X, y = problem(200, 4)
    model, rows, targets = PathRegressor(), np.empty((20, 4)), np.empty(20)
    for start in range(0, 200, 20):
        rows[:], targets[:] = X[start : start + 20], y[start : start + 20]
        model.partial_fit(rows, targets)
    saved = pickle.dumps(model)
    assert not any(row.tobytes() in saved for row in X)
    assert_close(pickle.loads(saved).coef_, PathRegressor().partial_fit(X, y).coef_)


@pytest.mark.parametrize("names", [np.arange(6) * 10, np.array(list("abcdef"))])
def test_a_group_stays_in_one_fold_across_batches(names):
    X, y = problem(120, 4)
    which = np.arange(120) % 6
    model = streamed(PathRegressor(cv=3), X, y, groups=names[which], cuts=(30, 77))
    expected = PathRegressor(cv=PredefinedSplit(which % 3)).fit(X, y)
    assert_allclose(model.cv_scores_, expected.cv_scores_, rtol=1e-9)
    with pytest.raises(ValueError, match="one fold or group"):
        PathRegressor().partial_fit(X, y, groups=np.zeros(120)).predict(X)


@pytest.mark.parametrize("options", [{"stop": "cp"}, {"stop": "discrepancy", "noise_std": 1.1}])
def test_rules_that_count_rows_count_those_of_the_stream(options):
    X, y = problem(300, 6)
    expected = PathRegressor(**options).fit(X, y)
    assert_close(streamed(PathRegressor(**options), X, y).coef_, expected.coef_, 1e-7)


def test_offsets_drift_and_nearly_equal_columns_lose_nothing():
    rng = np.random.default_rng(0)
    a, b = rng.standard_normal((2, 20_000))
    X = np.column_stack([a, a + 1e-8 * b, 1.7e9 + np.arange(20_000.0)])
    y = b + 1e-4 * np.arange(20_000) + 1e-3 * rng.standard_normal(20_000)
    model = streamed(PathRegressor("ridge", alphas=0.0), X, y, cuts=range(1, 20_000, 3000))
    assert_allclose(model.coef_, [-1e8, 1e8, 1e-4], rtol=1e-4)


@pytest.mark.parametrize("n", [3000, 600_000])
def test_one_hot_columns_get_the_least_squares_fit_of_minimum_norm(n):
    rng = np.random.default_rng(0)
    X = np.eye(3)[rng.integers(0, 3, n)]
    y = X @ [1.0, 2.0, 6.0] + 0.01 * rng.standard_normal(n)
    for fit in (PathRegressor(alphas=0.0).fit, PathRegressor(alphas=0.0).partial_fit):
        assert_allclose(fit(X, y).coef_, [-2, -1, 3], atol=2e-3)


def test_a_bad_batch_is_refused_and_leaves_no_trace():
    X, y = problem(80, 3)
    frame, bad = pd.DataFrame(X, columns=list("abc")), X[:5].copy()
    bad[3, 1] = np.inf
    model = PathRegressor().partial_fit(frame[:50], y[:50])
    for arguments, message in [
        ((pd.DataFrame(bad, columns=list("abc")), y[:5]), "infinity at row 3, column 1"),
        ((frame * 1e200, y), "overflow"),
        ((frame[list("bac")], y), "same order"),
        ((frame, y[:, None]), "earlier batches"),
        ((frame, y[:7]), "inconsistent"),
        ((frame, y, -np.ones(80)), "not negative"),
        ((frame, y, None, np.arange(80)), "every batch"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.partial_fit(*arguments)
    with pytest.raises(ValueError, match="5 folds"):
        model.set_params(cv=3).partial_fit(frame, y)
    model.set_params(cv=None).partial_fit(frame[50:], y[50:])
    assert_close(model.predict(frame), PathRegressor().partial_fit(X, y).predict(X))


def test_what_a_stream_cannot_do_is_refused_at_the_first_batch():
    X, y = problem()
    for options in (
        {"cv": "loo"},
        {"scoring": "neg_mean_absolute_error"},
        {"store_predictions": True},
    ):
        with pytest.raises(ValueError, match="keeps sums and no rows"):
            PathRegressor(**options).partial_fit(X, y)
    with pytest.raises(TooLargeError, match="Gram matrices of 1000000 features"):
        PathRegressor().partial_fit(scipy.sparse.eye_array(2, 10**6), y[:2])
    model = PathRegressor().fit(X, y)
    before = model.predict(X)
    with pytest.raises(ValueError, match="cannot go on from fit"):
        model.partial_fit(X, y)
    assert_array_equal(model.predict(X), before)
    assert_array_equal(PathRegressor().partial_fit(X, -y).fit(X, y).predict(X), before)


def test_a_target_that_is_constant_in_one_fold_scores_as_it_does_in_memory():
    X, y = problem(600, 3)
    groups = np.arange(600) // 20 % 3
    y[groups == 1] = 0.1
    model = PathRegressor("ridge", cv=3, scoring="r2")
    for start in range(0, 600, 60):
        rows = slice(start, start + 60)
        model.partial_fit(X[rows], y[rows], groups=groups[rows]).predict(X)
    expected = clone(model).set_params(cv=PredefinedSplit(groups)).fit(X, y)
    assert_allclose(model.cv_scores_, expected.cv_scores_, rtol=1e-8)


def test_predicting_in_another_thread_loses_no_batch():
    X, y = problem(3000, 3)
    model = PathRegressor().partial_fit(X[:30], y[:30])
    with ThreadPoolExecutor(1) as pool:
        reader = pool.submit(lambda: [model.predict(X[:2]) for _ in range(40)])
        streamed(model, X[30:], y[30:], cuts=range(10, 2970, 10))
        reader.result()
    assert_close(model.coef_, PathRegressor().partial_fit(X, y).coef_)
