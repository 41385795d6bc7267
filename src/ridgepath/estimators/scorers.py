"""Let scikit-learn's scorers score held-out predictions that the engines have already made."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from inspect import isfunction
from numbers import Real
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.utils import _safe_indexing  # public and documented, despite its name

from ridgepath.data.convert import gathered
from ridgepath.data.dataset import Dataset, Split
from ridgepath.estimators.calibration.held_out import Calibrator
from ridgepath.estimators.calibration.maps import Calibration
from ridgepath.estimators.labels import Labels
from ridgepath.estimators.routing import FitInputs
from ridgepath.estimators.trial_models import (
    CalibratedTrialClassifier,
    TrialClassifier,
    TrialModel,
    TrialRegressor,
)
from ridgepath.runtime.arrays import Array, as_slice
from ridgepath.runtime.devices import is_foreign
from ridgepath.selection.scoring import FROM_SUMS, Scoring, Trial
from ridgepath.selection.splits import is_frame


def resolve_scoring(
    scoring: Any,
    data: Dataset,
    y: Array,
    labels: Labels | None = None,
    per_target: bool = False,
    inputs: FitInputs | None = None,
    *,
    sklearn_loo: bool = False,
) -> Scoring:
    """``y`` is the checked regression target, or the class labels.

    ``sklearn_loo`` follows scikit-learn's leave-one-out, where the scorer gets the predictions as
    ``X``, and its errors end the fit.
    """
    if scoring is None:
        return Scoring()
    if isinstance(scoring, str):
        if labels is None and scoring in FROM_SUMS:
            return Scoring(scoring)
        if scoring not in get_scorer_names():
            raise ValueError(
                f"scoring={scoring!r} is unknown. Use a name from "
                "sklearn.metrics.get_scorer_names(), 'correlation' for a regression, or a function."
            )
    elif not callable(scoring):
        raise ValueError(f"scoring must be None, a name or a function; got {scoring!r}.")
    elif getattr(scoring, "__module__", "").startswith("sklearn.metrics.") and isfunction(scoring):
        raise ValueError(
            f"scoring value {scoring!r} looks like it is a metric function rather than a scorer. "
            "Pass its name, or sklearn.metrics.make_scorer of it."
        )
    scorer = _Scorer(scoring, data, y, labels, per_target, inputs or FitInputs(), sklearn_loo)
    return Scoring("", scorer)


@contextmanager
def report_scorer_errors(scoring: Scoring) -> Iterator[None]:
    """Warn if the scorer failed on some alphas, and raise its error if it left none to choose."""
    scorer = scoring.function
    try:
        yield
    except ValueError as search_error:
        if isinstance(scorer, _Scorer) and scorer.first_error is not None:
            raise scorer.first_error from search_error
        raise
    if isinstance(scorer, _Scorer) and scorer.first_error is not None:
        warnings.warn(
            "Scoring failed for some alphas, whose scores are set to nan. The first error was "
            f"{scorer.first_error!r}",
            stacklevel=3,
        )


def _calibrate_trials(calibrator: Calibrator, trials: list[Trial]) -> list[Trial]:
    """Trials that predict logits, each calibrated on the held-out rows of the other splits."""
    splits = [trial.split for trial in trials if trial.split is not None]
    held_out = calibrator.center_decisions(
        np.concatenate([trial.rows for trial in trials]),
        np.vstack([trial.predictions for trial in trials]),
        splits or None,
    )
    if splits and (calibrations := calibrator.calibrate_splits(held_out, splits)):
        return [_apply_calibration(*pair) for pair in zip(trials, calibrations)]
    if splits:
        calibration = calibrator.fit_calibration(held_out)
        origins = map(calibrator.get_target_means, splits)
        trials = [*map(_apply_calibration, trials, map(calibration.shift_origin, origins))]
    ends = np.cumsum([len(trial.rows) for trial in trials])
    logits = np.split(calibrator.compute_logits(held_out), ends[:-1])
    return [replace(trial, predictions=own) for trial, own in zip(trials, logits)]


def _apply_calibration(trial: Trial, calibration: Calibration) -> Trial:
    def compute_parameters(model: Callable[[], tuple[Array, Array]]) -> tuple[Array, Array]:
        coef, intercept = model()
        return calibration.map_coefficients(coef), calibration.map_decisions(intercept[None])[0]

    return replace(
        trial,
        predictions=calibration.map_decisions(trial.predictions),
        model=trial.model and partial(compute_parameters, trial.model),
    )


class _Scorer:
    """Calls the caller's scorer on each split's model for one candidate."""

    def __init__(
        self,
        scoring: Any,
        data: Dataset,
        y: Array,
        labels: Labels | None,
        per_target: bool,
        inputs: FitInputs,
        sklearn_loo: bool,
    ) -> None:
        self.scorer: Callable[..., Any] = get_scorer(scoring)
        self.data, self.labels, self.per_target = data, labels, per_target
        self.calibrator, self.sklearn_loo = inputs.calibrator, sklearn_loo
        self.X, self.y, self.is_flat = None, y, y.ndim == 1
        if not isinstance(scoring, str):  # a named scorer reads neither X nor an index
            if is_frame(inputs.y) and len(inputs.y.shape) == y.ndim:
                self.y = inputs.y
            if is_frame(inputs.X):
                self.X = inputs.X
            elif data.features.has_entries and data.features.is_resident:
                self.X = data.X
        self.may_drop_weights = inputs.scorer_params is None and data.weighted
        self.params = {"sample_weight": data.weights} if self.may_drop_weights else {}
        for name, value in (inputs.scorer_params or {}).items():
            self.params[name] = gathered(value, name)
        self.first_error: Exception | None = None
        self._held_out_X: dict[Split | None, Any] = {}
        self._cached_row_count = 0

    def __call__(self, trials: list[Trial]) -> list[float]:
        if self.calibrator is not None:
            trials = _calibrate_trials(self.calibrator, trials)
        return [self._score_trial(trial) for trial in trials]

    def _select_rows(self, values: Any, rows: Array) -> Any:
        """Index anything with an item for each row of ``X``, and pass other metadata on whole."""
        shape = (len(values),) if isinstance(values, list | tuple) else getattr(values, "shape", ())
        if shape[:1] != (self.data.n_samples,):
            return values
        if isinstance(as_slice(rows), slice) and len(rows) == self.data.n_samples:
            return values
        if hasattr(values, "__array_namespace__") or is_foreign(values):
            return values[rows]
        return _safe_indexing(values, rows)

    def _get_held_out_X(self, trial: Trial) -> Any:
        if trial.split not in self._held_out_X:
            if self._cached_row_count + len(trial.rows) > self.data.n_samples:
                self._held_out_X, self._cached_row_count = {}, 0
            self._held_out_X[trial.split] = self._select_rows(self.X, trial.rows)
            self._cached_row_count += len(trial.rows)
        return self._held_out_X[trial.split]

    def _create_model(self, trial: Trial, X: Any, flat: bool) -> TrialModel:
        if self.labels is None:
            return TrialRegressor(trial, X, flat)
        kind = TrialClassifier if self.calibrator is None else CalibratedTrialClassifier
        return kind(trial, X, flat, self.labels.coding)

    def _score_trial(self, trial: Trial) -> float:
        y = self._select_rows(self.y, trial.rows)
        if self.per_target and not self.is_flat:
            y = _safe_indexing(y, trial.targets.start, axis=1)
        flat = trial.predictions.shape[1] == 1 and (self.is_flat or self.per_target)
        X = trial.predictions[:, 0] if flat else trial.predictions
        if self.X is not None and not self.sklearn_loo:
            X = self._get_held_out_X(trial)
        model = self._create_model(trial, None if self.sklearn_loo else X, flat)
        try:
            score = self._call_scorer(model, X, y, trial.rows)
        except Exception as error:
            if self.sklearn_loo or isinstance(error, MemoryError | Warning):
                raise
            self.first_error = self.first_error or error
            return np.nan
        if getattr(score, "shape", None) in ((), (1,)):
            score = score.item()
        if not isinstance(score, Real):
            self.first_error = None
            raise ValueError(
                f"scoring must return a number, got {score} ({type(score)}) instead. "
                f"(scorer={self.scorer})"
            )
        return float(score)

    def _call_scorer(self, model: TrialModel, X: Any, y: Any, rows: Array) -> Any:
        params = {name: self._select_rows(value, rows) for name, value in self.params.items()}
        try:
            return self.scorer(model, X, y, **params)
        except TypeError as error:
            if not (self.may_drop_weights and "sample_weight" in str(error)):
                raise
        self.params, self.may_drop_weights = {}, False
        warnings.warn(
            f"The scorer {self.scorer!r} does not support sample_weight, so it scores the held-out "
            "rows unweighted.",
            stacklevel=2,
        )
        return self.scorer(model, X, y)
