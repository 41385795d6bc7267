"""Dense references that share no code with the library, and seeded random instances."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.linalg

from ridgepath import theory


def power(matrix, exponent):
    """A power of a positive semidefinite matrix, on its range."""
    values, vectors = np.linalg.eigh(matrix)
    kept = values > 1e-11 * values[-1]
    return (vectors[:, kept] * values[kept] ** exponent) @ vectors[:, kept].T


@dataclass
class Instance:
    mu: np.ndarray
    beta: np.ndarray
    sigma: float
    X: np.ndarray
    y: np.ndarray
    lam: float

    def __post_init__(self):
        self.n, self.p = self.X.shape
        self.H = self.X.T @ self.X / self.n
        self.H_lam = self.H + self.lam * np.eye(self.p)
        self.z = self.X.T @ self.y / self.n
        self.problem = theory.Problem(self.mu, self.beta, self.sigma)

    @cached_property
    def design(self):
        return theory.factorise(self.problem, self.X)

    @cached_property
    def run(self):
        return theory.analyse_cg(self.problem, self.X, self.y, self.lam)

    def noise_free_ridge(self, penalty):
        return power(self.H + penalty * np.eye(self.p), -1) @ self.H @ self.beta

    def loss(self, b, target):
        return (b - target) @ self.H_lam @ (b - target)

    def criterion(self, b):
        return ((self.y - self.X @ b) ** 2).mean() / 2 + self.lam * b @ b / 2

    def smoother(self, method, time, step=None):
        """The matrix that takes ``y`` to the coefficients."""
        rhs, eye = self.X.T / self.n, np.eye(self.p)
        if method == "ridge":
            return np.linalg.solve(self.H_lam + eye / time, rhs)
        if method == "gf":
            system = np.block([[-self.H_lam, eye], [0 * eye, 0 * eye]])
            return scipy.linalg.expm(time * system)[: self.p, self.p :] @ rhs
        result = np.zeros_like(rhs)
        for _ in range(round(time / step)):
            result -= step * (self.H_lam @ result - rhs)
        return result

    def linear_risk(self, smoother, metric, target):
        error = smoother @ self.X @ self.beta - target
        return error @ metric @ error, self.sigma**2 * np.trace(smoother.T @ metric @ smoother)

    def cg(self, step, y=None):
        """The iterate and the residual polynomial, by minimising over a Krylov space."""
        z = self.z if y is None else self.X.T @ y / self.n
        whole, part = int(step), step % 1
        b, R = self._krylov(z, whole)
        if not part:
            return b, R
        after, later = self._krylov(z, whole + 1)
        return (1 - part) * b + part * after, (1 - part) * R + part * later

    def _krylov(self, z, degree):
        if not degree:
            return np.zeros(self.p), np.polynomial.Polynomial([1.0])
        Q = z[:, None] / np.linalg.norm(z)
        for _ in range(degree - 1):
            Q = np.linalg.qr(np.column_stack([Q, self.H_lam @ Q[:, -1]]))[0]
        projected = Q.T @ self.H_lam @ Q
        R = np.polynomial.Polynomial.fromroots(np.linalg.eigvalsh(projected))
        return Q @ np.linalg.solve(projected, Q.T @ z), R / R(0)


def instance(seed, lam=None, largest=7):
    """A small tall or wide problem, with its eigenvalues out of order."""
    rng = np.random.default_rng(seed)
    n, p = rng.integers(3, largest + 1, size=2)
    n += n == p
    mu, beta, sigma = rng.uniform(0.2, 3, p), rng.standard_normal(p), rng.uniform(0.2, 2)
    X = rng.standard_normal((n, p)) * np.sqrt(mu)
    y = X @ beta + sigma * rng.standard_normal(n)
    return Instance(mu, beta, sigma, X, y, seed % 2 * rng.uniform(0, 1) if lam is None else lam)


def assert_near(risk, bias, variance, errors=4):
    """A Monte Carlo result lies within some standard errors of the truth, and these are small."""
    assert np.all(np.abs(risk.bias - bias) <= errors * risk.bias_error + 1e-12)
    assert np.all(np.abs(risk.variance - variance) <= errors * risk.variance_error + 1e-12)
    assert np.all(risk.standard_error <= 0.1 * risk.total)


def assert_same_mean(first, second):
    """Two independent samples, along the first axis, agree within four standard errors."""
    first, second = np.asarray(first), np.asarray(second)
    error = np.sqrt(first.var(axis=0) / len(first) + second.var(axis=0) / len(second))
    assert np.all(np.abs(first.mean(axis=0) - second.mean(axis=0)) <= 4 * error + 1e-12)
    assert np.all(error <= 0.1 * np.abs(first.mean(axis=0)))
