"""The fused product of a CSR matrix with up to ``SPARSE_LANES`` vectors."""

import numba

from ridgepath.data.kernels.compiler import kernel
from ridgepath.data.kernels.simd import (
    element,
    load,
    multiply_add,
    prefetch,
    splat,
    store,
    zero_line,
)
from ridgepath.runtime.arrays import Array

SPARSE_LANES = 8
_LOOKAHEAD = 24  # entries, whose columns are fetched before their turn


@kernel
def csr_sandwich(
    indptr: Array,
    indices: Array,
    data: Array,
    V: Array,
    offsets: Array,
    weights: Array,
    switches: Array,
    images: Array,
    out: Array,
    start: int,
    stop: int,
) -> None:
    """``sandwich`` for CSR, with ``V`` and ``out`` of shape (columns, 8): a cache line an entry.

    ``images``, of shape (rows, 8), is set to ``M @ V + offsets``, unless it is empty. A row's
    masks are its weight times its ``switches``, of shape (rows, 8), unless those are empty.
    """
    zero, last = zero_line(V), len(indices) - 1
    for i in range(start, stop):
        image, first, end = load(offsets, 0, zero), element(indptr, i), element(indptr, i + 1)
        k = numba.intp(first)
        while k < end:
            x, at = splat(element(data, k), zero), SPARSE_LANES * numba.intp(element(indices, k))
            coming = SPARSE_LANES * numba.intp(element(indices, min(k + _LOOKAHEAD, last)))
            prefetch(V, coming)
            prefetch(out, coming)
            image, k = multiply_add(x, load(V, at, zero), image), k + 1
        if len(images):
            store(images, SPARSE_LANES * i, image)
        image = multiply_add(image, splat(element(weights, i), zero), zero)
        if len(switches):
            image = multiply_add(image, load(switches, SPARSE_LANES * i, zero), zero)
        k = numba.intp(first)
        while k < end:
            x, at = splat(element(data, k), zero), SPARSE_LANES * numba.intp(element(indices, k))
            store(out, at, multiply_add(x, image, load(out, at, zero)))
            k += 1


@kernel
def csr_sandwich_one(
    indptr: Array,
    indices: Array,
    data: Array,
    v: Array,
    offset: float,
    mask: Array,
    image: Array,
    out: Array,
    start: int,
    stop: int,
) -> None:
    """``csr_sandwich`` for a lone vector, which unpadded fits the cache eight times as well."""
    for i in range(start, stop):
        k, end = numba.intp(element(indptr, i)), numba.intp(element(indptr, i + 1))
        total, b, c, d = offset, 0.0, 0.0, 0.0  # four sums, so that none waits for its last term
        while k + 3 < end:
            total += element(data, k) * element(v, element(indices, k))
            b += element(data, k + 1) * element(v, element(indices, k + 1))
            c += element(data, k + 2) * element(v, element(indices, k + 2))
            d += element(data, k + 3) * element(v, element(indices, k + 3))
            k += 4
        while k < end:
            total += element(data, k) * element(v, element(indices, k))
            k += 1
        total += b + (c + d)
        if len(image):
            image[i] = total
        total *= element(mask, i)
        for at in range(numba.uintp(element(indptr, i)), numba.uintp(end)):
            out[numba.uintp(indices[at])] += data[at] * total
