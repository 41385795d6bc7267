"""Whole processes: ``ridgepath --help``, and a large CSV file from disk to a saved model.

    python -m benchmarks.cli [--columns 20 100 500] [--megabytes 500] [--repeats 3]

The peer is pandas with ``RidgeCV`` at 20 alphas. Runs alternate, and the best of each counts. The
file is in the page cache, and the compiled kernels are cached by a first run that is not timed.
"""

import argparse
import compileall
import pickle
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

import ridgepath
from benchmarks.report import describe_machine, print_header, print_row, verdict
from ridgepath.saving import load

RIDGEPATH = Path(sysconfig.get_path("scripts")) / "ridgepath"
HELP_SECONDS = 0.3
SPEED_UP = 5.0
ERROR_RATIO = 1.01
TEST_ROWS = 20_000

# The columns are on one scale, so the peer is spared a scaler.
PEER = """
import pickle, sys
import numpy as np, pandas as pd
from sklearn.linear_model import RidgeCV
frame = pd.read_csv(sys.argv[1])
y = frame.pop("y").to_numpy()
model = RidgeCV(np.logspace(-3, 6, 20)).fit(frame.to_numpy(), y)
with open(sys.argv[2], "wb") as file:
    pickle.dump(model, file)
"""


def seconds(*command):
    started = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started


def rows(count, columns, seed):
    """Correlated columns with non-zero means, and a target of which half is noise."""
    fixed, rng = np.random.default_rng(0), np.random.default_rng([1, seed])
    rotation = np.linalg.qr(fixed.standard_normal((columns, columns)))[0]
    mixing = np.arange(1, columns + 1)[:, None] ** -0.6 * rotation
    coef, means = fixed.standard_normal(columns), fixed.uniform(-5, 5, columns)
    X = rng.standard_normal((count, columns)) @ mixing
    y = X @ coef + np.linalg.norm(mixing @ coef) * rng.standard_normal(count)
    return pl.DataFrame(X + means, [f"x{j}" for j in range(columns)], orient="row").with_columns(
        y=y
    )


def write_file(path, columns, megabytes):
    count, batch = 0, 500_000 // columns + 1
    with open(path, "wb") as file:
        while file.tell() < 1e6 * megabytes:
            text = rows(batch, columns, count + 1).write_csv(
                include_header=not count, float_precision=6
            )
            file.write(text.encode())
            count += batch
    return count


def race(folder, columns, megabytes, repeats):
    data, ours, theirs = (folder / name for name in ("data.csv", "ours", "theirs"))
    count = write_file(data, columns, megabytes)
    fit = RIDGEPATH, "fit", data, "--target", "y", "--output", ours
    seconds(*fit)
    times = [
        (seconds(*fit), seconds(sys.executable, "-c", PEER, data, theirs)) for _ in range(repeats)
    ]
    own, peer = np.min(times, axis=0)
    test = rows(TEST_ROWS, columns, 0)
    X, y = test.drop("y"), test["y"].to_numpy()
    predictions = load(ours).predict(X), pickle.loads(theirs.read_bytes()).predict(X.to_numpy())
    own_error, peer_error = (np.mean((predicted - y) ** 2) for predicted in predictions)
    misses = ["speed"] * int(peer / own < SPEED_UP)
    misses += ["error"] * int(own_error > ERROR_RATIO * peer_error)
    print_row(
        f"{count} x {columns}",
        f"{own:.2f}",
        f"{peer:.2f}",
        f"{peer / own:.1f}x",
        f"{own_error / peer_error:.3f}",
        verdict(misses),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--columns", type=int, nargs="*", default=[20, 100, 500])
    parser.add_argument("--megabytes", type=float, default=500)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    # pip compiles what it installs, such as the peer, but not an editable checkout.
    compileall.compile_dir(ridgepath.__path__[0], quiet=1)
    print(describe_machine())
    print_header("command", "seconds", "verdict")
    taken = min(seconds(RIDGEPATH, "--help") for _ in range(5))
    print_row("--help", f"{taken:.2f}", verdict(["speed"] * (taken >= HELP_SECONDS)))
    with tempfile.TemporaryDirectory() as name:
        small = Path(name) / "small.csv"
        rows(1000, 10, 0).write_csv(small)
        taken = min(seconds(RIDGEPATH, "fit", small, "--target", "y") for _ in range(2))
        print_row("fit, 1000 x 10", f"{taken:.2f}", "")
        size = f"{arguments.megabytes:g} MB CSV"
        print_header(size, "ridgepath", "pandas, RidgeCV", "faster by", "error ratio", "verdict")
        for columns in arguments.columns:
            race(Path(name), columns, arguments.megabytes, arguments.repeats)


if __name__ == "__main__":
    main()
