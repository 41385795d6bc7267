"""The verdicts, the error bars and the command that reports them."""

import subprocess
import sys

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from typer.testing import CliRunner

from ridgepath import theory
from ridgepath.cli import app
from ridgepath.experiments import TITLES, estimates, flow, paths, runner
from ridgepath.experiments.claims import Claim, table
from ridgepath.experiments.estimates import Estimate
from ridgepath.experiments.settings import Settings

QUICK = Settings(quick=True)


def reproduce(*arguments):
    return CliRunner().invoke(app, ["reproduce", *map(str, arguments)])


@pytest.mark.parametrize(
    ("value", "error", "verdict"),
    [
        (1.5, 0.2, "agrees"),
        (2.0, 0.0, "agrees"),
        (1.9, 0.1, "inconclusive"),
        (2.1, 0.1, "inconclusive"),
        (np.nan, 0.0, "inconclusive"),
        (2.3, 0.1, "disagrees"),
        (0.99, 0.0, "disagrees"),
    ],
)
def test_a_verdict_follows_from_the_error_bar(value, error, verdict):
    claim = Claim("quantity", Estimate(value, error), 1, 2)
    assert claim.verdict == verdict
    assert verdict in table([claim])


def test_error_bars_are_the_spread_of_repeated_measurements():
    rng, sizes, found = np.random.default_rng(0), [10, 100, 1000], []
    for _ in range(100):
        shared = rng.normal(5, 1, 40)
        above, below = shared + rng.normal(0, 0.3, 40), shared
        risks = (theory.Risk(draws.mean(), 0.0, draws=draws) for draws in (above, below))
        points = estimates.mean(rng.normal(1, 0.3, (40, 3)) / np.sqrt(sizes))
        bootstrap = estimates.bootstrap(np.divide, above, below)
        found.append([estimates.ratio(*risks), bootstrap, estimates.slope(sizes, points)])
    values, errors = np.moveaxis(found, -1, 0)
    assert_allclose(values.mean(axis=0), [1, 1, -0.5], atol=0.005)
    assert_allclose(errors.mean(axis=0), values.std(axis=0), rtol=0.25)


@pytest.mark.parametrize("name", [name for name in TITLES if name != "flow"])
def test_an_experiment_writes_what_it_found(name, tmp_path):
    claims = runner.reproduce(name, QUICK, tmp_path)
    assert (tmp_path / f"{name}.png").read_bytes().startswith(b"\x89PNG")
    assert table(claims) in (tmp_path / f"{name}.md").read_text()
    assert all(np.isfinite(claim.measured).all() for claim in claims)
    disagreeing = [claim.quantity for claim in claims if claim.verdict == "disagrees"]
    if name == "sgd":
        assert ["staircase" in quantity for quantity in disagreeing] == [True]
    elif name == "rates":
        assert all(claim.low <= claim.measured.value <= claim.high for claim in claims[:9])
    elif name == "dominance":
        assert all("predicts zero" in quantity for quantity in disagreeing)
    else:
        assert not disagreeing


def test_a_false_claim_is_reported_as_such(tmp_path, monkeypatch):
    truthful = flow.run(QUICK, Figure())
    assert {claim.verdict for claim in truthful} == {"agrees"}
    monkeypatch.setattr(theory, "optimum_constant", lambda: 1.01)
    result = reproduce("flow", "--quick", "--output", tmp_path / "new" / "folder")
    assert result.exit_code == 0
    assert result.output.count("**disagrees**") == 1
    assert all(claim.cells()[2] in result.output for claim in truthful)  # the seed is the same
    assert (tmp_path / "new" / "folder" / "flow.png").exists()


def test_the_paths_are_similar_on_riboflavin(real_data):
    data = real_data("riboflavin")
    settings = Settings(True, riboflavin=(data["X"].astype(float), data["y"].astype(float)))
    claims = [claim for claim in paths.run(settings, Figure()) if "Riboflavin" in claim.quantity]
    assert claims
    assert all(claim.low <= claim.measured.value <= claim.high for claim in claims)


def test_mistakes_get_one_line_and_no_traceback(tmp_path):
    (tmp_path / "text.npz").write_text("not an archive")
    np.savez(tmp_path / "other.npz", Z=np.eye(20))
    np.savez(tmp_path / "uneven.npz", X=np.eye(20), y=np.arange(3))
    np.savez(tmp_path / "short.npz", X=np.eye(3), y=np.arange(3))
    np.save(tmp_path / "plain.npy", np.eye(20))
    for arguments, message in [
        (["lasso"], "Choose from paths, "),
        (["--riboflavin", tmp_path / "absent.npz"], "There is no file"),
        (["--riboflavin", tmp_path / "text.npz"], "arrays X and y"),
        (["--riboflavin", tmp_path / "other.npz"], "arrays X and y"),
        (["--riboflavin", tmp_path / "plain.npy"], "arrays X and y"),
        (["--riboflavin", tmp_path], "arrays X and y"),
        (["--riboflavin", tmp_path / "uneven.npz"], "must have length 20"),
        (["--riboflavin", tmp_path / "short.npz"], "10 rows or more"),
        (["--output", tmp_path / "text.npz"], "Cannot write to the folder"),
    ]:
        result = reproduce(*arguments)
        assert isinstance(result.exception, SystemExit)
        assert result.exit_code == 1
        assert message in result.stderr
        assert result.output.count("\n") == 1


def test_help_loads_no_numpy():
    script = (
        "import sys; from ridgepath.cli import app; "
        "app(['reproduce', '--help'], standalone_mode=False); assert 'numpy' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
