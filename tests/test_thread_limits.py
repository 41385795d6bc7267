"""BLAS thread limits are respected and restored, whether they are per process or per thread."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from threadpoolctl import ThreadpoolController, threadpool_limits

from ridgepath.runtime import threads

TIMEOUT = 60


def get_blas_limits():
    libraries = ThreadpoolController().select(user_api="blas").lib_controllers
    if not libraries:
        pytest.skip("threadpoolctl cannot control this BLAS")
    return {library.num_threads for library in libraries}


@pytest.mark.parametrize("main_exits_first", [True, False])
def test_overlapping_sections_stay_serial_and_restore_the_limit(main_exits_first):
    section = threads.serial_blas()
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as worker:
        with threads.serial_blas():
            worker.submit(section.__enter__).result()
            if not main_exits_first:
                worker.submit(section.__exit__, None, None, None).result()
                assert (get_blas_limits(), threads.count()) == ({1}, 2)
        if main_exits_first:
            assert worker.submit(get_blas_limits).result() == {1}
            worker.submit(section.__exit__, None, None, None).result()
        assert get_blas_limits() == {2}


def test_a_worker_thread_leaves_other_threads_able_to_set_the_limit():
    def run_section():
        with threads.serial_blas():
            pass

    with ThreadPoolExecutor(1) as worker:
        worker.submit(run_section).result()
        for limit in 1, 2:
            with threadpool_limits(limit, "blas"):
                assert get_blas_limits() == {limit}


class ThreadLocalBlas(threading.local):
    """A controller like MKL's, whose limit applies only to the thread that sets it."""

    internal_api, num_threads = "mkl", 4

    def set_num_threads(self, limit):
        self.num_threads = limit


def use_libraries(monkeypatch, *libraries):
    monkeypatch.setattr(threads, "_blas", lambda: SimpleNamespace(lib_controllers=libraries))


@pytest.mark.skipif(os.cpu_count() < 2, reason="needs two threads")
def test_thread_local_limits_apply_to_pool_threads_and_to_long_calls(monkeypatch):
    def get_limit(_):
        barrier.wait()
        return library.num_threads

    use_libraries(monkeypatch, library := ThreadLocalBlas())
    barrier = threading.Barrier(2, timeout=TIMEOUT)
    library.set_num_threads(2)
    assert threads.run(get_limit, range(2)) == [1, 1]
    assert threads.interruptible(lambda: library.num_threads) == library.num_threads == 2


def test_each_thread_keeps_its_own_thread_local_limit(monkeypatch):
    def observe_limits():
        library.set_num_threads(3)
        with threads.serial_blas():
            inside = threads.count(), library.num_threads
        return *inside, library.num_threads

    use_libraries(monkeypatch, library := ThreadLocalBlas())
    with threads.serial_blas(), ThreadPoolExecutor(1) as worker:
        assert worker.submit(observe_limits).result() == (3, 1, 3)
        assert (threads.count(), library.num_threads) == (4, 1)
    assert library.num_threads == 4


@pytest.mark.parametrize(
    ("name", "value"), [("OMP_NUM_THREADS", "1,4"), ("VECLIB_MAXIMUM_THREADS", "1")]
)
def test_the_environment_limits_a_blas_without_a_controller(monkeypatch, name, value):
    use_libraries(monkeypatch)
    monkeypatch.setenv(name, value)
    assert threads.count() == 1


def test_unpooled_work_stays_on_the_calling_thread():
    with threadpool_limits(2), threads.unpooled():
        identifiers = threads.run(lambda _: threading.get_ident(), range(50))
        assert {*identifiers, threads.interruptible(threading.get_ident)} == {threading.get_ident()}


def test_work_can_start_after_the_main_thread_has_exited():
    script = """
import threading, threadpoolctl
from ridgepath.runtime import threads
def run_late():
    threading.main_thread().join()
    with threadpoolctl.threadpool_limits(2):
        print(threads.run(abs, [-1, -2]))
threading.Thread(target=run_late).start()
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout == "[1, 2]\n", result.stderr
