"""``RidgeCV`` and ``RidgeClassifierCV``: scikit-learn's arguments and answers, on our engines."""

from typing import Any, ClassVar, Self

import numpy as np

from ridgepath.data.dataset import Dataset
from ridgepath.estimators import checks
from ridgepath.estimators.labels import Labels
from ridgepath.estimators.linear import LinearClassifier, LinearModel, LinearRegressor
from ridgepath.estimators.routing import FitInputs, ValidationRouter
from ridgepath.estimators.scorers import report_scorer_errors, resolve_scoring
from ridgepath.filters import Ridge
from ridgepath.runtime import progress
from ridgepath.runtime.arrays import Array
from ridgepath.selection.request import Request
from ridgepath.selection.search import tune


class _RidgeSearch(ValidationRouter, LinearModel):
    _fold_scoring: ClassVar[str]
    alphas: Any
    fit_intercept: bool
    store_cv_results: bool
    alpha_per_target: bool
    verbose: bool | str
    alpha_: Any
    best_score_: Any

    def _search(
        self,
        X: Any,
        y: Array,
        weights: Array | None,
        inputs: FitInputs,
        labels: Labels | None = None,
    ) -> None:
        Y = y.reshape(len(y), -1) if labels is None else labels.get_targets()
        groups = checks.check_groups(inputs.groups, len(Y))
        checks.check_cv(self.cv)
        cv = "loo" if self.cv is None else inputs.resolve_cv(self.cv)
        by_rows = isinstance(cv, str) and groups is None
        if checks.check_flag(self.store_cv_results, "store_cv_results") and not by_rows:
            cause = "groups" if isinstance(cv, str) else "cv!=None"
            raise ValueError(f"{cause} and store_cv_results=True are incompatible")
        per_target = checks.check_flag(self.alpha_per_target, "alpha_per_target")
        data = Dataset(
            X, Y, weights, fit_intercept=checks.check_flag(self.fit_intercept, "fit_intercept")
        )
        scoring = (
            self._fold_scoring
            if self.scoring is None and self.cv is not None and not by_rows
            else self.scoring
        )
        request = Request(
            [Ridge()],
            checks.check_alphas(self.alphas),
            scoring=resolve_scoring(
                scoring, data, y, labels, per_target, inputs, sklearn_loo=by_rows
            ),
            per_target=per_target,
            tol=1e-3,
            explore=False,
            held_out="all" if self.store_cv_results else None,
        )
        with progress.shown(self.verbose), report_scorer_errors(request.scoring):
            codes = labels.codes if labels else None
            outcome = tune(data, request, cv, y, groups, codes, (inputs.X, inputs.y))
        validation = outcome.validation
        assert validation is not None
        self._store(outcome.path, Y.shape[1] == 1, data.fit_intercept)
        if y.ndim == 2 and Y.shape[1] == 1 and data.fit_intercept:
            self.intercept_ = np.atleast_1d(self.intercept_)

        chosen = validation.chosen
        alphas, best = (
            validation.candidates.alphas[chosen],
            validation.scores[chosen, np.arange(len(chosen))],
        )
        if by_rows and scoring is None:  # scikit-learn divides by the rows, not by their weight
            best = best * (data.weight / data.n_samples)
        self.alpha_, self.best_score_ = (
            (alphas, best) if len(chosen) > 1 else (alphas.item(), best.item())
        )
        if per_target and y.ndim == 2:
            self.best_score_ = best
        if validation.held_out is not None:
            results = self._cv_results(data, *validation.held_out, squared=scoring is None)
            self.cv_results_ = results[:, 0] if y.ndim == 1 and labels is None else results

    def _cv_results(self, data: Dataset, rows: Array, predictions: Array, squared: bool) -> Array:
        """Weighted squared errors, or with a scorer predictions; NaN for rows of no weight."""
        results = np.full(
            (data.n_samples, *predictions.shape[1:]), 0.0 if squared else np.nan, data.dtype
        )
        if squared:
            predictions = (
                data.weights[rows, None, None] * (predictions - data.Y[rows, :, None]) ** 2
            )
        results[rows] = predictions
        return results


class RidgeCV(LinearRegressor, _RidgeSearch):
    """Ridge regression with built-in cross-validation, in place of scikit-learn's class.

    Parameters
    ----------
    alphas : array-like, default=(0.1, 1.0, 10.0)
    fit_intercept : bool, default=True
    scoring : str, callable or None, default=None
        None is minus the mean squared error under leave-one-out, and R² under folds.
    cv : None, int, splitter or list of splits, default=None
        None is exact leave-one-out; given groups, it leaves out one group at a time.
    gcv_mode : {None, "auto", "svd", "eigen"}, default=None
        Accepted, and without effect: an SVD is used wherever accuracy needs it.
    store_cv_results : bool, default=False
        Keep ``cv_results_``. Needs leave-one-out.
    alpha_per_target : bool, default=False
        Works with any ``cv``.
    verbose : bool or "auto", default="auto"
        Show a progress bar. "auto" shows one after three seconds, in a terminal or a notebook.

    Attributes
    ----------
    coef_, intercept_, alpha_, best_score_, cv_results_
        As in ``sklearn.linear_model.RidgeCV``.
    """

    _fold_scoring = "r2"

    def __init__(
        self,
        alphas: Any = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: Any = None,
        cv: Any = None,
        gcv_mode: str | None = None,
        store_cv_results: bool = False,
        alpha_per_target: bool = False,
        verbose: bool | str = "auto",
    ) -> None:
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.scoring = scoring
        self.cv = cv
        self.gcv_mode = gcv_mode
        self.store_cv_results = store_cv_results
        self.alpha_per_target = alpha_per_target
        self.verbose = verbose

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, **params: Any
    ) -> Self:
        """Choose alpha and fit. Rows that share a value of ``groups`` are held out together.

        With metadata routing, ``params`` go to the scorer and the splitter that request them.
        """
        with self._fitting(X):
            checks.check_option(self.gcv_mode, "gcv_mode", (None, "auto", "svd", "eigen"))
            matrix = checks.check_features(self, X, reset=True)
            targets = checks.check_targets(y, matrix.shape[0])
            weights = checks.check_weights(sample_weight, len(targets))
            inputs = self._route_inputs(X, y, weights, groups, params)
            self._search(matrix, targets, weights, inputs)
        return self


class RidgeClassifierCV(LinearClassifier, _RidgeSearch):
    """A ridge classifier with built-in cross-validation, in place of scikit-learn's class.

    Parameters
    ----------
    scoring : str, callable or None, default=None
        None is minus the mean squared error under leave-one-out, and accuracy under folds.
    class_weight : dict, "balanced" or None, default=None

    The other parameters are those of ``RidgeCV``.

    Attributes
    ----------
    classes_, coef_, intercept_, alpha_, best_score_, cv_results_
        As in ``sklearn.linear_model.RidgeClassifierCV``.
    """

    _fold_scoring = "accuracy"
    alpha_per_target = False

    def __init__(
        self,
        alphas: Any = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: Any = None,
        cv: Any = None,
        class_weight: Any = None,
        store_cv_results: bool = False,
        verbose: bool | str = "auto",
    ) -> None:
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.scoring = scoring
        self.cv = cv
        self.class_weight = class_weight
        self.store_cv_results = store_cv_results
        self.verbose = verbose

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, **params: Any
    ) -> Self:
        """Choose alpha and fit. Rows that share a value of ``groups`` are held out together.

        With metadata routing, ``params`` go to the scorer and the splitter that request them.
        """
        with self._fitting(X):
            matrix = checks.check_features(self, X, reset=True)
            labels = Labels(y, matrix.shape[0])
            weights = checks.check_weights(sample_weight, len(labels.y))
            weights = labels.combine_weights(self.class_weight, weights)
            inputs = self._route_inputs(X, y, weights, groups, params)
            self._search(matrix, labels.y, weights, inputs, labels)
            self._fitted_coding = labels.coding
            if len(self.coef_) == 1:
                self.coef_ = self.coef_[0]
        return self
