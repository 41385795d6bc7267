"""Class labels as regression targets of -1 and +1, and back."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.class_weight import compute_class_weight, compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets, type_of_target

from ridgepath.data.convert import gathered, is_plain
from ridgepath.estimators.checks import check_length, check_targets, check_weights
from ridgepath.runtime import memory
from ridgepath.runtime.arrays import ALL, Array, Index

MAX_CLASS_COUNT = 10_000
"""Each class is a column of targets, so time and memory grow with rows times classes."""
MAX_UNIQUE_LABEL_COUNT = 1000
"""The limit on classes where they have fewer than two rows on average."""


@dataclass(frozen=True)
class Coding:
    """What a fitted classifier keeps of its labels."""

    classes: Array
    multilabel: bool

    def decode(self, decisions: Array) -> Array:
        if self.multilabel:
            return (decisions > 0).astype(np.int64)
        if len(self.classes) == 2:
            return self.classes[(decisions.ravel() > 0).astype(np.intp)]
        return self.classes[decisions.reshape(len(decisions), -1).argmax(axis=1)]


def _convert_labels(y: Any, n_samples: int) -> Array:
    if y is None:
        raise ValueError("This classifier requires y to be passed, but the target y is None.")
    y = y.toarray() if scipy.sparse.issparse(y) else gathered(y, "y")
    if is_plain(y, (1,)) and y.dtype.kind != "f":  # integers need no further checks
        check_length(y, "y", n_samples)
        return y
    if np.asarray(y).dtype.kind == "f":
        check_targets(y, n_samples)
    y = check_array(y, ensure_2d=False, dtype=None, input_name="y")
    check_length(y, "y", n_samples)
    if y.ndim == 2 and y.shape[1] == 1:
        y = column_or_1d(y, warn=True)
    if type_of_target(y, input_name="y").startswith(("continuous", "unknown")):
        check_classification_targets(y)  # raises scikit-learn's error
    return y


def _check_class_count(class_count: int, row_count: int) -> None:
    limit = max(MAX_UNIQUE_LABEL_COUNT, min(row_count // 2, MAX_CLASS_COUNT))
    if class_count > limit:
        raise ValueError(
            f"y has {class_count} distinct values in {row_count} rows, so it looks like a "
            "regression target: use PathRegressor or RidgeCV. A classifier takes at most "
            f"{MAX_CLASS_COUNT} classes, or {MAX_UNIQUE_LABEL_COUNT} if they have fewer than two "
            "rows on average."
        )
    if class_count > 2:  # the targets, and their float64 held-out decisions while they are joined
        memory.require(
            17 * class_count * row_count,
            f"Fitting {class_count} classes on {row_count} rows",
            "If y is a regression target, use PathRegressor or RidgeCV.",
        )


class Labels:
    """A checked ``y``. Exclusive classes have ``codes``, and a multi-label ``y`` has ``truth``."""

    def __init__(self, y: Any, n_samples: int) -> None:
        self.y = y = _convert_labels(y, n_samples)
        self.codes: Array | None = None
        if y.ndim == 2:
            if type_of_target(y) != "multilabel-indicator":
                raise ValueError(
                    "A y with several columns must hold only 0 and 1, a column for each label. "
                    "For several multi-class outputs, use MultiOutputClassifier."
                )
            self.coding, self.truth = Coding(np.arange(y.shape[1]), True), y > 0
            return
        classes, self.codes = np.unique(y, return_inverse=True)
        _check_class_count(len(classes), len(y))
        if 2 * len(classes) > len(y) > 20:
            check_classification_targets(y)  # warns that y may be a regression target
        self.coding = Coding(classes, False)

    @property
    def target_count(self) -> int:
        count = len(self.coding.classes)
        return count if self.coding.multilabel or count > 2 else 1

    def get_targets(self, rows: Index = ALL) -> Array:
        """The -1 and +1 of some rows, as int8 of shape (rows, targets)."""
        if self.codes is None:
            return np.where(self.truth[rows], np.int8(1), np.int8(-1))
        codes = self.codes[rows]
        if self.target_count == 1:
            return (2 * codes[:, None] - 1).astype(np.int8)
        targets = np.full((len(codes), self.target_count), -1, np.int8)
        targets[np.arange(len(codes)), codes] = 1
        return targets

    def combine_weights(self, class_weight: Any, weights: Array | None) -> Array | None:
        """``weights`` times the class weights, which for several labels are multiplied together."""
        if not _has_class_weight(class_weight):
            return weights
        y = self.truth.astype(np.int8) if self.coding.multilabel else self.y
        factors = compute_sample_weight(class_weight, y)
        if not (np.isfinite(factors) & (factors >= 0)).all():
            raise ValueError(f"class_weight must be finite and not negative; got {class_weight!r}.")
        return check_weights(factors if weights is None else factors * weights, len(self.y))

    def compute_label_weights(self, class_weight: Any, weights: Array | None) -> Array | None:
        """For a multi-label ``y``, the weights of each label's 0 and 1, of shape (labels, 2)."""
        if not _has_class_weight(class_weight):
            return None
        count = self.target_count
        settings = class_weight if isinstance(class_weight, list) else [class_weight] * count
        if len(settings) != count:
            raise ValueError(f"class_weight has {len(settings)} dicts, but y has {count} labels.")
        result = np.ones((count, 2))
        for index, (setting, column) in enumerate(zip(settings, self.truth.T.view(np.int8))):
            classes = np.unique(column if weights is None else column[weights > 0])
            if len(classes) == 2:
                result[index] = compute_class_weight(
                    setting, classes=classes, y=column, sample_weight=weights
                )
        if not (np.isfinite(result) & (result >= 0) & result.any(axis=1, keepdims=True)).all():
            raise ValueError(
                "class_weight must be finite, not negative, and positive for some class of each "
                f"label; got {class_weight!r}."
            )
        return result


def _has_class_weight(class_weight: Any) -> bool:
    return class_weight is not None and not (isinstance(class_weight, dict) and not class_weight)
