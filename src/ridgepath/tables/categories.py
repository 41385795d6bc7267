"""Decides which spellings are one category, and matches new spellings to known levels."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ridgepath.runtime.arrays import Array
from ridgepath.tables.cells import Cells
from ridgepath.tables.diagnostics import Diagnostic, format_list, quote_text
from ridgepath.tables.names import casefold_name
from ridgepath.tables.numbers import BOOLEANS

_INTEGER_AS_FLOAT = re.compile(r"([+-]?\d+)[.,]0{1,2}")
_ALLELE_PAIRS = re.compile(r"(?:([a-z])[/|]?\1 ?)+")
_REGIONS = ("EU", "EMEA", "APAC", "LATAM", "APJ", "ROW")


def get_category_key(text: str, match_case: bool = False) -> str:
    """What the spellings of one category have in common. A code keeps its leading zeros."""
    if integer := _INTEGER_AS_FLOAT.fullmatch(text):
        return integer[1]
    return (
        " ".join(unicodedata.normalize("NFKC", text).split()) if match_case else casefold_name(text)
    )


@dataclass(frozen=True, eq=False)
class Categories:
    levels: list[str]
    """The most frequent spelling of each, sorted by key, with "" for missing values."""
    codes: Array
    """The level of each row."""
    match_case: bool
    diagnostics: list[Diagnostic]


def group_categories(cells: Cells, match_case: bool = False) -> Categories:
    """Letter case is ignored, except in genotypes and where it is the only difference."""
    texts = cells.text.fill_null("").to_list()
    keys = [get_category_key(text, match_case) for text in texts]
    spellings: dict[str, str] = {}
    for j in np.argsort(-cells.counts, kind="stable").tolist():
        spellings.setdefault(
            keys[j], keys[j] if _INTEGER_AS_FLOAT.fullmatch(texts[j]) else texts[j]
        )
    # 1.0 for 1 needs no note.
    merged = {t: k for t, k in zip(texts, keys) if t != spellings[k] and t.strip("+-.,0123456789")}
    if merged and not match_case:
        distinct = spellings.keys() - {""}
        is_genotype = all(map(_ALLELE_PAIRS.fullmatch, distinct)) and any(
            text != text.lower() and text != text.upper() for text in texts
        )
        repeated_count = (cells.counts[cells.is_present] > 1).sum()
        if is_genotype or (len(distinct - BOOLEANS.keys()) == len(distinct) == 1 < repeated_count):
            return group_categories(cells, match_case=True)
    message = (
        f"In column {quote_text(cells.name)}, spellings that differ only in "
        f"{'letter case or ' * (not match_case)}spacing are one category: {format_list([*merged])}."
    )
    remedy = "{match_case} with that column distinguishes letter case." * (not match_case)
    indices = {key: index for index, key in enumerate(sorted(spellings))}
    codes = np.array([indices[key] for key in keys], np.int32)[cells.index]
    diagnostics = [Diagnostic("merged_spellings", message, remedy)] * bool(merged)
    return Categories([spellings[key] for key in indices], codes, match_case, diagnostics)


def has_na_category(cells: Cells, is_target: bool) -> bool:
    """Whether NA is a code like the other values, as for North America or Namibia."""
    text = cells.text.drop_nulls()
    if not len(text) or not (cells.spellings == "NA").any():
        return False
    # In a feature, missing values are a level too, so only blanks beside NA make a difference.
    matters = is_target or (cells.spellings == "").any()
    return text.is_in(_REGIONS).any() or (matters and text.str.contains("^[A-Z]{2}$").all())


def match_levels(cells: Cells, levels: Sequence[str], match_case: bool) -> Array:
    """The index in ``levels`` of each distinct value, or -1."""
    indices = {get_category_key(level, match_case): index for index, level in enumerate(levels)}
    keys = [get_category_key(text, match_case) for text in cells.text.fill_null("")]
    codes = np.array([indices.get(key, -1) for key in keys], np.int32)
    if (codes < 0).any():
        by_value: dict[float | None, int] = {}
        for key, index in indices.items():
            value = _get_spreadsheet_value(key)
            by_value[value] = -1 if value in by_value or value is None else index
        for j in np.flatnonzero(codes < 0):
            codes[j] = by_value.get(_get_spreadsheet_value(keys[j]), -1)
    return codes


def _get_spreadsheet_value(text: str) -> float | None:
    """What survives a spreadsheet, which converts 007 to 7 and yes to TRUE."""
    if re.fullmatch(r"[+-]?[0-9]{0,15}[.,]?[0-9]{1,15}", text) and len(text) <= 16:
        return float(text.replace(",", "."))
    return BOOLEANS.get(text) if len(text) > 1 else None
