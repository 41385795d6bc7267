"""``regularization_path``: one method's whole path, with no validation."""

from dataclasses import replace
from typing import Any

import numpy as np

from ridgepath.data.convert import as_matrix, get_column_names
from ridgepath.data.dataset import Dataset
from ridgepath.estimators import checks
from ridgepath.estimators.path_model import check_standardize
from ridgepath.paths import Path
from ridgepath.runtime.devices import device_of
from ridgepath.selection.cost import CHEAP_FACTORIZATION, Costs
from ridgepath.selection.growing import GrowingPath
from ridgepath.selection.request import Request
from ridgepath.selection.search import fit_fixed

_SMALL_SECONDS = 0.003


def regularization_path(
    X: Any,
    y: Any,
    method: str = "ridge",
    *,
    penalty: float = 0.0,
    fit_intercept: bool = True,
    step_size: float | None = None,
    sample_weight: Any = None,
    standardize: Any = False,
    engine: str = "auto",
) -> Path:
    """The path of a method on ``|y - X coef|^2 / (2 n) + penalty |coef|^2 / 2``, from zero.

    Parameters
    ----------
    X : array, sparse matrix, data frame or LinearOperator of shape (rows, features)
    y : array-like of shape (rows,) or (rows, targets)
    method : {"ridge", "gf", "gd", "cg"}, default="ridge"
        At time ``t``, ridge has the penalty ``penalty + 1 / t``. At time infinity and penalty 0
        every method gives the least-squares solution of minimum norm.
    penalty : float, default=0.0
    fit_intercept : bool, default=True
    step_size : float or None, default=None
        For "gd" only. None is one over the largest eigenvalue of the criterion's Hessian.
    sample_weight : array-like of shape (rows,) or None, default=None
        ``n`` above is then their sum.
    standardize : bool or boolean array of shape (features,), default=False
        Treat each column, or each marked one, as divided by its standard deviation.
    engine : {"auto", "exact", "krylov"}, default="auto"
        The Krylov engine computes the path as far as it is asked for, so it keeps a reference to
        ``X``, which must then stay as it is.

    Returns
    -------
    Path
        With the methods ``coef``, ``intercept``, ``predict`` and ``time_at``.

    Examples
    --------
    >>> path = regularization_path([[0.0], [1.0], [2.0]], [1.0, 3.0, 5.0], "gd", step_size=0.75)
    >>> path.coef(path.time_at([0, 1, 2])).ravel()
    array([0. , 1. , 1.5])
    """
    chosen = checks.make_filter(method, penalty, step_size)
    names = get_column_names(X)
    device, X = device_of(X), as_matrix(X)
    y = checks.check_targets(y, X.shape[0])
    data = Dataset(
        X,
        y.reshape(len(y), -1),
        checks.check_weights(sample_weight, len(y)),
        fit_intercept=checks.check_flag(fit_intercept, "fit_intercept"),
        standardize=check_standardize(standardize),
    )
    request = Request(
        [chosen], engine=checks.check_option(engine, "engine", checks.ENGINES), tol=1e-4
    )
    data = data.with_entries("engine='exact'") if engine == "exact" else data
    costs = Costs(data)
    limit = CHEAP_FACTORIZATION / (40 if method == "cg" else 1)  # its few steps go a long way
    if engine == "exact" or (engine == "auto" and costs.exact_fits and costs.exact(0) <= limit):
        # Naming alpha 0 asks for its last digits, which only small data gives cheaply.
        alphas = np.zeros(1) if costs.exact(0) < _SMALL_SECONDS and not data.is_wide else None
        path = fit_fixed(data, replace(request, engine="exact", alphas=alphas), 0.0).path
    else:
        path = GrowingPath(data, request)
    path.feature_names, path.device = names, device
    path.target_shape = y.shape[1:]
    return path
