"""Is ridgepath fast everywhere?

No cell may be slower than scikit-learn's tuned equivalent. Where that takes over a second, a cell
must be twice as fast as the fastest peer, and five times on one-hot ratings. engine="auto" must be
within 1.3x of the best engine. A peer counts only if its test error is at most 1 % above ours (0.3
points for labels), and the same holds for us. A slow peer is stopped and shown as "> N s", which
makes its ratio a lower bound. adelie runs if ADELIE_PYTHON names its environment's Python.
"""

import argparse
import json
import re
from dataclasses import asdict
from math import inf
from pathlib import Path

import numpy as np
from scipy import sparse

from benchmarks import report
from benchmarks.datasets import DATA_DIR
from benchmarks.measure import Timing, measure
from benchmarks.sweep import rivals, tables
from benchmarks.sweep.cells import CELLS
from benchmarks.sweep.rules import Record, least_seconds

TIME_LIMIT = 60.0  # seconds for any fit of ours
REPEAT_SECONDS = 0.25
FIRST_PEER_SECONDS = 5.0  # so that in most cells one peer finishes, and has a test error


def run_cell(cell, data, with_peers, with_engines):
    timing = Timing(REPEAT_SECONDS, cell.threads, cell.predict)
    ours = measure(cell.ours, data, TIME_LIMIT, timing)
    facts = _describe(cell, data), data.has_labels, data.least_error, cell.target
    record = Record(*facts, ours, {}, {})
    if ours.failure:
        return record
    for peer in rivals.peers(cell, data) if with_peers else ():
        while peer:
            result = record.peers[peer.name] = measure(peer, data, _limit(peer, record), timing)
            peer = None if result.failure or record.counts(result) else rivals.more_careful(peer)
    limit = TIME_LIMIT
    for engine in rivals.engines(cell, data) if with_engines else ():
        result = record.engines[engine.params["engine"]] = measure(engine, data, limit, timing)
        limit = min(limit, 1.1 * (result.seconds or limit) + 0.1)  # a slower one changes nothing
    return record


def _limit(peer, record):
    """Long enough to show that the rules are met, and no longer than the peer could matter."""
    needed = record.target * record.ours.seconds
    enough = max(needed + min(needed, 1), 0.5)
    if not record.peers:
        return max(enough, FIRST_PEER_SECONDS)
    rival = record.sklearn() if peer.is_sklearn else record.leader()
    best = least_seconds(record.peers[rival]) if rival else enough
    return min(1.1 * best + 0.1, inf if peer.is_sklearn else enough)


def _describe(cell, data):
    X = data.X_test if cell.predict else data.X
    kind = "sparse" if sparse.issparse(X) else np.asarray(X).dtype.name
    return "{} x {}, ".format(*X.shape) + kind


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sweep", description=__doc__)
    parser.add_argument(
        "--only",
        default="",
        metavar="PATTERN",
        help=f"a regular expression, for {', '.join(CELLS)}",
    )
    parser.add_argument("--engines", action="store_true", help="also time each engine")
    parser.add_argument(
        "--json", type=Path, metavar="FILE", help="keep results here, beside those of other cells"
    )
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument(
        "--ours",
        action="store_true",
        help="reuse the peers' results in FILE, and leave it as it is",
    )
    mode.add_argument("--show", action="store_true", help="run nothing, and print what is in FILE")
    parser.add_argument("--data", type=Path, default=DATA_DIR, metavar="DIR", help="the real data")
    args = parser.parse_args()
    if not (names := [name for name in CELLS if re.search(args.only, name)]):
        parser.error(f"no cell matches {args.only!r}")
    has_file = args.json and args.json.exists()
    if (args.show or (args.ours and args.json)) and not has_file:
        parser.error("--json must name the results of an earlier run")

    document = json.loads(args.json.read_text()) if has_file else {"cells": {}}
    saved = {name: Record.from_json(fields) for name, fields in document["cells"].items()}
    machine = document["machine"] if args.show else report.describe_machine()
    print(machine)
    tables.print_header()
    records = {}
    for name in names:
        if record := saved.get(name) if args.show else _run(name, saved.get(name), args):
            records[name] = record
            tables.print_cell(name, record)
        else:
            report.print_row(name, "skipped: no data", *[""] * 7)
        if args.json and not (args.ours or args.show):
            document = {"machine": machine, "cells": saved | records}
            args.json.write_text(json.dumps(document, default=asdict, indent=1) + "\n")
    tables.print_ranking(records)


def _run(name, earlier, args):
    try:
        data = CELLS[name].load(args.data)
    except FileNotFoundError:
        return None
    record = run_cell(CELLS[name], data, not args.ours, args.engines)
    if args.ours and earlier and earlier.description == record.description:
        record.peers, record.reused = earlier.peers, True
    return record


if __name__ == "__main__":
    main()
