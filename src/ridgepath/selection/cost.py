"""The cost model that picks the splits and the engine.

Costs are nominal seconds on two AVX2 cores. Only their ratios matter, and they are constants, not
timings, so that the same input always gives the same model.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ridgepath.bases.exact import bytes_needed
from ridgepath.data.dataset import MANY_TARGETS, Dataset
from ridgepath.data.sparse import DENSE_ENOUGH, Sparse
from ridgepath.data.storage import POOLED_WIDTH
from ridgepath.filters import GradientFlow
from ridgepath.runtime import memory
from ridgepath.selection.left_out_many import are_many
from ridgepath.selection.request import Request

_PRODUCT = 2.4e-11  # one multiply-add in a large float64 matrix product
_KERNEL = 3.5e-11  # one in the compiled dense kernels
_READ = 1.8e-10  # one float64 read from memory
_ELEMENTWISE = 1e-9
_SPARSE = 3e-9  # one stored entry, there and back, for up to eight lanes

NEGLIGIBLE = 0.05
"""Work that is not worth saving at any cost in accuracy."""
CHEAP_LOO = 0.25
CHEAP_FACTORIZATION = 10.0
"""Up to here, a result that only the exact engine gives is worth its price."""
_DUAL_TAIL_STEPS = 3  # the steps to resolve all alphas on wide data, over those to the best one
_CHEAP_DIRECT_CURVES = 0.5
_DIRECT_CURVES_RATIO = 5  # to the seconds that Lanczos has taken
BLOCK_TARGETS = 32


@dataclass(frozen=True)
class Costs:
    data: Dataset
    item_size: int = 8
    """Of the arithmetic in Lanczos's passes and Gram matrices."""
    primal: bool | None = None
    """Whether Lanczos must run on the columns, or on the rows. None leaves it open."""
    splits: int = 6
    """How many training sets Lanczos runs on, where that decides its side."""
    as_resident: bool = False
    """Price the job as if the data were in memory, for choices that change the answer."""
    checks_tail: bool = False
    """Whether the search must cover all alphas, which takes the shorter side of ``X``."""

    @property
    def _speedup(self) -> float:
        return 1.0 if self.as_resident else self.data.device.speedup

    def _reading(self, axis: int) -> float:
        return 0.0 if self.as_resident else self.data.features.reading_seconds(axis)

    @property
    def exact_fits(self) -> bool:
        return self.data.features.has_entries and memory.fits(bytes_needed(self.data))

    @cached_property
    def gram(self) -> float:
        data, features = self.data, self.data.features
        full = float(len(data.rows)) * data.n_features
        seconds = full * (_PRODUCT * data.side / 2 + _ELEMENTWISE)
        if features.is_sparse and features.entries < DENSE_ENOUGH * full:
            pairs = features.entries**2 / max(features.shape)
            if isinstance(features, Sparse):
                matrix = features.matrix
                counts = np.bincount(matrix.indices) if data.is_wide else np.diff(matrix.indptr)
                pairs = float(np.square(counts, dtype=np.float64).sum())
            seconds = _SPARSE * (pairs + data.side**2 * (1 if data.is_wide else 5))
        speedup = 1.0 if features.is_resident else self._speedup
        return seconds / speedup + self._reading(int(data.is_wide))

    @staticmethod
    def eigen(order: float) -> float:
        return order**2 * (7e-11 * order + 6e-8) + 3e-4

    def _count_grams(self, splits: int) -> int:
        """Training sets with their own column scales cannot share the Gram matrix of the rows."""
        return splits if self.data.standardize and self.data.is_wide else 1

    def _cholesky(self, order: float) -> float:
        """Forming, factorizing and testing one matrix."""
        seconds = order**2 * (_PRODUCT * order / 4 + 2 * _ELEMENTWISE)
        return 1e-3 + seconds * (1.0 if self.data.features.is_sparse else self.item_size / 8)

    def direct_curves(self, folds: int, width: int, has_grams: bool) -> float:
        """The curves at small alphas, by Cholesky factorizations and shift-and-invert Lanczos."""
        data = self.data
        order = min(data.side, len(data.rows) * (1 - 1 / max(folds, 2)))
        matrices = self._count_grams(folds) + 2 if data.is_wide else 2 * folds + 2
        entries = 0 if data.features.has_entries else data.n_samples * data.n_features
        if not memory.fits(8.0 * (matrices * data.side**2 + entries)):
            return np.inf
        steps = 24 * (2e-4 + order**2 * max(_READ, _KERNEL * width) * self.item_size / 8)
        each = self._cholesky(order) + steps + self._reading(0)
        seconds = 1.5 * folds * each + self.one_pass(12 * width)
        if not data.features.has_entries:
            seconds += data.side * self.one_pass(1) / 2
        return seconds + (0.0 if has_grams else self.rough_gram * self._count_grams(folds))

    def can_afford_direct_curves(self, cost: float, spent: float) -> bool:
        """On dense data they cost about one direct solve. On sparse data that can be far more."""
        features = self.data.features
        if features.has_entries and not features.is_sparse:
            return bool(np.isfinite(cost))
        # A LinearOperator shows no columns from which to predict the tail instead.
        cheap = _CHEAP_DIRECT_CURVES if features.has_entries else CHEAP_FACTORIZATION / 2
        return cost <= max(cheap, _DIRECT_CURVES_RATIO * spent)

    @staticmethod
    def count_affordable_columns(spent: float) -> int:
        """The order of a Cholesky factorization that adds about a tenth to the seconds spent."""
        return int(np.cbrt(0.4 * max(spent, NEGLIGIBLE) / _PRODUCT))

    @property
    def gram_bound_rows(self) -> int:
        """How many rows bound ``X'X`` from below. A sparse sample would miss the rare columns."""
        count = len(self.data.rows)
        sample = max(2 * self.data.n_features + 100, count // 16)
        return count if self.data.features.is_sparse else min(sample, count)

    def gram_bound(self, has_grams: bool) -> float:
        share = 0.0 if has_grams else self.gram_bound_rows / len(self.data.rows)
        return share * self.rough_gram + self._cholesky(self.data.n_features)

    @property
    def tail_gram_saving(self) -> float:
        """The part of the tail's cost that Gram matrices spare, once Lanczos has formed them."""
        if not self.checks_tail or self.data.features.is_sparse:
            return 0.0
        if self.data.is_wide:  # about half of all searches end in Cholesky factorizations
            return self.rough_gram / 2
        return self.gram_bound(False) - self.gram_bound(True)

    def suits_gram_bound(self, direct_cost: float, has_grams: bool) -> bool:
        if self.data.is_wide or not self.data.features.has_entries:
            return False
        return self.gram_bound(has_grams) < direct_cost / 3

    def _target_product(self, rows: float) -> float:
        """One product of a matrix of eigenvectors with every target."""
        speed = _PRODUCT * self.data.work_dtype.itemsize / 8 / self._speedup
        return rows * self.data.side * self.data.n_targets * speed

    def exact(self, folds: int) -> float:
        data = self.data
        n, order = len(data.rows), min(data.side, len(data.rows) * (1 - 1 / max(folds, 2)))
        eigen = (self.eigen(data.side) + folds * self.eigen(order)) / self._speedup**0.5
        factorising = self.gram * self._count_grams(folds + 1) + eigen
        if data.is_wide:  # two more passes carry the mean and the path back to the features
            factorising += 2 * _ELEMENTWISE * data.features.entries
        many = data.n_targets >= MANY_TARGETS
        if many and folds and n >= 2 * folds * (data.side + 2):  # stand-ins replace the rows
            return factorising + self._target_product(2 * n + folds * data.side * (7 + folds))
        if data.is_wide or many:
            return factorising + self._target_product(
                n * (1 + folds + (6 if many else 100 * (folds > 0)))
            )
        return factorising + self._target_product(200 * folds * data.side)

    def loo(self, request: Request) -> float:
        data, n, filters = self.data, len(self.data.rows), request.filters
        n_alphas = 70 if request.alphas is None else len(request.alphas)
        columns = sum(250 if isinstance(m, GradientFlow) else n_alphas for m in filters)
        vectors = 0.0 if data.is_wide else _PRODUCT * data.features.entries * data.side
        targets, penalised = data.n_targets, any(method.penalty for method in filters)
        by_shapes = request.explore and not (penalised or request.scoring.needs_products)
        if are_many(data) and by_shapes and columns > 60:
            shapes, item = (14, 0.5) if data.work_dtype == np.float32 else (25, 1.0)
            mixing = n * (1e-5 * (1 + targets / 256) + 2.5e-7 * targets * item)
            scoring = self._target_product(n * min(shapes, data.side)) + mixing
            return self.exact(0) + vectors + 1.3 * scoring
        elementwise = 3 * _ELEMENTWISE * n * columns * targets
        if data.weighted and penalised:
            elementwise += n * (1e-4 + 10 * _ELEMENTWISE * columns * data.side)
        scoring = self._target_product(n * columns) * (1 + 1 / targets)
        return self.exact(0) + vectors + scoring + elementwise

    @property
    def blocks(self) -> bool:
        """Whether passes are so dear that the targets had better share one Krylov space."""
        return self.data.features.entries >= 300 * self.data.side

    def _pass(self, lanes: int, dual: bool) -> float:
        features = self.data.features
        reading = min(self._reading(0), self._reading(1)) * (1 if features.fuses(dual) else 2)
        speedup = 1.0 if features.is_resident else self._speedup
        return self._arithmetic(lanes, dual) / speedup + reading

    def _arithmetic(self, lanes: int, dual: bool) -> float:
        features = self.data.features
        if not features.has_entries:
            return lanes * features.entries * _ELEMENTWISE
        if features.is_sparse:
            groups = -(-lanes // 8) if lanes > 1 else 0.4
            return groups * (_SPARSE * features.entries + 8e-9 * sum(features.shape))
        fused, stored = features.fuses(dual), features.dtype.itemsize
        arithmetic = (
            2 * _KERNEL * max(lanes, 3) * (self.item_size / 8 if fused or stored < 8 else 1)
        )
        reading = _READ * stored / 8 * (1 if fused else 2)
        return features.entries * (max(arithmetic, reading) + 0.4 * min(arithmetic, reading))

    @cached_property
    def dual(self) -> bool:
        """Whether Lanczos runs on the rows. It takes the smaller side, unless only the larger can
        be read once a step, and its longer vectors fit the budget, and no Gram matrix is likely."""
        if self.primal is not None:
            return not self.primal
        data, wide = self.data, self.data.is_wide
        width = min(data.n_targets, BLOCK_TARGETS)
        lanes, steps, longer = (
            self.splits * width,
            self.typical_steps(width),
            max(data.features.shape),
        )
        # Where reading is dear, a second reading for each step costs more than any memory.
        roomy = 1.5 * steps * 8 * lanes * longer <= data.features.nbytes / 5
        roomy = (roomy and not self.checks_tail) or self._reading(0) > 0
        if (
            roomy
            and not data.features.fuses(wide)
            and self.rough_gram > steps * self._pass(lanes, not wide) / 2
        ):
            return not wide
        return wide

    @property
    def dimension(self) -> int:
        return self.data.n_samples if self.dual else self.data.n_features

    def one_pass(self, lanes: int) -> float:
        return self._pass(lanes, self.dual)

    @property
    def rough_gram(self) -> float:
        reading = self._reading(int(self.data.is_wide))
        always_double = self.data.features.is_sparse or self.data.n_features <= POOLED_WIDTH
        share = 1.0 if always_double else self.item_size / 8
        return reading + (self.gram - reading) * share

    def gram_pass(self, splits: int, width: int) -> float:
        matrices, lanes = (1, splits * width) if self.dual else (splits, width)
        return matrices * self.dimension**2 * max(_KERNEL * lanes, _READ) * self.item_size / 8

    def gram_bytes(self, splits: int) -> float:
        return (1 if self.dual else splits + 1) * self.dimension**2 * self.item_size

    def recurrence(self, splits: int, width: int) -> float:
        """A step's work between the passes, without reorthogonalising."""
        return 1e-4 + splits * (7e-5 + 6 * _ELEMENTWISE * width * self.dimension)

    def reorthogonalising(self, splits: int, width: int, steps: int) -> float:
        each = max(1.5 * _READ, 3 * _PRODUCT * width if self.blocks else 0.0)
        return splits * width * steps * self.dimension * each

    def look(self, steps: int, width: int) -> float:
        """Diagonalising one Krylov space, and scoring its fold."""
        order = steps * width
        diagonalising = self.eigen(order) if width > 1 else 5e-8 * order**2
        return 4e-4 + diagonalising + _PRODUCT * self.data.n_samples * (order + 50) ** 2 / 5

    def typical_steps(self, width: int) -> float:
        steps = 45.0 / width**0.2 if self.blocks else 60.0
        if self.data.is_wide:  # few rows see only the top of the spectrum
            steps *= min(self.data.side / 2000, 1.0) ** 0.4
            steps *= _DUAL_TAIL_STEPS if self.checks_tail else 1
        return min(steps, self.data.side / (width if self.blocks else 1) + 1)

    def krylov(self, folds: int) -> float:
        splits, targets = folds + 1, self.data.n_targets
        width = min(targets, BLOCK_TARGETS)
        steps, repeats = self.typical_steps(width), targets / width
        between = steps * self.recurrence(splits, width)
        if self.blocks:
            between += steps * self.reorthogonalising(splits, width, int(steps / 2))
            between += 2 * splits * self.eigen(steps * width)
        else:
            between += 4 * splits * width * self.eigen(steps)
        passes = repeats * steps * self.one_pass(splits * width)
        on_gram = self.rough_gram + repeats * steps * self.gram_pass(splits, width)
        starting = 2.5 * self.one_pass(splits)  # the columns' spreads, the means and X'y
        seconds = 0.01 + starting + min(passes, on_gram) + repeats * between
        tail = self.direct_curves(folds, width, passes > on_gram) if folds else np.inf
        return seconds + (repeats * tail / 2 if self.can_afford_direct_curves(tail, seconds) else 0)

    def krylov_bytes(self, width: int) -> float:
        """What Lanczos may keep: with its working arrays, a quarter of a large dense ``X``."""
        features = self.data.features
        if features.is_sparse or not features.has_entries:
            return min(max(16 * features.nbytes, 512 * memory.MB), memory.installed() / 4)
        working = 60 * 8 * width * sum(features.shape)
        least = 256 * memory.MB if self._reading(0) else 0
        return max(features.nbytes / 5 - working, 16 * memory.MB * width, least)

    def engine(self, folds: int) -> str:
        return "exact" if self.exact_fits and self.exact(folds) <= self.krylov(folds) else "krylov"

    def loo_is_cheap(self, request: Request, folds: int) -> bool:
        """Whether leave-one-out is quick and the data small enough to gain, or it beats folds."""
        engine = request.engine
        if engine == "krylov" or request.max_iter or not self.exact_fits:
            return False
        loo, n = self.loo(request), len(self.data.rows)
        # Targets that share their alpha average out the noise of the folds.
        sharing = 1 if request.per_target else min(self.data.n_targets, 9)
        if loo <= CHEAP_LOO and n * sharing**0.5 <= max(1000, 20 * self.data.n_features):
            return True
        return loo <= min(self.exact(folds), np.inf if engine == "exact" else self.krylov(folds))
