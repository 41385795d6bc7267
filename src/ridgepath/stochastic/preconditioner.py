"""The preconditioner ``P = (I + time * H)^-1`` on a block of columns, for a low-rank ``H``.

``P`` damps the eigenvectors of the rows' covariance ``H`` that have converged by ``time``, and
leaves the weak ones alone. Steps can then be far longer, while the weak directions still converge
in the order of their eigenvalues. Early stopping therefore regularizes as it does without ``P``.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse

from ridgepath.runtime import threads
from ridgepath.runtime.arrays import Array, batches
from ridgepath.stochastic.rows import DenseRows, Rows, SparseRows

_PIECE_ENTRIES = 2**19
MIN_DENSITY = 0.05


def choose_columns(density: Array, max_count: int) -> Array:
    """The columns to precondition: all, unless there are over ``max_count`` and most are sparse.

    Preconditioning fills a column in, so in wide sparse data it is kept to the dense columns.
    """
    dense = np.flatnonzero(density >= MIN_DENSITY)
    return dense if len(density) > max(max_count, 2 * len(dense)) else np.arange(len(density))


@dataclass(frozen=True, eq=False)
class Preconditioner:
    """A change of coordinates in which plain SGD is preconditioned SGD.

    ``basis``, of shape (columns, rank), holds orthonormal eigenvectors over the scaled
    ``columns``, and ``damping`` the eigenvalues of ``P``. A transformed row is the row with its
    component in ``basis`` removed, followed by that component's coordinates times
    ``sqrt(damping)``. If ``basis`` spans every feature, only the coordinates remain.

    ``scale`` has an entry for each feature. Columns outside the block are left uncentered and
    unscaled, so that sparse rows stay sparse.
    """

    columns: Array
    basis: Array
    damping: Array
    scale: Array
    time: float

    @property
    def is_partial(self) -> bool:
        """Whether some features are outside the block."""
        return len(self.columns) < len(self.scale)

    @property
    def _offset(self) -> int:
        """The index of the first coordinate in a transformed row."""
        return 0 if len(self.damping) == len(self.scale) else len(self.scale)

    @property
    def width(self) -> int:
        return self._offset + len(self.damping)

    def pad_features(self, values: Array, block_value: float) -> Array:
        """A value for each transformed column: ``values`` outside the block."""
        padded = np.full(self.width, block_value)
        if self.is_partial:
            padded[: self._offset] = values
            padded[self.columns] = block_value
        return padded

    def get_penalty_factors(self) -> Array:
        """The multiple of the penalty that each transformed column has."""
        return np.append(np.ones(self._offset), self.damping)

    def transform_rows(self, rows: Rows, indices: Array, centre: Array) -> Rows:
        """``rows[indices]`` in the new coordinates, with the block centered on ``centre``."""
        block = rows.read_block(indices, self.columns, centre)
        block *= self.scale[self.columns]
        coordinates = block @ self.basis
        if self._offset:
            block -= coordinates @ self.basis.T
        coordinates *= np.sqrt(self.damping)
        if not self.is_partial:
            return DenseRows(np.hstack([block, coordinates]) if self._offset else coordinates)
        if isinstance(rows, SparseRows):
            return SparseRows(self._replace_block(rows.read_csr(indices), block, coordinates))
        features = rows.read_block(indices, np.arange(self._offset), np.zeros(self._offset))
        features[:, self.columns] = block
        return DenseRows(np.hstack([features, coordinates]))

    def transform_all(self, rows: Rows, centre: Array) -> Rows:
        """``transform_rows`` of every row, in pieces that run in parallel."""

        def transform_piece(piece: slice) -> Any:
            with np.errstate(over="ignore", invalid="ignore"):  # on rows of zero weight
                return self.transform_rows(rows, np.arange(piece.start, piece.stop), centre).X

        parts = threads.run(transform_piece, self.split_rows(rows, rows.X.shape[0]))
        if scipy.sparse.issparse(parts[0]):
            return SparseRows(scipy.sparse.vstack(parts, format="csr"))
        return DenseRows(np.vstack(parts))

    def _replace_block(self, matrix: Any, block: Array, coordinates: Array) -> Any:
        """``matrix`` with ``block`` in ``columns`` and with ``coordinates`` appended."""
        outside = self.pad_features(np.ones(self._offset), 0.0)
        row_count, values = len(block), np.hstack([block, coordinates])
        shape = row_count, self.width
        kept = matrix.data * outside[matrix.indices], matrix.indices, matrix.indptr
        columns = np.append(self.columns, np.arange(self._offset, self.width))
        starts = np.arange(row_count + 1) * len(columns)
        dense = values.ravel(), np.tile(columns, row_count), starts
        return scipy.sparse.csr_array(kept, shape) + scipy.sparse.csr_array(dense, shape)

    def compute_norms(self, rows: Rows, indices: Array, centre: Array) -> Array:
        """The squared norms of ``rows[indices]``, centered, scaled and transformed."""
        new_centre = self.pad_features(centre - rows.shift, 0.0)
        squares, norms = self.pad_features(self.scale, 1.0) ** 2, np.empty(len(indices))
        for piece in self.split_rows(rows, len(indices)):
            transformed = self.transform_rows(rows, indices[piece], centre)
            every = np.arange(piece.stop - piece.start)
            norms[piece] = transformed.norms(every, new_centre, squares)
        return norms

    def count_row_entries(self, rows: Rows) -> float:
        """The mean number of stored entries in a transformed row."""
        if self.is_partial and isinstance(rows, SparseRows):
            return rows.stored / rows.X.shape[0] + len(self.columns) + len(self.damping)
        return self.width

    def split_rows(self, rows: Rows, row_count: int) -> list[slice]:
        """Slices of ``row_count`` rows that are small enough to transform at once."""
        return batches(row_count, max(_PIECE_ENTRIES / self.count_row_entries(rows), 64))

    def decode_row(self, encoded: Array, centre: Array, shift: Array) -> Array:
        """The row that ``transform_rows`` maps to ``encoded``, for rows with this ``shift``."""
        block = self.basis @ (encoded[self._offset :] / np.sqrt(self.damping))
        row = encoded[: len(centre)] + shift
        if self._offset:
            block += encoded[self.columns]
        row[self.columns] = centre[self.columns] + block / self.scale[self.columns]
        return row

    def encode_coef(self, coef: Array) -> Array:
        """Coefficients of shape (models, features) in the new coordinates."""
        block = coef[:, self.columns] / self.scale[self.columns]
        coordinates = block @ self.basis
        encoded = np.hstack([coef[:, : self._offset], coordinates / np.sqrt(self.damping)])
        if self._offset:
            encoded[:, self.columns] = block - coordinates @ self.basis.T
        return encoded

    def decode_coef(self, encoded: Array) -> Array:
        """The inverse of ``encode_coef``."""
        coordinates = encoded[:, self._offset :] * np.sqrt(self.damping)
        if not self._offset:
            return coordinates @ self.basis.T * self.scale
        coef = encoded[:, : self._offset].copy()
        block = coef[:, self.columns]
        block += (coordinates - block @ self.basis) @ self.basis.T
        coef[:, self.columns] = block * self.scale[self.columns]
        return coef
