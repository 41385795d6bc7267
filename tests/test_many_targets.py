"""Hundreds of targets at once, as in brain encoding."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from references import (
    Reference,
    assert_close,
    fold_curve,
    loo_curve,
    peak_bytes,
    pooled_curve,
    power_law,
    problem,
    rms,
    uneven_weights,
)
from sklearn import linear_model
from sklearn.model_selection import LeaveOneGroupOut

from ridgepath import PathRegressor, RidgeCV

ALPHAS = np.geomspace(1e4, 0.1, 6)
RUNS = np.repeat(np.arange(4), 12)
each_width = pytest.mark.parametrize("p", [10, 70], ids=["tall", "wide"])


def voxels(p, count):
    return problem(len(RUNS), p, count, noise=np.geomspace(0.1, 20, count))


@each_width
@pytest.mark.parametrize("scoring", [None, "r2", "correlation"])
def test_each_target_has_its_own_curve_with_one_run_left_out(scoring, p, engine):
    X, Y = voxels(p, 70)
    weights, splits = uneven_weights(len(X)), list(LeaveOneGroupOut().split(X, groups=RUNS))
    model = PathRegressor(alphas=ALPHAS, cv="loo", scoring=scoring, alpha_per_target=True)
    model.set_params(engine=engine).fit(X, Y, weights, RUNS)
    assert model.alpha_.shape == model.method_.shape == model.best_score_.shape == (70,)
    tolerance = model.tol if engine == "krylov" else 1e-8
    for k in (0, 33, 69):
        method, alpha = model.method_[k], model.alpha_[k]
        arguments = X, Y[:, k], method, ALPHAS, splits, weights
        expected = pooled_curve(*arguments, scoring) if scoring else fold_curve(*arguments)
        assert_allclose(model.cv_curves_[method].scores[:, k], expected, rtol=tolerance)
        assert model.best_score_[k] == pytest.approx(expected.max(), rel=tolerance)
        fitted = Reference(X, Y[:, k], weights).predict(X, method, alpha)
        error = np.sqrt(-fold_curve(X, Y[:, k], method, [alpha], splits, weights).item())
        assert rms(model.predict(X)[:, k] - fitted) <= tolerance * error


@each_width
def test_leave_one_out_gives_each_target_its_own_curve(p):
    X, Y = voxels(p, 600)
    model = PathRegressor(alphas=ALPHAS, cv="loo", alpha_per_target=True).fit(X, Y)
    for method, k in [("ridge", 0), ("gf", 300), ("ridge", 599)]:
        expected = loo_curve(X, Y[:, k], method, ALPHAS)
        assert_allclose(model.cv_curves_[method].scores[:, k], expected, rtol=1e-7)


@each_width
@pytest.mark.parametrize("cv", ["loo", 4])
def test_each_target_gets_the_method_and_model_it_would_get_alone(cv, p):
    X, Y = voxels(p, 80)
    model = PathRegressor(cv=cv, alpha_per_target=True).fit(X, Y)
    assert set(model.method_) == {"ridge", "gf"}
    for k in [*np.flatnonzero(model.method_ == "gf")[:4], *range(0, 80, 16)]:
        alone = PathRegressor(cv=cv).fit(X, Y[:, k])
        assert model.method_[k] == alone.method_
        assert_close(model.coef_[k], alone.coef_, 1e-7)


@each_width
def test_a_shared_alpha_follows_the_mean_of_the_targets_curves(p, engine):
    X, Y = voxels(p, 70)
    options = {"alphas": ALPHAS, "cv": 4, "scoring": "r2", "engine": engine}
    shared = PathRegressor("gf", **options).fit(X, Y)
    each = PathRegressor("gf", alpha_per_target=True, **options).fit(X, Y).cv_curves_["gf"].scores
    assert_allclose(shared.cv_curves_["gf"].scores, each.mean(axis=1))
    assert shared.alpha_ == ALPHAS[each.mean(axis=1).argmax()]


@each_width
@pytest.mark.parametrize("scoring", [None, "correlation"])
@pytest.mark.parametrize(
    "search", [{"cv": "loo"}, {"cv": 4, "engine": "exact"}, {"cv": 4, "engine": "krylov"}], ids=str
)
def test_float32_stays_float32_and_accurate(search, scoring, p):
    X, Y = (array.astype(np.float32) for array in voxels(p, 70))
    X, Y = X + 100, Y + 1000
    options = {"alphas": ALPHAS, "scoring": scoring, "alpha_per_target": True}
    single = PathRegressor(**options, **search).fit(X, Y)
    double = PathRegressor(**options, cv=search["cv"]).fit(X.astype(float), Y.astype(float))
    assert single.coef_.dtype == single.intercept_.dtype == single.predict(X).dtype == np.float32
    for method, curve in double.cv_curves_.items():
        assert_allclose(single.cv_curves_[method].scores, curve.scores, rtol=1e-3, atol=1e-4)
    same = (single.alpha_ == double.alpha_) & (single.method_ == double.method_)
    assert same.mean() > 0.8
    assert_close(single.coef_[same], double.coef_[same], 1e-3)


def test_a_constant_target_among_many_has_a_correlation_of_zero(engine):
    X, Y = voxels(10, 70)
    Y[:, 5] = 2.5
    model = PathRegressor(cv=4, scoring="correlation", alpha_per_target=True, engine=engine)
    assert np.isfinite(model.fit(X, Y).best_score_).all()
    assert model.best_score_[5] == 0
    assert_allclose(model.predict(X)[:, 5], 2.5)


def test_thousands_of_targets_match_scikit_learn():
    X, Y = voxels(70, 5000)
    ours = RidgeCV(ALPHAS, alpha_per_target=True).fit(X, Y)
    theirs = linear_model.RidgeCV(ALPHAS, alpha_per_target=True).fit(X, Y)
    for name in ["alpha_", "best_score_", "coef_", "intercept_"]:
        assert_close(getattr(ours, name), getattr(theirs, name))


@pytest.mark.parametrize("kind", [PathRegressor, RidgeCV])
def test_a_huge_coef_is_built_only_when_asked_for(kind, store):
    X, Y = problem(20, 6000, 2500)
    coef_bytes = 8 * 6000 * 2500
    model = kind(alphas=[300.0], cv=3)
    assert peak_bytes(lambda: model.fit(store(X), Y).predict(store(X))) < coef_bytes / 2
    saved = pickle.dumps(model)
    assert len(saved) < coef_bytes / 10

    method, some = getattr(model, "method_", "ridge"), [0, 2047, 2499]
    new = problem(5, 6000, seed=1)[0]
    expected = PathRegressor(method, alphas=300.0).fit(X, Y[:, some])
    assert_close(pickle.loads(saved).predict(store(new))[:, some], expected.predict(new))
    assert_close(model.intercept_[some], expected.intercept_)
    assert model.coef_.shape == (2500, 6000)
    assert_close(model.coef_[some], expected.coef_)
    assert_close(model.predict(new)[:, some], expected.predict(new))


@pytest.mark.parametrize("scoring", [None, "r2", "neg_mean_absolute_error"])
@pytest.mark.parametrize("noise", [1.0, 1e-4])
@pytest.mark.parametrize("shape", [(260, 60), (220, 400), (900, 9)])
def test_shared_shapes_give_the_curves_of_the_formula_itself(shape, noise, scoring, monkeypatch):
    X, Y = power_law(*shape, targets=70, noise=noise)
    weights = uneven_weights(len(X))
    X[:, -1] = np.arange(len(X)) == 5  # a row that alone decides a direction
    options = {"cv": "loo", "scoring": scoring, "alpha_per_target": scoring is None}
    model = PathRegressor(store_predictions=True, **options).fit(X, Y, weights)
    monkeypatch.setattr("ridgepath.selection.loo.are_many", lambda data: False)
    expected = PathRegressor(store_predictions=True, **options).fit(X, Y, weights)
    for method, curve in expected.cv_curves_.items():
        assert_allclose(
            model.cv_curves_[method].scores,
            curve.scores,
            rtol=2e-5,
            atol=1e-5 if scoring == "r2" else 1e-9,
        )
    errors = expected.cv_predictions_ - Y
    assert np.std(model.cv_predictions_ - expected.cv_predictions_) < 1e-3 * np.std(errors)


@pytest.mark.parametrize("scoring", [None, "r2", "correlation"])
def test_many_targets_on_tall_data_get_the_curves_of_each_alone(scoring, store):
    X, Y = power_law(400, 12, targets=90)
    weights, options = uneven_weights(400), {"cv": 3, "scoring": scoring, "alphas": ALPHAS}
    model = PathRegressor(alpha_per_target=True, store_predictions=True, **options)
    model.fit(store(X), Y, weights)
    for k in (0, 89):
        alone = PathRegressor(store_predictions=True, **options).fit(X, Y[:, k], weights)
        assert_allclose(model.cv_curves_["gf"].scores[:, k], alone.cv_curves_["gf"].scores, 1e-7)
        assert_close(model.coef_[k], alone.coef_, 1e-8)
        assert_close(model.cv_predictions_[:, k], alone.cv_predictions_, 1e-8)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(200, 500), (300, 200)], ids=["wide", "tall"])
@pytest.mark.parametrize("uneven", ["rows", "weights", "a few rows"])
def test_leave_one_out_on_uneven_rows_is_that_of_scikit_learn(uneven, shape, dtype):
    rng, (n, p) = np.random.default_rng(0), shape
    X, sizes = rng.standard_normal(shape), np.exp(1.5 * rng.standard_normal(n))
    X *= {"rows": sizes, "weights": np.ones(n), "a few rows": 1 + 999 * (np.arange(n) < 5)}[uneven][
        :, None
    ]
    X = X.astype(dtype)
    Y = X @ rng.standard_normal((p, 100)) + rng.standard_normal((n, 100))
    weights = sizes**2 if uneven == "weights" else np.ones(n)
    curve = PathRegressor("ridge", cv="loo").fit(X, Y, weights).cv_curves_["ridge"]
    alphas, scores = curve.alphas[4:-8:6], curve.scores[4:-8:6]
    peer = linear_model.RidgeCV(alphas, gcv_mode="svd", store_cv_results=True)
    errors = peer.fit(X.astype(float), Y, weights).cv_results_.mean(axis=1).sum(axis=0)
    assert_allclose(scores, -errors / weights.sum(), rtol=1e-5 if dtype is np.float64 else 5e-3)
