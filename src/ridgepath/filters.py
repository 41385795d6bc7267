"""Ridge, gradient flow, gradient descent and conjugate gradients, as filters on a spectrum.

A filter is blind to where its spectrum came from. With the centred, weighted features written as
``U diag(sqrt(values)) V'``, it turns the *loadings* ``U'y`` of a target into the *fit*
``diag(sqrt(values)) V' coef``. Both are in the units of ``y``, whatever those of ``X``.

All methods run on one clock, ``time = -R'(0)`` for the residual filter ``R``, which this module
takes as ``alpha = weight / time``. An iteration minimises
``|y - X coef|^2 / (2 weight) + penalty |coef|^2 / 2``, starting from zero.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from ridgepath.runtime.arrays import Array

_KNOTS_PER_DECADE = 12  # the fits at these alphas span those in between, to about 1e-11


@dataclass(frozen=True)
class Spectrum:
    """The positive eigenvalues of ``X'WX``, ascending, and the total weight of its rows."""

    values: Array
    weight: float


@dataclass(frozen=True)
class Filter(ABC):
    name: ClassVar[str]
    penalty: float = 0.0

    def penalised(self, spectrum: Spectrum) -> Array:
        return spectrum.values + self.penalty * spectrum.weight

    @abstractmethod
    def fit(self, spectrum: Spectrum, loadings: Array, alphas: Array) -> Array:
        """Fits of shape (alphas, targets, values) from loadings of shape (targets, values)."""

    def fit_each(self, spectrum: Spectrum, loadings: Array, alphas: Array) -> Array:
        """Fits of shape (targets, values), each target at its own alpha."""
        pairs = zip(loadings[:, None, :], alphas[:, None])
        return np.concatenate([self.fit(spectrum, *pair)[0] for pair in pairs])

    def along(self, spectrum: Spectrum, loadings: Array) -> Callable[[Array], Array]:
        """``fit`` as a function of the alphas, for calling many times."""
        return partial(self.fit, spectrum, loadings)

    def knots(self, spectrum: Spectrum, loadings: Array, smallest: float) -> Array:
        """Fits of shape (count, values) that span the targets' paths down to alpha ``smallest``."""
        return self.fit(spectrum, loadings, self._knot_alphas(spectrum, smallest)).reshape(
            -1, len(spectrum.values)
        )

    def _knot_alphas(self, spectrum: Spectrum, smallest: float) -> Array:
        x = self.penalised(spectrum)
        smallest = min(smallest, 1e9 * x[-1])
        low = max(smallest, x[0] / 100)
        high = 100 * max(x[-1], low)
        inner = np.geomspace(low, high, 2 + int(_KNOTS_PER_DECADE * np.log10(high / low)))
        outer = np.logspace(0.5, 6, 8)
        return np.maximum(np.concatenate([[smallest], low / outer, inner, high * outer]), smallest)

    def time_at(self, spectrum: Spectrum, loadings: Array, steps: Array) -> Array:
        """Times of shape (steps, targets) at which an iteration has taken that many steps."""
        raise ValueError(f"Only 'gd' and 'cg' take steps; this path's method is {self.name!r}.")


@dataclass(frozen=True)
class LinearFilter(Filter):
    """A filter that does not depend on the target."""

    @abstractmethod
    def _progress(self, x: Array, alphas: Array, weight: float) -> Array:
        """``1 - R(x)``, for a column of alphas."""

    def fractions(self, spectrum: Spectrum, alphas: Array) -> Array:
        """The share of each loading that is fitted, of shape (alphas, values)."""
        x = self.penalised(spectrum)
        if not len(x):
            return np.zeros((len(alphas), 0))
        with np.errstate(divide="ignore", over="ignore"):  # alpha 0 is time infinity
            progress = self._progress(x, alphas[:, None], spectrum.weight)
        return progress * (spectrum.values / x) if self.penalty else progress

    def fit(self, spectrum: Spectrum, loadings: Array, alphas: Array) -> Array:
        return self.fractions(spectrum, alphas).astype(loadings.dtype)[:, None, :] * loadings

    def fit_each(self, spectrum: Spectrum, loadings: Array, alphas: Array) -> Array:
        distinct, which = np.unique(alphas, return_inverse=True)
        return self.fractions(spectrum, distinct).astype(loadings.dtype)[which] * loadings


@dataclass(frozen=True)
class Ridge(LinearFilter):
    """``R(x) = 1 / (1 + time x)``: ridge with the penalty ``penalty + 1 / time``."""

    name = "ridge"

    def _progress(self, x: Array, alphas: Array, weight: float) -> Array:
        return x / (x + alphas)


@dataclass(frozen=True)
class GradientFlow(LinearFilter):
    """``R(x) = exp(-time x)``."""

    name = "gf"

    def _progress(self, x: Array, alphas: Array, weight: float) -> Array:
        return -np.expm1(-x / alphas)


@dataclass(frozen=True)
class GradientDescent(LinearFilter):
    """``R(x) = (1 - step_size x)^k`` at ``time = step_size k``, and linear in between.

    The default step is the largest that never overshoots: one over the largest ``x``.
    """

    name = "gd"
    step_size: float | None = None

    def step(self, spectrum: Spectrum) -> float:
        return self._step(float(self.penalised(spectrum).max(initial=0.0)), spectrum.weight)

    def _step(self, largest: float, weight: float) -> float:
        limit = weight / largest if largest else np.inf
        if self.step_size is None:
            return limit if largest else 1.0
        if self.step_size >= 2 * limit:
            raise ValueError(
                f"Gradient descent diverges with step_size={self.step_size:g}: on this data the "
                f"step must be below {2 * limit:.6g}. Leave step_size out for a safe one."
            )
        return self.step_size

    def _progress(self, x: Array, alphas: Array, weight: float) -> Array:
        step = self._step(x[-1], weight) / weight
        part, whole = np.modf(np.minimum(1 / (alphas * step), 1e300))
        move = step * x
        # log|1 - move|, kept finite so that no steps times it is zero
        log_rate = np.maximum(np.log1p(np.where(move <= 1, -move, move - 2)), -1e3)
        done = -np.expm1(whole * log_rate)
        done = np.where((move > 1) & (whole % 2 == 1), 2 - done, done)
        return done + (1 - done) * part * move

    def _knot_alphas(self, spectrum: Spectrum, smallest: float) -> Array:
        first_steps = spectrum.weight / (self.step(spectrum) * np.arange(1, 50))
        smooth = super()._knot_alphas(spectrum, smallest)
        return np.concatenate([np.maximum(first_steps, smallest), smooth])

    def time_at(self, spectrum: Spectrum, loadings: Array, steps: Array) -> Array:
        return np.outer(steps * self.step(spectrum), np.ones(len(loadings)))


@dataclass(frozen=True)
class Recurrence:
    """A run of conjugate gradients, with times and fits from step 0.

    Each step has a length, in the units of time, and each but the last a momentum.
    """

    times: Array
    fits: Array
    lengths: Array
    momenta: Array

    def fits_at(self, steps: Array) -> Array:
        """The fits after some steps, linear in between, and constant after the last."""
        part, whole = np.modf(np.minimum(steps, len(self.lengths)))
        before = whole.astype(np.intp)
        after = np.minimum(before + 1, len(self.lengths))
        return self.fits[before] + part[:, None] * (self.fits[after] - self.fits[before])


@dataclass(frozen=True)
class ConjugateGradients(Filter):
    """Conjugate gradients, linear between steps (Hucker and Reiss 2025, arXiv:2406.15001).

    The path ends at the minimiser of the criterion, after at most one step for each eigenvalue, and
    stays there. Residuals are reorthogonalised, so the path is that of exact arithmetic.
    """

    name = "cg"

    def iterates(
        self, spectrum: Spectrum, loading: Array, time: float = np.inf, steps: float = np.inf
    ) -> tuple[Array, Array]:
        """The times and fits of one target from step 0, until ``time`` or ``steps`` is reached."""
        run = self.recurrence(spectrum, loading, time, steps)
        return run.times, run.fits

    def recurrence(
        self, spectrum: Spectrum, loading: Array, time: float = np.inf, steps: float = np.inf
    ) -> Recurrence:
        """``iterates``, with the coefficients that define the residual polynomials."""
        times, fits = [0.0], [np.zeros(len(loading))]
        size = float(np.abs(loading).max(initial=0.0))
        if size == 0:
            return Recurrence(np.array(times), np.array(fits), np.zeros(0), np.zeros(0))
        lengths, momenta = [], []
        x = self.penalised(spectrum)
        x, root, unit = x / x[-1], np.sqrt(spectrum.values / x[-1]), spectrum.weight / x[-1]
        z = root * loading / size
        b, q, d, pi = np.zeros_like(z), z, z, 1.0
        residuals = np.empty((16, len(z)))
        for k in range(len(z)):
            if times[-1] >= time or k >= steps:
                break
            if k == len(residuals):
                residuals = np.concatenate([residuals, np.empty_like(residuals)])
            squared = q @ q
            residuals[k] = q / np.sqrt(squared)
            step = squared / (d @ (x * d))
            b, q = b + step * d, q - step * x * d
            for _ in range(2):
                q -= (residuals[: k + 1] @ q) @ residuals[: k + 1]
            times.append(times[-1] + step * pi * unit)
            lengths.append(step * unit)
            if k + 1 == len(z) or q @ (q / x) <= 1e-28 * (z @ (z / x)):
                fits.append(size * root * z / x)
                break
            fits.append(size * root * b)
            momentum = (q @ q) / squared
            momenta.append(momentum)
            d, pi = q + momentum * d, 1 + momentum * pi
        return Recurrence(*map(np.array, (times, fits, lengths, momenta[: len(lengths) - 1])))

    def fit(self, spectrum: Spectrum, loadings: Array, alphas: Array) -> Array:
        return self.along(spectrum, loadings, alphas.min(initial=np.inf))(alphas)

    def along(
        self, spectrum: Spectrum, loadings: Array, smallest: float = 0.0
    ) -> Callable[[Array], Array]:
        def fit(alphas: Array) -> Array:
            with np.errstate(divide="ignore"):
                wanted = spectrum.weight / alphas
            fits = [r.fits_at(np.interp(wanted, r.times, np.arange(len(r.times)))) for r in runs]
            return np.stack(fits, axis=1, dtype=loadings.dtype)

        time = spectrum.weight / smallest if smallest else np.inf
        runs = [self.recurrence(spectrum, loading, time) for loading in loadings]
        return fit

    def knots(self, spectrum: Spectrum, loadings: Array, smallest: float) -> Array:
        time = spectrum.weight / smallest if smallest else np.inf
        return np.concatenate([self.iterates(spectrum, row, time)[1] for row in loadings])

    def time_at(self, spectrum: Spectrum, loadings: Array, steps: Array) -> Array:
        clocks = (self.iterates(spectrum, row, steps=steps.max(initial=0))[0] for row in loadings)
        return np.stack([np.interp(steps, np.arange(len(t)), t) for t in clocks], axis=1)


FILTERS: dict[str, type[Filter]] = {
    kind.name: kind for kind in (Ridge, GradientFlow, GradientDescent, ConjugateGradients)
}
