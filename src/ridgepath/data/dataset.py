"""A regression problem: features, targets and weights, shifted and scaled lazily.

Everything above this layer works with ``Z = (X - shift) * scale`` and with targets less their own
shift. The shifts are rough, so each training set is still centred by its own exact mean.
"""

from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import LinearOperator

from ridgepath.data.blocked import Blocked
from ridgepath.data.dense import Dense, rough_centre
from ridgepath.data.matrix_free import MatrixFree, materialise
from ridgepath.data.on_device import OnDevice
from ridgepath.data.products import Products
from ridgepath.data.sparse import Sparse
from ridgepath.data.storage import Storage
from ridgepath.data.strips import BadEntry, Strips
from ridgepath.runtime.arrays import ALL, EPS, Array, Index, as_slice
from ridgepath.runtime.devices import Device, is_foreign

MANY_TARGETS = 64  # from here on the targets' products dominate, and float32 input stays float32


class Split:
    """Indices of training and held-out rows. None has zero weight; some may repeat."""

    of_partition = False
    """Whether it is known to be a fold of a partition of the rows."""

    def __init__(self, train: Array, test: Array) -> None:
        self._rows, self.test = train, test

    @property
    def train(self) -> Array:
        return self._rows


class Part(Split):
    """One fold of a partition of ``rows``. Thousands of them take no more memory than the rows."""

    of_partition = True

    def __init__(self, rows: Array, positions: Array) -> None:
        super().__init__(rows, rows[positions])
        self._positions = positions

    @property
    def train(self) -> Array:
        return np.delete(self._rows, self._positions)


def store(X: Any, weights: Array | None) -> Storage:
    """Wrap ``X``, shifted by a rough weighted centre unless ``weights`` is None."""
    if isinstance(X, Storage):
        return X
    if isinstance(X, Strips):
        return Blocked(X, weights)
    if is_foreign(X):
        return OnDevice(X, weights)
    if scipy.sparse.issparse(X):
        return Sparse(X, weights)
    if isinstance(X, LinearOperator):
        return MatrixFree(X)
    return Dense(X, np.zeros(X.shape[1]) if weights is None else rough_centre(X, weights))


def check_finite(storage: Storage, name: str) -> None:
    if found := storage.first_non_finite():
        row, column, value = found
        raise BadEntry(
            f"Input {name} contains {'NaN' if np.isnan(value) else 'infinity'} at row {{row}}, "
            "column {column} (counting from 0). Drop or impute such entries first.",
            row,
            column,
        )


class Dataset:
    folds: list[Split] | None = None
    """The only splits that make sense, where the rows stand in for others."""

    def __init__(
        self,
        X: Any,
        Y: Array,
        weights: Array | None = None,
        *,
        fit_intercept: bool = True,
        standardize: bool | Array = False,
    ) -> None:
        """``standardize`` may be a mask of the columns to standardize."""
        self.X, self.Y, self.fit_intercept = X, Y, fit_intercept
        (self.n_samples, self.n_features), self.n_targets = X.shape, Y.shape[1]
        self.weighted = weights is not None
        self.weights = np.ones(self.n_samples) if weights is None else weights
        self.roots = None if weights is None else np.sqrt(weights)
        self.weight = float(self.weights.sum())
        self.rows = np.flatnonzero(self.weights)
        self.whole = Split(self.rows, self.rows[:0])
        self.count = len(self.rows)
        """How many observations the rows stand for."""
        self.is_wide = self.n_features > len(self.rows)
        self._split_scales: dict[Split, Array] = {}
        self.side = min(self.n_features, len(self.rows))

        centring = self.weights if fit_intercept else None
        self.features, self.targets = store(X, centring), store(Y, centring)
        if np.shape(standardize) not in ((), (self.n_features,)):
            raise ValueError(
                f"standardize has {np.size(standardize)} entries, but X has {self.n_features} "
                "columns."
            )
        self.is_scaled = np.broadcast_to(standardize, self.n_features)
        """For each column, whether it is standardized."""
        self.standardize, narrow = bool(np.any(standardize)), self.features.dtype == np.float32
        if narrow and self.targets.dtype == np.float64 and self.targets.is_resident:
            narrow = self._y_lies_within(1e30)  # or float32 could not hold the results
        self.dtype: np.dtype[Any] = np.dtype(np.float32 if narrow else np.float64)
        self.work_dtype = np.dtype(np.float64)
        if narrow and self.n_targets >= MANY_TARGETS and self._y_lies_within(1e12):  # it is squared
            self.work_dtype = self.dtype
        self.compute_on(self.features.device)
        if len(self.rows) < self.n_samples and not isinstance(X, Strips):
            check_finite(self.features, "X")  # sums over the other rows would never meet these
        if self.standardize and not self.features.has_entries:
            raise ValueError(
                "standardize=True needs the columns of X, which a LinearOperator hides."
            )

    def compute_on(self, device: Device) -> None:
        self.device = device
        if self.work_dtype == np.float32 and device.rounds_float32:
            self.work_dtype = np.dtype(np.float64)

    @cached_property
    def scale(self) -> Array | None:
        if not self.standardize:
            return None
        squares = self._moments[1] if self.fit_intercept else self._compute_squares(self.weights)
        return 1 / np.sqrt(np.where((squares > 0) & self.is_scaled, squares / self.weight, 1.0))

    def get_split_scale(self, split: Split) -> Array | None:
        """The factors that standardize the columns of ``Z`` by a split's training rows alone.

        None without ``standardize``, and for all rows. The first call for a split reads ``X`` once.
        """
        if self.scale is None or split is self.whole:
            return None
        if split not in self._split_scales:
            weights = self.weights * np.bincount(split.train, minlength=self.n_samples)
            variances = self._compute_squares(weights) / weights.sum() * self.scale**2
            self._split_scales[split] = self.compute_relative_scale(variances)
        return self._split_scales[split]

    def compute_relative_scale(self, variances: Array) -> Array:
        """The factors that standardize columns of ``Z`` with the given variances.

        A constant column keeps the units of ``X``, which matters only without an intercept.
        """
        assert self.scale is not None
        constant = 1.0 if self.fit_intercept else self.scale**2
        return 1 / np.sqrt(np.where((variances > 0) & self.is_scaled, variances, constant))

    def with_entries(self, reason: str) -> "Dataset":
        """The same problem, with a ``LinearOperator`` written out."""
        return (
            self if self.features.has_entries else self.changed(materialise(self.X, reason), self.Y)
        )

    def changed(self, X: Any, Y: Array) -> "Dataset":
        """Other features or targets, with the same weights and settings."""
        data = Dataset(X, Y, self.weights if self.weighted else None, **self.settings)
        data.count = self.count
        return data

    @property
    def settings(self) -> dict[str, Any]:
        return {"fit_intercept": self.fit_intercept, "standardize": self.is_scaled}

    def _y_lies_within(self, limit: float) -> bool:
        """Whether a sample of each weighted target has a size between ``1 / limit`` and that."""
        sample = self.rows[:: 1 + len(self.rows) // 16]
        sizes = np.abs(self.y(sample)).max(axis=0) * np.sqrt(self.weights.max())
        return bool(((sizes == 0) | ((sizes > 1 / limit) & (sizes < limit))).all())

    @cached_property
    def centered_features(self) -> Storage:
        """``X`` shifted by a rough center, even without an intercept, for accurate variances."""
        return self.features if self.fit_intercept else store(self.X, self.weights)

    def _compute_squares(self, weights: Array) -> Array:
        return self._varying_moments(self.centered_features, weights)[1]

    def _varying_moments(self, features: Storage, weights: Array) -> tuple[Array, Array]:
        """Means and centred sums of squares, which are zero where only rounding varies."""
        mean, squares = features.moments(weights)
        deviations = np.sqrt(self.checked(squares) / weights.sum())
        return mean, squares * (deviations > np.hypot(features.rounding, np.sqrt(1e3 * EPS) * mean))

    @cached_property
    def rounding(self) -> Array:
        """The error that each column's offset leaves in its entries of ``Z``."""
        return self.features.rounding * (1.0 if self.scale is None else self.scale)

    def checked(self, sums: Array) -> Array:
        """Pass on sums over ``X``. They stand in for a pass of its own that looks for NaN."""
        if not np.isfinite(sums).all():
            check_finite(self.features, "X")
            if not self.features.has_entries:
                raise ValueError("A product with the LinearOperator X contains NaN or infinity.")
            raise ValueError(
                "The squares of X, times the sample weights, overflow. Rescale X or the weights."
            )
        return sums

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        mean, squares = self._varying_moments(self.features, self.weights)
        if not self.fit_intercept:
            mean, squares = np.zeros_like(mean), squares + self.weight * mean**2
        return mean, self.checked(squares)

    @cached_property
    def column_squares(self) -> Array:
        """The diagonal of the centred ``Z'WZ``."""
        return self._moments[1] if self.scale is None else self._moments[1] * self.scale**2

    @cached_property
    def mean(self) -> Array:
        """The weighted mean of ``Z``, or zero without an intercept."""
        if "_moments" in vars(self) or not self.fit_intercept:
            known = self._moments[0] if self.fit_intercept else np.zeros(self.n_features)
            return known if self.scale is None else known * self.scale
        return self.transposed_times(self.weights[self.rows, None] / self.weight, self.rows)[:, 0]

    def products(self, rough: bool, dual: bool) -> Products:
        """Products with the unscaled features. ``rough`` allows float32 arithmetic."""
        # Narrowing float64 on the fly only repays its cost when both halves of a pass share it.
        rough &= self.features.dtype.itemsize < 8 or self.features.fuses(dual)
        rough &= not self.device.rounds_float32
        # Rows of no weight may hold anything, even values that overflow float32.
        rough &= bool(1e-8 < self.weights.max() < 1e8) and len(self.rows) == self.n_samples
        return self.features.products(lambda: np.sqrt(self._moments[1] / self.weight), rough)

    def training_weight(self, split: Split) -> float:
        if split.of_partition and not self.weighted:
            return self.weight - len(split.test)
        return float(self.weights[split.train].sum())

    def scaled(self, matrix: Array) -> Array:
        """Multiply row ``j`` of a matrix by the scale of feature ``j``."""
        return matrix if self.scale is None else matrix * self.scale[:, None].astype(matrix.dtype)

    def in_original_units(self, mean: Array) -> Array:
        """The row of ``X`` that corresponds to a row of ``Z``."""
        return self.features.shift + (mean if self.scale is None else mean / self.scale)

    def block(self, rows: Array) -> Array:
        """``Z[rows]``, not to be written to."""
        return self.scaled(self.features.block(as_slice(rows)).T).T

    def times(self, matrix: Array, rows: Array) -> Array:
        """``Z[rows] @ matrix``"""
        return self.features.times(self.scaled(matrix), rows)

    def transposed_times(self, matrix: Array, rows: Array) -> Array:
        """``Z[rows].T @ matrix``"""
        return self.scaled(self.features.transposed_times(matrix, rows))

    def y(self, rows: Index, targets: slice = ALL, dtype: Any = np.float64) -> Array:
        """The shifted targets on some rows, not to be written to."""
        return self.targets.block(
            rows if isinstance(rows, slice) else as_slice(rows), targets, dtype
        )

    def target_squares(self, targets: slice) -> Array:
        """Some targets' weighted sums of squares about their means."""
        return self.weights[self.rows] @ self.centred_y(self.rows, targets, np.float64)[0] ** 2

    def centred_y(self, rows: Array, targets: slice, dtype: Any) -> tuple[Array, Array]:
        """The targets on training rows, less their weighted mean there, and that mean."""
        y = self.y(rows, targets, dtype)
        if not self.fit_intercept:
            return y, np.zeros(y.shape[1], dtype)
        weights = self.weights[rows]
        mean = (weights / weights.sum()).astype(dtype) @ y
        return y - mean, mean
