"""Predicts the curves at small alphas from the columns, where ``X`` is too large to factorize.

A column with the sum of squares ``s`` is fitted by the share ``f = s / (s + alpha)``. For
uncorrelated columns, that multiplies the held-out error by about

    (1 - sum((2 f - f^2) signal)) (1 + sum(f^2 noise))

where ``signal + noise`` is the share of the present residual that the column explains, and
``noise`` the share if the rows' residuals had random signs. The fullest columns of sparse ``X`` are
first made uncorrelated by a Cholesky factorization.
"""

import numpy as np
import scipy.sparse

from ridgepath.bases.krylov import KrylovBasis
from ridgepath.bases.normal_equations import create_equations
from ridgepath.bases.triangular_factors import CholeskyFactor
from ridgepath.data.dataset import Dataset
from ridgepath.data.sparse import Sparse
from ridgepath.filters import Ridge
from ridgepath.runtime.arrays import EPS, Array

_BINS_PER_DECADE = 8
_DENSE_SHARE = 0.01  # of the rows: sparse X's columns this full may be strongly correlated
_MAX_DENSE_COLUMNS = 2048


class ColumnScales:
    """Each column's sum of squares. A dense column's is conditional on the larger dense ones."""

    def __init__(self, data: Dataset, column_count: int) -> None:
        """At least the ``column_count`` fullest columns of sparse ``X`` count as dense."""
        self.data, self.squares = data, data.column_squares.copy()
        self.dense_columns, self.factor = _find_dense_columns(data, column_count), None
        if len(self.dense_columns) > 1:
            block = _select_columns(data, self.dense_columns)
            self.factor = CholeskyFactor(create_equations(block, [block.whole], np.float64)[0], 0.0)
            self.squares[self.dense_columns] = self.factor.get_pivots()

    def predict_error_ratios(self, bases: list[KrylovBasis], alpha: float, alphas: Array) -> Array:
        """The held-out errors at ``alphas`` over those at ``alpha``: shape (alphas, targets).

        ``bases`` are those of all rows, and have converged at ``alpha``.
        """
        columns = np.flatnonzero(self.squares > 0)
        bins = np.round(_BINS_PER_DECADE * np.log10(self.squares[columns])).astype(np.intp)
        first = bins.min(initial=0)
        squares = 10 ** (np.arange(first, bins.max(initial=0) + 1) / _BINS_PER_DECADE)
        before, after = squares / (squares + alpha), squares / (squares + alphas[:, None])
        shares = (after - before) / (1 - before + EPS)  # of what is still unfitted
        ratios = []
        for residuals in np.hstack([self._compute_residuals(b, alpha) for b in bases]).T:
            explained, noise = (
                np.bincount(bins - first, values[columns], len(squares))
                for values in self._compute_explained_shares(residuals)
            )
            gains = (2 * shares - shares**2) @ (explained - noise).clip(0)
            ratios.append((1 - gains) * (1 + (after**2 - before**2) @ noise))
        return np.transpose(ratios)

    def _compute_residuals(self, basis: KrylovBasis, alpha: float) -> Array:
        """The recurrence's own residual would lack the directions that it has not reached."""
        data, weights = self.data, self.data.weights[self.data.rows]
        fits = Ridge().fit(basis.spectrum, basis.loadings, np.array([alpha]))[0]
        residuals = data.y(data.rows, basis.targets) - data.times(
            basis.coefficients(fits), data.rows
        )
        return residuals - data.fit_intercept * (weights @ residuals) / data.weight

    def _compute_explained_shares(self, residuals: Array) -> tuple[Array, Array]:
        """The share of a residual that each column explains, and would under random signs."""
        data, weighted = self.data, np.zeros(self.data.n_samples)
        weighted[data.rows] = data.weights[data.rows] * residuals
        if not (total := weighted[data.rows] @ residuals):
            return np.zeros(data.n_features), np.zeros(data.n_features)
        weighted /= np.sqrt(total)
        products = data.transposed_times(weighted[data.rows, None], data.rows)[:, 0]
        norms = np.where(data.column_squares > 0, data.column_squares, np.inf)
        explained = products**2 / norms
        if self.factor is not None:
            dense = self.dense_columns
            explained[dense] = self.factor.solve_triangular(products[None, dense])[0] ** 2
        means, squares = data.features.moments(weighted**2)
        scale = 1.0 if data.scale is None else data.scale
        offsets = (weighted @ weighted) * (means * scale - data.mean) ** 2
        return explained, (squares * scale**2 + offsets) / norms


def _select_columns(data: Dataset, columns: Array) -> Dataset:
    """Some columns of sparse ``X``, in the units of ``Z``."""
    X = scipy.sparse.csr_array(data.X)[:, columns].sorted_indices()
    X = X if data.scale is None else X @ scipy.sparse.diags_array(data.scale[columns])
    return Dataset(X, data.Y[:, :1], data.weights, fit_intercept=data.fit_intercept)


def _find_dense_columns(data: Dataset, column_count: int) -> Array:
    """The indices of sparse ``X``'s fullest columns, from the largest to the smallest."""
    if not isinstance(data.features, Sparse):
        return np.zeros(0, np.intp)
    counts = np.bincount(data.features.X.indices, minlength=data.n_features)
    full_count = min(np.count_nonzero(counts >= _DENSE_SHARE * data.n_samples), _MAX_DENSE_COLUMNS)
    columns = np.argsort(-counts, kind="stable")[: min(max(column_count, full_count), data.side)]
    return columns[np.argsort(-data.column_squares[columns], kind="stable")]
