"""The command line. Commands import the library when they run, so that ``--help`` is quick."""

from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from ridgepath import __version__
from ridgepath.cli.compare import compare
from ridgepath.cli.fit import fit
from ridgepath.cli.predict import predict
from ridgepath.cli.reproduce import reproduce


class _LiteralArgumentsGroup(TyperGroup):
    """On Windows, Typer would expand wildcards and variables in arguments such as --missing "*"."""

    def main(self, *arguments: Any, **keywords: Any) -> Any:
        keywords["windows_expand_args"] = False
        return super().main(*arguments, **keywords)


app = typer.Typer(
    cls=_LiteralArgumentsGroup,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # help then needs no Rich, and brackets in an argument stay text
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in (fit, predict, compare, reproduce):
    app.command()(command)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        typer.echo(f"ridgepath {__version__}")
        raise typer.Exit


_VERSION = typer.Option("--version", callback=_print_version, is_eager=True, help="Print it.")


@app.callback()
def main(version: Annotated[bool, _VERSION] = False) -> None:
    """Ridge regression and early stopping, tuned for the price of one fit."""
