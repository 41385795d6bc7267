"""The estimators among scikit-learn's tools, and with data frames."""

import pickle

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from references import assert_close, problem, uneven_weights
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from ridgepath import (
    PathClassifier,
    PathRegressor,
    RidgeClassifierCV,
    RidgeCV,
    regularization_path,
)

KINDS = [PathRegressor, PathClassifier, RidgeCV, RidgeClassifierCV]
each_kind = pytest.mark.parametrize("kind", KINDS)
each_frame = pytest.mark.parametrize(
    "frame", [pd.DataFrame, pl.DataFrame], ids=["pandas", "polars"]
)


def data_for(kind):
    X, y = problem(60, 4)
    return X, (y > np.median(y)).astype(int) if is_classifier(kind()) else y


@parametrize_with_checks([*(kind() for kind in KINDS), PathRegressor("cg", engine="krylov")])
def test_estimator_checks(estimator, check):
    check(estimator)


@each_kind
def test_a_clone_is_unfitted_and_a_pickle_predicts_the_same(kind):
    X, y = data_for(kind)
    model = kind(alphas=[1.0, 5.0], cv=3).fit(X, y)
    assert not hasattr(clone(model), "coef_")
    assert_array_equal(clone(model).fit(X, y).coef_, model.coef_)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))


def test_a_pickle_does_not_carry_the_training_data(engine, store):
    X, y = problem(5000, 10)
    assert len(pickle.dumps(PathRegressor(engine=engine).fit(store(X), y))) < y.nbytes


def test_a_pipeline_with_a_scaler_equals_standardize():
    X, y = problem()
    pipeline = make_pipeline(StandardScaler(), PathRegressor()).fit(X, y)
    assert_close(pipeline.predict(X), PathRegressor(standardize=True).fit(X, y).predict(X))


@each_kind
@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_parallel_searches_equal_serial_ones(backend, kind):
    X, y = data_for(kind)
    pipeline = make_pipeline(StandardScaler(), kind())
    grid = {f"{kind.__name__.lower()}__cv": [None, 3]}
    serial = GridSearchCV(pipeline, grid, cv=3, error_score="raise").fit(X, y)
    with joblib.parallel_config(backend=backend):
        parallel = clone(serial).set_params(n_jobs=2).fit(X, y)
        scores = cross_validate(pipeline, X, y, cv=3, n_jobs=2)["test_score"]
    expected = serial.cv_results_["mean_test_score"]
    assert_allclose(parallel.cv_results_["mean_test_score"], expected)
    assert scores.mean() == pytest.approx(expected[0])


@each_kind
@pytest.mark.parametrize("wrap", [lambda model: model, make_pipeline], ids=["bare", "pipeline"])
def test_groups_are_routed_to_the_inner_splitter(wrap, kind):
    X, y = data_for(kind)
    groups = np.arange(60) % 10
    with sklearn.config_context(enable_metadata_routing=True):
        result = cross_validate(
            wrap(kind(cv=GroupKFold(3))),
            X,
            y,
            cv=GroupKFold(2),
            params={"groups": groups},
            return_estimator=True,
            return_indices=True,
            error_score="raise",
        )
    for model, rows in zip(result["estimator"], result["indices"]["train"]):
        expected = kind(cv=GroupKFold(3)).fit(X[rows], y[rows], groups=groups[rows])
        assert (model[-1] if wrap is make_pipeline else model).best_score_ == expected.best_score_


@each_kind
def test_groups_for_the_outer_splitter_alone_cause_no_error(kind):
    X, y = data_for(kind)
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(kind(), {"fit_intercept": [True]}, cv=GroupKFold(3))
        assert np.isfinite(search.fit(X, y, groups=np.arange(60) % 10).best_score_)


@each_kind
def test_weights_are_routed_when_requested(kind):
    X, y = data_for(kind)
    weights = uneven_weights(60)
    with sklearn.config_context(enable_metadata_routing=True):
        model = kind().set_fit_request(sample_weight=True).set_score_request(sample_weight=False)
        params = {"sample_weight": weights}
        result = cross_validate(model, X, y, cv=KFold(2), params=params, return_estimator=True)
    assert_close(result["estimator"][0].coef_, kind().fit(X[30:], y[30:], weights[30:]).coef_)


@each_kind
@each_frame
def test_a_frame_of_mixed_types_gives_the_fit_of_its_values(frame, kind):
    X, y = data_for(kind)
    columns = {"a": X[:, 0], "b": X[:, 1].astype(int), "c": X[:, 2] > 0, "d": X[:, 3]}
    table, others = frame(columns), frame({"y": y, "w": uneven_weights(60), "g": list("abcd") * 15})
    values = np.column_stack(list(columns.values()))
    model = kind().fit(table, others["y"], others["w"], others["g"])
    expected = kind().fit(values, y, uneven_weights(60), np.arange(60) % 4)
    assert model.feature_names_in_.tolist() == list(columns)
    assert_close(model.coef_, expected.coef_)
    assert_close(model.predict(table), expected.predict(values))


@each_frame
def test_a_frame_of_targets_gives_the_fit_of_its_values(frame):
    X, Y = problem(targets=2)
    model = PathRegressor().fit(X, frame({"u": Y[:, 0], "v": Y[:, 1]}))
    assert_close(model.predict(X), PathRegressor().fit(X, Y).predict(X))


@each_kind
@each_frame
def test_columns_in_another_order_are_named_in_the_error(frame, kind):
    X, y = data_for(kind)
    table = frame(dict(zip(["age", "bmi", "dose", "sex"], X.T)))
    model = kind().fit(table, y)
    with pytest.raises(ValueError, match="'dose' in place of 'bmi'"):
        model.predict(table[["age", "dose", "bmi", "sex"]])
    with pytest.raises(ValueError, match="sex"):
        model.predict(table[["age", "bmi", "dose"]])


@each_frame
def test_a_path_checks_the_columns_of_a_frame(frame):
    X, y = problem(40, 2)
    table = frame({"age": X[:, 0], "bmi": X[:, 1]})
    for path in (regularization_path(table, y), PathRegressor().fit(table, y).path_):
        assert_close(path.predict(table, 1.0), path.predict(X, 1.0))
        with pytest.raises(ValueError, match=r"bmi.*age"):
            path.predict(table[["bmi", "age"]], 1.0)
