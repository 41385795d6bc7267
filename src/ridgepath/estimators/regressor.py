"""``PathRegressor``."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from ridgepath.data.dataset import Dataset
from ridgepath.estimators import checks
from ridgepath.estimators.linear import LinearRegressor
from ridgepath.estimators.routing import FitInputs
from ridgepath.estimators.streaming import StreamingModel
from ridgepath.filters import FILTERS, LinearFilter
from ridgepath.runtime.arrays import Array
from ridgepath.selection.cp import minimise_cp
from ridgepath.selection.discrepancy import stop_at_noise
from ridgepath.selection.request import Outcome, Request


class PathRegressor(LinearRegressor, StreamingModel):
    """Linear regression that chooses between a penalty and early stopping, and how much of either.

    Ridge minimises ``sum(w * (y - X coef - intercept)^2) + alpha |coef|^2``. The other methods run
    from zero on the unpenalised criterion, and stop at the time ``sum(w) / alpha``.

    Parameters
    ----------
    method : {"auto", "ridge", "gf", "gd", "cg"} or list, default="auto"
        Ridge, gradient flow, gradient descent or conjugate gradients. "auto" takes ridge unless
        gradient flow beats it by one paired standard error, or by less where the signal is plainly
        smooth. A list takes its best scorer.
    alphas : array-like, float or None, default=None
        The alphas to compare. None takes the range from the data. One number is a fixed fit with
        no validation, by ridge if the method is "auto".
    penalty : float, default=0.0
        Adds ``penalty * sum(w) * |coef|^2`` to the criterion of every method.
    cv : None, "loo", int, splitter, list of splits or array of fold labels, default=None
        None is leave-one-out where that is cheap, else five seeded shuffled folds; either holds out
        the copies of a row together. Given groups, None, "loo" and a number all hold out whole
        groups, and splits that ignore and divide a group are an error.
    scoring : str, callable or None, default=None
        Any scikit-learn scorer, or "correlation". None is minus the mean squared error. "r2" and
        "correlation" are computed on all held-out rows together, and are 0 for a constant target.
    stop : {"cv", "discrepancy", "cp"}, default="cv"
        What decides how far to go: cross-validation, or with no rows held out, the point where the
        residuals' root mean square falls to ``noise_std`` (where "auto" is conjugate gradients),
        or Mallows' Cp (for ridge, "gf" and "gd"; "auto" takes the better of the first two).
    noise_std : float, array-like of shape (targets,) or None, default=None
        The noise's standard deviation on a row of weight 1. "cp" can estimate it from least
        squares, if there are more rows than features.
    alpha_per_target : bool, default=False
        Choose an alpha, and a method, for each target.
    fit_intercept : bool, default=True
    standardize : bool or boolean array of shape (features,), default=False
        Treat each column, or each marked one, as divided by its standard deviation. Each split uses
        the deviations of its training rows. ``coef_`` stays in the units of ``X``.
    engine : {"auto", "exact", "krylov"}, default="auto"
        A factorisation or Lanczos. For the same splits they give the same model, to ``tol``.
    tol : float, default=3e-3
        Lanczos stops when the model's fitted values are within ``tol`` held-out root mean squared
        errors of the exact engine's; in a fixed fit, within ``tol**2`` of their own size.
    max_iter : int or None, default=None
        A limit on Lanczos steps, with a ``ConvergenceWarning`` if it ends the run.
    store_predictions : bool, default=False
        Keep ``cv_predictions_``.
    verbose : bool or "auto", default="auto"
        Show a progress bar. "auto" shows one after three seconds, in a terminal or a notebook.

    Attributes
    ----------
    coef_ : ndarray of shape (features,) or (targets, features)
    intercept_ : float or ndarray of shape (targets,)
    method_ : str, or ndarray with ``alpha_per_target``
    alpha_ : float, or ndarray with ``alpha_per_target``
    best_score_ : float, or ndarray with ``alpha_per_target``
        The validation score of the chosen model. Under "cp", minus the estimated
        error. None after a fixed fit, or the discrepancy principle.
    cv_scores_ : ndarray of shape (splits,) or (splits, targets), or None
        The chosen model's score on each split. None under leave-one-out.
    cv_predictions_ : ndarray of shape (rows,) or (rows, targets), or None
        With ``store_predictions``, the chosen model's held-out predictions: their mean for a row
        that several splits hold out, and NaN for a row that none does. Under the default
        leave-one-out, a target with no signal is predicted about its mean over all rows, since the
        training means alone would give a correlation of -1.
    cv_curves_ : dict of str to Curve
        Each method's ``alphas`` and ``scores``.
    path_ : Path or None
        The chosen method's path on all rows. None if Lanczos ran on so many targets that it
        would outgrow both ``X`` and 512 MB.
    engine_ : {"exact", "krylov"}
        The engine that produced the model.
    n_iter_ : int
        Lanczos steps, or 1 for the exact engine.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> model = PathRegressor().fit(*load_diabetes(return_X_y=True))
    >>> model.method_, round(model.best_score_, -1)
    ('ridge', -3000.0)
    """

    def __init__(
        self,
        method: Any = "auto",
        *,
        alphas: Any = None,
        penalty: float = 0.0,
        cv: Any = None,
        scoring: Any = None,
        stop: str = "cv",
        noise_std: Any = None,
        alpha_per_target: bool = False,
        fit_intercept: bool = True,
        standardize: Any = False,
        engine: str = "auto",
        tol: float = 3e-3,
        max_iter: int | None = None,
        store_predictions: bool = False,
        verbose: bool | str = "auto",
    ) -> None:
        super().__init__(
            method,
            alphas=alphas,
            penalty=penalty,
            cv=cv,
            scoring=scoring,
            alpha_per_target=alpha_per_target,
            fit_intercept=fit_intercept,
            standardize=standardize,
            engine=engine,
            tol=tol,
            max_iter=max_iter,
            store_predictions=store_predictions,
            verbose=verbose,
        )
        self.stop = stop
        self.noise_std = noise_std

    def _stopping_rule(self) -> str:
        if checks.check_option(self.stop, "stop", ("cv", "discrepancy", "cp")) == "cv":
            if self.noise_std is not None:
                raise ValueError("noise_std is for stop='discrepancy' or 'cp'; stop is 'cv'.")
            return self.stop
        unused = {"cv": self.cv, "scoring": self.scoring}
        if self.stop == "discrepancy" or self._is_fixed:
            unused["alphas"] = self.alphas
        for name, value in unused.items():
            if value is not None:
                raise ValueError(
                    f"stop={self.stop!r} has no use for {name}={value!r}; leave it out."
                )
        return self.stop

    def _solve(
        self,
        data: Dataset,
        request: Request,
        y: Array,
        groups: Array | None,
        labels: Array | None,
        inputs: FitInputs,
    ) -> Outcome:
        if self._stopping_rule() == "cv":
            return super()._solve(data, request, y, groups, labels, inputs)
        noise = (
            None if self.noise_std is None else checks.check_noise(self.noise_std, data.n_targets)
        )
        data.work_dtype = np.dtype(np.float64)  # both rules take small differences of large sums
        if self.stop == "cp":
            if not all(isinstance(method, LinearFilter) for method in request.filters):
                raise ValueError(
                    "Cp is unbiased only for methods that are linear in y, which 'cg' is not. "
                    "Use stop='discrepancy' with it."
                )
            return minimise_cp(data, request, noise)
        if noise is None:
            raise ValueError("stop='discrepancy' needs noise_std, the noise's standard deviation.")
        if request.cautious:
            request = replace(request, filters=[FILTERS["cg"](request.smallest_penalty)])
        if len(request.filters) > 1:
            raise ValueError(
                f"stop='discrepancy' cannot choose among {self.method}; name one method."
            )
        return stop_at_noise(data, request, noise)

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, **params: Any
    ) -> Self:
        """Tune and fit on an array, sparse matrix, data frame or ``LinearOperator``.

        Arrays may be on disk (memmap, Zarr, HDF5), on a Dask cluster or on a GPU. With metadata
        routing, ``params`` go to the scorer and the splitter that request them.
        """
        given = X, y
        with self._fitting(X):
            X = checks.check_features(self, X, reset=True)
            if groups is None and not params and self._takes_one_pass(X, y):
                self._fit_in_one_pass(X, y, sample_weight)
            else:
                y = checks.check_targets(y, X.shape[0])
                weights = checks.check_weights(sample_weight, len(y))
                self._search(X, y, weights, self._route_inputs(*given, weights, groups, params))
        return self
