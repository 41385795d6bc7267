"""What the page says, in words for a reader who is no statistician."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from ridgepath import plots
from ridgepath.plots import fitted
from ridgepath.plots.display import NAMES
from ridgepath.plots.text import number, shortened

_HOW = {
    "ridge": "which keeps a model from memorising noise by shrinking every effect towards zero",
    "gf": "which learns the strongest patterns first and stops before it memorises noise",
    "gd": "which learns in small steps and stops before it memorises noise",
    "cg": "which learns in a few large steps and stops before it memorises noise",
    "sgd": "which learns from one row at a time and stops before it memorises noise",
}


def verdict(model: Any) -> str:
    """What was chosen, and by what rule."""
    if np.size(model.alpha_) > 1:
        counts = Counter(model.method_.tolist()).most_common()
        what = (
            f"Each of the {len(model.alpha_):,} targets has its own model: "
            f"{_listed([f'{NAMES[method]} for {count:,}' for method, count in counts])}."
        )
    else:
        method, alpha = fitted.choice(model, 0)
        what = f"The model is fitted by {NAMES[method]}, {_HOW[method]}."
        if alpha == 0 and not model.penalty:
            what = "The model is the closest possible fit to the data, with nothing held back."
        elif np.isinf(alpha):
            what = "The model is a constant: no column has any effect."
        what += f" How much is held back is set by alpha, here {number(alpha)}."
    rule = getattr(model, "stop", "cv")
    if rule == "discrepancy":
        why = "Fitting went on until the errors were no larger than the stated noise, if it could."
    elif rule == "cp":
        why = "The choice was made by Mallows' Cp, an estimate of the error on new measurements."
    elif model.cv_curves_:
        why = "The choice was made by testing on held-out rows, which the models had not seen."
    else:
        why = "It was not tested on held-out rows, so its accuracy on new data is unknown."
    return f"{what} {why}"


def validation(model: Any, display: plots.ValidationDisplay) -> str:
    rows = "as estimated" if getattr(model, "stop", "cv") == "cp" else "on rows it had not seen"
    text = (
        f"Each line shows how well a method did, {rows}. On the left a model is too simple to "
        "learn much; further right it follows the data more closely, and may memorise noise."
    )
    if display.chosen is None:
        return f"{text} The lines average over the targets, and the ticks mark their own choices."
    method, _, value = display.chosen
    sign = 1 if display.is_error else -1
    others = {
        name: sign * float(np.nanmin(sign * values))
        for name, (_, values) in display.curves.items()
        if name != method and not np.isnan(values).all()
    }
    kind = "an error" if display.is_error else "a score"
    tied = [name for name, best in others.items() if abs(best - value) <= 1e-4 * abs(value)]
    others = {name: best for name, best in others.items() if name not in tied}
    digits = _digits_apart([value, *others.values()])
    text += f" The dot is the chosen model: {NAMES[method]}, with {kind} of {digits(value)}."
    if tied:
        text += f" {_listed([NAMES[name] for name in tied]).capitalize()} did as well."
    if others:
        rivals = [f"{NAMES[name]} reached {digits(best)}" for name, best in others.items()]
        text += f" At best, {_listed(rivals)}."
    if any(sign * best < sign * value for best in others.values()):  # only "auto" does this
        text += (
            " That lead is too small to tell from chance, so ridge was kept."
            if method == "ridge"
            else " That lead is within chance, and the signal sits in the strongest patterns, "
            "which suits stopping early."
        )
    if getattr(model, "alphas", ()) is None:  # the default range starts at about the mean
        text += f" A model that learns next to nothing gets {digits(display.curves[method][1][0])}."
    return text


def predictions(display: plots.PredictionDisplay) -> str:
    misses = np.abs(display.predictions - display.truth)
    half, most = np.quantile(misses, [0.5, 0.9], method="inverted_cdf")
    return (
        "Each dot is a row, predicted by a model that had not seen it. The nearer the dashed line, "
        f"the better. Of {len(misses):,} such rows, half are within {number(half)} of the true "
        f"value, and nine in ten within {number(most)}."
    )


def confusion(display: plots.ConfusionDisplay) -> str:
    def share(count: int) -> str:
        percent = 100 * count / display.n_rows
        return f"{min(percent, 99.9) if count < display.n_rows else percent:.1f}%"

    text = (
        "Each row of the data was predicted by a model that had not seen it. The diagonal counts "
        f"the right answers: {display.n_right:,} of {display.n_rows:,}, or "
        f"{share(display.n_right)}. Always guessing the commonest answer would get "
        f"{share(display.counts.sum(axis=1).max())}."
    )
    if display.counts.shape[1] > len(display.labels):
        text += f" Only the {len(display.labels)} commonest classes are drawn."
    return text


def coefficients(model: Any, first: bool, display: plots.CoefficientPathDisplay) -> str:
    what = "the score for this answer" if is_classifier(model) else "the prediction"
    step = "a typical amount (one standard deviation)" if display.per_deviation else "one unit"
    text = (
        f"Each line is a column, or one category of a column. It shows how {what} changes when "
        f"that rises by {step} and the others stay put. An effect need not be a cause."
        if first
        else "Read as the figure before."
    )
    if len(display.columns) < model.n_features_in_:
        text += f" The {len(display.columns)} largest of {model.n_features_in_:,} are drawn."
    text += " The dots are the chosen model."
    if not (largest := display.chosen[0]):
        return f"{text} In it, no column has any effect."
    return (
        f"{text} Of these, “{shortened(display.names[0], 60)}” has the largest effect: it "
        f"{'raises' if largest > 0 else 'lowers'} {what} by {number(abs(largest))}."
    )


def filters(display: plots.FilterDisplay) -> str:
    text = (
        "Columns vary together in patterns, some strong and some faint. Faint ones are easily "
        "swamped by noise, so a model may use only a share of each."
    )
    if display.eigenvalues is None:
        text += (
            " The grey ticks (Ritz values) are where the fit probed the range of strengths. They "
            "are not the data's own patterns, which this fit did not need to find."
        )
    else:
        text += f" The grey bars count the {len(display.eigenvalues):,} patterns in this data."
    return text + (" Each method is at its own best alpha." if len(display.filters) > 1 else "")


def _digits_apart(values: list[float]) -> Callable[[float], str]:
    """A format with digits enough to tell the first value from the rest, up to five."""
    for digits in (3, 4, 5):
        shown = [number(value, digits) for value in values]
        if shown[0] not in shown[1:]:
            break
    return lambda value: number(value, digits)


def _listed(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))
