"""Rules out a lower minimum in the tail: the alphas beneath those that Lanczos has resolved.

No part of a curve says what lies further down. So each alpha of the tail is either bounded away
from the best error by Lanczos's error bounds, or scored by triangular factorizations, whichever is
cheaper. Only where ``X`` is too large for those is the tail predicted from its columns instead.
"""

from functools import cached_property
from typing import Any

import numpy as np

from ridgepath.bases.krylov import Sweep
from ridgepath.bases.normal_equations import (
    DualEquations,
    NormalEquations,
    PrimalEquations,
    create_equations,
)
from ridgepath.bases.triangular_factors import CholeskyFactor, QRFactorizer, triangularize
from ridgepath.data.dataset import Dataset, Split
from ridgepath.data.grams import Sums, gram_matrices
from ridgepath.data.operators import ColumnOperator, RowOperator
from ridgepath.runtime import memory
from ridgepath.runtime.arrays import Array
from ridgepath.selection.column_scales import ColumnScales
from ridgepath.selection.direct_curves import Losses, compute_direct_curves
from ridgepath.selection.pace import Pace, UseExact

MAX_RELATIVE_ERROR = 0.25
"""A fit whose squared error exceeds this share of its residual says nothing about its curve."""
_FLOAT32_TOLERANCE = 0.05  # of the held-out root mean squared error, in the weakest direction


def compute_error_allowance(errors: Array, residuals: Array) -> Array:
    """The squared errors in unconverged fits that still leave them no better than the best.

    ``errors`` are their held-out and ``residuals`` their training mean squared errors, with the
    alphas in the second last axis. Fitting a share of the training residual removes at most about
    that share of the held-out residual.
    """
    best = errors.min(axis=-2, keepdims=True)
    ratios = np.divide(best, errors, out=np.ones_like(errors), where=errors > 0)
    return residuals * np.minimum((1 - np.sqrt(ratios.clip(0))) ** 2, MAX_RELATIVE_ERROR)


class TailSolver:
    """The factorizations that the tails of all batches of targets share."""

    def __init__(self, pace: Pace) -> None:
        self.pace, self.data, self.splits = pace, pace.data, pace.operator.splits[:-1]
        self._equations: list[NormalEquations] = []
        self._dtype: Any = np.float32 if pace.rough else np.float64
        self._qr_factorizer: QRFactorizer | None = None

    @cached_property
    def column_scales(self) -> ColumnScales:
        return ColumnScales(self.data, self.pace.costs.count_affordable_columns(self.pace.spent))

    def estimate_cost(self, sweep: Sweep) -> float:
        """The nominal seconds of ``compute_curves``."""
        pace, width = self.pace, sweep.targets.stop - sweep.targets.start
        has_grams = pace.by_gram or bool(self._equations)
        return pace.costs.direct_curves(len(self.splits), width, has_grams)

    def create_gram_bound(self) -> CholeskyFactor | None:
        """Factor the Gram matrix of some rows, which is no larger than that of all of them."""
        data, operator = self.data, self.pace.operator
        assert isinstance(operator, ColumnOperator)
        if operator.training_sums:
            split, sums = data.whole, operator.training_sums[-1]
        else:
            count = self.pace.costs.gram_bound_rows
            rows = np.sort(np.random.default_rng(0).choice(data.rows, count, replace=False))
            split = Split(rows, rows[:0])
            sums = Sums(gram_matrices(data, [rows], self._dtype)[0], data.n_features)
        factor = CholeskyFactor(PrimalEquations(data, split, sums), 0.0)
        covers_columns = (factor.is_active >= (data.column_squares > 0)).all()
        return factor if covers_columns and factor.is_accurate(0.1) else None

    def compute_curves(
        self, targets: slice, alphas: Array, levels: Array, noise_share: float
    ) -> Losses | None:
        """By the cheapest factorization that holds every direction of ``X``.

        None if that is the exact engine's, and it does not fit in memory.
        """

        def factorize(equations: NormalEquations, shift: float) -> CholeskyFactor | None:
            factor = CholeskyFactor(equations, shift)
            # A direction that float64 loses is lost in every fold, and testing one reads X.
            if shift or (self._dtype == np.float64 and equations is not self._equations[0]):
                return factor if factor.is_positive_definite else None
            return factor if factor.is_accurate(_FLOAT32_TOLERANCE * noise_share) else None

        while True:
            losses = compute_direct_curves(
                self._get_equations(),
                self.pace.request,
                targets,
                alphas,
                levels,
                self._qr_factorizer or factorize,
            )
            if losses is not None:
                return losses
            if self._dtype == np.float32:
                self._equations, self._dtype = [], np.float64
            elif not self._switch_to_qr():
                if np.isfinite(self.pace.exact_cost):
                    raise UseExact
                return None

    def _switch_to_qr(self) -> bool:
        """Wide ``X`` is first rotated to a square matrix with the same products of rows."""
        data = self._equations[0].data
        if data.is_wide:
            # Column scales and a scorer's ``coef_`` do not survive the rotation.
            uses_columns = data.standardize or self.pace.request.scoring.function is not None
            if uses_columns or not memory.fits(3 * 8.0 * len(data.rows) * data.n_features):
                return False
            square = np.zeros((data.n_samples, len(data.rows)))
            square[data.rows] = triangularize([data.block(data.rows).T], len(data.rows)).T
            weights = data.weights if data.weighted else None
            data = Dataset(square, data.Y, weights, fit_intercept=data.fit_intercept)
            self._equations = create_equations(data, self.splits, np.float64)
        self._qr_factorizer = QRFactorizer()
        return True

    def _get_equations(self) -> list[NormalEquations]:
        """Reuses the Gram matrices that Lanczos has formed."""
        data, operator = self.data, self.pace.operator
        if self._equations:
            return self._equations
        if not self.pace.by_gram or self.pace.rough != (self._dtype == np.float32):
            data = data.with_entries("the validation curve at small alphas")
            self._equations = create_equations(data, self.splits, self._dtype)
        elif isinstance(operator, ColumnOperator):
            pairs = zip(self.splits, operator.training_sums)
            self._equations = [PrimalEquations(data, *pair) for pair in pairs]
        elif isinstance(operator, RowOperator) and operator.row_gram is not None:
            self._equations = [DualEquations(data, s, operator.row_gram) for s in self.splits]
        return self._equations
