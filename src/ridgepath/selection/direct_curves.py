"""Validation curves at small alphas, from a few factorizations of every training set."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np

from ridgepath.bases.basis import HeldOut
from ridgepath.bases.normal_equations import NormalEquations
from ridgepath.bases.shift_invert import ShiftInvertBasis, run_shift_invert
from ridgepath.bases.triangular_factors import TriangularFactor
from ridgepath.data.held_out import Models, from_strips
from ridgepath.filters import GradientFlow, Ridge
from ridgepath.runtime.arrays import ALL, Array
from ridgepath.runtime.progress import Stage
from ridgepath.selection.candidates import PER_DECADE, Candidates
from ridgepath.selection.fold import Fold
from ridgepath.selection.request import Request
from ridgepath.selection.scoring import Scoring
from ridgepath.selection.source import Supplier, score_splits

# Permitted mean squared errors in the fitted values, relative to the best held-out error so far.
# Where the dual nearly interpolates, its errors are magnified on the held-out rows.
_PRIMAL_TOLERANCE, _DUAL_TOLERANCE = 1e-6, 1e-8
_SHIFT_REACH = 3 * PER_DECADE // 2  # alphas that a shift resolves on each side of it


@dataclass(frozen=True)
class Losses:
    """Overall validation curves, of shape (methods, alphas, targets or 1). Lower is better."""

    errors: Array
    """Mean squared errors."""
    scores: Array | None
    """The caller's score, negated, if it is another."""


def score_grid(
    suppliers: list[list[Supplier]], candidates: Candidates, request: Request, scoring: Scoring
) -> Array:
    """Each split's scores and then the overall ones: shape (splits + 1, methods, alphas, targets).

    A scorer function that judges all targets together gives a last axis of length 1.
    """
    per_target = request.per_target or scoring.function is None
    scores = score_splits(suppliers, candidates, scoring, per_target)
    return scores.reshape(len(scores), len(candidates.filters), -1, scores.shape[-1])


def _create_suppliers(folds: list[list[ShiftInvertBasis]]) -> list[list[Supplier]]:
    """All targets share the product with the held-out rows. Rows out of memory give only sums."""
    first = folds[0][0].equations
    if first.is_dual or first.data.features.is_resident:
        held_out = []
        for bases in folds:
            solutions = np.hstack([basis.solutions for basis in bases])
            predictions = np.hsplit(bases[0].equations.predict_held_out(solutions, ALL), len(bases))
            held_out += [HeldOut(own.__getitem__) for own in predictions]
    else:
        models = [
            Models(index, basis.targets, coef := basis.coefficients(None), basis.centre() @ coef)
            for index, bases in enumerate(folds)
            for basis in bases
        ]
        sums = from_strips(first.data, [bases[0].split for bases in folds])(models)
        held_out = [replace(b.held_out(), sums=own) for b, own in zip(chain(*folds), sums)]
    remaining = iter(held_out)
    return [[partial(Fold, basis, next(remaining)) for basis in bases] for bases in folds]


def compute_direct_curves(
    equations: Sequence[NormalEquations],
    request: Request,
    targets: slice,
    alphas: Array,
    levels: Array,
    factorize: Callable[[NormalEquations, float], TriangularFactor | None],
) -> Losses | None:
    """The curves at ``alphas``, which descend. ``levels`` are the targets' held-out errors.

    ``factorize`` takes a training set and a shift. The result is None if it returns None.
    """
    # Gradient descent and conjugate gradients are close to gradient flow at such late times.
    filters = [m if isinstance(m, Ridge) else GradientFlow(m.penalty) for m in request.filters]
    scorings = [Scoring()] if request.scoring.is_mse else [Scoring(), request.scoring]
    tolerances = levels * (_DUAL_TOLERANCE if equations[0].is_dual else _PRIMAL_TOLERANCE)
    pending, shift, indices, parts = np.arange(len(alphas)), 0.0, [], []
    while len(pending):
        is_resolved, folds = np.ones(len(pending), bool), []
        stage = Stage("Small alphas", len(equations), "fold")
        for fold in equations:
            if (factor := factorize(fold, shift)) is None:
                return None
            bases, mask = run_shift_invert(factor, targets, filters, alphas[pending], tolerances)
            is_resolved &= mask
            folds.append(bases)
            stage.advance()
            del factor
        penalty = request.smallest_penalty * float(np.mean([fold.weight for fold in equations]))
        is_resolved |= alphas[pending] + penalty == shift
        if is_resolved.any():
            indices.append(pending[is_resolved])
            suppliers = _create_suppliers(folds)
            candidates = Candidates.of(filters, [alphas[indices[-1]]] * len(filters))
            parts.append([-score_grid(suppliers, candidates, request, s)[-1] for s in scorings])
        if len(pending := pending[~is_resolved]):
            # Below a gap in the spectrum, one shift in the middle resolves a whole run of alphas.
            run = np.split(pending, np.flatnonzero(np.diff(pending) > 1) + 1)[-1]
            middle = len(run) // 2
            index = max(middle, len(run) - _SHIFT_REACH) if shift else middle
            shift = float(alphas[run[index]]) + penalty
    order = np.argsort(np.concatenate(indices))
    errors, *scores = (np.concatenate(curves, axis=1)[:, order] for curves in zip(*parts))
    return Losses(errors, scores[0] if scores else None)
