"""How far gradient flow and descent can fall behind ridge (Ali, Kolter and Tibshirani 2019).

Each constant is the worst ratio of two filters over ``v = time * eigenvalue``.
"""

from functools import cache

import numpy as np

from ridgepath.filters import GradientDescent, GradientFlow, LinearFilter, Ridge, Spectrum
from ridgepath.runtime.arrays import Array
from ridgepath.theory import inputs
from ridgepath.theory.extremes import supremum


def _fitted(method: LinearFilter, eigenvalues: Array, time: float) -> Array:
    return method.fractions(Spectrum(eigenvalues, 1.0), np.array([1 / time]))[0]


def path_constant(n_steps: int | None = None) -> float:
    """The most that the risk exceeds ridge's at the same time, as a factor.

    It is 1.6859 for the flow; the usual 1.6862 squares its root after rounding that up. ``n_steps``
    gives the factor of gradient descent after so many steps that do not overshoot, from 4 for one.

    It holds in sample, if the target is the true coefficients or noise-free ridge at a penalty no
    larger than the criterion's, and out of sample under an isotropic prior. Nothing is claimed out
    of sample for fixed coefficients.
    """
    time = 1 if n_steps is None else inputs.count(n_steps, "n_steps")
    method = GradientFlow() if n_steps is None else GradientDescent(step_size=1.0)

    def ratio(x: Array) -> Array:
        return (_fitted(method, x, time) / _fitted(Ridge(), x, time)) ** 2

    return supremum(ratio, 1e-3 / time, 1e3 if n_steps is None else 1.0)


@cache
def optimum_constant() -> float:
    """The most that the best flow loses to the best ridge under an isotropic prior: 1.2147."""

    def ratio(v: Array) -> Array:
        fitted = _fitted(GradientFlow(), v, 1.0)
        return ((1 - fitted) ** 2 + fitted**2 / v) * (1 + v)

    return supremum(ratio, 1e-3, 1e3)
