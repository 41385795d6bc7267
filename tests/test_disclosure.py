"""A saved or pickled model does not give away its training data, unless asked to."""

import copy
import io
import pickle
from pathlib import Path

import joblib
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from references import Reference, assert_close, problem, uneven_weights
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_validate
from sklearn.preprocessing import StandardScaler

from ridgepath import PathClassifier, PathRegressor, RidgeClassifierCV, RidgeCV, regularization_path
from ridgepath.saving import TrainingRowsError, TrainingRowsWarning, archive, load, save

pytestmark = pytest.mark.filterwarnings("error::ridgepath.saving.TrainingRowsWarning")
ESTIMATORS = [PathRegressor, PathClassifier, RidgeCV, RidgeClassifierCV]


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("disclosure") / "model.ridgepath"


@pytest.fixture(params=["save", "pickle", "joblib"])
def round_trip(request, file):
    """Returns a model's serialized bytes, and the model read back from them."""

    def serialize_and_read(model):
        if request.param == "save":
            save(model, file)
            return file.read_bytes(), load(file)
        if request.param == "pickle":
            return (content := pickle.dumps(model)), pickle.loads(content)
        joblib.dump(model, buffer := io.BytesIO())
        return buffer.getvalue(), joblib.load(io.BytesIO(buffer.getvalue()))

    return serialize_and_read


def collect_arrays(value):
    """Every float array that can be reached from ``value``."""
    if isinstance(value, np.ndarray):
        return [value] if value.dtype.kind == "f" else []
    if isinstance(value, dict):
        value = [*value.values()]
    if isinstance(value, list | tuple):
        return [array for item in value for array in collect_arrays(item)]
    return collect_arrays(vars(value)) if hasattr(value, "__dict__") else []


def count_matches(model, entries):
    """How many of ``entries`` the model holds, up to rounding error."""
    held = np.sort(np.concatenate([array.ravel() for array in collect_arrays(model)]))
    tolerance = 1e-13 * np.abs(entries)
    return np.sum(held.searchsorted(entries - tolerance) < held.searchsorted(entries + tolerance))


def make_sparse_problem(row_count=120, target_count=None):
    rng = np.random.default_rng(0)
    X = scipy.sparse.random_array((row_count, 2**17), density=20 / 2**17, rng=rng, format="csr")
    return X, X @ rng.standard_normal((2**17,) if target_count is None else (2**17, target_count))


def make_one_hot_problem(category_counts, seed=0):
    rng = np.random.default_rng(seed)
    categories = rng.permutation(np.repeat(np.arange(len(category_counts)), category_counts))
    X = np.hstack(
        [rng.normal(50, 10, (len(categories), 3)), np.eye(len(category_counts))[categories]]
    )
    return X, X @ rng.standard_normal(X.shape[1]) + rng.standard_normal(len(X))


# Fitted models


def test_the_path_determines_a_singleton_row_and_is_opt_in(round_trip, file):
    X, y = make_one_hot_problem([200, 299, 1])
    X = np.delete(X, 3, axis=1)
    model, row = PathRegressor(engine="exact").fit(X, y), X[:, -1].argmax()
    restored = round_trip(model)[1]
    assert restored.path_ is None and model.path_ is not None
    sizes = {array.size for array in collect_arrays(restored)}
    assert sizes <= {1, X.shape[1], *(len(curve.alphas) for curve in model.cv_curves_.values())}
    assert_array_equal(restored.predict(X), model.predict(X))
    assert_array_equal(restored.cv_curves_["ridge"].scores, model.cv_curves_["ridge"].scores)
    assert (restored.alpha_, restored.method_) == (model.alpha_, model.method_)

    save(model, file, keep_path=True)
    path = load(file).path_
    root = path.segments[0].coef(np.eye(X.shape[1]))
    assert_close(np.linalg.inv(root.T @ root)[-1] + path.centre, X[row])


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("is_lazy", [False, True])
def test_wide_models_hold_no_entry_of_X(estimator, is_lazy, store, round_trip, monkeypatch):
    if is_lazy:
        monkeypatch.setattr("ridgepath.estimators.linear.EAGER_BYTES", 0)
    X, y = problem(30, 200) if store is np.asarray else make_sparse_problem()
    y = y.argsort().argsort() % 3 if is_classifier(estimator()) else y
    model = estimator(fit_intercept=False, cv=3).fit(X, y)
    restored = round_trip(model)[1]
    assert ("coef_" in vars(restored)) == ("coef_" in vars(model))
    assert count_matches(restored, X.ravel() if store is np.asarray else X.data) == 0
    method = "decision_function" if is_classifier(model) else "predict"
    assert_close(getattr(restored, method)(X), getattr(model, method)(X), 1e-12)
    assert_close(restored.coef_, model.coef_, 1e-12)
    assert count_matches(round_trip(model)[1], X.ravel() if store is np.asarray else X.data) == 0


@pytest.mark.parametrize("is_lazy", [False, True])
def test_the_column_means_of_rare_features_are_omitted(is_lazy, store, round_trip, monkeypatch):
    """With one non-zero in a column, its mean is that entry over the row count."""
    if is_lazy:
        monkeypatch.setattr("ridgepath.estimators.linear.EAGER_BYTES", 0)
    X, y = make_sparse_problem(40)
    X = X[:, np.unique(X.indices)]
    model = PathRegressor().fit(store(X.toarray()), y)
    assert count_matches(model, X.data / 40) > 0.9 * X.nnz
    assert count_matches(round_trip(model)[1], X.data / 40) == 0


def test_a_model_from_a_version_1_file_loses_its_rows_and_column_means(round_trip):
    model = load(Path(__file__).parent / "saved" / "v1" / "sparse_rows.ridgepath")
    rows = model.path_.segments[0].left.T
    restored = round_trip(model)[1]
    assert count_matches(restored, np.append(rows.data, rows.data / rows.shape[0])) == 0
    assert_array_equal(restored.predict(rows), model.predict(rows))


@pytest.mark.parametrize("is_lazy", [False, True])
def test_float32_rows_with_large_offsets_are_still_centered(is_lazy, round_trip, monkeypatch):
    if is_lazy:
        monkeypatch.setattr("ridgepath.estimators.linear.EAGER_BYTES", 0)
    X, Y = problem(200, 6, 3)
    X = np.float32(X + np.array([1e6, 1e5, 1e3, 10, 0, 0]))
    restored = round_trip(round_trip(PathRegressor("ridge", alphas=1.0).fit(X, Y))[1])[1]
    centered = np.float64(X) - np.float64(X).mean(axis=0)
    coef = np.linalg.solve(centered.T @ centered + np.eye(6), centered.T @ Y)
    assert_close(restored.predict(X), centered @ coef + Y.mean(axis=0), 1e-5)
    assert restored.coef_.shape == (3, 6)
    assert_close(restored.predict(X), centered @ coef + Y.mean(axis=0), 1e-5)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.sampled_from(["ridge", "gf", "gd", "cg"]),
    st.sampled_from(["exact", "krylov"]),
    st.sampled_from([(24, 1), (24, 5), (12, 40)]),
    st.sampled_from([1, 3, 30]),
    st.sampled_from([np.asarray, scipy.sparse.csr_array]),
    st.booleans(),
)
def test_factored_coefficients_match_each_target(file, method, engine, shape, count, store, scales):
    X, Y = problem(*shape, count)
    Y = Y * np.logspace(-12, 12, count)
    Y[:, 1:2] = 7.0
    model = PathRegressor(method, engine=engine, cv=3, alpha_per_target=True, standardize=scales)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("ridgepath.estimators.linear.EAGER_BYTES", 0)
        model.fit(store(X), Y)
    save(model, file)
    restored, sizes = load(file), np.abs(Y).max(axis=0)
    assert_close(restored.predict(store(X)) / sizes, model.predict(store(X)) / sizes, 1e-12)
    assert_close(restored.coef_ / sizes[:, None], model.coef_ / sizes[:, None], 1e-12)


@pytest.mark.parametrize("target_count", [None, 5])
def test_a_pickled_path_holds_directions_in_place_of_sparse_rows(target_count):
    X, y = make_sparse_problem(target_count=target_count)
    path = regularization_path(X, y, engine="exact")
    assert count_matches(path, X.data) == X.nnz
    restored = pickle.loads(pickle.dumps(path))
    assert count_matches(restored, X.data) == 0
    assert_close(restored.coef([1.0, 50.0, np.inf]), path.coef([1.0, 50.0, np.inf]))


@pytest.mark.parametrize("make_copy", [copy.copy, copy.deepcopy])
def test_a_copy_in_memory_keeps_the_path(make_copy):
    X, y = make_sparse_problem()
    model = PathRegressor().fit(X, y)
    assert_array_equal(make_copy(model).path_.coef(1.0), model.path_.coef(1.0))


def test_threads_return_the_paths_of_cross_validation():
    X, y = problem()
    with joblib.parallel_config(backend="threading"):
        result = cross_validate(
            PathRegressor("ridge"), X, y, cv=2, n_jobs=2, return_estimator=True, return_indices=True
        )
    for model, rows in zip(result["estimator"], result["indices"]["train"]):
        assert_close(model.path_.coef(0.5), Reference(X[rows], y[rows]).ridge(0.5))


# Streams


def make_disclosing_streams():
    yield "seven rows", *problem(7, 1), {}
    yield "wide folds", *problem(100, 30), {}
    X, y = problem(100, 30)
    yield "ill-conditioned wide folds", X[:, :1] + 1e-5 * X, y, {}
    X, y = make_one_hot_problem([300, 299, 1])
    yield "singleton", X, y, {}
    yield "dropped singleton", X[:, :-1], y, {}
    yield "rotated singleton", X @ np.random.default_rng(0).standard_normal((6, 6)), y, {}
    yield "heavy singleton", X, y, {"sample_weight": 1 + 50 * X[:, -1]}
    yield "grouped singleton", X, y, {"groups": np.arange(600) // 7}
    X, y = problem(600, 3)
    groups = np.arange(600) % 5
    for name, rows in ("each fold", [0, 1, 2, 3, 4]), ("one fold", [0, 1, 2, 3, 4, 6, 7, 8, 9, 14]):
        X = np.column_stack([X[:, :3], np.isin(np.arange(600), rows)])
        yield f"one row in {name}", X, y, {"groups": groups}
    yield "standardized", StandardScaler().fit_transform(X), y, {"groups": groups}
    yield "weighted", X, y, {"groups": groups, "sample_weight": uneven_weights(600)}
    levels = np.where(X[:, 3], 0, 1 + np.arange(600) % 2)
    yield "dropped level", np.hstack([X[:, :3], np.eye(3)[levels, 1:]]), y, {"groups": groups}
    yield "real values", X * np.linspace(1, 2, 600)[:, None], y, {"groups": groups}


@pytest.mark.parametrize("case", [*make_disclosing_streams()], ids=lambda case: case[0])
def test_a_stream_that_determines_a_row_needs_an_explicit_choice(case, store, tmp_path):
    _, X, y, arguments = case
    model, file = PathRegressor().partial_fit(store(X), y, **arguments), tmp_path / "model"
    with pytest.raises(TrainingRowsError, match=r"keep_stream=False.*keep_stream=True"):
        save(model, file)
    assert not file.exists()

    save(model, file, keep_stream=False)
    with pytest.warns(TrainingRowsWarning, match="keep_stream=True"):
        content = pickle.dumps(model)
    for restored in load(file), pickle.loads(content):
        assert_array_equal(restored.predict(X), model.predict(X))
        assert all(array.ndim < 2 for array in collect_arrays(restored))
        with pytest.raises(ValueError, match="saved or pickled without"):
            restored.partial_fit(X, y, **arguments)

    save(model, file, keep_stream=True)
    expected = model.partial_fit(2 * X, y, **arguments).predict(X)
    assert_close(load(file).partial_fit(2 * X, y, **arguments).predict(X), expected)


def test_only_a_checkpoint_holds_the_hashes_that_recognize_copies_of_earlier_rows(file):
    X, y = problem(103, 3)
    model = PathRegressor().partial_fit(X, y)
    row_hash = model._settled()._fitted_stream.history.hashes[0, 0].tobytes()
    save(model, file)
    assert row_hash not in file.read_bytes() + pickle.dumps(model)
    save(model, file, keep_stream=True)
    assert row_hash in file.read_bytes()
    copies = load(file), copy.deepcopy(model)
    expected = model.partial_fit(X, y).cv_scores_
    for restored in copies:
        assert_close(restored.partial_fit(X, y).cv_scores_, expected)


def test_a_stream_of_one_row_is_not_silently_restarted_by_a_pickle(file):
    X, y = problem(1, 4)
    model = PathRegressor().partial_fit(X, y)
    with pytest.warns(TrainingRowsWarning):
        content = pickle.dumps(model)
    assert not any(value.tobytes() in content for value in [*X[0], *y])
    with pytest.raises(ValueError, match="saved or pickled without"):
        pickle.loads(content).partial_fit(X, y)
    with pytest.raises(NotFittedError):
        save(model, file, keep_stream=False)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.sampled_from([2, 5]), st.booleans(), st.booleans())
def test_an_ordinary_stream_is_saved_with_its_state(file, seed, fold_count, has_weights, grouped):
    rng = np.random.default_rng(seed)
    X, y = make_one_hot_problem([150, 150, 200], seed)
    groups = rng.integers(10, size=500)
    X = np.column_stack(
        [
            X,
            X[:, 0],
            np.full(500, 0.1),
            1.7e9 + np.arange(500),
            rng.choice([-1, 1], (500, 5)),
            rng.integers(-2, 3, (500, 5)),
            rng.lognormal(size=500),
            np.eye(10)[groups] if grouped else np.zeros(500),
        ]
    )
    arguments = uneven_weights(500) if has_weights else None, groups if grouped else None
    model = PathRegressor("ridge", alphas=[1.0], cv=fold_count).partial_fit(X, y, *arguments)
    save(model, file)
    expected = model.partial_fit(2 * X, y, *arguments).predict(X)
    assert_close(load(file).partial_fit(2 * X, y, *arguments).predict(X), expected)


@pytest.mark.parametrize("gap", [1.0, 1e-8])
def test_a_saved_stream_does_not_depend_on_how_its_rows_arrived(gap, file):
    """Its shift was its first row, and each update's correction a difference of single rows."""
    X, y = problem(60, 4)
    X[:, 0], X[:, 2] = 5.0, X[:, 1] + gap * X[:, 2]
    summaries = []
    for cuts in [], [1, 2, 3, 59], range(1, 60):
        model = PathRegressor("ridge", alphas=0.0, cv=2)
        for rows in np.split(np.arange(60), cuts):
            model.partial_fit(X[rows], y[rows]).predict(X)
        assert count_matches(pickle.loads(pickle.dumps(model)), X[:, 1:].ravel()) == 0
        save(model, file)
        with file.open("rb") as source:
            summaries.append(archive.read(source, "file")[0]["sums"]["summaries"])
        assert_close(
            load(file).partial_fit(2 * X, y).coef_, model.partial_fit(2 * X, y).coef_, 1e-4
        )
    for first, *others in zip(*(sorted(each, key=lambda s: s["fold"]) for each in summaries)):
        for other in others:
            assert_close(other["shift"], first["shift"])
            if gap == 1.0:
                assert_close(other["products"], first["products"])
                assert not len(other["rows"])
            else:
                assert_close(np.abs(other["rows"]), np.abs(first["rows"]), 1e-5)
