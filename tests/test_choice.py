"""What the default search chooses, and how good the chosen model is."""

import numpy as np
import pytest
from references import FOLDS, METHODS, fold_scores, loo_predictions, problem
from sklearn.linear_model import RidgeCV

from ridgepath import PathRegressor

ALPHAS = np.geomspace(300, 0.03, 9)


def power_law_problem(n, p, a, b, noise, seed):
    """Eigenvalues ``j^-a``, and ``j^-b`` of the signal's variance in direction ``j``."""
    rng, j = np.random.default_rng(seed), np.arange(1.0, p + 1)
    X, coef = rng.standard_normal((n, p)) * j ** (-a / 2), j ** ((a - b) / 2)
    return X, X @ coef + noise * rng.standard_normal(n), lambda b: j**-a @ (b - coef) ** 2


def expected_choice(X, ridge, flow):
    """The documented rule, on scores of shape (rows or folds, alphas)."""
    r, f = ridge.mean(axis=0).argmax(), flow.mean(axis=0).argmax()
    gains, needed = flow[:, f] - ridge[:, r], 1
    if ALPHAS[f] > len(X) * X.var(axis=0).mean():
        needed = np.interp(np.log10(ALPHAS[f] / ALPHAS[r]), [0.25, 1], [1, -1])
    clear = gains.mean() > needed * gains.std(ddof=1) / np.sqrt(len(gains))
    return ("gf", ALPHAS[f]) if clear else ("ridge", ALPHAS[r]), gains.mean() > 0


@pytest.mark.parametrize("search", ["loo", "exact", "krylov"])
def test_auto_takes_ridge_unless_flow_has_the_lead_that_it_needs(search):
    outcomes = set()
    for seed in range(24):
        X, y, _ = power_law_problem(24, 8, 1.5, 2 + seed % 12, 0.3, seed)
        if search == "loo":
            model = PathRegressor(alphas=ALPHAS, cv="loo")
            scores = [-((loo_predictions(X, y, m, ALPHAS) - y).T ** 2) for m in ("ridge", "gf")]
        else:
            model = PathRegressor(alphas=ALPHAS, cv=FOLDS, engine=search)
            scores = [fold_scores(X, y, m, ALPHAS, FOLDS.split(X)) for m in ("ridge", "gf")]
        choice, flow_leads = expected_choice(X, *scores)
        assert (model.fit(X, y).method_, model.alpha_) == choice
        outcomes.add((choice[0], flow_leads))
    assert outcomes >= {("gf", True), ("ridge", True)}


@pytest.mark.parametrize("seed", range(4))
def test_a_list_of_methods_takes_its_best_scorer(seed, engine):
    X, y = problem(seed=seed)
    model = PathRegressor(METHODS, cv=FOLDS, engine=engine).fit(X, y)
    alone = {name: PathRegressor(name, cv=FOLDS).fit(X, y).best_score_ for name in METHODS}
    assert list(model.cv_curves_) == METHODS
    assert model.best_score_ == pytest.approx(max(alone.values()))
    assert model.best_score_ == pytest.approx(alone[model.method_])


@pytest.mark.parametrize(("a", "b", "limit"), [(1.5, 8, 0.6), (2, 1.5, 1.03)])
def test_the_default_gains_on_smooth_signals_and_holds_on_rough_ones(a, b, limit):
    ours = PathRegressor(fit_intercept=False)
    theirs = RidgeCV(np.logspace(-3, 3, 37), fit_intercept=False)
    risks = np.zeros(2)
    for seed in range(20):
        X, y, risk = power_law_problem(500, 200, a, b, 0.2, seed)
        risks += [risk(model.fit(X, y).coef_) for model in (ours, theirs)]
    assert risks[0] <= limit * risks[1]
