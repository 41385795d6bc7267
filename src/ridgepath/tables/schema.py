"""What a model stores about its input, and how each kind of column maps to features.

These structs are also the format of saved models. ``name=`` gives the key in the file, and the
defaults are the values for version-1 files, which lack those keys.
"""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np
import polars as pl
from msgspec import Meta, Struct, field

from ridgepath.runtime.arrays import Array
from ridgepath.tables.categories import match_levels
from ridgepath.tables.dates import CYCLES, get_cycle_index
from ridgepath.tables.diagnostics import Diagnostic, InputError, format_count, quote_text
from ridgepath.tables.io.arrays import MAX_FEATURES
from ridgepath.tables.missing_codes import CODES, find_missing_codes, mask_missing_codes
from ridgepath.tables.parsing import ColumnParser, NumberFormat, ParsedColumn

Finite = Annotated[float, Meta(ge=-sys.float_info.max, le=sys.float_info.max)]


@dataclass(frozen=True)
class Term:
    """One numeric feature, or an indicator feature for each of ``levels``.

    Its encoded values are floats, or else level indices with -1 for none.
    """

    column: str
    part: str = ""
    levels: tuple[str, ...] = ()

    @property
    def width(self) -> int:
        return len(self.levels) or 1

    def get_feature_names(self) -> list[str]:
        name = f"{self.column} ({self.part})" if self.part else self.column
        if self.part == "missing" or not self.levels:
            return [name]
        return [f"{name} = {level or '(missing)'}" for level in self.levels]


class _Column(Struct, frozen=True, kw_only=True, tag_field="kind"):
    name: str
    missing_rate: Annotated[float, Meta(ge=0, le=1)] = 1.0
    """The fraction of the training rows without a value."""

    def get_details(self) -> list[str]:
        raise NotImplementedError

    def describe(self, row_count: int) -> tuple[str, str]:
        """The kind of the column, and the details."""
        missing = [f"{self.missing_rate * row_count:,.0f} missing"] * bool(self.missing_rate)
        return str(self.__struct_config__.tag), ", ".join(self.get_details() + missing)

    def check_missing(self, count: int, parser: ColumnParser) -> tuple[Diagnostic, ...]:
        """Reject a column without any value, unless that is plausible given the training rows."""
        row_count, name = parser.frame.row_count, quote_text(self.name)
        is_implausible = count == row_count > 1 and self.missing_rate**count < 1e-3
        if is_implausible and not parser.options.allow_empty_columns:
            raise InputError(
                f"The model needs column {name}, which has no value in any of the {count:,} rows.",
                "To predict without it, pass {allow_empty_columns=True}.",
            )
        code = "missing_values" if self.missing_rate else "unexpected_missing_values"
        message = f"Column {name} has no value in {count:,} of {format_count(row_count, 'row')}."
        return (Diagnostic(code, message),) * bool(count)


class _ContinuousColumn(_Column, frozen=True, kw_only=True):
    mean: Finite
    """It also replaces missing values."""
    scale: Annotated[float, Meta(gt=0, le=sys.float_info.max)]
    has_indicator: bool = field(name="gaps")
    """Whether a feature indicates missing values."""
    max_deviation: Finite = 0.0
    """A power of two that no training value's distance from the mean exceeds; 0 if unknown."""

    def get_terms(self) -> list[Term]:
        return [Term(self.name)] + [Term(self.name, "missing", ("missing",))] * self.has_indicator

    def encode_values(self, series: pl.Series) -> list[Array]:
        scaled = series.to_numpy() - self.mean
        scaled /= self.scale
        if not (series.has_nulls() or self.has_indicator):
            return [scaled]
        scaled[is_missing := np.isnan(scaled)] = 0
        return [scaled] + [is_missing.astype(np.int32) - 1] * self.has_indicator

    def check_values(
        self, column: ParsedColumn, parser: ColumnParser, spread: float
    ) -> ParsedColumn:
        """Report missing values, and values far outside the training range."""
        values, limit = column.values, 2 * self.max_deviation or 100 * spread
        diagnostics = column.diagnostics + self.check_missing(values.null_count(), parser)
        is_far = (values - self.mean).abs() > limit
        if count := int(is_far.sum()):
            message = (
                f"Column {quote_text(self.name)} is far outside its training range in "
                f"{format_count(count, 'row')}, first in row "
                f"{parser.frame.get_row_number(is_far.arg_true()[0]):,}."
            )
            diagnostics += (Diagnostic("out_of_range", message, "Check its unit."),)
        return replace(column, diagnostics=diagnostics)


class NumberColumn(_ContinuousColumn, frozen=True, kw_only=True, tag="number"):
    magnitude: Finite = field(name="size")
    unit: str
    allow_booleans: bool = field(name="truths")
    is_lenient: bool = field(name="lenient")
    levels: tuple[Finite, ...]
    """Values that also have an indicator feature each."""
    is_fraction: bool = False
    has_lower_bound: bool = False
    missing_codes: tuple[Finite, ...] = ()

    def __post_init__(self) -> None:
        if [*self.levels] != sorted(set(self.levels)):
            raise ValueError("levels must be sorted and distinct")

    def get_details(self) -> list[str]:
        details = [f"in {self.unit}"] * bool(self.unit) + ["yes or no"] * self.allow_booleans
        return details + [f"also {len(self.levels)} levels"] * bool(self.levels)

    def get_terms(self) -> list[Term]:
        labels = tuple(f"{level:.0f}" for level in self.levels)
        return super().get_terms() + [Term(self.name, "by value", labels)] * bool(labels)

    def parse_values(self, parser: ColumnParser, name: str) -> ParsedColumn:
        flags = self.is_lenient, self.allow_booleans, self.is_fraction, self.has_lower_bound
        column = parser.parse_numbers(name, NumberFormat(self.unit, *flags, self.magnitude))
        spread = self.scale if self.scale != 1 else max(self.magnitude, 1.0)
        if not parser.is_legacy:
            lowest: Any = column.values.min()
            # The training data may not have needed the code that the new data use.
            limit = min(self.mean - self.max_deviation, self.mean - 6 * spread, 0)
            unseen = [code for code in CODES if (lowest or 0) - 0.01 <= code < limit]
            found = find_missing_codes(column.values)
            unseen += [code for code in found if abs(code - self.mean) > self.max_deviation]
            column, _ = mask_missing_codes(
                name, column, parser.options, [*self.missing_codes, *unseen]
            )
        return self.check_values(column, parser, spread)

    def encode_values(self, series: pl.Series) -> list[Array]:
        encoded = super().encode_values(series)
        if self.levels:
            levels, values = np.array(self.levels), series.to_numpy()
            indices = np.minimum(levels.searchsorted(values), len(levels) - 1)
            encoded.append(np.where(levels[indices] == values, indices, -1))
        return encoded


class RawColumn(NumberColumn, frozen=True, kw_only=True):
    """A feature of an estimator fitted in Python, which has no mean to impute."""

    def check_values(
        self, column: ParsedColumn, parser: ColumnParser, spread: float
    ) -> ParsedColumn:
        if column.values.has_nulls():
            row = parser.frame.get_row_number(column.values.is_null().arg_true()[0])
            raise ValueError(
                f"Row {row:,} has no number in column {quote_text(self.name)}, and only a model "
                "from 'ridgepath fit' can impute missing values."
            )
        return column


def create_raw_column(name: str) -> RawColumn:
    flags: Any = {"has_indicator": False, "allow_booleans": True, "is_lenient": False}
    return RawColumn(name=name, mean=0.0, scale=1.0, magnitude=1.0, unit="", levels=(), **flags)


class DateColumn(_ContinuousColumn, frozen=True, kw_only=True, tag="date"):
    cycles: tuple[Literal["month", "weekday", "hour"], ...]
    is_time_only: bool = field(name="only_time")
    first_year: Annotated[int, Meta(gt=-(10**5), lt=10**5)]

    def get_details(self) -> list[str]:
        return ["trend", *self.cycles]

    def get_terms(self) -> list[Term]:
        return super().get_terms() + [Term(self.name, c, CYCLES[c]) for c in self.cycles]

    def parse_values(self, parser: ColumnParser, name: str) -> ParsedColumn:
        column = parser.parse_dates(name, self.first_year, self.is_time_only)
        return self.check_values(column, parser, self.scale)

    def encode_values(self, series: pl.Series) -> list[Array]:
        days = series.to_numpy()
        return super().encode_values(series) + [get_cycle_index(c, days) for c in self.cycles]


class CategoryColumn(_Column, frozen=True, kw_only=True, tag="category"):
    levels: Annotated[tuple[str, ...], Meta(min_length=1)]
    """With "" for missing values."""
    match_case: bool = False

    def get_details(self) -> list[str]:
        return [format_count(len(self.levels), "level")]

    def get_terms(self) -> list[Term]:
        return [Term(self.name, "", self.levels)]

    def parse_values(self, parser: ColumnParser, name: str) -> ParsedColumn:
        cells = parser.read_cells(name)
        if "NA" in self.levels:
            cells = parser.restore_na(cells)
        codes = match_levels(cells, self.levels, self.match_case)
        diagnostics = self.check_missing(cells.count_rows(~cells.is_present), parser)
        if (is_unseen := (codes < 0) & cells.is_present).any():
            message = (
                f"Column {quote_text(name)} has categories that the model does not know, in "
                f"{format_count(cells.count_rows(is_unseen), 'row')}: "
                f"{cells.format_examples(is_unseen)}. They count as an average category."
            )
            diagnostics += (Diagnostic("unseen_categories", message),)
        return ParsedColumn(pl.Series(codes[cells.index]), diagnostics)

    def encode_values(self, series: pl.Series) -> list[Array]:
        return [series.to_numpy()]


Column = NumberColumn | DateColumn | CategoryColumn


class TableSchema(Struct, frozen=True, dict=True, tag_field="kind", tag="table"):
    columns: tuple[Column, ...]
    conventions: Mapping[Literal["decimal", "dates"], str] = field(name="habits")
    """The decimal separator and date order of the training file, where it showed them."""
    separator: str
    is_legacy: bool = field(default=True, name="legacy")

    def __post_init__(self) -> None:
        allowed = {"decimal": (".", ","), "dates": ("dmy", "mdy", "ymd")}
        if any(value not in allowed[key] for key, value in self.conventions.items()):
            raise ValueError("habits has an invalid value")
        if len({column.name for column in self.columns}) < len(self.columns):
            raise ValueError("columns has a name twice")

    @cached_property
    def terms(self) -> list[Term]:
        return [term for column in self.columns for term in column.get_terms()]

    @property
    def width(self) -> int:
        return sum(term.width for term in self.terms)

    def get_feature_names(self) -> list[str]:
        return [name for term in self.terms for name in term.get_feature_names()]


class MatrixSchema(Struct, frozen=True, tag_field="kind", tag="matrix"):
    column_count: Annotated[int, Meta(le=MAX_FEATURES)] = field(name="total")
    excluded: tuple[int, ...] = field(name="left_out")
    """The columns that are not features."""
    names: tuple[str, ...]
    """Of all the columns, or empty."""
    first_number: Annotated[int, Meta(ge=0, le=1)] = field(name="first")

    def __post_init__(self) -> None:
        valid_count = len({j for j in self.excluded if 0 <= j < self.column_count})
        is_valid = self.width > 0 and valid_count == len(self.excluded)
        if not is_valid or len(self.names) not in (0, self.column_count):
            raise ValueError("total, left_out and names are inconsistent")

    @property
    def width(self) -> int:
        return self.column_count - len(self.excluded)

    def get_feature_indices(self) -> Array:
        return np.delete(np.arange(self.column_count), self.excluded)

    def get_feature_names(self, features: Array | slice = slice(None)) -> list[str]:
        indices = self.get_feature_indices()[features]
        return [self.names[j] if self.names else f"column {j + self.first_number}" for j in indices]
