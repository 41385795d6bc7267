"""``StochasticRegressor`` as a user meets it: defaults, hard cases, the path and streams."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from references import (
    assert_close,
    peak_bytes,
    power_law,
    problem,
    uneven_weights,
    with_spectrum,
    word_counts,
)
from scipy.sparse.linalg import aslinearoperator
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.linear_model import RidgeCV
from sklearn.utils.estimator_checks import parametrize_with_checks
from threadpoolctl import threadpool_limits

from ridgepath import Path, StochasticRegressor, TooLargeError, regularization_path
from ridgepath.runtime import memory
from ridgepath.stochastic import descent, lanes, rows, training
from ridgepath.stochastic.splits import create_validation_sets

RANDOM = "A weight scales one step, and a repeated row takes several in a random order."


def error(model, X, y):
    return np.mean((model.predict(X) - y) ** 2)


def ridge_error(X, y, X_test, y_test, weights=None):
    X = X.toarray() if scipy.sparse.issparse(X) else X
    ridge = RidgeCV(np.logspace(-4, 5, 19), gcv_mode="svd").fit(X, y, weights)
    return error(ridge, X_test, y_test)


def halves(X, y):
    n = len(y) // 2
    return X[:n], y[:n], X[n:], y[n:]


@parametrize_with_checks(
    [StochasticRegressor(), StochasticRegressor("replacement", schedule="staircase")],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": RANDOM,
        "check_sample_weight_equivalence_on_sparse_data": RANDOM,
    },
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.fixture(scope="module", params=["dense", "sparse"])
def tall(request):
    data = power_law(12000, 60) if request.param == "dense" else word_counts(12000, 200, 10)
    return *halves(*data), ridge_error(*halves(*data))


@pytest.mark.parametrize("unit", [1e-8, 1, 1000, 1e8, "mixed"])
def test_defaults_match_tuned_ridge_in_any_units(tall, unit):
    X, y, X_test, y_test, best = tall
    unit = np.logspace(-5, 5, X.shape[1]) if unit == "mixed" else unit
    model = StochasticRegressor().fit(X * unit, 1e6 * y)
    assert error(model, X_test * unit, 1e6 * y_test) < 1.05e12 * best


@pytest.mark.parametrize("sampling", ["reshuffle", "one_pass", "replacement"])
@pytest.mark.parametrize("schedule", ["average", "constant", "staircase"])
def test_every_sampling_and_schedule_fits(sampling, schedule):
    X, y, X_test, y_test = halves(*problem(20000, 8))
    model = StochasticRegressor(sampling, schedule=schedule).fit(X, y)
    assert error(model, X_test, y_test) < 1.05 * ridge_error(X, y, X_test, y_test)
    assert (model.n_iter_ == 1) == (sampling == "one_pass")


def test_a_stream_with_defaults_matches_tuned_ridge(store):
    X, y, X_test, y_test = halves(*problem(20000, 8))
    unit, model = np.logspace(-4, 4, 8), StochasticRegressor()
    for batch in np.split(np.arange(10000), [1, 3, *range(500, 10000, 500)]):
        model.partial_fit(store(X[batch] * unit), y[batch])
    assert error(model, X_test * unit, y_test) < 1.05 * ridge_error(X, y, X_test, y_test)


def streamed(X, y, weights=None, size=500, **options):
    model, weights = StochasticRegressor(**options), np.ones(len(y)) if weights is None else weights
    for start in range(0, len(y), size):
        model.partial_fit(*(each[start : start + size] for each in (X, y, weights)))
    return model


def gaussian(n, p):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, p))
    return X, X.sum(axis=1) + rng.standard_normal(n)


@pytest.mark.parametrize("blank", [300, 2100])
@pytest.mark.parametrize("unit", [1e-3, 1e3])
def test_a_stream_that_opens_with_blank_rows_matches_tuned_ridge(store, blank, unit):
    X, y, X_test, y_test = halves(*gaussian(24000, 20))
    X[:blank], y[:blank] = 0, 0
    model = streamed(store(unit * X), y)
    assert error(model, unit * X_test, y_test) < 1.05 * ridge_error(X, y, X_test, y_test)


@pytest.mark.parametrize("level", [0, 0.3])
@pytest.mark.parametrize("unit", [1e-4, 1e4])
def test_a_stream_learns_a_column_that_is_constant_at_first(store, level, unit):
    X, y, X_test, y_test = halves(*gaussian(24000, 20))
    y[:1000] += level - X[:1000, 0]
    X[:1000, 0], units = level, np.append(unit, np.ones(19))
    model = streamed(store(X * units), y)
    assert error(model, X_test * units, y_test) < 1.05 * ridge_error(X, y, X_test, y_test)
    assert model.standardize_
    assert_close(model.path_.coef(model.path_.max_time), model.coef_)


@pytest.mark.parametrize("weight", [1e-6, 1e6])
def test_a_stream_follows_its_mean_weight(store, weight):
    X, y = gaussian(3000, 5)
    w = np.where(np.arange(3000) < 300, weight, 1.0)
    setup = streamed(store(X), y, w)._fitted_outcome.setup
    assert_allclose(setup.mean_weight, w[:2560].mean())


@pytest.mark.parametrize("schedule", ["average", "constant"])
@pytest.mark.parametrize("intercept", [True, False])
def test_automatic_candidates_do_not_depend_on_the_batches(store, schedule, intercept):
    X, y = gaussian(1500, 5)
    X[:400, 0], X[:, 1], X[:, 2], w = 0, 0.9, X[:, 2] + 1, uneven_weights(1500)
    X[:, 0] *= 100
    options = {"schedule": schedule, "fit_intercept": intercept}
    models = [streamed(store(X), y, w, size, **options) for size in (1500, 64, 37)]
    whole, *cut = (model._fitted_stream.descent.checkpoint(mark=False).coef for model in models)
    assert len(whole) == 8
    for each in cut:
        assert_close(each, whole, 1e-9)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_float32_intercept_does_not_bias_predictions(method):
    rng = np.random.default_rng(0)
    X = (rng.standard_normal((12000, 200)) + 1e4).astype(np.float32)
    y = (X.astype(float) - 1e4).sum(axis=1) + 0.01 * rng.standard_normal(12000)
    model = getattr(StochasticRegressor(), method)(X, y)
    assert model.intercept_.dtype == model.predict(X).dtype == np.float32
    assert abs(np.mean(model.predict(X) - y)) < 1e-3
    model.intercept_ = model.intercept_ + 8
    assert np.mean(model.predict(X) - y) == pytest.approx(8, abs=0.125)


def test_wide_data_stop_early():
    X, y, X_test, y_test = halves(*power_law(1600, 1200, noise=2.0))
    model = StochasticRegressor().fit(X, y)
    assert error(model, X_test, y_test) < 1.05 * ridge_error(X, y, X_test, y_test)
    assert model.n_iter_ < 50


def test_sparse_input_gives_the_dense_fit():
    X, y = word_counts(1500, 40, 5, targets=2)
    sparse, dense = (StochasticRegressor().fit(each, y) for each in (X, X.toarray()))
    assert_close(sparse.coef_, dense.coef_)
    assert_close(sparse.intercept_, dense.intercept_)
    assert_allclose(sparse.cv_curves_["sgd"].scores, dense.cv_curves_["sgd"].scores)


@pytest.mark.parametrize("factor", [2, 1e10, 1e-10])
def test_only_relative_weights_matter(store, factor):
    X, y = problem(500)
    plain = StochasticRegressor().fit(store(X), y)
    weighted = StochasticRegressor().fit(store(X), y, np.full(500, factor))
    assert_close(weighted.coef_, plain.coef_)
    assert_allclose(weighted.alpha_, factor * plain.alpha_)


def test_heavy_rows_get_their_weight():
    X, y = problem(20000, 4, noise=0.1)
    heavy = np.arange(20000) % 50 == 0
    y[heavy] += 3 * X[heavy, 0]
    w = np.where(heavy, 100.0, 1.0)
    expected = regularization_path(X, y, "ridge", sample_weight=w).predict(X, np.inf)
    found = StochasticRegressor().fit(X, y, w).predict(X)
    assert np.average((found - y) ** 2, weights=w) < 1.05 * np.average(
        (expected - y) ** 2, weights=w
    )


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_rows_of_zero_weight_are_as_if_absent(store, method):
    X, y = problem(3000)
    w, kept = uneven_weights(3000), np.arange(3000) % 10 == 3
    w[~kept], y[~kept], X[~kept] = 0, 1e30, 1e30
    with_them = getattr(StochasticRegressor(), method)(store(X), y, w)
    without = getattr(StochasticRegressor(), method)(store(X[kept]), y[kept], w[kept])
    assert_close(with_them.coef_, without.coef_)
    assert_allclose(with_them.alpha_, without.alpha_)


def test_the_curve_is_the_weighted_error_of_the_path_on_unseen_rows(store):
    X, y = problem(400, targets=2)
    w = np.geomspace(1, 0.01, 400)
    model = StochasticRegressor(step_size=0.003, max_epochs=1).fit(store(X), y, w)
    curve, path = model.cv_curves_["sgd"], model.path_
    (held,) = create_validation_sets(w, None, 0.1, seed=0, max_count=1)
    train = np.setdiff1d(np.arange(400), held)
    squares = (path.predict(X[held], path.total_weight / curve.alphas) - y[held]) ** 2
    assert_allclose(curve.scores, -np.average(squares.mean(axis=2), 1, w[held]))
    assert model.best_score_ == curve.scores.max()
    assert (len(held), path.total_weight) == (40, pytest.approx(w[train].sum()))
    y[held] += 100
    again = StochasticRegressor(step_size=0.003, max_epochs=1).fit(store(X), y, w).path_
    assert_array_equal(again.predict(X, path.max_time), path.predict(X, path.max_time))


@pytest.mark.parametrize("size", [1e3, 1e7])
def test_a_few_huge_rows_do_not_spoil_the_fit(store, size):
    X, y, X_test, y_test = halves(*problem(6000, 10, noise=0.0))
    rng = np.random.default_rng(1)
    X[::300], y[::300] = size * X[::300], size * (y[::300] - 3) + 3
    model = StochasticRegressor().fit(store(X), y + rng.standard_normal(3000))
    assert error(model, X_test, y_test) < 0.05


def test_no_signal_gives_about_the_mean():
    X, _ = problem(2000, 50)
    y = 5 + np.random.default_rng(1).standard_normal(2000)
    assert np.mean((StochasticRegressor().fit(1e6 * X, y).predict(1e6 * X) - 5) ** 2) < 0.02


def test_noise_free_data_are_fitted_exactly(store):
    X, y, X_test, y_test = halves(*problem(200, 50, noise=0.0))
    assert StochasticRegressor().fit(store(X), y).score(X_test, y_test) > 1 - 1e-8


def test_a_plateau_between_two_clusters_of_eigenvalues_is_crossed():
    X, U = with_spectrum(2000, np.repeat([1, 1e-4], 4))
    y = U.sum(axis=1) + 0.3 * np.random.default_rng(1).standard_normal(2000)
    assert error(StochasticRegressor().fit(X, y), X, y) < 1.05 * 0.3**2


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, bool, np.float16, np.float32])
def test_narrow_types_give_the_float_fit(dtype):
    rng = np.random.default_rng(0)
    X = (rng.integers(100, size=(500, 9)) * (rng.random((500, 9)) < 0.5)).astype(dtype)
    y = (X.astype(float).sum(axis=1) / 4 + rng.integers(4, size=500)).astype(np.uint8)
    expected = StochasticRegressor().fit(X.astype(float), y.astype(float)).coef_
    for given in [X, scipy.sparse.csr_array(X)] if dtype is np.uint8 else [X]:
        found = StochasticRegressor().fit(given, y).coef_
        assert found.dtype == (np.float32 if dtype is np.float32 else np.float64)
        assert_close(found, expected, 1e-7)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_large_offsets_do_not_cancel(store, method):
    X, y = problem(1000)
    X = np.round(X * 64) / 64
    offsets = np.array([1.7e9, 0, 1e4, 0, 0, -1e7, 0])
    far = getattr(StochasticRegressor(), method)(store(X + offsets), y + 1e8)
    near = getattr(StochasticRegressor(), method)(X, y)
    assert_close(far.coef_, near.coef_, 1e-5)
    assert_close(far.predict(X + offsets) - 1e8, near.predict(X), 1e-5)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_constant_columns_and_targets_get_zero(store, method):
    X, y = problem(400, targets=3)
    X[:, 1], X[:, 2], X[:, 3], y[:, 1], y[:, 2] = 0, 0.1, X[:, 4], 0, 0.7
    model = getattr(StochasticRegressor(), method)(store(X), y)
    assert not model.coef_[:, 1:3].any() and not model.coef_[1:].any() and model.coef_[0].any()
    assert_array_equal(model.intercept_[1:], [0, 0.7])
    empty = getattr(StochasticRegressor(), method)(store(0 * X), y[:, 2])
    assert_array_equal(empty.predict(X), y[:, 2])


def test_a_given_step_that_diverges_is_refused_or_dropped(store):
    X, y = problem(500)
    for fraction in (0, 0.1):
        with pytest.raises(ValueError, match=r"diverged with step_size=0\.3\."):
            StochasticRegressor(step_size=0.3, validation_fraction=fraction).fit(store(X), y)
    model = StochasticRegressor(step_size=[10, 0.3, 0.01]).fit(store(X), y)
    assert model.step_size_ == 0.01 and model.score(X, y) > 0.5
    assert StochasticRegressor(step_size=[10, 0.01]).partial_fit(store(X), y).step_size_ == 0.01


def test_a_run_that_is_cut_short_says_so():
    X, y = power_law(1000, 100, noise=0.01)
    with pytest.warns(ConvergenceWarning, match="limit of 4 epochs"):
        assert StochasticRegressor(max_epochs=4).fit(X, y).n_iter_ == 4


@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
def test_a_rare_class_is_not_overfitted():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((20_000, 10))
    Y = np.column_stack([X.sum(axis=1) + rng.standard_normal(20_000), -np.ones(20_000)])
    Y[[5, 777, 9001, 12345, 15001], 1] = 1
    errors = (StochasticRegressor(random_state=0).fit(X, Y).predict(X) - Y) ** 2
    assert errors[:, 1].mean() < 1.01 * Y[:, 1].var()


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("unit", [1e-3, 1e3])
def test_a_column_of_ones_stands_in_for_the_intercept_in_any_units(store, method, unit):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((4000, 5))
    y = X.sum(axis=1) + 5 + rng.standard_normal(4000)
    X = store(np.column_stack([unit * X, np.ones(4000)]))
    assert error(getattr(StochasticRegressor(fit_intercept=False), method)(X, y), X, y) < 1.1


@pytest.mark.parametrize("unit", [1e-155, 1e-170])
def test_units_whose_squares_underflow_are_refused(store, unit):
    X, y = power_law(200, 5)
    with pytest.raises(ValueError, match="squares of X underflow"):
        StochasticRegressor().fit(store(unit * X), y)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_linear_operator_is_refused(method):
    X, y = power_law(300, 5)
    for model in StochasticRegressor(), StochasticRegressor().partial_fit(X, y):
        with pytest.raises(TypeError, match="reads X row by row"):
            getattr(model, method)(aslinearoperator(X), y)


def test_ctrl_c_is_heard_between_short_calls(store, monkeypatch):
    X, y = problem(20000, 50)
    kind = lanes.SparseLanes if scipy.sparse.issparse(store(X[:1])) else lanes.DenseLanes
    lengths = []
    monkeypatch.setattr(rows, "_PIECE_ENTRIES", 2**16)
    monkeypatch.setattr(kind, "advance", lambda _, operands, feed: lengths.append(len(feed.Y)))
    StochasticRegressor("one_pass", step_size=0.001, validation_fraction=0).fit(store(X), y)
    assert sum(lengths) == 20000 and 50 * max(lengths) <= 2**16


def test_every_layout_gives_the_same_fit_and_is_neither_changed_nor_copied():
    X, y = problem(20000, 200)
    model = StochasticRegressor("one_pass")
    expected = model.fit(X, y).coef_
    for given in (X.copy(), np.asfortranarray(X), np.repeat(X, 2, axis=1)[:, ::2]):
        given.flags.writeable = y.flags.writeable = False
        model.fit(given, y)
        assert peak_bytes(lambda given=given: model.fit(given, y)) < 0.6 * X.nbytes
        assert_close(model.coef_, expected)


def test_duplicate_and_unsorted_entries_are_summed_in_a_copy():
    rng = np.random.default_rng(0)
    parts = rng.random(3000), rng.integers(12, size=3000), np.arange(0, 3001, 6)
    X = scipy.sparse.csr_array(tuple(part.copy() for part in parts), shape=(500, 12))
    y = X @ np.arange(12.0) + rng.standard_normal(500)
    found = StochasticRegressor().fit(X, y).coef_
    for now, before in zip((X.data, X.indices, X.indptr), parts):
        assert_array_equal(now, before)
    assert_close(found, StochasticRegressor().fit(X.toarray(), y).coef_)


def test_a_strong_penalty_does_not_sweep_the_columns_at_every_turn(monkeypatch):
    X, y = word_counts(20000, 50000, 5)
    sweeps, settle = [], lanes.SparseLanes.settle
    monkeypatch.setattr(lanes.SparseLanes, "settle", lambda self: sweeps.append(settle(self)))
    options = {"validation_fraction": 0, "max_epochs": 4}
    StochasticRegressor(step_size=0.05, penalty=10.0, **options).fit(X, y)
    assert len(sweeps) <= 1


def test_a_huge_sparse_square_takes_memory_by_its_side():
    X, y = word_counts(100_000, 100_000, 5)
    model = StochasticRegressor("one_pass")
    assert peak_bytes(lambda: model.fit(X, y)) < 1500 * X.shape[1]
    assert model.score(X, y) > 0.1


def test_a_history_too_large_to_keep_is_run_again(store, monkeypatch):
    X, y = problem(500)
    kept = StochasticRegressor().fit(store(X), y)
    monkeypatch.setattr(training, "HISTORY_BYTES", 1000)
    again = StochasticRegressor().fit(store(X), y)
    assert_close(again.path_.coef(kept.path_.times), kept.path_.coef(kept.path_.times), 1e-11)
    assert again.alpha_ == kept.alpha_


def test_coefficients_that_cannot_fit_in_memory_are_refused(monkeypatch):
    monkeypatch.setattr(memory, "installed", lambda: 10**5)
    with pytest.raises(TooLargeError, match="fewer targets"):
        StochasticRegressor().fit(*problem(40, 100, targets=50))


def test_the_seed_alone_decides_the_fit(store):
    X, y = problem(4000, 30, targets=2)
    first = StochasticRegressor().fit(store(X), y).coef_
    assert_array_equal(StochasticRegressor().fit(store(X), y).coef_, first)
    for limit in (1, 2):
        with threadpool_limits(limit):
            assert_close(StochasticRegressor().fit(store(X), y).coef_, first, 1e-12)
    for other in (1, None, np.random.RandomState(0), np.random.default_rng(0)):
        assert (StochasticRegressor(random_state=other).fit(store(X), y).coef_ != first).any()


@pytest.mark.parametrize("targets", [None, 1, 3])
@pytest.mark.parametrize("time", [0.1, [0, 0.1], [[0.1], [0.2]], []])
def test_the_path_has_the_shapes_of_the_other_paths(store, targets, time):
    X, y = problem(100, targets=targets)
    ours = StochasticRegressor(step_size=0.01, max_epochs=1).fit(store(X), y).path_
    other = regularization_path(X, y, "gd")
    assert isinstance(ours, Path)
    assert ours.coef(time).shape == other.coef(time).shape
    assert np.shape(ours.intercept(time)) == np.shape(other.intercept(time))
    assert ours.predict(store(X), time).shape == other.predict(X, time).shape
    assert np.shape(ours.time_at(time)) == np.shape(other.time_at(time))


def test_the_model_lies_on_its_path_and_its_curve():
    X, y = problem(500)
    model = StochasticRegressor().fit(X, y)
    path, curve = model.path_, model.cv_curves_["sgd"]
    time = path.total_weight / model.alpha_
    assert_close(path.coef(time), model.coef_)
    assert_close(path.intercept(time), model.intercept_)
    assert_close(path.predict(X, time), model.predict(X))
    assert curve.scores[curve.alphas == model.alpha_] == [model.best_score_]
    assert not path.coef(0).any()
    assert_close(path.coef(path.times[2:4].mean()), path.coef(path.times[2:4]).mean(axis=0))
    with pytest.raises(ValueError, match="ends at time"):
        path.coef(2 * path.max_time)


def test_a_stream_takes_constant_memory_and_survives_pickling(store):
    X, y = problem(1000)
    model, sizes = StochasticRegressor(), []
    for _ in range(40):
        sizes.append(len(pickle.dumps(model.partial_fit(store(X), y))))
    assert sizes[-1] < 1.05 * sizes[0]
    twin = pickle.loads(pickle.dumps(model))
    assert_array_equal(twin.partial_fit(store(X), y).coef_, model.partial_fit(store(X), y).coef_)


def test_dense_and_sparse_batches_can_alternate(store):
    X, y = problem(900)
    model = StochasticRegressor(step_size=0.01).partial_fit(store(X[:100]), y[:100])
    for start, kind in zip(range(100, 900, 100), [np.asarray, scipy.sparse.coo_array] * 4):
        model.partial_fit(kind(X[start : start + 100]), y[start : start + 100])
    assert_close(model.coef_, StochasticRegressor(step_size=0.01).partial_fit(X, y).coef_)


@pytest.mark.parametrize("schedule", ["average", "constant"])
def test_a_stream_goes_on_from_a_fit_and_a_fit_starts_afresh(store, schedule):
    X, y = problem(2000)
    model = StochasticRegressor(schedule=schedule).fit(store(X), y)
    before, alpha = model.coef_, model.alpha_
    model.partial_fit(store(X[:2]), y[:2])
    assert 0 < np.abs(model.coef_ - before).max() < 0.05 * np.abs(before).max()
    assert model.alpha_ == pytest.approx(alpha, rel=0.01)
    assert_array_equal(model.fit(store(X), y).coef_, before)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_failed_or_interrupted_call_leaves_the_model_whole(store, method, monkeypatch):
    def interrupted(self, *arguments):
        advance(self, *arguments)
        raise KeyboardInterrupt

    X, y = problem(600)
    model, twin = (getattr(StochasticRegressor(step_size=0.01), method)(store(X), y) for _ in "ab")
    bad, advance = X.copy(), descent.Descent.advance
    bad[17, 2] = np.nan
    with pytest.raises(ValueError, match="NaN at row 17, column 2"):
        getattr(model, method)(store(bad), y)
    with pytest.raises(ValueError, match="diverged"):
        getattr(model, method)(store(1000 * X), y)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(descent.Descent, "advance", interrupted)
        getattr(model, method)(store(X), y)
    assert_array_equal(model.predict(X), twin.predict(X))
    assert_array_equal(model.partial_fit(store(X), y).coef_, twin.partial_fit(store(X), y).coef_)


def test_a_stream_refuses_what_does_not_continue_it():
    X, y = problem(300)
    frame = pd.DataFrame(X, columns=list("abcdefg"))
    model = StochasticRegressor().partial_fit(frame, y)
    for call in (model.predict, lambda moved: model.partial_fit(moved, y)):
        with pytest.raises(ValueError, match="'b' in place of 'a'"):
            call(frame[list("bacdefg")])
    with pytest.raises(ValueError, match="2 targets"):
        model.partial_fit(frame, np.c_[y, y])
    with pytest.raises(ValueError, match="penalty"):
        model.set_params(penalty=1.0).partial_fit(frame, y)
    assert not hasattr(StochasticRegressor(schedule="staircase"), "partial_fit")


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_bad_data_are_named(store, method):
    X, y = problem(30)
    model, infinite = StochasticRegressor(), X.copy()
    infinite[4, 1] = np.inf
    for arguments, message in [
        ((store(infinite), y), "infinity at row 4, column 1"),
        ((store(infinite), y, np.arange(30) != 4), "infinity at row 4, column 1"),
        ((store(X), np.where(np.arange(30) == 2, np.nan, y)), "y contains NaN at row 2"),
        ((store(1e200 * X), y), "overflow"),
        ((store(X), 1e200 * y), "overflow"),
        ((store(X[:0]), y[:0]), "0 sample"),
        ((store(X), y[:-1]), "30 rows, but y has 29"),
        ((store(X), y, -np.ones(30)), "at row 0"),
    ]:
        with pytest.raises(ValueError, match=message):
            getattr(model, method)(*arguments)
    with pytest.raises(ValueError, match="got 1 sample"):
        model.fit(store(X[:1]), y[:1])
    with pytest.raises(NotFittedError):
        model.predict(X)


@pytest.mark.parametrize(
    "options",
    [
        {"sampling": "cyclic"},
        {"schedule": None},
        {"step_size": 0},
        {"step_size": []},
        {"step_size": "auto"},
        {"step_size": 0.1, "penalty": 10},
        {"decay": 2},
        {"penalty": -1},
        {"standardize": "yes"},
        {"fit_intercept": 1},
        {"validation_fraction": 1},
        {"max_epochs": 0},
        {"tol": np.nan},
        {"random_state": -1},
    ],
)
def test_bad_parameters_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        StochasticRegressor(**options).fit(*problem())


def test_only_verbose_prints(capsys):
    X, y = problem(500)
    StochasticRegressor().fit(X, y)
    assert capsys.readouterr() == ("", "")
    model = StochasticRegressor(verbose=True).fit(X, y)
    assert f"{model.n_iter_}epoch" in capsys.readouterr().err
