"""Which rows are visited, and in what order."""

import numpy as np

from ridgepath.runtime.arrays import Array

SAMPLINGS = ("reshuffle", "one_pass", "replacement")
_SAMPLE_ROWS = 4096
_SIGNS = np.random.default_rng(0).choice([-1.0, 1.0], 8191)


def row_order(sampling: str, n_rows: int, n_steps: int, rng: np.random.Generator) -> Array:
    """The row of each of ``n_steps`` steps.

    ``"one_pass"`` visits each row at most once, in random order. ``"reshuffle"`` repeats that with
    a new order every epoch, and ``"replacement"`` draws every row independently.
    """
    if sampling not in SAMPLINGS:
        raise ValueError(f"sampling must be one of {SAMPLINGS}; got {sampling!r}.")
    if sampling == "replacement":
        return rng.integers(n_rows, size=n_steps)
    if sampling == "one_pass" and n_steps > n_rows:
        raise ValueError(f"One pass over {n_rows} rows cannot take {n_steps} steps.")
    epochs = [rng.permutation(n_rows) for _ in range(max(1, -(-n_steps // n_rows)))]
    return (epochs[0] if len(epochs) == 1 else np.concatenate(epochs))[:n_steps]


def golden_fractions(size: int) -> Array:
    """Numbers from 0 to 1, spread evenly but not periodically, since data can have periods."""
    return np.arange(size) * (5**0.5 - 1) / 2 % 1.0


def get_signs(start: int, count: int) -> Array:
    """A stretch of a fixed sequence of random signs."""
    return _SIGNS[np.arange(start, start + count) % len(_SIGNS)]


def spread_sample(rows: Array, size: int = _SAMPLE_ROWS) -> Array:
    """At most ``size`` rows, from all over."""
    if len(rows) <= size:
        return rows
    return rows[np.sort((golden_fractions(size) * len(rows)).astype(np.intp))]
