"""The exact engine: a whole SVD of each training set, by the cheapest route that is accurate.

Tall data goes through ``X'X`` and wide data through ``X X'``. Where squaring loses directions that
matter, a QR factorisation of the rows takes over, at several times the cost.
"""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from ridgepath.bases.basis import Basis, HeldOut, IllConditioned
from ridgepath.bases.factorise import Demand, Eigen, column_eigen, eigen, graded_svd, lapack
from ridgepath.bases.normal_equations import (
    compute_dual_energy,
    compute_primal_energy,
    compute_rounding_weight,
    compute_row_weights,
    compute_training_mean,
)
from ridgepath.data.dataset import MANY_TARGETS, Dataset, Split
from ridgepath.data.grams import ColumnGrams, RowGram, Sums, carries_targets
from ridgepath.filters import Spectrum
from ridgepath.runtime import memory
from ridgepath.runtime.arrays import ALL, EPS, Array, batches

_FLOAT32_ORDER = 1000
_CHEAP_REFINEMENT = 1e6
_CHEAP_QR = 1e8  # operations; below this a QR factorisation is worth it for a few more digits


class ExactBasis(Basis):
    def __init__(self, data: Dataset, split: Split, found: Eigen) -> None:
        super().__init__(data, split, slice(0, data.n_targets))
        self.spectrum = Spectrum(found.values, data.training_weight(split))
        self.error, self.smallest = found.error, found.smallest

    @cached_property
    def train(self) -> Array:
        return self.split.train

    @cached_property
    def roots(self) -> Array:
        return np.sqrt(self.data.weights[self.train])[:, None]

    @abstractmethod
    def left_vectors(self, positions: slice) -> Array:
        """Some rows of ``U``, by their positions among the training rows."""

    @cached_property
    def _loader(self) -> Any:
        U = self.left_vectors(ALL)
        U = (U * self.roots if self.data.weighted else U).astype(self.data.work_dtype, copy=False)
        return self.data.device.put(U)

    def load(self, targets: slice) -> tuple[Array, Array]:
        y, mean = self.data.centred_y(self.train, targets, self.data.work_dtype)
        return self.data.device.product(y.T, self._loader), mean


class ColumnBasis(ExactBasis):
    """A basis that holds ``V``."""

    costly_coefficients = False
    U: Array | None = None

    def __init__(
        self,
        data: Dataset,
        split: Split,
        found: Eigen,
        mean: Array,
        loaded: tuple[Array, Array] | None,
        test_sums: Sums | None = None,
    ) -> None:
        super().__init__(data, split, found)
        self.directions = found.vectors / np.sqrt(found.values)
        self.mean, self.loaded, self.test_sums = mean, loaded, test_sums

    def refine(self) -> None:
        """Correct the loadings by the least-squares residual, taken in extended precision."""
        assert self.loaded is not None
        (loadings, y_mean), data, rows = self.loaded, self.data, self.train
        Z = data.block(rows).astype(np.longdouble) - self.mean
        coef = self.directions.astype(np.longdouble) @ loadings.T
        weighted = self.roots**2 * (data.y(rows) - (y_mean + Z @ coef))
        loadings += weighted.T @ Z @ self.directions
        y_mean += data.fit_intercept * weighted.sum(axis=0) / self.spectrum.weight

    def _images(self, rows: Array) -> Array:
        data = self.data
        if data.device is not data.features.device:  # stand-in rows, and a device to spare
            images = data.device.product(data.block(rows), self.directions)
        else:
            images = data.times(self.directions, rows)
        images -= self.mean @ self.directions
        return images

    def left_vectors(self, positions: slice) -> Array:
        if self.U is not None:
            return self.U[positions]
        images = self._images(self.train[positions])
        return images * self.roots[positions] if self.data.weighted else images

    def load(self, targets: slice) -> tuple[Array, Array]:
        data = self.data
        if self.loaded is None:
            if data.features.is_resident:
                return super().load(targets)
            y, mean = data.centred_y(self.train, targets, np.float64)
            cross = data.transposed_times(y * self.roots**2, self.train)
            return data.device.product(cross.T, self.directions), mean
        loadings, means = (part[targets].astype(self.data.work_dtype) for part in self.loaded)
        return loadings, means

    def held_out(self) -> HeldOut:
        test, data = self.split.test, self.data
        near = data.features.is_resident
        if (near and data.n_targets >= MANY_TARGETS) or data.is_wide:
            return HeldOut(self._images(test).astype(data.work_dtype, copy=False).__getitem__)
        held = HeldOut(lambda at: data.block(test[at]), self.directions, self.mean, self.test_sums)
        return held if near else replace(held, times=lambda M, at: data.times(M, test[at]))

    def coefficients(self, fits: Array | None) -> Array:
        return self.directions if fits is None else self.directions @ fits.T

    def centre(self) -> Array:
        return self.mean


class RowBasis(ExactBasis):
    """A basis that holds ``U``."""

    def __init__(self, data: Dataset, split: Split, found: Eigen, gram: RowGram) -> None:
        super().__init__(data, split, found)
        self.U, self.split_scale = found.vectors, gram.split_scale
        if len(split.test):  # ``gram`` may be the split's own, and is not kept
            self._held_out_products = gram.between(split.test, self.train)

    def left_vectors(self, positions: slice) -> Array:
        return self.U[positions]

    def _dual(self, fits: Array | None) -> Array:
        values = self.spectrum.values
        dual = (
            self.U / values if fits is None else self.data.device.product(self.U, (fits / values).T)
        )
        return compute_row_weights(self.data, dual, self.roots)

    def row_weights(self) -> Array:
        return self._dual(None)

    def held_out(self) -> HeldOut:
        unit = self.spectrum.values.max(initial=0.0) or 1.0
        products = self._held_out_products * self.roots.T
        products = (products / unit).astype(self.U.dtype, copy=False)
        images = self.data.device.product(products, self.U)
        images *= unit / self.spectrum.values
        return HeldOut(images.astype(self.data.work_dtype, copy=False).__getitem__)

    def coefficients(self, fits: Array | None) -> Array:
        dual, values = self._dual(fits), self.spectrum.values
        if fits is None and len(values) and 1e-15 < 1e-6 * values[-1] < values[0] < 1e20:
            dual = dual.astype(self.data.work_dtype, copy=False)
        coef = self.data.transposed_times(dual, self.train)
        return coef if self.split_scale is None else coef * self.split_scale[:, None] ** 2

    def centre(self) -> Array:
        return compute_training_mean(self.data, self.split)


def bytes_needed(data: Dataset) -> float:
    """The Gram matrix, a working copy, the eigenvectors and LAPACK's workspace."""
    return 6 * 8.0 * data.side**2


class Factoriser:
    """Exact bases for the splits of one data set, right for every alpha from ``smallest`` up."""

    def __init__(
        self, data: Dataset, splits: Sequence[Split], smallest: float, least_squares: bool = False
    ) -> None:
        """``least_squares`` spends more on the last digits of an unpenalised fit."""
        self.data = data
        cheap = len(data.rows) * data.n_features * data.side <= _CHEAP_QR
        # Long sums of a few distinct values, as in one-hot columns, gather rounding of one sign.
        arithmetic = EPS * max(8 * np.sqrt(data.side), min(len(data.rows), 10**6) / 8)
        resolution = max(float(np.finfo(data.dtype).eps), arithmetic, data.features.resolution)
        # Large folds whose targets are scored in float32 may be factorised in it too.
        rough = bool(splits) and data.side >= _FLOAT32_ORDER and data.work_dtype == np.float32
        trust = 1e-6 if least_squares else 1e-8 if cheap else 1e-11
        self.demand = Demand(smallest, trust, resolution, rough, data.device)
        self.grams: RowGram | ColumnGrams | None = None
        if not (least_squares and cheap and data.features.is_resident):
            self.grams = RowGram(data) if data.is_wide else ColumnGrams(data, splits)

    def basis(self, split: Split) -> ExactBasis:
        """With ``standardize``, the basis is that of the columns scaled by the training rows."""
        try:
            if isinstance(self.grams, RowGram):
                scale = self.data.get_split_scale(split)
                grams = self.grams if scale is None else RowGram(self.data, split_scale=scale)
                return self._from_rows(split, grams)
            if self.grams is not None:
                return self._from_columns(split, *self.grams.of(split))
        except IllConditioned:
            pass
        return self._from_qr(split)

    def _get_scale(self, split: Split, mean_squares: Array) -> Array:
        """A split's scale. With an intercept, ``mean_squares`` are the variances that it needs."""
        data = self.data
        if data.fit_intercept:
            return data.compute_relative_scale(mean_squares)
        return cast(Array, data.get_split_scale(split))

    def _from_columns(self, split: Split, train: Sums, test: Sums | None) -> ExactBasis:
        def energy(probe: Array) -> float:
            return compute_primal_energy(
                data, split, _embed(probe[:, None], active) * scale[:, None]
            )

        data = self.data
        mean, y_mean = train.means(data.fit_intercept)
        gram = train.squares - np.outer(mean, train.weight * mean)
        sizes = train.squares.diagonal()
        active = gram.diagonal() > 1e3 * EPS * sizes + train.weight * data.rounding**2
        scale = np.ones(data.n_features)
        if data.standardize and split is not data.whole:
            scale = self._get_scale(split, gram.diagonal() * active / train.weight)
            gram, sizes = gram * scale * scale[:, None], sizes * scale**2
        found = Eigen(np.zeros(0), np.zeros((0, 0)), EPS)
        if active.any():
            gram = gram if active.all() else gram[np.ix_(active, active)]
            found = column_eigen(gram, sizes[active], self.demand, energy)
        found = replace(found, vectors=_embed(found.vectors * scale[active, None], active))
        if not carries_targets(data):
            return ColumnBasis(data, split, found, mean, None)
        loadings = train.cross(mean, y_mean).T @ found.vectors / np.sqrt(found.values)
        return ColumnBasis(data, split, found, mean, (loadings, y_mean), test)

    def _from_rows(self, split: Split, grams: RowGram) -> ExactBasis:
        def energy(probe: Array) -> float:
            return compute_dual_energy(data, split, probe[:, None], grams.split_scale)

        data = self.data
        weights = data.weights[split.train]
        roots = np.sqrt(weights)[:, None]
        gram = grams.between(split.train, split.train)
        if data.weighted:
            gram *= roots
            gram *= roots.T
        sizes = grams.diagonal(split.train) * weights
        found = eigen(gram, sizes, self.demand, energy, spare=int(data.fit_intercept))
        return RowBasis(data, split, found, grams)

    def _from_qr(self, split: Split) -> ExactBasis:
        """Triangularise ``[1, Z]`` block by block. Dropping the first row then centres it."""
        data, first = self.data, int(self.data.fit_intercept)
        n, p = len(split.train), data.n_features
        fetched = memory.MB * (1 if data.features.is_resident else 32)
        height = min(n, max(4 * p, fetched // (8 * p)))
        memory.require(
            6 * 8.0 * height * p,
            "X is too ill-conditioned for its Gram matrix, and a QR factorisation of it",
            "Pass standardize=True if its columns are in very different units, or larger alphas.",
        )
        R, rotated = np.zeros((0, first + p)), np.zeros((0, data.n_targets))
        for piece in batches(n, height):
            rows = split.train[piece]
            roots = np.sqrt(data.weights[rows])[:, None]
            block = roots * np.hstack([np.ones((len(rows), first)), data.block(rows)])
            Q, R = lapack(np.linalg.qr, np.vstack([R, data.checked(block)]))
            rotated = Q.T @ np.vstack([rotated, roots * data.y(rows)])
        mean = R[0, 1:] / R[0, 0] if first else np.zeros(p)
        y_mean = rotated[0] / R[0, 0] if first else np.zeros(data.n_targets)
        norms = np.linalg.norm(R[:, first:], axis=0)
        R, rotated = R[first:, first:], rotated[first:]
        rounding = data.rounding * np.sqrt(compute_rounding_weight(data, split))
        active = np.linalg.norm(R, axis=0) > 1e3 * EPS * norms + rounding

        scale = np.ones(p)
        if data.standardize and split is not data.whole:
            squares = (R**2).sum(axis=0) * active
            scale = self._get_scale(split, squares / data.training_weight(split))

        # The rank is that of the columns evened out, so it does not depend on their units.
        U, even, Vt = lapack(np.linalg.svd, R[:, active] / norms[active], full_matrices=False)
        noise = np.linalg.norm(Vt * (rounding[active] / norms[active]), axis=1) * np.sqrt(
            max(p / n, 1)
        )
        kept = even > noise + max(self.demand.resolution, 4 * EPS * even.max(initial=0.0))
        V, singular, turn = graded_svd((norms * scale)[active, None] * Vt[kept].T * even[kept])
        left = U[:, kept] @ turn
        # Rebuilt from the rows, U would lose the tiny entries that very uneven weights give it.
        whole = Q[:, first:] @ left if height == n else None
        error = EPS * (even.max(initial=1.0) / even[kept].min(initial=1.0) if whole is None else 1)
        found = Eigen(singular**2, _embed(V * scale[active, None], active), error)
        basis = ColumnBasis(data, split, found, mean, (rotated.T @ left, y_mean))
        basis.U = whole
        if self.grams is None and n * p * data.n_targets <= _CHEAP_REFINEMENT:
            basis.refine()
        return basis


def _embed(vectors: Array, active: Array) -> Array:
    """Give the inactive features rows of zeros."""
    if active.all():
        return vectors
    full = np.zeros((len(active), vectors.shape[1]))
    full[active] = vectors
    return full
