"""Stopping without validation, and matrix-free problems."""

import numpy as np
import pytest
import scipy.linalg
import scipy.optimize
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.sparse.linalg import LinearOperator, aslinearoperator, lsqr
from sklearn.exceptions import ConvergenceWarning

from ridgepath import NoiseLevelWarning, PathRegressor, RidgeCV, TooLargeError, regularization_path

NOISE = 0.3
FORMS = {"dense": np.asarray, "sparse": scipy.sparse.csr_array, "operator": aslinearoperator}
forms = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
shapes = pytest.mark.parametrize("shape", [(80, 30), (30, 60)], ids=["tall", "wide"])


def inverse_problem(n=80, p=30, seed=0, targets=None):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p)) / np.arange(1, p + 1) ** 0.7
    signal = X @ rng.standard_normal((p, targets) if targets else p)
    return X, signal + NOISE * rng.standard_normal(signal.shape)


def at_noise(method="auto", noise_std=NOISE, **options):
    return PathRegressor(method, stop="discrepancy", noise_std=noise_std, **options)


def stopped_cg(X, y, level):
    """The textbook recurrence, interpolated to the level; its coefficients and whole steps."""
    b, r, q = np.zeros(X.shape[1]), y, X.T @ y
    d = q
    for steps in range(1, 10 * X.shape[1]):
        e = X @ d
        length = (q @ q) / (e @ e)
        after = r - length * e
        if after @ after <= level:
            part = 1 - np.sqrt((level - after @ after) / (r @ r - after @ after))
            return b + part * length * d, steps
        following = X.T @ after
        b, r, d, q = (
            b + length * d,
            after,
            following + (following @ following) / (q @ q) * d,
            following,
        )
    raise AssertionError("the level was never met")


def hat_matrix(X, method, alpha, weights):
    """The map from y to the fitted values, intercept included."""
    centring = np.eye(len(X)) - weights / weights.sum()
    Z = centring @ X
    A, eye = Z.T @ (weights[:, None] * Z), np.eye(X.shape[1])
    if method == "ridge":
        gain = np.linalg.inv(A + alpha * eye)
    else:
        gain = np.linalg.pinv(A, hermitian=True, rtol=1e-12) @ (eye - scipy.linalg.expm(-A / alpha))
    return Z @ gain @ Z.T * weights + weights / weights.sum()


class Counting(LinearOperator):
    def __init__(self, matrix):
        super().__init__(float, matrix.shape)
        self.matrix, self.products = matrix, 0

    def _matvec(self, v):
        self.products += 1
        return self.matrix @ v

    def _rmatvec(self, u):
        self.products += 1
        return self.matrix.T @ u


def blur(n=20_000, width=6.0):
    offsets = np.arange(-20, 21)
    taps = np.exp(-0.5 * (offsets / width) ** 2)
    X = scipy.sparse.diags_array(taps / taps.sum(), offsets=offsets, shape=(n, n), format="csr")
    rng = np.random.default_rng(0)
    return X, X @ np.repeat(rng.standard_normal(n // 20), 20) + 0.01 * rng.standard_normal(n)


@forms
@shapes
def test_conjugate_gradients_stop_where_the_recurrence_meets_the_level(form, shape, engine):
    X, y = inverse_problem(*shape)
    model = at_noise(noise_std=0.4, fit_intercept=False, engine=engine).fit(form(X), y)
    assert (model.method_, model.engine_) == ("cg", engine)
    assert_allclose(model.coef_, stopped_cg(X, y, len(y) * 0.4**2)[0], rtol=1e-6, atol=1e-9)
    assert_allclose(model.path_.coef(len(y) / model.alpha_), model.coef_, rtol=1e-9)


@shapes
@pytest.mark.parametrize("method", ["ridge", "gf"])
def test_linear_filters_stop_at_the_root_of_their_residual(method, shape, engine):
    X, y = inverse_problem(*shape)
    weights = np.linspace(0.5, 2, len(y))

    def excess(log_alpha):
        residual = y - hat_matrix(X, method, np.exp(log_alpha), weights) @ y
        return weights @ residual**2 - len(y) * 0.4**2

    model = at_noise(method, 0.4, engine=engine).fit(X, y, weights)
    assert model.alpha_ == pytest.approx(np.exp(scipy.optimize.brentq(excess, -6, 9)), rel=1e-4)


def test_gradient_descent_stops_between_the_two_steps_around_the_level(engine):
    X, y = inverse_problem()
    step, b, level = 1 / np.linalg.norm(X, 2) ** 2, np.zeros(X.shape[1]), len(y) * 0.4**2
    while np.sum((y - X @ (after := b + step * X.T @ (y - X @ b))) ** 2) > level:
        b = after
    part = scipy.optimize.brentq(
        lambda f: np.sum((y - X @ (b + f * (after - b))) ** 2) - level, 0, 1
    )
    model = at_noise("gd", 0.4, fit_intercept=False, engine=engine).fit(X, y)
    assert_allclose(model.coef_, b + part * (after - b), atol=1e-4)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.sampled_from(["ridge", "gf", "gd", "cg"]),
    st.sampled_from(["exact", "krylov"]),
    st.floats(0.35, 0.9),
    st.integers(-6, 6),
    st.integers(0, 99),
)
def test_the_residual_equals_the_level_in_any_units(method, engine, share, decades, seed):
    X, y = inverse_problem(25, 40, seed)
    X, level = X * 10.0**decades + 10.0**decades, share * y.std()
    model = at_noise(method, level, engine=engine).fit(X, y)
    assert np.sqrt(np.mean((y - model.predict(X)) ** 2)) == pytest.approx(level, rel=1e-6)


@pytest.mark.parametrize("method", ["ridge", "gf", "gd", "cg"])
def test_noise_above_the_target_stops_at_the_mean(method, engine):
    X, y = inverse_problem()
    model = at_noise(method, 2 * y.std(), engine=engine).fit(X, y)
    assert model.alpha_ == np.inf
    assert_allclose(model.predict(X), y.mean())


@forms
@pytest.mark.parametrize("method", ["gf", "cg"])
def test_a_level_that_cannot_be_met_is_reported(form, method, engine):
    X, y = inverse_problem()
    least = np.sqrt(np.linalg.lstsq(X, y)[1][0] / len(y))
    with pytest.warns(NoiseLevelWarning, match=f"noise_std is 0.01.*residuals of {least:.4g}"):
        model = at_noise(method, 0.01, fit_intercept=False, engine=engine).fit(form(X), y)
    assert model.alpha_ == 0
    assert_allclose(model.coef_, np.linalg.lstsq(X, y)[0], atol=1e-4)


def test_targets_stop_apart_or_together(engine):
    X, Y = inverse_problem(targets=3)
    levels = np.array([0.35, 0.5, 0.7])
    apart = at_noise(noise_std=levels, alpha_per_target=True, engine=engine).fit(X, Y)
    assert_allclose(((Y - apart.predict(X)) ** 2).mean(axis=0), levels**2, rtol=1e-7)
    together = at_noise(noise_std=levels, engine=engine).fit(X, Y)
    assert np.ndim(together.alpha_) == 0
    assert_allclose(((Y - together.predict(X)) ** 2).mean(), (levels**2).mean(), rtol=1e-7)


def test_the_iteration_ends_as_soon_as_the_level_is_met():
    X, y = blur()
    expected, steps = stopped_cg(X, y, len(y) * 0.01**2)
    operator = Counting(X)
    model = at_noise(noise_std=0.01, fit_intercept=False).fit(operator, y)
    assert steps > 10
    assert (model.n_iter_, operator.products) == (steps, 2 * steps + 1)
    assert_allclose(model.coef_, expected, atol=1e-6)
    assert_allclose(
        at_noise(noise_std=0.01, fit_intercept=False).fit(X, y).coef_, expected, atol=1e-6
    )
    peer = lsqr(X, y, atol=0, btol=0, conlim=0, iter_lim=steps - 1)[0]
    assert_allclose(model.path_.coef(model.path_.time_at(steps - 1)), peer, atol=1e-6)


def test_max_iter_cuts_the_iteration_short_with_a_warning():
    X, y = inverse_problem()
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        assert at_noise(max_iter=2).fit(X, y).n_iter_ == 2


@shapes
@pytest.mark.parametrize("method", ["ridge", "gf"])
def test_cp_is_the_residual_plus_twice_the_trace(method, shape):
    X, y = inverse_problem(*shape)
    weights, alphas = np.linspace(0.5, 2, len(y)), np.geomspace(50, 0.05, 7)
    hats = [hat_matrix(X, method, alpha, weights) for alpha in alphas]
    cp = [(weights @ (y - H @ y) ** 2 + 2 * NOISE**2 * H.trace()) / weights.sum() for H in hats]
    model = PathRegressor(method, alphas=alphas, stop="cp", noise_std=NOISE).fit(X, y, weights)
    assert_allclose(-model.cv_curves_[method].scores, cp, rtol=1e-8)
    assert_allclose(model.predict(X), hats[np.argmin(cp)] @ y, atol=1e-8)


@pytest.mark.parametrize("method", ["ridge", "gf", "gd"])
def test_cp_is_unbiased_for_the_error_on_new_noise(method):
    rng, (X, signal) = np.random.default_rng(1), inverse_problem(40, 25)
    Y = signal[:, None] + NOISE * rng.standard_normal((40, 4000))
    options = {"alphas": [2.0], "stop": "cp", "noise_std": NOISE, "alpha_per_target": True}
    model = PathRegressor(method, **options).fit(X, Y)
    gaps = -model.best_score_ - ((model.predict(X) - signal[:, None]) ** 2).mean(axis=0) - NOISE**2
    assert abs(gaps.mean()) < 3 * gaps.std() / np.sqrt(len(gaps))


def test_cp_estimates_the_noise_from_least_squares_where_it_can():
    X, y = inverse_problem()
    residual = np.linalg.lstsq(np.c_[X, np.ones(len(y))], y)[1][0]
    given = PathRegressor(stop="cp", noise_std=np.sqrt(residual / (80 - 31))).fit(X, y)
    assert PathRegressor(stop="cp").fit(X, y).best_score_ == pytest.approx(given.best_score_)
    with pytest.raises(ValueError, match="needs noise_std here"):
        PathRegressor(stop="cp").fit(*inverse_problem(30, 60))


@forms
@pytest.mark.parametrize("shape", [(600, 200), (200, 600)])
def test_cp_by_lanczos_is_exact_up_to_its_probes(form, shape):
    X, y = inverse_problem(*shape)
    weights, alphas = np.linspace(0.5, 2, len(y)), np.geomspace(0.5, 500, 7)
    exact, probed = (
        PathRegressor(alphas=alphas, stop="cp", noise_std=NOISE, engine=engine).fit(
            form(X), y, weights
        )
        for engine in ("exact", "krylov")
    )
    assert probed.engine_ == "krylov"
    for method, curve in exact.cv_curves_.items():
        freedom = np.array([hat_matrix(X, method, alpha, weights).trace() for alpha in alphas])
        error = 2 * NOISE**2 * np.sqrt(2 * freedom / 7) / weights.sum()
        assert (np.abs(probed.cv_curves_[method].scores - curve.scores) < 4 * error).all()


def test_a_large_operator_meets_the_level_with_ridge():
    X, y = blur()
    model = at_noise("ridge", 0.01, fit_intercept=False).fit(aslinearoperator(X), y)
    coef = lsqr(X, y, damp=model.alpha_**0.5, atol=1e-10, btol=1e-10)[0]
    assert np.sqrt(np.mean((y - X @ coef) ** 2)) == pytest.approx(0.01, rel=1e-4)
    assert_allclose(X @ model.coef_, X @ coef, atol=1e-4)


def test_cp_stops_a_large_operator_near_its_best_alpha():
    X, y = blur()
    clean = X @ np.repeat(np.random.default_rng(0).standard_normal(len(y) // 20), 20)
    model = PathRegressor("ridge", stop="cp", noise_std=0.01, fit_intercept=False)
    model.fit(aslinearoperator(X), y)
    ridges = [lsqr(X, y, damp=alpha**0.5)[0] for alpha in np.geomspace(1e-4, 1e-2, 9)]
    errors = [np.mean((X @ coef - clean) ** 2) for coef in (model.coef_, *ridges)]
    assert errors[0] < 1.02 * min(errors[1:])


@shapes
@pytest.mark.parametrize("options", [{"cv": 4}, {"cv": "loo"}, {"alphas": 2.0}], ids=str)
def test_an_operator_gives_its_matrix_s_model(shape, options):
    X, Y = inverse_problem(*shape, targets=2)
    X, weights = X + 3, np.r_[0, np.linspace(0.5, 2, len(Y) - 1)]
    options = {"alphas": np.geomspace(50, 0.05, 7)} | options
    expected = PathRegressor(**options).fit(X, Y, weights).predict(X)
    model = PathRegressor(**options).fit(aslinearoperator(X), Y, weights)
    assert_allclose(model.predict(aslinearoperator(X)), expected, atol=1e-6)


def test_an_operator_serves_paths_the_default_search_and_ridge_cv():
    X, y = inverse_problem()
    operator, times = aslinearoperator(X), [0.5, 5, 500]
    expected = regularization_path(X, y, "cg").predict(X, times)
    assert_allclose(
        regularization_path(operator, y, "cg").predict(operator, times), expected, atol=1e-7
    )
    assert PathRegressor().fit(operator, y).score(X, y) == pytest.approx(
        PathRegressor().fit(X, y).score(X, y), abs=0.01
    )
    assert_allclose(RidgeCV().fit(operator, y).coef_, RidgeCV().fit(X, y).coef_)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stop": "discrepancy"}, "needs noise_std"),
        ({"stop": "discrepancy", "noise_std": -1}, "noise_std must be"),
        ({"stop": "discrepancy", "noise_std": [1, 2]}, "2 values, but y has 1"),
        ({"stop": "discrepancy", "noise_std": 1, "method": ["gd", "cg"]}, "name one method"),
        ({"stop": "discrepancy", "noise_std": 1, "alphas": [1, 2]}, "no use for alphas"),
        ({"stop": "cp", "cv": 5}, "no use for cv"),
        ({"stop": "cp", "method": "cg"}, "linear in y"),
        ({"stop": "cp", "engine": "krylov"}, "needs noise_std"),
        ({"stop": "gcv"}, "stop must be one of"),
        ({"noise_std": 1}, "stop is 'cv'"),
    ],
)
def test_contradictory_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        PathRegressor(**options).fit(*inverse_problem())


def test_an_unfit_operator_is_named():
    X, y = inverse_problem()
    spoilt = X.copy()
    spoilt[3, 4] = np.nan
    for operator, options, message in [
        (LinearOperator(X.shape, matvec=X.dot), {}, "no rmatvec"),
        (aslinearoperator(spoilt), {}, "contains NaN"),
        (aslinearoperator(1j * X), {}, "must be real"),
        (aslinearoperator(X), {"standardize": True}, "standardize=True needs"),
    ]:
        with pytest.raises(ValueError, match=message):
            at_noise(**options).fit(operator, y)
    huge = aslinearoperator(scipy.sparse.eye_array(10**6))
    with pytest.raises(TooLargeError):
        PathRegressor(engine="exact").fit(huge, np.arange(1e6))


def test_steps_beyond_a_stopped_run_are_refused():
    X, y = blur()
    model = at_noise(noise_std=0.01, fit_intercept=False).fit(X, y)
    assert model.path_.time_at(model.n_iter_) > len(y) / model.alpha_
    with pytest.raises(ValueError, match="This path ends"):
        model.path_.time_at(model.n_iter_ + 5)
