"""Leave-one-out for many targets, at the price of some twenty alphas.

Whatever the row and the candidate, a left-out residual is ``y_rest`` and the loadings under some
filter, and those filters are smooth in the eigenvalue. So a few *shapes* span them all. Each target
is multiplied out once for each shape, and each row mixes the results with weights of its own, which
all targets share. The shapes are tried against the formula before they are trusted.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ridgepath.bases.exact import ExactBasis
from ridgepath.data.dataset import Dataset
from ridgepath.data.strips import Harvest
from ridgepath.paths import load_all
from ridgepath.runtime import memory, threads
from ridgepath.runtime.arrays import Array, batches
from ridgepath.selection.candidates import Candidates
from ridgepath.selection.left_out import LeftOut
from ridgepath.selection.source import Batch, Source, only

_MOST_SHAPES = 48
_KEPT_BYTES = 256 * memory.MB


def are_many(data: Dataset) -> bool:
    """Whether the targets' share of the work outweighs what the shapes cost, and is noticeable."""
    each_row = data.n_targets * (data.side + 100)
    return each_row > 3000 and each_row * len(data.rows) > 2e6


def _tolerance(data: Dataset) -> float:
    """For the filters. A score averages their error out over the rows."""
    return 3e-4 if data.work_dtype == np.float32 else min(1e-10 * len(data.rows) ** 2, 3e-6)


def _formula(basis: ExactBasis, candidates: Candidates) -> LeftOut:
    return LeftOut(basis, candidates, 2.5 - np.log10(_tolerance(basis.data)))


class _Mixer:
    """Gives each row's factors, of shape (rows, candidates, terms).

    They apply to ``y_rest``, and then to the loadings under each of the shapes. With no shapes
    given, they apply to the loadings one by one, and so are the filters themselves.
    """

    def __init__(self, formula: LeftOut, shapes: Array | None) -> None:
        self.formula, self.parts, self.spread = formula, [], shapes is not None
        for _, nodes, mix in formula.parts:
            f = nodes / (formula.values[:, None] + nodes)
            seen = f if shapes is None else (shapes @ f.view(np.float64)).view(f.dtype)
            terms = np.vstack([np.ones(len(nodes)), seen])
            if mix is not None and self.spread:  # many rows are coming, so mix it in just once
                terms = np.multiply(mix[:, None, :], terms, order="C").reshape(-1, len(nodes))
            self.parts.append((f, terms.conj().view(np.float64).T, mix))

    def factors(self, U: Array, weights: Array, dtype: Any = np.float64) -> Array:
        squares, found = U * U, []
        h_rest, has_rest = self.formula.rest(squares, weights)
        for f, terms, mix in self.parts:
            inverses = 1 / ((squares @ f.view(np.float64)).view(f.dtype) + h_rest[:, None])
            if mix is None:
                found.append(inverses[:, :, None] * terms)
            else:
                left = inverses if self.spread else np.multiply(inverses[:, None], mix, order="C")
                found.append((left.view(np.float64) @ terms).reshape(len(U), len(mix), -1))
        factors = np.concatenate(found, axis=1, dtype=dtype)
        factors[~has_rest, :, 0] = 0.0
        return factors


class _Trial:
    """The residuals of the formula itself, for the rows and targets that are hardest to match.

    Those are the largest and the most unusual rows, and the targets that lie most in the strong
    directions: their residuals are what is left when large terms cancel.
    """

    def __init__(self, basis: ExactBasis, U: Array, candidates: Candidates) -> None:
        data, values = basis.data, basis.spectrum.values
        loadings, centre = load_all(basis)
        squares = np.square(loadings, dtype=np.float64)
        weakness = squares @ (1 / values) / np.maximum(squares.sum(axis=1), np.finfo(float).tiny)
        order = np.argsort(np.where(weakness > 0, weakness, np.median(weakness)))
        targets = order[[0, 1, len(order) // 2, -1]]
        self.loadings, weights = loadings[targets].astype(np.float64), data.weights[data.rows]
        y = np.vstack([data.y(data.rows, slice(t, t + 1)).T - centre[t] for t in targets])

        sizes = U**2 @ np.column_stack([np.ones(len(values)), values, 1 / values])
        ranked = np.argsort(np.column_stack([sizes, weights * y[0] ** 2]), axis=0)
        self.extreme = np.unique(ranked[[0, -1]])
        rows = np.union1d(ranked[[0, -1, -2, -3]], np.linspace(0, len(U) - 1, 20).astype(int))
        self.U, self.weights, self.y = U[rows], weights[rows], y[:, rows]
        found = LeftOut(basis, candidates).predict(self.U, self.loadings, self.y, self.weights)
        self.residuals = (self.y - found).transpose(2, 0, 1) * np.sqrt(self.weights)[:, None, None]

    def error(self, formula: LeftOut, shapes: Array) -> float:
        """The largest relative error of a sum over the rows, or of a typical row."""
        rest = self.y.T * np.sqrt(self.weights)[:, None] - self.U @ self.loadings.T
        terms = (self.U[:, None, :] * shapes) @ self.loadings.T
        factors = _Mixer(formula, shapes).factors(self.U, self.weights)
        errors = (factors @ np.concatenate([rest[:, None], terms], axis=1) - self.residuals) ** 2
        sizes = self.residuals**2 + np.finfo(float).tiny
        overall, typical = errors.sum(axis=0) / sizes.sum(axis=0), np.median(errors / sizes, axis=0)
        return float(np.sqrt(max(overall.max(), typical.max())))


@dataclass(frozen=True)
class Shapes:
    """Orthonormal rows that span the filters, and any products with them that are kept."""

    basis: ExactBasis
    U: Array
    rows: Array
    kept: dict[tuple[int, ...], Array] = field(default_factory=dict)

    @classmethod
    def find(cls, basis: ExactBasis, U: Array, candidates: Candidates) -> "Shapes | None":
        """None where the formula itself would be as quick, or no few shapes can match it."""
        data, formula = basis.data, _formula(basis, candidates)
        most = min(_MOST_SHAPES, sum(nodes.nbytes for _, nodes, _ in formula.parts) // 16)
        if any(penalty for penalty, _, _ in formula.parts) or most < 12 or not U.shape[1]:
            return None
        trial, tolerance = _Trial(basis, U, candidates), _tolerance(data)
        sample = trial.extreme
        factors = _Mixer(formula, None).factors(U[sample], data.weights[data.rows[sample]])
        # A filter that is small beside the factor on y_rest has few digits, and needs few.
        scales = np.linalg.norm(factors[:, :, 1:], axis=2) + np.abs(factors[:, :, 0]) / 30
        filters = (factors[:, :, 1:] / scales[:, :, None]).reshape(-1, U.shape[1])
        sketch = np.random.default_rng(0).standard_normal((most, len(filters))) @ filters
        Q, R = np.linalg.qr(sketch.T / np.sqrt(most * len(sample) / 4))
        turn, sizes, _ = np.linalg.svd(R)
        for cut in (tolerance, tolerance / 30, tolerance / 1000):
            rows = (Q @ turn[:, sizes > cut]).T
            if trial.error(formula, rows) <= 3 * tolerance:
                return cls(basis, U, rows)
        return None


class ManyLeftOut(Source):
    block_size = 2.0**60

    def __init__(self, shapes: Shapes, candidates: Candidates) -> None:
        data = shapes.basis.data
        super().__init__(data, data.rows, shapes.basis.targets, candidates)
        self.shapes, self.mixer = shapes, _Mixer(_formula(shapes.basis, candidates), shapes.rows)
        self.size = data.work_dtype.itemsize * (len(shapes.rows) + 1)
        """The bytes of one row's and one target's terms."""
        self.batch_size = np.clip(
            2 * memory.BATCH_BYTES // (self.size * len(shapes.rows.T)), 128, 512
        )

    def open(self, targets: slice) -> Batch:
        def predict(at: slice) -> Array:
            return (self.predictions(targets) - centre[:, None])[:, :, at].astype(centre.dtype)

        centre = self.shapes.basis.load(targets)[1]
        return Batch(
            predict, self.data.y(self.rows, targets, centre.dtype).T - centre[:, None], centre
        )

    def _over_rows(
        self, targets: slice, keep: Callable[[Iterator[Array]], Harvest]
    ) -> tuple[Harvest, Array, Array]:
        """``keep`` gets some rows' weighted residuals, of shape (rows, candidates, targets)."""

        def terms(at: slice) -> Array:
            if (found := shapes.kept.get(key := (targets.start, targets.stop, at.start))) is None:
                found = shapes.U[at].astype(dtype, copy=False) @ operand.reshape(len(operand), -1)
                found = found.reshape(-1, *operand.shape[1:])
                found[:, 0] += y[at] * np.sqrt(self.weights[at, None]).astype(dtype)
                if self.size * len(y) * self.data.n_targets <= _KEPT_BYTES:
                    shapes.kept[key] = found
            return found

        def residuals(at: slice) -> Iterator[Array]:
            found = terms(at)
            factors = self.mixer.factors(shapes.U[at], self.weights[at], dtype)
            for few in batches(
                len(found), memory.CACHE_BYTES / (2 * len(self.candidates) * y[0].nbytes)
            ):
                yield factors[few] @ found[few]

        shapes, (loadings, centre) = self.shapes, self.shapes.basis.load(targets)
        dtype = loadings.dtype
        y = self.data.y(self.rows, targets, dtype) - centre
        filters = np.vstack([-np.ones(shapes.U.shape[1]), shapes.rows]).astype(dtype)
        operand = np.multiply(filters.T[:, :, None], loadings.T[:, None, :], order="C")
        blocks = batches(len(y), min(256, max(len(y) / 2 + 1, 64)))
        return threads.total(lambda at: keep(residuals(at)), blocks), y, centre

    def sums(self, targets: slice, products: bool) -> tuple[Array, Array]:
        def squares(pieces: Iterator[Array]) -> Harvest:
            return Harvest(total=sum(np.einsum("ict,ict->ct", r, r) for r in pieces))

        assert not products, "The shapes are too inexact for a weak model's correlation."
        found, y, _ = self._over_rows(targets, squares)
        return found.total[None], y.T

    def predictions(self, targets: slice, pick: Array | None = None) -> Array:
        def picked(pieces: Iterator[Array]) -> Harvest:
            return Harvest([only(r.transpose(1, 2, 0), pick) for r in pieces])

        found, y, centre = self._over_rows(targets, picked)
        return (y + centre).T - np.concatenate(found.parts, axis=2) / np.sqrt(self.weights)
