"""``ridgepath compare``: the five methods on the same folds."""

from dataclasses import asdict
from typing import Annotated, Any

import typer

from ridgepath.cli import options, terminal

_LEGEND = (
    ("above best", "the difference from the lowest error, with its paired standard error"),
    ("steps", "to the chosen stop, each one pass over the rows; for SGD, epochs"),
    ("passes", "that tuning took: Lanczos steps, 1 for a factorization, or all SGD's epochs"),
    ("seconds", "to tune and fit once; like alpha, steps and passes, the median over folds"),
)


@options.add_options(options.ROLE_OPTIONS | options.READ_OPTIONS)
def compare(
    file: options.File = None,
    as_json: options.Json = False,
    folds: Annotated[int | None, typer.Option(min=2, max=100, help="By default 5.")] = None,
    **shared: Any,
) -> None:
    """Compare ridge, gradient flow, GD, CG and SGD on the same folds."""
    with terminal.report_errors():
        from ridgepath.cli.loading import load_problem

        _run_comparison(load_problem(file, shared), str(shared["example"] or file), folds, as_json)


def _run_comparison(problem: Any, source: str, folds: int | None, as_json: bool) -> None:
    from ridgepath.cli.comparison import compare_methods
    from ridgepath.cli.formatting import (
        METHOD_NAMES,
        create_data_record,
        describe_data,
        format_estimate,
        format_number,
    )

    with terminal.capture_warnings() as warnings:
        results, splits = compare_methods(problem, folds)
    notes = terminal.format_notes(problem.diagnostics) + warnings
    if as_json:
        record = {"validation": splits, "methods": [*map(asdict, results)]}
        terminal.print_json(create_data_record(source, problem, notes) | record)
        return
    terminal.print_line(describe_data(source, problem))
    terminal.print_line(f"{splits}; every method is tuned within each training set")
    terminal.print_line()
    score = "accuracy" if problem.is_classification else "R²"
    terminal.print_table(
        ["method", "held-out MSE", "above best", score, "alpha", "steps", "passes", "seconds"],
        [
            [
                METHOD_NAMES[s.method],
                format_estimate(s.error),
                format_estimate(s.excess) if s.excess.value else "best",
                format((s.accuracy or s.r2).value, ".3f"),
                format_number(s.alpha, 3),
                "-" if s.steps is None else format_number(s.steps),
                format_number(s.passes),
                f"{s.seconds:.3f}",
            ]
            for s in results
        ],
        indent=0,
    )
    terminal.print_line()
    terminal.print_table(None, _LEGEND, indent=0)
    if notes:
        terminal.print_line()
        terminal.print_notes(notes)
