"""A real scheduler and worker processes on loopback, held to one machine's bits."""

import os
import pickle
import signal
import socket
from collections import Counter

import dask.array as da
import naive
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, get_task_stream
from numpy.testing import assert_array_equal
from polars.testing import assert_frame_equal
from scipy import sparse

import howfar as hf
from howfar.data.grid import Chunked
from howfar.engine import executor as blocks
from howfar.engine.best import Best
from howfar.solver import ground

pytestmark = [pytest.mark.xdist_group("cluster")]


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with (
        LocalCluster(n_workers=2, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def same(ours, theirs):
    if hasattr(ours, "to_polars"):
        assert_frame_equal(ours.to_polars(), theirs.to_polars(), check_exact=True)
    else:
        assert_array_equal(ours, theirs, strict=True)


def answers(x, y, measure, limit):
    yield hf.pairwise(x, y, measure, labeled=True)
    yield hf.nearest(x, y, measure, k=3)
    yield hf.pairs(x, y, measure, within=limit)
    yield hf.pairs(y, measure=measure, top=12)
    if hf.measure(measure).has_similarity:
        yield hf.pairs(y, measure=measure, at_least=1 - limit)


def sides(kind, rng):
    def make(count):
        if kind == "gower":  # the last rows hold the extremes, so no block could learn the range
            numbers = np.arange(count) ** 2 * np.where(rng.random(count) < 0.1, np.nan, 1)
            return pd.DataFrame({"n": numbers, "kind": rng.choice(list("abc"), count)})
        if kind == "sparse":
            return sparse.csr_array(rng.random((5 * count, 30)) < 0.2)
        if kind == "documents":
            texts = [" ".join(map(str, rng.zipf(1.5, 9))) for _ in range(5 * count)]
            return hf.Documents(texts, weighting="tfidf")
        if kind == "similarity_distance":
            return [rng.normal(size=(rng.integers(2, 9), 2)) for _ in range(count // 3)]
        if kind == "cdistance":
            return [hf.Clustering(rng.random((9, 2)), rng.integers(0, 3, 9)) for _ in range(7)]
        return naive.sample(kind, rng, count)

    return make(30), make(50), {"sparse": "jaccard", "documents": "cosine"}.get(kind, kind)


@pytest.mark.parametrize(
    "kind",
    [
        *("euclidean", "rare_match", "geodesic", "mahalanobis", "gower"),
        *("sparse", "documents", "similarity_distance", "cdistance"),
    ],
)
def test_every_kind_of_input_gives_the_same_bits(kind, client, rng):
    x, y, name = sides(kind, rng)
    limit = float(np.quantile(hf.pairwise(x, y, name), 0.2))
    expected = list(answers(x, y, name, limit))
    with hf.config(client=client):
        for ours, theirs in zip(answers(x, y, name, limit), expected, strict=True):
            same(ours, theirs)


def test_one_side_against_itself(client, rng, tmp_path):
    x = rng.integers(0, 2, (90, 120)).astype("f4")
    calls = [
        lambda: hf.pairwise(x),
        lambda: hf.pairwise(x, condensed=True),
        lambda: np.array(hf.pairwise(x, condensed=True, out=tmp_path / "m.npy")),
        lambda: hf.nearest(x, k=95),
        lambda: hf.nearest(x[:0], x),
        lambda: hf.nearest(x[:1], hf.Index(x)),
    ]
    for call in calls:
        with hf.config(client=client):
            ours = call()
        same(ours, call())


@pytest.mark.parametrize("name", ["cosine", "gower", "smc", "great_circle"])
def test_dask_arrays_stay_on_the_workers(name, client, rng, monkeypatch):
    x, y = naive.sample(name, rng, 20), naive.sample(name, rng, 900)
    fetched, fetch = [], Chunked._fetch
    monkeypatch.setattr(Chunked, "_fetch", lambda *a: fetched.append(len(a[1])) or fetch(*a))
    with hf.config(client=client):
        spread = da.from_array(y, chunks=(37, 4))
        found, matrix = hf.nearest(x, spread, name), hf.pairwise(spread, x, name)
    same(found, hf.nearest(x, y, name))
    assert isinstance(matrix, da.Array)
    same(client.compute(matrix).result(), hf.pairwise(y, x, name))
    assert max(fetched) == 1


def test_faults_in_a_dask_array_are_named(client):
    y = np.ones((50, 2))
    y[41] = 0
    with hf.config(client=client):
        with pytest.warns(hf.HowfarWarning, match="row 41 of y"):
            hf.nearest([[1, 2]], da.from_array(y, chunks=7), "cosine")
        y[33, 1] = np.inf
        with pytest.raises(hf.HowfarError, match="row 33, column 1 of y is inf"):
            hf.nearest([[1, 2]], da.from_array(y, chunks=7))


def test_each_block_is_sent_once_and_both_workers_work(client, rng, monkeypatch):
    sent, parcel = Counter(), blocks._parcel

    def counting(side, span):
        sent[len(side)] += len(pickle.dumps(made := parcel(side, span)))
        return made

    monkeypatch.setattr(blocks, "_parcel", counting)
    x, y = rng.random((3000, 30)), rng.random((9000, 30))
    with get_task_stream(client) as stream, hf.config(client=client):
        hf.nearest(x, y, "cosine")
    assert sent == {len(side): pytest.approx(side.nbytes, rel=0.02) for side in (x, y)}
    assert len({task["worker"] for task in stream.data}) == 2
    assert len(stream.data) < 40


def test_mismatched_workers(client):
    def pretend(version, cpu):
        import howfar
        from howfar.engine.kernels.jit import target

        howfar.__version__ = version
        os.environ["NUMBA_CPU_FEATURES"] = cpu or ""
        if cpu is None:
            del os.environ["NUMBA_CPU_FEATURES"]
        target.cache_clear()

    first, own = [min(client.nthreads())], os.environ.get("NUMBA_CPU_FEATURES")
    client.run(pretend, "0.0.1", own, workers=first)
    with hf.config(client=client), pytest.raises(hf.HowfarError, match=r"has howfar 0\.0\.1"):
        hf.nearest(np.eye(3))
    client.run(pretend, hf.__version__, "+avx", workers=first)
    with hf.config(client=client), pytest.warns(hf.HowfarWarning, match="last bits"):
        hf.nearest(np.eye(3)[:0], np.eye(3))
    client.run(pretend, hf.__version__, own, workers=first)


def test_the_command(client, howfar):
    table, address = "id,a,b\np,1,2\nq,3,5\nr,0,2\n", client.scheduler.address
    expected = howfar("nearest a.csv", a_csv=table).rows
    assert howfar(f"nearest a.csv --scheduler {address}").rows == expected
    assert howfar("nearest a.csv --scheduler local --threads 1").rows == expected
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        assert howfar(f"nearest a.csv --scheduler {address}").fails_naming("cannot reach", address)


def test_a_worker_killed_mid_run_changes_nothing(client, rng, monkeypatch):
    x, y = rng.random((6000, 40)), rng.random((6000, 40))
    expected, victims = hf.nearest(x, y, "canberra"), [min(client.run(os.getpid).values())]
    offer = Best.offer

    def offer_and_kill(*arguments):
        if victims:
            os.kill(victims.pop(), signal.SIGKILL)
        offer(*arguments)

    monkeypatch.setattr(Best, "offer", offer_and_kill)
    with hf.config(client=client, memory="1MB"):
        same(hf.nearest(x, y, "canberra"), expected)
    assert not victims


def test_a_dask_array_keeps_its_mask(client):
    masked = da.from_array(np.ma.masked_equal([[0.0, 0], [3, -999]], -999))
    for where in (client, False):
        with hf.config(client=where), pytest.raises(hf.HowfarError, match="row 1, column 1"):
            hf.nearest(masked)


@pytest.mark.parametrize("alone", [True, False])
def test_rules_hold_on_a_cluster(alone, client, rng):
    from verbs.test_rules import assert_only_pairs_are_removed

    with hf.config(client=client):
        y = None if alone else rng.random((90, 3))
        assert_only_pairs_are_removed(rng.random((130, 3)), y, "manhattan", rng)


@pytest.mark.parametrize("name", ["euclidean", "levenshtein"])
def test_matching_on_a_cluster(name, client, rng):
    x, y = (rng.integers(0, 99, (count, 2)) for count in (60, 80))
    x, y = (side if name == "euclidean" else list(map(str, side)) for side in (x, y))
    expected = hf.match(x, y, name)
    with hf.config(client=client):
        same(hf.match(x, y, name), expected)


def test_an_adaptive_cluster_with_no_workers_yet(rng):
    rows = rng.random((200, 3))
    options = {"processes": False, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=0, **options) as cluster,
        Client(cluster, set_as_default=False) as own,
    ):
        cluster.adapt(minimum=0, maximum=1, interval="100ms")
        with hf.config(client=own):
            found = hf.nearest(rows)
    assert (found.indices == hf.nearest(rows).indices).all()


def test_a_naive_cost_has_the_same_bits_on_the_cluster(client, rng, monkeypatch):
    x, y = rng.normal(size=(2, 2500, 2))
    expected, sent, on_cluster = hf.transport(x, y).naive_cost, [], ground._on_cluster
    monkeypatch.setattr(ground, "_CLUSTER_PAIRS", 1)
    monkeypatch.setattr(ground, "_PAIRS_IN_A_BAND", 1)
    monkeypatch.setattr(ground, "_on_cluster", lambda *a: sent.append(len(a[3])) or on_cluster(*a))
    with hf.config(client=client):
        assert hf.transport(x, y).naive_cost == expected
    assert sent == [3]
