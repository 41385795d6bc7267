"""Lanczos on one batch of targets, down the alphas until the curves' minima are certain."""

from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain

import numpy as np

from ridgepath.bases.krylov import KrylovBasis, Sweep
from ridgepath.runtime import threads
from ridgepath.runtime.arrays import Array
from ridgepath.selection.candidates import Candidates
from ridgepath.selection.direct_curves import Losses, score_grid
from ridgepath.selection.fold import fold_supplier
from ridgepath.selection.frontier import (
    CURVE_TOLERANCE,
    NOISELESS,
    ROUNDING,
    Forecast,
    error_scales,
    frontier,
    noise_share,
    past,
)
from ridgepath.selection.pace import Pace, StartAgain
from ridgepath.selection.request import Request
from ridgepath.selection.scoring import Scoring
from ridgepath.selection.source import Supplier
from ridgepath.selection.tail import MAX_RELATIVE_ERROR, TailSolver, compute_error_allowance

_LOOKAHEAD = 6  # alphas beyond the frontier that are scored, to forecast the best one
_TAIL_ROUNDING = 0.05  # the relative rounding error up to which a bound on the tail holds
_PREDICTION_MARGIN = 1.5  # predictions from the columns can overstate an error by this factor
_CHANCE_ROWS = 20  # a predicted fall of this many rows' squared residuals can arise by chance

Folds = list[list[KrylovBasis]]


@dataclass(frozen=True)
class Curves:
    """A batch of targets on the leading alphas."""

    scores: Array
    """Each fold's scores and then the overall ones: shape (folds + 1, methods, alphas, targets)."""
    errors: Array
    """Held-out mean squared errors, averaged over the folds."""
    needed: float
    """The alpha that had to be reached."""


def pooled(values: Array, request: Request) -> Array:
    return values if request.per_target else values.mean(axis=-1, keepdims=True)


def reaches(alphas: Array, count: int, alpha: float) -> bool:
    """Whether the leading ``count`` alphas go down to ``alpha``, or as far as there are any."""
    return count == len(alphas) or (count > 0 and alphas[count - 1] <= alpha)


def count_reaching(alphas: Array, alpha: float) -> int:
    """The least ``count`` for which ``reaches`` holds."""
    return int(np.searchsorted(-alphas[:-1], -alpha)) + 1


def suppliers(
    sweep: Sweep, folds: Folds, candidates: Candidates, to_score: bool = True
) -> list[list[Supplier]]:
    if not sweep.catch_up():
        wanted = [(b, partial(candidates.fit, b.spectrum, b.loadings)) for b in chain(*folds)]
        sweep.find_images(wanted, to_score)
    return threads.run(lambda bases: [fold_supplier(basis) for basis in bases], folds)


class _Look:
    """The curves as they stand, on the first ``count`` alphas."""

    def __init__(self, descent: "Descent", folds: Folds, bounds: Array, count: int) -> None:
        self.request, self.folds, self.bounds, self.count = descent.request, folds, bounds, count
        self.bases = [*chain(*folds)]
        filters, alphas = self.request.filters, descent.alphas[:count]
        self.candidates = Candidates.of(filters, [alphas] * len(filters))
        self.suppliers = suppliers(descent.sweep, folds, self.candidates)
        self._error_scores = score_grid(self.suppliers, self.candidates, self.request, Scoring())
        self.errors = -self._error_scores[-1]
        self.level = np.maximum(self.errors.min(axis=(0, 1)), NOISELESS * descent.variances)
        self.noise_share = noise_share(self.level, descent.variances)
        scales = error_scales(folds[0], descent.alphas, self.level)
        self.allowed = descent.tolerance * pooled(scales, self.request)
        self.known = frontier(bounds[:count], self.allowed[:count])
        self.reached = alphas[max(self.known - 1, 0)]

    @cached_property
    def scores(self) -> Array:
        if self.request.scoring.is_mse:
            return self._error_scores
        return score_grid(self.suppliers, self.candidates, self.request, self.request.scoring)

    @property
    def losses(self) -> Losses:
        return Losses(self.errors, None if self.request.scoring.is_mse else -self.scores[-1])


class Descent:
    def __init__(
        self, pace: Pace, sweep: Sweep, tail: TailSolver | None, alphas: Array, depth: float
    ) -> None:
        """The curves must be known past their best points, and down to the alpha ``depth``.

        Without ``tail``, nothing beneath ``depth`` is left to check.
        """
        self.pace, self.sweep, self.alphas, self.request = pace, sweep, alphas, pace.request
        self.tail, self.depth, self.needed = tail, depth, depth
        self.forecast, self.variances = Forecast(), sweep.variances
        self.tolerance = (CURVE_TOLERANCE * self.request.tol) ** 2
        self.slack = self.request.tol / 10
        self._expected_steps = np.inf
        self._tail_start: float | None = None
        """The nominal seconds spent when the first minimum was passed."""
        self._has_tried_bound = False

    def curves(self) -> Curves:
        while True:
            with threads.serial_blas():
                moved = self.pace.advance(self.sweep, self.sweep.everyone, self._expected_steps)
                self._expected_steps = np.inf
                if not (look := self._look(moved)):
                    continue
                done = self._is_past_the_best(look)
            if done and self.tail is not None:
                look = self._check_tail(self.tail, look, moved)
                done = self._is_past_the_best(look) and self.tail is None
            if done or not moved:
                return self._report(look, done)
            if not np.isfinite(self._expected_steps):
                goal = count_reaching(self.alphas, self.needed)
                self._expected_steps = self.forecast.steps_to(look.allowed, slice(goal - 1, goal))

    def _report(self, look: _Look, done: bool) -> Curves:
        required = count_reaching(self.alphas, self.needed)
        known = min(look.known, max(self._count_accurate(look), required))
        if not done:
            self.pace.stopped_short()
            known = look.count if self.request.alphas is not None else max(known, 1)
        return Curves(look.scores[:, :, :known], look.errors[:, :known], self.needed)

    def _compute_errors(self, folds: Folds) -> Array:
        """The worst fold's squared errors, of shape (methods, alphas, targets)."""

        def bound(basis: KrylovBasis) -> Array:
            return np.stack([basis.errors(method, self.alphas) for method in self.request.filters])

        return np.max([np.concatenate([*map(bound, bases)], axis=2) for bases in folds], axis=0)

    def _look(self, moved: bool) -> _Look | None:
        """None if the error bounds alone show that it is too early to score."""
        folds = self.sweep.bases(self.sweep.everyone[:-1])
        worst = self._compute_errors(folds)
        unfinished = self.pace.is_free and (worst > ROUNDING * self.variances).any()
        bounds = pooled(worst, self.request).max(axis=0)
        hopeful = frontier(bounds, self.tolerance * pooled(self.variances, self.request))
        self.forecast.record(self.sweep.processes[0].steps, bounds)
        if not moved:
            return _Look(self, folds, bounds, len(self.alphas))
        if unfinished or not reaches(self.alphas, hopeful, self.depth):
            return None
        return _Look(self, folds, bounds, min(hopeful + _LOOKAHEAD, len(self.alphas)))

    def _find_required_alpha(self, errors: Array, scores: Array | None) -> float:
        """The alpha that lies just past the best point of every curve."""
        errors = pooled(errors, self.request)
        required = min(past(self.alphas, curve, self.slack) for curve in errors)
        if scores is None:
            return required
        # Where the models have stopped changing, differences in another score are only noise.
        is_changing = (np.abs(errors - errors[:, -1:]) > self.slack * errors).any(axis=(0, 2))
        count = 2 + np.flatnonzero(is_changing).max(initial=-1)
        losses = pooled(scores, self.request)[:, :count]
        return min(required, *(past(self.alphas, curve, 0.0) for curve in losses))

    def _is_past_the_best(self, look: _Look) -> bool:
        self.needed = min(self.depth, self._find_required_alpha(look.errors, None))
        if reaches(self.alphas, look.known, self.needed):  # the caller's score can be expensive
            self.needed = min(
                self.needed, self._find_required_alpha(look.errors, look.losses.scores)
            )
        self._check_resolution(look)
        return reaches(self.alphas, look.known, self.needed)

    def _count_accurate(self, look: _Look) -> int:
        """How many leading alphas rounding leaves accurate enough for a curve."""
        accuracy = CURVE_TOLERANCE * self.request.tol * look.noise_share
        limit = self.pace.find_precision_limit(look.bases, accuracy)
        return int(np.count_nonzero(self.alphas >= limit))

    def _check_resolution(self, look: _Look) -> None:
        """Curves need less accuracy than the chosen model, which can be fitted again by itself."""
        accuracy = CURVE_TOLERANCE * self.request.tol * look.noise_share
        alpha = look.reached if self.pace.is_free else max(look.reached, self.needed)
        try:
            self.pace.check_resolution(look.bases, alpha, accuracy)
        except StartAgain:
            if self.needed < look.reached / 10:  # the best alpha is nowhere in sight
                self.pace.prefer_exact()
            raise

    def _check_tail(self, tail: TailSolver, look: _Look, moved: bool) -> _Look:
        """Clear ``self.tail`` if no alpha is left that could hold a lower minimum.

        Returns the look, which may be extended. Factorizations run on all BLAS threads.
        """
        pace, cost = self.pace, tail.estimate_cost(self.sweep)
        if not pace.costs.can_afford_direct_curves(cost, pace.spent):
            with threads.serial_blas():
                self._check_column_scales(tail, look)
            return look
        if not (self._sees_all_directions or self._has_tried_bound):
            self._add_gram_bound(tail, look, cost)
        self._tail_start = pace.spent if self._tail_start is None else self._tail_start
        limit = pace.find_precision_limit(look.bases, _TAIL_ROUNDING)
        if self._sees_all_directions and self.alphas[-1] >= limit:
            with threads.serial_blas():
                look, allowed = self._bound_tail(look)
            if (look.bounds <= allowed).all():
                self.tail = None
                return look
            self._expected_steps = self._estimate_steps(look, allowed)
            seconds = self._expected_steps * pace.get_step_cost(self.sweep)
            if moved and pace.spent - self._tail_start + seconds < cost:
                return look
        self._factorize_tail(tail, look, cost)
        return look

    @property
    def _sees_all_directions(self) -> bool:
        """The primal starts from ``X'y``, which hides a direction in proportion to its size."""
        return self.pace.operator.is_dual or self.sweep.gram_bound is not None

    def _add_gram_bound(self, tail: TailSolver, look: _Look, direct_cost: float) -> None:
        pace, self._has_tried_bound = self.pace, True
        if not pace.costs.suits_gram_bound(direct_cost, pace.by_gram):
            return
        self.sweep.gram_bound, self.forecast = tail.create_gram_bound(), Forecast()
        pace.spent += pace.costs.gram_bound(pace.by_gram)
        look.bounds = pooled(self._compute_errors(look.folds), self.request).max(axis=0)
        self.forecast.record(self.sweep.processes[0].steps, look.bounds)

    def _check_column_scales(self, tail: TailSolver, look: _Look) -> None:
        """Extend ``depth`` while a curve still falls, or its columns predict that it will again."""
        whole, alphas = self.sweep.bases(self.sweep.everyone[-1:])[0], self.alphas[look.known - 1 :]
        ratios = tail.column_scales.predict_error_ratios(whole, look.reached, alphas)
        errors = look.errors[:, : look.known]
        known, predicted = (
            pooled(errors, self.request),
            pooled(errors[:, -1:] * ratios, self.request),
        )
        best = known.min(axis=1, keepdims=True) + np.finfo(np.float64).tiny
        falls = (np.maximum.accumulate(predicted, axis=1) - predicted) / best
        falls = (falls * (predicted < _PREDICTION_MARGIN * best)).max(axis=(0, 2))
        if falls.max() > self.request.tol + _CHANCE_ROWS / self.pace.data.count:
            # Halfway there, the curves themselves show more than the prediction.
            self.depth = min(self.depth, alphas[np.argmax(falls >= falls.max() / 2)] / 2)
        elif len(alphas) > 1 and (np.diff(known[:, -2:], axis=1) < -self.slack * best).any():
            self.depth = min(self.depth, look.reached / 2)
        else:
            self.tail = None

    def _bound_tail(self, look: _Look) -> tuple[_Look, Array]:
        """Score the tail if its bounds are small enough to be of use. Returns what is allowed."""
        residuals = np.hstack([b.compute_training_errors(self.alphas) for b in look.folds[0]])
        residuals = pooled(residuals, self.request)
        most = np.maximum(look.allowed, MAX_RELATIVE_ERROR * residuals)
        if (look.bounds > most).any():
            return look, np.sqrt(look.allowed * most)  # a guess, which serves only the forecast
        # Three decades beneath the smallest Ritz value, the fits no longer change.
        smallest = min(b.spectrum.values.min(initial=np.inf) for b in look.bases)
        if (count := count_reaching(self.alphas, smallest / 1e3)) > look.count:
            look = _Look(self, look.folds, look.bounds, count)
        errors = pooled(look.errors, self.request)
        errors = np.pad(errors, [(0, 0), (0, len(self.alphas) - look.count), (0, 0)], "edge")
        return look, np.maximum(
            look.allowed, compute_error_allowance(errors, residuals).min(axis=0)
        )

    def _estimate_steps(self, look: _Look, allowed: Array) -> float:
        """The steps until the tail is bounded. The tail converges no faster than the frontier."""
        tiny = np.finfo(np.float64).tiny
        excess = np.log((look.bounds + tiny) / (allowed + tiny)).max()
        progress = -np.log(self.tolerance * max(look.noise_share, 1e-8) ** 2)
        least = self.sweep.processes[0].steps * excess / max(progress, 1.0) / 2
        measured = self.forecast.steps_to(allowed, slice(look.known, None))
        return float(max(least, measured if np.isfinite(measured) else 0.0, 1.0))

    def _factorize_tail(self, tail: TailSolver, look: _Look, cost: float) -> None:
        """Score the tail directly, and extend ``depth`` to a better point there."""
        first = min(look.known, max(self._count_accurate(look), 1), len(self.alphas) - 1)
        if not self._sees_all_directions:
            first = min(
                first, count_reaching(self.alphas, self.pace.find_squaring_limit(look.bases))
            )
        self.pace.give_way_if_cheaper(cost * len(self.pace.batches))
        found = tail.compute_curves(
            self.sweep.targets, self.alphas[first:], look.level, look.noise_share
        )
        self.pace.spent += cost
        self.tail, self._expected_steps = None, np.inf
        if found is None:
            return
        known = look.losses
        errors = np.concatenate([known.errors[:, :first], found.errors], axis=1)
        scores = None
        if known.scores is not None and found.scores is not None:
            scores = np.concatenate([known.scores[:, :first], found.scores], axis=1)
        self.depth = min(self.depth, self._find_required_alpha(errors, scores))
        if self.depth < look.reached / 100:
            self.pace.prefer_exact()
