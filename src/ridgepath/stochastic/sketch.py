"""A stream's running estimate of the covariance of some columns, and its preconditioner."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg

from ridgepath.runtime.arrays import Array
from ridgepath.stochastic.preconditioner import Preconditioner
from ridgepath.stochastic.rows import Rows
from ridgepath.stochastic.spectrum import Spectrum

MAX_EXACT_COLUMNS = 512
MIN_GROUP_SIZE = 4
_MAX_RANK, _MIN_RANK, _MAX_ENTRIES = 256, 16, 2**22  # of a sketch of more columns
_RESOLUTION = 1e-14
_FROZEN_DAMPING = 1e-60
ROWS_PER_DIMENSION = 16  # one pass takes about this many rows to fit each damped direction
_GROUPS_PER_DIMENSION = 3
_AGGRESSIVE_FACTOR = 2
_MIN_GAIN, _MIN_UNCERTAIN_GAIN = 3.0, 8.0  # the least factor by which steps must lengthen


@dataclass(frozen=True, eq=False)
class CovarianceSketch:
    """The Nystrom sketch ``product = C @ test_matrix`` of a scatter matrix ``C`` about ``origin``.

    It has full rank up to ``MAX_EXACT_COLUMNS`` columns. Rows enter in sums of ``MIN_GROUP_SIZE``
    or more, with random signs. That keeps the expectation of ``C``, which then determines no single
    row. ``pending`` is the sum of an incomplete group. ``diagonal`` is that of ``C``.
    """

    columns: Array
    origin: Array
    test_matrix: Array
    product: Array
    diagonal: Array
    pending: Array
    pending_count: int = 0
    group_count: int = 0
    mass: float = 0.0

    @classmethod
    def create(cls, columns: Array, origin: Array, scale: Array) -> "CovarianceSketch":
        """An empty sketch that resolves the columns evenly after multiplying by ``scale``."""
        width = len(columns)
        if width <= MAX_EXACT_COLUMNS:
            test_matrix = np.diag(scale[columns])
        else:
            rank = int(np.clip(_MAX_ENTRIES // width, _MIN_RANK, _MAX_RANK))
            test_matrix = np.random.default_rng(0).standard_normal((width, rank))
            test_matrix *= scale[columns, None]
        return cls(columns, origin, test_matrix, 0 * test_matrix, np.zeros(width), np.zeros(width))

    @property
    def rank(self) -> int:
        return self.test_matrix.shape[1]

    def add_rows(
        self, rows: Rows, order: Array, weights: Array, signs: Array, group_size: int
    ) -> "CovarianceSketch":
        """The sketch after ``rows[order]``, in groups of ``group_size`` rows."""
        first = min(self.pending_count, group_size - 1)
        group_count, pending_count = divmod(first + len(order), group_size)
        groups, factors = (first + np.arange(len(order))) // group_size, signs * np.sqrt(weights)
        sums = rows.sum_groups(order, factors, groups, self.columns, self.origin)
        sums[0] += self.pending
        return replace(
            self._add_factor(sums[:group_count]) if group_count else self,
            pending=sums[group_count:].sum(axis=0),
            pending_count=pending_count,
            group_count=self.group_count + group_count,
            mass=self.mass + float(weights.sum()),
        )

    def _add_factor(self, factor: Array) -> "CovarianceSketch":
        return replace(
            self,
            product=self.product + factor.T @ (factor @ self.test_matrix),
            diagonal=self.diagonal + np.einsum("ij,ij->j", factor, factor),
        )

    def without_single_row(self) -> "CovarianceSketch":
        """Without ``pending`` if that is one row."""
        return replace(self, pending=0 * self.pending) if self.pending_count == 1 else self

    def estimate_covariance(self, columns: Array, variance: Array) -> "Covariance":
        """The covariance of ``columns``. Any that the sketch lacks count as uncorrelated."""
        mass = self.mass or 1.0
        values, vectors = np.linalg.eigh(self.test_matrix.T @ self.product)
        kept = values > _RESOLUTION * values.max(initial=0.0)
        known = (self.product @ (vectors[:, kept] / np.sqrt(mass * values[kept]))).T
        _, old, new = np.intersect1d(self.columns, columns, True, return_indices=True)
        residual = np.zeros(len(columns))
        if self.rank < len(self.columns):
            residual[new] = np.maximum(self.diagonal / mass - np.square(known).sum(axis=0), 0)[old]
        missing = np.setdiff1d(np.arange(len(columns)), new)
        residual[missing] = variance[columns[missing]]
        missing = missing[np.argsort(-residual[missing])[:_MAX_RANK]]
        factor = np.zeros((len(known) + len(missing), len(columns)))
        factor[: len(known), new] = known[:, old]
        factor[np.arange(len(known), len(factor)), missing] = np.sqrt(residual[missing])
        residual[missing] = 0.0
        is_constant = variance[columns] == 0
        factor[:, is_constant], residual[is_constant] = 0.0, 0.0
        return Covariance(columns, factor, residual, self.group_count)

    def restart(self, covariance: "Covariance", origin: Array, scale: Array) -> "CovarianceSketch":
        """A sketch of ``covariance`` and its columns, with a new origin and scale."""
        sketch = CovarianceSketch.create(covariance.columns, origin, scale)
        sketch = sketch._add_factor(np.sqrt(self.mass) * covariance.factor)
        diagonal = sketch.diagonal + self.mass * covariance.residual
        return replace(sketch, diagonal=diagonal, group_count=self.group_count, mass=self.mass)


@dataclass(frozen=True, eq=False)
class Covariance:
    """``factor' factor`` over ``columns``, and each column's ``residual`` variance beyond that."""

    columns: Array
    factor: Array
    residual: Array
    group_count: int

    def create_preconditioner(
        self, scale: Array, variance: Array, row_count: int, is_aggressive: bool = False
    ) -> tuple[Preconditioner, float] | None:
        """A preconditioner, with the mean squared norm of a row under it, or None if not needed.

        It damps as many directions as one pass over ``row_count`` rows can fit closely, or if
        ``is_aggressive`` roughly. It is not needed if plain steps get as far,
        or if it lengthens them little.
        """
        factor, squares = self.factor * scale[self.columns], scale**2
        if not factor.any():
            return None
        spectrum = Spectrum.from_factor(factor)
        values = spectrum.values
        floor = np.delete(squares * variance, self.columns).sum()
        floor += squares[self.columns] @ self.residual
        count = 1 + int(4 * np.log2(values[0] / values[-1]))
        times = np.geomspace(1 / values[0], 1 / values[-1], count)
        traces = np.array([spectrum.compute_damped_trace(time) for time in times])
        limit = min(row_count / ROWS_PER_DIMENSION, self.group_count / _GROUPS_PER_DIMENSION)
        limit *= _AGGRESSIVE_FACTOR if is_aggressive else 1
        is_useful = (times * traces <= limit) & (traces >= floor / 4)
        index = max(int(np.count_nonzero(is_useful)) - 1, 0)
        time, trace = times[index], traces[index] + floor
        if floor and values[-1] > floor / len(values):  # all of the block outweighs the rest
            time = max(time, len(values) / floor) if index == count - 1 else time
            trace = spectrum.compute_damped_trace(time) + floor
        plain_trace = values.sum() + floor
        if floor > trace / 4:  # the spectrum beyond the sketch is unknown
            is_needed = plain_trace > _MIN_UNCERTAIN_GAIN * trace
        else:
            is_slow = time * plain_trace > row_count / ROWS_PER_DIMENSION
            is_needed = is_slow and plain_trace > _MIN_GAIN * trace
        if not is_needed:
            return None
        is_resolved = not self.residual.any() and self.group_count >= 2 * len(self.columns)
        is_resolved &= len(self.columns) <= MAX_EXACT_COLUMNS
        preconditioner = spectrum.create_preconditioner(time, self.columns, scale, is_resolved)
        return _freeze_null_space(preconditioner, variance[self.columns] == 0, is_resolved), float(
            trace
        )


def _freeze_null_space(
    given: Preconditioner, is_constant: Array, is_resolved: bool
) -> Preconditioner:
    """Stop the steps along constant columns, and if ``is_resolved`` along all outside the basis.

    Once a row varies in such a direction, the running mean offsets every later row along it. An
    undamped step would use that small offset as an intercept, with a huge coefficient.
    """
    constant = np.flatnonzero(is_constant)[:MAX_EXACT_COLUMNS]
    (width, rank), varying = given.basis.shape, np.flatnonzero(~is_constant)
    null_count = len(varying) - rank if is_resolved else 0
    frozen = np.zeros((width, len(constant) + null_count))
    frozen[constant, np.arange(len(constant))] = 1.0
    if null_count:
        frozen[varying, len(constant) :] = scipy.linalg.qr(given.basis[varying])[0][:, rank:]
    damping = np.append(given.damping, np.full(frozen.shape[1], _FROZEN_DAMPING))
    return replace(given, basis=np.hstack([given.basis, frozen]), damping=damping)
