"""The best tuning of one method on a problem, chosen knowing the truth."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ridgepath.estimators.checks import check_option
from ridgepath.filters import FILTERS
from ridgepath.runtime.arrays import Array
from ridgepath.stochastic import staircase
from ridgepath.theory import inputs
from ridgepath.theory.design import Design, check_design
from ridgepath.theory.draws import draw_design, draw_rows, reduced_widths
from ridgepath.theory.extremes import log_grid, minimum
from ridgepath.theory.problem import Problem
from ridgepath.theory.risk import Risk, averaged
from ridgepath.theory.sgd import require_steps, sgd_risk, stability_limit
from ridgepath.theory.simulation import filter_terms, sgd_terms

SCHEDULES: dict[str, Callable[[int, float], Array]] = {"constant": np.full, "staircase": staircase}

_TIMES_PER_DECADE = 16
_REUSE_STEPS = np.geomspace(0.003, 0.75, 9)  # as shares of the stability limit
_MAX_REUSE_WORK = 1e10  # entries of X visited; tuning visits each about 100 times over


@dataclass(frozen=True)
class Tuned:
    """A method's least risk, and where it is reached. For SGD, ``time`` sums the steps."""

    risk: Risk
    time: float
    schedule: str | None = None
    step_size: float | None = None
    n_steps: int | None = None


def tune_sgd(problem: Problem, n_samples: int, schedule: str = "staircase") -> Tuned:
    """One pass of SGD at the best stable step size for a schedule, "staircase" or "constant"."""
    n = inputs.count(n_samples, "n_samples")
    require_steps(n)
    shape = SCHEDULES[check_option(schedule, "schedule", SCHEDULES)](n, 1.0)

    def risks(steps: Array) -> Array:
        return np.array([sgd_risk(problem, step * shape).total for step in steps])

    limit = stability_limit(problem)
    step, _ = minimum(risks, log_grid(1e-3 * limit / n, 0.99 * limit, 2), rounds=3)
    return Tuned(sgd_risk(problem, step * shape), step * float(shape.sum()), schedule, step, n)


def path_times(design: Design, per_decade: float = _TIMES_PER_DECADE) -> Array:
    """Times from 0 to infinity, dense wherever some direction of the design is being fitted."""
    s = check_design(design).eigenvalues
    if not len(s):
        return np.array([0.0, np.inf])
    return np.concatenate([[0.0], log_grid(1e-3 / s[-1], 100 / s[0], per_decade), [np.inf]])


def tune_filters(
    problem: Problem, n: int, names: list[str], rngs: list[np.random.Generator]
) -> dict[str, Tuned]:
    times, terms = np.zeros(0), []
    for rng in rngs:
        design = draw_design(problem, n, rng)
        times = times if len(times) else path_times(design)
        terms.append([filter_terms(design, FILTERS[name](), times, rng) for name in names])
    results = {}
    for name, own in zip(names, np.swapaxes(terms, 0, 1)):
        risk = averaged(own, times)
        at = risk.total.argmin()
        results[name] = Tuned(risk[at], float(times[at]))
    return results


def check_reuse_work(problem: Problem, n: int, epochs: int, n_draws: int) -> None:
    require_steps(n * epochs)
    work = float(reduced_widths(problem, n).sum()) * n * epochs * n_draws
    if work > _MAX_REUSE_WORK:
        raise ValueError(
            f"Tuning SGD that reuses rows is limited to {_MAX_REUSE_WORK:.0e} for rows x columns x "
            f"n_epochs x n_draws; got {work:.1e}. Lower those, or leave 'replacement' and "
            "'reshuffle' out of methods."
        )


def tune_reuse(
    problem: Problem, n: int, sampling: str, epochs: int, rngs: list[np.random.Generator]
) -> Tuned:
    """A constant step may stop anywhere. A staircase runs to its end, at several lengths."""
    longest = n * epochs
    stops = np.unique(np.rint(np.append(log_grid(1, longest, 8), n))).astype(np.intp)
    lengths = n * np.unique(np.rint(np.geomspace(1, epochs, 3))).astype(np.intp)
    shapes = [("constant", stops), *(("staircase", length[None]) for length in lengths)]
    runs = [(*shape, step) for step in _REUSE_STEPS * stability_limit(problem) for shape in shapes]

    def terms(rng: np.random.Generator) -> Array:
        columns, X = draw_rows(problem, n, rng)
        shared = int(rng.integers(2**63))  # every run meets the same noise
        return np.hstack(
            [
                sgd_terms(
                    columns,
                    X,
                    sampling,
                    SCHEDULES[schedule](marks[-1], step),
                    marks,
                    np.random.default_rng(shared),
                )
                for schedule, marks, step in runs
            ]
        )

    found = np.array([terms(rng) for rng in rngs])
    at = np.nan_to_num(found.mean(axis=0).sum(axis=0), nan=np.inf).argmin()
    settings = [(schedule, int(mark), step) for schedule, marks, step in runs for mark in marks]
    schedule, n_steps, step = settings[at]
    time = float(SCHEDULES[schedule](n_steps, step).sum())
    return Tuned(averaged(found[:, :, at], np.zeros(())), time, schedule, float(step), n_steps)
