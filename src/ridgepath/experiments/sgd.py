"""SGD beats gradient descent on a problem built for it, but not under the spectrum condition."""

from itertools import product

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ridgepath import theory
from ridgepath.experiments import drawing, estimates
from ridgepath.experiments.claims import MATCHES, UP_TO_A_CONSTANT, Claim
from ridgepath.experiments.estimates import Estimate
from ridgepath.experiments.settings import Settings


def run(settings: Settings, figure: Figure) -> list[Claim]:
    rng = settings.rng()
    hard, tame = drawing.panels(figure, 1, 2)
    return [*_hard_problem(settings, rng, hard), _under_the_condition(settings, rng, tame)]


def _hard_problem(settings: Settings, rng: np.random.Generator, axes: Axes) -> list[Claim]:
    draws = settings.size({100: 60, 400: 30, 2000: 12, 10_000: 5}, {100: 20, 400: 10, 2000: 4})
    sizes, gd, constant, stairs, tuned_stairs = [*draws], [], [], [], []
    for n, n_draws in draws.items():
        problem = theory.sgd_beats_gd(n)
        gd.append(theory.compare(problem, n, "gd", n_draws=n_draws, seed=rng)["gd"].risk)
        constant.append(theory.sgd_risk(problem, np.ones(n)))
        stairs.append(theory.sgd_risk(problem, theory.staircase(n, 1.0)))
        tuned_stairs.append(theory.tune_sgd(problem, n, "staircase").risk)

    best, predicted = estimates.stack(map(estimates.of, gd)), (1 + np.power(sizes, 0.1)) ** -2
    for risks, dashes, label in [
        (stairs, "--", "SGD, staircase from 1"),
        (tuned_stairs, ":", "SGD, staircase, best stable step"),
        (constant, "-", "SGD, constant step 1"),
    ]:
        found = estimates.stack(map(estimates.of, risks))
        drawing.points(
            axes, sizes, found, linestyle=dashes, **drawing.style("sgd") | {"label": label}
        )
    drawing.points(axes, sizes, best, **drawing.style("gd") | {"label": "GD, best time"})
    axes.plot(sizes, predicted, "k:", label="$(1 + n^{0.1})^{-2}$")
    axes.set_ylim(constant[-1].total / 4, 1)  # room for the legend
    drawing.finish(axes, "The hard problem, $p = n^2$", "rows n", "risk", log="xy")

    gains, last = estimates.stack(map(estimates.ratio, gd, constant)), f"n = {sizes[-1]}"
    floor = Estimate(best.value[-1] / predicted[-1], best.error[-1] / predicted[-1])
    return [
        Claim(
            f"Best GD / constant-step SGD, n = {sizes[0]}", estimates.ratio(gd[0], constant[0]), 1
        ),
        Claim(f"Best GD / constant-step SGD, {last}", estimates.ratio(gd[-1], constant[-1]), 1),
        Claim("Exponent of n in that ratio", estimates.slope(sizes, gains), 0),
        Claim(f"Best GD / staircase SGD, {last}", estimates.ratio(gd[-1], stairs[-1]), 1),
        Claim(f"Best GD / (1 + n^0.1)^-2, {last}", floor, 1 / MATCHES, MATCHES),
    ]


def _under_the_condition(settings: Settings, rng: np.random.Generator, axes: Axes) -> Claim:
    spectra = {
        "$j^{-1.5}$": lambda b: theory.power_law(1.5, b, 150),
        "$j^{-3}$": lambda b: theory.power_law(3, b, 150),
        "$1.5^{-j}$": lambda b: theory.exponential(1.5, b, 40),
    }
    sizes, ratios = settings.size([25, 100, 400, 1600], [25, 100]), []
    for (name, colour), (b, dashes) in product(
        zip(spectra, drawing.PALETTE), [(2, "--"), (6, "-")]
    ):
        problem, own = spectra[name](b), []
        for n in sizes:
            best = theory.compare(problem, n, ["gd", "sgd"], n_draws=settings.size(12, 4), seed=rng)
            own.append(estimates.ratio(best["gd"].risk, best["sgd"].risk))
        label = f"{name}, b = {b}: constant {theory.spectrum_constant(problem):.1f}"
        drawing.points(
            axes, sizes, estimates.stack(own), color=colour, linestyle=dashes, label=label
        )
        ratios += own
    drawing.limit(axes, 1)
    axes.set_ylim(0, 1.8)
    drawing.finish(axes, "Under the spectrum condition", "rows n", "best GD / best SGD", log="x")
    quantity = f"Best GD / best SGD under the spectrum condition, worst of {len(ratios)}"
    return Claim(quantity, estimates.largest(estimates.stack(ratios)), high=UP_TO_A_CONSTANT)
