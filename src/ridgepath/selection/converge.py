"""The last stretch of Lanczos, which brings the chosen models to their tolerance."""

from dataclasses import dataclass

import numpy as np

from ridgepath.bases.krylov import KrylovBasis, Sweep
from ridgepath.paths import Stop
from ridgepath.runtime.arrays import Array
from ridgepath.selection.frontier import CURVE_TOLERANCE, NOISELESS, ROUNDING, Forecast, noise_share
from ridgepath.selection.pace import Pace

_MOST_ROUNDING = 0.75  # of a model's tolerance; truncating Lanczos must make do with the rest


@dataclass(frozen=True)
class Goal:
    stop: Stop
    smallest: float
    """The path down to this alpha must be as good as the curves."""
    levels: Array | None
    """Held-out errors. Without them, ``tol`` is squared and taken relative to the fit."""


def _rounding_shares(pace: Pace, sweep: Sweep, bases: list[KrylovBasis], goal: Goal) -> Array:
    """The share of each target's tolerance that float32 has used up, measured if in doubt."""
    stop, tol, alphas = goal.stop, pace.request.tol, goal.stop.alphas[sweep.targets]
    if goal.levels is None:  # only tuned models use float32
        return np.zeros(len(alphas))
    levels = np.maximum(goal.levels[sweep.targets], NOISELESS * sweep.variances)
    if not pace.doubts_float32(bases, alphas.min(), tol * noise_share(levels, sweep.variances)):
        return np.zeros(len(alphas))
    defects = sweep.defects(bases, [stop.fits(b.spectrum, b.loadings, b.targets) for b in bases])
    squares = np.vecdot(defects, defects) / pace.data.weight
    for method, mask in stop.by_method(sweep.targets):
        squares[mask] /= bases[0].damping(method, alphas[mask])
    return np.sqrt(squares / np.where(levels, levels, np.inf)) / tol


def converge(pace: Pace, sweep: Sweep, which: list[int], goal: Goal) -> list[KrylovBasis]:
    """Go on until the chosen models are within ``tol``, rounding included."""
    stop, smallest, levels = goal.stop, goal.smallest, goal.levels

    def shortfall(basis: KrylovBasis) -> Array:
        """Each target's squared error over what it is allowed."""
        fits = stop.fits(basis.spectrum, basis.loadings, basis.targets)
        size = np.vecdot(fits, fits) / basis.spectrum.weight + np.finfo(np.float64).tiny / ROUNDING
        level = tol**2 * size if levels is None else levels[basis.targets] + NOISELESS * size
        allowed = np.minimum(tol**2 * level, ROUNDING * size if pace.is_free else np.inf)
        allowed *= (1 - rounded[basis.targets]) ** 2
        ratios = np.zeros(len(fits))
        for method, mask in stop.by_method(basis.targets):
            errors = basis.errors(method, np.append(stop.alphas[basis.targets], smallest))
            at_end = errors[-1] / ((2 * CURVE_TOLERANCE * tol) ** 2 * level)
            ratios[mask] = np.maximum(errors.diagonal() / allowed, at_end)[mask]
        return ratios

    tol, forecast, process = pace.request.tol, Forecast(), sweep.processes[-1]
    alpha = min(stop.alphas[sweep.targets].min(), smallest)
    rounded, measured = np.zeros(pace.data.n_targets), False
    moved = process.steps > process.deflated_count or pace.advance(sweep, which)
    while True:
        bases = sweep.bases(sweep.everyone[-1:])[0]
        ratios = np.concatenate([shortfall(basis) for basis in bases])
        pace.check_resolution(bases, alpha, CURVE_TOLERANCE * tol)
        if (ratios <= 1).all() and not measured:
            rounded[sweep.targets], measured = _rounding_shares(pace, sweep, bases, goal), True
            if not (rounded <= _MOST_ROUNDING).all():
                raise pace.in_float64()
            if rounded.any():
                continue
        if (ratios <= 1).all():
            return bases
        if not moved:
            pace.stopped_short()
            return bases
        forecast.record(process.steps, ratios)
        moved = pace.advance(sweep, which, forecast.steps_to(np.ones(1)))
