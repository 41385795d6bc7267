"""``PathClassifier``."""

from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.utils.metaestimators import available_if

from ridgepath.data.dataset import Dataset
from ridgepath.estimators import checks
from ridgepath.estimators.calibration.held_out import Calibrator
from ridgepath.estimators.calibration.maps import Version1Calibration, compute_probabilities
from ridgepath.estimators.labels import Labels
from ridgepath.estimators.linear import LinearClassifier
from ridgepath.estimators.path_model import PathModel
from ridgepath.estimators.routing import FitInputs
from ridgepath.runtime.arrays import Array
from ridgepath.selection.constraints import is_precentered
from ridgepath.selection.request import Outcome, Request


class PathClassifier(LinearClassifier, PathModel):
    """A calibrated least-squares classifier, for two classes, many, or several labels a row.

    It tunes ``PathRegressor`` on targets of -1 and +1, and fits a logistic model to the held-out
    decisions. That model is part of ``coef_`` and ``intercept_``, so ``decision_function`` returns
    the logits of ``predict_proba``, and ``predict`` the most probable class. One number as
    ``alphas`` holds no rows out, and gives the regression without calibration.

    Parameters
    ----------
    class_weight : dict, "balanced" or None, default=None
        Factors on the sample weights, by class. With several labels a row, they apply to each
        label's calibration separately, and a list has a dict for each label.
    scoring : str, callable or None, default=None
        Any scikit-learn classification scorer, which scores calibrated models. None is minus the
        mean squared error on the targets of -1 and +1, which is steadier to tune on than accuracy.
    alpha_per_target : bool, default=False
        Choose for each class or label, by that default score.

    The other parameters and the attributes are those of ``PathRegressor``. Default folds are
    stratified.

    Attributes
    ----------
    classes_ : ndarray
    coef_ : ndarray of shape (classes, features), or (1, features) for two classes
    intercept_ : ndarray of shape (classes,), or (1,) for two classes
        ``decision_function(X)`` is ``X @ coef_.T + intercept_``.
    cv_predictions_ : ndarray or None
        With ``store_predictions``, the held-out logits.
    path_ : Path or None
        The path of the regression on -1 and +1, before calibration.
    """

    def __init__(
        self,
        method: Any = "auto",
        *,
        alphas: Any = None,
        penalty: float = 0.0,
        cv: Any = None,
        scoring: Any = None,
        alpha_per_target: bool = False,
        class_weight: Any = None,
        fit_intercept: bool = True,
        standardize: bool = False,
        engine: str = "auto",
        tol: float = 3e-3,
        max_iter: int | None = None,
        store_predictions: bool = False,
        verbose: bool | str = "auto",
    ) -> None:
        super().__init__(
            method,
            alphas=alphas,
            penalty=penalty,
            cv=cv,
            scoring=scoring,
            alpha_per_target=alpha_per_target,
            fit_intercept=fit_intercept,
            standardize=standardize,
            engine=engine,
            tol=tol,
            max_iter=max_iter,
            store_predictions=store_predictions,
            verbose=verbose,
        )
        self.class_weight = class_weight

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, **params: Any
    ) -> Self:
        """Tune and fit on labels of any type, or on a matrix of 0 and 1 with a column a label.

        With metadata routing, ``params`` go to the scorer and the splitter that request them.
        """
        with self._fitting(X):
            matrix = checks.check_features(self, X, reset=True)
            labels = Labels(y, matrix.shape[0])
            self._check_labels(labels)
            sample_weight = checks.check_weights(sample_weight, len(labels.y))
            weights, label_weights = self._compute_weights(labels, sample_weight)
            inputs = self._route_inputs(X, y, weights, groups, params)
            if not self._is_fixed:
                fit_intercept = self._settings()["fit_intercept"]
                calibrator = Calibrator(
                    labels, sample_weight, weights, label_weights, fit_intercept
                )
                inputs = replace(inputs, calibrator=calibrator)
            self._search(matrix, labels.y, weights, inputs, labels)
            self._fitted_coding = labels.coding
            if "coef_" in vars(self):  # only coefficients that are built later still need the map
                self._fitted_calibration = None
        return self

    def _check_labels(self, labels: Labels) -> None:
        if len(classes := labels.coding.classes) < 2:
            raise ValueError(f"y holds only one class, {classes[0]}; PathClassifier needs two.")
        if self.alpha_per_target and self.scoring is not None and labels.target_count > 1:
            raise ValueError(
                "A classification scorer judges all classes together, so it cannot choose an "
                "alpha for each. Leave out scoring, or alpha_per_target."
            )

    def _compute_weights(
        self, labels: Labels, sample_weight: Array | None
    ) -> tuple[Array | None, Array | None]:
        """The weights of the regression's rows, and of each label's classes in its calibration."""
        if not labels.coding.multilabel:
            class_weight = self._resolve_class_weight(labels, sample_weight)
            return labels.combine_weights(class_weight, sample_weight), None
        label_weights = labels.compute_label_weights(self.class_weight, sample_weight)
        if label_weights is not None and self._is_fixed:
            raise ValueError(
                "With several labels a row, class_weight applies to the calibration, and one "
                f"number as alphas has none. Pass alphas=[{self.alphas}]."
            )
        return sample_weight, label_weights

    def _resolve_class_weight(self, labels: Labels, sample_weight: Array | None) -> Any:
        """``class_weight``, with "balanced" counting only the rows of positive weight."""
        if self.class_weight != "balanced" or sample_weight is None or sample_weight.all():
            return self.class_weight
        classes, counts = np.unique(labels.y[sample_weight > 0], return_counts=True)
        factors = dict(zip(classes, counts.mean() / counts))
        return dict.fromkeys(labels.coding.classes, 1.0) | factors

    def _solve(
        self,
        data: Dataset,
        request: Request,
        y: Array,
        groups: Array | None,
        labels: Array | None,
        inputs: FitInputs,
    ) -> Outcome:
        calibrator = inputs.calibrator
        if calibrator is not None and is_precentered(data):
            calibrator.validates_with_intercept = True
        outcome = super()._solve(data, request, y, groups, labels, inputs)
        validation = outcome.validation
        if calibrator is None or validation is None or validation.held_out is None:
            return outcome
        held_out = calibrator.center_decisions(*validation.held_out, validation.splits)
        stored = None
        if self.store_predictions:
            stored = held_out.rows, calibrator.compute_logits(held_out)
        self._fitted_calibration = calibrator.fit_final_calibration(
            held_out, partial(outcome.path.chosen_predictions, data.X)
        )
        return replace(outcome, validation=replace(validation, held_out=stored))

    def _check_calibrated(self) -> bool:
        if self.best_score_ is None if hasattr(self, "best_score_") else self._is_fixed:
            raise AttributeError(
                "predict_proba is calibrated on held-out predictions, and one number as alphas "
                f"makes none. Pass alphas=[{self.alphas}]."
            )
        return True

    def _get_probability_function(self) -> Any:
        calibration, function = self._fitted_calibration, compute_probabilities
        if isinstance(calibration, Version1Calibration):
            function = calibration.compute_probabilities  # type: ignore[assignment]
        return partial(function, multilabel=self._fitted_coding.multilabel)

    @available_if(_check_calibrated)
    def predict_proba(self, X: Any) -> Any:
        """Probabilities of shape (rows, classes): the sigmoid or softmax of the decision values."""
        return self._decide(X, self._get_probability_function)
