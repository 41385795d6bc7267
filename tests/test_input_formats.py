"""Sparse, masked and tabular input is read as its values, or refused."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from references import assert_close, problem, word_counts
from sklearn.base import clone
from sklearn.linear_model import Ridge

from ridgepath import (
    PathClassifier,
    PathRegressor,
    RidgeClassifierCV,
    RidgeCV,
    StochasticRegressor,
    regularization_path,
)
from ridgepath.data.compiled_sparse import SparseKernels

ESTIMATORS = [
    PathRegressor(),
    PathClassifier(),
    RidgeCV(),
    RidgeClassifierCV(),
    StochasticRegressor(random_state=0),
]
each_estimator = pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda e: type(e).__name__)


def make_misaligned(array):
    buffer = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    buffer[...] = array
    return buffer


LAYOUTS = {
    "contiguous": np.copy,
    "strided": lambda array: np.column_stack([array, array[::-1]])[:, 0],
    "reversed": lambda array: array[::-1].copy()[::-1],
    "misaligned": make_misaligned,
    "byte-swapped": lambda array: array.astype(array.dtype.newbyteorder()),
}


@pytest.fixture(scope="module")
def sparse_problem():
    """Small whole numbers, and enough of them for the compiled kernels."""
    X, y = word_counts(2500, 300, 25)
    X = scipy.sparse.csr_array(X)
    X.data = 1.0 + np.arange(X.nnz) % 3
    assert X.nnz > 30_000
    return X, y, Ridge(30.0).fit(X.toarray(), y).predict(X.toarray())


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    layouts=st.tuples(*[st.sampled_from(list(LAYOUTS))] * 3),
    data_dtype=st.sampled_from(["f8", "f4", "f2", "g", "i1", "u8"]),
    index_dtypes=st.tuples(
        st.sampled_from(["i2", "u4", "i4", "i8"]), st.sampled_from(["i4", "i8"])
    ),
    sparse_format=st.sampled_from(["csr", "csc"]),
)
def test_sparse_arrays_of_any_layout_and_dtype_give_the_dense_fit(
    sparse_problem, layouts, data_dtype, index_dtypes, sparse_format
):
    X, y, expected = sparse_problem
    X, names = X.asformat(sparse_format, copy=True), ("data", "indices", "indptr")
    for name, layout, dtype in zip(names, layouts, (data_dtype, *index_dtypes)):
        setattr(X, name, LAYOUTS[layout](getattr(X, name).astype(dtype)))
    originals = [getattr(X, name) for name in names]
    model = PathRegressor("ridge", alphas=30.0, engine="krylov", tol=1e-6).fit(X, y)
    assert_close(model.predict(X), expected, 1e-4)
    assert all(getattr(X, name) is original for name, original in zip(names, originals))


@each_estimator
def test_every_estimator_reads_strided_csr(estimator, sparse_problem):
    X, y, _ = sparse_problem
    arrays = tuple(map(LAYOUTS["strided"], (X.data, X.indices, X.indptr)))
    strided, y = scipy.sparse.csr_array(arrays, shape=X.shape), (y > np.median(y)) * 1.0
    assert not strided.data.flags.c_contiguous
    assert_array_equal(clone(estimator).fit(strided, y).coef_, clone(estimator).fit(X, y).coef_)


@pytest.mark.parametrize("lane_count", [1, 3, 11])
def test_sparse_kernels_read_strided_operands_and_reuse_their_workspace(sparse_problem, lane_count):
    X, rng = sparse_problem[0].copy(), np.random.default_rng(0)
    dense, X.data = X.toarray(), LAYOUTS["strided"](X.data)
    kernels, results = SparseKernels(X), []
    for _ in range(2):
        V = rng.standard_normal((X.shape[1], lane_count)).T
        mask = rng.random((X.shape[0], 2))[:, 0]
        results.append((kernels.square(V, mask), (V @ dense.T * mask) @ dense))
    for actual, expected in results:
        assert_close(actual, expected, 1e-12)


@pytest.mark.parametrize("sparse_format", ["csr", "csc"])
@pytest.mark.parametrize("index", [-1, 40, 10**9])
def test_sparse_indices_out_of_bounds_are_refused(sparse_format, index):
    X, y = problem()
    model, X = RidgeCV().fit(X, y), scipy.sparse.csr_array(X).asformat(sparse_format)
    X.indices[9] = index
    for call in (lambda: RidgeCV().fit(X, y), lambda: model.predict(X)):
        with pytest.raises(ValueError, match=rf"X.indices\[9\] is {index}, which is out of bounds"):
            call()
    X.indices[9], X.indptr[2] = 0, X.nnz
    with pytest.raises(ValueError, match="non-decreasing"):
        model.predict(X)


def test_a_large_misaligned_dense_array_gives_the_same_fit():
    X, y = problem(11_000, 100)
    model = PathRegressor("ridge", alphas=30.0, engine="krylov", tol=1e-6)
    assert_close(model.fit(make_misaligned(X), y).coef_, Ridge(30.0).fit(X, y).coef_, 1e-4)


def mask_entry(array, *index):
    masked = np.ma.array(array, mask=False)
    masked[index] = np.ma.masked
    return masked


@each_estimator
def test_masked_entries_are_located(estimator):
    X, y = problem(60, 4)
    y, weights = (y > 3).astype(int), np.ones(60)
    model = clone(estimator).fit(X, y)
    calls = {
        "X has a masked entry at row 17, column 2": [
            lambda: model.fit(mask_entry(X, 17, 2), y),
            lambda: model.fit(list(mask_entry(X, 17, 2)), y),
            lambda: model.predict(mask_entry(X, 17, 2)),
            lambda: regularization_path(mask_entry(X, 17, 2), y),
            lambda: PathRegressor().partial_fit(mask_entry(X, 17, 2), y),
        ],
        "y has a masked entry at row 17": [
            lambda: model.fit(X, mask_entry(y, 17)),
            lambda: model.fit(X, list(mask_entry(y, 17))),
            lambda: model.score(X, mask_entry(y, 17)),
        ],
        "sample_weight has a masked entry at row 17": [
            lambda: model.fit(X, y, mask_entry(weights, 17))
        ],
    }
    if not isinstance(model, StochasticRegressor):
        calls["groups has a masked entry at row 17"] = [
            lambda: model.fit(X, y, groups=mask_entry(np.arange(60) // 3, 17))
        ]
    for message, functions in calls.items():
        for function in functions:
            with pytest.raises(ValueError, match=message):
                function()
    unmasked = clone(estimator).fit(np.ma.array(X, mask=False), np.ma.array(y))
    assert_array_equal(unmasked.coef_, model.coef_)
    assert type(unmasked.predict(np.ma.array(X))) is np.ndarray


def test_masks_are_kept_through_dask_and_files(tmp_path):
    class MaskedFile:
        """Slices are masked arrays, as netCDF4's are."""

        def __init__(self, array):
            self.array, self.shape, self.dtype = array, array.shape, array.dtype

        def __getitem__(self, index):
            return self.array[index]

    da = pytest.importorskip("dask.array")
    X, y = problem(30_000, 6)
    for wrap in MaskedFile, lambda array: da.from_array(array, chunks=7000):
        for model in PathRegressor(), RidgeCV(), StochasticRegressor():
            with pytest.raises(ValueError, match=r"X.* has a masked entry at row 29000, column 2"):
                model.fit(wrap(mask_entry(X, 29_000, 2)), y)
            with pytest.raises(ValueError, match="y has a masked entry at row 29000"):
                model.fit(wrap(X), wrap(mask_entry(y, 29_000)))


@pytest.mark.parametrize("make_table", [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch])
def test_tables_with_decimals_are_read_and_their_column_order_is_checked(make_table):
    X, y = problem(50, 3)
    X = X.round(2)
    columns = {"price": [Decimal(f"{x:.2f}") for x in X[:, 0]], "b": X[:, 1], "c": X[:, 2]}
    for names in ["price"], ["price", "b", "c"]:
        table, plain = make_table({name: columns[name] for name in names}), X[:, : len(names)]
        model = RidgeCV().fit(table, y)
        assert list(model.feature_names_in_) == names
        assert_allclose(model.predict(table), RidgeCV().fit(plain, y).predict(plain))
    reordered = make_table(dict(reversed(columns.items())))
    with pytest.raises(ValueError, match="'c' in place of 'price'"):
        model.predict(reordered)
    path = regularization_path(table, y)
    assert_allclose(path.predict(table, 2.0), regularization_path(X, y).predict(X, 2.0))
    with pytest.raises(ValueError, match="in that order"):
        path.predict(reordered, 2.0)
    columns["price"][7] = None
    with pytest.raises(ValueError, match="NaN at row 7, column 0"):
        RidgeCV().fit(make_table(columns), y)


@pytest.mark.parametrize("make_column", [pd.Series, pl.Series, pa.array])
def test_decimal_targets_and_weights_are_converted(make_column):
    X, y = problem()
    y = np.abs(y).round(2)
    column = make_column([Decimal(f"{value:.2f}") for value in y])
    assert_allclose(RidgeCV().fit(X, column, column).coef_, RidgeCV().fit(X, y, y).coef_)


@pytest.mark.parametrize("make_column", [list, pa.array, lambda v: pd.Series(v, dtype="string")])
def test_a_missing_group_is_located(make_column):
    groups = [None if row == 11 else "abcdefgh"[row % 8] for row in range(40)]
    with pytest.raises(ValueError, match="groups has a missing value at row 11"):
        RidgeCV().fit(*problem(), groups=make_column(groups))
