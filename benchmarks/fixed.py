"""How long does one fixed penalty take, beside each of the solvers of scikit-learn's ``Ridge``?

Everyone has to come within 1e-5 of the true fitted values, relative to their spread, which is what
ridgepath promises by default. An iterative solver gets the loosest ``tol`` that does so, and the
search for it is not timed. A slow solver is stopped and shown as "> N s". "lbfgs" is left out: it
takes only positive coefficients. The weak and strong penalties are 1e-4 and 1e-2 of the trace of
``X'X``, or 1 and 100 for sparse counts.
"""

import argparse
import re
import warnings
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge

from benchmarks import report
from benchmarks.contestants import REGRESSOR, UNTUNED, total_variation
from benchmarks.measure import Result, Timing, measure
from benchmarks.synthetic import correlated, ratings, word_counts

ACCURACY = 1e-5
TOLERANCES = 10 ** -np.arange(3.5, 12, 0.5)
TIMING = Timing(seconds=0.2)
DIRECT, ITERATIVE = ("cholesky", "svd"), ("lsqr", "sparse_cg", "sag", "saga")
PROBLEMS = {
    "small": partial(correlated, 600, 40),
    "small-text": partial(word_counts, 800, 2500),
    "tall": partial(correlated, 120_000, 160),
    "square": partial(correlated, 3500, 2800),
    "wide": partial(correlated, 1600, 13_000),
    "text": partial(word_counts, 40_000, 60_000),
    "ratings": partial(ratings, 400_000, 9000, 4000),
}


def with_true_fit(data, alpha):
    """The data with a test set on which the error is the squared distance from the true fit."""
    settings = {"solver": "lsqr", "tol": 1e-14} if sparse.issparse(data.X) else {}
    fitted = Ridge(alpha, **settings).fit(data.X, data.y).predict(data.X)
    return replace(data, X_test=data.X, y_test=fitted)


def distance(result, data):
    return np.sqrt(result.error / data.y_test.var())


def time_solver(solver, alpha, data, time_limit):
    if sparse.issparse(data.X) and solver not in ("lsqr", "sparse_cg"):
        # With an intercept the others refuse sparse X, or run "sparse_cg" at these tolerances.
        return Result(failure="dense only")
    peer = UNTUNED.but(alpha=alpha, solver=solver)
    if solver in ITERATIVE:
        for tol in TOLERANCES:
            peer = peer.but(tol=tol, max_iter=100_000, random_state=0)
            trial = measure(peer, data, time_limit, Timing(seconds=0))
            if trial.failure:
                return trial
            if distance(trial, data) <= ACCURACY:
                break
    result = measure(peer, data, time_limit, TIMING)
    accurate = result.failure or distance(result, data) <= ACCURACY
    return result if accurate else Result(failure="inaccurate")


def run(name, data, alpha):
    data = with_true_fit(data, alpha)
    ours = measure(REGRESSOR.but(method="ridge", alphas=alpha), data, 60, TIMING)
    facts = name, "{} x {}".format(*data.X.shape), f"{alpha:.3g}", report.seconds(ours)
    if ours.failure:
        report.print_row(*facts, *[""] * 9, report.verdict(["failed"]))
        return
    time_limit = max(4 * ours.seconds, 0.6)
    peers = [time_solver(solver, alpha, data, time_limit) for solver in DIRECT + ITERATIVE]
    best = min((peer.seconds for peer in peers if not peer.failure), default=None)
    ratio = (best or time_limit) / ours.seconds
    checks = {"speed": ratio >= 1, "accuracy": distance(ours, data) <= ACCURACY}
    report.print_row(
        *facts,
        ours.choice.partition(",")[0],
        f"{distance(ours, data):.0e}",
        *map(report.seconds, peers),
        f"{'' if best else '> '}{ratio:.2f}x",
        report.verdict([check for check, passed in checks.items() if not passed]),
    )


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.fixed", description=__doc__)
    parser.add_argument("--only", default="", metavar="PATTERN", help=f"of {', '.join(PROBLEMS)}")
    pattern = parser.parse_args().only
    warnings.simplefilter("ignore", ConvergenceWarning)  # accuracy is measured
    print(report.describe_machine())
    titles = "seconds", "engine", "distance", *DIRECT, *ITERATIVE, "fastest over ours", "verdict"
    report.print_header("data", "X", "alpha", *titles)
    for name in filter(re.compile(pattern).search, PROBLEMS):
        data = PROBLEMS[name](n_test=1, seed=1)
        weak = 1.0 if sparse.issparse(data.X) else 1e-4 * float(total_variation(data.X))
        for alpha in (weak, 100 * weak):
            run(name, data, alpha)


if __name__ == "__main__":
    main()
