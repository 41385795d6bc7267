"""Validation scores that held-out rows cannot inflate, and that a null model cannot win."""

import numpy as np
import pandas as pd
import pytest
import zarr
from numpy.testing import assert_allclose
from references import (
    FOLDS,
    SHAPES,
    Reference,
    assert_close,
    correlation,
    fold_curve,
    fold_scores,
    loo_curve,
    pooled_curve,
    problem,
    uneven_weights,
)
from sklearn import linear_model
from sklearn.compose import make_column_transformer
from sklearn.metrics import make_scorer, r2_score
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    LeaveOneGroupOut,
    LeaveOneOut,
    PredefinedSplit,
    TimeSeriesSplit,
    cross_val_predict,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ridgepath import PathClassifier, PathRegressor, RidgeClassifierCV, RidgeCV, load, save
from ridgepath.selection.splits import dealt

ALPHAS = np.array([3000.0, 200.0, 25.0, 4.0])
each_shape = pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
each_pooled_score = pytest.mark.parametrize("scoring", ["r2", "correlation"])


def make_replicates():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(25), 4)
    samples = rng.standard_normal((25, 6))
    X = samples[groups] + 0.02 * rng.standard_normal((100, 6))
    return X, (samples.sum(axis=1) + 0.1 * rng.standard_normal(25))[groups], groups


def make_heavy_tails(row_count, feature_count):
    rng = np.random.default_rng(0)
    X = rng.lognormal(0, 2, (row_count, feature_count)) * np.geomspace(1e-3, 1e3, feature_count)
    X[:, -1] = np.arange(row_count) == 3  # constant in one training set
    return X, np.log(X[:, :3]).sum(axis=1) + rng.standard_normal(row_count)


@each_shape
@each_pooled_score
@pytest.mark.parametrize("cv", [FOLDS, TimeSeriesSplit(3)], ids=["folds", "series"])
def test_folds_pool_their_rows_and_keep_their_own_scores(cv, scoring, shape, engine, store):
    X, y = problem(*shape)
    weights, splits = uneven_weights(len(y)), list(cv.split(X))
    model = PathRegressor("gf", alphas=ALPHAS, cv=cv, scoring=scoring, engine=engine)
    curve = model.fit(store(X), y, weights).cv_curves_["gf"]
    assert_allclose(curve.scores, pooled_curve(X, y, "gf", ALPHAS, splits, weights, scoring), 1e-7)
    metric = r2_score if scoring == "r2" else correlation
    own = fold_scores(X, y, "gf", [model.alpha_], splits, weights, metric)
    assert_allclose(model.cv_scores_, own[:, 0], rtol=1e-7)


@each_shape
@each_pooled_score
@pytest.mark.parametrize("method", ["ridge", "gf", "cg"])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_leave_one_out_pools_its_rows(fit_intercept, method, scoring, shape):
    X, y = problem(*shape)
    weights, options = uneven_weights(len(y)), {"fit_intercept": fit_intercept}
    model = PathRegressor(method, alphas=ALPHAS, cv="loo", scoring=scoring, **options)
    splits = LeaveOneOut().split(X)
    expected = pooled_curve(X, y, method, ALPHAS, splits, weights, scoring, **options)
    assert_allclose(model.fit(X, y, weights).cv_curves_[method].scores, expected, rtol=1e-6)


@each_pooled_score
def test_targets_that_are_constant_in_every_fold_get_a_real_model(scoring, engine):
    X, y, groups = make_replicates()
    model = PathRegressor(cv="loo", scoring=scoring, engine=engine).fit(X, y, groups=groups)
    stream = PathRegressor(cv=25, scoring=scoring, engine=engine).partial_fit(X, y, groups=groups)
    drop_in = RidgeCV([1e6, 1.0], cv=LeaveOneGroupOut(), scoring=scoring).fit(X, y, groups=groups)
    for each in (model, stream, drop_in):
        assert each.best_score_ > 0.95 and each.score(X, y) > 0.95


@pytest.mark.parametrize("scoring", ["explained_variance", make_scorer(r2_score)], ids=str)
def test_a_scorer_that_ties_on_constant_folds_sees_the_pooled_rows(scoring, engine):
    X, y, groups = make_replicates()
    model = PathRegressor("ridge", alphas=ALPHAS, cv="loo", scoring=scoring, engine=engine)
    model.fit(X, y, groups=groups)
    held_out = cross_val_predict(
        linear_model.Ridge(4.0), X, y, groups=groups, cv=LeaveOneGroupOut()
    )
    assert model.alpha_ == 4.0
    assert model.best_score_ == pytest.approx(r2_score(y, held_out), abs=1e-3)


@each_pooled_score
@pytest.mark.parametrize("cv", [None, 4])
@pytest.mark.parametrize("target_count", [3, 80])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_a_constant_target_scores_zero(fit_intercept, target_count, cv, scoring, engine):
    X, Y = problem(120, 4, target_count)
    Y[:, :2] = 0.0, 0.1
    model = PathRegressor(cv=cv, scoring=scoring, alpha_per_target=True, engine=engine)
    model.set_params(fit_intercept=fit_intercept).fit(X, Y, uneven_weights(120))
    assert_allclose(model.best_score_[:2], 0.0, atol=0)


@pytest.mark.parametrize("cv", ["loo", 5])
@pytest.mark.parametrize("design", ["tall", "wide", "constant", "identity", "balanced"])
def test_noise_has_a_correlation_near_zero(design, cv):
    rng = np.random.default_rng(0)
    Y, signs = rng.standard_normal((200, 70)), np.tile([[1.0], [-1.0]], (100, 1))
    designs = {"constant": np.ones((200, 2)), "identity": np.eye(200), "balanced": signs}
    X = designs.get(design, rng.standard_normal((200, 300 if design == "wide" else 10)))
    if design == "balanced":
        Y -= signs * (signs * Y).mean(axis=0)
    model = PathRegressor(cv=cv, scoring="correlation", alpha_per_target=True)
    scores = model.fit(X.astype(np.float32), Y.astype(np.float32)).best_score_
    assert scores.min() >= 0 and scores.mean() < 0.08 and scores.max() < 0.3


@pytest.mark.parametrize("repeat_count", [1, 2])
def test_default_held_out_predictions_of_noise_are_uncorrelated_with_it(repeat_count):
    rng = np.random.default_rng(0)
    X, Y = rng.standard_normal((150, 200)), rng.standard_normal((150, 12))
    Y[:, 0] += X.sum(axis=1)
    X, Y = (np.repeat(each, repeat_count, axis=0) for each in (X, Y))
    weights = uneven_weights(len(X))
    model = PathRegressor(alpha_per_target=True, store_predictions=True).fit(X, Y, weights)
    scores = [correlation(*pair, weights) for pair in zip(Y.T, model.cv_predictions_.T)]
    assert np.abs(scores[1:]).max() < 0.3
    error = np.average((Y - model.cv_predictions_)[:, 0] ** 2, weights=weights)
    assert error == pytest.approx(-model.best_score_[0])


@each_shape
@pytest.mark.parametrize("method", ["ridge", "gf", "cg"])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_each_split_is_scaled_by_its_training_rows(fit_intercept, method, shape, engine, store):
    X, y = make_heavy_tails(*shape)
    weights = uneven_weights(len(y))
    options = {"standardize": True, "fit_intercept": fit_intercept}
    model = PathRegressor(method, alphas=ALPHAS, cv=FOLDS, engine=engine, **options)
    expected = fold_curve(X, y, method, ALPHAS, FOLDS.split(X), weights, **options)
    assert_allclose(model.fit(store(X), y, weights).cv_curves_[method].scores, expected, rtol=1e-6)
    fitted = Reference(X, y, weights, **options).predict(X, method, model.alpha_)
    assert_close(model.predict(X), fitted, 1e-6)
    model.set_params(cv="loo").fit(store(X), y, weights)
    expected = loo_curve(X, y, method, ALPHAS, weights, **options)
    assert_allclose(model.cv_curves_[method].scores, expected, rtol=1e-6)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("route", ["disk", "many targets", "least squares"])
def test_held_out_predictions_are_those_of_a_scaler_in_a_pipeline(route, fit_intercept):
    X, y = make_heavy_tails(300, 5)
    Y = np.outer(y, np.arange(1, 71 if route == "many targets" else 3))
    alphas = [0.0, 50.0] if route == "least squares" else [50.0]
    model = PathRegressor("ridge", alphas=alphas, cv=4, standardize=True, store_predictions=True)
    model.set_params(fit_intercept=fit_intercept)
    model.fit(zarr.array(X, chunks=(64, 5)) if route == "disk" else X, Y)
    pipeline = make_pipeline(
        StandardScaler(with_mean=fit_intercept),
        linear_model.Ridge(50.0, fit_intercept=fit_intercept),
    )
    expected = cross_val_predict(pipeline, X, Y, cv=4)
    assert model.cv_curves_["ridge"].scores[-1] == pytest.approx(-np.mean((Y - expected) ** 2))
    if model.alpha_ == 50:
        assert_close(model.cv_predictions_, expected, 1e-7)


@each_shape
@pytest.mark.parametrize("cv", [FOLDS, LeaveOneOut()], ids=["folds", "loo"])
def test_a_mask_standardizes_only_its_columns(cv, shape, engine, store, tmp_path):
    X, y = problem(*shape)
    mask = np.arange(shape[1]) % 3 > 0
    model = PathRegressor("ridge", alphas=[9.0], cv=cv, standardize=mask, engine=engine)
    model.set_params(store_predictions=True).fit(store(X), y)
    scaler = make_column_transformer((StandardScaler(), mask), remainder="passthrough")
    pipeline = make_pipeline(scaler, linear_model.Ridge(9.0))
    assert_close(model.cv_predictions_, cross_val_predict(pipeline, X, y, cv=cv), 1e-7)
    assert_close(model.predict(X), pipeline.fit(X, y).predict(X), 1e-7)
    save(model.set_params(cv=np.arange(len(y)) % 3), tmp_path / "model")
    assert_close(load(tmp_path / "model").fit(X, y).coef_, model.coef_, 1e-7)
    with pytest.raises(ValueError, match=f"standardize has 2 entries, but X has {shape[1]}"):
        PathRegressor(standardize=[True, False]).fit(X, y)


def test_a_stream_scales_each_split_by_its_training_rows(engine):
    X, y = make_heavy_tails(200, 6)
    model = PathRegressor("ridge", alphas=ALPHAS, standardize=True, engine=engine, tol=1e-6)
    model.partial_fit(X[:70], y[:70]).partial_fit(X[70:], y[70:])
    splits = PredefinedSplit(dealt(0, 200)).split()
    expected = fold_curve(X, y, "ridge", ALPHAS, splits, standardize=True)
    assert_allclose(model.cv_curves_["ridge"].scores, expected, rtol=1e-6)


def test_leave_one_out_refits_just_the_rows_that_move_a_scale(monkeypatch, store):
    X, y = problem(400, 6)
    X[[7, 250], [0, 3]] = 300.0
    monkeypatch.setattr("ridgepath.selection.search._REQUESTED_REFIT_SECONDS", 0.0)
    model = PathRegressor("ridge", alphas=[200.0], cv="loo", standardize=True)
    found = model.set_params(store_predictions=True).fit(store(X), y).cv_predictions_
    pipeline = make_pipeline(StandardScaler(), linear_model.Ridge(200.0))
    expected = cross_val_predict(pipeline, X, y, cv=LeaveOneOut())
    assert_allclose(found[[7, 250]], expected[[7, 250]], rtol=1e-8)
    assert np.abs(found - expected).max() < 0.01 * y.std()


def constrain_rows(kind, X, y):
    """The same linear map of the rows of ``X`` and of ``y``."""
    rng, rows = np.random.default_rng(1), np.column_stack([X, y])
    if kind == "interpolated":
        shares = rng.random((12, 1))
        rows = np.vstack([rows, shares * rows[:12] + (1 - shares) * rows[12:24]])
    elif kind in ("by group", "covariates"):
        design = np.eye(10)[np.arange(40) % 10] if kind == "by group" else rng.random((40, 4))
        design = np.column_stack([np.ones(40), design])
        rows = rows - design @ np.linalg.lstsq(design, rows)[0]
    else:
        rows = rows - rows.mean(axis=0)
        rows = {"float32": rows.astype(np.float32), "rounded": rows.round(5)}.get(kind, rows)
    return rows[:, :-1], rows[:, -1]


@pytest.mark.parametrize("options", [{}, {"cv": "loo"}, {"standardize": True}], ids=str)
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(
    "kind", ["centered", "float32", "rounded", "by group", "covariates", "interpolated"]
)
def test_rows_that_share_a_constraint_with_y_do_not_interpolate(kind, fit_intercept, options):
    rng = np.random.default_rng(0)
    X, y = constrain_rows(kind, rng.standard_normal((40, 100)), rng.standard_normal(40))
    model = PathRegressor(fit_intercept=fit_intercept, scoring="r2", **options)
    assert abs(model.fit(X, y).best_score_) < 0.25
    X, y = problem(40, 3, noise=0.3)
    X = X @ rng.standard_normal((3, 100)) + 0.1 * rng.standard_normal((40, 100))
    assert 0.8 < model.fit(*constrain_rows(kind, X, y)).best_score_ < 0.999


@pytest.mark.parametrize(("method", "cv"), [("auto", None), ("cg", "loo"), ("gf", 10)])
@pytest.mark.parametrize("feature_count", [18, 45])
def test_centered_data_validates_as_with_an_intercept(feature_count, method, cv, engine, store):
    X, y = constrain_rows("centered", *problem(20, feature_count))
    expected = PathRegressor(method, cv=cv, engine=engine).fit(X, y)
    model = PathRegressor(method, cv=cv, engine=engine, fit_intercept=False).fit(store(X), y + 1e-3)
    assert model.best_score_ == pytest.approx(expected.best_score_)
    assert_close(model.predict(X + 1), (X + 1) @ expected.coef_, 1e-6)
    assert model.intercept_ == 0 == model.path_.intercept(1.0)


def test_constraints_do_not_leak_where_standardize_would_take_folds():
    rows = np.random.default_rng(0).standard_normal((50, 3, 2001))
    rows = (rows - rows.mean(axis=1, keepdims=True)).reshape(150, -1)
    model = PathRegressor(standardize=True, scoring="r2").fit(rows[:, 1:], rows[:, 0])
    assert model.best_score_ < 0.1


def test_a_noise_free_target_of_few_factors_keeps_its_perfect_score():
    rng = np.random.default_rng(0)
    factors = rng.standard_normal((40, 8))
    model = PathRegressor(scoring="r2").fit(factors @ rng.standard_normal((8, 100)), factors[:, 0])
    assert model.best_score_ > 0.999999


@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
@pytest.mark.parametrize("kind", [PathRegressor, PathClassifier, RidgeCV, RidgeClassifierCV])
def test_splits_that_cut_through_groups_are_refused(kind):
    X, y, groups = make_replicates()
    y = y > 0
    for cv in (list(KFold(3).split(X)), np.arange(100) % 3, LeaveOneOut()):
        with pytest.raises(ValueError, match=r"cv ignores groups: split 0 has rows of group \d"):
            kind(cv=cv).fit(X, y, groups=groups)
    expected = kind(cv=GroupKFold(3)).fit(X, y, groups=groups)
    model = kind(cv=list(GroupKFold(3).split(X, y, groups))).fit(X, y, groups=groups)
    assert model.best_score_ == expected.best_score_


@pytest.mark.parametrize("kind", [PathRegressor, RidgeCV])
@pytest.mark.parametrize("first", [0, -1])
def test_fold_labels_are_a_predefined_split(first, kind):
    X, y = problem()
    labels, weights = np.arange(40) % 4 + first, uneven_weights(40) * (np.arange(40) > 2)
    expected = kind(cv=PredefinedSplit(labels)).fit(X, y, weights).best_score_
    forms = [labels, labels.tolist(), pd.Series(labels, index=range(5, 45)), labels * 1.0]
    for cv in forms + ([labels.astype(str), pd.Series(labels.astype(str))] if not first else []):
        assert kind(cv=cv).fit(X, y, weights).best_score_ == pytest.approx(expected)


@pytest.mark.parametrize(
    ("cv", "message"),
    [
        ([0, 1], "cv has 2 fold labels, but X has 40 rows"),
        (np.r_[np.nan, np.arange(39) % 2], "contain NaN"),
        (pd.Series(["a", None] * 20), "missing"),
        (np.zeros(40), "none has both training and held-out rows"),
    ],
)
def test_bad_fold_labels_are_refused(cv, message):
    with pytest.raises(ValueError, match=message):
        PathRegressor(cv=cv).fit(*problem())


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_the_drop_in_class_fits_one_row(fit_intercept):
    model, expected = (
        kind([3.0, 1.0], fit_intercept=fit_intercept).fit([[1.0, 2.0]], [3.0])
        for kind in (RidgeCV, linear_model.RidgeCV)
    )
    assert_allclose(model.best_score_, expected.best_score_)
    assert_allclose(model.predict([[2.0, 0.0]]), expected.predict([[2.0, 0.0]]))
