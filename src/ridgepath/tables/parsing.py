"""Converts the columns of a frame to values.

An ambiguous decimal separator or date order is resolved from the whole frame, so the result for a
column does not depend on the order in which columns are parsed.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl

from ridgepath.runtime.arrays import Array
from ridgepath.tables.cells import Cells, create_cells
from ridgepath.tables.dates import DateCandidates
from ridgepath.tables.diagnostics import (
    Diagnostic,
    InputError,
    format_count,
    format_list,
    quote_text,
)
from ridgepath.tables.frame import Frame, concatenate_chunks
from ridgepath.tables.numbers import BOOLEANS, NumberCandidates, is_multiplier
from ridgepath.tables.options import MISSING, ReadOptions

TALL_ROWS = 500_000
SAMPLE_ROWS = 50_000


@dataclass(frozen=True, eq=False)
class ParsedColumn:
    values: pl.Series
    """Floats with null for missing values, or else level indices with -1 for none."""
    diagnostics: tuple[Diagnostic, ...] = ()
    conventions: frozenset[tuple[str, str]] = frozenset()
    """The formats that the column uses, such as ("decimal", ",") or ("dates", "dmy")."""
    has_lower_bound: bool = False


@dataclass(frozen=True)
class NumberFormat:
    unit: str = ""
    is_lenient: bool = False
    """Whether any text that is not a number is a missing value."""
    allow_booleans: bool = False
    is_fraction: bool = False
    """Whether 0.12 and 12% are both valid."""
    has_lower_bound: bool = False
    """Whether 2,500- is known to mean at most 2500."""
    magnitude: float | None = None
    """The root mean square in the training data."""


@dataclass(frozen=True, eq=False)
class ColumnParser:
    """``conventions`` are those of a model's training file. ``is_legacy`` selects the rules with
    which version-1 models were trained: times in UTC, no bounds, and no check for grouping."""

    frame: Frame
    options: ReadOptions
    conventions: Mapping[str, str] = field(default_factory=dict)
    is_legacy: bool = False

    def filter_rows(self, keep: Array) -> ColumnParser:
        return replace(self, frame=self.frame.filter_rows(keep))

    def iter_chunks(self, name: str) -> Iterator[pl.Series]:
        for chunk in self.frame.iter_chunks(name):
            chunk = chunk.cast(pl.Float64) if self.is_legacy and chunk.dtype.is_float() else chunk
            yield chunk if chunk.dtype == pl.String else self._mask_missing(chunk)

    def load_column(self, name: str) -> pl.Series:
        return concatenate_chunks(self.iter_chunks(name))

    def _mask_missing(self, values: pl.Series) -> pl.Series:
        """The comparison is in the column's own precision: float32 cannot represent -999.9."""
        for text in self.options.missing:
            with suppress(ValueError):
                code = pl.Series([float(text.replace(self.frame.decimal, "."))])
                code = code.cast(values.dtype) if values.dtype.is_float() else code
                values = values.set((values == code).fill_null(False), None)
        return values

    def read_cells(self, name: str, missing: Sequence[str] = MISSING) -> Cells:
        return self._create_cells(name, self.load_column(name), missing=missing)

    def _create_cells(
        self,
        name: str,
        column: pl.Series,
        start: int = 0,
        step: int = 1,
        missing: Sequence[str] = MISSING,
    ) -> Cells:
        spellings = self.options.get_missing_spellings(missing)
        return create_cells(
            name, column, spellings, lambda row: self.frame.get_row_number(start + step * row)
        )

    def sample_cells(self, name: str) -> Cells:
        """The column, or every n-th row if it is tall and has few repeated values, like times and
        ids. Holding all of those would take hundreds of bytes a row."""
        if self.frame.row_count > TALL_ROWS:
            step, offset, values = self.frame.row_count // SAMPLE_ROWS, 0, []
            for chunk in self.iter_chunks(name):
                # A copy, since string views would keep the whole chunk in memory.
                values += chunk.gather_every(step, -offset % step).cast(pl.String).to_list()
                offset += len(chunk)
            sample = self._create_cells(name, pl.Series(values, dtype=pl.String), step=step)
            if len(sample.counts) > len(values) / 10:
                return sample
        return self.read_cells(name)

    def restore_na(self, cells: Cells) -> Cells:
        """Make NA a value, unless the options name it as missing."""
        if "na" in self.options.get_missing_spellings(defaults=()):
            return cells
        return replace(cells, is_present=cells.is_present | (cells.spellings == "NA").to_numpy())

    def is_sample(self, cells: Cells) -> bool:
        return len(cells.index) < self.frame.row_count

    def _collect_evidence(self, kind: type[NumberCandidates | DateCandidates]) -> set[str]:
        samples = map(self.sample_cells, filter(self.frame.is_text, self.frame.names))
        columns = (kind(cells) for cells in samples if cells.match(r"\d").any())
        return {
            e for c in columns if c.cells.compute_fraction(c.is_valid) > 0.9 for e in c.evidence
        }

    @cached_property
    def decimal_evidence(self) -> set[str]:
        return self._collect_evidence(NumberCandidates) | self.frame.decimal_evidence

    @cached_property
    def date_order_evidence(self) -> set[str]:
        return self._collect_evidence(DateCandidates)

    def _parse_rows(
        self, sample: Cells, parse: Callable[[Cells], Array], expected: str, remedy: str | None
    ) -> ParsedColumn:
        """``parse`` maps distinct values to floats. A word for which it returns NaN is a missing
        value. Text with digits may hold a value, so it is an error, unless ``remedy`` is None."""
        values, offset = np.empty(self.frame.row_count), 0
        first, invalid_count, examples = "", 0, dict[str, None]()
        for cells in self._iter_slices(sample.name) if self.is_sample(sample) else [sample]:
            parsed = parse(cells)
            values[offset : (offset := offset + len(cells.index))] = parsed[cells.index]
            if not (invalid := np.isnan(parsed) & cells.is_present).any():
                continue
            has_no_value = cells is sample and (invalid == cells.is_present).all()
            errors = invalid if has_no_value else invalid & cells.match(r"\d")
            if errors.any() and remedy is not None:
                raise InputError(
                    f"{cells.describe_first(errors)}, which is not {expected}.",
                    f"Correct it, or pass it to {{missing}} to count it as missing. {remedy}",
                )
            first = first or cells.describe_first(invalid)
            invalid_count += cells.count_rows(invalid)
            examples |= dict.fromkeys(cells.text.filter(invalid))
        message = (
            f"{first}, which is not {expected}. Counted as missing: "
            f"{format_count(invalid_count, 'cell')} ({format_list([*examples], 3)})."
        )
        return ParsedColumn(pl.Series(values), (Diagnostic("invalid_text", message),) * bool(first))

    def _iter_slices(self, name: str) -> Iterator[Cells]:
        offset = 0
        for chunk in self.iter_chunks(name):
            for start in range(0, len(chunk), 2 * SAMPLE_ROWS):
                yield self._create_cells(name, chunk.slice(start, 2 * SAMPLE_ROWS), offset + start)
            offset += len(chunk)

    def parse_numbers(
        self, name: str, spec: NumberFormat, sample: NumberCandidates | None = None
    ) -> ParsedColumn:
        """``sample`` is ``get_number_candidates(sample_cells(name))``, if the caller has it."""
        is_fraction = spec.is_fraction or (spec.unit == "%" and name in self.frame.percent_columns)
        if not self.frame.is_text(name) and (is_fraction or not is_multiplier(spec.unit)):
            return _mask_non_finite(name, ParsedColumn(self.load_column(name)))
        whole = sample or self.get_number_candidates(self.sample_cells(name))
        decimals, bounds = set[str](), dict[str, float]()

        def parse(cells: Cells) -> Array:
            numbers = whole if cells is whole.cells else self.get_number_candidates(cells)
            is_percent = numbers.match_unit("%") & (is_fraction or spec.unit == "%")
            is_valid = is_percent | numbers.match_unit("" if is_fraction else spec.unit)
            decimal = ""
            if (numbers.is_ambiguous & is_valid).any():
                decimal = self._choose_decimal(whole if whole.is_ambiguous.any() else numbers, spec)
            decimals.update({decimal} - {""} or numbers.evidence)
            first, second = (numbers.values[d] for d in (",." if decimal == "," else ".,"))
            values = np.where(is_valid, np.where(np.isnan(first), second, first), np.nan)
            values[numbers.is_infinite] = np.inf
            if spec.allow_booleans:
                booleans = cells.text.str.to_lowercase().replace_strict(BOOLEANS, default=None)
                values = np.where(is_valid, values, booleans.cast(pl.Float64).to_numpy())
            has_suffix = is_valid & cells.match(r"^[0-9.,]+[-+]$")
            bounds.update(zip(cells.text.filter(has_suffix), values[has_suffix]))
            return np.where(is_percent, values / 100, values)

        remedy = "{number} counts all such cells as missing, and {category} reads them as names."
        if spec.magnitude is not None:
            has_other_unit = (whole.is_valid & ~whole.match_unit(spec.unit)).any()
            remedy = "The model was fitted on this column in another unit." * int(has_other_unit)
        expected = f"a number in {spec.unit}" if spec.unit else "a plain number"
        column = self._parse_rows(whole.cells, parse, expected, None if spec.is_lenient else remedy)
        column = replace(column, conventions=frozenset(("decimal", d) for d in decimals))
        if not self.is_legacy:
            notes = self._describe_decimal(whole, decimals) if spec.magnitude is None else ()
            column = replace(column, values=self._mask_missing(column.values))
            column = _resolve_bounds(name, column, bounds, spec.has_lower_bound)
            column = replace(column, diagnostics=column.diagnostics + notes)
        return _mask_non_finite(name, column)

    def _describe_decimal(
        self, numbers: NumberCandidates, used: set[str]
    ) -> tuple[Diagnostic, ...]:
        """A note if no option and no unambiguous number determined the meaning of the points."""
        is_default = used == {"."} and self.frame.separator in (",", "")
        if len(used) != 1 or is_default or numbers.evidence or numbers.has_ambiguous_commas():
            return ()
        if self.options.decimal or not numbers.is_ambiguous.any() or self.decimal_evidence:
            return ()
        reading, remedy = "a decimal", "If points group thousands, pass {decimal=,}."
        if used == {","}:
            reading, remedy = "thousands", "If points are decimal separators, pass {decimal=.}"
        message = f"{numbers.cells.describe_first(numbers.is_ambiguous)}, read as {reading}."
        return (Diagnostic("decimal", message, remedy),)

    def get_number_candidates(self, cells: Cells) -> NumberCandidates:
        return NumberCandidates(cells, allow_upper_bounds=not self.is_legacy)

    def _choose_decimal(self, numbers: NumberCandidates, spec: NumberFormat) -> str:
        """Consult the option, the column, the frame, the training file, and the separator."""
        if self.options.decimal:
            return self.options.decimal
        has_commas, separator = numbers.has_ambiguous_commas(), self.frame.separator
        trained = self.conventions.get("decimal", "")
        is_grouped = not self.is_legacy and numbers.has_thousands_separator()
        if separator == "," and not (
            numbers.evidence or has_commas or is_grouped or trained == ","
        ):
            return "."
        evidence = numbers.evidence or self.decimal_evidence
        if not evidence and is_grouped:
            return "." if has_commas else ","
        if len(evidence) == 1:
            return min(evidence)
        has_default = separator == "," or (separator != ";" and not has_commas)
        decimal = "" if evidence else trained or "." * has_default
        is_doubtful = not self.is_legacy and separator not in (",", "")
        if spec.magnitude is None:
            decimal = "" if is_doubtful and numbers.has_integers() else decimal
        elif has_commas or decimal == "," or is_doubtful:
            decimal = decimal if decimal == numbers.find_closest_decimal(spec.magnitude) else ""
        if not decimal:
            raise InputError(
                f"{numbers.cells.describe_first(numbers.is_ambiguous)}, which is ambiguous: it may "
                "have a decimal separator or a thousands separator.",
                "Pass {decimal=.} or {decimal=,} to name the decimal separator.",
            )
        return decimal

    def parse_dates(
        self, name: str, first_year: int, is_time_only: bool, use_utc: bool = False
    ) -> ParsedColumn:
        def get_candidates(cells: Cells) -> DateCandidates:
            return DateCandidates(cells, True, first_year, use_utc or self.is_legacy)

        whole = get_candidates(self.sample_cells(name))
        order, conventions = self.choose_date_order(whole)

        def parse(cells: Cells) -> Array:
            dates = whole if cells is whole.cells else get_candidates(cells)
            days = dates.values[
                order if whole.needs_order.any() else self.choose_date_order(dates)[0]
            ]
            return days % 1 if is_time_only else np.where(dates.is_time_only, np.nan, days)

        expected = f"a date in the order {order}" if whole.needs_order.any() else "a date"
        column = self._parse_rows(whole.cells, parse, "a time" if is_time_only else expected, "")
        return _mask_non_finite(name, replace(column, conventions=conventions))

    def choose_date_order(self, dates: DateCandidates) -> tuple[str, frozenset[tuple[str, str]]]:
        """The order, and the convention that it establishes, if the order matters."""
        orders = {self.options.dates} if self.options.dates else dates.orders
        days = np.array([dates.values[order] for order in orders])
        differs = (days[1:] != days[0]).any(axis=0) & dates.needs_order
        if not dates.needs_order.any() or (len(orders) > 1 and not differs.any()):
            return min(orders), frozenset()
        if len(orders) > 1:
            orders = orders & (self.date_order_evidence or {self.conventions.get("dates", "")})
        if len(orders) != 1:
            raise InputError(
                f"{dates.cells.describe_first(differs)}, which is ambiguous: nothing shows whether "
                "the day or the month comes first.",
                f"Pass {' or '.join(f'{{dates={order}}}' for order in sorted(dates.orders))}.",
            )
        return min(orders), frozenset({("dates", min(orders))})


def _mask_non_finite(name: str, column: ParsedColumn) -> ParsedColumn:
    values, diagnostics = column.values.cast(pl.Float64), column.diagnostics
    if not math.isfinite(values.sum()):
        if count := int(values.is_infinite().sum()):
            message = f"Counted as missing: {count:,} infinite in column {quote_text(name)}."
            diagnostics += (Diagnostic("infinite_values", message),)
        values = values.set(~values.is_finite().fill_null(True), None)
    return replace(column, values=values, diagnostics=diagnostics)


def _resolve_bounds(
    name: str, column: ParsedColumn, suffixed: dict[str, float], is_known: bool
) -> ParsedColumn:
    """A trailing minus is a sign in accounting, and a lower bound in statistics: 2,500- is a bound
    if it is a whole number, and no other value of the column is smaller than 2500."""
    lower = {text: value for text, value in suffixed.items() if text.endswith("-")}
    values, readings = column.values, {t: v for t, v in suffixed.items() if t.endswith("+")}
    is_bound = is_known and bool(lower)
    if len(lower) == 1 and not is_known:
        (value,) = lower.values()
        smallest = np.fmin.reduce(values.filter(values != value).to_numpy(), initial=np.nan)
        is_bound = bool(value.is_integer() and smallest >= -value >= 100)
        readings |= lower if smallest >= 0 else {}
    if is_bound:
        values = values.abs().zip_with(values.is_in([*lower.values()]), values)
        readings |= {text: -value for text, value in lower.items()}
    notes = (
        Diagnostic(
            "bound",
            f"In column {quote_text(name)}, {quote_text(text)} was read as "
            f"{'a bound, with the value ' * int(value > 0)}{value:.15g}.",
            "Pass that text to {missing} to count it as missing.",
        )
        for text, value in readings.items()
    )
    return ParsedColumn(values, (*column.diagnostics, *notes), column.conventions, is_bound)
