"""Platt scaling: a slope and an offset for one column of decisions."""

import numpy as np
from scipy.special import expit, log_expit

from ridgepath.estimators.calibration.newton import minimize_convex
from ridgepath.estimators.calibration.sample import MIN_LOGIT_SPREAD, MIN_SPREAD, Sample
from ridgepath.runtime.arrays import Array

_MAX_ROW_COUNT = 250_000


def fit_sigmoid(
    decisions: Array, sample: Sample, fit_intercept: bool, keep_ranking: bool
) -> tuple[float, float]:
    """The slope, which is never negative, and the offset. ``sample`` has both classes."""

    def compute_objective(parameters: Array) -> tuple[float, Array, Array]:
        logits = parameters @ design
        probabilities = expit(logits)
        loss = weights @ ((1 - targets) * logits - log_expit(logits))
        hessian = (design * (weights * probabilities * (1 - probabilities))) @ design.T
        return loss, design @ (weights * (probabilities - targets)), hessian

    sample = sample.subsample(_MAX_ROW_COUNT)
    values, weights = decisions[sample.rows].astype(np.float64), sample.weights
    prior_logit = float(np.log(sample.priors[1] / sample.priors[0])) if fit_intercept else 0.0
    spread = np.sqrt(np.average(values**2, weights=weights))
    if spread < MIN_SPREAD:
        return 0.0, prior_logit
    smoothing = sample.get_smoothing()
    targets = np.where(sample.codes, 1 - smoothing[1], smoothing[0])
    design = np.stack([values / spread, np.full(len(values), float(fit_intercept))])
    slope, offset = minimize_convex(compute_objective, np.array([0.0, prior_logit]))
    if slope > MIN_LOGIT_SPREAD:
        return slope / spread, offset
    return keep_ranking * MIN_LOGIT_SPREAD / spread, prior_logit
