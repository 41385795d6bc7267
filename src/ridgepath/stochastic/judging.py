"""The errors of the candidates, the choice among them, and the refusal of those that diverged."""

from typing import NamedTuple

import numpy as np

from ridgepath.runtime.arrays import Array
from ridgepath.stochastic.preparation import Setup
from ridgepath.stochastic.rows import Rows
from ridgepath.stochastic.spectrum import choose_balanced

JURY_ROWS = 1024  # enough to see divergence, or to rank the candidates on one batch
_DIVERGED = 100.0  # times the error of the mean
_EXACT = 1e-12  # of the error of the mean; smaller gains are rounding
_SLIGHT = 0.02
_OVERFLOWING = 1e295


class Losses(NamedTuple):
    """The parts of some models' weighted mean squared errors, and of that of the center."""

    by_row: Array  # (models, rows)
    by_target: Array  # (models, targets)
    null_by_row: Array
    null_by_target: Array

    @property
    def errors(self) -> Array:
        return self.by_row.sum(axis=1)


def pool_losses(parts: list[Losses], weights: list[float]) -> Losses:
    """The losses on the union of sets of rows that have these total ``weights``."""
    shares = np.divide(weights, sum(weights))
    by_row, by_target, null_by_row, null_by_target = (
        [share * each for share, each in zip(shares, field)] for field in zip(*parts)
    )
    return Losses(
        np.hstack(by_row), np.sum(by_target, 0), np.hstack(null_by_row), np.sum(null_by_target, 0)
    )


def compute_losses(
    rows: Rows, jury: Array, Y: Array, weights: Array, centres: tuple[Array, Array], coef: Array
) -> Losses:
    """The losses on the rows ``jury`` of ``coef``, of shape (models, targets, features)."""
    models, n_targets, p = coef.shape
    matrix = np.ascontiguousarray(coef.reshape(-1, p).T)
    parts, null = np.empty((models, len(jury))), np.empty(len(jury))
    by_target, null_by_target = np.zeros((models, n_targets)), np.zeros(n_targets)
    total = n_targets * weights[jury].sum()
    with np.errstate(over="ignore", invalid="ignore"):
        for piece in rows.pieces(len(jury), models * n_targets):
            own = jury[piece]
            truth, shares = Y[own] - centres[1], weights[own] / total
            residuals = rows.times(own, centres[0], matrix).reshape(len(own), models, -1)
            residuals -= truth[:, None]
            residuals *= residuals
            parts[:, piece] = shares * np.einsum("imt->mi", residuals)
            null[piece] = shares * np.einsum("it,it->i", truth, truth)
            by_target += (shares @ residuals.reshape(len(own), -1)).reshape(models, -1)
            null_by_target += shares @ truth**2
    parts[~(parts < _OVERFLOWING)] = np.inf
    return Losses(parts, by_target, null, null_by_target)


class Tally:
    """The errors of a run's candidates, one checkpoint after another."""

    def __init__(self, setup: Setup) -> None:
        self._setup, self._ladder_of = setup, setup.ladder_of
        self._steps: list[int] = []
        self._errors: list[Array] = []
        self._balanced_errors: list[Array] = []
        self._alive = np.ones(len(self._ladder_of), bool)
        self._null = 0.0
        self._lowest = self._of_the_mean = np.array([np.inf])
        self._favourite = (0, 0)

    def add(self, steps: int, losses: Losses, rows: Rows, train: Array) -> None:
        """Enter a checkpoint's ``losses``."""
        parts, null, errors = losses.by_row, losses.null_by_row, losses.errors
        varies = losses.null_by_target > 0
        with np.errstate(over="ignore", invalid="ignore"):
            balanced = (losses.by_target[:, varies] / losses.null_by_target[varies]).sum(axis=1)
        self._balanced_errors.append(np.nan_to_num(balanced, nan=np.inf))
        self._null, self._of_the_mean = max(null.sum(), self._setup.y_variance), null
        self._alive = survivors(errors, self._null, self._setup, rows, train)
        leader = int(errors.argmin())
        if errors[leader] < self._lowest.sum():
            self._lowest = parts[leader].copy()
        if within(parts[leader], self._lowest, 1):
            self._favourite = len(self._errors), leader
        self._steps.append(steps)
        self._errors.append(errors)

    def sees_no_signal(self) -> bool:
        """Whether the lowest error improves on the mean's neither surely nor by much."""
        slight = self._lowest.sum() > (1 - _SLIGHT) * self._of_the_mean.sum()
        return bool(slight) and within(self._of_the_mean, self._lowest, 2)

    @property
    def errors(self) -> Array:
        """Of shape (checkpoints, candidates). A candidate that has diverged is out altogether."""
        return np.where(self._alive, self._errors, np.inf)

    def choice(self, prefer_latest: bool) -> tuple[int, int]:
        """The checkpoint and the candidate of the lowest error.

        Among the many automatic candidates of one fold, that is often a lucky one. Longer runs are
        less noisy, so ``prefer_latest`` takes the latest leader within one paired standard error.
        """
        if prefer_latest:
            return self._favourite
        return divmod(int(self.errors.argmin()), len(self._alive))

    def rebalance(self, checkpoint: int, candidate: int) -> tuple[int, int]:
        """This choice, or one of almost the same error that also fits targets in small units."""
        count, balanced = len(self._alive), np.ravel(self._balanced_errors)
        index = choose_balanced(self.errors.ravel(), balanced, checkpoint * count + candidate)
        return divmod(index, count)

    def prospect(self) -> float:
        """The share by which running as long again may lower the lowest error so far.

        For the leading ladder, that is what it gained over the second half of the run. A ladder
        that trails must first make up half of its distance.
        """
        half = int(np.searchsorted(self._steps, self._steps[-1] // 2, side="right"))
        if not half:
            return 1.0
        errors, gain = self.errors, 0.0
        best = errors.min()
        for ladder in np.unique(self._ladder_of):
            own = errors[:, self._ladder_of == ladder]
            if np.isfinite(earlier := own[:half].min()):
                gain = max(gain, earlier - own.min() - (own.min() - best) / 2 - _EXACT * self._null)
        return float(gain / (best + gain)) if gain else 0.0


def within(parts: Array, rival: Array, standard_errors: float) -> bool:
    """Whether an error exceeds its rival's by no more than so many paired standard errors."""
    excess = parts - rival
    excess /= np.abs(excess).max() or 1.0
    return bool(excess.mean() <= standard_errors * excess.std() / np.sqrt(len(excess)))


def survivors(errors: Array, null: float, setup: Setup, rows: Rows, sample: Array) -> Array:
    """A mask of the candidates that have not diverged. Raises if there are none.

    Automatic steps are capped, and so can only fail by overflow.
    """
    given = setup.options.step_sizes
    alive = errors <= _DIVERGED * null if given else np.isfinite(errors)
    if alive.any():
        return alive
    rows.check_finite()
    if not given:
        raise ValueError("The squares of X or y overflow. Rescale them.")
    largest = setup.ladders[0].compute_norms(rows, sample, setup.centre).max()
    raise ValueError(
        f"SGD diverged with step_size={min(given):g}. Rows here have squared norms up to "
        f"{largest:.3g}, and a safe step is below one over that, divided by the row's relative "
        "weight. Lower step_size, or leave it at None to take it from the data."
    )
