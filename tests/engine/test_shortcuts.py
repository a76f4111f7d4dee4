"""Filters, trees, the Index and single pairs, held to the plain tiles on hostile data."""

from concurrent.futures import ThreadPoolExecutor

import naive
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import howfar as hf
from howfar.catalogue import bits
from howfar.catalogue.measure import RowMeasure
from howfar.data.collecting import as_records
from howfar.engine import best, choose, reducers
from howfar.engine.best import Lowest
from howfar.engine.kernels.dense import in_panels
from howfar.engine.scorers import filtered, filters, parts
from howfar.engine.scorers.base import all_scores
from howfar.engine.scorers.filters import RowwiseScorer
from howfar.engine.scorers.sparse import OverlapScorer
from howfar.engine.scorers.trees import TreeScorer, kd_order
from howfar.engine.sides import DenseSide
from howfar.engine.to_file import in_order
from howfar.prepare.preparing import prepare
from howfar.verbs import joins
from howfar.verbs.ready import ready_matrix, ready_nearest, ready_score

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
    monkeypatch.setattr(filtered.FilteredScorer, "_crowding", lambda *_: 1)
    monkeypatch.setattr(filtered, "_RESCORING_COST", 1)
    monkeypatch.setattr(filtered, "_HEAP_CELLS", 1)
    monkeypatch.setattr(filtered, "_SPARE_SHARE", 0)
    monkeypatch.setattr(filtered, "_GUARDED_ROWS", 1)
    monkeypatch.setattr(best, "_HEAP_WORK", 1)


@pytest.fixture
def spy(monkeypatch):
    """Counts the calls of a method, to confirm that a shortcut ran."""

    def watch(owner, name):
        calls, method = [], getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a, **k: calls.append(1) or method(*a, **k))
        return calls

    return watch


@pytest.mark.usefixtures("eager")
@pytest.mark.parametrize(
    ("width", "dtype"), [(33, "f4"), (33, "f8"), (101, "f4"), (4, "f4"), (4, "f8")]
)
@pytest.mark.parametrize("name", [entry.name for entry in naive.ROW_MEASURES if entry.geometry])
def test_filters_and_trees_change_nothing(name, width, dtype, rng, spy):
    if name == "chebyshev" and width > 4:
        width = 5  # it has a tree, and no filter
    if name == "dot" and width == 4:
        width = 16  # it has a filter, and no tree
    steps = [spy(filtered.FilteredScorer, step) for step in ("_from_shortlists", "_guarded")]
    if width <= 5:
        steps = [spy(TreeScorer, "scanner")]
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
def test_places_go_through_a_tree(name, rng, spy):
    grid = rng.integers([-3, -6], [4, 7], (150, 2)) * 30
    x = rng.permutation(
        np.vstack([grid, naive.sample(name, rng, 150), rng.normal(45, 1e-9, (50, 2))])
    )
    walked = spy(TreeScorer, "scanner")
    naive.assert_verbs_agree(x, None, name)
    naive.assert_verbs_agree(x[:30], x[30:], name, k=1)
    assert walked


@pytest.mark.parametrize(("n", "m"), [(1, 9000), (9000, 5)])
def test_lopsided_shapes(n, m, rng):
    x, y = rng.integers(0, 5, (n, 6)), rng.integers(0, 5, (m, 6))
    scorer = prepare([x, y], hf.measure("euclidean")).bind().distances()
    assert scorer._streams if n == 1 else scorer.column_step < 16
    naive.assert_verbs_agree(x, y, "euclidean")
    assert_array_equal(hf.pairwise(x, y), hf.pairwise(y, x).T)


@pytest.mark.usefixtures("eager")
@pytest.mark.parametrize("name", ["smc", "jaccard", "canberra", "gower"])
def test_half_of_the_pairs_give_every_row_its_nearest(name, rng, spy):
    halved = spy(best.Mutual, "absorb")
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
    monkeypatch.setattr("howfar.engine.scorers.folds.pack", None)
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
    assert ready_score(x[0], x[1], name) is not None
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
    y, steered = make(rng, (12_000, 16)), spy(filtered.FilteredScorer, "_crowding")
    assert_array_equal(hf.nearest(y[:100], y).indices, naive.nearest(hf.pairwise(y[:100], y), 5)[0])
    assert steered


def assert_nearest_agrees(x, y, name, k):
    scores, found = hf.pairwise(x, y, name), hf.nearest(x, y, name, k=k)
    indices, distances = naive.nearest(scores, k, y is None)
    assert_array_equal(found.indices, indices)
    assert_array_equal(found.distances, distances)


def assert_top_agrees(x, y, name, top):
    scores = hf.pairwise(x, y, name)
    expected = naive.pairs(scores, ~np.isnan(scores), y is None)[:top]
    assert naive.listed(hf.pairs(x, y, name, top=top)) == expected


@pytest.mark.parametrize("make", HOSTILE.values(), ids=HOSTILE)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("name", ["euclidean", "cosine"])
def test_every_bound_lies_under_its_norm(name, dtype, make, rng):
    x = make(rng, (300, 133)).astype(dtype)
    x[5], x[6, 1:] = 0, 0
    comparison = prepare([x[:50], x], hf.measure(name)).bind()
    left, right = (
        side[:]["values"].astype(np.longdouble) for side in (comparison.left, comparison.right)
    )
    squares = ((left[:, None] - right) ** 2).sum(axis=2)
    for cheap in filters.fit_filters(comparison.right, 2):
        bounds = all_scores(cheap.scorer(comparison.left, comparison.right))
        assert not (bounds > squares + 1e-30).any()
        assert_array_equal(np.isnan(bounds), np.isnan(squares))
    alone = filters.for_one_query(comparison.left[:1]["values"][0])
    assert not (
        all_scores(alone.scorer(comparison.left, comparison.right))[0] > squares[0] + 1e-30
    ).any()


@pytest.mark.parametrize("width", [96, 128, 133, 300])
def test_sums_of_bytes_never_overflow(width, rng):
    naive.assert_byte_products_are_exact(width, rng)


@pytest.mark.usefixtures("eager")
@pytest.mark.parametrize("name", ["euclidean", "cosine"])
def test_one_query_is_its_own_centre(name, rng, spy):
    centred = spy(choose, "for_one_query")
    for make in HOSTILE.values():
        y = make(rng, (400, 40)).astype("f4")
        assert_nearest_agrees(y[:1], y, name, 3)
    assert centred


@pytest.mark.usefixtures("eager")
@pytest.mark.parametrize(("name", "width"), [("euclidean", 2), ("cosine", 40), ("canberra", 5)])
def test_late_copies_are_left_out(name, width, rng, spy, monkeypatch):
    monkeypatch.setattr(choose, "_THINNED_PAIRS", 1)
    thinned, x = spy(parts, "_earlier_copies"), rng.normal(size=(600, width))
    x[rng.random(600) < 0.7] = x[1]
    x[rng.random(600) < 0.2] = x[2]
    for y in (None, x[::-1]):
        assert_nearest_agrees(x, y, name, 4)
        assert_top_agrees(x, y, name, 9)
    assert len(thinned) == 4


def test_rows_with_one_hash_are_not_taken_for_copies(monkeypatch):
    monkeypatch.setattr(parts, "_hashes", lambda side: np.zeros(len(side), np.uint64))
    side = DenseSide.of({"values": np.array([[1.0], [1], [2], [2], [2], [3]])})
    assert parts._earlier_copies(side).tolist() == [0, 1, 0, 1, 2, 0]


@pytest.mark.parametrize(
    ("name", "width"), [("euclidean", 100), ("euclidean", 20), ("canberra", 9)]
)
def test_sorted_rows_start_from_a_sample(name, width, rng, spy):
    seeded = spy(best.Best, "start_from")
    x = (np.arange(3300)[:, None] / 1500 + rng.random((3300, width))).round(1)
    assert_nearest_agrees(x, None, name, 3)
    assert_nearest_agrees(x[::-1] + 0.1, x, name, 3)
    assert seeded


@pytest.mark.usefixtures("eager")
@pytest.mark.parametrize("width", [2, 9, 20])
@pytest.mark.parametrize("kind", ["plain", "duplicates", "near ties"])
def test_very_many_of_the_closest_pairs(kind, width, rng, spy, monkeypatch):
    monkeypatch.setattr(joins, "_MOST_IN_A_HEAP", 10)
    listed, x = spy(Lowest, "found"), HOSTILE[kind](rng, (260, width))
    for top in (11, 3000, 10**5):
        assert_top_agrees(x, None, "euclidean", top)
    with hf.config(memory="1MB"):
        assert_top_agrees(x[:99], x, "cosine", 700)
    assert listed


def test_a_guess_that_is_too_low_costs_only_time(rng, monkeypatch):
    monkeypatch.setattr(joins, "_MOST_IN_A_HEAP", 10)
    monkeypatch.setattr(
        joins, "sample_pairs", lambda *_: (np.zeros(99, int), np.zeros(99, int), 10**9)
    )
    assert_top_agrees(rng.random((50, 3)), None, "euclidean", 200)


@pytest.mark.parametrize("kind", ["plain", "duplicates"])
@pytest.mark.parametrize("k", [130, 699, 700])
def test_a_large_k_is_found_by_sorting(k, kind, rng, spy):
    sorted_, x = spy(best.Best, "_absorb_by_sorting"), HOSTILE[kind](rng, (700, 300)).astype("f4")
    x[3] = 0
    assert_nearest_agrees(x, None, "cosine", k)
    with hf.config(memory="1MB"):
        assert_nearest_agrees(x[:70], x, "euclidean", k)
    assert sorted_


@pytest.mark.parametrize("make", HOSTILE.values(), ids=HOSTILE)
@pytest.mark.parametrize("name", ["euclidean", "manhattan", "cosine", "angular", "dot"])
def test_sparse_rows_are_ruled_out_by_their_overlaps(name, make, rng, spy):
    searched = spy(OverlapScorer, "scan")
    for dtype in ("f4", "f8"):
        x = make(rng, (200, 40)) * rng.choice([-1, 0, 1], (200, 40), p=[0.05, 0.9, 0.05])
        x = sparse.csr_array(x.astype(dtype))
        naive.assert_verbs_agree(x, None, name)
        assert_nearest_agrees(x[:50], x, name, 4)
    assert searched


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4", "f8"])
def test_panels_are_the_rows_transposed(dtype, rng):
    rows = rng.integers(0, 200, (1003, 21)).astype(dtype)
    panels = in_panels({"values": rows}, 16)["values"]
    assert_array_equal(panels.transpose(0, 2, 1).reshape(-1, 21)[:1003], rows)


@pytest.mark.parametrize("count", [1, 5, 1000, 40_000])
def test_each_run_of_the_order_is_split_along_an_axis(count, rng):
    points = rng.integers(0, 999, (count, 3)).astype(float)
    order = kd_order(points)
    assert sorted(order) == list(range(count))
    for half in (1, 8, 512, 16_384):
        cells = points[order][: count // (2 * half) * 2 * half].reshape(-1, 2, half, 3)
        assert (cells[:, 0].max(axis=1) <= cells[:, 1].min(axis=1)).any(axis=1).all()


@pytest.mark.parametrize("name", ["great_circle", "haversine"])
def test_two_places_have_the_bits_of_the_matrix(name, rng):
    x = np.vstack([naive.sample(name, rng, 20), [[90, 0], [-45, 360]]])
    assert [ready_score(tuple(x[0].tolist()), row.tolist(), name) for row in x] == hf.pairwise(
        x[:1], x, name
    )[0].tolist()
    with pytest.raises(hf.HowfarError, match="latitude"):
        hf.distance((91, 0), (0, 0), name)


@pytest.mark.parametrize("name", ["jaccard", "dice", "overlap"])
def test_two_sets_have_the_bits_of_the_matrix(name):
    sets = [set(), {1}, {"a", 1, 2}, frozenset("abcdefg"), {"a", "b", 7}]
    assert [[ready_score(a, b, name) for b in sets] for a in sets] == hf.pairwise(
        sets, sets, name
    ).tolist()


def mixed_table(rng, count, reach):
    sizes = pd.Categorical(rng.choice(["S", "M", "L"], count), ["S", "M", "L"], ordered=True)
    return pd.DataFrame(
        {
            "height": rng.normal(size=count) * reach,
            "age": rng.integers(0, 50 * reach, count),
            "town": rng.choice(list("abc"), count),
            "member": rng.random(count) < 0.5,
            "size": sizes,
            "flat": np.full(count, reach),
        }
    )


RECORD_FORMS = {
    "dict": lambda row: row.to_dict(),
    "reversed dict": lambda row: row[::-1].to_dict(),
    "list": lambda row: row.tolist(),
    "series": lambda row: row,
}


@pytest.mark.parametrize("form", RECORD_FORMS.values(), ids=RECORD_FORMS)
@pytest.mark.parametrize(
    "options", [{}, {"weights": {"height": 0, "town": 2}}, {"ranges": {"age": 9}}]
)
def test_two_records_have_the_bits_of_the_matrix(form, options, rng):
    measure = hf.measure("gower", reference=mixed_table(rng, 40, 1), **options)
    table = pd.concat([mixed_table(rng, 5, reach) for reach in (1, 3)], ignore_index=True)
    rows = [form(row) for _, row in table.iterrows()]
    found = [[ready_score(a, b, measure) for b in rows] for a in rows]
    assert found == hf.pairwise(table, table, measure).tolist()


@pytest.mark.parametrize(
    "odd", [{"town": "new"}, {"town": ""}, {"height": np.nan}, {"age": 2**60}, {"age": None}]
)
def test_odd_records_go_the_usual_way(odd, rng):
    table = mixed_table(rng, 40, 1)
    measure, (a, b) = hf.measure("gower", reference=table), table[:2].to_dict("records")
    assert ready_score(a, b, measure) is not None
    assert hf.distance(a | odd, b, measure) == hf.pairwise([a | odd], [b], measure).item()
    with pytest.raises(hf.HowfarError, match="'old' among numbers"):
        hf.distance(a | {"age": "old"}, b, measure)


@pytest.mark.parametrize("name", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_small_calls_have_the_bits_of_large_ones(name, dtype, rng):
    y = rng.integers(1, 4, (60, 5)).astype(dtype)
    assert_array_equal(ready_matrix(y[:7], y, name), hf.pairwise(y[:7], y, hf.measure(name)))
    index, usual = hf.Index(y, name), hf.nearest(y, y, name, k=9)
    for row in range(3):
        found = ready_nearest(y[row : row + 1], index, None, 9)
        for field in ("indices", "distances", "similarities")[: 3 if name == "cosine" else 2]:
            assert_array_equal(getattr(found, field)[0], getattr(usual, field)[row])
    y[0, 2] = np.nan
    for call in (hf.pairwise, hf.nearest):
        with pytest.raises(hf.HowfarError, match="is missing"):
            call(y[:1], index if call is hf.nearest else y[1:], name)


@pytest.mark.parametrize("name", ["jaccard", "yule", "russellrao"])
@pytest.mark.parametrize("columns", [["name", "kind", "flag"], ["name"]])
@pytest.mark.parametrize("gaps", [False, True])
def test_a_column_of_many_values_is_kept_as_codes(name, columns, gaps, rng, monkeypatch):
    table = pd.DataFrame(
        {
            "name": rng.integers(0, 30, 90).astype(str),
            "kind": rng.choice(list("abc"), 90),
            "flag": rng.random(90) < 0.5,
        }
    )
    table = table[columns].mask((rng.random((90, 1)) < 0.1 * gaps) & (np.array(columns) == "name"))
    by_bits = hf.pairwise(table[:50], table[50:], name)
    monkeypatch.setattr(bits, "_MOST_BITS", 5)
    assert prepare(
        [as_records(table[:50], "x"), as_records(table[50:], "y")], name
    ).bind().encoder.coded == [0]
    assert_array_equal(hf.pairwise(table[:50], table[50:], name), by_bits)


def test_pairs_that_differ_in_their_last_bits_are_in_order(rng):
    records = np.zeros(5000, [("distance", "f8"), ("left", "i8"), ("right", "i8")])
    records["distance"] = rng.integers(-2, 3, 5000) * (1 + rng.integers(0, 99, 5000) * 2.0**-52)
    records["left"], records["right"] = rng.integers(0, 50, (2, 5000))
    assert in_order(records).tolist() == sorted(records.tolist())


@pytest.mark.usefixtures("eager")
@pytest.mark.parametrize(("name", "width"), [("cosine", 101), ("euclidean", 128), ("dot", 190)])
def test_one_query_on_an_index_reads_row_by_row(name, width, rng, spy):
    rowwise = spy(RowwiseScorer, "scan")
    for make in HOSTILE.values():
        y, among = make(rng, (1300, width)).astype("f4"), rng.random(1300) < 0.3
        index, scores = hf.Index(y, name), hf.pairwise(y[:2], y, name)
        assert_array_equal(hf.nearest(y[:1], index).indices, naive.nearest(scores[:1], 5)[0])
        assert_array_equal(
            hf.nearest(y[:2], index, among=among).indices,
            naive.nearest(np.where(among, scores, np.nan), 5)[0],
        )
    assert rowwise


@pytest.mark.usefixtures("eager")
@pytest.mark.parametrize("width", [2, 9])
def test_a_large_k_under_rules_and_through_a_tree(width, rng, spy):
    sorted_, x = spy(best.Best, "_absorb_by_sorting"), rng.normal(size=(600, width))
    groups = rng.integers(0, 9, 600)
    scores = np.where(groups[:, None] == groups, np.nan, hf.pairwise(x))
    assert_array_equal(
        hf.nearest(x, k=200, different=groups).indices, naive.nearest(scores, 200)[0]
    )
    assert sorted_


@pytest.mark.parametrize("name", [m.name for m in hf.measures() if isinstance(m, RowMeasure)])
def test_every_row_measure_has_a_ready_scorer_with_the_bits_of_the_matrix(name, rng):
    rows = naive.sample(name, rng, 40)
    learns = "reference" in hf.measures()[name].accepted_options()
    measure = hf.measure(name, reference=rows) if learns else hf.measure(name)
    records = [row.tolist() for row in rows[:6]]
    for similarity in {False, measure.has_similarity}:
        verb, matrix = (
            hf.similarity if similarity else hf.distance,
            hf.pairwise(records, records, measure, similarity=similarity),
        )
        assert_array_equal([[verb(a, b, measure) for b in records] for a in records], matrix)
        is_ready = ready_score(records[0], records[1], measure, similarity) is not None
        # Another library computes the first. The second picks bits or counts by the values.
        assert is_ready == (name not in ("geodesic", "tanimoto"))


@pytest.mark.parametrize("name", ["levenshtein", "jaro_winkler"])
def test_two_strings_have_the_bits_of_the_matrix(name):
    words = ["", "a", "kitten", "sitting", "cafe\u0301", "caf\u00e9"]
    for similarity in (False, True):
        found = [[ready_score(a, b, name, similarity) for b in words] for a in words]
        assert found == hf.pairwise(words, words, name, similarity=similarity).tolist()
