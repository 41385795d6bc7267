"""What a stream keeps of its rows, to revise its automatic steps, scales and preconditioners."""

from dataclasses import dataclass, replace

import numpy as np

from ridgepath.runtime.arrays import Array
from ridgepath.stochastic.ladders import (
    Ladder,
    Options,
    choose_scales,
    compute_typical_norm,
    compute_unit_scale,
    create_steps,
    get_full_scale,
)
from ridgepath.stochastic.preconditioner import MIN_DENSITY, choose_columns
from ridgepath.stochastic.preparation import Setup
from ridgepath.stochastic.rows import Rows
from ridgepath.stochastic.sampling import get_signs, golden_fractions
from ridgepath.stochastic.sketch import (
    MAX_EXACT_COLUMNS,
    MIN_GROUP_SIZE,
    ROWS_PER_DIMENSION,
    Covariance,
    CovarianceSketch,
)

_MIN_INTERVAL = 64  # rows between checks, and rows sampled in an interval
_SAMPLE_FRACTIONS = (np.arange(_MIN_INTERVAL) + golden_fractions(_MIN_INTERVAL)) / _MIN_INTERVAL
_MIN_GROUPS = 16
_MIN_TIME_RATIO = 2.0  # between two preconditioners that are worth comparing
_CHECKS, _REVISIONS = 16, 4  # for each doubling of the rows
_ROUNDING = 1e-9  # a variance below this share of the mean square is that of a constant
_VARIANCE_DRIFT, _NORM_DRIFT, _STEP_DRIFT = 2.0, 4.0, 1.5  # the factors that count as a change


@dataclass(frozen=True, eq=False)
class RunningStatistics:
    """Column moments and a sketch of all rows, and norms and densities of a sample.

    It holds no row. ``norms``, of shape (ladders, rows), are the latest sampled squared norms times
    the ladder's longest step, rounded to half powers of two. Unlike moments, they let a huge row
    be discounted. ``non_zeros`` counts the entries of the ``sample_count`` rows that were sampled
    since the revision at ``revised_count`` rows, which saw ``revised_variance``.

    While ``is_frozen``, only a drift in the variances changes the setup.
    """

    origin: Array
    unit: float  # of the weights
    sums: Array  # of the rows and of their squares, about the origin
    count: int
    mass: float
    max_weight: float
    sketch: CovarianceSketch
    norms: Array
    norm_weights: Array
    non_zeros: Array
    sample_count: int
    revised_count: int
    revised_variance: Array
    is_frozen: bool = False

    @classmethod
    def create(
        cls, setup: Setup, variance: Array, density: Array, count: int = 0
    ) -> "RunningStatistics":
        """The statistics of ``count`` rows with the center and the mean weight of ``setup``."""
        origin = setup.centre if setup.shift is None else setup.shift
        mean, columns = setup.centre - origin, choose_columns(density, MAX_EXACT_COLUMNS)
        return cls(
            origin=origin,
            unit=setup.mean_weight,
            sums=count * np.stack([mean, variance + mean**2]),
            count=count,
            mass=float(count),
            max_weight=1.0,
            sketch=CovarianceSketch.create(columns, setup.centre, compute_unit_scale(variance)),
            norms=np.zeros((len(setup.ladders), 0)),
            norm_weights=np.zeros(0),
            non_zeros=np.zeros(len(origin)),
            sample_count=0,
            revised_count=count,
            revised_variance=variance,
        )

    @property
    def rows_until_check(self) -> int:
        interval = _get_interval(self.count, _CHECKS)
        return interval - self.count % interval

    @property
    def is_check_due(self) -> bool:
        return self.count % _get_interval(self.count, _CHECKS) == 0

    def add_rows(
        self, rows: Rows, order: Array, weights: Array, setup: Setup
    ) -> "RunningStatistics":
        """The statistics after some more rows, at most ``rows_until_check``."""
        shares, interval = weights[order] / self.unit, _get_interval(self.count, _CHECKS)
        sums = rows.added_moments(self.sums, order, shares, self.origin)
        group_count = max(1 << (self.sketch.rank // 8).bit_length(), _MIN_GROUPS)  # an interval
        group_size = max(interval // group_count, MIN_GROUP_SIZE)
        signs = get_signs(self.count, len(order))
        updated = replace(
            self,
            sums=sums,
            count=self.count + len(order),
            mass=self.mass + float(shares.sum()),
            max_weight=max(self.max_weight, float(shares.max())),
            sketch=self.sketch.add_rows(rows, order, shares, signs, group_size),
        )
        positions = (_SAMPLE_FRACTIONS * interval).astype(np.intp) - self.count % interval
        positions = positions[(positions >= 0) & (positions < len(order))]
        if not len(positions):
            return updated
        sample = order[positions]
        norms = [
            ladder.steps[0] * ladder.compute_norms(rows, sample, setup.centre)
            for ladder in setup.ladders
        ]
        with np.errstate(divide="ignore"):
            rounded = np.exp2(np.round(2 * np.log2(norms)) / 2)
        return replace(
            updated,
            norms=np.hstack([self.norms, rounded])[:, -_MIN_INTERVAL:],
            norm_weights=np.append(self.norm_weights, shares[positions])[-_MIN_INTERVAL:],
            non_zeros=self.non_zeros + rows.count_non_zeros(sample),
            sample_count=self.sample_count + len(sample),
        )

    def check_setup(
        self, setup: Setup, centres: tuple[Array, Array]
    ) -> tuple["RunningStatistics", Setup]:
        """Revise ``setup`` if that is due or the rows have changed, or else correct its steps."""
        variance = self.compute_variance(setup.options)
        is_dense = self.non_zeros >= MIN_DENSITY * max(self.sample_count, _MIN_INTERVAL)
        if (is_dense & (variance > _VARIANCE_DRIFT * self.revised_variance)).any():
            return self.revise_setup(setup, centres)
        if self.is_frozen:
            return self, setup
        expected = np.array(
            [1 / each.steps[0] - 2 * setup.options.penalty for each in setup.ladders]
        )
        measured = self._measure_norms(setup)
        min_gap = min(self.sketch.rank**2 // _MIN_INTERVAL, self.count // 2)  # bounds the cost
        is_due = self.count % _get_interval(self.count, _REVISIONS) == 0
        if (is_due and self.count - self.revised_count >= min_gap) or (
            measured > _NORM_DRIFT * expected
        ).any():
            return self.revise_setup(setup, centres)
        if not ((measured > _STEP_DRIFT * expected) | (measured < expected / _STEP_DRIFT)).any():
            return self, setup
        ladders = [
            ladder.with_steps(self._create_steps(norm, setup.options)) if norm > 0 else ladder
            for ladder, norm in zip(setup.ladders, measured)
        ]
        ratios = [[new.steps[0] / old.steps[0]] for new, old in zip(ladders, setup.ladders)]
        return replace(self, norms=self.norms * ratios), self._update_setup(setup, ladders, centres)

    def revise_setup(
        self, setup: Setup, centres: tuple[Array, Array]
    ) -> tuple["RunningStatistics", Setup]:
        """The setup that the rows so far call for, about the present ``centres``."""
        variance = self.compute_variance(setup.options)
        columns = self.sketch.columns
        if self.sample_count >= _MIN_INTERVAL and len(columns) < len(variance):
            density = self.non_zeros / self.sample_count
            density[columns] *= 2  # a column near the threshold does not leave and return
            columns = choose_columns(density, MAX_EXACT_COLUMNS)
        covariance = self.sketch.estimate_covariance(columns, variance)
        ladders = self._create_ladders(setup, covariance, variance)
        statistics = replace(
            self,
            sketch=self.sketch.restart(covariance, centres[0], compute_unit_scale(variance)),
            norms=np.zeros((len(ladders), 0)),
            norm_weights=np.zeros(0),
            non_zeros=np.zeros(len(variance)),
            sample_count=0,
            revised_count=self.count,
            revised_variance=variance,
            is_frozen=False,
        )._move_origin(centres[0] if setup.shift is None else setup.shift)
        return statistics, self._update_setup(setup, ladders, centres)

    def _create_ladders(
        self, setup: Setup, covariance: Covariance, variance: Array
    ) -> list[Ladder]:
        options, p, first = setup.options, len(variance), setup.ladders[0]
        was_standardized = any(ladder.scale is not None for ladder in setup.ladders)
        scales = choose_scales(variance, options, both=was_standardized)
        # With rows enough to fit every direction, one preconditioner does all that two would.
        is_tall = self.sketch.rank == p and self.count >= ROWS_PER_DIMENSION * p
        can_precondition = not (options.penalty and len(covariance.columns) < p)
        ladders = []
        for scale in scales:
            full_scale, found = get_full_scale(scale, p), None
            if can_precondition and (scale is scales[-1] or not is_tall):
                found = covariance.create_preconditioner(full_scale, variance, self.count)
            preconditioner, norm = found or (None, float(full_scale**2 @ variance))
            if not found and scale is None and first.scale is None and not first.preconditioner:
                norm = float(np.nan_to_num(self._measure_norms(setup)[0], nan=norm))
            ladders.append(Ladder(scale, self._create_steps(norm, options), preconditioner))
        if preconditioner is not None and not is_tall:
            # Too few rows to fit every direction: only the errors can tell how many are worth it.
            found = covariance.create_preconditioner(full_scale, variance, self.count, True)
            if found and found[0].time > _MIN_TIME_RATIO * preconditioner.time:
                ladders.append(Ladder(scale, self._create_steps(found[1], options), found[0]))
        return ladders

    def _update_setup(
        self, setup: Setup, ladders: list[Ladder], centres: tuple[Array, Array]
    ) -> Setup:
        mean_weight = self.unit * self.mass / self.count
        return replace(
            setup, ladders=ladders, centre=centres[0], y_centre=centres[1], mean_weight=mean_weight
        )

    def compute_variance(self, options: Options) -> Array:
        """With no intercept, a constant column counts with its square."""
        mean, square = self.sums / self.mass
        variance = square - mean**2
        constant = variance <= _ROUNDING * square
        variance[constant] = 0.0 if options.fit_intercept else square[constant]
        return variance

    def without_columns(self, is_forgotten: Array) -> "RunningStatistics":
        """With the moments of all-zero columns where masked. A revision then clears the sketch."""
        origin, sums = (np.where(is_forgotten, 0.0, each) for each in (self.origin, self.sums))
        return replace(self, origin=origin, sums=sums)

    def _move_origin(self, origin: Array) -> "RunningStatistics":
        offset, (total, squares) = origin - self.origin, self.sums
        sums = total - self.mass * offset, squares - offset * (2 * total - self.mass * offset)
        return replace(self, origin=origin, sums=np.stack(sums))

    def _measure_norms(self, setup: Setup) -> Array:
        """Each ladder's typical squared row norm, or NaN if the sample shows none."""
        if len(self.norm_weights) < _MIN_INTERVAL // 2:
            return np.full(len(setup.ladders), np.nan)
        return np.array(
            [
                (compute_typical_norm(norms, self.norm_weights) or np.nan) / ladder.steps[0]
                for norms, ladder in zip(self.norms, setup.ladders)
            ]
        )

    def _create_steps(self, typical_norm: float, options: Options) -> Array:
        return create_steps(typical_norm, self.max_weight * self.count / self.mass, options)


def _get_interval(count: int, per_doubling: int) -> int:
    """The spacing of a grid of row counts, after ``count`` rows."""
    return max((1 << count.bit_length()) // (2 * per_doubling), _MIN_INTERVAL)
