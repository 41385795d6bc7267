"""Certified least-squares answers, and accuracy on public data sets."""

import numpy as np
import pytest
import scipy.linalg
from sklearn import linear_model
from sklearn.model_selection import ShuffleSplit

from ridgepath import PathClassifier, PathRegressor, regularization_path

NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley"]
NIST += [f"Wampler{k}" for k in range(1, 6)]


def digits(found, certified):
    """The correct digits of the worst coefficient. The certificates give fifteen."""
    return -np.log10(max(np.abs(found / certified - 1).max(), 1e-15))


def certified_and_best_digits(data):
    X, intercept = data["X"].astype(float), bool(data["fit_intercept"])
    design = np.column_stack([X, np.ones(len(X))]) if intercept else X
    certified = np.append(data["coef"], data["intercept"])[: design.shape[1]]
    solutions = [
        scipy.linalg.lstsq(design, data["y"].astype(float), lapack_driver=driver)[0]
        for driver in ("gelsd", "gelsy", "gelss")
    ]
    return certified, max(digits(solution, certified) for solution in solutions)


@pytest.mark.parametrize("name", NIST)
def test_least_squares_is_within_a_digit_of_the_best_lapack_driver(name, engine, store, real_data):
    data = real_data(f"nist/{name}")
    certified, best = certified_and_best_digits(data)
    model = PathRegressor(alphas=0.0, fit_intercept=bool(data["fit_intercept"]), engine=engine)
    model.fit(store(data["X"].astype(float)), data["y"])
    assert digits(np.append(model.coef_, model.intercept_)[: len(certified)], certified) >= best - 1


@pytest.mark.parametrize("name", NIST)
def test_the_end_of_a_path_is_as_accurate(name, real_data):
    data = real_data(f"nist/{name}")
    certified, best = certified_and_best_digits(data)
    path = regularization_path(data["X"], data["y"], fit_intercept=bool(data["fit_intercept"]))
    found = np.append(path.coef(np.inf), path.intercept(np.inf))[: len(certified)]
    assert digits(found, certified) >= best - 1


@pytest.mark.parametrize("name", ["riboflavin", "gasoline", "tecator", "yeast"])
def test_the_default_is_as_accurate_as_ridge_on_a_wide_fine_grid(name, real_data):
    data = real_data(name)
    X, y = data["X"].astype(float), data["y"].astype(float)
    alphas = len(X) * X.var(axis=0).sum() * np.logspace(-12, 1, 66)
    errors = np.zeros(2)
    for train, test in ShuffleSplit(10, test_size=0.2, random_state=0).split(X):
        for k, model in enumerate([PathRegressor(), linear_model.RidgeCV(alphas, gcv_mode="svd")]):
            errors[k] += np.mean((model.fit(X[train], y[train]).predict(X[test]) - y[test]) ** 2)
    assert errors[0] <= 1.03 * errors[1]


def test_lanczos_tunes_word_counts_to_a_ridge_solution(real_data):
    data = real_data("movie_snippets")
    X, y = data["X"], data["y"]
    model = PathRegressor("ridge").fit(X, y)
    expected = linear_model.Ridge(model.alpha_, tol=1e-10).fit(X.astype(float), y).predict(X)
    assert model.engine_ == "krylov"
    assert np.mean((model.predict(X) - expected) ** 2) <= model.tol**2 * -model.best_score_


@pytest.mark.parametrize("name", ["ucr_gunpoint", "ucr_arrowhead", "ucr_italypowerdemand"])
def test_the_classifier_is_as_accurate_as_scikit_learns(name, real_data):
    data = real_data(name)
    X, y = data["X"].astype(float), data["y"]
    ours, theirs = PathClassifier(), linear_model.RidgeClassifierCV(np.logspace(-4, 4, 17))
    gains = [
        ours.fit(X[train], y[train]).score(X[test], y[test])
        - theirs.fit(X[train], y[train]).score(X[test], y[test])
        for train, test in ShuffleSplit(5, test_size=0.3, random_state=0).split(X)
    ]
    assert np.mean(gains) >= -0.01
