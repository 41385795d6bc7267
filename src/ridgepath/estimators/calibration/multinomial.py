"""Multinomial logistic calibration of three or more classes.

The first stage fits a few slopes that all classes share: for the decisions, and for the significant
and the other directions of their discriminant analysis. The second adds an offset for each class,
and a coefficient for each class and significant direction. These have Gaussian priors whose
variance is estimated from the gradient, so they vanish where the rows do not support them.
"""

import numpy as np
from scipy.optimize import Bounds, minimize

from ridgepath.estimators.calibration.discriminant import (
    MAX_CLASS_COUNT,
    fit_discriminant,
    split_by_significance,
)
from ridgepath.estimators.calibration.maps import Calibration
from ridgepath.estimators.calibration.newton import minimize_convex
from ridgepath.estimators.calibration.sample import MIN_LOGIT_SPREAD, MIN_SPREAD, Sample
from ridgepath.runtime.arrays import Array

_MAX_ROW_COUNT = 50_000
_MAX_ENTRY_COUNT = 2**21  # rows times classes
_MIN_GAIN = 2.0  # in log-likelihood: a likelihood-ratio test at about 5 %
_MIN_RELATIVE_GAIN = 0.03  # suffices where the classes are so well separated that the loss is small
_MAX_ITERATIONS = 100
_MAX_OPERATIONS = 1e10  # multiplications and equivalents in the second stage
_ENTRY_OPERATIONS = 200  # the cost of one entry's exponential and sums, in multiplications


def fit_softmax(
    decisions: Array,
    sample: Sample,
    fit_intercept: bool,
    keep_ranking: bool,
    training_sums: Array | None,
) -> Calibration:
    """``sample`` has at least two classes. Without an intercept, only a temperature is fitted."""
    class_count = decisions.shape[1]
    subsample = sample.subsample(min(_MAX_ROW_COUNT, _MAX_ENTRY_COUNT // class_count))
    values = decisions[subsample.rows].astype(np.float64, copy=False)
    offsets = np.log(sample.priors / sample.priors.max()) * fit_intercept
    spread = np.sqrt(np.average(values.var(axis=1), weights=subsample.weights))
    if spread < MIN_SPREAD:
        return Calibration.create_diagonal(np.zeros(class_count), offsets)

    identity = Calibration.create_diagonal(np.full(class_count, 1 / spread), np.zeros(class_count))
    maps, directions = [identity], np.zeros((class_count, 0))
    if fit_intercept and class_count <= MAX_CLASS_COUNT:
        analysis = fit_discriminant(decisions, sample, training_sums)
        parts, directions = split_by_significance(analysis, values, subsample)
        maps += parts
    features = np.stack([part.map_decisions(values).T for part in maps])
    sizes = np.maximum(features.std(axis=(1, 2)), MIN_SPREAD)
    features /= sizes[:, None, None]
    loss = _CrossEntropy(subsample, sample.get_smoothing(), offsets)
    slopes = _fit_slopes(loss, features)
    if directions.size and slopes[1:].any():  # without significant directions, no test has power
        slopes = _drop_insignificant_slopes(loss, features, slopes)
    if not slopes.any() or not fit_intercept:
        slope = max(slopes[0] / sizes[0], keep_ranking * MIN_LOGIT_SPREAD) / spread
        return Calibration.create_diagonal(np.full(class_count, slope), offsets)

    design = np.vstack([np.ones(len(values)), directions.T @ values.T])
    slopes, coefficients = _fit_class_coefficients(loss, features, slopes, design)
    maps.append(
        Calibration(
            np.zeros(class_count), offsets + coefficients[:, 0], directions, coefficients[:, 1:].T
        )
    )
    return Calibration.combine(maps, np.append(slopes / sizes, 1.0))


class _CrossEntropy:
    """The weighted loss against smoothed targets. Arrays have the shape (classes, rows)."""

    def __init__(self, sample: Sample, smoothing: Array, offsets: Array) -> None:
        self.weights, self.offsets = sample.weights, offsets[:, None]
        priors, moved = sample.priors, smoothing[sample.codes]
        others = np.maximum(priors.sum() - priors, priors.min())
        self.targets = np.outer(priors, moved / others[sample.codes])
        self.targets[sample.codes, np.arange(len(moved))] = 1 - moved
        self.targets *= self.weights

    def evaluate(self, logits: Array) -> tuple[float, Array]:
        """The loss and the probabilities, which overwrite ``logits``."""
        logits += self.offsets
        logits -= logits.max(axis=0)
        observed = np.vdot(self.targets, logits)
        np.exp(np.maximum(logits, -100, out=logits), out=logits)  # subnormal numbers are slow
        totals = logits.sum(axis=0)
        logits /= totals
        return self.weights @ np.log(totals) - observed, logits


def _combine(slopes: Array, features: Array) -> Array:
    return (slopes @ features.reshape(len(features), -1)).reshape(features.shape[1:])


def _compute_slope_derivatives(
    loss: _CrossEntropy, features: Array, probabilities: Array
) -> tuple[Array, Array]:
    flat, weighted = features.reshape(len(features), -1), features * probabilities
    means = weighted.sum(axis=1)
    weighted *= loss.weights
    hessian = weighted.reshape(flat.shape) @ flat.T - (means * loss.weights) @ means.T
    return means @ loss.weights - flat @ loss.targets.ravel(), hessian


def _fit_slopes(loss: _CrossEntropy, features: Array) -> Array:
    """A non-negative slope for each of ``features``, of shape (slopes, classes, rows)."""

    def compute_objective(slopes: Array) -> tuple[float, Array, Array]:
        value, probabilities = loss.evaluate(_combine(slopes, features))
        return value, *_compute_slope_derivatives(loss, features, probabilities)

    slopes = minimize_convex(compute_objective, np.zeros(len(features)))
    is_positive = slopes > 0
    if not is_positive.all():
        slopes[:] = 0
        if is_positive.any():
            slopes[is_positive] = _fit_slopes(loss, features[is_positive])
    return slopes


def _drop_insignificant_slopes(loss: _CrossEntropy, features: Array, slopes: Array) -> Array:
    """``slopes``, or a slope for the first feature alone if that fits about as well."""
    first = np.append(_fit_slopes(loss, features[:1]), np.zeros(len(features) - 1))
    full_loss, first_loss = (loss.evaluate(_combine(each, features))[0] for each in (slopes, first))
    required_gain = min(_MIN_GAIN, _MIN_RELATIVE_GAIN * first_loss)
    return slopes if first_loss - full_loss > required_gain else first


def _estimate_prior_variances(gradient: Array, curvature: Array) -> Array:
    """For each column, the moment estimate from ``E[g^2] = h + variance * h^2``.

    The first column has its own, and the others share one.
    """
    excess = (gradient**2 - curvature).sum(axis=0)
    information = (curvature**2).sum(axis=0) + 1e-12
    excess[1:], information[1:] = excess[1:].sum(), information[1:].sum()
    return np.maximum(excess, 0) / information


def _fit_class_coefficients(
    loss: _CrossEntropy, features: Array, slopes: Array, design: Array
) -> tuple[Array, Array]:
    """The slopes again, with penalized coefficients of shape (classes, rows of ``design``)."""

    def compute_objective(scaled: Array) -> tuple[float, Array]:
        slopes, coefficients = unpack(scaled)
        value, residuals = loss.evaluate(_combine(slopes, features) + coefficients @ design)
        residuals *= loss.weights
        residuals -= loss.targets
        shrinkage = coefficients / variances
        gradient = np.append(flat @ residuals.ravel(), residuals @ design.T + shrinkage)
        return value + np.vdot(coefficients, shrinkage) / 2, gradient * scales

    def unpack(scaled: Array) -> tuple[Array, Array]:
        parameters = scaled * scales
        return parameters[: len(slopes)], parameters[len(slopes) :].reshape(len(result), -1)

    result, flat = np.zeros((features.shape[1], len(design))), features.reshape(len(features), -1)
    probabilities = loss.evaluate(_combine(slopes, features))[1]
    weighted = probabilities * loss.weights
    curvature = (weighted * (1 - probabilities)) @ design.T**2
    variances = _estimate_prior_variances((weighted - loss.targets) @ design.T, curvature)
    is_used = variances > 0
    cost = probabilities.size * (_ENTRY_OPERATIONS + 2 * is_used.sum())
    if not is_used.any():
        return slopes, result
    design, variances, curvature = design[is_used], variances[is_used], curvature[:, is_used]
    hessian = _compute_slope_derivatives(loss, features, probabilities)[1]
    scales = np.append(np.maximum(hessian.diagonal(), 1e-12), curvature + 1 / variances) ** -0.5
    start = np.append(slopes, np.zeros(curvature.size)) / scales
    solution = minimize(
        compute_objective,
        start,
        jac=True,
        method="L-BFGS-B",
        bounds=Bounds(np.where(np.arange(len(start)) < len(slopes), 0, -np.inf)),
        options={"maxiter": int(min(_MAX_ITERATIONS, _MAX_OPERATIONS / cost)), "ftol": 1e-5},
    )
    slopes, result[:, is_used] = unpack(solution.x)
    return slopes, result
