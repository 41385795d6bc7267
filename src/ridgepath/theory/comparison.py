"""Every method on one problem, each at its best tuning."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from ridgepath.estimators.checks import check_option
from ridgepath.filters import FILTERS
from ridgepath.theory import inputs
from ridgepath.theory.inputs import Seed
from ridgepath.theory.problem import Problem, check_problem
from ridgepath.theory.simulation import streams
from ridgepath.theory.tuning import (
    SCHEDULES,
    Tuned,
    check_reuse_work,
    tune_filters,
    tune_reuse,
    tune_sgd,
)

_REUSING = ("replacement", "reshuffle")
METHODS = (*FILTERS, "sgd", *_REUSING)


class Comparison(Mapping[str, Tuned]):
    """Each method's ``Tuned`` result, by name. It prints as a table."""

    def __init__(self, results: dict[str, Tuned]) -> None:
        self._results = results

    def __getitem__(self, method: str) -> Tuned:
        return self._results[method]

    def __iter__(self) -> Iterator[str]:
        return iter(self._results)

    def __len__(self) -> int:
        return len(self._results)

    @property
    def best(self) -> str:
        """The method with the least risk, however narrow its lead."""
        return min(self, key=lambda method: self[method].risk.total)

    def __repr__(self) -> str:
        titles = ("risk", "error", "bias", "variance", "time")
        lines = ["method     " + "".join(f"{title:>11}" for title in titles)]
        for method, tuned in sorted(self.items(), key=lambda item: item[1].risk.total):
            risk = tuned.risk
            cells = (risk.total, risk.standard_error, risk.bias, risk.variance, tuned.time)
            line = f"{method:<11}" + "".join(f"{cell:>11.3g}" for cell in cells)
            if tuned.schedule:
                line += f"  {tuned.schedule}, {tuned.n_steps} steps from {tuned.step_size:.3g}"
            lines.append(line)
        return "\n".join(lines)


def compare(
    problem: Problem,
    n_samples: int,
    methods: Sequence[str] = METHODS,
    *,
    n_draws: int = 20,
    n_epochs: int = 20,
    seed: Seed = 0,
) -> Comparison:
    """The least expected out-of-sample risk of each method, on ``n_samples`` rows.

    A tuning is one setting for all draws, chosen knowing the truth. It is chosen on the draws that
    also measure it, which flatters a simulated method slightly when they are few.

    Parameters
    ----------
    problem : Problem
    n_samples : int
    methods : sequence of str, default: all
        "ridge", "gf", "gd" and "cg" are tuned over time, on the same designs. "sgd" is one pass,
        exact, tuned over step size and schedule. "replacement" and "reshuffle" reuse the rows, and
        are also tuned over when to stop, within ``n_epochs``.
    n_draws : int, default=20
    n_epochs : int, default=20
    seed : int, Generator or None, default=0
    """
    check_problem(problem)
    n, epochs = inputs.count(n_samples, "n_samples"), inputs.count(n_epochs, "n_epochs")
    names = [methods] if isinstance(methods, str) else methods
    names = [*dict.fromkeys(check_option(name, "Each method", METHODS) for name in names)]
    if not names:
        raise ValueError(f"methods must name at least one of {', '.join(METHODS)}.")
    fresh = partial(streams, int(np.random.default_rng(seed).integers(2**63)), n_draws)
    filters = [name for name in names if name in FILTERS]
    reusing = [name for name in names if name in _REUSING]
    if reusing:
        check_reuse_work(problem, n, epochs, inputs.count(n_draws, "n_draws", least=2))
    results = tune_filters(problem, n, filters, fresh()) if filters else {}
    if "sgd" in names:
        passes = (tune_sgd(problem, n, schedule) for schedule in SCHEDULES)
        results["sgd"] = min(passes, key=lambda tuned: tuned.risk.total)
    results |= {name: tune_reuse(problem, n, name, epochs, fresh()) for name in reusing}
    return Comparison({name: results[name] for name in names})
