"""``ridgepath reproduce``: test the theory's claims, and write a figure and a table for each."""

from collections import Counter
from pathlib import Path
from time import perf_counter
from typing import Annotated

import typer

from ridgepath.cli.terminal import report_errors
from ridgepath.experiments import TITLES


def reproduce(
    name: Annotated[
        str | None, typer.Argument(help=f"One of {', '.join(TITLES)}. Leave it out for all.")
    ] = None,
    quick: Annotated[
        bool, typer.Option("--quick", help="Fewer and smaller problems, with wider error bars.")
    ] = False,
    output: Annotated[
        Path, typer.Option(metavar="DIR", help="Where to write NAME.png and NAME.md.")
    ] = Path("reproduced"),
    riboflavin: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="riboflavin.npz, with arrays X and y, for 'paths'."),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="Seeds every random draw.")] = 0,
) -> None:
    """Run the experiments, and compare claimed with measured values."""
    with report_errors():
        if name is not None and name not in TITLES:
            raise ValueError(f"There is no experiment {name!r}. Choose from {', '.join(TITLES)}.")
        _run([*TITLES] if name is None else [name], quick, output, riboflavin, seed)


def _run(names: list[str], quick: bool, output: Path, riboflavin: Path | None, seed: int) -> None:
    from ridgepath.experiments import claims, runner
    from ridgepath.experiments.settings import Settings, load_riboflavin

    settings = Settings(quick, seed, None if riboflavin is None else load_riboflavin(riboflavin))
    runner.prepare(output)
    verdicts: Counter[str] = Counter()
    for name in names:
        typer.echo(f"{name}: {TITLES[name]}\n")
        if name == "paths" and riboflavin is None:
            typer.echo("Simulated data only; --riboflavin FILE adds the real data.\n")
        started = perf_counter()
        found = runner.reproduce(name, settings, output)
        typer.echo(claims.table(found))
        typer.echo(f"\nWrote {output / name}.png and .md in {perf_counter() - started:.0f} s\n")
        verdicts.update(claim.verdict for claim in found)
    typer.echo(
        "Verdicts: " + ", ".join(f"{kind} {count}" for kind, count in verdicts.most_common())
    )
