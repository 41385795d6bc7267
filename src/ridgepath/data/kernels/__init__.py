"""Compiled kernels. Each is serial, releases the GIL, and covers the rows ``start:stop``."""

from ridgepath.data.kernels.compiler import kernel
from ridgepath.data.kernels.dense import DENSE_LANES, sandwich
from ridgepath.data.kernels.lapack import eigh
from ridgepath.data.kernels.sparse import SPARSE_LANES, csr_sandwich, csr_sandwich_one
from ridgepath.data.kernels.sums import GRAM_COLUMNS, column_moments, gram, row_moments

__all__ = [
    "DENSE_LANES",
    "GRAM_COLUMNS",
    "SPARSE_LANES",
    "column_moments",
    "csr_sandwich",
    "csr_sandwich_one",
    "eigh",
    "gram",
    "kernel",
    "row_moments",
    "sandwich",
]
