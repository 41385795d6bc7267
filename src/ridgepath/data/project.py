"""The product of new rows with a model's coefficients, wherever the rows live."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import LinearOperator

from ridgepath.data.convert import is_lazy
from ridgepath.data.dataset import check_finite, store
from ridgepath.data.dense import Dense
from ridgepath.data.matrix_free import OperatorProducts
from ridgepath.data.on_device import OnDevice
from ridgepath.data.strips import Harvest, Strips
from ridgepath.runtime.arrays import Array
from ridgepath.runtime.devices import is_foreign, to_host


def by_rows(function: Callable[[Any], Array], X: Any) -> Any:
    """A function of each row. It goes through a file strip by strip, and over Dask lazily."""
    if isinstance(X, Strips):
        return np.concatenate(X.run(partial(_kept, function), lambda _: ()).parts)
    if is_lazy(X):
        from ridgepath.data import cluster

        return cluster.map_rows(X, function, function(np.zeros((1, X.shape[1]), X.dtype)))
    return function(X)


def _kept(function: Callable[[Any], Array], strip: Any) -> Harvest:
    return Harvest([function(strip)])


def project(X: Any, matrix: Any, centre: Array, offset: Array | None = None) -> Array:
    """``X @ matrix + offset``, where the offset defaults to ``-centre @ matrix``.

    Dense ``X`` narrower than float64 is taken about ``centre``, block by block: its offsets would
    cancel in float32, and integers would be converted as a whole.
    """
    if isinstance(X, Strips):
        return by_rows(partial(project, matrix=matrix, centre=centre, offset=offset), X)
    if is_foreign(X):
        return to_host(project_on_device(X, matrix, centre, offset))
    about = np.zeros(X.shape[1])
    with np.errstate(invalid="ignore"):
        if isinstance(X, LinearOperator):
            product, suspect = OperatorProducts(X).forward(_dense(matrix).T).T, False
        elif scipy.sparse.issparse(X) or scipy.sparse.issparse(matrix):
            product = _dense(X @ matrix.astype(np.float64, copy=False))
            suspect = scipy.sparse.issparse(matrix) or not np.isfinite(product[:, :1].sum())
        else:
            if X.dtype == np.float64:
                product = X @ matrix
            else:
                about, factors = _rounded(centre), _widened(matrix, X.dtype)
                product = Dense(X, about).times(factors, np.arange(len(X)))
            # NaN and infinity spread to the product, so only a bad product prompts a search.
            suspect = not (product.size and np.isfinite(product[:, 0]).all())
    if suspect:
        check_finite(store(X, None), "X")
    product += _constant(matrix, centre, offset, about)
    return product


def project_on_device(X: Any, matrix: Any, centre: Array, offset: Array | None = None) -> Any:
    """``project``, with the result left beside ``X``."""
    storage, matrix = OnDevice(X, None), _dense(matrix)
    storage.shift, device = _rounded(centre), storage.device
    factors = _widened(matrix, np.float64 if device.rounds_float32 else storage.dtype)
    product = storage.images(factors, np.arange(storage.shape[0]))
    if not device.xp.all(device.xp.isfinite(product[:, :1])):
        check_finite(storage, "X")
    return product + device.put(_constant(matrix, centre, offset, storage.shift), like=product)


def _dense(matrix: Any) -> Array:
    return matrix.toarray() if scipy.sparse.issparse(matrix) else matrix


def _rounded(centre: Array) -> Array:
    return centre.astype(np.float32).astype(np.float64)


def _widened(matrix: Array, given: Any) -> Array:
    dtype = np.result_type(matrix, np.float32 if given == np.float32 else np.float64)
    return matrix.astype(dtype, copy=False)


def _constant(matrix: Any, centre: Array, offset: Array | None, about: Array) -> Array:
    if offset is None:
        return (about - centre) @ matrix
    return np.asarray(offset + about @ matrix if about.any() else offset)
