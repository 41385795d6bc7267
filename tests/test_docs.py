"""The manual's examples run, its links resolve, and its reference agrees with the code."""

import ast
import doctest
import inspect
import re
from functools import cache
from importlib import import_module
from operator import attrgetter
from pathlib import Path

import matplotlib
import pandas as pd
import pytest
from sklearn.base import is_classifier
from sklearn.datasets import load_iris

import ridgepath

ROOT = Path(__file__).parents[1]
PAGES = {
    page.relative_to(ROOT).as_posix(): page.read_text("utf-8")
    for page in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
}
DOCTESTED = [
    ".".join(file.relative_to(ROOT / "src").with_suffix("").parts)
    for file in sorted((ROOT / "src").rglob("*.py"))
    if ">>> " in file.read_text("utf-8")
]
REFERENCE = PAGES["docs/api.md"]
MODULES = ["ridgepath.plots", "ridgepath.report", "ridgepath.tables", "ridgepath.stochastic"]
MODULES += ["ridgepath.theory", "ridgepath"]


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def prose(text):
    return re.sub(r"^```.*?^```", "", text, flags=re.DOTALL | re.MULTILINE)


def section(heading):
    """The part of the reference under a heading, as far as the next one."""
    return re.search(rf"^#+ {heading}\n(.*?)(?=^#|\Z)", REFERENCE, re.DOTALL | re.MULTILINE)[1]


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs some examples in order, in an empty folder, and returns their variables."""
    monkeypatch.chdir(tmp_path)
    matplotlib.use("Agg")

    def execute(*examples):
        names = {}
        for example in examples:
            exec(example, names)
        return names

    return execute


# The examples of two pages have tests of their own.
@pytest.mark.parametrize(
    "page",
    sorted(
        {p for p in PAGES if blocks(PAGES[p], "python")} - {"docs/examples.md", "docs/theory.md"}
    ),
)
def test_a_page_s_examples_run_in_order(page, run):
    run(*blocks(PAGES[page], "python"))


def test_the_worked_examples_stand_alone_and_show_what_they_say(run, capsys):
    genomics, text, brain, features = map(run, blocks(PAGES["docs/examples.md"], "python"))
    alone, by_family = (
        line.strip("[]").split() for line in capsys.readouterr().out.split("\n")[:2]
    )
    assert all(float(a) > float(b) > 0 for a, b in zip(alone, by_family, strict=True))
    assert genomics["effects"].shape == (3, 500)
    assert text["classifier"].classes_[1] == "praise"
    assert text["pipeline"].score(text["reviews"][800:], text["labels"][800:]) > 0.9
    assert brain["reliable"][:300].mean() > 0.95 and brain["reliable"][300:].mean() < 0.01
    assert brain["encoder"].best_score_[300:].mean() > 0
    assert features["probe"].score(features["X_test"], features["y_test"]) > 0.95


def test_the_laboratory_s_examples_give_the_numbers_in_their_comments(run):
    names = run(*blocks(PAGES["docs/theory.md"].replace("n_draws=50", "n_draws=2"), "python"))
    assert round(names["sgd"].total, 4) == 0.5599
    assert names["split"].critical_index == 13


@pytest.mark.parametrize("module", DOCTESTED)
def test_docstring_examples_give_what_they_show(module):
    failed, attempted = doctest.testmod(import_module(module))
    assert attempted and not failed


@cache
def anchors(file):
    headings = re.findall(r"^#+ (.*)", prose(file.read_text("utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_links_and_anchors_resolve(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(PAGES[page])):
        name, _, anchor = link.partition("#")
        file = (ROOT / page).parent / name if name else ROOT / page
        assert file.exists(), link
        assert not anchor or anchor in anchors(file), link


def test_the_readme_lists_every_page():
    assert not [p for p in PAGES if p.startswith("docs/") and f"]({p})" not in PAGES["README.md"]]


def signatures(text):
    """Each name in the text's blocks of signatures, with its parameters in a normal form."""
    joined = "".join(blocks(text, "text")).replace("\n    ", " ")
    return {name: normal(rest) for name, rest in re.findall(r"^([\w.]+)(\(.*)", joined, re.M)}


def normal(parameters):
    return ast.unparse(ast.parse(f"def f{parameters}: ...").body[0].args)


def real_signature(function):
    parameters = inspect.signature(function).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    return normal(inspect.Signature(bare))


@pytest.mark.parametrize("name", MODULES)
def test_the_reference_has_every_public_name_with_its_real_signature(name):
    module = import_module(name)
    text = REFERENCE.split("\n## ridgepath.")[0] if module is ridgepath else section(name)
    listed = signatures(text)
    assert listed == {each: real_signature(attrgetter(each)(module)) for each in listed}
    owners = {each.split(".")[0] for each in listed}
    assert owners <= set(module.__all__)
    for public in set(module.__all__) - owners:
        value = getattr(module, public)
        assert not inspect.isfunction(value), f"{public} has no signature"
        assert value.__name__ in MODULES if inspect.ismodule(value) else f"`{public}`" in text


def first_column(text, header):
    rows = re.search(rf"^\| {header} \|.*?\n\n", text, re.DOTALL | re.MULTILINE)[0].splitlines()
    return {name for row in rows[2:-1] for name in re.findall(r"`(\w+)`", row.split("|")[1])}


@pytest.mark.parametrize(
    "heading",
    ["PathRegressor and PathClassifier", "RidgeCV and RidgeClassifierCV", "StochasticRegressor"],
)
def test_the_reference_has_every_parameter_method_and_fitted_attribute(heading):
    X, y = load_iris(return_X_y=True)
    text, parameters, methods, attributes = section(heading), set(), set(), set()
    for name in heading.split(" and "):
        model = getattr(ridgepath, name)()
        parameters |= set(model.get_params())
        methods |= {name} | {
            f"{name}.{each}"
            for each, method in inspect.getmembers(model, inspect.ismethod)
            if method.__module__.startswith("ridgepath") and not re.match("_|get_metadata", each)
        }
        if "store_cv_results" in parameters:
            model.set_params(store_cv_results=True)
        model.fit(pd.DataFrame(X, columns=[*"abcd"]), y if is_classifier(model) else X[:, 0] + y)
        attributes |= {each for each in dir(model) if re.fullmatch(r"[a-z]\w*_", each)}
    assert first_column(text, "parameter") == parameters
    assert first_column(text, "attribute") == attributes
    assert set(signatures(text)) == methods
