"""What the source imports: layers one way, and no library that is not declared."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "src" / "ridgepath"
LAYERS = [
    *("runtime", "data", "filters", "bases", "paths", "stochastic", "selection", "estimators"),
    *("theory", "experiments", "tables", "saving", "plots", "report", "cli"),
]
MODULE_NAME = re.compile(rf"ridgepath\.({'|'.join(LAYERS)})(\.\w*)*")
# These are imported only once the caller has passed a Dask collection.
WITH_DASK = {
    "data/cluster.py": {"dask", "distributed"},
    "data/dask_graphs.py": {"dask"},
    "estimators/checks.py": {"pandas"},
}
SOURCES = {
    file.relative_to(PACKAGE).as_posix(): file.read_text("utf-8") for file in PACKAGE.rglob("*.py")
}


def imported(file, source):
    """Every dotted name that a file imports, at any depth, or spells out for ``import_module``."""
    package = ".".join(["ridgepath", *Path(file).parent.parts])
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Import():
                yield from (alias.name for alias in node.names)
            case ast.ImportFrom():
                module = resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{module}.{alias.name}" for alias in node.names)
            case ast.Attribute(value=ast.Name(id="ridgepath")):
                yield f"ridgepath.{node.attr}"
            case ast.Constant(value=str(text)) if MODULE_NAME.fullmatch(text):
                yield text


def faults(file, source):
    """A public name such as ``ridgepath.load`` is one too, since it hides its layer."""
    layer = Path(file).parts[0].removesuffix(".py")
    if layer not in LAYERS:
        return [f"{layer} is not a listed layer"]
    allowed = {"__version__", *LAYERS[: LAYERS.index(layer) + 1]}
    names = (name for name in imported(file, source) if name.startswith("ridgepath."))
    return [name for name in names if name.split(".")[1] not in allowed]


def test_each_layer_imports_only_from_those_before_it():
    found = {file: faults(file, text) for file, text in SOURCES.items() if file != "__init__.py"}
    assert {Path(file).parts[0].removesuffix(".py") for file in found} == set(LAYERS)
    assert not {file: names for file, names in found.items() if names}


@pytest.mark.parametrize(
    "source",
    [
        "import ridgepath.cli",
        "import os, ridgepath.cli.fit as fit",
        "from ridgepath.cli.fit import fit",
        "from ridgepath import cli",
        "from ridgepath import PathRegressor",
        "from ridgepath import *",
        "from .. import cli",
        "from ..cli import fit",
        "def late():\n    from ridgepath.cli import app",
        "import ridgepath\nridgepath.theory.compare",
        "import_module('ridgepath.cli')",
        "import_module(f'ridgepath.cli.{name}')",
        "import ridgepath.unlisted",
    ],
)
def test_every_form_of_a_wrong_import_is_seen(source):
    assert faults("data/dense.py", source)


def test_right_imports_pass_unless_the_layer_is_unlisted():
    source = "from . import sparse\nfrom ..runtime import memory\nimport numpy"
    assert not faults("data/dense.py", source)
    assert faults("unlisted/dense.py", source)


def test_the_declared_dependencies_are_the_libraries_imported():
    def canonical(requirement):
        return re.match(r"[\w-]+", requirement)[0].lower().replace("_", "-")

    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    owners, used = packages_distributions(), set()
    for file, source in SOURCES.items():
        libraries = {name.split(".")[0] for name in imported(file, source)}
        libraries -= {"ridgepath", *sys.stdlib_module_names, *WITH_DASK.get(file, ())}
        used |= {canonical(owners.get(name, [name])[0]) for name in libraries}
    # Numba pins the one llvmlite that it works with.
    assert used - {"llvmlite"} == set(map(canonical, project["dependencies"]))
