"""same=, different= and among= only remove pairs, on every path through the engine."""

import naive
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import howfar as hf
from howfar.engine import best, choose, rules
from howfar.engine.scorers import filtered, parts

CASES = {
    "tiles": ("canberra", lambda rng, n: rng.integers(1, 4, (n, 5))),
    "tree": ("euclidean", lambda rng, n: rng.integers(0, 9, (n, 2))),
    "filter": ("cosine", lambda rng, n: rng.normal(size=(n, 24))),
    "bounds": ("geodesic", lambda rng, n: naive.sample("geodesic", rng, n)),
    "learned": ("gower", lambda rng, n: rng.normal(size=(n, 3))),
    "postings": ("jaccard", lambda rng, n: sparse.csr_array(rng.random((n, 30)) < 0.2)),
    "sets": ("wasserstein", lambda rng, n: list(rng.normal(size=(n, 2, 2)))),
}


@pytest.fixture(autouse=True)
def eager(monkeypatch):
    """Small data then takes the paths of large data."""
    for name in ("_TREE_QUERIES", "_FILTER_QUERIES", "_FILTER_ITEMS", "_TREE_ITEMS_IN_SPACE"):
        monkeypatch.setattr(choose, name, 20)
    monkeypatch.setattr(filtered, "_RESCORING_COST", 1)
    monkeypatch.setattr(filtered, "_HEAP_CELLS", 1)
    monkeypatch.setattr(filtered, "_GUARDED_ROWS", 1)
    monkeypatch.setattr(best, "_HEAP_WORK", 1)
    monkeypatch.setattr(rules, "_FEWEST_APART", 50)
    monkeypatch.setattr(parts, "_LISTED_PAIRS", 200)


def labels(rng, count):
    """One large group, some small ones, and some missing."""
    groups = np.where(rng.random(count) < 0.45, 0, rng.zipf(1.3, count) % 12).astype(float)
    return np.where(rng.random(count) < 0.05, np.nan, groups)


def each_rule(rng, n, m, alone):
    ward, family = (
        [labels(rng, n)] * 2 if alone else [labels(rng, n), labels(rng, m)] for _ in "ab"
    )
    among = rng.random(m) < 0.6
    same, different = ward[0][:, None] == ward[1], family[0][:, None] != family[1]
    yield {"same": tuple(ward)}, same
    yield {"different": tuple(family)}, different
    yield {"among": among}, np.tile(among, (n, 1))
    yield (
        {"same": tuple(ward), "different": tuple(family), "among": among},
        same & different & among,
    )


def assert_only_pairs_are_removed(x, y, name, rng):
    alone, whole = y is None, hf.pairwise(x, y, name)
    for rule, allowed in each_rule(rng, *whole.shape, alone):
        scores = np.where(allowed, whole, np.nan)
        found = hf.nearest(x, y, name, k=3, **rule)
        assert_array_equal((found.indices, found.distances), naive.nearest(scores, 3, alone))
        assert naive.listed(hf.pairs(x, y, name, top=30, **rule)) == naive.pairs(
            scores, allowed, alone, 30
        )
        limit = float(np.quantile(whole, 0.05))
        assert naive.listed(hf.pairs(x, y, name, within=limit, **rule)) == naive.pairs(
            scores, scores <= limit, alone
        )


@pytest.mark.parametrize("against", ["itself", "another", "an index"])
@pytest.mark.parametrize("case", CASES)
def test_a_rule_only_removes_pairs(case, against, rng):
    name, make = CASES[case]
    y = None if against == "itself" else make(rng, 210)
    assert_only_pairs_are_removed(
        make(rng, 170), hf.Index(y, name) if against == "an index" else y, name, rng
    )


def test_a_rules_columns_are_not_compared():
    table = pd.DataFrame({"ward": [1, 2, 1, 1], "sex": list("ffmf"), "age": [30.0, 31, 32, 40]})
    found = hf.nearest(table, k=1, same=["ward", "sex"])
    assert (found.indices[:, 0].tolist(), found.distances[0, 0]) == ([3, -1, -1, 0], 10)
    gower = hf.measure("gower", reference=table)
    found = hf.pairs(table[:1], hf.Index(table, gower), top=9, same="ward", different="sex")
    assert naive.listed(found) == [(0.2, 0, 2)]


def test_a_list_of_labels_is_not_taken_for_names():
    assert hf.nearest([[0], [1], [5]], k=1, same=["a", "b", "a"]).indices[:, 0].tolist() == [
        2,
        -1,
        0,
    ]


def test_rules_hold_for_pairs_written_to_a_file(rng, tmp_path):
    x, ward = rng.random((900, 2)), rng.integers(0, 2, 900)
    with hf.config(memory="1MB"):
        count = hf.pairs(x, within=2, same=ward, out=tmp_path / "p.csv")
    assert count == sum(size * (size - 1) // 2 for size in np.bincount(ward))


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({"same": "wrad"}, "did you mean 'ward'"),
        ({"same": np.arange(3)}, "no pair is left"),
        ({"different": np.zeros(3)}, "no pair is left"),
        ({"among": [False] * 3}, "no pair is left"),
        ({"among": [0, 2, 1]}, "True or False"),
        ({"same": np.zeros(2)}, "2 labels for the 3 items"),
        ({"same": (["1", "1", "2"], [1, 1, 2])}, "text on one side and numbers"),
    ],
)
def test_a_rule_that_cannot_hold_says_why(rule, message):
    with pytest.raises(hf.HowfarError, match=message):
        hf.nearest(pd.DataFrame({"ward": [1, 1, 2], "age": [1, 2, 3]}), **rule)
