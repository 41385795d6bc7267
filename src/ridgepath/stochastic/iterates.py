"""Textbook SGD as a plain function, for simulations."""

import numpy as np
from numpy.typing import ArrayLike

from ridgepath.data.compiled import read_only
from ridgepath.runtime.arrays import Array
from ridgepath.stochastic.lanes import DenseLanes, Feed, Update


def sgd_iterates(
    X: ArrayLike, y: ArrayLike, order: ArrayLike, step_sizes: ArrayLike, checkpoints: ArrayLike
) -> Array:
    """The iterates of SGD after each of ``checkpoints`` steps, of shape (checkpoints, features).

    From ``b = 0`` and with no intercept, step ``k`` takes the row ``i = order[k]`` of a dense ``X``
    and subtracts ``step_sizes[k] * (X[i] @ b - y[i]) * X[i]``. Nothing guards against divergence.
    """
    X, y = np.ascontiguousarray(X, np.float64), np.asarray(y, np.float64)
    order, marks = np.array(order, np.intp), np.array(checkpoints, np.intp, ndmin=1)
    if X.ndim != 2 or y.shape != X.shape[:1]:
        raise ValueError(f"X must be a matrix with a row for each y; got {X.shape} and {y.shape}.")
    if order.ndim != 1 or order.min(initial=0) < 0 or order.max(initial=0) >= len(X):
        raise ValueError(f"order must be a flat list of rows from 0 to {len(X) - 1}.")
    if marks.min(initial=0) < 0 or marks.max(initial=0) > len(order):
        raise ValueError(f"checkpoints must lie between 0 and the {len(order)} steps of order.")
    rates, Y, X = np.full(len(order), step_sizes, np.float64), y[order, None], read_only(X)
    lanes = DenseLanes(np.ones(1), np.zeros(1, np.intp), Update(), np.zeros(X.shape[1]), 1.0, None)
    out, done = np.empty((len(marks), X.shape[1])), 0
    for index in marks.argsort():
        run = slice(done, marks[index])
        lanes.advance((X, order[run]), Feed(Y[run], rates[run], rates[run], rates[:0]))
        out[index], done = lanes.read(False), run.stop
    return out
