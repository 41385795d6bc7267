"""Mallows' Cp: an unbiased estimate of the error on new noise at the same rows.

    Cp = (weighted squared residuals + 2 variance * degrees of freedom) / total weight

The degrees of freedom of a linear filter are the sum of its fitted fractions, plus the intercept.
Lanczos does not see the whole spectrum, so it measures them as the fit to a few targets of pure
noise (Hutchinson's trace estimator), which keeps the estimate unbiased.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from ridgepath.bases.basis import Basis
from ridgepath.bases.exact import ExactBasis
from ridgepath.bases.krylov import Sweep
from ridgepath.data.dataset import Dataset
from ridgepath.runtime import threads
from ridgepath.runtime.arrays import Array, batches
from ridgepath.selection import exact_search, krylov_search
from ridgepath.selection.candidates import Candidates, Lattice, exact_candidates
from ridgepath.selection.choice import choose
from ridgepath.selection.cost import BLOCK_TARGETS, CHEAP_FACTORIZATION, Costs
from ridgepath.selection.frontier import CURVE_TOLERANCE, frontier, past
from ridgepath.selection.pace import Attempt, Pace, UseExact
from ridgepath.selection.request import Outcome, Request, Validation
from ridgepath.selection.search import engine_for

PROBES = 7


def minimise_cp(data: Dataset, request: Request, variances: Array | None) -> Outcome:
    """Choose among linear filters. Without ``variances``, those of least squares stand in."""
    costs = Costs(data)
    affordable = costs.exact_fits and (
        costs.exact(0) <= CHEAP_FACTORIZATION or variances is None or data.n_targets > BLOCK_TARGETS
    )
    if request.engine == "auto" and request.max_iter is None and affordable:
        request = replace(request, engine="exact")
    if engine_for(data, request, 0) == "krylov":
        if variances is None:
            raise ValueError("stop='cp' needs noise_std, unless X is factorised (engine='exact').")
        with suppress(UseExact):
            validation = _by_lanczos(data, request, variances)
            stop = validation.candidates.stop(validation.chosen, data.n_targets)
            return replace(krylov_search.run(data, [], request, stop), validation=validation)
    basis = exact_search.whole_basis(data, request)
    candidates = exact_candidates(request.filters, request.alphas, basis.spectrum)
    pieces = batches(data.n_targets, 512)
    squares = [data.target_squares(piece) for piece in pieces]
    if variances is None:
        variances = np.concatenate([_residual_variances(basis, *p) for p in zip(pieces, squares)])
    residuals = np.hstack([_residuals(basis, candidates, *p) for p in zip(pieces, squares)])
    freedom = _fractions(candidates, basis).sum(axis=1)
    validation = _validation(request, candidates, _scores(data, residuals, freedom, variances))
    stop = candidates.stop(validation.chosen, data.n_targets)
    return exact_search.outcome(basis, request, stop, validation)


def _fractions(candidates: Candidates, basis: Basis) -> Array:
    fractions = candidates.fractions(basis.spectrum)
    assert fractions is not None
    return fractions


def _residuals(basis: Basis, candidates: Candidates, targets: slice, squares: Array) -> Array:
    """Shape (candidates, targets), given the residuals at time 0."""
    held = basis.load(targets)[0].astype(np.float64) ** 2
    unfitted = np.maximum(squares - held.sum(axis=1), 0.0)
    return unfitted + (1 - _fractions(candidates, basis)) ** 2 @ held.T


def _residual_variances(basis: ExactBasis, targets: slice, squares: Array) -> Array:
    data, rank = basis.data, len(basis.spectrum.values)
    spare = data.count - rank - data.fit_intercept
    if spare < 1:
        raise ValueError(
            f"stop='cp' needs noise_std here: X has rank {rank} and {data.count} rows, so "
            "least squares leaves no residual to estimate the noise from."
        )
    held = (basis.load(targets)[0].astype(np.float64) ** 2).sum(axis=1)
    return np.maximum(squares - held, 0.0) / spare


def _scores(data: Dataset, residuals: Array, freedom: Array, variances: Array) -> Array:
    return -(residuals + 2 * (freedom[:, None] + data.fit_intercept) * variances) / data.weight


def _validation(request: Request, candidates: Candidates, scores: Array) -> Validation:
    scores = scores if request.per_target else scores.mean(axis=1, keepdims=True)
    return Validation(candidates, scores, choose(candidates, scores, None, 0.0))


def _by_lanczos(data: Dataset, request: Request, variances: Array) -> Validation:
    count, filters = data.n_targets, request.filters
    probes = np.zeros((data.n_samples, PROBES))
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (len(data.rows), PROBES))
    probes[data.rows] = signs / np.sqrt(data.weights[data.rows, None])
    probed = data.changed(data.X, np.hstack([data.Y, probes]))
    lattice = Lattice(float(data.column_squares.sum()))
    alphas = lattice.alphas(lattice.cover_columns(data.column_squares))
    alphas = alphas if request.alphas is None else np.unique(request.alphas)[::-1]
    everyone = Candidates.of(filters, [alphas] * len(filters))
    noise = np.append(variances, np.ones(PROBES)) * data.count / data.weight
    allowed = (CURVE_TOLERANCE * request.tol) ** 2 * noise

    with threads.serial_blas():
        pace = Pace(probed, [], request, Attempt(primal=not data.is_wide))
        sweep = pace.sweep(slice(0, count + PROBES), block=False)
        while True:
            moved = pace.advance(sweep, [0])
            (bases,) = sweep.bases([0])
            bounds = np.max(
                [np.hstack([b.errors(m, alphas) for b in bases]) for m in filters], axis=0
            )
            known = frontier(bounds, 1e-18 * allowed if pace.is_free and moved else allowed)
            scores = _probed_scores(sweep, everyone, variances)
            pooled = _validation(request, everyone, scores).scores
            curves = pooled.reshape(len(filters), len(alphas), -1)
            needed = min(past(alphas, -curve, request.tol / 10) for curve in curves)
            enough = (
                request.alphas is None
                and not pace.is_free
                and known
                and alphas[known - 1] <= needed
                and _is_tail_worse(sweep, request, alphas[known - 1], variances, -curves[:, :known])
            )
            pace.check_resolution(bases, alphas[max(known - 1, 0)], 1.0)
            if known == len(alphas) or enough:
                break
            if not moved:
                pace.stopped_short()
                known = max(known, 1) if request.alphas is None else len(alphas)
                break
    at = np.arange(known) if request.alphas is None else np.searchsorted(-alphas, -request.alphas)
    kept = (at + len(alphas) * np.arange(len(filters))[:, None]).ravel()
    return _validation(request, everyone[kept], scores[kept])


def _is_tail_worse(
    sweep: Sweep, request: Request, alpha: float, variances: Array, errors: Array
) -> bool:
    """Whether the noise and a fit's variance, which grows as alpha falls, exceed the best Cp."""
    data, probes = sweep.operator.data, sweep.bases([0])[0][len(variances) :]
    candidates = Candidates.of(request.filters, [np.array([alpha])] * len(request.filters))
    squares = np.mean([_fractions(candidates, b) ** 2 @ b.loadings[0] ** 2 for b in probes], axis=0)
    least = np.outer(data.count + squares, variances) / data.weight
    least = least if request.per_target else least.mean(axis=1, keepdims=True)
    return bool((least >= (1 - request.tol) * errors.min(axis=1)).all())


def _probed_scores(sweep: Sweep, candidates: Candidates, variances: Array) -> Array:
    (bases,) = sweep.bases([0])
    real, probes = bases[: len(variances)], bases[len(variances) :]
    residuals = [_residuals(b, candidates, b.targets, sweep.y_squares[b.targets]) for b in real]
    freedom = np.mean([_fractions(candidates, b) @ b.loadings[0] ** 2 for b in probes], axis=0)
    return _scores(sweep.operator.data, np.hstack(residuals), freedom, variances)
