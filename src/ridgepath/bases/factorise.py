"""Dense factorisations that know which of their small eigenvalues to believe."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.linalg

from ridgepath.bases.basis import IllConditioned
from ridgepath.runtime import threads
from ridgepath.runtime.arrays import EPS, Array
from ridgepath.runtime.devices import HOST, Device

GRADED = 1e4  # sums of squares of columns that differ by more are worth evening out
_FLOAT32_TRUST = 2e-5  # float32 moves eigenvalues by up to 5e-7 of the largest
_SLOW_ORDER = 3000  # a factorisation of this order takes seconds
_HARMLESS_ALPHA = 1e-8  # relative to the top eigenvalue: rounding in the Gram matrix cannot show


@dataclass(frozen=True)
class Demand:
    """How far down a factorisation must be right.

    ``smallest`` is the least alpha that will be asked for, penalty included. Eigenvalues of a Gram
    matrix are believed down to ``trust`` times the largest. ``resolution`` is the relative rounding
    error in the data, beneath which a direction counts as absent. ``rough`` allows float32, where
    the eigenvalues are close enough together.
    """

    smallest: float
    trust: float
    resolution: float
    rough: bool = False
    device: Device = HOST


@dataclass(frozen=True)
class Eigen:
    """Positive eigenvalues, ascending, and their vectors in columns."""

    values: Array
    vectors: Array
    error: float
    """The error in ``U'U = I``, when ``U`` is built from them."""
    smallest: float = 0.0
    """The least alpha for which they are right."""


def lapack(function: Callable[..., Any], matrix: Array, **options: Any) -> Any:
    if min(matrix.shape) < _SLOW_ORDER:
        return function(matrix, **options)
    return threads.interruptible(lambda: function(matrix, **options))


def eigen(
    gram: Array, sizes: Array, demand: Demand, energy: Callable[[Array], float], spare: int = 0
) -> Eigen:
    """Diagonalise ``gram = B'B``, or raise ``IllConditioned``.

    ``sizes`` is the diagonal before centring, which sets the rounding error. ``energy(v)`` is
    ``|B v|^2`` taken from the data, less what the rounding of its offsets explains: it tells a true
    null space, as repeated columns make, from one that squaring made. The ``spare`` smallest
    eigenvalues are known to be zero.
    """
    if demand.rough and len(gram) > spare and (found := _rough_eigen(gram, demand, spare)):
        return found
    values, vectors = lapack(demand.device.eigh, gram)
    values, vectors = values[spare:], vectors[:, spare:]
    if not len(values) or not sizes.any():
        return Eigen(values[:0], vectors[:, :0], EPS)
    top = max(values[-1], sizes.max())
    weak = int(np.searchsorted(values, demand.trust * top))
    smallest = 0.0
    if weak and demand.smallest >= _HARMLESS_ALPHA * top:
        weak, smallest = int(np.searchsorted(values, 8 * EPS * top)), _HARMLESS_ALPHA * top
    elif weak:
        probe = vectors[:, :weak] @ np.random.default_rng(0).standard_normal(weak)
        leak = (8 * EPS * top) ** 2 * (1 / values[weak:]).sum() * (probe @ probe)
        if energy(probe) > leak + demand.resolution**2 * (sizes @ probe**2):
            raise IllConditioned
    values, vectors = values[weak:], vectors[:, weak:]
    error = EPS * top / (values.min(initial=top) + demand.smallest)
    return Eigen(values, vectors, error, smallest)


def _rough_eigen(gram: Array, demand: Demand, spare: int) -> Eigen | None:
    eigh: Any = demand.device.eigh
    if demand.device is HOST:  # NumPy would work in float64
        from ridgepath.data.kernels import eigh

    unit = gram.trace() or 1.0
    values, vectors = lapack(eigh, (gram / unit).astype(np.float32))
    values = unit * values[spare:].astype(np.float64)
    if values[0] <= 0 or values[0] + demand.smallest < _FLOAT32_TRUST * values[-1]:
        return None
    return Eigen(values, vectors[:, spare:], 1e-6)


def column_eigen(
    gram: Array, sizes: Array, demand: Demand, energy: Callable[[Array], float]
) -> Eigen:
    """``eigen`` for ``X'X``, whose columns may be in wildly different units."""
    if sizes.max() * demand.trust * GRADED < sizes.min() + demand.smallest:
        try:
            return eigen(gram, sizes, demand, energy)
        except IllConditioned:
            if sizes.max() < GRADED * sizes.min():
                raise
    norms = np.sqrt(sizes)
    even = eigen(
        gram / norms / norms[:, None],
        np.ones(len(norms)),
        replace(demand, smallest=demand.smallest / sizes.max(), rough=False),
        lambda probe: energy(probe / norms),
    )
    vectors, singular, _ = graded_svd(norms[:, None] * even.vectors * np.sqrt(even.values))
    return Eigen(singular**2, vectors, even.error, even.smallest * sizes.max())


def graded_svd(matrix: Array) -> tuple[Array, Array, Array]:
    """``U, s, V`` with ``s`` ascending, for a tall matrix whose rows may differ wildly in size."""
    if not matrix.size:
        return matrix, np.zeros(0), np.zeros((0, 0))
    if matrix.shape[1] > 100:
        U, s, Vt = lapack(np.linalg.svd, matrix, full_matrices=False)
        norms = np.linalg.norm(matrix, axis=1)
        if s[-1] > 1e-9 * s[0] or norms.max() ** 2 < GRADED * norms.min() ** 2:
            return U[:, ::-1], s[::-1], Vt[::-1].T
    # Jacobi rotations with full pivoting keep even the tiniest singular value's relative accuracy.
    s, U, V, scaling, _, failed = scipy.linalg.lapack.dgejsv(matrix, joba=2, jobr=0, jobp=0)
    if failed:
        raise np.linalg.LinAlgError("The Jacobi SVD of X did not converge.")
    return U[:, ::-1], s[::-1] * (scaling[0] / scaling[1]), V[:, ::-1]
