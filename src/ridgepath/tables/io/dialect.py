"""Splits lines of text into cells, and detects the separator."""

import csv
import io
import re
import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice, pairwise

import numpy as np

from ridgepath.runtime import memory
from ridgepath.tables.io.layout import HEAD_ROWS, find_header
from ridgepath.tables.names import normalize_column_key
from ridgepath.tables.options import ColumnRequest, ReadOptions

MAX_LINE_BYTES = 64 * memory.MB
NO_SEPARATOR = "\x1f"

_field_limit_lock = threading.RLock()


@contextmanager
def allow_long_fields() -> Iterator[None]:
    """The limit of the csv module is process-wide, so it is restored afterwards."""
    with _field_limit_lock:
        previous = csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
        try:
            yield
        finally:
            csv.field_size_limit(previous)


@dataclass(frozen=True)
class Dialect:
    separator: str
    is_padded: bool = False
    """Whether any run of spaces and tabs is one separator."""
    boundaries: tuple[int, ...] = ()
    """In a fixed-width file, the character positions between the columns."""

    def split_lines(self, lines: Iterable[bytes], strict: bool = False) -> Iterator[list[str]]:
        text: Iterable[str] = map(bytes.decode, lines)
        if self.boundaries:
            return map(self._slice_line, text)
        if self.is_padded:
            text = (line.expandtabs(1).strip(" \n") + "\n" for line in text)
        skip = self.is_padded or self.separator != " "
        return csv.reader(text, delimiter=self.separator, skipinitialspace=skip, strict=strict)

    def split_head(self, head: bytes, row_count: int | None = HEAD_ROWS) -> list[list[str]]:
        with allow_long_fields():
            return [*islice(self.split_lines(io.BytesIO(head)), row_count)]

    def _slice_line(self, line: str) -> list[str]:
        """A line that crosses a boundary stays one cell, and is reported as a short row."""
        if not line.strip() or any(line[j : j + 1].strip() for j in self.boundaries):
            return [line.strip()]
        return [line[start:stop].strip() for start, stop in pairwise([0, *self.boundaries, None])]


def detect_dialect(head: bytes, options: ReadOptions, request: ColumnRequest) -> Dialect:
    """The dialect that reveals the requested names, and splits the most rows like the header."""

    def rank_dialect(
        dialect: Dialect, row_count: int | None = HEAD_ROWS
    ) -> tuple[int, int, bool, bool]:
        rows = [row for row in dialect.split_head(head, row_count) if any(row)] or [[]]
        index = find_header(rows[:HEAD_ROWS], options, request)
        widths, width = Counter(map(len, rows[index + 1 :] or rows[index:])), len(rows[index])
        consistent = max(widths[width + change] for change in (-1, 0, 1) if width + change != 1)
        is_whitespace = dialect.separator == " " or bool(dialect.boundaries)
        if is_whitespace and consistent < 0.8 * widths.total():
            return -1, 0, False, False
        consistent *= width > 1
        is_exact = 0 < consistent == widths[width]
        return request.count_matches(rows[index]), consistent, not is_whitespace, is_exact

    # Ties go to the earlier one. Commas and spaces come last, since they also occur in cells.
    spaces = [Dialect(" ", is_padded=True), Dialect(" ")]
    if head.count(b" \n") == head.count(b"\n") - 1 > 0 and not re.search(rb"  |\n |\t", head):
        del spaces[0]  # only the header lacks a trailing space, so the last cells may be empty
    if options.separator not in (None, " "):
        return Dialect(str(options.separator))
    if not options.separator:
        candidates = [d for d in (*map(Dialect, "\t;|,"), *spaces) if d.separator.encode() in head]
        best = max([Dialect(NO_SEPARATOR), *candidates], key=rank_dialect)
        if best.separator not in (NO_SEPARATOR, " "):
            return best
        spaces = spaces if best.separator == " " else [best]
        layouts = filter(None, dict.fromkeys(_find_boundaries(head, request)))
        spaces += [Dialect(NO_SEPARATOR, boundaries=boundaries) for boundaries in layouts]
    # These differ only in rows with an empty cell or a space in a cell, which may come late.
    return max(spaces, key=lambda dialect: rank_dialect(dialect, None))


def _find_boundaries(head: bytes, request: ColumnRequest) -> Iterator[tuple[int, ...]]:
    """The middle of each run of positions that is blank in every line from the header down.
    A word with no values below it is first part of a name, and then the name of a blank column."""
    if b"  " not in head or not head.strip(b" -=\n"):
        return
    lines = [line for line in head.decode().split("\n") if line.strip(" -=")]
    keys = [normalize_column_key(line) for line in lines[:HEAD_ROWS]]
    matches = [sum(name in key for name in request.keys) for key in keys]
    header, *body = lines[matches.index(max(matches)) :]
    if len(header.split()) < 2:
        return
    width = max(map(len, lines))
    has_name, has_data = np.zeros((2, width + 1), bool)
    for mask, texts in (has_name, [header]), (has_data, body):
        for start, stop in {match.span() for text in texts for match in re.finditer(r"\S+", text)}:
            mask[start:stop] = True
    fields = np.flatnonzero(np.diff(has_name | has_data, prepend=False)).reshape(-1, 2)
    is_named, is_filled = (np.logical_or.reduceat(m, fields[:, 0]) for m in (has_name, has_data))
    has_both = has_name & has_data
    is_right_aligned = has_both[fields[:, 1] - 1].sum() > has_both[fields[:, 0]].sum()
    keys = [line[: fields[0, 1]] for line in body]
    has_index = not has_name[: fields[0, 1]].any() and len(set(keys)) == len(keys)
    # Part of a name, or the date before a time, joins the neighbor towards which it is aligned.
    stops, starts, is_whole = fields[:-1, 1], fields[1:, 0], is_named & is_filled
    is_boundary = (starts - stops > 1) | (is_whole[:-1] if is_right_aligned else is_whole[1:])
    is_boundary[:1] |= has_index
    is_between_names = is_named[:-1] & is_named[1:]
    is_wide_gap = is_between_names & ~(has_name[stops - 1] & has_name[starts])
    for mask in is_wide_gap, is_between_names:
        yield tuple(((stops + starts) // 2)[is_boundary | mask].tolist())
