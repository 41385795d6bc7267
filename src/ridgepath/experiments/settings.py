"""What a caller may choose about an experiment."""

from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar
from zipfile import BadZipFile

import numpy as np

from ridgepath.runtime.arrays import Array
from ridgepath.theory import inputs

T = TypeVar("T")

_FEWEST_ROWS = 10


@dataclass(frozen=True)
class Settings:
    quick: bool = False
    seed: int = 0
    riboflavin: tuple[Array, Array] | None = None

    def size(self, full: T, quick: T) -> T:
        return quick if self.quick else full

    def rng(self) -> np.random.Generator:
        """A fresh generator, so that an experiment gives the same alone as among the others."""
        return np.random.default_rng(self.seed)


def load_riboflavin(path: Path) -> tuple[Array, Array]:
    try:
        with np.load(path) as arrays:
            X, y = arrays["X"], arrays["y"]
    except FileNotFoundError:
        raise ValueError(f"There is no file {path}.") from None
    except (BadZipFile, EOFError, IsADirectoryError, KeyError, TypeError, ValueError):
        raise ValueError(f"{path} must be an .npz file with the arrays X and y.") from None
    X = inputs.numbers(X, f"X in {path}")
    if X.ndim != 2 or len(X) < _FEWEST_ROWS or not X.size:
        raise ValueError(
            f"X in {path} must be a matrix of {_FEWEST_ROWS} rows or more; got shape {X.shape}."
        )
    inputs.require_all(np.isfinite(X), X, "X", f"finite in {path}")
    y = inputs.vector(y, f"y in {path}", len(X))
    if not (np.ptp(y) and np.ptp(X, axis=0).any()):
        raise ValueError(f"X and y in {path} must not be constant.")
    return X, y
