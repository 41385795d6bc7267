"""Claims, their computed verdicts, and the table that reports them."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf

from ridgepath.experiments.estimates import Estimate

# The theory speaks of constants without naming them. These two readings serve every experiment.
MATCHES = 1.25
UP_TO_A_CONSTANT = 2.0

STANDARD_ERRORS = 2


@dataclass(frozen=True)
class Claim:
    """That a quantity lies between ``low`` and ``high``."""

    quantity: str
    measured: Estimate
    low: float = -inf
    high: float = inf

    @property
    def verdict(self) -> str:
        """ "agrees" or "disagrees" if the whole error bar does, else "inconclusive"."""
        value, margin = self.measured.value, STANDARD_ERRORS * self.measured.error
        if self.low <= value - margin and value + margin <= self.high:
            return "agrees"
        if value + margin < self.low or value - margin > self.high:
            return "disagrees"
        return "inconclusive"

    def cells(self) -> list[str]:
        claimed = f"{self.low:.4g} to {self.high:.4g}"
        if self.low == -inf:
            claimed = f"at most {self.high:.5g}"
        elif self.high == inf:
            claimed = f"at least {self.low:.5g}"
        value, error = self.measured
        measured = f"{value:.4g}" + (f" +/- {float(f'{error:.2g}'):g}" if error else "")
        verdict = "**disagrees**" if self.verdict == "disagrees" else self.verdict
        return [self.quantity, claimed, measured, verdict]


def table(claims: Sequence[Claim]) -> str:
    """Markdown, aligned so that it also reads well in a terminal."""
    rows = [["quantity", "claimed", "measured", "verdict"], *(claim.cells() for claim in claims)]
    widths = [max(map(len, column)) for column in zip(*rows)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)
