"""Imports take most of a short command's time. Here they overlap with reading."""

import atexit
import gc
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module

# The last collection would walk every object of every module, only for the process to end.
atexit.register(gc.freeze)


@contextmanager
def import_in_background(*modules: str) -> Iterator[None]:
    """Import these while the block runs, which must itself import neither SciPy nor Numba."""
    if all(module in sys.modules for module in modules):
        yield
        return

    def import_all() -> None:
        # The real import will report a failure. One is normal if the process is ending.
        with suppress(Exception):
            for module in modules:
                import_module(module)

    thread = threading.Thread(target=import_all)
    interval, collecting = sys.getswitchinterval(), gc.isenabled()
    gc.disable()  # imports make many objects, and no garbage
    sys.setswitchinterval(2e-4)  # the reader needs the GIL often, and briefly
    thread.start()
    try:
        yield
        thread.join()
    finally:
        sys.setswitchinterval(interval)
        if collecting:
            gc.freeze()
            gc.enable()


def import_modules(*modules: str) -> None:
    with import_in_background(*modules):
        pass
