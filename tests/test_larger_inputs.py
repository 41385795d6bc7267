"""Inputs large enough for the compiled kernels, and for Lanczos to stop before it has converged."""

from functools import cache

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from references import (
    FOLDS,
    METHODS,
    Reference,
    assert_close,
    fold_curve,
    power_law,
    rms,
    uneven_weights,
    with_spectrum,
    word_counts,
)
from sklearn import linear_model
from sklearn.base import clone
from sklearn.model_selection import TimeSeriesSplit

from ridgepath import PathClassifier, PathRegressor, RidgeCV, regularization_path
from ridgepath.selection.cost import Costs

TOL = PathRegressor().tol

# The Gram matrices of the slim and the flat problem are small enough for Lanczos to switch to them.
PROBLEMS = {
    "tall": lambda targets: power_law(2400, 450, targets),
    "slim": lambda targets: power_law(7200, 150, targets),
    "flat": lambda targets: power_law(450, 2400, targets),
    "sparse tall": lambda targets: word_counts(4000, 450, 12, targets),
    "sparse wide": lambda targets: word_counts(500, 5000, 90, targets),
}
each_problem = pytest.mark.parametrize("name", PROBLEMS)


@cache
def load(name, targets=None):
    return PROBLEMS[name](targets)


@cache
def exact_fit(name):
    return PathRegressor(cv=FOLDS, engine="exact").fit(*load(name))


def assert_within_tolerance(model, exact, X, y, weights=None):
    """The promise of ``tol``, against an exact search with the same parameters."""
    assert (model.engine_, exact.engine_) == ("krylov", "exact")
    for method, curve in model.cv_curves_.items():
        expected = exact.cv_curves_[method]
        nearest = np.abs(np.log(curve.alphas[:, None] / expected.alphas)).argmin(axis=1)
        shared = np.isclose(expected.alphas[nearest], curve.alphas, rtol=1e-4, atol=0)
        assert shared[curve.alphas >= expected.alphas.min()].mean() > 0.5
        assert_allclose(curve.scores[shared], expected.scores[nearest[shared]], rtol=model.tol)
    assert_allclose(model.best_score_, exact.best_score_, rtol=model.tol)

    found, Y = model.predict(X).reshape(len(y), -1), y.reshape(len(y), -1)
    choices = np.broadcast(model.method_, model.alpha_, model.best_score_, range(Y.shape[1]))
    for method, alpha, score, k in choices:
        if method == np.broadcast_to(exact.method_, Y.shape[1])[k]:
            path = exact.path_
            expected = path.predict(X, path.total_weight / alpha).reshape(Y.shape)[:, k]
        else:
            fixed = clone(exact).set_params(method=str(method), alphas=alpha)
            expected = fixed.fit(X, Y[:, k], weights).predict(X)
        assert rms(found[:, k] - expected) <= model.tol * np.sqrt(-score)


def assert_engines_agree(X, y, weights=None, **options):
    options = {"cv": FOLDS, **options}
    model = PathRegressor(engine="krylov", **options).fit(X, y, weights)
    exact = PathRegressor(engine="exact", **options).fit(X, y, weights)
    assert_within_tolerance(model, exact, X, y, weights)
    return model


@each_problem
def test_lanczos_stops_early_with_the_exact_engines_model(name):
    X, y = load(name)
    model = PathRegressor(cv=FOLDS, engine="krylov").fit(X, y)
    assert_within_tolerance(model, exact_fit(name), X, y)
    assert name == "slim" or model.n_iter_ < min(X.shape) / 2


@each_problem
def test_the_exact_engine_equals_scikit_learn(name):
    X, y = load(name)
    dense, weights = X.toarray() if scipy.sparse.issparse(X) else X, uneven_weights(len(y))
    alphas = [0.3, 3.0, 30.0]
    ours = RidgeCV(alphas, store_cv_results=True).fit(X, y, weights)
    theirs = linear_model.RidgeCV(alphas, store_cv_results=True).fit(dense, y, weights)
    assert_close(ours.cv_results_, theirs.cv_results_, 1e-7)
    assert_close(ours.coef_, theirs.coef_, 1e-7)


@each_problem
def test_ridge_cv_with_folds_delivers_a_converged_ridge_fit(name):
    X, y = load(name)
    curve = exact_fit(name).cv_curves_["ridge"]
    alphas, scores = curve.alphas[::3], curve.scores[::3]
    model = RidgeCV(alphas, cv=FOLDS, scoring="neg_mean_squared_error").fit(X, y)
    assert model.alpha_ == alphas[scores.argmax()]
    assert model.best_score_ == pytest.approx(scores.max(), rel=1e-4)
    assert_close(
        model.coef_, PathRegressor(alphas=model.alpha_, engine="exact").fit(X, y).coef_, 1e-6
    )


@pytest.mark.parametrize(
    "convert",
    [np.asfortranarray, lambda X: np.repeat(X, 2, axis=1)[:, ::2], lambda X: X + 1e6],
    ids=["fortran", "strided", "offset"],
)
@pytest.mark.parametrize("name", ["tall", "slim", "flat"])
def test_layout_and_offset_change_nothing(name, convert, engine):
    X, y = load(name)
    converted = convert(X)
    converted.flags.writeable = False
    model = PathRegressor(cv=FOLDS, engine=engine).fit(converted, y)
    tolerance = TOL if engine == "krylov" else 1e-7
    assert model.best_score_ == pytest.approx(exact_fit(name).best_score_, rel=tolerance)
    expected = exact_fit(name).path_.predict(X, len(y) / model.alpha_)
    assert model.method_ == exact_fit(name).method_
    assert rms(model.predict(converted) - expected) <= tolerance * np.sqrt(-model.best_score_)


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: np.clip(20 * X, -127, 127).astype(np.int8),
        lambda X: X.astype(np.float32),
        lambda X: (X + 1e4).astype(np.float32),
    ],
    ids=["int8", "float32", "float32 offset"],
)
@pytest.mark.parametrize("name", ["tall", "slim", "flat"])
def test_narrow_types_give_the_float64_fit(name, convert):
    X, y = load(name)
    X = convert(X)
    model = PathRegressor("ridge", cv=FOLDS, engine="krylov").fit(X, y)
    wide = X.astype(float)
    exact = PathRegressor("ridge", cv=FOLDS, engine="exact").fit(wide, y)
    assert model.best_score_ == pytest.approx(exact.best_score_, rel=TOL)
    change = (wide - wide.mean(axis=0)) @ (model.coef_ - exact.path_.coef(len(y) / model.alpha_))
    assert rms(change) <= TOL * np.sqrt(-model.best_score_)


@each_problem
def test_several_weighted_targets_each_get_the_exact_engines_model(name):
    X, Y = load(name, 3)
    Y = Y * [1, 1e3, 1e-3] + np.random.default_rng(1).standard_normal(Y.shape) * [3, 0, 0]
    assert_engines_agree(X, Y, uneven_weights(len(Y)), method="ridge", alpha_per_target=True)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("tall", {"method": "cg"}),
        ("sparse wide", {"method": "cg", "penalty": 1e-3}),
        ("flat", {"method": "gd", "standardize": True}),
        ("sparse tall", {"method": "gf", "fit_intercept": False, "standardize": True}),
        ("slim", {"cv": TimeSeriesSplit(3), "alphas": np.logspace(-1, 4, 6)}),
        ("sparse tall", {"tol": 1e-6}),
    ],
    ids=str,
)
def test_the_engines_agree_under_each_option(name, options):
    assert_engines_agree(*load(name), **options)


@pytest.mark.parametrize(
    ("name", "budget"),
    [("tall", 0), ("flat", 300_000), ("sparse tall", 300_000), ("sparse wide", 0)],
)
def test_lanczos_repeats_its_passes_when_its_vectors_do_not_fit(name, budget, monkeypatch):
    monkeypatch.setattr(Costs, "krylov_bytes", lambda self, width: budget)
    X, y = load(name)
    model = PathRegressor(cv=FOLDS, engine="krylov").fit(X, y)
    assert_within_tolerance(model, exact_fit(name), X, y)


@pytest.mark.parametrize(("method", "targets"), [("cg", None), ("ridge", 2)])
def test_a_tight_budget_spoils_neither_conjugate_gradients_nor_a_block_of_targets(
    method, targets, monkeypatch
):
    monkeypatch.setattr(Costs, "krylov_bytes", lambda self, width: 100_000)
    X, y = load("tall", targets)
    noise = np.random.default_rng(1).standard_normal(y.shape) if targets else 0
    assert_engines_agree(X, y + noise, method=method, tol=1e-3)


@pytest.mark.parametrize("gap", [1e-3, 1e-6])
def test_lanczos_goes_on_to_the_lower_of_two_minima(gap):
    rng = np.random.default_rng(0)
    X, U = with_spectrum(2400, np.r_[np.geomspace(1, 0.03, 445), gap * np.linspace(0.1, 0.2, 5)])
    y = U[:, :40].sum(axis=1) / 6 + U[:, 445:].sum(axis=1) / 3 + rng.standard_normal(2400)
    model = assert_engines_agree(X, y, method="ridge")
    curve = model.cv_curves_["ridge"]
    early = curve.scores[curve.alphas > 30]
    assert model.best_score_ > early.max() > early[-1]


@pytest.mark.parametrize("unit", [1e-2, 1e-4])
@pytest.mark.parametrize("name", ["tall", "sparse tall"])
def test_lanczos_finds_a_predictive_column_in_tiny_units(name, unit):
    X, y = load(name)
    hidden = np.random.default_rng(1).standard_normal((len(y), 1))
    stack = scipy.sparse.hstack if scipy.sparse.issparse(X) else np.hstack
    X, y = stack([X, unit * hidden]), y + hidden[:, 0]
    model = PathRegressor("ridge", cv=FOLDS, engine="krylov").fit(X, y)
    exact = PathRegressor("ridge", cv=FOLDS, engine="exact").fit(X, y)
    assert model.best_score_ == pytest.approx(exact.best_score_, rel=TOL)
    assert model.coef_[-1] * unit > 0.8


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", ["tall", "sparse wide"])
def test_a_krylov_path_grows_to_any_time_it_is_asked_for(name, method):
    X, y = load(name)
    path = regularization_path(X, y, method, engine="krylov")
    exact = regularization_path(X, y, method, engine="exact")
    for time in (1.0, 300.0, 10.0):
        expected = exact.predict(X, time)
        assert rms(path.predict(X, time) - expected) <= 1e-6 * expected.std()


def test_a_tuned_path_refuses_times_beyond_its_search():
    X, y = load("tall")
    path = PathRegressor(engine="krylov").fit(X, y + 5 * np.sin(np.arange(len(y)))).path_
    with pytest.raises(ValueError, match="regularization_path"):
        path.coef(2 * path.max_time)


@pytest.mark.parametrize("name", ["tall", "flat", "sparse tall"])
def test_both_engines_give_the_same_probabilities(name):
    X, Y = load(name, 4)
    labels = (Y - Y.mean(axis=0)).argmax(axis=1)
    model = PathClassifier("ridge", cv=FOLDS, engine="krylov").fit(X, labels)
    exact = PathClassifier("ridge", alphas=[model.alpha_], cv=FOLDS, engine="exact").fit(X, labels)
    assert rms(model.predict_proba(X) - exact.predict_proba(X)) <= TOL


@pytest.mark.parametrize("name", ["tall", "flat", "sparse tall"])
def test_a_nan_is_found_and_placed(name, engine):
    X, y = load(name)
    X = X.copy()
    if scipy.sparse.issparse(X):
        column = X.indices[X.indptr[401]]
        X.data[X.indptr[401]] = np.nan
    else:
        column, X[401, 77] = 77, np.nan
    with pytest.raises(ValueError, match=f"NaN at row 401, column {column}"):
        PathRegressor(engine=engine).fit(X, y)


@pytest.mark.parametrize(("dtype", "order"), [("f8", "C"), ("f8", "F"), ("f4", "C"), ("i1", "C")])
def test_one_pass_over_very_tall_data_gives_the_curves_of_refits(dtype, order):
    rng, n, alphas = np.random.default_rng(0), 120_001, [1e7, 1e5]
    X = (rng.integers(-9, 9, (n, 37)) + rng.integers(80, 100, (n, 1))).astype(dtype, order=order)
    y, weights = X @ rng.standard_normal(37) + 30 * rng.standard_normal(n), uneven_weights(n)
    splits = list(FOLDS.split(X))[:2]
    model = PathRegressor("gf", alphas=alphas, cv=splits, engine="exact").fit(X, y, weights)
    assert_allclose(model.cv_curves_["gf"].scores, fold_curve(X, y, "gf", alphas, splits, weights))
    assert_close(model.coef_, Reference(X, y, weights).coef("gf", model.alpha_), 1e-6)


def test_a_telling_rare_word_does_not_send_lanczos_to_tiny_alphas():
    X, _ = word_counts(6000, 20_000, 40)
    y = np.random.default_rng(0).standard_normal(6000)
    rare = np.flatnonzero(np.asarray((X > 0).sum(axis=0)).ravel() == 3)[0]
    y += 8 * (X[:, [rare]].toarray().ravel() > 0)
    model = PathRegressor("ridge").fit(X, y)
    assert model.engine_ == "krylov"
    assert model.cv_curves_["ridge"].alphas.min() > 1


@pytest.mark.parametrize("weak", [1e-2, 1e-3])
def test_lanczos_finds_a_signal_in_the_difference_of_two_columns(weak):
    X, y = power_law(9000, 700, noise=1.0)
    hidden = np.random.default_rng(1).standard_normal(len(y))
    X[:, -1] = X[:, 0] + weak * hidden
    exact = PathRegressor("ridge", cv=FOLDS, engine="exact").fit(X, y + hidden)
    for engine in ("auto", "krylov"):
        model = PathRegressor("ridge", cv=FOLDS, engine=engine).fit(X, y + hidden)
        assert model.best_score_ == pytest.approx(exact.best_score_, rel=TOL)


@pytest.mark.parametrize(
    "cv", [FOLDS, [(np.r_[0:9000, 0:4000, 0:10], np.r_[9000:12000, 9000])] * 2]
)
def test_short_sparse_rows_are_scored_from_sums_as_the_exact_engine_scores_them(cv):
    X, Y = word_counts(20_000, 400, 2, targets=2)
    weights = np.random.default_rng(0).uniform(0, 2, 20_000).clip(0.3) - 0.3
    options = {"cv": cv, "standardize": True, "alphas": [3e5, 1e4, 300.0], "tol": 1e-5}
    model = PathRegressor(engine="krylov", store_predictions=True, **options).fit(X, Y, weights)
    exact = PathRegressor(engine="exact", store_predictions=True, **options).fit(X, Y, weights)
    assert np.allclose(model.cv_curves_["gf"].scores, exact.cv_curves_["gf"].scores, rtol=1e-6)
    assert np.allclose(model.cv_predictions_, exact.cv_predictions_, atol=1e-4, equal_nan=True)


@pytest.mark.parametrize("name", ["tall", "sparse wide"])
def test_a_few_steps_of_conjugate_gradients_are_those_of_the_exact_path(name):
    X, y = load(name)
    path = regularization_path(X, y, "cg", engine="krylov")
    exact = regularization_path(X, y, "cg", engine="exact")
    for steps in (12, [3, 20.5], 30):
        times = exact.time_at(steps)
        assert_allclose(path.time_at(steps), times, rtol=1e-7)
        assert_allclose(path.predict(X[:50], times), exact.predict(X[:50], times), atol=1e-6)


@pytest.mark.parametrize("share", [1e-9, 1e-7, 1e-6, 1e-5, 1e-4])
def test_a_weak_fixed_penalty_on_wide_data_stays_with_lanczos_and_keeps_its_tolerance(share):
    X, y = power_law(1500, 9000)
    alpha = share * len(X) * X.var(axis=0).sum()
    model = PathRegressor("ridge", alphas=alpha).fit(X, y)
    expected = linear_model.Ridge(alpha).fit(X, y)
    assert model.engine_ == "krylov"
    assert rms(model.predict(X) - expected.predict(X)) <= TOL**2 * expected.predict(X).std()
    assert rms(model.coef_ - expected.coef_) <= 1e-4 * rms(expected.coef_)


def test_a_long_run_on_a_modest_matrix_keeps_its_vectors_and_needs_few_steps():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((7000, 1100)) / np.arange(1, 1101)
    y = X @ rng.standard_normal(1100) + 4e-3 * rng.standard_normal(7000)
    model = PathRegressor("ridge", cv=5, engine="krylov").fit(X, y)
    expected = linear_model.Ridge(model.alpha_).fit(X, y).predict(X)
    assert model.engine_ == "krylov" and model.n_iter_ < 400
    assert rms(model.predict(X) - expected) <= TOL * np.sqrt(-model.best_score_)


def test_scores_are_right_where_wide_weighted_data_is_nearly_interpolated():
    rng = np.random.default_rng(0)
    X = np.asfortranarray(rng.standard_normal((600, 4000)) / np.arange(1, 4001))
    y, weights = X @ rng.standard_normal(4000), rng.exponential(size=600) ** 2
    curve = PathRegressor("ridge", cv=FOLDS, engine="krylov").fit(X, y, weights).cv_curves_["ridge"]
    exact = PathRegressor("ridge", alphas=curve.alphas, cv=FOLDS, engine="exact").fit(X, y, weights)
    assert_allclose(curve.scores, exact.cv_curves_["ridge"].scores, rtol=TOL / 3)
