"""What scorers and splitters receive, against scikit-learn's ``RidgeCV`` and ``GridSearchCV``."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from numpy.testing import assert_array_equal
from references import assert_close, problem, uneven_weights
from sklearn import linear_model
from sklearn.base import clone, is_classifier
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.metrics import get_scorer, make_scorer, mean_absolute_error
from sklearn.model_selection import BaseCrossValidator, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ridgepath import PathClassifier, PathRegressor, RidgeClassifierCV, RidgeCV

ALPHAS = [0.1, 3.0, 100.0, 3000.0]

each_regressor = pytest.mark.parametrize(
    "create",
    [RidgeCV, *(partial(PathRegressor, "ridge", engine=name) for name in ("exact", "krylov"))],
    ids=["RidgeCV", "exact", "krylov"],
)
each_kind = pytest.mark.parametrize(
    "kind", [RidgeCV, RidgeClassifierCV, PathRegressor, PathClassifier]
)
each_cv = pytest.mark.parametrize("cv", [None, 3])


@pytest.fixture
def routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


def make_data(kind):
    X, y = problem(60, 4)
    return X, (y > np.median(y)).astype(int) if is_classifier(kind()) else y


def assert_same_choice(create, options, X, y, **params):
    expected = linear_model.RidgeCV(ALPHAS, **options).fit(X, y, **params)
    if create is not RidgeCV and options["cv"] is None:
        options = options | {"cv": "loo"}
    model = create(alphas=ALPHAS, **options).fit(X, y, **params)
    assert (model.alpha_, model.best_score_) == pytest.approx(
        (expected.alpha_, expected.best_score_)
    )


def compute_cost(y_true, y_pred, costs, exponent=1):
    return np.mean(np.asarray(costs) * np.abs(y_true - y_pred) ** exponent)


@each_regressor
@each_cv
@pytest.mark.parametrize("requested", [True, False])
def test_a_scorer_gets_weights_only_if_it_requests_them(requested, cv, create, routing):
    scorer = get_scorer("neg_mean_absolute_error").set_score_request(sample_weight=requested)
    weights = uneven_weights(40)
    assert_same_choice(create, {"cv": cv, "scoring": scorer}, *problem(), sample_weight=weights)


@each_regressor
@each_cv
@pytest.mark.parametrize("container", [np.asarray, list, pd.Series])
def test_a_scorer_gets_its_own_metadata(container, cv, create, routing):
    scorer = make_scorer(compute_cost, greater_is_better=False)
    scorer.set_score_request(costs="prices", exponent=True)
    params = {"prices": container(uneven_weights(40)), "exponent": 3}
    assert_same_choice(create, {"cv": cv, "scoring": scorer}, *problem(), **params)


@each_kind
def test_metadata_that_nothing_requests_is_an_error(kind):
    X, y = make_data(kind)
    with pytest.raises(ValueError, match="enable_metadata_routing=True"):
        kind().fit(X, y, costs=y)
    with sklearn.config_context(enable_metadata_routing=True):
        with pytest.raises(TypeError, match="costs"):
            kind().fit(X, y, costs=y)
        with pytest.raises(UnsetMetadataPassedError, match="costs"):
            kind(scoring=make_scorer(compute_cost)).fit(X, y, costs=y)


@each_kind
def test_a_pipeline_routes_weights_automatically(kind, routing):
    X, y = make_data(kind)
    weights = uneven_weights(60)
    pipeline = make_pipeline(StandardScaler(), kind()).fit(X, y, sample_weight=weights)
    assert_close(pipeline[-1].coef_, kind().fit(pipeline[0].transform(X), y, weights).coef_)


class LeaveOneSiteOut(BaseCrossValidator):
    def get_n_splits(self, X=None, y=None, groups=None, sites=None):
        return 3

    def split(self, X, y=None, groups=None, sites=None):
        sites = X.index if sites is None else sites
        return GroupKFold(3).split(X, groups=sites)


@each_kind
def test_a_splitter_gets_its_own_metadata_and_the_data_frame(kind, routing):
    X, y = make_data(kind)
    sites = np.arange(60) % 7
    expected = kind(cv=GroupKFold(3)).fit(X, y, groups=sites).best_score_
    for cv in (
        LeaveOneSiteOut().set_split_request(sites=True),
        GroupKFold(3).set_split_request(groups="sites"),
    ):
        assert make_pipeline(kind(cv=cv)).fit(X, y, sites=sites)[0].best_score_ == expected
    model = kind(cv=LeaveOneSiteOut()).fit(pd.DataFrame(X, index=sites), y)
    assert model.best_score_ == pytest.approx(expected)


@each_kind
@each_cv
@pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
def test_a_scorer_gets_the_rows_of_frames_and_series(library, cv, kind):
    def check_rows(model, X_test, y_test):
        assert isinstance(y_test, library.Series)
        if cv or kind in (PathRegressor, PathClassifier):
            assert_array_equal(y_test, y[X_test["row"].to_numpy()])
        if cv:
            assert_close(model.predict(X_test[:2]), model.predict(X_test)[:2], 1e-6)
        return model.score(X_test, y_test)

    X, y = make_data(kind)
    frame = library.DataFrame({"row": np.arange(60), "a": X[:, 0], "b": X[:, 1]})
    model = kind(alphas=ALPHAS, cv=cv, scoring=check_rows).fit(frame, library.Series(y))
    assert np.isfinite(model.best_score_)


@each_regressor
def test_a_scorer_gets_each_targets_series_and_index(create):
    def compute_indexed_cost(y_true, y_pred):
        return compute_cost(y_true, y_pred, costs[y_true.index])

    X, Y = problem(targets=2)
    Y = pd.DataFrame(Y, index=np.arange(40)[::-1] + 1000, columns=["u", "v"])
    costs = pd.Series(uneven_weights(40), Y.index)
    options = {"cv": 3, "scoring": make_scorer(compute_indexed_cost, greater_is_better=False)}
    model = create(alphas=ALPHAS, alpha_per_target=True, **options).fit(X, Y)
    expected = [linear_model.RidgeCV(ALPHAS, **options).fit(X, Y[name]).best_score_ for name in Y]
    assert_close(model.best_score_, expected, 1e-6)


def score_large_alphas(model, X, y):
    if model.alpha < 10:
        raise ArithmeticError("alpha is too small")
    return model.score(X, y)


@each_regressor
def test_alphas_on_which_the_scorer_fails_are_skipped(create):
    X, y = problem()
    with pytest.warns(UserWarning, match="Scoring failed.*alpha is too small"):
        assert create(alphas=ALPHAS, cv=3, scoring=score_large_alphas).fit(X, y).alpha_ == 100
    with pytest.warns(UserWarning, match="Scoring failed|non-finite"):
        options = {"cv": 3, "scoring": "neg_mean_poisson_deviance"}
        assert_same_choice(create, options, X, np.exp(y - y.mean()))


def test_under_leave_one_out_only_the_drop_in_class_raises_the_scorers_error():
    with pytest.raises(ArithmeticError):
        RidgeCV(ALPHAS, scoring=score_large_alphas).fit(*problem())
    with pytest.warns(UserWarning, match="Scoring failed"):
        assert PathRegressor(cv="loo", scoring=score_large_alphas).fit(*problem()).alpha_ >= 10


@each_regressor
def test_a_scorer_that_always_fails_raises_its_own_error(create):
    with pytest.raises(ArithmeticError, match="too small"):
        create(alphas=[0.1, 1.0], cv=3, scoring=score_large_alphas).fit(*problem())


@each_regressor
@pytest.mark.parametrize(
    ("scoring", "message"),
    [(mean_absolute_error, "metric function"), (lambda model, X, y: "good", "return a number")],
)
def test_an_invalid_scorer_raises_the_error_of_scikit_learn(scoring, message, create):
    for each in (linear_model.RidgeCV, create):
        with pytest.raises(ValueError, match=message):
            each(alphas=ALPHAS, cv=3, scoring=scoring).fit(*problem())


@each_kind
def test_requests_survive_cloning(kind, routing):
    model = clone(kind().set_fit_request(sample_weight="importance"))
    assert model.get_metadata_routing().consumes("fit", ["importance"]) == {"importance"}
