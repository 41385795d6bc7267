"""Finds the rows that are not observations: totals, other statistics and repeated headers."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from ridgepath.runtime.arrays import Array
from ridgepath.tables.cells import match_pattern
from ridgepath.tables.diagnostics import Diagnostic, InputError, format_count, format_list
from ridgepath.tables.frame import Frame
from ridgepath.tables.parsing import ColumnParser, NumberFormat

_POSSIBLE_TOTAL = (
    r"(?i-u:\b(?:(?:sub|zwischen)?(?:totale?s?|totaal|totaux|summe)|sum|(?:ins)?gesamt\w*"
    r"|ergebnis|all|overall)\b)|合计|小计|合計|小計|[Ии]того"
)
_PROBABLE_TOTAL = r"(?i)^\s*(?:sub[- ]?)?totals?\b|\btotals?:?\s*$"
_SUBTOTAL = r"(?i)\b(?:sub[- ]?total|zwischensumme)\b"
_GRAND_TOTAL = r"(?i)\b(?:grand[- ]?total|gesamtergebnis)\b"
_LAST_TOTAL = r"(?i)^\s*(?:totals?|sum|summe|gesamt):?\s*$"
_STATISTICS: dict[str, Callable[[Array], Any]] = {
    r"s\.?d|std?\.? ?dev\w*|std|standard deviation": lambda x: [x.std(ddof=1), x.std()],
    "var|variance": lambda x: [x.var(ddof=1), x.var()],
    "mean|average|avg": np.mean,
    "median": np.median,
    "min|minimum": np.min,
    "max|maximum": np.max,
    "count|^n$": len,
}
"""Maps a label to its possible values."""
_STATISTIC_LABELS = [rf"(?i-u:\b(?:{words})\b)" for words in _STATISTICS]
_ANY_LABEL = "|".join([*_STATISTIC_LABELS, _POSSIBLE_TOTAL])
_MAX_SHEET_ROWS = 2**20  # the check of statistics holds 16 columns in memory
_MAX_COLUMNS = 8
_MAX_ROWS_WITHOUT_LABELS = 50_000  # the check parses columns again
_MIN_TERMS = 8  # sums of fewer small integers match by chance
_TOLERANCE = 2e-3  # published totals are often rounded separately from their parts


def _match_rows(frame: Frame, name: str, pattern: str) -> Array:
    return np.concatenate([match_pattern(chunk, pattern) for chunk in frame.iter_chunks(name)])


def _get_label_columns(frame: Frame) -> list[str]:
    return [*filter(frame.is_text, frame.names)][:_MAX_COLUMNS]


def find_repeated_headers(frame: Frame) -> Array:
    """The header occurs again where files were concatenated."""
    names = [name for name in frame.names[:3] if name != "column 1"]
    if len(names) < 2 or not all(map(frame.is_text, names)):
        return np.zeros(frame.row_count, bool)
    return np.all([_match_rows(frame, n, rf"^\W?{pl.escape_regex(n)}\s*$") for n in names], axis=0)


def find_totals(parser: ColumnParser, targets: Sequence[str]) -> tuple[Array, list[Diagnostic]]:
    """A row is a total if its label is unmistakable, or if its numbers are sums or other statistics
    of other rows. A diagnostic names the rows with a probable label that do not add up."""
    frame = parser.frame
    is_total, is_labeled, is_probable, is_subtotal = np.zeros((4, frame.row_count), bool)
    names = _get_label_columns(frame) if frame.row_count > 2 else []
    measures = [*targets[:_MAX_COLUMNS], *frame.names[-_MAX_COLUMNS:]]
    for name in names:
        if (has_label := _match_rows(frame, name, _ANY_LABEL)).any():
            if (is_statistic := _find_statistics(parser, name, measures)).any():
                is_sum, notes = find_totals(parser.filter_rows(~is_statistic), targets)
                is_statistic[~is_statistic] = is_sum
                return is_statistic, notes
            is_labeled |= _match_rows(frame, name, _POSSIBLE_TOTAL)
            is_probable[-1] |= has_label[-1] and has_label[:-10].sum() == 0
            is_probable |= _match_rows(frame, name, _PROBABLE_TOTAL)
            is_subtotal |= _match_rows(frame, name, _SUBTOTAL)
            is_total |= _match_rows(frame, name, _GRAND_TOTAL)
            is_last = _match_rows(frame, name, _LAST_TOTAL)
            is_total[-1] |= is_last[-1] and is_last.sum() == 1
    # Each has the rows, and the fraction of them that must add up.
    candidates = [(np.flatnonzero(is_labeled), 0.5)] * bool(is_labeled.any())
    if frame.row_count <= _MAX_ROWS_WITHOUT_LABELS:
        for name in names[:3]:
            rows = np.flatnonzero(~_match_rows(frame, name, r"\S"))
            candidates += [(rows, 0.9)] * (0 < len(rows) <= frame.row_count / 3)
        for values in _iter_numeric_columns(parser, targets[:1]):
            is_total |= _find_running_sums(values) | _find_running_sums(values[::-1])[::-1]
    for values in _iter_numeric_columns(parser, measures if candidates else []):
        for rows, min_fraction in candidates:
            if (is_sum := _is_sum(values, rows)).mean() >= min_fraction:
                is_total[rows[is_sum]] = True
    # The rows of a category such as "subtotal resection" also occur close together.
    if (is_total & is_subtotal).any() or (np.diff(np.flatnonzero(is_subtotal)) > 2).all():
        is_total |= is_subtotal
    if not (is_probable := is_probable & ~is_total).any():
        return is_total, []
    message = f"Kept {describe_rows(frame, is_probable)}, since they do not summarize other rows."
    return is_total, [Diagnostic("possible_totals", message, "Delete them if they are subtotals.")]


def describe_rows(frame: Frame, mask: Array) -> str:
    columns = map(frame.filter_rows(mask).load_column, _get_label_columns(frame))
    labels = (text for c in columns for text in c.filter(c.str.contains(_ANY_LABEL)))
    examples = format_list([*dict.fromkeys(labels)], 3)
    count, first = format_count(int(mask.sum()), "row"), frame.get_row_number(int(mask.argmax()))
    return f"{count}{f' labeled {examples}' * bool(examples)} (first: row {first:,})"


def _iter_numeric_columns(parser: ColumnParser, names: Sequence[str]) -> Iterator[Array]:
    for name in dict.fromkeys(names):
        numbers, unit = None, ""
        if parser.frame.is_text(name):
            numbers = parser.get_number_candidates(parser.sample_cells(name))
            if numbers.cells.compute_fraction(numbers.is_valid) < 0.5:
                continue
            unit = numbers.find_common_unit()
        with suppress(InputError):  # inference reports it, if the column is used
            yield parser.parse_numbers(name, NumberFormat(unit, True), numbers).values.to_numpy()


def _find_statistics(parser: ColumnParser, name: str, measures: Sequence[str]) -> Array:
    """The rows that hold the statistic that their label in column ``name`` states."""
    is_statistic = np.zeros(parser.frame.row_count, bool)
    if len(is_statistic) > _MAX_SHEET_ROWS:
        return is_statistic
    cells = parser.read_cells(name)
    masks = [*map(cells.match, [*_STATISTIC_LABELS, _POSSIBLE_TOTAL])]
    kinds = np.select(masks, range(len(masks)), -1)[cells.index]
    if not np.any(masks[:-1]) or not (columns := [*_iter_numeric_columns(parser, measures)]):
        return is_statistic
    # If real rows have such labels too, only the last few of the labeled rows are statistics.
    labeled = np.flatnonzero(kinds >= 0)
    footers = [labeled[-count:] for count in range(min(len(labeled) - 1, len(masks)), 0, -1)]
    for rows in labeled, *(rows for rows in footers if len({*kinds[rows]}) == len(rows)):
        is_edge = rows[-1] in (0, len(kinds) - 1)
        if len(rows) > 1 or (is_edge and (kinds == kinds[rows]).sum() == 1):
            is_statistic[_verify_statistics(columns, rows, kinds[rows])] = True
        if is_statistic.any():
            break
    return is_statistic


def _verify_statistics(columns: list[Array], rows: Array, kinds: Array) -> list[int]:
    """Those of ``rows`` that summarize all other rows, or the run above or below them. Most of
    ``rows`` must do so, with values that are too rare in their columns to match by chance."""
    functions: list[Callable[[Array], Any]] = [*_STATISTICS.values(), np.sum]
    others, positions = [np.delete(c, rows) for c in columns], rows - np.arange(len(rows))
    edges = np.unique([0, *positions, len(others[0])])

    @cache
    def compute_statistic(kind: int, column: int, start: int, stop: int) -> Array:
        run = others[column][start:stop]
        run = run[~np.isnan(run)]
        return np.atleast_1d(functions[kind](run) if len(run) > 1 and np.ptp(run) else [])

    verified, chances = list[int](), dict[int, Any]()
    for index, (row, kind, edge) in enumerate(zip(rows, kinds, edges.searchsorted(positions))):
        if index > 2 * len(verified) + 20:
            return []
        for start, stop in (edges[0], edges[-1]), *pairwise(edges[max(edge - 1, 0) : edge + 2]):
            matches = {
                j: _is_rounded(column[row], expected)
                for j, column in enumerate(columns)
                if not np.isnan(column[row])
                and len(expected := compute_statistic(kind, j, start, stop))
            }
            # The first column is the target, which even the center point of a design misses.
            if matches and matches.get(0, True) and np.mean([*matches.values()]) > 0.6:
                verified.append(row)
                if kind not in chances:  # its other rows are not independent evidence
                    ties = [(others[j] == columns[j][row]).sum() for j in matches if matches[j]]
                    chances[kind] = np.prod((np.maximum(ties, 1) - 1) / edges[-1])
                break
    return verified if len(verified) > len(rows) / 2 and np.prod([*chances.values()]) < 1e-3 else []


def _is_rounded(value: float, expected: Array) -> bool:
    """Whether ``value`` is one of ``expected``, to the decimals that it shows."""
    decimals = len(np.format_float_positional(value).partition(".")[2])
    return bool(np.isclose(value, expected, rtol=1e-6, atol=0.501 * 0.1**decimals).any())


def _find_running_sums(values: Array) -> Array:
    """The rows that equal the sum of the run above them, or of all runs, whatever their labels.
    Such runs must make up most of the table, which does not happen by chance."""
    is_sum, run, closed = np.zeros(len(values), bool), 0.0, 0.0
    run_count = closed_count = 0
    for row in np.flatnonzero(abs(values) > 0).tolist():
        value = values.item(row)
        total = run if run_count else closed
        if run_count != 1 and abs(value - total) < _TOLERANCE * abs(total):
            is_sum[row], closed, closed_count = True, closed + run, closed_count + run_count
            run, run_count = 0.0, 0
        else:
            run, run_count = run + value, run_count + 1
    has_one_sign = abs(closed) > np.nansum(abs(values[~is_sum])) / 2
    is_design = len(np.unique(values)) < _MIN_TERMS  # such as 1, 2, 3, 1, 2, 3
    is_covered = closed_count >= max(_MIN_TERMS, 4 * run_count)
    return is_sum & (has_one_sign and is_covered and not is_design)


def _is_sum(values: Array, rows: Array) -> Array:
    """Whether each of ``rows`` is the sum of the run above it, the run below it, or all others."""
    totals, values = values[rows], np.nan_to_num(values)
    values[rows], ends = 0, np.concatenate([[0], rows, [len(values)]])
    sums, counts = (
        np.diff(np.cumulative_sum(a, include_initial=True)[ends]) for a in (values, values != 0)
    )
    # Sums in which the signs cancel also match by chance.
    has_one_sign = abs(sums.sum()) > abs(values).sum() / 2
    min_terms = min(_MIN_TERMS, len(values) / 2)
    # In any order of the rows, each complete level of totals adds up to the sum of the others.
    if has_one_sign and counts.sum() >= min_terms:
        levels = np.nansum(totals) / sums.sum()
        is_integer = abs(levels - round(levels)) < _TOLERANCE / 2
        if is_integer and 0.5 < levels < 8 and levels * counts.sum() > 1.5 * len(rows):
            return np.ones(len(rows), bool)
    runs = (sums[:-1], counts[:-1]), (sums[1:], counts[1:]), (sums.sum(), counts.sum())
    terms = np.max([n * (abs(s - totals) < _TOLERANCE * abs(totals)) for s, n in runs], axis=0)
    is_sum = terms > 1
    return is_sum & (terms[is_sum].sum() >= min_terms and (has_one_sign or is_sum.sum() > 1))
