"""Lanczos's passes over a matrix in strips. Each strip is read once for both halves of a pass."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ridgepath.data.products import Products
from ridgepath.data.storage import Storage
from ridgepath.data.strips import ROWS, Harvest, Own
from ridgepath.runtime.arrays import Array

if TYPE_CHECKING:
    from ridgepath.data.blocked import Blocked


def _with_products(
    function: Callable[..., Harvest], axis: int, rough: bool, storage: Storage, *arguments: Any
) -> Harvest:
    """Strips of rows may differ in their products' excess, so each must take out its own."""
    *arguments, spread = arguments  # type: ignore[assignment]
    products = storage.products(lambda: spread, rough)
    if axis != ROWS:
        return function(products.T, np.zeros(storage.shape[0]), *arguments)
    excess = np.zeros(storage.shape[1]) if products.excess is None else products.excess
    return function(products, excess, *arguments)


def _forward(products: Products, excess: Array, V: Array) -> Harvest:
    return Harvest([products.forward(V) - (V @ excess)[:, None]])


def _backward(products: Products, excess: Array, U: Array) -> Harvest:
    return Harvest(total=products.backward(U) - np.outer(U.sum(axis=1), excess))


def _sandwich(
    products: Products, excess: Array, masks: Array | None, V: Array, offsets: Array, keep: bool
) -> Harvest:
    masks = None if masks is None else np.ascontiguousarray(masks.T)
    images, sums = products.sandwich(V, offsets - V @ excess, masks)
    if excess.any():
        weights = np.ones((1, products.shape[0])) if masks is None else masks
        totals = images.reshape(len(weights), -1, weights.shape[1]) @ weights[:, :, None]
        sums = sums - np.outer(totals, excess)
    return Harvest([images] if keep else [], sums)


class StripProducts(Products):
    """Products with ``Z``, or with its transpose if the strips hold columns."""

    def __init__(self, storage: "Blocked", spread: Array, rough: bool) -> None:
        self.storage, self.spread, self.rough, self.axis = storage, spread, rough, storage.axis
        self.shape = storage.shape[self.axis], storage.shape[1 - self.axis]
        self.dtype = np.dtype(np.float32 if rough else np.float64)
        self.gives_images = not (storage.is_remote and self.shape[0] > self.shape[1])

    def _run(self, function: Callable[..., Harvest], own: Own, *shared: Any) -> Harvest:
        task = partial(_with_products, function, self.axis, self.rough)
        return self.storage.run(task, own, shared, self.axis, by_column=[self.spread])

    def forward(self, V: Array) -> Array:
        return np.hstack(self._run(_forward, lambda _: (), V).parts)

    def backward(self, U: Array) -> Array:
        return self._run(_backward, lambda span: (U[:, span],)).total

    def _both(self, V: Array, offsets: Array, masks: Array | None, keep: bool) -> Harvest:
        columns, strips = None if masks is None else masks.T, self.storage.strips
        cut = strips.kept(columns, self.axis)
        return self._run(_sandwich, lambda span: (cut(span),), V, offsets, keep)

    def sandwich(self, V: Array, offsets: Array, masks: Array | None) -> tuple[Array, Array]:
        found = self._both(V, offsets, masks, self.gives_images)
        return np.hstack([np.zeros((len(V), 0)), *found.parts]), found.total

    def square(self, V: Array, mask: Array | None) -> Array:
        return self._both(V, np.zeros(len(V)), None if mask is None else mask[None], False).total
