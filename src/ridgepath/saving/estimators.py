"""The record of a fitted estimator: its parameters, its predictor, and what tuning found."""

import copy
from typing import Any

import numpy as np
import sklearn
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from ridgepath.estimators.classifier import PathClassifier
from ridgepath.estimators.disclosure import factor_coefficients
from ridgepath.estimators.labels import Coding
from ridgepath.estimators.linear import LinearClassifier
from ridgepath.estimators.path_model import Curve, PathModel
from ridgepath.estimators.regressor import PathRegressor
from ridgepath.estimators.ridge_cv import RidgeClassifierCV, RidgeCV
from ridgepath.estimators.stochastic import StochasticRegressor
from ridgepath.estimators.stream_disclosure import find_disclosure
from ridgepath.runtime.devices import to_host
from ridgepath.saving import calibration, paths, stochastic, sums, values
from ridgepath.saving.fields import Fields, Record
from ridgepath.saving.options import SaveOptions

_KINDS: dict[str, Any] = {
    kind.__name__: kind
    for kind in (PathRegressor, PathClassifier, RidgeCV, RidgeClassifierCV, StochasticRegressor)
}
_ROUTED = ("fit", "partial_fit", "score")


def to_record(model: Any, options: SaveOptions) -> Record:
    _check_savable(model)
    try:
        model = model._settled()
    except ValueError:  # a stream can have too few rows to be tuned yet
        if options.keep_stream is False:
            raise
        model = copy.copy(model)
    parameters, unsolved = model.get_params(deep=False), vars(model).get("_fitted_unsolved")
    record = {
        "estimator": type(model).__name__,
        "parameters": values.kept(parameters),
        "requests": _requests(model, type(model)(**parameters)),
        "feature_names": getattr(model, "feature_names_in_", None),
        "sums": None,
        "unsolved": unsolved and values.kept(unsolved),
    }
    if isinstance(model, PathRegressor) and "_fitted_stream" in vars(model):
        stream = model._fitted_stream.settled()
        disclosure = find_disclosure(stream) if options.keep_stream is None else None
        if options.should_keep_stream(disclosure):
            record["sums"] = sums.to_record(stream, model.n_features_in_, bool(options.keep_stream))
    if not unsolved:
        record |= _fit_to_record(model)
        solver = stochastic.to_record if isinstance(model, StochasticRegressor) else _path_to_record
        record |= solver(model, options)
    return record


def from_record(fields: Fields) -> Any:
    model = _KINDS[fields.option("estimator", _KINDS)](**fields.child("parameters").record)
    _restore_requests(model, fields.child("requests"))
    streams = isinstance(model, PathRegressor) and fields.has("sums")
    if streams:
        model._fitted_stream = sums.from_record(fields.child("sums"))
    p = model.n_features_in_ = (
        fields.child("sums").integer("features") if streams else len(fields.doubles("centre", None))
    )
    if fields.has("feature_names"):
        model.feature_names_in_ = fields.array("feature_names", (p,), kinds="OU")
    if streams and fields.has("unsolved"):
        model._fitted_unsolved = PathRegressor(**fields.child("unsolved").record).get_params(False)
    else:
        _restore_fit(model, fields)
    return model


def _fit_to_record(model: Any) -> Record:
    state = vars(model)
    count = len(model._fitted_intercept if "coef_" in state else model._fitted_path.stop.methods)
    return {
        "targets": count,
        "flat": bool(model._fitted_flat),
        "centre": model._get_public_center(),
        **_predictor_to_record(model),
        "results": {name: state[f"{name}_"] for name in _results(count) if f"{name}_" in state},
        "curves": _curves_to_record(model),
        "labels": _labels_to_record(model) if isinstance(model, LinearClassifier) else None,
    }


def _restore_fit(model: Any, fields: Fields) -> None:
    count = fields.integer("targets", 1)
    model._fitted_centre = fields.doubles("centre", model.n_features_in_)
    model._fitted_flat = fields.flag("flat")
    _restore_predictor(model, fields, count)
    results = fields.child("results")
    for name, (kinds, *shapes) in _results(count).items():
        if name in results.record or name in ("alpha", "best_score"):
            setattr(model, f"{name}_", results.optional(name, *shapes, kinds=kinds))
    if fields.has("curves"):
        curves = fields.child("curves")
        model.cv_curves_ = {name: _curve(curves.child(name), count) for name in curves.record}
    if isinstance(model, LinearClassifier):
        _restore_labels(model, fields.child("labels"), count)
    if isinstance(model, StochasticRegressor):
        stochastic.restore_run(model, fields, count)
    else:
        _restore_path(model, fields, count)
    if getattr(model, "path_", None) is not None and fields.has("feature_names"):
        model.path_.feature_names = list(model.feature_names_in_)


def _check_savable(model: Any) -> None:
    name = type(model).__name__
    if type(model) not in _KINDS.values():
        name = f"{type(model).__module__.partition('.')[0]}.{name}".removeprefix("builtins.")
        advice = "For anything else, such as a Pipeline, use pickle or joblib."
        if isinstance(model, tuple(_KINDS.values())):
            advice = "A subclass has code of its own, which a model file cannot hold: use pickle."
        raise TypeError(f"save takes ridgepath's {', '.join(_KINDS)}; got a {name}. {advice}")
    if not model.__sklearn_is_fitted__():
        raise NotFittedError(f"This {name} is not fitted yet. Call fit before save.")


def _results(count: int) -> dict[str, tuple[Any, ...]]:
    """The fitted attributes that are saved as they are, with their kinds and possible shapes."""
    return {
        "alpha": ("fiu", (), (1,), (count,)),
        "best_score": ("f", (), (1,), (count,)),
        "method": ("U", (), (count,)),
        "engine": ("U", ()),
        "n_iter": ("iu", ()),
        "cv_scores": ("f", (None,), (None, count)),
        "cv_predictions": ("f", (None,), (None, count)),
        "cv_results": ("f", (None, None), (None, count, None)),
        "step_size": ("f", ()),
        "standardize": ("b", ()),
    }


def _requests(model: Any, fresh: Any) -> Record:
    """The requests for metadata that the user has changed."""
    given, default = (BaseEstimator.get_metadata_routing(each) for each in (model, fresh))
    changes = {
        method: {
            name: alias
            for name, alias in getattr(given, method).requests.items()
            if alias != getattr(default, method).requests.get(name)
        }
        for method in _ROUTED
    }
    return {method: requests for method, requests in changes.items() if requests}


def _restore_requests(model: Any, fields: Fields) -> None:
    for method in _ROUTED:
        if method in fields.record:
            with sklearn.config_context(enable_metadata_routing=True):
                getattr(model, f"set_{method}_request")(**fields.child(method).record)


def _predictor_to_record(model: Any) -> Record:
    intercept: Any = to_host(model.intercept_)
    intercept = intercept if np.isscalar(intercept) else np.asarray(intercept)[()]
    if "coef_" not in vars(model):  # it is huge, and the path predicts without it
        return {"coef": None, "intercept": intercept, "precise_intercept": None}
    unchanged = np.array_equal(intercept, model._fitted_shown)
    return {
        "coef": np.asarray(to_host(model.coef_)),
        "intercept": intercept,
        "precise_intercept": model._fitted_intercept if unchanged else None,
    }


def _restore_predictor(model: Any, fields: Fields, count: int) -> None:
    if fields.has("coef"):
        p = model.n_features_in_
        model.coef_ = fields.array("coef", (p,), (None, p), kinds="fiu")
    rows = len(np.atleast_2d(model.coef_)) if fields.has("coef") else count
    model.intercept_ = fields.array("intercept", (), (1,), (rows,), kinds="fiu")
    precise = fields.optional("precise_intercept", (rows,))
    if precise is not None and rows != count:
        fields.refuse("coef", f"for {count} targets")
    edited = fields.has("coef") and precise is None
    model._fitted_shown = np.array(np.nan) if edited else np.copy(model.intercept_)
    model._fitted_intercept = np.broadcast_to(np.nan, count) if precise is None else precise


def _curves_to_record(model: Any) -> Record | None:
    if not hasattr(model, "cv_curves_"):
        return None
    return {
        name: {"alphas": curve.alphas, "scores": curve.scores}
        for name, curve in model.cv_curves_.items()
    }


def _curve(fields: Fields, count: int) -> Curve:
    alphas = fields.array("alphas", (None,))
    return Curve(alphas, fields.array("scores", (len(alphas),), (len(alphas), count)))


def _labels_to_record(model: Any) -> Record:
    coding = model._fitted_coding
    return {
        "classes": coding.classes,
        "multilabel": coding.multilabel,
        "calibration": calibration.to_record(model),
    }


def _restore_labels(model: Any, fields: Fields, count: int) -> None:
    multilabel = fields.flag("multilabel")
    classes = fields.array("classes", (count,), (max(count, 2),), kinds=values.ARRAY_KINDS + "O")
    model._fitted_coding = Coding(classes, multilabel)
    calibration.restore_calibration(model, fields, count)


def _path_to_record(model: Any, options: SaveOptions) -> Record:
    path = getattr(model, "path_", None) if options.keep_path else None
    if path is not None:
        return {"path": paths.to_record(path, options) | {"shown": True}}
    if "coef_" in vars(model):
        return {"path": None}
    path = model._fitted_path if options.keep_rows else factor_coefficients(model._fitted_path)
    return {"centre": path.centre, "path": paths.to_record(path, options) | {"shown": False}}


def _restore_path(model: Any, fields: Fields, count: int) -> None:
    if isinstance(model, PathModel):
        model.path_ = None
    if fields.has("path") or not fields.has("coef"):
        path = paths.from_record(fields.child("path"), model._fitted_centre, count)
        if fields.child("path").flag("shown"):
            model.path_ = path
        if not fields.has("coef"):
            model._fitted_path = path
