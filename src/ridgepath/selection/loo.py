"""Sources of leave-one-out predictions."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ridgepath.bases.exact import ColumnBasis, ExactBasis
from ridgepath.data.dataset import MANY_TARGETS, Dataset
from ridgepath.data.storage import Storage
from ridgepath.data.strips import Harvest
from ridgepath.runtime import memory, threads
from ridgepath.runtime.arrays import ALL, Array, batches
from ridgepath.runtime.devices import HOST, to_host
from ridgepath.selection.candidates import Candidates
from ridgepath.selection.left_out import LeftOut
from ridgepath.selection.left_out_many import ManyLeftOut, Shapes, are_many
from ridgepath.selection.scoring import tally
from ridgepath.selection.source import Batch, Source, Supplier, only


def loo_supplier(
    basis: ExactBasis, candidates: Candidates, exactly: bool, constraints: int | None
) -> Supplier:
    """A supplier of any of the candidates. ``exactly`` rules out an error of 1e-6."""
    data, exactly = basis.data, exactly or constraints is not None
    if isinstance(basis, ColumnBasis) and basis.U is None and not data.features.is_resident:
        return partial(_BesideRows, basis, basis.left_vectors, constraints)
    large = 8 * len(data.rows) * len(basis.spectrum.values) > 2 * memory.BATCH_BYTES
    if isinstance(basis, ColumnBasis) and large and data.n_targets < MANY_TARGETS:
        return partial(LeaveOneOut, basis, basis.left_vectors, constraints)
    U = basis.left_vectors(ALL)
    if data.work_dtype == np.float32 and _is_uneven(U, basis.spectrum.values):
        data.work_dtype = np.dtype(np.float64)
    many = are_many(data) and data.device is HOST and not exactly
    if many and (shapes := Shapes.find(basis, U, candidates)):
        return partial(ManyLeftOut, shapes)
    there = data.device.put(U)
    return partial(LeaveOneOut, basis, lambda at: there[at, :], constraints)


def _is_uneven(U: Array, values: Array) -> bool:
    """Whether some rows dwarf the rest. Their residuals are then too small a share for float32."""
    sizes = np.einsum("ij,j,ij->i", U, values, U)
    return bool(sizes.max() > 300 * np.median(sizes))


class LeaveOneOut(Source):
    def __init__(
        self,
        basis: ExactBasis,
        vectors: Callable[[slice], Any],
        constraints: int | None,
        candidates: Candidates,
    ) -> None:
        super().__init__(basis.data, basis.data.rows, basis.targets, candidates)
        self.basis, self.vectors = basis, vectors
        self.formula = LeftOut(basis, candidates, constraints=constraints)
        self.rank, width = len(basis.spectrum.values), self.formula.width
        room = 1 if basis.data.device is HOST else 16
        self.batch_size = 2 * room * memory.BATCH_BYTES / (width * max(self.rank, 256))
        self.block_size = room * max(2 * memory.CACHE_BYTES / (width + 8 * self.rank), 512)

    def blocks(self, batch: Batch) -> list[slice]:
        if len(batch.y) > 1 and self.rank > 256:  # each block builds the filtered loadings
            return batches(len(self.rows), self.rank)
        return super().blocks(batch)

    def open(self, targets: slice) -> Batch:
        def predict(at: slice) -> Any:
            return self.formula.predict(self.vectors(at), loadings, y[:, at], self.weights[at])

        loadings, centre = self.basis.load(targets)
        y = self.data.y(self.rows, targets, loadings.dtype).T - centre[:, None]
        return Batch(predict, y, centre)


@dataclass(frozen=True)
class _Errand:
    """Leave out each row of a strip, and ``keep`` something of the predictions."""

    formula: LeftOut
    directions: Array
    offset: Array
    loadings: Array
    targets: slice
    y_shift: Array
    y_centre: Array
    block_size: int
    keep: Callable[[Any, Array, Array], Harvest]


def _leave_out(strip: Storage, Y: Array, weights: Array, errand: _Errand) -> Harvest:
    def block(at: slice) -> Harvest:
        w, y = weights[rows[at]], Y[rows[at], errand.targets] - errand.y_shift - errand.y_centre
        y = y.T.astype(errand.loadings.dtype, order="C")
        U = (strip.images(directions, rows[at]) - offset) * put(np.sqrt(w)[:, None])
        return errand.keep(errand.formula.predict(U, errand.loadings, y, w), y, w)

    rows, put = np.flatnonzero(weights), strip.device.put
    directions, offset = put(errand.directions), put(errand.offset)
    return threads.total(block, batches(len(rows), errand.block_size)) or Harvest()


def _tallied(predictions: Any, y: Array, weights: Array) -> Harvest:
    return Harvest(total=tally(predictions, y, weights, False))


def _picked(pick: Array | None, predictions: Any, y: Array, weights: Array) -> Harvest:
    return Harvest([only(predictions, pick)])


class _BesideRows(LeaveOneOut):
    """For tall data that is out of reach: ``U`` is as large as ``X``, so it is never fetched."""

    basis: ColumnBasis

    def _send(self, targets: slice, keep: Callable[..., Harvest]) -> tuple[Harvest, Batch]:
        basis, data, batch = self.basis, self.data, self.open(targets)
        first = self.blocks(batch)[0]
        errand = _Errand(
            self.formula,
            data.scaled(basis.directions),
            basis.mean @ basis.directions,
            basis.load(targets)[0],
            targets,
            data.targets.shift[targets],
            batch.centre,
            first.stop,
            keep,
        )
        return data.features.over_rows(_leave_out, [data.Y, data.weights], [errand]), batch

    def sums(self, targets: slice, products: bool) -> tuple[Array, Array]:
        if products:
            return super().sums(targets, products)
        found, batch = self._send(targets, _tallied)
        return found.total, batch.y

    def predictions(self, targets: slice, pick: Array | None = None) -> Array:
        found, batch = self._send(targets, partial(_picked, pick))
        return np.concatenate(found.parts, axis=2) + batch.centre[:, None]


class Stored(Source):
    """Left-out predictions that were made already, by a fit for each row or in closed form."""

    batch_size = block_size = 2**20

    def __init__(
        self, data: Dataset, everyone: Candidates, found: Array, candidates: Candidates
    ) -> None:
        """``found`` has the predictions of ``everyone``, of shape (candidates, targets, rows)."""
        super().__init__(data, data.rows, slice(0, data.n_targets), candidates)
        self.found = _select_candidates(found, everyone, candidates)

    def open(self, targets: slice) -> Batch:
        y, centre = self.data.centred_y(self.rows, targets, np.float64)
        return Batch(lambda at: self.found[:, targets, at] - centre[:, None], y.T, centre)


def _select_candidates(found: Array, everyone: Candidates, candidates: Candidates) -> Array:
    if candidates is everyone:
        return found
    same = candidates.methods[:, None] == everyone.methods
    same &= candidates.alphas[:, None] == everyone.alphas
    return found[same.argmax(axis=1)]


class PartlyRefitted(Source):
    """The closed form, with the predictions ``found`` for the rows at ``positions``."""

    def __init__(
        self,
        closed_form: Supplier,
        positions: Array,
        everyone: Candidates,
        found: Array,
        candidates: Candidates,
    ) -> None:
        self.inner = inner = closed_form(candidates)
        super().__init__(inner.data, inner.rows, inner.targets, candidates)
        self.positions, self.found = positions, _select_candidates(found, everyone, candidates)
        self.batch_size, self.block_size = inner.batch_size, inner.block_size

    def open(self, targets: slice) -> Batch:
        def predict(at: slice) -> Array:
            predictions = np.array(to_host(batch.predict(at)))
            own = slice(*np.searchsorted(self.positions, (at.start, at.stop)))
            refitted = self.found[:, targets, own] - batch.centre[:, None]
            predictions[:, :, self.positions[own] - at.start] = refitted
            return predictions

        batch = self.inner.open(targets)
        return replace(batch, predict=predict)


def merge_copies(data: Dataset, copies: Array) -> Dataset:
    """The same fits, with each row's weight and target merged into its first copy's."""
    firsts, weights = data.rows[copies], data.weights[data.rows]
    totals = np.bincount(firsts, weights, data.n_samples)
    Y = data.Y.astype(np.result_type(data.Y, data.dtype))
    changes = (Y[data.rows] - Y[firsts]) * (weights / totals[firsts])[:, None]
    np.add.at(Y, firsts, changes.astype(Y.dtype))
    return Dataset(data.X, Y, totals, **data.settings)


class CopiesLeftOut(Source):
    """Leave-one-out on the output of ``merge_copies``, expanded to the rows of ``data``."""

    block_size = 2**20

    def __init__(
        self, data: Dataset, copies: Array, merged: Supplier, candidates: Candidates
    ) -> None:
        super().__init__(data, data.rows, slice(0, data.n_targets), candidates)
        self.inner = merged(candidates)
        self.indices = np.searchsorted(self.inner.rows, data.rows[copies])
        size = 4 * memory.BATCH_BYTES / (8 * len(candidates) * len(self.rows))
        self.batch_size = min(size, self.inner.batch_size)

    def open(self, targets: slice) -> Batch:
        y, centre = self.data.centred_y(self.rows, targets, np.float64)
        offset = (self.inner.data.targets.shift - self.data.targets.shift)[targets] - centre
        found = self.inner.predictions(targets) + offset[:, None]
        return Batch(lambda at: found[:, :, self.indices[at]], y.T, centre)

    def compute_training_means(self, targets: slice, y: Array) -> Array:
        merged = self.inner.data.centred_y(self.inner.rows, targets, np.float64)[0].T
        return self.inner.compute_training_means(targets, merged)[:, self.indices]
