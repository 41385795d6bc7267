"""Conventional numeric codes for missing values, such as -9 in PLINK and -9999 in data loggers."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import polars as pl

from ridgepath.runtime.arrays import Array
from ridgepath.tables.diagnostics import Diagnostic, format_count, quote_text
from ridgepath.tables.options import ReadOptions
from ridgepath.tables.parsing import ParsedColumn

_NINES = [float("9" * whole + "." + "9" * part) for whole in range(2, 10) for part in range(4)]
_SCALED_CODES = (-9.9, -9.99, -9.999, -9.9999)
_NEGATIVE_CODES = (-9.0, -200.0, -999.25, -6999.0, -7999.0, -32768.0, -666666666.0)
CODES = (*_SCALED_CODES, *_NEGATIVE_CODES, *(-code for code in _NINES), *_NINES)
_REASONS = (77, 88, 97, 98, 777, 888, 997, 998, 7777, 8888, 9997, 9998)
_COMPANIONS = (-7, -8, *(-code for code in _REASONS), *_REASONS)
"""Surveys use these beside one of ``CODES``, for reasons such as "refused" and "not asked"."""

_SPELLINGS = {float(t(c)): float(c) for c in CODES + _COMPANIONS for t in (np.float32, float)}
"""Maps the float32 and the float64 representation of each code to the code."""


def find_missing_codes(values: pl.Series) -> list[float]:
    """The codes that repeat far outside the range of the other values."""
    if (
        (lowest := values.min()) != -1
        and lowest not in _SPELLINGS
        and values.max() not in _SPELLINGS
    ):
        return []
    array: Array = values.drop_nulls().to_numpy()
    is_code = np.isin(array, [*_SPELLINGS])
    if is_code.all() or not (span := np.ptp(array[~is_code])):
        return []
    low, high, codes = array[~is_code].min(), array[~is_code].max(), []
    for value, count in zip(*np.unique(array[is_code], return_counts=True)):
        is_repeated = count > 1 or value in _COMPANIONS
        if value > 0:  # 99 and 999 are also common prices and scores
            is_far = is_repeated and value > max(high + 5 * span, 2 * high)
        elif is_repeated:  # in a design such as -9, 0, 9 it is a level
            is_far = value < max(4 * low, min(2 * low, low - span / 2)) and value != -high
            is_far &= _SPELLINGS[value] not in _SCALED_CODES or -value not in array  # a refund
        else:
            is_far = value <= -999 and low - value > 10 * span
        codes += [_SPELLINGS[value]] * bool(is_far)
    signs = {code > 0 for code in codes if code in CODES}
    codes = [code for code in codes if (code > 0) in signs]
    levels, counts = np.unique(array[~is_code], return_counts=True)
    if levels[0] == -1 and counts[0] > 1 and len(levels) > 2 and levels[1] >= 0:
        # -1 is a real level of a scale or a design, unless a wide gap separates it from the rest.
        min_gap = max(2 * np.median(np.diff(levels[1:])), (np.median(levels[1:]) - levels[1]) / 10)
        codes += [-1.0] * bool(levels[1] + 1 > min_gap)
    return codes


def mask_missing_codes(
    name: str, column: ParsedColumn, options: ReadOptions, codes: Sequence[float] | None = None
) -> tuple[ParsedColumn, tuple[float, ...]]:
    """The column with null for the codes, and those codes that occurred and were not exempted.

    By default the codes are found from the column's own range.
    """
    codes = find_missing_codes(column.values) if codes is None else codes
    exempt, masked = set(), []
    for text in options.not_missing:
        with suppress(ValueError):
            exempt.add(float(text))
    for code in dict.fromkeys(code for code in codes if code not in exempt):
        is_code = column.values.is_in([code, float(np.float32(code))]).fill_null(False)
        if count := int(is_code.sum()):
            note = Diagnostic(
                "missing_code",
                f"Column {quote_text(name)} has {code:.15g}, a common code for a missing value, "
                f"far outside its range. Counted as missing: {format_count(count, 'cell')}.",
                f"If it is a real value, pass {{not_missing={code:.15g}}}.",
            )
            values = column.values.set(is_code, None)
            column = replace(column, values=values, diagnostics=(*column.diagnostics, note))
            masked.append(code)
    return column, tuple(masked)
