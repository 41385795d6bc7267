"""Measured values with standard errors."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ridgepath.runtime.arrays import Array
from ridgepath.theory import Risk

_RESAMPLES = 200


class Estimate(NamedTuple):
    """A value and its standard error, which is zero if nothing was averaged."""

    value: Any
    error: Any = 0.0


def of(risk: Risk) -> Estimate:
    return Estimate(risk.total, risk.standard_error)


def mean(draws: Any) -> Estimate:
    """Of independent draws along the first axis."""
    return Estimate(np.mean(draws, axis=0), np.std(draws, axis=0, ddof=1) / np.sqrt(len(draws)))


def stack(estimates: Iterable[Estimate]) -> Estimate:
    return Estimate(*map(np.array, zip(*estimates)))


def largest(estimates: Estimate) -> Estimate:
    """The largest value, with its own error. Noise pushes it up, so it is harsh on upper bounds."""
    values, errors = (part.ravel() for part in np.broadcast_arrays(*estimates))
    return Estimate(values.max(), errors[values.argmax()])


def ratio(above: Risk, below: Risk) -> Estimate:
    """Of two risks, by the delta method. Where both are simulated, their draws are paired."""
    value = above.total / below.total
    first, second = (risk.total if risk.draws is None else risk.draws for risk in (above, below))
    if above.draws is None and below.draws is None:
        return Estimate(value)
    return Estimate(value, mean(first - value * second).error / below.total)


def bootstrap(statistic: Callable[..., Any], *draws: Array) -> Estimate:
    """A function of the means of paired draws."""
    count = len(draws[0])
    picks = np.random.default_rng(0).integers(count, size=(_RESAMPLES, count))
    again = [statistic(*(part[pick].mean(axis=0) for part in draws)) for pick in picks]
    return Estimate(statistic(*(part.mean(axis=0) for part in draws)), np.std(again, ddof=1))


def slope(sizes: Sequence[int], points: Estimate) -> Estimate:
    """Of the least-squares line through independent points, on logarithmic axes."""
    centred = np.log(sizes) - np.log(sizes).mean()
    weights = centred / (centred @ centred)
    error = np.linalg.norm(weights * points.error / points.value)
    return Estimate(weights @ np.log(points.value), error)
