"""The compiled products against NumPy's."""

import os
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse
from references import assert_close
from threadpoolctl import threadpool_limits

from ridgepath.data.compiled import DenseKernels
from ridgepath.data.compiled_sparse import SparseKernels
from ridgepath.data.products import BlockProducts

SHAPES = [(1, 1), (1, 9), (5, 1), (3, 7), (17, 33), (50, 131), (35, 1031)]
# Masks, and the vectors under each: fewer, as many and more than a kernel takes at once.
LANES = [(1, 1), (2, 1), (3, 1), (6, 1), (4, 2), (3, 3), (1, 17)]


def matrix_of(shape, dtype=float, density=1.0):
    rng = np.random.default_rng(0)
    values = rng.uniform(0 if np.dtype(dtype).kind in "bu" else -120, 120, shape)
    values *= 2 if np.dtype(dtype).kind == "u" else 1
    return (values * (rng.random(shape) < density)).astype(dtype)


def assert_products_match(products, matrix, tolerance=1e-12):
    rng, M = np.random.default_rng(1), matrix.astype(float)
    n, p = products.shape
    assert (n, p) == M.shape
    for count, each in LANES:
        V, U = rng.standard_normal((count * each, p)), rng.standard_normal((count * each, n))
        offsets = rng.standard_normal(count * each)
        masks = rng.random((count, n)) * (rng.random((count, n)) < 0.8)
        images, result = products.sandwich(V, offsets, masks)
        expected = V @ M.T + offsets[:, None]
        assert_close(images, expected, tolerance)
        assert_close(result, (expected * masks.repeat(each, axis=0)) @ M, tolerance)
        assert_close(products.forward(V), V @ M.T, tolerance)
        assert_close(products.backward(U), U @ M, tolerance)
        assert_close(products.square(V, masks[0]), (V @ M.T * masks[0]) @ M, tolerance)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_dense_products_take_any_shape_in_either_order(shape):
    matrix = matrix_of(shape)
    assert_products_match(DenseKernels(matrix), matrix)
    assert_products_match(DenseKernels(matrix).T, matrix.T)


@pytest.mark.parametrize("dtype", ["f4", "?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"])
def test_dense_products_take_any_type(dtype):
    matrix = matrix_of((19, 37), dtype, density=0.7)
    assert_products_match(DenseKernels(matrix), matrix)
    assert_products_match(DenseKernels(matrix).T, matrix.T)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("shape", [(3, 7), (50, 131), (35, 1031)], ids=str)
def test_dense_products_can_compute_in_float32(shape, dtype):
    matrix = matrix_of(shape, dtype)
    assert_products_match(DenseKernels(matrix, np.float32), matrix, 1e-5)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("density", [0.0, 0.05, 1.0])
def test_sparse_products_take_any_shape_and_empty_rows(density, shape):
    matrix = matrix_of(shape, density=density)
    products = SparseKernels(scipy.sparse.csr_array(matrix))
    assert_products_match(products, matrix)
    assert_products_match(products.T, matrix.T)


def test_sparse_products_take_64_bit_indices():
    matrix = matrix_of((17, 33), density=0.3)
    sparse = scipy.sparse.csr_array(matrix)
    sparse.indices, sparse.indptr = sparse.indices.astype(np.int64), sparse.indptr.astype(np.int64)
    assert_products_match(SparseKernels(sparse), matrix)


@pytest.mark.parametrize("shape", [(1, 60_001), (3, 40_001), (1001, 203), (20_001, 7)], ids=str)
@pytest.mark.parametrize(
    "make",
    [
        DenseKernels,
        lambda matrix: SparseKernels(scipy.sparse.csr_array(matrix)),
        lambda matrix: BlockProducts(matrix.__getitem__, matrix.shape),
    ],
    ids=["dense", "sparse", "blocks"],
)
def test_threads_share_the_rows_without_loss(make, shape):
    matrix = matrix_of(shape, density=0.9)
    with threadpool_limits(2):
        assert_products_match(make(matrix), matrix)


GRAMS_AT_A_WIDTH = """
import sys
import numpy as np
from ridgepath.data import compiled
from ridgepath.data.kernels import simd

simd.REGISTER_BITS = int(sys.argv[1])
rng = np.random.default_rng(0)
for p in range(1, 76):
    X, y, roots, shift = rng.random((150, p)), rng.random((150, 2)), rng.random(150), rng.random(p)
    parts = np.split(rng.permutation(150), [70])
    for rows, found in zip(parts, compiled.grams(X, shift, parts, roots, y.__getitem__)):
        B = (roots[:, None] * np.hstack([X - shift, y]))[rows]
        np.testing.assert_allclose(found, B.T @ B, atol=1e-12)
"""


@pytest.mark.parametrize("bits", ["256", "512"])
def test_gram_matrices_are_right_for_every_register_width(bits, tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", GRAMS_AT_A_WIDTH, bits], env=environment, check=True)
