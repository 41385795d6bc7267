"""Inputs on which ridge libraries have been reported to go wrong."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from references import (
    FOLDS,
    METHODS,
    SHAPES,
    Reference,
    assert_close,
    fold_curve,
    loo_curve,
    neg_mse,
    problem,
    rms,
    svd_ridge,
    uneven_weights,
    with_spectrum,
)
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge
from sklearn.metrics import make_scorer
from sklearn.model_selection import GroupKFold

from ridgepath import PathClassifier, PathRegressor, RidgeClassifierCV, RidgeCV

ALPHAS = np.array([1000.0, 100.0, 10.0, 1.0, 0.1])
each_method = pytest.mark.parametrize("method", METHODS)
each_shape = pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)


@pytest.fixture(params=["loo", "exact", "krylov"])
def search(request):
    """The parameters of each way to validate."""
    return {"cv": "loo"} if request.param == "loo" else {"cv": FOLDS, "engine": request.param}


def assert_same_search(model, expected, tolerance=1e-7):
    """Alphas are not compared: once an iteration has converged, all later ones tie."""
    assert model.method_ == expected.method_
    assert model.best_score_ == pytest.approx(expected.best_score_, rel=tolerance)
    assert_close(model.coef_, expected.coef_, tolerance)
    assert_close(model.intercept_, expected.intercept_, tolerance)


@each_shape
@pytest.mark.parametrize("kind", ["csr_array", "csr_matrix", "csc_array", "coo_matrix"])
def test_sparse_input_keeps_the_intercept(kind, shape, search):
    X, y = problem(*shape)
    X[np.abs(X) < 1] = 0
    model = PathRegressor(**search).fit(getattr(scipy.sparse, kind)(X), y + 10)
    assert_same_search(model, PathRegressor(**search).fit(X, y + 10))
    assert model.predict(getattr(scipy.sparse, kind)(X)).mean() == pytest.approx(y.mean() + 10)


@each_shape
def test_doubled_weights_and_alphas_give_the_unweighted_fit(shape, search, store):
    X, y = problem(*shape)
    plain = PathRegressor(alphas=ALPHAS, **search).fit(X, y)
    doubled = PathRegressor(alphas=2 * ALPHAS, **search).fit(store(X), y, np.full(len(y), 2))
    assert doubled.alpha_ == 2 * plain.alpha_
    assert doubled.best_score_ == pytest.approx(plain.best_score_)
    assert_close(doubled.predict(X), plain.predict(X))


@each_shape
def test_validation_and_the_final_fit_weight_rows_alike(shape, engine, store):
    X, y = problem(*shape)
    weights = np.geomspace(1, 0.01, len(y))
    model = PathRegressor("ridge", cv=FOLDS, engine=engine).fit(store(X), y, weights)
    assert_close(model.predict(X), Ridge(model.alpha_).fit(X, y, weights).predict(X))
    curve = model.cv_curves_["ridge"]
    alphas, scores = curve.alphas[:40:4], curve.scores[:40:4]
    assert_allclose(scores, fold_curve(X, y, "ridge", alphas, FOLDS.split(X), weights), rtol=1e-7)


@each_shape
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("cv", [None, "loo"])
def test_rows_of_zero_weight_do_not_leak_in(cv, standardize, shape, engine, store):
    X, y = problem(10 * shape[0], shape[1])
    kept = np.arange(len(y)) % 10 == 3
    X[~kept] *= 1e9
    y[~kept] = 1e15
    model = PathRegressor(cv=cv, standardize=standardize, engine=engine)
    expected = PathRegressor(**model.get_params()).fit(X[kept], y[kept])
    assert_same_search(model.fit(store(X), y, kept), expected)


def test_a_fold_of_no_weight_is_left_out(engine, store):
    X, y = problem()
    weights = np.arange(40) >= 10
    model = PathRegressor(cv=4, engine=engine).fit(store(X), np.where(weights, y, 1e12), weights)
    assert_same_search(model, PathRegressor(cv=3).fit(X[10:], y[10:]))


@each_shape
@pytest.mark.parametrize(
    ("x_unit", "y_unit", "weight_unit"),
    [(1, 1, 1e10), (1, 1, 1e-10), (1e-8, 1, 1), (1e8, 1, 1), (1e8, 1e-8, 1e10), (1e-8, 1e8, 1)],
)
def test_extreme_units_change_nothing(x_unit, y_unit, weight_unit, shape, search, store):
    X, y = problem(*shape)
    weights = uneven_weights(len(y))
    plain = PathRegressor(**search).fit(X, y, weights)
    scaled = PathRegressor(**search).fit(store(X * x_unit), y * y_unit, weights * weight_unit)
    assert scaled.best_score_ / y_unit**2 == pytest.approx(plain.best_score_, rel=1e-7)
    assert_close(scaled.predict(store(X * x_unit)) / y_unit, plain.predict(X), 1e-7)


@pytest.mark.parametrize("method", ["ridge", "gf"])
@pytest.mark.parametrize("p", [7, 50])
def test_one_enormous_weight_does_not_break_leave_one_out(p, method, store):
    X, y = problem(20, p)
    weights = np.where(np.arange(20) == 4, 1e10, 1.0)
    model = PathRegressor(method, alphas=ALPHAS, cv="loo").fit(store(X), y, weights)
    expected = loo_curve(X, y, method, ALPHAS, weights)
    assert_allclose(model.cv_curves_[method].scores, expected, rtol=1e-4)


@pytest.mark.parametrize("method", ["ridge", "gf"])
@pytest.mark.parametrize("p", [19, 20, 50])
def test_centring_does_not_leak_into_leave_one_out(p, method, store):
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((20, p)), rng.standard_normal(20)
    alphas = [100.0, 1.0, 1e-2, 1e-5]
    model = PathRegressor(method, alphas=alphas, cv="loo").fit(store(X), y)
    assert_allclose(model.cv_curves_[method].scores, loo_curve(X, y, method, alphas), rtol=1e-6)
    assert model.best_score_ < -0.5 * y.var()


@pytest.mark.parametrize("alphas", [None, [0.0, 1e-12, 1.0]], ids=["default", "with zero"])
def test_noise_free_data_are_fitted_exactly(alphas, search, store):
    X, y = problem(150, 50, noise=0)
    model = PathRegressor(alphas=alphas, **search).fit(store(X[:100]), y[:100])
    assert model.score(X[100:], y[100:]) == pytest.approx(1, abs=1e-12)
    assert all(np.isfinite(curve.scores).all() for curve in model.cv_curves_.values())


def test_alpha_zero_on_wide_data_scores_as_the_limit_of_small_alphas(search, store):
    X, y = problem(20, 45)
    model = PathRegressor(alphas=[0.0, 1e-7], **search).fit(store(X), y)
    for curve in model.cv_curves_.values():
        assert curve.scores[0] == pytest.approx(curve.scores[1], rel=1e-6)


def test_a_nan_score_never_wins(search, store):
    def undefined_near_the_mean(y, predictions):
        return np.nan if predictions.std() < 0.3 * y.std() else neg_mse(y, predictions)

    X, y = problem()
    scoring = make_scorer(undefined_near_the_mean)
    model = PathRegressor("ridge", alphas=[1e6, 1.0, 1e5], scoring=scoring, **search)
    assert model.fit(store(X), y).alpha_ == 1.0
    with pytest.raises(ValueError, match="NaN for every alpha"):
        model.set_params(alphas=[1e6, 1e5]).fit(store(X), y)


def test_a_scorer_sees_the_original_units(search, store):
    X, y = problem()
    y, weights = 1000 * y + 5000, uneven_weights(len(y))
    seen = set()

    def watched(truth, predictions, sample_weight=None):
        seen.update(zip(truth, sample_weight))
        return neg_mse(truth, predictions, sample_weight)

    model = PathRegressor("ridge", scoring=make_scorer(watched), **search).fit(store(X), y, weights)
    assert seen == set(zip(y, weights))
    assert_same_search(model, PathRegressor("ridge", **search).fit(X, y, weights))


def test_the_default_search_finds_a_weak_signal_in_large_units(search, store):
    X, y = problem(60, 10, noise=6)
    X *= 1e6
    model = PathRegressor("ridge", **search).fit(store(X), y)
    fine = PathRegressor("ridge", alphas=np.logspace(-3, 20, 500), cv=search["cv"]).fit(X, y)
    assert 1e12 < model.alpha_ < 1e17
    assert model.best_score_ == pytest.approx(fine.best_score_, rel=1e-3)


@each_method
def test_no_signal_gives_about_the_mean(method, search, store):
    X, y = problem(60, 10)
    noise = y - Reference(X, y).predict(X, "ridge", 1e-9)
    noise += 1e-3 * (X[:, 0] - X[:, 0].mean())
    model = PathRegressor(method, **search).fit(store(X), noise + 7)
    assert rms(model.predict(X) - 7) < 1e-3


def test_the_lower_of_two_minima_is_found(search, store):
    rng = np.random.default_rng(0)
    X, U = with_spectrum(200, np.r_[np.linspace(1, 2, 80), np.full(3, 1e-6)])
    y = U[:, :80] @ rng.standard_normal(80) / 12 + U[:, 80:].sum(axis=1) + rng.standard_normal(200)
    model = PathRegressor("ridge", **search).fit(store(X), y)
    curve = model.cv_curves_["ridge"]
    early, between = curve.scores[curve.alphas > 1].max(), curve.scores[curve.alphas > 1][-1]
    assert model.best_score_ > early > between
    assert model.alpha_ < 1e-3


@each_shape
def test_alphas_per_target_with_groups_are_separate_searches(shape, engine, store):
    X, Y = problem(*shape, targets=2, noise=0.05)
    Y[:, 1] += 10 * np.random.default_rng(5).standard_normal(len(Y))
    groups = np.arange(len(Y)) % 6
    options = {"cv": GroupKFold(3), "engine": engine}
    both = PathRegressor(alpha_per_target=True, **options).fit(store(X), Y, groups=groups)
    for k in range(2):
        alone = PathRegressor(**options).fit(X, Y[:, k], groups=groups)
        assert both.method_[k] == alone.method_
        assert both.best_score_[k] == pytest.approx(alone.best_score_)
        assert_close(both.coef_[k], alone.coef_, 1e-7)
    assert both.alpha_[0] < both.alpha_[1]


@each_shape
@pytest.mark.parametrize("dtype", [np.uint8, np.int8, bool])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_integer_and_boolean_data_give_the_float_fit(fit_intercept, dtype, shape, search, store):
    rng = np.random.default_rng(0)
    X = (rng.integers(0, 256, shape) * (rng.random(shape) < 0.6)).astype(dtype)
    signal = X[:, :3].sum(axis=1, dtype=float)
    y = (200 * (signal - signal.min()) / np.ptp(signal) + rng.integers(50, size=len(X))).astype("B")
    options = {"fit_intercept": fit_intercept, **search}
    model = PathRegressor(**options).fit(store(X), y)
    expected = PathRegressor(**options).fit(X.astype(float), y.astype(float))
    assert_same_search(model, expected)
    assert_close(model.predict(store(X)), expected.predict(X.astype(float)))


@pytest.mark.parametrize("kind", [PathClassifier, RidgeClassifierCV])
def test_unsigned_labels_give_the_fit_of_signed_ones(kind, store):
    X, y = problem()
    labels = y > np.median(y)
    model = kind().fit(store(X), labels.astype(np.uint8))
    assert_close(model.coef_, kind().fit(X, 2 * labels - 1).coef_)
    assert model.predict(X).dtype == np.uint8


@pytest.mark.parametrize("kind", [PathClassifier, RidgeClassifierCV])
def test_leave_one_out_accuracy_on_random_labels_is_about_a_half(kind, store):
    rng = np.random.default_rng(0)
    X, labels = rng.standard_normal((300, 20)), rng.permutation(300) % 2
    model = kind(alphas=[1.0, 10.0], scoring="accuracy").fit(store(X), labels)
    assert 0.4 < model.best_score_ < 0.6


@each_shape
def test_a_large_offset_in_float32_does_not_cancel(shape, search, store):
    X, y = problem(*shape)
    X = (X + 1e4).astype(np.float32)
    centred = X - X.mean(axis=0, dtype=np.float64)
    model = PathRegressor("ridge", alphas=ALPHAS, **search).fit(store(X), y)
    expected = PathRegressor("ridge", alphas=ALPHAS, cv=search["cv"]).fit(centred, y)
    assert_allclose(model.cv_curves_["ridge"].scores, expected.cv_curves_["ridge"].scores, 1e-5)
    assert_close(model.coef_, expected.coef_, 1e-5)
    # The intercept is near 1e4, where float32 numbers lie 1e-3 apart.
    assert_allclose(model.predict(store(X)), expected.predict(centred), atol=2e-3, rtol=0)


@each_shape
@pytest.mark.parametrize("span", [100.0, 3e7])
def test_a_column_of_timestamps_does_not_cancel(span, shape, search, store):
    X, y = problem(*shape)
    X[:, 0] = 1.7e9 + np.random.default_rng(0).uniform(0, span, len(y))
    model = PathRegressor("ridge", alphas=ALPHAS, **search).fit(store(X), y)
    centred = X - X.mean(axis=0)
    assert_close(model.predict(store(X)), centred @ svd_ridge(X, y, model.alpha_) + y.mean(), 1e-6)


def test_columns_that_are_1e_8_apart_are_told_apart(search, store):
    X, _ = problem(60, 5)
    difference = np.random.default_rng(1).standard_normal(60)
    X[:, 1] = X[:, 0] + 1e-8 * difference
    y = X[:, 2] + difference
    fixed = PathRegressor(alphas=0.0, **search).fit(store(X), y)
    assert_close(fixed.coef_, svd_ridge(X, y, 0.0), 1e-6)
    assert PathRegressor(**search).fit(store(X), y).score(X, y) > 1 - 1e-6


@pytest.mark.parametrize("shape", [(20, 4), (10, 25)], ids=["tall", "wide"])
def test_float32_with_duplicated_rows_and_columns_gets_the_right_fit(shape, search, store):
    X, y = problem(*shape)
    X, y = np.tile(X, (2, 2)).astype(np.float32), np.tile(y, 2).astype(np.float32)
    model = PathRegressor("ridge", **search).fit(store(X), y)
    centred = X - X.mean(axis=0, dtype=np.float64)
    least_squares = np.linalg.pinv(centred, 1e-10) @ (y - y.mean(dtype=np.float64))
    assert_close(model.predict(X), centred @ svd_ridge(X, y, model.alpha_) + y.mean(), 1e-5)
    assert_close(PathRegressor(alphas=0.0, **search).fit(store(X), y).coef_, least_squares, 1e-5)


@each_shape
@pytest.mark.parametrize("standardize", [False, True])
def test_constant_and_empty_columns_get_zero_coefficients(standardize, shape, search, store):
    X, y = problem(*shape)
    padded = np.column_stack([np.zeros(len(y)), np.full(len(y), 0.1), X])
    weights, options = uneven_weights(len(y)), {"standardize": standardize, **search}
    model = PathRegressor(**options).fit(store(padded), y, weights)
    assert_close(model.coef_, np.r_[0, 0, PathRegressor(**options).fit(X, y, weights).coef_])


@each_method
@pytest.mark.parametrize("per_target", [False, True])
def test_constant_and_empty_targets_get_zero_coefficients(per_target, method, search, store):
    X, y = problem(20, 7)
    Y = np.column_stack([np.zeros(20), y, np.full(20, 0.1)])
    model = PathRegressor(method, alpha_per_target=per_target, **search).fit(store(X), Y)
    alone = PathRegressor(method, **search).fit(X, y)
    assert_close(model.coef_, np.stack([np.zeros(7), alone.coef_, np.zeros(7)]))
    assert_close(model.intercept_, np.array([0, alone.intercept_, 0.1]))


@each_method
@each_shape
@pytest.mark.parametrize("value", [0.0, 0.1])
def test_features_that_never_vary_give_the_mean(value, shape, method, search, store):
    y = problem(*shape)[1]
    model = PathRegressor(method, **search).fit(store(np.full(shape, value)), y)
    assert not model.coef_.any()
    assert model.intercept_ == pytest.approx(y.mean())


def degenerate(name):
    X, y = problem(40, 6)
    if name == "orthogonal":
        X = with_spectrum(40, np.ones(6))[0]
    elif name == "one-hot":
        X = np.eye(5)[np.arange(40) % 5]
    elif name == "identity":
        X = np.eye(40)
    elif name == "rank 1":
        X = np.outer(X[:, 0], np.arange(1, 7))
    elif name == "one fold finishes first":
        X[next(FOLDS.split(X))[0], 1:] = 0
    elif name == "one fold has a constant target":
        y[next(FOLDS.split(X))[0]] = 2
    return X, y


@each_method
@pytest.mark.parametrize(
    "name",
    [
        "orthogonal",
        "one-hot",
        "identity",
        "rank 1",
        "one fold finishes first",
        "one fold has a constant target",
    ],
)
def test_an_early_breakdown_of_lanczos_gives_the_exact_answer(name, method, engine, store):
    X, y = degenerate(name)
    alphas = ALPHAS[:3]
    model = PathRegressor(method, alphas=alphas, cv=FOLDS, engine=engine).fit(store(X), y)
    expected = fold_curve(X, y, method, alphas, FOLDS.split(X))
    assert_allclose(model.cv_curves_[method].scores, expected, rtol=1e-8)
    assert_close(model.coef_, Reference(X, y).coef(method, model.alpha_))


@pytest.mark.parametrize("alpha", [0.0, 1e-12, 1e-6])
@pytest.mark.parametrize("condition", [1e4, 1e8])
def test_a_badly_conditioned_fit_is_the_direct_solution(condition, alpha, engine, store):
    X, U = with_spectrum(120, np.geomspace(1, condition**-2, 40))
    y = U.sum(axis=1)
    model = PathRegressor(alphas=alpha, engine=engine).fit(store(X), y)
    assert_close(model.predict(X), X @ svd_ridge(X, y, alpha), 1e-6)


@pytest.mark.parametrize("alphas", [None, 1e-6], ids=["tuned", "fixed"])
def test_only_the_callers_own_max_iter_ends_a_run_unconverged(alphas, store):
    X, U = with_spectrum(120, np.geomspace(1, 1e-8, 40))
    y = U.sum(axis=1)
    with pytest.warns(ConvergenceWarning, match="max_iter=3"):
        model = PathRegressor(alphas=alphas, cv=FOLDS, max_iter=3).fit(store(X), y)
    assert model.n_iter_ == 3
    assert np.isfinite(model.coef_).all()
    assert PathRegressor(alphas=alphas, cv=FOLDS, max_iter=1000).fit(store(X), y).score(X, y) > 0.9


LAYOUTS = {
    "c": np.array,
    "fortran": np.asfortranarray,
    "strided": lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
    "reversed": lambda a: a[::-1].copy()[::-1],
    "big-endian": lambda a: a.astype(">f8"),
}


@each_shape
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_arrays_of_any_layout_are_only_read(layout, fit_intercept, shape, search):
    originals = (*problem(*shape, targets=2), uneven_weights(shape[0]))
    options = {"standardize": True, "fit_intercept": fit_intercept, **search}
    expected = PathRegressor(**options).fit(*(array.copy() for array in originals))
    for writeable in (True, False):
        inputs = [layout(array) for array in originals]
        for array in inputs:
            array.flags.writeable = writeable
        assert_same_search(PathRegressor(**options).fit(*inputs), expected)
        for array, original in zip(inputs, originals):
            assert_array_equal(array, original)


@each_shape
@pytest.mark.parametrize("copies", [1, 2], ids=["unsorted", "duplicates"])
def test_csr_with_unsorted_or_duplicate_entries_is_only_read(copies, shape, search):
    (n, p), (X, y) = shape, problem(*shape)
    parts = (
        np.tile(X[:, ::-1] / copies, copies).ravel(),
        np.tile(np.arange(p)[::-1], copies * n),
        np.arange(n + 1) * p * copies,
    )
    messy = scipy.sparse.csr_array(tuple(part.copy() for part in parts), shape=shape)
    model = PathRegressor(standardize=True, **search).fit(messy, y)
    assert_same_search(model, PathRegressor(standardize=True, **search).fit(X, y))
    assert_close(model.predict(messy), model.predict(X))
    for part, original in zip((messy.data, messy.indices, messy.indptr), parts):
        assert_array_equal(part, original)


@pytest.mark.parametrize("cv", [None, 4])
def test_ridge_cv_survives_the_hard_cases_together(cv, store):
    X, y = problem(60, 7)
    weights = np.where(np.arange(60) % 3, 1e10, 0.0)
    padded = np.column_stack([1e-8 * X, np.zeros(60), np.full(60, 1.7e9)])
    model = RidgeCV(1e-6 * ALPHAS, cv=cv).fit(store(padded), np.where(weights, y, 1e9), weights)
    expected = RidgeCV(ALPHAS, cv=cv).fit(X[weights > 0], y[weights > 0])
    assert model.alpha_ == pytest.approx(1e-6 * expected.alpha_)
    assert_close(model.predict(store(padded)), expected.predict(X))
