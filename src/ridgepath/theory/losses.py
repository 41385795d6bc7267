"""Quadratic losses, as functions of a filter's fit."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ridgepath.runtime.arrays import Array


def squared(vectors: Array) -> Array:
    """Squared lengths along the last axis."""
    return np.einsum("...j,...j->...", vectors, vectors)


@dataclass(frozen=True)
class Loss:
    """``|embed(fit) - target|^2 + floor`` for a linear ``embed``.

    Subtracting before squaring keeps a small risk accurate next to a large signal.
    ``noise_weights`` are the squared lengths of the embedded unit vectors.
    """

    embed: Callable[[Array], Array]
    target: Array
    noise_weights: Array
    floor: float = 0.0

    def errors(self, fits: Array) -> Array:
        return self.embed(fits) - self.target

    def __call__(self, fits: Array) -> Array:
        return squared(self.errors(fits)) + self.floor
