"""Reduces a predictor to what prediction needs, so that it can be saved or pickled.

A path determines ``X'X`` and ``X'y``, and the column means are the entries of ``X`` divided by the
row count wherever a column has one non-zero. Either can be solved for training rows.
"""

import copy
from dataclasses import replace

import numpy as np

from ridgepath.filters import Ridge, Spectrum
from ridgepath.paths import Path, Segment, Stop
from ridgepath.runtime.arrays import Array

_MIN_SQUARE = 1e-290  # the reciprocal of a smaller one can overflow


class TrainingRowsWarning(UserWarning):
    """A file holds training rows that were asked for, or a pickle omits a stream's state."""


class TrainingRowsError(ValueError):
    """``save`` needs an explicit choice, because the file would determine a training row."""


def compute_prediction_center(coef: Array, path: Path) -> Array:
    """``path.centre``, with zeros in the columns that need no centering.

    Prediction subtracts this from float32 rows to avoid cancellation. That only matters where a
    column's mean times its coefficient exceeds the standard deviation of the predictions.
    """
    if path.is_factored:
        return path.centre
    precisions = np.concatenate([_compute_precisions(part) for part in path.segments])
    return _mask_center(path, np.einsum("i,ij,ij->j", precisions, coef, coef))


def _compute_precisions(part: Segment) -> Array:
    """One over the variance of each target's least-squares predictions, or 0 for none."""
    squares = np.einsum("ij,ij->i", part.loadings, part.loadings, dtype=np.float64)
    return part.spectrum.weight / np.where(squares > _MIN_SQUARE, squares, np.inf)


def _mask_center(path: Path, squares: Array) -> Array:
    """``squares`` is, for each feature, the sum over targets of precision times coef²."""
    is_needed = np.sqrt(squares / len(path.stop.methods)) * np.abs(path.centre) > 1
    return np.where(is_needed, path.centre, 0.0)


def factor_coefficients(path: Path) -> Path:
    """A path that holds only the chosen coefficients of ``path``, as a low-rank product.

    It predicts as ``path`` does at its stop, for a ``coef_`` that is too large to build.
    """
    if path.is_factored:
        return path
    squares = np.zeros(len(path.centre))
    parts = [_factor_segment(part, path.stop, squares) for part in path.segments]
    factored = copy.copy(path)
    factored.is_factored, factored.centre = True, _mask_center(path, squares)
    offset = path.centre - factored.centre
    factored.segments = [
        replace(part, y_means=part.y_means - part.loadings @ (offset @ part.left)) for part in parts
    ]
    # Ridge at alpha 0 leaves the loadings as they are.
    target_count = len(path.stop.methods)
    factored.stop = Stop([Ridge()], np.zeros(target_count, np.intp), np.zeros(target_count))
    return factored


def _factor_segment(part: Segment, stop: Stop, squares: Array) -> Segment:
    """The SVD of the coefficients, which unlike other factorizations depends on nothing else.

    Adds an estimate of the segment's terms to ``squares``, the argument of ``_mask_center``.
    """
    fits = stop.fits(part.spectrum, part.loadings, part.targets).astype(np.float64)
    # Scaling gives targets of any size the same relative error.
    scales = _round_to_power_of_two(np.abs(fits).max(axis=1, keepdims=True, initial=0.0))
    orthonormal, triangle = np.linalg.qr(fits / scales)
    directions = part.compute_directions(part.reduce(triangle).T)
    unit = _round_to_power_of_two(np.abs(directions).max(initial=0.0))
    directions /= unit
    rotation = np.linalg.eigh(directions.T @ directions)[1]
    directions, loadings = directions @ rotation, scales * unit * orthonormal @ rotation
    precisions = _compute_precisions(part) @ loadings**2
    squares[part.get_used_features()] += np.einsum("j,ij,ij->i", precisions, directions, directions)
    left = part.expand_directions(directions.astype(part.loadings.dtype, copy=False))
    spectrum = Spectrum(np.ones(len(rotation)), part.spectrum.weight)
    loadings = loadings.astype(part.loadings.dtype, copy=False)
    return Segment(part.targets, spectrum, loadings, part.y_means, left, None)


def _round_to_power_of_two(values: Array) -> Array:
    return np.ldexp(1.0, np.frexp(values)[1])
