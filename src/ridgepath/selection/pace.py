"""How Lanczos spends its effort: when to look, when to form Gram matrices, when to give way."""

import warnings
from dataclasses import dataclass, replace

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from ridgepath.bases.deflation import (
    MAX_CANDIDATES,
    compute_dominant_eigenvectors,
    find_dominant_columns,
    get_typical_square,
)
from ridgepath.bases.krylov import KrylovBasis, Sweep
from ridgepath.data.dataset import Dataset, Split
from ridgepath.data.operators import ColumnOperator, RowOperator
from ridgepath.filters import ConjugateGradients
from ridgepath.runtime import memory
from ridgepath.runtime.arrays import ALL, Array, batches
from ridgepath.runtime.progress import Stage
from ridgepath.selection.cost import BLOCK_TARGETS, NEGLIGIBLE, Costs
from ridgepath.selection.request import Request

MAX_VECTORS = 4096  # in one Krylov space; its own eigenproblem is then as dear as the passes
_FIRST_LOOK = 8
_LONG_RUN = 64  # steps; a run this long can take ten times as many once it drops its vectors
_FORESIGHT = 20  # steps, before which a forecast can be out by several times
_QUICK = 1.0  # nominal seconds for which a direct solution is always worth having
_UNITS_APART = 1e10  # sums of squares of columns that Lanczos cannot hold together
_RESOLVED = 1e-9  # the least alpha, relative to the top eigenvalue, that rounding leaves alone
_FLOAT32_ERROR = 2e-8
_DRIFT = 1e-8  # beneath the root of the rounding error, a loss of orthogonality leaves T exact


class UseExact(Exception):
    """The exact engine should take over."""


@dataclass(frozen=True)
class Attempt:
    """How to run Lanczos, and what an earlier attempt at the same job has shown."""

    rough: bool = False
    """Whether products may be taken in float32."""
    primal: bool | None = None
    """Whether to run on the columns. None leaves it to the cost model."""
    steps: float = 0
    """How many to expect."""
    spent: float = 0.0


class StartAgain(Exception):
    """Float32, or the longer side of ``X``, has turned out a poor choice."""

    def __init__(self, attempt: Attempt) -> None:
        self.attempt = attempt


def _extremes(bases: list[KrylovBasis]) -> tuple[float, float]:
    top = max(basis.top for basis in bases)
    return min(basis.spectrum.values.min(initial=top) for basis in bases), top


class Pace:
    def __init__(
        self, data: Dataset, splits: list[Split], request: Request, attempt: Attempt
    ) -> None:
        self.data, self.request, self.costs = data, request, Costs(data)
        self.attempt, self.exact_cost = attempt, np.inf
        if self.costs.exact_fits:
            self.exact_cost = self.costs.exact(len(splits))
            if request.may_leave_one_out:
                self.exact_cost = min(self.exact_cost, self.costs.loo(request))
        dominant = self._check_units() if data.features.has_entries else np.zeros(0, np.intp)
        self.rough = attempt.rough and not len(dominant) and self._suits_float32(splits)
        if len(dominant):  # only the primal's vectors keep each column's own units
            self.attempt = attempt = replace(attempt, primal=True)
        self.by_gram = False
        self.costs = Costs(
            data,
            4 if self.rough else 8,
            attempt.primal,
            splits=len(splits) + 1,
            checks_tail=bool(splits) and request.alphas is None,
        )
        memory.require(
            10 * 8.0 * len(splits) * max(data.features.shape),
            f"Lanczos on {len(splits)} splits at once",
            "Use fewer splits, such as cv=5.",
        )
        kind = RowOperator if self.costs.dual else ColumnOperator
        self.operator = kind(data, [*splits, data.whole], self.rough)
        self.eigenvectors = (
            compute_dominant_eigenvectors(self.operator, dominant) if len(dominant) else None
        )
        self.spent, self.n_iter, self.fell_short = attempt.spent, 0, False
        self.stage, self._expected_end = Stage("Lanczos"), np.inf
        self._patience = 0.0
        working = 10 * 8 * (len(splits) + 1) * data.n_samples
        self.batches = batches(data.n_targets, min(1024 * memory.MB // working, BLOCK_TARGETS))

    def _check_units(self) -> Array:
        """Give way if the columns' units call for it. Returns the columns to deflate otherwise."""
        data = self.data
        squares = data.column_squares[data.column_squares > 0]
        is_graded = len(squares) and squares.max() > _UNITS_APART * squares.min()
        if is_graded and self.exact_cost < (_QUICK if data.features.is_sparse else np.inf):
            raise UseExact
        columns = find_dominant_columns(data)
        if len(columns) <= MAX_CANDIDATES:
            return columns
        if np.isfinite(self.exact_cost):
            raise UseExact
        if squares.max() <= 100 * _UNITS_APART * get_typical_square(data):
            return columns[:0]
        raise ValueError(
            f"{len(columns)} columns of X vary over 1000 times as much as the typical column, most "
            f"of all column {columns[0]}, and X is too large to factorize. At most "
            f"{MAX_CANDIDATES} such columns are supported. Rescale them, or pass standardize=True."
        )

    def _suits_float32(self, splits: list[Split]) -> bool:
        if not self.data.features.has_entries:
            return False
        # A column that varies far less on a training set has larger offsets there.
        scales = (self.data.get_split_scale(split) for split in splits)
        if any(scale is not None and scale.max() > 10 for scale in scales):
            return False
        squares, y_squares = self.data.column_squares, self.data.target_squares(ALL)
        raw = squares if self.data.scale is None else squares / self.data.scale**2
        sizes = np.array(
            [squares.sum(), raw.sum(), raw[raw > 0].min(initial=1.0), self.data.weight]
        )
        sizes = np.append(sizes, y_squares[y_squares > 0])
        return bool(((sizes > 1e-15) & (sizes < 1e25)).all())

    @property
    def is_free(self) -> bool:
        """Whether the job is so small, so far, that more accuracy is as good as free."""
        return min(self.spent, self.exact_cost) < NEGLIGIBLE

    def sweep(self, targets: slice, block: bool = True) -> Sweep:
        width = targets.stop - targets.start
        block &= self.costs.blocks and width <= BLOCK_TARGETS and self.eigenvectors is None
        budget = memory.installed() / 4 if self._has_cg else self.costs.krylov_bytes(width)
        return Sweep(self.operator, targets, block, budget, self.eigenvectors)

    @property
    def _has_cg(self) -> bool:
        """Conjugate gradients keep to their exact path only while all vectors are kept."""
        return any(isinstance(method, ConjugateGradients) for method in self.request.filters)

    def get_step_cost(self, sweep: Sweep) -> float:
        return self._step_cost(len(sweep.everyone), sweep.targets.stop - sweep.targets.start)

    def advance(self, sweep: Sweep, which: list[int], expected: float = np.inf) -> bool:
        """Step to the next look at the results, or as far as they are ``expected`` to need.

        False means that no step could be taken.
        """
        costs, width = self.costs, sweep.targets.stop - sweep.targets.start
        lead = sweep.processes[which[-1]]
        taken, was_free = lead.steps, self.is_free
        self._expected_end = taken + expected
        look = 2e-3 + len(which) * width / lead.width * costs.look(lead.steps, lead.width)
        if sweep.images is None and sweep.processes[which[0]].vectors is None:  # a look replays
            look += taken * self._step_cost(len(which), width)
        # This gap balances the cost of looking against that of overshooting.
        gap = np.sqrt(2 * taken * look / self._step_cost(len(which), width))
        if np.isfinite(expected):
            gap = min(np.ceil(expected), 2 * gap)
        gap = taken if self.is_free else np.clip(gap, 1, taken)
        goal = max(taken + int(gap), lead.deflated_count + _FIRST_LOOK)
        while lead.steps < goal and self.step(sweep, which):
            if was_free and not self.is_free and self.n_iter >= _FIRST_LOOK:
                break
        self.spent += look
        return lead.steps > taken

    def step(self, sweep: Sweep, which: list[int]) -> bool:
        """Take one step, if that is allowed and of any use."""
        lead, width = sweep.processes[which[-1]], sweep.targets.stop - sweep.targets.start
        limit = min(self.request.max_iter or MAX_VECTORS, MAX_VECTORS // lead.width)
        if lead.steps - lead.deflated_count >= limit:
            return False
        if all(sweep.processes[i].exhausted for i in which):
            return False
        self._reconsider(sweep, len(which), width)
        sweep.advance(which, self.by_gram)
        self.data.checked(lead.diagonals[-1])
        self.spent += self._step_cost(len(which), width)
        if lead.tolerated == 0 and lead.vectors is not None:
            self.spent += self.costs.reorthogonalising(len(which), width, lead.steps)
        self.n_iter = max(self.n_iter, lead.steps - lead.deflated_count)
        self.stage.advance()
        return True

    def _step_cost(self, splits: int, width: int) -> float:
        costs = self.costs
        product = costs.gram_pass(splits, width) if self.by_gram else costs.one_pass(splits * width)
        return product + costs.recurrence(splits, width)

    def _reconsider(self, sweep: Sweep, splits: int, width: int) -> None:
        costs, steps = self.costs, sweep.processes[-1].steps
        if self.request.engine == "auto":
            if self.spent > max(self.exact_cost + NEGLIGIBLE, self._patience):
                raise UseExact
            if self._on_longer_side and self._had_better_turn(sweep, splits, width):
                raise self._second_attempt(self.rough)
        if not self.by_gram and self._gram_pays(sweep, splits, width):
            self.operator.form_grams(np.dtype(np.float32 if self.rough else np.float64))
            self.by_gram, self.spent = True, self.spent + costs.rough_gram
            self._patience = self.spent + self.exact_cost / 3  # its steps have just become cheap
            self.stage = Stage("Lanczos")
        if self.by_gram and self.request.engine == "auto":  # speed has been put before memory
            sweep.budget = max(sweep.budget, self.data.features.nbytes)
        if steps >= _LONG_RUN:
            sweep.budget = max(sweep.budget, 64 * memory.MB)
        if (
            sweep.processes[-1].width > 1
            or costs.reorthogonalising(splits, width, self.data.side) < 0.01
        ):
            return
        # Without reorthogonalising, single vectors reach the same limits in more steps.
        optional = not (self._has_cg or costs.blocks)
        price = costs.reorthogonalising(splits, width, steps) / self._step_cost(splits, width)
        # Mending only now and then leaves a trace of the top eigenvector, which the dual magnifies.
        drift = _DRIFT if price > 0.05 and not costs.dual else 0.0
        tolerated = np.inf if optional and price > (1 if costs.dual else 2) else drift
        for process in sweep.processes:
            process.tolerated = max(process.tolerated, tolerated)
        if tolerated == np.inf and self.data.features.is_sparse and sweep.images is not None:
            sweep.drop_fold_vectors()

    def _had_better_turn(self, sweep: Sweep, splits: int, width: int) -> bool:
        """Whether to start again on the shorter side, where a Gram matrix makes steps cheap."""
        if splits < len(self.operator.splits):  # only the chosen model is left to finish
            return False
        gram, rest = self.costs.rough_gram, self._expected_end - sweep.processes[-1].steps
        if np.isfinite(rest) and self.spent > gram / 3:
            return rest * self._step_cost(splits, width) > gram or self.spent > 2 * gram
        return self.spent > 1.3 * gram or (sweep.is_full and self.data.features.is_resident)

    @property
    def _on_longer_side(self) -> bool:
        return self.costs.dual != self.data.is_wide and self.attempt.primal is None

    def _second_attempt(self, rough: bool) -> StartAgain:
        steps = max(2 * self.n_iter, self._foreseen)
        return StartAgain(Attempt(rough, not self.data.is_wide, steps, self.spent))

    @property
    def _has_folds(self) -> bool:
        return len(self.operator.splits) > 1

    @property
    def _foreseen(self) -> float:
        """The step at which a run without folds should end, or 0 while that is unclear."""
        if self._has_folds or self.n_iter < _FORESIGHT or not np.isfinite(self._expected_end):
            return 0.0
        return self._expected_end

    def _gram_pays(self, sweep: Sweep, splits: int, width: int) -> bool:
        """A run is expected to go on about as long as it has gone, and at least a typical time.

        Once the folds are done, the chosen model needs little more.
        """
        costs, steps = self.costs, sweep.processes[-1].steps
        size = costs.gram_bytes(len(self.operator.splits))
        if (
            costs.dual != self.data.is_wide
            or not self.data.features.has_entries
            or self.eigenvectors is not None
            or (costs.dual and self.operator.split_scales is not None)
            or not memory.fits(4 * size)
        ):
            return False
        likely = steps * (2 if splits == len(self.operator.splits) else 1.25)
        expected = max(self.attempt.steps or costs.typical_steps(width), likely, self._foreseen)
        ahead = (expected - steps) * len(self.batches)
        saving = ahead * (costs.one_pass(splits * width) - costs.gram_pass(splits, width))
        price = costs.rough_gram - (costs.tail_gram_saving if splits > 1 else 0.0)
        if size <= costs.krylov_bytes(width) / 2:
            return saving > price
        return self.request.engine == "auto" and (
            saving > 1.5 * price or (saving > 0 and sweep.is_full)
        )

    def in_float64(self) -> StartAgain:
        return self._second_attempt(rough=False)

    @property
    def _uses_float32(self) -> bool:
        return self.operator.products.dtype == np.float32 or (self.by_gram and self.rough)

    def _rounding(self, bases: list[KrylovBasis], alpha: float) -> float:
        """The relative error to expect from float32 in the fit at an alpha."""
        if not self._uses_float32:
            return 0.0
        bottom, top = _extremes(bases)
        scale = alpha + self.request.smallest_penalty * self.data.weight + bottom
        return max(self._estimate_float32_error(bases) / scale, _FLOAT32_ERROR) if top else 0.0

    def _estimate_float32_error(self, bases: list[KrylovBasis]) -> float:
        """The size of the operator's rounding error."""
        data, top = self.data, _extremes(bases)[1]
        largest = data.column_squares.max()
        # Errors of the size of the top eigenvalue average out over the columns that share it.
        size = max(top / np.sqrt(data.side), 5 * largest * self.by_gram)
        if self.costs.dual:  # where the second half of a pass magnifies those of the first
            size = 8 * np.sqrt(top * max(top / data.n_features, largest))
        return _FLOAT32_ERROR * max(size, 3 * max(basis.weak_product_norm for basis in bases))

    @staticmethod
    def find_squaring_limit(bases: list[KrylovBasis]) -> float:
        """The smallest alpha at which products with ``X'X`` in float64 are sure to be accurate."""
        return _RESOLVED * max(basis.norm for basis in bases)

    def find_precision_limit(self, bases: list[KrylovBasis], accuracy: float) -> float:
        """The smallest alpha at which rounding leaves a fit within a relative ``accuracy``."""
        is_unresolved = any(basis.unresolved for basis in bases)
        limit = self.find_squaring_limit(bases) if is_unresolved else 0.0
        if self._uses_float32:
            bottom, error = _extremes(bases)[0], self._estimate_float32_error(bases)
            limit = max(limit, error / accuracy - (0.0 if is_unresolved else bottom))
        return limit - self.request.smallest_penalty * self.data.weight

    def doubts_float32(self, bases: list[KrylovBasis], alpha: float, accuracy: float) -> bool:
        """Whether its error might reach a quarter of the accuracy, and so must be measured."""
        # A library may add up all rows in one float32 sum, whose error grows with their number.
        worst = self._rounding(bases, alpha) * (2 + np.sqrt(self.data.n_samples) / 16)
        return bool(worst > accuracy / 4)

    def check_resolution(self, bases: list[KrylovBasis], alpha: float, accuracy: float) -> None:
        """Give way if rounding may spoil the fit at an alpha by more than a relative accuracy."""
        rounding, (bottom, top) = self._rounding(bases, alpha), _extremes(bases)
        alpha += self.request.smallest_penalty * self.data.weight
        # A start from X'y has no part in the null space, until rounding gives it one.
        is_clean = not (self._has_folds or self.costs.dual) and alpha > 100 * _RESOLVED * top
        if self._on_longer_side and alpha < bottom / 4 and not is_clean:
            # Beneath the spectrum, the longer side's null space is all that is left to slow it.
            raise self._second_attempt(self.rough)
        if rounding > accuracy:
            raise self.in_float64()
        if alpha < self.find_squaring_limit(bases) and any(basis.unresolved for basis in bases):
            affordable = _QUICK + 10 * self.spent if self.data.features.is_sparse else np.inf
            if self.exact_cost < affordable:
                raise UseExact

    def prefer_exact(self) -> None:
        """Give way now, if a long second attempt would probably end that way."""
        if self.request.engine == "auto" and self.exact_cost < 6 * self.spent:
            raise UseExact

    def give_way_if_cheaper(self, cost: float) -> None:
        """Hand over to the exact engine if that takes less than ``cost`` nominal seconds."""
        if (
            self.request.engine == "auto"
            and self.request.max_iter is None
            and self.exact_cost < cost
        ):
            raise UseExact

    def stopped_short(self) -> None:
        """Lanczos may take no more steps, and has not converged."""
        if self.n_iter == self.request.max_iter:
            cause = f"max_iter={self.n_iter} ended it. Raise max_iter, or leave it out."
        elif np.isfinite(self.exact_cost):
            raise UseExact
        else:
            cause = (
                f"it reached its limit of {MAX_VECTORS} vectors, and X is too large to factorise. "
                "Pass larger alphas, or standardize=True."
            )
        if not self.fell_short:
            warnings.warn(f"Lanczos has not converged: {cause}", ConvergenceWarning, stacklevel=2)
        self.fell_short = True
