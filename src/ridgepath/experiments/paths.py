"""Ridge, flow, GD and CG have similar risks at equal times, and CG needs far fewer steps."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ridgepath import theory
from ridgepath.estimators.path_function import regularization_path
from ridgepath.experiments import drawing, estimates
from ridgepath.experiments.claims import MATCHES, UP_TO_A_CONSTANT, Claim
from ridgepath.experiments.settings import Settings
from ridgepath.filters import FILTERS
from ridgepath.paths import Path
from ridgepath.runtime.arrays import Array

_PENALTY = 3.0  # of the spiked design
_ARRIVED = 1.01  # times a method's own least loss
_FAR_FEWER = 3.0
_TRAINING_SHARE = 0.7
_STEPS = np.geomspace(1, 3000, 240)  # fractional, since CG's best model often lies between steps


@dataclass(frozen=True)
class _Draw:
    """One data set: how to fit a method's path on it, and the loss along such a path."""

    fit: Callable[[str], Path]
    loss: Callable[[Path, Array], Array]


def run(settings: Settings, figure: Figure) -> list[Claim]:
    rng, count = settings.rng(), settings.size(100, 10)
    axes = drawing.panels(figure, 1 if settings.riboflavin is None else 2, 2)
    times = np.geomspace(2e-4, 5, 90)
    claims = _study("Spiked", "in-sample loss", _spiked(rng, count), times, axes[:2])
    if settings.riboflavin is not None:
        X, y = settings.riboflavin
        times = np.geomspace(0.1, 1e4, 90) / X.var(axis=0).sum()
        claims += _study("Riboflavin", "held-out MSE", _splits(X, y, rng, count), times, axes[2:])
    return claims


def _spiked(rng: np.random.Generator, count: int) -> Iterator[_Draw]:
    def loss(X: Array, path: Path, times: Array) -> Array:
        errors = path.coef(times) - coef
        return ((errors @ X.T) ** 2).mean(axis=1) + _PENALTY * (errors**2).sum(axis=1)

    coef = rng.standard_normal(500) / np.sqrt(500)
    problem = theory.Problem(theory.spiked(500).expanded().eigenvalues, coef, np.sqrt(6))
    for _ in range(count):
        X, y = problem.sample(400, rng)
        fit = partial(regularization_path, X, y, penalty=_PENALTY, fit_intercept=False)
        yield _Draw(fit, partial(loss, X))


def _splits(X: Array, y: Array, rng: np.random.Generator, count: int) -> Iterator[_Draw]:
    def loss(test: Array, path: Path, times: Array) -> Array:
        return ((path.predict(X[test], times) - y[test]) ** 2).mean(axis=1)

    for _ in range(count):
        train, test = np.split(rng.permutation(len(y)), [round(_TRAINING_SHARE * len(y))])
        yield _Draw(partial(regularization_path, X[train], y[train]), partial(loss, test))


def _study(
    name: str, loss: str, draws: Iterator[_Draw], times: Array, axes: list[Axes]
) -> list[Claim]:
    by_time: dict[str, list[Array]] = {method: [] for method in FILTERS}
    by_step: dict[str, list[Array]] = {"gd": [], "cg": []}
    for draw in draws:
        for method in FILTERS:
            path = draw.fit(method)
            by_time[method].append(draw.loss(path, times))
            if method in by_step:
                by_step[method].append(draw.loss(path, path.time_at(_STEPS)))

    for panel, x, losses in ((axes[0], times, by_time), (axes[1], _STEPS, by_step)):
        for method, curves in losses.items():
            dashes = "--" if method == "gd" else "-"
            drawing.band(
                panel, x, estimates.mean(curves), linestyle=dashes, **drawing.style(method)
            )
    drawing.finish(axes[0], f"{name}: on one clock", "time", loss, log="x")
    drawing.finish(axes[1], f"{name}: by steps", "steps", loss, log="x")

    claims, ridge = [], np.array(by_time.pop("ridge"))
    for method, curves in by_time.items():
        best = estimates.bootstrap(lambda a, b: a.min() / b.min(), np.array(curves), ridge)
        quantity = f"{name}: least loss, {drawing.LABELS[method]} / ridge"
        claims.append(Claim(quantity, best, 1 / MATCHES, MATCHES))
    spread = estimates.bootstrap(_spread, ridge, *map(np.array, by_time.values()))
    saving = estimates.bootstrap(_saving, *map(np.array, by_step.values()))
    return [
        *claims,
        Claim(f"{name}: worst / best method, at any time", spread, high=UP_TO_A_CONSTANT),
        Claim(f"{name}: steps to within 1 % of its least loss, GD / CG", saving, low=_FAR_FEWER),
    ]


def _spread(*curves: Array) -> float:
    return float((np.max(curves, axis=0) / np.min(curves, axis=0)).max())


def _saving(*curves: Array) -> float:
    slow, fast = (_STEPS[(curve <= _ARRIVED * curve.min()).argmax()] for curve in curves)
    return float(slow / fast)
