"""Matching sparse rows, whose equal items are one node, against SciPy on the whole matrix."""

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

import howfar as hf
from howfar.engine.scorers.postings import probe


def texts(seed, count, words):
    rng = np.random.default_rng(seed)
    chosen = rng.integers(0, words, (count, 3))
    return hf.Documents([" ".join(f"w{at}" for at in row) for row in chosen], ngram=1)


@pytest.mark.parametrize("words", [4, 12, 60])
@pytest.mark.parametrize("limit", [None, 0.6])
@pytest.mark.parametrize(("k", "grouped"), [(1, False), (2, False), (1, True)])
@pytest.mark.parametrize("measure", ["cosine", "jaccard"])
def test_the_total_is_the_best(words, limit, k, grouped, measure):
    x, y = texts(0, 520, words), texts(1, 700, words)
    same = (np.arange(520) % 2, np.arange(700) % 2) if grouped else None
    found = hf.match(x, y, measure, k=k, within=limit, same=same)
    distances = hf.pairwise(x, y, measure)
    gains = ((limit or 9) - distances).clip(0) * (same[0][:, None] == same[1] if grouped else 1)
    best = gains.repeat(k, axis=0)
    assert gains[found.left, found.right].sum() == pytest.approx(
        best[linear_sum_assignment(best, maximize=True)].sum(), rel=1e-7
    )
    assert np.bincount(found.left).max() <= k
    assert np.bincount(found.right).max() == 1


def test_equal_items_share_their_capacities():
    x, y = hf.Documents(["a b", "c d", "a b", "a b"]), hf.Documents(["c d", "a b", "a b"])
    found = hf.match(x, y, "cosine", demand=[2, 1, 3, 1], capacity=[1, 1, 4])
    placed = set(zip(found.left.tolist(), found.right.tolist(), found.amounts, strict=True))
    assert placed == {(1, 0, 1), (0, 1, 1), (0, 2, 1), (2, 2, 3)}


def test_a_limit_spares_the_pairs_beyond_it(monkeypatch):
    monkeypatch.setattr(probe, "every", None)
    x = texts(0, 600, 300)
    assert len(hf.match(x, texts(0, 600, 300), "jaccard", at_least=0.5)) == 600
