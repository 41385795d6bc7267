"""Reads the columns that are not features: targets, weights, groups and times."""

import re
from collections.abc import Container
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from ridgepath.runtime.arrays import Array
from ridgepath.tables.categories import group_categories, has_na_category
from ridgepath.tables.diagnostics import Diagnostic, InputError, format_count, quote_text
from ridgepath.tables.inference import check_range, infer_type
from ridgepath.tables.missing_codes import mask_missing_codes
from ridgepath.tables.options import MISSING_LABELS
from ridgepath.tables.parsing import ColumnParser, ParsedColumn

MAX_CLASSES = 1000


@dataclass(frozen=True, eq=False)
class Targets:
    y: Array
    """Floats, or class labels."""
    is_known: Array
    diagnostics: list[Diagnostic]
    conventions: frozenset[tuple[str, str]] = frozenset()


def read_targets(
    parser: ColumnParser, names: list[str], classify: bool | None, match_case: Container[str]
) -> Targets:
    forced = {None: "", True: "category", False: "number"}[classify]
    columns, diagnostics = [], []
    for name in names:
        typed = infer_type(parser, name, forced, allow_booleans=len(names) > 1 or classify is False)
        if typed.kind == "date":
            raise InputError(
                f"The target {quote_text(name)} holds dates.",
                "Convert them to numbers, such as days since a start, or pass {classify=True}.",
            )
        if typed.kind == "mixed":
            cells, numbers = typed.cells, parser.get_number_candidates(typed.cells)
            is_other = cells.is_present & ~numbers.match_unit(numbers.find_common_unit())
            raise InputError(
                f"{cells.describe_first(is_other if is_other.any() else cells.is_present)}, a "
                "target that mixes numbers with other text.",
                "Pass {classify=True} if these are classes, or {classify=False} to leave out the "
                "rows without a number.",
            )
        if typed.kind == "category" and len(names) > 1:
            raise ValueError(
                f"The target {quote_text(name)} holds classes, and several targets must all be "
                "numbers or yes and no. Fit a model for each."
            )
        if typed.kind == "category":
            return _read_classes(parser, name, name in match_case)
        columns.append(column := mask_missing_codes(name, typed.parsed, parser.options)[0])
        check_range(column.values, name)
        message = f"Percentages in {quote_text(name)} are read as fractions: 12% is 0.12."
        diagnostics += [
            *column.diagnostics,
            *[Diagnostic("percent", message)] * (typed.unit == "%"),
        ]
    Y = np.column_stack([column.values.to_numpy() for column in columns])
    conventions = frozenset(pair for column in columns for pair in column.conventions)
    return Targets(Y if names[1:] else Y[:, 0], ~np.isnan(Y).any(axis=1), diagnostics, conventions)


def _read_classes(parser: ColumnParser, name: str, match_case: bool) -> Targets:
    cells, diagnostics = parser.read_cells(name, MISSING_LABELS), []
    if has_na_category(cells, is_target=True):
        cells = parser.restore_na(cells)
        message = f"'NA' is a class of {quote_text(name)}, like its other codes."
        note = Diagnostic("na_class", message, "If it is a missing value, pass {missing=NA}.")
        diagnostics += [note] * bool(cells.match("^NA$").any())
    spelled = cells.spellings.str.to_lowercase().is_in(parser.options.get_missing_spellings([""]))
    if (is_assumed := ~cells.is_present & ~spelled.to_numpy()).any():
        message = (
            f"Left out {format_count(cells.count_rows(is_assumed), 'row')} in which the target is "
            f"{cells.format_examples(is_assumed)}."
        )
        diagnostics.append(
            Diagnostic("missing_class", message, "For a class, pass it to {not_missing}.")
        )
    numbers = cells.text.cast(pl.Float64, strict=False)
    if numbers.null_count() == cells.text.null_count():
        column = ParsedColumn(numbers.gather(cells.index))
        column, codes = mask_missing_codes(name, column, parser.options)
        cells = replace(cells, is_present=cells.is_present & ~np.isin(numbers.to_numpy(), codes))
        diagnostics += column.diagnostics
    grouped, is_known = group_categories(cells, match_case), cells.is_present[cells.index]
    labels: list = grouped.levels
    if (count := sum(map(bool, labels))) > MAX_CLASSES or count > max(20, is_known.sum() / 2):
        raise InputError(
            f"The target {quote_text(name)} has {count:,} classes in "
            f"{is_known.sum():,} rows, such as {cells.format_examples(cells.is_present)}.",
            f"The limit is {MAX_CLASSES:,}, with two rows a class on average. If they are numbers, "
            "pass {classify=False}.",
        )
    if all(re.fullmatch(r"|0|-?[1-9][0-9]{0,17}", label) for label in labels):
        labels = [int(label or 0) for label in labels]
    return Targets(np.array(labels)[grouped.codes], is_known, diagnostics + grouped.diagnostics)


def _check_rows(parser: ColumnParser, name: str, values: Array, invalid: Array, rule: str) -> Array:
    if invalid.any():
        cell = parser.load_column(name)[row := int(invalid.argmax())]
        text = quote_text(cell.strip()) if isinstance(cell, str) and cell.strip() else "nothing"
        text = text if np.isnan(values[row]) else f"{values[row]:g}"
        number = parser.frame.get_row_number(row)
        raise ValueError(f"Row {number:,} has {text} in column {quote_text(name)}, and {rule}.")
    return values


def read_weights(parser: ColumnParser, name: str) -> Array:
    values = infer_type(parser, name, "number").parsed.values.to_numpy()
    return _check_rows(parser, name, values, ~(values >= 0), "a weight must be a number, 0 or more")


def read_times(parser: ColumnParser, name: str) -> Array:
    """Times are compared in UTC, since local time repeats when daylight saving ends."""
    typed = infer_type(parser, name)
    parsed = typed.parsed or infer_type(parser, name, "number").parsed
    if typed.kind == "date":
        parsed = parser.parse_dates(name, typed.first_year, typed.is_time_only, use_utc=True)
    values = parsed.values.to_numpy()
    return _check_rows(parser, name, values, np.isnan(values), "a time must be a date or a number")


def read_groups(parser: ColumnParser, name: str, match_case: bool) -> Array:
    """The rows without a value form one group."""
    grouped = group_categories(parser.read_cells(name), match_case)
    if len(grouped.levels) < 2:
        raise ValueError(f"Column {quote_text(name)} has a single group, so none can be held out.")
    return grouped.codes
