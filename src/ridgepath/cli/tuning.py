"""Tunes a model for a problem, and scores it on held-out rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from time import perf_counter

import numpy as np

from ridgepath.cli import validation
from ridgepath.cli.effects import Effect, compute_effects
from ridgepath.cli.validation import DEFAULT_FOLDS, Estimate, HeldOutScorer
from ridgepath.estimators.classifier import PathClassifier
from ridgepath.estimators.regressor import PathRegressor
from ridgepath.tables.diagnostics import Diagnostic, format_list, quote_text
from ridgepath.tables.model import TableModel
from ridgepath.tables.problem import Problem

EFFECTS_KEPT = 100


@dataclass(frozen=True)
class TuningResult:
    model: TableModel
    seconds: float
    validation: str
    scores: dict[str, dict[str, Estimate]]
    """By target, and then by measure."""
    effects: dict[str, list[Effect]]
    """By target, or by class. With two classes, towards the second."""
    diagnostics: list[Diagnostic]


def tune_model(problem: Problem, method: str = "auto", folds: int | None = None) -> TuningResult:
    if folds is None and (problem.times is not None or problem.groups is not None):
        folds = min(DEFAULT_FOLDS, validation.get_max_fold_count(problem))
    splits = None if folds is None else validation.create_splits(problem, folds)
    estimator = (PathClassifier if problem.is_classification else PathRegressor)(
        method,
        cv=splits,
        alpha_per_target=len(problem.target_names) > 1,
        standardize=problem.standardize,
        store_predictions=True,
    )
    started = perf_counter()
    estimator.fit(problem.X, problem.y, problem.weights)
    seconds = perf_counter() - started
    scorer, names = HeldOutScorer(problem, splits), problem.target_names
    predicted = np.asarray(estimator.cv_predictions_, np.float64)[scorer.rows]
    if isinstance(estimator, PathClassifier):
        scores = {names[0]: scorer.score_classification(estimator.classes_, predicted)}
        names = [str(label) for label in estimator.classes_[-len(estimator.coef_) :]]
    else:
        pairs = zip(*(array.reshape(len(scorer.y), -1).T for array in (scorer.y, predicted)))
        scores = {name: scorer.score_regression(*pair) for name, pair in zip(names, pairs)}
    effects = dict(
        zip(names, compute_effects(problem.schema, problem.X, estimator.coef_, EFFECTS_KEPT))
    )
    described = "leave-one-out"
    if estimator.cv_scores_ is not None:
        described = validation.describe_splits(problem, len(estimator.cv_scores_))
    spellings = problem.parser.options.missing, problem.parser.options.not_missing
    model = TableModel(problem.schema, estimator, problem.target_names, *spellings)
    diagnostics = [*_diagnose_fit(problem, scores, effects)]
    return TuningResult(model, seconds, described, scores, effects, diagnostics)


def _diagnose_fit(
    problem: Problem, scores: dict[str, dict[str, Estimate]], effects: dict[str, list[Effect]]
) -> Iterator[Diagnostic]:
    for target, score in scores.items():
        if score["accuracy" if problem.is_classification else "r2"].value > 0.9999:
            rankings = effects.values() if problem.is_classification else [effects[target]]
            large = (e for r in rankings for e in r if abs(e.effect) > 0.05 * abs(r[0].effect))
            if len(columns := [*dict.fromkeys(effect.column for effect in large)]) <= 4:
                yield Diagnostic(
                    "leakage",
                    f"{quote_text(target)} follows almost exactly from {format_list(columns)}.",
                    "If that is a copy or part of the target, or unknown in advance, use {drop}.",
                )
    if (
        not problem.is_classification
        and problem.y.ndim == 1
        and len(np.unique(problem.y[:1000])) <= 10
    ):
        values = np.unique(problem.y)
        if len(values) <= min(10, len(problem.y) / 5) and (values == values.round()).all():
            message = f"The target has only {len(values)} values, all whole numbers."
            yield Diagnostic("few_values", message, "If they are classes, pass {classify=True}.")
