"""The record of a ``Path``."""

from typing import Any

import numpy as np

from ridgepath.filters import FILTERS, Filter, GradientDescent, Spectrum
from ridgepath.paths import Path, Segment, Stop
from ridgepath.runtime import memory
from ridgepath.runtime.arrays import Array
from ridgepath.saving.fields import Fields, Record
from ridgepath.saving.options import SaveOptions

# Directions replace sparse rows if they take at most these bytes, plus these for each non-zero.
_BASE_BYTES, _BYTES_PER_ENTRY = 256 * memory.MB, 256
_MAX_METHODS = 64
_SPARSE_ROWS = (
    "The path is a combination of its sparse rows, and would be far larger without them. Leave "
    "out keep_path to save only the coefficients."
)


def _remove_rows(part: Segment, path: Path, options: SaveOptions) -> Segment:
    if options.keep_rows or not part.has_sparse_rows:
        return part.multiply_deferred()
    max_bytes = min(_BASE_BYTES + _BYTES_PER_ENTRY * part.left.nnz, memory.installed() / 4)
    return path.remove_rows(part, max_bytes)


def to_record(path: Path, options: SaveOptions) -> Record:
    segments = [_remove_rows(part, path, options) for part in path.segments]
    if any(part.has_sparse_rows for part in segments):
        options.warn_about_rows(_SPARSE_ROWS)
    return {
        "centre": path.centre,
        "factored": path.is_factored,
        "type": path.dtype.name,
        "total_weight": float(path.total_weight),
        "max_time": float(path.max_time),
        "flat": not path.target_shape,
        "methods": [
            {
                "name": method.name,
                "penalty": method.penalty,
                "step_size": getattr(method, "step_size", None),
            }
            for method in path.stop.filters
        ],
        "method_of": path.stop.methods,
        "alphas": path.stop.alphas,
        "segments": [
            {
                "eigenvalues": part.spectrum.values,
                "weight": float(part.spectrum.weight),
                "loadings": part.loadings,
                "y_means": part.y_means,
                "left": part.left if isinstance(part.left, list) else [part.left],
                "right": part.right,
            }
            for part in segments
        ],
    }


def from_record(fields: Fields, centre: Array, count: int) -> Path:
    """``centre`` is the predictor's, which in version 1 is also the path's."""
    centre = centre if fields.version == 1 else fields.doubles("centre", len(centre))
    filters = [_filter(each) for each in fields.children("methods")]
    if len(filters) > _MAX_METHODS:
        fields.refuse("methods", f"a list of at most {_MAX_METHODS}")
    methods = fields.array("method_of", (count,), kinds="iu")
    if not np.isin(methods, range(len(filters))).all():
        fields.refuse("method_of", "indices into the list of methods")
    segments: list[Segment] = []
    for each in fields.children("segments"):
        segments.append(_segment(each, segments[-1].targets.stop if segments else 0, len(centre)))
    if segments[-1].targets.stop != count:
        fields.refuse("segments", f"for {count} targets in all")

    path = Path.__new__(Path)  # its constructor takes the training data
    path.segments, path.stop = segments, Stop(filters, methods, fields.array("alphas", (count,)))
    path.total_weight, path.max_time = fields.positive("total_weight"), fields.number("max_time")
    path.centre, path.dtype = centre, np.dtype(fields.option("type", ("float32", "float64")))
    path.target_shape = () if fields.flag("flat") and count == 1 else (count,)
    path.feature_names = None
    if fields.version > 1 and fields.flag("factored"):
        path.is_factored = True
    return path


def _filter(fields: Fields) -> Filter:
    kind, penalty = FILTERS[fields.option("name", FILTERS)], fields.number("penalty")
    if kind is GradientDescent and fields.has("step_size"):
        return GradientDescent(penalty, fields.positive("step_size"))
    return kind(penalty)


def _segment(fields: Fields, first: int, n_features: int) -> Segment:
    values, y_means = fields.array("eigenvalues", (None,)), fields.array("y_means", (None,))
    loadings = fields.array("loadings", (len(y_means), len(values)))
    right = fields.optional("right", (None, len(values)))
    blocks: list[Any] = [
        Fields({"left": block}, fields.version, fields.prefix).array(
            "left", (n_features, None), sparse=True
        )
        for block in fields.typed("left", list, "a list")
    ]
    width = len(values if right is None else right)
    if not blocks or sum(block.shape[1] for block in blocks) != width:
        fields.refuse("left", f"blocks with {width} columns in all")
    targets = slice(first, first + len(y_means))
    left = blocks[0] if len(blocks) == 1 else blocks
    return Segment(
        targets, Spectrum(values, fields.positive("weight")), loadings, y_means, left, right
    )
