"""Hold a cell's measurements against the rules of the sweep."""

from dataclasses import dataclass
from math import inf

from benchmarks import report
from benchmarks.judge import compare_errors
from benchmarks.measure import Result

SLOW_SECONDS = 1.0  # where scikit-learn takes longer, a cell has to reach its target
ENGINE_RATIO = 1.3


@dataclass
class Record:
    """All that was measured in a cell. ``peers`` and ``engines`` map names to results."""

    description: str
    has_labels: bool
    least_error: float | None
    target: float
    ours: Result
    peers: dict
    engines: dict
    reused: bool = False  # whether the peers' results come from an earlier run

    @classmethod
    def from_json(cls, fields):
        record = cls(**fields | {"ours": Result(**fields["ours"])})
        for results in (record.peers, record.engines):
            results.update({name: Result(**result) for name, result in results.items()})
        return record

    def counts(self, peer):
        """Whether a peer finished, with about our test error or less."""
        return bool(compare_errors(peer, self.ours, self.has_labels)[1])

    def sklearn(self):
        """The name of the fastest mode of scikit-learn, whatever its test error."""
        return fastest({k: r for k, r in self.peers.items() if k.startswith("scikit-learn")})

    def leader(self):
        """The name of the fastest peer that counts, or that might have if it had finished."""
        return fastest({k: r for k, r in self.peers.items() if r.failure or self.counts(r)})

    def ratio(self, name):
        """A peer's time over ours; a lower bound if it was stopped."""
        return least_seconds(self.peers[name]) / self.ours.seconds

    def error(self):
        """Our test error against the fastest peer that finished and counts, and if it passes.

        Without one, it is against the most accurate peer, or else the true model. No peer can be
        expected to beat that, so it can pass a cell but not fail one.
        """
        finished = {k: r for k, r in self.peers.items() if not r.failure}
        if finished:
            name = fastest({k: r for k, r in finished.items() if self.counts(r)})
            name = name or min(finished, key=lambda k: finished[k].error)
            return compare_errors(self.ours, finished[name], self.has_labels)
        if self.least_error:
            text, passed = compare_errors(self.ours, Result(error=self.least_error), False)
            return f"{text} of the true model's", passed or None
        return "", None

    def engine_ratio(self):
        """The time of "auto" over the best engine's."""
        times = {name: r.seconds for name, r in self.engines.items() if not r.failure}
        return times.get("auto", inf) / min(times.values()) if times else None

    def margins(self):
        """For each rule on speed that applies, what was reached over what it requires."""
        margins = {}
        if self.ours.failure:
            return {"failed": 0}
        if sklearn := self.sklearn():
            margins["scikit-learn"] = self.ratio(sklearn)
            slow = least_seconds(self.peers[sklearn]) > SLOW_SECONDS
            if slow and (leader := self.leader()):
                margins["fastest peer"] = self.ratio(leader) / self.target
        if (ratio := self.engine_ratio()) is not None:
            margins["engine"] = ENGINE_RATIO / ratio
        return margins

    def misses(self):
        misses = [rule for rule, margin in self.margins().items() if margin < 1]
        return [*misses, "error"] if not self.ours.failure and self.error()[1] is False else misses

    def verdict(self):
        misses = self.misses()
        return report.verdict(misses) if misses or self.sklearn() else "peers not judged"


def least_seconds(result):
    return result.seconds or result.stopped_after


def fastest(results):
    """The name of the result with the least time, among those with a time or a bound on it."""
    timed = {name: least_seconds(r) for name, r in results.items() if least_seconds(r)}
    return min(timed, key=timed.get, default=None)
