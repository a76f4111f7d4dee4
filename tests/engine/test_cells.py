"""Cells, and the trees over tables, against the whole matrix."""

import numpy as np
import polars as pl
import pytest
import threadpoolctl

import howfar as hf
from howfar.core import resources
from howfar.engine import choose
from howfar.engine.scorers import cells, filtered, trees

COUNT, WIDTH = 3100, 40


def clusters(rng):
    return rng.normal(size=(30, WIDTH))[rng.integers(0, 30, COUNT)] + rng.normal(
        0, 0.1, (COUNT, WIDTH)
    )


def with_an_outlier(rng):
    rows = clusters(rng)
    rows[77] *= 1e17
    return rows


HOSTILE = {
    "clusters": clusters,
    "noise": lambda rng: rng.normal(size=(COUNT, WIDTH)),
    "huge offset": lambda rng: clusters(rng) + 1e5,
    "repeated": lambda rng: clusters(rng)[rng.integers(0, 400, COUNT)],
    "lattice": lambda rng: np.pad(rng.integers(1, 6, (COUNT, 5)), ((0, 0), (0, WIDTH - 5))) * 1.0,
    "one far outlier": with_an_outlier,
    "tiny": lambda rng: clusters(rng) * 1e-12,
}
each_kind = pytest.mark.parametrize("kind", HOSTILE)
each_form = pytest.mark.parametrize(("measure", "dtype"), [("euclidean", "f4"), ("cosine", "f8")])


@pytest.fixture
def searches(monkeypatch):
    """Forces cells on small sides, and lists each search through them."""
    seen, start = [], cells.CellScorer.__init__
    monkeypatch.setattr(
        cells.CellScorer, "__init__", lambda *given: seen.append(1) or start(*given)
    )
    monkeypatch.setattr(cells, "_MOST_NEARNESS", np.inf)
    monkeypatch.setattr(cells, "_TASK_PAIRS", 2_000_000)
    monkeypatch.setattr(choose, "_THINNED_PAIRS", 10**12)
    for name, value in {"_CELL_PAIRS_A_ROW": 400, "PAIR_COST": 1e9}.items():
        monkeypatch.setattr(filtered, name, value)
    return seen


def assert_nearest(found, distances):
    expected = np.argsort(distances, kind="stable")[:, : found.indices.shape[1]]
    assert np.array_equal(found.indices, expected)
    assert np.array_equal(found.distances, np.take_along_axis(distances, expected, 1))


def listed(pairs):
    both = np.column_stack([pairs.left, pairs.right])
    return both[np.lexsort(both.T[::-1])]


@each_kind
@each_form
def test_nearest_and_pairs(kind, measure, dtype, searches):
    rows = HOSTILE[kind](np.random.default_rng(0)).astype(dtype)
    queries = np.vstack([rows[100:500] * 1.001, rows[500:700] * -30]).astype(dtype)
    for x, y in ((rows, None), (queries, rows)):
        distances = hf.pairwise(x, y, measure)
        limit = np.partition(distances[0], 3)[3]  # some pair lies exactly at the limit
        is_within = np.triu(distances <= limit, 1) if y is None else distances <= limit
        assert np.array_equal(
            listed(hf.pairs(x, y, measure, within=float(limit))), np.argwhere(is_within)
        )
        if y is None:
            np.fill_diagonal(distances, np.inf)
        assert_nearest(hf.nearest(x, y, measure, k=7), distances)
    assert len(searches) >= 4


def test_top_pairs_and_a_flood_of_them(searches, monkeypatch):
    monkeypatch.setattr(cells, "_MOST_LISTED", 10)
    rows = clusters(np.random.default_rng(1))
    distances = hf.pairwise(rows)[np.triu_indices(COUNT, 1)]
    assert np.array_equal(hf.pairs(rows, top=5000).distances, np.sort(distances)[:5000])
    assert np.array_equal(hf.pairs(rows, within=1.0).distances, np.sort(distances[distances <= 1]))
    assert searches


def test_rules_and_little_memory(searches):
    rows, groups = clusters(np.random.default_rng(2)), np.arange(COUNT) % 7
    distances = np.where(groups[:, None] == groups, np.inf, hf.pairwise(rows))
    assert_nearest(hf.nearest(rows, k=4, different=groups), distances)
    before = len(searches)
    with hf.config(memory="1.3MB"):
        assert_nearest(hf.nearest(rows, k=4, different=groups), distances)
    assert len(searches) > before + 1 > 1


def test_an_index_after_additions_and_removals(searches):
    rows = clusters(np.random.default_rng(3))
    index, queries = hf.Index(rows[:3050]), rows[:600] + 0.01
    distances = hf.pairwise(queries, rows)
    assert_nearest(hf.nearest(queries, index, k=3), distances[:, :3050])
    index.add(rows[3050:])
    index.remove(range(0, 50))
    distances[:, :50] = np.inf
    assert_nearest(hf.nearest(queries, index, k=3), distances)
    for row in range(4):
        assert_nearest(hf.nearest(queries[[row]], index, k=3), distances[[row]])
    assert len(searches) >= 2


def test_only_an_index_that_is_asked_again_gets_cells_for_a_small_search(searches, monkeypatch):
    limits = {"_CELL_PAIRS_A_ROW": 8000, "_KEPT_CELL_QUERIES": 500, "_KEPT_CELL_ITEMS": 1000}
    for name, value in limits.items():
        monkeypatch.setattr(filtered, name, value)
    rows = clusters(np.random.default_rng(5))
    index, queries = hf.Index(rows), rows[:600] + 0.01
    for searched, expected in ((rows, 0), (rows, 0), (index, 0), (index, 1)):
        assert_nearest(hf.nearest(queries, searched, k=3), hf.pairwise(queries, rows))
        assert len(searches) == expected


def test_a_sample_turns_cells_down_for_noise():
    rng = np.random.default_rng(4)
    for rows, pays in ((rng.normal(size=(COUNT, WIDTH)), False), (clusters(rng), True)):
        reach = np.sort(hf.pairwise(rows[:20], rows), axis=1)[:, 10] ** 2
        side = cells.DenseSide.of({"values": rows})
        assert (cells.Prospect.of(rows[:20], reach, side, 10**6) is not None) == pays


def customers(rng, count, blank_share):
    kinds = rng.integers(0, 12, count)
    columns = {
        "plan": np.array(list("abcdefghijkl"))[kinds],
        "paid": np.where(rng.random(count) < 0.3, "yes", "no"),
        "age": rng.integers(18, 30, count) * 1.0,
        "spent": 1e6 + kinds + rng.lognormal(0, 2, count),
        "latitude": rng.uniform(45, 47, count),
        "longitude": rng.uniform(6, 9, count),
    }
    blanks = {name: np.flatnonzero(rng.random(count) < blank_share) for name in columns}
    return pl.DataFrame(
        {name: pl.Series(cells).scatter(blanks[name], None) for name, cells in columns.items()}
    )


@pytest.mark.filterwarnings("ignore::howfar.HowfarWarning")
@pytest.mark.parametrize("blank_share", [0, 0.03])
@pytest.mark.parametrize("name", ["balanced", "gower"])
def test_tables(name, blank_share, monkeypatch):
    walks, start = [], trees.TreeScorer.start
    monkeypatch.setattr(trees.TreeScorer, "start", lambda *given: walks.append(1) or start(*given))
    monkeypatch.setattr(trees, "_MOST_SHARE", 9)
    rng = np.random.default_rng(5)
    x, y = customers(rng, 2100, blank_share), customers(rng, 4100, blank_share)
    distances = hf.pairwise(x, y, name)
    found, is_defined = hf.nearest(x, y, name, k=5), np.isfinite(distances).sum(axis=1) >= 5
    assert np.array_equal(
        found.indices[is_defined], np.argsort(distances, kind="stable")[is_defined, :5]
    )
    assert np.array_equal(listed(hf.pairs(x, y, name, within=0.02)), np.argwhere(distances <= 0.02))
    assert len(walks) >= 4


def test_a_matching_of_tables_is_priced_through_the_tree(monkeypatch):
    from scipy.optimize import linear_sum_assignment

    monkeypatch.setattr(trees, "_MOST_SHARE", 9)
    for name in ("_TRIED_QUERIES", "_TRIED_ITEMS"):
        monkeypatch.setattr(choose, name, 1)
    rng = np.random.default_rng(6)
    x, y = customers(rng, 700, 0.02), customers(rng, 720, 0.02)
    distances = hf.pairwise(x, y, "balanced")
    least = distances[linear_sum_assignment(distances)].sum()
    assert hf.match(x, y, "balanced").distances.sum() == pytest.approx(least, rel=1e-10)


@pytest.mark.parametrize("p", [1, 2])
@pytest.mark.parametrize("kind", ["clusters", "huge offset", "lattice", "one far outlier"])
def test_a_transport_is_priced_by_rounded_rows(kind, p):
    from scipy.optimize import linear_sum_assignment

    rows = HOSTILE[kind](np.random.default_rng(7))
    x, y = rows[100:700], rows[700:1300]
    x[0] = y[0] = rows[77]
    costs = hf.pairwise(x, y) ** p
    least = costs[linear_sum_assignment(costs)].mean()
    assert hf.transport(x, y, p=p).cost == pytest.approx(least, rel=1e-9)


def test_blas_gets_its_threads_back():
    def threads():
        libraries = threadpoolctl.ThreadpoolController().select(user_api="blas")
        return min(library["num_threads"] for library in libraries.info())

    with threadpoolctl.threadpool_limits(2):
        with resources.one_blas_thread:
            with resources.one_blas_thread:
                assert threads() == 1
            assert threads() == 1
        assert threads() == 2
