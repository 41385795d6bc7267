"""``save`` and ``load``."""

import os
from typing import Any

from ridgepath.runtime.files import replacing
from ridgepath.saving import archive, estimators
from ridgepath.saving.archive import ModelFileError
from ridgepath.saving.fields import Fields
from ridgepath.saving.options import SaveOptions


def save(
    model: Any,
    path: str | os.PathLike[str],
    *,
    keep_path: bool = False,
    keep_stream: bool | None = None,
    keep_rows: bool = False,
) -> None:
    """Write a fitted model to ``path``. If that fails, a file already there stays whole.

    Parameters
    ----------
    model : a fitted ridgepath estimator, or the command line's ``TableModel``
    path : str or path-like
    keep_path : bool, default=False
        Save ``path_``, from which training rows can be solved for. Otherwise it loads as None.
    keep_stream : bool or None, default=None
        Whether to save the state that ``partial_fit`` continues from. None saves it, but raises
        ``TrainingRowsError`` if it determines a training row.
    keep_rows : bool, default=False
        Save the path and the stream with any training rows that they hold. An SGD stream then
        continues as if it had never been saved, and the path of a wide sparse fit is smaller.
    """
    path, table = os.fspath(path), None
    if type(model).__name__ == "TableModel" and type(model) is _table_model():
        table, model = model.to_record(), model.estimator
    if keep_rows and keep_stream is None:
        keep_stream = True
    record = estimators.to_record(
        model, SaveOptions(keep_path or keep_rows, keep_stream, keep_rows)
    )
    record["table"] = table
    try:  # a file that would not load must not replace one that does
        _from_record(record, archive.VERSION)
    except ValueError as error:
        raise ValueError(f"This model cannot be saved: {error}") from None
    with replacing(path) as file:
        archive.write(file, record)


def load(path: str | os.PathLike[str]) -> Any:
    """The model that ``save`` wrote, in this release or an earlier one. No code in it is run.

    Raises ``ModelFileError`` if the file is damaged, is not a model, or needs a later release.
    """
    name = os.fspath(path)
    with open(name, "rb") as file:
        try:
            return _from_record(*archive.read(file, name))
        except (ModelFileError, MemoryError, ImportError):
            raise
        except Exception as error:  # zipfile, json and NumPy have a dozen kinds between them
            detail = f"{error!r}" if isinstance(error, KeyError) else str(error)
            detail = "".join(c if c.isprintable() else " " for c in detail[:300])
            raise ModelFileError(f"{name} is damaged or incomplete: {detail}") from error


def _from_record(record: Any, version: int) -> Any:
    fields = Fields(record, version)
    estimator = estimators.from_record(fields)
    if not fields.has("table"):
        return estimator
    if fields.has("unsolved"):  # checking the table against it would run the alpha search
        fields.refuse("unsolved", "null for a model with a table")
    return _table_model().from_record(fields.child("table").record, estimator)


def _table_model() -> Any:
    from ridgepath.tables import TableModel  # its libraries are slow to import

    return TableModel
