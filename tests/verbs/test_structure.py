"""Measures are data: their traits decide what runs, and what they learn can be kept and pickled."""

import pickle
from dataclasses import replace

import naive
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import howfar as hf
from howfar.catalogue.comparison import Goal
from howfar.catalogue.encoders import Encoder
from howfar.catalogue.measure import RowMeasure
from howfar.engine.best import Best
from howfar.engine.kernels.expr import maximum, minimum, where
from howfar.engine.kernels.functions import log
from howfar.engine.reducers import Skip, Within
from howfar.experimental import define
from howfar.prepare.preparing import prepare


def again(thing):
    return pickle.loads(pickle.dumps(thing))


@pytest.mark.parametrize("entry", naive.ROW_MEASURES, ids=naive.NAMES)
def test_a_name_decides_nothing(entry, rng):
    rows, renamed = naive.sample(entry.name, rng, 40), replace(entry, name="other")
    expected = hf.pairwise(rows, measure=entry)
    assert_array_equal(hf.pairwise(rows, measure=renamed), expected)
    assert_array_equal(hf.pairwise(sparse.csr_array(rows), measure=renamed), expected)


@pytest.mark.parametrize(
    ("term", "symmetric"),
    [
        (lambda a, b: log(1 + abs(a - b)), True),
        (lambda a, b: (a - b) ** 2 / (a + b), True),
        (lambda a, b: maximum(a, b) - minimum(b, a), True),
        (lambda a, b: a * log(a / b), False),
        (lambda a, b: (a - b) ** 3, False),
        (lambda a, b: maximum(log(a), log(b)), False),
        (lambda a, b: where(a > 1e6, 0, abs(a - b)), False),
    ],
)
def test_only_a_symmetric_formula_is_halved(term, symmetric, rng):
    rows, own = rng.random((120, 300)), again(define("own", term))
    assert own.symmetric == symmetric
    assert_array_equal(hf.pairwise(rows, measure=own), hf.pairwise(rows, rows.copy(), own))


def test_transport_over_a_ground_that_is_not_symmetric(rng):
    rise = hf.measure("wasserstein", ground=define("rise", lambda a, b: maximum(b - a, 0)))
    assert hf.pairwise([[0, 1], [2, 3]], measure=rise).tolist() == [[0, 2], [0, 0]]


@pytest.mark.parametrize("ground", ["euclidean", "geodesic", "gower"])
def test_a_transport_result_is_pickled_whole(ground, rng):
    a, b = rng.random((2, 9, 2))
    moved = hf.transport(a, b, ground)
    copied = again(moved)
    assert (copied.cost, copied.naive_cost) == (moved.cost, moved.naive_cost)
    assert copied.plot().axes[0].collections


@pytest.mark.parametrize("name", ["gower", "rare_match", "jaccard", "smc", "mahalanobis"])
def test_an_index_learns_and_encodes_once(name, rng, monkeypatch):
    table = pd.DataFrame(rng.integers(0, 9, (300, 3)))
    if name != "mahalanobis":
        table["plan"] = rng.choice(list("abc"), 300)
    expected, index = hf.pairwise(table[:9], table, name), again(hf.Index(table, name))
    hf.nearest(table[:1], index)
    encoded, encode = [], Encoder.encode
    monkeypatch.setattr(RowMeasure, "fit", None)
    monkeypatch.setattr(Encoder, "encode", lambda *a: encoded.append(len(a[1])) or encode(*a))
    assert_array_equal(hf.pairwise(table[:9], index), expected)
    assert encoded == [9]
    encoder = index.snapshot.contents.fitted.encoder
    assert type(again(encoder)) is type(encoder)


@pytest.mark.parametrize("name", ["gower", "rare_match", "jaccard", "smc", "russellrao"])
@pytest.mark.parametrize("query", [[0, "new"], [7.5, "a"], [None, "b"], [-1e300, "a"]])
def test_an_index_answers_queries_unlike_its_rows(name, query):
    y = pd.DataFrame([[0, "a"], [1, "b"], [1, "c"]])
    x = pd.DataFrame([query, [1, "a"]]).astype({0: float})
    for columns in ([0, 1], [0]) if query[0] is not None else ([0, 1],):
        expected = hf.pairwise(x[columns], y[columns], name)
        assert_array_equal(hf.pairwise(x[columns], hf.Index(y[columns], name)), expected)


@pytest.mark.parametrize("wrap", [np.asarray, hf.PointSet, lambda p: hf.Clustering(p, [0, 1])])
def test_an_index_keeps_its_own_points(wrap):
    points = np.array([[0.0, 0], [1, 0]])
    name = "cdistance" if isinstance(wrap(points), hf.Clustering) else "wasserstein"
    index = hf.Index([wrap(points)], name)
    points += 100
    assert hf.pairwise([wrap(points - 100)], again(index)).item() == 0


def test_a_measure_keeps_its_own_options():
    reference, inverse = np.array([[0.0], [10]]), np.eye(1)
    gower, whitened = (
        hf.measure("gower", reference=reference),
        hf.measure("mahalanobis", VI=inverse),
    )
    reference *= 2
    inverse *= 4
    assert (hf.distance([0], [5], gower), hf.distance([0], [5], whitened)) == (0.5, 5)


@pytest.mark.parametrize("name", ["hamming", "manhattan", "jaccard"])
def test_sparse_rows_keep_large_integers(name):
    rows = np.array([[2**60, 0], [2**60 + 1, 0]])
    assert_array_equal(
        hf.pairwise(sparse.csr_array(rows), measure=name), hf.pairwise(rows, measure=name)
    )


def test_the_library_reads_what_the_command_reads(howfar):
    printed = howfar("nearest t.csv -k 1", t_csv="id;a;b\np;0;0\nq;3,0;4,0\n").rows
    found = hf.nearest("t.csv", k=1).to_polars().rows()
    assert found == [("p", 1, "q", 2, -1), ("q", 1, "p", 2, -1)]
    assert [row["match"] for row in printed] == ["q", "p"]


@pytest.mark.parametrize("verb", [hf.pairwise, hf.nearest, hf.distance])
def test_a_measures_option_on_a_verb_says_where_it_goes(verb):
    with pytest.raises(TypeError, match=r"hf.measure\(NAME, p=...\)"):
        verb([[1]], [[2]], "minkowski", p=3)


@pytest.mark.parametrize("shift", [0, 2**62, np.datetime64("2026-01-01T00:00:00")])
def test_gower_beyond_the_range(shift):
    x, y = (pd.DataFrame({"a": np.array(values) + shift}) for values in ([100, -2, 1], [0, 1, 2]))
    expected = [[1, 0.99, 0.98], [0.5, 0.75, 1], [0.5, 0, 0.5]]
    assert_allclose(hf.pairwise(x, y, "gower"), expected, 1e-12)


def test_gower_at_the_edges():
    assert hf.pairwise([[500], [5]], [[5], [5]], "gower").tolist() == [[1, 1], [0, 0]]
    for size in (1e308, 4e-323):
        assert hf.pairwise([[-size], [size], [0]], measure="gower")[0].tolist() == [0, 1, 0.5]
    assert hf.distance([100], [50], hf.measure("gower", ranges=[2])) == 1
    both_beyond = hf.measure("gower", reference=[[0], [1]])
    assert hf.distance([100], [50], both_beyond) == 0.5


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("euclidean", np.array),
        ("geodesic", np.array),
        ("jaccard", sparse.csr_array),
        ("wasserstein", list),
    ],
)
def test_listed_pairs_feed_any_reducer(name, kind, rng):
    x = kind(naive.sample(name, rng, 40))
    scores, comparison = hf.pairwise(x, measure=name), prepare([x, None], hf.measure(name)).bind()
    listed = rng.random(scores.shape) < 0.2
    scorer = comparison.scorer(Goal.CLOSEST, only=np.nonzero(listed))
    scorer.run(best := Best(scorer.shape, 3, scorer.dtype), Skip.SELF)
    assert_array_equal(
        best.by_row()[0], naive.nearest(np.where(listed, scores, np.nan), 3, True)[0]
    )
    scorer.run(within := Within(np.median(scores), scorer.dtype), Skip.LOWER)
    assert_array_equal(
        within.found()[:2], np.nonzero(np.triu(listed & (scores <= np.median(scores)), 1))
    )
