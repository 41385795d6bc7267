"""What this machine can do at best: read memory, and multiply matrices."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache
from timeit import repeat

import numpy as np
import psutil
from scipy import sparse


def _best(call):
    return min(repeat(call, number=1, repeat=5))


@cache
def bandwidth():
    """Bytes read in a second from a matrix far larger than the caches, in the fastest way tried."""
    X, cores = np.ones((50_000, 2000)), psutil.cpu_count()
    with ThreadPoolExecutor(cores) as pool:
        ways = (
            lambda: X @ X[0],
            lambda: np.ones(len(X)) @ X,
            lambda: list(pool.map(np.max, np.array_split(X, cores))),
        )
        return X.nbytes / min(map(_best, ways))


@cache
def peak_flops(dtype):
    """Floating-point operations in a second, in a large matrix product."""
    A, B, product = np.ones((3, 2400, 2400), dtype)
    return 2 * len(A) ** 3 / _best(lambda: np.matmul(A, B, out=product))


def floors(data):
    """The least seconds for a pass over X, and for a dense X's Gram matrix on its smaller side."""
    one_pass = data.sizes["X"] / bandwidth()
    if sparse.issparse(data.X):
        return one_pass, None
    n, p = data.X.shape
    return one_pass, n * p * min(n, p) / peak_flops(data.X.dtype.name)  # one triangle


def describe():
    double, single = (peak_flops(dtype) / 1e9 for dtype in ("float64", "float32"))
    return (
        f"Memory bandwidth {bandwidth() / 1e9:.1f} GB/s. "
        f"Peak arithmetic {double:.0f} GFLOP/s, or {single:.0f} in float32."
    )


if __name__ == "__main__":
    print(describe())
