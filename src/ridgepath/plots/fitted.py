"""What the displays read from a fitted estimator."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.utils.validation import check_is_fitted

from ridgepath.data.convert import as_matrix
from ridgepath.estimators.checks import check_features
from ridgepath.estimators.linear import LinearModel
from ridgepath.filters import Filter
from ridgepath.paths import Path, Segment
from ridgepath.runtime.arrays import Array
from ridgepath.runtime.devices import to_host


class NothingToPlot(ValueError):
    """The fit did not produce what a display shows."""


def check_model(estimator: Any) -> None:
    if not isinstance(estimator, LinearModel):
        raise TypeError(
            f"Expected one of ridgepath's estimators; got {type(estimator).__name__}. Of a "
            "Pipeline pass the last step, and of a search its best_estimator_."
        )
    check_is_fitted(estimator)


def check_path_model(estimator: Any) -> None:
    check_model(estimator)
    if not hasattr(estimator, "cv_curves_"):
        raise NothingToPlot(
            f"{type(estimator).__name__} keeps only its best model. For curves and paths, fit "
            "PathRegressor or PathClassifier with method='ridge' and the same alphas."
        )


def path_of(estimator: Any) -> Path:
    check_path_model(estimator)
    if estimator.path_ is None:
        raise NothingToPlot(
            "model.path_ is None. save omits it unless keep_path=True, pickle always omits it, and "
            "a Lanczos fit on very many targets keeps none. Refit the model, or one of its targets."
        )
    return estimator.path_


def check_target(target: Any, count: int) -> int:
    if not isinstance(target, Integral) or not 0 <= int(target) < count:
        raise ValueError(f"target must be an index from 0 to {count - 1}; got {target!r}.")
    return int(target)


def check_names(names: Any, count: int, what: str) -> Sequence[Any]:
    if len(names) != count:
        raise ValueError(f"{what} has {len(names)} names, but the model needs {count}.")
    return list(names)


def check_rows(estimator: Any, X: Any) -> Any:
    """``X`` as a matrix of the model's columns, which need not have their names."""
    X = check_features(estimator, X, reset=False) if hasattr(X, "columns") else as_matrix(X)
    if X.shape[1] != estimator.n_features_in_:
        raise ValueError(
            f"X has {X.shape[1]} features, but the model was fitted on {estimator.n_features_in_}."
        )
    return X


def choice(estimator: Any, target: int) -> tuple[str, float]:
    """The method and the alpha of one target."""
    method, alpha = getattr(estimator, "method_", "sgd"), estimator.alpha_
    return (str(method[target]), float(alpha[target])) if np.ndim(alpha) else (method, alpha)


def scores_of(curve: Any, target: int | None) -> Array:
    """One target's scores, or with None their mean, if each target has its own."""
    scores = np.asarray(curve.scores, np.float64)
    if scores.ndim == 1:
        return scores
    return scores.mean(axis=1) if target is None else scores[:, target]


def held_out(estimator: Any) -> Any:
    check_model(estimator)
    if (predictions := getattr(estimator, "cv_predictions_", None)) is None:
        raise NothingToPlot(
            "This model kept no held-out predictions. Cross-validate PathRegressor or "
            "PathClassifier with store_predictions=True."
        )
    return predictions


def as_columns(values: Any) -> Array:
    array = values.toarray() if scipy.sparse.issparse(values) else np.asarray(to_host(values))
    if array.ndim not in (1, 2):
        raise ValueError(f"Expected a value or a row of values for each row; got {array.shape}.")
    return array[:, None] if array.ndim == 1 else array


def rows_held_out(predictions: Array) -> Array:
    rows = ~np.isnan(predictions)
    if not rows.any():
        raise NothingToPlot("No row has a held-out prediction.")
    return rows


@dataclass(frozen=True)
class Problem:
    """One target's part of a path. It spares computing with all the others."""

    segment: Segment
    loading: Array

    @classmethod
    def of(cls, path: Path, target: int) -> "Problem":
        part = next(part for part in path.segments if target < part.targets.stop)
        return cls(part, part.loadings[target - part.targets.start])

    def fits(self, method: Filter, alphas: Array) -> Array:
        """Of shape (alphas, values)."""
        return method.fit(self.segment.spectrum, self.loading[None], alphas)[:, 0]
