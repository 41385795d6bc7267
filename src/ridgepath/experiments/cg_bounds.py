"""The bounds on conjugate gradients hold. Each quantity is a share of its bound, so at most 1."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import product

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ridgepath import theory
from ridgepath.experiments import drawing, estimates
from ridgepath.experiments.claims import Claim
from ridgepath.experiments.estimates import Estimate
from ridgepath.experiments.families import FAMILIES
from ridgepath.experiments.settings import Settings
from ridgepath.runtime.arrays import Array

_SHAPES = ((200, 10), (40, 60))
_PATHWISE_TIMES = slice(None, None, 5)
_BOUNDS = {
    "2 (A + S)": "Loss / 2 (A + S), each noise vector",
    "pathwise": "Loss / K (flow's bias + capped noise), each noise vector",
    "risk": "Risk / K (flow's bias + mean capped noise)",
    "comparison": "Risk / (comparison factor x flow's risk)",
    "K = 2": "The same with K = 2 where only K = 3 is proved",
    "oracle": "Mean loss at the best step / oracle bound",
    "transfer": "Risk on new rows / (transferred factor x flow's risk)",
}


def run(settings: Settings, figure: Figure) -> list[Claim]:
    rng, n_runs = settings.rng(), settings.size(100, 10)
    shares: dict[str, list[Estimate]] = defaultdict(list)
    for make, (n, p), penalised in product(FAMILIES.values(), _SHAPES, (False, True)):
        problem = make(p)
        X, penalty = problem.sample(n, rng)[0], penalised * problem.trace / p
        for name, share in _shares(problem, X, penalty, n_runs, rng):
            shares[name].append(estimates.largest(share))

    example, margins = drawing.panels(figure, 1, 2)
    _draw_example(example, rng, n_runs)
    for at, name in enumerate(_BOUNDS):
        x = at + np.linspace(-0.3, 0.3, len(shares[name]))
        found = estimates.stack(shares[name])
        drawing.points(margins, x, found, linestyle="", markersize=3, color=drawing.COLOURS["cg"])
    drawing.categories(margins, _BOUNDS)
    drawing.limit(margins, 1, "the bound")
    drawing.finish(margins, "Closest approach on each problem", "", "share of the bound", log="y")
    claims = [
        Claim(quantity, estimates.largest(estimates.stack(shares[name])), high=1)
        for name, quantity in _BOUNDS.items()
    ]
    return [*claims, _counterexample()]


def _shares(
    problem: theory.Problem, X: Array, penalty: float, n_runs: int, rng: np.random.Generator
) -> Iterator[tuple[str, Estimate]]:
    design = theory.factorise(problem, X)
    x = design.eigenvalues + penalty
    times = np.geomspace(0.1 / x[-1], 10 / x[0], 30)
    runs = [theory.draw_cg(design, penalty, rng) for _ in range(n_runs)]
    stops = [(cg, step) for cg in runs for step in cg.shifted_step(times[_PATHWISE_TIMES])]

    parts = [cg.decomposition(step) for cg, step in stops]
    halves = [part.total / (2 * (part.approximation + part.stochastic)) for part in parts]
    yield "2 (A + S)", Estimate(max(halves))
    for target in (None, penalty) if penalty else (None,):
        pathwise = [cg.loss(step, target) / cg.bound(step, target).total for cg, step in stops]
        yield "pathwise", Estimate(max(pathwise))
        losses = np.array([cg.loss(cg.shifted_step(times), target) for cg in runs])
        bound = theory.cg_risk_bound(design, times, penalty=penalty, target=target)
        yield "risk", estimates.mean(losses / bound)
        factor = theory.comparison_factor(design, times, penalty=penalty, target=target)
        flow = design.in_sample_risk("gf", times, penalty=penalty, target=target).total
        yield "comparison", estimates.mean(losses / (factor * flow))
        if penalty and target is None:
            yield "K = 2", estimates.mean(losses / (2 / 3 * factor * flow))
        best = np.array([cg.loss(cg.oracle_step(target), target) for cg in runs])
        oracle = theory.oracle_bound(design, 1 / x[-1], penalty=penalty, target=target)
        yield "oracle", estimates.mean(best / oracle)
    if not penalty and np.isfinite(transfer := theory.transfer_factor(problem, X)):
        losses = np.array([cg.out_of_sample_loss(cg.shifted_step(times)) for cg in runs])
        bound = transfer * theory.comparison_factor(design, times) * design.risk("gf", times).total
        yield "transfer", estimates.mean(losses / bound)


def _counterexample() -> Claim:
    """Why the factor is 3 for a general target: the weights 4 and 2 fail on these two rows."""
    problem, X = theory.Problem([1, 1], [-0.1, 0]), np.diag(np.sqrt([200, 0.02]))
    cg = theory.analyse_cg(problem, X, X @ problem.coef + np.sqrt(2) * np.array([1.01, 10]))
    target = [-0.15, 0]
    bound = cg.bound(1, target)
    share = cg.loss(1, target) / (4 * bound.approximation + 2 * bound.stochastic)
    return Claim("Loss / (4 bias + 2 noise), on its counterexample", Estimate(share), low=1)


def _draw_example(axes: Axes, rng: np.random.Generator, n_runs: int) -> None:
    design = theory.draw_design(FAMILIES["power law"](60), 40, rng)
    times = np.geomspace(0.1, 1e4, 60)
    risk = design.in_sample_risk("cg", 2 * times, n_draws=n_runs, seed=rng)
    flow = design.in_sample_risk("gf", times).total
    factor = theory.comparison_factor(design, times)
    axes.plot(times, factor * flow, "k:", label="comparison factor x flow's risk")
    axes.plot(times, theory.cg_risk_bound(design, times), "k--", label="bound on CG's risk")
    drawing.band(
        axes, times, estimates.of(risk), **drawing.style("cg") | {"label": "CG at time 2t"}
    )
    axes.plot(times, flow, **drawing.style("gf"))
    drawing.finish(axes, "Power law, 40 rows, 60 features", "time t", "in-sample risk", log="xy")
