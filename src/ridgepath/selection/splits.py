"""Turn the ``cv`` parameter into splits of the rows."""

from functools import cache
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import GroupKFold, LeaveOneGroupOut, check_cv

from ridgepath.data.convert import gathered, is_elsewhere
from ridgepath.data.dataset import Dataset, Part, Split
from ridgepath.runtime.arrays import Array

DEFAULT_FOLDS = 5


@cache
def _deck(folds: int) -> Array:
    hands = np.tile(np.arange(folds, dtype=np.int16), (max(2**15 // folds, 3) | 1, 1))
    return np.random.default_rng(0).permuted(hands, axis=1).ravel()


def dealt(start: int, count: int, folds: int = DEFAULT_FOLDS) -> Array:
    """The folds of some consecutive rows. Each run of ``folds`` rows is dealt out in a seeded
    random order, so that a strip or a batch can find its own without seeing the others."""
    deck = _deck(folds)
    start %= len(deck)
    return np.tile(deck, -(-(start + count) // len(deck)))[start : start + count]


def assign_folds(
    count: int, labels: Array | None, copies: Array | None, fold_count: int = DEFAULT_FOLDS
) -> Array:
    """A seeded fold for each of ``count`` rows, stratified by ``labels``.

    ``copies`` gives the position of each row's first copy, whose fold it joins.
    """
    if copies is not None:
        firsts, indices = np.unique(copies, return_inverse=True)
        labels = None if labels is None else labels[firsts]
        return assign_folds(len(firsts), labels, None, fold_count)[indices]
    folds = dealt(0, count, min(fold_count, count))
    if labels is not None:
        folds[np.argsort(labels, kind="stable")] = folds.copy()
    return folds


def shuffled_folds(data: Dataset, labels: Array | None, copies: Array | None = None) -> list[Split]:
    """The default folds of the rows that have weight."""
    rows = data.rows
    folds = assign_folds(len(rows), None if labels is None else labels[rows], copies)
    return [Part(rows, np.flatnonzero(folds == k)) for k in range(int(folds.max()) + 1)]


def given_splits(
    data: Dataset, cv: Any, y: Array, groups: Array | None, stratify: bool, inputs: tuple[Any, Any]
) -> list[Split]:
    """The splits of anything that scikit-learn takes as ``cv``, or of an array of fold labels.

    With groups, None, a number of folds and "loo" all keep each group together.
    """
    if groups is not None and (cv is None or isinstance(cv, str)):
        count = len(np.unique(groups[data.rows]))
        if count < 2:
            raise ValueError("groups holds a single group, so none can be held out.")
        splitter = GroupKFold(min(DEFAULT_FOLDS, count)) if cv is None else LeaveOneGroupOut()
        pairs = splitter.split(data.rows, groups=groups[data.rows])
        return [Part(data.rows, test) for _, test in pairs]
    if groups is not None and isinstance(cv, Integral):
        cv = GroupKFold(cv)
    if _is_label_array(cv):
        splits = _split_by_labels(data, cv)
    else:
        splitter = check_cv(cv, y, classifier=stratify)
        pairs = splitter.split(*_get_splitter_inputs(data, y, inputs), groups)
        splits = [Split(_weighted_rows(data, a), _weighted_rows(data, b)) for a, b in pairs]
    # A splitter from outside scikit-learn has seen the groups, and may split them by design.
    if groups is not None and (not hasattr(cv, "split") or cv.__module__.startswith("sklearn.")):
        _check_groups_are_whole(splits, groups)
    usable = [split for split in splits if len(split.train) and len(split.test)]
    if not usable:
        raise ValueError(
            f"cv gave {len(splits)} splits, and none has both training and held-out rows of "
            "positive weight."
        )
    return usable


def _is_label_array(cv: Any) -> bool:
    if isinstance(cv, list | tuple | range):
        return len(cv) > 0 and np.isscalar(cv[0])
    if len(getattr(cv, "shape", ())) != 1:
        return False
    return getattr(cv, "dtype", None) != np.dtype(object) or np.isscalar(next(iter(cv), None))


def _split_by_labels(data: Dataset, cv: Any) -> list[Split]:
    """One fold for each label. As in ``PredefinedSplit``, rows labeled -1 are never held out."""
    labels = np.asarray(gathered(cv, "cv"))
    if len(labels) != data.n_samples:
        raise ValueError(f"cv has {len(labels)} fold labels, but X has {data.n_samples} rows.")
    try:
        names, folds = np.unique(labels[data.rows], return_inverse=True)
    except TypeError:
        raise ValueError("The fold labels in cv are missing or of mixed types.") from None
    if (names != names).any():
        raise ValueError("The fold labels in cv contain NaN. Use -1 for rows that only train.")
    order = np.argsort(folds, kind="stable")
    tests = np.split(order, np.cumsum(np.bincount(folds))[:-1])
    parts: list[Split] = [Part(data.rows, test) for test in tests]
    if names.dtype.kind not in "if" or -1 not in names:
        return parts
    return [Split(part.train, part.test) for name, part in zip(names, parts) if name != -1]


def _check_groups_are_whole(splits: list[Split], groups: Array) -> None:
    names, codes = np.unique(groups, return_inverse=True)
    for index, split in enumerate(splits):
        is_in_training = np.bincount(codes[split.train], minlength=len(names)) > 0
        if len(shared := split.test[is_in_training[codes[split.test]]]):
            (name,) = groups[shared[:1]].tolist()
            raise ValueError(
                f"cv ignores groups: split {index} has rows of group {name!r} in both its training "
                "and its held-out set. Pass a cv that holds out whole groups, such as a number of "
                "folds or GroupKFold, or leave out groups."
            )


def _get_splitter_inputs(data: Dataset, y: Array, inputs: tuple[Any, Any]) -> tuple[Any, Any]:
    """``X`` and ``y`` for a splitter. ``y`` replaces an ``X`` whose rows are not in memory."""
    X = data.X if data.features.has_entries and data.features.is_resident else y
    given_X, given_y = inputs
    return given_X if is_frame(given_X) else X, given_y if is_frame(given_y) else y


def is_frame(values: Any) -> bool:
    """Whether ``values`` is a data frame or a series in memory."""
    return (hasattr(values, "columns") or hasattr(values, "to_frame")) and not is_elsewhere(values)


def _weighted_rows(data: Dataset, index: Any) -> Array:
    index = np.asarray(gathered(index, "cv"))
    try:
        rows = np.arange(data.n_samples)[index] if index.size else data.rows[:0]
    except IndexError as error:
        raise ValueError(
            f"A split in cv does not fit the {data.n_samples} rows of X: {error}"
        ) from None
    return rows[data.weights[rows] > 0] if data.weighted else rows
