"""Decodes the JSON that ``values`` writes, in memory and time proportional to the file's size.

A few bytes can name a long range, a sparse matrix of any shape, or an array that is already in the
file. Each costs nothing until it is iterated or copied, so each is charged to a budget.
"""

import datetime
import json
import math
import re
import reprlib
from collections.abc import Callable
from itertools import accumulate
from typing import Any

import numpy as np

from ridgepath.runtime import memory
from ridgepath.runtime.arrays import Array
from ridgepath.saving.values import BIT_GENERATORS, SPARSE_FORMATS, SPLITTERS, TAG, NotSaved

_MAX_DEPTH = 64
# The budget is these bytes, plus this multiple of the file's size.
_BASE_BYTES, _MAX_EXPANSION = 8 * memory.MB, 16
# The optional closing quote keeps the search linear on an unterminated string.
_NOT_BRACKETS = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[^\[\]{}"]++')


def check_depth(text: str) -> None:
    """Refuse JSON whose nesting would take the parser's stack and memory."""
    steps = (1 if bracket in "[{" else -1 for bracket in _NOT_BRACKETS.sub("", text))
    if any(depth > _MAX_DEPTH for depth in accumulate(steps)):
        raise ValueError(f"the model's values are nested more than {_MAX_DEPTH} levels deep")


def parse_json(content: bytes) -> Any:
    text = content.decode()
    check_depth(text)
    return json.loads(text)


class Decoder:
    def __init__(self, read_array: Callable[[str], Array], file_size: int) -> None:
        self._read_array, self._file_size = read_array, file_size
        self._remaining_bytes = _BASE_BYTES + _MAX_EXPANSION * file_size

    def decode_record(self, record: Any) -> Any:
        """A list of splits is exempt from the budget, since only a fit ever reads it.

        It can hold ranges over all rows, and the same array many times.
        """
        match record:
            case {"parameters": {"cv": splits} as parameters}:
                parameters["cv"] = None
                result = self._decode(record)
                result["parameters"]["cv"] = self._decode(splits, is_exempt=True)
                return result
        return self._decode(record)

    def _charge(self, byte_count: int) -> None:
        self._remaining_bytes -= byte_count
        if self._remaining_bytes < 0:
            raise ValueError(
                f"its ranges and repeated arrays expand to over {_MAX_EXPANSION} times its size"
            )

    def _check_shape(self, shape: Any) -> tuple[int, ...]:
        """For the shapes that the entries do not bound: those of sparse and of empty arrays."""
        if not all(type(n) is int and 0 <= n <= self._file_size for n in _require(shape, list)):
            raise ValueError(f"it claims the shape {reprlib.repr(shape)}, which exceeds its size")
        return tuple(shape)

    def _decode(self, item: Any, is_exempt: bool = False) -> Any:
        if type(item) is list:
            return [self._decode(each, is_exempt) for each in item]
        if type(item) is not dict:
            return item
        if TAG not in item:
            return {key: self._decode(value) for key, value in item.items()}
        tag = item.pop(TAG)
        parts = {k: self._decode(value, is_exempt and tag == "tuple") for k, value in item.items()}
        if tag == "array":
            array = self._read_array(_require(parts["member"], str))
            self._charge(0 if is_exempt else array.nbytes)
            return array
        if tag == "range":
            result = range(*(_require(parts[name], int) for name in ("start", "stop", "step")))
            self._charge(0 if is_exempt else 8 * len(result))
            return result
        if tag not in _DECODERS:
            raise ValueError(f"it holds a value of the unknown kind {tag!r}")
        if "shape" in parts:
            parts["shape"] = self._check_shape(parts["shape"])
        if tag == "objects" and not parts["items"]:
            self._charge(8 * math.prod(filter(None, parts["shape"][:_MAX_DEPTH])))
        return _DECODERS[tag](**parts)


def _require(value: Any, kind: Any) -> Any:
    if not isinstance(value, kind):
        raise ValueError(f"it holds a {type(value).__name__} in place of a {kind.__name__}")
    return value


def _decode_dict(keys: Any, values: Any) -> dict[Any, Any]:
    # Integers and tuples with equal hashes would take quadratic time to insert.
    if len(_require(keys, list)) > 2 * len({hash(key) for key in keys}) + 8:
        raise ValueError("most keys of a dictionary have equal hashes")
    return dict(zip(keys, _require(values, list), strict=True))


def _decode_objects(shape: tuple[int, ...], items: Any) -> Array:
    return np.fromiter(_require(items, list), object, len(items)).reshape(shape)


def _decode_scalar(type: str | None, value: Any) -> Any:
    if type is None:
        return _require(value, np.ndarray).reshape(())[()]
    if np.dtype(_require(type, str)).kind not in "biuf" or not isinstance(value, int | float):
        raise ValueError(f"it holds an invalid number of the type {type!r}")
    return np.array(value, type)[()]


def _decode_sparse(format: str, shape: Any, data: Any, indices: Any, indptr: Any) -> Any:
    arrays = tuple(_require(part, np.ndarray) for part in (data, indices, indptr))
    matrix = SPARSE_FORMATS[format](arrays, shape=shape)
    # Products trust the indices, and SciPy's own check passes over a matrix with no entries.
    matrix.check_format(full_check=True)
    if (np.diff(matrix.indptr) < 0).any():
        raise ValueError("a sparse matrix has pointers that go backwards")
    return matrix


def _decode_bit_generator(state: dict[str, Any]) -> Any:
    # NumPy would read from any position that it is given.
    if not 0 <= state["state"].get("pos", 0) <= len(state["state"].get("key", ())) <= 624:
        raise ValueError("a random generator's position lies outside its state")
    generator = BIT_GENERATORS[state["bit_generator"]]()
    generator.state = state
    return generator


def _decode_random_state(state: dict[str, Any]) -> np.random.RandomState:
    random = np.random.RandomState(_decode_bit_generator(state))
    random.set_state(state)
    return random


_DECODERS: dict[str, Callable[..., Any]] = {
    "Generator": lambda state: np.random.Generator(_decode_bit_generator(state)),
    "RandomState": _decode_random_state,
    "date": lambda value: datetime.date.fromisoformat(value),
    "datetime": lambda value: datetime.datetime.fromisoformat(value),
    "dict": _decode_dict,
    "float": lambda value: float(_require(value, str)),
    "not saved": lambda parameter, was: NotSaved(_require(parameter, str), _require(was, str)),
    "objects": _decode_objects,
    "scalar": _decode_scalar,
    "sparse": _decode_sparse,
    "splitter": lambda name, arguments: SPLITTERS[name](**arguments),
    "tuple": lambda items: tuple(_require(items, list)),
}
