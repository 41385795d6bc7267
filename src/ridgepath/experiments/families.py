"""A spread of problems for the experiments that claim something of all of them."""

from collections.abc import Callable

import numpy as np

from ridgepath import theory

FAMILIES: dict[str, Callable[[int], theory.Problem]] = {
    "power law": lambda p: theory.power_law(2, 3, p),
    "exponential": lambda p: theory.exponential(1.1, 2, p),
    "slow decay": lambda p: theory.slow_decay(2, 2, p),
    "spiked": lambda p: theory.spiked(p, n_spikes=5, height=25.0),
    "isotropic": theory.isotropic,
}


def random_problem(family: str, n_features: int, rng: np.random.Generator) -> theory.Problem:
    """A family's spectrum, with unit noise and a unit signal anywhere from rough to smooth."""
    mu = FAMILIES[family](n_features).expanded().eigenvalues
    coef = rng.standard_normal(n_features) * mu ** rng.uniform(-0.5, 1.5)
    return theory.Problem(mu, coef / np.sqrt(mu @ coef**2))
