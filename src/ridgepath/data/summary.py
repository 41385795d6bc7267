"""Sums that stand in for rows.

Every fit, and every score that derives from squared errors, sees a set of rows only through its
weight, its mean and its centred products. Those add up across strips, workers and batches, and
``features + 2`` made-up rows can reproduce them. So data of any height becomes a small ``Dataset``
with the same answers, which the engines then treat like any other.

Where squaring would lose a direction that the rows still hold, a triangular factor of them is kept
in place of their products. Products between two different targets are never needed.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.linalg

from ridgepath.data.dataset import Dataset, Part, Split, check_finite, store
from ridgepath.data.dense import Dense
from ridgepath.data.grams import carries_targets, gram_matrices
from ridgepath.runtime import memory, threads
from ridgepath.runtime.arrays import EPS, Array, batches

CHECKED_SPARSE_WIDTH = (
    1000  # beyond it, checking a sparse Gram matrix costs far more than forming it
)
_TRUST = 1e-10  # with the columns evened out, a Gram matrix is believed down to this eigenvalue
_NOISE = 3e-13  # and holds only rounding error beneath this one


@dataclass(frozen=True)
class Summary:
    """Weighted sums over some rows of ``[features, targets]``, whose mean is ``shift + mean``."""

    count: int
    weight: float
    shift: Array
    mean: Array
    products: Array
    """Of the centred features with all centred columns: shape (features, features + targets)."""
    y_squares: Array
    rows: Array
    """Further centred rows, whose products are still to be added to those above."""

    def compacted(self) -> "Summary":
        """The same sums, in a form that depends only on their totals, to be saved or pickled.

        After a small batch, ``shift`` is a single row and ``rows`` are differences of single rows.
        """
        summary = _merge_rows(self) if len(self.rows) else self
        squares = np.append(summary.products.diagonal(), summary.y_squares)
        varies = (squares > 0) | summary.rows.any(axis=0)
        shift = np.where(varies, self.shift + self.mean, self.shift)
        return replace(summary, shift=shift, mean=(self.shift - shift) + self.mean)

    def __add__(self, other: "Summary") -> "Summary":
        weight = self.weight + other.weight
        gap = (other.shift - self.shift) + (other.mean - self.mean)
        # A column that is constant in both must stay so, though its means were rounded apart.
        gap *= np.abs(gap) > 1e-12 * (np.abs(self.mean) + np.abs(other.mean))
        between = np.sqrt(self.weight * (other.weight / weight)) * gap
        rows = np.vstack([self.rows, other.rows, between])
        if len(rows) > 2 * len(self.products) + 32:
            rows = _triangle(rows, len(self.products))
        heavy, move = (self, other.weight) if self.weight >= other.weight else (other, -self.weight)
        return Summary(
            self.count + other.count,
            weight,
            heavy.shift,
            heavy.mean + gap * (move / weight),
            self.products + other.products,
            self.y_squares + other.y_squares,
            rows,
        )


class Summaries(dict[int, Summary]):
    """A summary of each of some numbered parts of the rows."""

    def __add__(self, other: "Summaries") -> "Summaries":
        return Summaries(self | {k: self[k] + s if k in self else s for k, s in other.items()})


def bytes_needed(n_features: int, n_targets: int, parts: int) -> float:
    """The summaries, those being added, the rows made from them, and the fit to those."""
    return 8.0 * n_features * (n_features + n_targets) * (4 * parts + 6)


def summarise(X: Any, Y: Array, weights: Array | None, labels: Array) -> Summaries:
    """Sum up the rows that share each label, in one pass. Rows of no weight are left out."""
    if weights is not None and not weights.any():
        check_finite(store(X, None), "X")
        return Summaries()
    data = Dataset(X, Y, weights)
    labels = labels[data.rows]
    names = np.flatnonzero(np.bincount(labels)).tolist()
    parts = [data.rows[labels == name] for name in names]
    shift = np.concatenate([data.features.shift, data.targets.shift])
    found = [_sums(data, *pair) for pair in zip(parts, gram_matrices(data, parts))]
    checked = not data.features.is_sparse or data.n_features <= CHECKED_SPARSE_WIDTH
    lossy = checked and _squaring_loses(data, found)
    summaries = Summaries()
    for name, rows, (weight, mean, products, y_squares) in zip(names, parts, found):
        factor = _factor(data, rows, mean) if lossy else np.zeros((0, len(mean)))
        if lossy:
            factor *= np.append(products.diagonal(), y_squares) > 0
            products, y_squares = np.zeros_like(products), np.zeros_like(y_squares)
        summaries[name] = Summary(len(rows), weight, shift, mean, products, y_squares, factor)
    return summaries


def _with_targets(data: Dataset, rows: Array, targets: slice) -> Array:
    """Some targets' products with the features, with ones, and each with itself."""
    y = data.y(rows, targets)
    weighted = y * data.weights[rows, None] if data.weighted else y
    squares = np.einsum("ij,ij->j", weighted, y)
    return np.vstack([data.transposed_times(weighted, rows), weighted.sum(axis=0), squares])


def _sums(data: Dataset, rows: Array, gram: Array) -> tuple[float, Array, Array, Array]:
    """The weight, the mean, the centred products and the targets' centred squares."""
    p, weight = data.n_features, float(gram[data.n_features, data.n_features])
    if carries_targets(data):
        cross, y_totals, y_squares = gram[:p, p + 1 :], gram[p, p + 1 :], gram.diagonal()[p + 1 :]
    else:
        pieces = batches(data.n_targets, max(4 * memory.BATCH_BYTES // (8 * len(rows)), 64))
        found = np.hstack([_with_targets(data, rows, piece) for piece in pieces])
        cross, y_totals, y_squares = found[:p], found[p], found[p + 1]
    mean = np.concatenate([gram[p, :p], y_totals]) / weight
    sizes = np.concatenate([gram.diagonal()[:p], y_squares])
    varies = sizes - weight * mean**2 > 1e3 * EPS * sizes
    products = np.outer(-weight * mean[:p], mean)
    products[:, :p] += gram[:p, :p]
    products[:, p:] += cross
    products[~varies[:p]], products[:, ~varies] = 0.0, 0.0
    return weight, mean, products, (y_squares - weight * mean[p:] ** 2) * varies[p:]


def _pivoted(even: Array, tolerance: float) -> tuple[Array, Array]:
    """``R`` and an order of the columns in which ``R'R`` is ``even``, to the ``tolerance``."""
    factor, order, rank, _ = scipy.linalg.lapack.dpstrf(even, tol=tolerance)
    return np.triu(factor[:rank]), order - 1


def _evened(squares: Array) -> tuple[Array, Array, Array]:
    """The columns that vary, their norms, and their products once divided by those."""
    active = np.flatnonzero(squares.diagonal() > 0)
    norms = np.sqrt(squares.diagonal()[active])
    even = squares if len(active) == len(squares) else squares[np.ix_(active, active)]
    return active, norms, even / norms / norms[:, None]


def _squaring_loses(data: Dataset, found: list[tuple[float, Array, Array, Array]]) -> bool:
    """Whether the rows hold more in their products' weakest directions than rounding explains."""
    p = data.n_features
    weights, means = np.array([part[0] for part in found]), np.array([m[:p] for _, m, *_ in found])
    means = (means - weights @ means / weights.sum()) * np.sqrt(weights)[:, None]
    active, norms, even = _evened(sum((part[2][:, :p] for part in found), means.T @ means))
    try:
        np.linalg.cholesky(even - _TRUST * np.eye(len(even)))
    except np.linalg.LinAlgError:
        R, order = _pivoted(even, _TRUST)
    else:
        return False
    rank = len(R)
    if rank == len(even):
        return True
    free = np.random.default_rng(0).standard_normal(len(even) - rank)
    probe = np.append(-scipy.linalg.solve_triangular(R[:, :rank], R[:, rank:] @ free), free)
    vector = np.zeros((p, 1))
    vector[active[order], 0] = probe / norms[order]
    image, shares = data.times(vector, data.rows)[:, 0], data.weights[data.rows]
    energy = shares @ (image - shares @ image / data.weight) ** 2
    error = max(float(np.finfo(data.dtype).eps), _resolution(R))
    return bool(energy > error**2 * (probe @ probe) + data.weight * data.rounding**2 @ vector**2)


def _resolution(R: Array) -> float:
    """The error that a Cholesky factor leaves in the columns that depend on its pivots."""
    return float(16 * EPS * np.sqrt(R.shape[1]) / R.diagonal().min(initial=1.0))


def _triangle(rows: Array, p: int) -> Array:
    """At most ``p + 1`` rows with the same products, but for those between different targets."""
    if rows.shape[1] <= 2 * p + 64:
        R = np.asarray(np.linalg.qr(rows, mode="r"))
        top, rest = R[:p], R[p:, p:]
    else:
        Q, R = np.linalg.qr(rows[:, :p])
        top = np.hstack([R, Q.T @ rows[:, p:]])
        rest = rows[:, p:] - Q @ top[:, p:]
    return np.vstack([top, np.append(np.zeros(p), np.linalg.norm(rest, axis=0))])


def _factor(data: Dataset, rows: Array, mean: Array) -> Array:
    p, R = data.n_features, np.zeros((0, len(mean)))
    for piece in batches(len(rows), max(4 * p, memory.MB // (8 * p))):
        block = np.hstack([data.block(rows[piece]), data.y(rows[piece])]) - mean
        R = _triangle(np.vstack([R, block * np.sqrt(data.weights[rows[piece], None])]), p)
    return R


def _root(summary: Summary) -> tuple[Array, float]:
    """Centred rows with a summary's products, and their relative error."""
    p, q = summary.products.shape
    active, norms, even = _evened(summary.products[:, :p])
    root, error = np.zeros((1, q)), 0.0
    if len(active):
        R, order = _pivoted(even, _NOISE)
        pivots, root, error = order[: len(R)], np.zeros((len(R) + 1, q)), _resolution(R)
        root[:-1, active[order]] = R * norms[order]
        cross = summary.products[active[pivots], p:] / norms[pivots, None]
        root[:-1, p:] = scipy.linalg.solve_triangular(R[:, : len(R)], cross, trans="T")
    root[-1, p:] = np.sqrt(np.maximum(summary.y_squares - (root[:, p:] ** 2).sum(axis=0), 0.0))
    root = np.vstack([root, summary.rows])
    return root[root.any(axis=1)], error


def _merge_rows(summary: Summary) -> Summary:
    """Add ``rows`` to the products, or where that would lose a direction, take the SVD of both."""
    p, rows = len(summary.products), summary.rows
    products = summary.products + rows[:, :p].T @ rows
    active, norms, even = _evened(products[:, :p])
    R, order = _pivoted(even, _TRUST) if len(active) else (even, active)
    rank = len(R)
    if rank < len(active):
        free = np.random.default_rng(0).standard_normal(len(active) - rank)
        probe = np.append(-scipy.linalg.solve_triangular(R[:, :rank], R[:, rank:] @ free), free)
        image = rows[:, active[order]] @ (probe / norms[order])
        if np.linalg.norm(image) > _resolution(R) * np.linalg.norm(probe):
            root, error = _root(summary)
            U, sizes, _ = np.linalg.svd(root[:, active] / norms, full_matrices=False)
            U = U[:, sizes > max(error, EPS * len(root))]
            top = U.T @ root
            rest = np.append(np.zeros(p), np.linalg.norm(root[:, p:] - U @ top[:, p:], axis=0))
            products, y_squares = np.zeros_like(products), np.zeros_like(summary.y_squares)
            rows = np.vstack([top, rest])
            return replace(summary, products=products, y_squares=y_squares, rows=rows)
    y_squares = summary.y_squares + np.einsum("ij,ij->j", rows[:, p:], rows[:, p:])
    return replace(summary, products=products, y_squares=y_squares, rows=rows[:0].copy())


def _spread_out(root: Array, out: Array) -> None:
    """Fill ``out`` with rows that sum to zero and have the products of ``root``.

    A reflection that swaps the first axis with the direction of all ones does that.
    """
    totals, size = root.sum(axis=0), len(out)
    out[0], out[1:] = -totals / np.sqrt(size), -totals / (size + np.sqrt(size))
    out[1 : 1 + len(root)] += root


def stand_in(
    numbered: Summaries, dtype: np.dtype, fit_intercept: bool, standardize: bool | Array
) -> tuple[Dataset, list[Array]]:
    """A small problem with the same answers, and the rows in it that stand for each summary."""
    summaries = [numbered[name] for name in sorted(numbered)]
    p, q = summaries[0].products.shape
    roots, errors = zip(*threads.run(_root, summaries))
    sizes = [max(len(root) + 1, min(s.count, p + 2)) for root, s in zip(roots, summaries)]
    parts = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
    weights = np.array([s.weight for s in summaries])
    base = summaries[int(weights.argmax())].shift
    origin = base + weights @ [s.shift - base + s.mean for s in summaries] / weights.sum()
    Z = np.empty((sum(sizes), q))
    for summary, root, rows in zip(summaries, roots, parts):
        own = Z[rows[0] : rows[-1] + 1]
        _spread_out(root, own)
        own *= np.sqrt(len(own) / summary.weight)
        own += summary.shift - origin + summary.mean
    features, Y = np.ascontiguousarray(Z[:, :p]), Z[:, p:] + origin[p:]
    centred = Dense.standing_for(features, origin[:p], dtype, max(errors))
    weights = np.repeat(weights / sizes, sizes)
    data = Dataset(centred, Y, weights, standardize=standardize)
    if not fit_intercept:
        raw = Dense.standing_for(features + origin[:p], np.zeros(p), dtype, max(errors))
        data = Dataset(raw, Y, weights, fit_intercept=False, standardize=standardize)
        data.centered_features = centred
    data.count = sum(s.count for s in summaries)
    return data, parts


def as_folds(data: Dataset, parts: Sequence[Array]) -> list[Split]:
    return [Part(data.rows, rows) for rows in parts] if len(parts) > 1 else []
