"""Generated problems: dense ones with chosen spectra, word counts and ratings."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.fft import dct

from benchmarks.datasets import Split


def correlated(
    n_samples,
    n_features,
    *,
    n_targets=None,
    n_test=2000,
    decay=1.2,
    snr=4.0,
    dtype=np.float64,
    clustered=False,
    seed=0,
):
    """Gaussian rows with eigenvalues ``j ** -decay``, correlated columns and non-zero means.

    The eigenvectors are a cosine basis with shuffled order and random signs, so every column has
    about the same variance and rescaling columns does not help. Coefficients are isotropic, which
    is the prior under which ridge is the best estimator. ``snr`` is the variance of the signal
    over that of the noise. ``clustered`` gathers the eigenvalues near every second power of ten.
    """
    rng = np.random.default_rng(seed)
    scales = np.arange(1, n_features + 1) ** (-decay / 2)
    if clustered:
        scales = 10 ** np.ceil(np.log10(scales)) * rng.uniform(0.95, 1, n_features)
    scales = rng.permutation(scales).astype(dtype)
    signs = rng.choice([-1, 1], n_features).astype(dtype)
    means = np.sqrt(np.mean(scales**2)) * rng.standard_normal(n_features, dtype)
    coef = rng.standard_normal((n_features, n_targets) if n_targets else n_features, dtype)
    coef /= np.sqrt(np.einsum("j,j...,j...->...", scales**2, coef, coef))  # signal variance 1

    def draw(n_rows):
        scores = rng.standard_normal((n_rows, n_features), dtype)
        scores *= scales
        y = scores @ coef
        noise = snr**-0.5 * rng.standard_normal(y.shape, dtype)
        y += 1 + noise
        X = dct(scores, norm="ortho", overwrite_x=True, workers=-1)
        X *= signs
        X += means
        return X, y, float(np.mean(noise**2))

    (X, y, _), (X_test, y_test, least_error) = draw(n_samples), draw(n_test)
    return Split(X, X_test, y, y_test, least_error=least_error)


def word_counts(n_samples, n_features, *, length=40, n_targets=None, n_test=5000, seed=0):
    """Documents of about ``length`` words, drawn by Zipf's law. Signal and noise are equal."""
    rng = np.random.default_rng(seed)
    lengths = 1 + rng.geometric(1 / length, n_samples + n_test)
    X = _count(_zipf(rng, n_features, lengths.sum(), 1.0), lengths, n_features)
    coef = rng.standard_normal((n_features, n_targets) if n_targets else n_features)
    coef[np.argsort(X.sum(axis=0))[-20:]] = 0  # the commonest words carry no meaning
    signal = X @ coef
    signal = (signal - signal.mean(axis=0)) / signal.std(axis=0)
    return _add_noise(rng, X, signal, n_samples)


def ratings(n_samples, n_users, n_items, *, n_test=20000, seed=0):
    """A user and an item in each row, one-hot, both of uneven popularity."""
    rng, n_rows = np.random.default_rng(seed), n_samples + n_test
    pairs = _zipf(rng, n_users, n_rows, 0.6), n_users + _zipf(rng, n_items, n_rows, 0.9)
    X = _count(np.column_stack(pairs).ravel(), np.full(n_rows, 2), n_users + n_items)
    return _add_noise(rng, X, 3.5 + X @ rng.normal(0, 0.45, X.shape[1]), n_samples)


def _zipf(rng, n_values, size, exponent):
    frequencies = rng.permutation(np.arange(1, n_values + 1) ** -exponent)
    return rng.permutation(
        np.repeat(np.arange(n_values), rng.multinomial(size, frequencies / frequencies.sum()))
    )


def _count(columns, lengths, n_features):
    starts = np.concatenate([[0], np.cumsum(lengths)])
    parts = np.ones(len(columns)), columns.astype(np.int32), starts.astype(np.int32)
    X = sparse.csr_array(parts, (len(lengths), n_features))
    X.sum_duplicates()
    return X


def _add_noise(rng, X, signal, n_samples):
    y = signal + rng.standard_normal(signal.shape)
    return Split(X[:n_samples], X[n_samples:], y[:n_samples], y[n_samples:])


@dataclass(frozen=True)
class PowerLaw:
    """Centred Gaussian rows with eigenvalues ``mu_j = j^-a``, and ``mu_j coef_j^2 = j^-b``."""

    a: float
    b: float
    noise_std: float
    n_samples: int = 500
    n_features: int = 1000

    @property
    def eigenvalues(self):
        return np.arange(1.0, self.n_features + 1) ** -self.a

    @property
    def coef(self):
        return np.arange(1.0, self.n_features + 1) ** ((self.a - self.b) / 2)

    def sample(self, seed):
        rng = np.random.default_rng(seed)
        X = rng.standard_normal((self.n_samples, self.n_features)) * np.sqrt(self.eigenvalues)
        return X, X @ self.coef + self.noise_std * rng.standard_normal(self.n_samples)

    def excess_risk(self, model):
        """The exact expected squared error on a new row, less the variance of the noise."""
        return float(self.eigenvalues @ (model.coef_ - self.coef) ** 2 + model.intercept_**2)
