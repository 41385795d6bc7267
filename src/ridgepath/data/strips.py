"""A matrix that is never in memory whole, and is worked on strip by strip where it lives."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
import scipy.sparse

from ridgepath.data.csr import as_csr

ROWS, COLUMNS = 0, 1

Own = Callable[[slice], Sequence[Any] | None]
"""Gives the arguments that belong to a strip, from its span. None leaves the strip unread."""


@dataclass
class Harvest:
    """What some strips gave: parts that are kept in order, and a term that is summed."""

    parts: list[Any] = field(default_factory=list)
    total: Any = None

    def __add__(self, other: "Harvest") -> "Harvest":
        if self.total is None or other.total is None:
            total = other.total if self.total is None else self.total
        else:
            total = self.total + other.total
        return Harvest(self.parts + other.parts, total)


class BadEntry(ValueError):
    """An error about one entry. Its arguments are a message's template, the row and the column."""

    def __str__(self) -> str:
        template, row, column = self.args
        return str(template.format(row=row, column=column))


class Strips(ABC):
    """A strip holds whole rows or whole columns, as a NumPy array or a CSR matrix."""

    shape: tuple[int, int]
    dtype: np.dtype
    is_remote = False
    """Whether arguments and results cross a network."""

    @abstractmethod
    def spans(self, axis: int, least: int = 0) -> list[slice]:
        """The rows, or the columns, of each strip."""

    @abstractmethod
    def readings(self, axis: int) -> float:
        """The price of going through all strips, in readings of the matrix."""

    @abstractmethod
    def run(
        self,
        function: Callable[..., Harvest],
        own: Own,
        shared: Sequence[Any] = (),
        axis: int = ROWS,
        least: int = 0,
    ) -> Harvest:
        """Add up ``function(strip, *own(span), *shared)``, in a fixed order.

        ``least`` marks results so large that a strip should have that many rows or columns.
        """

    @abstractmethod
    def along(self, values: Any) -> Callable[[slice], Any]:
        """Cut anything that has an item for each row into arguments for ``own``."""

    def kept(self, values: Any, axis: int = ROWS) -> Callable[[slice], Any]:
        """``along``, on either axis, for an array that stays unchanged and will be needed again."""
        return self.along(values)

    @abstractmethod
    def _count_nonzero(self, pieces: Iterable[Any]) -> Sequence[int]:
        """For each of some results of ``along``."""

    def rows_before(self, weights: Any, least: int = 0) -> dict[int, int]:
        """By the start of each strip of rows, how many earlier rows have any weight."""
        spans = self.spans(ROWS, least)
        if weights is None:
            return {span.start: span.start for span in spans}
        counts = self._count_nonzero(map(self.along(weights), spans))
        return dict(zip((span.start for span in spans), accumulate(counts, initial=0)))

    @property
    def easier_axis(self) -> int:
        """The cheaper way to cut the matrix, and other things being equal, across its length."""
        return min((ROWS, COLUMNS), key=lambda axis: (self.readings(axis), -self.shape[axis]))

    @cached_property
    def sparse_entries(self) -> int | None:
        """An estimate of the entries that sparse strips store. None if they are dense."""
        return None

    @property
    def nbytes(self) -> int:
        if self.sparse_entries is None:
            return self.shape[0] * self.shape[1] * self.dtype.itemsize
        return self.sparse_entries * (self.dtype.itemsize + 4)


def as_strip(block: Any) -> Any:
    """A block in one of the two forms that the data layer computes with."""
    if scipy.sparse.issparse(block):
        return as_csr(block)
    if hasattr(block, "to_scipy_sparse"):  # from the package "sparse"
        return as_csr(block.to_scipy_sparse())
    return np.asarray(remove_mask(block, "X"))


def remove_mask(values: Any, name: str) -> Any:
    """The data of a masked array, or of a list of them. Raises if any entry is masked."""
    if isinstance(values, list | tuple) and any(
        issubclass(kind, np.ma.MaskedArray) for kind in set(map(type, values))
    ):
        values = np.ma.stack(values)
    if not np.ma.isMaskedArray(values):
        return values
    if np.ma.is_masked(values):
        mask = np.atleast_1d(np.ma.getmaskarray(values))
        row, column = divmod(int(mask.argmax()), mask[0].size)
        raise BadEntry(
            f"Input {name} has a masked entry at row {{row}}, column {{column}} (counting from 0). "
            "Drop or impute such entries first.",
            row,
            column,
        )
    return values.data


def on_strip(
    function: Callable[..., Any], block: Any, start: int, axis: int, *arguments: Any
) -> Any:
    """Call ``function``, and place any bad entry that it finds in the whole matrix."""
    try:
        return function(as_strip(block), *arguments)
    except BadEntry as error:
        template, *place = error.args
        place[axis] += start
        raise BadEntry(template, *place) from None
