"""``PathClassifier``'s calibration against logistic regression, and on data without signal."""

import numpy as np
import pytest
from references import FOLDS, assert_close, loo_predictions, peak_bytes
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import f1_score, log_loss
from sklearn.model_selection import KFold, LeaveOneOut, RepeatedKFold
from sklearn.multiclass import OneVsRestClassifier

from ridgepath import PathClassifier
from ridgepath.estimators.calibration.discriminant import compute_class_sums, fit_discriminant
from ridgepath.estimators.calibration.sample import Sample

TEST_ROW_COUNT = 5000
SEARCHES = [{"cv": "loo"}, {"cv": FOLDS, "engine": "exact"}, {"engine": "krylov"}]


def make_clusters(centers, sizes, seed=0):
    """Training rows with the given class sizes, and test rows with the same class shares."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    y_test = rng.choice(y, TEST_ROW_COUNT)
    X, X_test = (rng.normal(centers[labels]) for labels in (y, y_test))
    return X, y, X_test, y_test


def make_line(class_count, gap, feature_count=10):
    return np.outer(gap * np.arange(class_count), np.eye(feature_count)[0])


def make_centers(class_count, feature_count, spread):
    return np.random.default_rng(1).normal(0, spread, (class_count, feature_count))


CASES = {
    "rare class": (make_line(2, 3.5), [4950, 50]),
    "rare third class": (make_centers(3, 10, 1.0), [2000, 2000, 40]),
    "three ordered classes": (make_line(3, 4.5), [500] * 3),
    "seven ordered classes": (make_line(7, 3.0), [200] * 7),
    "unequal ordered classes": (make_line(4, 3.0), [1000, 60, 300, 30]),
    "more classes than features": (make_centers(20, 3, 4.0), [30] * 20),
    "two rows a class": (make_centers(30, 20, 1.5), [2] * 30),
    "two rows a class, wide": (make_centers(10, 300, 0.6), [2] * 10),
}


def assert_matches_logistic_regression(model, X, y, X_test, y_test):
    reference = LogisticRegression(max_iter=5000, class_weight=model.class_weight).fit(X, y)
    losses = [log_loss(y_test, each.predict_proba(X_test)) for each in (model, reference)]
    assert losses[0] < 1.15 * losses[1]
    assert model.score(X_test, y_test) > reference.score(X_test, y_test) - 0.015


@pytest.mark.parametrize("search", SEARCHES, ids=["loo", "folds", "krylov"])
@pytest.mark.parametrize("case", CASES)
def test_accuracy_and_log_loss_match_logistic_regression(case, search):
    data = make_clusters(*CASES[case])
    assert_matches_logistic_regression(PathClassifier(**search).fit(*data[:2]), *data)


@pytest.mark.parametrize("case", ["rare class", "unequal ordered classes"])
def test_balanced_classes_match_logistic_regression(case):
    X, y, X_test, y_test = make_clusters(*CASES[case])
    recalls = []
    for model in (PathClassifier(), LogisticRegression(max_iter=5000)):
        is_right = model.set_params(class_weight="balanced").fit(X, y).predict(X_test) == y_test
        recalls.append(np.mean(np.bincount(y_test, is_right) / np.bincount(y_test)))
    assert recalls[0] > recalls[1] - 0.015


def test_a_rare_class_gets_its_true_probabilities():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((20_000, 10))
    expected = expit(X[:, :4].sum(axis=1) - 6)
    model = PathClassifier().fit(X, rng.random(len(X)) < expected)
    is_likely = expected > 0.6
    assert model.predict(X[is_likely]).mean() > 0.9
    assert model.predict_proba(X[is_likely])[:, 1].mean() == pytest.approx(
        expected[is_likely].mean(), abs=0.05
    )


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_reuters_topics_match_logistic_regression(class_weight, real_data):
    data = real_data("reuters")
    X, Y, train = (
        TfidfTransformer(sublinear_tf=True).fit_transform(data["X"]),
        data["y"],
        data["train"],
    )
    reference = OneVsRestClassifier(LogisticRegression(class_weight=class_weight))
    scores, losses = [], []
    for model in (PathClassifier(class_weight=class_weight), reference):
        model.fit(X[train], Y[train])
        scores.append(f1_score(Y[~train], model.predict(X[~train]), average="micro"))
        losses.append(log_loss(Y[~train].ravel(), model.predict_proba(X[~train]).ravel()))
    assert scores[0] > scores[1] - 0.015
    assert losses[0] < 1.15 * losses[1]


def test_the_analysis_of_least_squares_is_linear_discriminant_analysis(monkeypatch):
    monkeypatch.setattr("ridgepath.estimators.calibration.discriminant._MIN_RESIDUAL_VARIANCE", 0)
    X, y, _, _ = make_clusters(make_centers(4, 6, 1.0), [10, 20, 30, 40])
    X, rows, ones = X - X.mean(axis=0), np.arange(100), np.ones(100)
    decisions, priors = X @ np.linalg.lstsq(X, 2 * np.eye(4)[y] - 1)[0], np.bincount(y) / 100
    sums = compute_class_sums(decisions, rows, y, ones, priors)
    analysis = fit_discriminant(decisions, Sample.create(rows, y, ones, ones, priors), sums)
    logits = analysis.create_map(np.ones(4, bool)).map_decisions(decisions) + np.log(priors)
    expected = LinearDiscriminantAnalysis(solver="lsqr").fit(X, y).decision_function(X)
    assert_close(logits - logits[:, :1], expected - expected[:, :1])


@pytest.mark.parametrize("case", ["rare class", "three ordered classes"])
@pytest.mark.parametrize("search", SEARCHES, ids=["loo", "folds", "krylov"])
def test_validation_scores_estimate_the_test_scores(search, case):
    options = {"alphas": [1.0, 1e3], "store_predictions": True, **search}
    f1_errors, loss_errors = [], []
    for seed in range(5):  # with 50 positives, one F1 score has a standard error of 0.04
        X, y, X_test, y_test = make_clusters(*CASES[case], seed)
        model = PathClassifier("ridge", scoring="f1_macro", **options).fit(X, y)
        held_out = f1_score(y, decode_logits(model.cv_predictions_), average="macro")
        expected = f1_score(y_test, model.predict(X_test), average="macro")
        f1_errors.append([model.best_score_ - expected, held_out - expected])
        model.set_params(scoring="neg_log_loss").fit(X, y)
        loss_errors.append(model.best_score_ + log_loss(y_test, model.predict_proba(X_test)))
    assert np.abs(np.mean(f1_errors, axis=0)).max() < 0.05
    assert abs(np.mean(loss_errors)) < 0.015


def decode_logits(logits):
    return logits.argmax(axis=1) if logits.ndim == 2 else (logits > 0).astype(int)


@pytest.mark.parametrize(
    "cv",
    ["loo", LeaveOneOut(), KFold(20), RepeatedKFold(n_splits=3, n_repeats=2, random_state=0)],
    ids=["loo", "splitter", "small folds", "repeated folds"],
)
@pytest.mark.parametrize("class_count", [2, 3, 6])
@pytest.mark.parametrize("feature_count", [1, 200])
def test_uninformative_data_scores_at_chance(feature_count, class_count, cv):
    options = {"alphas": [1e-2, 1e8], "scoring": "accuracy", "store_predictions": True}
    accuracies, losses = [], []
    for rng in map(np.random.default_rng, range(4)):
        y, X = rng.permutation(60) % class_count, rng.standard_normal((60, feature_count))
        if feature_count == 1:  # equal class means: each leave-one-out decision has the wrong sign
            X -= (np.bincount(y, X[:, 0]) / np.bincount(y))[y, None]
        model = PathClassifier("ridge", cv=cv, **options).fit(X, y)
        held_out = np.mean(decode_logits(model.cv_predictions_) == y)
        accuracies.append([*model.cv_curves_["ridge"].scores, held_out])
        losses.append(-np.log(model.predict_proba(rng.standard_normal(X.shape))).mean())
    standard_error = np.sqrt((class_count - 1) / (4 * 60)) / class_count
    assert np.abs(np.mean(accuracies, axis=0) - 1 / class_count).max() < 3 * standard_error
    assert np.mean(losses) < 1.05 * np.log(class_count)


def test_leave_one_out_ranks_uninformative_data_at_chance():
    y = np.arange(100) % 2
    X = np.repeat(np.random.default_rng(0).standard_normal((50, 3)), 2, axis=0)
    assert PathClassifier(cv="loo", scoring="roc_auc").fit(X, y).best_score_ == 0.5


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_two_classes_get_platt_scaling_of_centered_refits(fit_intercept):
    """Centered wide data is validated with an intercept even where none is fitted."""
    X, y, _, _ = make_clusters(make_centers(2, 100, 0.25), [20, 20])
    X, signs = X - X.mean(axis=0), 2.0 * y - 1
    training_means = (signs.sum() - signs) / 39
    decisions = loo_predictions(X, signs, "ridge", [1e4])[0] - training_means
    smoothing = 0.25 / 22
    targets = np.where(y, 1 - smoothing, smoothing)

    def compute_loss(parameters):
        logits = parameters[0] * decisions / decisions.std() + fit_intercept * parameters[1]
        return np.sum(np.logaddexp(0, logits) - targets * logits)

    slope, offset = minimize(compute_loss, [0.0, 0.0]).x
    expected = slope * Ridge(1e4).fit(X, signs).predict(X) / decisions.std() + offset
    model = PathClassifier("ridge", alphas=[1e4], cv="loo", fit_intercept=fit_intercept).fit(X, y)
    assert_close(model.decision_function(X), expected, 1e-4)


def test_few_features_do_not_reveal_labels_through_leave_one_out():
    """With fewer features than classes, some directions hold only the left-out row's residual."""
    X, y, X_test, y_test = make_clusters(make_line(8, 0.7, feature_count=1), [150] * 8)
    model = PathClassifier(cv="loo", store_predictions=True).fit(X, y)
    assert_matches_logistic_regression(model, X, y, X_test, y_test)
    accuracy = np.mean(decode_logits(model.cv_predictions_) == y)
    assert accuracy == pytest.approx(model.score(X_test, y_test), abs=0.04)


@pytest.mark.parametrize(("class_count", "module"), [(2, "binary"), (4, "multinomial")])
def test_calibrating_on_a_sample_of_the_rows_changes_little(class_count, module, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((400_000, class_count))
    y = (X + rng.gumbel(size=X.shape) + 5 * (np.arange(class_count) == 0)).argmax(axis=1)
    sampled = PathClassifier().fit(X, y).predict_proba(X[:2000])
    monkeypatch.setattr(f"ridgepath.estimators.calibration.{module}._MAX_ROW_COUNT", 10**9)
    assert np.abs(sampled - PathClassifier().fit(X, y).predict_proba(X[:2000])).max() < 0.01


def test_calibration_memory_does_not_grow_with_the_square_of_the_classes(monkeypatch):
    monkeypatch.setattr("ridgepath.estimators.calibration.multinomial._MAX_ENTRY_COUNT", 2**18)
    X, y, X_test, y_test = make_clusters(make_centers(300, 20, 1.5), [20] * 300)
    model = PathClassifier("ridge", alphas=[1.0], cv=3)
    assert peak_bytes(lambda: model.fit(X, y)) < 6 * 8 * 300 * len(y)
    reference = LinearDiscriminantAnalysis().fit(X, y)
    assert model.score(X_test, y_test) > reference.score(X_test, y_test) - 0.015
