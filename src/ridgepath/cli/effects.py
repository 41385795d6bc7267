"""Measures how much each column changes a model's predictions."""

from dataclasses import dataclass
from itertools import pairwise, starmap
from typing import Any

import numpy as np
import polars as pl

from ridgepath.runtime.arrays import Array
from ridgepath.tables.io.arrays import is_sparse
from ridgepath.tables.schema import CategoryColumn, Column, DateColumn, MatrixSchema, TableSchema

SAMPLE_CELLS = 2_000_000


@dataclass(frozen=True)
class Effect:
    """``effect`` is the standard deviation, over the rows, of a column's part of the prediction.

    A linear effect has the sign of its slope, ``per_unit``. Any other names the levels with the
    ``highest`` and the ``lowest`` prediction. The field names are keys of ``--json``.
    """

    name: str
    column: str
    effect: float
    per_unit: float | None = None
    unit: str = ""
    highest: str | None = None
    lowest: str | None = None


def _compute_deviations(X: Any) -> Array:
    if not is_sparse(X):
        return X.std(axis=0, dtype=np.float64)
    from sklearn.utils.sparsefuncs import mean_variance_axis

    return np.sqrt(mean_variance_axis(X.astype(np.float64, copy=False), axis=0)[1])


def compute_effects(
    schema: TableSchema | MatrixSchema, X: Any, coef: Array, count: int
) -> list[list[Effect]]:
    """The ``count`` largest for each row of ``coef``, from a sample of the rows of a large X."""
    sample_size = max(SAMPLE_CELLS // X.shape[1], 2000)
    if not is_sparse(X) and len(X) > sample_size:
        X = X[np.sort(np.random.default_rng(0).choice(len(X), sample_size, replace=False))]
    deviations, result = _compute_deviations(X), []
    if isinstance(schema, MatrixSchema):
        for slopes in np.atleast_2d(coef).astype(np.float64):
            top = np.argsort(-abs(slopes * deviations), kind="stable")[:count]
            rows = zip(schema.get_feature_names(top), (slopes * deviations)[top], slopes[top])
            result.append([Effect(n, n, size.item(), b.item(), "per unit") for n, size, b in rows])
        return result
    X = X.tocsc() if is_sparse(X) else X
    ends = np.cumsum([0] + [sum(term.width for term in c.get_terms()) for c in schema.columns])
    spans = [*starmap(slice, pairwise(ends))]
    for slopes in np.atleast_2d(coef).astype(np.float64):
        sizes, is_compound = abs(slopes * deviations)[ends[:-1]], np.diff(ends) > 1
        for j in np.flatnonzero(is_compound):
            sizes[j] = np.std(X[:, spans[j]] @ slopes[spans[j]])
        result.append(
            [
                _describe_effect(
                    schema.columns[j], X[:, spans[j]], slopes[spans[j]], sizes[j].item()
                )
                for j in np.argsort(-sizes, kind="stable")[:count]
            ]
        )
    return result


def _describe_effect(column: Column, X: Any, coef: Array, size: float) -> Effect:
    """``X`` and ``coef`` are those of the column's own features."""
    name, terms = column.name, column.get_terms()
    if isinstance(column, CategoryColumn):
        return _name_extremes(name, size, column.levels, coef)
    if not isinstance(column, DateColumn) and column.levels:
        slope_part = coef[0] * column.encode_values(pl.Series(column.levels))[0]
        return _name_extremes(
            name, size, terms[-1].levels, slope_part + coef[-len(column.levels) :]
        )
    # The term that varies most describes the column.
    ends = np.cumsum([0] + [term.width for term in terms])
    spans = [*starmap(slice, pairwise(ends))]
    index = int(np.argmax([np.std(X[:, span] @ coef[span]) for span in spans]))
    if terms[index].width > 1:
        indicators = X[:, spans[index]]
        counts = np.asarray(indicators.sum(axis=0))
        means = indicators.T @ (X @ coef) / np.where(counts, counts, np.nan)
        return _name_extremes(name, size, terms[index].levels, means)
    unit = "per day" if isinstance(column, DateColumn) else "per unit"
    slope, unit = (coef[1], "if missing") if index else (coef[0] / column.scale, unit)
    return Effect(name, name, float(np.copysign(size, slope)), float(slope), unit)


def _name_extremes(name: str, size: float, levels: tuple[str, ...], predictions: Array) -> Effect:
    highest, lowest = (levels[f(predictions)] or "(missing)" for f in (np.nanargmax, np.nanargmin))
    return Effect(name, name, size, highest=highest, lowest=lowest)
