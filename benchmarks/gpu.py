"""Tuned fits on a GPU, beside himalaya and scikit-learn: ``python -m benchmarks.gpu``.

The data starts on the device, and every timing waits for the device to finish. The target is twice
the faster peer. ``--device cpu --scale 0.004`` only checks that the script runs.
"""

import argparse
import os
import time

os.environ["SCIPY_ARRAY_API"] = "1"  # scikit-learn's array API mode needs it before SciPy loads

import numpy as np
import sklearn
import torch
from himalaya.backend import set_backend
from himalaya.kernel_ridge import KernelRidgeCV
from himalaya.ridge import RidgeCV as HimalayaRidgeCV
from sklearn.linear_model import RidgeCV

from benchmarks import report, synthetic
from ridgepath import PathRegressor
from ridgepath.runtime.devices import to_host

WORKLOADS = {  # rows, columns, targets
    "tall": (2_000_000, 500, None),
    "dense": (100_000, 8000, None),
    "wide": (8000, 200_000, None),
    "many targets": (4000, 8000, 50_000),
}


def contestants(X, per_target):
    """The peers search 20 penalties over nine decades, up from near the weakest directions."""
    trace = float(X[:1000].var(axis=0).sum()) * len(X)
    alphas = trace * np.logspace(-9, 0, 20)
    options = {"local_alpha": per_target, "n_targets_batch": 5000, "n_alphas_batch": 5}
    kind = KernelRidgeCV if X.shape[1] > len(X) else HimalayaRidgeCV
    return {
        "ridgepath": PathRegressor(alpha_per_target=per_target, cv=5 if per_target else None),
        "himalaya": kind(alphas, fit_intercept=True, cv=5, solver_params=options),
        "scikit-learn": RidgeCV(alphas, alpha_per_target=per_target),
    }


def run(model, X, y, X_test, y_test):
    times = []
    with sklearn.config_context(array_api_dispatch=isinstance(model, RidgeCV)):
        for _ in range(3):  # the first starts the device's libraries
            start = time.perf_counter()
            model.fit(X, y)
            if X.is_cuda:
                torch.cuda.synchronize()
            times.append(time.perf_counter() - start)
        predictions = to_host(model.predict(X_test))
    return min(times), float(np.mean((predictions - y_test) ** 2))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies every dimension")
    options = parser.parse_args()
    on_gpu = options.device != "cpu"
    set_backend("torch_cuda" if on_gpu else "torch")
    print(report.describe_machine(), torch.cuda.get_device_name() if on_gpu else "No GPU.")
    report.print_header("data", "model", "seconds", "test error", "faster by")
    for name, sizes in WORKLOADS.items():
        n, p, targets = (size and int(size * options.scale) for size in sizes)
        data = synthetic.correlated(n, p, n_targets=targets, dtype=np.float32)
        arrays = [torch.asarray(a, device=options.device) for a in (data.X, data.y, data.X_test)]
        ours = None
        for who, model in contestants(data.X, bool(targets)).items():
            try:
                seconds, error = run(model, *arrays, data.y_test)
            except Exception as failure:  # a failure is a result
                report.print_row(name, who, report.describe_error(failure), "", "")
                continue
            ours = seconds if who == "ridgepath" else ours
            ratio = "" if who == "ridgepath" or not ours else f"{seconds / ours:.1f}x"
            report.print_row(name, who, f"{seconds:.3g}", f"{error:.4f}", ratio)


if __name__ == "__main__":
    main()
