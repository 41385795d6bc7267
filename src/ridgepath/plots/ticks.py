"""Ticks in plain numbers.

A factor in an axis's corner is easily missed, and mathtext's parser is slow to start.
"""

from collections.abc import Mapping

import numpy as np
from matplotlib.axis import Axis
from matplotlib.ticker import FuncFormatter, Locator, NullLocator

from ridgepath.plots.text import number
from ridgepath.runtime.arrays import Array


def plain_ticks(axis: Axis) -> None:
    """Write a linear axis's numbers in full."""

    def label(value: float, _: int) -> str:
        return number(value if abs(value) > 1e-9 * np.ptp(axis.get_view_interval()) else 0.0, 13)

    axis.set_major_formatter(FuncFormatter(label))


def plain_log_ticks(axis: Axis, marks: Mapping[float, str] | None = None) -> None:
    """Tick a logarithmic axis at round numbers, and at ``marks``, which have their own labels."""
    named = marks or {}

    def label(value: float, _: int) -> str:
        if value in named or 1e-3 <= value < 1e5:
            return named.get(value) or number(value)
        return np.format_float_scientific(value, 2, trim="-", exp_digits=1).replace("+", "")

    axis.set_major_locator(_RoundNumbers(axis, [*named]))
    axis.set_major_formatter(FuncFormatter(label))
    axis.set_minor_locator(NullLocator())


class _RoundNumbers(Locator):
    def __init__(self, axis: Axis, marks: list[float]) -> None:
        self._view, self._marks = axis.get_view_interval, marks

    def __call__(self) -> list[float]:
        low, high = sorted(self._view())
        ticks = _round_numbers(low, high)
        for mark in self._marks:
            ticks = ticks[np.abs(np.log(ticks / mark)) > 0.12 * np.log(high / low)]
        return [*ticks, *self._marks]


def _round_numbers(low: float, high: float) -> Array:
    """Up to six round numbers in a range, evenly spread on a logarithmic scale."""
    powers = 10.0 ** np.arange(np.floor(np.log10(low)), np.ceil(np.log10(high)) + 1)
    for multiples in ([1], [1, 3], [1, 2, 5], np.arange(1, 10), np.arange(10, 100) / 10):
        ticks = np.outer(powers, multiples).ravel()
        ticks = ticks[(ticks >= low) & (ticks <= high)]
        if len(ticks) >= 3:
            break
    return ticks[:: len(ticks) // 7 + 1]
