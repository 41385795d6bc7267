"""A saved model comes back whole, holds no training rows, and fails clearly when damaged."""

import contextlib
import copy
import datetime
import enum
import functools
import io
import itertools
import json
import operator
import os
import pickle
import re
import stat
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_array_equal
from references import assert_close, peak_bytes, problem, uneven_weights, word_counts
from sklearn import linear_model, model_selection
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import make_scorer, mean_absolute_error
from sklearn.pipeline import make_pipeline
from typer.testing import CliRunner

from ridgepath import (
    Curve,
    PathClassifier,
    PathRegressor,
    RidgeClassifierCV,
    RidgeCV,
    StochasticRegressor,
)
from ridgepath.cli import app
from ridgepath.runtime.files import replacing
from ridgepath.saving import ModelFileError, TrainingRowsWarning, archive, load, save
from ridgepath.tables import ReadOptions

pytestmark = [
    pytest.mark.filterwarnings("error::ridgepath.saving.TrainingRowsWarning"),
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]
KINDS = [PathRegressor, PathClassifier, RidgeCV, RidgeClassifierCV, StochasticRegressor]
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files and signals")


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("saving") / "model.ridgepath"


def reloaded(model, file, keep_path=True, **options):
    save(model, file, keep_path=keep_path, **options)
    return load(file)


def assert_identical(actual, expected):
    """Equal, and of the same type, dtype and memory order."""
    assert type(actual) is type(expected)
    if isinstance(expected, Curve):
        assert_identical(vars(actual), vars(expected))
    elif isinstance(expected, dict | list | tuple):
        assert len(actual) == len(expected)
        for pair in zip(*(x.items() if isinstance(x, dict) else x for x in (actual, expected))):
            assert_identical(*pair)
    elif isinstance(expected, np.ndarray | np.generic | float):
        assert_array_equal(actual, expected, strict=True)
        if isinstance(expected, np.ndarray) and expected.flags.forc:
            assert actual.flags.c_contiguous == expected.flags.c_contiguous
    else:
        assert actual == expected


def assert_whole(twin, model, X, path_tolerance=1e-13, has_path=True):
    def public(estimator):
        return {name for name in vars(estimator) if not name.startswith("_")}

    for name in ("predict", "decision_function", "predict_proba"):
        assert hasattr(twin, name) == hasattr(model, name)
        if hasattr(model, name):
            assert_identical(getattr(twin, name)(X), getattr(model, name)(X))
    assert type(twin) is type(model)
    assert public(twin) == public(model)
    for name in public(model) - {"path_"}:
        assert_identical(getattr(twin, name), getattr(model, name))
    if not has_path or (path := getattr(model, "path_", None)) is None:
        assert getattr(twin, "path_", None) is None
        return
    assert vars(twin.path_).keys() == vars(path).keys()
    assert (twin.path_.max_time, twin.path_.total_weight) == (path.max_time, path.total_weight)
    assert twin.path_.feature_names == path.feature_names
    times = min(path.max_time, 1e3) * np.array([0, 1e-4, 0.03, 1])
    tolerance = max(path_tolerance, 100 * np.finfo(path.dtype).eps)
    for call in (
        lambda p: p.coef(times),
        lambda p: p.intercept(times),
        lambda p: p.predict(X, times),
    ):
        actual, expected = call(twin.path_), call(path)
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        assert_close(actual, expected, tolerance)


def fitted(kind, n=60, p=7, targets=None, **parameters):
    X, y = problem(n, p, targets)
    if sklearn.base.is_classifier(kind()):
        y = np.array(["low", "middle", "top"])[np.argsort(np.argsort(y)) * 3 // n]
    return kind(**parameters).fit(X, y), X, y


# Whole models


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shape", [(60, 7), (30, 90)], ids=["tall", "wide"])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_every_estimator_comes_back_whole(kind, shape, dtype, store, file):
    model, X, y = fitted(kind, *shape)
    X = store(X.astype(dtype))
    model.fit(X, y, uneven_weights(len(y)))
    twin = reloaded(model, file)
    assert_whole(twin, model, X)
    first = file.read_bytes()
    save(twin, file, keep_path=True)
    assert file.read_bytes() == first
    for source in model, twin:
        assert_whole(reloaded(source, file, keep_path=False), model, X, has_path=False)
        assert_whole(pickle.loads(pickle.dumps(source)), model, X, has_path=False)
        assert_whole(copy.deepcopy(source), model, X)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.fixed_dictionaries(
        {
            "method": st.sampled_from(["auto", "ridge", "gf", "gd", "cg", ["ridge", "cg", "gd"]]),
            "engine": st.sampled_from(["exact", "krylov"]),
            "penalty": st.sampled_from([0.0, 0.1]),
            "cv": st.sampled_from([None, 3]),
            "alpha_per_target": st.booleans(),
            "fit_intercept": st.booleans(),
            "standardize": st.booleans(),
            "store_predictions": st.booleans(),
        }
    ),
    st.sampled_from([(24, 1), (24, 5), (12, 40)]),
    st.sampled_from([None, 1, 3]),
    st.sampled_from([np.asarray, np.asfortranarray, scipy.sparse.csr_array]),
)
def test_any_path_regressor_comes_back_whole(file, parameters, shape, targets, store):
    X, y = problem(*shape, targets)
    model = PathRegressor(**parameters).fit(store(X), y)
    assert_whole(reloaded(model, file), model, store(X))


@pytest.mark.parametrize(
    ("kind", "targets", "parameters"),
    [
        (PathRegressor, None, {"alphas": 2.0}),
        (PathRegressor, 2, {"alphas": 0}),
        (PathRegressor, 2, {"stop": "discrepancy", "noise_std": [1.5, 2.0]}),
        (PathRegressor, None, {"stop": "cp"}),
        (PathClassifier, None, {"alphas": 2.0}),
        (PathClassifier, None, {"alpha_per_target": True, "cv": 3, "store_predictions": True}),
        (RidgeCV, None, {"store_cv_results": True}),
        (RidgeCV, 1, {"store_cv_results": True, "alpha_per_target": True}),
        (RidgeCV, 3, {"store_cv_results": True, "alpha_per_target": True}),
        (RidgeClassifierCV, None, {"store_cv_results": True, "fit_intercept": False}),
        (StochasticRegressor, 2, {"schedule": "staircase", "validation_fraction": 0}),
        (StochasticRegressor, 1, {"step_size": [0.01, 0.001], "penalty": 0.1}),
    ],
)
def test_each_way_of_fitting_comes_back_whole(kind, targets, parameters, file):
    model, X, _ = fitted(kind, targets=targets, **parameters)
    assert_whole(reloaded(model, file), model, X)


@pytest.mark.parametrize("kind", [PathRegressor, RidgeCV, StochasticRegressor])
def test_a_model_of_nothing_comes_back_whole(kind, engine, file):
    X, y = problem(20, 3)
    options = {"engine": engine} if kind is PathRegressor else {}
    for model in kind(**options).fit(0 * X, y), kind(**options).fit(X, 0 * y):
        assert_whole(reloaded(model, file), model, X)


@pytest.mark.parametrize("method", ["gd", "cg"])
def test_a_loaded_path_keeps_its_clock_and_its_end(method, file):
    X, y = problem(400, 150, noise=8)
    model = PathRegressor(method, engine="krylov").fit(X, y)
    path = reloaded(model, file).path_
    assert_identical(path.time_at([1, 2.5]), model.path_.time_at([1, 2.5]))
    assert_identical(path.predict(X, path.max_time), model.path_.predict(X, path.max_time))
    with pytest.raises(ValueError, match="This path ends"):
        path.coef(2 * path.max_time)


@pytest.mark.parametrize("kind", KINDS)
def test_feature_names_are_kept_and_checked(kind, file):
    model, X, y = fitted(kind, p=4)
    frame = pd.DataFrame(X, columns=["$", "größe\0", "\U0001f600", '"a"\n'])
    twin = reloaded(model.fit(frame, y), file)
    assert_whole(twin, model, frame)
    with pytest.raises(ValueError, match="same order"):
        twin.predict(frame[frame.columns[::-1]])


class Colour(enum.StrEnum):
    RED = "red"
    BLUE = "blue"


@pytest.mark.parametrize("kind", [PathClassifier, RidgeClassifierCV])
@pytest.mark.parametrize(
    "classes",
    [
        np.array([False, True]),
        np.array([-3, 7, 2**62]),
        np.array([1, 200], np.uint8),
        np.array([1.0, 5.0], np.float32),
        np.array(["", "é", "nan"]),
        np.array(["a", "a\0", "\ud800", "$"], object),
        np.array([*Colour], object),
        np.array(["2020-02-29", "1969-01-01"], "datetime64[D]"),
        np.array([1, 2, 3], "timedelta64[ns]"),
    ],
    ids=lambda classes: str(classes.dtype),
)
def test_classes_of_any_type_are_kept(kind, classes, file):
    X, y = problem(60, 4)
    labels = classes[np.argsort(np.argsort(y)) * len(classes) // 60]
    model = kind().fit(X, labels)
    twin = reloaded(model, file)
    assert_whole(twin, model, X)
    assert_identical(twin.classes_, model.classes_)
    assert len(set(twin.predict(X))) > 1


@pytest.mark.parametrize("kind", [PathClassifier, RidgeClassifierCV])
@pytest.mark.parametrize("count", [2, 3])
def test_several_labels_a_row_are_kept(kind, count, file):
    X, Y = problem(60, 4, count)
    model = kind(class_weight=[{0: 1, 1: 2.5}] * count).fit(X, np.median(Y, axis=0) < Y)
    assert_whole(reloaded(model, file), model, X)


@pytest.mark.parametrize("kind", [PathRegressor, RidgeCV, StochasticRegressor])
def test_edits_are_kept_and_can_still_be_made(kind, file):
    model, X, _ = fitted(kind, targets=3)
    twin = reloaded(model, file)
    for each in model, twin:
        each.coef_[:, 2] = 0
        each.intercept_ += 5
    assert_whole(twin, model, X)
    assert_close(reloaded(model, file).predict(X), X @ model.coef_.T + model.intercept_)

    model.coef_, model.intercept_ = model.coef_[::2], [1, 2]
    twin = reloaded(reloaded(model, file), file)
    assert_identical(twin.predict(X), model.predict(X))
    assert twin.predict(X).shape == (60, 2)


def test_a_float32_model_keeps_its_float64_intercept(file):
    X, y = problem(200, 3)
    X = (X + 1e5).astype(np.float32)
    model = PathRegressor().fit(X, y)
    assert_identical(reloaded(model, file).predict(np.float64(X)), model.predict(np.float64(X)))


@pytest.mark.parametrize("kind", [PathRegressor, RidgeCV])
def test_a_huge_coef_is_neither_built_nor_saved(kind, file):
    X, Y = problem(20, 6000, 1500)
    model, coef_bytes = kind(alphas=[300.0], cv=3).fit(X, Y), 8 * 6000 * 1500
    assert peak_bytes(lambda: reloaded(model, file).predict(X)) < coef_bytes / 5
    assert file.stat().st_size < coef_bytes / 20
    twin = load(file)
    assert_close(twin.predict(X), model.predict(X), 1e-12)
    assert "coef_" not in vars(model) | vars(twin)
    assert_identical(twin.intercept_, model.intercept_)
    assert_close(twin.coef_, model.coef_, 1e-12)
    assert_identical(reloaded(model, file).predict(X), model.predict(X))


@pytest.mark.parametrize("kind", KINDS)
def test_a_model_of_tensors_loads_with_numpy_arrays(kind, file):
    torch = pytest.importorskip("torch")
    model, X, y = fitted(kind)
    X = X.astype(np.float32)
    twin = reloaded(model.fit(torch.asarray(X), y), file)
    assert type(twin.coef_) is np.ndarray
    assert isinstance(twin.intercept_, np.ndarray | np.float32)
    assert_identical(twin.predict(X), model.predict(X))
    if hasattr(model, "path_"):
        assert_identical(twin.path_.coef(1e-3), np.asarray(model.path_.coef(1e-3)))


def shop_table(file, n=90):
    """A CSV file with each kind of column."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "$": rng.normal(size=n).round(3),
            "town": rng.choice(["Århus", "Bern", "Cork"], n),
            "day": np.datetime64("2020-01-01") + rng.integers(900, size=n),
        }
    )
    frame["price"] = (frame["$"] + 2 * frame["town"].factorize()[0] + rng.normal(size=n) / 3).round(
        3
    )
    frame.loc[::9, "$"] = np.nan
    frame.to_csv(file, index=False)
    return frame


@pytest.mark.parametrize("target", ["price", "town"])
def test_a_table_model_comes_back_whole(target, tmp_path):
    table, file = tmp_path / "table.csv", tmp_path / "model"
    frame = shop_table(table)
    result = CliRunner().invoke(app, ["fit", str(table), "--target", target, "--output", str(file)])
    assert result.exit_code == 0, result.output
    model = load(file)
    truth, predicted = frame[target].to_numpy(), model.predict(table)
    assert np.mean(truth == predicted if target == "town" else abs(truth - predicted) < 0.7) > 0.55

    X = model.encode(table, ReadOptions())[0]
    model.estimator.fit(X, truth)
    twin = reloaded(model, file)
    assert twin.to_record() == model.to_record()
    assert_identical(twin.predict(frame), model.predict(frame))
    assert_whole(twin.estimator, model.estimator, X)
    with pytest.raises(ModelFileError, match="table's"):
        load(with_record(file, lambda record: record["table"]["encoding"]["columns"].pop()))


# Parameters

SPLITS = [*model_selection.KFold(3).split(range(60))]


@pytest.mark.parametrize(
    "parameters",
    [
        {"cv": SPLITS},
        {"cv": [(range(40), pd.RangeIndex(40, 60)), (np.arange(60) > 9, [*range(9)])]},
        {"cv": model_selection.KFold(4, shuffle=True, random_state=3)},
        {"cv": model_selection.ShuffleSplit(2, test_size=9, random_state=np.random.RandomState(1))},
        {"cv": model_selection.RepeatedKFold(n_splits=3, n_repeats=2, random_state=0)},
        {"cv": model_selection.TimeSeriesSplit(3, gap=2, max_train_size=20)},
        {"cv": model_selection.PredefinedSplit(np.arange(60) % 4 - 1)},
        {"alphas": pd.Series([0.5, 30.0]), "scoring": "r2", "method": ("gf", "cg")},
        {"alphas": range(1, 90, 20), "tol": np.float32(0.01), "fit_intercept": np.False_},
    ],
)
def test_a_loaded_model_refits_with_the_same_settings(parameters, file):
    model, X, y = fitted(PathRegressor, **parameters)
    twin = reloaded(model, file)
    assert_identical(twin.fit(X, y).cv_curves_, model.fit(X, y).cv_curves_)


def test_every_splitter_of_scikit_learn_gives_the_same_splits(file):
    model, X, y = fitted(PathClassifier)
    needs = {"LeavePOut": [1], "LeavePGroupsOut": [2], "PredefinedSplit": [np.arange(60) % 3]}
    names = [name for name in model_selection.__all__ if name.endswith(("Fold", "Split", "Out"))]
    kinds = [getattr(model_selection, name) for name in names if not name.startswith("Base")]
    assert len(kinds) >= 15
    for kind in kinds:
        model.cv = kind(*needs.get(kind.__name__, []))
        if "Shuffle" in kind.__name__ or "Repeated" in kind.__name__:
            model.cv.random_state = 4
        groups = np.arange(60) % 6 if "Group" in kind.__name__ else None
        splitters = reloaded(model, file).cv, model.cv
        assert_identical(*([*cv.split(X, y, groups)] for cv in splitters))


@pytest.mark.parametrize(
    "source",
    [
        np.random.RandomState,
        np.random.default_rng,
        lambda s: np.random.Generator(np.random.MT19937(s)),
    ],
)
def test_a_random_generator_goes_on_where_it_was(source, file):
    model, X, y = fitted(StochasticRegressor, random_state=source(5))
    twin, before = reloaded(model, file), model.coef_
    assert_identical(twin.fit(X, y).coef_, model.fit(X, y).coef_)
    assert not np.array_equal(model.coef_, before)


class Halves(model_selection.KFold):
    def split(self, X, y=None, groups=None):
        yield np.arange(30), np.arange(30, 60)


def secret_score(model, X, y, secret):
    return -np.abs(model.predict(X) - y).max()


@pytest.mark.parametrize(
    ("kind", "name", "make"),
    [
        (PathRegressor, "cv", Halves),
        (PathRegressor, "cv", lambda: (split for split in SPLITS)),
        (RidgeCV, "cv", Halves),
        (PathRegressor, "scoring", lambda: make_scorer(mean_absolute_error)),
        (RidgeCV, "scoring", lambda: functools.partial(secret_score, secret="swordfish")),
        (PathClassifier, "scoring", lambda: lambda model, X, y: np.mean(model.predict(X) == y)),
        (StochasticRegressor, "random_state", lambda: np.random.Generator(np.random.Philox(1))),
    ],
)
def test_a_parameter_that_is_code_stops_a_refit_until_it_is_set_again(kind, name, make, file):
    model, X, y = fitted(kind, **{name: make()})
    twin = reloaded(reloaded(model, file), file)
    assert b"swordfish" not in file.read_bytes()
    for each in twin, clone(twin):
        with pytest.raises(ValueError, match=f"saved.*{name}"):
            each.fit(X, y)
    assert_identical(twin.predict(X), model.predict(X))
    assert_identical(twin.set_params(**{name: make()}).fit(X, y).coef_, model.coef_)


def test_requests_for_metadata_are_kept(file):
    model = fitted(PathRegressor)[0]
    with sklearn.config_context(enable_metadata_routing=True):
        model.set_fit_request(groups="site", sample_weight=True)
    routing = sklearn.base.BaseEstimator.get_metadata_routing(reloaded(model, file))
    assert routing.fit.requests == {"groups": "site", "sample_weight": True}


PLAIN = arrays.scalar_dtypes() | arrays.unicode_string_dtypes()
KEYS = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.sampled_from(["$", "array"])
    | st.text()
    | st.dates()
    | st.datetimes(timezones=st.sampled_from([None, datetime.UTC]))
)
LEAVES = (
    KEYS
    | st.floats()
    | PLAIN.filter(lambda dtype: dtype.kind not in "cU").flatmap(arrays.from_dtype)
    | arrays.arrays(
        PLAIN.filter(lambda dtype: dtype.kind != "c"), arrays.array_shapes(min_dims=0, min_side=0)
    ).flatmap(lambda array: st.sampled_from([array, array.T]))
)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    st.recursive(
        LEAVES, lambda s: st.lists(s) | st.tuples(s, s) | st.dictionaries(KEYS, s), max_leaves=6
    )
)
def test_any_plain_value_comes_back_identical(file, value):
    with file.open("wb") as out:
        archive.write(out, value)
    with file.open("rb") as source:
        assert_identical(archive.read(source, "file")[0], value)


# Training rows


def holds(file, X):
    """Whether the file has the entries of X."""
    with np.load(file) as members:
        found = [members[name].ravel() for name in members if name.startswith("arrays/")]
    numbers = np.concatenate([each for each in found if each.dtype.kind == "f"])
    entries = X.data if scipy.sparse.issparse(X) else X[X != 0]
    return np.isin(entries, numbers).mean() > 0.2


def documents(n, p, targets=None):
    X, y = word_counts(n, p, 20, targets)
    X = X.astype(np.float64)
    X.data += np.random.default_rng(0).random(X.nnz)
    return X, y


def test_a_small_wide_model_is_saved_without_its_rows(file):
    X, y = problem(30, 200)
    model = PathRegressor(fit_intercept=False).fit(X, y)
    assert_array_equal(model.path_.segments[0].left.T, X)
    assert_whole(reloaded(model, file), model, X)
    assert not holds(file, X)


@pytest.mark.parametrize(
    ("method", "targets"), [("auto", None), ("cg", None), ("gd", 2), ("gf", 5)]
)
def test_a_sparse_wide_model_is_saved_without_its_rows(method, targets, file):
    X, y = documents(120, 100_000, targets)
    model = PathRegressor(method, engine="exact", cv=3).fit(X, y)
    assert_whole(reloaded(model, file, keep_rows=True), model, X)
    assert holds(file, X)
    twin = reloaded(load(file), file)
    assert not holds(file, X)
    assert file.stat().st_size < model.coef_.nbytes + 4 * 2**20
    assert_whole(twin, model, X, 1e-8)
    assert_whole(reloaded(twin, file), twin, X)
    dense = X[:3].toarray()
    assert_close(twin.path_.predict(dense, [0.5] * 200), model.path_.predict(dense, [0.5] * 200))


def test_a_path_far_larger_than_its_sparse_rows_is_saved_as_rows_with_a_warning(file, monkeypatch):
    monkeypatch.setattr("ridgepath.saving.paths._BASE_BYTES", 0)
    X, Y = documents(80, 100_000, 90)
    model = PathRegressor(engine="exact").fit(X, Y)
    with pytest.warns(TrainingRowsWarning, match="will hold training rows") as caught:
        twin = reloaded(model, file)
    assert caught[0].filename == __file__
    assert holds(file, X)
    assert_whole(twin, model, X)
    save(twin, file)
    assert not holds(file, X)


# Streams


def stream(n=3000, targets=None):
    X, y = problem(n, 6, targets)
    return X * [1, 1, 1, 30, 1, 0.1], y, uneven_weights(n) + 0.1


@pytest.mark.parametrize("targets", [None, 1, 3])
@pytest.mark.parametrize("grouped", [False, True])
def test_a_stream_of_sums_goes_on_as_if_never_saved(targets, grouped, store, file):
    X, y, w = stream(600, targets)
    groups = np.random.default_rng(0).integers(20, size=600).astype(str)
    model, twin = PathRegressor(cv=4, standardize=True), PathRegressor(cv=4, standardize=True)
    for rows in np.split(np.arange(600), [101, 350]):
        for each in model, twin:
            each.partial_fit(store(X[rows]), y[rows], w[rows], groups[rows] if grouped else None)
        twin, before = reloaded(twin, file), twin
        assert_whole(twin, before, X)
        assert not holds(file, X[rows])
    assert twin.method_ == model.method_
    for name in "coef_", "intercept_", "alpha_", "cv_scores_":
        assert_close(getattr(twin, name), getattr(model, name), 1e-9)


def test_a_stream_that_cannot_be_tuned_yet_is_saved_and_goes_on(file):
    X, y, _ = stream(200)
    frame = pd.DataFrame(X, columns=[*"abcdef"])
    model = PathRegressor().partial_fit(frame[:50], y[:50], groups=np.zeros(50))
    twin = reloaded(model, file)
    with pytest.raises(ValueError, match="one fold or group"):
        twin.predict(frame)
    for each in model, twin:
        each.partial_fit(frame[50:], y[50:], groups=np.arange(150) % 7)
    assert_close(twin.predict(frame), model.predict(frame), 1e-9)


# Files of earlier releases

SAMPLES = Path(__file__).parent / "saved"
SAVED = sorted(SAMPLES.glob("v*/*.ridgepath"))


def test_every_format_version_has_its_sample_files():
    for version in range(1, archive.VERSION + 1):
        assert sum(path.parent.name == f"v{version}" for path in SAVED) >= 16


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("path", SAVED, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_file_of_an_earlier_release_gives_what_it_gave(path):
    model = load(path)
    with np.load(path.with_suffix(".npz")) as members:
        expected = dict(members)
    X = expected.get("X", path.with_suffix(".csv"))
    tolerance = 1e-5 if getattr(X, "dtype", None) == np.float32 else 1e-9
    for name in expected.keys() & {"predict", "decision_function", "predict_proba"}:
        if expected[name].dtype.kind == "f":
            assert_close(getattr(model, name)(X), expected[name], tolerance)
        else:
            assert_array_equal(getattr(model, name)(X), expected[name])
    for name in expected.keys() & {"alpha_", "intercept_"}:
        assert_array_equal(getattr(model, name), expected[name])
    if "path" in expected:
        assert_close(model.path_.predict(X, expected["times"]), expected["path"], tolerance)
    if "continued" in expected:
        model.partial_fit(
            X, expected["y"], **{k: expected[k] for k in expected.keys() & {"groups"}}
        )
        assert_close(model.predict(X), expected["continued"], tolerance)


# Bad files


def rewritten(file, change, compression=zipfile.ZIP_STORED):
    """A copy with right checksums, after ``change`` has had the dict of its members."""
    with zipfile.ZipFile(file) as source:
        members = {name: source.read(name) for name in source.namelist()}
    change(members)
    other = file.with_name("rewritten")
    with zipfile.ZipFile(other, "w", compression) as out:
        for name, content in members.items():
            out.writestr(name, content)
    return other


def npy(array):
    out = io.BytesIO()
    np.save(out, array)
    return out.getvalue()


def test_a_file_cut_anywhere_is_refused(file):
    save(fitted(RidgeCV)[0], file)
    whole = file.read_bytes()
    for length in range(0, len(whole), 7):
        file.write_bytes(whole[:length])
        with pytest.raises(ModelFileError, match="damaged" if length >= 44 else "not a ridgepath"):
            load(file)


def test_no_flipped_bit_changes_a_model(file):
    model, X, _ = fitted(RidgeClassifierCV)
    save(model, file)
    whole, refused = file.read_bytes(), 0
    for at in range(len(whole)):
        damaged = bytearray(whole)
        damaged[at] ^= 1 << at % 8
        file.write_bytes(damaged)
        try:
            twin = load(file)
        except ModelFileError:
            refused += 1
        else:  # a date, or another field that ZIP readers pass over
            assert_whole(twin, model, X)
    assert refused > 0.8 * len(whole)


def test_a_flipped_bit_deep_in_a_large_array_is_found(file):
    save(fitted(RidgeCV, 5, 300_000)[0], file)
    damaged = bytearray(file.read_bytes())
    damaged[len(damaged) // 3] ^= 1
    file.write_bytes(damaged)
    with pytest.raises(ModelFileError, match="CRC"):
        load(file)


@pytest.mark.parametrize("kind", [*KINDS, "stream", "sums"])
def test_each_missing_or_misshapen_member_is_refused(kind, file):
    if kind == "stream":
        model = StochasticRegressor().partial_fit(*stream(700, 3))
    elif kind == "sums":
        model = PathRegressor().partial_fit(*stream(700, 3))
    else:
        model = fitted(kind, targets=None if "Classifier" in kind.__name__ else 3)[0]
    save(model, file, keep_path=True)
    with np.load(file) as members:
        contents = {f"{name}.npy": members[name] for name in members if "arrays" in name}
        pattern = r'"(?:cv_scores|rows)": {"\$": "array", "member": "(.*?)"'
        any_length = re.findall(pattern, members["model.json"].decode())
    for name in ["model.json", "ridgepath.json", *contents]:
        with pytest.raises(ModelFileError):
            load(rewritten(file, lambda members, name=name: members.pop(name)))
    for name, array in contents.items():
        wrongs = [array[..., None], array.astype(complex if array.dtype.kind == "f" else "V4")]
        if name not in any_length:
            wrongs.append(np.concatenate([array, np.ones((1, *array.shape[1:]), array.dtype)]))
        for wrong in wrongs:
            with pytest.raises(ModelFileError):
                load(rewritten(file, functools.partial(dict.update, **{name: npy(wrong)})))


def with_record(file, change):
    def edit(members):
        record = json.loads(members["model.json"])
        change(record)
        members["model.json"] = json.dumps(record)

    return rewritten(file, edit)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda r: r.update(estimator="os.system"), "estimator should be one of"),
        (lambda r: r.pop("centre"), "centre is missing"),
        (lambda r: r.update(targets=10**12), "targets"),
        (lambda r: r.update(path=3), "path should be a JSON object"),
        (lambda r: r["path"].update(total_weight=-1), "path.total_weight"),
        (lambda r: r["path"].update(methods=r["path"]["methods"][:0]), "path.methods"),
        (lambda r: r["parameters"].update(colour=1), "colour"),
        (lambda r: r["parameters"].update(cv={"$": "\x1b[2J"}), r"unknown kind '\\x1b"),
        (
            lambda r: r["parameters"].update(
                cv={"$": "splitter", "name": "GridSearchCV", "arguments": {}}
            ),
            "GridSearchCV",
        ),
    ],
)
def test_nonsense_in_the_record_is_named(change, message, file):
    save(fitted(PathRegressor)[0], file, keep_path=True)
    with pytest.raises(ModelFileError, match=message):
        load(with_record(file, change))


def test_indices_that_compiled_code_would_trust_are_checked(file):
    model = fitted(StochasticRegressor, random_state=np.random.RandomState(0))[0]
    save(model, file)
    with pytest.raises(ModelFileError, match="position"):
        load(
            with_record(
                file, lambda r: r["parameters"]["random_state"]["state"]["state"].update(pos=10**6)
            )
        )

    X, y, _ = stream(50)
    save(StochasticRegressor().partial_fit(scipy.sparse.csr_array(X), y), file, keep_rows=True)

    def stray(members):
        name = json.loads(members["model.json"])["stream"]["opening"]["X"]["indices"]["member"]
        members[name] = npy(np.load(io.BytesIO(members[name])) + 1)

    with pytest.raises(ModelFileError, match="indices"):
        load(rewritten(file, stray))


def test_inflated_sizes_take_no_memory(file):
    def claim(shape):
        header = io.BytesIO()
        fields = {"descr": "<f8", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(header, fields)
        return rewritten(file, lambda m: m.update({"arrays/0.npy": header.getvalue()}))

    def refuse(other, message):
        def attempt():
            with pytest.raises(ModelFileError, match=message):
                load(other)

        assert peak_bytes(attempt) < 2**20

    save(fitted(RidgeCV)[0], file)
    refuse(claim((10**8,)), "claims the shape")
    refuse(claim((10**12, 0)), "claims the shape")
    padded = {"model.json": b" " * 10**7}
    refuse(rewritten(file, lambda m: m.update(padded), zipfile.ZIP_DEFLATED), "compressed")
    refuse(rewritten(file, lambda m: m.update({"model.json": "[" * 10**5})), "nested")
    refuse(rewritten(file, lambda m: m.update({"ridgepath.json": "[" * 10**5})), "nested")
    content = bytearray(file.read_bytes())
    sizes = content.rindex(b"PK\1\2") + 20
    content[sizes : sizes + 8] = (2**31).to_bytes(4, "little") * 2
    file.write_bytes(content)
    refuse(file, "more bytes than the file has")


def tag(kind, **parts):
    return {"$": kind, **parts}


LONG_RANGE = tag("range", start=0, stop=10**12, step=1)
LARGE_ARRAY = tag("array", member="large.npy")
EMPTY_CSC = {
    "format": "csc",
    "data": tag("array", member="empty.npy"),
    "indices": tag("array", member="empty.npy"),
    "indptr": tag("array", member="pointers.npy"),
}


@pytest.mark.parametrize("parameter", ["alphas", "cv"])
@pytest.mark.parametrize(
    "value",
    [
        tag("tuple", items=LONG_RANGE),
        tag("dict", keys=LONG_RANGE, values=LONG_RANGE),
        tag("dict", keys=[k * (2**61 - 1) for k in range(2000)], values=[0] * 2000),
        tag("objects", shape=[10**12], items=LONG_RANGE),
        tag("objects", shape=LONG_RANGE, items=[]),
        tag("objects", shape=[1000, 1000, 1000, 0], items=[]),
        tag("scalar", type="float64", value=LONG_RANGE),
        tag("scalar", type=None, value=["x" * 10**4] + [""] * 10**4),
        tag("sparse", shape=[10**12, 1], **EMPTY_CSC),
        tag("sparse", shape=[1, 1], **EMPTY_CSC | {"data": LONG_RANGE}),
        tag("splitter", name="PredefinedSplit", arguments={"test_fold": LONG_RANGE}),
        tag("splitter", name="PredefinedSplit", arguments={"test_fold": [LARGE_ARRAY] * 1000}),
        tag("RandomState", state={"bit_generator": "MT19937", "state": {"key": LONG_RANGE}}),
        tag("not saved", parameter=LONG_RANGE, was=""),
        functools.reduce(lambda inner, _: tag("tuple", items=[inner]), range(100), 0),
    ],
    ids=lambda value: value["$"],
)
def test_a_short_value_cannot_expand_to_a_large_one(parameter, value, file):
    def add_value(members):
        record = json.loads(members["model.json"])
        record["parameters"][parameter] = value
        members["model.json"] = json.dumps(record)
        members["large.npy"] = npy(np.zeros(10**5, np.int8))
        members["empty.npy"], members["pointers.npy"] = npy(np.arange(0)), npy(np.zeros(2, int))

    def load_edited():
        with pytest.raises(ModelFileError, match="damaged"):
            load(edited)

    save(fitted(PathClassifier)[0], file)
    edited = rewritten(file, add_value)
    assert peak_bytes(load_edited) < 2 * 2**20


def find_leaves(value, keys=()):
    """The sequence of keys that leads to each JSON value in ``value``."""
    yield keys
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value[:1]):
            yield from find_leaves(item, (*keys, key))


@pytest.mark.parametrize(
    "name",
    ["targets", "lazy", "sparse_rows", "multilabel", "sgd_stream", "sums", "table", "matrix"],
)
@pytest.mark.parametrize("version", range(1, archive.VERSION + 1))
def test_no_number_or_range_in_the_record_sizes_an_allocation(version, name, file):
    def load_edited():
        with contextlib.suppress(ModelFileError):
            load(edited)

    def replace_leaf(keys, replacement, record):
        functools.reduce(operator.getitem, keys[:-1], record)[keys[-1]] = replacement

    file.write_bytes((SAMPLES / f"v{version}" / f"{name}.ridgepath").read_bytes())
    load(file)
    with zipfile.ZipFile(file) as members:
        leaves = [*find_leaves(json.loads(members.read("model.json")))][1:]
    for keys, replacement in itertools.product(leaves, [10**7, LONG_RANGE]):
        if keys[-1] not in ("$", "member"):
            edited = with_record(file, functools.partial(replace_leaf, keys, replacement))
            assert peak_bytes(load_edited) < 2 * 2**20, keys


def test_long_ranges_and_shared_arrays_in_a_list_of_splits_are_kept(file):
    model, train = fitted(RidgeCV)[0], np.arange(10**5)
    model.cv = [(train, range(10**9, 10**9 + 10**8))] * 200
    twin = reloaded(model, file)
    assert_identical(twin.cv[-1], model.cv[-1])
    assert twin.cv[0][0] is twin.cv[-1][0]


class Tripwire:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_foreign_files_are_refused_and_no_pickle_is_opened(file, tmp_path):
    wire, other = Tripwire(tmp_path / "tripped"), io.BytesIO()
    np.savez(other, coef=np.ones(3))
    for content, message in [
        (pickle.dumps(wire), "not a ridgepath model. It looks like a pickle"),
        (b"x,y\n1,2\n" * 99, "not a ridgepath model"),
        (other.getvalue(), "not a ridgepath model"),
        (npy(np.ones(99)), "not a ridgepath model"),
        (b"", "empty"),
    ]:
        file.write_bytes(content)
        with pytest.raises(ModelFileError, match=message):
            load(file)
    save(fitted(RidgeCV)[0], file)
    with pytest.raises(ModelFileError, match="not plain data"):
        load(rewritten(file, lambda m: m.update({"arrays/0.npy": npy(np.array([wire]))})))
    assert not wire.path.exists()
    with pytest.raises(FileNotFoundError):
        load(tmp_path / "absent")


def test_a_newer_file_asks_for_an_upgrade(file):
    header = {"format": "ridgepath model", "version": archive.VERSION + 1, "written_by": "9.1"}
    save(fitted(RidgeCV)[0], file)
    newer = {"ridgepath.json": json.dumps(header), "model.json": "anything"}
    with pytest.raises(ModelFileError, match=r"from ridgepath '9\.1'.*upgrade"):
        load(rewritten(file, lambda members: members.update(newer)))


# Failing to save


class Mine(RidgeCV):
    pass


def test_what_cannot_be_saved_leaves_the_old_file_alone(tmp_path):
    file, (X, y) = tmp_path / "model", problem()
    file.write_bytes(b"old")
    broken = RidgeCV().fit(X, y)
    broken.coef_ = broken.coef_[:3]
    for model, error, message in [
        *((kind(), NotFittedError, "not fitted") for kind in KINDS),
        (linear_model.RidgeCV().fit(X, y), TypeError, "got a sklearn"),
        (make_pipeline(RidgeCV()).fit(X, y), TypeError, "Pipeline"),
        (Mine().fit(X, y), TypeError, "subclass"),
        (str(file), TypeError, "got a str"),
        (broken, ValueError, r"coef should be .* \(7,\)"),
    ]:
        with pytest.raises(error, match=message):
            save(model, file)
    assert [*tmp_path.iterdir()] == [file] and file.read_bytes() == b"old"


@pytest.mark.parametrize("error", [KeyboardInterrupt, OSError])
@pytest.mark.parametrize("step", ["numpy.lib.format.write_array_header_1_0", "os.fsync"])
def test_an_interrupted_save_leaves_the_old_file_alone(error, step, tmp_path, monkeypatch):
    def fail(*arguments):
        raise error

    file = tmp_path / "model"
    file.write_bytes(b"old")
    monkeypatch.setattr(step, fail)
    with pytest.raises(error):
        save(fitted(RidgeCV)[0], file)
    assert [*tmp_path.iterdir()] == [file] and file.read_bytes() == b"old"


@posix
def test_a_killed_save_leaves_the_old_file_alone(tmp_path):
    program = """
import os, sys, numpy.lib.format
from ridgepath.saving import load, save
model = load(sys.argv[1])
model.intercept_ += 1
numpy.lib.format.write_array_header_1_0 = lambda *_: os.kill(os.getpid(), 9)
save(model, sys.argv[1])
"""
    file, (model, X, _) = tmp_path / "model", fitted(RidgeCV)
    save(model, file)
    assert subprocess.run([sys.executable, "-c", program, file]).returncode == -9
    assert_whole(load(file), model, X)


@posix
def test_a_replaced_file_keeps_its_permissions_and_its_links(tmp_path):
    file, link = tmp_path / "file", tmp_path / "link"
    link.symlink_to(file)
    for content, mode in [(b"first", 0o600), (b"second", 0o666), (b"third", None)]:
        before = file.stat().st_mode if file.exists() else None
        with replacing(link) as out:
            out.write(content)
        assert link.is_symlink() and file.read_bytes() == content
        assert before in (None, file.stat().st_mode)
        file.chmod(mode or 0o444)
    if not os.access(file, os.W_OK):
        with pytest.raises(PermissionError), replacing(file):
            pass
    assert {*tmp_path.iterdir()} == {file, link}


@posix
def test_a_pipe_is_written_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    with replacing(pipe) as out:
        out.write(b"text")
    assert os.read(reader, 9) == b"text" and stat.S_ISFIFO(pipe.stat().st_mode)
    os.close(reader)


def test_a_text_wrapper_may_close_the_file_and_errors_name_the_path(tmp_path):
    with replacing(tmp_path / "file") as out, io.TextIOWrapper(out, "utf-8") as text:
        text.write("é")
    assert (tmp_path / "file").read_text("utf-8") == "é"
    with pytest.raises(FileNotFoundError, match=r"named'$"), replacing(tmp_path / "no" / "named"):
        pass
