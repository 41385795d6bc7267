"""Automatic steps on ill-conditioned data and changing streams, against tuned ridge."""

from functools import partial

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from references import assert_close, problem, uneven_weights, with_spectrum, word_counts
from sklearn.linear_model import Ridge, RidgeCV

from ridgepath import StochasticRegressor
from ridgepath.stochastic import search, sketch
from ridgepath.stochastic.conditioning import Block, plan_ladders
from ridgepath.stochastic.descent import Descent
from ridgepath.stochastic.ladders import Ladder, Options
from ridgepath.stochastic.preparation import prepare_fold
from ridgepath.stochastic.rows import as_rows
from ridgepath.stochastic.sketch import CovarianceSketch
from ridgepath.stochastic.spectrum import Spectrum
from ridgepath.stochastic.splits import create_validation_sets

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
quick = settings(max_examples=25, deadline=None, derandomize=True, database=None)
TEST_ROWS = 2000


def create_rotated(row_count, deviations, seed=0, signal=3.0):
    rng, p = np.random.default_rng(seed), len(deviations)
    factors = rng.standard_normal((row_count + TEST_ROWS, p))
    X = (factors * deviations) @ np.linalg.qr(rng.standard_normal((p, p)))[0]
    y = signal * factors.sum(axis=1) / np.sqrt(p) + rng.standard_normal(len(X))
    return X + X.std(axis=0), y


def fit_stream(X, y, weights=None, batch_rows=500, model=None):
    model = model or StochasticRegressor()
    for start in range(0, len(y), batch_rows):
        rows = slice(start, start + batch_rows)
        model.partial_fit(X[rows], y[rows], None if weights is None else weights[rows])
    return model


def compute_error_ratio(fit, X, y, weights=None, store=np.asarray, test_rows=TEST_ROWS):
    """The test error of ``fit`` over that of ridge tuned by leave-one-out, for each target."""
    train, test = slice(-test_rows), slice(-test_rows, None)
    alphas = X[train].var(axis=0).sum() * np.logspace(-14, 4, 37)
    ridge = RidgeCV(alphas, gcv_mode="svd", alpha_per_target=y.ndim > 1)
    models = fit(store(X[train]), y[train], weights), ridge.fit(X[train], y[train], weights)
    ours, expected = (np.mean((m.predict(X[test]) - y[test]) ** 2, axis=0) for m in models)
    return ours / expected


@quick
@given(
    row_count=st.sampled_from([60, 300, 3000]),
    feature_count=st.sampled_from([6, 30, 90]),
    decades=st.integers(0, 5),
    flags=st.tuples(*[st.booleans()] * 4),
    seed=st.integers(0, 999),
)
def test_fit_is_close_to_tuned_ridge(row_count, feature_count, decades, flags, seed):
    is_clustered, has_units, is_weighted, is_sparse = flags
    exponents = np.linspace(0, 1, feature_count)
    X, y = create_rotated(row_count, 0.1 ** (decades * exponents.round(8 - 8 * is_clustered)), seed)
    X *= np.logspace(-1, 1, feature_count) ** has_units
    weights = uneven_weights(row_count) if is_weighted else None
    store = scipy.sparse.csr_array if is_sparse else np.asarray
    assert compute_error_ratio(StochasticRegressor().fit, X, y, weights, store) < 1.5


@pytest.mark.parametrize("fit", [StochasticRegressor().fit, fit_stream], ids=["fit", "stream"])
@pytest.mark.parametrize("signal", [3, 1e3])
def test_weak_directions_are_fitted(fit, store, signal):
    X, y = create_rotated(6000, np.repeat([1, 1e-5], 8), signal=signal)
    assert compute_error_ratio(fit, X, y, store=store) < 1.1


@pytest.mark.parametrize(
    "options",
    [{"sampling": "one_pass"}, {"schedule": "staircase"}, {"validation_fraction": 0}],
    ids=str,
)
def test_runs_of_a_fixed_length_are_preconditioned(options):
    X, y = create_rotated(3000, np.logspace(0, -4, 20))
    assert compute_error_ratio(StochasticRegressor(**options).fit, X, y) < 1.1


@pytest.mark.parametrize(("name", "target"), [("gasoline", 0), ("tecator", 1)])
@pytest.mark.parametrize("seed", range(3))
def test_real_spectra_are_fitted(real_data, name, target, seed):
    data = real_data(name)
    order = np.random.default_rng(seed).permutation(len(data["y"]))
    X, y = (
        data["X"][order].astype(float),
        data["y"].reshape(len(order), -1)[order, target].astype(float),
    )
    assert compute_error_ratio(StochasticRegressor().fit, X, y, test_rows=len(y) // 5) < 1.5


@pytest.mark.parametrize("fit", [StochasticRegressor().fit, fit_stream], ids=["fit", "stream"])
def test_dense_columns_beside_sparse_ones_are_preconditioned(fit):
    numbers, y = create_rotated(8000, np.logspace(4, 1, 10))
    words, y_words = word_counts(len(y), 1500, 5)
    X, y = scipy.sparse.hstack([words, numbers], format="csr"), y + y_words
    whitened = np.linalg.qr(numbers - numbers.mean(axis=0))[0] * 100
    reference = scipy.sparse.hstack([words, whitened], format="csr")
    expected = Ridge(5).fit(reference[:8000], y[:8000]).predict(reference[8000:])
    found = fit(X[:8000], y[:8000]).predict(X[8000:])
    assert np.mean((found - y[8000:]) ** 2) < 1.2 * np.mean((expected - y[8000:]) ** 2)


def test_a_target_in_small_units_is_fitted_too(store):
    X, U = with_spectrum(2000 + TEST_ROWS, np.repeat([1, 1e-8], 4))
    noise = np.random.default_rng(1).standard_normal((len(X), 2))
    Y = np.column_stack([1e4 * U[:, 0], U.sum(axis=1)]) + noise * [1e4, 0.3]
    assert compute_error_ratio(StochasticRegressor().fit, X, Y, store=store).max() < 1.2


def test_a_penalized_run_converges_to_ridge_in_weak_directions(store):
    X, y = create_rotated(2000, np.logspace(0, -4, 12), signal=30)
    found = StochasticRegressor(penalty=1e-6, validation_fraction=0).fit(store(X), y).predict(X)
    expected = Ridge(1e-6 * len(y)).fit(X, y).predict(X)
    assert np.mean((found - expected) ** 2) < 0.01 * np.mean((y - expected) ** 2)


def test_a_run_at_its_epoch_limit_gets_a_larger_preconditioner(monkeypatch):
    monkeypatch.setattr(search, "FIRST_ORDER", 32)
    X, y = create_rotated(20000, np.logspace(0, -3, 100), signal=10)
    assert compute_error_ratio(StochasticRegressor().fit, X, y) < 1.1


@pytest.mark.parametrize(("before", "after"), [(0, 1e-4), (0, 1), (0, 1e4), (1, 1e3), (1e3, 1)])
@pytest.mark.parametrize("resumes_fit", [False, True])
def test_a_stream_follows_a_late_change_of_a_column(store, before, after, resumes_fit):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((8000 + TEST_ROWS, 10))
    X[:, 0] *= np.where(np.arange(len(X)) < 6500, before, after)
    y = 5 * X[:, 0] / max(before, after) + X[:, 1:].sum(axis=1) + rng.standard_normal(len(X))

    def fit(X, y, _):
        start = 6000 * resumes_fit
        model = StochasticRegressor().fit(X[:start], y[:start]) if resumes_fit else None
        return fit_stream(X[start:], y[start:], model=model)

    assert compute_error_ratio(fit, X, y, store=store) < 1.3


def test_a_short_stream_gains_from_its_second_preconditioner(monkeypatch):
    X, y = create_rotated(700, np.logspace(0, -4, 50))
    with_both = compute_error_ratio(fit_stream, X, y)
    monkeypatch.setattr(sketch, "_AGGRESSIVE_FACTOR", 1)
    assert with_both < 0.7 * compute_error_ratio(fit_stream, X, y)


def test_a_stream_continues_a_preconditioned_fit():
    X, y = create_rotated(4000, np.logspace(0, -4, 20))

    def fit(X, y, _):
        return fit_stream(X[2000:], y[2000:], model=StochasticRegressor().fit(X[:2000], y[:2000]))

    assert compute_error_ratio(fit, X, y) < 1.1


@pytest.mark.parametrize("fit", [StochasticRegressor().fit, fit_stream], ids=["fit", "stream"])
@pytest.mark.parametrize("row", [4100, 5003, 7001])
def test_a_rare_category_keeps_a_moderate_coefficient(fit, store, row):
    X, y = create_rotated(8000, np.logspace(0, -4, 6))
    levels = np.where(np.arange(len(y)) == row, 2, np.arange(len(y)) % 2)
    coef = fit(store(np.hstack([X, np.eye(3)[levels]])), y).coef_
    assert np.ptp(coef[6:]) < 10


def test_a_preconditioned_stream_does_not_depend_on_its_batches(store):
    X, y = create_rotated(0, np.logspace(0, -2, 8))
    models = [fit_stream(store(X), y, batch_rows=size) for size in (2000, 37)]
    descents = [model._fitted_stream.descent for model in models]
    assert descents[0].setup.ladders[-1].preconditioner is not None
    assert_close(*(descent.checkpoint(mark=False).coef for descent in descents), 1e-7)


@quick
@given(
    shape=st.sampled_from([(30, 6), (8, 12)]),
    time=st.sampled_from([0.1, 100.0]),
    flags=st.tuples(*[st.booleans()] * 3),
)
def test_preconditioned_steps_are_the_literal_loop(shape, time, flags):
    is_sparse, is_partial, has_penalty = flags
    X, Y = problem(*shape, targets=2)
    penalty, scale = 0.3 * (has_penalty and not is_partial), 1 / X.std(axis=0)
    columns = np.arange(0, shape[1], 1 + is_partial)
    Z = (X - X.mean(axis=0)) * scale
    factor = Z[:, columns] / np.sqrt(len(Z))
    preconditioner = Spectrum.from_factor(factor).create_preconditioner(time, columns, scale, True)
    rows = as_rows(scipy.sparse.csr_array(X) if is_sparse else X)
    options = Options((0.01,), "constant", 0.1, penalty, True, True)
    ladders = [Ladder(scale, np.array([0.01]), preconditioner)]
    fold = prepare_fold(rows, Y, np.ones(len(X)), np.arange(0), options, lambda _: ladders)
    descent = Descent(fold.setup)
    descent.advance(rows, np.arange(len(X)), Y, None)

    inverse = np.eye(shape[1])
    inverse[np.ix_(columns, columns)] += time * factor.T @ factor
    expected = np.zeros((shape[1], 2))
    for z, target in zip(Z, Y - Y.mean(axis=0)):
        gradient = np.outer(z, z @ expected - target) + penalty * expected
        expected -= 0.01 * np.linalg.solve(inverse, gradient)
    assert_close(descent.checkpoint(mark=False).coef[0], expected.T * scale, 1e-9)


def test_the_sketch_estimates_the_covariance(store):
    X, _ = create_rotated(20000, np.logspace(0, -3, 5))
    weights, columns = uneven_weights(len(X)), np.arange(5)
    signs = np.random.default_rng(0).choice([-1.0, 1.0], len(X))
    sketch = CovarianceSketch.create(columns, np.average(X, 0, weights), np.ones(5))
    for rows in np.array_split(np.arange(len(X)), 7):
        sketch = sketch.add_rows(as_rows(store(X)), rows, weights[rows], signs[rows], 4)
    factor = sketch.estimate_covariance(columns, X.var(axis=0)).factor
    expected = np.linalg.eigvalsh(np.cov(X.T, aweights=weights))
    assert_allclose(np.linalg.eigvalsh(factor.T @ factor), expected, rtol=0.1)


@quick
@given(row_count=st.integers(4, 3000), fraction=st.sampled_from([0.01, 0.1, 0.4]))
def test_validation_sets_are_disjoint_and_keep_groups_whole(row_count, fraction):
    weights, groups = (np.arange(row_count) % 7 > 0) * 1.0, np.arange(row_count) // 2
    sets = create_validation_sets(weights, groups, fraction, seed=0, max_count=10)
    assert len(np.unique(np.concatenate(sets))) == sum(map(len, sets))
    for held_out in sets:
        train = np.setdiff1d(np.flatnonzero(weights), held_out)
        assert len(train) and weights[held_out].all() and len(held_out)
        assert not np.isin(groups[held_out], groups[train]).any()


@pytest.mark.parametrize("step_size", [None, 1e-3])
def test_duplicated_rows_are_held_out_together(store, step_size):
    X, y = create_rotated(300, np.ones(400), signal=1)
    copies = np.random.default_rng(0).permutation(np.repeat(np.arange(300), 3))
    model = StochasticRegressor(step_size=step_size).fit(store(X[copies]), y[copies])
    test_error = np.mean((model.predict(X[300:]) - y[300:]) ** 2)
    assert test_error < 1.05 * y.var()
    assert 0.6 < -model.best_score_ / test_error < 1.6


def test_held_out_rows_set_neither_the_scales_nor_the_preconditioner():
    X, y = create_rotated(1000, np.logspace(0, -3, 10))
    weights, held_out = np.ones(len(y)), np.arange(0, len(y), 10)
    changed = X.copy()
    changed[held_out, 0] += X[:, 0].std()
    options = Options(None, "average", 0.1, 0.0, True, True)
    plan = partial(plan_ladders, block=Block(np.arange(10), 2048, True, 4))
    first, second = (
        prepare_fold(as_rows(each), y[:, None], weights, held_out, options, plan).setup.ladders[0]
        for each in (X, changed)
    )
    assert_close(first.scale, second.scale, 1e-12)
    assert_close(first.preconditioner.damping, second.preconditioner.damping, 1e-8)


def test_small_data_are_refitted_on_all_rows():
    X, y = problem(100)
    model = StochasticRegressor().fit(X, y)
    assert model.path_.total_weight == 100
    assert_close(model.path_.coef(100 / model.alpha_), model.coef_)
    assert len(model.cv_curves_["sgd"].scores) == len(model.path_.times) - 1
