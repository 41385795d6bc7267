"""Checks of parameters and inputs, with errors that say what arrived and what was expected."""

import sys
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.base import BaseEstimator
from sklearn.utils import check_array, check_scalar
from sklearn.utils.validation import validate_data

from ridgepath.data.convert import (
    as_matrix,
    gathered,
    get_column_names,
    is_lazy,
    is_plain,
    is_plain_sparse,
)
from ridgepath.data.dataset import check_finite, store
from ridgepath.data.strips import BadEntry
from ridgepath.filters import FILTERS, Filter, GradientDescent
from ridgepath.runtime.arrays import Array

ENGINES = ("auto", "exact", "krylov")


def check_option(value: Any, name: str, options: Collection[Any]) -> Any:
    if not (value is None or isinstance(value, str)) or value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}; got {value!r}.")
    return value


def check_flag(value: Any, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False; got {value!r}.")
    return bool(value)


def check_number(value: Any, name: str, *, positive: bool = False) -> float:
    valid = isinstance(value, Real) and np.isfinite(float(value))
    if not valid or value < 0 or (positive and value == 0):
        bound = "above 0" if positive else "of 0 or more"
        raise ValueError(f"{name} must be a finite number {bound}; got {value!r}.")
    return float(value)


def check_count(value: Any, name: str) -> int | None:
    if value is not None and not (isinstance(value, Integral) and int(value) >= 1):
        raise ValueError(f"{name} must be None or an integer of 1 or more; got {value!r}.")
    return None if value is None else int(value)


def check_methods(method: Any) -> list[str]:
    if isinstance(method, str):
        check_option(method, "method", ["auto", *FILTERS])
        return ["ridge", "gf"] if method == "auto" else [method]
    if not isinstance(method, list | tuple | np.ndarray) or not len(method):
        raise ValueError(f"method must be a name or a list of names; got {method!r}.")
    return list(
        dict.fromkeys(check_option(name, "Each method in a list", FILTERS) for name in method)
    )


def make_filter(method: Any, penalty: Any = 0.0, step_size: Any = None) -> Filter:
    kind = FILTERS[check_option(method, "method", FILTERS)]
    penalty = check_number(penalty, "penalty")
    if step_size is None:
        return kind(penalty)
    if kind is not GradientDescent:
        raise ValueError(f"step_size is for the method 'gd', not {method!r}.")
    return GradientDescent(penalty, check_number(step_size, "step_size", positive=True))


def check_alphas(alphas: Any) -> Array:
    given = gathered(alphas, "alphas")
    try:
        values = np.array(given, dtype=np.float64, ndmin=1)
    except (TypeError, ValueError):
        values = None
    if values is None or isinstance(given, str):
        raise ValueError(f"alphas must be a number or a list of numbers; got {alphas!r}.")
    if values.ndim == 1 and np.asarray(given).dtype.kind in "SU":  # NumPy parsed some strings
        for index, alpha in enumerate(given):
            check_scalar(alpha, f"alphas[{index}]", Real)
    if values.ndim > 1 or not len(values):
        raise ValueError(
            f"alphas must be a number or a flat list of them; got shape {values.shape}."
        )
    if not np.isfinite(values).all():
        index = int(np.isfinite(values).argmin())
        raise ValueError(f"alphas must be finite and >= 0; alphas[{index}] is {values[index]}.")
    if (values < 0).any():
        index = int((values < 0).argmax())
        raise ValueError(
            f"alphas[{index}] == {values[index]:g}, must be > 0.0, or 0 for the least-squares "
            "limit."
        )
    return values


def check_cv(cv: Any) -> None:
    if isinstance(cv, str) and cv != "loo":
        raise ValueError(
            "cv must be None, 'loo', a number of folds, a splitter or a list of splits; "
            f"got {cv!r}."
        )


def check_features(estimator: BaseEstimator, X: Any, *, reset: bool, lazy: bool = False) -> Any:
    """``as_matrix``, recording or checking the number and the names of the columns."""
    fitted_names = getattr(estimator, "feature_names_in_", None)
    if (is_plain(X, (2,)) or is_plain_sparse(X)) and fitted_names is None:
        if reset:
            estimator.n_features_in_ = X.shape[1]
        if X.shape[1] == estimator.n_features_in_:
            return as_matrix(X)
    if isinstance(X, getattr(sys.modules.get("pyarrow"), "RecordBatch", ())):
        X = sys.modules["pyarrow"].table(X)  # scikit-learn sees the column names only of a table
    names = get_column_names(X) or []
    if (
        not reset
        and fitted_names is not None
        and names != [*fitted_names]
        and {*names} == {*fitted_names}
    ):
        moved = [
            f"{new!r} in place of {old!r}" for new, old in zip(names, fitted_names) if new != old
        ]
        raise ValueError(
            "The feature names should match those that were passed during fit.\nFeature names must "
            f"be in the same order as they were in fit.\nX has {', '.join(moved[:5])}"
            f"{', ...' if len(moved) > 5 else '.'}"
        )
    if names and not is_lazy(X):  # wrong columns are reported before a failure to convert them
        validate_data(estimator, X, reset=reset, skip_check_array=True)
        return as_matrix(X)
    matrix = as_matrix(X, lazy)
    header: Any = np.broadcast_to(0.0, (1, matrix.shape[1]))
    if names:
        import pandas  # a Dask data frame is made of these

        header = pandas.DataFrame(header, columns=X.columns)
    validate_data(estimator, header, reset=reset, skip_check_array=True)
    return matrix


def check_targets(y: Any, n_samples: int) -> Array:
    """``y`` as a finite numeric array of one or two dimensions."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    y = gathered(y, "y")
    if not is_plain(y, (1, 2)):
        y = y.toarray() if scipy.sparse.issparse(y) else y
        y = check_array(y, ensure_2d=False, ensure_all_finite=False, input_name="y")
        y = y.astype(np.float64) if y.dtype.kind not in "fiub" else y
    check_length(y, "y", n_samples)
    with np.errstate(over="ignore", invalid="ignore"):
        suspect = y.dtype.kind == "f" and not np.isfinite(y.sum())
    if suspect:
        check_finite(store(y.reshape(n_samples, -1), None), "y")
    return y


def check_length(values: Any, name: str, n_samples: int) -> None:
    if values.shape[0] != n_samples:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: X has {n_samples} rows, "
            f"but {name} has {values.shape[0]}."
        )


def check_weights(sample_weight: Any, n_samples: int) -> Array | None:
    weights = check_some_weights(sample_weight, n_samples)
    if weights is not None and not weights.any():
        raise ValueError("Every sample weight is zero; at least one weight must be non-zero.")
    return weights


def check_some_weights(sample_weight: Any, n_samples: int) -> Array | None:
    """The weights of a part of the rows, which may all be zero."""
    if sample_weight is None:
        return None
    weights = np.array(gathered(sample_weight, "sample_weight"), dtype=np.float64)
    if weights.ndim == 0:
        weights = np.full(n_samples, weights)
    if weights.ndim != 1:
        raise ValueError(f"sample_weight must have one dimension; got shape {weights.shape}.")
    check_length(weights, "sample_weight", n_samples)
    valid = np.isfinite(weights) & (weights >= 0)
    if not valid.all():
        at = int(valid.argmin())
        problem = f"sample_weight must be finite and not negative, but is {weights[at]}"
        raise BadEntry(problem + " at row {row}.", at, 0)
    return weights


def check_noise(noise_std: Any, n_targets: int) -> Array:
    """A variance for each target."""
    values = [check_number(v, "noise_std", positive=True) for v in np.ravel(noise_std).tolist()]
    if len(values) not in (1, n_targets):
        raise ValueError(f"noise_std has {len(values)} values, but y has {n_targets} targets.")
    return np.broadcast_to(np.square(values), n_targets)


def check_groups(groups: Any, n_samples: int) -> Array | None:
    if groups is None:
        return None
    groups = gathered(groups, "groups")
    if (labels := np.asarray(groups)).dtype == object and labels.ndim == 1:
        missing = type(None), type(getattr(sys.modules.get("pandas"), "NA", None))
        if not set(map(type, labels)).isdisjoint(missing):
            row = next(row for row, label in enumerate(labels) if isinstance(label, missing))
            raise ValueError(f"groups has a missing value at row {row} (counting from 0).")
    groups = check_array(groups, ensure_2d=False, dtype=None, input_name="groups")
    if groups.ndim != 1:
        raise ValueError(f"groups must have one dimension; got shape {groups.shape}.")
    check_length(groups, "groups", n_samples)
    return groups
