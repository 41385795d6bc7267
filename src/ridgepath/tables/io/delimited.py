"""CSV and other delimited text.

Polars parses each block. It pads short rows and misreads stray quotation marks, so an irregular
block is first normalized through the ``csv`` module, which also identifies an invalid row.
"""

import csv
import io
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, filterfalse, islice
from typing import BinaryIO

import chardet
import numpy as np
import polars as pl

from ridgepath.runtime import memory
from ridgepath.tables.diagnostics import Diagnostic, InputError, format_count, quote_text
from ridgepath.tables.frame import Batch, Frame, create_frame
from ridgepath.tables.io.csv_parser import BlockParser, count_in_text
from ridgepath.tables.io.dialect import MAX_LINE_BYTES, Dialect, allow_long_fields, detect_dialect
from ridgepath.tables.io.layout import describe_empty_rows, detect_layout
from ridgepath.tables.options import ColumnRequest, ReadOptions

HEAD_BYTES = memory.MB
BLOCK_BYTES = 16 * memory.MB

# A few accented letters cannot distinguish other code pages from Windows-1252.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
_BLANKS = b"\n ,;\t|"


def read_delimited(stream: BinaryIO, options: ReadOptions, request: ColumnRequest) -> Frame:
    # ASCII carries no information about the encoding, so chardet gets the first block with more.
    head = stream.read(HEAD_BYTES)
    blocks = chain([head], iter(lambda: stream.read(HEAD_BYTES), b""))
    encoding = options.encoding or chardet.detect(
        next(filterfalse(bytes.isascii, blocks), head),
        max_bytes=HEAD_BYTES,
        include_encodings=_ENCODINGS,
        compat_names=False,
    ).get("encoding")
    stream.seek(0)
    if encoding is None:
        raise InputError(
            "This is not a text file, nor Parquet, a workbook, npy or npz.",
            "If it is text in an unusual encoding, pass {encoding}.",
        )
    text = io.TextIOWrapper(stream, encoding)
    try:
        frame = _read_text(text, options, request)
    except UnicodeError:
        message = f"The file is not valid {text.encoding} throughout."
        raise InputError(message, "Name its encoding with {encoding}, such as cp1252.") from None
    finally:
        text.detach()
    if encoding != "cp1252" or options.encoding:
        return frame
    remedy = "If letters look wrong, pass {encoding}."
    note = Diagnostic("encoding", "The file was read as Windows-1252.", remedy)
    return frame.add_diagnostics([note], remedy)


def _iter_blocks(text: io.TextIOBase) -> Iterator[bytes]:
    """Blocks of whole lines in UTF-8, each line ending in a line feed."""
    size = HEAD_BYTES
    # Reading in small parts keeps the intermediate strings in the processor's cache.
    while any(parts := [text.read(size // 64 + 1).encode() for _ in range(64)]):
        if len(rest := text.readline(MAX_LINE_BYTES)) == MAX_LINE_BYTES:
            limit = MAX_LINE_BYTES // memory.MB
            raise memory.TooLargeError(f"A line is longer than the limit of {limit} MB.")
        block, size = b"".join([*parts, rest.encode()]), BLOCK_BYTES
        block = block if block.endswith(b"\n") else block + b"\n"
        # R's write.table escapes quotes with a backslash, and leaves other backslashes as they are.
        if b"\\" in block and not _has_regular_quotes(block, _BLANKS):
            doubled = block.replace(b'\\"', b'""')
            block = doubled if _has_regular_quotes(doubled, _BLANKS) else block
        yield block


def _has_regular_quotes(block: bytes, separators: bytes) -> bool:
    """Whether all quotes enclose whole cells or are doubled."""
    data = np.frombuffer(block, np.uint8)
    quotes = np.flatnonzero(data == ord('"'))
    # The block ends in a line feed, which index -1 also reaches.
    neighbors = np.concatenate([data[quotes[::2] - 1], data[quotes[1::2] + 1]])
    return len(quotes) % 2 == 0 and bool(np.isin(neighbors, [*b'\n"', *separators]).all())


def _read_text(text: io.TextIOBase, options: ReadOptions, request: ColumnRequest) -> Frame:
    deque(islice(iter(lambda: text.readline(MAX_LINE_BYTES), ""), options.skip_rows), maxlen=0)
    blocks = _iter_blocks(text)
    head, separator = next(blocks, b"").removeprefix("\ufeff".encode()), options.separator
    if head[:4].lower() == b"sep=" and head[5:6] == b"\n":  # Excel's declaration
        separator, head = head[4:5].decode(), head[5:]
    dialect = detect_dialect(head, replace(options, separator=separator), request)
    options, rows = replace(options, separator=dialect.separator), dialect.split_head(head)
    layout = detect_layout(rows, options, request, head.count(b'\n"') > head.count(b"\n") / 2 - 1)
    lines = io.BytesIO(head)
    with allow_long_fields():
        deque(islice(dialect.split_lines(lines), layout.data_start), maxlen=0)
    parser = BlockParser(layout.header, options, request)
    reader = _RowReader(chain([lines.read()], blocks), dialect, parser)
    reader.row_number = options.skip_rows + layout.data_start
    frame = create_frame(layout.header, reader.iter_batches(options.keep_empty_rows))
    if layout.has_padding and options.row_names is None:
        last_cells = (chunk.cast(pl.String) for chunk in frame.iter_chunks(frame.names[-1]))
        if any((chunk.str.strip_chars() != "").any() for chunk in last_cells):
            raise InputError(
                "The rows have one cell more than the header, and the last is not always empty.",
                "Pass {row_names=True} if the first cell is a row name, or else {row_names=False}.",
            )
    for name, *cells in (
        zip(layout.header, *rows[layout.data_start :]) if dialect.boundaries else ()
    ):
        # A name that overhangs its values by a whole word may include that of a blank column.
        overhang = len(name) - max(map(len, cells), default=0)
        if " " in name and overhang > min(map(len, name.split())):
            message = f"Read {quote_text(name)} as the name of one column."
            remedy = "If it includes the name of a blank column, put two spaces between the names."
            reader.diagnostics.append(Diagnostic("aligned_name", message, remedy))
    remedy = "If that is several columns, pass {separator}." * (len(layout.header) == 1)
    return replace(
        frame.add_diagnostics(
            layout.diagnostics + reader.diagnostics, layout.lookup_remedy or remedy
        ),
        separator=dialect.separator,
        decimal=parser.decimal or ".",
        decimal_evidence=parser.decimal_evidence,
    )


class _RowReader:
    """Checks the structure of each block, and numbers its rows."""

    def __init__(self, blocks: Iterator[bytes], dialect: Dialect, parser: BlockParser) -> None:
        self.blocks, self.dialect, self.parser = blocks, dialect, parser
        self.separator, self.width = dialect.separator, parser.width
        self.row_number, self.follows_blank = 0, False
        self.diagnostics: list[Diagnostic] = []
        self.footnote_error: ValueError | None = None
        """Lines of text below a blank line are footnotes, or this error if the table continues."""

    def iter_batches(self, keep_empty_rows: bool) -> Iterator[Batch]:
        trailing, has_rows = b"", False  # empty rows count only if data follow them
        for block in self.blocks:
            block, trailing = trailing + block, b""
            if not block[block.rfind(b"\n", 0, -1) + 1 :].strip(_BLANKS):
                length = len(block.rstrip(_BLANKS))
                end = block.index(b"\n", length) + 1 if length else 0
                if block.count(b'"') % 2 == 0:
                    block, trailing = block[:end], block[end:]
            has_rows |= bool(block)
            yield from self._parse_block(block)
        if self.footnote_error:
            self.diagnostics.append(Diagnostic("footnotes", "Skipped the text below the table."))
        if keep_empty_rows or not has_rows:
            yield from self._parse_block(trailing)
        elif count := sum(
            bool(row.strip(b" ")) or self.width == 1 for row in trailing.splitlines()
        ):
            self.diagnostics.append(describe_empty_rows(count))

    def _parse_block(self, block: bytes) -> Iterator[Batch]:
        parsed = None
        if block and self._is_regular(block):
            with suppress(pl.exceptions.PolarsError):
                parsed = self.parser.parse(block)
        if parsed is not None and self._has_full_rows(parsed, block):
            numbers = range(self.row_number + 1, self.row_number + 1 + parsed.height)
            self.row_number, self.follows_blank = numbers[-1], False
            yield self.parser.convert_columns(parsed), numbers
            return
        with allow_long_fields():
            block, row_numbers = self._normalize_block(block)
        if row_numbers:
            yield self.parser.convert_columns(self.parser.parse(block)), np.array(row_numbers)

    def _is_regular(self, block: bytes) -> bool:
        """Whether separators are single, and quotes enclose whole cells or are doubled."""
        if self.width == 1 or self.footnote_error or self.dialect.boundaries:
            return False
        padding = (b"  ", b" \n", b"\n ", b"\t")
        if self.dialect.is_padded and (block[:1] == b" " or any(p in block for p in padding)):
            return False
        return b'"' not in block or _has_regular_quotes(block, self.separator.encode())

    def _has_full_rows(self, parsed: pl.DataFrame, block: bytes) -> bool:
        """Whether no row was blank or short. Polars itself rejects long ones."""
        if not parsed.to_series(self.width - 1).has_nulls():
            return True
        quoted_count = count_in_text(parsed, self.separator) if b'"' in block else 0
        separator_count = block.count(self.separator.encode()) - quoted_count
        return separator_count == parsed.height * (self.width - 1)

    def _normalize_block(self, block: bytes) -> tuple[bytes, list[int]]:
        """The block without blank lines or stray quotes, and the numbers of its rows."""
        pending = deque(io.BytesIO(block))

        def iter_lines() -> Iterator[bytes]:
            while pending:
                yield pending.popleft()
                if not pending:  # the line ended within a quoted cell
                    pending.extend(io.BytesIO(next(self.blocks, b"")))

        output, row_numbers = io.StringIO(), []
        writer = csv.writer(output, delimiter=self.separator, lineterminator="\n")
        records = self.dialect.split_lines(iter_lines(), strict=True)
        while pending:
            self.row_number += 1
            try:
                cells = next(records)
            except csv.Error:
                raise ValueError(
                    f"Row {self.row_number:,} has a quotation mark that is never closed, or text "
                    "after the closing one. Within a quoted cell, a quotation mark must be doubled."
                ) from None
            if self._accept_row(cells):
                writer.writerow(cells if len(cells) == self.width else [""])
                row_numbers.append(self.row_number)
        return output.getvalue().encode(), row_numbers

    def _accept_row(self, cells: list[str]) -> bool:
        is_blank = not any(map(str.strip, cells))
        if not is_blank and len(cells) != self.width:
            error = self.footnote_error or ValueError(
                f"Row {self.row_number:,} has {format_count(len(cells), 'cell')}, and the header "
                f"has {self.width:,}: {quote_text(self.separator.join(cells))}. Correct or delete "
                "it. A cell that contains the separator needs quotation marks."
            )
            text = " ".join(cells)
            is_words = self.separator == " " and sum(map(str.isalpha, text)) > len(text) / 2
            is_prose = " " in text.strip() and (len(cells) == 1 or is_words)
            if not (self.follows_blank and is_prose):
                raise error
            self.footnote_error = error
            return False
        if self.footnote_error and not is_blank:
            raise self.footnote_error
        self.follows_blank = is_blank
        return not self.footnote_error and (len(cells) == self.width or self.width == 1)
