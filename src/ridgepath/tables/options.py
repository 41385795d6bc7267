"""The caller's settings for reading a table."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ridgepath.tables.names import normalize_column_key

MISSING_LABELS = (
    *("", "na", "n/a", "n.a.", "n.a", "nan", "-nan", "nat", "null", "<na>", "(null)", "\\n", "?"),
    *("#n/a", "#na", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!", "missing", "."),
)
"""The spellings of a missing value in a target of classes."""
MISSING = (*MISSING_LABELS, "none", "nil", "-", "--", "---", "\N{EN DASH}", "\N{EM DASH}", "..")


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file. An option that is None is inferred from the file.

    Attributes
    ----------
    separator, encoding, sheet : str or None
    decimal : {".", ","} or None
        The decimal separator of ambiguous numbers such as 1,234.
    dates : {"dmy", "mdy", "ymd"} or None
        The field order of ambiguous dates such as 01/02/2020.
    missing, not_missing : tuple of str
        Further spellings of a missing value, and values such as NA or -9 that are data.
    header : bool
        If false, the columns are called "column 1", "column 2" and so on.
    keep_empty_rows : bool
        Count a sheet's empty rows, and the rows of bare separators that end a file.
    skip_rows : int
        The number of lines to ignore at the top of the file.
    header_rows : int or None
        The number of header rows, of which the first has the names.
    row_names : bool or None
        Whether the rows start with a cell that the header lacks, as in R's ``write.table``.
    allow_empty_columns : bool
        Predict even if a column that the model needs has no value in any row.
    """

    separator: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    decimal: str | None = None
    dates: str | None = None
    missing: tuple[str, ...] = ()
    header: bool = True
    keep_empty_rows: bool = False
    not_missing: tuple[str, ...] = ()
    skip_rows: int = 0
    header_rows: int | None = None
    row_names: bool | None = None
    allow_empty_columns: bool = False

    def get_missing_spellings(self, defaults: Sequence[str] = MISSING) -> list[str]:
        kept = {text.strip().lower() for text in self.not_missing}
        spellings = [*defaults, *(text.strip().lower() for text in self.missing)]
        return [text for text in spellings if not text or text not in kept]


class ColumnRequest:
    """The names that the caller will look up, which identify the header, separator and sheet.

    The ``verbatim`` columns stay text even if they look like numbers. ``is_legacy`` is set for a
    version-1 model, for which an empty extra cell in every unquoted row is a trailing separator.
    """

    def __init__(
        self, names: Iterable[str] = (), verbatim: Iterable[str] = (), is_legacy: bool = False
    ) -> None:
        self.is_legacy = is_legacy
        self.keys = frozenset(map(normalize_column_key, names))
        self.verbatim_keys = frozenset(map(normalize_column_key, verbatim))

    def count_matches(self, row: Sequence[str]) -> int:
        return len(self.keys.intersection(normalize_column_key("\0".join(row)).split("\0")))
