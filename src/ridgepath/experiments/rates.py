"""How fast the best-tuned risk falls with n under power laws, as fitted slopes.

Ridge is measured by its deterministic equivalent, SGD by its exact recursion and GD over random
designs. SGD's rate holds up to logarithms, so its slope is against the stair length ``n / ln n``.
"""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ridgepath import theory
from ridgepath.experiments import drawing, estimates
from ridgepath.experiments.claims import Claim
from ridgepath.experiments.estimates import Estimate
from ridgepath.experiments.settings import Settings
from ridgepath.runtime.arrays import Array
from ridgepath.stochastic.schedules import stair_length
from ridgepath.theory.extremes import log_grid, minimum

_TOLERANCE = 0.07
_A = 2
_REGIMES = {1.5: "rough", 3: "in between", 8: "smooth"}
_FEATURES = 10**12  # a short tail would bend the slopes of rough signals


def run(settings: Settings, figure: Figure) -> list[Claim]:
    rng, axes = settings.rng(), drawing.panels(figure, 2, 3)
    exact = settings.size([1000, 3000, 10_000, 30_000, 100_000], [1000, 3000, 10_000])
    claims = []
    for (b, regime), panel in zip(_REGIMES.items(), axes):
        curves = {method: (exact, _exact(method, _A, b, exact)) for method in ("ridge", "sgd")}
        for method, (ns, risks) in (curves | {"gd": _descent(b, settings, rng)}).items():
            rate, found = getattr(theory.power_law_rates(_A, b), method), _rate(method, ns, risks)
            label = f"{drawing.LABELS[method]}: {found.value:.2f} (theory {rate:.2f})"
            drawing.points(panel, ns, risks, **drawing.style(method) | {"label": label})
            quantity = f"Exponent of {drawing.LABELS[method]}, a = {_A}, b = {b}"
            claims.append(Claim(quantity, found, rate - _TOLERANCE, rate + _TOLERANCE))
        drawing.finish(panel, f"a = {_A}, b = {b}: {regime}", "rows n", "best risk", log="xy")
        low, high = panel.get_ylim()
        panel.set_ylim(low * (low / high) ** 0.25, high)  # room for the legend
    return claims + _phase_diagram(settings, axes[3:])


def _exact(method: str, a: float, b: float, sizes: Sequence[int]) -> Estimate:
    problem = theory.power_law(a, b, _FEATURES, n_exact=30, tail_groups=80)
    if method == "sgd":
        return Estimate(np.array([theory.tune_sgd(problem, n).risk.total for n in sizes]))

    def least(n: int) -> float:
        penalties = log_grid(1e-14, 10, 1)
        return minimum(lambda lam: theory.ridge_equivalent(problem, n, lam).total, penalties, 3)[1]

    return Estimate(np.array([least(n) for n in sizes]))


def _descent(b: float, settings: Settings, rng: np.random.Generator) -> tuple[list[int], Estimate]:
    """A rough signal needs its long tail. A smoother one needs few features, so can afford rows."""
    if b < _A:
        sizes = settings.size([100, 200, 400, 800], [50, 100, 200, 400])
        problems = [theory.power_law(_A, b, _FEATURES, n_exact=2 * n, tail_groups=1) for n in sizes]
    else:
        sizes = settings.size([300, 1000, 3000, 10_000, 30_000], [300, 3000, 30_000])
        problems = [theory.power_law(_A, b, 150)] * len(sizes)
    results = [
        theory.compare(problem, n, "gd", n_draws=settings.size(20, 5), seed=rng)["gd"]
        for problem, n in zip(problems, sizes)
    ]
    return sizes, estimates.stack(estimates.of(tuned.risk) for tuned in results)


def _rate(method: str, sizes: Sequence[int], risks: Estimate) -> Estimate:
    found = estimates.slope([*map(stair_length, sizes)] if method == "sgd" else sizes, risks)
    return Estimate(-found.value, found.error)


def _phase_diagram(settings: Settings, axes: list[Axes]) -> list[Claim]:
    a = np.linspace(1.25, 3.25, settings.size(9, 3))
    b = np.geomspace(1.3, 11, settings.size(10, 4))
    sizes = [1000, 30_000]
    rates = [[theory.power_law_rates(x, y) for x in a] for y in b]
    minimax, claims = (1 - 1 / b)[:, None], []
    for method, panel in zip(("ridge", "sgd"), axes[1:]):
        claimed = np.array([[getattr(cell, method) for cell in row] for row in rates])
        found = np.array(
            [[_rate(method, sizes, _exact(method, x, y, sizes)).value for x in a] for y in b]
        )
        mesh = panel.pcolormesh(a, b, minimax - found, cmap="Oranges", vmin=0, vmax=0.2)
        title = f"Measured: {drawing.LABELS[method]} falls behind"
        _draw_boundaries(panel, title, a, b)
        quantity = f"Largest miss in the exponent of {drawing.LABELS[method]}, {found.size} (a, b)"
        claims.append(Claim(quantity, Estimate(np.abs(found - claimed).max()), high=_TOLERANCE))
    axes[2].figure.colorbar(mesh, ax=axes[2], label="minimax exponent - measured", extend="both")
    _draw_boundaries(axes[0], "Theory: GD is minimax everywhere", a, b)
    for x, y, text in [
        (1.9, 8, "ridge is slower"),
        (2.2, 3.3, "all three tie"),
        (2.6, 1.6, "SGD is slower"),
    ]:
        axes[0].text(x, y, text, horizontalalignment="center")
    return claims


def _draw_boundaries(axes: Axes, title: str, a: Array, b: Array) -> None:
    fine = np.linspace(a[0], a[-1], 50)
    axes.plot(fine, 1 + 2 * fine, "k--", fine, fine, "k--", linewidth=1)
    axes.set(xlim=(a[0], a[-1]), ylim=(b[0], b[-1]))
    drawing.finish(axes, title, "a: decay of the spectrum", "b: smoothness", log="y", legend=False)
