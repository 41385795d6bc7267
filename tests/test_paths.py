"""``regularization_path`` against the definitions of the four methods."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from references import METHODS, SHAPES, Reference, assert_close, problem, uneven_weights
from sklearn.cross_decomposition import PLSRegression
from sklearn.linear_model import Ridge

from ridgepath import PathRegressor, regularization_path

TIMES = np.array([0.003, 0.1, 0.7, 6.0])
each_method = pytest.mark.parametrize("method", METHODS)
each_shape = pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)


@each_method
@each_shape
@pytest.mark.parametrize(
    ("penalty", "weighted", "fit_intercept"),
    [(0.0, False, True), (0.3, True, True), (0.0, True, False), (0.3, False, False)],
)
def test_path_follows_the_definition_of_its_method(
    method, shape, penalty, weighted, fit_intercept, engine, store
):
    X, y = problem(*shape)
    weights = uneven_weights(len(y)) if weighted else None
    options = {"penalty": penalty, "fit_intercept": fit_intercept}
    path = regularization_path(store(X), y, method, sample_weight=weights, engine=engine, **options)
    reference = Reference(X, y, weights, **options)
    new = problem(5, shape[1], seed=1)[0]
    for time in TIMES:
        coef = getattr(reference, method)(time)
        intercept = reference.y_mean - reference.x_mean @ coef
        assert_close(path.coef(time), coef)
        assert path.intercept(time) == pytest.approx(intercept, abs=1e-7)
        assert_close(path.predict(store(new), time), new @ coef + intercept)


@pytest.mark.parametrize(
    ("method", "time", "step", "expected"),
    [
        ("ridge", np.inf, None, [1.4121125612, -0.8115823817, 0.2406199021]),
        ("gf", 1.0, None, [1.0000766794, -0.4259997167, 0.5728109018]),
        ("gd", None, 4, [1.0598266602, -0.4524256592, 0.6126789551]),
        ("cg", 0.3913584436, 1, [0.9783961090, -0.2935188327, 0.7827168872]),
        ("cg", 2.2410822138, 2, [1.3414347542, -0.8729457416, 0.3007924745]),
        ("cg", 3.4400489396, 3, [1.4121125612, -0.8115823817, 0.2406199021]),
    ],
)
def test_a_small_problem_has_its_known_values(method, time, step, expected, engine, store):
    X = store(np.array([[2.0, 0, 1], [0, 1, 1], [1, 1, 0], [1, -1, 2]]))
    path = regularization_path(
        X,
        [3, -1, 1, 3],
        method,
        penalty=0.1,
        fit_intercept=False,
        step_size=0.25 if method == "gd" else None,
        engine=engine,
    )
    if step is not None:
        assert path.time_at(step) == pytest.approx(time or 1.0, abs=1e-9)
        time = path.time_at(step)
    assert_allclose(path.coef(time), expected, atol=1e-9, rtol=0)


@each_shape
def test_ridge_equals_scikit_learns_at_alpha_weight_over_time(shape, engine, store):
    X, y = problem(*shape, targets=3)
    weights = uneven_weights(len(y))
    path = regularization_path(store(X), y, penalty=0.05, sample_weight=weights, engine=engine)
    assert path.total_weight == pytest.approx(weights.sum())
    for time in TIMES:
        expected = Ridge(weights.sum() * (0.05 + 1 / time)).fit(X, y, weights)
        assert_close(path.coef(time), expected.coef_)
        assert_close(path.intercept(time), expected.intercept_)


@each_shape
def test_conjugate_gradients_equal_partial_least_squares(shape, engine, store):
    X, y = problem(*shape)
    path = regularization_path(store(X), y, "cg", engine=engine)
    for steps in range(1, 7):
        expected = PLSRegression(steps, scale=False).fit(X, y)
        assert_close(path.coef(path.time_at(steps)), expected.coef_[0])


@pytest.mark.parametrize("penalty", [0.0, 0.2])
def test_conjugate_gradients_and_their_clock_are_linear_between_steps(penalty, engine):
    X, y = problem(60, 25)
    times, iterates = Reference(X, y, penalty=penalty).cg_iterates()
    path = regularization_path(X, y, "cg", penalty=penalty, engine=engine)
    assert_close(path.time_at(np.arange(14)), times[:14])
    for k in (0, 3, 12):
        time = path.time_at(k + 0.3)
        assert time == pytest.approx(0.7 * times[k] + 0.3 * times[k + 1])
        assert_close(path.coef(time), 0.7 * iterates[k] + 0.3 * iterates[k + 1])


def test_the_clock_of_conjugate_gradients_stands_still_after_convergence(engine):
    path = regularization_path(*problem(40, 3), "cg", engine=engine)
    assert path.time_at(2) < path.time_at(3) == path.time_at(100)


@pytest.mark.parametrize("share", [0.3, 1.0, 1.9])
def test_gradient_descent_takes_any_stable_step(share, engine):
    X, y = problem()
    reference = Reference(X, y, penalty=0.1)
    step = share / np.linalg.eigvalsh(reference.H)[-1]
    path = regularization_path(X, y, "gd", penalty=0.1, step_size=step, engine=engine)
    for steps in (1, 2, 2.5, 7, 40):
        assert path.time_at(steps) == pytest.approx(steps * step)
        assert_close(path.coef(steps * step), reference.gd(steps * step, step))


def test_a_divergent_step_is_refused(engine):
    X, y = problem()
    step = 2.01 / np.linalg.eigvalsh(Reference(X, y).H)[-1]
    with pytest.raises(ValueError, match="diverges"):
        regularization_path(X, y, "gd", step_size=step, engine=engine).coef(1.0)


@each_method
@each_shape
def test_path_runs_from_the_mean_to_the_solution_of_minimum_norm(method, shape, engine, store):
    X, y = problem(*shape)
    X[:, -1] = X[:, 0] - X[:, 1]
    path = regularization_path(store(X), y, method, engine=engine)
    assert not path.coef(0).any()
    assert path.intercept(0) == pytest.approx(y.mean())
    assert_close(path.coef(np.inf), np.linalg.pinv(X - X.mean(axis=0), 1e-12) @ (y - y.mean()))


@each_method
def test_all_methods_start_at_the_same_speed(method, engine):
    X, y = problem()
    path = regularization_path(X, y, method, penalty=0.2, engine=engine)
    assert_close(path.coef(1e-13) / 1e-13, Reference(X, y).z)


@each_method
def test_each_target_has_the_path_it_would_have_alone(method, engine, store):
    X, Y = problem(targets=3)
    together = regularization_path(store(X), Y, method, engine=engine).coef(TIMES)
    for k in range(3):
        assert_close(together[:, k], regularization_path(X, Y[:, k], method).coef(TIMES))


@pytest.mark.parametrize("targets", [(), (1,), (3,)], ids=str)
@pytest.mark.parametrize("times", [(), (0,), (4,), (2, 5)], ids=str)
def test_the_shape_of_the_times_leads_every_result(times, targets, engine):
    X, y = problem(40, 7, *targets)
    path, time = regularization_path(X, y, "cg", engine=engine), np.full(times, 0.5)
    assert path.coef(time).shape == (*times, *targets, 7)
    assert np.shape(path.intercept(time)) == (*times, *targets)
    assert path.predict(X[:6], time).shape == (*times, 6, *targets)
    assert np.shape(path.time_at(time)) == (*times, *targets)


@each_method
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_standardize_divides_by_the_weighted_deviation(method, fit_intercept, engine, store):
    X, y = problem()
    X *= np.geomspace(1e-3, 1e3, X.shape[1])
    weights = uneven_weights(len(y))
    scale = np.sqrt(np.diag(Reference(X, y, weights).H))
    options = {"sample_weight": weights, "fit_intercept": fit_intercept, "engine": engine}
    path = regularization_path(store(X), y, method, standardize=True, **options)
    reference = Reference(X / scale, y, weights, fit_intercept=fit_intercept)
    assert_close(path.coef(0.7) * scale, getattr(reference, method)(0.7))


@each_method
@each_shape
def test_one_number_as_alphas_is_that_point_of_the_path(method, shape, engine, store):
    X, y = problem(*shape)
    weights = uneven_weights(len(y))
    model = PathRegressor(method, alphas=30.0, penalty=0.1, engine=engine).fit(store(X), y, weights)
    assert_close(model.coef_, Reference(X, y, weights, penalty=0.1).coef(method, 30.0))
    assert (model.method_, model.alpha_, model.engine_) == (method, 30.0, engine)
    assert (model.best_score_, model.cv_curves_) == (None, {})


@each_method
@each_shape
def test_a_tuned_model_keeps_its_path(method, shape, engine, store):
    X, y = problem(*shape)
    model = PathRegressor(method, cv=4, engine=engine).fit(store(X), y)
    time = len(y) / model.alpha_
    assert_close(model.path_.coef(time), model.coef_)
    assert_close(model.path_.predict(X, time), model.predict(X))
    assert_close(model.path_.coef(0.01), getattr(Reference(X, y), method)(0.01))


def test_a_path_survives_pickling(engine):
    X, y = problem()
    path = pickle.loads(pickle.dumps(regularization_path(X, y, "gf", engine=engine)))
    assert_close(path.coef(3.0), Reference(X, y).gf(3.0))


def test_a_krylov_path_notices_that_its_data_changed():
    X, y = problem(1100, 1000)
    path = regularization_path(X, y, "gf", engine="krylov")
    X[3] += 1
    with pytest.raises(ValueError, match="changed"):
        path.coef(1.0)


def test_a_pickled_krylov_path_holds_no_training_row(store):
    X, y = problem(200, 30)
    content = pickle.dumps(regularization_path(store(X), y, "gf", engine="krylov"))
    assert not any(value.tobytes() in content for value in [*X[:, 0], *y])
