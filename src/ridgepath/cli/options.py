"""The parameters that several commands share."""

import codecs
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Option

FORMATS = "CSV, TSV, Parquet, xlsx, npy, npz or svmlight, also compressed; - is standard input."


def _parse_separator(value: str | None) -> str | None:
    separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(value or "", value)
    if separator is not None and (len(separator.encode()) != 1 or separator in '"\r\n'):
        raise typer.BadParameter("Give one ASCII character, 'tab' or 'space'.")
    return separator


def _check_encoding(value: str | None) -> str | None:
    try:
        "".encode(codecs.lookup(value or "ascii").name)
    except LookupError, UnicodeError:
        raise typer.BadParameter(f"There is no text encoding {value!r}.") from None
    return value


def _create_flag(flag: str, text: str) -> Any:
    return Annotated[bool, Option(flag, help=text)], False


def _create_option(
    kind: Any, text: str, metavar: str | None = None, *flags: str, **rest: Any
) -> Any:
    return Annotated[kind | None, Option(*flags, metavar=metavar, help=text, **rest)], None


File = Annotated[Path | None, typer.Argument(metavar="FILE", help=FORMATS, readable=False)]
Json = Annotated[bool, Option("--json", help="Print JSON, for scripts.")]

# Each maps the name of a parameter to its annotation and its default.
ROLE_OPTIONS = {
    "target": _create_option(
        list[str], "What to predict. Repeat it for several.", "COLUMN", "--target", "-t"
    ),
    "drop": _create_option(list[str], "Leave it out. Repeat it, or join by commas.", "COLUMN"),
    "category": _create_option(list[str], "Read its values as names.", "COLUMN"),
    "number": _create_option(list[str], "Read it as numbers, and other text as missing.", "COLUMN"),
    "match_case": _create_option(list[str], "Distinguish letter case in its values.", "COLUMN"),
    "weights": _create_option(str, "The rows' weights.", "COLUMN"),
    "groups": _create_option(str, "Hold out rows with the same value together.", "COLUMN"),
    "time": _create_option(str, "Train on earlier rows by it, and test on later ones.", "COLUMN"),
    "time_ordered": _create_flag("--time-ordered", "The same, by the order of the file."),
    "keep_totals": _create_flag("--keep-totals", "Also train on rows that look like totals."),
    "classify": _create_option(
        bool, "By default, a text target holds classes.", None, "--classify/--regress"
    ),
    "standardize": _create_option(bool, "Scale to unit variance. By default in tables only."),
    "example": _create_option(Literal["diabetes"], "In place of FILE, data from scikit-learn."),
}
READ_OPTIONS = {
    "separator": _create_option(str, "Also tab or space.", "CHAR", callback=_parse_separator),
    "encoding": _create_option(str, "Such as cp1251 or cp932.", "NAME", callback=_check_encoding),
    "sheet": _create_option(str, "The workbook's sheet.", "NAME"),
    "decimal": _create_option(Literal[".", ","], "The decimal separator, if 1,234 is ambiguous."),
    "dates": _create_option(Literal["dmy", "mdy", "ymd"], "The order, if 01/02/2020 is ambiguous."),
    "missing": _create_option(list[str], "Another spelling of a missing value.", "TEXT"),
    "not_missing": _create_option(list[str], "A value such as NA or -999 that is data.", "TEXT"),
    "no_header": _create_flag("--no-header", "Call the columns 'column 1', 'column 2' and so on."),
    "skip_rows": _create_option(int, "Ignore the first N lines of the file.", "N", min=0),
    "header_rows": _create_option(int, "The names and N - 1 rows to skip below them.", "N", min=1),
    "row_names": _create_option(bool, "Rows start with a cell that the header lacks, as in R."),
}


def add_options[F: Callable[..., None]](options: dict[str, Any]) -> Callable[[F], F]:
    """Declare ``options`` to Typer, for a command that receives them as ``**shared``."""

    def extend_signature(command: Any) -> Any:
        *own, _ = inspect.signature(command).parameters.values()
        added = [
            inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=kind
            )
            for name, (kind, default) in options.items()
        ]
        command.__signature__ = inspect.Signature([*own, *added])
        return command

    return extend_signature


def format_flag(name: str, value: str | None) -> str:
    """The command-line syntax of an option in a diagnostic."""
    if value == "False":
        return "--regress" if name == "classify" else f"--no-{name.replace('_', '-')}"
    return f"--{name.replace('_', '-')}" + f" {value}" * (value not in (None, "True"))
