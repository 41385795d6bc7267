"""SciPy ``LinearOperator``s, which give products and nothing else."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator

from ridgepath.data.products import Products
from ridgepath.data.storage import Storage
from ridgepath.runtime import memory
from ridgepath.runtime.arrays import ALL, Array, Index, batches

_PROBES = 4


def materialise(X: LinearOperator, reason: str) -> Array:
    """The operator's matrix, from a product for each row or column, whichever are fewer."""
    n, p = X.shape
    memory.require(
        8.0 * n * p, f"Writing out the operator X, for {reason},", "Use folds or a noise level."
    )
    products = OperatorProducts(X)
    apply, side = (products.backward, n) if n < p else (products.forward, p)
    pieces = batches(side, memory.BATCH_BYTES // (8 * max(n, p)))
    lanes = np.vstack([apply(np.eye(s.stop - s.start, side, s.start)) for s in pieces])
    return lanes if n < p else lanes.T


class OperatorProducts(Products):
    """One vector at a time: that is all that many operators are written for."""

    def __init__(self, X: LinearOperator) -> None:
        self.X, self.shape = X, X.shape

    def forward(self, V: Array) -> Array:
        return _stacked(self.X.matvec, V, self.shape[0])

    def backward(self, U: Array) -> Array:
        try:
            return _stacked(self.X.rmatvec, U, self.shape[1])
        except NotImplementedError:
            raise ValueError("X is a LinearOperator with no rmatvec, which a fit needs.") from None


def _stacked(product: Callable[[Array], Array], lanes: Array, length: int) -> Array:
    """Each result is copied at once, since an operator may reuse a buffer or its argument."""
    out = np.empty((len(lanes), length))
    for result, lane in zip(out, lanes):
        result[:] = product(lane)
    return out


class MatrixFree(Storage):
    has_entries = False

    def __init__(self, X: LinearOperator) -> None:
        self.shape, self.dtype, self.shift = X.shape, np.dtype(np.float64), np.zeros(X.shape[1])
        # The cost of a product is unknown. That of a fast transform is a fair guess.
        self.entries = 20 * sum(X.shape)
        self.nbytes = 8 * self.entries
        self._products = OperatorProducts(X)

    def products(self, deviations: Any, rough: bool) -> Products:
        return self._products

    def moments(self, weights: Array) -> tuple[Array, Array]:
        """The exact means, and for every column an estimate of the columns' average spread."""
        shares = weights / weights.sum()
        probes = np.random.default_rng(0).choice([-1.0, 1.0], (_PROBES, len(weights)))
        probes *= np.sqrt(weights)
        probes -= probes.sum(axis=1, keepdims=True) * shares
        sums = self._products.backward(np.vstack([shares, probes]))
        return sums[0], np.full(self.shape[1], np.mean(sums[1:] ** 2))

    def times(self, matrix: Array, rows: Array) -> Array:
        return self._products.forward(matrix.T).T[rows]

    def transposed_times(self, matrix: Array, rows: Array) -> Array:
        lanes = np.zeros((self.shape[0], matrix.shape[1]))
        np.add.at(lanes, rows, matrix)
        return self._products.backward(lanes.T).T

    def first_non_finite(self) -> None:
        return None

    def block(
        self, rows: Index, columns: slice = ALL, dtype: Any = np.float64, out: Array | None = None
    ) -> Array:
        raise TypeError("A LinearOperator has no entries to read.")
