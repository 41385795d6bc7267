"""What an exact risk path saves, and what the hard problem costs.

Run as ``python -m benchmarks.theory``.
"""

import multiprocessing
import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from time import perf_counter

import numpy as np
from sklearn.linear_model import Ridge

from benchmarks.report import describe_machine, print_header, print_row, verdict
from ridgepath import theory

ROWS, FEATURES, POINTS, REFITS = 1000, 2000, 200, 100
LEAST_SPEEDUP = 100
TIMED_POINTS = slice(10, None, 20)
HARD_ROWS, MOST_SECONDS, MOST_BYTES = 10_000, 60, 2e9


def timed(function, *arguments):
    started = perf_counter()
    result = function(*arguments)
    return perf_counter() - started, result


def risk_path():
    """Ridge's exact path, against scikit-learn refits at a sample of its points."""

    def refit(time, n_targets):
        noise = problem.noise_std * rng.standard_normal((n_targets, ROWS))
        model = Ridge(ROWS / time, fit_intercept=False).fit(X, (X @ problem.coef + noise).T)
        return (model.coef_ - problem.coef) ** 2 @ problem.eigenvalues

    rng, problem = np.random.default_rng(0), theory.power_law(1.2, 2, FEATURES)
    X, times = problem.sample(ROWS, rng)[0], np.geomspace(0.1, 1e5, POINTS)
    runs = [timed(theory.conditional_risk, problem, X, "ridge", times) for _ in range(3)]
    exact, risk = np.median([seconds for seconds, _ in runs]), runs[0][1].total[TIMED_POINTS]
    single = [timed(refit, time, 1)[0] for time in times[TIMED_POINTS] for _ in range(3)]
    batched, losses = zip(*(timed(refit, time, REFITS) for time in times[TIMED_POINTS]))

    print_header(f"{POINTS}-point risk path, {ROWS} x {FEATURES}", "seconds", "ratio", "target")
    print_row("conditional_risk, exact", f"{exact:.2f}", "", "")
    apart, together = np.median(single) * REFITS * POINTS, np.median(batched) * POINTS
    missed = verdict(["speed"] * int(apart < LEAST_SPEEDUP * exact))
    name = f"{REFITS} refits a point (from {len(single)} timed)"
    print_row(name, f"{apart:.0f}", f"{apart / exact:.0f}x", f"{LEAST_SPEEDUP}x: {missed}")
    name = f"one fit of {REFITS} targets a point (from {len(batched)} timed)"
    print_row(name, f"{together:.1f}", f"{together / exact:.0f}x", "")
    errors = np.std(losses, axis=1, ddof=1) / np.sqrt(REFITS)
    misses = np.abs(np.mean(losses, axis=1) - risk) / errors
    print(f"\nThe refits' means are within {misses.max():.1f} standard errors of the exact path.")


def solve_hard_problem():
    """Whole paths of the linear filters on one design, and SGD with both schedules."""
    started = perf_counter()
    problem, times = theory.sgd_beats_gd(HARD_ROWS), np.geomspace(10, 1e6, POINTS)
    design = theory.draw_design(problem, HARD_ROWS, seed=0)
    risks = {method: design.risk(method, times).total.min() for method in ("ridge", "gf", "gd")}
    risks["staircase SGD"] = theory.sgd_risk(problem, theory.staircase(HARD_ROWS, 1.0)).total
    risks["constant SGD"] = theory.sgd_risk(problem, np.ones(HARD_ROWS)).total
    unit = 1 if sys.platform == "darwin" else 1024
    return (
        perf_counter() - started,
        unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,
        risks,
    )


def hard_problem():
    """In a fresh process, so that its peak memory is its own, imports included."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        seconds, peak, risks = pool.submit(solve_hard_problem).result()
    misses = ["time"] * (seconds > MOST_SECONDS) + ["memory"] * (peak > MOST_BYTES)
    print_header("hard problem", "seconds", "peak MB", "target")
    target = f"{MOST_SECONDS} s, {MOST_BYTES / 1e9:g} GB: {verdict(misses)}"
    print_row(f"{HARD_ROWS} x {HARD_ROWS**2}", f"{seconds:.1f}", f"{peak / 1e6:.0f}", target)
    print("\nLeast risks:", ", ".join(f"{name} {risk:.4f}" for name, risk in risks.items()))


if __name__ == "__main__":
    print(describe_machine())
    hard_problem()
    risk_path()
