"""Default validation holds out copies of a row together, and leaves chance repeats alone."""

import pickle

import dask.array as da
import numpy as np
import pytest
import scipy.sparse
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from references import assert_close, fold_curve, pooled_curve, problem, uneven_weights
from scipy.sparse.linalg import aslinearoperator
from sklearn.model_selection import LeaveOneGroupOut
from sklearn.preprocessing import PolynomialFeatures

from ridgepath import PathClassifier, PathRegressor, RidgeCV
from ridgepath.data.hashing import hash_rows
from ridgepath.selection.copies import find_copies

ALPHAS = np.array([3000.0, 100.0, 3.0])
STORAGES = {
    "dense": np.asarray,
    "sparse": scipy.sparse.csr_array,
    "disk": lambda X: zarr.array(X, chunks=(50, X.shape[1])),
    "disk by columns": lambda X: zarr.array(X, chunks=(len(X), 16)),
    "dask": lambda X: da.from_array(X, chunks=(70, -1)),
}


def make_noise(row_count, feature_count, repeat_count=3):
    """Shuffled copies of rows whose target is independent of them, and each row's original."""
    rng = np.random.default_rng(0)
    source = rng.permutation(np.repeat(np.arange(row_count), repeat_count))
    X, y = rng.standard_normal((row_count, feature_count)), rng.standard_normal(row_count)
    return X[source], y[source], source


def encode_one_hot(*codes):
    return np.hstack([np.eye(each.max() + 1)[each] for each in codes])


def find_all_copies(X, y):
    return find_copies(X, y.reshape(len(y), -1), np.arange(len(y)))


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("options", [{}, {"engine": "krylov"}, {"method": "cg"}], ids=str)
def test_copies_of_noise_score_no_better_than_the_mean(options, storage):
    X, y, _ = make_noise(60, 90)
    model = PathRegressor(scoring="r2", **options).fit(STORAGES[storage](X), y)
    assert model.best_score_ < 0.1


def test_copies_are_found_in_an_operator_and_across_groups():
    X, y, source = make_noise(60, 90, 2)
    assert PathRegressor(scoring="r2").fit(aslinearoperator(X), y).best_score_ < 0.1
    groups = 2 * (source // 12) + np.arange(len(y)) % 2
    model, expected = (PathRegressor().fit(X, y, groups=each) for each in (groups, source // 12))
    assert_allclose(np.sort(model.cv_scores_), np.sort(expected.cv_scores_))


@pytest.mark.parametrize("feature_count", [7, 60])
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("scoring", ["r2", "correlation"])
@pytest.mark.parametrize("jitter", [0.0, 0.3])
def test_leave_one_out_leaves_out_all_copies(jitter, scoring, standardize, feature_count, store):
    X, y = problem(24, 60)
    X[:, feature_count:] = X[:, :1]
    source = np.random.default_rng(0).integers(24, size=50)
    X, y = X[source], y[source] + jitter * np.random.default_rng(1).standard_normal(50)
    weights = uneven_weights(50)
    model = PathRegressor(alphas=ALPHAS, scoring=scoring, standardize=standardize)
    splits = list(LeaveOneGroupOut().split(X, groups=source))
    for method, curve in model.fit(store(X), y, weights).cv_curves_.items():
        expected = pooled_curve(
            X, y, method, ALPHAS, splits, weights, scoring, standardize=standardize
        )
        assert_allclose(curve.scores, expected, rtol=1e-6)


@settings(max_examples=20, derandomize=True, database=None, deadline=None)
@given(st.integers(0, 999), st.integers(4, 50), st.booleans())
def test_repeated_rows_give_the_default_fit_of_integer_weights(seed, feature_count, fit_intercept):
    X, Y = problem(25, feature_count, 2, seed=seed)
    weights = np.random.default_rng(seed).integers(1, 4, 25)
    source = np.repeat(np.arange(25), weights)
    options = {"fit_intercept": fit_intercept, "store_predictions": True}
    model = PathRegressor("ridge", **options).fit(X[source], Y[source])
    expected = PathRegressor("ridge", **options).fit(X, Y, weights)
    assert model.best_score_ == pytest.approx(expected.best_score_)
    assert_close(model.coef_, expected.coef_, 1e-6)
    assert_close(model.cv_predictions_, expected.cv_predictions_[source], 1e-6)


def test_an_explicit_cv_and_the_drop_in_class_keep_their_splits():
    X, y, _ = make_noise(12, 20, 2)
    rows = np.arange(len(y))
    expected = fold_curve(X, y, "ridge", ALPHAS, [(rows != i, rows == i) for i in rows])
    curve = PathRegressor("ridge", alphas=ALPHAS, cv="loo").fit(X, y).cv_curves_["ridge"]
    assert_allclose(curve.scores, expected, rtol=1e-7)
    assert RidgeCV(ALPHAS).fit(X, y).best_score_ == pytest.approx(expected.max())


def test_an_oversampled_class_is_not_learned_by_heart(store):
    rng = np.random.default_rng(0)
    X = (rng.random((150, 300)) < 0.1).astype(float)
    source = np.r_[np.arange(120), rng.integers(120, 150, 120)]
    model = PathClassifier(scoring="balanced_accuracy").fit(store(X[source]), source >= 120)
    assert model.best_score_ < 0.7


@pytest.mark.parametrize("kind", ["dense", "sparse", "dask"])
@pytest.mark.parametrize("batch_size", [7, 60, 1000])
def test_a_stream_keeps_copies_in_one_fold_across_batches(batch_size, kind):
    X, y, _ = make_noise(60, 50)
    model = PathRegressor(scoring="r2")
    for start in range(0, len(y), batch_size):
        rows = slice(start, start + batch_size)
        model.partial_fit(STORAGES[kind](X[rows]), y[rows]).predict(X[:1])
    assert model.best_score_ < 0.1


def test_a_pickled_stream_holds_no_row_hash():
    X, y = problem(400, 4)
    model = PathRegressor().partial_fit(X, y)
    model.predict(X)
    saved = pickle.dumps(model)
    assert not any(value.tobytes() in saved for value in hash_rows(X, np.arange(400)))


@pytest.mark.parametrize("storage", ["disk", "dask"])
def test_one_pass_over_tall_strips_gives_the_folds_of_the_array(storage):
    X, y, _ = make_noise(40, 20, 600)
    weights = (np.arange(len(y)) % 9 > 0) * uneven_weights(len(y))
    stored = zarr.array(X, chunks=(5000, 20)) if storage == "disk" else da.from_array(X, (5000, 20))
    model, expected = (PathRegressor(scoring="r2").fit(each, y, weights) for each in (stored, X))
    assert expected.best_score_ < 0.2
    assert_allclose(model.cv_scores_, expected.cv_scores_, rtol=1e-7)


def make_discrete_problems():
    rng = np.random.default_rng(0)
    level, other = rng.integers(40, size=600), rng.integers(4, size=600)
    effects, noise = rng.standard_normal(40), rng.standard_normal(600)
    X, dose = encode_one_hot(level), other + 1.0
    few, many = np.repeat(np.arange(100), 3), np.repeat(np.arange(600), 3)
    bits = level[:, None] >> np.arange(4) & 1
    interactions = PolynomialFeatures(4, interaction_only=True).fit_transform(bits)
    return {
        "one-hot, continuous y": (X, effects[level] + noise),
        "one-hot, labels": (X, effects[level] + noise > 0),
        "one-hot, exact labels": (X, level % 3),
        "one-hot, noise-free y": (X, effects[level]),
        "scaled one-hot, ratings": ((X - 0.025) / X.std(axis=0), np.round(effects[level] + noise)),
        "two factors": (encode_one_hot(level, other), effects[level] + other > 1),
        "nested factors": (encode_one_hot(few, few // 10), noise[:300]),
        "many nested levels, exact labels": (
            encode_one_hot(many, many // 10, many // 50),
            noise[many] > 0,
        ),
        "levels with a code and a name": (encode_one_hot(few, 99 - few), noise[few] > 0),
        "interactions, exact labels": (interactions, level % 16 % 3),
        "ordinal coding, exact labels": (level[:, None] > np.arange(39), effects[level] > 0),
        "one-hot and attributes, exact labels": (
            np.column_stack([X, effects[level], level]),
            level % 3,
        ),
        "default record": (np.maximum(noise, 0)[:, None] * [1, 2, 3], np.maximum(noise, 0)),
        "binary columns": (rng.integers(2, size=(600, 8)), noise > 0),
        "powers of a dose": (np.column_stack([dose, dose**2, dose**3]), dose + noise),
        "attributes of a level": (rng.standard_normal((40, 30))[level], effects[level] + noise),
    }


@pytest.mark.parametrize("name", make_discrete_problems())
def test_rows_that_are_equal_by_design_are_held_out_singly(name, store):
    X, y = make_discrete_problems()[name]
    assert find_all_copies(store(X), y) is None


def make_copied_problems():
    rng = np.random.default_rng(0)
    users, items = np.divmod(rng.choice(200 * 150, 1000, replace=False), 150)
    level = rng.integers(40, size=200)
    return {
        "genotypes": (rng.integers(3, size=(100, 400), dtype=np.int8), rng.integers(2, size=100)),
        "ratings": (encode_one_hot(users, items), rng.integers(5, size=1000)),
        "one-hot, continuous y": (encode_one_hot(level), rng.standard_normal(200)),
        "short texts": (rng.random((200, 1000)) < 0.01, rng.integers(2, size=200)),
        "three columns": (rng.standard_normal((50, 3)), rng.integers(2, size=50)),
        "tall": (rng.standard_normal((4000, 60), np.float32), rng.standard_normal(4000)),
    }


@pytest.mark.parametrize("name", make_copied_problems())
def test_copies_are_found_in_any_kind_of_data(name, store):
    X, y = make_copied_problems()[name]
    source = np.tile(np.arange(len(y)), 2)
    assert np.mean(find_all_copies(store(X[source]), y[source]) == source) > 0.97


@pytest.mark.parametrize(("feature_count", "single_count"), [(20, 0), (4, 300)])
def test_many_copies_of_labeled_rows_are_found(feature_count, single_count, store):
    X = np.random.default_rng(0).standard_normal((30 + single_count, feature_count))
    source = np.r_[np.arange(len(X)), np.tile(np.arange(30), 20)]
    assert_array_equal(find_all_copies(store(X[source]), source % 2), source)


def test_a_row_has_one_hash_in_every_type_and_storage():
    X = np.random.default_rng(0).integers(-2, 3, (200, 40)).astype(np.int8)
    rows = np.arange(3, 200, 2)
    expected = hash_rows(X, rows)
    assert len(set(expected)) == len(rows)
    for same in (np.where(X, X, np.float32(-0.0)), np.asfortranarray(X), scipy.sparse.csr_array(X)):
        assert_array_equal(hash_rows(same, rows), expected)
