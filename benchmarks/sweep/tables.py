"""Print the sweep as Markdown."""

from math import inf

from benchmarks import report
from benchmarks.report import cell, seconds
from benchmarks.sweep.rivals import ENGINES


def print_header():
    titles = "seconds", "choice", "scikit-learn", "fastest peer", "test error against the peer's"
    report.print_header("cell", "data", *titles, "auto / exact / krylov", "verdict")


def print_cell(name, record):
    ours, verdict = record.ours, record.verdict()
    if ours.failure:
        report.print_row(name, record.description, ours.failure, *[""] * 5, verdict)
        return
    sklearn, leader, (error, passed) = record.sklearn(), record.leader(), record.error()
    engines = " / ".join(seconds(record.engines[e]) for e in ENGINES if e in record.engines)
    notes = [
        f"{peer} {result.failure or f'is less accurate, in {seconds(result)}'}"
        for peer, result in record.peers.items()
        if not (result.stopped_after or record.counts(result))
    ]
    if record.peers and passed is None:
        notes.append("test error not judged")
    report.print_row(
        name,
        record.description,
        seconds(ours),
        ours.choice,
        _against(record, sklearn) if sklearn else "",
        f"{leader} {_against(record, leader)}" if leader else "",
        error,
        engines + cell(record.engine_ratio(), " ({:.2f}x)"),
        "; ".join([verdict, *notes]),
    )


def _against(record, name):
    result = record.peers[name]
    ratio = f"{'> ' if result.failure else ''}{record.ratio(name):.2f}x"
    return f"{seconds(result)} ({ratio}{', reused' if record.reused else ''})"


def print_ranking(records):
    """Cells that miss a rule come first, and then those that come nearest to missing one."""

    def rank(name):
        # The margin of the best engine is always the same, and would hide the others.
        margins = [m for rule, m in records[name].margins().items() if rule != "engine" or m < 1]
        return not records[name].misses(), min(margins, default=inf)

    rules = "scikit-learn", "fastest peer", "engine"
    print("\nWorst first. A margin is what was reached over what the rule requires.")
    report.print_header("rank", "cell", *(f"margin, {rule}" for rule in rules), "verdict")
    for place, name in enumerate(sorted(records, key=rank), 1):
        record = records[name]
        margins = record.margins()
        stopped = {
            rule: peer and record.peers[peer].failure
            for rule, peer in zip(rules, (record.sklearn(), record.leader()))
        }
        cells = (cell(margins.get(r), "> {:.2f}" if stopped.get(r) else "{:.2f}") for r in rules)
        report.print_row(str(place), name, *cells, record.verdict())
