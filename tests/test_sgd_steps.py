"""SGD against a literal loop, the exact risk recursion, and the batch methods."""

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from references import assert_close, problem, uneven_weights, word_counts

from ridgepath import StochasticRegressor, regularization_path
from ridgepath.stochastic import row_order, sgd_iterates, staircase

quick = settings(max_examples=120, deadline=None, derandomize=True, database=None)


def literal(X, Y, order, steps, weights=None, penalty=0.0, capped=False):
    """Every iterate from the zeroth, of shape (steps + 1, targets, features)."""
    weights = np.ones(len(X)) if weights is None else weights / weights.mean()
    iterates = [np.zeros((Y.shape[1], X.shape[1]))]
    for i, step in zip(order, steps):
        b, x, gain = iterates[-1], X[i], step * weights[i]
        if capped and gain * (x @ x) > 1:
            gain = 1 / (x @ x)
        iterates.append(b - gain * np.outer(b @ x - Y[i], x) - step * penalty * b)
    return np.array(iterates)


def fixed(step_size, **options):
    defaults = {"schedule": "constant", "validation_fraction": 0, "max_epochs": 1}
    return StochasticRegressor(step_size=step_size, **{**defaults, **options})


def risk_recursion(eigenvalues, coef, noise, steps):
    """The expected excess risk of one-pass SGD on Gaussian rows, after each step."""
    errors, risks = coef**2, []
    for step in steps:
        shrink = 1 - 2 * step * eigenvalues + 2 * (step * eigenvalues) ** 2
        errors = shrink * errors + step**2 * eigenvalues * (eigenvalues @ errors + noise**2)
        risks.append(eigenvalues @ errors)
    return np.array(risks)


def test_the_staircase():
    assert_allclose(staircase(20, 0.25), 0.25 * 0.1 ** np.repeat([0, 1, 2, 3], [5, 6, 6, 3]))
    assert_allclose(staircase(2, 1.0, decay=0.5), [1, 0.5])
    assert staircase(0, 1.0).shape == (0,)
    assert_allclose(staircase(1e2, 1.0), staircase(100, 1.0))


@pytest.mark.parametrize(
    ("name", "value"),
    [("n_steps", -1), ("n_steps", 2.5), ("step_size", -0.1), ("decay", 2), ("decay", np.nan)],
)
def test_a_bad_staircase_is_named(name, value):
    with pytest.raises(ValueError, match=name):
        staircase(**{"n_steps": 5, "step_size": 0.1, name: value})


def test_row_orders():
    rng = np.random.default_rng(0)
    epochs = row_order("reshuffle", 50, 150, rng).reshape(3, 50)
    assert (np.sort(epochs) == np.arange(50)).all() and (epochs[0] != epochs[1]).any()
    assert len(set(row_order("one_pass", 50, 30, rng))) == 30
    assert len(set(row_order("replacement", 50, 50, rng))) < 45
    with pytest.raises(ValueError, match="cannot take 51 steps"):
        row_order("one_pass", 50, 51, rng)


def test_the_plain_function_is_the_literal_loop():
    X, y = problem(30, 19)
    order, steps = row_order("reshuffle", 30, 70, np.random.default_rng(0)), staircase(70, 0.01)
    expected = literal(X, y[:, None], order, steps)[[70, 0, 9, 9], 0]
    assert_close(sgd_iterates(X, y, order, steps, [70, 0, 9, 9]), expected, 1e-13)
    for bad_order, bad_marks in [([30], [1]), ([-1], [1]), ([0], [2])]:
        with pytest.raises(ValueError, match="must"):
            sgd_iterates(X, y, bad_order, 0.1, bad_marks)


@quick
@given(
    n=st.integers(2, 40),
    p=st.integers(1, 37),
    targets=st.sampled_from([1, 1, 3, 6]),
    sampling=st.sampled_from(["reshuffle", "one_pass", "replacement"]),
    schedule=st.sampled_from(["constant", "staircase", "average"]),
    epochs=st.integers(1, 7),
    shrinkage=st.sampled_from([0, 0.001, 0.3, 0.9]),
    flags=st.tuples(*[st.booleans()] * 4),
    seed=st.integers(0, 999),
)
def test_a_fit_is_the_literal_loop(
    n, p, targets, sampling, schedule, epochs, shrinkage, flags, seed
):
    sparse, intercept, weighted, standardize = flags
    X, Y = problem(n, p, targets, seed=seed)
    X[np.random.default_rng(seed).random(X.shape) < 0.7] = 0
    w = uneven_weights(n) if weighted else np.ones(n)
    mean, y_mean = np.average(X, 0, w), np.average(Y, 0, w)
    deviation = np.sqrt(np.average((X - mean) ** 2, 0, w))
    scale = 1 / np.where(deviation > 0, deviation, 1) if standardize else 1.0
    mean, y_mean = mean * intercept, y_mean * intercept
    Z = (X - mean) * scale
    step = 0.3 / (1 + (Z**2).sum(axis=1).max())
    model = fixed(
        step,
        sampling=sampling,
        schedule=schedule,
        max_epochs=epochs,
        penalty=shrinkage / step,
        fit_intercept=intercept,
        standardize=standardize,
        random_state=seed,
    ).fit(scipy.sparse.csr_array(X) if sparse else X, Y, w if weighted else None)

    n_steps = n if sampling == "one_pass" else n * epochs
    order = row_order(sampling, n, n_steps, np.random.default_rng(seed))
    steps = staircase(n_steps, step) if schedule == "staircase" else np.full(n_steps, step)
    iterates = literal(Z, Y - y_mean, order, steps, w, shrinkage / step) * scale
    times, marks = np.append(0, np.cumsum(steps)), model.path_.steps
    for mark, time in zip(marks[1:], model.path_.times[1:]):
        start = marks[2 * marks <= mark].max() if schedule == "average" else mark - 1
        window = slice(start + 1, mark + 1)
        assert_allclose(time, times[window].mean(), rtol=1e-12)
        error = model.path_.coef(time) - iterates[window].mean(axis=0)
        assert np.abs(error).max() <= 1e-9 * np.abs(iterates).max()
    assert marks[-1] == n_steps
    assert_allclose(model.alpha_, w.sum() / model.path_.max_time)
    assert_close(model.predict(X), (X - mean) @ model.path_.coef(time).T + y_mean, 1e-9)


@pytest.mark.parametrize("penalty", [0.0, 30.0])
def test_the_automatic_steps_are_the_capped_loop(store, penalty):
    X, y = word_counts(300, 400, 5)
    X = X.toarray() * np.random.default_rng(0).lognormal(size=(300, 1)).clip(0, 5)
    model = fixed(None, sampling="one_pass", penalty=penalty, standardize=False).fit(store(X), y)
    order = row_order("one_pass", 300, 300, np.random.default_rng(0))
    Z, Y, steps = X - X.mean(axis=0), (y - y.mean())[:, None], [model.step_size_] * 300
    expected = literal(Z, Y, order, steps, penalty=penalty, capped=True)
    assert_close(model.coef_, expected[-1, 0], 1e-10)


def test_a_step_size_runs_the_same_alone_and_beside_others(store):
    X, y = problem(200, 9)
    together = StochasticRegressor(step_size=[1e-5, 3e-3, 1e-4], sampling="one_pass").fit(
        store(X), y
    )
    alone = StochasticRegressor(step_size=3e-3, sampling="one_pass").fit(store(X), y)
    assert together.step_size_ == 3e-3
    assert_close(together.coef_, alone.coef_, 1e-12)


def test_the_reference_recursion_gives_the_known_values():
    arguments = np.array([1, 0.5, 0.25]), np.array([1, -1, 0.5]), 1.0
    assert_allclose(risk_recursion(*arguments, [0.2] * 10)[[0, 9]], [1.28109375, 0.4131646488])
    assert_allclose(risk_recursion(*arguments, staircase(20, 0.25))[-1], 0.5599167038)


@pytest.mark.parametrize("steps", [np.full(40, 0.15), staircase(40, 0.25)])
def test_monte_carlo_agrees_with_the_risk_recursion(steps):
    eigenvalues, coef, marks = np.array([1, 0.5, 0.25]), np.array([1, -1, 0.5]), [1, 10, 40]
    rng = np.random.default_rng(0)
    Xs = rng.standard_normal((4000, 40, 3)) * np.sqrt(eigenvalues)
    ys = Xs @ coef + rng.standard_normal((4000, 40))
    fits = np.array([sgd_iterates(X, y, np.arange(40), steps, marks) for X, y in zip(Xs, ys)])
    risks = (fits - coef) ** 2 @ eigenvalues
    expected = risk_recursion(eigenvalues, coef, 1.0, steps)[np.subtract(marks, 1)]
    error = risks.std(axis=0) / np.sqrt(len(risks))
    assert (np.abs(risks.mean(axis=0) - expected) < 3.5 * error).all()
    assert (error < 0.03 * expected).all()


def test_the_mean_of_sampling_with_replacement_is_gradient_descent():
    X, y = problem(4, 3)
    H, z = X.T @ X / 4, X.T @ y / 4
    orders = np.indices([4] * 4).reshape(4, -1).T
    mean = np.mean([sgd_iterates(X, y, order, 0.05, [4])[0] for order in orders], axis=0)
    descent = np.zeros(3)
    for _ in range(4):
        descent -= 0.05 * (H @ descent - z)
    assert_close(mean, descent, 1e-12)


def test_the_estimator_with_replacement_scatters_about_the_gradient_descent_path():
    X, y = problem(20, 4)
    options = {"sampling": "replacement", "max_epochs": 2, "penalty": 0.2}
    fits = np.array([fixed(0.02, random_state=s, **options).fit(X, y).coef_ for s in range(300)])
    expected = regularization_path(X, y, "gd", step_size=0.02, penalty=0.2).coef(40 * 0.02)
    error = fits.std(axis=0) / np.sqrt(len(fits))
    assert (np.abs(fits.mean(axis=0) - expected) < 3.5 * error).all()
    assert error.max() < 0.03 * np.abs(expected).max()


@pytest.mark.parametrize("schedule", ["constant", "average"])
def test_the_first_reshuffled_epoch_is_one_pass(store, schedule):
    X, y = problem(100, 6)
    once = fixed(0.01, sampling="one_pass", schedule=schedule).fit(store(X), y)
    often = fixed(0.01, max_epochs=5, schedule=schedule).fit(store(X), y)
    assert_array_equal(often.path_.coef(often.path_.time_at(100)), once.coef_)
    assert not np.allclose(often.coef_, once.coef_)


def test_small_steps_approach_gradient_flow(store):
    X, y = problem(50, 5)
    Z = X - X.mean(axis=0)
    H = Z.T @ Z / 50
    flow = (np.eye(5) - scipy.linalg.expm(-H)) @ np.linalg.solve(H, Z.T @ y / 50)
    assert_close(regularization_path(X, y, "gf").coef(1.0), flow)
    gaps = [
        np.linalg.norm(fixed(1 / (50 * k), max_epochs=k).fit(store(X), y).coef_ - flow)
        for k in (4, 40, 400)
    ]
    assert gaps[0] > 5 * gaps[1] > 25 * gaps[2]
    assert gaps[2] < 1e-3 * np.linalg.norm(flow)


def test_a_penalised_run_converges_to_ridge(store):
    X, y = problem(200, 6)
    w = uneven_weights(200)
    model = fixed(2e-4, schedule="average", max_epochs=400, penalty=0.5).fit(store(X), y, w)
    ridge = regularization_path(X, y, "ridge", sample_weight=w)
    assert_close(model.coef_, ridge.coef(1 / 0.5), 3e-3)


@quick
@given(
    cuts=st.sets(st.integers(1, 599), max_size=5),
    schedule=st.sampled_from(["constant", "average"]),
    shrinkage=st.sampled_from([0, 0.001, 0.3]),
    flags=st.tuples(*[st.booleans()] * 4),
    targets=st.sampled_from([1, 2]),
)
def test_a_stream_is_the_literal_loop_however_it_is_cut(cuts, schedule, shrinkage, flags, targets):
    sparse, intercept, weighted, standardize = flags
    X, Y = problem(600, 11, targets)
    X[np.random.default_rng(0).random(X.shape) < 0.7] = 0
    w = uneven_weights(600) if weighted else np.ones(600)
    options = {"penalty": shrinkage / 2e-3, "fit_intercept": intercept, "standardize": standardize}
    model = fixed(2e-3, schedule=schedule, **options)
    for rows in np.split(np.arange(600), sorted(cuts)):
        model.partial_fit(scipy.sparse.csr_array(X[rows]) if sparse else X[rows], Y[rows], w[rows])

    opening = X[:256] - np.average(X[:256], 0, w[:256])
    scale = np.average(opening**2, 0, w[:256]) ** -0.5 if standardize else 1.0
    Z, T, gains, masses = X.copy(), Y.copy(), w / w[:256].mean(), np.cumsum(w)
    if intercept:
        Z[1:] -= (np.cumsum(w[:, None] * X, axis=0) / masses[:, None])[:-1]
        T[1:] -= (np.cumsum(w[:, None] * Y, axis=0) / masses[:, None])[:-1]
        gains *= 1 - w / masses
    roots = np.sqrt(gains)[:, None]
    iterates = literal(
        roots * Z * scale, roots * T, range(600), [2e-3] * 600, None, shrinkage / 2e-3
    )
    coef = scale * (iterates[257:].mean(axis=0) if schedule == "average" else iterates[-1])
    assert_close(model.coef_, coef, 1e-9)
    if intercept:
        assert_close(model.intercept_, np.average(Y - X @ coef.T, 0, w), 1e-9)


def test_a_stream_of_single_rows_gives_the_very_same_model():
    X, y = problem(300, 5)
    model = StochasticRegressor(step_size=0.01)
    for i in range(300):
        model.partial_fit(X[[i]], y[[i]])
    whole = StochasticRegressor(step_size=0.01).partial_fit(X, y)
    assert_array_equal(model.coef_, whole.coef_)
    assert (model.intercept_, model.alpha_) == (whole.intercept_, whole.alpha_)
