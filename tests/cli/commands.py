"""Running the commands, and a small table with a column of each kind."""

import csv
import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
from typer.testing import CliRunner

from ridgepath.cli import app


def run(*arguments, code=0, stdin=None):
    result = CliRunner().invoke(app, [*map(str, arguments)], stdin, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def error(*arguments):
    """The one line that a refused command prints."""
    result = run(*arguments, code=1)
    assert result.stdout == ""
    (line,) = result.stderr.splitlines()
    assert line.startswith("Error: ")
    return line


def fit(file, *options, target="price", model="model.rp"):
    targets = ["--target", target] if target else []
    return json.loads(run("fit", file, *targets, "--json", "-o", model, *options).stdout)


def kinds(summary):
    return {column["name"]: column["kind"] for column in summary["columns"]}


def predicted_rows(file, *options, model="model.rp"):
    return list(csv.reader(io.StringIO(run("predict", model, file, *options).stdout)))


def predict(file, *options, model="model.rp"):
    header, *rows = predicted_rows(file, *options, model=model)
    assert header == ["prediction"]
    return np.array([float(value) for (value,) in rows])


def write(content, name="data.csv", encoding="utf-8"):
    if isinstance(content, pd.DataFrame):
        content = content.to_csv(index=False, lineterminator="\n")
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
    return name


def houses(n=120, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "id": np.arange(n) + 1,
            "city": rng.choice(["Zürich", "Köln", "Paris, FR"], n),
            "sold on": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 700, n), "D"),
            "area": rng.uniform(50, 3000, n).round(2),
            "rooms": rng.integers(1, 6, n),
            "garden": rng.choice(["true", "false"], n),
            "agent": rng.choice(["007", "010", "120"], n),
            "ratio": rng.uniform(1, 9, n).round(3),
        }
    )
    price = 100 * frame.area + 9e3 * frame.rooms + 2e3 * frame["sold on"].dt.month
    price += 5e4 * (frame.city == "Köln") + 3e4 * (frame.agent == "007") + 4e3 * frame.ratio
    frame["price"] = (price + 2e4 * (frame.garden == "true") + rng.normal(1e5, 2e4, n)).round(1)
    frame.loc[[5, 9], "area"] = np.nan
    frame.loc[[7, 11], "city"] = None
    return frame


def linear(n=200, p=3, noise=1.0, seed=0):
    """Columns x0, x1, ... and price = x0 + 2 x1 + ... + noise."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p))
    frame = pd.DataFrame(X, columns=[f"x{j}" for j in range(p)])
    return frame.assign(price=X @ np.arange(1, p + 1) + noise * rng.standard_normal(n))
