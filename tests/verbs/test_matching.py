"""One-to-one matching and general transport, against SciPy and POT; and strings."""

import math
import pickle

import naive
import numpy as np
import ot
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from rapidfuzz.distance import JaroWinkler
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from test_rules import CASES, each_rule

import howfar as hf


def words(rng, count):
    return ["".join(rng.choice(list("abcé"), rng.integers(0, 9))) for _ in range(count)]


KINDS = CASES | {
    "strings": ("levenshtein", words),
    "float32": ("manhattan", lambda rng, n: rng.random((n, 4), "f4")),
    "all ties": ("smc", lambda rng, n: rng.integers(0, 2, (n, 2))),
}


def assert_best_matching(found, scores, k, ceiling=None):
    """NaN in `scores` forbids a pair."""
    own = scores[found.left, found.right]
    assert len(set(found.right)) == len(found)
    assert np.bincount(found.left, minlength=1).max() <= k
    assert sorted({*found.left, *found.unmatched}) == list(range(len(scores)))
    worth = 1e6 if ceiling is None else ceiling
    gains = np.nan_to_num(np.maximum(worth - scores, 0)).repeat(k, 0)
    best = linear_sum_assignment(-gains)
    if ceiling is None:
        best = scores.repeat(k, 0)[best]
        assert len(own) == np.isfinite(best).sum()
        assert own.sum() == pytest.approx(np.nansum(best), rel=1e-9)
    else:
        assert (own <= ceiling).all()
        assert (worth - own).sum() == pytest.approx(gains[best].sum(), rel=1e-9)


@pytest.mark.parametrize(("n", "m", "k"), [(60, 90, 1), (80, 50, 1), (40, 100, 3)])
@pytest.mark.parametrize("kind", KINDS)
def test_matching_is_optimal(kind, n, m, k, rng):
    name, make = KINDS[kind]
    x, y = make(rng, n), make(rng, m)
    whole = hf.pairwise(x, y, name)
    within, whole = float(np.quantile(whole, 0.1, method="lower")), whole.astype(float)
    for rule, allowed in [({}, True), *each_rule(rng, n, m, False)]:
        scores = np.where(allowed, whole, np.nan)
        assert_best_matching(hf.match(x, y, name, k=k, **rule), scores, k)
        assert_best_matching(hf.match(x, y, name, k=k, within=within, **rule), scores, k, within)
    if hf.measure(name).has_similarity:
        alike = hf.pairwise(x, y, name, similarity=True)
        assert_best_matching(hf.match(x, y, name, k=k, at_least=0.3), -alike, k, -0.3)


@pytest.mark.parametrize("shift", [0, 1, 1000])
def test_matching_clouds_that_lie_apart(shift, rng, monkeypatch):
    monkeypatch.setattr("howfar.verbs.assigning._PLAIN_PAIRS", 0)
    x, y = rng.normal(shift, 1, (1100, 2)), rng.normal(size=(2100, 2))
    found = hf.match(x, y)
    assert_best_matching(found, cdist(x, y), 1)
    with hf.config(threads=1, memory="1MB"):
        assert naive.listed(hf.match(x, y)) == naive.listed(found)


def test_an_undefined_item_stays_unmatched():
    with pytest.warns(hf.HowfarWarning, match="row 1 of x"):
        found = hf.match([[1, 0], [0, 0]], [[1, 1], [0, 1]], "cosine")
    assert (found.right.tolist(), found.unmatched.tolist()) == ([0], [1])
    assert hf.match([[0]], [[5]], within=1).unmatched.tolist() == [0]
    assert not len(hf.match([], [[5]]))


def test_balance():
    cases = pd.DataFrame({"age": [50.0, 60], "sex": ["f", "m"]})
    controls = pd.DataFrame({"age": [50.0, 60, 20, 30], "sex": ["f", "m", "f", "f"]})
    found = pickle.loads(pickle.dumps(hf.match(cases, controls, "gower")))
    spread = math.sqrt((cases.age.var() + controls.age.var()) / 2)
    assert found.balance["age"] == pytest.approx((15 / spread, 0))
    assert "sex=m +0.41 to +0.00" in repr(found)
    assert found.plot().axes[0].get_yticklabels()[0].get_text() == "age"


def assert_certified(moved, costs, a, b, mass):
    u, v = moved.potentials
    assert (u[:, None] + v <= costs + 1e-9).all()
    assert a @ u + b @ v - (1 - mass) * (u.max() + v.max()) == pytest.approx(moved.cost, abs=1e-9)
    assert moved.plan.sum() == pytest.approx(mass)
    assert (moved.plan.sum(axis=1) <= a + 1e-12).all()


@pytest.mark.parametrize("mass", [1, 0.6])
def test_a_matrix_of_costs(mass, rng):
    costs, a, b = rng.normal(size=(90, 70)), rng.dirichlet(np.ones(90)), rng.dirichlet(np.ones(70))
    a[3], b[5], costs[rng.random(costs.shape) < 0.3] = 0, 0, np.inf
    a, b = a / a.sum(), b / b.sum()
    moved, finite = hf.transport(cost=costs, weights=(a * 7, b), mass=mass), np.minimum(costs, 1e3)
    expected = (
        ot.emd2(a, b, finite)
        if mass == 1
        else ot.partial.partial_wasserstein2(a, b, finite + 9, m=mass) - 9 * mass
    )
    assert moved.cost == pytest.approx(expected, rel=1e-9)
    assert_certified(pickle.loads(pickle.dumps(moved)), costs, a, b, mass)


def test_forbidden_pairs():
    blocks = [[1, np.inf], [2, np.inf], [np.inf, 3]]
    assert hf.transport(cost=blocks, weights=([0.1, 0.2, 0.7], [0.3, 0.7])).cost == pytest.approx(
        2.6
    )
    with pytest.raises(hf.HowfarError, match="cannot be moved"):
        hf.transport(cost=blocks)
    with pytest.raises(hf.HowfarError, match="row 0, column 1"):
        hf.transport(cost=[[1, np.nan]])


@pytest.mark.parametrize(
    ("ground", "p", "width"),
    [("euclidean", 1, 2), ("euclidean", 2, 1), ("cosine", 1.5, 3), ("geodesic", 1, 2)],
)
def test_part_of_the_mass(ground, p, width, rng):
    x, y, a = (
        rng.normal(size=(120, width)),
        rng.normal(1, 2, (50, width)),
        rng.dirichlet(np.ones(120)),
    )
    costs, b = hf.pairwise(x, y, ground) ** p, np.full(50, 0.02)
    moved = hf.transport(hf.PointSet(x, a), y, ground, p, mass=0.7)
    assert moved.cost == pytest.approx(
        ot.partial.partial_wasserstein2(a, b, costs, m=0.7), rel=1e-9
    )
    assert moved.naive_cost == pytest.approx(0.7 * a @ costs @ b)
    assert_certified(moved, costs, a, b, 0.7)


def edit_distance(a, b):
    row = list(range(len(b) + 1))
    for at, letter in enumerate(a, 1):
        above, row = row, [at]
        for place, other in enumerate(b):
            row.append(min(above[place] + (letter != other), above[place + 1] + 1, row[-1] + 1))
    return row[-1]


@pytest.mark.filterwarnings("ignore::howfar.HowfarWarning")
@pytest.mark.parametrize(
    ("name", "twin"), [("levenshtein", edit_distance), ("jaro_winkler", JaroWinkler.distance)]
)
def test_strings_in_every_verb(name, twin, rng):
    x = [*words(rng, 150), "ab" * 70, "ba" * 60]
    assert_allclose(
        hf.pairwise(x[-30:], x, name), [[twin(a, b) for b in x] for a in x[-30:]], atol=1e-12
    )
    assert_array_equal(hf.paired(x, x[::-1], name), hf.pairwise(x, x[::-1], name).diagonal())
    with hf.config(memory="1MB"):
        naive.assert_verbs_agree([*x, None], None, name)
        naive.assert_verbs_agree(pd.Series(x[:20]), hf.Index(np.array(x), name), name)


def test_strings_one_pair_at_a_time():
    assert hf.distance("mice", "dice", "levenshtein") == 1
    assert hf.distance("cafe\N{COMBINING ACUTE ACCENT}", "café", "levenshtein") == 0
    assert hf.similarity("", "", "levenshtein") == 1
    edits = hf.explain("kitten", "sitting", "levenshtein").to_polars().rows()
    assert edits == [("replace", 0, "k", "s"), ("replace", 4, "e", "i"), ("insert", 6, "", "g")]
    found = hf.pairs(["a", "b", "abcdefgh", "abcdefXY"], measure="levenshtein", at_least=0.7, top=1)
    assert naive.listed(found) == [(2, 2, 3)]
