"""The held-out predictions of one split."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ridgepath.bases.basis import Basis, HeldOut
from ridgepath.data.dataset import MANY_TARGETS
from ridgepath.runtime import memory
from ridgepath.runtime.arrays import ALL, Array, batches
from ridgepath.runtime.devices import HOST
from ridgepath.selection.bands import Bands
from ridgepath.selection.candidates import Candidates
from ridgepath.selection.source import Batch, Source, Supplier

# By item size: squared errors beneath this share of the target's own have cancelled away.
_CANCELLED = {4: 1e-3, 8: 1e-7}


_SCORE_ERROR = 5e-4


def fold_supplier(basis: Basis) -> Supplier:
    return partial(Fold, basis, basis.held_out())


class Fold(Source):
    """Scores come from a Gram matrix or from ``Bands`` where possible, and else from the rows."""

    def __init__(self, basis: Basis, held_out: HeldOut, candidates: Candidates) -> None:
        super().__init__(basis.data, basis.split.test, basis.targets, candidates)
        self.basis, self.held_out, self.split = basis, held_out, basis.split
        rank = len(basis.spectrum.values)
        self._narrow_batch = memory.BATCH_BYTES / (8 * len(candidates) * max(rank, 256))
        self.batch_size = self._narrow_batch
        self.block_size = 4 * memory.CACHE_BYTES / (8 * (len(candidates) + rank))
        if not basis.data.features.is_resident:
            self.block_size *= 32
        self.bands = None
        many = basis.targets.stop - basis.targets.start >= MANY_TARGETS
        if (
            many
            and held_out.rotation is None
            and held_out.sums is None
            and len(candidates) > 6
            and rank > 16
        ):
            fractions = candidates.fractions(basis.spectrum)
            if fractions is not None:
                self.roots = np.sqrt(self.weights).astype(basis.data.work_dtype)
                images = held_out.features(ALL) * self.roots[:, None]
                self.bands = Bands(fractions, basis.spectrum.values, images, basis.data.device)
                self.batch_size = min(max(memory.BATCH_BYTES / (8 * basis.data.n_samples), 64), 512)
                self.batch_size *= 1 if basis.data.device is HOST else 16

    def _y(self, targets: slice, centre: Array) -> Array:
        return np.subtract(
            self.data.y(self.rows, targets, centre.dtype).T, centre[:, None], order="C"
        )

    def open(self, targets: slice) -> Batch:
        def predict(at: slice) -> Array:
            return self.held_out.predict(rotated, at, self.data.device).reshape(*fits.shape[:2], -1)

        loadings, centre = self.basis.load(targets)
        fits = self.candidates.fit(self.basis.spectrum, loadings)
        rotated = self.held_out.rotate(fits.reshape(len(fits) * len(loadings), fits.shape[2]))
        return Batch(predict, self._y(targets, centre), centre)

    def sums(self, targets: slice, products: bool) -> tuple[Array, Array]:
        if self.bands is None and self.held_out.sums is None:
            return super().sums(targets, products)
        loadings, centre = self.basis.load(targets)
        y = self._y(targets, centre)
        if self.bands is not None:
            (p, pp, py), error = self.bands.sums(loadings, y * self.roots, self.roots), np.zeros(1)
        else:
            p, pp, py, error = self._from_gram(loadings, centre, targets)
        yy = (y * y) @ self.weights.astype(y.dtype)
        sums = np.stack([yy - 2 * py + pp, p, pp, py])
        cancelled = sums[0].min(axis=0) < _CANCELLED[y.itemsize] * yy
        cancelled |= (error > _SCORE_ERROR * sums[0]).any(axis=0)
        for own in batches(len(y), self._narrow_batch):
            if cancelled[own].any():
                again = slice(targets.start + own.start, targets.start + own.stop)
                sums[:, :, own] = super().sums(again, True)[0]
        return sums, y

    def _from_gram(self, loadings: Array, y_centre: Array, targets: slice) -> tuple[Array, ...]:
        """Sums of the predictions, their squares and their products with ``y``; and the error."""

        def quadratic(matrix: Array) -> Array:
            return np.vecdot(coef @ matrix, coef).reshape(shape)

        held, sums = self.held_out, self.held_out.sums
        assert sums is not None
        centre = np.zeros(sums.n_features) if held.centre is None else held.centre
        fits = self.candidates.fit(self.basis.spectrum, loadings)
        shape = fits.shape[:2]
        coef = held.rotate(fits.reshape(shape[0] * shape[1], fits.shape[2]))
        offsets, p = (np.reshape(coef @ each, shape) for each in (centre, sums.totals))
        pp = quadratic(sums.squares) - offsets * (2 * p - sums.weight * offsets)
        cross = sums.cross(centre, y_centre, self.basis.local(targets))
        py = np.vecdot(coef.reshape(*shape, coef.shape[1]), cross.T)
        error = np.zeros(1) if sums.rounding is None else quadratic(sums.rounding)
        return p - sums.weight * offsets, pp, py, error

    def model(self, candidate: int, targets: slice) -> Callable[[], tuple[Array, Array]]:
        def compute() -> tuple[Array, Array]:
            data, basis = self.data, self.basis
            loadings, centre = basis.load(targets)
            fits = self.candidates[candidate : candidate + 1].fit(basis.spectrum, loadings)[0]
            coef = data.scaled(basis.coefficients(fits)).T
            at_centre = centre + data.targets.shift[targets]
            return coef, at_centre - coef @ data.in_original_units(basis.centre())

        return compute
