"""A risk, split into bias and variance."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ridgepath.runtime.arrays import Array


@dataclass(frozen=True, eq=False)
class Risk:
    """Numbers, or arrays in the shape of the times that were asked for.

    Attributes
    ----------
    bias, variance, total
        ``bias`` is the squared bias, so that ``total = bias + variance``.
    bias_error, variance_error, standard_error
        The Monte Carlo standard errors of those three, and zero where the risk is exact.
    draws : array or None
        The independent estimates of ``total`` that were averaged, along the first axis.
    """

    bias: Any
    variance: Any
    bias_error: Any = 0.0
    variance_error: Any = 0.0
    standard_error: Any = 0.0
    draws: Array | None = field(default=None, repr=False)

    @property
    def total(self) -> Any:
        return self.bias + self.variance

    def __getitem__(self, at: Any) -> "Risk":
        """The risk at some of the times."""
        parts = (self.bias, self.variance, self.bias_error, self.variance_error)
        bias, variance, bias_error, variance_error, error = (
            part[at] for part in np.broadcast_arrays(*parts, self.standard_error)
        )
        draws = None if self.draws is None else self.draws[(slice(None), *np.index_exp[at])]
        return Risk(bias, variance, bias_error, variance_error, error, draws)


def shaped(flat: Array, like: Array) -> Any:
    """One result for each entry of ``like``, in its shape. A number gives a number."""
    return flat.reshape(like.shape)[()]


def averaged(pairs: Any, like: Array) -> Risk:
    """The mean of independent estimates, given in the shape (draws, bias or variance, times)."""
    terms = np.asarray(pairs).reshape(len(pairs), 2, *like.shape)
    biases, variances, totals = terms[:, 0], terms[:, 1], terms.sum(axis=1)
    errors = (
        part.std(axis=0, ddof=1) / np.sqrt(len(terms)) for part in (biases, variances, totals)
    )
    bias_error, variance_error, error = errors
    means = biases.mean(axis=0), variances.mean(axis=0)
    return Risk(*means, bias_error, variance_error, error, totals)
