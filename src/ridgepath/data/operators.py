"""The normal equations of several training sets at once, as operators for Lanczos.

With ``B`` a training set's centred and weighted features, an operator multiplies by ``B'B`` or, in
the dual, by ``B B'``. Vectors have shape (training sets, lanes, dimension). All training sets share
each pass over ``X``, and its by-product is each vector's *image*: the predictions that the vector
makes for every row, held-out rows included.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from ridgepath.data import held_out
from ridgepath.data.compiled import DenseKernels
from ridgepath.data.dataset import Dataset, Split
from ridgepath.data.grams import ColumnGrams, RowGram, Sums, carries_targets
from ridgepath.data.on_device import DeviceProducts
from ridgepath.data.products import Products
from ridgepath.data.sparse import Sparse
from ridgepath.runtime import threads
from ridgepath.runtime.arrays import ALL, Array, as_slice
from ridgepath.runtime.devices import HOST, Device


class Operator(ABC):
    """The last of ``splits`` is ``data.whole``. ``rough`` lets the passes compute in float32."""

    dimension: int
    is_dual: bool
    summer: held_out.Summer | None = None
    """Scores the held-out rows where there are no images."""
    _precise: "Operator | None" = None

    def __init__(self, data: Dataset, splits: Sequence[Split], rough: bool) -> None:
        self.data, self.splits = data, splits
        self.products = data.products(rough, self.is_dual)
        self.masks = np.empty((len(splits), data.n_samples))
        for mask, split in zip(self.masks, splits):
            if split.of_partition or split is data.whole:
                mask[:], mask[split.test] = data.weights, 0.0
            else:
                np.multiply(np.bincount(split.train, minlength=len(mask)), data.weights, out=mask)
        self.totals = self.masks.sum(axis=1)
        self.is_plain = len(splits) == 1 and not data.weighted  # every mask is all ones
        self.scale = data.scale
        if data.features.has_entries and not data.column_squares.all():
            # Products of unshifted data would leave a constant column at rounding error, not zero.
            self.scale = (data.column_squares > 0) * (1.0 if data.scale is None else data.scale)
        self.split_scales: Array | None = None
        """Each training set's own factors on the columns of ``Z``, under ``standardize``."""
        if data.scale is not None and len(splits) > 1:
            folds = [data.get_split_scale(split) for split in splits[:-1]]
            self.split_scales = np.array([*folds, np.ones(data.n_features)])

    def finish_in_float64(self) -> "Operator":
        """Take coefficients in float64 from now on, and return that operator, of all rows."""
        self._precise = self._precise or type(self)(self.data, [self.data.whole], rough=False)
        return self._precise

    def _scaled(self, lanes: Array) -> Array:
        return lanes if self.scale is None else lanes * self.scale

    def _rescale(self, which: Sequence[int], V: Array) -> Array:
        """Apply the training sets' own scales to vectors of shape (sets, lanes, features)."""
        return V if self.split_scales is None else V * self.split_scales[which, None, :]

    def centred_targets(self, targets: slice) -> tuple[Array, Array]:
        """The targets on all rows less each training set's means, and those means."""
        y = self.data.y(slice(None), targets)
        means = self.masks @ y * (self.data.fit_intercept / self.totals[:, None])
        return np.subtract(y.T, means[:, :, None], order="C"), means

    @abstractmethod
    def start(self, y: Array) -> Array:
        """The right-hand sides for centred targets, which are overwritten."""

    @abstractmethod
    def apply(self, which: Sequence[int], V: Array, by_gram: bool) -> tuple[Array, Array | None]:
        """The products with ``V``, and the images of ``V`` if they come free."""

    @abstractmethod
    def coefficients(self, index: int, vectors: Array) -> Array:
        """The coefficients on ``Z``, in columns, that one training set's vectors stand for."""

    @abstractmethod
    def centre(self, index: int) -> Array:
        """A training set's mean of ``Z``."""

    @abstractmethod
    def form_grams(self, dtype: np.dtype) -> None:
        """Form the Gram matrices that ``apply`` needs for ``by_gram``."""


def _symmetric_products(matrix: Array, device: Device) -> Products:
    if device is HOST:
        return DenseKernels(matrix, matrix.dtype)
    there = device.put(matrix)
    return DeviceProducts(device, matrix.shape, lambda: [(ALL, there)], matrix.dtype)


class ColumnOperator(Operator):
    is_dual = False

    def __init__(self, data: Dataset, splits: Sequence[Split], rough: bool) -> None:
        super().__init__(data, splits, rough)
        self.dimension = data.n_features
        self.means = np.zeros((len(splits), self.dimension))
        if data.fit_intercept:
            self.means = self.products.backward(self.masks) / self.totals[:, None]
        self.grams: list[tuple[Products, Array]] = []
        self.training_sums: list[Sums] = []
        features, folds = data.features, splits[:-1]
        if isinstance(features, Sparse) and features.has_short_rows and carries_targets(data):
            self.products.gives_images = False
            self.summer = held_out.from_sparse_rows(data, features, folds)
        elif not self.products.gives_images:
            self.summer = held_out.from_strips(data, folds)

    def _centred(self, which: Sequence[int], sums: Array, images: Array, masks: Array) -> Array:
        """Turn ``u @ X`` into ``u @ (X - mean) * scale``, for ``u = masks * images``."""
        sums = sums.reshape(len(which), -1, self.dimension)
        if self.data.fit_intercept:
            sums -= (images @ masks[:, :, None]) * self.means[which, None, :]
        return self._scaled(sums)

    def start(self, y: Array) -> Array:
        y *= self.masks[:, None, :]
        sizes = np.maximum(y.max(axis=2), -y.min(axis=2))[:, :, None]
        y /= np.where(sizes, sizes, 1)  # float32 products have little range
        sums = self.data.checked(self.products.backward(y.reshape(-1, y.shape[2])))
        everyone = range(len(y))
        sums = self._centred(everyone, sums, y, np.ones((1, y.shape[2])))
        return sizes * self._rescale(everyone, sums)

    def apply(self, which: Sequence[int], V: Array, by_gram: bool) -> tuple[Array, Array | None]:
        products, images = self._multiply(which, self._rescale(which, V), by_gram)
        return self._rescale(which, products), images

    def _multiply(
        self, which: Sequence[int], V: Array, by_gram: bool
    ) -> tuple[Array, Array | None]:
        if by_gram:
            return np.stack(self._by_grams(which, V)), None
        V, masks = self._scaled(V), self.masks[as_slice(np.array(which))]
        offsets = np.zeros(V.shape[0] * V.shape[1])
        if self.data.fit_intercept:
            offsets = -(V @ self.means[which, :, None]).ravel()
        lanes = V.reshape(len(offsets), -1)
        images, sums = self.products.sandwich(lanes, offsets, None if self.is_plain else masks)
        if not self.products.gives_images:  # then it corrects its own, or its means are small
            return self._scaled(sums.reshape(V.shape)), None
        images = images.reshape(len(which), V.shape[1], -1)
        return self._centred(which, sums, images, masks), images

    def _by_grams(self, which: Sequence[int], V: Array) -> list[Array]:
        """A thread for each matrix, unless they are tiny, or large and uneven to share out."""
        jobs, work = [*zip(which, V)], V[0].size * self.dimension
        if work < 2**18 or (work > 2**22 and len(jobs) % threads.count()):
            return [self._by_gram(*job) for job in jobs]
        return threads.run(lambda job: self._by_gram(*job), jobs)

    def _by_gram(self, index: int, V: Array) -> Array:
        products, mean = self.grams[index]
        padded = np.zeros((len(V), products.shape[1]))
        padded[:, : self.dimension] = V
        result = products.forward(padded)[:, : self.dimension]
        return result - np.outer(V @ mean, self.totals[index] * mean)

    def coefficients(self, index: int, vectors: Array) -> Array:
        return self._rescale([index], vectors[None])[0].T

    def centre(self, index: int) -> Array:
        data, split = self.data, self.splits[index]
        if split is data.whole or not data.fit_intercept:
            return data.mean
        # The products may leave a fixed row in the means; it cancels in their difference.
        whole = self.means[self.splits.index(data.whole)]
        return data.mean + self._scaled(self.means[index] - whole)

    def form_grams(self, dtype: np.dtype) -> None:
        data, folds = self.data, self.splits[:-1]
        grams, trains, complements = ColumnGrams(data, folds, dtype), [], []
        for split in self.splits:
            train, test = grams.of(split)
            mean = train.means(data.fit_intercept)[0]
            self.grams.append((_symmetric_products(train.matrix, data.device), mean))
            trains.append(train)
            complements.append(test is not None)
        self.training_sums = trains
        if carries_targets(data):
            # Each look then costs products with all the Gram matrices, in place of one with X.
            tall = len(data.rows) >= 4 * data.n_features * data.n_targets**0.8
            if all(complements[:-1]) and (tall or not data.features.is_resident):
                self.summer = held_out.from_grams(data, trains[-1], trains[:-1])


class RowOperator(Operator):
    is_dual = True
    gram: Products
    row_gram: RowGram | None = None

    def __init__(self, data: Dataset, splits: Sequence[Split], rough: bool) -> None:
        super().__init__(data, splits, rough)
        self.dimension = data.n_samples
        self.roots = np.sqrt(self.masks)
        self.shares = self.masks * (data.fit_intercept / self.totals[:, None])
        self.squared_scale = None if self.scale is None else self.scale**2

    def _dual(self, index: int, vectors: Array) -> Array:
        """Weights on the rows of ``X``. They sum to zero, which centres the rows."""
        dual = vectors * self.roots[index]
        dual -= dual.sum(axis=1, keepdims=True) * self.shares[index]
        return dual

    def start(self, y: Array) -> Array:
        return y * self.roots[:, None, :]

    def apply(self, which: Sequence[int], V: Array, by_gram: bool) -> tuple[Array, Array | None]:
        dual = np.concatenate([self._dual(i, lanes) for i, lanes in zip(which, V)])
        if by_gram:
            images = np.zeros_like(dual)
            images[:, self.data.rows] = self.gram.forward(dual[:, self.data.rows])
        elif self.split_scales is None:
            images = self.products.T.square(dual, self.squared_scale)
        else:
            squared_scales = self.squared_scale * self.split_scales[which] ** 2
            images = self.products.T.sandwich(dual, np.zeros(len(dual)), squared_scales)[1]
        images = images.reshape(V.shape)
        result = np.empty(V.shape)
        for i, image, out in zip(which, images, result):
            image -= (image @ self.shares[i])[:, None]
            np.multiply(image, self.roots[i], out=out)
        return result, images

    def coefficients(self, index: int, vectors: Array) -> Array:
        dual, products = self._dual(index, vectors), (self._precise or self).products
        sizes = np.abs(dual).max(axis=1, keepdims=True)
        sums = self._scaled(sizes * products.backward(dual / np.where(sizes, sizes, 1)))
        return self._rescale([index], self._rescale([index], sums[None]))[0].T

    def centre(self, index: int) -> Array:
        data = self.data
        if self.splits[index] is data.whole or not data.fit_intercept:
            return data.mean
        difference = self.shares[index] - data.weights / data.weight
        return data.mean + self._scaled(self.products.backward(difference[None, :])[0])

    def form_grams(self, dtype: np.dtype) -> None:
        self.row_gram = RowGram(self.data, dtype)
        self.gram = _symmetric_products(self.row_gram.matrix, self.data.device)
