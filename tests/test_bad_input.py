"""Errors that say what is wrong, and where."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from references import problem
from sklearn.exceptions import NotFittedError

from ridgepath import (
    PathClassifier,
    PathRegressor,
    RidgeClassifierCV,
    RidgeCV,
    regularization_path,
)

FITS = {
    "loo": lambda *data: PathRegressor().fit(*data),
    "exact": lambda *data: PathRegressor(cv=3, engine="exact", standardize=True).fit(*data),
    "krylov": lambda *data: PathRegressor(engine="krylov").fit(*data),
    "classifier": lambda *data: PathClassifier().fit(*data),
    "RidgeCV": lambda *data: RidgeCV(fit_intercept=False).fit(*data),
    "RidgeClassifierCV": lambda *data: RidgeClassifierCV().fit(*data),
    "path": lambda X, y, w=None: regularization_path(X, y, sample_weight=w, engine="krylov"),
}
each_fit = pytest.mark.parametrize("fit", FITS.values(), ids=FITS)
each_kind = pytest.mark.parametrize(
    "kind", [PathRegressor, PathClassifier, RidgeCV, RidgeClassifierCV]
)
each_bad_value = pytest.mark.parametrize(
    ("value", "word"), [(np.nan, "NaN"), (np.inf, "infinity"), (-np.inf, "infinity")]
)


def two_classes(p=7):
    X, y = problem(40, p)
    return X, (y > np.median(y)).astype(float)


@each_fit
@each_bad_value
@pytest.mark.parametrize("p", [7, 60], ids=["tall", "wide"])
def test_a_bad_entry_of_x_is_placed(p, value, word, fit, store):
    X, y = two_classes(p)
    X[13, 4] = value
    with pytest.raises(ValueError, match=f"X contains {word} at row 13, column 4"):
        fit(store(X), y)


def test_a_bad_entry_is_reported_even_in_a_row_of_no_weight(engine, store):
    X, y = problem()
    X[13, 4] = np.nan
    with pytest.raises(ValueError, match="row 13, column 4"):
        PathRegressor(engine=engine).fit(store(X), y, np.arange(40) != 13)


@each_fit
@each_bad_value
def test_a_bad_target_is_placed(value, word, fit):
    X, y = two_classes()
    y[13] = value
    with pytest.raises(ValueError, match=f"y contains {word} at row 13"):
        fit(X, y)


@each_kind
@each_bad_value
def test_a_bad_entry_at_predict_is_placed(value, word, kind, store):
    X, y = two_classes()
    model = kind().fit(X, y)
    X[13, 4] = value
    with pytest.raises(ValueError, match=f"{word} at row 13, column 4"):
        model.predict(store(X))


def test_a_missing_value_in_a_nullable_column_is_placed():
    table = pd.DataFrame({"a": [1.0, 2, 4, 3], "b": pd.array([1, 0, None, 5], dtype="Int64")})
    with pytest.raises(ValueError, match="NaN at row 2, column 1"):
        PathRegressor().fit(table, [1, 2, 3, 4])


@each_fit
@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (np.where(np.arange(40) == 9, -1, 1), "negative.*row 9"),
        (np.where(np.arange(40) == 9, np.nan, 1), "nan at row 9"),
        (np.zeros(40), "zero"),
        (np.ones(39), "40 rows.*sample_weight has 39"),
        (np.ones((40, 2)), r"shape \(40, 2\)"),
    ],
    ids=["negative", "nan", "zero", "short", "matrix"],
)
def test_bad_weights_are_described(weights, message, fit):
    with pytest.raises(ValueError, match=message):
        fit(*two_classes(), weights)


@each_fit
def test_bad_shapes_are_described(fit, store):
    X, y = two_classes()
    with pytest.raises(ValueError, match=r"40 rows.*y has 39"):
        fit(store(X), y[:39])
    with pytest.raises(ValueError, match="0 sample"):
        fit(store(X[:0]), y[:0])
    with pytest.raises(ValueError, match="0 feature"):
        fit(store(X[:, :0]), y)
    with pytest.raises(ValueError, match="2D"):
        fit(X[:, 0], y)


def test_one_row_can_be_fitted_but_not_tuned(engine, store):
    X, y = problem(1, 3)
    with pytest.raises(ValueError, match="at least 2 rows"):
        PathRegressor(engine=engine).fit(store(X), y)
    model = PathRegressor(alphas=1.0, engine=engine).fit(store(X), y)
    assert_allclose(model.predict(X + 1), y)


def test_two_rows_can_be_tuned(engine, store):
    X, y = problem(2, 3)
    model = PathRegressor(engine=engine).fit(store(X), y)
    assert model.best_score_ == pytest.approx(-((y[0] - y[1]) ** 2))


def test_squares_that_overflow_are_reported(engine, store):
    X, y = problem()
    with pytest.raises(ValueError, match="overflow"):
        PathRegressor(engine=engine).fit(store(X * 1e200), y)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("method", "lasso"),
        ("method", []),
        ("method", ["ridge", "auto"]),
        ("alphas", []),
        ("alphas", [1.0, -1.0]),
        ("alphas", np.nan),
        ("alphas", "many"),
        ("alphas", [[1.0]]),
        ("penalty", -1.0),
        ("penalty", np.inf),
        ("cv", "gcv"),
        ("cv", []),
        ("cv", [([0, 1], [400])]),
        ("scoring", "best"),
        ("scoring", ["r2"]),
        ("engine", "gpu"),
        ("tol", 0),
        ("max_iter", 0),
        ("max_iter", 2.5),
        ("fit_intercept", "yes"),
        ("standardize", None),
        ("alpha_per_target", 2),
    ],
    ids=str,
)
def test_a_bad_parameter_is_named(name, value):
    with pytest.raises(ValueError, match=name):
        PathRegressor(**{name: value}).fit(*problem())


def test_a_fixed_fit_cannot_choose_among_methods():
    with pytest.raises(ValueError, match="Name one method"):
        PathRegressor(["gf", "cg"], alphas=1.0).fit(*problem())


@pytest.mark.parametrize(
    ("groups", "message"), [(np.zeros(40), "single group"), (np.arange(39), "groups has 39")]
)
def test_bad_groups_are_described(groups, message):
    with pytest.raises(ValueError, match=message):
        PathRegressor().fit(*problem(), groups=groups)


@pytest.mark.parametrize("kind", [PathClassifier, RidgeClassifierCV])
@pytest.mark.parametrize(
    ("y", "message"),
    [
        (np.linspace(0, 1, 40), "continuous"),
        (np.arange(80).reshape(40, 2) % 3, "MultiOutputClassifier"),
    ],
)
def test_bad_labels_are_described(y, message, kind):
    with pytest.raises(ValueError, match=message):
        kind().fit(problem()[0], y)


def test_path_classifier_refuses_one_class():
    with pytest.raises(ValueError, match="one class"):
        PathClassifier().fit(problem()[0], np.ones(40))


def test_misuse_of_a_path_is_described(engine):
    X, y = problem()
    path = regularization_path(X, y, "gf", engine=engine)
    for call, message in [
        (lambda: path.coef(-1.0), "time must be 0 or more"),
        (lambda: path.coef(np.nan), "time must be 0 or more"),
        (lambda: path.time_at(1), "'gd' and 'cg'"),
        (lambda: path.predict(X[:, :3], 1.0), "3 features"),
        (lambda: regularization_path(X, y, "gf", step_size=0.1), "step_size"),
        (lambda: regularization_path(X, y, "auto"), "method"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


@each_kind
def test_a_failed_first_fit_leaves_the_model_unfitted(kind):
    X, y = two_classes()
    model = kind()
    with pytest.raises(ValueError, match="NaN"):
        model.fit(X * np.nan, y)
    with pytest.raises(NotFittedError):
        model.predict(X)


@each_kind
def test_a_failed_fit_leaves_the_earlier_model_whole(kind):
    X, y = two_classes()
    model = kind().fit(X, y)
    before, alpha = model.predict(X), model.alpha_
    with pytest.raises(ValueError, match="NaN"):
        model.fit(X[:, :3] * np.nan, np.arange(40) % 3)
    assert (model.n_features_in_, model.alpha_) == (7, alpha)
    assert_array_equal(model.predict(X), before)
