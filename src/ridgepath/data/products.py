"""Products of a stored matrix with a few vectors: the passes that Lanczos makes over the data.

Vectors are the rows of an array, called lanes. A ``Products`` may stand for its matrix less any
fixed row, since its callers centre the results anyway.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from ridgepath.runtime import memory, threads
from ridgepath.runtime.arrays import Array, batches


class Products(ABC):
    shape: tuple[int, int]
    dtype: np.dtype = np.dtype(np.float64)
    """The precision of the arithmetic. Results are float64."""
    excess: Array | None = None
    """The fixed row by which its matrix exceeds that of its storage."""
    gives_images = True
    """False if the images are too long to be worth fetching. ``sandwich`` then returns none."""

    @abstractmethod
    def forward(self, V: Array) -> Array:
        """``V @ M.T``"""

    @abstractmethod
    def backward(self, U: Array) -> Array:
        """``U @ M``"""

    def sandwich(self, V: Array, offsets: Array, masks: Array | None) -> tuple[Array, Array]:
        """``images = V @ M.T + offsets``, and ``(masks * images) @ M``.

        Each of the masks covers an equal run of lanes. None is all ones.
        """
        images = self.forward(V)
        if offsets.any():
            images = images + offsets[:, None]
        if masks is None:
            return images, self.backward(images)
        masked = images.reshape(len(masks), -1, self.shape[0]) * masks[:, None, :]
        return images, self.backward(masked.reshape(images.shape))

    def square(self, V: Array, mask: Array | None) -> Array:
        """``(mask * (V @ M.T)) @ M``"""
        return self.sandwich(V, np.zeros(len(V)), None if mask is None else mask[None, :])[1]

    @cached_property
    def T(self) -> "Products":
        return _Transposed(self)


class _Transposed(Products):
    def __init__(self, inner: Products) -> None:
        self.T, self.shape, self.dtype = inner, (inner.shape[1], inner.shape[0]), inner.dtype

    def forward(self, V: Array) -> Array:
        return self.T.backward(V)

    def backward(self, U: Array) -> Array:
        return self.T.forward(U)


class LibraryProducts(Products):
    """NumPy's or SciPy's own products, for matrices too small to repay compiling."""

    def __init__(self, matrix: Any) -> None:
        self.matrix, self.shape, self._transposed = matrix, matrix.shape, matrix.T

    def forward(self, V: Array) -> Array:
        return (self.matrix @ V.T).T

    def backward(self, U: Array) -> Array:
        return (self._transposed @ U.T).T


class BlockProducts(Products):
    """BLAS on shifted copies of a few rows at a time: any strides, type or offset."""

    def __init__(self, block: Callable[[slice], Array], shape: tuple[int, int]) -> None:
        self.block, self.shape = block, shape
        self.pieces = batches(shape[0], max(memory.CACHE_BYTES // (8 * shape[1]), 32))

    def forward(self, V: Array) -> Array:
        return np.hstack(threads.run(lambda rows: V @ self.block(rows).T, self.pieces))

    def backward(self, U: Array) -> Array:
        return threads.total(lambda rows: U[:, rows] @ self.block(rows), self.pieces)
