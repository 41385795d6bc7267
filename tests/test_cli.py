"""The command line."""

import subprocess
import sys
from importlib.metadata import entry_points

from sklearn.datasets import load_diabetes
from typer.testing import CliRunner

from ridgepath import PathRegressor


def run(*arguments):
    (script,) = entry_points(group="console_scripts", name="ridgepath")
    return CliRunner().invoke(script.load(), arguments)


def test_the_example_reports_the_model_that_the_library_fits():
    model = PathRegressor(standardize=True).fit(*load_diabetes(return_X_y=True, scaled=False))
    result = run("fit", "--example", "diabetes")
    assert result.exit_code == 0
    assert "442 rows, 10 features" in result.output
    assert f"alpha {model.alpha_:.4g}" in result.output
    assert f"RMSE {(-model.best_score_) ** 0.5:.4g}" in result.output
    assert "bmi" in result.output


def test_an_unknown_example_is_a_usage_error_that_lists_the_known_ones():
    result = run("fit", "--example", "nothing")
    assert result.exit_code == 2
    assert "diabetes" in result.output


def test_help_needs_no_scikit_learn_and_a_small_fit_no_compiler():
    script = """
import sys
import ridgepath.cli
for command in [], ["fit"], ["predict"], ["compare"]:
    ridgepath.cli.app([*command, "--help"], standalone_mode=False)
assert not {"numpy", "polars", "sklearn"} & set(sys.modules)
ridgepath.PathRegressor(engine="krylov").fit([[0.0], [1.0], [3.0]], [0.0, 1.0, 2.0])
assert "numba" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True, stdout=subprocess.DEVNULL)
