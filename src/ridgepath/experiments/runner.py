"""Run an experiment, and write its figure and its table."""

from importlib import import_module
from pathlib import Path
from tempfile import TemporaryFile

from matplotlib.figure import Figure

from ridgepath.experiments import TITLES
from ridgepath.experiments.claims import STANDARD_ERRORS, Claim, table
from ridgepath.experiments.settings import Settings
from ridgepath.runtime.files import replacing


def prepare(folder: Path) -> None:
    """Fail now, rather than after the work, if nothing can be written."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=folder).close()
    except OSError as error:
        raise OSError(f"Cannot write to the folder {folder}: {error.strerror}.") from None


def reproduce(name: str, settings: Settings, folder: Path) -> list[Claim]:
    """Write ``name.png`` and ``name.md`` into ``folder``."""
    figure = Figure(layout="constrained")
    claims = import_module(f"ridgepath.experiments.{name.replace('-', '_')}").run(settings, figure)
    page = (
        f"# {TITLES[name]}\n\n![{TITLES[name]}]({name}.png)\n\n{table(claims)}\n\n"
        f"Seed {settings.seed}, {settings.size('full', 'quick')} size. The table gives one "
        f"standard error. Error bars and verdicts use {STANDARD_ERRORS}.\n"
    )
    with replacing(folder / f"{name}.png") as file:
        figure.savefig(file, format="png", dpi=80, pil_kwargs={"optimize": True})
    with replacing(folder / f"{name}.md") as file:
        file.write(page.encode())
    return claims
