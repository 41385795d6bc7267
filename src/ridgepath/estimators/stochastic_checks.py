"""``StochasticRegressor``'s parameters, checked and gathered into what the driver takes."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from ridgepath.estimators import checks
from ridgepath.stochastic.ladders import Options
from ridgepath.stochastic.sampling import SAMPLINGS
from ridgepath.stochastic.schedules import SCHEDULES
from ridgepath.stochastic.training import Budget


def check_options(model: Any) -> Options:
    penalty, steps = checks.check_number(model.penalty, "penalty"), None
    if model.step_size is not None:
        listed = isinstance(model.step_size, list | tuple) or np.ndim(model.step_size) > 0
        steps = tuple(
            checks.check_number(step, "step_size", positive=True)
            for step in (model.step_size if listed else [model.step_size])
        )
        if not steps:
            raise ValueError("step_size must be None, a number or a list of them; got none.")
        if max(steps) * penalty >= 1:
            raise ValueError(
                "step_size * penalty must be below 1, or each step would shrink the "
                f"coefficients past zero; got {max(steps):g} * {penalty:g}."
            )
    automatic = isinstance(model.standardize, str) and model.standardize == "auto"
    if not (automatic or isinstance(model.standardize, bool | np.bool_)):
        raise ValueError(f"standardize must be True, False or 'auto'; got {model.standardize!r}.")
    if (decay := checks.check_number(model.decay, "decay", positive=True)) > 1:
        raise ValueError(f"decay must be above 0 and at most 1; got {model.decay!r}.")
    return Options(
        steps,
        checks.check_option(model.schedule, "schedule", SCHEDULES),
        decay,
        penalty,
        checks.check_flag(model.fit_intercept, "fit_intercept"),
        None if automatic else bool(model.standardize),
    )


def check_budget(model: Any) -> Budget:
    fraction = checks.check_number(model.validation_fraction, "validation_fraction")
    if fraction >= 1:
        raise ValueError(f"validation_fraction must be below 1; got {fraction!r}.")
    return Budget(
        checks.check_option(model.sampling, "sampling", SAMPLINGS),
        checks.check_count(model.max_epochs, "max_epochs"),
        fraction,
        checks.check_number(model.tol, "tol"),
        _seed(model.random_state),
    )


def _seed(random_state: Any) -> int:
    if isinstance(random_state, Integral) and int(random_state) >= 0:
        return int(random_state)
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31 - 1))
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int(check_random_state(random_state).randint(2**31 - 1))
    raise ValueError(
        "random_state must be an integer of 0 or more, a Generator, a RandomState or None; "
        f"got {random_state!r}."
    )
