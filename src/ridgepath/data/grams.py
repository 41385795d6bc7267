"""Gram matrices of the training and held-out rows of each split, from one pass over the data."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ridgepath.data.dataset import MANY_TARGETS, Dataset, Split
from ridgepath.runtime import memory
from ridgepath.runtime.arrays import ALL, Array, Index, batches
from ridgepath.runtime.progress import Stage

_CANCELLATION = 1e3  # held-out rows that outweigh the rest by more are not subtracted


@dataclass(frozen=True)
class Sums:
    """The weighted Gram matrix of ``[features, 1, targets]`` over some rows."""

    matrix: Array
    n_features: int
    rounding: Array | None = None
    """Where float32 went into it, a quadratic form that bounds the error of ``squares``."""

    @property
    def weight(self) -> float:
        return float(self.matrix[self.n_features, self.n_features])

    @property
    def totals(self) -> Array:
        return self.matrix[self.n_features, : self.n_features]

    @property
    def squares(self) -> Array:
        return self.matrix[: self.n_features, : self.n_features]

    def means(self, fit_intercept: bool) -> tuple[Array, Array]:
        """The centres of the features and of the targets."""
        p = self.n_features
        means = self.matrix[p].astype(np.float64) * (fit_intercept / self.weight)
        return means[:p], means[p + 1 :]

    def cross(self, x_centre: Array, y_centre: Array, targets: slice = ALL) -> Array:
        """The sums of ``(features - x_centre)' (targets - y_centre)``."""
        p = self.n_features
        with_y = self.matrix[:, p + 1 :][:, targets]
        y_sums = with_y[p] - self.weight * y_centre
        return with_y[:p] - np.outer(self.totals, y_centre) - np.outer(x_centre, y_sums)


def carries_targets(data: Dataset) -> bool:
    """Whether the targets are few enough to ride along in the features' Gram matrix."""
    return data.n_targets < max(MANY_TARGETS, data.n_features // 8)


def gram_matrices(data: Dataset, parts: Sequence[Array], dtype: Any = np.float64) -> list[Array]:
    """The matrix of ``Sums`` for each of some sets of rows, from one pass."""

    def extra(index: Index) -> Array:
        y = data.y(index, targets)
        return np.concatenate([np.ones((len(y), 1)), y], axis=1)

    p, targets = data.n_features, slice(None if carries_targets(data) else 0)
    matrices = data.features.column_grams(parts, data.roots, extra, dtype)
    for matrix in matrices:
        data.checked(matrix.diagonal())
        if data.scale is not None:
            matrix[:p] *= data.scale[:, None]
            matrix[:, :p] *= data.scale
    return matrices


class ColumnGrams:
    """``Sums`` for all rows and for each split. A split's are the total less its held-out block."""

    def __init__(self, data: Dataset, splits: Sequence[Split], dtype: Any = np.float64) -> None:
        self.data, self.dtype = data, np.dtype(dtype)
        self._blocks: dict[Split, Array] = {}
        allowance = max(data.features.nbytes, 512 * memory.MB)
        affordable = len(splits) * data.n_features**2 * self.dtype.itemsize <= allowance
        tests = [split.test for split in splits]
        if splits and affordable and self._cover(*tests, disjoint=splits[0].of_partition):
            blocks = self._over(*tests)
            self._blocks, self.total = dict(zip(splits, blocks)), blocks[0].copy()
            for block in blocks[1:]:
                self.total += block
        elif affordable and not data.features.is_resident:  # one reading serves them all
            self.total, *blocks = self._over(data.rows, *tests)
            self._blocks = dict(zip(splits, blocks))
        else:
            (self.total,) = self._over(data.rows)

    def _cover(self, *parts: Array, disjoint: bool = False) -> bool:
        """Whether the parts hold each row exactly once."""
        if sum(map(len, parts)) != len(self.data.rows):
            return False
        if disjoint:
            return True
        seen = np.zeros(self.data.n_samples, bool)
        for part in parts:
            seen[part] = True
        return np.count_nonzero(seen) == len(self.data.rows)

    def _over(self, *parts: Array) -> list[Array]:
        return gram_matrices(self.data, parts, self.dtype)

    def of(self, split: Split) -> tuple[Sums, Sums | None]:
        """The sums over a split's training rows, and over its held-out rows if they come free."""
        p = self.data.n_features
        if split is self.data.whole:
            return Sums(self.total, p), None
        if not (split.of_partition or self._cover(split.train, split.test)):
            return Sums(self._over(split.train)[0], p), None
        test = self._blocks.pop(split) if split in self._blocks else self._over(split.test)[0]
        train = self.total - test
        held, kept = test.diagonal(), train.diagonal()
        # A feature that only the held-out rows have cancels to exactly zero, which is harmless.
        if (held > _CANCELLATION * kept)[kept != 0].any() or held[:p].sum() > _CANCELLATION * kept[
            :p
        ].sum():
            train = self._over(split.train)[0]
        return Sums(train, p), Sums(test, p)


class RowGram:
    """``Z Z'`` on the rows of positive weight, with the columns of ``Z`` times ``split_scale``."""

    def __init__(
        self, data: Dataset, dtype: Any = np.float64, split_scale: Array | None = None
    ) -> None:
        if split_scale is None:
            Stage("Gram matrix")
        self.data, self.split_scale = data, split_scale
        scale = data.scale if split_scale is None else data.scale * split_scale
        self.matrix = data.features.row_gram(data.rows, scale, dtype)
        data.checked(self.matrix.diagonal())

    def between(self, rows: Array, train: Array) -> Array:
        """A new array of the products of ``rows`` with ``train``, both centred by ``train``."""
        at, columns = (np.searchsorted(self.data.rows, index) for index in (rows, train))
        whole = rows is train is self.data.rows
        part = self.matrix.copy() if whole else self.matrix.take(at, axis=0).take(columns, axis=1)
        if self.data.fit_intercept:
            weights = self.data.weights[train]
            share = np.bincount(columns, weights, len(self.matrix)) / weights.sum()
            with_mean = self.matrix @ share.astype(self.matrix.dtype)
            left, right = with_mean[at, None], with_mean[columns] - share @ with_mean
            for strip in batches(len(part), memory.CACHE_BYTES // (32 * len(columns))):
                part[strip] -= left[strip] + right
        return part

    def diagonal(self, rows: Array) -> Array:
        return self.matrix.diagonal()[np.searchsorted(self.data.rows, rows)]
