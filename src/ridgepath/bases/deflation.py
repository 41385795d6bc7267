"""The eigenvectors that belong to columns in far larger units than the rest.

Their eigenvalues leave the others no digits in Lanczos's tridiagonal matrix. Kept apart from the
recurrence they cost nothing, and one Krylov space still serves every alpha and method.
"""

import numpy as np

from ridgepath.data.dataset import Dataset
from ridgepath.data.operators import Operator
from ridgepath.runtime.arrays import EPS, Array

# Both are ratios to the median column's sum of squares.
_DOMINANT = 1e8  # eigenvalues above this are deflated
_CANDIDATE = 1e6  # columns above this start the subspace iteration
MAX_CANDIDATES = 512
_STAGE_RANGE = 1e-4  # eigenvalues are accepted down to this share of the largest that is left
_MAX_ITERATIONS = 40


def get_typical_square(data: Dataset) -> float:
    """The median sum of squares among the columns that vary."""
    squares = data.column_squares[data.column_squares > 0]
    return float(np.median(squares)) if len(squares) else 1.0


def find_dominant_columns(data: Dataset) -> Array:
    """The indices of the largest columns, in descending order, if any needs deflation."""
    ratios = data.column_squares / get_typical_square(data)
    columns = np.flatnonzero(ratios > _CANDIDATE if ratios.max() > _DOMINANT else [])
    return columns[np.argsort(-ratios[columns])]


def compute_dominant_eigenvectors(operator: Operator, columns: Array) -> Array:
    """Orthonormal eigenvectors of shape (training sets, vectors, features), padded with zeros."""
    typical = get_typical_square(operator.data)
    found = [_iterate_subspace(operator, i, columns, typical) for i in range(len(operator.splits))]
    count = max(map(len, found))
    return np.array([np.pad(vectors, [(0, count - len(vectors)), (0, 0)]) for vectors in found])


def _iterate_subspace(operator: Operator, index: int, columns: Array, typical: float) -> Array:
    """Subspace iteration that locks converged vectors, from the largest eigenvalue down.

    Only whole vectors are combined, so their tiny entries keep their relative accuracy.
    """
    locked, block = np.zeros((0, operator.dimension)), np.zeros((len(columns), operator.dimension))
    block[np.arange(len(columns)), columns] = 1.0
    for _ in range(_MAX_ITERATIONS):
        if not len(block := _orthonormalize(block, locked)):
            break
        products = _project_out(operator.apply([index], block[None], False)[0][0], locked)
        values, rotation = np.linalg.eigh(block @ products.T)
        if values[-1] < _DOMINANT * typical:
            break
        values, rotation = values[::-1], rotation.T[::-1]
        residuals = rotation @ _project_out(products, block)
        # The coupling that deflation ignores then moves a fit by a share of about 1e-8.
        is_converged = np.vecdot(residuals, residuals) <= EPS * values * typical
        is_converged &= values > _STAGE_RANGE * values[0]
        locked = np.vstack([locked, rotation[is_converged] @ block])
        block = rotation[~is_converged] @ (block if is_converged.any() else products)
    return locked


def _project_out(vectors: Array, basis: Array) -> Array:
    for _ in range(2):
        vectors = vectors - (vectors @ basis.T) @ basis
    return vectors


def _orthonormalize(vectors: Array, locked: Array) -> Array:
    """Gram-Schmidt against ``locked`` and the earlier rows. Dependent rows are dropped."""
    basis, count = np.vstack([locked, vectors]), len(locked)
    for vector in vectors:
        remainder = _project_out(vector, basis[:count])
        if (norm := np.linalg.norm(remainder)) > 1e3 * EPS * np.linalg.norm(vector):
            basis[count], count = remainder / norm, count + 1
    return basis[len(locked) : count]
