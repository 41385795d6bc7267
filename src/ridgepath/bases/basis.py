"""What every engine delivers for one training set."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ridgepath.data.dataset import Dataset, Split
from ridgepath.data.grams import Sums
from ridgepath.filters import Spectrum
from ridgepath.runtime.arrays import Array
from ridgepath.runtime.devices import Device


class IllConditioned(Exception):
    """Squaring ``X`` has lost directions that the job may need."""


@dataclass(frozen=True)
class HeldOut:
    """Held-out rows, as a linear map from fits to predictions about the targets' training mean.

    A fit predicts ``(features - centre) @ rotation @ fit``. ``sums``, if present, is the Gram
    matrix of ``[features, 1, targets]``, which gives squared errors without the rows.
    """

    features: Callable[[slice], Array]
    rotation: Array | None = None
    centre: Array | None = None
    sums: Sums | None = None
    times: Callable[[Array, slice], Array] | None = None
    """Multiplies the features at some positions by a matrix, without fetching them."""

    def rotate(self, fits: Array) -> Array:
        return fits if self.rotation is None else fits @ self.rotation.T

    def predict(self, rotated: Array, positions: slice, device: Device) -> Array:
        """Predictions of shape (fits, positions) for the output of ``rotate``."""
        if self.times is None:
            predictions = device.product(rotated, self.features(positions).T)
        else:
            predictions = np.ascontiguousarray(self.times(rotated.T, positions).T)
        if self.centre is not None:
            predictions -= (rotated @ self.centre)[:, None]
        return predictions


class Basis(ABC):
    """The centred, weighted training features, as ``U diag(sqrt(values)) V'``.

    An exact basis is the thin SVD. A Krylov basis holds Ritz values and vectors, and is only good
    for its own ``targets`` and for alphas at which it has converged.
    """

    spectrum: Spectrum
    costly_coefficients = True  # each column of ``coefficients`` is a product to compute

    def __init__(self, data: Dataset, split: Split, targets: slice) -> None:
        self.data, self.split, self.targets = data, split, targets

    @abstractmethod
    def load(self, targets: slice) -> tuple[Array, Array]:
        """The loadings ``y'U`` of some targets, one in each row, and their training means."""

    @abstractmethod
    def held_out(self) -> HeldOut:
        """The split's held-out rows."""

    @abstractmethod
    def coefficients(self, fits: Array | None) -> Array:
        """The coefficients on ``Z``, in columns, of each row of ``fits``; None is the identity."""

    @abstractmethod
    def centre(self) -> Array:
        """The training mean of ``Z``."""

    def row_weights(self) -> Array | None:
        """The matrix ``M`` for which ``coefficients(None)`` is ``Z[train].T @ M``, if at hand."""
        return None

    def factors(self) -> tuple[list[Array], Array] | None:
        """Two matrices whose product is ``coefficients(None)``, the first in blocks of columns."""
        return None

    @property
    def compressible(self) -> bool:
        """Whether a small error in a fit is also a small error in its coefficients."""
        values = self.spectrum.values
        return bool(len(values) and values[0] >= 1e-12 * values[-1])

    def local(self, targets: slice) -> slice:
        """Where some of the data's targets lie among this basis's own."""
        return slice(targets.start - self.targets.start, targets.stop - self.targets.start)


def span(fits: Array, tolerance: float, first: Array | None = None) -> Array:
    """Orthonormal rows that reproduce each row of ``fits`` to a relative ``tolerance``.

    They start with the orthonormal rows ``first``, if given.
    """
    norms = np.linalg.norm(fits, axis=1)
    fits = fits[norms > 0] / norms[norms > 0, None]
    first = fits[:0] if first is None else first
    if not fits.size:
        return first
    vectors, sizes, _ = np.linalg.svd((fits - fits @ first.T @ first).T, full_matrices=False)
    return np.linalg.qr(np.hstack([first.T, vectors[:, sizes > tolerance]]))[0].T
