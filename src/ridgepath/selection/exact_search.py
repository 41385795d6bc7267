"""Searches on the exact engine."""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np

from ridgepath.bases.exact import ExactBasis, Factoriser, bytes_needed
from ridgepath.data.dataset import Dataset, Part, Split
from ridgepath.paths import Path, Stop, segment
from ridgepath.runtime import memory, threads
from ridgepath.runtime.arrays import Array
from ridgepath.runtime.progress import Stage
from ridgepath.selection.candidates import Candidates, exact_candidates
from ridgepath.selection.choice import choose, lead_over_folds, lead_over_rows
from ridgepath.selection.constraints import find_constraints
from ridgepath.selection.fold import fold_supplier
from ridgepath.selection.left_out import has_closed_form
from ridgepath.selection.loo import CopiesLeftOut, PartlyRefitted, Stored, loo_supplier
from ridgepath.selection.request import Outcome, Request, Validation
from ridgepath.selection.source import (
    Supplier,
    chosen_predictions,
    has_constant_target,
    score,
    score_split,
    score_splits,
)

_STORED = 2**18  # this many left-out predictions are kept, rather than made again when needed
_SCORES_APART = 2**24  # more scores than this are summed over the folds as they come
_SIDE_BY_SIDE = range(64, 2500)  # orders at which LAPACK gains less from threads than folds do


def _bases(data: Dataset, splits: list[Split], request: Request) -> Iterator[ExactBasis]:
    """The basis of all rows, then that of each split, a few at a time."""
    smallest = 0.0 if request.alphas is None else float(request.alphas.min())
    smallest += request.smallest_penalty * data.weight / 2
    factoriser = Factoriser(data, splits, smallest, request.alphas is not None and smallest == 0)
    everyone = [data.whole, *splits]
    together = 1
    if splits and data.side in _SIDE_BY_SIDE:
        together = max(threads.count(), 256 * memory.MB // (8 * data.side**2))
        together = together if memory.fits(4 * threads.count() * bytes_needed(data)) else 1
    stage = Stage("Factorising", len(everyone), "fit")
    for first in range(0, len(everyone), together):
        found = threads.run(factoriser.basis, everyone[first : first + together])
        while found:
            yield found.pop(0)
            stage.advance()


def outcome(
    basis: ExactBasis, request: Request, stop: Stop, validation: Validation | None
) -> Outcome:
    data = basis.data
    smallest = max(basis.smallest - request.smallest_penalty * data.weight, 0.0)
    part = segment(basis, stop, smallest if request.explore else None, 1e-10)
    path = Path(data, [part], stop, basis.centre(), smallest)
    return Outcome(path, "exact", validation=validation, path_is_whole=request.explore)


def _typical(whole: ExactBasis) -> float:
    return float(whole.spectrum.values.sum()) / whole.data.side


def whole_basis(data: Dataset, request: Request) -> ExactBasis:
    return next(_bases(data, [], request))


def _score_folds(
    suppliers: Iterable[Supplier], fold_count: int, candidates: Candidates, request: Request
) -> tuple[Array | None, Array]:
    """Each fold's scores, unless they take too much memory, and the overall scores."""
    scoring, per_target = request.scoring, request.per_target
    if scoring.function is not None and isinstance(suppliers, list):
        stacked = score_splits([[each] for each in suppliers], candidates, scoring, per_target)
        return stacked[:-1], stacked[-1]
    scores, total = None, None
    # ``map`` frees each fold's basis before the next one is factorized.
    parts = map(lambda each: score_split([each], candidates, scoring, per_target), suppliers)
    for fold, part in enumerate(parts):
        if total is None and (request.cautious or fold_count * part.scores.size <= _SCORES_APART):
            scores = np.empty((fold_count, *part.scores.shape), part.scores.dtype)
        if scores is not None:
            scores[fold] = part.scores
        total = part if total is None else total + part
    assert total is not None
    return scores, total.compute_overall(scoring)


def over_folds(data: Dataset, splits: list[Split], request: Request) -> Outcome:
    bases = _bases(data, splits, request)
    whole = next(bases)
    candidates = exact_candidates(request.filters, request.alphas, whole.spectrum)
    suppliers: Iterable[Supplier] = map(fold_supplier, bases)
    if request.held_out or (
        request.scoring.pools_ties
        and all(has_constant_target(data, split.test) for split in splits)
    ):
        suppliers = list(suppliers)
    scores, overall = _score_folds(suppliers, len(splits), candidates, request)
    lead = lead_over_folds(scores) if request.cautious and scores is not None else None
    chosen = choose(candidates, overall, lead, _typical(whole))
    by_split = None if scores is None else scores[:, chosen, np.arange(len(chosen))]
    del scores, lead
    held_out = None
    if request.held_out:
        rows, predictions = zip(*(chosen_predictions(s, candidates, chosen) for s in suppliers))
        held_out = np.concatenate(rows), np.concatenate(predictions)
    validation = Validation(candidates, overall, chosen, held_out, by_split)
    return outcome(whole, request, candidates.stop(chosen, data.n_targets), validation)


def _create_loo_supplier(
    data: Dataset, request: Request, refits: Array
) -> tuple[ExactBasis, Candidates, Supplier]:
    bases = _bases(data, [Part(data.rows, np.array([i])) for i in refits], request)
    whole = next(bases)
    candidates = exact_candidates(request.filters, request.alphas, whole.spectrum)
    constraints = None
    if request.explore and has_closed_form(request.filters):
        constraints = find_constraints(whole)
    if constraints is not None or not len(refits):  # a refit would interpolate the constraints
        Stage("Leave-one-out")
        exactly = not request.explore or request.scoring.needs_products
        return whole, candidates, loo_supplier(whole, candidates, exactly, constraints)
    memory.require(
        16.0 * len(candidates) * data.n_targets * len(refits),
        f"Refitting {len(refits)} rows for leave-one-out on {data.n_targets} targets",
        "Use folds instead, such as cv=5.",
    )
    found = np.concatenate([fold_supplier(b)(candidates).all_predictions() for b in bases], axis=2)
    if len(refits) == len(data.rows):
        return whole, candidates, partial(Stored, data, candidates, found)
    closed_form = loo_supplier(whole, candidates, True, None)
    return whole, candidates, partial(PartlyRefitted, closed_form, refits, candidates, found)


def leave_one_out(
    data: Dataset, request: Request, refits: Array, merged: tuple[Dataset, Array] | None = None
) -> Outcome:
    """The closed form, but for a fit without each of the rows at the positions ``refits``.

    ``merged`` holds the output of ``merge_copies``, whose rows are then those left out, and its
    argument ``copies``.
    """
    fitted = data if merged is None else merged[0]
    if request.scoring.needs_products:  # a weak model's predictions are a small difference
        fitted.work_dtype = np.dtype(np.float64)
    whole, candidates, supplier = _create_loo_supplier(fitted, request, refits)
    if len(candidates) * data.n_targets * len(fitted.rows) <= _STORED and (
        request.cautious or request.held_out
    ):
        supplier = partial(Stored, fitted, candidates, supplier(candidates).all_predictions())
    if merged is not None:
        supplier = partial(CopiesLeftOut, data, merged[1], supplier)
    scores = score(supplier, candidates, request.scoring, request.per_target)
    lead = lead_over_rows(supplier, candidates) if request.cautious else None
    chosen = choose(candidates, scores, lead, _typical(whole))
    held_out: tuple[Array, Array] | None = None
    if request.held_out == "all":
        held_out = (
            data.rows,
            (supplier(candidates).all_predictions() + data.targets.shift[:, None]).T,
        )
    elif request.held_out:
        held_out = chosen_predictions(supplier, candidates, chosen)
    copies = None if merged is None else merged[1]
    validation = Validation(candidates, scores, chosen, held_out, copies=copies)
    return outcome(whole, request, candidates.stop(chosen, data.n_targets), validation)
