"""Threads, repeatability, progress bars and Ctrl-C."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from references import assert_close, power_law, problem, word_counts
from threadpoolctl import threadpool_info, threadpool_limits

from ridgepath import PathClassifier, PathRegressor, RidgeClassifierCV, RidgeCV


@pytest.fixture(scope="module", params=["dense", "sparse"])
def threaded_problem(request):
    """Large enough for the work to be shared among threads."""
    return power_law(2700, 400, noise=3) if request.param == "dense" else word_counts(5000, 300, 25)


def blas_threads():
    return [library["num_threads"] for library in threadpool_info()]


def test_each_run_gives_the_same_bits_and_each_thread_count_the_same_model(
    threaded_problem, engine
):
    def fit():
        return PathRegressor(cv=3, engine=engine).fit(*threaded_problem)

    with threadpool_limits(1):
        serial = fit()
    with threadpool_limits(2):
        first, second = fit(), fit()
    assert_array_equal(first.coef_, second.coef_)
    assert_array_equal(first.cv_curves_["gf"].scores, second.cv_curves_["gf"].scores)
    assert_close(first.coef_, serial.coef_, first.tol if engine == "krylov" else 1e-9)


def test_concurrent_fits_agree_and_restore_the_thread_limit(threaded_problem):
    def fit(_):
        return PathRegressor(cv=3, engine="krylov").fit(*threaded_problem).coef_

    with threadpool_limits(2):
        before, expected = blas_threads(), fit(None)
        with ThreadPoolExecutor(2) as pool:
            for coef in pool.map(fit, range(2)):
                # One fit's hold on BLAS changes how many threads round the other's products.
                assert_close(coef, expected, 1e-12)
        assert blas_threads() == before


def test_default_folds_do_not_depend_on_earlier_fits(engine):
    model = PathRegressor("cg", engine=engine)
    first = model.fit(*problem()).best_score_
    model.fit(*problem(30, 50, 2))
    assert model.fit(*problem()).best_score_ == first


@pytest.mark.parametrize(
    ("model", "stage"),
    [
        (PathRegressor(engine="krylov"), "Lanczos"),
        (PathRegressor(cv=3, engine="exact"), "Factorising"),
        (PathClassifier(), "Leave-one-out"),
        (RidgeCV(), "Leave-one-out"),
        (RidgeClassifierCV(), "Leave-one-out"),
    ],
    ids=str,
)
def test_progress_goes_to_standard_error_only_with_verbose(model, stage, capsys):
    X, y = problem()
    model.set_params(verbose=True).fit(X, y > 3)
    out, err = capsys.readouterr()
    assert not out
    assert stage in err
    model.set_params(verbose=False).fit(X, y > 3)
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_stops_a_fit_and_leaves_everything_usable(threads, engine):
    X, y = power_law(1500, 1200, noise=0)
    model = PathRegressor(cv=20, engine=engine).fit(X[:40, :5], y[:40])
    before = model.coef_.copy()
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    ctrl_c = threading.Timer(0.1, signal.raise_signal, [signal.SIGINT])
    with threadpool_limits(threads):
        limits = blas_threads()
        try:
            with pytest.raises(KeyboardInterrupt):
                ctrl_c.start()
                model.fit(X, y)
        finally:
            ctrl_c.cancel()
            signal.signal(signal.SIGINT, handler)
        assert blas_threads() == limits
    assert_array_equal(model.coef_, before)
    assert np.isfinite(model.fit(*problem()).best_score_)
