"""``TableModel``."""

import copy
import json
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, Self

import msgspec
import numpy as np

from ridgepath.runtime.arrays import Array
from ridgepath.tables.diagnostics import Diagnostic
from ridgepath.tables.encoding import EncodedData, encode_frame, encode_matrix
from ridgepath.tables.io.arrays import MatrixFile, is_sparse, read_matrix, validate_matrix
from ridgepath.tables.io.arrow import convert_data_frame, is_data_frame
from ridgepath.tables.io.sources import MATRIX_FORMATS, open_source, read_frame
from ridgepath.tables.options import ColumnRequest, ReadOptions
from ridgepath.tables.parsing import ColumnParser
from ridgepath.tables.schema import CategoryColumn, MatrixSchema, TableSchema, create_raw_column
from ridgepath.tables.totals import describe_rows, find_totals

BATCH_CELLS = 4_000_000


class _Record(msgspec.Struct):
    encoding: TableSchema | MatrixSchema
    targets: tuple[str, ...]
    missing: tuple[str, ...]
    not_missing: tuple[str, ...] = ()


class TableModel:
    """A model from ``ridgepath fit``: the schema of its input, and an estimator.

    Attributes
    ----------
    estimator : PathRegressor or PathClassifier
    targets : tuple of str
    feature_names : list of str
        What each of the estimator's coefficients multiplies. Numbers are centered, and by default
        divided by their standard deviations.
    """

    def __init__(
        self,
        schema: TableSchema | MatrixSchema,
        estimator: Any,
        targets: Sequence[str],
        missing: Sequence[str] = (),
        not_missing: Sequence[str] = (),
    ) -> None:
        self.schema, self.estimator, self.targets = schema, estimator, tuple(targets)
        self.missing, self.not_missing = tuple(missing), tuple(not_missing)

    @classmethod
    def from_estimator(cls, estimator: Any) -> Self:
        """Wrap an estimator fitted in Python. It takes raw numbers, by name if it has names."""
        schema: TableSchema | MatrixSchema = MatrixSchema(estimator.n_features_in_, (), (), 1)
        if names := [str(name) for name in getattr(estimator, "feature_names_in_", ())]:
            schema = TableSchema(tuple(map(create_raw_column, names)), {}, "")
            estimator = copy.copy(estimator)
            del estimator.feature_names_in_
        output_count = estimator.predict(np.zeros((1, schema.width))).size
        return cls(schema, estimator, [str(j + 1) for j in range(output_count)])

    @property
    def feature_names(self) -> list[str]:
        return self.schema.get_feature_names()

    def predict(self, data: Any, options: ReadOptions | None = None) -> Array:
        """One prediction for each row of a file, a data frame, or a dictionary of columns.

        A model that was fitted on a matrix takes a matrix. Unseen categories, unexpected missing
        values and values far outside the training range are reported as warnings.
        """
        return self._apply(self.estimator.predict, data, options)

    def predict_proba(self, data: Any, options: ReadOptions | None = None) -> Array:
        """A classifier's probabilities, in the order of ``estimator.classes_``."""
        return self._apply(self.estimator.predict_proba, data, options)

    def _apply(self, method: Callable[[Any], Array], data: Any, options: ReadOptions | None) -> Any:
        X, _, diagnostics = self.encode(data, options or ReadOptions())
        for diagnostic in diagnostics:
            if diagnostic.code != "missing_values":  # as in the training data
                warnings.warn(diagnostic.format(), stacklevel=3)
        if not X.shape[0]:
            return method(np.zeros((1, X.shape[1])))[:0]
        return np.concatenate([method(X[rows]) for rows in self.iter_batches(X)])

    def iter_batches(self, X: Any) -> Iterator[slice]:
        row_cells = X.nnz // max(X.shape[0], 1) if is_sparse(X) else X.shape[1]
        step = BATCH_CELLS // max(row_cells, np.size(self.estimator.intercept_), 16) + 1
        return (slice(start, start + step) for start in range(0, X.shape[0], step))

    def encode(self, data: Any, options: ReadOptions, keep: Sequence[str] = ()) -> EncodedData:
        """The estimator's input, and the frame, in which the columns in ``keep`` are text."""
        with ExitStack() as stack:
            source = None
            if isinstance(data, str | os.PathLike):
                source = stack.enter_context(open_source(data))
            is_matrix = source.format in MATRIX_FORMATS if source else not is_data_frame(data)
            if isinstance(self.schema, MatrixSchema):
                if not is_matrix:
                    raise ValueError(
                        "This model was fitted on a matrix, and needs npy, npz or svmlight."
                    )
                if source:
                    return encode_matrix(self.schema, read_matrix(source))
                X = validate_matrix(data.tocsr() if is_sparse(data) else np.asarray(data))
                return encode_matrix(self.schema, MatrixFile(X))
            if is_matrix:
                raise ValueError("This model was fitted on a table, and needs one: not a matrix.")
            missing, not_missing = self.missing + tuple(options.missing), self.not_missing
            options = replace(
                options, missing=missing, not_missing=(*not_missing, *options.not_missing)
            )
            columns = self.schema.columns
            verbatim = [*keep, *(c.name for c in columns if isinstance(c, CategoryColumn))]
            request = ColumnRequest(
                (column.name for column in columns), verbatim, self.schema.is_legacy
            )
            frame = read_frame(source, options, request) if source else convert_data_frame(data)
        targets = [name for name in self.targets if name in frame.chunks]
        if (is_total := find_totals(ColumnParser(frame, options), targets)[0]).any():
            message = f"The predictions include subtotals: {describe_rows(frame, is_total)}."
            frame = frame.add_diagnostics([Diagnostic("totals", message)])
        return encode_frame(self.schema, frame, options)

    def to_record(self) -> dict[str, Any]:
        """Everything except the estimator, as JSON values."""
        record = _Record(self.schema, self.targets, self.missing, self.not_missing)
        return json.loads(json.dumps(msgspec.to_builtins(record)))

    @classmethod
    def from_record(cls, record: Any, estimator: Any) -> Self:
        try:
            parsed = msgspec.convert(record, _Record)
        except msgspec.ValidationError as error:
            raise ValueError(f"The table's record is invalid: {error}.") from None
        if parsed.encoding.width != getattr(estimator, "n_features_in_", None):
            raise ValueError("The table's columns do not match the estimator's features.")
        output_count = 1 if hasattr(estimator, "classes_") else np.size(estimator.intercept_)
        if len(parsed.targets) != output_count:
            raise ValueError("The table's targets do not match the estimator's.")
        return cls(parsed.encoding, estimator, parsed.targets, parsed.missing, parsed.not_missing)
