"""Saved, pickled and shared SGD models: they continue, lose no batch, and hold no row."""

import copy
import io
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal
from references import assert_close, problem, uneven_weights, word_counts

from ridgepath import StochasticRegressor, TrainingRowsError, TrainingRowsWarning, load, save


@pytest.fixture
def file(tmp_path):
    return tmp_path / "model.ridgepath"


def create_stream(row_count=3000, targets=None):
    """Mixed units, and two columns so similar that automatic steps are preconditioned."""
    X, y = problem(row_count, 6, targets)
    X[:, 1] = X[:, 0] + 0.01 * X[:, 1]
    return X * [1, 1, 1, 30, 1, 0.1], y, uneven_weights(row_count) + 0.1


def reload_model(model, file, **options):
    save(model, file, **options)
    return load(file)


def collect_arrays(model):
    """Every floating-point array in a pickle of ``model``."""
    arrays = []

    class Collector(pickle.Pickler):
        def persistent_id(self, value):
            if isinstance(value, np.ndarray) and value.dtype.kind == "f":
                arrays.append(value)

    Collector(io.BytesIO()).dump(model)
    return arrays


def read_arrays(file):
    with np.load(file) as members:
        arrays = [members[name] for name in members if name.startswith("arrays/")]
    return [array for array in arrays if array.dtype.kind == "f"]


def is_row_exposed(arrays, X, rows):
    """Whether a stored vector, or the difference of two, is parallel to a row or a centered row."""
    p = X.shape[1]
    vectors = np.vstack([np.zeros(p)] + [a.reshape(-1, p) for a in arrays if a.shape[-1:] == (p,)])
    differences = (vectors[:, None] - vectors).reshape(-1, p)
    differences = differences[np.abs(differences).max(axis=1) > 1e-9]
    differences /= np.linalg.norm(differences, axis=1, keepdims=True)
    secrets = np.vstack([X[rows], *(X[row] - X[: max(row, 1)].mean(axis=0) for row in rows if row)])
    secrets /= np.linalg.norm(secrets, axis=1, keepdims=True)
    return np.abs(differences @ secrets.T).max() > 1 - 1e-9


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"schedule": "constant", "fit_intercept": False},
        {"penalty": 0.01, "standardize": True},
        {"step_size": [1e-5, 1e3]},
        {"step_size": 0.01, "standardize": True},
    ],
    ids=str,
)
@pytest.mark.parametrize("cut", [1, 100, 256, 321, 700])
def test_a_stream_saved_with_its_rows_continues_exactly(parameters, cut, store, file):
    X, y, w = create_stream(1500, 2)
    model = StochasticRegressor(**parameters).partial_fit(store(X[:cut]), y[:cut], w[:cut])
    twin = reload_model(model, file, keep_rows=True)
    assert_array_equal(twin.predict(X), model.predict(X))
    for each in model, twin:
        each.partial_fit(store(X[cut:]), y[cut:], w[cut:])
    assert_close(twin.predict(X), model.predict(X), 1e-8)
    assert_close(twin.path_.times, model.path_.times, 1e-8)


@pytest.mark.parametrize("first", [40, 257, 1000])
def test_a_stream_saved_after_every_batch_learns_as_well(first, store, file):
    X, y, w = create_stream(4000)
    model, twin = StochasticRegressor(), StochasticRegressor()
    for rows in np.split(np.arange(4000), [first, *range(first + 50, 4000, 450)]):
        model.partial_fit(store(X[rows]), y[rows], w[rows])
        twin = reload_model(twin.partial_fit(store(X[rows]), y[rows], w[rows]), file)
    errors = [np.mean((each.predict(X) - y) ** 2) for each in (twin, model)]
    assert twin.path_ is None and errors[0] < 1.02 * errors[1]


@pytest.mark.parametrize("step_size", [None, 1e-3])
@pytest.mark.parametrize("row_count", [40, 256, 257, 258, 321, 513, 514, 700])
def test_a_saved_or_pickled_stream_exposes_no_row(step_size, row_count, file):
    X, y = problem(row_count, 13)
    model = StochasticRegressor(step_size=step_size).partial_fit(X, y)
    save(model, file)
    for arrays in read_arrays(file), collect_arrays(model):
        assert not is_row_exposed(arrays, X, range(row_count))


def test_the_exposure_check_finds_kept_rows(file):
    X, y = problem(257, 13)
    save(StochasticRegressor().partial_fit(X, y), file, keep_rows=True)
    assert is_row_exposed(read_arrays(file), X, [256])


def test_a_fit_and_its_next_row_are_not_exposed(file):
    X, y = problem(61, 13)
    model = StochasticRegressor(step_size=1e-3, validation_fraction=0).fit(X[:60], y[:60])
    for _ in range(2):
        save(model, file)
        for arrays in read_arrays(file), collect_arrays(model):
            assert not is_row_exposed(arrays, X, range(61))
        model.partial_fit(X[60:], y[60:])


@pytest.mark.parametrize("parameters", [{}, {"step_size": 1e-5, "standardize": True}], ids=str)
@pytest.mark.parametrize("feature_count", [400, 3000])
def test_a_stream_saves_no_moment_of_a_column_with_one_entry(
    parameters, feature_count, store, file
):
    X, y = word_counts(600, feature_count, 5)
    X.data += np.random.default_rng(0).random(X.nnz)
    entries = X[:, (X != 0).sum(axis=0) == 1].data
    model = StochasticRegressor(**parameters).partial_fit(store(X.toarray()), y)
    twin = reload_model(model, file)
    secrets = np.concatenate([entries, entries**2, entries / 600])
    for arrays in read_arrays(file), collect_arrays(model):
        stored = np.concatenate([array.ravel() for array in arrays])
        assert len(entries) and not np.isin(secrets.round(11), stored.round(11)).any()
    for each in model, twin:
        each.partial_fit(X[:50], y[:50])
    assert np.std(twin.predict(X) - model.predict(X)) < 0.2 * y.std()


@pytest.mark.parametrize("standardize", [False, True])
def test_the_moments_of_rare_columns_are_not_saved(standardize, file):
    X, y = word_counts(400, 3000, 10)
    X.data += np.random.default_rng(0).random(X.nnz)
    model = StochasticRegressor(standardize=standardize, validation_fraction=0, max_epochs=1)
    twin = reload_model(model.fit(X, y), file)
    rare = np.flatnonzero((X != 0).sum(axis=0) == 1)
    for array in read_arrays(file) + collect_arrays(model):
        if array.shape == (3000,) and not np.array_equal(array, model.coef_):
            assert len(np.unique(array[rare])) == 1
    assert_array_equal(twin.predict(X), model.predict(X))
    for each in model, twin:
        each.partial_fit(X[:10], y[:10])
    assert np.std(twin.predict(X) - model.predict(X)) < 0.1 * y.std()


@pytest.mark.parametrize(
    ("parameters", "row_count"), [({}, 2), ({"step_size": 0.01, "standardize": True}, 100)]
)
def test_a_stream_that_determines_a_row_needs_a_choice(parameters, row_count, file):
    X, y, _ = create_stream()
    model = StochasticRegressor(**parameters).partial_fit(X[:row_count], y[:row_count])
    with pytest.raises(TrainingRowsError, match="keep_stream"):
        save(model, file)
    with pytest.warns(TrainingRowsWarning, match="omits"):
        unpickled = pickle.loads(pickle.dumps(model))
    for twin in unpickled, reload_model(model, file, keep_stream=False):
        assert_array_equal(twin.predict(X), model.predict(X))
        assert twin.partial_fit(X, y).score(X, y) > 0.5


@pytest.mark.parametrize("cut", [5, 700])
def test_a_given_step_needs_no_rows_to_continue(cut, store, file):
    X, y, _ = create_stream()
    twin = reload_model(
        StochasticRegressor(step_size=1e-4).partial_fit(store(X[:cut]), y[:cut]), file
    )
    whole = StochasticRegressor(step_size=1e-4).partial_fit(store(X), y)
    assert_close(twin.partial_fit(store(X[cut:]), y[cut:]).coef_, whole.coef_, 1e-10)


@pytest.mark.parametrize("cut", [100, 257, 514])
def test_saving_and_pickling_leave_a_stream_unchanged(cut, file):
    X, y, _ = create_stream()
    model = StochasticRegressor().partial_fit(X[:cut], y[:cut])
    twin = copy.deepcopy(model)
    save(model, file)
    pickle.dumps(model)
    assert_array_equal(twin.partial_fit(X, y).coef_, model.partial_fit(X, y).coef_)


def test_partial_fit_continues_a_saved_fit(store, file):
    X, y, _ = create_stream()
    model = StochasticRegressor().fit(store(X[:500]), y[:500])
    twin = reload_model(model, file)
    assert_close(twin.partial_fit(store(X), y).coef_, model.partial_fit(store(X), y).coef_, 1e-10)


def test_concurrent_partial_fit_loses_no_batch():
    X, y, _ = create_stream(4000)
    model = StochasticRegressor()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(model.partial_fit, np.split(X, 40), np.split(y, 40)))
    assert (model.path_.steps[-1], model.path_.total_weight) == (4000, 4000)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_csr_with_strided_arrays_gives_the_same_fit(method):
    X, y, _ = create_stream(600)
    X, strided = scipy.sparse.csr_array(X), scipy.sparse.csr_array(X)
    for name in "data", "indices", "indptr":
        setattr(strided, name, np.repeat(getattr(X, name), 2)[::2])
    expected = getattr(StochasticRegressor(), method)(X, y).coef_
    assert_array_equal(getattr(StochasticRegressor(), method)(strided, y).coef_, expected)
