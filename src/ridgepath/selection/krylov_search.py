"""Searches on the Krylov engine."""

from dataclasses import replace

import numpy as np

from ridgepath.bases.krylov import KrylovBasis, Sweep
from ridgepath.data.dataset import Dataset, Split
from ridgepath.paths import Path, Segment, Stop, segment
from ridgepath.runtime import memory, threads
from ridgepath.runtime.arrays import Array
from ridgepath.selection.candidates import Candidates, Lattice
from ridgepath.selection.choice import choose, lead_over_folds
from ridgepath.selection.converge import Goal, converge
from ridgepath.selection.cost import NEGLIGIBLE, Costs
from ridgepath.selection.descent import Curves, Descent, pooled, reaches, suppliers
from ridgepath.selection.pace import Attempt, Pace, StartAgain
from ridgepath.selection.request import Outcome, Request, Validation
from ridgepath.selection.source import chosen_predictions
from ridgepath.selection.tail import TailSolver


def run(data: Dataset, splits: list[Split], request: Request, stop: Stop | None = None) -> Outcome:
    """Search over the splits, or with none, fit the given stop."""
    # A tuned model is wanted to ``tol`` times its own error, which float32 products usually give.
    long = Costs(data).krylov(len(splits)) > 2 * NEGLIGIBLE
    attempt = Attempt(rough=bool(splits) and request.explore and request.tol >= 1e-4 and long)
    while True:
        try:
            return _Search(data, splits, request, attempt).outcome(stop)
        except StartAgain as again:
            attempt = again.attempt


class _Search:
    def __init__(
        self, data: Dataset, splits: list[Split], request: Request, attempt: Attempt
    ) -> None:
        self.data, self.request = data, request
        with threads.serial_blas():
            self.pace = Pace(data, splits, request, attempt)
        self.folds, self.whole = list(range(len(splits))), len(splits)
        self.lattice = Lattice(float(data.column_squares.sum()))
        self.points = self.lattice.cover_columns(data.column_squares)
        given = request.alphas
        self.alphas = self.lattice.alphas(self.points) if given is None else np.unique(given)[::-1]
        self.batches = self.pace.batches
        if request.scoring.function is not None and not request.per_target:
            self.batches = [slice(0, data.n_targets)]
        self.last: Sweep | None = None
        path_bytes = 16 * 8 * data.n_targets * data.n_features
        self.keeps_path = request.explore and path_bytes <= max(
            data.features.nbytes, 512 * memory.MB
        )

    def _validate_all(self) -> tuple[Array, Array]:
        """The batches' curves on a common range, which holds every batch's best point."""
        curves: dict[int, Curves] = {}
        depth, tail = np.inf, None
        if self.request.alphas is None:
            tail = TailSolver(self.pace)
        else:
            depth = 0.0
        for _ in range(2):
            for i, targets in enumerate(self.batches):
                short = i in curves and not reaches(self.alphas, curves[i].errors.shape[1], depth)
                if i not in curves or (short and len(self.batches) > 1):
                    self.last = None  # frees the last batch's vectors first
                    with threads.serial_blas():
                        self.last = self.pace.sweep(targets)
                    unchecked = None if i in curves else tail
                    curves[i] = Descent(
                        self.pace, self.last, unchecked, self.alphas, depth
                    ).curves()
                    depth = min(depth, curves[i].needed)
        count = min(part.errors.shape[1] for part in curves.values())
        scores = np.concatenate([part.scores[:, :, :count] for part in curves.values()], axis=3)
        errors = np.concatenate([part.errors[:, :count] for part in curves.values()], axis=2)
        return pooled(scores, self.request), errors

    def _reported(self, count: int) -> tuple[Candidates, Array, Array]:
        """The candidates that the exact engine would try, and where they lie among ours."""
        request, grids, places = self.request, [], []
        spectra = []
        if request.alphas is None and len(self.batches) == 1 and count == len(self.alphas):
            assert self.last is not None
            spectra = [basis.spectrum for basis in self.last.bases([self.whole])[0]]
        for method in request.filters:
            if request.alphas is not None:
                at = np.searchsorted(-self.alphas, -request.alphas)
            elif spectra:
                lowest = min(spectra, key=lambda s: s.values.min(initial=np.inf))
                at = np.flatnonzero(np.isin(self.points, self.lattice.points(method, lowest)))
            else:
                at = np.arange(count)
            places.append(at[at < count])
            grids.append(self.alphas[places[-1]])
        candidates = Candidates.of(request.filters, grids)
        return candidates, candidates.methods, np.concatenate(places)

    def _choose(self) -> tuple[Validation, Array]:
        """The search's result, and each target's held-out mean squared error at its choice."""
        scores, errors = self._validate_all()
        candidates, methods, places = self._reported(scores.shape[2])
        scores, errors = scores[:, methods, places], errors[methods, places]
        scores, mean = scores[:-1], scores[-1]
        lead = lead_over_folds(scores) if self.request.cautious else None
        chosen = choose(candidates, mean, lead, self.lattice.trace / self.data.side)
        by_split = scores[:, chosen, np.arange(len(chosen))]
        levels = errors[chosen, np.arange(self.data.n_targets)]
        return Validation(candidates, mean, chosen, None, by_split), levels

    def _held_out(self, sweep: Sweep, validation: Validation) -> tuple[Array, Array]:
        candidates, chosen = validation.candidates, validation.chosen
        folds = suppliers(
            sweep, sweep.bases(self.folds), candidates[np.unique(chosen)], to_score=False
        )
        found = [[chosen_predictions(s, candidates, chosen) for s in fold] for fold in folds]
        rows = np.concatenate([fold[0][0] for fold in found])
        return rows, np.vstack([np.hstack([part[1] for part in fold]) for fold in found])

    def _finish(self, sweep: Sweep, which: list[int], goal: Goal) -> list[KrylovBasis]:
        """``converge``. If float32 served the folds but not the model, only that is redone."""
        try:
            return converge(self.pace, sweep, which, goal)
        except StartAgain as again:
            if not self.folds or len(self.batches) > 1:
                raise
            alone = Pace(self.data, [], self.request, replace(again.attempt, rough=False, spent=0))
            alone.exact_cost = self.pace.exact_cost
            return converge(alone, alone.sweep(sweep.targets), [0], goal)

    def outcome(self, stop: Stop | None) -> Outcome:
        validation, levels = None, None
        if stop is None:
            validation, levels = self._choose()
            stop = validation.candidates.stop(validation.chosen, self.data.n_targets)
        with threads.serial_blas():
            return self._fit(stop, validation, levels)

    def _fit(self, stop: Stop, validation: Validation | None, levels: Array | None) -> Outcome:
        data, request = self.data, self.request
        ends = validation.candidates.alphas if validation and self.keeps_path else stop.alphas
        goal = Goal(stop, float(ends.min()), levels if request.explore else None)

        segments: list[Segment] = []
        held_out = []
        for targets in self.batches:
            resumed = self.last is not None and len(self.batches) == 1
            sweep = self.last if resumed and self.last else self.pace.sweep(targets)
            which = sweep.everyone if request.held_out and not resumed else [self.whole]
            bases = self._finish(sweep, which, goal)
            if validation and request.held_out:
                held_out.append(self._held_out(sweep, validation))
            kept = goal.smallest if self.keeps_path else None
            accuracy = 1e-10 if self.pace.is_free else request.tol / 30
            segments += [segment(basis, stop, kept, accuracy) for basis in bases]
        if validation and held_out:
            joined = held_out[0][0], np.hstack([part[1] for part in held_out])
            validation = replace(validation, held_out=joined)
        path = Path(data, segments, stop, data.mean, goal.smallest)
        return Outcome(path, "krylov", self.pace.n_iter, validation, self.keeps_path)
