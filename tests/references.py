"""Test problems, and slow, literal versions of the methods that share no code with the library."""

import tracemalloc

import numpy as np
import scipy.linalg
import scipy.sparse
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold
from sklearn.preprocessing import StandardScaler

METHODS = ["ridge", "gf", "gd", "cg"]
SHAPES = {"tall": (40, 7), "wide": (20, 45)}
FOLDS = KFold(4, shuffle=True, random_state=0)


def problem(n=40, p=7, targets=None, noise=1.0, seed=0):
    """Correlated columns with unequal scales and non-zero means, and targets with an intercept."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p)) + 0.5 * rng.standard_normal((n, 1))
    X = X * rng.uniform(0.5, 2, p) + rng.uniform(-2, 2, p)
    shape = () if targets is None else (targets,)
    signal = X @ rng.standard_normal((p, *shape)) * 2 / np.sqrt(p)
    return X, signal + 3 + noise * rng.standard_normal((n, *shape))


def with_spectrum(n, values, seed=0):
    """A centred matrix with ``X'X / n`` of the given eigenvalues, and its left singular vectors."""
    rng = np.random.default_rng(seed)
    U = rng.standard_normal((n, len(values)))
    U = np.linalg.qr(U - U.mean(axis=0))[0] * np.sqrt(n)
    V = np.linalg.qr(rng.standard_normal((len(values), len(values))))[0]
    return (U * np.sqrt(values)) @ V.T, U


def power_law(n, p, targets=None, noise=0.5, seed=0):
    """Column variances ``j^-1.2``, with each column mixed into the next, and non-zero means."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p)) * np.arange(1, p + 1) ** -0.6
    X[:, 1:] += 0.5 * X[:, :-1]
    shape = () if targets is None else (targets,)
    y = X @ rng.standard_normal((p, *shape)) + noise * rng.standard_normal((n, *shape))
    X += rng.uniform(-1, 1, p)
    return X, y + 3


def word_counts(n, p, per_row, targets=None, seed=0):
    """Sparse counts whose columns fall off in frequency, as words do."""
    rng = np.random.default_rng(seed)
    frequencies = 1 / np.arange(10, p + 10)
    rows = np.repeat(np.arange(n), per_row)
    columns = rng.choice(p, len(rows), p=frequencies / frequencies.sum())
    X = scipy.sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape=(n, p))
    shape = () if targets is None else (targets,)
    signal = X @ rng.standard_normal((p, *shape)) / np.sqrt(per_row)
    return X, signal + 10 + 0.5 * rng.standard_normal((n, *shape))


def uneven_weights(n, seed=1):
    return np.random.default_rng(seed).uniform(0.2, 3, n)


def rms(values, axis=None):
    return np.sqrt(np.mean(np.square(values, dtype=np.float64), axis=axis))


def assert_close(actual, expected, tolerance=1e-8):
    """The same shape, and no error beyond ``tolerance`` times the largest expected entry."""
    assert np.shape(actual) == np.shape(expected), (np.shape(actual), np.shape(expected))
    size = np.abs(expected).max(initial=0.0)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * size, equal_nan=False)


def peak_bytes(function):
    """The most memory that a call holds at once, beyond what was held before it."""
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


class Reference:
    """The four methods on one target, from their definitions."""

    def __init__(self, X, y, weights=None, *, penalty=0.0, fit_intercept=True, standardize=False):
        X, y = np.asarray(X, dtype=float), np.asarray(y, dtype=float)
        weights = np.ones(len(y)) if weights is None else weights
        self.weight = weights.sum()
        shares = weights / self.weight
        self.x_mean, self.y_mean = fit_intercept * shares @ X, fit_intercept * shares @ y
        self.scale = np.ones(X.shape[1])
        if standardize:
            self.scale = 1 / StandardScaler().fit(X, sample_weight=weights).scale_
        X, y = (X - self.x_mean) * self.scale, y - self.y_mean
        self.identity = np.eye(X.shape[1])
        self.H = (X.T * shares) @ X + penalty * self.identity
        self.z = (X.T * shares) @ y

    def ridge(self, time):
        return np.linalg.solve(self.H + self.identity / time, self.z)

    def gf(self, time):
        """``db/dt = z - H b`` is linear in ``(b, 1)``, so it needs no inverse of ``H``."""
        generator = np.zeros((len(self.z) + 1,) * 2)
        generator[:-1, :-1], generator[:-1, -1] = -self.H, self.z
        return scipy.linalg.expm(time * generator)[:-1, -1]

    def gd(self, time, step_size=None):
        step_size = step_size or 1 / np.linalg.eigvalsh(self.H)[-1]
        steps, part = divmod(time / step_size, 1)
        b = np.zeros_like(self.z)
        for _ in range(int(steps)):
            b = b - step_size * (self.H @ b - self.z)
        return b - part * step_size * (self.H @ b - self.z)

    def cg_iterates(self):
        """The clock and the iterates from step 0, with the residuals kept orthogonal."""
        q = d = self.z
        times, iterates, earlier, pi = [0.0], [np.zeros_like(q)], [], 1.0
        while q @ q > 1e-24 * (self.z @ self.z):
            squared = q @ q
            earlier.append(q / np.sqrt(squared))
            step = squared / (d @ self.H @ d)
            iterates.append(iterates[-1] + step * d)
            times.append(times[-1] + step * pi)
            q = q - step * self.H @ d
            q = q - (np.array(earlier) @ q) @ np.array(earlier)
            momentum = q @ q / squared
            d, pi = q + momentum * d, 1 + momentum * pi
        return np.array(times), np.array(iterates)

    def cg(self, time):
        times, iterates = self.cg_iterates()
        return np.array([np.interp(time, times, column) for column in iterates.T])

    def coef(self, method, alpha):
        return self.scale * getattr(self, method)(self.weight / alpha)

    def predict(self, X, method, alpha):
        return (X - self.x_mean) @ self.coef(method, alpha) + self.y_mean


def svd_ridge(X, y, alpha):
    """Ridge coefficients from the SVD of the centred float64 data, never forming ``X'X``."""
    X, y = np.asarray(X, dtype=float), np.asarray(y, dtype=float)
    U, d, Vt = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)
    return Vt.T @ (d / (d * d + alpha) * (U.T @ (y - y.mean())))


def refit_predictions(X, y, method, alphas, train, test, weights=None, **options):
    """Held-out predictions of shape (alphas, rows), from a fresh fit on the training rows."""
    fit = Reference(X[train], y[train], None if weights is None else weights[train], **options)
    return np.array([fit.predict(X[test], method, alpha) for alpha in alphas])


def neg_mse(y, predictions, sample_weight=None):
    return -np.average((y - predictions) ** 2, weights=sample_weight)


def correlation(y, predictions, sample_weight=None):
    covariance = np.cov(y, predictions, aweights=sample_weight)
    return covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1])


def fold_scores(X, y, method, alphas, splits, weights=None, metric=neg_mse, **options):
    """Each fold's weighted score, of shape (folds, alphas)."""
    scores = []
    for train, test in splits:
        found = refit_predictions(X, y, method, alphas, train, test, weights, **options)
        held_out = None if weights is None else weights[test]
        scores.append([metric(y[test], row, sample_weight=held_out) for row in found])
    return np.array(scores)


def fold_curve(*arguments, **options):
    return fold_scores(*arguments, **options).mean(axis=0)


def pooled_curve(X, y, method, alphas, splits, weights, scoring, **options):
    """R² of all held-out rows, or their correlation about each split's training mean."""
    weights, splits = np.ones(len(y)) if weights is None else weights, list(splits)
    found = np.hstack(
        [refit_predictions(X, y, method, alphas, *s, weights, **options) for s in splits]
    )
    rows = np.concatenate([test for _, test in splits])
    if scoring == "r2":
        return np.array([r2_score(y[rows], row, sample_weight=weights[rows]) for row in found])
    means = [np.average(y[train], weights=weights[train]) for train, _ in splits]
    means = np.repeat(means, [len(test) for _, test in splits]) * options.get("fit_intercept", True)
    scores = np.array([correlation(y[rows] - means, row - means, weights[rows]) for row in found])
    variances = np.diag(np.cov(y[rows] - means, found - means, aweights=weights[rows]))
    return np.where((scores < 0) & (variances[1:] < 0.02**2 * variances[0]), 0.0, scores)


def loo_predictions(X, y, method, alphas, weights=None, **options):
    """Each row's prediction by a fit without it, of shape (alphas, rows)."""
    rows = np.arange(len(y))
    return np.hstack(
        [
            refit_predictions(X, y, method, alphas, rows != i, rows == i, weights, **options)
            for i in rows
        ]
    )


def loo_curve(X, y, method, alphas, weights=None, metric=neg_mse, **options):
    found = loo_predictions(X, y, method, alphas, weights, **options)
    return np.array([metric(y, row, sample_weight=weights) for row in found])
