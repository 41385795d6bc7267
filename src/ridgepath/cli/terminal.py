"""Everything that reaches the terminal, with the user's text kept as text."""

import json
import re
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import typer

from ridgepath.cli.options import format_flag

_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_MAX_NOTES = 100


def escape_controls(text: str) -> str:
    """Spell out control characters, and whatever the terminal's encoding lacks."""
    text = _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)
    encoding = sys.stdout.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def print_line(text: str = "", to_stderr: bool = False) -> None:
    typer.echo(escape_controls(text), err=to_stderr)


def format_notes(diagnostics: Iterable[Any]) -> list[str]:
    """Counts of missing values that the training data also had come last."""
    ordered = sorted(diagnostics, key=lambda diagnostic: diagnostic.code == "missing_values")
    return [*dict.fromkeys(diagnostic.format(format_flag) for diagnostic in ordered)]


def print_notes(notes: list[str], to_stderr: bool = False) -> None:
    for note in notes[:_MAX_NOTES]:
        print_line(f"Note: {note}", to_stderr)
    if notes[_MAX_NOTES:]:
        print_line(f"There are {len(notes) - _MAX_NOTES:,} more notes.", to_stderr)


def print_table(
    header: Sequence[str] | None, rows: Iterable[Sequence[str]], indent: int = 2
) -> None:
    from rich.console import Console
    from rich.padding import Padding
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False, show_header=header is not None)
    cells = [[Text(escape_controls(cell)) for cell in row] for row in rows]
    for title in header or [""] * len(cells[0]):
        table.add_column(Text(escape_controls(title)), overflow="fold")
    for row in cells:
        table.add_row(*row)
    console = Console(width=None if sys.stdout.isatty() else 10_000)
    with console.capture() as captured:
        console.print(Padding(table, (0, 0, 0, indent), expand=False))
    typer.echo("\n".join(line.rstrip() for line in captured.get().splitlines()))


def print_json(value: Any) -> None:
    """JSON has no NaN or infinity, so those become null."""
    typer.echo(json.dumps(json.loads(json.dumps(value), parse_constant=lambda _: None), indent=2))


@contextmanager
def report_errors() -> Iterator[None]:
    """End with one message instead of a traceback."""
    try:
        yield
    except BrokenPipeError:
        raise  # Typer ends quietly, as a pipeline expects
    except KeyboardInterrupt:
        print_line("Interrupted.", to_stderr=True)
        raise typer.Exit(130) from None
    except (MemoryError, OSError, ValueError) as error:
        message = str(error) or "There is not enough memory."
        if diagnostic := getattr(error, "diagnostic", None):
            message = diagnostic.format(format_flag)
        if isinstance(error, OSError) and error.strerror:
            message = f"{error.filename}: " * bool(error.filename) + f"{error.strerror}."
        print_line(f"Error: {' '.join(message.splitlines())}", to_stderr=True)
        raise typer.Exit(1) from None


@contextmanager
def capture_warnings() -> Iterator[list[str]]:
    """The list holds the messages once the block has ended."""
    messages: list[str] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        yield messages
    # Each fold may give the same warning, with other numbers.
    by_origin = {(warning.filename, warning.lineno): str(warning.message) for warning in caught}
    messages += dict.fromkeys(by_origin.values())
