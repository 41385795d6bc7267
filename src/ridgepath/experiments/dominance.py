"""Gradient descent is never much worse than ridge, and sometimes better by a growing factor."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ridgepath import theory
from ridgepath.experiments import drawing, estimates
from ridgepath.experiments.claims import MATCHES, UP_TO_A_CONSTANT, Claim
from ridgepath.experiments.estimates import Estimate
from ridgepath.experiments.families import FAMILIES, random_problem
from ridgepath.experiments.settings import Settings

_SMOOTH = (1.5, 12)  # a and b of a power law that is too smooth for ridge


def run(settings: Settings, figure: Figure) -> list[Claim]:
    rng = settings.rng()
    survey, growth = drawing.panels(figure, 1, 2)
    return [*_survey(settings, rng, survey), _growth(settings, rng, growth)]


def _survey(settings: Settings, rng: np.random.Generator, axes: Axes) -> list[Claim]:
    tuned, matched, n_draws = [], [], settings.size(10, 4)
    for at, (family, colour) in enumerate(zip(FAMILIES, drawing.PALETTE)):
        own = []
        for _ in range(settings.size(40, 6)):
            n, p = np.rint(np.exp(rng.uniform(np.log(30), np.log(200), 2))).astype(int)
            problem = random_problem(family, p, rng)
            best = theory.compare(problem, n, ["gd", "ridge"], n_draws=n_draws, seed=rng)
            own.append(estimates.ratio(best["gd"].risk, best["ridge"].risk))
            matched.append(_at_matching_times(problem, n, n_draws, int(rng.integers(2**32))))
        x = at + np.linspace(-0.35, 0.35, len(own))
        drawing.points(
            axes, x, estimates.stack(sorted(own)), linestyle="", color=colour, markersize=2.5
        )
        tuned += own
    drawing.categories(axes, FAMILIES)
    drawing.limit(axes, 1)
    drawing.finish(axes, f"{len(tuned)} random problems", "", "best GD / best ridge", legend=False)
    stepping, standing = zip(*matched)
    worst = {
        f"Best GD / best ridge, worst of {len(tuned)} problems": tuned,
        "GD at the matching time / ridge, worst where that time is not 0": stepping,
        "The same where it is 0, so that GD predicts zero": standing,
    }
    claims = [
        Claim(quantity, max(found), high=UP_TO_A_CONSTANT) for quantity, found in worst.items()
    ]
    return [*claims, Claim("Best GD / best ridge, best problem", min(tuned), high=1 / MATCHES)]


def _at_matching_times(problem: theory.Problem, n: int, n_draws: int, seed: int) -> list[Estimate]:
    """The worst ratios to ridge over the penalties with a positive time, and over the others."""
    step, penalties = 0.5 / problem.trace, problem.trace * np.geomspace(1e-6, 1, 25)
    times = np.array([theory.matching_time(problem, n, lam, step) for lam in penalties])
    gd = theory.expected_risk(problem, n, "gd", times, step_size=step, n_draws=n_draws, seed=seed)
    ridge = theory.expected_risk(problem, n, "ridge", 1 / penalties, n_draws=n_draws, seed=seed)
    value, error = estimates.ratio(gd, ridge)
    return [estimates.largest(Estimate(value * own, error)) for own in (times > 0, times == 0)]


def _growth(settings: Settings, rng: np.random.Generator, axes: Axes) -> Claim:
    sizes = settings.size([100, 300, 1000, 3000, 10_000, 30_000], [100, 1000, 10_000])
    problem, n_draws = theory.power_law(*_SMOOTH, 100), settings.size(12, 4)
    results = [
        theory.compare(problem, n, ["ridge", "gd"], n_draws=n_draws, seed=rng) for n in sizes
    ]
    gains = estimates.stack(estimates.ratio(r["ridge"].risk, r["gd"].risk) for r in results)
    drawing.points(axes, sizes, gains, color=drawing.COLOURS["gd"])
    drawing.limit(axes, 1)
    title = "A smooth signal: power law, a = {}, b = {}".format(*_SMOOTH)
    drawing.finish(axes, title, "rows n", "best ridge / best GD", log="xy", legend=False)
    quantity = "Exponent of n in best ridge / best GD, smooth signal"
    return Claim(quantity, estimates.slope(sizes, gains), low=0)
