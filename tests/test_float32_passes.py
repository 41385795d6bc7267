"""Lanczos's passes in float32 keep the promise of ``tol``, even where the best alpha is tiny."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from references import assert_close, problem, rms, uneven_weights
from scipy.fft import dct
from sklearn.linear_model import Ridge

from ridgepath import PathRegressor, filters
from ridgepath.bases.krylov import Sweep
from ridgepath.data.compiled import DenseKernels
from ridgepath.data.dataset import Dataset
from ridgepath.data.operators import ColumnOperator, RowOperator
from ridgepath.runtime import devices


@cache
def steep(n, p, decay, noise):
    """Eigenvalues ``j^-decay``, spread over all columns, and three targets."""
    rng = np.random.default_rng(0)
    scores = rng.standard_normal((n, p)) * rng.permutation(np.arange(1, p + 1) ** (-decay / 2))
    signal = scores @ rng.standard_normal((p, 3))
    Y = signal / signal.std(axis=0) + noise * rng.standard_normal((n, 3))
    return dct(scores, norm="ortho").astype(np.float32), Y


def assert_is_ridge(model, X, Y):
    X, coef = X.astype(float), np.asarray(model.coef_)
    change = (X - X.mean(axis=0)) @ (coef - Ridge(model.alpha_).fit(X, Y).coef_).T
    assert model.engine_ == "krylov"
    assert (rms(change, axis=0) <= model.tol * np.sqrt(-model.best_score_)).all()


@pytest.mark.parametrize(
    ("shape", "decay", "noise", "order"),
    [
        ((7000, 1100), 2, 0.1, "C"),
        ((2500, 3000), 2.5, 0.085, "F"),
        ((2500, 3000), 2.5, 0.085, "C"),
        ((2500, 3000), 2.5, 0.02, "F"),
    ],
)
def test_a_steep_spectrum_with_little_noise_is_solved_to_tol(shape, decay, noise, order):
    X, Y = steep(*shape, decay, noise)
    model = PathRegressor("ridge", cv=5, engine="krylov").fit(np.asarray(X, order=order), Y[:, 0])
    assert_is_ridge(model, X, Y[:, 0])


def test_so_is_each_of_several_targets():
    X, Y = steep(7000, 1100, 2, 0.1)
    Y = Y * [1, 1e3, 1e-3]
    model = PathRegressor("ridge", cv=5, engine="krylov", alpha_per_target=True)
    assert_is_ridge(model.fit(X, Y), X, Y)


def test_so_is_a_tensor_whose_library_sums_all_rows_in_float32(monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.setattr(devices, "is_in_host_memory", lambda array: False)
    X, Y = steep(7000, 1100, 2, 0.1)
    model = PathRegressor("ridge", cv=5, engine="krylov", tol=1e-3)
    assert_is_ridge(model.fit(torch.from_numpy(X), Y[:, 0]), X, Y[:, 0])


def test_the_kernel_s_rounding_does_not_grow_with_the_rows():
    M = np.random.default_rng(0).uniform(1, 2, (20_001, 40)).astype(np.float32)
    found = DenseKernels(M, np.float32).square(np.ones((2, 40)), None)
    assert_close(found, np.ones((2, 40)) @ M.T.astype(float) @ M, 1e-7)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(*[st.booleans()] * 5, st.integers(1, 8))
def test_the_defect_is_what_the_passes_got_wrong(dual, block, weighted, intercept, kept, steps):
    X, Y = problem(60, 45, targets=2)
    wrong = X + 1e-3 * np.random.default_rng(1).standard_normal(X.shape)
    weights = uneven_weights(60) if weighted else np.ones(60)
    data, seen = (Dataset(A, Y, weights, fit_intercept=intercept) for A in (X, wrong))
    kind = RowOperator if dual else ColumnOperator
    sweep = Sweep(kind(seen, [seen.whole], False), slice(0, 2), block, 1e9 * kept)
    sweep.operator.finish_in_float64 = lambda: kind(data, [data.whole], False)
    for _ in range(steps):
        sweep.advance([0], by_gram=False)
    (bases,) = sweep.bases([0])
    fits = [filters.GradientFlow().fit(b.spectrum, b.loadings, np.array([3.0]))[0] for b in bases]
    x = np.vstack(sweep.combine([(b, fit @ b.rotation.T) for b, fit in zip(bases, fits)])).T

    def residuals(A):
        B, y = (
            np.sqrt(weights)[:, None] * (M - intercept * np.average(M, 0, weights)) for M in (A, Y)
        )
        return y - B @ B.T @ x if dual else B.T @ (y - B @ x)

    assert_close(sweep.defects(bases, fits).T, residuals(X) - residuals(wrong), 1e-7)
