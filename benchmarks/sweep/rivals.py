"""Whom a cell is run against: the peers that can do its job, and our own engines."""

from dataclasses import replace
from itertools import pairwise

from scipy import sparse
from sklearn.model_selection import GroupKFold, KFold

from benchmarks.contestants import (
    ADELIE,
    ADELIE_LADDER,
    FASTRIDGE_EM,
    FASTRIDGE_LOO,
    HIMALAYA,
    HIMALAYA_KERNEL,
    SKLEARN,
    Contestant,
)
from benchmarks.sweep.cells import CG_PATH, DROP_IN, DROP_IN_CLASSIFIER, RIDGE_PATH

ENGINES = ("auto", "exact", "krylov")
LARGEST_SENT = 10**9  # bytes; adelie's environment would hold three more copies of X

SKLEARN_LABELS = replace(SKLEARN, estimator="sklearn.linear_model:RidgeClassifierCV")
SKLEARN_PATH = replace(SKLEARN, estimator="benchmarks.contestants:SklearnPath")
ADELIE_PATH = replace(ADELIE, estimator="benchmarks.adelie_ridge:AdeliePath")
PLS = Contestant(
    "scikit-learn", "sklearn.cross_decomposition:PLSRegression", {"scale": False}, None
)


def peers(cell, data):
    """scikit-learn's tuned equivalents, the likely winner first, and then the other libraries."""
    ours = cell.ours
    if ours == CG_PATH:
        return [PLS.but(n_components=ours.params["steps"])]
    if ours == RIDGE_PATH:
        return [SKLEARN_PATH, ADELIE_PATH]
    folds = {"cv": ours.params["cv"]} if "cv" in ours.params else {}
    if data.groups is not None:
        folds = {"cv": list(GroupKFold(5).split(data.y, groups=data.groups))}
    if cell.predict:
        return _scikit_learn(ours, data, folds)[:1]
    if _is_drop_in(ours) or "scoring" in ours.params:  # jobs that no other library takes
        return _scikit_learn(ours, data, folds)
    return _scikit_learn(ours, data, folds) + _others(data, folds)


def more_careful(peer):
    """A slower mode for a peer whose test error was too high, or None."""
    for looser, tighter in pairwise(ADELIE_LADDER):
        if peer.name == looser.name:
            return peer.but(tighter.name, **tighter.params)
    return replace(FASTRIDGE_LOO, one_hot=peer.one_hot) if peer.name == FASTRIDGE_EM.name else None


def engines(cell, data):
    """Each engine on the same splits: five shuffled folds, unless the cell has its own."""
    ours = cell.ours
    if cell.predict or _is_drop_in(ours):
        return []
    if ours.name != RIDGE_PATH.name and data.groups is None and "cv" not in ours.params:
        ours = ours.but(cv=KFold(5, shuffle=True, random_state=0))
    return [ours.but(f"ridgepath-{engine}", engine=engine) for engine in ENGINES]


def _is_drop_in(ours):
    return ours.name in (DROP_IN.name, DROP_IN_CLASSIFIER.name)


def _scikit_learn(ours, data, folds):
    (n, p), params = data.X.shape, ours.params
    shared = {key: params[key] for key in ("scoring", "alpha_per_target") if key in params}
    loo = (SKLEARN_LABELS if data.has_labels else SKLEARN).but(**shared)
    by_folds = loo.but("scikit-learn-folds", **(folds or {"cv": 5}))
    if data.groups is not None or (folds and _is_drop_in(ours)):
        return [by_folds]
    if sparse.issparse(data.X):
        return [by_folds, loo] if min(n, p) < 5000 else [by_folds]
    modes = [loo]
    if n > p:
        svd = SKLEARN.but("scikit-learn-svd", gcv_mode="svd", **shared)
        modes.insert(0, svd.as_classifier() if data.has_labels else svd)
    return [*modes, by_folds] if folds else modes


def _others(data, folds):
    (n, p), found = data.X.shape, []
    one_target = data.y.max() == 1 if data.has_labels else data.y.ndim == 1
    if one_target and data.sizes["X"] < LARGEST_SENT:
        found.append(ADELIE.but(**folds))
    if not sparse.issparse(data.X) and data.weights is None:
        if data.groups is None:
            found.append(FASTRIDGE_EM)
        if folds or not one_target:
            found.append((HIMALAYA if n > p else HIMALAYA_KERNEL).but(**folds))
    return [peer.as_classifier() for peer in found] if data.has_labels else found
