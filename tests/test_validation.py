"""Validation curves against a fresh fit for every split and alpha."""

import numpy as np
import pytest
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
    uneven_weights,
)
from sklearn import metrics
from sklearn.linear_model import Ridge
from sklearn.model_selection import (
    GroupKFold,
    GroupShuffleSplit,
    KFold,
    LeaveOneGroupOut,
    LeaveOneOut,
    PredefinedSplit,
    RepeatedKFold,
    ShuffleSplit,
    TimeSeriesSplit,
)

from ridgepath import PathRegressor

ALPHAS = np.array([3000.0, 200.0, 25.0, 4.0])
GROUPS = np.random.default_rng(2).permutation(np.arange(40) % 7)
ROWS = np.arange(40)

each_shape = pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
each_criterion = pytest.mark.parametrize(
    ("penalty", "weighted", "fit_intercept"),
    [(0.0, False, True), (0.0, True, True), (0.3, True, True), (0.3, False, False)],
)


@pytest.mark.parametrize("method", METHODS)
@each_shape
@each_criterion
def test_fold_curves_equal_refits(method, shape, penalty, weighted, fit_intercept, engine, store):
    X, y = problem(*shape)
    weights = uneven_weights(len(y)) if weighted else None
    options = {"penalty": penalty, "fit_intercept": fit_intercept}
    model = PathRegressor(method, alphas=ALPHAS, cv=FOLDS, engine=engine, **options)
    model.fit(store(X), y, weights)
    expected = fold_curve(X, y, method, ALPHAS, FOLDS.split(X), weights, **options)
    assert model.engine_ == engine
    assert_array_equal(model.cv_curves_[method].alphas, ALPHAS)
    assert_allclose(model.cv_curves_[method].scores, expected, rtol=1e-8)
    assert model.best_score_ == pytest.approx(expected.max())
    assert model.best_score_ == pytest.approx(expected[list(ALPHAS).index(model.alpha_)])
    assert_close(model.coef_, Reference(X, y, weights, **options).coef(method, model.alpha_))


@pytest.mark.parametrize("method", METHODS)
@each_shape
@each_criterion
def test_leave_one_out_equals_refits(method, shape, penalty, weighted, fit_intercept, store):
    X, y = problem(*shape)
    weights = uneven_weights(len(y)) if weighted else None
    options = {"penalty": penalty, "fit_intercept": fit_intercept}
    model = PathRegressor(method, alphas=ALPHAS, cv="loo", **options).fit(store(X), y, weights)
    expected = loo_curve(X, y, method, ALPHAS, weights, **options)
    assert_allclose(model.cv_curves_[method].scores, expected, rtol=1e-8)
    assert_close(model.coef_, Reference(X, y, weights, **options).coef(method, model.alpha_))


@pytest.mark.parametrize("shape", [(25, 6), (15, 14), (15, 15), (15, 40)], ids=str)
def test_gradient_flow_leaves_one_out_exactly_over_its_whole_default_range(shape):
    X, y = problem(*shape)
    curve = PathRegressor("gf", cv="loo").fit(X, y).cv_curves_["gf"]
    assert_allclose(curve.scores[::3], loo_curve(X, y, "gf", curve.alphas[::3]), rtol=1e-7)


@pytest.mark.parametrize("method", ["ridge", "gf"])
def test_leave_one_out_handles_a_row_that_alone_decides_a_column(method, store):
    X, y = problem()
    X[:, 0] = ROWS == 5
    alphas = [10.0, 0.1, 1e-4]
    model = PathRegressor(method, alphas=alphas, cv="loo").fit(store(X), y)
    assert_allclose(model.cv_curves_[method].scores, loo_curve(X, y, method, alphas), rtol=1e-7)


@pytest.mark.parametrize("cv", [None, LeaveOneOut()], ids=["default", "splitter"])
def test_small_problems_and_the_splitter_both_get_leave_one_out(cv):
    X, y = problem()
    model = PathRegressor(alphas=ALPHAS, cv=cv).fit(X, y)
    assert list(model.cv_curves_) == ["ridge", "gf"]
    for method, curve in model.cv_curves_.items():
        assert_allclose(curve.scores, loo_curve(X, y, method, ALPHAS), rtol=1e-8)


SPLITTERS = {
    "number": (3, None, KFold(3)),
    "time series": (TimeSeriesSplit(4, gap=2), None, None),
    "sliding window": (TimeSeriesSplit(3, max_train_size=6), None, None),
    "shuffle": (ShuffleSplit(3, test_size=0.3, train_size=0.5, random_state=0), None, None),
    "repeated": (RepeatedKFold(n_splits=3, n_repeats=3, random_state=0), None, None),
    "one split": (PredefinedSplit(np.where(ROWS % 4, -1, 0)), None, None),
    "groups": (GroupKFold(3), GROUPS, None),
    "shuffled groups": (GroupShuffleSplit(3, random_state=0), GROUPS, None),
    "groups by default": (None, GROUPS, GroupKFold(5)),
    "groups by number": (3, GROUPS, GroupKFold(3)),
    "one named group out": ("loo", np.array(list("abcdefg"))[GROUPS], LeaveOneGroupOut()),
}


@pytest.mark.parametrize("p", [7, 60], ids=["tall", "wide"])
@pytest.mark.parametrize(("cv", "groups", "equivalent"), SPLITTERS.values(), ids=SPLITTERS)
def test_any_splitter_gives_the_curves_of_its_splits(cv, groups, equivalent, p, engine, store):
    X, y = problem(40, p)
    weights = uneven_weights(40)
    splits = list((equivalent or cv).split(X, y, groups))
    model = PathRegressor(["ridge", "cg"], alphas=ALPHAS, cv=cv, engine=engine)
    for method, curve in model.fit(store(X), y, weights, groups).cv_curves_.items():
        assert_allclose(curve.scores, fold_curve(X, y, method, ALPHAS, splits, weights), rtol=1e-8)


LISTS = {
    "unequal": [(ROWS[:30], ROWS[30:]), (ROWS[3:], ROWS[:3])],
    "unsorted": [(ROWS[:9:-1], np.array([4, 0, 7])), (ROWS[::2], ROWS[::-2])],
    "masks": [(k != ROWS % 3, k == ROWS % 3) for k in range(3)],
    "overlapping": [(ROWS[:30], ROWS[20:])],
    "bootstrap": [(np.random.default_rng(k).integers(30, size=40), ROWS[30:]) for k in range(2)],
    "repeated held-out rows": [(ROWS[:30], np.array([31, 31, 35, 39, 39, 39]))],
}


@pytest.mark.parametrize("p", [7, 60], ids=["tall", "wide"])
@pytest.mark.parametrize("splits", LISTS.values(), ids=LISTS)
def test_listed_splits_need_be_no_partition(splits, p, engine, store):
    X, y = problem(40, p)
    model = PathRegressor("gf", alphas=ALPHAS, cv=iter(splits), engine=engine).fit(store(X), y)
    assert_allclose(model.cv_curves_["gf"].scores, fold_curve(X, y, "gf", ALPHAS, splits), 1e-8)


METRICS = {
    "neg_mean_squared_error": neg_mse,
    "neg_root_mean_squared_error": lambda *a, **k: -metrics.root_mean_squared_error(*a, **k),
    "neg_mean_absolute_error": lambda *a, **k: -metrics.mean_absolute_error(*a, **k),
}


@each_shape
@pytest.mark.parametrize("scoring", METRICS)
def test_folds_average_each_folds_weighted_score(scoring, shape, engine, store):
    X, Y = problem(*shape, targets=2)
    weights = uneven_weights(len(Y))
    model = PathRegressor("gf", alphas=ALPHAS, cv=FOLDS, scoring=scoring, engine=engine)
    model.fit(store(X), Y, weights)
    each = [fold_curve(X, y, "gf", ALPHAS, FOLDS.split(X), weights, METRICS[scoring]) for y in Y.T]
    assert_allclose(model.cv_curves_["gf"].scores, np.mean(each, axis=0), rtol=1e-7)


@pytest.mark.parametrize("scoring", METRICS)
def test_leave_one_out_scores_the_pooled_rows(scoring):
    X, y = problem()
    weights = uneven_weights(len(y))
    model = PathRegressor("gf", alphas=ALPHAS, cv="loo", scoring=scoring).fit(X, y, weights)
    expected = loo_curve(X, y, "gf", ALPHAS, weights, METRICS[scoring])
    assert_allclose(model.cv_curves_["gf"].scores, expected, rtol=1e-7)


@each_shape
@pytest.mark.parametrize("standardize", [False, True])
def test_a_scorer_may_use_the_rows_and_coefficients_of_a_fold(standardize, shape, engine, store):
    def from_coefficients(model, X, y):
        assert_close(model.predict(X * 1.0), model.predict(X))
        return neg_mse(y, X @ model.coef_ + model.intercept_)

    X, y = problem(*shape)
    model = PathRegressor("gf", alphas=ALPHAS, cv=FOLDS, standardize=standardize, engine=engine)
    expected = model.fit(X, y).cv_curves_["gf"].scores
    model.set_params(scoring=from_coefficients).fit(store(X), y)
    assert_allclose(model.cv_curves_["gf"].scores, expected, rtol=1e-8)


def test_a_scorer_that_takes_no_weights_draws_a_warning():
    X, y = problem()
    model = PathRegressor(cv=3, scoring=lambda model, X, y: neg_mse(y, model.predict(X)))
    with pytest.warns(UserWarning, match="unweighted"):
        model.fit(X, y, uneven_weights(len(y)))


def test_curves_keep_the_order_and_repeats_of_the_given_alphas(engine):
    X, y = problem()
    alphas = [5.0, 500.0, 0.5, 5.0]
    curve = PathRegressor(alphas=alphas, cv=FOLDS, engine=engine).fit(X, y).cv_curves_["ridge"]
    assert_array_equal(curve.alphas, alphas)
    assert_allclose(curve.scores, fold_curve(X, y, "ridge", alphas, FOLDS.split(X)), rtol=1e-8)


def test_default_folds_are_shuffled_and_the_same_in_both_engines():
    X, y = problem(100, 5)
    X, y = X[y.argsort()], np.sort(y)
    exact, krylov = (PathRegressor("cg", engine=name).fit(X, y) for name in ("exact", "krylov"))
    assert krylov.best_score_ == pytest.approx(exact.best_score_)
    assert exact.best_score_ > 0.8 * PathRegressor("cg", cv=5).fit(X, y).best_score_


@pytest.mark.parametrize(
    "cv", [FOLDS, TimeSeriesSplit(3), RepeatedKFold(n_repeats=2, random_state=0)]
)
def test_held_out_predictions_and_each_split_s_score_equal_refits(cv, engine):
    X, y = problem()
    model = PathRegressor("ridge", cv=cv, engine=engine, store_predictions=True).fit(X, y)
    found, scores = np.full((cv.get_n_splits(), len(y)), np.nan), []
    for row, (train, test) in zip(found, cv.split(X)):
        row[test] = Ridge(model.alpha_).fit(X[train], y[train]).predict(X[test])
        scores.append(neg_mse(y[test], row[test]))
    assert_allclose(model.cv_scores_, scores, rtol=1e-7)
    assert_allclose(model.cv_predictions_, np.ma.masked_invalid(found).mean(axis=0).filled(np.nan))
