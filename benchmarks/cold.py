"""How long do the import and the first fit take in a new process?

ridgepath runs from a copy of the package with its bytecode compiled, as pip leaves it: with an
empty Numba cache, with the cache that this filled, and read-only, where neither the package nor
the home folder can be written. scikit-learn's ``RidgeCV`` searches the usual grid. The second fit
shows what remains without the start. Files are in the system's cache throughout.
"""

import argparse
import compileall
import json
import os
import pickle
import re
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import ridgepath
from benchmarks import report
from benchmarks.contestants import SKLEARN, SKLEARN_SVD, usual_grid
from benchmarks.synthetic import correlated, word_counts

PROBLEMS = {
    "small": (partial(correlated, 500, 20), SKLEARN),
    "large tall": (partial(correlated, 80_000, 150), SKLEARN_SVD),
    "large wide": (partial(correlated, 1800, 9000), SKLEARN),
    "large sparse": (partial(word_counts, 10_000, 30_000), SKLEARN.but(cv=5)),
}

# Nothing of the benchmarks is imported here, or it would bring NumPy along before the clock starts.
PROGRAM = """
import json, os, pickle, pkgutil, sys, time

estimator, data_file, *unwritable = sys.argv[1:]
assert not any(os.access(path, os.W_OK) for path in unwritable), "the install can be written"
start = time.perf_counter()
Estimator = pkgutil.resolve_name(estimator)
times = [time.perf_counter() - start]
with open(data_file, "rb") as file:
    X, y, params = pickle.load(file)
for _ in range(2):
    start = time.perf_counter()
    Estimator(**({} if estimator.startswith("ridgepath") else params)).fit(X, y)
    times.append(time.perf_counter() - start)
print(json.dumps(times))
"""
# Root ignores permissions, unless the process gives up its capabilities.
OBEY_PERMISSIONS = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]


def install(site):
    """A copy of the package in ``site``, all of it unwritable."""
    package = Path(ridgepath.__file__).parent
    shutil.copytree(package, site / package.name, ignore=shutil.ignore_patterns("__pycache__"))
    compileall.compile_dir(site, quiet=1)
    subprocess.run(["chmod", "-R", "a-w", site], check=True)


def start(estimator, data_file, site, cache=None):
    """The seconds for the import and two fits. With no ``cache``, nothing can be written."""
    environment = {k: v for k, v in os.environ.items() if not k.endswith(("CACHE_DIR", "_HOME"))}
    environment |= {"PYTHONPATH": str(site), "HOME": str(site)}
    command = [sys.executable, "-P", "-c", PROGRAM, estimator, data_file]
    if cache:
        environment["NUMBA_CACHE_DIR"] = str(cache)
    else:
        command = [*(OBEY_PERMISSIONS if os.geteuid() == 0 else []), *command]
        command += [site, *site.rglob("__pycache__")]
    return json.loads(subprocess.check_output(command, env=environment))


def run(name, folder, site):
    make, peer = PROBLEMS[name]
    data, data_file, cache = make(n_test=1, seed=3), folder / "data.pickle", folder / name
    params = {"alphas": usual_grid(data.X), **peer.params}
    data_file.write_bytes(pickle.dumps((data.X, data.y, params)))
    ours = "ridgepath:PathRegressor"
    for who, estimator, its_cache in (
        ("ridgepath, empty cache", ours, cache),
        ("ridgepath, filled cache", ours, cache),
        ("ridgepath, read-only", ours, None),
        ("scikit-learn", peer.estimator, None),
    ):
        loading, first, second = start(estimator, data_file, site, its_cache)
        times = (f"{seconds:.3g}" for seconds in (loading, first, loading + first, second))
        report.print_row(name, "{} x {}".format(*data.X.shape), who, *times)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cold", description=__doc__)
    parser.add_argument("--only", default="", metavar="PATTERN", help=f"of {', '.join(PROBLEMS)}")
    pattern = parser.parse_args().only
    print(report.describe_machine())
    report.print_header("data", "X", "who", "import", "first fit", "both", "second fit")
    with tempfile.TemporaryDirectory() as directory:
        site = Path(directory, "site")
        install(site)
        for name in filter(re.compile(pattern).search, PROBLEMS):
            run(name, Path(directory), site)


if __name__ == "__main__":
    main()
