"""Users' text, shown as it is."""

import re
from typing import Any

import numpy as np
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
"""Properties that keep Matplotlib from reading dollars and backslashes as mathematics."""

# XML or UTF-8 cannot hold most of these, and the rest reorder the text around them.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(value: object) -> str:
    """One line of text, with control characters spelled out as Python would."""
    line = re.sub("[\t\n\r\u2028\u2029]+", " ", str(value))
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], line)


def shortened(value: object, limit: int) -> str:
    """``printable``, less its middle if it is long. Encoded columns differ at their ends."""
    text = printable(value)
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]}…{text[len(text) - (limit - 1) // 2 :]}"


def ems(text: str) -> float:
    """The width of a line, in units of its font's size."""
    return text_to_path.get_text_width_height_descent(text, FontProperties(size=10), False)[0] / 10


def narrowed(value: object, width: float) -> str:
    """``shortened`` until it is no wider than so many ems."""
    text = shortened(value, int(3 * width))
    while (found := ems(text)) > width:
        text = shortened(value, min(int(len(text) * width / found), len(text) - 1))
    return text


def number(value: float, digits: int = 3) -> str:
    """So many significant digits, or whole units if those are more, up to a billion."""
    if np.isinf(value):
        return "∞" if value > 0 else "-∞"
    return f"{value:,.0f}" if 10**digits - 0.5 <= abs(value) < 1e9 else f"{value:,.{digits}g}"
