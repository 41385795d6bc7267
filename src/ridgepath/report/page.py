"""Assemble the page."""

import os
from collections.abc import Iterable, Sequence
from typing import Any

import jinja2

from ridgepath import __version__
from ridgepath.plots import fitted
from ridgepath.plots.text import shortened
from ridgepath.report import wording
from ridgepath.report.figures import Evidence, gallery
from ridgepath.runtime.files import replacing

MAX_ROWS = 1000  # of one table
MAX_TEXT = 2000  # characters in one cell or fact


def write_report(
    path: str | os.PathLike[str],
    *,
    title: str,
    facts: Iterable[tuple[str, str]],
    tables: Iterable[tuple[str, Sequence[str], Sequence[Sequence[str]]]],
    model: Any,
    X: Any,
    feature_names: Any,
    truth: Any,
    held_out: Any,
    target_names: Any,
    sample_weight: Any = None,
    notes: Iterable[str] = (),
) -> None:
    """Write a page that needs no network and no scripts. A failure leaves ``path`` as it was.

    Parameters
    ----------
    title : str
    facts : list of (label, text)
    tables : list of (caption, header, rows of text)
    model : fitted PathRegressor, PathClassifier or StochasticRegressor
    X : matrix or None
        The training rows, or a sample of them.
    feature_names, target_names : list of str, or None
        One for each column of ``X``, and of ``y``.
    truth, held_out : array-like or None
        ``y`` and ``cv_predictions_``, or the same rows of both.
    sample_weight : array-like or None
        The weights of the rows of ``X``.
    notes : list of str
        Warnings about the data or the model, shown above the figures.
    """
    fitted.check_path_model(model)
    evidence = Evidence(model, X, sample_weight, feature_names, truth, held_out, target_names)
    figures, figure_notes = gallery(evidence)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("ridgepath.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["text"] = lambda value: shortened(value, MAX_TEXT)
    page = environment.get_template("page.html").render(
        title=title,
        verdict=wording.verdict(model),
        facts=list(facts),
        figures=figures,
        figure_notes=figure_notes,
        notes=list(notes)[:MAX_ROWS],
        tables=[_table(*table) for table in tables],
        version=__version__,
    )
    with replacing(path) as file:
        file.write(page.encode())


def _table(caption: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> dict[str, Any]:
    shown = rows[:MAX_ROWS]
    numeric = {
        place
        for place, cells in enumerate(zip(*shown))
        if all(set(str(cell)) <= set("0123456789.,+-\N{MINUS SIGN}±e% ") for cell in cells)
    }
    return {
        "caption": caption,
        "header": header,
        "rows": shown,
        "numeric": numeric,
        "left_out": len(rows) - len(shown),
    }
