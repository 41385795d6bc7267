"""The discrepancy principle beside EarlyStoppingPy, and beside SciPy's ``lsqr``.

Each contestant goes from the data to the stopped estimate. ``lsqr`` has no such rule, so it is told
the number of steps that conjugate gradients needed. EarlyStoppingPy's Landweber iteration is given
the step size for free.
"""

import argparse
import time
import warnings
from itertools import count

import EarlyStopping as es
import numpy as np
from scipy import fft, sparse
from scipy.sparse.linalg import LinearOperator, lsqr

from benchmarks import report
from ridgepath import PathRegressor

REPEATS = 5
NOISE_FACTORS = {"cg": 1, "gd": 10}  # with less noise, gradient descent takes the peer minutes
TARGETS = {"EarlyStoppingPy": 2, "lsqr": 1}


def _gaussian(offsets, width):
    taps = np.exp(-0.5 * (offsets / width) ** 2)
    return taps / taps.sum()


def _blocks(side):
    return np.kron(np.random.default_rng(0).random((side // 16,) * 2), np.ones((16, 16))).ravel()


def dense(n=6000, p=3000):
    rng, decay = np.random.default_rng(0), np.arange(1, p + 1) ** -0.75
    X = fft.dct(rng.standard_normal((n, p)) * decay, norm="ortho")
    return X, X @ rng.standard_normal(p), 0.05


def diagonal(n=10_000):
    j = np.arange(1.0, n + 1)
    X = sparse.diags_array(j**-0.5, format="csr")
    return X, X @ (250 * np.abs(np.sin(0.002 * j)) * j**-0.8), 0.01


def sparse_blur(side=256):
    offsets = np.arange(-4, 5)
    line = sparse.diags_array(_gaussian(offsets, 2.0), offsets=offsets, shape=(side, side))
    X = sparse.kron(line, line, format="csr")
    return X, X @ _blocks(side), 0.001


def fft_blur(side=512):
    def convolve(image):
        return fft.irfft2(fft.rfft2(image.reshape(side, side)) * response).ravel()

    line = _gaussian(fft.fftfreq(side, 1 / side), 3.0)
    response = fft.rfft2(np.outer(line, line)).real
    X = LinearOperator((side**2,) * 2, convolve, convolve, dtype=float)
    return X, X @ _blocks(side), 0.001


WORKLOADS = {f.__name__: f for f in (dense, diagonal, sparse_blur, fft_blur)}


def contestants(X, y, noise, method):
    """Functions that return the estimate. Ours comes first."""

    def ours():
        return model.fit(X, y).coef_

    def their_cg():
        solver = es.ConjugateGradients(X, y, np.zeros(X.shape[1]), computation_threshold=0)
        return solver.get_estimate(solver.get_discrepancy_stop(level, 10_000, interpolation=True))

    def their_landweber():
        solver = es.Landweber(X, y, learning_rate=step, initial_value=np.zeros(X.shape[1]))
        return solver.get_estimate(solver.get_discrepancy_stop(level, 100_000))

    model = PathRegressor(method, stop="discrepancy", noise_std=noise, fit_intercept=False)
    level, path = len(y) * noise**2, model.fit(X, y).path_
    if method == "gd":
        step = path.time_at(1) / len(y)
        return round(len(y) / model.alpha_ / path.time_at(1)), {
            "": ours,
            "EarlyStoppingPy": their_landweber,
        }
    steps = next(k for k in count(1) if path.time_at(k) >= len(y) / model.alpha_)
    peer = {"atol": 0, "btol": 0, "conlim": 0, "iter_lim": steps}
    return steps, {"": ours, "EarlyStoppingPy": their_cg, "lsqr": lambda: lsqr(X, y, **peer)[0]}


def race(functions):
    """Best times and estimates. Contestants take turns, so that a busy spell slows them all."""
    seconds, estimates = {name: [] for name in functions}, {}
    for _ in range(REPEATS):
        for name, function in functions.items():
            if sum(seconds[name]) < 3:
                time.sleep(0.05)  # lets the last contestant's BLAS threads fall asleep
                start = time.perf_counter()
                estimates[name] = function()
                seconds[name].append(time.perf_counter() - start)
    return {name: min(times) for name, times in seconds.items()}, estimates


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.stopping", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="WORKLOAD", help=f"of {', '.join(WORKLOADS)}")
    names = parser.parse_args().names or WORKLOADS
    warnings.simplefilter("ignore", UserWarning)
    print(report.describe_machine())
    titles = "method", "steps", "seconds", "peer", "peer's seconds", "ratio", "estimates differ by"
    report.print_header("workload", "X", *titles, "verdict")
    for name in names:
        X, signal, least_noise = WORKLOADS[name]()
        # EarlyStoppingPy takes no operators, and its dense Landweber iteration runs for minutes.
        for method in ("cg", "gd") if sparse.issparse(X) else ("cg",):
            noise = least_noise * NOISE_FACTORS[method]
            y = signal + noise * np.random.default_rng(1).standard_normal(len(signal))
            steps, functions = contestants(X, y, noise, method)
            if isinstance(X, LinearOperator):
                del functions["EarlyStoppingPy"]
            seconds, estimates = race(functions)
            for peer in [*functions][1:]:
                ratio = seconds[peer] / seconds[""]
                gap = np.linalg.norm(estimates[peer] - estimates[""]) / np.linalg.norm(
                    estimates[""]
                )
                report.print_row(
                    name,
                    "{} x {}".format(*X.shape),
                    method,
                    str(steps),
                    f"{seconds['']:.3g}",
                    peer,
                    f"{seconds[peer]:.3g}",
                    f"{ratio:.2f}x",
                    f"{gap:.0e}",
                    report.verdict(["speed"] * (ratio < TARGETS[peer])),
                )


if __name__ == "__main__":
    main()
