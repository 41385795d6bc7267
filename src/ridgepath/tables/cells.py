"""A dictionary-encoded text column, so that each distinct value is examined once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from ridgepath.runtime.arrays import Array
from ridgepath.tables.diagnostics import format_list, quote_text

_PADDING = r"^[\s\x00\x{feff}\x{200b}]+|[\s\x00\x{feff}\x{200b}]+$"


def match_pattern(text: pl.Series, pattern: str) -> Array:
    return text.str.contains(pattern).fill_null(False).to_numpy()


@dataclass(frozen=True, eq=False)
class Cells:
    """``index`` maps each row to a distinct value. The other arrays have an entry per value."""

    name: str
    spellings: pl.Series
    is_present: Array
    counts: Array
    index: Array
    get_row_number: Callable[[int], int]

    @cached_property
    def text(self) -> pl.Series:
        """The spellings, with null for those of missing values."""
        return self.spellings.set(pl.Series(~self.is_present), None)

    def match(self, pattern: str) -> Array:
        return match_pattern(self.text, pattern)

    def count_rows(self, mask: Array) -> int:
        return int(self.counts[mask].sum())

    def compute_fraction(self, mask: Array) -> float:
        """Of the rows that are not missing."""
        return self.count_rows(mask) / max(self.count_rows(self.is_present), 1)

    def format_examples(self, mask: Array) -> str:
        return format_list(self.spellings.filter(mask).to_list(), 3)

    def describe_first(self, mask: Array) -> str:
        """The location of the first of these values, as the start of a sentence."""
        row = int(mask[self.index].argmax())
        value = quote_text(self.spellings[int(self.index[row])])
        return f"Row {self.get_row_number(row):,} has {value} in column {quote_text(self.name)}"


def create_cells(
    name: str, column: pl.Series, missing: Sequence[str], get_row_number: Callable[[int], int]
) -> Cells:
    column = column.cast(pl.Float64) if column.dtype.is_float() else column
    column = column.cast(pl.String).fill_null("").alias("text")
    distinct = column.unique(maintain_order=True)
    index = column.cast(pl.Enum(distinct)).to_physical().to_numpy()
    spellings = distinct.str.replace_all(_PADDING, "")
    is_present = ~spellings.str.to_lowercase().is_in(missing).to_numpy()
    counts = np.bincount(index, minlength=len(distinct))
    return Cells(name, spellings, is_present, counts, index, get_row_number)
