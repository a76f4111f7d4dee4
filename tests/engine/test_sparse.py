"""Sparse rows against dense ones, and the index against brute force."""

import tracemalloc
from functools import partial

import naive
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import howfar as hf

INDEXED = ["jaccard", "dice", "overlap", "cosine"]
pytestmark = pytest.mark.filterwarnings("ignore::howfar.HowfarWarning")


@pytest.mark.parametrize("name", [n for n in naive.NAMES if hf.measure(n).family != "places"])
def test_sparse_has_the_bits_of_dense(name, rng):
    x = rng.integers(1, 4, (45, 20)) * (rng.random((45, 20)) < 0.3)
    x[0, 0], x[1, 5], x[3:5] = 1, 2, 0
    assert_array_equal(hf.pairwise(sparse.csc_array(x), measure=name), hf.pairwise(x, measure=name))
    naive.assert_verbs_agree(sparse.csr_matrix(x[:30]), x, name)
    measure = hf.measure(name, reference=x)
    ours, dense = (
        hf.explain(sparse.csr_array(x[:1]), x[1], measure),
        hf.explain(x[0], x[1], measure),
    )
    assert ours.counts == dense.counts
    assert ours.shares == pytest.approx({column: dense.shares[column] for column in ours.shares})


@pytest.mark.parametrize("name", ["euclidean", "cosine", "jaccard", "yule", "smc"])
def test_long_float32_rows_and_weights(name, rng):
    x = (rng.normal(size=(40, 700)) * (rng.random((40, 700)) < 0.1)).astype("f4")
    assert_array_equal(hf.pairwise(sparse.csr_array(x), measure=name), hf.pairwise(x, measure=name))
    weighted = hf.measure(name, weights=rng.integers(0, 3, 700))
    assert_allclose(
        hf.pairwise(sparse.csr_array(x), measure=weighted), hf.pairwise(x, measure=weighted), 1e-6
    )


@pytest.mark.parametrize("name", INDEXED)
@given(st.integers(0, 999), st.sampled_from([4, 30, 900]), st.integers(0, 4), st.booleans())
def test_the_index_misses_nothing(name, seed, width, boilerplate, alone):
    rng = np.random.default_rng(seed)
    x = np.zeros((90, width), "f4" if seed % 3 == 0 else "f8")
    for row in x:
        np.add.at(row, rng.zipf(1.3, rng.integers(0, 9)) % width, 1)
    x[rng.random(90) < 0.8, width - boilerplate :] = 1
    left, right = (x, None) if alone else (x[:25], x[25:])
    sides = [None if side is None else sparse.csr_array(side) for side in (left, right)]
    distances, alike = (hf.pairwise(left, right, name, similarity=flag) for flag in (False, True))
    found, expected = hf.nearest(*sides, name, k=6), naive.nearest(distances, 6, alone)
    assert_array_equal(found.indices, expected[0])
    assert_array_equal(found.distances, expected[1])
    for threshold in (0, 1, *rng.choice(alike[alike > 0], 3)):
        found = hf.pairs(*sides, name, at_least=threshold)
        assert naive.listed(found) == naive.pairs(distances, alike >= threshold, alone)
    found = hf.pairs(*sides, name, top=40)
    assert naive.listed(found) == naive.pairs(distances, ~np.isnan(distances), alone, 40)


def test_boilerplate_brings_no_candidates(monkeypatch):
    from howfar.engine.scorers.postings import probe

    sets = [{*range(60), *range(100 + 40 * at, 140 + 40 * at)} for at in range(3000)]
    steps, reaching = [], probe.reaching
    monkeypatch.setattr(probe, "reaching", lambda *args: steps.append(args[5]) or reaching(*args))
    with hf.config(threads=2):  # more threads would make more, smaller calls
        assert len(hf.pairs(sets, measure="jaccard", at_least=0.5)) == 0
    assert len(steps) < 20  # a call ends early once it has read many postings


def test_untidy_rows_are_left_as_they_are():
    indices, starts = np.array([2, 0, 0, 1], np.int64), np.array([0, 4], np.int64)
    untidy = sparse.csr_array((np.array([200, 200, 200, 0], "u1"), indices, starts), shape=(1, 3))
    assert hf.distance(untidy, [0, 0, 0], "manhattan") == 600
    assert hf.similarity(untidy, [1, 1, 1], "jaccard") == 2 / 3
    assert untidy.indices.tolist() == [2, 0, 0, 1]


def test_wide_rows_are_never_made_dense(rng):
    narrow = sparse.csr_array(
        rng.random((90, 300)) * (rng.random((90, 300)) < 0.02) + np.eye(90, 300)
    )
    parts = narrow.data, narrow.indices * np.int64(6_000_000), narrow.indptr
    wide = sparse.csr_array(parts, shape=(90, 2 * 10**9))
    for name in ("manhattan", "jaccard", "cosine"):
        expected = hf.nearest(narrow[:30], narrow[30:], name)
        tracemalloc.start()
        found = hf.nearest(wide[:30], wide[30:], name)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert_allclose(found.distances, expected.distances, rtol=1e-12)
        assert peak < 50_000_000
    with pytest.raises(hf.HowfarError, match="every zero"):
        hf.pairwise(wide, measure="correlation")


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("name", ["euclidean", "sqeuclidean", "cosine"])
def test_a_large_matrix_keeps_its_digits_for_close_rows_too(name, dtype):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(531, 60)) * (rng.random((531, 60)) < 0.2)
    rows[:, 0] += 0.01
    rows[100:200] = rows[:100] * (1 + 1e-6 * rng.normal(size=(100, 60)))
    rows[200:230], rows[230:260] = rows[:30], rows[30:60] * 1e-12
    rows = rows.astype(dtype)
    expected, held = hf.pairwise(rows, measure=name), sparse.csr_array(rows)
    close = partial(assert_allclose, rtol=30 * np.finfo(dtype).eps, atol=0)
    found = hf.pairwise(held, measure=name)
    close(found, expected)
    assert np.array_equal(found, found.T)
    close(hf.pairwise(held[:500], held, name), expected[:500])
    close(hf.pairwise(held, measure=name, condensed=True), expected[np.triu_indices(531, 1)])


def test_a_large_matrix_is_undefined_for_an_empty_row(rng):
    rows = rng.normal(size=(531, 60)) * (rng.random((531, 60)) < 0.3)
    rows[5] = 0
    found, expected = (hf.pairwise(x, measure="cosine") for x in (sparse.csr_array(rows), rows))
    assert np.isnan(found[5]).all()
    assert_allclose(found, expected, 1e-12)
