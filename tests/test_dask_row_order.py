"""Columns of a shuffled Dask data frame are refused, and those of any other frame are fitted."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from references import assert_close, problem

from ridgepath import PathClassifier, PathRegressor, RidgeCV, StochasticRegressor

FEATURES = ["a", "variable"]  # xarray's arrays have an attribute of the second name
LOOKUP = pd.DataFrame({"key": np.arange(20), "z": np.arange(20.0)})
SHUFFLES = {
    "sort": lambda frame: frame.sort_values("key"),
    "set_index": lambda frame: frame.set_index("key"),
    "staged shuffle": lambda frame: frame.repartition(npartitions=40).shuffle("key"),
    "merge": lambda frame: frame.merge(dd.from_pandas(LOOKUP, npartitions=4), broadcast=False),
    "broadcast": lambda frame: frame.merge(dd.from_pandas(LOOKUP, npartitions=2), broadcast=True),
    "drop_duplicates": lambda frame: frame.drop_duplicates(split_out=3),
}
ORDERED = {
    "filter": lambda frame: frame[frame.key > 3],
    "standardize": lambda frame: frame.assign(a=(frame.a - frame.a.mean()) / frame.a.std()),
    "repartition": lambda frame: frame.repartition(npartitions=3),
    "rolling": lambda frame: (
        frame.repartition(npartitions=2).rolling(3, center=True).sum().dropna()
    ),
    "cumsum": lambda frame: frame.cumsum(),
    "aggregate": lambda frame: frame.groupby("key").mean().repartition(npartitions=2),
    "lookup": lambda frame: frame.merge(LOOKUP),
    "delayed": lambda frame: dd.from_delayed([dask.delayed(pd.concat)(frame.to_delayed())]),
    "persisted": lambda frame: frame.sort_values("key").persist(),
}


@pytest.fixture
def frame():
    X, y = problem(600, 2)
    keys = np.random.default_rng(0).integers(0, 20, len(y))
    with dask.config.set(scheduler="threads"):
        yield dd.from_pandas(pd.DataFrame(X, columns=FEATURES).assign(y=y, key=keys), npartitions=4)


@pytest.mark.parametrize("shuffle", SHUFFLES.values(), ids=SHUFFLES)
@pytest.mark.parametrize("method", ["disk", "tasks"])
def test_shuffled_columns_and_their_arrays_are_refused(frame, shuffle, method):
    with dask.config.set({"dataframe.shuffle.method": method}):
        frame = shuffle(frame)
        X, y = frame[FEATURES], frame.y
        for data in (X, y), (2 * X.to_dask_array(), y.to_dask_array()):
            with pytest.raises(ValueError, match=r"X comes from .* shuffled"):
                RidgeCV().fit(*data)


def test_every_argument_is_checked(frame):
    column = frame.sort_values("key").key.to_dask_array(lengths=True)
    X, y = problem(600, 2)
    model = PathRegressor().fit(X, y)
    calls = [
        lambda: PathRegressor().partial_fit(da.from_array(X), column),
        lambda: PathClassifier().fit(X, column),
        lambda: StochasticRegressor().fit(X, y, column),
        lambda: RidgeCV().fit(X, y, groups=column),
        lambda: model.score(da.stack([column, column], axis=1), y),
    ]
    for call in calls:
        with pytest.raises(ValueError, match="shuffled"):
            call()


def test_arrays_inside_xarray_are_checked(frame):
    xarray = pytest.importorskip("xarray")

    def fit(frame):
        columns = frame[FEATURES], frame.y
        return RidgeCV().fit(*(xarray.DataArray(c.to_dask_array(lengths=True)) for c in columns))

    assert_close(fit(frame).coef_, RidgeCV().fit(*problem(600, 2)).coef_)
    with pytest.raises(ValueError, match="shuffled"):
        fit(frame.sort_values("key"))


@pytest.mark.parametrize("transform", ORDERED.values(), ids=ORDERED)
def test_frames_in_a_fixed_order_are_fitted(frame, transform):
    frame = transform(frame)
    X, y, table = frame[FEATURES], frame.y, frame.compute()
    expected = RidgeCV().fit(table[FEATURES], table.y)
    assert_close(RidgeCV().fit(X.to_dask_array(), y.to_dask_array()).coef_, expected.coef_)
    predictions = RidgeCV().fit(X, y).predict(X)
    assert_close(predictions.compute(), expected.predict(table[FEATURES]))


def test_array_operations_that_exchange_blocks_are_fitted():
    X, y = problem(200, 4)
    rechunked = da.from_array(X, chunks=(200, 1)).rechunk((50, 4))
    for lazy in rechunked, dask.optimize(rechunked)[0], dd.from_dask_array(rechunked):
        assert_close(RidgeCV().fit(lazy, y).coef_, RidgeCV().fit(X, y).coef_)
