"""Converts files and data frames to design matrices, in four stages.

``io`` reads bytes into an immutable ``Frame``. ``parsing`` converts its columns to values.
``inference`` derives a ``TableSchema`` from a training frame. ``encoding`` maps the schema and the
values to a matrix. Each stage returns its ``Diagnostic`` objects with its result.

None of them imports SciPy or scikit-learn at module level, so that the command line can import
those while it parses a file.
"""

from ridgepath.tables.model import TableModel
from ridgepath.tables.options import ReadOptions

__all__ = ["ReadOptions", "TableModel"]
