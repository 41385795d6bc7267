"""Newton's method for the few shared parameters of a calibration."""

from collections.abc import Callable

import numpy as np

from ridgepath.runtime.arrays import Array

_MAX_STEPS = 50
_MIN_DECREMENT = 1e-7  # relative to the loss; the last step then squares the error


def minimize_convex(
    compute_objective: Callable[[Array], tuple[float, Array, Array]], parameters: Array
) -> Array:
    """Take damped Newton steps. ``compute_objective`` returns the loss, gradient and Hessian.

    The optimizers of SciPy take longer than a small ridge fit, and a scorer calls this for every
    alpha.
    """
    loss, gradient, hessian = compute_objective(parameters)
    for _ in range(_MAX_STEPS):
        step = np.linalg.lstsq(hessian, gradient, rcond=1e-10)[0]
        if step @ gradient <= _MIN_DECREMENT * loss:
            return parameters - step
        while (trial := compute_objective(parameters - step))[0] > loss + 1e-14 * abs(loss):
            step = step / 2
        parameters, (loss, gradient, hessian) = parameters - step, trial
    return parameters
