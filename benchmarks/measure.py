"""Time one contestant in a process of its own, under limits on time and memory.

The process is forked, so it shares the data and the imported libraries at no cost.
"""

import ctypes
import multiprocessing
import re
import threading
import time
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cache
from math import inf
from pathlib import Path

import numpy as np
import psutil
import scipy.linalg
from threadpoolctl import threadpool_limits

from benchmarks import adelie_client
from benchmarks.contestants import describe_choice
from benchmarks.report import describe_error

WARM_UP_SECONDS = 300.0
WARM_UP_TARGETS = 500
LOADING_SECONDS = 0.5  # for the imports of a first fit
MEMORY_SHARE = 0.7  # of the available memory, beyond which a contestant is stopped
POLL_SECONDS = 0.02


@dataclass(frozen=True)
class Result:
    """A measurement, or in ``failure`` the reason why there is none."""

    seconds: float | None = None
    peak_bytes: int | None = None
    error: float | None = None
    choice: str = ""
    failure: str = ""
    stopped_after: float | None = None  # a lower bound on the seconds


@dataclass(frozen=True)
class Timing:
    """What is timed, and how."""

    seconds: float = 2.0  # the call is repeated until this much time is spent
    threads: int | None = None
    predict: bool = False  # time ``predict`` on the test rows, and not ``fit``


def measure(contestant, data, time_limit, timing=None):
    """Run ``contestant`` on a ``Split``, allowing ``time_limit`` seconds for a fit."""
    if contestant.is_adelie:
        result = adelie_client.ask(contestant, data, time_limit, timing)
        return result or Result(failure=adelie_client.ABSENT)
    return measure_here(contestant, data, time_limit, timing)


def measure_here(contestant, data, time_limit, timing):
    """``measure``, with the libraries of this environment."""
    try:
        model = contestant.build(data.X)
    except ImportError as error:
        return Result(failure=f"skipped: {error}")
    if contestant.is_ours:
        _start_numba()
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    job = contestant, model, data, time_limit, timing or Timing()
    process = context.Process(target=_work, args=(sender, *job))
    process.start()
    sender.close()
    try:
        return _supervise(psutil.Process(process.pid), receiver)
    except (EOFError, psutil.NoSuchProcess):
        process.join()
        return Result(failure=f"crashed with exit code {process.exitcode}")
    finally:
        process.kill()
        process.join()


def _supervise(process, receiver):
    """Wait for the result. Until then, a message gives the limit and grace for the next one."""
    memory_limit = MEMORY_SHARE * psutil.virtual_memory().available + process.memory_info().rss
    limit, deadline = inf, inf
    while True:
        if receiver.poll(POLL_SECONDS):
            message = receiver.recv()
            if isinstance(message, Result):
                return message
            limit, deadline = message[0], time.monotonic() + sum(message)
        elif time.monotonic() > deadline:
            return Result(failure=f"> {limit:.3g} s", stopped_after=limit)
        elif process.memory_info().rss > memory_limit:
            return Result(failure="out of memory")


def _work(sender, *job):
    lock = threading.Lock()  # Numba can start on any thread

    def allow(limit, grace=0):
        with lock:
            sender.send((limit, grace))

    try:
        result = _run(*job, allow)
    except MemoryError:
        result = Result(failure="out of memory")
    except Exception as error:  # a failure is a result, and the other rows still matter
        result = Result(failure=describe_error(error))
    sender.send(result)


def _run(contestant, unfitted, data, time_limit, timing, allow):
    def timed():
        nonlocal model
        model = model if timing.predict else deepcopy(unfitted)
        start = time.perf_counter()
        model.predict(data.X_test) if timing.predict else contestant.fit(model, data)
        return time.perf_counter() - start

    threadpool_limits(timing.threads)
    square = np.random.default_rng(0).standard_normal((200, 200))
    scipy.linalg.svd(square @ square)  # starts the threads of both BLAS libraries
    model = contestant.fit(deepcopy(unfitted), data) if timing.predict else None
    if contestant.is_ours and not timing.predict:
        _load_kernels(contestant, deepcopy(unfitted), data, time_limit, allow)

    baseline = _reset_peak_memory()
    allow(time_limit)
    times = [timed()]
    allow(inf)  # the repeats are bounded by the time that the first call took
    peak = None if baseline is None else _peak_memory() - baseline
    while sum(times) < timing.seconds:
        times.append(timed())
    return Result(min(times), peak, data.test_error(model), describe_choice(model))


@cache
def _start_numba():
    """Once, or every forked process would spend half a second on it."""
    import numba

    numba.njit(lambda: 0)()


def _load_kernels(contestant, model, data, time_limit, allow):
    """Only a real fit compiles or loads ridgepath's kernels. The limit waits while Numba works."""
    from numba.core import event

    class Pause(event.Listener):
        depth = 0  # the compiler's lock is re-entrant

        def on_start(self, _):
            self.depth += 1
            if self.depth == 1:
                allow(WARM_UP_SECONDS)

        def on_end(self, _):
            self.depth -= 1
            if self.depth == 0:
                allow(time_limit, LOADING_SECONDS)

    allow(time_limit, LOADING_SECONDS)
    if data.y.ndim == 2:
        data = replace(data, y=np.ascontiguousarray(data.y[:, :WARM_UP_TARGETS]))
    with event.install_listener("numba:compiler_lock", Pause()):
        contestant.fit(model, data)


def _reset_peak_memory():
    """Reset the resident high-water mark and return it; None where that cannot be done.

    The kernel keeps this mark anyway, so it costs a fit nothing, and it sees every allocator.
    """
    try:
        ctypes.CDLL("libc.so.6").malloc_trim(0)  # or a fit could reuse freed pages unseen
        Path("/proc/self/clear_refs").write_text("5")
    except OSError:
        return None
    return _peak_memory()


def _peak_memory():
    return 1024 * int(re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())[1])
