"""Is the default model as accurate as a carefully tuned ridge?

``PathRegressor()`` meets scikit-learn's ``RidgeCV`` on the same splits. The reference uses
leave-one-out on a wide, fine grid, or five folds on sparse data. Real data sets are scored by
their test error, and power-law problems, which have no intercept, by their exact excess risk.
"""

import argparse
import json
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path

import joblib
import numpy as np
from scipy import sparse, stats

from benchmarks import report
from benchmarks.contestants import REGRESSOR, SKLEARN, SKLEARN_SVD, fine_grid
from benchmarks.datasets import DATA_DIR, REGRESSION_SETS, regression_set
from benchmarks.synthetic import PowerLaw

N_SPLITS = 10
N_DRAWS = 40
SET_LIMIT = 1.03
MEAN_LIMIT = 1.005
# The largest ratio of risks allowed for each (a, b). Ridge saturates once b exceeds 1 + 2a.
POWER_LAW_LIMITS = {(1.5, 8): 0.6, (2, 10): 0.6, (1.5, 1.5): 1.03, (2, 1.5): 1.03}
NOISE_LEVELS = (0.2, 1.0)


class Reference:
    """The errors of ``RidgeCV``, remembered under a hash of the estimator and its training data."""

    def __init__(self, cache=None):
        self.cache = cache
        self.errors = json.loads(cache.read_text()) if cache and cache.exists() else {}

    def error(self, X, y, score, **params):
        # The SVD keeps leave-one-out accurate at the small end of the grid.
        contestant = SKLEARN.but(cv=5) if sparse.issparse(X) else SKLEARN_SVD
        model = replace(contestant, grid=fine_grid).but(**params).build(X)
        key = joblib.hash((model, X, y))
        if key not in self.errors:
            self.errors[key] = score(model.fit(X, y))
            if self.cache:
                self.cache.write_text(json.dumps(self.errors))
        return self.errors[key]


@dataclass
class Outcome:
    """Paired errors on one problem."""

    ours: list[float] = field(default_factory=list)
    theirs: list[float] = field(default_factory=list)
    methods: Counter = field(default_factory=Counter)
    failure: str = ""

    @property
    def ratio(self):
        return np.mean(self.ours) / np.mean(self.theirs)

    @property
    def standard_error(self):
        """Of the ratio, by the delta method. Splits share rows, so for them it is optimistic."""
        residuals = np.array(self.ours) - self.ratio * np.array(self.theirs)
        return stats.sem(residuals) / np.mean(self.theirs)


def compare(trials, reference, **params):
    """Fit both models, with ``params``, to each ``(X, y, score)`` of ``trials``."""
    outcome = Outcome()
    for X, y, score in trials:
        outcome.theirs.append(reference.error(X, y, score, **params))
        try:
            model = REGRESSOR.but(**params).build(X).fit(X, y)
            outcome.ours.append(score(model))
            outcome.methods[str(model.method_)] += 1
        except Exception as error:  # a failure is a result, and the other rows still matter
            outcome.ours.append(np.nan)
            outcome.failure = report.describe_error(error)
    return outcome


def print_header(problem):
    report.print_header(problem, "RidgeCV", "ridgepath", "chosen", "ratio", "at most", "verdict")


def print_outcome(name, outcome, limit):
    report.print_row(
        name,
        f"{np.mean(outcome.theirs):.5g}",
        f"{np.mean(outcome.ours):.5g}",
        ", ".join(f"{method} {count}" for method, count in outcome.methods.most_common()),
        f"{outcome.ratio:.3f} ± {outcome.standard_error:.3f}",
        f"{limit}",
        outcome.failure or judge(outcome.ratio, limit),
    )


def judge(ratio, limit):
    return report.verdict([] if ratio <= limit else ["error"])


def run_real_sets(names, data_dir, reference):
    print_header(f"mean test error of {N_SPLITS} splits")
    ratios = []
    for name in names:
        splits = (regression_set(name, data_dir, seed) for seed in range(N_SPLITS))
        try:
            outcome = compare(((split.X, split.y, split.test_error) for split in splits), reference)
        except FileNotFoundError:
            report.print_row(name, *[""] * 5, "skipped: no data")
            continue
        print_outcome(name, outcome, SET_LIMIT)
        ratios.append(outcome.ratio)
    if ratios:
        mean = np.exp(np.mean(np.log(ratios)))
        cells = f"{mean:.4f}", f"{MEAN_LIMIT}", judge(mean, MEAN_LIMIT)
        report.print_row(f"geometric mean of {len(ratios)}", "", "", "", *cells)


def run_power_laws(reference):
    print_header(f"mean excess risk of {N_DRAWS} draws")
    for (a, b), limit in POWER_LAW_LIMITS.items():
        for noise_std in NOISE_LEVELS:
            problem = PowerLaw(a, b, noise_std)
            trials = ((*problem.sample(seed), problem.excess_risk) for seed in range(N_DRAWS))
            outcome = compare(trials, reference, fit_intercept=False)
            print_outcome(f"a = {a}, b = {b}, noise {noise_std}", outcome, limit)


def main():
    known = [*REGRESSION_SETS, "power-laws"]
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accuracy", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="PROBLEM", help=f"of {', '.join(known)}")
    parser.add_argument("--data", type=Path, default=DATA_DIR, metavar="DIR", help="the real data")
    parser.add_argument("--cache", type=Path, metavar="FILE", help="keep the reference's errors")
    args = parser.parse_args()
    names = args.names or known
    if unknown := [name for name in names if name not in known]:
        parser.error(f"unknown problem {unknown[0]!r}; choose from {', '.join(known)}")

    print(report.describe_machine())
    reference = Reference(args.cache)
    if real_sets := [name for name in names if name in REGRESSION_SETS]:
        run_real_sets(real_sets, args.data, reference)
    if "power-laws" in names:
        run_power_laws(reference)


if __name__ == "__main__":
    main()
