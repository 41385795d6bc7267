"""Files that already contain a matrix: npy, npz and svmlight."""

import pickle
from collections.abc import Sequence
from dataclasses import dataclass, field
from tokenize import TokenError
from typing import IO, Any

import numpy as np

from ridgepath.runtime import memory
from ridgepath.runtime.arrays import Array
from ridgepath.tables.diagnostics import Diagnostic, format_list, quote_text
from ridgepath.tables.frame import Frame, create_frame
from ridgepath.tables.io.arrow import convert_column
from ridgepath.tables.io.sources import Source

MAX_FEATURES = 100_000_000

_FORMAT_ERRORS = (
    *(KeyError, OverflowError, RuntimeError, TypeError, ValueError),
    *(SyntaxError, TokenError),  # NumPy parses the header as Python
)
_SPARSE_KEYS = {"format", "shape", "data", "indices", "indptr", "row", "col", "coords", "offsets"}


@dataclass(frozen=True, eq=False)
class MatrixFile:
    X: Any
    names: tuple[str, ...] = ()
    arrays: dict[str, Array] = field(default_factory=dict)
    """The other arrays of the file."""
    first_number: int = 1
    """The number of the first column. It is 0 for svmlight, which also omits trailing zeros."""
    diagnostics: tuple[Diagnostic, ...] = ()

    def create_frame(self, indices: Sequence[int] = ()) -> Frame:
        """The other arrays that have a value for each row, and the columns ``indices`` of X."""
        columns: dict[str, Array] = {}
        for name, array in self.arrays.items():
            if array.ndim in (1, 2) and len(array) == self.X.shape[0] and "names" not in name:
                columns |= zip(self.get_array_columns(name), array.reshape(len(array), -1).T)
        for j in indices:
            column = self.X[:, [j]]
            columns[self.get_name(j)] = (column.toarray() if is_sparse(column) else column)[:, 0]
        batches = [([*map(convert_column, columns.values())], None)] * bool(columns)
        return create_frame([*columns], batches).add_diagnostics(self.diagnostics)

    def get_array_columns(self, name: str) -> list[str]:
        """The names of the columns that the array ``name`` contributes to the frame."""
        array = self.arrays[name]
        if array.ndim < 2 or array.shape[1] == 1:
            return [name]
        given = self.arrays.get("target_names", np.empty(0)).astype(str).ravel().tolist()
        if name.lower() == "y" and len(set(given)) == array.shape[1]:
            return [" ".join(part.split()) for part in given]
        return [f"{name}{j + 1}" for j in range(array.shape[1])]

    def get_name(self, index: int) -> str:
        return self.names[index] if self.names else f"column {index + self.first_number}"

    def find_index(self, name: str) -> int | None:
        """A column of X by its name, "column N" or N. A negative N counts from the end."""
        if name in self.names:
            return self.names.index(name)
        number = name.lower().removeprefix("column ")
        if not number.removeprefix("-").isdecimal():
            return None
        index = int(number) + (self.X.shape[1] if int(number) < 0 else -self.first_number)
        return index if 0 <= index < self.X.shape[1] else None


def is_sparse(X: Any) -> bool:
    return hasattr(X, "toarray")


def validate_matrix(X: Any) -> Any:
    X = X[:, None] if X.ndim == 1 else X
    if X.ndim != 2 or X.dtype.kind not in "biuf":
        raise ValueError(
            f"Expected a matrix of real numbers; found the shape {X.shape} and the type {X.dtype}."
        )
    if X.shape[1] > MAX_FEATURES:
        raise memory.TooLargeError(
            f"The matrix has {X.shape[1]:,} columns, and the limit is {MAX_FEATURES:,}."
        )
    return X


def read_matrix(source: Source) -> MatrixFile:
    from scipy.sparse import csr_array

    try:
        if source.format == "npz":
            return _read_npz(source.stream)
        if source.format == "npy":
            X = np.load(source.path, mmap_mode="r") if source.path else np.load(source.stream)
            return MatrixFile(validate_matrix(X))
        from sklearn.datasets import load_svmlight_file

        # Index j is always column j: detecting the base would shift a file that lacks index 0.
        X, y, queries = load_svmlight_file(source.stream, zero_based=True, query_id=True)
        return MatrixFile(validate_matrix(csr_array(X)), (), {"y": y, "qid": queries}, 0)
    except _FORMAT_ERRORS as error:
        raise ValueError(f"The {source.format} file cannot be read: {error}") from None


def _read_npz(stream: IO[bytes]) -> MatrixFile:
    from scipy.sparse import csr_array, load_npz

    arrays, diagnostics = {}, []
    with np.load(stream) as archive:
        has_sparse = {"format", "shape", "data"} <= set(archive)
        for name in archive:
            if has_sparse and (name in _SPARSE_KEYS or name.startswith("_")):
                continue
            with archive.zip.open(f"{name}.npy") as member:
                if (array := _read_member(member)) is not None:
                    arrays[name] = array
                else:
                    message = f"Skipped the array {quote_text(name)}, which has Python objects."
                    diagnostics.append(Diagnostic("object_array", message))
    names = tuple(arrays.pop("feature_names", np.empty(0)).astype(str).ravel().tolist())
    if has_sparse:
        stream.seek(0)
        X = load_npz(stream)
        if hasattr(X, "check_format"):
            X.check_format(full_check=True)
        X = csr_array(X)
    else:
        matrices = [name for name in arrays if name.lower() == "x"] or [
            name for name, array in arrays.items() if array.ndim == 2 and name.lower() != "y"
        ]
        if len(matrices) != 1 or not arrays[matrices[0]].ndim:
            raise ValueError(
                f"none of its arrays {format_list([*arrays], 8)} is a matrix called X."
            )
        X = validate_matrix(arrays.pop(matrices[0]))
    names = names if len(names) == validate_matrix(X).shape[1] else ()
    return MatrixFile(X, names, arrays, diagnostics=tuple(diagnostics))


class _PickledObject:
    """Replaces every class and function in a pickle, so that loading it executes nothing."""

    def __init__(self, *arguments: Any) -> None:
        self.state: Any = None

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _InertUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type:
        return type(name, (_PickledObject,), {})


def _read_member(member: IO[bytes]) -> Array | None:
    """An object array is read only if its items are strings and numbers."""
    is_version_1 = np.lib.format.read_magic(member) == (1, 0)
    read_header = np.lib.format.read_array_header_1_0 if is_version_1 else None
    shape, _, dtype = (read_header or np.lib.format.read_array_header_2_0)(member)
    if not dtype.hasobject:
        member.seek(0)
        return np.lib.format.read_array(member)
    try:
        items = _InertUnpickler(member).load().state[-1]
    except pickle.UnpicklingError, AttributeError, LookupError, TypeError:
        return None
    is_plain = isinstance(items, list) and all(
        isinstance(i, str | int | float | None) for i in items
    )
    is_numeric = is_plain and not any(isinstance(item, str | None) for item in items)
    return np.array(items, None if is_numeric else object).reshape(shape) if is_plain else None
