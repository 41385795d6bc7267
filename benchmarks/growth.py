"""Do time and memory grow faster than they must, at ten times the rows, columns or targets?

A tuned fit needs a Gram matrix on the smaller side of dense data, so it may cost a hundred times
as much when that side grows tenfold. Every other growth should be linear. Times may exceed that by
30 %, as the larger data leave the processor's caches. Memory is the resident peak beyond the
inputs, and a peak below 4 MB counts as 4 MB, since the allocator blurs anything smaller.
"""

import argparse
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from benchmarks import report
from benchmarks.contestants import CLASSIFIER, DROP_IN, REGRESSOR, Contestant
from benchmarks.measure import Timing, measure
from benchmarks.sweep.cells import PER_TARGET, labels
from benchmarks.synthetic import correlated, ratings, word_counts

CACHE_ALLOWANCE = 1.3
SMALLEST_PEAK = 4e6

dense = partial(correlated, n_test=10, seed=2)
text = partial(word_counts, n_test=10, seed=2)


@dataclass(frozen=True)
class Axis:
    data: Callable  # of the factor, 1 or 10
    required: int = 10  # the growth of the method's cost
    ours: Contestant = REGRESSOR


AXES = {
    "rows, tall": Axis(lambda k: dense(60_000 * k, 150)),
    "rows, tall, RidgeCV": Axis(lambda k: dense(40_000 * k, 100), ours=DROP_IN),
    "rows, tall, 5 classes": Axis(
        lambda k: labels(dense(40_000 * k, 100, n_targets=5)), ours=CLASSIFIER
    ),
    "rows, wide": Axis(lambda k: dense(300 * k, 15_000), 100),
    "rows, text": Axis(lambda k: text(12_000 * k, 40_000)),
    "rows, ratings": Axis(lambda k: ratings(40_000 * k, 800 * k, 2000, n_test=10, seed=2)),
    "columns, tall": Axis(lambda k: dense(30_000, 180 * k), 100),
    "columns, wide": Axis(lambda k: dense(900, 7000 * k)),
    "columns, text": Axis(lambda k: text(25_000, 30_000 * k)),
    "targets, from 1": Axis(lambda k: dense(6000, 1200, n_targets=k)),
    "targets, from 10": Axis(lambda k: dense(6000, 1200, n_targets=10 * k), ours=PER_TARGET),
    "targets, from 1000": Axis(lambda k: dense(450, 300, n_targets=1000 * k), ours=PER_TARGET),
    "targets, text": Axis(lambda k: text(10_000, 30_000, n_targets=k)),
}


def run(name, axis):
    shapes, results = [], []
    for factor in (1, 10):
        data = axis.data(factor)
        shapes.append("{} x {}, {}".format(*data.X.shape, data.y[0].size))
        results.append(measure(axis.ours, data, 60, Timing(seconds=0.3)))
    small, large = results
    facts = name, " to ".join(shapes), " to ".join(map(report.seconds, results))
    if small.failure or large.failure:
        report.print_row(*facts, "", "", "", "", report.verdict(["failed"]))
        return
    time = large.seconds / small.seconds
    misses = ["time"] if time > CACHE_ALLOWANCE * axis.required else []
    peaks, memory = "", None
    if small.peak_bytes is not None:
        peaks = " to ".join(f"{result.peak_bytes / 1e6:.0f}" for result in results)
        memory = max(large.peak_bytes, SMALLEST_PEAK) / max(small.peak_bytes, SMALLEST_PEAK)
        misses += ["memory"] if memory > axis.required else []
    growth = f"{time:.1f}x", peaks, report.cell(memory, "{:.1f}x"), f"{axis.required}x"
    report.print_row(*facts, *growth, report.verdict(misses))


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.growth", description=__doc__)
    parser.add_argument("--only", default="", metavar="PATTERN", help=f"of {'; '.join(AXES)}")
    pattern = parser.parse_args().only
    print(report.describe_machine())
    titles = "seconds", "growth", "peak MB", "growth", "the method requires", "verdict"
    report.print_header("ten times the", "X, targets", *titles)
    for name in filter(re.compile(pattern).search, AXES):
        run(name, AXES[name])


if __name__ == "__main__":
    main()
