"""Tune on a large file, beside reading it and forming X'X: ``python -m benchmarks.disk``."""

import argparse
import os
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np

from benchmarks import report, synthetic
from ridgepath import PathRegressor

DISTINCT_ROWS = 100_000  # the file repeats these in changing order, with fresh noise on the target


def create(kind, path, shape, dtype):
    chunks = (2**22 // shape[1], shape[1])
    if kind == "zarr":
        import zarr

        return zarr.create_array(path, shape=shape, dtype=dtype, chunks=chunks)
    if kind == "hdf5":
        import h5py

        return h5py.File(path, "w").create_dataset("X", shape, dtype, chunks=chunks)
    return np.lib.format.open_memmap(path, "w+", dtype, shape)


def reopen(kind, path):
    if kind == "zarr":
        import zarr

        return zarr.open_array(path, mode="r")
    if kind == "hdf5":
        import h5py

        return h5py.File(path)["X"]
    return np.load(path, mmap_mode="r")


def write(kind, folder, n, p, dtype):
    data, rng = synthetic.correlated(DISTINCT_ROWS, p), np.random.default_rng(0)
    rows = (data.X if dtype.kind == "f" else np.rint(data.X * 25 / data.X.std())).astype(dtype)
    X = create(kind, folder / "X", (n, p), dtype)
    y = np.lib.format.open_memmap(folder / "y", "w+", np.float64, (n,))
    for start in range(0, n, DISTINCT_ROWS):
        order = rng.permutation(DISTINCT_ROWS)[: n - start]
        X[start : start + len(order)] = rows[order]
        y[start : start + len(order)] = data.y[order] + rng.standard_normal(len(order))


def evict(folder):
    """Drop the files from the system's cache."""
    for path in filter(Path.is_file, folder.rglob("*")):
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def gram(X, dtype):
    height, total = 2**22 // X.shape[1], np.zeros((X.shape[1],) * 2)
    for start in range(0, X.shape[0], height):
        block = np.asarray(X[start : start + height], dtype)
        total += block.T @ block
    return total


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=10.0)
    parser.add_argument("--columns", type=int, default=256)
    parser.add_argument("--dtype", type=np.dtype, default="float32")
    parser.add_argument("--format", choices=["npy", "zarr", "hdf5"], default="npy")
    options = parser.parse_args()
    p, dtype = options.columns, options.dtype
    n = int(options.gigabytes * 1e9 / (p * dtype.itemsize))
    print(report.describe_machine(), f"\n{options.format}, {n} x {p} {dtype}: {n * p:.3g} entries")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write(options.format, folder, n, p, dtype)

        def fit(X):
            return PathRegressor().fit(X, np.load(folder / "y", mmap_mode="r"))

        def timed(job, cold):
            if cold:
                evict(folder)
            start = time.perf_counter()
            job(reopen(options.format, folder / "X"))
            return time.perf_counter() - start

        fit(reopen(options.format, folder / "X"))  # loads the kernels
        tracemalloc.start()
        fit(reopen(options.format, folder / "X"))
        print(f"Most memory allocated: {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB")
        tracemalloc.stop()
        report.print_header("file", "tuned fit, s", "read and X'X in float64, s", "in float32, s")
        for cold in (False, True):
            jobs = fit, lambda X: gram(X, np.float64), lambda X: gram(X, np.float32)
            times = [f"{timed(job, cold):.3g}" for job in jobs]
            report.print_row("not cached" if cold else "cached", *times)


if __name__ == "__main__":
    main()
