"""How long does it take to get a tuned model?

ridgepath and its peers run one after another on the same data, each in its own process. A time is
the best of the fits that fill two seconds, and memory is the resident peak beyond the inputs (on
Linux). The ratio is the fastest peer's time over ours. Our mean squared error may be 1 % above
that peer's, and our share of wrong labels 0.3 points above scikit-learn's. A peer that can no
longer be the fastest is stopped. adelie runs if ADELIE_PYTHON names its environment's Python.

The headline is the time of one untuned ``Ridge().fit`` over ours, and should be at least 1. The
last columns give our time in passes over X at the measured memory bandwidth, and in Gram matrices
on its smaller side at the measured peak of arithmetic.
"""

import argparse
import json
from dataclasses import asdict
from pathlib import Path

from benchmarks import limits, report
from benchmarks.contestants import UNTUNED
from benchmarks.datasets import DATA_DIR
from benchmarks.judge import fastest_peer, judge
from benchmarks.measure import measure
from benchmarks.report import cell
from benchmarks.workloads import WORKLOADS

TIME_LIMIT = 300.0  # seconds for any one fit


def time_limit(contestant, races, results, has_labels):
    """The seconds after which a contestant's result could not change any of ``races``."""
    allowed = []
    for race in races:
        if contestant in (race.ours, race.error_peer):
            allowed.append(TIME_LIMIT)
        elif contestant in race.peers:
            leader = fastest_peer(race, results, has_labels)
            allowed.append(1.25 * results[leader].seconds + 2 if leader else TIME_LIMIT)
    return max(allowed, default=TIME_LIMIT)


def run_workload(name, data, only):
    """Measure the contestants, printing a row for each, and return all that was found."""
    workload, sizes, results = WORKLOADS[name], data.sizes, {}
    races = workload.races
    contestants = {c.name: c for race in races for c in (race.ours, *race.peers)}
    if workload.headline:
        contestants[UNTUNED.name] = UNTUNED
    for contestant in sorted(contestants.values(), key=lambda c: not c.is_ours):
        if contestant.name.startswith(only):
            limit = time_limit(contestant, races, results, data.has_labels)
            result = results[contestant.name] = measure(contestant, data, limit)
            _print_result(name, data.X.shape, contestant.name, result, sizes["X"])
    standings = [judge(r, results, sizes, data.has_labels) for r in races if r.ours.name in results]
    return {
        "shape": data.X.shape,
        "bytes": sizes,
        "results": results,
        "standings": standings,
        "floors": limits.floors(data),
    }


def _print_result(workload, shape, contestant, result, x_bytes):
    peak = result.peak_bytes
    report.print_row(
        workload,
        "{} x {}".format(*shape),
        contestant,
        report.seconds(result),
        "" if peak is None else f"{peak / 1e6:.1f} MB, {peak / x_bytes:.2f} X",
        cell(result.error, "{:.5g}"),
        result.choice,
    )


def _print_standings(records):
    titles = "fastest peer", "ratio", "must reach", "goal", "share of goal", "error against peer"
    report.print_header("workload", "contestant", *titles, "memory", "verdict")
    for name, record in records.items():
        for standing in record["standings"]:
            report.print_row(
                name,
                standing.contestant,
                standing.peer or "",
                cell(standing.ratio, "{:.2f}x"),
                cell(standing.target, "{}x"),
                cell(standing.goal, "{}x"),
                cell(standing.ratio and standing.goal and standing.ratio / standing.goal, "{:.0%}"),
                standing.error,
                standing.memory,
                standing.verdict,
            )


def _print_limits(records):
    titles = "seconds", "untuned Ridge, seconds", "headline", "passes", "Gram matrices"
    report.print_header("workload", *titles)
    for name, record in records.items():
        ours = record["results"].get(WORKLOADS[name].races[0].ours.name)
        if not ours or ours.failure:
            continue
        untuned, headline = record["results"].get(UNTUNED.name), ""
        if untuned and not untuned.failure:
            ratio = untuned.seconds / ours.seconds
            headline = f"{ratio:.2f}x" + ("" if ratio >= 1 else " **MISS**")
        report.print_row(
            name,
            report.seconds(ours),
            report.seconds(untuned) if untuned else "",
            headline,
            *(cell(floor and ours.seconds / floor, "{:.3g}") for floor in record["floors"]),
        )


def main():
    known = ", ".join(WORKLOADS)
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="WORKLOAD", help=f"of {known}")
    parser.add_argument(
        "--only",
        action="append",
        metavar="NAME",
        help="run just the contestants whose names start with NAME; may be repeated",
    )
    parser.add_argument("--data", type=Path, default=DATA_DIR, metavar="DIR", help="the real data")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also save the results here")
    args = parser.parse_args()
    names = args.names or [name for name, workload in WORKLOADS.items() if workload.by_default]
    if unknown := [name for name in names if name not in WORKLOADS]:
        parser.error(f"unknown workload {unknown[0]!r}; choose from {known}")

    machine = f"{report.describe_machine()}\n{limits.describe()}"
    print(machine)
    report.print_header(
        "workload", "X", "contestant", "seconds", "peak memory", "test error", "choice"
    )
    records = {}
    for name in names:
        try:
            data = WORKLOADS[name].load(args.data)
        except FileNotFoundError:
            report.print_row(name, "", "", "skipped: no data", "", "", "")
            continue
        records[name] = run_workload(name, data, tuple(args.only or [""]))
        if args.json:
            document = {"machine": machine, "workloads": records}
            args.json.write_text(json.dumps(document, default=asdict, indent=2) + "\n")
    _print_standings(records)
    _print_limits(records)


if __name__ == "__main__":
    main()
