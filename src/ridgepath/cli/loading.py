"""Loads the problem that a command's arguments describe."""

import os
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from ridgepath.cli.startup import import_in_background, import_modules
from ridgepath.cli.validation import group_copies
from ridgepath.tables.io.arrays import read_matrix
from ridgepath.tables.io.arrow import convert_data_frame
from ridgepath.tables.io.sources import MATRIX_FORMATS, open_source, read_frame
from ridgepath.tables.options import ReadOptions
from ridgepath.tables.problem import Problem, Roles, create_matrix_problem, create_table_problem

_LARGE_BYTES = 50_000_000  # such a file will need the compiled kernels


def _select_fields(kind: Any, arguments: dict[str, Any]) -> dict[str, Any]:
    values = {field.name: arguments.get(field.name) for field in fields(kind)}
    return {k: tuple(v) if isinstance(v, list) else v for k, v in values.items() if v is not None}


def create_read_options(arguments: dict[str, Any]) -> ReadOptions:
    return ReadOptions(**_select_fields(ReadOptions, arguments), header=not arguments["no_header"])


def list_array_files(arguments: dict[str, Any]) -> list[str]:
    """The npy files that are named as the target, weights, groups or time."""
    names = [*(arguments["target"] or ()), *map(arguments.get, ("weights", "groups", "time"))]
    return [name for name in names if name and name.lower().endswith(".npy")]


def load_problem(file: Path | None, arguments: dict[str, Any]) -> Problem:
    return group_copies(_read_problem(file, arguments))


def _read_problem(file: Path | None, arguments: dict[str, Any]) -> Problem:
    roles, options = Roles(**_select_fields(Roles, arguments)), create_read_options(arguments)
    if (file is None) == (arguments["example"] is None):
        raise ValueError("Give a FILE, or try --example diabetes; one of the two.")
    if roles.groups and (roles.time or roles.time_ordered):
        raise ValueError("Rows are held out either by --groups or by time, not by both.")
    if file is None:
        import_modules("sklearn.datasets")
        from sklearn.datasets import load_diabetes

        data = load_diabetes(scaled=False)
        frame = convert_data_frame(
            dict(zip(data.feature_names, data.data.T), progression=data.target)
        )
        return create_table_problem(
            frame, options, replace(roles, target=roles.target or ["progression"])
        )
    with open_source(file) as source:
        if source.format in MATRIX_FORMATS:
            import_modules("ridgepath.cli.tuning")
            matrix = read_matrix(source)
            for name in list_array_files(arguments):
                with open_source(name) as other:
                    if other.format != "npy":
                        raise ValueError(f"{name} is not an npy file.")
                    matrix = replace(matrix, arrays=matrix.arrays | {name: np.load(other.stream)})
            return create_matrix_problem(matrix, options, roles)
        is_large = source.path is not None and os.path.getsize(source.path) > _LARGE_BYTES
        with import_in_background(
            "ridgepath.cli.tuning", *["ridgepath.data.kernels.dense"] * is_large
        ):
            frame = read_frame(source, options, roles.create_request())
    return create_table_problem(frame, options, roles)
