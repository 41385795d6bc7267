"""Gradient flow is within 1.69 of ridge at every time, and within 1.22 of it at the optimum."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import product

import numpy as np
from matplotlib.figure import Figure

from ridgepath import theory
from ridgepath.experiments import drawing, estimates
from ridgepath.experiments.claims import Claim
from ridgepath.experiments.estimates import Estimate
from ridgepath.experiments.families import FAMILIES, random_problem
from ridgepath.experiments.settings import Settings
from ridgepath.runtime.arrays import Array

_SHAPES = ((100, 150), (400, 20))
_TIMES = np.geomspace(1e-3, 1e7, 161)
_PRIOR_STDS = np.geomspace(0.003, 100, 46)
_STEPS = (1, 2, 10, 100)


def run(settings: Settings, figure: Figure) -> list[Claim]:
    rng = settings.rng()
    along, at_optimum = drawing.panels(figure, 1, 2)
    worst: dict[str, float] = defaultdict(float)
    for (colour, family), (n, p) in product(zip(drawing.PALETTE, FAMILIES), _SHAPES):
        ratios = defaultdict(list)
        for _ in range(settings.size(30, 4)):
            design = theory.draw_design(random_problem(family, p, rng), n, rng)
            for name, found in _ratios(design):
                ratios[name].append(found)
                worst[name] = max(worst[name], found.max())
        inside, optimum = estimates.mean(ratios["in sample"]), estimates.mean(ratios["optimum"])
        if n < p:
            drawing.band(along, _TIMES, inside, label=family, color=colour)
        dashes = "-" if n < p else ":"
        label = f"{n} x {p}" if family == "power law" else None
        drawing.band(at_optimum, _PRIOR_STDS, optimum, color=colour, linestyle=dashes, label=label)

    path, optimal = theory.path_constant(), theory.optimum_constant()
    drawing.limit(along, path, f"{path:.4f}")
    drawing.limit(at_optimum, optimal, f"{optimal:.4f}")
    drawing.finish(along, "Along the path", "time", "in-sample risk, flow / ridge", log="x")
    title, x = "At ridge's best time, isotropic prior", "standard deviation of the prior"
    drawing.finish(at_optimum, title, x, "risk on new rows, flow / ridge", log="x")
    return [
        Claim(quantity, Estimate(worst[name]), high=high)
        for name, quantity, high in [
            ("in sample", "Worst flow / ridge, in sample", path),
            ("penalised", "Worst flow / ridge, in sample, with a penalty", path),
            ("no signal", "Worst flow / ridge, in sample, with no signal", path),
            ("prior", "Worst flow / ridge, new rows, isotropic prior", path),
            ("optimum", "The same at ridge's best time", optimal),
            *(
                (
                    str(k),
                    f"Worst GD / ridge, in sample, with or without signal, step {k}",
                    theory.path_constant(k),
                )
                for k in _STEPS
            ),
        ]
    ]


def _ratios(design: theory.Design) -> Iterator[tuple[str, Array]]:
    def in_sample(method: str, times: Array, part: str = "total", penalty: float = 0.0) -> Array:
        own, ridge = (design.in_sample_risk(m, times, penalty=penalty) for m in (method, "ridge"))
        return getattr(own, part) / getattr(ridge, part)

    def under_prior(times: Array, std: float) -> Array:
        flow, ridge = (design.prior_risk(method, times, std) for method in ("gf", "ridge"))
        return flow.total / ridge.total

    yield "in sample", in_sample("gf", _TIMES)
    yield "penalised", in_sample("gf", _TIMES, penalty=float(np.median(design.eigenvalues)))
    yield "no signal", in_sample("gf", _TIMES, "variance")
    yield "prior", np.array([under_prior(_TIMES, std) for std in _PRIOR_STDS[::9]])
    best_times = design.n_samples * (_PRIOR_STDS / design.problem.noise_std) ** 2
    yield "optimum", np.array([*map(under_prior, best_times, _PRIOR_STDS)])
    times = np.array(_STEPS) / design.eigenvalues[-1]
    either = np.maximum(in_sample("gd", times), in_sample("gd", times, "variance"))
    yield from zip(map(str, _STEPS), either)
