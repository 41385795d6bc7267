"""Builds a regression or classification problem from a frame and the roles of its columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ridgepath.runtime import memory
from ridgepath.runtime.arrays import Array
from ridgepath.tables import targets, totals
from ridgepath.tables.diagnostics import (
    Diagnostic,
    InputError,
    format_count,
    format_list,
    quote_text,
)
from ridgepath.tables.encoding import encode_columns, select_submatrix
from ridgepath.tables.frame import Frame
from ridgepath.tables.inference import infer_schema
from ridgepath.tables.io.arrays import MatrixFile
from ridgepath.tables.names import describe_unknown_name, expand_name_lists
from ridgepath.tables.options import ColumnRequest, ReadOptions
from ridgepath.tables.parsing import ColumnParser
from ridgepath.tables.schema import MatrixSchema

MIN_ROWS = 3
BYTES_PER_ROW = 80
"""What stays in memory when the data are on disk: targets, folds and held-out predictions."""


@dataclass(frozen=True)
class Roles:
    """The caller's settings for the columns. An item of a list may join names by commas."""

    target: Sequence[str] = ()
    drop: Sequence[str] = ()
    category: Sequence[str] = ()
    number: Sequence[str] = ()
    match_case: Sequence[str] = ()
    weights: str | None = None
    groups: str | None = None
    time: str | None = None
    time_ordered: bool = False
    keep_totals: bool = False
    classify: bool | None = None
    standardize: bool | None = None
    """None is True for tables, and False for matrices."""

    def create_request(self) -> ColumnRequest:
        verbatim = [*self.category, self.groups, *(self.target if self.classify else ())]
        others = [*self.target, *self.drop, *self.number, self.weights, self.time]
        return ColumnRequest(expand_name_lists(verbatim + others), expand_name_lists(verbatim))


@dataclass(frozen=True, eq=False)
class Problem:
    parser: ColumnParser
    """Its frame has the rows that are used."""
    target_names: list[str]
    y: Array
    rows_read: int
    rows_without_target: int
    weights: Array | None
    groups: Array | None
    times: Array | None
    """Set if each split must train on earlier rows."""
    column_roles: dict[str, tuple[str, str]]
    """The kind of each column, and the details."""
    diagnostics: list[Diagnostic]
    conventions: frozenset[tuple[str, str]]
    X: Any = None
    schema: Any = None
    standardize: Any = False
    """For the estimator, which scales each fold by its training rows: a flag or a feature mask."""

    @property
    def is_classification(self) -> bool:
        return self.y.dtype.kind != "f"


def _select_rows(parser: ColumnParser, roles: Roles) -> Problem:
    """Select the rows that take part, and read the columns that are not features."""
    frame, diagnostics = parser.frame, [*parser.frame.diagnostics]
    names, match_case = frame.resolve_names(roles.target), frame.resolve_names(roles.match_case)
    weights_name, groups_name, time_name = (
        name and frame.resolve_name(name) for name in (roles.weights, roles.groups, roles.time)
    )
    for name in names:
        if name in frame.duplicates:
            raise ValueError(f"Several columns are called {quote_text(name)}. Rename the others.")
        if name in (weights_name, groups_name, time_name):
            raise ValueError(
                f"The target {quote_text(name)} cannot also be weights, groups or time."
            )
    if not frame.row_count:
        raise ValueError("The file has a header, but no rows.")
    advice = "Use some of the rows, or PathRegressor.partial_fit in Python."
    memory.require(BYTES_PER_ROW * frame.row_count, f"A fit on {frame.row_count:,} rows", advice)
    if (is_header := totals.find_repeated_headers(frame)).any():
        message = f"Left out {format_count(is_header.sum(), 'row')} in which the header repeats."
        diagnostics.append(Diagnostic("repeated_header", message))
        parser = parser.filter_rows(~is_header)
    if not roles.keep_totals:
        is_total, notes = totals.find_totals(parser, names)
        if is_total.any():
            message = f"Left out as subtotals: {totals.describe_rows(parser.frame, is_total)}."
            diagnostics.append(Diagnostic("totals", message, "{keep_totals=True} keeps them."))
        parser, diagnostics = parser.filter_rows(~is_total), diagnostics + notes
    read = targets.read_targets(parser, names, roles.classify, match_case)
    parser, y = parser.filter_rows(read.is_known), read.y[read.is_known]
    diagnostics += read.diagnostics
    column_roles = dict.fromkeys(names, ("target", "" if y.dtype.kind == "f" else "classes"))
    weights = groups = None
    if weights_name:
        weights, column_roles[weights_name] = (
            targets.read_weights(parser, weights_name),
            ("weights", ""),
        )
        if count := int((weights == 0).sum()):
            message = f"Left out {format_count(count, 'row')} of weight 0."
            diagnostics.append(Diagnostic("zero_weights", message))
        parser, y, weights = parser.filter_rows(weights > 0), y[weights > 0], weights[weights > 0]
    if len(y) < MIN_ROWS:
        raise ValueError(
            f"A fit needs at least {MIN_ROWS} rows with a target, and of the {frame.row_count:,} "
            f"here {len(y)} can be used for {format_list(names)}."
        )
    for name, column in zip(names, y.reshape(len(y), -1).T):
        if (column == column[0]).all():
            raise ValueError(
                f"The target {quote_text(name)} is {quote_text(str(column[0]))} in every row, so "
                "there is nothing to predict."
            )
    if groups_name:
        groups = targets.read_groups(parser, groups_name, groups_name in match_case)
        column_roles[groups_name] = ("groups", format_count(groups.max() + 1, "group"))
    times = np.arange(len(y)) if roles.time_ordered else None
    times = targets.read_times(parser, time_name) if time_name else times
    counts = frame.row_count, int((~read.is_known).sum())
    return Problem(
        parser,
        names,
        y,
        *counts,
        weights,
        groups,
        times,
        column_roles,
        diagnostics,
        read.conventions,
    )


def create_table_problem(frame: Frame, options: ReadOptions, roles: Roles) -> Problem:
    if not roles.target:
        message = f"The columns are {format_list(frame.names, 12)}."
        raise InputError(message, "Name the one to predict with {target}.")
    names, dropped = frame.resolve_names(roles.target), frame.resolve_names(roles.drop)
    forced = dict.fromkeys(frame.resolve_names(roles.category), "category")
    for name in frame.resolve_names(roles.number):
        if forced.setdefault(name, "number") != "number":
            raise ValueError(f"Column {quote_text(name)} cannot be both a number and a category.")
    if both := [name for name in names if name in dropped]:
        raise ValueError(f"The target {quote_text(both[0])} cannot also be dropped.")
    if roles.classify is None and names[0] in forced:
        roles = replace(roles, classify=forced[names[0]] == "category")
    problem = _select_rows(ColumnParser(frame, options), roles)
    parser, match_case = problem.parser, frame.resolve_names(roles.match_case)
    standardize = roles.standardize is not False
    column_roles = dict.fromkeys(dropped, ("left out", "by --drop")) | problem.column_roles
    kinds = {name: forced.get(name, "") for name in frame.names if name not in column_roles}
    inferred = infer_schema(parser, kinds, match_case, standardize, problem.conventions)
    schema, row_count = inferred.schema, len(problem.y)
    column_roles |= {name: ("left out", reason) for name, reason in inferred.unused.items()}
    column_roles |= {column.name: column.describe(row_count) for column in schema.columns}
    mask = np.repeat([not t.levels for t in schema.terms], [t.width for t in schema.terms])
    notes = [d for d in inferred.diagnostics if d.code != "time_order" or problem.times is None]
    return replace(
        problem,
        X=encode_columns(schema, inferred.values, row_count, frame.spill),
        schema=schema,
        standardize=mask if standardize and mask.any() else False,
        column_roles={name: column_roles[name] for name in frame.names},
        diagnostics=problem.diagnostics + notes,
    )


def create_matrix_problem(matrix: MatrixFile, options: ReadOptions, roles: Roles) -> Problem:
    """Each role names another array of the file, or a column of the matrix."""
    if roles.category or roles.number:
        raise InputError("A matrix is used as it is.", "{category} and {number} are for tables.")
    (row_count, column_count), excluded = matrix.X.shape, set[int]()
    parts = {part for name in matrix.arrays for part in matrix.get_array_columns(name)}

    def resolve_name(name: str) -> list[str]:
        if name in matrix.arrays:
            if len(np.atleast_1d(matrix.arrays[name])) != row_count:
                raise ValueError(
                    f"The array {quote_text(name)} has the shape {matrix.arrays[name].shape}, and "
                    f"X has {format_count(row_count, 'row')}."
                )
            return matrix.get_array_columns(name)
        if name in parts:
            return [name]
        if (index := matrix.find_index(name)) is not None:
            excluded.add(index)
            return [matrix.get_name(index)]
        if "," in name:
            return [match for part in name.split(",") for match in resolve_name(part.strip())]
        available = [*dict.fromkeys([*matrix.arrays, *sorted(parts), *matrix.names])]
        raise ValueError(
            f"{describe_unknown_name('column', name, available)} The matrix's columns are numbered "
            f"{matrix.first_number} to {column_count - 1 + matrix.first_number:,}."
        )

    if not (given := roles.target or [name for name in matrix.arrays if name.lower() == "y"][:1]):
        raise InputError(
            "The file has no array y.",
            "Name the target with {target}: a column of the matrix by its number (1 is the first, "
            "and -1 the last), an array in the npz file, or another npy file.",
        )
    weights, groups, time = (
        name and resolve_name(name)[0] for name in (roles.weights, roles.groups, roles.time)
    )
    names = [match for name in given for match in resolve_name(name)]
    roles = replace(
        roles, target=names, weights=weights, groups=groups, time=time, keep_totals=True
    )
    parser = ColumnParser(matrix.create_frame(sorted(excluded)), options)
    for name in roles.drop:
        resolve_name(name)
    problem = _select_rows(parser, roles)
    if len(excluded) == column_count:
        raise ValueError("No column is left to predict from.")
    schema = MatrixSchema(column_count, tuple(sorted(excluded)), matrix.names, matrix.first_number)
    frame, columns = problem.parser.frame, schema.get_feature_indices() if excluded else None
    rows = None if frame.mask is None else np.flatnonzero(frame.mask.to_numpy())
    details = (
        f"{format_count(schema.width, 'column')}, {'' if roles.standardize else 'not '}standardized"
    )
    return replace(
        problem,
        X=select_submatrix(matrix.X, rows, columns, frame.spill),
        schema=schema,
        standardize=bool(roles.standardize),
        column_roles=problem.column_roles | {"X": ("matrix", details)},
    )
