"""The Krylov engine: Lanczos on every training set at once, one pass over the data for each step.

The Lanczos vectors and their held-out images are kept while a memory budget allows. Past it they
are dropped, the recurrence goes on without reorthogonalisation, and whatever needs them later
repeats the passes.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from ridgepath.bases.basis import Basis, HeldOut, span
from ridgepath.bases.lanczos import Lanczos, Ritz, Stack
from ridgepath.bases.triangular_factors import CholeskyFactor
from ridgepath.data.grams import Sums
from ridgepath.data.held_out import Models
from ridgepath.data.operators import Operator
from ridgepath.filters import ConjugateGradients, Filter, GradientDescent, Ridge, Spectrum
from ridgepath.runtime import threads
from ridgepath.runtime.arrays import ALL, EPS, Array, batches

FLOOR = 1e-11  # relative to the top eigenvalue: products with X'X resolve nothing smaller
_TINY = float(np.finfo(np.float64).tiny)
_FEW_DIRECTIONS = 48  # for each target: twice as many as span its candidates' fits
_REPLAYED_STEPS = 16  # vectors that a replay gathers for one matrix product
_THREADED_BYTES = 2**22  # of vectors to reorthogonalise against, for each training set


@dataclass(frozen=True)
class _Pass:
    """All that a step needs to be repeated bit for bit."""

    which: list[int]
    by_gram: bool
    tolerated: list[float]


class Sweep:
    """The recurrences of some targets on each of an operator's splits, advanced together.

    With ``block`` the targets share one Krylov space, which takes fewer passes and more arithmetic
    between them. Otherwise each has its own, and ``eigenvectors`` may hold each split's deflated
    vectors.
    """

    gram_bound: CholeskyFactor | None = None
    """Factors a lower bound on the primal operator. It bounds the errors at any alpha."""

    def __init__(
        self,
        operator: Operator,
        targets: slice,
        block: bool,
        budget: float,
        eigenvectors: Array | None = None,
    ) -> None:
        self.operator, self.targets, self.budget = operator, targets, budget
        self._eigenvectors = [None] * len(operator.splits) if eigenvectors is None else eigenvectors
        self.everyone = list(range(len(operator.splits)))
        count = targets.stop - targets.start
        y, self.y_means = operator.centred_targets(targets)
        self.training_squares = np.einsum("stn,stn,sn->st", y, y, operator.masks)
        self.y_squares = self.training_squares[-1]
        self.variances = self.y_squares / operator.data.weight
        self._shape = (1, count, -1) if block else (count, 1, -1)
        self._starts = operator.start(y)
        self.processes = self._fresh_processes()
        self.images: list[Stack] | None = [Stack() for _ in self.everyone]
        self._passes: list[_Pass] = []
        for _ in range(self.processes[-1].deflated_count):
            self.advance(self.everyone, by_gram=False)

    def _fresh_processes(self) -> list[Lanczos]:
        starts = zip(self._starts, self._eigenvectors)
        return [Lanczos(start.reshape(self._shape), known) for start, known in starts]

    def advance(self, which: list[int], by_gram: bool) -> None:
        if self.operator.summer is not None:
            self.images = None
        self._respect_budget()
        drifts = [np.inf if p.vectors is None else p.tolerated for p in self.processes]
        self._passes.append(_Pass(which, by_gram, drifts))
        images = self._step(self.processes, self._passes[-1])
        if images is not None and self.images is not None and len(self.everyone) > 1:
            for i, image in zip(which, images):
                held_out = image.take(self.operator.splits[i].test, axis=1)
                self.images[i].append(held_out.reshape(*self._shape[:2], held_out.shape[1]))

    def _step(self, processes: list[Lanczos], step: _Pass) -> Array | None:
        def advance(at: int) -> None:
            processes[step.which[at]].step(products[at].reshape(self._shape))

        blocks = [processes[i].current for i in step.which]
        V = np.stack(blocks) if len(blocks) > 1 else blocks[0]
        V = V.reshape(len(step.which), -1, V.shape[-1])
        products, images = self.operator.apply(step.which, V, step.by_gram)
        first = step.which[0]
        touched = V[0].nbytes * (processes[first].steps if step.tolerated[first] < np.inf else 2)
        if len(V) > 1 and touched > _THREADED_BYTES:
            threads.run(advance, range(len(V)))
        else:
            for at in range(len(V)):
                advance(at)
        return images

    def drop_fold_vectors(self) -> None:
        for process in self.processes[:-1]:
            process.vectors = None

    def _bytes(self) -> int:
        stacks = [process.vectors for process in self.processes] + (self.images or [])
        return sum(stack.nbytes for stack in stacks if stack is not None)

    @property
    def is_full(self) -> bool:
        """Whether the next step will have to drop something."""
        return self._bytes() > self.budget

    def _respect_budget(self) -> None:
        """Drop what is least missed: the folds' vectors, the images, the whole data's vectors."""
        if self.is_full:
            self.drop_fold_vectors()
            if self.is_full:
                self.images = None
            if self.is_full:
                self.processes[-1].vectors = None

    def catch_up(self) -> bool:
        """Compute the images that steps on Gram matrices did not give. False if none are kept."""
        if self.images is None:
            return False
        groups, width, _ = self._shape
        for process, images, split in zip(self.processes[:-1], self.images, self.operator.splits):
            steps = process.steps - images.blocks
            if not steps:
                continue
            size = 8 * groups * width * (process.steps + 16) * len(split.test)
            if process.vectors is None or size * len(self.images) > self.budget:
                self.images = None
                return False
            vectors = process.vectors.latest(steps).reshape(-1, self.operator.dimension)
            index = self.operator.splits.index(split)
            found = _images(self.operator, index, self.operator.coefficients(index, vectors), ALL).T
            for block in np.split(found.reshape(groups, steps * width, -1), steps, axis=1):
                images.append(block)
        return True

    def combine(self, requests: Sequence[tuple["KrylovBasis", Array]]) -> list[Array]:
        """For each basis, the Lanczos vectors combined by the rows of a matrix."""
        stacks = [self.processes[basis.index].vectors for basis, _ in requests]
        kept = [stack for stack in stacks if stack is not None]
        if len(kept) == len(requests):
            jobs = [(stack, basis.group, w) for stack, (basis, w) in zip(kept, requests)]
            return threads.run(lambda job: Stack.combine(*job), jobs)
        processes = self._fresh_processes()
        totals = [np.zeros((len(weights), self.operator.dimension)) for _, weights in requests]
        recent = [Stack() for _ in requests]
        with threads.serial_blas():
            for some in batches(len(self._passes), _REPLAYED_STEPS):
                for step in self._passes[some]:
                    for (basis, _), stack in zip(requests, recent):
                        if basis.index in step.which:
                            stack.append(processes[basis.index].current[basis.group, None])
                    for process, tolerated in zip(processes, step.tolerated):
                        process.tolerated = tolerated
                        process.vectors = process.vectors if tolerated < np.inf else None
                    self._step(processes, step)
                for (basis, weights), stack, total in zip(requests, recent, totals):
                    process = processes[basis.index]
                    if stack.blocks:
                        first = (process.steps - stack.blocks) * process.width
                        total += stack.combine(0, weights[:, first:])
                recent = [Stack() for _ in requests]
        if not all(
            np.array_equal(again.couplings[-1], first.couplings[-1])
            for again, first in zip(processes, self.processes)
        ):
            raise RuntimeError("X, or the thread limit, changed during the fit.")
        return totals

    def defects(self, bases: Sequence["KrylovBasis"], fits: Sequence[Array]) -> Array:
        """What rounding has added to the residuals of some fits on all rows, a row for each target.

        The residuals that the recurrence implies are set against those computed in float64.
        """
        requests = [
            (basis, np.vstack([fit, fit * basis.spectrum.values]) @ basis.rotation.T)
            for basis, fit in zip(bases, fits)
        ]
        solutions, products = np.hstack([np.split(both, 2) for both in self.combine(requests)])
        beyond = self.processes[-1].current
        products += np.vstack([fit @ b.tail.T @ beyond[b.group] for b, fit in zip(bases, fits)])
        precise = self.operator.finish_in_float64()
        start = precise.start(precise.centred_targets(self.targets)[0])
        found = start - precise.apply([0], solutions[None], by_gram=False)[0]
        return found[0] - (self._starts[-1] - products)

    def bases(self, which: Sequence[int]) -> list[list["KrylovBasis"]]:
        """For each split, a basis for each group of targets that share a Krylov space."""

        def of(index: int) -> list[KrylovBasis]:
            return [KrylovBasis(self, index, group) for group in range(self._shape[0])]

        large = self.processes[which[0]].steps * self._shape[1] > 100
        return threads.run(of, which) if large else [of(index) for index in which]

    def find_images(
        self, wanted: Sequence[tuple["KrylovBasis", Callable[[], Array]]], sums: bool
    ) -> None:
        """Where the images were not kept, compute just those that some fits need."""
        operator, models = self.operator, []
        summer = operator.summer if sums else None
        # With sums to score them, all of a basis's few directions cost less than choosing some.
        spans = [
            None if summer and len(b.rotation) <= _FEW_DIRECTIONS * len(b.loadings)
            else span(np.concatenate(fits()), 1e-9)
            for b, fits in wanted
        ]  # fmt: skip
        requests = [
            (b, b.rotation.T if S is None else S @ b.rotation.T) for (b, _), S in zip(wanted, spans)
        ]
        for (basis, _), vectors in zip(wanted, self.combine(requests)):
            coef = operator.coefficients(basis.index, vectors)
            models.append(
                Models(basis.index, basis.targets, coef, operator.centre(basis.index) @ coef)
            )
        all_sums = [None] * len(models) if summer is None else summer(models)
        for (basis, _), S, m, found in zip(wanted, spans, models, all_sums):
            basis.found_images = HeldOut(partial(_images, operator, m.split, m.coef), S, sums=found)


def _images(operator: Operator, index: int, coefficients: Array, positions: slice) -> Array:
    """What some coefficients predict for a split's held-out rows, about its training mean."""
    data, test = operator.data, operator.splits[index].test[positions]
    dtype = data.dtype if operator.products.dtype == data.dtype else np.float64
    return data.times(coefficients.astype(dtype), test) - operator.centre(index) @ coefficients


class KrylovBasis(Basis):
    def __init__(self, sweep: Sweep, index: int, group: int) -> None:
        operator, process = sweep.operator, sweep.processes[index]
        first = sweep.targets.start + group * process.width
        super().__init__(operator.data, operator.splits[index], slice(first, first + process.width))
        self.sweep, self.index, self.group = sweep, index, group
        self.found_images: HeldOut | None = None
        own = slice(group * process.width, (group + 1) * process.width)
        self.y_means, self._y_squares = (
            sweep.y_means[index][own],
            sweep.training_squares[index][own],
        )

        ritz = self._ritz = process.ritz(group)
        self.top, self.norm = max(float(ritz.values[-1]), 0.0), ritz.norm
        self._next_vectors = process.current[group]
        self.unresolved = self._is_unresolved(ritz, sweep.y_squares[own])
        kept = ritz.values > 8 * EPS * self.norm
        values = ritz.values[kept]
        self.spectrum = Spectrum(values, float(operator.totals[index]))
        # The dual recurrence starts from y and builds U; the primal one from X'y, and builds V.
        divisor = values if operator.is_dual else np.sqrt(values)
        self.loadings = ritz.start[:, kept] / (1.0 if operator.is_dual else divisor)
        self.rotation, self.tail = ritz.vectors[:, kept] / divisor, ritz.tail[:, kept] / divisor
        self._top_residual = float(np.linalg.norm(ritz.tail[:, -1]))

    @cached_property
    def weak_product_norm(self) -> float:
        """The typical size of ``A q`` among the Lanczos vectors ``q`` of the weakest Ritz vector.

        It nears the top eigenvalue where the spectrum has clusters, and so does their rounding.
        """
        shares = self._ritz.vectors**2
        return float(np.sqrt(shares[:, 0] @ shares @ self._ritz.values**2))

    def _is_unresolved(self, ritz: Ritz, y_squares: Array) -> bool:
        """Whether some of the target lies in directions that are too weak for ``X'X`` to hold."""
        weak = (ritz.start[:, ritz.values < FLOOR * self.norm] ** 2).sum(axis=1)
        unit = 1.0 if self.sweep.operator.is_dual else FLOOR * self.norm
        return bool((weak > 1e-16 * unit * y_squares).any())

    def compute_training_errors(self, alphas: Array) -> Array:
        """Ridge's mean squared residuals on the training rows, of shape (alphas, targets)."""
        residuals = (1 - Ridge().fractions(self.spectrum, alphas)) ** 2 @ self.loadings.T**2
        if not self.sweep.operator.is_dual:
            residuals += (self._y_squares - np.vecdot(self.loadings, self.loadings)).clip(0)
        return residuals / self.spectrum.weight

    def damping(self, method: Filter, alphas: Array) -> Array:
        """The least ratio of a residual's square to that of the error it leaves in ridge's fit."""
        if self.sweep.operator.is_dual:
            return np.ones(len(alphas))
        floor = FLOOR / 100 * self.norm if self.sweep.gram_bound is None else _TINY
        return 4 * (alphas + method.penalty * self.spectrum.weight + floor)

    @cached_property
    def _residual_metric(self) -> Array:
        """``Q M^-1 Q'`` for the next Lanczos vectors ``Q`` and the lower bound ``M``."""
        factor, scale = self.sweep.gram_bound, self.data.get_split_scale(self.split)
        assert factor is not None
        whitened = factor.solve_triangular(self._next_vectors / (1.0 if scale is None else scale))
        return whitened @ whitened.T

    def errors(self, method: Filter, alphas: Array) -> Array:
        """How far each fit is from its limit, as a mean square over the training rows.

        For ridge this is a bound, from the residual of the normal equations. For the other filters
        the same residual is the customary estimate. The shape is (alphas, targets).
        """
        fits = method.fit(self.spectrum, self.loadings, alphas)
        residuals = fits @ self.tail.T
        squares = np.vecdot(residuals, residuals)
        weight, values = self.spectrum.weight, self.spectrum.values
        if not len(values):
            return squares
        with np.errstate(over="ignore"):
            squares /= self.damping(method, alphas)[:, None]
        if self.sweep.gram_bound is not None:
            squares = np.minimum(squares, np.vecdot(residuals @ self._residual_metric, residuals))
        primal = not (self.sweep.operator.is_dual or self.sweep.processes[-1].deflated_count)
        if primal and isinstance(method, ConjugateGradients) and len(self.tail) == 1:
            # These steps are conjugate gradients' own, and the last is at the time sum(1 / x).
            squares[alphas * (1 / method.penalised(self.spectrum)).sum() >= 1] = 0.0
        if isinstance(method, GradientDescent) and method.step_size is None:
            # The step comes from the top Ritz value, and matters less the more steps there are.
            gap = self.top - values[-2] if len(values) > 1 else 0.0
            drift = self._top_residual**2 / max(gap, self._top_residual, EPS * self.top)
            harm = drift / self.top * np.minimum(alphas / self.top, 1)
            squares += harm[:, None] ** 2 * np.vecdot(fits, fits)
        return squares / weight

    def load(self, targets: slice) -> tuple[Array, Array]:
        own = self.local(targets)
        return self.loadings[own], self.y_means[own]

    def _kept_images(self) -> HeldOut:
        assert self.sweep.images is not None
        images, count = self.sweep.images[self.index], len(self.rotation)
        return HeldOut(lambda at: images.columns(self.group, count, at), self.rotation)

    def held_out(self) -> HeldOut:
        def squares(at: slice) -> Array:
            y = data.y(test[at], self.targets)
            rows = np.vstack([held.features(at).T, np.ones(len(y)), y.T])
            if data.roots is not None:
                rows *= data.roots[test[at]]
            return rows @ rows.T

        if self.found_images is not None and self.sweep.operator.summer is not None:
            return self.found_images
        held = self.found_images or self._kept_images()
        test, data = self.split.test, self.data
        assert held.rotation is not None
        values = self.spectrum.values
        # Dual images are as large as the top eigenvalue, so their squares cancel twice as much.
        cancels = self.sweep.operator.is_dual and self.top > 1e5 * values.min(initial=np.inf)
        if cancels or len(held.rotation) > 64 * len(self.loadings):
            return held
        # Fewer images than candidate fits: their Gram matrix scores them more cheaply than rows.
        pieces = batches(len(test), 4096)
        return replace(held, sums=Sums(threads.total(squares, pieces), len(held.rotation)))

    def coefficients(self, fits: Array | None) -> Array:
        weights = self.rotation.T if fits is None else fits @ self.rotation.T
        if not len(weights):
            return np.zeros((self.data.n_features, 0))
        return self.sweep.operator.coefficients(
            self.index, self.sweep.combine([(self, weights)])[0]
        )

    def factors(self) -> tuple[list[Array], Array] | None:
        vectors = self.sweep.processes[self.index].vectors
        if self.sweep.operator.is_dual or vectors is None:
            return None
        return [chunk[self.group].T for chunk in vectors.chunks()], self.rotation

    def centre(self) -> Array:
        return self.sweep.operator.centre(self.index)
