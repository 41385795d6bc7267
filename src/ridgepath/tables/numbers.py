"""Parses formatted numbers: decimal commas, thousands separators, currencies and units."""

import re
from collections import Counter
from datetime import timedelta
from typing import Any

import numpy as np
import polars as pl

from ridgepath.runtime.arrays import Array
from ridgepath.tables.cells import Cells, match_pattern

BOOLEANS = {"true": 1, "yes": 1, "t": 1, "y": 1, "false": 0, "no": 0, "f": 0, "n": 0}
AMBIGUOUS_NUMBER = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"
"""A thousand times larger if its separator is a thousands separator."""
# A format with three decimals would write 950 as 950.000, and one without trailing zeros would
# write 1.230 as 1.23. So a column that has both 950 and 1.230 has a thousands separator.
GROUPED_THOUSANDS = r"^[+-]?[1-9][.,][0-9]{2}0$"
UNGROUPED_HUNDREDS = r"^[+-]?[1-9][0-9]{2}$"

_EXPONENT = r"(?:e[+-]?[0-9]+)?"
_EQUIVALENTS = {
    **{chr(0xFEE0 + ord(plain)): plain for plain in "0123456789.,+-%$"},  # full-width forms
    **dict.fromkeys("\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}", " "),
    **dict.fromkeys("\N{MINUS SIGN}\N{EN DASH}", "-"),
    "\N{RIGHT SINGLE QUOTATION MARK}": "'",
    **{"usd": "$", "eur": "€", "gbp": "£", "jpy": "¥", "chf": "₣"},
}
_REWRITES = (
    (r"^'", ""),  # a spreadsheet's text prefix
    (r"^(\p{Sc}?)\s*\((.*)\)$", "-${1}${2}"),  # negative numbers in accounting
    (r"^([0-9.,]+)-$", "-${1}"),
    (r"^(\p{Sc})\s*-$|^-\s*(\p{Sc})$", "${1}${2}0"),  # zero in accounting
)
_FORMATTED = (
    r"^(?<sign>[+-]?)\s*(?<prefix>(?:[a-z]{0,2}\p{Sc})?)\s*"
    rf"(?<body>[+-]?[0-9.,](?:[0-9.,' ]*[0-9.])?{_EXPONENT})\s*"
    r"(?<suffix>(?:[%‰\p{Sc}]|[\p{L}°][\p{L}²³/.]{0,11})?)$"
)
_CURRENCY = re.compile(r"[a-z]{0,2}[$¢-¥\u20a0-\u20c0]")
_MULTIPLIER = re.compile(rf"(?:{_CURRENCY.pattern})?(?:[%‰kmb]|bn|mn|million|thousand)")


def is_multiplier(unit: str) -> bool:
    """Whether a number without this unit might be on another scale, as 0.12 is beside 12%."""
    return bool(_MULTIPLIER.fullmatch(unit))


def format_cell(cell: Any) -> str:
    """A typed value as text that parses to the same value under either decimal separator."""
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    cell = cell.total_seconds() if isinstance(cell, timedelta) else cell
    if not isinstance(cell, float | np.floating):
        return str(cell)
    text = str(cell).removesuffix(".0")
    return f"{text}0" if re.match(AMBIGUOUS_NUMBER, text) else text


def _parse_with_decimal(body: pl.Series, decimal: str, thousands: str) -> Array:
    # Groups of two digits before the last are the Indian style.
    group = f"[{thousands}' ]"
    integer = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{2,3}})*{group}[0-9]{{3}})"
    pattern = rf"^[+-]?(?:{integer}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+){_EXPONENT}$"
    plain = body.str.replace_many([thousands, "'", " ", decimal], ["", "", "", "."])
    values = plain.cast(pl.Float64, strict=False).to_numpy()
    return np.where(match_pattern(body, pattern), values, np.nan)


class NumberCandidates:
    """The values of ``cells`` under each decimal separator, with NaN where a cell is invalid."""

    def __init__(self, cells: Cells, allow_upper_bounds: bool = False) -> None:
        self.cells, text = cells, cells.text.str.to_lowercase()
        self.is_infinite = cells.match(r"(?i)^[+-]?(?:inf|infinity|∞)$")
        self._units = pl.repeat("", len(text), eager=True)
        if not text.str.contains(rf"^[+-]?[0-9.,]+{_EXPONENT}$").all():
            text = text.str.replace_many(_EQUIVALENTS)
            for pattern, replacement in _REWRITES:
                text = text.str.replace(pattern, replacement)
            if allow_upper_bounds:
                text = text.str.replace(r"^([0-9]{1,3}(?:[.,][0-9]{3})+)\+$", "${1}")
            parts = text.str.extract_groups(_FORMATTED).struct
            self._units = (parts["prefix"] + parts["suffix"]).fill_null("")
            text = parts["sign"] + parts["body"]
        self._body = text
        self.values = {d: _parse_with_decimal(text, d, other) for d, other in (".,", ",.")}
        point, comma = (~np.isnan(values) for values in self.values.values())
        self.is_valid = point | comma
        self.is_ambiguous = point & comma & (self.values["."] != self.values[","])
        exclusive = {".": point & ~comma, ",": comma & ~point}
        self.evidence = {decimal for decimal, mask in exclusive.items() if mask.any()}

    def has_ambiguous_commas(self) -> bool:
        return bool((self.is_ambiguous & (abs(self.values["."]) > abs(self.values[","]))).any())

    def has_integers(self) -> bool:
        return bool(match_pattern(self._body, r"^[+-]?[1-9][0-9]*$").any())

    def has_thousands_separator(self) -> bool:
        patterns = GROUPED_THOUSANDS, UNGROUPED_HUNDREDS, r"^[+-]?[0-9]{4,}$"
        return [match_pattern(self._body, p).any() for p in patterns] == [True, True, False]

    def find_closest_decimal(self, magnitude: float) -> str:
        """The decimal separator that brings the ambiguous values closest to ``magnitude``."""

        def compute_distance(decimal: str) -> float:
            logs = np.log(abs(self.values[decimal][self.is_ambiguous]))
            return np.abs(logs - np.log(max(magnitude, 1e-300))).mean()

        return min(".,", key=compute_distance)

    def find_common_unit(self) -> str:
        if not (self._units != "").any():
            return ""
        totals, mask = Counter[str](), self.is_valid & (self.values["."] != 0)
        for unit, count in zip(self._units.filter(mask), self.cells.counts[mask].tolist()):
            totals[unit] += count
        return max(totals, key=totals.__getitem__, default="")

    def match_unit(self, unit: str) -> Array:
        """The numbers in ``unit``. Those without a unit match unless it is a multiplier."""
        if not unit:
            units = self._units.filter(self.is_valid).unique()
            currencies = [*filter(_CURRENCY.fullmatch, units)]
            unit = currencies[0] if len(currencies) == 1 else ""
        is_bare = (self._units == "").to_numpy() & (
            (self.values["."] == 0) | (not is_multiplier(unit))
        )
        return self.is_valid & ((self._units == unit).to_numpy() | is_bare)
