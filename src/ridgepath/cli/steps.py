"""Converts a model's alpha to a count of iterations."""

from typing import Any

import numpy as np


def count_steps_to_stop(model: Any, row_count: int) -> float | None:
    """The steps, or for SGD the epochs, that reach the chosen model."""
    path, method = model.path_, getattr(model, "method_", "sgd")
    if path is None or method in ("ridge", "gf"):
        return None
    time = path.total_weight / model.alpha_ if model.alpha_ else np.inf
    if method == "sgd":
        trained = row_count * (1 - model.validation_fraction)
        return float(np.interp(time, path.times, path.steps) / trained)
    if method == "gd":
        return float(np.ceil(time / np.min(path.time_at(1)) * (1 - 1e-9)))
    before = np.zeros(())
    for step in range(1, 100_000):
        try:
            now = np.asarray(path.time_at(step))
        except ValueError:  # the path was computed no further than its stop
            break
        if ((now >= time * (1 - 1e-9)) | (now == before)).all():
            return float(step - (now == before).all())
        before = now
    return float(step - 1)
