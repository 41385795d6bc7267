"""Fits on a real cluster of two worker processes, on loopback."""

import os
import pickle
import subprocess
import sys

import cloudpickle
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, wait
from numpy.testing import assert_allclose, assert_array_equal
from references import assert_close, power_law, problem, word_counts

from ridgepath import PathClassifier, PathRegressor, RidgeCV
from ridgepath.data import cluster

pytestmark = pytest.mark.xdist_group("cluster")


@pytest.fixture(scope="module")
def client():
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, **options) as local, Client(local) as client:
        yield client


def spread(X, heights):
    """Blocks of rows, held by the workers."""
    ends = np.cumsum(heights)
    blocks = [da.from_array(X[b - h : b], chunks=-1, asarray=False) for h, b in zip(heights, ends)]
    array = da.concatenate(blocks).persist()
    wait(array)
    return array


@pytest.mark.parametrize("kind", ["tall", "wide", "sparse"])
def test_the_answer_is_the_one_in_memory(client, kind, capsys):
    X, y = {
        "tall": lambda: power_law(30_000, 20),
        "wide": lambda: power_law(150, 3000),
        "sparse": lambda: word_counts(4000, 2500, 10),
    }[kind]()
    n = len(y)
    lazy = spread(X, (n // 7, 1, n // 2, n - n // 7 - 1 - n // 2))
    model = PathRegressor(verbose=True).fit(lazy, da.from_array(y, chunks=n // 3))
    assert "Reading" in capsys.readouterr().err
    expected = PathRegressor().fit(X, y)
    assert model.method_ == expected.method_ and model.alpha_ == pytest.approx(expected.alpha_)
    tolerance = 1e-9 if model.engine_ == expected.engine_ == "exact" else 2 * model.tol
    errors = model.predict(lazy).compute() - expected.predict(X)
    assert np.std(errors) < tolerance * np.sqrt(-expected.best_score_)


def test_frames_from_parquet_with_unknown_lengths(client, tmp_path):
    X, y = problem(900, 3)
    table = pd.DataFrame(X, columns=list("abc")).assign(n=pd.array(np.arange(900) % 4, "Int64"))
    table = table.assign(y=y, label=np.where(y > 3, "up", "down"))
    dd.from_pandas(table, npartitions=4).to_parquet(tmp_path)
    frame, names = dd.read_parquet(tmp_path), list("abcn")
    frame, table = frame[frame.a > -1], table[table.a > -1]
    for kind, target in ((PathRegressor(cv=5), "y"), (RidgeCV(), "y"), (PathClassifier(), "label")):
        expected = pickle.loads(pickle.dumps(kind)).fit(table[names], table[target])
        model = kind.fit(frame[names], frame[target])
        assert_close(model.coef_, expected.coef_)
        assert list(model.feature_names_in_) == names
        assert model.score(frame[names], frame[target]) == pytest.approx(
            expected.score(table[names], table[target])
        )
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[names[::-1]])
    with pytest.raises(ValueError, match=r"\['label'\] are not numeric"):
        PathRegressor().fit(frame[["a", "label"]], frame.y)
    with pytest.raises(ValueError, match="NaN at row 3, column 3"):
        RidgeCV().fit(dd.read_parquet(tmp_path)[names].replace({"n": {3: pd.NA}}), y)


def test_predict_computes_nothing_and_keeps_the_model_of_its_time(client, tmp_path):
    def noted(block):
        (tmp_path / "computed").touch()
        return block

    X, y = problem(100, 4)
    lazy = da.from_array(X, chunks=(30, 2)).map_blocks(noted, meta=X[:0])
    model, kept = PathRegressor().fit(X, y), X[:, 0] > 0
    expected, predictions = model.predict(X[kept]), model.predict(lazy[da.from_array(kept, 30)])
    assert isinstance(predictions, da.Array) and not (tmp_path / "computed").exists()
    model.coef_[:] = 0
    assert_allclose(predictions.compute(), expected)


@pytest.mark.parametrize("shape", [(30_000, 10), (120, 400)], ids=["one pass", "lanczos"])
def test_a_worker_that_dies_in_mid_fit_changes_nothing(client, tmp_path, shape):
    def fatal(block, block_id=None):
        if block_id[0] == 4:
            (tmp_path / f"{len(os.listdir(tmp_path))}").touch()
            if len(os.listdir(tmp_path)) == (1 if shape[0] > shape[1] else 9):
                os._exit(1)
        return block

    X, y = power_law(*shape)
    lazy = spread(X, (shape[0] // 6,) * 6)
    model = PathRegressor(cv=3, engine="auto" if shape[0] > shape[1] else "krylov")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("ridgepath.selection.pace.Pace._gram_pays", lambda *_: False)
        expected = model.fit(lazy, y).coef_
        before = set(client.run(os.getpid).values())
        model.fit(lazy.map_blocks(fatal, meta=X[:0]), y)
    client.wait_for_workers(2)
    assert set(client.run(os.getpid).values()) != before
    assert_array_equal(model.coef_, expected)


@pytest.fixture
def traffic(client, monkeypatch):
    """For each round of work, the bytes of its task graph and of all that the workers sent."""

    def counted():
        logs = client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total)
        return sum(logs.values())

    def computed(root, leaves):
        start = counted()
        result = compute(root, leaves)
        sent = len(cloudpickle.dumps(dict(root.dask)))
        rounds.append(sent + counted() - start)
        return result

    rounds, compute = [], cluster._computed
    monkeypatch.setattr(cluster, "_computed", computed)
    return rounds


@pytest.mark.parametrize("kind", ["one pass", "lanczos"])
def test_traffic_does_not_grow_with_the_rows_of_a_tall_problem(traffic, kind, monkeypatch):
    monkeypatch.setattr("ridgepath.selection.pace.Pace._gram_pays", lambda *_: False)
    typical = []
    for n in (24_000, 240_000):
        X, y = power_law(n, 20) if kind == "one pass" else word_counts(n, 3000, 4)
        if kind == "one pass":  # so that each block of y lies beside its rows
            both = spread(np.column_stack([X, y]), (n // 4,) * 4)
            lazy, targets = both[:, :-1], both[:, -1]
        else:
            lazy, targets = spread(X, (n // 4,) * 4), y
        traffic.clear()
        PathRegressor(engine="auto" if kind == "one pass" else "krylov").fit(lazy, targets)
        assert len(traffic) == 1 if kind == "one pass" else len(traffic) > 10
        typical.append(np.median(traffic))
    assert typical[1] < 1.5 * typical[0]


@pytest.mark.parametrize("change", ["sort_values", "set_index", "shuffle"])
def test_a_shuffled_frame_is_refused_until_it_is_persisted(client, change):
    X, y = problem(400, 2)
    table = pd.DataFrame(X, columns=["a", "b"]).assign(y=y, key=np.arange(400) % 7)
    frame = getattr(dd.from_pandas(table, npartitions=4), change)("key")
    with pytest.raises(ValueError, match="Persist the whole frame"):
        RidgeCV().fit(frame[["a", "b"]], frame.y)
    with pytest.raises(ValueError, match="Persist the whole frame"):
        RidgeCV().fit(frame[["a", "b"]].to_dask_array(), frame.y.to_dask_array())
    frame = frame.persist()
    assert_close(RidgeCV().fit(frame[["a", "b"]], frame.y).coef_, RidgeCV().fit(X, y).coef_)


def test_a_peer_to_peer_shuffle_is_refused_and_a_rechunk_is_not(client):
    X, y = problem(400, 4)
    table = pd.DataFrame(X, columns=list("abcd")).assign(y=y)
    frame = dd.from_pandas(table, npartitions=4).shuffle("a", npartitions=1)
    with pytest.raises(ValueError, match="X comes from a Dask data frame"):
        RidgeCV().fit(frame[["a", "b"]].to_dask_array(), frame.y.to_dask_array())
    rechunked = da.from_array(X, chunks=(400, 1)).rechunk((100, 4), method="p2p")
    assert_close(RidgeCV().fit(rechunked, y).coef_, RidgeCV().fit(X, y).coef_)


def test_blocks_that_contradict_their_chunks_are_named(client):
    X, y = problem(100, 4)
    lazy = da.from_array(X, chunks=(50, 4)).map_blocks(lambda b: b[:, :3], meta=X[:0])
    with pytest.raises(ValueError, match=r"shape \(50, 3\), but its chunks say \(50, 4\)"):
        RidgeCV().fit(lazy, y)


def test_a_fit_with_no_client_leaves_dask_as_it_was():
    script = (
        "import numpy as np, dask.array as da, ridgepath\n"
        "X = da.random.default_rng(0).random((300, 4), chunks=(100, 4))\n"
        "model = ridgepath.PathRegressor(engine='krylov', verbose=True).fit(X, np.arange(300))\n"
        "assert model.predict(X).compute().shape == (300,)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
