"""Typed sources: Parquet, and pandas, Polars and Arrow frames."""

import json
import os
import re
from collections.abc import Iterator
from string import digits
from typing import Any

import numpy as np
import polars as pl

from ridgepath.tables.frame import Batch, Frame, create_frame
from ridgepath.tables.numbers import format_cell

BATCH_CELLS = 8_000_000

# A pandas Period counts units of its frequency from the one that contains 1970-01-01.
_PERIOD_UNITS = {"Y": "1y", "A": "1y", "Q": "3mo", "M": "1mo", "W": "7d", "D": "1d"}
_PERIOD_UNITS |= {"h": "1h", "min": "1m", "s": "1s", "ms": "1ms", "us": "1us", "B": "1d"}


def read_parquet(file: Any) -> Frame:
    """``file`` is a stream, or the path of a file or of a directory with Hive partitioning."""
    import pyarrow as pa
    from pyarrow import parquet

    is_directory = isinstance(file, str) and os.path.isdir(file)
    try:
        if is_directory:
            from pyarrow import dataset

            source = dataset.dataset(os.path.abspath(file), format="parquet", partitioning="hive")
            if not (files := sorted(source.get_fragments(), key=_get_natural_key)):
                raise ValueError(f"The directory {file} has no Parquet files.")
            schemas = [source.schema, *(part.physical_schema for part in files)]
            schema = pa.unify_schemas(schemas, promote_options="permissive")
            iter_batches = dataset.FileSystemDataset(files, schema, source.format).to_batches
        else:
            stream = pa.OSFile(file) if isinstance(file, str) else file
            source = parquet.ParquetFile(stream, pre_buffer=False)
            schema, iter_batches = source.schema_arrow, source.iter_batches
        size = BATCH_CELLS // max(len(schema), 1) + 1
        # Polars needs less time and memory, but panics on time zones such as +05:30.
        if is_directory or any(re.search("tz=[+-]", str(dtype)) for dtype in schema.types):
            return create_frame(
                schema.names, map(_convert_arrow_table, iter_batches(batch_size=size))
            )
        stream.seek(0)
        path = os.path.abspath(file) if isinstance(file, str) else file
        scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
        parts = (scan.slice(j, size).collect() for j in range(0, source.metadata.num_rows, size))
        return create_frame(schema.names, (([*map(convert_column, p)], None) for p in parts))
    except (pa.ArrowException, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        subject = f"{file}: this directory of Parquet files" if is_directory else "The Parquet file"
        raise ValueError(f"{subject} cannot be read: {str(error).splitlines()[0]}") from None


def _get_natural_key(file: Any) -> str:
    """Dask's part.10.parquet follows part.9.parquet."""
    return re.sub(r"[0-9]+", lambda match: match[0].zfill(20), file.path)


def _convert_arrow_table(table: Any) -> Batch:
    import pyarrow as pa

    fields = []
    for index, field in enumerate(table.schema):
        has_offset = (getattr(field.type, "tz", None) or "").startswith(("+", "-"))
        fields.append((field.with_type(pa.string()) if has_offset else field).with_name(str(index)))
    table = table.rename_columns([field.name for field in fields]).cast(pa.schema(fields))
    return [*map(convert_column, pl.DataFrame(table))], None


def is_data_frame(data: Any) -> bool:
    return isinstance(data, dict | pl.LazyFrame) or hasattr(data, "columns")


def convert_data_frame(data: Any) -> Frame:
    """A Polars, pandas or Arrow frame, or a dictionary of columns."""
    data = data.collect() if isinstance(data, pl.LazyFrame) else data
    if hasattr(data, "column_names") and hasattr(data, "schema"):
        return create_frame(data.column_names, [_convert_arrow_table(data)])
    items = [*(data.to_dict() if isinstance(data, pl.DataFrame) else data).items()]
    columns = [convert_column(values) for _, values in items]
    if len({len(column) for column in columns}) != 1:
        raise ValueError("The data need at least one column, and all of one length.")
    return create_frame([str(name) for name, _ in items], [(columns, None)])


def convert_column(values: Any) -> pl.Series:
    """Integers, floats or text. Nested values become null."""
    dtype = getattr(values, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
        native = np.float64 if dtype.itemsize > 8 else dtype.newbyteorder("=")
        values = pl.Series(np.asarray(values, native))
    elif not isinstance(values, pl.Series):
        return pl.Series([*_format_objects(values)], dtype=pl.String)
    dtype = values.dtype
    if dtype.is_integer() or dtype.is_float() or dtype == pl.String:
        return values
    if isinstance(dtype, pl.Extension):
        return convert_column(_unwrap_extension(values.ext.storage(), dtype))
    if dtype.is_numeric():
        return values.cast(pl.Float64)
    if dtype == pl.Duration:
        return values.dt.total_microseconds() / 1e6
    if dtype == pl.Binary:
        return pl.Series([*_format_objects(values)], dtype=pl.String)
    if dtype.is_nested() or dtype == pl.Object:
        return pl.Series(dtype=pl.String).extend_constant(None, len(values))
    return values.cast(pl.String)


def _format_objects(values: Any) -> Iterator[str | None]:
    """The missing values of pandas print as NA, NaT or nan, like those of a text file."""
    if str(getattr(values, "dtype", "")).startswith("period"):
        values = (value.start_time if hasattr(value, "start_time") else None for value in values)
    return (None if value is None else format_cell(value) for value in values)


def _unwrap_extension(storage: pl.Series, dtype: pl.Extension) -> pl.Series:
    """A Period becomes its start time. Other extension types become their storage type."""
    if dtype.ext_name() != "pandas.period":
        return storage
    unit, _, anchor = json.loads(dtype.ext_metadata() or "")["freq"].lstrip(digits).partition("-")
    if unit not in _PERIOD_UNITS:
        return storage
    step, suffix = int(_PERIOD_UNITS[unit][0]), _PERIOD_UNITS[unit][1:]
    offsets = step * storage
    if unit == "W":  # week 1 ends on the first anchor day from Sunday 1970-01-04 onwards
        offsets += "SUNMONTUEWEDTHUFRISAT".index(anchor) // 3 - 10
    elif unit == "B":  # business day 0 is a Thursday, and each weekend adds two days
        offsets += (offsets + 3) // 5 * 2
    elif anchor:  # a fiscal year is named after the calendar year in which it ends
        month = "JANFEBMARAPRMAYJUNJULAUGSEPOCTNOVDEC".index(anchor) // 3 + 1
        offsets, suffix = offsets * (12 if suffix == "y" else 1) + month - 12, "mo"
    start = pl.datetime(1970, 1, 1).dt.offset_by(pl.lit(offsets.cast(pl.String) + suffix))
    return pl.select(start).to_series()
