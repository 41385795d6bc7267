"""The risk of conjugate gradients against that of gradient flow, given ``X``.

After Hucker, Reiss and Stark (2025, arXiv:2503.05542). The constants were derived independently and
may differ from the paper's. Every ``flow_time`` is the flow's ``t``; conjugate gradients are then
at time ``2 t``. ``penalty`` and ``target`` are as for ``in_sample_risk``. Where the condition CROSS
fails, nothing is guaranteed and a bound is infinite.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ridgepath.estimators.checks import check_number
from ridgepath.runtime.arrays import Array
from ridgepath.theory import inputs
from ridgepath.theory.design import Design, Target, check_design
from ridgepath.theory.extremes import log_grid, supremum
from ridgepath.theory.losses import squared

_CAP_TO_FLOW = -1 / np.expm1(-0.5)  # the least C with min(2 v, 1) <= C (1 - exp(-v))
_ROUNDING = 1e-12
_CONVERGED = 40.0  # exp(-40) is beneath rounding error


def _exponents(design: Design, flow_time: ArrayLike, penalty: float) -> tuple[Array, Array, Array]:
    """``t x`` along a new last axis, the eigenvalues ``x``, and the weights of their noise."""
    x = check_design(design).eigenvalues + check_number(penalty, "penalty")
    return inputs.non_negative(flow_time, "flow_time")[..., None] * x, x, design.eigenvalues / x


def cross_condition(
    design: Design, flow_time: ArrayLike, *, penalty: float = 0.0, target: Target = None
) -> Any:
    """Whether ``<H_lam exp(-t H_lam) beta_lam, target - beta_lam> >= 0``, up to rounding.

    It always holds for the true coefficients, and for noise-free ridge at up to ``penalty``.
    """
    v, x, _ = _exponents(design, flow_time, penalty)
    ridge, wanted = design.locate(penalty)[0], design.locate(target)[0]
    # Only the sign matters. Relative to the slowest direction with signal, it cannot underflow.
    slowest = v.min(axis=-1, keepdims=True, where=ridge != 0, initial=np.inf)
    lags = np.subtract(v, slowest, out=np.zeros_like(v), where=v > slowest)
    weights = np.where(np.isfinite(v), np.exp(-lags), 0.0) * x * ridge
    return weights @ (wanted - ridge) >= -_ROUNDING * (weights @ ridge)


def target_factor(
    design: Design, flow_time: ArrayLike, *, penalty: float = 0.0, target: Target = None
) -> Any:
    """The factor ``K``: 2 if the target is ``beta_lam``, else 3 under CROSS, else infinite."""
    holds = cross_condition(design, flow_time, penalty=penalty, target=target)
    own, loss = design.in_sample(penalty, penalty), design.in_sample(penalty, target)
    same = squared(loss.target - own.target) + loss.floor <= _ROUNDING**2 * squared(own.target)
    return np.where(same, 2.0, np.where(holds, 3.0, np.inf))[()]


def _times_factor(factor: Any, value: Any) -> Any:
    """The product, which stays infinite even where the value is zero."""
    return (factor * np.where(np.isfinite(factor) & np.isfinite(value), value, np.inf))[()]


def cg_risk_bound(
    design: Design, flow_time: ArrayLike, *, penalty: float = 0.0, target: Target = None
) -> Any:
    """A bound on the in-sample risk of CG at time ``2 t``: the flow's bias plus capped noise."""
    v, _, weights = _exponents(design, flow_time, penalty)
    bias = design.in_sample_risk("gf", flow_time, penalty=penalty, target=target).bias
    noise = design.problem.noise_std**2 / design.n_samples * (np.minimum(2 * v, 1) @ weights)
    factor = target_factor(design, flow_time, penalty=penalty, target=target)
    return _times_factor(factor, bias + noise)


def comparison_constant(design: Design, flow_time: ArrayLike, *, penalty: float = 0.0) -> Any:
    """``c(t)``, which depends on the spectrum alone. It is not monotone, and infinite at 0."""
    v, _, weights = _exponents(design, flow_time, penalty)
    fitted = -np.expm1(-v)
    above, below = (np.exp(-v) * fitted) @ weights, fitted**2 @ weights
    return np.divide(above, below, out=np.full(np.shape(below), np.inf), where=below > 0)[()]


def trace_bounds(design: Design, flow_time: float, *, penalty: float = 0.0) -> tuple[float, ...]:
    """Three ever looser bounds on ``c(t)``, from the trace ``Z(t)`` of ``exp(-t H_lam)``.

    They are ``(Z(t) - Z(2t)) / (Z(0) - 2 Z(t) + Z(2t))``, ``|Z'| / (t Z'')`` and ``1 / (t min x)``.
    """
    v, _, _ = _exponents(design, check_number(flow_time, "flow_time", positive=True), penalty)
    if not len(v):
        return np.inf, np.inf, np.inf
    fitted, relative, shares = -np.expm1(-v), np.exp(v[0] - v), v / v[0]
    scaled = fitted / fitted[-1]  # these ratios keep the squares within range at extreme times
    first = np.exp(-v) @ scaled / (fitted @ scaled)
    return float(first), float(relative @ shares / (relative @ shares**2) / v[0]), float(1 / v[0])


def _late_times(design: Design, start: float, penalty: float) -> tuple[float, float]:
    """From ``start`` to a time by which the flow has converged."""
    start = check_number(start, "start", positive=True)
    slowest = _exponents(design, start, penalty)[1].min(initial=np.inf)
    return start, max(2 * start, _CONVERGED / slowest)


def uniform_constant(design: Design, start: float, *, penalty: float = 0.0) -> float:
    """``C_0``: the largest ``c(t)`` for ``t >= start``."""
    times = _late_times(design, start, penalty)
    return supremum(lambda t: comparison_constant(design, t, penalty=penalty), *times)


def comparison_factor(
    design: Design, flow_time: ArrayLike, *, penalty: float = 0.0, target: Target = None
) -> Any:
    """The most by which CG's in-sample risk at time ``2 t`` exceeds the flow's at ``t``."""
    factor = target_factor(design, flow_time, penalty=penalty, target=target)
    return factor * _CAP_TO_FLOW * (1 + comparison_constant(design, flow_time, penalty=penalty))


def oracle_bound(
    design: Design, start: float, *, penalty: float = 0.0, target: Target = None
) -> float:
    """A bound on the mean loss of CG, stopped at the best fractional step for each noise vector.

    It is ``K (1 + C_0) / (1 - exp(-1/2))`` times the flow's least risk from time ``start`` on.
    """
    times = log_grid(*_late_times(design, start, penalty), 100)
    flow = design.in_sample_risk("gf", times, penalty=penalty, target=target).total
    factors = target_factor(design, times, penalty=penalty, target=target)
    uniform = _CAP_TO_FLOW * (1 + uniform_constant(design, start, penalty=penalty))
    return float(_times_factor(uniform * factors, flow).min())
