"""``ridgepath fit``: tune a model, and say what was chosen and why."""

import copy
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from ridgepath.cli import options, terminal
from ridgepath.cli.destinations import check_outputs


@options.add_options(options.ROLE_OPTIONS | options.READ_OPTIONS)
def fit(
    file: options.File = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="MODEL", help="Save the model here.")
    ] = None,
    report: Annotated[
        Path | None, Option(metavar="PAGE.html", help="Write the summary, with plots.")
    ] = None,
    as_json: options.Json = False,
    method: Annotated[
        Literal["auto", "ridge", "gf", "gd", "cg"],
        Option(help="Ridge, gradient flow, gradient descent or conjugate gradients."),
    ] = "auto",
    folds: Annotated[
        int | None, Option(min=2, max=100, help="By default leave-one-out where cheap, else 5.")
    ] = None,
    **shared: Any,
) -> None:
    """Tune a model on a file, and print what was chosen."""
    with terminal.report_errors():
        from ridgepath.cli import loading

        check_outputs([output, report], [file, *loading.list_array_files(shared)])
        problem = loading.load_problem(file, shared)

        from ridgepath.cli.summary import Summary
        from ridgepath.cli.tuning import tune_model

        with terminal.capture_warnings() as warnings:
            result = tune_model(problem, method, folds)
        notes = terminal.format_notes([*problem.diagnostics, *result.diagnostics]) + warnings
        summary = Summary(str(shared["example"] or file), problem, result, notes)
        if output is not None:
            _save_model(result.model, output)
        if report is not None:
            summary.write_report(report)
        written = {"model": output and str(output), "report": report and str(report)}
        if as_json:
            terminal.print_json(summary.to_record() | written)
            return
        summary.print_text()
        if output or report:
            terminal.print_line()
        for kind in filter(written.get, written):
            terminal.print_line(f"Saved the {kind} as {written[kind]}")


def _save_model(model: Any, path: Path) -> None:
    """The held-out predictions and the splits describe training rows, so they are omitted."""
    from ridgepath.saving import save

    model = copy.copy(model)
    model.estimator = copy.copy(model.estimator).set_params(cv=None, store_predictions=False)
    model.estimator.cv_predictions_ = None
    save(model, path)
