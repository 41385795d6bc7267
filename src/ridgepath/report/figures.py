"""Choose the page's figures, and draw each as an image with its explanation."""

import base64
import io
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import matplotlib.style
from matplotlib.figure import Figure
from sklearn.base import is_classifier

from ridgepath import plots
from ridgepath.plots import fitted
from ridgepath.plots.text import shortened
from ridgepath.report import wording

MAX_TARGETS = 3  # this many get figures of their own

# Text stays text, so that the reader's fonts supply whatever letters Matplotlib's lacks.
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "ridgepath", "font.size": 10.5}
_INCHES = (5.0, 4.3)  # narrow enough to be read on a phone


@dataclass(frozen=True)
class Evidence:
    model: Any
    X: Any
    sample_weight: Any
    feature_names: Any
    truth: Any
    held_out: Any
    target_names: Any


@dataclass(frozen=True)
class Picture:
    heading: str
    source: str
    explanation: str


Plan = tuple[str, Callable[..., Any], Callable[[Any], str]]
"""A heading, a way to draw on ``ax``, and a way to explain the display that results."""


def gallery(evidence: Evidence) -> tuple[list[Picture], list[str]]:
    """The figures that the model allows, and notes on what is not shown."""
    pictures: list[Picture] = []
    notes: list[str] = []
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"Glyph \d+ .* missing from font")
        warnings.filterwarnings("ignore", "Matplotlib currently does not support .* natively")
        for heading, draw, explain in _plans(evidence, notes):
            figure = Figure(_INCHES, layout="constrained")
            try:
                display = draw(ax=figure.subplots())
            except fitted.NothingToPlot as reason:
                notes.append(str(reason))
            else:
                pictures.append(Picture(heading, _data_url(figure), explain(display)))
    return pictures, list(dict.fromkeys(notes))


def _plans(evidence: Evidence, notes: list[str]) -> Iterator[Plan]:
    model = evidence.model
    if model.cv_curves_:
        draw = partial(plots.ValidationDisplay.from_estimator, model)
        yield "Why this model was chosen", draw, partial(wording.validation, model)

    if evidence.truth is not None and evidence.held_out is not None:
        names = _target_names(evidence, fitted.as_columns(evidence.truth).shape[1])
        notes += _first_few(names, "Predictions", "targets")
        for target, name in enumerate(names[:MAX_TARGETS]):
            heading = _about("How well it predicts", name)
            pair = evidence.truth, evidence.held_out
            options = {"target": target, "name": name}
            if is_classifier(model):
                counts = partial(plots.ConfusionDisplay.from_decisions, *pair, model.classes_)
                yield heading, partial(counts, **options), wording.confusion
            else:
                points = partial(plots.PredictionDisplay.from_predictions, *pair)
                yield heading, partial(points, **options), wording.predictions

    if model.path_ is None:
        notes.append("With so many targets the path was not kept, so its figures are left out.")
        return
    count = len(model.path_.y_means)
    has_classes = is_classifier(model) and not model._fitted_coding.multilabel
    names = [*model.classes_[-count:]] if has_classes else _target_names(evidence, count)
    notes += _first_few(names, "Effects", "classes" if has_classes else "targets")
    given = {"estimator": model, "X": evidence.X, "sample_weight": evidence.sample_weight}
    for target, name in enumerate(names[:MAX_TARGETS]):
        paths = partial(plots.CoefficientPathDisplay.from_estimator, **given)
        yield (
            _about("What points to" if is_classifier(model) else "What goes with", name),
            partial(paths, target=target, feature_names=evidence.feature_names),
            partial(wording.coefficients, model, target == 0),
        )
    heading = "What the model keeps, and what it ignores"
    heading = _about(f"{heading}, for", names[0]) if count > 1 else heading
    yield heading, partial(plots.FilterDisplay.from_estimator, **given), wording.filters


def _target_names(evidence: Evidence, count: int) -> list[Any]:
    if evidence.target_names is None:
        return ["y"] if count == 1 else [f"y{place}" for place in range(count)]
    return list(fitted.check_names(evidence.target_names, count, "target_names"))


def _about(start: str, name: Any) -> str:
    return f"{start} “{shortened(name, 60)}”"


def _first_few(names: list[Any], what: str, kind: str) -> list[str]:
    note = f"{what} are drawn for the first {MAX_TARGETS} of {len(names):,} {kind}."
    return [note] if len(names) > MAX_TARGETS else []


def _data_url(figure: Figure) -> str:
    """As an image, an SVG shares no ids or styles with the page, and can run nothing."""
    svg = io.BytesIO()
    blank = dict.fromkeys(["Creator", "Date", "Format", "Type"])
    figure.savefig(svg, format="svg", dpi=160, metadata=blank)
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
