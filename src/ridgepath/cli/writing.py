"""Writes predictions, in such a way that a spreadsheet never evaluates text as a formula."""

import io
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import IO, Any

import numpy as np
import polars as pl

from ridgepath.tables.diagnostics import format_count, quote_text
from ridgepath.tables.model import TableModel
from ridgepath.tables.names import deduplicate_names

MAX_SHEET_SHAPE = (1_048_575, 16_384)

_FORMULA = r"^\s*[=+\-@\x{ff1d}\x{ff0b}\x{ff0d}\x{ff20}]"
_NUMBER = r"^\s*[+-]?[0-9.,]*(?:[0-9][eE][+-]?[0-9]+)?%?\s*$"
_CONTROLS = {chr(c): f"\\x{c:02x}" for c in (*range(32), *range(127, 160)) if chr(c) not in "\t\n"}


def write_predictions(
    stream: IO[bytes],
    output_format: str,
    model: TableModel,
    X: Any,
    kept: Sequence[pl.Series],
    probabilities: bool,
) -> list[str]:
    """Returns notes on the cells that had to be escaped."""
    names = (
        [f"prediction_{name}" for name in model.targets] if model.targets[1:] else ["prediction"]
    )
    if probabilities:
        names += [f"probability_{label}" for label in model.estimator.classes_]
    # On a collision the copied column is renamed, so that scripts find the predictions.
    names = [*deduplicate_names([*names, *(column.name for column in kept)])[len(names) :], *names]

    def iter_frames() -> Iterator[pl.DataFrame]:
        for rows in model.iter_batches(X):
            columns = [column[rows] for column in kept]
            for method in ("predict", "predict_proba")[: 1 + probabilities]:
                block = getattr(model.estimator, method)(X[rows])
                block = block.astype(str) if block.dtype.kind in "OS" else block
                columns += map(pl.Series, np.ascontiguousarray(block.reshape(len(block), -1).T))
            yield pl.DataFrame(dict(zip(names, columns, strict=True)))

    if output_format in ("csv", "tsv"):
        return _write_delimited(
            stream, names, iter_frames(), "," if output_format == "csv" else "\t"
        )
    frame = pl.concat([*iter_frames()] or [pl.DataFrame(schema=dict.fromkeys(names, pl.Float64))])
    buffer = io.BytesIO()  # these writers seek, which a pipe or a compressor cannot
    if output_format == "xlsx":
        _write_workbook(buffer, frame)
    else:
        writers = {"arrow": "ipc", "jsonl": "ndjson"}
        getattr(frame, f"write_{writers.get(output_format, output_format)}")(buffer)
    stream.write(buffer.getbuffer())
    return []


def _escape_text(column: pl.Series) -> pl.Series:
    """An apostrophe makes a spreadsheet treat a cell as text. Numbers need none."""
    column = column.str.replace_many(_CONTROLS)
    is_formula = column.str.contains(_FORMULA) & ~column.str.contains(_NUMBER)
    return ("'" + column).zip_with(is_formula.fill_null(False), column)


def _write_delimited(
    stream: IO[bytes], names: list[str], frames: Iterator[pl.DataFrame], separator: str
) -> list[str]:
    header = pl.DataFrame([_escape_text(pl.Series(names)).to_list()], orient="row")
    stream.write(header.write_csv(include_header=False, separator=separator).encode())
    counts = Counter[str]()
    for frame in frames:
        for index, column in enumerate(frame.get_columns()):
            if column.dtype == pl.String:
                frame.replace_column(index, (escaped := _escape_text(column)).alias(column.name))
                counts[column.name] += int((escaped != column).sum())
        stream.write(frame.write_csv(include_header=False, separator=separator).encode())
    return [
        f"Changed {format_count(count, 'cell')} in column {quote_text(name)}: text that a "
        "spreadsheet would run as a formula has a leading apostrophe, and control characters are "
        "escaped. An --output in .xlsx or .parquet needs no apostrophe."
        for name, count in (+counts).items()
    ]


def _write_workbook(stream: IO[bytes], frame: pl.DataFrame) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    if np.greater(frame.shape, MAX_SHEET_SHAPE).any():
        rows, columns = MAX_SHEET_SHAPE
        raise ValueError(f"A sheet holds {rows:,} rows of {columns:,} cells. Use .csv or .parquet.")
    book = Workbook(write_only=True)
    sheet, escapes = book.create_sheet("predictions"), str.maketrans(_CONTROLS)

    def create_cell(value: Any) -> Any:
        # A spreadsheet's numbers have 15 digits, which is too few for some ids.
        if not isinstance(value, str) and not (isinstance(value, int) and abs(value) >= 10**15):
            return value
        cell = WriteOnlyCell(sheet, str(value).translate(escapes))
        cell.data_type = "s"  # openpyxl infers a formula from a leading equals sign
        return cell

    for row in chain([frame.columns], frame.iter_rows()):
        sheet.append([*map(create_cell, row)])
    book.save(stream)
