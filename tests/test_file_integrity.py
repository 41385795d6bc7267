"""Rows that a file has lost are named in an error, and ordinary zeros are fitted."""

import os

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from references import assert_close, problem

from ridgepath import PathClassifier, PathRegressor, RidgeCV, StochasticRegressor

ROW_COUNT, CHUNK_ROWS = 3000, 500
FITS = {
    "one pass": lambda X, y: PathRegressor(cv=3).fit(X, y),
    "krylov": lambda X, y: PathRegressor(cv=3, engine="krylov").fit(X, y),
    "leave-one-out": lambda X, y: RidgeCV().fit(X, y),
    "stream": lambda X, y: PathRegressor().partial_fit(X, y),
    "sgd": lambda X, y: StochasticRegressor(random_state=0).fit(X, y),
}
each_fit = pytest.mark.parametrize("fit", FITS.values(), ids=FITS)


@pytest.fixture(params=["zarr", "zarr 2", "sharded zarr", "hdf5", "dask on zarr", "dask on hdf5"])
def write(request, tmp_path):
    """Stores an array in chunks of 500 rows by 3 columns, and writes no chunk of zeros."""

    def write_array(values, **options):
        chunks = (CHUNK_ROWS, 3)[: values.ndim]
        path = tmp_path / str(len(os.listdir(tmp_path)))
        if "hdf5" in request.param:
            file = pytest.importorskip("h5py").File(path, "w")
            stored = file.create_dataset("X", values.shape, values.dtype, chunks=chunks)
            for chunk in stored.iter_chunks():
                if values[chunk].any() or options:
                    stored[chunk] = values[chunk]
        else:
            stored = pytest.importorskip("zarr").create_array(
                path,
                data=values,
                chunks=chunks,
                shards=(2 * CHUNK_ROWS, 6)[: values.ndim] if "sharded" in request.param else None,
                zarr_format=2 if "2" in request.param else 3,
                config=options,
            )
        is_lazy = "dask" in request.param
        return pytest.importorskip("dask.array").from_array(stored, chunks) if is_lazy else stored

    return write_array


@each_fit
def test_rows_without_chunks_are_named(write, fit):
    X, y = problem(ROW_COUNT, 6)
    X[1500:2000] = 0
    with pytest.raises(OSError, match="Rows 1500 to 1999 of X are not stored"):
        fit(write(X), y)


def test_predict_and_wide_fits_name_rows_without_chunks(write):
    X, y = problem(ROW_COUNT, 6)
    model, X[1000:] = RidgeCV().fit(X, y), 0
    with pytest.raises(ValueError, match=r"Rows \d+ to \d+ of X are not stored"):
        np.asarray(model.predict(write(X)))
    zarr = pytest.importorskip("zarr")
    X, y = problem(30, 9000)
    X[10:20] = 0
    with pytest.raises(OSError, match="Rows 10 to 19 of X are not stored"):
        RidgeCV().fit(zarr.create_array({}, data=X, chunks=(10, 500)), y)


@pytest.mark.parametrize("name", ["one pass", "leave-one-out"])
def test_targets_without_chunks_are_named(write, name):
    X, y = problem(ROW_COUNT, 6)
    for targets in y, (y > np.median(y)).astype(int):
        targets[2500:] = 0
        with pytest.raises(OSError, match="Rows 2500 to 2999 of y are not stored"):
            FITS[name](write(X), write(targets))


def test_ordinary_zeros_are_fitted(write):
    X, y = problem(ROW_COUNT, 6)
    X[:1000, :3] = X[2000:, 3:] = X[1200:1400] = 0
    weights = np.random.default_rng(0).random(ROW_COUNT) * (np.arange(ROW_COUNT) >= 1000)
    sorted_labels, rare_labels = np.arange(ROW_COUNT) // 1000, np.zeros(ROW_COUNT, int)
    rare_labels[[700, 710, 2100, 2200, 2300, 2900]] = 1
    for targets in y, sorted_labels, rare_labels:
        model = PathRegressor(cv=5).fit(write(X), write(targets), write(weights))
        assert_close(model.coef_, PathRegressor(cv=5).fit(X, targets, weights).coef_)
    X[1500:2000] = y[:500] = 0
    model = RidgeCV().fit(write(X, write_empty_chunks=True), write(y, write_empty_chunks=True))
    assert_close(model.coef_, RidgeCV().fit(X, y).coef_)


def test_deleted_zarr_chunks_with_another_fill_value_are_named(tmp_path):
    X, y = problem(ROW_COUNT, 6)
    zarr = pytest.importorskip("zarr")
    stored = zarr.create_array(tmp_path, data=X, chunks=(CHUNK_ROWS, 6), fill_value=-999)
    (tmp_path / "c" / "1" / "0").unlink()
    with pytest.raises(OSError, match=r"Rows 500 to 999 of X .* fill value -999"):
        RidgeCV().fit(stored, y)


def test_an_unwritten_hdf5_data_set_is_refused(tmp_path):
    with pytest.importorskip("h5py").File(tmp_path / "X.h5", "w") as file:
        stored = file.create_dataset("X", (40, 7), float)
        with pytest.raises(OSError, match="Rows 0 to 39 of X are not stored"):
            RidgeCV().fit(stored, problem()[1])


def test_a_missing_source_of_a_virtual_data_set_is_named(tmp_path):
    h5py = pytest.importorskip("h5py")
    X, y = problem(90, 4)
    X[:30], layout = 0, h5py.VirtualLayout(X.shape, float)
    for start in 0, 30, 60:
        with h5py.File(tmp_path / f"{start}.h5", "w") as file:
            file["X"] = X[start : start + 30]
        layout[start : start + 30] = h5py.VirtualSource(f"{start}.h5", "X", (30, 4))
    with h5py.File(tmp_path / "all.h5", "w") as file:
        stored = file.create_virtual_dataset("X", layout)
        assert_close(RidgeCV().fit(stored, y).coef_, RidgeCV().fit(X, y).coef_)
    (tmp_path / "60.h5").unlink()
    with h5py.File(tmp_path / "all.h5") as file, pytest.raises(OSError, match="Rows 60 to 89"):
        RidgeCV().fit(file["X"], y)


@each_fit
@pytest.mark.parametrize("chunks", [None, (CHUNK_ROWS, 6)])
@pytest.mark.parametrize("mode", ["r", "r+"])
def test_hdf5_truncated_while_open_is_named(tmp_path, fit, chunks, mode):
    h5py, path = pytest.importorskip("h5py"), tmp_path / "X.h5"
    X, y = problem(ROW_COUNT, 6)
    with h5py.File(path, "w") as file:
        file.create_dataset("X", data=X, chunks=chunks)
    with h5py.File(path, mode) as file:
        stored = file["X"]
        os.truncate(path, path.stat().st_size - 100 * X[0].nbytes)
        with pytest.raises(OSError, match=f"truncated.* rows {2500 if chunks else 2900} to 2999"):
            fit(stored, y)


@pytest.mark.parametrize("chunks", [None, True])
def test_unflushed_hdf5_is_not_taken_for_truncated(tmp_path, chunks):
    X, y = problem()
    with pytest.importorskip("h5py").File(tmp_path / "X.h5", "w") as file:
        stored = [
            file.create_dataset(n, data=a, chunks=chunks) for n, a in {"X": X, "y": y}.items()
        ]
        assert_close(RidgeCV().fit(*stored).coef_, RidgeCV().fit(X, y).coef_)


@each_fit
@pytest.mark.parametrize("view", [lambda array: array, np.asarray], ids=["memmap", "ndarray"])
def test_memmap_truncated_while_open_is_named(tmp_path, fit, view):
    X, y = problem(ROW_COUNT, 6)
    mapped = []
    for name, values in {"X.npy": X, "y.npy": y}.items():
        np.save(path := tmp_path / name, values)
        mapped.append(view(np.load(path, "r")))
        os.truncate(path, path.stat().st_size - 1000 * values[0].nbytes)
    for data in (mapped[0], y), (X, mapped[1]):
        with pytest.raises(ValueError, match=r"truncated.* rows 2000 to 2999"):
            fit(*data)
    intact = fit(mapped[0][:2000], mapped[1][:2000])
    assert_close(intact.coef_, fit(X[:2000], y[:2000]).coef_, 1e-6)


def test_rectilinear_zarr_chunks_are_read_and_checked():
    zarr = pytest.importorskip("zarr")
    X, y = problem(100, 4)
    with zarr.config.set({"array.rectilinear_chunks": True}):
        stored = zarr.create_array({}, shape=X.shape, dtype=float, chunks=[[10, 60, 30], [1, 3]])
        stored[:] = X
        assert_close(RidgeCV().fit(stored, y).coef_, RidgeCV().fit(X, y).coef_)
        stored[10:70] = 0
        with pytest.raises(OSError, match="Rows 10 to 69 of X"):
            RidgeCV().fit(stored, y)


@pytest.mark.parametrize("storage", ["hdf5 variable", "hdf5 fixed", "zarr"])
def test_stored_text_labels_are_strings(tmp_path, storage):
    X, y = problem(80, 4)
    labels = np.where(y > 3, "été", "hiver")
    if storage == "zarr":
        stored = pytest.importorskip("zarr").create_array({}, shape=labels.shape, dtype=str)
        stored[:] = labels
    else:
        file = pytest.importorskip("h5py").File(tmp_path / "labels.h5", "w")
        data = np.strings.encode(labels) if "fixed" in storage else labels.astype(object)
        stored = file.create_dataset("labels", data=data)
    model, expected = PathClassifier().fit(X, stored), PathClassifier().fit(X, labels)
    assert_array_equal(model.predict(X), expected.predict(X))
    assert model.score(X, stored) == expected.score(X, labels)
