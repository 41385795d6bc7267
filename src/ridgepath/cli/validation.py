"""Splits that respect groups and time, and held-out scores with their standard errors."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ridgepath.runtime.arrays import Array
from ridgepath.tables.diagnostics import Diagnostic
from ridgepath.tables.problem import Problem

DEFAULT_FOLDS = 5

Splits = list[tuple[Array, Array]]


def group_copies(problem: Problem) -> Problem:
    """Without groups or times, the copies of each row form a group, as in the library."""
    from ridgepath.selection.copies import find_copies

    if problem.groups is not None or problem.times is not None:
        return problem
    y, rows = problem.y, np.arange(len(problem.y))
    Y = np.unique(y, return_inverse=True)[1] if problem.is_classification else y
    if (firsts := find_copies(problem.X, Y.reshape(len(y), -1), rows)) is None:
        return problem
    distinct, groups = np.unique(firsts, return_inverse=True)
    message = (
        f"Only {len(distinct):,} of the {len(y):,} rows are distinct. Copies are held out "
        "together, since they would make the score optimistic."
    )
    diagnostics = [*problem.diagnostics, Diagnostic("copies", message)]
    return replace(problem, groups=groups, diagnostics=diagnostics)


def create_splits(problem: Problem, folds: int, rows: Array | None = None) -> Splits:
    """Seeded splits of ``rows``, as indices into it. Equal times stay on one side."""
    from sklearn.model_selection import GroupKFold, TimeSeriesSplit

    rows = np.arange(len(problem.y)) if rows is None else rows
    max_count = get_max_fold_count(problem, rows)
    if not 2 <= folds <= max_count:
        unit = "times" if problem.times is not None else "rows"
        unit = "groups" if problem.groups is not None else unit
        raise ValueError(f"There are too few {unit} for {max(folds, 2)} folds.")
    if problem.times is not None:
        times, ranks = np.unique(problem.times[rows], return_inverse=True)
        return [
            (np.flatnonzero(ranks < t[0]), np.flatnonzero((ranks >= t[0]) & (ranks <= t[-1])))
            for _, t in TimeSeriesSplit(folds).split(times)
        ]
    if problem.groups is not None:
        return list(GroupKFold(folds).split(rows, groups=problem.groups[rows]))
    # StratifiedKFold would refuse classes with fewer rows than there are folds.
    order = np.random.default_rng(0).permutation(len(rows))
    if problem.is_classification:
        order = order[np.argsort(problem.y[rows][order], kind="stable")]
    fold = np.argsort(order) % folds
    return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(folds)]


def get_max_fold_count(problem: Problem, rows: Any = slice(None)) -> int:
    if problem.times is not None:
        return len(np.unique(problem.times[rows])) - 1
    if problem.groups is not None:
        return len(np.unique(problem.groups[rows]))
    return len(problem.y[rows])


def describe_splits(problem: Problem, folds: int) -> str:
    if problem.times is not None:
        return f"{folds} splits that train on earlier rows and test on later ones"
    if problem.groups is not None:
        return f"{folds} folds of whole groups"
    return f"{folds} shuffled folds"


@dataclass(frozen=True)
class Estimate:
    value: float
    standard_error: float


class HeldOutScorer:
    """Weighted means over the rows that were held out.

    Errors come from the delta method, with the rows of one group, or of one period, taken
    together because they are not independent.
    """

    def __init__(self, problem: Problem, splits: Splits | None) -> None:
        self.rows: Any = slice(None)
        self.clusters = problem.groups
        if problem.times is not None and splits is not None:
            self.rows = np.concatenate([test for _, test in splits])
            self.clusters = np.repeat(np.arange(len(splits)), [len(test) for _, test in splits])
        self.y = problem.y[self.rows]
        self.weights = np.ones(len(self.y)) if problem.weights is None else problem.weights
        self.weights = self.weights if problem.weights is None else self.weights[self.rows]

    def estimate_ratio(self, numerator: Array, denominator: Array | float = 1.0) -> Estimate:
        numerator, denominator = self.weights * numerator, self.weights * denominator
        total = denominator.sum()
        if not total:
            return Estimate(np.nan, np.nan)
        value = numerator.sum() / total
        influence = (numerator - value * denominator) / total
        if self.clusters is not None:
            influence = np.bincount(self.clusters, influence)
        count = len(influence)
        return Estimate(float(value), float(np.sqrt(influence @ influence * count / (count - 1))))

    def compute_squared_deviations(self, truth: Array) -> Array:
        """Each row's squared distance from the mean."""
        return (truth - np.average(truth, axis=0, weights=self.weights)) ** 2

    def score_regression(self, truth: Array, predicted: Array) -> dict[str, Estimate]:
        errors = (truth - predicted) ** 2
        unexplained, mean_square = (
            self.estimate_ratio(errors, self.compute_squared_deviations(truth)),
            self.estimate_ratio(errors),
        )
        root = mean_square.value**0.5
        return {
            "r2": Estimate(1 - unexplained.value, unexplained.standard_error),
            "rmse": Estimate(root, mean_square.standard_error / (2 * root) if root else 0.0),
        }

    def score_classification(self, classes: Array, decisions: Array) -> dict[str, Estimate]:
        codes = classes.searchsorted(self.y)
        return {
            "accuracy": self.estimate_ratio(predict_class_indices(decisions) == codes),
            "commonest_class": self.estimate_ratio(
                codes == np.bincount(codes, self.weights).argmax()
            ),
        }


def predict_class_indices(decisions: Array) -> Array:
    decisions = decisions.reshape(len(decisions), -1)
    return decisions.argmax(axis=1) if decisions.shape[1] > 1 else (decisions[:, 0] > 0) * 1
