"""Estimators for scikit-learn's scorers, built from predictions that the engines have made."""

from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from ridgepath.data.convert import as_matrix
from ridgepath.estimators.calibration.maps import compute_probabilities
from ridgepath.estimators.labels import Coding
from ridgepath.runtime.arrays import Array
from ridgepath.selection.scoring import Trial


class TrialModel(BaseEstimator):
    """The model of one trial. It has its predictions for ``X``, and computes others on demand."""

    def __init__(self, trial: Trial, X: Any, flat: bool) -> None:
        """``X`` is None if the scorer gets the predictions as its ``X``."""
        self.trial, self.X, self.flat = trial, X, flat

    @cached_property
    def _parameters(self) -> tuple[Array, Array]:
        if self.trial.model is None:
            raise AttributeError(
                "Under leave-one-out a scorer sees only predictions. Use folds, such as cv=5."
            )
        return self.trial.model()

    @property
    def alpha(self) -> float:
        return self.trial.alpha

    @property
    def coef_(self) -> Array:
        return self._parameters[0][0] if self.flat else self._parameters[0]

    @property
    def intercept_(self) -> Any:
        return self._parameters[1][0] if self.flat else self._parameters[1]

    def _decide(self, X: Any) -> Array:
        if self.X is None:
            return X
        if X is self.X:
            decisions = self.trial.predictions
        else:
            coef, intercept = self._parameters
            decisions = np.asarray(as_matrix(X) @ coef.T) + intercept
        return decisions[:, 0] if self.flat else decisions

    def __sklearn_is_fitted__(self) -> bool:
        return True


class TrialRegressor(RegressorMixin, TrialModel):
    def predict(self, X: Any) -> Array:
        return self._decide(X)


class TrialClassifier(ClassifierMixin, TrialModel):
    def __init__(self, trial: Trial, X: Any, flat: bool, coding: Coding) -> None:
        super().__init__(trial, X, flat)
        self.coding = coding

    @property
    def classes_(self) -> Array:
        return self.coding.classes

    def decision_function(self, X: Any) -> Array:
        return self._decide(X)

    def predict(self, X: Any) -> Array:
        return self.coding.decode(self._decide(X))


class CalibratedTrialClassifier(TrialClassifier):
    """A classifier whose trial predicts logits."""

    def predict_proba(self, X: Any) -> Array:
        return compute_probabilities(self._decide(X), self.coding.multilabel)
