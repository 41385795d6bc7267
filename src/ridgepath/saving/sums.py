"""The record of the sums that ``PathRegressor.partial_fit`` goes on from."""

from dataclasses import replace

from ridgepath.data.summary import Summaries, Summary
from ridgepath.estimators.stream import Stream
from ridgepath.saving.fields import Fields, Record
from ridgepath.selection.condensed import MOST_CELLS
from ridgepath.selection.stream_folds import FoldHistory

_MAX_WIDTH = 2**24  # of features or targets; a stream with no rows has no array to bound them


def to_record(stream: Stream, n_features: int, keep_history: bool) -> Record:
    """``keep_history`` adds the hashes of the first rows, which identify them."""
    stream = stream.settled()
    summaries = {fold: each.compacted() for fold, each in stream.summaries.items()}
    return {
        "features": n_features,
        "target_shape": [*(stream.target_shape or ())],
        "float32": stream.is_float32,
        "folds": stream.folds,
        "count": int(stream.count),
        "groups": None if stream.groups is None else [[*pair] for pair in stream.groups.items()],
        "history": _history_to_record(stream.history) if keep_history else None,
        "summaries": [
            {
                "fold": int(fold),
                "count": int(summary.count),
                "weight": float(summary.weight),
                "shift": summary.shift,
                "mean": summary.mean,
                "products": summary.products,
                "y_squares": summary.y_squares,
                "rows": summary.rows,
            }
            for fold, summary in summaries.items()
        ],
    }


def from_record(fields: Fields) -> Stream:
    p, folds = fields.integer("features", 1, _MAX_WIDTH), fields.integer("folds", 1, MOST_CELLS)
    shape = tuple(fields.typed("target_shape", list, "a list"))
    if len(shape) > 1 or not all(type(n) is int and 0 < n <= _MAX_WIDTH for n in shape):
        fields.refuse("target_shape", "empty, or the number of targets")
    groups = _read_groups(fields, folds) if fields.has("groups") else None
    count, summaries = shape[0] if shape else 1, Summaries()
    for each in fields.children("summaries", 0):
        summaries[each.integer("fold", 0, folds - 1)] = Summary(
            each.integer("count", 1),
            each.positive("weight"),
            each.doubles("shift", p + count),
            each.doubles("mean", p + count),
            each.doubles("products", p, p + count),
            each.doubles("y_squares", count),
            each.doubles("rows", None, p + count),
        )
    row_count, is_float32 = fields.integer("count"), fields.flag("float32")
    stream = Stream(folds, summaries, row_count, shape, is_float32, groups)
    if fields.version == 1 or not fields.has("history"):
        return stream
    return replace(stream, history=_read_history(fields.child("history"), stream))


def _history_to_record(history: FoldHistory) -> Record:
    return {
        "hashes": history.hashes,
        "folds": history.folds,
        "copy_count": int(history.copy_count),
        "is_closed": history.is_closed,
    }


def _read_history(fields: Fields, stream: Stream) -> FoldHistory:
    hashes = fields.array("hashes", (2, None), kinds="u")
    folds = fields.array("folds", (hashes.shape[1],), kinds="i")
    if not ((folds >= 0) & (folds < stream.folds)).all():
        fields.refuse("folds", f"from 0 to {stream.folds - 1}")
    copy_count = fields.integer("copy_count", 0, stream.count)
    return FoldHistory(hashes, folds, copy_count, fields.flag("is_closed"))


def _read_groups(fields: Fields, fold_count: int) -> dict[int, int]:
    groups = {}
    for pair in fields.typed("groups", list, "a list"):
        match pair:
            case [int(checksum), int(fold)] if 0 <= checksum < 2**32 and 0 <= fold < fold_count:
                groups[checksum] = fold
            case _:
                fields.refuse("groups", "pairs of a CRC-32 and a fold")
    return groups
