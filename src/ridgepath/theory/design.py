"""Risks given ``X``, along whole paths, from one factorisation.

With ``X = U diag(sqrt(values)) V'``, the loadings ``U'y`` are ``sqrt(values) V'coef`` plus white
noise. A linear filter scales each of them, so its bias is the loss of the noise-free fit and its
variance a weighted sum of the squared fractions. Conjugate gradients are not linear in ``y``, and
are simulated.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ridgepath.estimators.checks import check_number, make_filter
from ridgepath.filters import Filter, LinearFilter, Spectrum
from ridgepath.runtime import memory
from ridgepath.runtime.arrays import Array, batches
from ridgepath.theory import inputs
from ridgepath.theory.inputs import Seed
from ridgepath.theory.losses import Loss, squared
from ridgepath.theory.problem import Problem
from ridgepath.theory.risk import Risk, averaged, shaped

type Target = ArrayLike | None
"""None for the true coefficients, a number for noise-free ridge at that penalty, or a vector."""


@dataclass(frozen=True, eq=False, repr=False)
class Design:
    """A matrix ``X`` for a problem, reduced to what the risks depend on.

    Made by ``factorise`` or ``draw_design``. In-sample losses are
    ``|X (b - target)|^2 / n + penalty |b - target|^2``.
    """

    problem: Problem
    spectrum: Spectrum
    coordinates: Array
    """``V'coef``."""
    outside: float
    """The squared length of the part of ``coef`` outside the row space."""
    out_of_sample: Loss
    right: Array | None = None
    """``V``, if the columns of ``X`` were written out."""

    @property
    def n_samples(self) -> int:
        return round(self.spectrum.weight)

    @property
    def eigenvalues(self) -> Array:
        """The positive eigenvalues of ``X'X / n``, ascending."""
        return self.spectrum.values / self.spectrum.weight

    @property
    def signal_loadings(self) -> Array:
        return np.sqrt(self.spectrum.values) * self.coordinates

    def draw_loadings(self, n_draws: int, rng: np.random.Generator) -> Array:
        noise = rng.standard_normal((n_draws, len(self.coordinates)))
        return self.signal_loadings + self.problem.noise_std * noise

    def locate(self, target: Target) -> tuple[Array, float]:
        """A target's coordinates in the row space, and its squared distance from that space."""
        if target is None:
            return self.coordinates, self.outside
        if np.ndim(target) == 0:
            s = self.eigenvalues
            return self.coordinates * s / (s + inputs.level(target, "target")), 0.0
        if self.right is None:
            raise ValueError(
                "A vector as target needs the columns of X: use factorise(problem, X)."
            )
        return split(inputs.vector(target, "target", len(self.right)), self.right)

    def in_sample(self, penalty: float, target: Target) -> Loss:
        coordinates, outside = self.locate(target)
        root = np.sqrt(self.eigenvalues + penalty)
        scale = root / np.sqrt(self.spectrum.values)
        return Loss(lambda fits: fits * scale, root * coordinates, scale**2, penalty * outside)

    def risk(
        self,
        method: str,
        time: ArrayLike,
        *,
        penalty: float = 0.0,
        step_size: float | None = None,
        n_draws: int = 100,
        seed: Seed = 0,
    ) -> Risk:
        """The out-of-sample risk. See ``conditional_risk``."""
        chosen = make_filter(method, penalty, step_size)
        return self._risk(chosen, self.out_of_sample, time, n_draws, seed)

    def in_sample_risk(
        self,
        method: str,
        time: ArrayLike,
        *,
        penalty: float = 0.0,
        target: Target = None,
        step_size: float | None = None,
        n_draws: int = 100,
        seed: Seed = 0,
    ) -> Risk:
        """The regularised in-sample risk. See ``in_sample_risk``."""
        chosen = make_filter(method, penalty, step_size)
        return self._risk(chosen, self.in_sample(chosen.penalty, target), time, n_draws, seed)

    def prior_risk(
        self, method: str, time: ArrayLike, prior_std: float, *, step_size: float | None = None
    ) -> Risk:
        """The out-of-sample risk, averaged over coefficients of covariance ``prior_std^2 I``."""
        chosen = make_filter(method, 0.0, step_size)
        if not isinstance(chosen, LinearFilter):
            raise ValueError("prior_risk is exact for 'ridge', 'gf' and 'gd' only; got 'cg'.")
        times = inputs.non_negative(time, "time")
        fractions = chosen.fractions(self.spectrum, self.alphas(times))
        weights = self.out_of_sample.noise_weights
        seen = weights * self.spectrum.values  # the population variance along each column of V
        full_rank = len(seen) == self.problem.groups.heads[-1]
        unseen = 0.0 if full_rank else max(self.problem.trace - seen.sum(), 0.0)
        bias = check_number(prior_std, "prior_std") ** 2 * (unseen + (1 - fractions) ** 2 @ seen)
        variance = self.problem.noise_std**2 * (fractions**2 @ weights)
        return Risk(shaped(bias, times), shaped(variance, times))

    def alphas(self, times: Array) -> Array:
        with np.errstate(divide="ignore", over="ignore"):
            return self.spectrum.weight / np.abs(times).ravel()  # abs clears the sign of -0.0

    def terms(self, method: Filter, loss: Loss, times: Array, rng: np.random.Generator) -> Array:
        """Bias and variance in two rows: exact for a linear filter, else one unbiased estimate."""
        alphas = self.alphas(times)
        terms = np.empty((2, len(alphas)))
        pair = None if isinstance(method, LinearFilter) else self.draw_loadings(2, rng)
        for batch in batches(len(alphas), memory.BATCH_BYTES / (8 + 8 * len(loss.target))):
            if isinstance(method, LinearFilter):
                fractions = method.fractions(self.spectrum, alphas[batch])
                terms[0, batch] = loss(fractions * self.signal_loadings)
                terms[1, batch] = self.problem.noise_std**2 * (fractions**2 @ loss.noise_weights)
            elif pair is not None:
                # The errors of independent runs have the squared bias as their mean product.
                fits = method.fit(self.spectrum, pair, alphas[batch])
                first, second = loss.errors(fits[:, 0]), loss.errors(fits[:, 1])
                terms[0, batch] = (first * second).sum(axis=1) + loss.floor
                terms[1, batch] = squared(first - second) / 2
        return terms

    def _risk(self, method: Filter, loss: Loss, time: Any, n_draws: int, seed: Seed) -> Risk:
        times, rng = inputs.non_negative(time, "time"), np.random.default_rng(seed)
        if isinstance(method, LinearFilter):
            return Risk(*(shaped(part, times) for part in self.terms(method, loss, times, rng)))
        draws = range(inputs.count(n_draws, "n_draws", least=2))
        return averaged([self.terms(method, loss, times, rng) for _ in draws], times)


def check_design(design: object) -> Design:
    if not isinstance(design, Design):
        raise TypeError(
            f"design must come from factorise or draw_design; got {type(design).__name__}."
        )
    return design


def split(vector: Array, right: Array) -> tuple[Array, float]:
    """Coordinates in the orthonormal columns ``right``, and the squared length of the rest."""
    coordinates = vector @ right
    if right.shape[0] == right.shape[1]:
        return coordinates, 0.0
    return coordinates, float(squared(vector - right @ coordinates))
