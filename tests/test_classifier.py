"""``PathClassifier``: labels, class weights, and the agreement of its outputs."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from references import FOLDS, assert_close, fold_curve, peak_bytes, problem, uneven_weights
from scipy.special import expit, softmax
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import ShuffleSplit, TimeSeriesSplit

from ridgepath import PathClassifier, PathRegressor, RidgeClassifierCV, load, save
from ridgepath.estimators.labels import MAX_CLASS_COUNT


def logistic(n, classes=2, p=8, seed=0):
    """Features, labels, and the true probabilities of the classes."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p))
    chances = softmax(X @ rng.standard_normal((p, classes)) * 1.5 / np.sqrt(p), axis=1)
    return X, (rng.random((n, 1)) > chances.cumsum(axis=1)).sum(axis=1), chances


def predict_uncalibrated(model, X):
    return model.path_.predict(X, model.path_.total_weight / model.alpha_)


@pytest.mark.parametrize("classes", [2, 4])
def test_path_is_that_of_the_regressor_on_signs(classes, engine, store):
    X, y, _ = logistic(80, classes)
    signs = 2.0 * np.eye(classes)[y] - 1
    signs = signs[:, 1] if classes == 2 else signs
    weights = uneven_weights(80)
    model = PathClassifier(cv=FOLDS, engine=engine).fit(store(X), y, weights)
    expected = PathRegressor(cv=FOLDS).fit(X, signs, weights)
    assert model.best_score_ == pytest.approx(expected.best_score_)
    assert_close(predict_uncalibrated(model, store(X)), expected.predict(X))


@pytest.mark.parametrize(
    "names",
    [[False, True], [-5, 0, 9], [1.0, 2.0, 4.0], ["ant", "bee", "cow"], np.array(["a", "b"], "O")],
    ids=str,
)
@pytest.mark.parametrize("container", [np.asarray, list, pd.Series, pd.Categorical])
def test_labels_of_any_type_come_back(container, names):
    names = np.asarray(names)
    X, y, _ = logistic(60, len(names))
    model = PathClassifier().fit(X, container(names[y]))
    assert model.classes_.tolist() == names.tolist()
    assert model.predict(X).tolist() == names[PathClassifier().fit(X, y).predict(X)].tolist()


@pytest.mark.parametrize("class_weight", [None, "balanced"])
@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_array], ids=["array", "csr"])
def test_several_labels_a_row_share_no_weights(container, class_weight, engine):
    X, Y = problem(80, targets=3)
    Y = (np.quantile(Y, 0.7, axis=0) < Y).astype(int)
    model = PathClassifier(
        cv=FOLDS, alpha_per_target=True, class_weight=class_weight, engine=engine
    )
    model.fit(X, container(Y))
    for index, y in enumerate(Y.T):
        single = PathClassifier(cv=FOLDS, class_weight=class_weight).fit(X, Y[:, [index, index]])
        assert_close(model.predict_proba(X)[:, index], single.predict_proba(X)[:, 0], 1e-6)
        if class_weight is None:
            binary = PathClassifier(cv=FOLDS).fit(X, y)
            assert_close(model.predict_proba(X)[:, index], binary.predict_proba(X)[:, 1], 1e-6)


def test_each_label_takes_its_own_class_weights():
    X, y, _ = logistic(3000)
    class_weight = [{0: 1, 1: 1}, {0: 1, 1: 5}]
    logits = PathClassifier(class_weight=class_weight).fit(X, np.c_[y, y]).decision_function(X)
    assert np.mean(logits[:, 1] - logits[:, 0]) == pytest.approx(np.log(5), abs=0.05)
    with pytest.raises(ValueError, match="2 dicts, but y has 3 labels"):
        PathClassifier(class_weight=class_weight).fit(X, np.c_[y, y, y])


def test_fixed_alpha_rejects_class_weights_for_several_labels():
    X, y, _ = logistic(60)
    with pytest.raises(ValueError, match=r"Pass alphas=\[3.0\]"):
        PathClassifier(alphas=3.0, class_weight="balanced").fit(X, np.c_[y, 1 - y])


@pytest.mark.parametrize("class_weight", ["balanced", {0: 5.0, 2: 0.5}], ids=str)
def test_class_weights_multiply_the_sample_weights(class_weight, engine, store):
    X, y, _ = logistic(80, 3)
    weights = uneven_weights(80)
    model = PathClassifier("ridge", cv=FOLDS, class_weight=class_weight, engine=engine)
    model.fit(store(X), y, weights)
    expected = RidgeClassifier(model.alpha_, class_weight=class_weight).fit(X, y, weights)
    assert_close(predict_uncalibrated(model, X), expected.decision_function(X))


def test_ranking_scores_equal_refits(engine):
    X, y, _ = logistic(80)
    alphas = [1e3, 30.0, 1.0]
    model = PathClassifier("gf", alphas=alphas, cv=FOLDS, scoring="roc_auc", engine=engine)
    expected = fold_curve(X, 2.0 * y - 1, "gf", alphas, FOLDS.split(X), metric=roc_auc_score)
    assert_allclose(model.fit(X, y).cv_curves_["gf"].scores, expected)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(
    "search", [{"cv": "loo"}, {"cv": 5, "engine": "exact"}, {"engine": "krylov"}], ids=str
)
def test_stated_confidence_is_the_chance_of_being_right(search, classes):
    X, y, chances = logistic(5000, classes)
    model = PathClassifier(**search).fit(X[:4000], y[:4000])
    found = model.predict_proba(X[4000:])
    assert_allclose(found.sum(axis=1), 1)
    assert log_loss(y[4000:], found) < 1.05 * log_loss(y[4000:], chances[4000:])
    confidence, right = found.max(axis=1), chances[4000:][np.arange(1000), found.argmax(axis=1)]
    for band in np.array_split(confidence.argsort(), 4):
        assert confidence[band].mean() == pytest.approx(right[band].mean(), abs=0.05)
    if classes > 2:
        assert_array_equal(found.argmax(axis=1), model.predict(X[4000:]))


def test_probabilities_follow_an_uneven_prior():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((4000, 3))
    chances = expit(1.5 * X[:, 0] - 3)
    found = PathClassifier().fit(X, rng.random(4000) < chances).predict_proba(X)[:, 1]
    assert np.abs(found - chances).mean() < 0.015


@pytest.mark.parametrize("search", [{"cv": "loo"}, {"engine": "krylov"}], ids=str)
def test_an_overfitted_model_is_not_overconfident(search):
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((100, 300)), rng.permutation(100) % 2
    model = PathClassifier("ridge", alphas=[1e-3], **search).fit(X, y)
    assert model.score(X, y) == 1
    assert np.abs(model.predict_proba(rng.standard_normal((200, 300))) - 0.5).mean() < 0.1


@pytest.mark.parametrize("classes", [2, 3])
def test_separable_classes_get_high_but_not_certain_probabilities(classes):
    y = np.arange(60) % classes
    X = np.eye(classes)[y]
    own = PathClassifier().fit(X, y).predict_proba(X)[np.arange(60), y]
    assert ((own > 0.9) & (own < 1)).all()


def test_a_class_with_a_single_row_is_kept(engine):
    X, y, _ = logistic(60)
    y[7] = 2
    model = PathClassifier(engine=engine).fit(X, y)
    assert model.classes_.tolist() == [0, 1, 2]
    assert np.isfinite(model.predict_proba(X)).all()


def test_a_fixed_fit_has_no_probabilities():
    X, y, _ = logistic(60)
    model = PathClassifier(alphas=1.0).fit(X, y)
    assert not hasattr(model, "predict_proba")
    assert_array_equal(model.predict(X), RidgeClassifier(1.0).fit(X, y).predict(X))


def assert_outputs_agree(model, X):
    logits, probabilities = model.decision_function(X), model.predict_proba(X)
    assert_close(
        logits.reshape(len(logits), -1), X @ np.atleast_2d(model.coef_).T + model.intercept_, 1e-6
    )
    if logits.ndim == 1:
        logits = np.c_[np.zeros(len(logits)), logits]
    assert_allclose(probabilities, softmax(logits, axis=1))
    assert_array_equal(model.predict(X), model.classes_[logits.argmax(axis=1)])


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.integers(2, 7),
    st.integers(10, 120),
    st.integers(1, 30),
    st.fixed_dictionaries(
        {
            "cv": st.sampled_from(
                [None, FOLDS, TimeSeriesSplit(2), ShuffleSplit(1, random_state=0)]
            ),
            "class_weight": st.sampled_from([None, "balanced"]),
            "fit_intercept": st.booleans(),
            "alpha_per_target": st.booleans(),
            "store_predictions": st.booleans(),
        }
    ),
    st.booleans(),
)
def test_outputs_agree_with_each_other_and_with_coef(classes, n, p, options, weighted):
    X, y, _ = logistic(n, classes, p, seed=n)
    y[:2] = 0, 1
    weights = uneven_weights(n) * (np.arange(n) % 7 < 6) if weighted else None
    model = PathClassifier(**options).fit(X, y, weights)
    assert_outputs_agree(model, X)
    assert options["fit_intercept"] or model.intercept_ == 0


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("cv", [None, FOLDS, ShuffleSplit(1, test_size=0.5, random_state=0)])
def test_outputs_agree_in_a_scorer(cv, classes, engine):
    def check_outputs(model, X, y):
        logits = model.decision_function(X)
        logits = np.c_[np.zeros(len(y)), logits] if classes == 2 else logits
        assert_allclose(model.predict_proba(X), softmax(logits, axis=1))
        assert_array_equal(model.predict(X), logits.argmax(axis=1))
        if cv is FOLDS:
            assert_outputs_agree(model, X.copy())
            assert_close(model.decision_function(X.copy()), model.decision_function(X), 1e-6)
        return model.score(X, y)

    X, y, _ = logistic(150, classes)
    model = PathClassifier("ridge", alphas=[1.0, 1e3], cv=cv, scoring=check_outputs, engine=engine)
    assert np.isfinite(model.fit(X, y).cv_curves_["ridge"].scores).all()


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("is_lazy", [False, True])
def test_saved_and_lazy_coefficients_are_calibrated(is_lazy, classes, monkeypatch, tmp_path):
    X, y, _ = logistic(100, classes)
    expected = PathClassifier().fit(X, y).predict_proba(X)
    if is_lazy:
        monkeypatch.setattr("ridgepath.estimators.linear.EAGER_BYTES", 0)
    model = PathClassifier().fit(X, y)
    assert ("coef_" not in vars(model)) == is_lazy
    save(model, tmp_path / "model.ridgepath")
    for copy in (load(tmp_path / "model.ridgepath"), pickle.loads(pickle.dumps(model)), model):
        assert_close(copy.predict_proba(X), expected)
        assert_outputs_agree(copy, X)
        assert_close(copy.predict_proba(X), expected)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("factor", [1e-9, 2.0, 1e10])
def test_the_scale_of_the_weights_changes_nothing(factor, classes):
    X, y, _ = logistic(100, classes)
    for weights in (np.ones(100), uneven_weights(100)):
        expected = PathClassifier().fit(X, y, weights).predict_proba(X)
        assert_close(PathClassifier().fit(X, y, factor * weights).predict_proba(X), expected, 1e-6)


@pytest.mark.parametrize("class_weight", [None, "balanced"])
@pytest.mark.parametrize("classes", [2, 4])
def test_rows_of_zero_weight_change_nothing(classes, class_weight):
    X, y, _ = logistic(100, classes)
    expected = PathClassifier(class_weight=class_weight).fit(X[:70], y[:70]).predict_proba(X)
    y[70:] = 0
    model = PathClassifier(class_weight=class_weight).fit(X, y, np.arange(100) < 70)
    assert_close(model.predict_proba(X), expected, 1e-6)


def test_a_class_without_weight_is_never_predicted():
    X, y, _ = logistic(200, 4)
    assert PathClassifier().fit(X, y, y != 2).predict_proba(X)[:, 2].max() < 1e-6


def test_a_constant_label_keeps_its_value():
    X, y, _ = logistic(200)
    probabilities = PathClassifier().fit(X, np.c_[y, 0 * y, 0 * y + 1]).predict_proba(X)
    assert_allclose(probabilities[:, 1:], np.tile([0, 1], (200, 1)), atol=0.01)


@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_classes_of_one_row_each_are_recognized():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((30, 100))
    assert (
        PathClassifier().fit(X, np.arange(30)).score(X + rng.normal(0, 0.3, X.shape), range(30))
        == 1
    )


@pytest.mark.parametrize("kind", [PathClassifier, RidgeClassifierCV])
@pytest.mark.parametrize("dtype", [int, float, str])
@pytest.mark.parametrize(
    ("row_count", "class_count"), [(3000, 2900), (50_000, MAX_CLASS_COUNT + 1)]
)
def test_a_regression_target_is_refused_at_once(row_count, class_count, dtype, kind):
    X, y = np.ones((row_count, 2)), (np.arange(row_count) % class_count).astype(dtype)

    def fit():
        with pytest.raises(ValueError, match=f"{class_count} distinct values.*PathRegressor"):
            kind().fit(X, y)

    assert peak_bytes(fit) < 500 * row_count
