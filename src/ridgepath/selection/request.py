"""What a search is asked to do, and what it answers."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ridgepath.data.dataset import Split
from ridgepath.filters import Filter
from ridgepath.paths import Path
from ridgepath.runtime.arrays import Array
from ridgepath.selection.candidates import Candidates
from ridgepath.selection.scoring import Scoring


@dataclass(frozen=True)
class Request:
    filters: Sequence[Filter]
    alphas: Array | None = None
    """None takes the range from the data."""
    cautious: bool = False
    """The filters are ridge and gradient flow, and ``choice.needed_lead`` decides between them."""
    scoring: Scoring = field(default_factory=Scoring)
    per_target: bool = False
    engine: str = "auto"
    tol: float = 3e-3
    max_iter: int | None = None
    explore: bool = True
    """Deliver whole curves and the path. Otherwise only the best model counts, to full accuracy."""
    may_leave_one_out: bool = False
    """Whether the exact engine, should it take over, may swap the folds for leave-one-out."""
    held_out: str | None = None
    """Also deliver the held-out predictions: of the "chosen" model, or of "all" candidates."""

    @property
    def smallest_penalty(self) -> float:
        return min(method.penalty for method in self.filters)


@dataclass(frozen=True)
class Validation:
    candidates: Candidates
    scores: Array
    """Shape (candidates, targets), or (candidates, 1) where the targets share their choice."""
    chosen: Array
    """An index into the candidates for each column of ``scores``."""
    held_out: tuple[Array, Array] | None = None
    """Rows, and their predictions of shape (rows, targets) or (rows, targets, candidates)."""
    by_split: Array | None = None
    """The chosen candidates' scores on each split, of shape (splits, columns)."""
    splits: list[Split] | None = None
    """The splits of the caller's rows, in the order of ``held_out``. None under leave-one-out."""
    copies: Array | None = None
    """Where leave-one-out held out copies together, the result of ``find_copies``."""


@dataclass(frozen=True)
class Outcome:
    path: Path
    engine: str
    n_iter: int = 1
    validation: Validation | None = None
    path_is_whole: bool = True
    """False if the path holds only the chosen models."""
