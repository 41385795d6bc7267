"""Reach adelie, which pins NumPy 1 and so has an environment of its own::

python -m venv adelie-env && adelie-env/bin/pip install adelie psutil
ADELIE_PYTHON=adelie-env/bin/python python -m benchmarks.sweep
"""

import os
import pickle
import subprocess
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from scipy import sparse

ABSENT = "skipped: ADELIE_PYTHON is not set"
PROTOCOL = 4  # NumPy 1 cannot read the arrays that NumPy 2 writes under protocol 5


def ask(contestant, data, *arguments):
    """The server's ``Result`` for a job, or None if there is no environment for it."""
    if not (python := os.environ.get("ADELIE_PYTHON")):
        return None
    server = _server(python)
    pickle.dump((contestant, _as_adelie_likes(data), *arguments), server.stdin, PROTOCOL)
    server.stdin.flush()
    return pickle.load(server.stdout)


@cache
def _server(python):
    """One process for all jobs, since adelie takes seconds to import. It ends with its input."""
    return subprocess.Popen(
        [python, "-m", "benchmarks.adelie_server"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": str(Path(__file__).resolve().parents[1])},
    )


def _as_adelie_likes(data):
    """Floats, stored by columns. The conversion is not counted in adelie's time."""
    if sparse.issparse(data.X):
        X, X_test = sparse.csc_matrix(data.X), data.X_test
    else:
        X, X_test = np.asarray(data.X), np.asarray(data.X_test)
        X = np.asfortranarray(X, np.result_type(X, np.float32))
    y = data.y if data.has_labels else data.y.astype(X.dtype)
    return replace(data, X=X, X_test=X_test, y=y)
