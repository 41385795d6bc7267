"""Every method's validation curve, on the one clock."""

from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from sklearn.base import is_classifier

from ridgepath.plots import fitted
from ridgepath.plots.display import (
    Clock,
    Display,
    legend,
    method_style,
)
from ridgepath.plots.text import LITERAL, number, shortened
from ridgepath.plots.ticks import plain_log_ticks, plain_ticks
from ridgepath.runtime.arrays import Array
from ridgepath.selection.scoring import MSE

_FLAT = 2e-3  # the ends of a curve are left out of view while they move less than this share


class ValidationDisplay(Display):
    """The held-out error or score of each method against alpha, with the chosen point.

    Attributes
    ----------
    curves : dict of str to (alphas, values)
        Alphas descend, so time goes on. The values are as drawn.
    chosen : (method, alpha, value), or None where each target has its own
    chosen_alphas : ndarray
        The distinct alphas that were chosen.
    score_name : str
    is_error : bool
        Whether lower values are better.
    lines_ : dict of str to Line2D
    chosen_ : Line2D
    ax_, figure_
    """

    def __init__(
        self,
        *,
        curves: dict[str, tuple[Array, Array]],
        chosen: tuple[str, float, float] | None,
        chosen_alphas: Array,
        score_name: str,
        is_error: bool,
    ) -> None:
        self.curves, self.chosen, self.chosen_alphas = curves, chosen, chosen_alphas
        self.score_name, self.is_error = score_name, is_error

    @classmethod
    def from_estimator(
        cls, estimator: Any, *, target: int | None = None, ax: Axes | None = None
    ) -> Self:
        """Plot ``cv_curves_``. Minus the mean squared error is drawn as its positive root.

        With ``alpha_per_target``, ``target`` is the index of the one to show. None shows the mean
        score, and marks every target's alpha.
        """
        fitted.check_path_model(estimator)
        if not estimator.cv_curves_:
            raise fitted.NothingToPlot(
                "This model has no validation curves: it was not chosen by comparing scores."
            )
        alphas = np.atleast_1d(estimator.alpha_)
        if target is not None:
            if np.ndim(estimator.alpha_) == 0 and target != 0:
                raise ValueError(
                    "All targets share one curve here. Leave target out, or fit with "
                    "alpha_per_target=True."
                )
            alphas = alphas[[fitted.check_target(target, len(alphas))]]
        name, is_error, is_squared = _measure(estimator)

        def drawn(scores: Any) -> Array:
            values = 0.0 - scores if is_error else scores
            return np.sqrt(np.maximum(values, 0)) if is_squared else values

        curves = {}
        for method, curve in estimator.cv_curves_.items():
            order = np.argsort(-curve.alphas, kind="stable")
            curves[method] = curve.alphas[order], drawn(fitted.scores_of(curve, target))[order]
        chosen = None
        if len(alphas) == 1:
            best = np.atleast_1d(estimator.best_score_)[target or 0]
            chosen = (*fitted.choice(estimator, target or 0), float(drawn(best)))
        return cls(
            curves=curves,
            chosen=chosen,
            chosen_alphas=np.unique(alphas),
            score_name=name,
            is_error=is_error,
        ).plot(ax)

    def _draw(self, ax: Axes) -> None:
        low, high = self._range()
        clock = Clock(np.concatenate([self.chosen_alphas, *self._moving(high - low)]))
        self.lines_ = {}
        for method, (alphas, values) in self.curves.items():
            marker = "o" if len(alphas) < 12 else None
            (self.lines_[method],) = ax.plot(
                clock(alphas), values, marker=marker, markersize=4, **method_style(method)
            )
        if self.chosen is None:
            (self.chosen_,) = ax.plot(
                clock(self.chosen_alphas),
                np.full(len(self.chosen_alphas), 0.03),
                "k|",
                markersize=10,
                transform=ax.get_xaxis_transform(),
                label="the targets' own alphas",
            )
        else:
            method, alpha, value = self.chosen
            ax.axvline(float(clock(alpha)), color="grey", linestyle=":", linewidth=1)
            (self.chosen_,) = ax.plot(
                clock([alpha]),
                [value],
                "o",
                markersize=10,
                markerfacecolor=method_style(method)["color"],
                markeredgecolor="black",
                markeredgewidth=1.5,
                zorder=3,
                label=f"chosen: alpha {number(alpha)}",
            )
        clock.label(ax)
        if self.is_error and low > 0 and high > 10 * low:
            margin = (high / low) ** 0.1
            ax.set(yscale="log", ylim=(low / margin, high * margin))
            plain_log_ticks(ax.yaxis)
        else:
            margin = 0.1 * (high - low if high - low > 1e-9 * abs(high) else abs(high) or 1.0)
            ax.set_ylim(low - margin, high + margin)
            plain_ticks(ax.yaxis)
        better = "lower" if self.is_error else "higher"
        ax.set_ylabel(f"{self.score_name}\n({better} is better)", **LITERAL)
        legend(ax, [*self.lines_.values(), self.chosen_])

    def _range(self) -> tuple[float, float]:
        """From the best value to about the simplest model's. Overfitting can go far past that."""
        sign = 1 if self.is_error else -1
        losses = [sign * values[np.isfinite(values)] for _, values in self.curves.values()]
        losses = [loss for loss in losses if len(loss)] or [np.zeros(1)]
        best, worst = min(map(np.min, losses)), max(map(np.max, losses))
        start = max(max(loss[0], loss.min()) for loss in losses)
        worst = min(worst, max(start, best + 0.25 * abs(best)))
        return (best, worst) if self.is_error else (-worst, -best)

    def _moving(self, span: float) -> list[Array]:
        """Each curve's alphas, less the flat ends of a long one, to a decade past the choice."""
        kept = []
        for alphas, values in self.curves.values():
            if len(alphas) > 30 and alphas[-1] > 0 and np.isfinite(values).all():
                first = np.argmax(np.abs(values - values[0]) > _FLAT * span)
                last = len(values) - np.argmax(np.abs(values - values[-1])[::-1] > _FLAT * span)
                end = min(alphas[last - 1] / 3, self.chosen_alphas[0] / 10)
                alphas = np.maximum(alphas[max(first - 2, 0) :], end)
            kept.append(alphas)
        return kept


def _measure(estimator: Any) -> tuple[str, bool, bool]:
    """The name of what is drawn, whether it is minus the score, and whether the root of that."""
    scoring = getattr(estimator, "scoring", None)
    if getattr(estimator, "stop", "cv") == "cp":
        return "root of Mallows' Cp", True, True
    if scoring is None and is_classifier(estimator):
        return "held-out error, classes as ±1", True, True
    if scoring is None or scoring == MSE:
        return "held-out RMS error", True, True
    if not isinstance(scoring, str):
        return f"held-out {shortened(getattr(scoring, '__name__', 'score'), 24)}", False, False
    name = "R²" if scoring == "r2" else scoring.removeprefix("neg_").replace("_", " ")
    return f"held-out {name}", scoring.startswith("neg_"), False
