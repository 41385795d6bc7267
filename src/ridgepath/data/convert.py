"""Bring the caller's ``X`` into one of the forms that the data layer reads."""

import sys
from collections.abc import Callable
from typing import Any

import array_api_compat
import numpy as np
import scipy.sparse
from scipy.sparse.linalg import LinearOperator
from sklearn.utils import check_array

from ridgepath.data.csr import as_csr
from ridgepath.data.disk import DiskStrips, is_sliceable, read
from ridgepath.data.integrity import check_mapped_file, check_targets_stored
from ridgepath.data.storage import POOLED_WIDTH
from ridgepath.data.strips import Harvest, Strips, remove_mask
from ridgepath.runtime import devices, memory
from ridgepath.runtime.arrays import Array

_CACHED_BYTES = 64 * memory.MB


def is_plain(array: Any, dimensions: tuple[int, ...]) -> bool:
    """Whether scikit-learn's conversion, which takes longer than a small fit, has nothing to do."""
    return (
        type(array) is np.ndarray
        and array.dtype.kind in "fiub"
        and array.ndim in dimensions
        and array.size > 0
    )


def is_plain_sparse(X: Any) -> bool:
    is_csr = scipy.sparse.issparse(X) and X.format == "csr"
    return is_csr and X.ndim == 2 and X.dtype.kind in "fiub" and 0 not in X.shape


def _is_dask_collection(value: Any) -> bool:
    return "dask" in sys.modules and bool(sys.modules["dask"].is_dask_collection(value))


def _is_xarray(value: Any) -> bool:
    xarray = sys.modules.get("xarray")
    return xarray is not None and isinstance(value, xarray.DataArray | xarray.Variable)


def is_lazy(collection: Any) -> bool:
    """Whether it is a Dask array, data frame or series. An xarray is read by slicing instead."""
    return _is_dask_collection(collection) and not _is_xarray(collection)


def _guard_xarray(array: Any, name: str) -> Any:
    """Apply Dask's checks to the array inside an xarray. Anything else is passed on."""
    if not (_is_xarray(array) and _is_dask_collection(array)):
        return array
    from ridgepath.data import dask_graphs

    dask_graphs.check_row_order(array.data, name)
    return array.copy(deep=False, data=dask_graphs.guard_sources(array.data, name))


def is_on_disk(array: Any) -> bool:
    if isinstance(array, np.ndarray):
        return isinstance(array, np.memmap) and array.filename is not None
    in_memory = (
        scipy.sparse.issparse(array)
        or hasattr(array, "iloc")
        or array_api_compat.is_array_api_obj(array)
    )
    return not (in_memory or is_lazy(array)) and is_sliceable(array)


def is_elsewhere(array: Any) -> bool:
    """Whether it lives on a disk, a cluster or a device."""
    return is_lazy(array) or is_on_disk(array) or devices.is_foreign(array)


def get_column_names(X: Any) -> list[Any] | None:
    """The column names of a data frame or an Arrow table, whose ``columns`` are its data."""
    if hasattr(type(X), "column_names"):
        return list(X.column_names)
    return list(X.columns) if hasattr(X, "columns") else None


def as_matrix(X: Any, lazy: bool = False) -> Any:
    """An array, a CSR matrix, an operator or ``Strips``, with no copy. NaN is looked for later.

    With ``lazy``, a Dask collection becomes a Dask array, and nothing is computed.
    """
    if is_plain(X, (2,)):
        check_mapped_file(X)
        return X
    if scipy.sparse.issparse(X):
        return _from_sparse(X)
    if isinstance(X, LinearOperator):
        if X.dtype.kind == "c" or 0 in X.shape:
            raise ValueError(f"X must be real and not empty; got {X!r}.")
        return X
    if not is_elsewhere(X):
        return _from_memory(X)
    if is_lazy(X):
        from ridgepath.data import cluster, dask_graphs

        array = _checked(cluster.as_dask_array(X, "X"))
        if lazy:
            return array if np.isfinite(array.shape[1]) else cluster.with_known_chunks(array)
        dask_graphs.check_row_order(X, "X")
        return _checked(cluster.ClusterStrips(array))
    return _from_disk(X) if is_on_disk(X) else _from_device(X)


def _checked(X: Any, is_real: bool | None = None) -> Any:
    is_real = X.dtype.kind in "fiub" if is_real is None else is_real
    if len(X.shape) != 2 or 0 in X.shape or not is_real:
        raise ValueError(
            "X must be a 2D array of real numbers, with at least one row and one column; got "
            f"shape {tuple(X.shape)} and type {X.dtype}."
        )
    return X


def _from_sparse(X: Any) -> Any:
    for name in ("data", "indices", "indptr"):
        if isinstance(component := getattr(X, name, None), np.ndarray):
            check_mapped_file(remove_mask(component, f"X.{name}"))
    X = as_csr(X)
    if is_plain_sparse(X):
        return X
    return check_array(X, accept_sparse="csr", ensure_all_finite=False, input_name="X")


def _from_memory(X: Any) -> Any:
    X = check_array(
        remove_mask(X, "X"), accept_sparse="csr", ensure_all_finite=False, input_name="X"
    )
    if X.dtype == object:  # decimals in a Polars frame or an Arrow table
        return X.astype(np.float64)
    return as_csr(X) if scipy.sparse.issparse(X) else _checked(X)


def _from_disk(X: Any) -> Any:
    if not isinstance(X, np.memmap):
        return DiskStrips(_guard_xarray(_checked(X), "X"))
    check_mapped_file(X)
    return X.view(np.ndarray) if _is_cached(_checked(X)) else DiskStrips(X)


def _is_cached(X: np.memmap) -> bool:
    """The system caches a file that is small beside the memory, so further passes are free.

    Narrow data needs only one anyway, and strips spare it several vectors as long as the rows.
    """
    narrow = X.shape[1] <= min(POOLED_WIDTH, len(X) / 50) and X.nbytes > _CACHED_BYTES
    return not narrow and X.nbytes <= memory.installed() / 4


def _from_device(X: Any) -> Any:
    device = devices.Accelerator(X)
    if array_api_compat.is_torch_array(X):
        if X.layout != device.xp.strided:
            raise TypeError("X is a sparse tensor. Pass a SciPy sparse matrix or a dense tensor.")
        X = X.detach()
    _checked(X, not device.xp.isdtype(X.dtype, "complex floating"))
    return devices.to_host(X, writable=False) if devices.is_computed_on_host(X) else X


def beside(X: Strips, values: Any, name: str, check: Callable[[Any], Any]) -> Any:
    """Values with an item for each row of ``X``, left where they are if its strips can read them.

    Otherwise they are brought into memory, and passed through ``check``.
    """
    if is_lazy(values) and X.is_remote:
        from ridgepath.data import cluster, dask_graphs

        dask_graphs.check_row_order(values, name)
        values = cluster.with_known_chunks(cluster.as_dask_array(values, name))
    elif not is_on_disk(values):
        return check(values)
    if values.shape[:1] != X.shape[:1] or len(values.shape) > 2:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: X has {X.shape[0]} rows, "
            f"but {name} has the shape {values.shape}."
        )
    check_targets_stored(values, values, name)
    return _guard_xarray(values, name)


def _itself(strip: Any) -> Harvest:
    return Harvest([strip])


def gathered(values: Any, name: str) -> Any:
    """Anything from a disk, a cluster or a device, in memory and without a mask.

    All else is passed on.
    """
    if isinstance(values, DiskStrips) and isinstance(values.array, np.memmap):
        values = values.array
    if isinstance(values, np.ndarray):
        check_mapped_file(values)
        values = remove_mask(values, name)
        return values.view(np.ndarray) if isinstance(values, np.memmap) else values
    if is_lazy(values):
        from ridgepath.data import dask_graphs

        dask_graphs.check_row_order(values, name)
        return remove_mask(dask_graphs.guard_sources(values, name).compute(), name)
    if isinstance(values, Strips) or is_on_disk(values):
        size = values.nbytes if isinstance(values, Strips) else _dense_bytes(values)
        memory.require(2 * size, f"Loading {name}", "See the manual's page on scaling out.")
    if isinstance(values, DiskStrips):
        return remove_mask(values.read_strip(slice(0, values.shape[0])), name)
    if isinstance(values, Strips):
        parts = values.run(_itself, lambda _: ()).parts
        return scipy.sparse.vstack(parts) if scipy.sparse.issparse(parts[0]) else np.vstack(parts)
    if is_on_disk(values) and values.shape:
        return _load_targets(_guard_xarray(values, name), name)
    return devices.to_host(remove_mask(values, name))


def _load_targets(array: Any, name: str) -> Array:
    rows = slice(0, array.shape[0])
    values = remove_mask(read(array, rows), name)
    check_targets_stored(array, values, name)
    if hasattr(array, "asstr") and values.dtype.kind in "OS":  # h5py reads text as bytes
        return np.array(read(array.asstr("utf-8"), rows).tolist(), str)
    return np.array(values.tolist(), str) if values.dtype.kind == "T" else values


def _dense_bytes(array: Any) -> float:
    return float(np.prod(array.shape, dtype=np.float64)) * array.dtype.itemsize
