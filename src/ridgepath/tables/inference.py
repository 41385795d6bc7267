"""Infers the kind and the encoding of each column of a training frame."""

import math
import re
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import msgspec
import numpy as np
import polars as pl

from ridgepath.runtime.arrays import Array
from ridgepath.tables.categories import get_category_key, group_categories, has_na_category
from ridgepath.tables.cells import Cells, create_cells
from ridgepath.tables.dates import (
    CYCLES,
    SERIAL_RANGE,
    DateCandidates,
    get_cycle_index,
    infer_first_year,
)
from ridgepath.tables.diagnostics import Diagnostic, InputError, quote_text
from ridgepath.tables.missing_codes import mask_missing_codes
from ridgepath.tables.numbers import NumberCandidates
from ridgepath.tables.parsing import ColumnParser, NumberFormat, ParsedColumn
from ridgepath.tables.schema import CategoryColumn, Column, DateColumn, NumberColumn, TableSchema

FEW_VALUES = 12
MAX_INTEGER_LEVELS = 32
MAX_LEVELS = 1_000_000
MAX_MAGNITUDE = 1e140  # sums of squares must stay finite

_CODE_NAME = re.compile(
    r"(?i:(?:^|[ _.-])(?:id|uuid|zip|zip.?code|post.?code|postal.?code)$)|[a-z]I[Dd]$"
)
_INDEX_NAME = re.compile(
    r"(?i)index|idx|row.?(?:id|no|num|number|names?)?|pid|order|instant|n[or]\.?|#|key"
)
_PLACEHOLDER_NAME = re.compile(r"(?i)column \d+|unnamed: \d+|__index_level_0__")
_AMOUNT_NAME = re.compile(
    r"\w (?:to|since|as of|until|(?:at|on) \w+) .*date"
    r"| (?:sales|amount|total|revenue|price|cost|count|balance)$"
)


@dataclass(frozen=True, eq=False)
class TypedColumn:
    kind: str
    """Either "number" or "date" with ``parsed``, or else "category" or "mixed" with ``cells``."""
    parsed: Any = None
    cells: Any = None
    unit: str = ""
    is_time_only: bool = False
    first_year: int = 0


def infer_type(
    parser: ColumnParser, name: str, forced: str = "", allow_booleans: bool = True
) -> TypedColumn:
    """``forced`` may be "number" or "category". A mixed column has many numbers among text."""
    if forced == "category":
        return TypedColumn("category", cells=parser.read_cells(name))
    if not parser.frame.is_text(name):
        parsed = parser.parse_numbers(name, NumberFormat())
        return _infer_numeric_type(parser, name, parsed, "", forced)
    cells = parser.sample_cells(name)
    words = set(map(get_category_key, cells.text.drop_nulls().head(30)))
    # Single letters are booleans only in their own pairs.
    is_boolean = words <= {"true", "false", "yes", "no"} or words in ({"y", "n"}, {"t", "f"})
    if allow_booleans and is_boolean and len(words) > 1 and cells.is_present.sum() <= 30:
        return TypedColumn("number", parser.parse_numbers(name, NumberFormat(allow_booleans=True)))
    if not forced and not cells.match(r"\d").any():
        return TypedColumn("category", cells=cells)
    numbers = parser.get_number_candidates(cells)
    unit = numbers.find_common_unit()
    if forced or _is_numeric(numbers, unit):
        spec = NumberFormat(unit, bool(forced), is_fraction=name in parser.frame.percent_columns)
        parsed = parser.parse_numbers(name, spec, numbers)
        return _infer_numeric_type(parser, name, parsed, unit, forced)
    dates = DateCandidates(cells)
    if cells.compute_fraction(dates.is_valid) > 0.7:
        return _infer_date_type(parser, dates)
    # A few values such as 1Story and 2Story are names.
    is_number = numbers.is_valid if numbers.is_valid.sum() > FEW_VALUES else numbers.match_unit("")
    is_mixed = cells.compute_fraction(is_number) >= 0.5 and not _has_codes(cells)
    return TypedColumn("mixed" if is_mixed else "category", cells=cells)


def _has_codes(cells: Cells) -> bool:
    """Integers with leading zeros, or with more digits than a float holds."""
    return not cells.match(r"^-|[.,]").any() and any(cells.match(r"^(?:0[0-9]+|[0-9]{17,})$"))


def _is_numeric(numbers: NumberCandidates, unit: str) -> bool:
    cells, is_number = numbers.cells, numbers.match_unit(unit) | numbers.is_infinite
    is_other, has_many = cells.is_present & ~is_number, is_number.sum() > FEW_VALUES
    if _has_codes(cells) or (unit.isalpha() and not has_many and not cells.match(r"\d\s").any()):
        return False  # names such as 007 or 4G
    has_few_others = cells.count_rows(is_other) <= max(2, 0.1 * cells.count_rows(cells.is_present))
    is_mostly_numbers = has_few_others and cells.compute_fraction(is_number) > 0.5
    return bool(is_mostly_numbers or (has_many and is_other.sum() <= 5))


def _infer_date_type(parser: ColumnParser, dates: DateCandidates) -> TypedColumn:
    first_year = infer_first_year(dates.values[parser.choose_date_order(dates)[0]])
    is_time_only = dates.cells.compute_fraction(dates.is_time_only) > 0.5
    parsed = parser.parse_dates(dates.cells.name, first_year, is_time_only)
    return TypedColumn("date", parsed, is_time_only=is_time_only, first_year=first_year)


def _infer_numeric_type(
    parser: ColumnParser, name: str, parsed: ParsedColumn, unit: str, forced: str
) -> TypedColumn:
    """Numbers are dates if all are like 20240131, or are serial days under the name of a date."""
    values: Any = parsed.values
    head = (values.drop_nulls() if values.has_nulls() else values).head(100).to_numpy()
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[ _.-]+", " ", name).lower()
    is_serial = "date" in words.split() and not _AMOUNT_NAME.search(words)
    minimum = SERIAL_RANGE[0] if is_serial else 19_000_101
    if not forced and not unit and len(head) and head.min() >= minimum:
        for column in pl.Series(head), values:  # the head rejects most columns cheaply
            dates = DateCandidates(create_cells(name, column, [""], int), is_serial)
            if (dates.is_valid != dates.cells.is_present).any():
                break
        else:
            return _infer_date_type(parser, dates)
    return TypedColumn("number", parsed, unit=unit)


def check_range(values: pl.Series, name: str) -> tuple[float, float]:
    low: Any = values.min() or 0.0
    high: Any = values.max() or 0.0
    if max(-low, high) > MAX_MAGNITUDE:
        raise InputError(
            f"Column {quote_text(name)} has {max(low, high, key=abs):g}, and the limit is "
            f"{MAX_MAGNITUDE:g}.",
            "If that stands for a missing value, pass it to {missing}.",
        )
    return low, high


@dataclass(frozen=True, eq=False)
class ColumnInference:
    """If ``column`` is None, the column is not used, for the ``reason``."""

    column: Column | None = None
    parsed: Any = None
    reason: str = ""
    diagnostics: tuple[Diagnostic, ...] = ()


def _infer_column(
    parser: ColumnParser, name: str, forced: str, match_case: bool, standardize: bool
) -> ColumnInference:
    typed = infer_type(parser, name, forced)
    if typed.cells is not None:
        result = _infer_category(parser, typed.cells, bool(forced), match_case)
        message = f"Column {quote_text(name)} mixes numbers with other text or units."
        remedy = "It was read as categories. For numbers, correct it or pass it to {number}."
        notes = (Diagnostic("mixed_column", message, remedy),) * (typed.kind == "mixed")
        return replace(result, diagnostics=notes + result.diagnostics)
    parsed, codes = typed.parsed, tuple[float, ...]()
    if typed.kind == "number":
        parsed, codes = mask_missing_codes(name, parsed, parser.options)
    values, diagnostics = parsed.values, parsed.diagnostics
    missing_rate, (low, high) = values.null_count() / len(values), check_range(values, name)
    if missing_rate == 1 or (low == high and not missing_rate):
        return ColumnInference(None, None, "empty" if missing_rate else "constant", diagnostics)
    mean, deviation = (values.mean(), values.std(ddof=0)) if low < high else (low, 0.0)
    fields: dict[str, Any] = {
        "name": name,
        "mean": mean,
        # Imputing the mean reduces the variance.
        "scale": deviation * (1 - missing_rate) ** 0.5 or 1.0,
        "has_indicator": missing_rate > 0,
        "missing_rate": missing_rate,
        # Rounded, so that a saved model does not contain a training value.
        "max_deviation": 2.0 ** math.frexp(max(high - mean, mean - low) or abs(mean))[1],
    }
    if typed.kind == "date":
        days = values.drop_nulls().to_numpy()
        fields["cycles"] = tuple(cycle for cycle in CYCLES if np.ptp(get_cycle_index(cycle, days)))
        date = DateColumn(**fields, is_time_only=typed.is_time_only, first_year=typed.first_year)
        if values.is_sorted():
            remedy = "To score forecasts of later rows, pass that column to {time}."
            message = f"The rows are in order of {quote_text(name)}."
            diagnostics += (Diagnostic("time_order", message, remedy),)
        return ColumnInference(date, parsed, diagnostics=diagnostics)
    # NumPy has far less overhead for each call, which matters in wide tables.
    array: Any = values.to_numpy() if low.is_integer() and high.is_integer() else None
    is_integer = array is not None and not (array % 1 > 0).any()
    if is_integer and not forced and not typed.unit:
        is_unnamed = parser.options.header and _PLACEHOLDER_NAME.fullmatch(name)
        if is_unnamed or _CODE_NAME.search(name) or _INDEX_NAME.fullmatch(name):
            # The index of concatenated frames restarts.
            is_index = is_unnamed and (np.diff(array) == 1).sum() > 0.9 * len(array)
            if is_index or values.drop_nulls().is_unique().all():
                return ColumnInference(reason="identifier")
            if _CODE_NAME.search(name):
                return _infer_category(parser, parser.read_cells(name), False, match_case)
        if low in (0, 1) and high - low == len(array) - 1 and (np.diff(array) == 1).all():
            remedy = "If the order of the file means nothing for new rows, pass it to {drop}."
            message = f"Column {quote_text(name)} counts the rows."
            diagnostics += (Diagnostic("row_counter", message, remedy),)
    fields["scale"] = fields["scale"] if standardize else 1.0
    number = NumberColumn(
        **fields,
        magnitude=math.hypot(mean, deviation),
        unit=typed.unit,
        allow_booleans=bool(is_integer and low >= 0 and high <= 1),
        is_lenient=bool(forced),
        levels=_find_integer_levels(array) if is_integer and not forced else (),
        is_fraction=name in parser.frame.percent_columns,
        has_lower_bound=parsed.has_lower_bound,
        missing_codes=codes,
    )
    return ColumnInference(number, parsed, diagnostics=diagnostics)


def _find_integer_levels(array: Array) -> tuple[float, ...]:
    if len(np.unique(array[:500])) > MAX_INTEGER_LEVELS + 1:
        return ()
    levels = np.unique(array[~np.isnan(array)])
    return tuple(levels.tolist()) if 2 < len(levels) <= MAX_INTEGER_LEVELS else ()


def _infer_category(
    parser: ColumnParser, cells: Cells, is_forced: bool, match_case: bool
) -> ColumnInference:
    present_count, distinct_count = cells.count_rows(cells.is_present), cells.is_present.sum()
    if parser.is_sample(cells):
        hashes = np.concatenate([c.hash().to_numpy() for c in parser.iter_chunks(cells.name)])
        hashes.sort()
        distinct_count = (1 + np.count_nonzero(np.diff(hashes))) * len(cells.index) / len(hashes)
    identifier = ColumnInference(reason="identifier or free text: nearly every value differs")
    # A few distinct values among missing ones are informative, but a name in every row is not.
    is_filled = present_count >= min(20, len(cells.index))
    if not is_forced and is_filled and distinct_count > 0.9 * present_count:
        return identifier
    cells = parser.read_cells(cells.name) if parser.is_sample(cells) else cells
    cells = parser.restore_na(cells) if has_na_category(cells, is_target=False) else cells
    grouped = group_categories(cells, match_case)
    levels, codes, diagnostics = grouped.levels, grouped.codes, tuple(grouped.diagnostics)
    if len(levels) == 1:
        return ColumnInference(reason="constant" if levels[0] else "empty", diagnostics=diagnostics)
    counts = np.bincount(codes)
    if len(levels) > 1000 or (not is_forced and (counts == 1).sum() > max(len(levels) / 2, 20)):
        # Among so many, a level that occurs once is useless, and may be a name or an address.
        kept = np.sort(np.argsort(-counts, kind="stable")[: min((counts > 1).sum(), MAX_LEVELS)])
        if not len(kept):
            return identifier
        indices = np.full(len(levels), -1, np.int32)
        indices[kept] = np.arange(len(kept))
        levels, codes = [levels[j] for j in kept], indices[codes]
    column = CategoryColumn(
        name=cells.name,
        levels=tuple(levels),
        match_case=grouped.match_case,
        missing_rate=cells.count_rows(~cells.is_present) / len(codes),
    )
    return ColumnInference(column, ParsedColumn(pl.Series(codes)), diagnostics=diagnostics)


@dataclass(frozen=True, eq=False)
class SchemaInference:
    schema: TableSchema
    values: Iterator[pl.Series]
    """Those of the schema's columns. If the frame is on disk, each is parsed again on demand."""
    unused: dict[str, str]
    """The reason for each column that is not in the schema."""
    diagnostics: list[Diagnostic]


def infer_schema(
    parser: ColumnParser,
    kinds: Mapping[str, str],
    match_case: Container[str] = (),
    standardize: bool = True,
    conventions: Iterable[tuple[str, str]] = (),
) -> SchemaInference:
    """``kinds`` maps each candidate column to "number", "category", or "" to infer its kind.
    ``conventions`` are those of the frame's other columns."""
    frame, columns, values, unused, diagnostics = parser.frame, [], {}, {}, list[Diagnostic]()
    pairs = {*conventions, *(("decimal", decimal) for decimal in frame.decimal_evidence)}
    for name, kind in kinds.items():
        result = _infer_column(parser, name, kind, name in match_case, standardize)
        diagnostics += result.diagnostics
        if result.column is None:
            unused[name] = result.reason
            continue
        columns.append(result.column)
        pairs |= result.parsed.conventions
        values[name] = None if frame.spill.has_spilled else result.parsed
    if not columns:
        reasons = ", ".join(f"{quote_text(name)} ({unused[name]})" for name in [*unused][:5])
        raise ValueError(
            "No column is left to predict from." + f" Left out: {reasons}." * bool(unused)
        )
    # Integers may be codes, such as hours. They get a feature for each value only if there are so
    # many rows that this adds under 1 % to the error when they are not codes.
    coded = {j: column for j, column in enumerate(columns) if isinstance(column, NumberColumn)}
    if sum(len(column.levels) for column in coded.values()) > min(frame.row_count / 100, 256):
        for j, column in coded.items():
            columns[j] = msgspec.structs.replace(column, levels=())
    keys = [key for key, _ in pairs]
    unanimous: Any = {key: value for key, value in sorted(pairs) if keys.count(key) == 1}
    schema = TableSchema(tuple(columns), unanimous, frame.separator, is_legacy=False)
    parsed = (values[c.name] or c.parse_values(parser, c.name) for c in columns)
    return SchemaInference(schema, (column.values for column in parsed), unused, diagnostics)
