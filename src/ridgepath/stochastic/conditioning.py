"""Decides from a sample of the training rows which ladders of a fit to precondition."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.linalg

from ridgepath.runtime.arrays import Array
from ridgepath.stochastic.ladders import (
    Ladder,
    Options,
    choose_scales,
    compute_typical_norm,
    compute_unit_scale,
    compute_variance_ratio,
    create_steps,
    get_full_scale,
)
from ridgepath.stochastic.preconditioner import choose_columns
from ridgepath.stochastic.rows import Rows
from ridgepath.stochastic.sampling import get_signs, spread_sample
from ridgepath.stochastic.spectrum import Spectrum, compute_gram, estimate_time

FIRST_ORDER, LAST_ORDER = 2048, 8192  # limits on the order of the sample's Gram matrix
_ROWS_PER_COLUMN = 4  # least squares on such a sample has 4/3 of the lowest error
_TALL_ROWS_PER_COLUMN = 16
_MIN_SAMPLE_ROWS = 2048
_DENSITY_ROWS = 256
_MIN_PLAIN_EPOCHS, _MAX_PLAIN_EPOCHS = 4, 32
_ORDER_PER_EPOCH = 64  # preconditioning at this order costs about an epoch
_MIN_GAIN, _MIN_UNCERTAIN_GAIN = 2.0, 8.0  # the least factor by which steps must lengthen
_ERROR_MARGIN = 4.0  # over the root of the rows: about three standard errors of a squared error
_EXTREME_VARIANCES = 1e6


@dataclass(frozen=True, eq=False)
class Block:
    """The columns to precondition, and the number of rows to estimate their covariance from.

    ``is_complete`` says that those rows show every direction of ``X``. Plain steps are kept if they
    need no more than ``plain_epochs``.
    """

    columns: Array
    row_count: int
    is_complete: bool
    plain_epochs: float

    def count_entries(self, available_rows: int) -> int:
        return min(self.row_count, available_rows) * len(self.columns)


def choose_block(rows: Rows, train: Array, max_order: int) -> Block:
    sample = spread_sample(train, _DENSITY_ROWS)
    density = rows.count_non_zeros(sample) / len(sample)
    columns = choose_columns(density, int(np.clip(4 * density.sum(), max_order // 4, max_order)))
    width, is_whole = len(columns), len(columns) == len(density)
    max_rows = 16 * max_order**2 // max(width, 1)
    if width <= max_order:
        row_count = max(_ROWS_PER_COLUMN * width, _MIN_SAMPLE_ROWS)
    elif len(train) <= min(max_order, max_rows):
        row_count = len(train)
    else:
        row_count, is_whole = int(np.clip(max_rows, 32, max_order // 8)), False
    epochs = min(width, row_count, len(train)) / _ORDER_PER_EPOCH
    return Block(
        columns, row_count, is_whole, np.clip(epochs, _MIN_PLAIN_EPOCHS, _MAX_PLAIN_EPOCHS)
    )


@dataclass(frozen=True, eq=False)
class TrainingRows:
    """Training rows with their column moments.

    ``weights`` are relative to their mean, and ``robust_weights`` are lower on huge rows.
    ``distinct`` lists one of each set of equal rows in ``train``.
    """

    rows: Rows
    Y: Array
    train: Array
    distinct: Array
    weights: Array
    robust_weights: Array
    centre: Array
    variance: Array
    options: Options

    def create_ladder(self, ladder: Ladder) -> Ladder:
        """``ladder`` with automatic step sizes."""
        sample = spread_sample(self.train, 4096 if ladder.preconditioner is None else 1024)
        norms = ladder.compute_norms(self.rows, sample, self.centre)
        typical = compute_typical_norm(norms, self.weights[sample])
        return ladder.with_steps(
            create_steps(typical, self.weights[self.train].max(), self.options)
        )


class _Sample:
    """A block of some training rows, weighted so that its Gram matrix is their covariance."""

    def __init__(self, data: TrainingRows, block: Block) -> None:
        self._data, self.block = data, block
        self._indices = spread_sample(data.distinct, block.row_count)
        self._shares = data.robust_weights[self._indices] / data.robust_weights[self._indices].sum()
        self.intercept = np.sqrt(self._shares) * data.options.fit_intercept

    def _weight_rows(self, values: Array) -> Array:
        if self._data.options.fit_intercept:
            values -= values[self._shares.argmax()].copy()  # makes a constant column exactly zero
            values -= self._shares @ values
        values *= np.sqrt(self._shares)[:, None]
        return values

    def read_factor(self, scale: Array) -> Array:
        data, columns = self._data, self.block.columns
        factor = self._weight_rows(data.rows.read_block(self._indices, columns, data.centre))
        factor *= scale[columns]
        return factor

    @property
    def has_all_rows(self) -> bool:
        return len(self._indices) == len(self._data.distinct)

    def compute_sketch(self, scale: Array) -> Array:
        """A factor of the same shape that sums all rows with random signs, and so misses none.

        Long steps along a direction that only rare rows have would be unstable.
        """
        data, columns, indices = self._data, self.block.columns, self._data.distinct
        weights = data.robust_weights[indices]
        factors = get_signs(0, len(indices)) * np.sqrt(weights / weights.sum())
        groups = np.arange(len(indices)) * len(self._indices) // len(indices)
        factor = data.rows.sum_groups(indices, factors, groups, columns, data.centre)
        factor *= np.where(data.variance > 0, scale, 0.0)[columns]
        return factor

    @cached_property
    def targets(self) -> Array:
        return self._weight_rows(self._data.Y[self._indices].astype(np.float64))


def plan_ladders(data: TrainingRows, block: Block) -> list[Ladder]:
    """A ladder for each scaling of the columns, preconditioned where plain steps are too slow.

    A ladder that needs a preconditioner is dropped if another promises about the same error.
    """
    ladders = [
        data.create_ladder(Ladder(scale, np.empty(0)))
        for scale in choose_scales(data.variance, data.options)
    ]
    is_partial = len(block.columns) < len(data.centre)
    if not len(block.columns) or len(data.distinct) < 3 or (is_partial and data.options.penalty):
        return ladders  # sparse lanes apply one penalty factor to all columns
    sample = _Sample(data, block)
    is_tall = len(data.distinct) >= _TALL_ROWS_PER_COLUMN * len(block.columns)
    if is_tall and block.is_complete:  # least squares is then near the best in either scaling
        last = _precondition_ladder(data, sample, ladders[-1])[0]
        return [last] if last.preconditioner else [*ladders[:-1], last]
    first, first_error = _precondition_ladder(data, sample, ladders[0])
    if len(ladders) == 1 or (
        first.preconditioner is None and compute_variance_ratio(data.variance) < _EXTREME_VARIANCES
    ):
        return [first, *ladders[1:]]
    second, second_error = _precondition_ladder(data, sample, ladders[1])
    if block.is_complete:
        margin = 1 + _ERROR_MARGIN / np.sqrt(len(sample.targets))
        if second.preconditioner and first_error <= margin * second_error:
            return [first]
        if first.preconditioner and first_error > margin * second_error:
            return [second]
    return [first, second]


def _precondition_ladder(
    data: TrainingRows, sample: _Sample, plain: Ladder
) -> tuple[Ladder, float]:
    """``plain`` or its preconditioned form, and the sample's estimate of its relative error."""
    block, scale = sample.block, get_full_scale(plain.scale, len(data.centre))
    factor, penalty = sample.read_factor(scale), data.options.penalty
    if not factor.any():
        return plain, np.nan
    plain_time = block.plain_epochs * len(data.train) * plain.steps[0]
    gram = compute_gram(factor)
    if block.is_complete and _has_no_weak_direction(factor, gram, 1 / plain_time - penalty):
        # By a quarter of that time any signal that is left lowers the error visibly.
        return replace(plain, required_time=plain_time / 4), np.nan
    spectrum = Spectrum.from_factor(factor, gram)
    estimate = estimate_time(spectrum, sample.targets, sample.intercept, penalty)
    is_slow = estimate.required_time > plain_time
    if not is_slow:
        plain = replace(plain, required_time=estimate.required_time)
        if block.is_complete:
            return plain, estimate.error

    time, variance = estimate.damping_time, data.variance * scale**2
    if (outside := np.delete(variance, block.columns).sum()) > 0:
        time = max(time, len(spectrum.values) / outside)  # the block must not limit the steps
    min_step = plain.steps[0] * (_MIN_GAIN if is_slow else _MIN_UNCERTAIN_GAIN)
    if (spectrum.compute_damped_trace(time) + outside) * min_step > 1:
        return plain, estimate.error
    if not sample.has_all_rows:
        del factor, gram, spectrum
        spectrum = Spectrum.from_factor(sample.compute_sketch(scale))
    preconditioner = spectrum.create_preconditioner(time, block.columns, scale)
    required_time = (
        estimate.required_time if block.is_complete else min(estimate.required_time, time)
    )
    ladder = data.create_ladder(Ladder(plain.scale, plain.steps, preconditioner, required_time))
    return ladder if ladder.steps[0] >= min_step else plain, estimate.error


def _has_no_weak_direction(factor: Array, gram: Array, min_value: float) -> bool:
    """Whether all eigenvalues exceed ``min_value``, apart from those of constant columns."""
    if factor.shape[0] < factor.shape[1]:
        return False
    varying = np.flatnonzero(gram.diagonal())
    shifted = gram[np.ix_(varying, varying)]
    shifted[np.diag_indices_from(shifted)] -= min_value
    return bool(scipy.linalg.lapack.dpotrf(shifted.T, overwrite_a=True, clean=False)[1] == 0)


def replan_ladders(data: TrainingRows, block: Block, ladders: list[Ladder]) -> list[Ladder]:
    """``ladders`` with the same step sizes, and the scales and preconditioners of other rows."""
    sample, result = _Sample(data, block), []
    for ladder in ladders:
        scale = None if ladder.scale is None else compute_unit_scale(data.variance)
        preconditioner = None
        if ladder.preconditioner is not None:
            full_scale = get_full_scale(scale, len(data.centre))
            read_factor = sample.read_factor if sample.has_all_rows else sample.compute_sketch
            if (factor := read_factor(full_scale)).any():
                preconditioner = Spectrum.from_factor(factor).create_preconditioner(
                    ladder.preconditioner.time, block.columns, full_scale
                )
        result.append(replace(ladder, scale=scale, preconditioner=preconditioner))
    return result
