"""What ``PathRegressor`` and ``PathClassifier`` share: their parameters, search and attributes."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from ridgepath.data.dataset import Dataset
from ridgepath.estimators import checks
from ridgepath.estimators.labels import Labels
from ridgepath.estimators.linear import LinearModel
from ridgepath.estimators.routing import FitInputs, ValidationRouter
from ridgepath.estimators.scorers import report_scorer_errors, resolve_scoring
from ridgepath.filters import FILTERS
from ridgepath.runtime import progress
from ridgepath.runtime.arrays import Array
from ridgepath.runtime.devices import to_host
from ridgepath.selection.mean_artifact import remove_mean_artifact
from ridgepath.selection.request import Outcome, Request
from ridgepath.selection.search import fit_fixed, tune


@dataclass(frozen=True)
class Curve:
    """One method's validation scores. Higher is better.

    ``scores`` has the shape (alphas,), or (alphas, targets) with ``alpha_per_target``.
    """

    alphas: Array
    scores: Array


class PathModel(ValidationRouter, LinearModel):
    # Groups that a meta-estimator holds out together should not be split here either.
    __metadata_request__fit: ClassVar[dict[str, Any]] = {"groups": True}

    def __init__(
        self,
        method: Any = "auto",
        *,
        alphas: Any = None,
        penalty: float = 0.0,
        cv: Any = None,
        scoring: Any = None,
        alpha_per_target: bool = False,
        fit_intercept: bool = True,
        standardize: Any = False,
        engine: str = "auto",
        tol: float = 3e-3,
        max_iter: int | None = None,
        store_predictions: bool = False,
        verbose: bool | str = "auto",
    ) -> None:
        self.method = method
        self.alphas = alphas
        self.penalty = penalty
        self.cv = cv
        self.scoring = scoring
        self.alpha_per_target = alpha_per_target
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.engine = engine
        self.tol = tol
        self.max_iter = max_iter
        self.store_predictions = store_predictions
        self.verbose = verbose

    @property
    def _is_fixed(self) -> bool:
        return self.alphas is not None and np.ndim(to_host(self.alphas)) == 0

    def _request(self) -> Request:
        methods, penalty = (
            checks.check_methods(self.method),
            checks.check_number(self.penalty, "penalty"),
        )
        cautious = isinstance(self.method, str) and self.method == "auto"
        alphas = None if self.alphas is None else checks.check_alphas(self.alphas)
        if self._is_fixed and len(methods) > 1:
            if not cautious:
                raise ValueError(
                    f"One number as alphas is a fit with no validation, which cannot choose among "
                    f"{methods}. Name one method, or pass alphas=[{self.alphas}]."
                )
            methods = methods[:1]
        checks.check_cv(self.cv)
        return Request(
            [FILTERS[name](penalty) for name in methods],
            alphas,
            cautious,
            per_target=checks.check_flag(self.alpha_per_target, "alpha_per_target"),
            engine=checks.check_option(self.engine, "engine", checks.ENGINES),
            tol=checks.check_number(self.tol, "tol", positive=True),
            max_iter=checks.check_count(self.max_iter, "max_iter"),
        )

    def _search(
        self,
        X: Any,
        y: Array,
        weights: Array | None,
        inputs: FitInputs,
        labels: Labels | None = None,
    ) -> Outcome:
        Y = y.reshape(len(y), -1) if labels is None else labels.get_targets()
        data = Dataset(X, Y, weights, **self._settings())
        return self._search_in(data, y, checks.check_groups(inputs.groups, len(Y)), labels, inputs)

    def _settings(self) -> dict[str, Any]:
        return {
            "fit_intercept": checks.check_flag(self.fit_intercept, "fit_intercept"),
            "standardize": check_standardize(self.standardize),
        }

    def _search_in(
        self,
        data: Dataset,
        y: Array,
        groups: Array | None = None,
        labels: Labels | None = None,
        inputs: FitInputs | None = None,
    ) -> Outcome:
        request, inputs = self._request(), inputs or FitInputs()
        data = data.with_entries("engine='exact'") if request.engine == "exact" else data
        scoring = resolve_scoring(self.scoring, data, y, labels, request.per_target, inputs)
        scoring = replace(scoring, pools_ties=labels is None and scoring.function is not None)
        stores = checks.check_flag(self.store_predictions, "store_predictions")
        held_out = "chosen" if stores or labels is not None else None
        request = replace(request, scoring=scoring, held_out=held_out)
        with progress.shown(self.verbose), report_scorer_errors(scoring):
            outcome = self._solve(
                data, request, y, groups, labels.codes if labels else None, inputs
            )
        flat = y.ndim == 1 and data.n_targets == 1
        self._store(outcome.path, flat, data.fit_intercept)
        self._describe(outcome, flat, request.per_target and not flat)
        self.cv_predictions_: Any = None
        if stores and (validation := outcome.validation) and validation.held_out:
            rows, predictions = validation.held_out
            if self.cv is None and labels is None and validation.splits is None:
                predictions = remove_mean_artifact(data, predictions, validation.copies)
            predictions = _by_row(rows, predictions, data.n_samples)
            self.cv_predictions_ = predictions[:, 0] if flat else predictions
        return outcome

    def _solve(
        self,
        data: Dataset,
        request: Request,
        y: Array,
        groups: Array | None,
        labels: Array | None,
        inputs: FitInputs,
    ) -> Outcome:
        if self._is_fixed:
            return fit_fixed(data, replace(request, held_out=None), float(self.alphas))
        cv = inputs.resolve_cv(self.cv)
        return tune(data, request, cv, y, groups, labels, (inputs.X, inputs.y))

    def _describe(self, outcome: Outcome, flat: bool, per_target: bool) -> None:
        def each(values: Array) -> Any:
            return values if per_target else values[0].item()

        path, validation = outcome.path, outcome.validation
        path.target_shape = () if flat else path.target_shape
        if hasattr(self, "feature_names_in_"):
            path.feature_names = list(self.feature_names_in_)
        self.path_ = path if outcome.path_is_whole else None
        self.engine_, self.n_iter_ = outcome.engine, outcome.n_iter
        self.method_ = each(
            np.array([method.name for method in path.stop.filters])[path.stop.methods]
        )
        self.alpha_ = each(path.stop.alphas)
        self.best_score_: Any = None
        self.cv_scores_: Array | None = None
        self.cv_curves_: dict[str, Curve] = {}
        if validation is not None:
            scores, candidates = validation.scores, validation.candidates
            self.best_score_ = each(scores[validation.chosen, np.arange(scores.shape[1])])
            if validation.by_split is not None:
                self.cv_scores_ = validation.by_split if per_target else validation.by_split[:, 0]
            self.cv_curves_ = {
                method.name: Curve(
                    candidates.alphas[run], scores[run] if per_target else scores[run, 0]
                )
                for method, run in candidates.runs()
            }


def check_standardize(standardize: Any) -> bool | Array:
    if np.ndim(standardize) == 1 and (mask := np.asarray(standardize)).dtype == bool:
        return mask
    return checks.check_flag(standardize, "standardize")


def _by_row(rows: Array, predictions: Array, n_samples: int) -> Array:
    """Each row's mean prediction over the splits that held it out, or NaN."""
    sums = np.zeros((n_samples, predictions.shape[1]))
    counts = np.bincount(rows, minlength=n_samples)[:, None]
    if counts.max() == 1:
        sums[rows] = predictions
    else:
        np.add.at(sums, rows, predictions)
    return np.divide(sums, np.where(counts, counts, np.nan), out=sums)
