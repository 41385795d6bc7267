"""When a Lanczos search has seen enough of the validation curves.

Large alphas converge first. The *frontier* is the number of leading alphas whose error bound is
small beside the held-out error. A search may stop once the frontier has passed the best point, and
the tail beneath it has been ruled out.
"""

import numpy as np

from ridgepath.bases.krylov import KrylovBasis
from ridgepath.runtime.arrays import ALL, Array

CURVE_TOLERANCE = 10  # times ``tol``: a score's error is of the second order in the model's
ROUNDING = 1e-22  # a squared error this far beneath the target's variance is as good as none
NOISELESS = 1e-14  # held-out errors count as at least this share of the target's variance
_MARGIN = 1.5  # the frontier must pass the best alpha by this factor


def frontier(errors: Array, allowed: Array) -> int:
    """How many leading rows of ``errors`` (alphas, targets) are within what is ``allowed``."""
    good = (errors <= allowed).all(axis=1)
    return len(errors) if good.all() else int(good.argmin())


def error_scales(bases: list[KrylovBasis], alphas: Array, levels: Array) -> Array:
    """The mean squares that the fits' errors must be small beside, of shape (alphas, targets).

    They are the held-out errors ``levels``, except where a fit nearly interpolates. Its bound
    covers only the training rows, and an error there is then magnified on the others.
    """
    residuals = np.hstack([basis.compute_training_errors(alphas) for basis in bases])
    return np.clip(3 * residuals, levels / 1e4, levels)


def noise_share(errors: Array, variances: Array) -> float:
    """The least root mean squared error among some targets, relative to the target's spread."""
    varies = variances > 0
    return float(np.sqrt(errors[varies] / variances[varies]).min(initial=1.0))


def past(alphas: Array, losses: Array, slack: float) -> float:
    """The alpha that the frontier must reach to be past every column's best point.

    The losses include those beyond the frontier, which are rough but may show a second minimum.
    Points within a relative ``slack`` of the best count as just as good.
    """
    losses = np.where(np.isnan(losses), np.inf, losses)
    least = losses.min(axis=0)
    bound = least + slack * np.abs(np.where(np.isfinite(least), least, 0.0))
    return float(alphas[(losses <= bound).argmax(axis=0).max()] / _MARGIN)


class Forecast:
    """Extrapolates how many more steps some errors need, from how they fell since the last look."""

    def __init__(self) -> None:
        self._steps, self._errors = 0, np.zeros(0)
        self._rates = self._errors

    def record(self, steps: int, errors: Array) -> None:
        errors = np.maximum(errors, np.finfo(np.float64).tiny)
        if steps > self._steps:
            self._rates = np.zeros_like(errors)
            if self._steps:
                self._rates = (np.log(self._errors) - np.log(errors)) / (steps - self._steps)
            self._steps, self._errors = steps, errors

    def steps_to(self, allowed: Array, at: slice = ALL) -> float:
        """The steps until the errors in the rows ``at`` are within what is ``allowed``."""
        allowed = np.maximum(allowed, np.finfo(np.float64).tiny)
        errors, rates, allowed = (
            each[at] for each in np.broadcast_arrays(self._errors, self._rates, allowed)
        )
        late = errors > allowed
        if not late.any() or (rates[late] <= 0).any():
            return np.inf
        # Lanczos speeds up as it goes.
        return float(0.85 * ((np.log(errors[late]) - np.log(allowed[late])) / rates[late]).max())
