"""Bounds on memory, and the refusal of work that cannot fit."""

import numpy as np
import psutil
import pytest
import scipy.sparse
from references import peak_bytes, power_law, word_counts

from ridgepath import PathRegressor, RidgeClassifierCV, RidgeCV, TooLargeError
from ridgepath.runtime import memory

MB = 2**20


@pytest.fixture(scope="module")
def huge():
    """200000 x 200000 with a million entries. A dense square would take 320 GB."""
    rng, n = np.random.default_rng(0), 200_000
    indices = rng.integers(n, size=5 * n, dtype=np.int32)
    X = scipy.sparse.csr_array((np.ones(5 * n), indices, np.arange(0, 5 * n + 1, 5)), shape=(n, n))
    X.sum_duplicates()
    return X, X @ rng.standard_normal(n) + 10 + 3 * rng.standard_normal(n)


def test_a_huge_sparse_matrix_takes_memory_in_proportion_to_its_entries(huge):
    X, y = huge
    PathRegressor(engine="krylov").fit(*word_counts(3000, 4000, 15))  # compiles the kernels
    model = PathRegressor("ridge")
    assert peak_bytes(lambda: model.fit(X, y).predict(X)) < 600 * X.nnz
    gradient = X.T @ (y - model.predict(X)) - model.alpha_ * model.coef_
    assert np.linalg.norm(gradient) < 1e-2 * np.linalg.norm(X.T @ (y - y.mean()))


@pytest.mark.parametrize(
    ("model", "advice"),
    [
        (PathRegressor(cv="loo"), "cv=5"),
        (PathRegressor(engine="exact"), "krylov"),
        (RidgeCV(), "cv=5"),
        (RidgeClassifierCV(), "cv=5"),
    ],
    ids=str,
)
def test_a_factorisation_that_cannot_fit_is_refused_with_advice(model, advice, huge):
    def attempt():
        with pytest.raises(TooLargeError, match=f"200000 x 200000.*GiB.*{advice}"):
            model.fit(X, y > 10)

    X, y = huge
    assert peak_bytes(attempt) < 100 * MB


def test_leave_one_out_by_hours_of_refits_is_refused():
    with pytest.raises(ValueError, match="cv=5"):
        PathRegressor("cg", cv="loo").fit(*word_counts(20_000, 2000, 3))


@pytest.fixture(scope="module")
def large():
    return power_law(8000, 2000, noise=3)


@pytest.mark.parametrize(
    "view", [lambda X: X, lambda X: X.T, lambda X: X[:, 1:]], ids=["tall", "wide", "strided"]
)
def test_lanczos_takes_at_most_a_quarter_of_a_large_dense_matrix(view, large):
    X = view(large[0])
    y = large[1][: len(X)]
    PathRegressor(engine="krylov").fit(X[:1100, :1100].copy(order="K"), y[:1100])  # compiles
    model, gram_bytes = PathRegressor(engine="krylov"), 4 * min(X.shape) ** 2
    # Ruling out a lower minimum may take a float32 Gram matrix, and one for each of five folds.
    assert peak_bytes(lambda: model.fit(X, y).predict(X)) <= X.nbytes / 4 + 6 * gram_bytes
    model.set_params(alphas=model.alpha_ * np.logspace(3, -0.5, 20))
    assert peak_bytes(lambda: model.fit(X, y).predict(X)) <= X.nbytes / 4


@pytest.mark.parametrize("dtype", [np.float32, np.int8])
@pytest.mark.parametrize(
    "model", [PathRegressor(standardize=True), RidgeCV(), RidgeCV(cv=3)], ids=str
)
def test_a_tall_matrix_is_never_copied_or_upcast(model, dtype):
    X = np.random.default_rng(0).integers(-9, 9, (100_000, 150), np.int8).astype(dtype)
    y = X[:, :20].sum(axis=1, dtype=float) + np.sin(np.arange(len(X)))
    model.fit(X[:40_000], y[:40_000])  # compiles the kernels
    assert peak_bytes(lambda: model.fit(X, y).predict(X)) < 0.75 * 4 * X.size


@pytest.mark.parametrize("model", [PathRegressor("ridge", cv=3), RidgeCV()], ids=str)
def test_100000_targets_take_about_three_times_their_own_size(model):
    rng = np.random.default_rng(0)
    X, Y = rng.random((300, 12), np.float32), rng.random((300, 100_000), np.float32)
    model.set_params(alpha_per_target=True)
    assert Y.nbytes + peak_bytes(lambda: model.fit(X, Y)) <= 3.3 * Y.nbytes


def test_leaving_out_each_of_many_groups_keeps_no_index_for_each():
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((6000, 3)), rng.standard_normal(6000)
    model = PathRegressor("ridge", alphas=[1.0], cv="loo")
    peak = peak_bytes(lambda: model.fit(X, y, groups=np.arange(6000) // 10))
    assert peak < 600 * 6000 * 8 / 4


@pytest.mark.parametrize(
    ("membership", "files", "environment", "expected_megabytes"),
    [
        ("0::/", {"memory.max": 300}, {}, 300),
        ("0::/job/step/task", {"job/memory.max": 200, "job/step/memory.max": 900}, {}, 200),
        ("5:cpu:/x\n4:memory:/docker/id\n0::/", {"memory/memory.limit_in_bytes": 100}, {}, 100),
        ("4:memory:/slurm/job/step", {"memory/slurm/job/memory.limit_in_bytes": 50}, {}, 50),
        ("0::/job", {"other/memory.max": 10}, {"SLURM_MEM_PER_NODE": "400"}, 400),
        ("", {}, {"SLURM_MEM_PER_CPU": "150", "SLURM_CPUS_ON_NODE": "4"}, 600),
        ("0::/job", {"job/memory.max": "max"}, {"SLURM_MEM_PER_NODE": "0"}, None),
    ],
)
def test_cgroup_and_slurm_limits_are_read(
    membership, files, environment, expected_megabytes, tmp_path, monkeypatch
):
    (tmp_path / "membership").write_text(membership)
    for name, limit in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{limit if limit == 'max' else limit * 2**20}\n")
    monkeypatch.setattr(memory, "_CGROUP_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(memory, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(memory.os, "environ", environment)
    physical = psutil.virtual_memory().total
    assert memory.installed.__wrapped__() == (
        expected_megabytes * 2**20 if expected_megabytes else physical
    )
