"""The way in: settle the splits and the engine, and run the search."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.model_selection import LeaveOneOut

from ridgepath.bases.exact import bytes_needed
from ridgepath.data.dataset import Dataset, Split
from ridgepath.paths import Stop
from ridgepath.runtime import memory
from ridgepath.runtime.arrays import Array
from ridgepath.selection import exact_search, krylov_search
from ridgepath.selection.candidates import Candidates
from ridgepath.selection.condensed import condense
from ridgepath.selection.constraints import (
    add_intercept,
    can_interpolate,
    find_constraints,
    is_precentered,
    remove_intercept,
)
from ridgepath.selection.copies import find_copies, merge_groups
from ridgepath.selection.cost import Costs
from ridgepath.selection.left_out import has_closed_form
from ridgepath.selection.loo import merge_copies
from ridgepath.selection.pace import UseExact
from ridgepath.selection.request import Outcome, Request, Validation
from ridgepath.selection.scale_refits import estimate_refit_seconds, select_refit_rows
from ridgepath.selection.splits import DEFAULT_FOLDS, given_splits, shuffled_folds

MAX_REFIT_SECONDS = 3600  # nominal; leave-one-out by a fit for each row is refused beyond it
# Nominal times within which leave-one-out with ``standardize`` refits every row.
_DEFAULT_REFIT_SECONDS, _REQUESTED_REFIT_SECONDS = 0.1, 3.0
_NO_ROWS = np.zeros(0, np.intp)


def fit_fixed(data: Dataset, request: Request, alpha: float) -> Outcome:
    """The request's first filter at one alpha."""
    stop = Stop(request.filters, np.zeros(data.n_targets, np.intp), np.full(data.n_targets, alpha))
    return _fit(data, request, stop)


def _fit(data: Dataset, request: Request, stop: Stop) -> Outcome:
    unpenalised = not stop.alphas.all() and request.smallest_penalty == 0
    if engine_for(data, request, 0, unpenalised) == "krylov":
        try:
            return krylov_search.run(data, [], request, stop)
        except UseExact:
            pass
    return exact_search.outcome(exact_search.whole_basis(data, request), request, stop, None)


def tune(
    data: Dataset,
    request: Request,
    cv: Any,
    y: Array,
    groups: Array | None = None,
    labels: Array | None = None,
    inputs: tuple[Any, Any] = (None, None),
) -> Outcome:
    """Cross-validate. ``y`` is for the splitter; ``labels``, if given, stratify the folds.

    ``inputs`` are ``X`` and ``y`` as passed to ``fit``. The splitter gets those that are data
    frames or series in place of their arrays.
    """
    if not request.explore and request.scoring.name == "r2":
        request = replace(request, scoring=replace(request.scoring, sklearn_r2=True))
    if data.count < 2:
        if request.alphas is not None and not request.explore:
            return _fit_single_row(data, request, request.alphas)
        raise ValueError(
            "Choosing alpha needs at least 2 rows of positive weight, and X has 1 sample. "
            "Pass more rows, or one number as alphas."
        )
    if request.explore and is_precentered(data):
        outcome = tune(add_intercept(data), request, cv, y, groups, labels, inputs)
        remove_intercept(outcome.path)
        return outcome
    if data.folds is not None:
        return _over_folds(data, data.folds, request)
    if groups is None and cv is None:
        return _validate_by_default(data, request, labels)
    if groups is None and (
        isinstance(cv, str) or (isinstance(cv, LeaveOneOut) and request.explore)
    ):
        return _leave_one_out(data, request)
    if groups is not None and cv is None and request.explore:
        groups = _merge_copied_groups(data, groups)
    splits = given_splits(data, cv, y, groups, labels is not None, inputs)
    return _over_folds(data, splits, request)


def _validate_by_default(data: Dataset, request: Request, labels: Array | None) -> Outcome:
    """Leave-one-out where it is cheap, and else folds. Both hold out copies together."""
    copies = find_copies(data.X, data.Y, data.rows)
    # A classifier's calibration takes leave-one-out to hold out single rows.
    if has_closed_form(request.filters) and (copies is None or labels is None):
        if Costs(data, as_resident=True).loo_is_cheap(request, DEFAULT_FOLDS):
            merged = None if copies is None else (merge_copies(data, copies), copies)
            refits = _plan_default_refits(data if merged is None else merged[0], request)
            if refits is not None:
                return exact_search.leave_one_out(data, request, refits, merged)
        request = replace(request, may_leave_one_out=copies is None and not data.standardize)
    return _over_folds(data, shuffled_folds(data, labels, copies), request)


def _plan_default_refits(data: Dataset, request: Request) -> Array | None:
    """The rows that leave-one-out must refit, or None if they are so many that folds are better."""
    if not data.standardize:
        return _NO_ROWS
    refits = select_refit_rows(data, _DEFAULT_REFIT_SECONDS)
    if len(refits) * estimate_refit_seconds(data) <= _DEFAULT_REFIT_SECONDS:
        return refits
    if not can_interpolate(data):
        return None
    # Only the closed form keeps constraints from leaking.
    return None if find_constraints(exact_search.whole_basis(data, request)) is None else _NO_ROWS


def _merge_copied_groups(data: Dataset, groups: Array) -> Array:
    """Join the groups that share copies of a row, if that leaves a group for each default fold."""
    if (copies := find_copies(data.X, data.Y, data.rows)) is None:
        return groups
    merged = merge_groups(groups, data.rows, copies)
    before, after = (len(np.unique(labels[data.rows])) for labels in (groups, merged))
    return merged if DEFAULT_FOLDS <= after < before else groups


def _leave_one_out(data: Dataset, request: Request) -> Outcome:
    _require_factorisation(data, "Exact leave-one-out", "Use folds instead, such as cv=5.")
    data, refits = data.with_entries("leave-one-out"), _NO_ROWS
    if not has_closed_form(request.filters):
        refits = np.arange(len(data.rows))
        if Costs(data).exact(len(refits)) > MAX_REFIT_SECONDS:
            raise ValueError(
                f"Leave-one-out for 'gd' and 'cg' takes a fit for each of the {len(refits)} rows, "
                "which would run for hours. Use folds, such as cv=5, or the methods 'ridge' and "
                "'gf'."
            )
    elif data.standardize:
        refits = select_refit_rows(data, _REQUESTED_REFIT_SECONDS)
        if len(refits) * estimate_refit_seconds(data) > MAX_REFIT_SECONDS:
            raise ValueError(
                f"Leave-one-out with standardize=True takes a fit for each of the {len(refits)} "
                "rows that change the columns' scales, which would run for hours. Use folds, such "
                "as cv=5."
            )
    return exact_search.leave_one_out(data, request, refits)


def _fit_single_row(data: Dataset, request: Request, alphas: Array) -> Outcome:
    """As in scikit-learn's ``RidgeCV``: no row can be held out, so the first alpha is used."""
    candidates = Candidates.of(request.filters, [alphas])
    scores = np.full((len(alphas), data.n_targets if request.per_target else 1), np.nan)
    predictions = np.full((1, data.n_targets, len(alphas)), np.nan if data.fit_intercept else 0.0)
    if request.scoring.is_mse:
        errors = (predictions[0].T - data.Y[data.rows]) ** 2
        scores = -(errors if request.per_target else errors.mean(axis=1, keepdims=True))
    held_out = (data.rows, predictions) if request.held_out else None
    validation = Validation(candidates, scores, np.zeros(scores.shape[1], np.intp), held_out)
    return replace(fit_fixed(data, request, float(alphas[0])), validation=validation)


def _over_folds(data: Dataset, splits: list[Split], request: Request) -> Outcome:
    if condensed := condense(data, splits, request):
        plain = replace(request, held_out=None, may_leave_one_out=False)
        outcome = _over_folds(condensed.data, condensed.splits, plain)
        if request.held_out and outcome.validation:
            fixed = replace(plain, explore=False)
            paths = [
                _fit(fold, fixed, outcome.path.stop).path for fold in condensed.training_sets()
            ]
            validation = replace(outcome.validation, held_out=condensed.predictions(paths))
            outcome = replace(outcome, validation=validation)
        return _attach_splits(outcome, splits)
    if engine_for(data, request, len(splits)) == "krylov":
        try:
            return _attach_splits(krylov_search.run(data, splits, request), splits)
        except UseExact:
            costs = Costs(data)
            if request.may_leave_one_out and costs.loo(request) < costs.exact(len(splits)):
                return exact_search.leave_one_out(data, request, _NO_ROWS)
    return _attach_splits(exact_search.over_folds(data, splits, request), splits)


def _attach_splits(outcome: Outcome, splits: list[Split]) -> Outcome:
    assert outcome.validation is not None
    return replace(outcome, validation=replace(outcome.validation, splits=splits))


def engine_for(data: Dataset, request: Request, folds: int, unpenalised: bool = False) -> str:
    if request.engine == "exact":
        _require_factorisation(data, "engine='exact'", "Use engine='krylov', or 'auto'.")
        return "exact"
    costs = Costs(data)
    # Least squares has no penalty to damp what rounding leaves of the weakest directions.
    if unpenalised and request.max_iter is None and costs.exact_fits and costs.exact(0) < 1:
        return "exact"
    if request.engine == "krylov" or request.max_iter is not None:
        return "krylov"
    return costs.engine(folds)


def _require_factorisation(data: Dataset, what: str, instead: str) -> None:
    shape = f"{len(data.rows)} x {data.n_features}"
    memory.require(bytes_needed(data), f"{what} on X of shape {shape}", instead)
