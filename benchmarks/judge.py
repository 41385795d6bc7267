"""Hold the measurements of one workload against the targets of a race."""

from dataclasses import dataclass

from benchmarks import report

ERROR_RATIO = 1.01  # the most that our mean squared error may be, over the peer's
ERROR_POINTS = 0.3  # the most that our share of wrong labels may exceed the peer's, in points


@dataclass(frozen=True)
class Standing:
    """How one race went. What was not measured is None or empty."""

    contestant: str
    peer: str | None
    ratio: float | None
    error: str
    target: float | None
    goal: float | None
    memory: str
    verdict: str


def fastest_peer(race, results, has_labels):
    """The name of the fastest peer that has finished, if any.

    adelie runs at several tolerances, and one that costs it more than 1 % of test error is ignored.
    """

    def counts(peer):
        result = results[peer.name]
        is_close = compare_errors(result, results.get(race.ours.name), has_labels)[1]
        return not result.failure and not (peer.is_adelie and is_close is False)

    finished = [peer.name for peer in race.peers if peer.name in results and counts(peer)]
    return min(finished, key=lambda name: results[name].seconds, default=None)


def judge(race, results, sizes, has_labels):
    """``results`` maps contestants' names to results, and ``sizes`` maps "X" and "y" to bytes."""
    ours, peer = results[race.ours.name], fastest_peer(race, results, has_labels)
    if ours.failure:
        return Standing(race.ours.name, peer, None, "", race.target, race.goal, "", "**FAILED**")

    ratio = results[peer].seconds / ours.seconds if peer else None
    reference = results.get(race.error_peer.name if race.error_peer else peer)
    error, error_passed = compare_errors(ours, reference, has_labels)
    checks = {}  # None for a requirement that could not be checked
    if race.target:
        checks["speed"] = ratio >= race.target if peer else None
        checks["error"] = error_passed
    memory = ""
    if race.memory_limit:
        memory, checks["memory"] = _compare_memory(ours, sizes, *race.memory_limit)

    verdict = _sum_up(checks)
    if verdict == "met" and race.goal and ratio >= race.goal:
        verdict = "goal met"
    return Standing(race.ours.name, peer, ratio, error, race.target, race.goal, memory, verdict)


def compare_errors(ours, reference, has_labels):
    """The comparison as text, and whether it passes; None if either side has no test error."""
    if reference is None or reference.failure or ours.failure:
        return "", None
    if has_labels:
        points = round(100 * (ours.error - reference.error), 9)
        return f"{points:+.2f} points", points <= ERROR_POINTS
    ratio = ours.error / reference.error
    return f"{ratio:.4f}", ratio <= ERROR_RATIO


def _compare_memory(ours, sizes, limit, array):
    if ours.peak_bytes is None:
        return "", None
    share = ours.peak_bytes / sizes[array]
    return f"{share:.2f} {array}, at most {limit}", share <= limit


def _sum_up(checks):
    if not checks:
        return "no target"
    misses = [name for name, passed in checks.items() if passed is not None and not passed]
    return report.verdict(misses) if misses or None not in checks.values() else "not judged"
