"""The fitted maps from least-squares decisions to logits and probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, softmax

from ridgepath.runtime import memory
from ridgepath.runtime.arrays import Array, batches

_VERSION_1_MIN_SLOPE = 1e-6


@dataclass(frozen=True)
class Calibration:
    """``logits = decisions * slopes + decisions @ directions @ loadings + offsets``

    The map is affine, so a model applies it to its coefficients once, and stays linear.
    """

    slopes: Array
    offsets: Array
    directions: Array
    """Shape (targets, rank). The rank is 0 for two classes and for multi-label problems."""
    loadings: Array
    """Shape (rank, targets)."""

    @classmethod
    def create_diagonal(cls, slopes: Array, offsets: Array) -> "Calibration":
        return cls(slopes, offsets, np.zeros((len(slopes), 0)), np.zeros((0, len(slopes))))

    @classmethod
    def combine(cls, maps: Sequence["Calibration"], factors: Array) -> "Calibration":
        """The sum of ``maps`` times ``factors``."""
        return cls(
            factors @ [part.slopes for part in maps],
            factors @ [part.offsets for part in maps],
            np.hstack([part.directions for part in maps]),
            np.vstack([factor * part.loadings for factor, part in zip(factors, maps)]),
        )

    def _apply_matrix(self, values: Array) -> Array:
        result = values * self.slopes
        if len(self.loadings):
            result += values @ self.directions @ self.loadings
        return result

    def map_coefficients(self, coef: Array) -> Array:
        """The linear part of the map, applied to ``coef`` of shape (targets, features)."""
        result = np.empty_like(coef)
        for columns in batches(coef.shape[1], memory.BATCH_BYTES / (8 * len(coef))):
            result[:, columns] = self._apply_matrix(coef[:, columns].T).T
        return result

    def map_decisions(self, decisions: Array) -> Array:
        """The logits for ``decisions`` of shape (rows, targets), in the same dtype."""
        result = np.empty_like(decisions)
        for rows in batches(len(decisions), memory.BATCH_BYTES / (8 * len(self.slopes))):
            result[rows] = self._apply_matrix(decisions[rows]) + self.offsets
        return result

    def shift_origin(self, origin: Array) -> "Calibration":
        """The map that first subtracts ``origin`` from the decisions."""
        return replace(self, offsets=self.offsets - self._apply_matrix(origin[None])[0])


@dataclass(frozen=True)
class Version1Calibration:
    """The calibration in a version-1 model file, which affects only the probabilities."""

    slopes: Array
    offsets: Array

    def map_coefficients(self, coef: Array) -> Array:
        return coef

    def map_decisions(self, decisions: Array) -> Array:
        return decisions

    def compute_probabilities(self, decisions: Array, multilabel: bool) -> Array:
        """With two classes, a probability that contradicts the decision is clipped near 0.5."""
        logits = decisions.reshape(len(decisions), -1) * self.slopes + self.offsets
        if logits.shape[1] == 1:
            bound = _VERSION_1_MIN_SLOPE * decisions.reshape(-1, 1).astype(np.float64)
            logits = np.where(bound > 0, np.maximum(logits, bound), np.minimum(logits, bound))
        return compute_probabilities(logits, multilabel)


def compute_probabilities(logits: Array, multilabel: bool) -> Array:
    """Float64 probabilities of shape (rows, classes or labels)."""
    logits = logits.reshape(len(logits), -1).astype(np.float64, copy=False)
    if multilabel:
        return expit(logits)
    if logits.shape[1] == 1:
        return np.hstack([expit(-logits), expit(logits)])
    return softmax(logits, axis=1)
