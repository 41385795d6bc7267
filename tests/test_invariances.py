"""Changes to a random problem that must not change the answer."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from references import METHODS, assert_close, problem

from ridgepath import PathRegressor

seeded = settings(max_examples=25, derandomize=True, database=None, deadline=None)
units = st.floats(-9, 9).map(lambda power: 10**power)


@dataclass(frozen=True)
class Case:
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    model: dict

    def fit(self, **changes):
        return PathRegressor(**self.model | changes).fit(self.X, self.y, self.weights)


@st.composite
def cases(draw, loo=True):
    n, p, seed = draw(st.integers(9, 30)), draw(st.integers(1, 40)), draw(st.integers(0, 999))
    X, y = problem(n, p, draw(st.sampled_from([None, 1, 3])), seed=seed)
    rng = np.random.default_rng(seed)
    X[rng.random(X.shape) < draw(st.sampled_from([0.0, 0.6]))] = 0
    fold = np.arange(n) % 3
    folds = [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(3)]
    model = {
        "method": draw(st.sampled_from(METHODS)),
        "engine": draw(st.sampled_from(["exact", "krylov"])),
        "cv": "loo" if loo and draw(st.booleans()) else folds,
        "alpha_per_target": draw(st.booleans()),
        "fit_intercept": draw(st.booleans()),
        "standardize": draw(st.booleans()),
        "penalty": draw(st.sampled_from([0.0, 0.2])),
    }
    weights = rng.integers(1, 4, n) if draw(st.booleans()) else np.ones(n, int)
    return Case(X, y, weights, model)


def assert_same_model(model, X, expected, X_expected, y_unit=1.0, y_shift=0.0):
    assert_allclose(model.best_score_ / y_unit**2, expected.best_score_, rtol=1e-6)
    assert_close((model.predict(X) - y_shift) / y_unit, expected.predict(X_expected), 1e-6)


@seeded
@given(cases(), units, units, units)
def test_units_do_not_matter(case, x_unit, y_unit, weight_unit):
    scaled = Case(case.X * x_unit, case.y * y_unit, case.weights * weight_unit, case.model)
    penalty = case.model["penalty"] * (1 if case.model["standardize"] else x_unit**2)
    assert_same_model(scaled.fit(penalty=penalty), scaled.X, case.fit(), case.X, y_unit)


@seeded
@given(cases(), st.randoms(use_true_random=False))
def test_each_columns_unit_does_not_matter_once_standardised(case, random):
    scaled = replace(case, X=case.X * [10 ** random.uniform(-9, 9) for _ in case.X.T])
    assert_same_model(scaled.fit(standardize=True), scaled.X, case.fit(standardize=True), case.X)


@seeded
@given(cases(), st.integers(-(10**6), 10**6), st.integers(-(10**6), 10**6))
def test_shifts_move_only_the_intercept(case, x_shift, y_shift):
    shifted = replace(case, X=case.X + x_shift * np.cos(range(case.X.shape[1])), y=case.y + y_shift)
    model, expected = shifted.fit(fit_intercept=True), case.fit(fit_intercept=True)
    assert_same_model(model, shifted.X, expected, case.X, y_shift=y_shift)


@seeded
@given(cases(), st.data())
def test_permuting_columns_permutes_the_coefficients(case, data):
    order = data.draw(st.permutations(range(case.X.shape[1])))
    assert_close(replace(case, X=case.X[:, order]).fit().coef_, case.fit().coef_[..., order], 1e-6)


@seeded
@given(cases(loo=False))
def test_integer_weights_are_repeated_rows(case):
    source = np.repeat(np.arange(len(case.y)), case.weights)
    folds = [tuple(np.isin(source, rows) for rows in split) for split in case.model["cv"]]
    repeated = Case(case.X[source], case.y[source], None, case.model)
    assert_same_model(repeated.fit(cv=folds), case.X, case.fit(), case.X)


@seeded
@given(cases())
def test_sparse_equals_dense(case):
    sparse = replace(case, X=scipy.sparse.csr_array(case.X))
    assert_same_model(sparse.fit(), sparse.X, case.fit(), case.X)


@seeded
@given(cases(loo=False))
def test_krylov_equals_exact(case):
    assert_same_model(case.fit(engine="krylov"), case.X, case.fit(engine="exact"), case.X)
