"""What all the estimators share once fitted: the coefficients, and predicting with them."""

import copy
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import AutoRequestMixin

from ridgepath.data.convert import gathered, is_lazy
from ridgepath.data.project import by_rows, project, project_on_device
from ridgepath.estimators.checks import check_features
from ridgepath.estimators.disclosure import compute_prediction_center, factor_coefficients
from ridgepath.estimators.labels import Coding
from ridgepath.paths import Path
from ridgepath.runtime import memory, threads
from ridgepath.runtime.arrays import Array
from ridgepath.runtime.devices import (
    HOST,
    Device,
    device_of,
    is_foreign,
    is_in_host_memory,
    to_host,
)
from ridgepath.runtime.objects import FullCopyMixin, get_lock

EAGER_BYTES = 64 * memory.MB  # a larger coef_ is built only when it is asked for


@dataclass(frozen=True)
class _Predictor:
    """All that predicting needs, which is what a cluster's workers are sent."""

    path: Path | None
    calibration: Any
    """Maps the predictions of ``path``. ``coef`` and ``intercept`` include it already."""
    coef: Array
    intercept: Array
    centre: Array
    flat: bool
    finish: Callable[[Array], Array] | None

    def __getstate__(self) -> dict[str, Any]:
        """Workers get the path as it is: its sparse rows are far smaller than their directions."""
        return vars(self) | {"path": self.path and vars(self.path)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if state["path"] is not None:
            vars(self)["path"] = path = object.__new__(Path)
            path.__dict__ = state["path"]

    def __call__(self, X: Any) -> Any:
        if self.path is not None:
            decisions = _calibrate(self.calibration, self.path.chosen_predictions(X))
        else:
            device, given = device_of(X), (X, self.coef.T, self.centre, self.intercept)
            decisions = project(*given) if device is HOST else project_on_device(*given)
            if self.coef.dtype == np.float32 and X.dtype == device.xp.float32:
                decisions = device.xp.astype(decisions, X.dtype, copy=False)
        decisions = decisions[:, 0] if self.flat else decisions
        return decisions if self.finish is None else self.finish(to_host(decisions))


def _calibrate(calibration: Any, decisions: Array) -> Array:
    return decisions if calibration is None else calibration.map_decisions(decisions)


def _is_fitted_attribute(name: str) -> bool:
    return name.endswith("_") or name.startswith("_fitted")


class LinearModel(FullCopyMixin, AutoRequestMixin, BaseEstimator):
    """Writers hold the estimator's lock and replace its ``__dict__``, so readers need no lock."""

    _flat_coef: ClassVar[bool] = True
    _fitted_device: Device = HOST
    _fitted_calibration: Any = None

    @contextmanager
    def _fitting(self, X: Any = None) -> Iterator[None]:
        """Start afresh, and leave the earlier model whole if the fit fails or is interrupted.

        The coefficients end up in the same kind of array as ``X``.
        """
        device = device_of(X)
        pool = nullcontext() if device is HOST or is_in_host_memory(X) else threads.unpooled()
        with get_lock(self):
            before = self.__dict__
            self.__dict__ = self._get_unfitted_state()
            try:
                with pool:
                    yield
                self._move_to(device)
            except BaseException:
                self.__dict__ = before
                raise

    @contextmanager
    def _updating(self, X: Any = None, keep: Collection[str] | None = None) -> Iterator[Self]:
        """Yield a private copy to update, and on success publish its fitted state atomically.

        The copy starts with the fitted attributes in ``keep``, or with all of them. Concurrent
        updates of one estimator run one after another.
        """
        with get_lock(self):
            model, before = copy.copy(self), vars(self).copy()
            with model._fitting(X):
                model.__dict__.update(
                    (name, value) for name, value in before.items() if keep is None or name in keep
                )
                yield model
            fitted = {k: value for k, value in vars(model).items() if _is_fitted_attribute(k)}
            self.__dict__ = self._get_unfitted_state() | fitted

    def _get_unfitted_state(self) -> dict[str, Any]:
        state = vars(self).copy()
        return {name: value for name, value in state.items() if not _is_fitted_attribute(name)}

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds no path, from which training rows can be solved for."""
        state = dict(super().__getstate__())
        if state.get("path_") is not None:
            state |= {"path_": None, "_fitted_centre": self._with_state(state)._get_public_center()}
        if (path := state.pop("_fitted_path", None)) is not None and "coef_" not in state:
            state["_fitted_path"] = path = factor_coefficients(path)
            state["_fitted_centre"] = path.centre
        return state

    def _get_public_center(self) -> Array:
        """``_fitted_centre``, without the exact column means of a model from a version-1 file."""
        state = vars(self)
        center, path = self._fitted_centre, state.get("path_")
        if type(path) is Path and center is path.centre and "coef_" in state:
            coef = np.atleast_2d(to_host(self.coef_))
            if coef.shape == (len(path.stop.methods), len(center)):
                return compute_prediction_center(coef, path)
        return center

    def __dir__(self) -> list[str]:
        """Omits an unbuilt ``coef_``: scikit-learn's ``__dir__`` and HTML repr read every name."""
        names = (name for name in object.__dir__(self) if name != "coef_" or name in vars(self))
        return [name for name in names if hasattr(self, name)]

    def _move_to(self, device: Device) -> None:
        if device is not HOST:
            self._fitted_device, state = device, dict(vars(self))
            for name in ("coef_", "intercept_"):
                if isinstance(state.get(name), np.ndarray | np.generic):
                    setattr(self, name, device.put(state[name]))
            if state.get("path_") is not None:
                state["path_"].device = device

    def _settled(self) -> Self:
        """A view of the current model that updates leave alone, with any deferred work done."""
        return self._with_state(self.__dict__)

    def _store(self, path: Path, flat: bool, fit_intercept: bool) -> None:
        """Keep the path's chosen models. ``flat`` drops the axis of a single target."""
        self._fitted_centre, self._fitted_flat = path.centre, flat
        # Saving a model that predicts from sparse training rows takes as much memory as coef_.
        limit = EAGER_BYTES * (8 if any(issparse(part.left) for part in path.segments) else 1)
        if len(path.stop.methods) * len(path.centre) * path.dtype.itemsize <= limit:
            self.coef_ = self._unfold(path)
            intercept = self._fitted_intercept.astype(path.dtype)
        else:
            self._fitted_path = path
            at_zero = path.chosen_predictions(np.zeros((1, len(path.centre))))
            intercept = _calibrate(self._fitted_calibration, at_zero)[0]
        self._show_intercept(intercept, fit_intercept)

    def _unfold(self, path: Path) -> Array:
        """Return ``coef_``, and keep the intercept that goes with its rounded entries."""
        coef, calibration = path.chosen_coef(), self._fitted_calibration
        self._fitted_centre = compute_prediction_center(coef, path)
        coef = coef if calibration is None else calibration.map_coefficients(coef)
        at_center = _calibrate(calibration, path.y_means[None])[0]
        self._fitted_intercept = at_center - np.einsum("ij,j->i", coef, path.centre)
        return coef[0] if self._fitted_flat and self._flat_coef else coef

    def _show_intercept(self, intercept: Array, fit_intercept: bool) -> None:
        """Set ``intercept_``. Until a user changes it, predictions use ``_fitted_intercept``."""
        self.intercept_: Any = intercept[0] if self._fitted_flat and self._flat_coef else intercept
        if not fit_intercept:
            self.intercept_ = 0.0
        self._fitted_shown = np.copy(self.intercept_)

    @cached_property
    def coef_(self) -> Any:
        """The coefficients. Where they are huge, they are built on first use."""
        model = self._with_state(self.__dict__)
        if "_fitted_path" not in vars(model):
            raise NotFittedError(f"This {type(self).__name__} has no coef_ until it is fitted.")
        return model._fitted_device.put(model._unfold(model._fitted_path))

    def __sklearn_is_fitted__(self) -> bool:
        state = vars(self)
        return "_fitted_centre" in state or "_fitted_stream" in state

    def _predictor(self, finish: Callable[[Array], Array] | None) -> _Predictor:
        path, coef, intercept = None, np.zeros((0, 0)), to_host(self.intercept_)
        unchanged = np.array_equal(intercept, self._fitted_shown)
        if "coef_" in vars(self) or not unchanged:
            coef = np.atleast_2d(to_host(self.coef_))
            # Rounding to float32 can cost the intercept more than the model's whole error.
            intercept = self._fitted_intercept if unchanged else intercept
        else:
            path = self._fitted_path
        center, flat = self._fitted_centre, self._fitted_flat
        return _Predictor(path, self._fitted_calibration, coef, intercept, center, flat, finish)

    def _decide(self, X: Any, finish: Callable[[], Callable[[Array], Array]] | None = None) -> Any:
        """The decision values, or what the function from ``finish`` makes of them."""
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        device, X = device_of(X), check_features(self, X, reset=False, lazy=True)
        predictor = self._settled()._predictor(None if finish is None else finish())
        if is_lazy(X):  # it may be computed after the model has changed
            predictor = replace(
                predictor, coef=predictor.coef.copy(), intercept=np.copy(predictor.intercept)
            )
        result = by_rows(predictor, X)
        if device is HOST or is_foreign(result) or result.dtype.kind not in "fiub":
            return result
        is_labels = finish is not None and result.ndim == 1
        return device.put(result) if not is_labels or self._can_hold_labels(device) else result

    def _can_hold_labels(self, device: Device) -> bool:
        """False if ``device`` would convert ``classes_`` to a type that is too narrow for them."""
        return True

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _scored(metric: Any, y: Any, predictions: Any, weights: Any) -> float:
    y, predictions = gathered(y, "y"), gathered(predictions, "the predictions")
    return float(metric(y, predictions, sample_weight=gathered(weights, "sample_weight")))


class LinearRegressor(MultiOutputMixin, RegressorMixin, LinearModel):
    def predict(self, X: Any) -> Any:
        """Predictions of shape (rows,) or (rows, targets), lazy for Dask and on a GPU's device."""
        return self._decide(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², averaged over the targets."""
        return _scored(r2_score, y, self.predict(X), sample_weight)


class LinearClassifier(ClassifierMixin, LinearModel):
    _flat_coef = False
    _fitted_coding: Coding

    @property
    def classes_(self) -> Array:
        return self._fitted_coding.classes

    def _can_hold_labels(self, device: Device) -> bool:
        classes = self.classes_
        return classes.dtype.kind not in "fiu" or np.array_equal(
            to_host(device.put(classes)), classes
        )

    def decision_function(self, X: Any) -> Any:
        """A value for each class, or with two classes one value that is positive for the second."""
        return self._decide(X)

    def predict(self, X: Any) -> Any:
        """Class labels, or for several labels a matrix of 0 and 1."""
        return self._decide(X, lambda: self._fitted_coding.decode)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows whose labels are all right."""
        return _scored(accuracy_score, y, self.predict(X), sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
