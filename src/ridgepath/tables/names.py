"""Comparison and deduplication of column names."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Container, Iterable, Sequence

from ridgepath.tables.diagnostics import format_list, quote_text


def casefold_name(text: str) -> str:
    """Normalize letter case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def normalize_column_key(text: str) -> str:
    """Also remove spaces and underscores, so that SalePrice matches sale_price, and the # with
    which PLINK and NumPy start a header. ``text`` may be several names joined by NUL."""
    return re.sub(r"(?<![^\0])#(?=\w)", "", casefold_name(text).replace(" ", "").replace("_", ""))


def expand_name_lists(names: Iterable[str | None]) -> list[str]:
    """Each name, and its comma-separated parts: only the header can tell which is meant."""
    return [part for name in names if name for part in (name, *name.split(","))]


def deduplicate_names(header: Iterable[str]) -> list[str]:
    """Name empty header cells by position, and number repeated names."""
    given = [" ".join(name.split()) or f"column {j}" for j, name in enumerate(header, 1)]
    reserved, counts, names = set(given), Counter[str](), []
    for name in given:
        counts[name] += 1
        while counts[name] > 1 and f"{name} ({counts[name]})" in reserved:
            counts[name] += 1
        names.append(f"{name} ({counts[name]})" if counts[name] > 1 else name)
    return names


def describe_unknown_name(
    kind: str, name: str, available: Sequence[str], excluded: Container[str] = ()
) -> str:
    """An error message that suggests the closest ``available`` names outside ``excluded``."""
    candidates = {casefold_name(other): other for other in available if other not in excluded}
    hint = f"The {kind}s are {format_list(available, 12)}." * bool(available)
    if matches := difflib.get_close_matches(casefold_name(name), candidates):
        hint = f"Did you mean {' or '.join(quote_text(candidates[key]) for key in matches)}?"
    return f"There is no {kind} {quote_text(name)}. {hint}".strip()
