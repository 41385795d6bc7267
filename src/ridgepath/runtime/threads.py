"""One thread pool for all parallel work, sized by the caller's BLAS thread limit.

Kernels are serial and release the GIL. Numba's own threading layers are avoided because they can
abort under ``fork`` or concurrent calls. While the pool works, BLAS is held to one thread: its idle
workers spin, and would take the cores away from ours.

OpenBLAS without OpenMP has one limit for the process, which concurrent fits share by reference
count. MKL and OpenMP have a limit for each thread, which each thread sets and restores itself.
"""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import copy_context
from functools import cache
from typing import Any

import scipy.linalg  # noqa: F401  (loads SciPy's BLAS before the controller looks for libraries)
from threadpoolctl import ThreadpoolController

type _Limits = list[tuple[Any, int]]
"""Library controllers, each with a thread count."""


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@cache
def _find_openmp() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")


class _ThreadState(threading.local):
    is_working = False
    """Whether the thread is inside ``run``, where nested calls are serial."""
    is_pinned = False
    """Whether the thread is inside ``unpooled``."""
    thread_count: int | None = None
    """Inside ``serial_blas``, the limit that applied before it."""


class _State:
    """The pool, and the process-wide BLAS limit that concurrent fits share."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.pool = ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="ridgepath")
        self.local = _ThreadState()
        self.holder_count = 0
        self.original_limits: _Limits = []


_state = _State()


def _reset_after_fork() -> None:
    global _state
    if _state.holder_count:
        _restore_limits(_state.original_limits)
    _state = _State()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)


def _is_process_wide(library: Any) -> bool:
    is_openblas = getattr(library, "internal_api", None) == "openblas"
    return is_openblas and library.threading_layer != "openmp"


def _get_limits(*, process_wide: bool) -> _Limits:
    return [
        (library, limit)
        for library in _blas().lib_controllers
        if _is_process_wide(library) == process_wide and (limit := library.num_threads)
    ]


def _set_limit(library: Any, limit: int) -> None:
    # threadpoolctl lets only one thread at a time set OpenBLAS's limit, and ignores the others.
    # The last of several fits to finish is not the thread that set it, so control is not kept.
    clear_control = getattr(library, "clear_controlling_thread", None)
    if clear_control is None or not _is_process_wide(library):
        library.set_num_threads(limit)
        return
    clear_control(force=True)
    library.set_num_threads(limit)
    clear_control(force=True)


def _serialize_libraries(limits: _Limits) -> None:
    for library, limit in limits:
        if limit > 1:
            _set_limit(library, 1)


def _restore_limits(limits: _Limits) -> None:
    """Undo ``_serialize_libraries``, except where other code has set a new limit since."""
    for library, limit in limits:
        if limit > 1 and library.num_threads == 1:
            _set_limit(library, limit)


@contextmanager
def _serialize_current_thread() -> Iterator[_Limits]:
    """Set the thread-local BLAS limits to 1, and yield their previous values."""
    limits = _get_limits(process_wide=False)
    try:
        _serialize_libraries(limits)
        yield limits
    finally:
        _restore_limits(limits)


def _get_fallback_limits() -> Iterable[int]:
    """Thread limits for a BLAS that threadpoolctl cannot query, such as Apple's Accelerate."""
    yield len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    yield from filter(None, (library.num_threads for library in _find_openmp().lib_controllers))
    for name in ("VECLIB_MAXIMUM_THREADS", "OMP_NUM_THREADS"):
        value = os.environ.get(name, "").partition(",")[0].strip()
        if value.isdecimal() and int(value):
            yield int(value)


def _compute_thread_count(limits: _Limits) -> int:
    return min([limit for _, limit in limits] or _get_fallback_limits())


def count() -> int:
    """The number of threads that this call may use."""
    state, local = _state, _state.local
    if local.is_working or local.is_pinned:
        return 1
    if local.thread_count is not None:
        return local.thread_count
    with state.lock:
        shared = state.original_limits if state.holder_count else _get_limits(process_wide=True)
    return _compute_thread_count(shared + _get_limits(process_wide=False))


@contextmanager
def serial_blas() -> Iterator[None]:
    """Limit BLAS to one thread. ``count`` keeps returning the previous limit."""
    state, local = _state, _state.local
    if local.thread_count is not None:
        yield
        return
    with state.lock:
        if not state.holder_count:
            state.original_limits = _get_limits(process_wide=True)
        state.holder_count += 1
    try:
        with _serialize_current_thread() as own_limits:
            local.thread_count = _compute_thread_count(state.original_limits + own_limits)
            with state.lock:
                _serialize_libraries(_get_limits(process_wide=True))
            yield
    finally:
        local.thread_count = None
        with state.lock:
            state.holder_count -= 1
            if not state.holder_count:
                _restore_limits(state.original_limits)


@contextmanager
def unpooled() -> Iterator[None]:
    """Keep this block's work on the calling thread, whose GPU stream and settings are its own."""
    local = _state.local
    was_pinned, local.is_pinned = local.is_pinned, True
    try:
        yield
    finally:
        local.is_pinned = was_pinned


def run[T, R](function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Map ``function`` over ``items`` in parallel. An error or Ctrl-C drops the items left."""
    worker_count = min(count(), len(items)) if len(items) > 1 else 1
    if worker_count == 1:
        return [function(item) for item in items]
    state = _state
    results: list[Any] = [None] * len(items)
    pending = list(reversed(range(len(items))))

    def pop_index() -> int | None:
        with state.lock:
            return pending.pop() if pending else None

    def process_items() -> None:
        state.local.is_working = True
        try:
            while (index := pop_index()) is not None:
                results[index] = function(items[index])
        finally:
            state.local.is_working = False
            with state.lock:
                pending.clear()

    def run_worker() -> None:
        # With thread_count set, a nested serial_blas takes no reference that outlives the caller's.
        state.local.thread_count = 1
        with _serialize_current_thread():
            process_items()

    with serial_blas():
        futures = []
        with suppress(RuntimeError):  # the pool accepts no work once the main thread has exited
            for _ in range(worker_count - 1):
                futures.append(state.pool.submit(copy_context().run, run_worker))
        process_items()
        for future in futures:
            if not future.cancel():
                future.result()
    return results


def total[T](function: Callable[[T], Any], items: Sequence[T]) -> Any:
    """Sum ``function`` over ``items`` in parallel. The first result is added to in place.

    Threads take items as they come free, yet the terms are added in order, so that the sum is the
    same on every run.
    """

    if len(items) == 1:
        return function(items[0])
    lock, added = threading.Lock(), 0
    early: dict[int, Any] = {}
    result: Any = None

    def add(index: int) -> None:
        nonlocal added, result
        term = function(items[index])
        with lock:
            early[index] = term
            while added in early:
                if added:
                    result += early.pop(added)
                else:
                    result = early.pop(added)
                added += 1

    run(add, range(len(items)))
    return result


def interruptible[R](function: Callable[[], R]) -> R:
    """Run one long LAPACK call on another thread, so that Ctrl-C need not wait for its end."""
    if _state.local.is_pinned or threading.current_thread() is not threading.main_thread():
        return function()
    future: Future[R] = Future()
    limits = _get_limits(process_wide=False)

    def call_function() -> None:
        try:
            for library, limit in limits:
                _set_limit(library, limit)
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=call_function, daemon=True).start()
    return future.result()
