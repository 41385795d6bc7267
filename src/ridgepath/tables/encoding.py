"""Maps a schema and the values of its columns to a design matrix, dense or sparse."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ridgepath.runtime import memory
from ridgepath.runtime.arrays import Array
from ridgepath.tables.diagnostics import (
    Diagnostic,
    InputError,
    format_count,
    format_list,
    quote_text,
)
from ridgepath.tables.frame import Frame
from ridgepath.tables.io.arrays import MatrixFile, is_sparse
from ridgepath.tables.names import describe_unknown_name
from ridgepath.tables.options import ReadOptions
from ridgepath.tables.parsing import ColumnParser
from ridgepath.tables.schema import Column, MatrixSchema, TableSchema
from ridgepath.tables.spill import SpillBuffer

SLICE_ROWS = 2**17  # their temporary arrays stay in the cache
_SMALL_CELLS = 4_000_000
_MAX_DENSE_LEVELS = 500


class EncodedData(NamedTuple):
    X: Any
    frame: Frame
    diagnostics: list[Diagnostic]


def encode_frame(schema: TableSchema, frame: Frame, options: ReadOptions) -> EncodedData:
    conventions: dict[Any, str] = dict(schema.conventions)
    if frame.separator != schema.separator:  # then it was saved under another locale
        conventions.pop("decimal", None)
    parser = ColumnParser(frame, options, conventions, schema.is_legacy)
    diagnostics = [*frame.diagnostics]

    def iter_values() -> Iterator[pl.Series]:
        for column, name in zip(schema.columns, names):
            parsed = column.parse_values(parser, name)
            diagnostics.extend(parsed.diagnostics)
            yield parsed.values

    names = _match_columns(schema, frame)
    X = encode_columns(schema, iter_values(), frame.row_count, frame.spill)
    return EncodedData(X, frame, diagnostics)


def _match_columns(schema: TableSchema, frame: Frame) -> list[str]:
    names = [frame.match_name(column.name) for column in schema.columns]
    counts = Counter(filter(None, names))  # one column cannot stand for both 'a' and 'A'
    absent = [
        column.name
        for column, name in zip(schema.columns, names)
        if name is None or (name != column.name and counts[name] > 1)
    ]
    if absent:
        first = describe_unknown_name("column", absent[0], frame.names, counts)
        others = f" Also missing: {format_list(absent[1:], 8)}." if absent[1:] else ""
        message = f"The model needs a column that the data lack. {first}{others}"
        raise InputError(message, frame.lookup_remedy)
    for name, last in frame.duplicates.items():
        if name in counts and last not in counts:
            raise ValueError(f"Several columns are called {quote_text(name)}. Rename the others.")
    return [*map(str, names)]


def encode_columns(
    schema: TableSchema, values: Iterable[pl.Series], row_count: int, spill: SpillBuffer
) -> Any:
    """Once ``spill`` uses the disk, ``values`` is consumed one column at a time."""
    terms, width = schema.terms, schema.width
    offsets = [*accumulate((term.width for term in terms), initial=0)]

    def write_terms(write: Callable[[slice, int, Array], None]) -> None:
        def write_column(column: Column, first_term: int, series: pl.Series) -> None:
            for start in range(0, row_count, SLICE_ROWS):
                encoded = column.encode_values(series.slice(start, SLICE_ROWS))
                for index, array in enumerate(encoded, first_term):
                    write(slice(start, start + len(array)), index, array)

        first_terms = accumulate((len(column.get_terms()) for column in schema.columns), initial=0)
        with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
            apply: Any = map if spill.has_spilled or row_count < 50_000 else pool.map
            list(apply(write_column, schema.columns, first_terms, values))

    def write_dense(rows: slice, index: int, array: Array) -> None:
        if terms[index].levels:
            present = np.flatnonzero(array >= 0)
            X[rows.start + present, offsets[index] + array[present]] = 1
        else:
            X[rows, offsets[index]] = array

    def write_sparse(rows: slice, index: int, array: Array) -> None:
        has_levels = bool(terms[index].levels)
        data[rows, index] = array >= 0 if has_levels else array
        indices[rows, index] = offsets[index] + (np.maximum(array, 0) if has_levels else 0)

    def flatten_rows(array: Array) -> Array:
        flat = spill.allocate_zeros((array.size,), array.dtype)
        flat.reshape(array.shape)[...] = array
        return flat

    is_small = row_count * width <= _SMALL_CELLS and width - len(terms) <= _MAX_DENSE_LEVELS
    if is_small or width <= 4 * len(terms):
        X = spill.allocate_zeros((row_count, width), np.float64, "F")
        write_terms(write_dense)
        return X
    from scipy.sparse import csr_array

    # Every row has one stored entry for each term, which may be a zero.
    shape = row_count, len(terms)
    index_type = np.int32 if max(row_count * len(terms), width) < 2**31 else np.int64
    data, indices = (spill.allocate_zeros(shape, dtype, "F") for dtype in (np.float64, index_type))
    write_terms(write_sparse)
    indptr = np.arange(row_count + 1, dtype=index_type) * len(terms)
    return csr_array((flatten_rows(data), flatten_rows(indices), indptr), (row_count, width))


def encode_matrix(schema: MatrixSchema, matrix: MatrixFile) -> EncodedData:
    X, frame, total = matrix.X, matrix.create_frame(), schema.column_count
    diagnostics = [*frame.diagnostics]
    columns = schema.get_feature_indices() if schema.excluded else None
    if matrix.first_number == 0:
        if X.shape[1] > total:
            message = f"Features past index {total - 1:,} are new, and have no effect."
            diagnostics.append(Diagnostic("new_features", message))
        X.resize((X.shape[0], total))
    elif schema.names and matrix.names and schema.names != matrix.names:
        indices, needed = (
            {name: j for j, name in enumerate(matrix.names)},
            schema.get_feature_names(),
        )
        if absent := [name for name in needed if name not in indices]:
            raise ValueError(f"The model needs columns that the data lack: {format_list(absent)}.")
        columns = np.array([indices[name] for name in needed])
    elif X.shape[1] == schema.width:
        columns = None
    elif X.shape[1] != total:
        raise ValueError(
            f"The data have {format_count(X.shape[1], 'column')}, and the model needs "
            f"{schema.width:,}{f', or all {total:,} of its training file' * bool(schema.excluded)}."
        )
    return EncodedData(select_submatrix(X, None, columns, frame.spill), frame, diagnostics)


def select_submatrix(X: Any, rows: Array | None, columns: Array | None, spill: SpillBuffer) -> Any:
    """Copy in blocks. None selects all rows or all columns."""
    if is_sparse(X):
        X = X if rows is None else X[rows]
        return X if columns is None else X[:, columns]
    if rows is None and columns is None:
        return X
    rows = np.arange(len(X)) if rows is None else rows
    shape = len(rows), X.shape[1] if columns is None else len(columns)
    result, step = spill.allocate_zeros(shape, X.dtype), memory.BATCH_BYTES // (8 * X.shape[1]) + 1
    for start in range(0, len(rows), step):
        block = X[rows[start : start + step]]
        result[start : start + step] = block if columns is None else block[:, columns]
    return result
