"""Stochastic gradient descent on least squares: kernels, schedules and the driver."""

from ridgepath.stochastic.iterates import sgd_iterates
from ridgepath.stochastic.sampling import row_order
from ridgepath.stochastic.schedules import staircase

__all__ = ["row_order", "sgd_iterates", "staircase"]
