"""What the report adds to a fit: `python -m benchmarks.report_page`."""

import tempfile
import time
from pathlib import Path

import numpy as np
import scipy.sparse

from ridgepath import PathRegressor
from ridgepath.report import write_report

SHAPES = {
    "442 x 10": (442, 10, None),
    "2000000 x 50": (2_000_000, 50, None),
    "500 x 100000": (500, 100_000, None),
    "sparse, 20000 x 100000": (20_000, 100_000, None),
    "10000 targets, 1000 x 500": (1000, 500, 10_000),
}


def main():
    rng = np.random.default_rng(0)
    print("| data | report, seconds | page, kB |\n| --- | --- | --- |")
    for name, (n, p, targets) in SHAPES.items():
        if name.startswith("sparse"):
            X = scipy.sparse.random_array((n, p), density=5e-4, format="csr", rng=rng)
        else:
            X = rng.standard_normal((n, p), np.float32)
        y = X @ rng.standard_normal((p, targets) if targets else p, np.float32)
        y += y.std() * rng.standard_normal(y.shape)
        model = PathRegressor(store_predictions=True).fit(X, y)
        with tempfile.TemporaryDirectory() as folder:
            page, start = Path(folder, "page.html"), time.perf_counter()
            write_report(
                page,
                title=name,
                facts=[],
                tables=[],
                model=model,
                X=X,
                feature_names=None,
                truth=y,
                held_out=model.cv_predictions_,
                target_names=None,
            )
            seconds = time.perf_counter() - start
            print(f"| {name} | {seconds:.1f} | {page.stat().st_size / 1000:.0f} |")


if __name__ == "__main__":
    main()
