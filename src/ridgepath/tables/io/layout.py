"""Locates the header and the first data row among the leading rows of a file or sheet."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, zip_longest

import numpy as np
import polars as pl

from ridgepath.tables.cells import match_pattern
from ridgepath.tables.diagnostics import Diagnostic, InputError, format_count, quote_text
from ridgepath.tables.frame import Frame, concatenate_chunks
from ridgepath.tables.options import MISSING, ColumnRequest, ReadOptions

HEAD_ROWS = 100
MAX_METADATA_ROWS = 10

_NUMERIC = re.compile(r"\W{0,2}[\d.,]*\d[-+\d.,e %]*")
_MISSING_REASON = re.compile(r"unknown|tb[adc]|error|pending|refused|(?:no|not) \w+")
_NUMERIC_UNIT = re.compile(r"1(?:[ ,.]?000)*")
_KEY_NAME = re.compile(
    r"(?i)(?:id|no|nr|number|index|key|row|code|year|#)\W*$|name|date|time|sample"
)
_RULER = re.compile(r"[-=+:| ]{3,}")
_FOOTNOTE = r"(?i)^\s*(?:(?:data )?(?:source|(?:foot)?note|quelle)s?\s*:|[*†©]+\s*\w+ \w)"

type Rows = Sequence[Sequence[str]]


@dataclass(frozen=True)
class Layout:
    header: list[str]
    data_start: int
    """The index of the first data row."""
    has_padding: bool
    """Whether the last column is assumed to be the result of a trailing separator."""
    diagnostics: list[Diagnostic]
    lookup_remedy: str


def count_filled(row: Sequence[str]) -> int:
    return sum(map(bool, map(str.strip, row)))


def describe_empty_rows(count: int) -> Diagnostic:
    message = f"Skipped {format_count(count, 'empty row')}."
    return Diagnostic("empty_rows", message, "In predict, {keep_empty_rows=True} counts them.")


def skip_footnotes(frame: Frame) -> Frame:
    """Without the last rows that have only a first cell, from one that starts like a footnote, or
    that has three words, follows a blank row and is not a value of the column."""

    def load_tail(name: str) -> pl.Series:
        tail = concatenate_chunks(chunk.tail(HEAD_ROWS) for chunk in frame.iter_chunks(name))
        return tail.tail(HEAD_ROWS).cast(pl.String)

    text = load_tail(frame.names[0])
    is_filled = np.zeros(len(text), bool)
    for name in frame.names[1:]:
        if (is_filled := is_filled | match_pattern(load_tail(name), r"\S"))[-1:].all():
            return frame
    if not is_filled.any():
        return frame
    end, offset = int(np.flatnonzero(is_filled)[-1]) + 1, frame.row_count - len(text)
    rows = np.flatnonzero(is_filled | match_pattern(text, r"\S"))
    is_prose = match_pattern(text, r"\S+ +\S+ +\S") & text.is_first_distinct().to_numpy()
    for above, row in pairwise(rows[rows >= end - 1].tolist()):
        gap = frame.get_row_number(offset + row) - frame.get_row_number(offset + above)
        if re.match(_FOOTNOTE, text[row]) or (gap > 1 and is_prose[row]):
            message = f"Skipped the text below the table, from {quote_text(text[row])}."
            note = Diagnostic("footnotes", message, "In predict, {keep_empty_rows=True} keeps it.")
            keep = np.arange(frame.row_count) <= offset + above
            return frame.filter_rows(keep).add_diagnostics([note])
    return frame


def find_header(rows: Rows, options: ReadOptions, request: ColumnRequest) -> int:
    """The first row with the most requested names, or else the first that is nearly full.
    Comments above the header often describe the columns, so they lose a tie."""
    filled = [*map(count_filled, rows)]
    matches = [request.count_matches(row) * options.header for row in rows]
    candidates = [j for j, count in enumerate(matches) if count == max(matches)]
    if max(matches):
        candidates = [j for j in candidates if not re.match(r"#(?: |$)", rows[j][0])] or candidates
    width = max(filled[j] for j in candidates)
    # The name of an index column may be missing, but one cell above wider rows is a title.
    minimum = max(width - 1, min(width, 2)) if options.header else min(width, 2)
    return next(j for j in candidates if filled[j] >= minimum)


def detect_layout(
    rows: Rows, options: ReadOptions, request: ColumnRequest, is_quoted: bool = False
) -> Layout:
    """``is_quoted`` tells whether the rows start with a quotation mark in the file."""
    if not any(map(count_filled, rows)):
        raise ValueError("The file is empty.")
    index, diagnostics, remedy = find_header(rows, options, request), [], ""
    if title_count := sum(map(bool, map(count_filled, rows[:index]))):
        message = f"Skipped {format_count(title_count, 'row')} above the table."
        diagnostics.append(Diagnostic("title_rows", message))
    if not options.header:
        return Layout([""] * len(rows[index]), index, False, diagnostics, remedy)
    header, body = [*rows[index]], rows[index + 1 :]
    if not "".join(header).strip(" +-.,0123456789"):
        remedy = "If the file has no header, pass {header=False}."
    skipped = _count_metadata_rows(body) if options.header_rows is None else options.header_rows - 1
    first_number = options.skip_rows + index + 2
    if skipped and options.header_rows is None:
        span = f"s {first_number} to" * (skipped > 1) + f" {first_number + skipped - 1}"
        message = f"Skipped row{span} below the header, as labels, units or other metadata."
        diagnostics.append(Diagnostic("header_rows", message, "{header_rows} sets their number."))
    elif not skipped and {cell.strip() for row in body[:1] for cell in row} - {""} == {"-"}:
        message = f"Row {first_number} has only dashes, and counts as a row of missing values."
        diagnostics.append(Diagnostic("dash_row", message, "{header_rows=2} skips it."))
    data = [row for row in body[skipped:] if count_filled(row)] or [header]
    width, has_padding = len(data[0]), False
    if header[0].strip() == "#" and width < len(header):  # numpy.savetxt writes it as a comment
        header = header[1:]
    may_have_key = request.is_legacy or not header[0].strip() or bool(_KEY_NAME.search(header[0]))
    if width == len(header) + 1 and _has_row_names(data, options, is_quoted, may_have_key):
        message = "The header is one cell short, so the first column was read as row names."
        diagnostics.append(Diagnostic("row_names", message))
        header = ["", *header]
    elif not count_filled(header[width:]) and not count_filled(data[0][len(header) :]):
        # A separator may end the header and not the rows, or the rows and not the header.
        has_padding, header = width > len(header), (header + [""] * width)[:width]
    return Layout(header, index + 1 + skipped, has_padding, diagnostics, remedy)


def _has_row_names(data: Rows, options: ReadOptions, is_quoted: bool, may_have_key: bool) -> bool:
    """Whether rows that are one cell longer than the header follow R's ``write.table``.
    ``may_have_key`` tells whether the header's first name suits a column of distinct values."""
    if options.row_names is not None:
        return options.row_names
    data = [row for row in data if len(row) > 1]  # without footnotes
    names = [row[0].strip() for row in data]
    if len(set(names)) < len(names) or len({len(row) for row in data}) > 1:
        return False
    if all(re.fullmatch(r"[-+]?\d*[.,]\d+", name) for name in names) and not is_quoted:
        return False
    has_last_cell = any(row[-1].strip() for row in data)
    # An unquoted comma within a cell also adds a cell.
    if has_last_cell and (is_quoted or options.separator != ","):
        return True
    # Measurements are rarely distinct words or increasing integers, unless they are a key.
    is_counter = all(map(str.isdecimal, names)) and names == sorted(names, key=int)
    is_key = len(data) >= 10 and (is_counter or not any(map(_NUMERIC.fullmatch, names)))
    if len(data) > 1 and (has_last_cell or is_quoted or (is_key and not may_have_key)):
        raise InputError(
            "Every row has one cell more than the header.",
            "Pass {row_names=True} if the first cell is a row name, or {row_names=False} if the "
            "rows end in a separator. A cell that contains the separator needs quotation marks.",
        )
    return False


def _count_metadata_rows(body: Rows) -> int:
    """The leading rows that hold labels, units, ids or aggregation methods instead of data."""
    count = 0
    for index, row in enumerate(body[:MAX_METADATA_ROWS]):
        cells = [cell.strip().lower() for cell in row]
        if any(cell.startswith('{"importid"') for cell in cells):  # ends a Qualtrics header
            return index + 1
        if any(cells) and not any(map(count_filled, body[count:index])):
            is_ruler = all(map(_RULER.fullmatch, filter(None, cells)))
            if is_ruler or _is_metadata(cells, body[index + 1 :], follows_metadata=count > 0):
                count = index + 1
    return count


def _get_pattern(cell: str) -> str:
    return re.sub(r"[^\W\d]+", "a", re.sub(r"\d+", "9", cell))


def _is_column_numbering(cells: list[str], rows: Rows) -> bool:
    """Whether the cells count the columns, and one of them is unlike every value in its column."""
    numbers = [int(text) for cell in cells[1:] if (text := cell.strip("()")).isdecimal()]
    if len(numbers) < max(len(cells) - 1, 3) or len(rows) < 10:
        return False
    columns = [*zip(cells, zip_longest(*rows, fillvalue=""))][1:]
    return numbers == [*range(numbers[0], numbers[0] + len(numbers))] and any(
        _get_pattern(cell) not in {_get_pattern(text.strip()) for text in column}
        for cell, column in columns
    )


def _is_metadata(cells: list[str], rows: Rows, follows_metadata: bool) -> bool:
    """Whether no cell is like the rest of its column, and enough cells are clearly unlike it."""
    if _is_column_numbering(cells, rows):
        return True
    words = cells[:1] + ["" if _NUMERIC_UNIT.fullmatch(cell) else cell for cell in cells[1:]]
    cells = words if count_filled(words) > 1 else cells
    if len(rows) < 2 or any(map(_NUMERIC.fullmatch, cells)):
        return False
    above_numbers, above_categories, above_text = [], 0, 0
    for cell, column in zip(cells, zip_longest(*rows, fillvalue="")):
        if cell in MISSING or _MISSING_REASON.fullmatch(cell):
            continue
        values = [text for value in column if (text := value.strip().lower()) not in MISSING]
        counts, patterns = Counter(values), Counter(map(_get_pattern, values))
        regular_count = sum(count for key, count in patterns.most_common(5) if "9" in key)
        is_numeric = regular_count > len(values) / 2
        if cell in counts or (
            is_numeric and "9" in (key := _get_pattern(cell)) and key in patterns
        ):
            return False
        if is_numeric:
            above_numbers.append(cell)
        elif len(values) >= 10 and [*counts.values()].count(1) <= len(values) / 10:
            above_categories += 1
        else:
            above_text += bool(values)
    if len(above_numbers) == 1 and not above_categories and not above_text:
        return follows_metadata or count_filled(cells) > 1 or above_numbers[0][0] in "[("
    evidence = len(above_numbers) + above_categories
    return evidence >= 2 and (bool(above_numbers) or evidence >= len(cells) / 2)
