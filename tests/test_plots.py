"""What the displays draw, read back from their artists and held against the definitions."""

import io
import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from references import (
    Reference,
    assert_close,
    fold_curve,
    loo_predictions,
    peak_bytes,
    power_law,
    problem,
    uneven_weights,
    word_counts,
)
from scipy.sparse.linalg import aslinearoperator
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.metrics import (
    confusion_matrix,
    explained_variance_score,
    mean_absolute_error,
)
from sklearn.model_selection import KFold, TimeSeriesSplit, cross_val_predict

from ridgepath import PathClassifier, PathRegressor, RidgeCV, StochasticRegressor
from ridgepath.plots import (
    CoefficientPathDisplay,
    ConfusionDisplay,
    FilterDisplay,
    NothingToPlot,
    PredictionDisplay,
    ValidationDisplay,
)

METHODS = ["ridge", "gf", "gd", "cg"]
ALPHAS = np.array([3.0, 300.0, 30.0, 0.3])


def axes():
    return Figure(layout="constrained").subplots()


def in_view(ax, x, y):
    return all(
        min(ends) <= at <= max(ends) for at, ends in ((x, ax.get_xlim()), (y, ax.get_ylim()))
    )


def legend_texts(display):
    return [text.get_text() for text in display.ax_.get_legend().get_texts()]


def eigenvalues_of(X, weights):
    centred = (X - np.average(X, axis=0, weights=weights)) * np.sqrt(weights)[:, None]
    return np.sort(np.linalg.svd(centred, compute_uv=False) ** 2)


def test_validation_curves_are_the_errors_of_refits(engine):
    X, y = problem(60, 7, noise=3)
    model = PathRegressor(METHODS, alphas=ALPHAS, cv=3, engine=engine).fit(X, y)
    display = ValidationDisplay.from_estimator(model, ax=axes())
    lowest = np.inf
    for method in METHODS:
        alphas, errors = display.lines_[method].get_data()
        assert alphas.tolist() == [300, 30, 3, 0.3]
        assert_close(errors, np.sqrt(-fold_curve(X, y, method, alphas, [*KFold(3).split(X)])))
        lowest = min(lowest, errors.min())
    ((alpha, error),) = display.chosen_.get_xydata()
    assert (alpha, error) == (model.alpha_, lowest)
    assert display.ax_.xaxis_inverted() and in_view(display.ax_, alpha, error)


@pytest.mark.parametrize(
    ("scoring", "metric", "better"),
    [
        ("explained_variance", explained_variance_score, "higher"),
        ("neg_mean_absolute_error", mean_absolute_error, "lower"),
    ],
)
def test_other_scores_are_drawn_as_their_metric(scoring, metric, better):
    X, y = problem()
    model = PathRegressor("ridge", alphas=ALPHAS, cv=3, scoring=scoring).fit(X, y)
    display = ValidationDisplay.from_estimator(model, ax=axes())
    alphas, values = display.lines_["ridge"].get_data()
    assert_close(values, fold_curve(X, y, "ridge", alphas, [*KFold(3).split(X)], metric=metric))
    assert f"{better} is better" in display.ax_.get_ylabel()


def test_each_target_can_have_its_own_curve():
    X, Y = problem(60, 7, targets=3, noise=np.array([0.1, 2, 20]))
    model = PathRegressor("gf", alphas=ALPHAS, cv=3, alpha_per_target=True).fit(X, Y)
    alphas = np.sort(ALPHAS)[::-1]
    squared = np.array([-fold_curve(X, y, "gf", alphas, [*KFold(3).split(X)]) for y in Y.T])
    one = ValidationDisplay.from_estimator(model, target=2, ax=axes())
    assert_close(one.lines_["gf"].get_ydata(), np.sqrt(squared[2]))
    assert_close(one.chosen_.get_xydata()[0], [model.alpha_[2], np.sqrt(squared[2].min())])
    mean = ValidationDisplay.from_estimator(model, ax=axes())
    assert_close(mean.lines_["gf"].get_ydata(), np.sqrt(squared.mean(axis=0)))
    assert set(mean.chosen_.get_xdata()) == set(alphas[squared.argmin(axis=1)])


def test_alpha_zero_gets_a_tick_of_its_own():
    X, y = problem(noise=0)
    model = PathRegressor("ridge", alphas=[0, 1, 10]).fit(X, y)
    display = ValidationDisplay.from_estimator(model, ax=axes())
    ((x, error),) = display.chosen_.get_xydata()
    ticks = {label.get_position()[0]: label.get_text() for label in display.ax_.get_xticklabels()}
    assert model.alpha_ == 0 and ticks[x] == "0" and 0 < x < 1
    assert all(float(text) == at for at, text in ticks.items() if at != x)
    assert in_view(display.ax_, x, error)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("penalty", [0, 0.2])
def test_effects_follow_the_method_on_standardised_columns(method, penalty, engine, store):
    X, Y = problem(50, 6, targets=2, noise=3)
    X, weights = X * [1, 1e3, 1, 1e-3, 1, 1], uneven_weights(50)
    model = PathRegressor(method, cv=3, penalty=penalty, standardize=True, engine=engine)
    model.fit(store(X), Y, weights)
    display = CoefficientPathDisplay.from_estimator(
        model, store(X), sample_weight=weights, target=1, ax=axes()
    )
    deviations = np.sqrt(np.diag(np.cov(X.T, aweights=weights, ddof=0)))
    reference = Reference(X / deviations, Y[:, 1], weights, penalty=penalty)
    chosen = reference.coef(method, model.alpha_)
    order = np.argsort(-np.abs(chosen))
    assert legend_texts(display) == [f"x{j}" for j in order]
    assert_close(display.chosen, chosen[order], 1e-6)
    alphas = display.lines_[0].get_xdata()[::8]
    drawn = np.array([line.get_ydata()[::8] for line in display.lines_]).T
    assert_close(drawn, np.array([reference.coef(method, a)[order] for a in alphas]), 1e-5)


@pytest.mark.parametrize("method", ["ridge", "gf", "cg"])
def test_a_krylov_path_is_drawn_as_far_as_it_is_right(method):
    X, y = power_law(6000, 500, noise=6)
    model = PathRegressor(method, alphas=[300, 100, 30], cv=3, engine="krylov").fit(X, y)
    display = CoefficientPathDisplay.from_estimator(model, ax=axes())
    assert display.alphas[-1] == pytest.approx(30) == 6000 / model.path_.max_time
    reference = Reference(X, y).coef(method, display.alphas[-1])
    assert_close(display.values[-1], reference[display.columns], 2e-2)
    assert_close(display.chosen, model.coef_[display.columns])
    assert display.ax_.get_ylabel() == "coefficient"


@pytest.mark.parametrize(
    "options",
    [
        {"alphas": 0},
        {"alphas": 5.0, "method": "gd"},
        {"stop": "cp"},
        {"stop": "discrepancy", "noise_std": 1.5},
        {"stop": "discrepancy", "noise_std": [1, 1.5, 2], "alpha_per_target": True},
        {"method": METHODS, "cv": 3, "alpha_per_target": True},
    ],
)
def test_the_dots_are_the_fitted_coefficients(options, engine):
    X, Y = problem(60, 20, targets=3)
    options = {"noise_std": 1.0} | options if "stop" in options else options
    model = PathRegressor(engine=engine, **options).fit(X, Y)
    for target in range(3):
        display = CoefficientPathDisplay.from_estimator(model, X, target=target, ax=axes())
        assert_close(display.chosen, (model.coef_[target] * X.std(axis=0))[display.columns])
        dots = [line for line in display.ax_.lines if line.get_marker() == "o"]
        assert len(dots) == 6 and all(in_view(display.ax_, *dot.get_xydata()[0]) for dot in dots)


def test_one_of_many_targets_costs_what_one_does():
    X, Y = power_law(100, 400, targets=3000)
    model = PathRegressor("ridge", alphas=10.0).fit(X, Y)
    displays = []

    def draw():
        displays.append(CoefficientPathDisplay.from_estimator(model, target=2999, ax=axes()))

    assert peak_bytes(draw) < model.coef_.nbytes
    assert_close(displays[0].chosen, Ridge(10.0).fit(X, Y[:, 2999]).coef_[displays[0].columns])


def test_of_very_many_sparse_columns_the_largest_are_drawn():
    X, y = word_counts(300, 100_000, 20)
    model = PathRegressor(cv=3).fit(X, y)
    display = CoefficientPathDisplay.from_estimator(model, X, ax=axes())
    effects = model.coef_ * np.sqrt(X.power(2).mean(axis=0) - X.mean(axis=0) ** 2)
    assert_close(np.abs(display.chosen), np.sort(np.abs(effects))[::-1][:40], 1e-6)
    assert len(display.lines_) == 6


def test_an_operator_gives_plain_coefficients_and_no_eigenvalues():
    X, y = problem()
    operator = aslinearoperator(X)
    model = PathRegressor(cv=3, engine="krylov").fit(operator, y)
    display = CoefficientPathDisplay.from_estimator(model, operator, ax=axes())
    assert_close(display.chosen, model.coef_[display.columns])
    assert FilterDisplay.from_estimator(model, operator, ax=axes()).eigenvalues is None


def test_a_model_of_tensors_is_drawn_like_any_other():
    torch = pytest.importorskip("torch")
    X, y = problem()
    rows, targets = torch.asarray(X), torch.asarray(y)
    model = PathRegressor("ridge", alphas=[3], cv=3, store_predictions=True).fit(rows, targets)
    paths = CoefficientPathDisplay.from_estimator(model, rows, ax=axes())
    assert_close(paths.chosen, (Ridge(3).fit(X, y).coef_ * X.std(axis=0))[paths.columns])
    spectrum = FilterDisplay.from_estimator(model, rows, ax=axes())
    assert_close(spectrum.eigenvalues, eigenvalues_of(X, np.ones(40)))
    points = PredictionDisplay.from_estimator(model, targets, ax=axes())
    assert_close(points.predictions, cross_val_predict(Ridge(3), X, y, cv=3))


def test_sgd_has_a_curve_and_a_path_but_no_filter():
    X, y = problem(500, 4)
    model = StochasticRegressor().fit(X, y)
    display = ValidationDisplay.from_estimator(model, ax=axes())
    assert_close(display.chosen_.get_xydata()[0], [model.alpha_, np.sqrt(-model.best_score_)])
    paths = CoefficientPathDisplay.from_estimator(model, ax=axes())
    assert_close(paths.values[paths.alphas == model.alpha_][0], model.coef_[paths.columns])
    with pytest.raises(NothingToPlot, match="not a filter"):
        FilterDisplay.from_estimator(model, ax=axes())


@pytest.mark.parametrize("penalty", [0, 0.1])
def test_filters_are_the_fitted_shares_of_each_singular_direction(penalty, engine):
    X, y = problem(60, 7, noise=4)
    weights = uneven_weights(60)
    model = PathRegressor(METHODS, cv=3, penalty=penalty, engine=engine).fit(X, y, weights)
    display = FilterDisplay.from_estimator(model, X, sample_weight=weights, ax=axes())
    assert_close(display.eigenvalues, eigenvalues_of(X, weights))
    counts, edges, _ = display.counts_.get_data()
    assert counts.sum() == 7
    assert np.array_equal(counts, np.histogram(eigenvalues_of(X, weights), edges)[0])

    reference, plain = Reference(X, y, weights, penalty=penalty), Reference(X, y, weights)
    variances, V = np.linalg.eigh(plain.H)
    for method in METHODS:
        curve = model.cv_curves_[method]
        coef = reference.coef(method, curve.alphas[curve.scores.argmax()])
        shares = (coef @ V) / (plain.z @ V / variances)
        x, drawn = display.lines_[method].get_data()
        found = np.interp(np.log(variances * weights.sum()), np.log(x), drawn)
        assert_close(found, shares, 1e-6 if method == "cg" else 5e-4)  # lines have 200 points


def test_ritz_values_are_never_shown_as_the_spectrum():
    X, y = power_law(6000, 500, noise=6)
    model = PathRegressor(cv=3, engine="krylov").fit(X, y)
    for rows in (None, X[:5000]):
        display = FilterDisplay.from_estimator(model, rows, ax=axes())
        assert display.eigenvalues is None and len(display.ritz_values) < 250
        assert legend_texts(display)[-1] == "Ritz values"
    display = FilterDisplay.from_estimator(model, X, ax=axes())
    assert_close(display.eigenvalues, eigenvalues_of(X, np.ones(6000)))
    assert legend_texts(display)[-1] == "eigenvalues"
    # Balanced weights sum to the rows, yet X alone does not give their spectrum.
    weighted = PathClassifier(cv=3, engine="krylov", class_weight="balanced").fit(X, y > 6)
    assert FilterDisplay.from_estimator(weighted, X, ax=axes()).eigenvalues is None


def test_predictions_are_those_of_refits():
    X, Y = problem(targets=2)
    model = PathRegressor("ridge", cv="loo", store_predictions=True).fit(X, Y)
    display = PredictionDisplay.from_estimator(model, pd.DataFrame(Y), target=1, ax=axes())
    x, y = display.points_.get_data()
    expected = np.ravel(loo_predictions(X, Y[:, 1], "ridge", [model.alpha_]))
    assert_close(x[np.argsort(y)], expected[np.argsort(Y[:, 1])])
    assert np.array_equal(np.sort(y), np.sort(Y[:, 1]))


def test_rows_never_held_out_are_left_out_and_many_are_sampled():
    X, y = problem(8000, 3)
    model = PathRegressor(cv=TimeSeriesSplit(3), store_predictions=True).fit(X, y)
    display = PredictionDisplay.from_estimator(model, y, ax=axes())
    assert np.array_equal(display.truth, y[2000:])
    pairs = {*zip(model.cv_predictions_, y)}
    assert len({*zip(*display.points_.get_data())} & pairs) == 3000
    assert legend_texts(display)[0] == "3,000 of 6,000 rows"


@pytest.mark.parametrize("count", [2, 4])
def test_confusion_matches_scikit_learn(count):
    X, scores = problem(90, 5, targets=count)
    y = np.array(["d", "b", "c", "a"])[(scores - scores.mean(axis=0)).argmax(axis=1)]
    model = PathClassifier("ridge", cv=KFold(3), store_predictions=True).fit(X, y)
    display = ConfusionDisplay.from_estimator(model, y, ax=axes())
    logits = model.cv_predictions_
    codes = logits.argmax(axis=1) if count > 2 else (logits > 0).astype(int)
    expected = confusion_matrix(y, model.classes_[codes])
    written = np.zeros_like(expected)
    for text in display.ax_.texts:
        written[text.get_position()[::-1]] = int(text.get_text())
    assert np.array_equal(written, expected)
    assert [label.get_text() for label in display.ax_.get_yticklabels()] == sorted(set(y))


def test_each_of_several_labels_has_its_own_counts():
    X, scores = problem(90, 5, targets=3)
    Y = (scores > np.median(scores, axis=0)).astype(int)
    model = PathClassifier("ridge", cv=KFold(3), store_predictions=True).fit(X, Y)
    found = model.cv_predictions_[:, 2] > 0
    display = ConfusionDisplay.from_estimator(model, Y, target=2, ax=axes())
    assert np.array_equal(display.counts, confusion_matrix(Y[:, 2], found))


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(3, 25), st.integers(1, 200), st.integers(0, 1000))
def test_counts_of_many_classes_lose_no_row_of_those_shown(count, rows, seed):
    rng = np.random.default_rng(seed)
    y, decisions = rng.integers(count, size=rows), rng.standard_normal((rows, count))
    display = ConfusionDisplay.from_decisions(y, decisions, range(count), ax=axes())
    whole = np.zeros((count, count), int)
    np.add.at(whole, (y, decisions.argmax(axis=1)), 1)
    shown = display.labels
    assert np.array_equal(display.counts[:, : len(shown)], whole[np.ix_(shown, shown)])
    assert sorted(display.counts.sum(axis=1)) == sorted(whole.sum(axis=1))[-10:]
    assert (display.n_right, display.n_rows) == (np.trace(whole), rows)


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.integers(-60, 60), st.integers(-60, 60), st.integers(1, 30), st.sampled_from(METHODS))
def test_the_choice_is_in_view_in_any_units(x_power, y_power, width, method):
    X, y = problem(20, width, seed=width)
    X, y = X * 10.0**x_power, y * 10.0**y_power
    model = PathRegressor(method, cv=3).fit(X, y)
    display = ValidationDisplay.from_estimator(model, ax=axes())
    assert in_view(display.ax_, model.alpha_, np.sqrt(-model.best_score_))
    paths = CoefficientPathDisplay.from_estimator(model, X, ax=axes())
    assert in_view(paths.ax_, model.alpha_, paths.chosen[0])
    for axis in (display.ax_.xaxis, display.ax_.yaxis):
        ticks = [float(label.get_text().replace(",", "")) for label in axis.get_ticklabels()]
        assert len(ticks) >= 2
        np.testing.assert_allclose(ticks, axis.get_ticklocs(), rtol=1e-9, atol=1e-9 * max(ticks))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("layout", ["constrained", None])
def test_names_are_drawn_to_the_letter(layout):
    names = ["$x^$", r"a\$b\frac", "_first", "bell\a\nline", "start" + "W" * 9000 + "end"]
    X = pd.DataFrame(np.random.default_rng(0).standard_normal((50, 5)), columns=names)
    model = PathRegressor().fit(X, X @ [16, 8, 4, 2, 1])
    display = CoefficientPathDisplay.from_estimator(model, X, ax=Figure(layout=layout).subplots())
    display.figure_.savefig(io.BytesIO(), format="png")
    *whole, long = legend_texts(display)
    assert whole == [*names[:3], r"bell\x07 line"]
    assert long.startswith("start") and long.endswith("end") and "…" in long
    box = display.ax_.get_legend().get_window_extent()
    assert all(display.figure_.bbox.contains(*corner) for corner in box.corners())


def test_a_display_makes_its_own_figure_and_can_be_drawn_again():
    plt.switch_backend("agg")
    display = ValidationDisplay.from_estimator(PathRegressor().fit(*problem()))
    assert display.figure_ is plt.gcf() is display.ax_.figure
    plt.close(display.figure_)
    before, ax = display.lines_["gf"].get_xydata(), axes()
    assert display.plot(ax) is display and display.ax_ is ax and not plt.get_fignums()
    assert np.array_equal(display.lines_["gf"].get_xydata(), before)


def test_what_cannot_be_drawn_is_refused_with_its_cause():
    X, y = problem()
    model, pathless = PathRegressor().fit(X, y), PathRegressor().fit(X, y)
    pathless.path_ = None
    paths, curves = CoefficientPathDisplay.from_estimator, ValidationDisplay.from_estimator
    for error, message, call in [
        (NotFittedError, "not fitted", lambda: curves(PathRegressor())),
        (TypeError, "got Ridge", lambda: curves(Ridge().fit(X, y))),
        (NothingToPlot, "RidgeCV keeps only", lambda: paths(RidgeCV().fit(X, y))),
        (NothingToPlot, "no validation", lambda: curves(PathRegressor(alphas=1).fit(X, y))),
        (NothingToPlot, "path_ is None", lambda: paths(pathless)),
        (NothingToPlot, "store_predictions", lambda: PredictionDisplay.from_estimator(model, y)),
        (ValueError, "share one curve", lambda: curves(model, target=1)),
        (ValueError, "from 0 to 0; got 1", lambda: paths(model, target=1)),
        (ValueError, "has 2 names", lambda: paths(model, feature_names=["a", "b"])),
        (ValueError, "has 3 features", lambda: paths(model, X[:, :3])),
        (ValueError, "contains NaN", lambda: paths(model, X * np.nan)),
        (ValueError, "39 rows", lambda: PredictionDisplay.from_predictions(y[1:], y)),
        (ValueError, "holds 'c'", lambda: ConfusionDisplay.from_decisions(["c"], [1], "ab")),
    ]:
        with pytest.raises(error, match=message):
            call()


@pytest.mark.parametrize("kind", [PathRegressor, StochasticRegressor])
def test_a_pickled_model_has_curves_but_no_path(kind):
    model = pickle.loads(pickle.dumps(kind().fit(*problem(200))))
    assert ValidationDisplay.from_estimator(model, ax=axes()).lines_
    for display in (CoefficientPathDisplay, FilterDisplay):
        with pytest.raises(NothingToPlot, match="keep_path=True"):
            display.from_estimator(model, ax=axes())
