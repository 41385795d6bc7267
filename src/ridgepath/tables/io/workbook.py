"""Spreadsheets. Cells become text, which is then parsed like that of a CSV file."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from itertools import batched, islice
from typing import IO, Any

import numpy as np
import polars as pl
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from ridgepath.tables.diagnostics import Diagnostic, InputError, format_list, quote_text
from ridgepath.tables.frame import Batch, Frame, create_frame
from ridgepath.tables.io.layout import HEAD_ROWS, count_filled, describe_empty_rows, detect_layout
from ridgepath.tables.names import casefold_name, describe_unknown_name
from ridgepath.tables.numbers import format_cell
from ridgepath.tables.options import ColumnRequest, ReadOptions

_BATCH_CELLS = 1_000_000
_PERCENT_STYLE = re.compile(rb'<xf [^>]*numFmtId="(?:9|10)"|formatCode="[^"]*%')


def read_workbook(file: IO[bytes], options: ReadOptions, request: ColumnRequest) -> Frame:
    try:
        with CalamineWorkbook.from_filelike(file) as book:
            sheet, sheet_names = _select_sheet(book, options, request), book.sheet_names
    except CalamineError as error:
        raise ValueError(f"The workbook cannot be read: {error}.") from None
    layout = detect_layout(_read_head(sheet, options), options, request)
    first_row = options.skip_rows + layout.data_start

    def iter_batches() -> Iterator[Batch]:
        rows = islice(enumerate(sheet.iter_rows(), 1), first_row, None)
        if not options.keep_empty_rows:
            rows = ((n, row) for n, row in rows if any(str(cell).strip() for cell in row))  # type: ignore[assignment]
        for batch in batched(rows, _BATCH_CELLS // len(layout.header) + 1, strict=False):
            numbers, cells = zip(*batch)
            columns = [pl.Series(map(format_cell, c), dtype=pl.String) for c in zip(*cells)]
            yield columns, np.array(numbers)

    frame = create_frame(layout.header, iter_batches())
    diagnostics = [*layout.diagnostics]
    if (empty_count := sheet.end[0] + 1 - first_row - frame.row_count) > 0:
        diagnostics.append(describe_empty_rows(empty_count))
    if len(sheet_names) > 1 and options.sheet is None:
        message = f"Read the sheet {quote_text(sheet.name)}, of {format_list(sheet_names)}."
        frame = frame.add_diagnostics([Diagnostic("sheet", message)], "{sheet} selects a sheet.")
    indices = _find_percent_columns(file, sheet, first_row)
    frame = replace(frame, percent_columns=frozenset(frame.names[j] for j in indices))
    return frame.add_diagnostics(diagnostics, layout.lookup_remedy)


def _read_head(sheet: Any, options: ReadOptions) -> list[list[str]]:
    start = options.skip_rows
    rows = islice(sheet.iter_rows(), start, start + HEAD_ROWS) if sheet.height else ()
    return [[str(cell).removesuffix(".0") for cell in row] for row in rows]


def _select_sheet(book: CalamineWorkbook, options: ReadOptions, request: ColumnRequest) -> Any:
    """The named sheet, or else the one with the requested columns, preferably a visible one."""
    if options.sheet is not None:
        for name in book.sheet_names:
            if casefold_name(name) == casefold_name(options.sheet):
                return book.get_sheet_by_name(name, load_merged_cells=False)
        raise ValueError(describe_unknown_name("sheet", options.sheet, book.sheet_names))
    ranks, errors = {}, []
    for metadata in book.sheets_metadata:
        try:
            sheet = book.get_sheet_by_name(metadata.name, load_merged_cells=False)
        except CalamineError as error:
            errors.append(error)
            continue
        if head := _read_head(sheet, options):
            is_visible = metadata.visible == SheetVisibleEnum.Visible
            count, index = max((request.count_matches(row), -j) for j, row in enumerate(head))
            # A codebook has the names too, but below a header of its own.
            is_header = all(count_filled(row) < count_filled(head[-index]) for row in head[:-index])
            ranks[sheet] = count, sheet.width > 1, is_visible, is_header
    best_rank = max(ranks.values(), default=(0,))
    best = [sheet for sheet, rank in ranks.items() if rank == best_rank]
    if errors and not best_rank[0]:
        raise errors[0]
    if not best:
        raise ValueError("The workbook is empty.")
    if len(best) > 1 and best_rank[0]:
        names = format_list([sheet.name for sheet in best])
        raise InputError(f"The sheets {names} all have these columns.", "Choose with {sheet}.")
    return max(best, key=lambda sheet: sheet.height * sheet.width)


def _find_percent_columns(file: IO[bytes], sheet: Any, first_row: int) -> set[int]:
    """Calamine exposes no number formats. openpyxl is slow, so it runs only if there is one."""
    if not zipfile.is_zipfile(file):
        return set()
    with zipfile.ZipFile(file) as archive:
        styles = archive.read("xl/styles.xml") if "xl/styles.xml" in archive.namelist() else b""
    if not _PERCENT_STYLE.search(styles):
        return set()
    import openpyxl

    with warnings.catch_warnings(action="ignore"):  # about features that it would not save
        rows = openpyxl.load_workbook(file, read_only=True, data_only=True)[sheet.name].iter_rows(
            first_row + 1, first_row + HEAD_ROWS, sheet.start[1] + 1, sheet.end[1] + 1
        )
        formats = {(j, cell.number_format) for row in rows for j, cell in enumerate(row)}
    # A quoted or escaped percent sign is a literal, and does not scale the value.
    return {j for j, code in formats if "%" in re.sub(r'"[^"]*"|\\.', "", code or "")}
