"""The report's page: what it says, that users' text stays text, and how a browser shows it."""

import base64
import html
import json
import os
import re
import shutil
import subprocess
import sys
import xml.etree.ElementTree as ET
from html.parser import HTMLParser

import matplotlib
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from references import problem, word_counts
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.metrics import make_scorer, max_error
from sklearn.model_selection import KFold, cross_val_predict

from ridgepath import PathClassifier, PathRegressor, StochasticRegressor
from ridgepath.report import write_report

pytestmark = pytest.mark.filterwarnings("error")

AWKWARD = ["<script>f()</script>", r"$x^$ \frac", "_first", "价格 🏠", "{{ 7*7 }} \"'&amp;"]
CHROMIUM = shutil.which("chromium")
X, Y = problem(60, 5, targets=5)
y = Y[:, 0]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts, self.figures, self.links = set(), [], [], []
        self.feed(path.read_text("utf-8"))
        self.text = " ".join(self.texts)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]
        if tag == "img":
            svg = ET.fromstring(base64.b64decode(dict(attributes)["src"].split(",")[1]))
            self.figures.append([node.text for node in svg.iterfind(".//{*}text")])

    def handle_data(self, data):
        self.texts.append(data)


def report(path, model, X, y, **changes):
    arguments = {
        "title": "Title",
        "facts": [("Rows", "60")],
        "tables": [("Effects", ["column", "effect"], [["a", "1.5"]])],
        "feature_names": None,
        "truth": y,
        "held_out": getattr(model, "cv_predictions_", None),
        "target_names": None,
    }
    write_report(path, model=model, X=X, **arguments | changes)
    return Page(path)


def regressor(*arguments, **options):
    return PathRegressor(*arguments, store_predictions=True, **options)


def classifier(*arguments, **options):
    return PathClassifier(*arguments, store_predictions=True, **options)


def awkward_report(path, names):
    labels = np.array(names, object)[(X - X.mean(axis=0)).argmax(axis=1)]
    return report(
        path,
        classifier().fit(X, labels),
        X,
        labels,
        title=names[0],
        facts=[(name, name) for name in names],
        tables=[(names[0], names, [names])],
        feature_names=names,
        target_names=names[1:2],
    )


@pytest.fixture
def path(tmp_path):
    return tmp_path / "report.html"


def test_the_sentences_quote_the_right_numbers(path):
    model = regressor("ridge", alphas=[0.5, 2, 500], cv=KFold(3)).fit(X, y)
    page = report(path, model, X, y, feature_names=list("abcde"))
    reference = Ridge(model.alpha_)
    misses = np.sort(np.abs(cross_val_predict(reference, X, y, cv=KFold(3)) - y))
    effects = reference.fit(X, y).coef_ * X.std(axis=0)
    top = np.abs(effects).argmax()
    for sentence in [
        "fitted by ridge",
        f"alpha, here {model.alpha_:g}.",
        f"an error of {np.sqrt(np.mean(misses**2)):.3g}.",
        f"half are within {misses[29]:.3g} of the true value",
        f"nine in ten within {misses[53]:.3g}.",
        f"“{'abcde'[top]}” has the largest effect: it {'raises' if effects[top] > 0 else 'lowers'} "
        f"the prediction by {abs(effects[top]):.3g}.",
        "count the 5 patterns",
    ]:
        assert sentence in page.text
    assert len(page.figures) == 4
    assert all(link.startswith("data:") for link in page.links)


def test_a_classifier_s_page_gives_its_accuracy_and_the_class_that_effects_favour(path):
    labels = np.where(y > np.quantile(y, 0.25), "yes", "no")
    model = classifier("ridge", cv=KFold(3)).fit(X, labels)
    found = cross_val_predict(RidgeClassifier(model.alpha_), X, labels, cv=KFold(3))
    right = (found == labels).sum()
    text = report(path, model, X, labels).text
    assert f"{right} of 60, or {right / 60:.1%}. Always guessing" in text and "get 75.0%" in text
    assert "What points to “yes”" in text


def test_a_choice_that_did_not_score_best_is_explained(path):
    seen = {}
    for seed in range(100):
        rng = np.random.default_rng(seed)
        rows = rng.standard_normal((60, 30)) * np.arange(1, 31) ** -0.75
        targets = rows[:, : 1 if seed % 2 else 30].sum(axis=1) + rng.standard_normal(60)
        model = PathRegressor().fit(rows, targets)
        if max(c.scores.max() for c in model.cv_curves_.values()) > 0.999 * model.best_score_:
            seen[model.method_] = model
    assert "so ridge was kept" in report(path, seen["ridge"], None, None).text
    assert "suits stopping early" in report(path, seen["gf"], None, None).text


@pytest.mark.parametrize(
    ("model", "rows", "targets", "figures", "words"),
    [
        (regressor(alpha_per_target=True), X, Y, 8, "first 3 of 5 targets"),
        (regressor(alphas=0), X, y, 2, "closest possible fit"),
        (regressor("cg", cv=3, engine="krylov"), X, y, 4, "conjugate gradients"),
        (regressor(scoring=make_scorer(max_error, greater_is_better=False)), X, y, 4, "a score"),
        (PathRegressor(stop="cp"), X, y, 3, "Mallows"),
        (PathRegressor(stop="discrepancy", noise_std=99), X, y, 2, "is a constant"),
        (PathRegressor(stop="discrepancy", noise_std=99, engine="krylov"), X, y, 1, "it starts"),
        (regressor(), X, np.full(60, 2.0), 4, "no column has any effect"),
        (regressor(), np.ones((60, 2)), y, 3, "does not vary"),
        (classifier(), X, np.arange(60) % 12, 6, "10 commonest classes"),
        (classifier(), X, (Y[:, :2] > 3).astype(int), 6, "What points to “y1”"),
        (StochasticRegressor(), *problem(500, 3), 2, "not a filter"),
    ],
)
def test_each_kind_of_model_gets_the_figures_it_can_have(
    path, model, rows, targets, figures, words
):
    page = report(path, model.fit(rows, targets), rows, targets)
    assert len(page.figures) == figures and words in page.text
    assert not re.search(r"\b(nan|inf|None)\b", page.text)


def test_a_model_without_a_path_still_gets_a_page(path):
    model = regressor().fit(X, y)
    model.path_ = None
    page = report(path, model, X, y)
    assert len(page.figures) == 2 and "path was not kept" in page.text


def test_the_page_stays_small_for_large_input(path):
    rows, targets = word_counts(3000, 100_000, 10)
    names = [f"word {j}" for j in range(100_000)]
    truth = np.random.default_rng(0).standard_normal(2_000_000)
    page = report(
        path,
        PathRegressor(cv=3, engine="krylov").fit(rows, targets),
        rows,
        truth,
        held_out=truth / 2,
        feature_names=names,
        tables=[("Columns", ["name"], [[name] for name in names])],
    )
    assert path.stat().st_size < 500_000
    assert "99,000 more rows" in page.text and "Of 2,000,000 such rows" in page.text
    assert "not the data's own patterns" in page.text


def test_users_text_stays_text(path):
    page = awkward_report(path, AWKWARD)
    assert "script" not in page.tags
    for name in AWKWARD:
        assert page.texts.count(name) >= 4 and name in page.figures[2]
    assert set(AWKWARD[1:4]) < set(page.figures[1])


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.text(st.characters(codec=None) | st.sampled_from("<>&$\\_\0\ud800\uffff"), min_size=1))
def test_any_name_leaves_the_page_and_its_figures_well_formed(tmp_path_factory, name):
    path = tmp_path_factory.mktemp("names") / "report.html"
    model = PathRegressor(alphas=1).fit(X, y)
    page = report(path, model, X, None, title=name, feature_names=[name] * 5, target_names=[name])
    assert len(page.figures) == 2 and not re.search("[\0-\t\v-\x1f]", page.text)
    assert name in page.texts or not name.isprintable()


def test_a_failure_leaves_the_old_page(path):
    path.write_text("old")
    with pytest.raises(ValueError, match="target_names has 2 names"):
        report(path, regressor().fit(X, y), X, y, target_names=["a", "b"])
    assert path.read_text() == "old" and os.listdir(path.parent) == [path.name]


def test_the_page_ignores_matplotlib_s_settings_and_leaves_them_alone(path):
    model = regressor().fit(X, y)
    report(path, model, X, y)
    first = path.read_bytes()
    with matplotlib.rc_context({"text.usetex": True, "font.size": 30, "svg.image_inline": False}):
        report(path, model, X, y)
        assert matplotlib.rcParams["font.size"] == 30
    assert path.read_bytes() == first


def test_no_backend_is_started(path):
    program = """if True:
        import sys, numpy as np, ridgepath, ridgepath.report
        X = np.random.default_rng(0).standard_normal((400, 3))
        model = ridgepath.PathRegressor(store_predictions=True).fit(X, X[:, 0])
        ridgepath.report.write_report(
            sys.argv[1], title="", facts=[], tables=[], model=model, X=X, feature_names=None,
            truth=X[:, 0], held_out=model.cv_predictions_, target_names=None)
        assert "matplotlib.pyplot" not in sys.modules
    """
    environment = os.environ | {"MPLBACKEND": "QtAgg"}
    subprocess.run([sys.executable, "-c", program, path], check=True, env=environment)
    assert len(Page(path).figures) == 4


# The page runs no scripts, so it is measured from outside, in a frame of each width.
HARNESS = """<body><pre id=found></pre>
<iframe width=340 src=report.html></iframe><iframe width=1280 src=report.html></iframe>
<script>onload = () => found.textContent = JSON.stringify(Array.from(frames, frame => ({
  title: frame.document.title,
  scripts: frame.document.scripts.length,
  overflow: frame.document.documentElement.scrollWidth - frame.innerWidth,
  images: Array.from(frame.document.images, i => [i.naturalWidth, i.width, i.x]),
})))</script>"""
FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
--disable-component-update --disable-sync --allow-file-access-from-files --dump-dom"""


@pytest.mark.skipif(CHROMIUM is None, reason="chromium is not on PATH")
def test_a_browser_shows_every_figure_without_sideways_scrolling(path):
    names = [*AWKWARD[:4], "W" * 300]
    awkward_report(path, names)
    harness = path.with_name("harness.html")
    harness.write_text(HARNESS)
    flags = FLAGS.split() + ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [CHROMIUM, *flags, f"--user-data-dir={path.parent / 'profile'}", harness.as_uri()]
    dom = subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()
    phone, desktop = json.loads(html.unescape(re.search(">(.*?)</pre>", dom.split("<pre")[1])[1]))
    for view, columns in ((phone, 1), (desktop, 2)):
        assert view["title"] == names[0] and view["scripts"] == 0 and view["overflow"] <= 0
        assert len(view["images"]) == 6
        assert all(loaded > 0 and width > 280 for loaded, width, _ in view["images"])
        assert len({left for *_, left in view["images"]}) == columns
