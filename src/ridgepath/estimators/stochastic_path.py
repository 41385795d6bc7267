"""The checkpoints of an SGD run, as a path."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ridgepath.data.project import project
from ridgepath.paths import Path, non_negative
from ridgepath.runtime.arrays import Array
from ridgepath.stochastic.outcome import Outcome


class StochasticPath(Path):
    """The models that SGD passed through, joined by straight lines.

    Time is the sum of the step sizes; for a tail average, the mean of that sum over the averaged
    iterates. Time 0 is the mean.

    Attributes
    ----------
    steps, times : ndarray
        The number of steps and the time at each checkpoint, from 0.
    total_weight : float
        The weight of the training rows.
    max_time : float
    """

    def __init__(self, outcome: Outcome, dtype: np.dtype[Any], flat: bool) -> None:
        points = outcome.checkpoints
        self.steps = np.array([0, *(point.steps for point in points)])
        self.times = outcome.setup.steps[0] * np.array([0.0, *(point.clock for point in points)])
        self.total_weight, self.max_time, self.dtype = outcome.total_weight, self.times[-1], dtype
        self.centre, self._y_centre = outcome.setup.centres
        self.target_shape = () if flat else self._y_centre.shape
        self.feature_names = None
        self._coefs = [point.coef[0] for point in points]

    def coef(self, time: ArrayLike) -> Array:
        coef = self._between(time).astype(self.dtype, copy=False)
        return coef.reshape(*np.shape(time), *self.target_shape, len(self.centre))

    def predict(self, X: Any, time: ArrayLike) -> Array:
        X, coef = self._checked(X), self._between(time)
        centred = project(X, coef.reshape(-1, len(self.centre)).T, self.centre)
        result = centred.reshape(X.shape[0], *coef.shape[:2]).swapaxes(0, 1) + self._y_centre
        return result.astype(self.dtype).reshape(*np.shape(time), X.shape[0], *self.target_shape)

    def time_at(self, step: ArrayLike) -> Any:
        """The time after some steps: exact at the checkpoints, and linear between them."""
        steps = non_negative(step, "step")
        if steps.max(initial=0) > self.steps[-1]:
            raise ValueError(f"This path ends after {self.steps[-1]} steps; got {steps.max():g}.")
        times = np.interp(steps, self.steps, self.times)
        return np.multiply.outer(times, np.ones(self.target_shape))[()]

    @property
    def y_means(self) -> Array:
        return self._y_centre

    def _reach(self, time: float) -> None:
        if time > self.max_time * (1 + 1e-9):
            raise ValueError(
                f"This path ends at time {self.max_time:.6g}, where SGD stopped, and {time:.6g} "
                "lies beyond."
            )

    def _between(self, time: ArrayLike) -> Array:
        """Coefficients of shape (times, targets, features)."""
        times = non_negative(time, "time").ravel()
        self._reach(times.max(initial=0.0))
        times = np.minimum(times, self.max_time)
        result = np.empty((len(times), *self._coefs[0].shape))
        for out, now, after in zip(result, times, np.maximum(self.times.searchsorted(times), 1)):
            start, end = self.times[after - 1 : after + 1]
            share = (now - start) / (end - start)
            out[...] = share * self._coefs[after - 1]
            if after > 1:
                out += (1 - share) * self._coefs[after - 2]
        return result
