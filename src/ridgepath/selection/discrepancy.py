"""The discrepancy principle: stop as soon as the residual is no larger than the noise."""

import warnings
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from ridgepath.bases.basis import Basis
from ridgepath.bases.krylov import KrylovBasis, Sweep
from ridgepath.data.dataset import Dataset
from ridgepath.filters import Filter
from ridgepath.paths import Path, Segment, Stop, segment
from ridgepath.runtime import threads
from ridgepath.runtime.arrays import Array, batches
from ridgepath.selection import exact_search
from ridgepath.selection.frontier import Forecast
from ridgepath.selection.pace import Attempt, Pace, UseExact
from ridgepath.selection.request import Outcome, Request
from ridgepath.selection.search import engine_for

_SUBDIVISIONS = 64
_ROUNDS = 8  # of subdividing, which leave alpha good to about 1e-13


class NoiseLevelWarning(UserWarning):
    """No model on the path fits the data as closely as the given noise level asks."""


def stop_at_noise(data: Dataset, request: Request, variances: Array) -> Outcome:
    """Stop the filter where the weighted squared residuals sum to ``rows * variances``."""
    levels = data.count * variances
    if engine_for(data, request, 0) == "krylov":
        with threads.serial_blas(), suppress(UseExact):
            return _by_lanczos(data, request, levels)
    basis = exact_search.whole_basis(data, request)
    pieces = batches(data.n_targets, 512)
    squares = np.concatenate([data.target_squares(piece) for piece in pieces])
    alphas, least = _crossings(request, [basis], squares, levels)
    _report(data, alphas, least, levels)
    return exact_search.outcome(basis, request, _stop(request, alphas), None)


def _stop(request: Request, alphas: Array) -> Stop:
    return Stop(request.filters, np.zeros(len(alphas), np.intp), alphas)


def _report(data: Dataset, alphas: Array, least: Array, levels: Array) -> None:
    if (missed := np.flatnonzero(alphas == 0)).size:
        k, rows = missed[0], data.count
        which = f" for {len(missed)} of the targets, the first being {k}" if len(alphas) > 1 else ""
        warnings.warn(
            f"The noise level cannot be met{which}: noise_std is {np.sqrt(levels[k] / rows):.4g}, "
            f"and the end of the path still leaves residuals of {np.sqrt(least[k] / rows):.4g}. "
            "The model is that end, where nothing is regularised. Check noise_std.",
            NoiseLevelWarning,
            stacklevel=2,
        )


def _crossings(
    request: Request, bases: Sequence[Basis], squares: Array, levels: Array
) -> tuple[Array, Array]:
    """Each target's alpha, which is 0 if its level is never met, and its residual there.

    ``squares`` are the residuals at time 0. Unless each target has its own alpha, the targets'
    residuals and levels are averaged.
    """
    method, first = request.filters[0], bases[0].targets.start
    parts = [(basis, basis.load(basis.targets)[0].astype(np.float64)) for basis in bases]
    if not request.per_target:
        alpha, least = _crossing(method, parts, squares.sum(), levels.sum())
        return np.full(len(levels), alpha), least * levels / levels.sum()
    found = [
        _crossing(method, [(basis, row[None])], squares[k], levels[k])
        for basis, loadings in parts
        for k, row in enumerate(loadings, basis.targets.start - first)
    ]
    return np.array(found).T[0], np.array(found).T[1]


def _crossing(
    method: Filter, parts: list[tuple[Basis, Array]], square: float, level: float
) -> tuple[float, float]:
    """The largest alpha at which some targets' summed squared residuals are down to a level."""

    def residuals(alphas: Array) -> Array:
        misfits = (((path(alphas) - loadings) ** 2).sum(axis=(1, 2)) for path, loadings in paths)
        return sum(misfits, np.full(len(alphas), unfitted))

    values = np.concatenate([method.penalised(basis.spectrum) for basis, _ in parts])
    if square <= level:
        return np.inf, square
    if not len(values):
        return 0.0, square
    paths = [(method.along(basis.spectrum, loadings), loadings) for basis, loadings in parts]
    unfitted = square - sum(np.vdot(loadings, loadings) for _, loadings in parts)
    # A penalty can make the residual rise again, so the first crossing is sought on a fine grid.
    high, low = 1e3 * values.max(), 1e-3 * values.min()
    alphas = np.geomspace(high, low, int(8 * np.log10(high / low)))
    alphas = np.concatenate([high * np.logspace(14, 1, 14), alphas, low * np.logspace(-1, -14, 14)])
    for _ in range(_ROUNDS + 1):
        found = residuals(alphas)
        if not (found <= level).any():
            return 0.0, max(found[-1], 0.0)
        at = max(int((found <= level).argmax()), 1)
        met, alphas = alphas[at], np.geomspace(alphas[at - 1], alphas[at], _SUBDIVISIONS)
    return met, level


def _by_lanczos(data: Dataset, request: Request, levels: Array) -> Outcome:
    pace = Pace(data, [], request, Attempt(primal=True))
    alphas, least = np.empty(data.n_targets), np.empty(data.n_targets)
    segments: list[Segment] = []
    for targets in pace.batches if request.per_target else [slice(0, data.n_targets)]:
        sweep = pace.sweep(targets, block=False)
        _reach_levels(pace, sweep, levels[targets])
        bases, alphas[targets], least[targets] = _settle(pace, sweep, levels[targets])
        stop = _stop(request, alphas)
        segments += [segment(b, stop, alphas[targets].min(), request.tol**2) for b in bases]
    if not pace.fell_short:
        _report(data, alphas, least, levels)
    path = Path(data, segments, _stop(request, alphas), data.mean, alphas.max())
    return Outcome(path, "krylov", pace.n_iter)


def _reach_levels(pace: Pace, sweep: Sweep, levels: Array) -> None:
    """Step until conjugate gradients meet the levels, which no other filter can do sooner.

    They have the least residual in the Krylov space, ``|y|^2 - z'T^-1 z``, and a running Cholesky
    factorisation of ``T`` gives that at each step for nothing.
    """
    (process,), residuals = sweep.processes, sweep.y_squares.copy()
    for diagonal, start in zip(process.diagonals, process.deflated_start[:, 0].T):
        residuals -= start**2 / np.where(diagonal[:, 0, 0] > 0, diagonal[:, 0, 0], np.inf)
    squares, pivots = process.start[:, 0, 0] ** 2, np.zeros(len(levels))
    while pace.step(sweep, [0]):
        pivots += process.diagonals[-1][:, 0, 0]
        inverse = np.divide(1, pivots, out=np.zeros(len(levels)), where=pivots > 0)
        gains = squares * inverse
        residuals -= gains
        pivots = -(process.couplings[-1][:, 0, 0] ** 2) * inverse
        squares = -gains * pivots
        excess = residuals - levels
        if not pace.request.per_target:
            excess, gains = excess.sum(keepdims=True), gains.sum(keepdims=True)
        if ((excess <= 0) | (gains <= 1e-9 * excess)).all():  # met, or never likely to be
            break


def _settle(pace: Pace, sweep: Sweep, levels: Array) -> tuple[list[KrylovBasis], Array, Array]:
    """Go on until the fits at the crossings are within ``tol**2`` of their limits."""
    request, forecast, moved = pace.request, Forecast(), True
    while True:
        (bases,) = sweep.bases([0])
        alphas, least = _crossings(request, bases, sweep.y_squares, levels)
        errors = np.array(
            [b.errors(request.filters[0], a[None])[0, 0] for b, a in zip(bases, alphas)]
        )
        allowed = request.tol**4 * sweep.variances
        pace.check_resolution(bases, alphas.min(), 1.0)
        if (errors <= allowed).all():
            return bases, alphas, least
        if not moved:
            pace.stopped_short()
            return bases, alphas, least
        forecast.record(sweep.processes[0].steps, errors)
        moved = pace.advance(sweep, [0], forecast.steps_to(allowed))
