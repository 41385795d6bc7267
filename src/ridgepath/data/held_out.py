"""The sums that score models on held-out rows, without a prediction for each row.

On tall data those predictions are far longer than the models, and may be on another machine.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ridgepath.data.dataset import Dataset, Split
from ridgepath.data.grams import Sums
from ridgepath.data.sparse import Sparse
from ridgepath.data.storage import Storage
from ridgepath.data.strips import Harvest
from ridgepath.runtime import threads
from ridgepath.runtime.arrays import Array


@dataclass(frozen=True)
class Models:
    """Coefficients on ``Z``, in columns, whose *images* are ``Z @ coef - offset``."""

    split: int
    targets: slice
    coef: Array
    offset: Array


Summer = Callable[[Sequence[Models]], list[Sums]]
"""Gives the ``Sums`` of some models' images, and of their targets, over their held-out rows."""


@dataclass(frozen=True)
class _HeldOutGram:
    square: Callable[[Array], Array]
    """Multiplies rows by the held-out ``Z'WZ``."""
    side: Array
    """The held-out products of ``[Z, 1, targets]`` with ``[1, targets]``."""
    rounding: Array | None = None
    """The error in each diagonal entry of ``Z'WZ``, if that was summed in float32."""

    def sums(self, models: Models) -> Sums:
        (p, k), targets = models.coef.shape, models.targets
        own = np.r_[0, 1 + targets.start : 1 + targets.stop]
        corner, across = self.side[p:][np.ix_(own, own)], models.coef.T @ self.side[:p, own]
        matrix = np.block([[self.square(models.coef.T) @ models.coef, across], [across.T, corner]])
        matrix[:k] -= np.outer(models.offset, matrix[k])
        matrix[:, :k] -= np.outer(matrix[:, k], models.offset)
        if self.rounding is None:
            return Sums(matrix, k)
        return Sums(matrix, k, (models.coef.T * self.rounding) @ models.coef)


def _summer(grams: list[_HeldOutGram]) -> Summer:
    return lambda wanted: threads.run(lambda models: grams[models.split].sums(models), wanted)


def from_grams(data: Dataset, whole: Sums, trains: Sequence[Sums]) -> Summer:
    """For splits that hold out all the rows that they do not train on."""

    def without(train: Sums) -> _HeldOutGram:
        def square(V: Array) -> Array:
            V = V.astype(whole.matrix.dtype)
            return product(V, whole.squares) - product(V, train.squares)

        side = whole.matrix[:, p:].astype(np.float64) - train.matrix[:, p:]
        return _HeldOutGram(square, side, rounding)

    p, product = data.n_features, data.device.product
    rounding = 2e-7 * whole.squares.diagonal() if whole.matrix.dtype == np.float32 else None
    return _summer([without(train) for train in trains])


def from_sparse_rows(data: Dataset, features: Sparse, splits: Sequence[Split]) -> Summer:
    def of(split: Split) -> _HeldOutGram:
        def square(V: Array) -> Array:
            return data.scaled(products.square(data.scaled(V.T).T, weights).T).T

        products, weights = features.of_rows(split.test), data.weights[split.test]
        others = np.vstack([np.ones(len(weights)), data.y(split.test).T])
        weighted = others * weights
        side = np.vstack([data.scaled(products.backward(weighted).T), others @ weighted.T])
        return _HeldOutGram(square, side)

    return _summer(threads.run(of, splits))


def _image_grams(strip: Storage, Y: Array, weights: Array, y_shift: Array, wanted: Any) -> Harvest:
    grams = np.empty(len(wanted), object)  # adds up item by item, whatever their shapes
    for at, (split, targets, coef, offset) in enumerate(wanted):
        rows = np.flatnonzero(weights[:, split])
        images, y = strip.times(coef, rows) - offset, Y[rows, targets] - y_shift[targets]
        block = np.column_stack([images, np.ones(len(rows)), y])
        block *= np.sqrt(weights[rows, split, None])
        grams[at] = block.T @ block
    return Harvest(total=grams)


def from_strips(data: Dataset, splits: Sequence[Split]) -> Summer:
    """One pass serves all the models, and their images stay beside the rows."""

    def summer(wanted: Sequence[Models]) -> list[Sums]:
        jobs = [(m.split, m.targets, data.scaled(m.coef), m.offset) for m in wanted]
        shared = [data.targets.shift, jobs]
        found = data.features.over_rows(_image_grams, [data.Y, weights], shared, again=True)
        return [Sums(gram, len(models.offset)) for gram, models in zip(found.total, wanted)]

    counts = [np.bincount(split.test, minlength=data.n_samples) for split in splits]
    weights = (np.reshape(counts, (-1, data.n_samples)) * data.weights).T
    return summer
