"""One run of conjugate gradients, taken apart (Hucker and Reiss 2025, arXiv:2406.15001).

The symbols are those of the papers. ``H_lam = X'X / n + penalty I`` has the eigenvalues ``x`` on
the row space. In its eigenvectors, ``y_lam = H_lam^(-1/2) X'y / n`` is the signal
``H_lam^(1/2) beta_lam`` plus the noise ``eps_lam``, and ``beta_lam`` is ridge without noise.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.linalg
from numpy.typing import ArrayLike

from ridgepath.estimators.checks import check_number
from ridgepath.filters import ConjugateGradients
from ridgepath.runtime.arrays import ALL, Array
from ridgepath.theory import inputs
from ridgepath.theory.cg_bounds import target_factor
from ridgepath.theory.conditional import basis_of, check_rows, design_from
from ridgepath.theory.design import Design, Target, check_design
from ridgepath.theory.inputs import Seed
from ridgepath.theory.losses import squared
from ridgepath.theory.problem import Problem
from ridgepath.theory.risk import shaped


@dataclass(frozen=True)
class Decomposition:
    """A loss, as ``approximation + stochastic - 2 cross``."""

    approximation: float
    stochastic: float
    cross: float

    @property
    def total(self) -> float:
        return self.approximation + self.stochastic - 2 * self.cross


@dataclass(frozen=True)
class PathwiseBound:
    """``factor (approximation + stochastic)``. The factor is infinite where CROSS fails."""

    approximation: float
    stochastic: float
    factor: float

    @property
    def total(self) -> float:
        finite = np.isfinite(self.factor)
        return self.factor * (self.approximation + self.stochastic) if finite else np.inf


def analyse_cg(problem: Problem, X: ArrayLike, y: ArrayLike, penalty: float = 0.0) -> "CGRun":
    """Run conjugate gradients on ``X`` and ``y``, whose noise is ``y - X coef``."""
    rows = check_rows(problem, X)
    targets, basis = inputs.vector(y, "y", len(rows)), basis_of(rows)
    U = basis.left_vectors(ALL)
    loadings = targets @ U
    unexplained = float(squared(targets - U @ loadings))
    return CGRun(design_from(problem, basis), loadings, unexplained, penalty)


def draw_cg(design: Design, penalty: float = 0.0, seed: Seed = None) -> "CGRun":
    """Run conjugate gradients on a design, with fresh noise."""
    rng = np.random.default_rng(seed)
    loadings = check_design(design).draw_loadings(1, rng)[0]
    spare = design.n_samples - len(loadings)
    unexplained = design.problem.noise_std**2 * rng.chisquare(spare) if spare else 0.0
    return CGRun(design, loadings, unexplained, penalty)


class CGRun:
    """Conjugate gradients for one noise vector, linear between steps.

    A ``step`` may be fractional, and one past ``n_steps`` means the end of the path. Made by
    ``analyse_cg`` or ``draw_cg``.
    """

    def __init__(self, design: Design, loadings: Array, unexplained: float, penalty: float) -> None:
        self.design, self.penalty = design, check_number(penalty, "penalty")
        self._loadings, self._unexplained = loadings, unexplained
        self._run = ConjugateGradients(self.penalty).recurrence(design.spectrum, loadings)
        self.n_steps = len(self._run.lengths)
        self._x = design.eigenvalues + self.penalty
        whiten = np.sqrt(design.eigenvalues / (design.n_samples * self._x))
        self._y, self._signal = whiten * loadings, whiten * design.signal_loadings
        self._noise = self._y - self._signal
        self._embed = design.in_sample(self.penalty, None).embed  # a fit to H_lam^(1/2) b

    def time_at(self, step: ArrayLike) -> Any:
        """``rho``: minus the slope of the residual polynomial at zero."""
        steps = inputs.non_negative(step, "step")
        return np.interp(steps, np.arange(self.n_steps + 1), self._run.times)[()]

    def step_at(self, time: ArrayLike) -> Any:
        """The inverse of ``time_at``, and ``n_steps`` for a time that is never reached."""
        times = inputs.non_negative(time, "time")
        return np.interp(times, self._run.times, np.arange(self.n_steps + 1))[()]

    def shifted_step(self, flow_time: ArrayLike) -> Any:
        """The random time shift ``tau_t``: where the bounds compare CG with the flow at ``t``."""
        return self.step_at(2 * inputs.non_negative(flow_time, "flow_time"))

    def zeros(self, step: float) -> Array:
        """The zeros of the residual polynomial, ascending."""
        u = min(inputs.level(step, "step"), self.n_steps)
        degree = int(np.ceil(u))
        if not degree:
            return np.zeros(0)
        lengths = self._run.lengths[:degree].copy()
        lengths[-1] *= u - (degree - 1)
        # The Lanczos matrix is B'B for this bidiagonal B, whose small singular values stay
        # accurate where a tiny last step makes its largest one huge.
        above = np.sqrt(self._run.momenta[: degree - 1] / lengths[:-1])
        return scipy.linalg.svdvals(np.diag(lengths**-0.5) + np.diag(above, 1))[::-1] ** 2

    def residual_polynomial(self, step: float, x: ArrayLike) -> Any:
        """``R(x)``, from its zeros. Above the smallest, a high degree magnifies rounding error."""
        return np.prod(1 - inputs.numbers(x, "x")[..., None] / self.zeros(step), axis=-1)[()]

    def loss(self, step: ArrayLike, target: Target = None) -> Any:
        """``|X (b - target)|^2 / n + penalty |b - target|^2``."""
        steps = inputs.non_negative(step, "step")
        return shaped(self.design.in_sample(self.penalty, target)(self._fits(steps)), steps)

    def out_of_sample_loss(self, step: ArrayLike) -> Any:
        """The excess squared error on a new row."""
        steps = inputs.non_negative(step, "step")
        return shaped(self.design.out_of_sample(self._fits(steps)), steps)

    def criterion(self, step: ArrayLike) -> Any:
        """``|y - X b|^2 / (2 n) + penalty |b|^2 / 2``."""
        steps = inputs.non_negative(step, "step")
        fits, spectrum = self._fits(steps), self.design.spectrum
        errors = (self._unexplained + squared(self._loadings - fits)) / spectrum.weight
        return shaped((errors + self.penalty * (fits**2 @ (1 / spectrum.values))) / 2, steps)

    def oracle_step(self, target: Target = None) -> float:
        """The step of least loss, found exactly: the loss is quadratic between whole steps."""
        errors = self.design.in_sample(self.penalty, target).errors(self._run.fits)
        moves = np.diff(errors, axis=0)
        slopes, curvatures = -(errors[:-1] * moves).sum(axis=1), squared(moves)
        parts = np.clip(slopes, 0, curvatures) / np.where(curvatures > 0, curvatures, 1.0)
        candidates = np.append(0.0, np.arange(self.n_steps) + parts)
        return float(candidates[self.loss(candidates, target).argmin()])

    def discrepancy_step(self, level: float | None = None) -> float:
        """The first step with ``|y - X b|^2 <= level``, or ``n_steps`` if there is none.

        The default level is ``n noise_std^2``.
        """
        if self.penalty:
            raise ValueError(f"The discrepancy stop needs penalty 0; got {self.penalty:g}.")
        n = self.design.n_samples
        default = n * self.design.problem.noise_std**2
        wanted = default if level is None else check_number(level, "level")
        residuals = 2 * n * self.criterion(np.arange(self.n_steps + 1))
        if residuals[-1] > wanted:
            return float(self.n_steps)
        k = int((residuals <= wanted).argmax())
        if k == 0:
            return 0.0
        return k - float(np.sqrt((wanted - residuals[k]) / (residuals[k - 1] - residuals[k])))

    def standard_decomposition(self, step: float, target: Target = None) -> Decomposition:
        """The loss, with the polynomial applied to signal and noise as if it were fixed."""
        loss = self.design.in_sample(self.penalty, target)
        seen = np.abs(self._y) > 1e-8 * (np.abs(self._signal) + np.abs(self._noise))
        R = np.divide(self._residual(step), self._y, out=np.zeros_like(self._y), where=seen)
        R[~seen] = self.residual_polynomial(step, self._x[~seen])
        a, e = loss.target - (1 - R) * self._signal, (1 - R) * self._noise
        return Decomposition(float(a @ a) + loss.floor, float(e @ e), float(a @ e))

    def decomposition(self, step: float) -> Decomposition:
        """The loss against ``beta_lam``, with the polynomial cut at its smallest zero.

        This is Proposition 5.2 of Hucker and Reiss (2025). Its approximation term may be negative,
        and the loss is at most twice the sum of that and the stochastic term.
        """
        below = self._x < self.zeros(step).min(initial=np.inf)
        low = np.zeros_like(self._x)
        low[below] = self.residual_polynomial(step, self._x[below])
        residual = self._residual(step)
        return Decomposition(
            float(low @ (self._signal**2 - self._y**2) + residual @ residual),
            float((1 - low) @ self._noise**2),
            float((residual - low * self._y) @ self._noise),
        )

    def bound(self, step: float, target: Target = None) -> PathwiseBound:
        """A bound on ``loss`` for this very noise, through the flow's bias at time ``rho / 2``."""
        rho = self.time_at(inputs.level(step, "step"))
        flow = self.design.in_sample_risk("gf", rho / 2, penalty=self.penalty, target=target)
        return PathwiseBound(
            float(flow.bias),
            float(np.minimum(rho * self._x, 1) @ self._noise**2),
            float(target_factor(self.design, rho / 2, penalty=self.penalty, target=target)),
        )

    def _fits(self, steps: Array) -> Array:
        return self._run.fits_at(steps.ravel())

    def _residual(self, step: float) -> Array:
        """``R(H_lam) y_lam``, read off the iterate, since the polynomial itself may be huge."""
        return self._y - self._embed(self._fits(np.array(inputs.level(step, "step")))[0])
