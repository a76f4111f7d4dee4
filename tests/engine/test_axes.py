"""The bounds on principal axes, against the whole matrix."""

import numpy as np
import pytest

import howfar as hf
from howfar.engine import staged
from howfar.engine.reducers import Bars, Skip

WIDTH = 70


def decaying(rng, count):
    turn = np.linalg.qr(rng.normal(size=(WIDTH, WIDTH)))[0]
    return (rng.normal(size=(count, WIDTH)) / np.arange(1, WIDTH + 1)) @ turn


def with_outliers(rng, count):
    rows = decaying(rng, count)
    rows[1::97] *= 1e4
    return rows


AWKWARD = {
    "decaying": decaying,
    "flat": lambda rng, count: rng.normal(size=(count, WIDTH)),
    "large offset": lambda rng, count: decaying(rng, count) + 3000,
    "few distinct": lambda rng, count: decaying(rng, 150)[rng.integers(0, 150, count)],
    "ties": lambda rng, count: np.rint(decaying(rng, count) * 5) + 1,
    "tiny": lambda rng, count: decaying(rng, count) * 1e-7,
    "sorted": lambda rng, count: decaying(rng, count) + np.linspace(9, 0, count)[:, None],
    "outliers": with_outliers,
}
each_kind = pytest.mark.parametrize("kind", AWKWARD)
each_form = pytest.mark.parametrize(
    ("measure", "dtype"), [("euclidean", "f4"), ("cosine", "f4"), ("angular", "f8")]
)


@pytest.fixture
def scans(monkeypatch):
    """Lists each search in stages. Spans are short, so that their radii must be combined."""
    seen, search = [], staged.Staged.nearest
    monkeypatch.setattr(staged.Staged, "nearest", lambda *given: seen.append(1) or search(*given))
    monkeypatch.setattr(staged, "_SPAN_BYTES", 30_000)
    monkeypatch.setattr(staged, "_MOST_LEADING", 1)
    return seen


def assert_nearest(query, index, rows, measure, k):
    found, distances = hf.nearest(query[None], index, k=k), hf.pairwise(query[None], rows, measure)
    expected = np.argsort(distances, kind="stable")[:, :k]
    assert np.array_equal(found.indices, expected)
    assert np.array_equal(found.distances, distances[0][expected])


@each_kind
@each_form
def test_single_queries(kind, measure, dtype, scans):
    rows = AWKWARD[kind](np.random.default_rng(0), 3111).astype(dtype)
    index = hf.Index(rows[10:], measure)
    for at, query in enumerate([*rows[:14], rows[0] * 50, -rows[1]]):
        assert_nearest(query, index, rows[10:], measure, (1, 10, 100)[at % 3])
    assert len(scans) >= 15


@pytest.mark.parametrize("share", [0.06, 0.5])
def test_only_the_allowed_rows_are_found(share, scans):
    rng = np.random.default_rng(3)
    rows, allowed = decaying(rng, 3111), rng.random(3111) < share
    index = hf.Index(rows)
    for query in rows[:6, None]:
        distances = np.where(allowed, hf.pairwise(query, rows), np.inf)
        found = hf.nearest(query, index, k=5, among=allowed)
        assert np.array_equal(found.indices, np.argsort(distances, kind="stable")[:, :5])
    assert len(scans) >= 5


@pytest.mark.parametrize("skip", [Skip.NOTHING, Skip.SELF, Skip.LOWER, Skip.MIRRORED])
@pytest.mark.parametrize("bars", [None, Bars(np.array([2]), np.arange(9) % 3, np.array([4]))])
def test_the_mask_of_one_query_keeps_the_same_pairs(skip, bars):
    skip = skip.barring(bars)
    assert np.array_equal(skip.keeps_of_first_row(9), skip.keeps(np.zeros(1, int), np.arange(9)))


def test_rows_added_later_and_removed(scans):
    rng = np.random.default_rng(1)
    rows, added = decaying(rng, 3100), rng.normal(size=(40, WIDTH))
    index = hf.Index(rows)
    for query in rows[:3]:
        assert_nearest(query, index, rows, "euclidean", 3)
    index.add(added)
    for query in (rows[5], added[7] + 0.01):
        assert_nearest(query, index, np.vstack([rows, added]), "euclidean", 3)
    assert len(scans) == 4
    index.remove([5])
    assert 5 not in hf.nearest(rows[5:6], index, k=3).indices


@pytest.mark.parametrize("cell", [1e25, np.nan])
def test_a_query_that_cannot_be_bounded_goes_the_usual_way(cell):
    rows = decaying(np.random.default_rng(2), 3100).astype("f4")
    index, odd = hf.Index(rows), rows[:1].copy()
    for query in rows[:3]:
        hf.nearest(query[None], index)
    odd[0, 3] = cell
    if np.isnan(cell):
        with pytest.raises(hf.HowfarError, match="missing"):
            hf.nearest(odd, index)
    else:
        assert_nearest(odd[0], index, rows, "euclidean", 5)
