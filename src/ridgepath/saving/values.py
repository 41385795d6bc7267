"""Encodes Python values as JSON. What JSON lacks becomes an object whose ``"$"`` names its kind."""

import datetime
import inspect
import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, NoReturn

import numpy as np
import scipy.sparse
from sklearn import model_selection

from ridgepath.runtime.devices import to_host

TAG = "$"
ARRAY_KINDS = "biufUSMm"

# A file can name these classes, and no others.
SPLITTERS = {
    kind.__name__: kind
    for kind in (
        model_selection.GroupKFold,
        model_selection.GroupShuffleSplit,
        model_selection.KFold,
        model_selection.LeaveOneGroupOut,
        model_selection.LeaveOneOut,
        model_selection.LeavePGroupsOut,
        model_selection.LeavePOut,
        model_selection.PredefinedSplit,
        model_selection.RepeatedKFold,
        model_selection.RepeatedStratifiedKFold,
        model_selection.ShuffleSplit,
        model_selection.StratifiedGroupKFold,
        model_selection.StratifiedKFold,
        model_selection.StratifiedShuffleSplit,
        model_selection.TimeSeriesSplit,
    )
}
BIT_GENERATORS: dict[str, Any] = {
    kind.__name__: kind
    for kind in (np.random.MT19937, np.random.PCG64, np.random.PCG64DXSM, np.random.SFC64)
}
SPARSE_FORMATS = {
    "bsr": scipy.sparse.bsr_array,
    "csc": scipy.sparse.csc_array,
    "csr": scipy.sparse.csr_array,
}


@dataclass(frozen=True, repr=False)
class NotSaved:
    """Stands for a parameter that was not data, and stops any fit that would use it."""

    parameter: str
    was: str

    def __repr__(self) -> str:
        return f"<{self.was!r}, which was not saved: set {self.parameter} again>"

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise ValueError(
            f"This model was saved without its {self.parameter}, {self.was!r}, because a model "
            f"file holds no code. To fit it again, first call set_params({self.parameter}=...)."
        )

    split = get_n_splits = __call__


class NotDataError(TypeError):
    """A value has no form in a model file."""


def kept(parameters: dict[str, Any]) -> dict[str, Any]:
    """With a marker for each value that cannot be saved. It has no repr, which can show data."""
    result = dict(parameters)
    for name, value in parameters.items():
        try:
            encode(value)
        except NotDataError:
            result[name] = NotSaved(name, getattr(value, "__name__", type(value).__name__))
    return result


def encode(value: Any) -> Any:
    """``value`` as JSON, but for plain arrays, which are left in place."""
    if value is None or type(value) in (str, bool, int):
        return value
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, np.generic):
        readable = value.dtype.kind in "biuf" and value.itemsize <= 8
        item = value.item() if readable else np.asarray(value)
        return _tagged("scalar", type=value.dtype.name if readable else None, value=item)
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, Real):
        number = float(value)
        return number if math.isfinite(number) else _tagged("float", value=str(number))
    if isinstance(value, list):
        return [item if type(item) is str else encode(item) for item in value]
    if isinstance(value, tuple):
        return _tagged("tuple", items=list(value))
    if isinstance(value, Mapping):
        if all(type(key) is str and key != TAG for key in value):
            return {key: encode(item) for key, item in value.items()}
        return _tagged("dict", keys=list(value), values=list(value.values()))
    if hasattr(value, "__array__") and not isinstance(value, type):
        return _encode_array(np.asarray(to_host(value)))
    return _encode_object(value)


def _encode_array(array: Any) -> Any:
    if array.dtype.kind in "OT":
        return _tagged("objects", shape=list(array.shape), items=array.ravel().tolist())
    if array.dtype.kind not in ARRAY_KINDS:
        raise NotDataError(f"An array of type {array.dtype} cannot be saved.")
    return array


def _encode_object(value: Any) -> Any:
    kind = type(value)
    if scipy.sparse.issparse(value):
        value = value if value.format in SPARSE_FORMATS else value.tocsr()
        parts = {name: getattr(value, name) for name in ("format", "data", "indices", "indptr")}
        return _tagged("sparse", shape=list(value.shape), **parts)
    if kind is range:
        return _tagged("range", start=value.start, stop=value.stop, step=value.step)
    if kind in (datetime.date, datetime.datetime):
        return _tagged(kind.__name__, value=value.isoformat())
    if kind is NotSaved:
        return _tagged("not saved", parameter=value.parameter, was=value.was)
    if kind in SPLITTERS.values():
        given = getattr(value, "cvargs", {}) | vars(value)  # where repeated folds keep n_splits
        arguments = {name: given[name] for name in inspect.signature(kind).parameters}
        return _tagged("splitter", name=kind.__name__, arguments=arguments)
    if kind in (np.random.RandomState, np.random.Generator):
        legacy = kind is np.random.RandomState
        state = value.get_state(legacy=False) if legacy else value.bit_generator.state
        if state["bit_generator"] in BIT_GENERATORS:
            return _tagged(kind.__name__, state=state)
    raise NotDataError(f"A {kind.__name__} is not data, and cannot be saved.")


def _tagged(tag: str, /, **parts: Any) -> dict[str, Any]:
    return {TAG: tag} | {name: encode(part) for name, part in parts.items()}
