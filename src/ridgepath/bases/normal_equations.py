"""A training set's normal equations on the shorter side of ``X``."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import scipy.linalg

from ridgepath.data.dataset import Dataset, Split
from ridgepath.data.grams import ColumnGrams, RowGram, Sums, carries_targets
from ridgepath.runtime import memory
from ridgepath.runtime.arrays import EPS, Array, batches


def compute_row_weights(data: Dataset, vectors: Array, roots: Array) -> Array:
    """``M`` such that ``Z'M`` is the centered, weighted features' transpose times ``vectors``."""
    dual = vectors * roots
    if data.fit_intercept:
        excess = dual.sum(axis=0) / (roots**2).sum()
        # ``dual`` may be in Fortran order, and subtracting across orders is slow.
        dual -= np.multiply(roots**2, excess, out=np.empty_like(dual)) if data.weighted else excess
    return dual


def compute_training_mean(data: Dataset, split: Split) -> Array:
    """The weighted mean of ``Z`` on a split's training rows, or zero without an intercept."""
    if split is data.whole or not data.fit_intercept:
        return data.mean
    shares = data.weights[split.train, None] / data.training_weight(split)
    return data.transposed_times(shares, split.train)[:, 0]


def compute_rounding_weight(data: Dataset, split: Split) -> float:
    """The weight that rounding has in every direction. A few heavy rows add only to their own."""
    weights = data.weights[split.train]
    return float(min(weights.sum(), 4 * len(weights) * np.median(weights)))


def compute_primal_energy(data: Dataset, split: Split, coef: Array) -> float:
    """``|B coef|^2`` for one column on ``Z``, less what the rounding of the offsets explains."""
    image, weights = data.times(coef, split.train)[:, 0], data.weights[split.train]
    image -= data.fit_intercept * (weights @ image) / weights.sum()
    explained = compute_rounding_weight(data, split) * (data.rounding**2 @ coef[:, 0] ** 2)
    return float(weights @ image**2 - explained)


def compute_dual_energy(data: Dataset, split: Split, vector: Array, scale: Array | None) -> float:
    """``|B' vector|^2`` for one column, less what the rounding of the offsets explains."""
    dual = compute_row_weights(data, vector, np.sqrt(data.weights[split.train])[:, None])
    image = data.transposed_times(dual, split.train)[:, 0]
    excess = np.maximum(image**2 - 2 * data.rounding**2 * (dual**2).sum(), 0.0)
    return float((excess if scale is None else excess * scale**2).sum())


class NormalEquations(ABC):
    """The Gram matrix of ``B``, the centered and weighted training rows of one split."""

    is_dual: bool

    def __init__(self, data: Dataset, split: Split) -> None:
        self.data, self.split, self.train = data, split, split.train
        self.weights = data.weights[self.train]
        self.weight = float(self.weights.sum())
        self.scale = data.get_split_scale(split) if len(split.test) else None

    @abstractmethod
    def create_matrix(self) -> tuple[Array, Array]:
        """A new Gram matrix, valid in its upper triangle, and the diagonal that its rounding error
        is relative to. That diagonal is zero where the matrix holds only rounding error."""

    @abstractmethod
    def compute_right_hand_sides(self, targets: slice) -> tuple[Array, Array]:
        """A right-hand side in each row, and the targets' training means."""

    @abstractmethod
    def compute_energy(self, vector: Array) -> float:
        """The Gram matrix's quadratic form from ``X`` itself, less the rounding of its offsets."""

    @abstractmethod
    def compute_coefficients(self, solutions: Array) -> Array:
        """The coefficients on ``Z`` for solutions in columns."""

    @abstractmethod
    def predict_held_out(self, solutions: Array, positions: slice) -> Array:
        """What solutions in columns predict for some held-out rows, about the training mean."""

    @abstractmethod
    def compute_center(self) -> Array:
        """The training mean of ``Z``."""

    def _scale_rows(self, matrix: Array) -> Array:
        return matrix if self.scale is None else matrix * self.scale[:, None]


class PrimalEquations(NormalEquations):
    """``B'B``"""

    is_dual = False

    def __init__(self, data: Dataset, split: Split, sums: Sums) -> None:
        super().__init__(data, split)
        self.sums = sums
        self.mean, self.y_means = sums.means(data.fit_intercept)

    def create_matrix(self) -> tuple[Array, Array]:
        matrix = self.sums.squares.copy()
        sizes = matrix.diagonal().astype(np.float64)
        syr = scipy.linalg.get_blas_funcs("syr", [matrix])
        syr(-self.weight, self.mean, lower=True, a=matrix.T, overwrite_a=True)
        sizes *= matrix.diagonal() > 1e3 * EPS * sizes + self.weight * self.data.rounding**2
        if self.scale is not None:
            matrix *= self.scale
            matrix *= self.scale[:, None]
            sizes *= self.scale**2
        return matrix, sizes

    def compute_right_hand_sides(self, targets: slice) -> tuple[Array, Array]:
        if carries_targets(self.data):
            means = self.y_means[targets]
            cross = self.sums.cross(self.mean, means, targets)
        else:
            y, means = self.data.centred_y(self.train, targets, np.float64)
            cross = self.data.transposed_times(y * self.weights[:, None], self.train)
        return self._scale_rows(cross).T, means

    def iterate_rows(self) -> Iterator[Array]:
        """``B`` in dense blocks of rows."""
        data = self.data
        for piece in batches(len(self.train), max(4 * memory.MB // data.n_features, 256)):
            block = (data.block(self.train[piece]) - self.mean) * np.sqrt(self.weights[piece, None])
            yield self._scale_rows(block.T).T

    def compute_energy(self, vector: Array) -> float:
        return compute_primal_energy(self.data, self.split, self._scale_rows(vector[:, None]))

    def compute_coefficients(self, solutions: Array) -> Array:
        return self._scale_rows(solutions)

    def predict_held_out(self, solutions: Array, positions: slice) -> Array:
        coef = self.compute_coefficients(solutions)
        return self.data.times(coef, self.split.test[positions]) - self.mean @ coef

    def compute_center(self) -> Array:
        return self.mean


class DualEquations(NormalEquations):
    """``B B'``"""

    is_dual = True

    def __init__(self, data: Dataset, split: Split, gram: RowGram) -> None:
        super().__init__(data, split)
        self.gram, self.roots = gram, np.sqrt(self.weights)

    def create_matrix(self) -> tuple[Array, Array]:
        matrix = self.gram.between(self.train, self.train)
        sizes = self.gram.diagonal(self.train) + np.abs(matrix.diagonal().astype(np.float64))
        if self.data.fit_intercept and sizes.any():
            # Centering leaves a null vector, which no right-hand side has a component along.
            matrix += np.median(sizes[sizes > 0]) / len(sizes)
        if self.data.weighted:
            matrix *= self.roots
            matrix *= self.roots[:, None]
        return matrix, sizes * self.weights

    def compute_right_hand_sides(self, targets: slice) -> tuple[Array, Array]:
        y, means = self.data.centred_y(self.train, targets, np.float64)
        return y.T * self.roots, means

    def compute_energy(self, vector: Array) -> float:
        return compute_dual_energy(self.data, self.split, vector[:, None], self.scale)

    def compute_coefficients(self, solutions: Array) -> Array:
        row_weights = compute_row_weights(self.data, solutions, self.roots[:, None])
        return self._scale_rows(
            self._scale_rows(self.data.transposed_times(row_weights, self.train))
        )

    def predict_held_out(self, solutions: Array, positions: slice) -> Array:
        products = self.gram.between(self.split.test[positions], self.train)
        row_weights = compute_row_weights(self.data, solutions, self.roots[:, None])
        return (products @ row_weights.astype(products.dtype)).astype(np.float64)

    def compute_center(self) -> Array:
        return compute_training_mean(self.data, self.split)


def create_equations(data: Dataset, splits: Sequence[Split], dtype: Any) -> list[NormalEquations]:
    if data.is_wide and data.standardize:
        grams = (RowGram(data, dtype, data.get_split_scale(split)) for split in splits)
        return [DualEquations(data, split, gram) for split, gram in zip(splits, grams)]
    if data.is_wide:
        gram = RowGram(data, dtype)
        return [DualEquations(data, split, gram) for split in splits]
    column_grams = ColumnGrams(data, splits, dtype)
    return [PrimalEquations(data, split, column_grams.of(split)[0]) for split in splits]
