"""Conversion of any SciPy sparse matrix to CSR that compiled code can index without checks."""

from typing import Any

import numpy as np

from ridgepath.runtime.arrays import Array

_INDEX_DTYPES = np.dtype(np.int32), np.dtype(np.int64)


def as_csr(X: Any) -> Any:
    """``X`` as CSR with contiguous, aligned, native arrays. Only other arrays are copied.

    SciPy's constructors keep strided views, and check neither the indices' bounds nor their order.
    """
    if X.format in ("csr", "csc") and X.ndim == 2:
        X = _normalize_arrays(X)
        _check_indices(X)
    return X.tocsr()


def _normalize_arrays(X: Any) -> Any:
    is_half = X.data.dtype.char == "e"
    data_dtype = np.dtype(np.float32) if is_half else X.data.dtype.newbyteorder("=")
    index_dtype = X.indices.dtype
    if index_dtype != X.indptr.dtype or index_dtype not in _INDEX_DTYPES:
        index_dtype = np.dtype(np.int64)
    pairs = (X.data, data_dtype), (X.indices, index_dtype), (X.indptr, index_dtype)
    is_normal = all(
        a.dtype == dtype and a.flags.c_contiguous and a.flags.aligned for a, dtype in pairs
    )
    if is_normal and len(X.indptr) and X.indptr[-1] == len(X.indices) == len(X.data):
        return X
    return type(X)(
        tuple(np.require(array, dtype, ["C", "A"]) for array, dtype in pairs), shape=X.shape
    )


def _check_indices(X: Any) -> None:
    major_count, minor_count = X.shape if X.format == "csr" else X.shape[::-1]
    indptr = X.indptr
    if len(indptr) != major_count + 1 or indptr[0] != 0 or (indptr[1:] < indptr[:-1]).any():
        raise ValueError(
            f"X.indptr must hold {major_count + 1} non-decreasing offsets that start at 0."
        )
    # As unsigned integers, negative indices are too large, so one pass checks both bounds.
    unsigned: Array = X.indices.view(f"u{X.indices.itemsize}")
    if len(unsigned) and unsigned.max() >= minor_count:
        position = int(unsigned.argmax())
        raise ValueError(
            f"X.indices[{position}] is {X.indices[position]}, which is out of bounds for a "
            f"{X.format.upper()} matrix of shape {X.shape}."
        )
