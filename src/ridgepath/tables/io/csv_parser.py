"""Parses blocks of regular CSV, with a fast path for columns of plain numbers."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import polars as pl

from ridgepath.runtime.arrays import Array
from ridgepath.tables.names import deduplicate_names, normalize_column_key
from ridgepath.tables.numbers import AMBIGUOUS_NUMBER, GROUPED_THOUSANDS, UNGROUPED_HUNDREDS
from ridgepath.tables.options import ColumnRequest, ReadOptions

# Leading zeros, or more digits than a float holds, indicate a code.
_INTEGER = r"[+-]?(?:0|[1-9][0-9]{0,14})"


def count_in_text(frame: pl.DataFrame, character: str) -> int:
    texts = (column for column in frame if column.dtype == pl.String)
    return sum(int(text.str.count_matches(character, literal=True).sum()) for text in texts)


class BlockParser:
    """The first block is parsed as text, and determines the numeric columns. One that later
    contains anything but plain numbers continues as text."""

    def __init__(self, header: Sequence[str], options: ReadOptions, request: ColumnRequest) -> None:
        self.options, self.width = options, len(header)
        self.decimal: str | None = None
        """If the first block does not determine it, it is "" and only integers are plain."""
        self.decimal_evidence = frozenset[str]()
        keys = map(normalize_column_key, deduplicate_names(header))
        self._numeric = [j for j, key in enumerate(keys) if key not in request.verbatim_keys]
        self._null_spelling: str | None = None

    def parse(self, block: bytes) -> pl.DataFrame:
        schema: dict[str, Any] = dict.fromkeys(map(str, range(self.width)), pl.String)
        arguments: dict[str, Any] = {"has_header": False, "separator": self.options.separator}
        arguments["quote_char"] = '"' if b'"' in block else None
        if self.decimal is not None:
            numeric, null = [*map(str, self._numeric)], self._null_spelling
            with suppress(pl.exceptions.PolarsError):
                frame = pl.read_csv(
                    block,
                    schema=schema
                    | dict.fromkeys(numeric, pl.Float64 if self.decimal else pl.Int64),
                    null_values=dict.fromkeys(numeric, null) if null and numeric else None,
                    decimal_comma=self.decimal == ",",
                    **arguments,
                )
                # Even with decimal_comma, Polars reads a thousands point as a decimal point.
                if self.decimal != "," or block.count(b".") == count_in_text(frame, "."):
                    return frame
        return pl.read_csv(block, schema=schema, **arguments)

    def convert_columns(self, frame: pl.DataFrame) -> list[pl.Series]:
        """The columns of a parsed block, with plain numbers that are still text converted."""
        columns, height = frame.get_columns(), frame.height
        if not self._numeric or columns[self._numeric[0]].dtype != pl.String:
            self.decimal = self.decimal or ""
            return columns
        # One long series keeps the cost per column low in wide tables.
        cells = pl.concat([columns[j] for j in self._numeric], rechunk=True).str.strip_chars()
        is_missing = cells.str.to_lowercase().is_in(self.options.get_missing_spellings())
        self._null_spelling = min(cells.filter(is_missing & (cells != "")).mode(), default=None)
        cells = cells.set(is_missing.fill_null(True), None)

        def match_cells(pattern: str, if_missing: bool = False) -> Array:
            return cells.str.contains(pattern).fill_null(if_missing).to_numpy().reshape(-1, height)

        def find_plain_columns(decimal: str) -> Array:
            fraction = rf"(?:[{decimal}][0-9]+)?(?:[eE][+-]?[0-9]+)?" if decimal else ""
            return match_cells(rf"^{_INTEGER}{fraction}$", True).all(axis=1)

        is_numeric: Array | bool = True
        if self.decimal is None:
            is_clear = ~match_cells(AMBIGUOUS_NUMBER)
            uses = {d: (match_cells(f"[{d}]") & is_clear).any(axis=1) for d in ".,"}
            evidence = [
                d for d in uses if uses[d].any() and (uses[d] & find_plain_columns(d)).any()
            ]
            if len(evidence) == 1:
                self.decimal = evidence[0]
            elif self.options.separator == ",":
                patterns = GROUPED_THOUSANDS, UNGROUPED_HUNDREDS
                grouped, ungrouped = (match_cells(pattern).any(axis=1) for pattern in patterns)
                self.decimal = "." if evidence or not (grouped & ungrouped).any() else ""
            self.decimal = self.options.decimal or self.decimal or ""
            self.decimal_evidence = frozenset(evidence)
            is_numeric = cells.is_not_null().to_numpy().reshape(-1, height).any(axis=1)
        is_numeric = is_numeric & find_plain_columns(self.decimal)
        cells = cells.str.replace(",", ".", literal=True) if self.decimal == "," else cells
        values = cells.cast(pl.Float64 if self.decimal else pl.Int64, strict=False)
        for index, j in enumerate(self._numeric):
            if is_numeric[index]:
                columns[j] = values.slice(index * height, height)
        self._numeric = [j for j, keep in zip(self._numeric, is_numeric) if keep]
        return columns
