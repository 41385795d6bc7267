"""Data on disk, in Dask and on a device gives the model that the same data gives in memory."""

from contextlib import nullcontext

import array_api_strict
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from references import assert_close, peak_bytes, power_law, problem, uneven_weights, word_counts
from sklearn import linear_model
from sklearn.model_selection import KFold, ShuffleSplit, TimeSeriesSplit

from ridgepath import (
    PathClassifier,
    PathRegressor,
    RidgeClassifierCV,
    RidgeCV,
    StochasticRegressor,
    regularization_path,
)
from ridgepath.data import disk, on_device
from ridgepath.data.convert import gathered
from ridgepath.runtime import devices, memory

DEVICES = ["strict", "torch", "cuda", "cupy"]
PLACES = ["memmap", "zarr", "zarr columns", "hdf5", "dask", "dask tiles", "dask columns"]
PLACES += [*DEVICES, "jax"]


def uneven(length, count, seed=0):
    cuts = np.sort(np.random.default_rng(seed).integers(0, length + 1, count - 1))
    return tuple(np.diff([0, *cuts, length]).tolist())


def move(array, place, folder):
    file = folder / f"array{len(list(folder.iterdir()))}"
    rest = array.shape[1:]
    if place == "memmap":
        mapped = np.lib.format.open_memmap(file, "w+", array.dtype, array.shape)
        mapped[:] = array
        return np.load(file, mmap_mode="r")
    if place.startswith("zarr"):
        by_columns = place != "zarr" and rest
        chunks = (len(array), 1 + rest[0] // 3) if by_columns else (1 + len(array) // 4, *rest)
        return pytest.importorskip("zarr").create_array({}, data=array, chunks=chunks)
    if place == "hdf5":
        return pytest.importorskip("h5py").File(file, "w").create_dataset("X", data=array)
    if place.startswith("dask"):
        rows = (
            (len(array),) if place == "dask columns" and rest else uneven(len(array), 5, array.ndim)
        )
        columns = [uneven(size, 1 if place == "dask" else 3) for size in rest]
        return pytest.importorskip("dask.array").from_array(array, chunks=(rows, *columns))
    if place == "strict":  # this device refuses any silent conversion to NumPy
        return array_api_strict.asarray(array, device=array_api_strict.Device("device1"))
    if place == "jax":
        return pytest.importorskip("jax.numpy").asarray(array)
    if place == "cupy":
        return pytest.importorskip("cupy").asarray(array)
    torch = pytest.importorskip("torch")
    if place == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no CUDA device")
    return torch.asarray(array, device="cuda" if place == "cuda" else "cpu")


@pytest.fixture
def small_strips(monkeypatch):
    """Treats small arrays as large ones are treated, and tensors on the CPU as those on a GPU."""
    monkeypatch.setattr(disk, "_STRIP_ENTRIES", (200, 2**20))
    monkeypatch.setattr(on_device, "_PIECE_BYTES", (1, 2**20))
    monkeypatch.setattr(devices, "is_in_host_memory", lambda array: False)
    monkeypatch.setattr("ridgepath.data.convert._is_cached", lambda X: False)


@pytest.fixture(params=PLACES)
def put(request, tmp_path, small_strips):
    def put(array):
        return move(array, request.param, tmp_path)

    put.place = request.param
    put(np.zeros(1))
    with pytest.importorskip("jax").enable_x64(True) if put.place == "jax" else nullcontext():
        yield put


def here(values):
    return np.asarray(gathered(values, "values"))


def assert_same_model(model, expected, tolerance=1e-7):
    assert_allclose(model.alpha_, expected.alpha_, rtol=1e-5)
    assert_close(here(model.coef_), expected.coef_, tolerance)
    assert_close(here(model.intercept_), expected.intercept_, 10 * tolerance)
    if expected.best_score_ is not None:
        assert_allclose(model.best_score_, expected.best_score_, rtol=10 * tolerance)


SETTINGS = {
    "default": {},
    "folds": {"cv": 4, "standardize": True, "store_predictions": True},
    "series": {"cv": TimeSeriesSplit(3), "fit_intercept": False, "scoring": "r2"},
    "scorer": {"cv": 3, "scoring": "neg_mean_absolute_error", "alphas": [0.1, 10, 1000]},
    "fixed": {"method": "gd", "alphas": 30.0, "penalty": 0.01},
}


@pytest.mark.parametrize("name", SETTINGS)
@pytest.mark.parametrize("shape", [(300, 6), (30, 70)], ids=["tall", "wide"])
def test_a_regressor_gives_the_answer_it_gives_in_memory(put, shape, name, engine):
    X, y = problem(*shape, targets=2)
    weights = uneven_weights(len(y)) * (np.arange(len(y)) % 7 > 0) if name != "default" else None
    if engine == "krylov" and put.place not in ("zarr", "dask", "strict", "torch", "cuda", "cupy"):
        X, y = X[:, :40], y[:, 0]
    model = PathRegressor(engine=engine, tol=1e-6, **SETTINGS[name])
    expected = PathRegressor(**model.get_params()).fit(X, y, weights)
    model.fit(put(X), put(y), None if weights is None else put(weights))
    assert_same_model(model, expected, 1e-6)
    assert_close(here(model.predict(put(X))), expected.predict(X), 1e-6)
    if name == "folds":
        assert_allclose(model.cv_predictions_, expected.cv_predictions_, atol=1e-5)
        assert_allclose(model.cv_scores_, expected.cv_scores_, rtol=1e-5)


@pytest.mark.parametrize("shape", [(300, 6), (30, 70)], ids=["tall", "wide"])
def test_the_drop_in_classes_match_scikit_learn(put, shape):
    X, y = problem(*shape)
    weights, alphas = uneven_weights(len(y)), [0.1, 3, 100]
    model = RidgeCV(alphas, store_cv_results=True).fit(put(X), put(y), put(weights))
    expected = linear_model.RidgeCV(alphas, store_cv_results=True).fit(X, y, weights)
    assert_same_model(model, expected)
    assert_close(model.cv_results_, expected.cv_results_, 1e-7)
    assert model.score(put(X), put(y)) == pytest.approx(expected.score(X, y))
    labels = (y > 3).astype(int)
    predicted = RidgeClassifierCV(alphas).fit(put(X), put(labels)).predict(put(X))
    assert_array_equal(
        here(predicted), linear_model.RidgeClassifierCV(alphas).fit(X, labels).predict(X)
    )


@pytest.mark.parametrize("cv", [None, 4])
def test_a_classifier_gives_the_same_labels_and_probabilities(put, cv):
    X, y = problem(400, 5)
    labels = np.array(["low", "mid", "high"])[np.digitize(y, np.quantile(y, [0.2, 0.7]))]
    model, expected = (
        PathClassifier(cv=cv).fit(put(X), labels),
        PathClassifier(cv=cv).fit(X, labels),
    )
    assert_same_model(model, expected)
    assert_array_equal(here(model.predict(put(X))), expected.predict(X))
    assert_allclose(here(model.predict_proba(put(X))), expected.predict_proba(X), atol=1e-7)


@pytest.mark.parametrize("cv", ["loo", 3])
@pytest.mark.parametrize("shape", [(250, 20), (40, 60)], ids=["tall", "wide"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_many_targets_each_get_their_own_alpha(put, shape, cv, dtype):
    X, Y = (a.astype(dtype) for a in problem(*shape, targets=120, noise=np.linspace(0.1, 3, 120)))
    model = PathRegressor(cv=cv, alpha_per_target=True).fit(put(X), put(Y))
    expected = PathRegressor(cv=cv, alpha_per_target=True).fit(X, Y)
    assert_allclose(
        model.best_score_, expected.best_score_, rtol=1e-8 if dtype is np.float64 else 5e-3
    )
    assert here(model.coef_).dtype == dtype
    if dtype is np.float64:
        assert_close(here(model.coef_), expected.coef_, 1e-6)
    else:  # rounding decides between neighbouring alphas that score alike
        same = np.isclose(model.alpha_, expected.alpha_, rtol=1e-4)
        assert same.mean() > 0.8
        assert_close(here(model.coef_)[same], expected.coef_[same], 1e-3)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, bool, np.float32])
def test_narrow_types_give_the_fit_of_their_values(put, dtype, engine):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 2 if dtype is bool else 127, (50, 90)).astype(dtype)
    y = X @ rng.standard_normal(90)
    model = PathRegressor("ridge", alphas=5.0, engine=engine, tol=1e-4).fit(put(X), y)
    expected = linear_model.Ridge(5.0).fit(X.astype(float), y)
    assert_close(here(model.coef_), expected.coef_, 1e-5)
    assert_close(here(model.predict(put(X))), expected.predict(X.astype(float)), 1e-5)


@pytest.mark.parametrize("cv", [None, 3])
def test_nearly_equal_columns_offsets_and_repeats_survive(put, cv):
    rng = np.random.default_rng(0)
    a, b, c = rng.standard_normal((3, 600))
    X = np.column_stack([a, a + 1e-8 * b, 1.7e9 + np.arange(600.0), np.full(600, 0.1), c, c])
    y = b + c + 1e-3 * np.arange(600) + 1e-3 * rng.standard_normal(600)
    model = PathRegressor("ridge", cv=cv).fit(put(X), y)
    assert model.best_score_ > -2e-6
    assert np.std(here(model.predict(put(X))) - y) < 1.1e-3
    assert here(model.coef_)[3] == 0


def test_paths_stopping_rules_and_sgd_take_it_too(put):
    X, y = problem(200, 8)
    path, expected = regularization_path(put(X), put(y), "cg"), regularization_path(X, y, "cg")
    assert_close(here(path.coef([0.1, 3])), expected.coef([0.1, 3]), 1e-8)
    assert_close(here(path.predict(put(X), 2.0)), expected.predict(X, 2.0), 1e-8)
    for model in (
        PathRegressor(stop="cp"),
        PathRegressor(stop="discrepancy", noise_std=1.2),
        StochasticRegressor(random_state=0),
    ):
        coef = model.fit(X, y).coef_
        assert_close(here(model.fit(put(X), put(y)).coef_), coef, 1e-7)


@pytest.mark.parametrize("shape", [(300, 6), (30, 70)], ids=["tall", "wide"])
@pytest.mark.parametrize("cv", [None, 3])
def test_a_late_nan_is_located_and_the_earlier_model_stays(put, shape, cv):
    X, y = problem(*shape)
    model = PathRegressor(cv=cv).fit(X, y)
    before, bad, row = model.predict(X), X.copy(), len(X) - 2
    bad[row, 4] = np.nan
    with pytest.raises(ValueError, match=f"X contains NaN at row {row}, column 4"):
        model.fit(put(bad), put(y))
    with pytest.raises(ValueError, match=f"X contains NaN at row {row}, column 4"):
        here(model.predict(put(bad)))
    with pytest.raises(ValueError, match=f"y contains NaN at row {row}"):
        model.fit(put(X), put(bad[:, 4].copy()))
    with pytest.raises(ValueError, match=f"not negative, but is -1.0 at row {row}"):
        model.fit(put(X), put(y), put(1.0 - 2 * (np.arange(len(y)) == row)))
    with pytest.raises(ValueError, match="inconsistent numbers of samples"):
        model.fit(put(X), put(y[:-1]))
    with pytest.raises(ValueError, match="2D array"):
        model.fit(put(y), y)
    assert_array_equal(model.predict(X), before)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.integers(0, 1000),
    st.sampled_from([(150, 3), (40, 12), (15, 30)]),
    st.sampled_from([KFold(3), ShuffleSplit(2, test_size=0.4, random_state=0), "loo", 2]),
    st.booleans(),
    st.booleans(),
)
def test_how_the_rows_are_cut_does_not_matter(seed, shape, cv, sparse, standardize):
    da = pytest.importorskip("dask.array")
    X, y = problem(*shape, seed=seed)
    X[:, 1:] *= np.random.default_rng(seed).random((len(X), shape[1] - 1)) < 0.6
    weights = uneven_weights(len(y), seed) * (np.arange(len(y)) >= seed % 5)
    lazy = da.from_array(X, chunks=(uneven(len(X), 1 + seed % 6, seed), -1))
    lazy = lazy.map_blocks(scipy.sparse.csr_matrix) if sparse else lazy
    model = PathRegressor(cv=cv, standardize=standardize, engine="exact")
    expected = PathRegressor(**model.get_params()).fit(X, y, weights)
    assert_close(model.fit(lazy, y, weights).predict(X), expected.predict(X), 1e-7)


class Watched:
    """An array on disk that counts what is read from it."""

    def __init__(self, array, chunks=None):
        self.array, self.shape, self.dtype, self.chunks = array, array.shape, array.dtype, chunks
        self.reads = []

    def __getitem__(self, key):
        part = self.array[key]
        self.reads.append(part.size / self.array.size)
        return part


@pytest.mark.parametrize(
    "options", [{}, {"cv": 10, "standardize": True}, {"cv": TimeSeriesSplit(4)}, {"alphas": 0.0}]
)
def test_tall_data_is_tuned_in_one_pass_over_blocks(options):
    X, y = power_law(60_000, 30)
    X[:, -3:] = np.eye(3)[np.arange(len(X)) % 3]  # these sum to the intercept
    watched = Watched(X)
    model = PathRegressor(**options).fit(watched, y)
    assert sum(watched.reads) == pytest.approx(1) and max(watched.reads) < 0.1
    assert_same_model(model, PathRegressor(**options).fit(X, y))


def test_memory_does_not_grow_with_the_rows_of_tall_data(tmp_path):
    zarr = pytest.importorskip("zarr")

    def peak(n):
        X = zarr.create_array(tmp_path / f"X{n}", shape=(n, 4), chunks=(2**17, 4), dtype="i1")
        y = zarr.create_array(tmp_path / f"y{n}", shape=(n,), chunks=(2**17,), dtype="i1")
        X[:], y[:] = 1, 1
        X[:50], y[:50] = np.arange(200).reshape(50, 4) % 7, np.arange(50)
        return peak_bytes(lambda: PathRegressor().fit(X, y))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(disk, "_STRIP_ENTRIES", (2**17, 2**19))
        assert peak(2**23) < 1.5 * peak(2**20) < 80 * memory.MB


def test_wide_data_takes_a_pass_for_each_step_or_one_for_its_gram_matrix():
    rng = np.random.default_rng(0)
    X = rng.binomial(2, 0.3, (300, 9000)).astype(np.int8)
    y = X[:, :300] @ rng.standard_normal(300)
    for engine in ("exact", "krylov"):
        watched = Watched(X, chunks=(16, 9000) if engine == "krylov" else (300, 500))
        model = PathRegressor(cv=5, engine=engine).fit(watched, y)
        assert sum(watched.reads) <= model.n_iter_ + 5
        assert_same_model(model, PathRegressor(cv=5, engine="exact").fit(X, y), 3e-3)


@pytest.mark.parametrize("order", ["C", "F"])
def test_large_strips_use_the_kernels_and_agree(order, tmp_path, monkeypatch):
    monkeypatch.setattr(disk, "_STRIP_ENTRIES", (2**20 + 10**5, 2**21))
    monkeypatch.setattr("ridgepath.data.convert._is_cached", lambda X: False)
    monkeypatch.setattr("ridgepath.selection.pace.Pace._gram_pays", lambda *_: False)
    X, y = power_law(1500, 1800)
    np.save(tmp_path / "X.npy", np.asarray(X, order=order))
    model = PathRegressor(cv=3, engine="krylov").fit(np.load(tmp_path / "X.npy", "r"), y)
    expected = PathRegressor(cv=3, engine="krylov").fit(X, y)
    assert model.alpha_ == pytest.approx(expected.alpha_)
    assert np.std(model.predict(X) - expected.predict(X)) < 6e-3 * np.sqrt(-model.best_score_)


def test_truncated_files_are_named(tmp_path):
    zarr = pytest.importorskip("zarr")
    X, y = problem(5000, 8)
    mapped = move(X, "memmap", tmp_path)
    with open(mapped.filename, "r+b") as file:
        file.truncate(100_000)
    with pytest.raises(ValueError, match="truncated: it ends at byte 100,000"):
        PathRegressor().fit(mapped, y)
    stored = zarr.create_array(tmp_path / "z", data=X, chunks=(1000, 8))
    chunk = tmp_path / "z" / "c" / "4" / "0"
    chunk.write_bytes(chunk.read_bytes()[:500])
    with pytest.raises(OSError, match=r"Cannot read rows \d+ to 4999 .* truncated or damaged"):
        PathRegressor().fit(stored, y)


def test_sparse_blocks_of_either_library_give_the_sparse_fit():
    da = pytest.importorskip("dask.array")
    X, y = word_counts(500, 900, 12)
    blocks = da.from_array(X.toarray(), chunks=((100, 0, 250, 150), -1))
    expected = PathRegressor(cv=3, engine="exact").fit(X, y)
    for kind in (scipy.sparse.csr_array, scipy.sparse.coo_matrix):
        model = PathRegressor(cv=3, tol=1e-5).fit(blocks.map_blocks(kind), y)
        assert_same_model(model, expected, 1e-4)


def test_a_long_read_shows_progress(capsys, monkeypatch):
    X, y = power_law(60_000, 10)
    PathRegressor().fit(Watched(X), y)
    assert not capsys.readouterr().err
    monkeypatch.setattr("ridgepath.runtime.progress.LONG", 0.0)
    monkeypatch.setattr("ridgepath.runtime.progress._has_viewer", lambda: True)
    PathRegressor().fit(Watched(X), y)
    assert "Reading" in capsys.readouterr().err


@pytest.mark.parametrize("place", [*DEVICES, "jax"])
@pytest.mark.parametrize("shared", [False, True])
def test_results_come_back_in_the_same_kind_of_array(place, shared, tmp_path, request):
    if not shared:
        request.getfixturevalue("small_strips")
    X, y = (a.astype(np.float32) for a in problem(80, 5, targets=2))
    there, labels = move(X, place, tmp_path), move((y[:, 0] > 3) * 7, place, tmp_path)
    model, classifier = PathRegressor().fit(there, y), PathClassifier().fit(there, labels)
    streamed = PathRegressor().partial_fit(there, y)
    floats = [model.coef_, model.intercept_, model.predict(there), model.path_.coef(1.0)]
    floats += [streamed.coef_, streamed.predict(there), classifier.decision_function(there)]
    for result in [*floats, classifier.predict(there), classifier.predict_proba(there)]:
        assert type(result) is type(there) and result.device == there.device
    assert all(result.dtype == there.dtype for result in floats)
    assert type(model.predict(X)) is np.ndarray


@pytest.mark.parametrize("place", DEVICES)
@pytest.mark.parametrize("shape", [(4000, 30), (60, 4000)], ids=["tall", "wide"])
@pytest.mark.parametrize("cv", ["loo", 5])
def test_the_rows_stay_on_their_device(place, shape, cv, tmp_path, small_strips, monkeypatch):
    def counting(array):
        if devices.is_foreign(array):
            moved.append(np.prod(array.shape))
        return to_host(array)

    X, y = power_law(*shape)
    there, moved, to_host = move(X, place, tmp_path), [], devices.to_host
    monkeypatch.setattr(on_device, "_PIECE_BYTES", (2**24, 2**24))
    for module in ("data.on_device", "runtime.devices", "selection.scoring", "selection.source"):
        monkeypatch.setattr(f"ridgepath.{module}.to_host", counting)
    RidgeCV(cv=None if cv == "loo" else cv).fit(there, y)
    assert 0 < sum(moved) < X.size / 3 and len(moved) < 7 * 6  # for each fold and for all rows
    moved.clear()
    model = PathRegressor(cv=3, engine="krylov").fit(there, y)
    assert len(moved) < 4 * model.n_iter_ + 30


def test_tensors_that_need_gradients_or_hold_bfloat16():
    torch = pytest.importorskip("torch")
    X, y = problem(80, 5)
    halved = torch.tensor(X, requires_grad=True).to(torch.bfloat16)
    expected = PathRegressor().fit(halved.detach().float().numpy(), y)
    Y = (X @ np.random.default_rng(0).standard_normal((5, 70))).astype(np.float32)
    with torch.autocast("cpu"), pytest.MonkeyPatch.context() as patch:
        patch.setattr(devices, "is_in_host_memory", lambda array: False)
        many = PathRegressor(cv=3).fit(torch.tensor(X, dtype=torch.float32), Y)
        assert many.best_score_ > -1e-10
        model = PathRegressor().fit(halved, torch.tensor(y, requires_grad=True))
        predictions = model.predict(halved.float())
    assert_same_model(model, expected, 1e-6)
    assert_close(here(predictions), expected.predict(halved.detach().float().numpy()), 1e-5)


def test_a_device_without_float64_is_served_by_the_host():
    X, y = (a.astype(np.float32) for a in problem(80, 5))
    there = array_api_strict.asarray(X, device=array_api_strict.Device("no_float64"))
    model = PathRegressor().fit(there, y)
    assert model.predict(there).device == there.device
    assert_same_model(model, PathRegressor().fit(X, y))


def test_read_only_dlpack_exports_are_not_written_to(monkeypatch):
    def export_read_only(array, **options):
        result = from_dlpack(array, **options)
        result.flags.writeable = False
        return result

    from_dlpack = np.from_dlpack
    monkeypatch.setattr(np, "from_dlpack", export_read_only)
    X, y = problem(90, 6, targets=2)
    for options in {}, {"engine": "krylov", "cv": 3}, {"engine": "exact", "cv": 3}:
        model = PathRegressor(**options).fit(array_api_strict.asarray(X), y)
        assert_same_model(model, PathRegressor(**options).fit(X, y), 1e-6)


def test_jax_bfloat16_gives_the_fit_of_its_values():
    jnp = pytest.importorskip("jax.numpy")
    X, y = problem(80, 5)
    rounded = jnp.asarray(X, jnp.bfloat16)
    assert_same_model(RidgeCV().fit(rounded, y), RidgeCV().fit(np.asarray(rounded, "f4"), y), 1e-6)
