"""Filters, trees, the Index and single pairs, held to the plain tiles on hostile data."""

from concurrent.futures import ThreadPoolExecutor

import naive
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import howfar as hf
from howfar.binding.bind import bind
from howfar.binding.comparison import Goal
from howfar.engine import choose, reducers
from howfar.engine.scorers import filtered
from howfar.engine.scorers.trees import TreeScorer
from howfar.verbs.quick import quick_distance

pytestmark = pytest.mark.filterwarnings("ignore::howfar.HowfarWarning")

HOSTILE = {
    "plain": lambda rng, shape: rng.normal(size=shape),
    "offset": lambda rng, shape: rng.normal(size=shape) + 1e5,
    "tight clusters": lambda rng, shape: (
        rng.normal(0, 1e-3, shape) + 99 * rng.integers(0, 2, (shape[0], 1))
    ),
    "heavy tails": lambda rng, shape: rng.standard_cauchy(shape) ** 3,
    "duplicates": lambda rng, shape: rng.integers(0, 2, (9, shape[1]))[
        rng.integers(0, 9, shape[0])
    ],
    "near ties": lambda rng, shape: rng.integers(0, 3, shape) * (1 + 1e-7 * rng.normal(size=shape)),
    "every scale": lambda rng, shape: (
        rng.normal(size=shape) * 10 ** rng.uniform(-36, 30, (shape[0], 1))
    ),
    "tiny": lambda rng, shape: rng.normal(size=shape) * 1e-22,
}


@pytest.fixture
def eager(monkeypatch):
    for name in ("_TREE_QUERIES", "_FILTER_QUERIES", "_FILTER_ITEMS"):
        monkeypatch.setattr(choose, name, 1)
    monkeypatch.setattr(choose, "_TREE_ITEMS_IN_SPACE", 20)
    monkeypatch.setattr(filtered.FilteredScorer, "_crowding", lambda _: 1)
    monkeypatch.setattr(filtered, "_RESCORING_COST", 1)
    monkeypatch.setattr(reducers, "_HEAP_WORK", 1)


@pytest.fixture
def spy(monkeypatch):
    """Counts the calls of a method, to confirm that a shortcut ran."""

    def watch(owner, name):
        calls, method = [], getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a, **k: calls.append(1) or method(*a, **k))
        return calls

    return watch


def searcher(x, name):
    return bind(hf.measure(name), x, None).scorer(Goal.CLOSEST)


@pytest.mark.usefixtures("eager")
@pytest.mark.parametrize(("width", "dtype"), [(33, "f4"), (33, "f8"), (4, "f4"), (4, "f8")])
@pytest.mark.parametrize("name", [entry.name for entry in naive.ROW_MEASURES if entry.geometry])
def test_filters_and_trees_change_nothing(name, width, dtype, rng, spy):
    if name == "chebyshev" and width > 4:
        width = 5  # it has a tree, and no filter
    steps = [spy(filtered.FilteredScorer, step) for step in ("_from_shortlists", "_guarded")]
    if width <= 5:
        steps = [spy(TreeScorer, "_settle")]
    for make in HOSTILE.values():
        x = make(rng, (500, width)).astype(dtype)
        x = np.abs(x) if hf.measure(name).family == "distributions" else x
        naive.assert_verbs_agree(x[:40], x[40:], name)
        scores = hf.pairwise(x, measure=name)
        assert_array_equal(
            hf.nearest(x, measure=name, k=2).indices, naive.nearest(scores, 2, True)[0]
        )
        limit = np.sort(scores[0])[3]
        if not np.isnan(limit):
            found = hf.pairs(x, measure=name, within=float(limit))
            assert naive.listed(found) == naive.pairs(scores, scores <= limit, True)
    assert all(steps)


@pytest.mark.usefixtures("eager")
@pytest.mark.parametrize("name", ["great_circle", "geodesic"])
def test_places_go_through_a_tree(name, rng):
    grid = rng.integers([-3, -6], [4, 7], (150, 2)) * 30
    x = rng.permutation(
        np.vstack([grid, naive.sample(name, rng, 150), rng.normal(45, 1e-9, (50, 2))])
    )
    assert isinstance(searcher(x, name), TreeScorer)
    naive.assert_verbs_agree(x, None, name)
    naive.assert_verbs_agree(x[:30], x[30:], name, k=1)


@pytest.mark.parametrize(("n", "m"), [(1, 9000), (9000, 5)])
def test_lopsided_shapes(n, m, rng):
    x, y = rng.integers(0, 5, (n, 6)), rng.integers(0, 5, (m, 6))
    scorer = bind(hf.measure("euclidean"), x, y).distances()
    assert scorer._streams if n == 1 else scorer.column_step < 16
    naive.assert_verbs_agree(x, y, "euclidean")
    assert_array_equal(hf.pairwise(x, y), hf.pairwise(y, x).T)


@pytest.mark.usefixtures("eager")
@pytest.mark.parametrize("name", ["smc", "jaccard", "canberra", "gower"])
def test_half_of_the_pairs_give_every_row_its_nearest(name, rng, spy):
    halved = spy(reducers.Mutual, "absorb")
    x = naive.sample(name, rng, 1500, 12)
    with hf.config(threads=3, memory="1MB"):
        found = hf.nearest(x, measure=name, k=4)
    assert halved
    assert_array_equal(found.indices, naive.nearest(hf.pairwise(x, measure=name), 4, True)[0])


def test_a_mirrored_matrix_is_the_whole_one(rng, spy):
    x, mirrored = rng.random((700, 150)), spy(reducers, "_mirror")
    assert_array_equal(hf.pairwise(x), hf.pairwise(x, x.copy()))
    assert len(mirrored) == 1


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("cosine", np.array),
        ("geodesic", np.array),
        ("jaccard", np.array),
        ("jaccard", sparse.csr_array),
        ("gower", pd.DataFrame),
    ],
)
def test_an_index_gives_the_same_answers_from_many_threads(name, kind, rng):
    y = naive.sample(name, rng, 3500, 20)
    queries = [kind(naive.sample(name, rng, count, 20)) for count in (1, 2, 9, 1, 30, 3)]
    expected = [hf.nearest(x, kind(y), name).distances for x in queries]
    index = hf.Index(kind(y), name)
    y[:] = 0
    with ThreadPoolExecutor(3) as threads:
        for found, theirs in zip(
            threads.map(lambda x: hf.nearest(x, index), queries), expected, strict=True
        ):
            assert_array_equal(found.distances, theirs)
    assert_array_equal(np.sort(hf.pairwise(queries[2], index))[:, :5], expected[2])


def test_an_index_packs_once(rng, monkeypatch):
    index = hf.Index(rng.random((4000, 20)))
    hf.nearest(rng.random((1, 20)), index)
    monkeypatch.setattr("howfar.kernels.dense.pack", None)
    assert hf.nearest(rng.random((50, 20)), index).indices.min() >= 0


def test_an_index_of_documents(rng):
    texts = [" ".join(map(str, rng.integers(0, 99, 8))) for _ in range(1200)]
    corpus = hf.Documents(texts, weighting="tfidf")
    index = hf.Index(corpus, "cosine")
    for query in (["1 2 new"], ["3 odd odder oddest"], ["4 5"]):
        assert_array_equal(
            hf.nearest(query, index).distances, hf.nearest(query, corpus, "cosine").distances
        )


@pytest.mark.parametrize("name", ["euclidean", "manhattan", "cosine", "angular"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_single_pair_has_the_bits_of_the_matrix(name, dtype, rng):
    x = rng.normal(size=(4, 150)).astype(dtype)
    assert quick_distance(x[0], x[1], name) is not None
    assert [hf.distance(x[0], row, name) for row in x] == hf.pairwise(x[:1], x, name)[0].tolist()
    for bad in (np.nan, np.inf):
        x[1, 7] = bad
        with pytest.raises(hf.HowfarError, match="column 7 of b"):
            hf.distance(x[0], x[1], name)


def test_scores_that_overflow_tie_in_order(rng):
    y = rng.normal(0, 1e22, (4000, 2)).astype("f4")
    assert hf.nearest(y[:1], hf.Index(y[1:], "sqeuclidean"), k=3).indices.tolist() == [[0, 1, 2]]


@pytest.mark.parametrize("make", HOSTILE.values(), ids=HOSTILE)
def test_the_filter_as_it_steers_itself(make, rng, spy):
    y, steered = make(rng, (4000, 16)), spy(filtered.FilteredScorer, "_crowding")
    assert_array_equal(hf.nearest(y[:100], y).indices, naive.nearest(hf.pairwise(y[:100], y), 5)[0])
    assert steered
