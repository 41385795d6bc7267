"""Storage for ``Strips``: each operation runs on every strip, as if that were the whole matrix."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import scipy.sparse

from ridgepath.data.dense import Dense, rough_centre
from ridgepath.data.products import Products
from ridgepath.data.sparse import Sparse
from ridgepath.data.storage import POOLED_WIDTH, Storage
from ridgepath.data.strip_products import StripProducts
from ridgepath.data.strips import COLUMNS, ROWS, Harvest, Own, Strips
from ridgepath.runtime import memory
from ridgepath.runtime.arrays import ALL, Array, Index

_READ = 1e-9  # nominal seconds for a byte from a disk, or from a worker's memory and back
_ROUND_TRIP = 0.05


def thick_enough(order: int, count: int = 1) -> int:
    """The ``least`` size of a strip that gives ``count`` Gram matrices of some order."""
    return 0 if count * order**2 <= 5 * POOLED_WIDTH**2 else min(2048 * count, 2 * order * count)


def _stored(
    function: Callable[..., Harvest], strip: Any, own: Any, by_column: Any, *shared: Any
) -> Harvest:
    shift, *others = by_column
    storage = Sparse(strip, None, shift) if scipy.sparse.issparse(strip) else Dense(strip, shift)
    return function(storage, *own, *shared, *others)


def _centre(strip: Any, weights: Array) -> Harvest:
    sparse = scipy.sparse.issparse(strip)
    return Harvest([Sparse(strip, weights).shift if sparse else rough_centre(strip, weights)])


def _keep(method: str, storage: Storage, *arguments: Any) -> Harvest:
    return Harvest([getattr(storage, method)(*arguments)])


def _add(method: str, storage: Storage, *arguments: Any) -> Harvest:
    return Harvest(total=getattr(storage, method)(*arguments))


def _times(storage: Storage, rows: Array, matrix: Array) -> Harvest:
    return Harvest([storage.times(matrix, rows)])


def _raw_moments(storage: Storage, weights: Array) -> Harvest:
    mean, squares = storage.moments(weights)
    return Harvest(total=np.stack([mean * weights.sum(), squares + weights.sum() * mean**2]))


def _grams(storage: Storage, parts: list[Array], roots: Any, extra: Array, dtype: Any) -> Harvest:
    width = storage.shape[1] + extra.shape[1]
    grams = np.zeros((len(parts), width, width))
    used = [i for i, rows in enumerate(parts) if len(rows)]
    found = storage.column_grams([parts[i] for i in used], roots, extra.__getitem__, dtype)
    for i in reversed(used):
        grams[i] = found.pop()
    return Harvest(total=grams)


def _row_gram(storage: Storage, scale: Array | None, rows: Array, dtype: Any) -> Harvest:
    return Harvest(total=storage.row_gram(rows, scale, dtype))


class _Rows:
    """Some rows, in any order, sorted so that each strip can find its own."""

    def __init__(self, rows: Array) -> None:
        self.order = None if (rows[1:] >= rows[:-1]).all() else np.argsort(rows, kind="stable")
        self.sorted = rows if self.order is None else rows[self.order]

    def within(self, span: slice) -> tuple[Array, Index]:
        """Their numbers inside a strip, and their positions among all that were given."""
        at = slice(*np.searchsorted(self.sorted, (span.start, span.stop)))
        return self.sorted[at] - span.start, at if self.order is None else self.order[at]

    def own(self, span: slice) -> tuple[Array] | None:
        rows = self.within(span)[0]
        return (rows,) if len(rows) else None

    def joined(self, parts: list[Array]) -> Array:
        joined = np.concatenate(parts)
        return joined if self.order is None else joined[np.argsort(self.order)]


class Blocked(Storage):
    is_resident = False

    def __init__(self, strips: Strips, weights: Array | None) -> None:
        """Shift the columns by ``weights``, unless that is None."""
        self.strips, self._weights = strips, weights
        self.shape, self.dtype, self.is_remote = strips.shape, strips.dtype, strips.is_remote
        self.axis = strips.easier_axis
        self.is_sparse = strips.sparse_entries is not None
        self.entries = strips.sparse_entries or self.shape[0] * self.shape[1]
        self.nbytes = min(strips.nbytes, memory.installed() // 4)  # budgets are shares of this

    @cached_property
    def shift(self) -> Array:  # type: ignore[override]
        """Taken from the strip of rows with the most weight, or from every strip of columns."""
        weights = self._weights
        if weights is None:
            return np.zeros(self.shape[1])
        if self.axis == COLUMNS:
            return np.concatenate(self.strips.run(_centre, lambda _: (), [weights], COLUMNS).parts)
        best = max(self.strips.spans(ROWS), key=lambda span: weights[span].sum())
        found = self.strips.run(_centre, lambda span: (weights[span],) if span == best else None)
        return found.parts[0]

    def run(
        self,
        function: Callable[..., Harvest],
        own: Own,
        shared: Sequence[Any] = (),
        axis: int = ROWS,
        least: int = 0,
        by_column: Sequence[Array] = (),
    ) -> Harvest:
        """``Strips.run``, with each strip as a ``Storage``.

        The arrays ``by_column`` are passed last, cut to the strip's columns.
        """

        def packed(span: slice) -> Sequence[Any] | None:
            if (arguments := own(span)) is None:
                return None
            return [arguments] if axis == ROWS else [arguments, [a[span] for a in vectors]]

        vectors = [self.shift, *by_column]
        shared = [vectors, *shared] if axis == ROWS else shared
        return self.strips.run(partial(_stored, function), packed, shared, axis, least)

    def over_rows(
        self,
        function: Callable[..., Harvest],
        aligned: Sequence[Any],
        shared: Sequence[Any] = (),
        again: bool = False,
    ) -> Harvest:
        cutters = [*map(self.strips.kept if again else self.strips.along, aligned)]
        return self.run(function, lambda span: [cut(span) for cut in cutters], shared)

    def reading_seconds(self, axis: int) -> float:
        readings = self.strips.readings(axis)
        return readings * self.strips.nbytes * _READ + self.is_remote * _ROUND_TRIP

    def fuses(self, dual: bool) -> bool:
        return dual == (self.axis == COLUMNS)

    def block(
        self, rows: Index, columns: slice = ALL, dtype: Any = np.float64, out: Array | None = None
    ) -> Array:
        rows = np.arange(*rows.indices(self.shape[0])) if isinstance(rows, slice) else rows
        if self.axis == ROWS:
            found = _Rows(rows)
            whole = found.joined(self.run(partial(_keep, "block"), found.own).parts)
        else:
            whole = np.hstack(
                self.run(partial(_keep, "block"), lambda _: (), [rows], COLUMNS).parts
            )
        if out is None:
            return whole[:, columns].astype(dtype, copy=False)
        out[...] = whole[:, columns]
        return out

    def moments(self, weights: Array) -> tuple[Array, Array]:
        def own(span: slice) -> tuple[Array] | None:
            return (weights[span],) if weights[span].any() else None

        if self.axis == COLUMNS:
            parts = self.run(partial(_keep, "moments"), lambda _: (), [weights], COLUMNS).parts
            mean, squares = np.hstack(parts)
            return mean, squares
        with np.errstate(invalid="ignore", over="ignore"):
            first, second = self.run(_raw_moments, own).total
            mean = first / weights.sum()
            return mean, np.maximum(second - first * mean, 0.0)

    def first_non_finite(self) -> tuple[int, int, float] | None:
        axis = self.axis
        found = self.run(partial(_keep, "first_non_finite"), lambda _: (), (), axis).parts
        places = [
            (at[0] + span.start * (axis == ROWS), at[1] + span.start * (axis == COLUMNS), at[2])
            for span, at in zip(self.strips.spans(axis), found)
            if at
        ]
        return min(places, default=None)

    def times(self, matrix: Array, rows: Array) -> Array:
        if not len(rows):
            return np.zeros((0, matrix.shape[1]), matrix.dtype)
        if self.axis == COLUMNS:
            return self.run(partial(_add, "times"), lambda at: (matrix[at],), [rows], COLUMNS).total
        found = _Rows(rows)
        return found.joined(self.run(_times, found.own, [matrix]).parts)

    def transposed_times(self, matrix: Array, rows: Array) -> Array:
        def own(span: slice) -> tuple[Array, Array] | None:
            local, at = found.within(span)
            return (matrix[at], local) if len(local) else None

        if self.axis == COLUMNS:
            task = partial(_keep, "transposed_times")
            return np.vstack(self.run(task, lambda _: (), [matrix, rows], COLUMNS).parts)
        found = _Rows(rows)
        return self.run(partial(_add, "transposed_times"), own).total

    def column_grams(
        self,
        parts: Sequence[Array],
        roots: Array | None,
        extra: Callable[[Index], Array],
        dtype: Any,
    ) -> list[Array]:
        def own(span: slice) -> tuple[Any, ...] | None:
            local = [rows.within(span)[0] for rows in found]
            if not any(map(len, local)):
                return None
            return local, None if roots is None else roots[span], extra(span)

        found, least = [_Rows(rows) for rows in parts], thick_enough(self.shape[1], len(parts))
        with np.errstate(invalid="ignore", over="ignore"):
            return list(self.run(_grams, own, [dtype], least=least).total.astype(dtype, copy=False))

    def row_gram(self, rows: Array, scale: Array | None, dtype: Any) -> Array:
        def own(span: slice) -> tuple[Array | None]:
            return (None if scale is None else scale[span],)

        with np.errstate(invalid="ignore", over="ignore"):
            return self.run(_row_gram, own, [rows, dtype], COLUMNS, thick_enough(len(rows))).total

    def products(self, deviations: Callable[[], Array], rough: bool) -> Products:
        products = StripProducts(self, deviations(), rough)
        return products if self.axis == ROWS else products.T
