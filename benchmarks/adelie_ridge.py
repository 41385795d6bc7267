"""Ridge by adelie's coordinate descent, as an estimator. It runs in adelie's environment.

``cv_grpnet`` takes its penalties from the lasso path and solves all of them, the smallest very
slowly. These folds call ``grpnet`` on the peers' grid and stop once the held-out error levels off.
The blocks of columns are the fastest found, and the tolerances are looser than adelie's own.
"""

import adelie
import numpy as np
from scipy import sparse
from sklearn.model_selection import KFold
from threadpoolctl import threadpool_info

LEVEL = 1e-3  # a shrinking gain below this share of the error ends a fold's path
BLOCK = 64  # dense columns that are solved together


class AdeliePath:
    """The fits at all of ``alphas``, on a Fortran or CSC matrix. ``strictness`` divides tol."""

    def __init__(self, alphas, strictness=1):
        self.alphas, self.strictness = np.sort(alphas)[::-1], strictness
        self.n_threads = min(pool["num_threads"] for pool in threadpool_info())

    def fit(self, X, y):
        state = self._solve(X, y, np.ones_like(y), self.alphas)
        self.coef_, self.intercept_ = state.betas.toarray().T, state.intercepts
        return self

    def predict(self, X):
        return (X @ self.coef_ + self.intercept_).T

    def _solve(self, X, y, weights, alphas, **options):
        if sparse.issparse(X):
            wrap, block, tol = adelie.matrix.sparse, 1, 1e-5
        else:
            wrap, block, tol = adelie.matrix.dense, BLOCK, 1e-6
        starts = np.arange(0, X.shape[1], block)
        return adelie.grpnet(
            wrap(X, n_threads=self.n_threads),
            adelie.glm.gaussian(y, weights=weights / weights.sum()),
            alpha=0,
            groups=starts,
            penalty=np.ones(len(starts), y.dtype),
            lmda_path=alphas / weights.sum(),
            tol=tol / self.strictness,
            early_exit=False,
            n_threads=self.n_threads,
            progress_bar=False,
            **options,
        )


class AdelieCV(AdeliePath):
    """The best of ``alphas`` over ``cv``, a number of shuffled folds or a list of splits."""

    def __init__(self, alphas, strictness=1, cv=5):
        super().__init__(alphas, strictness)
        self.cv = cv

    def fit(self, X, y, sample_weight=None):
        weights = np.ones_like(y) if sample_weight is None else sample_weight.astype(y.dtype)
        splits = self.cv
        if isinstance(splits, int):
            splits = KFold(splits, shuffle=True, random_state=0).split(y)
        curves = [self._held_out_errors(X, y, weights, test) for _, test in splits]
        best = np.argmin(np.sum(curves, axis=0))
        state = self._solve(X, y, weights, self.alphas[: best + 1])
        self.alpha_ = self.alphas[best]
        self.coef_, self.intercept_ = state.betas[-1].toarray()[0], state.intercepts[-1]
        return self

    def _held_out_errors(self, X, y, weights, test):
        training, errors = weights.copy(), []
        training[test] = 0

        def is_past_best(state):
            # The solver keeps the residuals of all rows, less the intercept.
            residuals = state.resid - np.average(state.resid, weights=training)
            errors.append(np.average(residuals[test] ** 2, weights=weights[test]))
            gains = -np.diff(errors)
            return len(gains) > 1 and bool(gains[-1] < min(gains[-2], LEVEL * errors[-1]))

        self._solve(X, y, training, self.alphas, exit_cond=is_past_best)
        return np.pad(errors, (0, len(self.alphas) - len(errors)), "edge")
