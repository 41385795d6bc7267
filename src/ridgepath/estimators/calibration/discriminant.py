"""Penalized discriminant analysis of least-squares decisions, in closed form.

Least squares on class indicators can mask a class that lies between others. Its decisions still
span the discriminant directions, so dividing each by its residual variance recovers the class. For
ridge, that is linear discriminant analysis with alpha added to the within-class scatter.
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse

from ridgepath.estimators.calibration.maps import Calibration
from ridgepath.estimators.calibration.sample import MIN_SPREAD, Sample
from ridgepath.runtime import memory
from ridgepath.runtime.arrays import Array, batches

MAX_CLASS_COUNT = 2000
"""Beyond it the eigendecomposition is too slow, and the analysis is skipped."""

_MIN_RESIDUAL_VARIANCE = 1e-3  # so that no direction outweighs the others without bound


def compute_class_sums(
    decisions: Array, rows: Array, codes: Array, weights: Array, priors: Array
) -> Array:
    """The covariance of each class's indicator with each column of ``decisions[rows]``."""
    class_count = len(priors)
    sums, shares = np.zeros((class_count, class_count)), weights / weights.sum()
    for block in batches(len(rows), memory.BATCH_BYTES / (8 * class_count)):
        indicators = scipy.sparse.csc_array(
            (shares[block], codes[block], np.arange(len(codes[block]) + 1)),
            shape=(class_count, len(codes[block])),
        )
        sums += indicators @ decisions[rows[block]]
    return sums - np.outer(priors, sums.sum(axis=0))


@dataclass(frozen=True)
class Discriminant:
    directions: Array
    """Shape (classes, directions)."""
    explained: Array
    """The share of each direction's variance between the classes."""
    slopes: Array

    def create_map(self, mask: Array) -> Calibration:
        """From centered decisions to each class's log-likelihood in some of the directions."""
        directions, slopes = self.directions[:, mask], self.slopes[mask]
        offsets = -2 * directions**2 @ (slopes * self.explained[mask])
        return Calibration(np.zeros(len(offsets)), offsets, directions, 2 * (slopes * directions).T)


def fit_discriminant(decisions: Array, sample: Sample, training_sums: Array | None) -> Discriminant:
    """Analyze centered decisions.

    ``training_sums`` are ``compute_class_sums`` of the final model on its training rows. Without
    them the held-out ``decisions`` locate the classes, which takes many rows in each.
    """
    # Scaled by these, the decisions predict class indicators of unit variance.
    scales = 1 / (2 * np.sqrt(np.where(sample.priors > 1e-12, sample.priors, np.inf)))
    sums = compute_class_sums(decisions, sample.rows, sample.codes, sample.weights, sample.priors)
    optimism = 0.0
    if training_sums is not None:
        gaps = (2 * scales**2 * (training_sums - sums).diagonal())[sample.class_sizes > 0]
        sums, optimism = training_sums, max(gaps.mean(), 0.0)
    explained, vectors = np.linalg.eigh((sums + sums.T) * np.outer(scales, scales))
    explained, directions = explained.clip(0, 1), scales[:, None] * vectors
    slopes = 1 / (1 - explained + optimism + _MIN_RESIDUAL_VARIANCE)
    return Discriminant(directions, explained, slopes)


def split_by_significance(
    analysis: Discriminant, decisions: Array, sample: Sample
) -> tuple[list[Calibration], Array]:
    """Maps for the significant directions and for the rest, and the former with unit variance.

    Without signal, the largest held-out correlation with the classes is about twice the root of
    classes over rows. A negative one does not count either: in such a direction, a leave-one-out
    decision reveals the row's own label.
    """
    values, shares = decisions @ analysis.directions, sample.weights / sample.weights.sum()
    deviations = np.sqrt(shares @ values**2)
    covariances = shares @ (values * 2 * analysis.directions[sample.codes])
    errors, varies = deviations / np.sqrt(sample.weights.sum()), deviations > MIN_SPREAD
    is_significant = varies & (covariances > (2 * np.sqrt(len(sample.priors)) + 1) * errors)
    is_weak = varies & ~is_significant
    # Where the weak directions are significant together, separate slopes would only fit noise.
    is_diffuse = covariances[is_weak].sum() > 4 * np.linalg.norm(errors[is_weak])
    masks = [varies] if is_diffuse else [is_significant, is_weak]
    maps = [analysis.create_map(mask) for mask in masks if mask.any()]
    return maps, analysis.directions[:, is_significant] / deviations[is_significant]
