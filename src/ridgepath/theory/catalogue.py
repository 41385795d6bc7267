"""Ready-made problems. Below, ``j`` counts the eigenvalues ``mu_j`` from 1."""

import numpy as np
from scipy.special import zeta

from ridgepath.estimators.checks import check_number
from ridgepath.runtime import memory
from ridgepath.runtime.arrays import Array
from ridgepath.theory import inputs
from ridgepath.theory.problem import Problem


def power_law(
    a: float,
    b: float,
    n_features: int,
    noise_std: float = 1.0,
    *,
    n_exact: int | None = None,
    tail_groups: int = 100,
) -> Problem:
    """``mu_j = j^-a``, and ``mu_j coef_j^2 = j^-b``. The larger ``b``, the smoother the signal.

    Given ``n_exact``, the eigenvalues after that many are pooled into at most ``tail_groups`` runs
    of geometrically growing length. Each run keeps its trace and its signal, so ``n_features`` may
    be huge. That needs ``a > 1`` and ``b > 1``.
    """
    a, b = check_number(a, "a"), check_number(b, "b")
    p = inputs.count(n_features, "n_features")
    exact = p if n_exact is None else min(p, inputs.count(n_exact, "n_exact"))
    j = _indices(exact)
    values, signals, counts = j**-a, j**-b, np.ones(exact)
    if exact < p:
        if min(a, b) <= 1:
            raise ValueError(f"Pooling the tail needs a > 1 and b > 1; got a={a:g}, b={b:g}.")
        runs = len(_indices(inputs.count(tail_groups, "tail_groups")))
        edges = np.unique(np.rint(np.geomspace(exact + 1, p + 1, runs + 1)))
        values = np.append(values, -np.diff(zeta(a, edges)) / np.diff(edges))
        signals = np.append(signals, -np.diff(zeta(b, edges)))
        counts = np.append(counts, np.diff(edges))
    return _from_signals(values, signals, noise_std, counts)


def exponential(a: float, b: float, n_features: int, noise_std: float = 1.0) -> Problem:
    """``mu_j = a^-j`` for ``a > 1``, and ``mu_j coef_j^2 = j^-b``."""
    if check_number(a, "a") <= 1:
        raise ValueError(f"a must be above 1 for the eigenvalues a^-j to decay; got {a!r}.")
    j = _indices(n_features)
    return _from_signals(float(a) ** -j, j ** -check_number(b, "b"), noise_std)


def slow_decay(a: float, b: float, n_features: int, noise_std: float = 1.0) -> Problem:
    """``mu_j = 1 / (j log^a j)`` from ``j = 2``, and the ``i``-th feature has signal ``i^-b``."""
    i = _indices(n_features)
    values = 1 / ((i + 1) * np.log(i + 1) ** check_number(a, "a"))
    return _from_signals(values, i ** -check_number(b, "b"), noise_std)


def isotropic(n_features: int, noise_std: float = 1.0) -> Problem:
    """Unit eigenvalues, and coefficients of length 1."""
    return Problem([1.0], [1.0], noise_std, multiplicities=[inputs.count(n_features, "n_features")])


def spiked(
    n_features: int, n_spikes: int = 20, height: float = 100.0, noise_std: float = 1.0
) -> Problem:
    """``n_spikes`` eigenvalues of ``height``, the rest 1. Unit coefficients, spread evenly."""
    p, k = inputs.count(n_features, "n_features"), inputs.count(n_spikes, "n_spikes")
    if k >= p:
        raise ValueError(f"n_spikes must be below n_features={p}; got {k}.")
    counts = np.array([k, p - k])
    values = [check_number(height, "height", positive=True), 1.0]
    return Problem(values, np.sqrt(counts / p), noise_std, multiplicities=counts)


def sgd_beats_gd(n_samples: int, n_features: int | None = None, noise_std: float = 1.0) -> Problem:
    """The problem on which SGD beats gradient descent at ``n_samples`` (Wu et al. 2025).

    One eigenvalue ``n^-0.9`` carries a unit signal, and the other ``p - 1`` are ``1 / p``. The
    number of features ``p`` is ``n^2`` unless given.
    """
    n = inputs.count(n_samples, "n_samples", least=2)
    p = inputs.count(n**2 if n_features is None else n_features, "n_features", least=n**2)
    return Problem([n**-0.9, 1 / p], [n**0.45, 0.0], noise_std, multiplicities=[1, p - 1])


def _indices(n_features: int) -> Array:
    p = inputs.count(n_features, "n_features")
    memory.require(
        120.0 * p, f"A problem with {p} distinct eigenvalues", "power_law can pool its tail."
    )
    return np.arange(1.0, p + 1)


def _from_signals(
    values: Array, signals: Array, noise_std: float, counts: Array | None = None
) -> Problem:
    if values.min() < 1e-300:
        raise ValueError(
            f"The eigenvalues fall below 1e-300 after the first {(values >= 1e-300).sum()}, which "
            "is the end of float64. Ask for fewer features or a slower decay."
        )
    return Problem(values, np.sqrt(signals / values), noise_std, multiplicities=counts)
