"""Drawing rows with replacement is no better than GD. Reshuffling gets the better of GD and SGD."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ridgepath import theory
from ridgepath.experiments import drawing, estimates
from ridgepath.experiments.claims import MATCHES, Claim
from ridgepath.experiments.estimates import Estimate
from ridgepath.experiments.settings import Settings

_ROWS = 50
_EPOCHS_PER_DRAW = 240  # spent on the common step, for each draw that the tuning gets
_METHODS = ("gd", "sgd", "replacement", "reshuffle")


def run(settings: Settings, figure: Figure) -> list[Claim]:
    studies = {  # each problem, with enough epochs to pass its best stop
        "Rough signal": (theory.power_law(2, 1.5, 100), 60),
        "Smooth signal": (theory.power_law(2, 4, 100), 20),
        "Hard problem": (theory.sgd_beats_gd(_ROWS), 10),
    }
    rng, axes, claims = settings.rng(), drawing.panels(figure, 2, 3), []
    for (name, (problem, epochs)), above, below in zip(studies.items(), axes, axes[3:]):
        seed, n_draws = int(rng.integers(2**32)), settings.size(60, 5)
        best = theory.compare(problem, _ROWS, _METHODS, n_draws=n_draws, n_epochs=epochs, seed=seed)
        for at, (method, tuned) in enumerate(best.items()):
            drawing.points(
                below, at, estimates.of(tuned.risk), markersize=8, **drawing.style(method)
            )
        drawing.categories(below, [drawing.LABELS[method] for method in best])
        below.set_ylim(0, 1.1 * below.get_ylim()[1])
        drawing.finish(below, f"{name}: each at its best", "", "risk", legend=False)

        same_steps = _at_one_step(
            problem, epochs, n_draws * _EPOCHS_PER_DRAW // epochs, seed, above
        )
        drawing.finish(above, f"{name}: one constant step", "epochs", "risk", log="xy")
        better = min(best["gd"].risk, best["sgd"].risk, key=lambda risk: risk.total)
        replacement = estimates.ratio(best["replacement"].risk, best["gd"].risk)
        reshuffled = estimates.ratio(best["reshuffle"].risk, better)
        claims += [
            Claim(f"{name}: with replacement / GD, at one step size", same_steps, low=1),
            Claim(f"{name}: with replacement / GD, both tuned", replacement, low=1 / MATCHES),
            Claim(f"{name}: reshuffled / the better of GD and SGD", reshuffled, high=MATCHES),
        ]
    return claims


def _at_one_step(
    problem: theory.Problem, epochs: int, n_draws: int, seed: int, axes: Axes
) -> Estimate:
    """Draw the paths at a common step, and compare the least risks of replacement and GD."""
    step = theory.stability_limit(problem) / 3
    steps = np.full(_ROWS * epochs, step)
    marks = np.unique(np.rint(np.append(np.geomspace(1, len(steps), 40), _ROWS)))
    risks = {
        "gd": theory.expected_risk(
            problem, _ROWS, "gd", step * marks, step_size=step, n_draws=n_draws, seed=seed
        )
    }
    for sampling in ("replacement", "reshuffle"):
        risks[sampling] = theory.simulated_sgd_risk(
            problem, _ROWS, steps, sampling, checkpoints=marks, n_draws=n_draws, seed=seed
        )
    for method, risk in risks.items():
        drawing.band(axes, marks / _ROWS, estimates.of(risk), **drawing.style(method))
    first = marks[marks <= _ROWS]
    exact = theory.sgd_risk(problem, steps[:_ROWS], first).total
    axes.plot(first / _ROWS, exact, linestyle="--", **drawing.style("sgd"))
    return estimates.ratio(*(risks[m][risks[m].total.argmin()] for m in ("replacement", "gd")))
