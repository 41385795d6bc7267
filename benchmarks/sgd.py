"""``StochasticRegressor`` beside scikit-learn's ``SGDRegressor``.

Throughput: on one thread, both run five reshuffled epochs with the same constant step, an intercept
and no validation, and the whole of ``fit`` is timed.

Tuning: our defaults against ``GridSearchCV`` over four step sizes with tail averaging, on a thread
for each core. The peer is told for free the scale of the steps, and the fewest epochs (a power of
two) that bring its test error within 1 % of ours. The usual search has five folds and a refit. The
leanest has one hold-out split and no refit, so it is just four fits.

Accuracy: the test error of our defaults over tuned ridge's, on real and on ill-conditioned data.
"""

import argparse
import time
from pathlib import Path

import numpy as np
from joblib import parallel_config
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import SGDRegressor
from sklearn.model_selection import GridSearchCV, ShuffleSplit
from threadpoolctl import threadpool_limits

from benchmarks import report, sgd_accuracy
from benchmarks.datasets import DATA_DIR, Split, regression_set
from benchmarks.synthetic import correlated
from ridgepath import PathRegressor, StochasticRegressor

EPOCHS = 5
REPEATS = 3
THROUGHPUT_TARGET, TUNING_TARGET, ERROR_TARGET = 2, 5, 1.05
SEARCH_SECONDS = 2.0  # a search that takes longer is not lengthened again


def word_counts(n_samples, n_features, per_row, n_test=20000):
    """Counts with Zipf's frequencies, and a signal of four times the variance of the noise."""
    rng, n = np.random.default_rng(0), n_samples + n_test
    frequencies = 1 / np.arange(10, n_features + 10)
    frequencies = rng.permutation(frequencies / frequencies.sum())
    rows = np.repeat(np.arange(n, dtype=np.int32), rng.poisson(per_row, n))
    columns = rng.choice(n_features, len(rows), p=frequencies).astype(np.int32)
    X = sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape=(n, n_features))
    signal = X @ rng.standard_normal(n_features)
    y = 1 + signal / signal.std() + 0.5 * rng.standard_normal(n)
    return Split(X[:n_samples], X[n_samples:], y[:n_samples], y[n_samples:])


WORKLOADS = {
    "dense": lambda _: correlated(200_000, 200, n_test=20000),
    "narrow": lambda _: correlated(500_000, 20, n_test=20000),
    "float32": lambda _: correlated(50_000, 1000, n_test=10000, dtype=np.float32),
    "sparse": lambda _: word_counts(200_000, 10_000, 40),
    "many_columns": lambda _: word_counts(300_000, 200_000, 20),
    "bike_sharing_hour": lambda folder: regression_set("bike_sharing_hour", folder),
    "reuters": lambda folder: regression_set("reuters", folder),
}


def timed(fits, data, repeats=REPEATS):
    """Each estimator's best time. They take turns, so that a busy spell slows them all."""
    seconds = np.empty((repeats, len(fits)))
    for times in seconds:
        for index, estimator in enumerate(fits):
            start = time.perf_counter()
            estimator.fit(data.X, data.y)
            times[index] = time.perf_counter() - start
    return seconds.min(axis=0)


def peer(**options):
    return SGDRegressor(penalty=None, learning_rate="constant", tol=None, random_state=0, **options)


def step_sizes(X):
    """Four steps down from one over the rows' mean squared norm, which is not centred here."""
    squares = X.data @ X.data if sparse.issparse(X) else np.einsum("ij,ij->i", X, X).sum()
    return 1 / (1 + float(squares) / X.shape[0]) / 4.0 ** np.arange(4)


def throughput(data):
    step = step_sizes(data.X)[3]
    ours = StochasticRegressor(
        schedule="constant", step_size=step, validation_fraction=0, max_epochs=EPOCHS
    ).fit(data.X, data.y)
    theirs = peer(eta0=step, max_iter=EPOCHS)
    with threadpool_limits(1):
        our_rate, their_rate = EPOCHS * len(data.y) / 1e6 / timed([ours, theirs], data)
    ratio = our_rate / their_rate
    return (
        f"{our_rate:.1f}",
        f"{their_rate:.1f}",
        f"{ratio:.1f}x",
        f"{data.test_error(ours) / data.test_error(theirs):.3f}",
        report.verdict(["speed"] * int(ratio < THROUGHPUT_TARGET)),
    )


def grid_search(data, epochs, **options):
    """The peer averages the second half of its iterates, as we do."""
    half = max(2, epochs * int(0.9 * len(data.y)) // 2)
    grid = {"eta0": step_sizes(data.X)}
    model = peer(max_iter=epochs, average=half)
    return GridSearchCV(model, grid, scoring="neg_mean_squared_error", n_jobs=-1, **options)


def leanest_search(data, error):
    """The epochs that the peer needs to match ``error``, its best time, and its test error."""
    split = ShuffleSplit(1, test_size=0.1, random_state=0)
    train, _ = next(split.split(data.X))
    for epochs in 2 ** np.arange(10):
        search = grid_search(data, epochs, cv=split, refit=False)
        (seconds,) = timed([search], data, repeats=1)
        model = clone(search.estimator).set_params(**search.best_params_)
        their_error = data.test_error(model.fit(data.X[train], data.y[train]))
        if their_error <= 1.01 * error or seconds > SEARCH_SECONDS:
            break
    return epochs, min(seconds, *timed([search], data, repeats=1)), their_error


def tuning(data):
    ours = StochasticRegressor().fit(data.X, data.y)
    (seconds,) = timed([ours], data, repeats=2)
    error = data.test_error(ours)
    to_ridge = error / data.test_error(PathRegressor("ridge").fit(data.X, data.y))
    with parallel_config("threading"):
        epochs, leanest, their_error = leanest_search(data, error)
        (usual,) = timed([grid_search(data, epochs)], data, repeats=1)
    checks = {
        "usual": usual / seconds >= TUNING_TARGET,
        "leanest": leanest / seconds >= TUNING_TARGET,
        "error": to_ridge <= ERROR_TARGET,
    }
    return (
        f"{seconds:.3f}",
        f"{ours.n_iter_}, {epochs}",
        f"{usual / seconds:.1f}x",
        f"{leanest / seconds:.1f}x",
        f"{error / their_error:.3f}",
        report.cell(to_ridge, "{:.3f}"),
        report.verdict([name for name, met in checks.items() if not met]),
    )


TABLES = {
    "throughput": (throughput, "million rows/s", "scikit-learn", "ratio", "error against peer"),
    "tuning": (
        tuning,
        "seconds",
        "epochs: ours, peer's",
        "usual search",
        "leanest search",
        "error against leanest",
        "against tuned ridge",
    ),
}


def select_names(requested, available):
    return [name for name in available if name in requested or not requested]


def main():
    known = ", ".join(dict.fromkeys([*WORKLOADS, *sgd_accuracy.NAMES]))
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sgd", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="WORKLOAD", help=f"of {known}")
    parser.add_argument("--only", choices=[*TABLES, "accuracy"], help="print just this table")
    parser.add_argument("--data", type=Path, default=DATA_DIR, metavar="DIR", help="the real data")
    args = parser.parse_args()
    if unknown := [name for name in args.names if name not in (*WORKLOADS, *sgd_accuracy.NAMES)]:
        parser.error(f"unknown workload {unknown[0]!r}; choose from {known}")

    print(report.describe_machine())
    for table in [name for name in TABLES if args.only in (None, name)]:
        measure, *titles = TABLES[table]
        report.print_header("workload", "X", *titles, "verdict")
        for name in select_names(args.names, WORKLOADS):
            try:
                data = WORKLOADS[name](args.data)
            except FileNotFoundError:
                report.print_row(name, *[""] * (len(titles) + 1), "skipped: no data")
                continue
            report.print_row(name, "{} x {}".format(*data.X.shape), *measure(data))
    if args.only in (None, "accuracy"):
        sgd_accuracy.print_table(select_names(args.names, sgd_accuracy.NAMES), args.data)


if __name__ == "__main__":
    main()
