"""``ridgepath predict``: one row of output for each row of a file."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ridgepath.cli import options, startup, terminal
from ridgepath.cli.destinations import (
    check_outputs,
    find_descriptor,
    get_output_format,
    open_output,
)


@options.add_options(options.READ_OPTIONS)
def predict(
    model_file: Annotated[
        Path, Argument(metavar="MODEL", help="From fit --output.", readable=False)
    ],
    file: Annotated[Path, Argument(metavar="FILE", help=options.FORMATS, readable=False)],
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE", help="Its extension selects the format.")
    ] = Path("-"),
    keep: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Copy a column, such as an id.")
    ] = None,
    probabilities: Annotated[
        bool, Option("--probabilities", help="Add a column for each class.")
    ] = False,
    keep_empty_rows: Annotated[
        bool, Option("--keep-empty-rows", help="Count empty rows in a sheet, or that end a file.")
    ] = False,
    allow_empty_columns: Annotated[
        bool, Option("--allow-empty-columns", help="Predict even if a column has no values.")
    ] = False,
    **shared: Any,
) -> None:
    """Write a saved model's predictions for a file, by default as CSV to standard output."""
    with terminal.report_errors():
        output_format = get_output_format(output)
        if find_descriptor(output) is None:
            check_outputs([output], [model_file, file])
        startup.import_modules("ridgepath.cli.tuning", "ridgepath.saving")

        from ridgepath.cli.loading import create_read_options
        from ridgepath.cli.writing import write_predictions
        from ridgepath.saving import load
        from ridgepath.tables import TableModel
        from ridgepath.tables.names import expand_name_lists

        model = load(model_file)
        model = model if isinstance(model, TableModel) else TableModel.from_estimator(model)
        if probabilities and not hasattr(model.estimator, "predict_proba"):
            raise ValueError("--probabilities needs a classifier that has them.")
        shared |= {"keep_empty_rows": keep_empty_rows, "allow_empty_columns": allow_empty_columns}
        data = model.encode(file, create_read_options(shared), expand_name_lists(keep or ()))
        kept = [*map(data.frame.load_column, data.frame.resolve_names(keep or ()))]
        terminal.print_notes(terminal.format_notes(data.diagnostics), to_stderr=True)
        with open_output(output) as stream:
            notes = write_predictions(stream, output_format, model, data.X, kept, probabilities)
        terminal.print_notes(notes, to_stderr=True)
