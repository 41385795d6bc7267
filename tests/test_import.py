"""Importing ridgepath changes no process-wide setting."""

import subprocess
import sys

SCRIPT = """
import ast, csv, gc, importlib, importlib.util, locale, logging, os, pathlib, pkgutil, signal, sys
import threading, tracemalloc, warnings
import matplotlib, numpy as np, sklearn, threadpoolctl

# What other libraries do on import is theirs, so they are imported first.
root = pathlib.Path(importlib.util.find_spec("ridgepath").origin).parent
for file in root.rglob("*.py"):
    for node in ast.parse(file.read_text("utf-8")).body:
        if isinstance(node, ast.Import | ast.ImportFrom) and "ridgepath" not in ast.unparse(node):
            exec(ast.unparse(node), {})

def get_settings():
    return {
        "environment": dict(os.environ),
        "csv": csv.field_size_limit(),
        "gc": (gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()),
        "interpreter": (sys.getswitchinterval(), sys.getrecursionlimit(), sys.excepthook),
        "locale": locale.setlocale(locale.LC_ALL),
        "logging": (logging.root.level, [*logging.root.handlers]),
        "matplotlib": {k: matplotlib.rcParams[k] for k in matplotlib.rcParams if k != "backend"},
        "numpy": (np.geterr(), np.get_printoptions()),
        "scikit-learn": sklearn.get_config(),
        "signals": [signal.getsignal(number) for number in signal.valid_signals()],
        "threads": (threading.active_count(), threadpoolctl.threadpool_info()),
        "warnings": [*warnings.filters],
    }

before = get_settings()
tracemalloc.start()
import ridgepath
for module in pkgutil.walk_packages(ridgepath.__path__, "ridgepath."):
    importlib.import_module(module.name)
retained, peak = tracemalloc.get_traced_memory()
changed = [name for name, value in get_settings().items() if value != before[name]]
assert not changed, changed
# Freeing a large block would raise glibc's mmap threshold.
assert peak - retained < 4 * 2**20, peak - retained
"""


def test_importing_every_module_changes_no_setting():
    result = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
