"""Checked access to the parts of a model's record."""

import math
import reprlib
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any, NoReturn

import numpy as np
import scipy.sparse

Record = dict[str, Any]
Shape = tuple[int | None, ...]
"""None stands for any length."""


class Fields:
    """A JSON object. Each method returns one field, or raises a ``ValueError`` that names it."""

    def __init__(self, record: Any, version: int, prefix: str = "") -> None:
        if not isinstance(record, dict):
            raise ValueError(f"{prefix.rstrip('.') or 'the model'} should be a JSON object")
        self.record, self.prefix = record, prefix
        self.version = version
        """The format version of the file."""

    def __getitem__(self, name: str) -> Any:
        if name not in self.record:
            raise ValueError(f"{self.prefix}{name} is missing")
        return self.record[name]

    def has(self, name: str) -> bool:
        return self[name] is not None

    def refuse(self, name: str, expected: str) -> NoReturn:
        value = self[name]
        found = f"{reprlib.repr(value):.60}"
        if getattr(value, "ndim", 0):
            found = f"{value.dtype} of shape {value.shape}"
        raise ValueError(f"{self.prefix}{name} should be {expected}, but is {found}")

    def typed(self, name: str, kind: Any, expected: str) -> Any:
        if not isinstance(self[name], kind):
            self.refuse(name, expected)
        return self[name]

    def child(self, name: str) -> "Fields":
        return Fields(self[name], self.version, f"{self.prefix}{name}.")

    def children(self, name: str, least: int = 1) -> list["Fields"]:
        items = self.typed(name, list, "a list")
        if len(items) < least:
            self.refuse(name, f"a list of {least} or more")
        return [
            Fields(item, self.version, f"{self.prefix}{name}[{index}].")
            for index, item in enumerate(items)
        ]

    def flag(self, name: str) -> bool:
        return self.typed(name, bool, "true or false")

    def option(self, name: str, options: Collection[str]) -> str:
        if not isinstance(self[name], str) or self[name] not in options:
            self.refuse(name, f"one of {', '.join(options)}")
        return self[name]

    def number(self, name: str, least: float = 0.0) -> float:
        if not self.typed(name, Real, "a number") >= least:
            self.refuse(name, f"{least} or more")
        return float(self[name])

    def integer(self, name: str, least: int = 0, most: int = 2**62) -> int:
        if not least <= self.typed(name, Integral, "an integer") <= most:
            self.refuse(name, f"from {least} to {most}")
        return int(self[name])

    def array(self, name: str, *shapes: Shape, kinds: str = "f", sparse: bool = False) -> Any:
        """An array of one of ``shapes``. With the shape ``()``, a bare number or text will do."""
        value = self[name]
        array = np.asarray(value) if np.isscalar(value) else value
        if not (
            (isinstance(array, np.ndarray) or (sparse and scipy.sparse.issparse(array)))
            and array.dtype.kind in kinds
            and any(_fits(array.shape, shape) for shape in shapes)
        ):
            described = " or ".join(str(shape).replace("None", "any") for shape in shapes)
            self.refuse(name, f"an array of kind {kinds!r} and shape {described}")
        return value

    def optional(self, name: str, *shapes: Shape, kinds: str = "f") -> Any:
        return self.array(name, *shapes, kinds=kinds) if self.has(name) else None

    def doubles(self, name: str, *shape: int | None) -> Any:
        """An array for compiled code, which checks neither types nor bounds."""
        return self.array(name, shape).astype(np.float64, copy=False)

    def positive(self, name: str) -> float:
        return self.number(name, math.ulp(0.0))


def _fits(shape: tuple[int, ...], expected: Shape) -> bool:
    return len(shape) == len(expected) and all(b in (a, None) for a, b in zip(shape, expected))
