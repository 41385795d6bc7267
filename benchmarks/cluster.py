"""A tuned fit on two Dask workers, beside dask-ml: ``python -m benchmarks.cluster``.

It also measures the rates behind the manual's estimate for a large cluster, and a stream's.
"""

import pickle
import time
import warnings
from functools import partial

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, wait

from benchmarks import report, synthetic
from ridgepath import PathRegressor
from ridgepath.data.summary import summarise
from ridgepath.selection.splits import dealt

SHAPES = [(500_000, 50), (1_000_000, 200), (200_000, 1000)]
BLOCK_BYTES = 128 * 2**20


def timed(job):
    start = time.perf_counter()
    result = job()
    return time.perf_counter() - start, result


def spread(client, array, height):
    parts = [array[start : start + height] for start in range(0, len(array), height)]
    futures = client.scatter(parts, hash=False)
    blocks = [da.from_delayed(f, part.shape, part.dtype) for f, part in zip(futures, parts)]
    result = da.concatenate(blocks).persist()
    wait(result)
    return result


def peers(every):
    """Newton's is by far the fastest of dask-ml's solvers, so the others run on one shape only."""
    from dask_ml.linear_model import LinearRegression

    solvers = ["newton", "lbfgs", "admm"] if every else ["newton"]
    return {f"dask-ml {solver}": LinearRegression(solver=solver) for solver in solvers}


def compare(client, n, p):
    data, height = synthetic.correlated(n, p, n_test=20_000), BLOCK_BYTES // (8 * p)
    X, y = spread(client, data.X, height), spread(client, data.y, height)
    PathRegressor().fit(X, y)  # the workers load the kernels
    for name, model in {"ridgepath, tuned": PathRegressor(), **peers((n, p) == SHAPES[0])}.items():
        try:
            times = []
            while sum(times) < 3:
                times.append(timed(partial(model.fit, X, y))[0])
            seconds = min(times)
            error = np.mean((data.X_test @ model.coef_ + model.intercept_ - data.y_test) ** 2)
            report.print_row(f"{n} x {p}", name, f"{seconds:.3g}", f"{error:.4f}")
        except Exception as failure:  # a failure is a result
            report.print_row(f"{n} x {p}", name, report.describe_error(failure), "")


def rates(p=1000, height=50_000):
    """One core's work on a block, on adding two results, and on the solve."""
    from threadpoolctl import threadpool_limits

    data = synthetic.correlated(height, p)
    with threadpool_limits(1):
        block, sums = timed(lambda: summarise(data.X, data.y[:, None], None, dealt(0, height)))
        adding = timed(lambda: sums + sums)[0]
    stream = PathRegressor()
    batches = [slice(start, start + 256) for start in range(0, height, 256)]
    streaming = timed(lambda: [stream.partial_fit(data.X[at], data.y[at]) for at in batches])[0]
    print(
        f"\nWith {p} columns, one core sums up {height / block:,.0f} rows a second. A block's "
        f"result is {len(pickle.dumps(sums)) / 1e6:.0f} MB, and adding two takes {adding:.3f} s.\n"
        f"partial_fit takes {height / streaming:,.0f} rows a second in batches of 256, and the "
        f"solve {timed(lambda: stream.coef_)[0]:.2f} s."
    )


def main():
    warnings.simplefilter("ignore")
    print(report.describe_machine())
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, **options) as local, Client(local) as client:
        report.print_header("data", "model", "seconds", "test error")
        for shape in SHAPES:
            compare(client, *shape)
    rates()


if __name__ == "__main__":
    main()
