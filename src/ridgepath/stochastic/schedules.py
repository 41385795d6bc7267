"""Step sizes over time, and the steps at which a run is looked at."""

import math

import numpy as np

from ridgepath.runtime.arrays import Array

SCHEDULES = ("average", "constant", "staircase")
_EARLY_CHECKPOINTS = 6  # the first epoch is halved this many times


def stair_length(n_steps: int) -> int:
    """How many steps of a staircase share a step size: ``n / ln n``, rounded down."""
    return max(1, int(n_steps / math.log(n_steps))) if n_steps > 1 else 1


def stair_factors(start: int, stop: int, n_steps: int, decay: float) -> Array:
    """``staircase(n_steps, 1, decay)[start:stop]``"""
    stairs = np.arange(start + 1, stop + 1) // stair_length(n_steps)
    return (float(decay) ** np.arange(stairs.max(initial=0) + 1))[stairs]


def staircase(n_steps: int, step_size: float, decay: float = 0.1) -> Array:
    """The step sizes ``step_size * decay ** (i // N)`` for ``i = 1 .. n_steps``.

    ``N`` is ``n_steps / ln(n_steps)``, rounded down (Wu et al. 2022).
    """
    if not (0 <= n_steps < math.inf and n_steps == int(n_steps)):
        raise ValueError(f"n_steps must be a whole number of 0 or more; got {n_steps!r}.")
    if not 0 <= step_size < math.inf:
        raise ValueError(f"step_size must be finite and 0 or more; got {step_size!r}.")
    if not 0 <= decay <= 1:
        raise ValueError(f"decay must be from 0 to 1; got {decay!r}.")
    return step_size * stair_factors(0, int(n_steps), int(n_steps), decay)


def checkpoints(n_rows: int, n_epochs: int) -> list[int]:
    """Step counts at 1/64, 1/32, ... 1, 2, 3, 4, 6, 8, 12, ... epochs, and at the last step."""
    early = {n_rows >> k for k in range(_EARLY_CHECKPOINTS + 1)}
    epochs = {base << k for base in (2, 3) for k in range(n_epochs.bit_length())}
    late = {n_rows * min(epoch, n_epochs) for epoch in epochs}
    return sorted((early | late) - {0})
