"""``RidgeCV`` and ``RidgeClassifierCV`` against scikit-learn's classes of the same names."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from references import FOLDS, SHAPES, assert_close, loo_predictions, problem, uneven_weights
from sklearn import linear_model
from sklearn.metrics import make_scorer, mean_absolute_error
from sklearn.model_selection import GroupKFold, LeaveOneGroupOut, LeaveOneOut, TimeSeriesSplit

from ridgepath import RidgeClassifierCV, RidgeCV, load, save

ALPHAS = [30.0, 0.03, 3.0, 300.0, 0.3]
ATTRIBUTES = ["coef_", "intercept_", "alpha_", "best_score_", "cv_results_", "n_features_in_"]

each_shape = pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
each_weighting = pytest.mark.parametrize("weighted", [False, True], ids=["plain", "weighted"])
each_target_shape = pytest.mark.parametrize("targets", [None, 1, 3])


def fit_both(kind, X, y, weights=None, store=np.asarray, **options):
    """scikit-learn always gets the dense data, since its sparse solvers are approximate."""
    theirs = getattr(linear_model, kind.__name__)(**options).fit(X, y, weights)
    return kind(**options).fit(store(X), y, weights), theirs


def assert_same_answers(ours, theirs, X, tolerance=1e-7):
    for name in ATTRIBUTES:
        assert hasattr(ours, name) == hasattr(theirs, name), name
        if hasattr(theirs, name):
            assert_close(getattr(ours, name), getattr(theirs, name), tolerance)
    if hasattr(theirs, "classes_"):
        assert_array_equal(ours.classes_, theirs.classes_, strict=True)
        assert_array_equal(ours.predict(X), theirs.predict(X))
        assert_close(ours.decision_function(X), theirs.decision_function(X), tolerance)
    else:
        assert_close(ours.predict(X), theirs.predict(X), tolerance)


def labelled(shape, kind):
    X, Y = problem(*shape, targets=3, noise=2)
    Y = (Y - Y.mean(axis=0)) / Y.std(axis=0)
    if kind == "binary":
        return X, np.where(Y[:, 0] > 0.3, "yes", "no")
    if kind == "multiclass":
        return X, np.array([7, -2, 4])[Y[:, 0].argsort().argsort() % 7 % 3]
    return X, (Y > 0).astype(int)


@pytest.mark.parametrize("kind", [RidgeCV, RidgeClassifierCV])
def test_every_argument_of_scikit_learn_is_there_with_its_default(kind):
    theirs = getattr(linear_model, kind.__name__)().get_params()
    assert kind().get_params().items() >= theirs.items()


@each_shape
@each_weighting
@each_target_shape
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("per_target", [False, True])
def test_leave_one_out_gives_the_same_answers(
    per_target, fit_intercept, targets, weighted, shape, store
):
    X, y = problem(*shape, targets)
    pair = fit_both(
        RidgeCV,
        X,
        y,
        uneven_weights(len(y)) if weighted else None,
        store,
        alphas=ALPHAS,
        fit_intercept=fit_intercept,
        alpha_per_target=per_target,
        store_cv_results=True,
    )
    assert_same_answers(*pair, X)


@each_weighting
@pytest.mark.parametrize(("targets", "per_target"), [(None, False), (3, False), (3, True)])
@pytest.mark.parametrize(
    "scoring",
    ["r2", "neg_mean_squared_error", make_scorer(mean_absolute_error, greater_is_better=False)],
    ids=["r2", "mse", "function"],
)
def test_leave_one_out_with_a_scorer_gives_the_same_answers(scoring, targets, per_target, weighted):
    X, y = problem(targets=targets)
    weights = uneven_weights(len(y)) if weighted else None
    options = {"scoring": scoring, "alpha_per_target": per_target, "store_cv_results": True}
    assert_same_answers(*fit_both(RidgeCV, X, y, weights, alphas=ALPHAS, **options), X)


@pytest.mark.parametrize(
    ("shape", "targets", "weighted", "options"),
    [
        ((40, 7), None, False, {"cv": 3}),
        ((20, 45), None, True, {"cv": 3}),
        ((40, 7), 1, True, {"cv": FOLDS}),
        ((40, 7), 3, True, {"cv": TimeSeriesSplit(3)}),
        ((20, 45), 3, False, {"cv": 3, "fit_intercept": False}),
        ((40, 7), 3, True, {"cv": 3, "scoring": "neg_median_absolute_error"}),
        ((12, 3), None, False, {"cv": LeaveOneOut(), "scoring": "neg_mean_absolute_error"}),
    ],
)
def test_folds_give_the_same_answers(shape, targets, weighted, options, store):
    X, y = problem(*shape, targets)
    weights = uneven_weights(len(y)) if weighted else None
    assert_same_answers(*fit_both(RidgeCV, X, y, weights, store, alphas=ALPHAS, **options), X)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"alphas": 2.0},
        {"alphas": (1, 10)},
        {"alphas": np.array([5.0])},
        {"alphas": [0.0, 1.0], "cv": 3},
        {"gcv_mode": "auto"},
        {"gcv_mode": "svd"},
        {"gcv_mode": "eigen"},
    ],
    ids=str,
)
def test_each_form_of_the_arguments_gives_the_same_answers(options):
    X, y = problem()
    assert_same_answers(*fit_both(RidgeCV, X, y, **options), X)


def test_one_number_as_the_weights_gives_the_same_answers():
    X, y = problem()
    assert_same_answers(*fit_both(RidgeCV, X, y, 2.5), X)


@pytest.mark.parametrize("kind", [RidgeCV, RidgeClassifierCV])
@pytest.mark.parametrize("cv", [None, 3])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
def test_results_have_the_same_dtypes(dtype, cv, kind):
    X, y = problem(targets=2) if kind is RidgeCV else labelled((40, 7), "multiclass")
    X, y = (3 * X).astype(dtype), y.astype(dtype)
    ours, theirs = fit_both(kind, X, y, cv=cv, store_cv_results=cv is None)
    assert_same_answers(ours, theirs, X, 1e-4)
    for name in ["coef_", "intercept_"] + ["cv_results_"] * (cv is None):
        assert getattr(ours, name).dtype == getattr(theirs, name).dtype, name
    assert ours.predict(X).dtype == theirs.predict(X).dtype


@each_shape
@pytest.mark.parametrize("kind", ["binary", "multiclass", "multilabel"])
@pytest.mark.parametrize(
    ("weighted", "options"),
    [(False, {}), (True, {"fit_intercept": False}), (True, {"class_weight": "balanced"})],
    ids=["plain", "no intercept", "balanced"],
)
def test_the_classifier_gives_the_same_answers(weighted, options, kind, shape, store):
    X, y = labelled(shape, kind)
    weights = uneven_weights(len(y)) if weighted else None
    options = {"alphas": ALPHAS, "store_cv_results": True, **options}
    assert_same_answers(*fit_both(RidgeClassifierCV, X, y, weights, store, **options), X)


@pytest.mark.parametrize(
    ("kind", "weighted", "options"),
    [
        ("binary", False, {"cv": 3}),
        ("binary", True, {"cv": FOLDS, "scoring": "roc_auc"}),
        ("binary", False, {"class_weight": {"yes": 3.0}}),
        ("binary", False, {"cv": 3, "class_weight": {"yes": 3.0, "no": 1.0}}),
        ("binary", False, {"cv": 3, "class_weight": "balanced"}),
        ("multiclass", True, {"cv": 3}),
        ("multiclass", False, {"cv": 3, "scoring": "f1_macro"}),
        ("multiclass", False, {"scoring": "accuracy", "store_cv_results": True}),
        ("multilabel", False, {"cv": 3}),
    ],
    ids=str,
)
def test_the_classifiers_other_options_give_the_same_answers(kind, weighted, options):
    X, y = labelled((60, 7), kind)
    weights = uneven_weights(len(y)) if weighted else None
    assert_same_answers(*fit_both(RidgeClassifierCV, X, y, weights, alphas=ALPHAS, **options), X)


def test_two_class_leave_one_out_accuracy_equals_refits(store):
    X, y = labelled((40, 7), "binary")
    decisions = loo_predictions(X, np.where(y == "yes", 1.0, -1.0), "ridge", ALPHAS)
    accuracies = ((decisions > 0) == (y == "yes")).mean(axis=1)
    model = RidgeClassifierCV(ALPHAS, scoring="accuracy").fit(store(X), y)
    assert model.best_score_ == pytest.approx(accuracies.max())
    assert model.alpha_ == ALPHAS[accuracies.argmax()]


@pytest.mark.parametrize("kind", [RidgeCV, RidgeClassifierCV])
@pytest.mark.parametrize(
    ("cv", "splitter", "scoring"),
    [
        (GroupKFold(3), GroupKFold(3), None),
        (3, GroupKFold(3), None),
        (None, LeaveOneGroupOut(), "neg_mean_absolute_error"),
    ],
)
def test_groups_are_held_out_together(cv, splitter, scoring, kind):
    X, y = problem() if kind is RidgeCV else labelled((40, 7), "multiclass")
    groups = np.arange(40) % 5
    splits = list(splitter.split(X, y, groups))
    theirs = getattr(linear_model, kind.__name__)(ALPHAS, cv=splits, scoring=scoring).fit(X, y)
    assert_same_answers(kind(ALPHAS, cv=cv, scoring=scoring).fit(X, y, groups=groups), theirs, X)


def test_alpha_per_target_works_with_folds(store):
    X, Y = problem(targets=3, noise=np.array([0.1, 2, 20]))
    ours = RidgeCV(ALPHAS, cv=FOLDS, alpha_per_target=True).fit(store(X), Y)
    each = [linear_model.RidgeCV(ALPHAS, cv=FOLDS).fit(X, y) for y in Y.T]
    assert len(set(ours.alpha_)) > 1
    for name in ["alpha_", "best_score_", "coef_", "intercept_"]:
        assert_allclose(getattr(ours, name), [getattr(model, name) for model in each], rtol=1e-7)


def test_stored_results_need_leave_one_out():
    with pytest.raises(ValueError, match="store_cv_results"):
        RidgeCV(cv=3, store_cv_results=True).fit(*problem())


def test_a_refit_drops_results_that_are_no_longer_asked_for():
    model = RidgeCV(store_cv_results=True).fit(*problem())
    assert not hasattr(model.set_params(store_cv_results=False).fit(*problem()), "cv_results_")


@pytest.mark.parametrize("cv", [None, 3])
@pytest.mark.parametrize("label", [0, 7, "only"])
def test_one_class_gives_the_same_answers(label, cv, tmp_path):
    X, y = problem()[0], np.full(40, label)
    ours, theirs = fit_both(RidgeClassifierCV, X, y, cv=cv)
    assert_same_answers(ours, theirs, X)
    save(ours, tmp_path / "model.ridgepath")
    assert_array_equal(load(tmp_path / "model.ridgepath").predict(X), y)


@pytest.mark.filterwarnings("ignore:.* encountered in divide")
@pytest.mark.parametrize("kind", [RidgeCV, RidgeClassifierCV])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("alphas", [2.0, (0.1, 1.0, 10.0)], ids=str)
def test_one_row_gives_the_same_model(alphas, fit_intercept, kind):
    X = problem()[0]
    ours, theirs = fit_both(kind, X[:1], [3], alphas=alphas, fit_intercept=fit_intercept)
    assert ours.alpha_ == theirs.alpha_
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-12)
    assert_allclose(ours.intercept_, theirs.intercept_)


def test_scikit_learns_own_tests_pass_on_our_classes(tmp_path):
    search_path = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    command = "-m pytest -q --tb=line -p sklearn_substitution --pyargs"
    environment = os.environ | {"PYTHONPATH": search_path}
    environment.pop("SCIPY_ARRAY_API", None)  # those checks expect private arrays on the device
    result = subprocess.run(
        [sys.executable, *command.split(), "sklearn.linear_model.tests.test_ridge"],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout[-5000:] + result.stderr
    assert int(re.search(r"(\d+) passed", result.stdout)[1]) > 300
