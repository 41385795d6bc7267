"""An immutable table of numeric and text columns, which are loaded one chunk at a time."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from ridgepath.runtime import memory
from ridgepath.runtime.arrays import Array
from ridgepath.tables.diagnostics import Diagnostic, InputError, format_list, quote_text
from ridgepath.tables.names import (
    casefold_name,
    deduplicate_names,
    describe_unknown_name,
    normalize_column_key,
)
from ridgepath.tables.spill import Chunk, SpillBuffer

MAX_COLUMNS = 1_000_000

type Batch = tuple[Sequence[pl.Series], Array | range | None]
"""Columns, and their row numbers as a spreadsheet shows them. None numbers them consecutively."""


@dataclass(frozen=True, eq=False)
class Frame:
    chunks: dict[str, list[Chunk]]
    row_numbers: list[Array | range]
    spill: SpillBuffer
    duplicates: dict[str, str]
    """Maps a repeated header name to the name of its last occurrence."""
    diagnostics: tuple[Diagnostic, ...]
    separator: str = ""
    decimal: str = "."
    """The decimal separator of the chunks that the reader parsed as numbers."""
    decimal_evidence: frozenset[str] = frozenset()
    """The decimal separators that occurred unambiguously in those chunks."""
    percent_columns: frozenset[str] = frozenset()
    """Columns of fractions that a workbook displays as percentages."""
    lookup_remedy: str = ""
    """The options that might reveal a column that is not found."""
    mask: pl.Series | None = None
    """The selected rows, or None for all."""

    @cached_property
    def names(self) -> list[str]:
        return [*self.chunks]

    @cached_property
    def row_count(self) -> int:
        return sum(map(len, self.row_numbers)) if self.mask is None else int(self.mask.sum())

    @cached_property
    def _names_by_key(self) -> dict[str, list[str]]:
        names = defaultdict(list)
        for name in self.chunks:
            names[normalize_column_key(name)].append(name)
        return names

    def add_diagnostics(self, diagnostics: Iterable[Diagnostic], lookup_remedy: str = "") -> Self:
        remedy = f"{self.lookup_remedy} {lookup_remedy}".strip()
        return replace(self, diagnostics=(*diagnostics, *self.diagnostics), lookup_remedy=remedy)

    def filter_rows(self, keep: Array) -> Self:
        if keep.all():
            return self
        mask = np.ones(len(keep), bool) if self.mask is None else self.mask.to_numpy(writable=True)
        mask[mask.copy()] = keep
        return replace(self, mask=pl.Series(mask))

    def get_row_number(self, index: int) -> int:
        index = int(index) if self.mask is None else self.mask.arg_true()[int(index)]
        for numbers in self.row_numbers:
            if index < len(numbers):
                return int(numbers[index])
            index -= len(numbers)
        raise IndexError("The row index is out of range.")

    def match_name(self, name: str) -> str | None:
        """The frame's spelling of ``name``, if it has that column."""
        if name in self.chunks:
            return name
        matches = self._names_by_key.get(normalize_column_key(name), [])
        matches = [m for m in matches if casefold_name(m) == casefold_name(name)] or matches
        if len(matches) > 1:
            raise ValueError(f"Column {quote_text(name)} could be any of {format_list(matches)}.")
        return matches[0] if matches else None

    def resolve_name(self, name: str) -> str:
        if (match := self.match_name(name)) is None:
            raise InputError(describe_unknown_name("column", name, self.names), self.lookup_remedy)
        return match

    def resolve_names(self, names: Iterable[str]) -> list[str]:
        """An item that is not a column is taken as a comma-separated list of columns."""
        lists = ([name] if self.match_name(name) else name.split(",") for name in names)
        return [*dict.fromkeys(self.resolve_name(part) for parts in lists for part in parts)]

    def is_text(self, name: str) -> bool:
        dtypes = {chunk.dtype for chunk in self.chunks[name]}
        return len(dtypes) != 1 or pl.String in dtypes

    def iter_chunks(self, name: str) -> Iterator[pl.Series]:
        """If some chunks are text, the numeric ones are converted back to text."""
        offset, is_text = 0, self.is_text(name)
        for chunk in self.chunks[name]:
            series = chunk.load()
            if is_text and series.dtype == pl.Float64:
                series = series.cast(pl.String).str.strip_suffix(".0")
                series = series.str.replace(".", self.decimal, literal=True)
            if self.mask is not None:
                mask, offset = self.mask.slice(offset, len(series)), offset + len(series)
                series = series.filter(mask)
            yield series.cast(pl.String) if is_text else series

    def load_column(self, name: str) -> pl.Series:
        return concatenate_chunks(self.iter_chunks(name)).alias(name)


def concatenate_chunks(chunks: Iterable[pl.Series]) -> pl.Series:
    parts = [*chunks] or [pl.Series(dtype=pl.String)]
    return parts[0] if len(parts) == 1 else pl.concat(parts, rechunk=False)


def create_frame(header: Sequence[str], batches: Iterable[Batch]) -> Frame:
    if len(header) > MAX_COLUMNS:
        raise memory.TooLargeError(
            f"The table has {len(header):,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Save it as npy, npz or svmlight."
        )
    chunks: dict[str, list[Chunk]] = {name: [] for name in deduplicate_names(header)}
    spill, row_numbers, row_count = SpillBuffer(), [], 0
    for columns, numbers in batches:
        for stored, column in zip(chunks.values(), columns, strict=True):
            stored.append(spill.store_chunk(column))
        consecutive = range(row_count + 1, (row_count := row_count + len(columns[0])) + 1)
        row_numbers.append(consecutive if numbers is None else numbers)
    given = (" ".join(name.split()) for name in header)
    duplicates = {first: name for first, name in zip(given, chunks) if first not in ("", name)}
    diagnostics = tuple(
        Diagnostic(
            "duplicate_name",
            f"Several columns are called {quote_text(first)}; the last is {quote_text(name)}.",
        )
        for first, name in duplicates.items()
    )
    return Frame(chunks, row_numbers, spill, duplicates, diagnostics)
