"""A regression problem with Gaussian rows, written in the eigenbasis of their covariance."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ridgepath.estimators.checks import check_number
from ridgepath.runtime import memory
from ridgepath.runtime.arrays import Array
from ridgepath.theory import inputs
from ridgepath.theory.inputs import Seed


@dataclass(frozen=True)
class Groups:
    """The distinct positive eigenvalues, descending, with their counts and summed ``coef**2``."""

    values: Array
    counts: Array
    squares: Array

    @property
    def signals(self) -> Array:
        """What each group adds to the variance of the noise-free target."""
        return self.values * self.squares

    @cached_property
    def heads(self) -> Array:
        """The number of eigenvalues before each group, and then the rank."""
        return np.concatenate([[0], np.cumsum(self.counts)])

    @cached_property
    def tails(self) -> Array:
        """The sum of the eigenvalues from each group on, and then zero."""
        return np.append(np.cumsum((self.counts * self.values)[::-1])[::-1], 0.0)


class Problem:
    """``y = X coef + noise``, with independent rows ``N(0, diag(eigenvalues))``.

    Parameters
    ----------
    eigenvalues : array-like of shape (k,)
        Of the rows' covariance, in any order. The columns of ``X`` follow that order.
    coef : array-like of shape (k,)
        The true coefficients, in the eigenbasis.
    noise_std : float, default=1.0
    multiplicities : array-like of shape (k,) or None, default=None
        How often each eigenvalue is repeated, so that the number of features may be huge.
        ``coef`` then gives the length of the coefficients within each eigenspace, which is all
        that a risk depends on. They lie along the first of its columns.

    Examples
    --------
    >>> Problem([1.0, 1e-8], [2.0, 0.0], multiplicities=[1, 10**8]).n_features
    100000001
    """

    def __init__(
        self,
        eigenvalues: ArrayLike,
        coef: ArrayLike,
        noise_std: float = 1.0,
        *,
        multiplicities: ArrayLike | None = None,
    ) -> None:
        values = inputs.vector(eigenvalues, "eigenvalues")
        inputs.require_all(values >= 0, values, "eigenvalues", "non-negative")
        if not values.any():
            raise ValueError("eigenvalues must include a positive one.")
        self.eigenvalues = values
        self.coef = self._per_eigenvalue(coef, "coef")
        self.noise_std = check_number(noise_std, "noise_std")
        counts = np.ones(len(values))
        if multiplicities is not None:
            counts = self._per_eigenvalue(multiplicities, "multiplicities")
            whole = (counts >= 1) & (counts == np.floor(counts))
            inputs.require_all(whole, counts, "multiplicities", "whole numbers of 1 or more")
        self.n_features = inputs.count(float(counts.sum()), "The number of features")
        self.multiplicities = counts.astype(np.int64)
        for array in (self.eigenvalues, self.coef, self.multiplicities):
            array.flags.writeable = False
        with np.errstate(over="ignore"):
            if not np.isfinite(self.trace + self.signal + np.square(self.noise_std)):
                raise ValueError("This problem's variances overflow float64. Rescale it.")

    def _per_eigenvalue(self, values: ArrayLike, name: str) -> Array:
        array = inputs.vector(values, name)
        if len(array) != len(self.eigenvalues):
            raise ValueError(
                f"eigenvalues and {name} must have the same length; got {len(self.eigenvalues)} "
                f"and {len(array)}."
            )
        return array

    def __repr__(self) -> str:
        return (
            f"<Problem: {self.n_features} features, trace {self.trace:.4g}, "
            f"signal {self.signal:.4g}, noise_std {self.noise_std:.4g}>"
        )

    @cached_property
    def groups(self) -> Groups:
        positive = self.eigenvalues > 0
        negated, which = np.unique(-self.eigenvalues[positive], return_inverse=True)
        counts = np.bincount(which, self.multiplicities[positive])
        return Groups(-negated, counts, np.bincount(which, self.coef[positive] ** 2))

    @property
    def trace(self) -> float:
        """The expected squared length of a row."""
        return float(self.groups.tails[0])

    @property
    def signal(self) -> float:
        """The variance of ``X coef``, which is the risk of predicting zero."""
        return float(self.groups.signals.sum())

    def expanded(self) -> "Problem":
        """The same problem, with an eigenvalue and a coefficient for every feature."""
        if self.n_features == len(self.eigenvalues):
            return self
        self._require_rows(8)
        coef = np.zeros(self.n_features)
        coef[np.cumsum(self.multiplicities) - self.multiplicities] = self.coef
        return Problem(np.repeat(self.eigenvalues, self.multiplicities), coef, self.noise_std)

    def sample(self, n_samples: int, seed: Seed = None) -> tuple[Array, Array]:
        """Draw ``X``, of shape (n_samples, n_features), and ``y``."""
        n = inputs.count(n_samples, "n_samples")
        self._require_rows(n + 8)
        rng, full = np.random.default_rng(seed), self.expanded()
        X = rng.standard_normal((n, self.n_features))
        X *= np.sqrt(full.eigenvalues)
        return X, X @ full.coef + self.noise_std * rng.standard_normal(n)

    def _require_rows(self, rows: int) -> None:
        memory.require(
            8.0 * rows * self.n_features,
            f"Writing out {self.n_features} features",
            "draw_design, expected_risk and sgd_risk work on the groups of equal eigenvalues.",
        )


def check_problem(problem: object) -> Problem:
    if not isinstance(problem, Problem):
        raise TypeError(f"problem must be a theory.Problem; got {type(problem).__name__}.")
    return problem
