"""All five methods on the same folds.

Each is tuned afresh on every training set, so that none is judged on rows that chose its stop.
"""

from dataclasses import dataclass
from time import perf_counter
from typing import Any

import numpy as np
from sklearn.preprocessing import StandardScaler
from sklearn.utils import gen_batches

from ridgepath.cli import validation
from ridgepath.cli.steps import count_steps_to_stop
from ridgepath.cli.validation import DEFAULT_FOLDS, Estimate, HeldOutScorer
from ridgepath.estimators.regressor import PathRegressor
from ridgepath.estimators.stochastic import StochasticRegressor
from ridgepath.runtime import memory
from ridgepath.runtime.arrays import Array
from ridgepath.tables.encoding import select_submatrix
from ridgepath.tables.io.arrays import is_sparse
from ridgepath.tables.problem import Problem

METHODS = ("ridge", "gf", "gd", "cg", "sgd")
MIN_ROWS = 20


@dataclass(frozen=True)
class MethodResult:
    """A method's results. The last four are medians over the folds. Field names are JSON keys."""

    method: str
    error: Estimate
    """The mean squared error. Several targets are each divided by their standard deviation."""
    excess: Estimate
    """Over the best method's error, with the standard error of the paired differences."""
    r2: Estimate
    accuracy: Estimate | None
    alpha: float
    steps: float | None
    """To the chosen stop, if the iteration is run as such. Each, or an SGD epoch, is one pass."""
    passes: float
    """That tuning took: Lanczos steps, 1 for a factorization, or all the epochs that SGD ran."""
    seconds: float


def _create_numeric_targets(problem: Problem) -> Array:
    if problem.is_classification:
        classes, codes = np.unique(problem.y, return_inverse=True)
        return 2.0 * (codes[:, None] == (np.arange(len(classes)) if len(classes) > 2 else 1)) - 1
    return problem.y[:, None] if problem.y.ndim == 1 else problem.y / problem.y.std(axis=0)


def _create_estimator(method: str, problem: Problem, train: Array) -> Any:
    if method == "sgd":
        return StochasticRegressor(standardize=problem.standardize is True)
    folds = min(DEFAULT_FOLDS, validation.get_max_fold_count(problem, train))
    inner = validation.create_splits(problem, folds, train)
    return PathRegressor(method, cv=inner, standardize=problem.standardize)


def _rescale_features(mask: Array, X_train: Any, X_test: Any) -> None:
    """Divide the features in ``mask`` by their deviations over the training rows, in place."""
    scaler = StandardScaler(with_mean=False)
    for rows in gen_batches(X_train.shape[0], memory.BATCH_BYTES // (8 * mask.sum()) + 1):
        scaler.partial_fit(X_train[rows][:, mask])
    scales = np.ones(len(mask))
    scales[mask] = scaler.scale_
    for X in X_train, X_test:
        if is_sparse(X):
            X.data /= scales[X.indices]
        else:
            X /= scales


def compare_methods(problem: Problem, folds: int | None = None) -> tuple[list[MethodResult], str]:
    """The results, and a description of the splits."""
    if len(problem.y) < MIN_ROWS:
        raise ValueError(
            f"A comparison needs at least {MIN_ROWS} rows with a target, not {len(problem.y)}."
        )
    folds = folds or min(DEFAULT_FOLDS, validation.get_max_fold_count(problem))
    splits, Y = validation.create_splits(problem, folds), _create_numeric_targets(problem)
    predicted = {method: np.zeros_like(Y) for method in METHODS}
    records: dict[str, list[tuple[float, float | None, float, float]]] = {m: [] for m in METHODS}
    spill = problem.parser.frame.spill
    for train, test in splits:
        budget = spill.budget
        X, X_test = (select_submatrix(problem.X, rows, None, spill) for rows in (train, test))
        if isinstance(problem.standardize, np.ndarray):  # SGD takes no mask
            _rescale_features(problem.standardize, X, X_test)
        weights = None if problem.weights is None else problem.weights[train]
        for method in METHODS:
            model, started = _create_estimator(method, problem, train), perf_counter()
            model.fit(X, Y[train], weights)
            seconds = perf_counter() - started
            predicted[method][test] = model.predict(X_test)
            steps = count_steps_to_stop(model, len(train))
            records[method].append((model.alpha_, steps, model.n_iter_, seconds))
        del X, X_test, model
        spill.budget = budget

    scorer = HeldOutScorer(problem, splits)
    truth = Y[scorer.rows]
    spread = scorer.compute_squared_deviations(truth).mean(axis=1)
    losses = {m: ((truth - predicted[m][scorer.rows]) ** 2).mean(axis=1) for m in METHODS}
    best = min(losses.values(), key=lambda loss: scorer.estimate_ratio(loss).value)
    results = []
    for method, loss in losses.items():
        accuracy = None
        if problem.is_classification:
            decisions = predicted[method][scorer.rows]
            accuracy = scorer.score_classification(np.unique(problem.y), decisions)["accuracy"]
        alpha, steps, passes, seconds = np.median(np.array(records[method], float), axis=0).tolist()
        results.append(
            MethodResult(
                method,
                scorer.estimate_ratio(loss),
                scorer.estimate_ratio(loss - best),
                scorer.estimate_ratio(spread - loss, spread),
                accuracy,
                alpha,
                None if np.isnan(steps) else steps,
                passes,
                seconds,
            )
        )
    return results, validation.describe_splits(problem, folds)
