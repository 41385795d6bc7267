"""Choose among scored candidates."""

from collections.abc import Callable

import numpy as np

from ridgepath.runtime.arrays import Array
from ridgepath.selection.candidates import Candidates
from ridgepath.selection.source import Supplier, picked

Lead = Callable[[Array, Array, Array], Array]
"""Maps two choices for each target, and a number of paired standard errors, to whether the second
choice leads by more than that."""


def best(scores: Array, tie: float = 0.0) -> Array:
    """The first score in each column within a relative ``tie`` of the highest. NaN never wins."""
    scores = np.where(np.isnan(scores), -np.inf, scores)
    top = scores.max(axis=0)
    return (scores >= top - tie * np.abs(np.where(np.isfinite(top), top, 0))).argmax(axis=0)


def choose(candidates: Candidates, scores: Array, lead: Lead | None, typical: float) -> Array:
    """The best candidate for each column, or with ``lead``, ridge's or gradient flow's best.

    ``typical`` is the mean eigenvalue.
    """
    if np.isnan(scores).all(axis=0).any():
        raise ValueError(
            "The score is NaN for every alpha. Check that scoring is defined on each held-out "
            "fold: R², for one, needs at least two rows."
        )
    if lead is None:
        return best(scores)
    count = np.count_nonzero(candidates.methods == 0)
    # Once flow has converged on the folds, only rounding would tell its alphas apart.
    ridge, flow = best(scores[:count]), count + best(scores[count:], tie=1e-12)
    needed = needed_lead(candidates.alphas[ridge], candidates.alphas[flow], typical)
    columns = np.arange(scores.shape[1])
    hopeful = (scores[flow, columns] > scores[ridge, columns]) | (needed < 0)
    return np.where(hopeful & lead(ridge, flow, needed), flow, ridge) if hopeful.any() else ridge


def needed_lead(ridge: Array, flow: Array, typical: float) -> Array:
    """By how many standard errors gradient flow must beat ridge, given their best alphas.

    On rough signals the two stop within a factor of two, ridge is a little better, and flow must
    win by one. A smooth signal sits in the leading directions, which ridge shrinks too, so it is
    forced to a far smaller alpha. That ratio is much steadier than the difference in scores. As it
    grows from 1.8 to 10 the burden of proof passes to ridge, provided that flow stops early enough
    to be regularising at all.
    """
    tiny = np.finfo(np.float64).tiny
    decades = np.log10(flow + tiny) - np.log10(ridge + tiny)
    return np.where(flow > typical, np.clip((5 - 8 * decades) / 3, -1, 1), 1.0)


def lead_over_folds(scores: Array) -> Lead:
    """The paired test on scores of shape (folds, candidates, targets)."""

    def lead(incumbent: Array, challenger: Array, needed: Array) -> Array:
        targets = np.arange(scores.shape[2])
        gains = scores[:, challenger, targets] - scores[:, incumbent, targets]
        error = gains.std(axis=0, ddof=1) / np.sqrt(len(gains)) if len(gains) > 1 else 0.0
        return gains.mean(axis=0) > needed * error

    return lead


def lead_over_rows(supplier: Supplier, candidates: Candidates) -> Lead:
    """The paired test on each left-out row's squared error."""

    def lead(incumbent: Array, challenger: Array, needed: Array) -> Array:
        source, pick = picked(supplier, candidates, np.stack([incumbent, challenger]))
        data, shares = source.data, source.weights / source.weights.sum()
        shared = len(incumbent) < data.n_targets
        pick = np.broadcast_to(pick, (2, data.n_targets))

        def gains(targets: slice) -> Array:
            errors = source.predictions(targets, pick[:, targets]) - data.y(source.rows, targets).T
            return errors[0] ** 2 - errors[1] ** 2

        def is_clear(gain: Array, errors: Array) -> Array:
            mean = gain @ shares
            variance = (gain - mean[:, None]) ** 2 @ shares**2 * len(shares) / (len(shares) - 1)
            return mean > errors * np.sqrt(variance)

        if shared:
            return is_clear(
                np.asarray(sum(gains(b).sum(axis=0)[None] for b in source.batches())), needed
            )
        return np.concatenate([is_clear(gains(batch), needed[batch]) for batch in source.batches()])

    return lead
