"""``partial_fit`` from several threads, beside threads that predict, pickle and save."""

import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from references import Reference, assert_close, problem

from ridgepath import PathRegressor, load, save


@pytest.fixture(autouse=True)
def switch_threads_often():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


@pytest.mark.parametrize("batch_size", [50, 5000])
def test_concurrent_batches_are_all_kept(batch_size):
    X, y = problem(40 * batch_size, 5)
    model, batches = PathRegressor("ridge", alphas=[2.0]), np.split(np.arange(len(y)), 40)
    with ThreadPoolExecutor(8) as executor:
        list(executor.map(lambda rows: model.partial_fit(X[rows], y[rows]), batches))
    assert model.path_.total_weight == pytest.approx(len(y))
    assert_close(model.coef_, Reference(X, y).ridge(len(y) / 2))


def test_readers_see_the_model_of_a_whole_number_of_batches(tmp_path):
    """Batch ``k`` has the target ``k``, so the intercept tells which batches a model has seen."""
    X, batch_count = problem(50, 3)[0], 120
    model = PathRegressor("ridge", alphas=[1.0]).partial_fit(X, np.zeros(50))
    finished = threading.Event()

    def save_and_load():
        save(model, tmp_path / "model")
        return load(tmp_path / "model")

    def read_until_finished(get_model):
        last_indices = []
        while not finished.is_set():
            last_indices.append(2 * get_model().predict(X).mean())
        return last_indices

    with ThreadPoolExecutor(3) as executor:
        readers = lambda: model, lambda: pickle.loads(pickle.dumps(model)), save_and_load
        futures = [executor.submit(read_until_finished, reader) for reader in readers]
        try:
            for index in range(1, batch_count):
                model.partial_fit(X, np.full(50, index))
        finally:
            finished.set()
    for future in futures:
        last_indices = np.array(future.result())
        assert_close(last_indices, np.sort(last_indices.round()))
    assert model.path_.total_weight == pytest.approx(50 * batch_count)


def test_an_update_blocks_neither_readers_nor_other_estimators():
    X, y = problem(50, 3)
    model, started, resume = PathRegressor().partial_fit(X, y), threading.Event(), threading.Event()

    class SlowTargets:
        def __array__(self, dtype=None, copy=None):
            started.set()
            assert resume.wait(timeout=60)
            return y

    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(model.partial_fit, X, SlowTargets())
        assert started.wait(timeout=60)
        assert_close(model.predict(X), PathRegressor().partial_fit(X, y).predict(X))
        model.set_params(tol=1e-4)
        resume.set()
        future.result()
    assert model.path_.total_weight == pytest.approx(100)
    assert model.tol == 1e-4
