"""The result of a fit or of a stream's latest batch, and the part of it that can be shared."""

from dataclasses import dataclass, replace

import numpy as np

from ridgepath.runtime.arrays import Array
from ridgepath.stochastic.descent import Checkpoint
from ridgepath.stochastic.preparation import Setup


@dataclass(frozen=True, eq=False)
class Outcome:
    """The winning candidate: ``setup`` and ``checkpoints`` hold it alone, with no preconditioner.

    ``errors`` are held-out errors, one a checkpoint. ``unfinished`` is the share by which the error
    fell over the second half of a run that the epoch limit ended, or else 0.

    With automatic steps, the columns' approximate ``variance`` lets a stream that continues the
    model notice a change. If ``needs_revision``, that stream starts with new steps.
    ``rare_columns`` is a mask of those whose mean may be the entry of one row.
    """

    setup: Setup
    checkpoints: list[Checkpoint]
    chosen: int
    total_weight: float
    n_epochs: int
    errors: Array | None = None
    unfinished: float = 0.0
    variance: Array | None = None
    needs_revision: bool = False
    rare_columns: Array | None = None

    def with_variance(self, variance: Array) -> "Outcome":
        """With the columns' ``variance``, rounded to powers of two, and no preconditioner."""
        setup, (ladder,) = self.setup, self.setup.ladders
        with np.errstate(divide="ignore"):
            rounded = np.exp2(np.round(np.log2(variance)))
        return replace(
            self,
            setup=replace(setup, ladders=[replace(ladder, preconditioner=None)]),
            variance=rounded if setup.options.step_sizes is None else None,
            needs_revision=self.needs_revision or ladder.preconditioner is not None,
        )

    def get_public_centre(self) -> Array:
        """The center, with zeros in the rare columns."""
        centre = self.setup.centre
        return centre if self.rare_columns is None else np.where(self.rare_columns, 0.0, centre)

    def without_path(self) -> "Outcome":
        """The chosen model alone, with no moment or scale that gives a rare column's entries."""
        setup, point, rare = self.setup, self.checkpoints[self.chosen], self.rare_columns
        errors = None if self.errors is None else self.errors[[self.chosen]]
        outcome = replace(self, checkpoints=[point], chosen=0, errors=errors, rare_columns=None)
        if rare is None or not rare.any():
            return outcome
        centre, ladder = self.get_public_centre(), setup.ladders[0].hide_scales(rare)
        y_centre = setup.y_centre - point.coef[0] @ (setup.centre - centre)
        return replace(
            outcome,
            setup=replace(setup, ladders=[ladder], centre=centre, y_centre=y_centre),
            variance=None if self.variance is None else np.where(rare, 0.0, self.variance),
        )
