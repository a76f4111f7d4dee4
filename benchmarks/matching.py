"""Search under rules, one-to-one matching, and strings."""

from functools import cache, partial

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import Levenshtein
from scipy import sparse
from scipy.optimize import linear_sum_assignment, linprog
from scipy.spatial.distance import cdist

import howfar as hf
from benchmarks.harness import Contest, Workload, absolute_error, relative_error
from howfar.core.resources import current


def other_groups():
    rng = np.random.default_rng(0)
    x, groups = rng.normal(size=(20_000, 40)), rng.integers(0, 2000, 20_000)
    expected = np.sort(np.where(groups[:4, None] == groups, np.inf, cdist(x[:4], x)))[:, :5]
    return Contest(
        partial(hf.nearest, x, different=groups),
        partial(hf.nearest, x),
        lambda found: relative_error(found.distances[:4], expected),
        lambda found: 0,
    )


def cases_and_controls(n, m, shift=0.0):
    rng = np.random.default_rng(0)
    return rng.normal(shift, 1, (n, 6)), rng.normal(size=(m, 6))


def one_to_one(*shape):
    x, y = cases_and_controls(*shape)

    def peer():
        costs = cdist(x, y)
        return costs[linear_sum_assignment(costs)].sum()

    answer = cache(peer)
    return Contest(
        lambda: hf.match(x, y).distances.sum(), peer, lambda found: relative_error(found, answer())
    )


def within_capacities(people, sites):
    """The linear program has a variable for each pair, so it cannot go much further."""
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(people, 2)), rng.uniform(-2, 2, (sites, 2))
    room = np.full(sites, 3 * people // (2 * sites))

    def peer():
        each_once = sparse.kron(sparse.eye(people), np.ones((1, sites)))
        by_site = sparse.kron(np.ones((1, people)), sparse.eye(sites))
        return linprog(cdist(x, y).ravel(), by_site, room, each_once, np.ones(people)).fun

    answer = cache(peer)
    return Contest(
        lambda: hf.match(x, y, capacity=room).distances.sum(),
        peer,
        lambda found: relative_error(found, answer()),
    )


def edits():
    rng = np.random.default_rng(0)
    x, y = (
        ["".join(rng.choice(list("abcdefghij"), rng.integers(5, 25))) for _ in range(4000)]
        for _ in "xy"
    )
    expected = [Levenshtein.distance(x[0], other) for other in y]
    return Contest(
        partial(hf.pairwise, x, y, "levenshtein"),
        partial(process.cdist, x, y, scorer=Levenshtein.distance, workers=current().threads),
        lambda found: absolute_error(found[0], np.array(expected)),
    )


_matching = partial(Workload, "matching")
WORKLOADS = [
    _matching("different=, 2,000 groups, 20,000 x 40", "howfar with no rule", 0.6, other_groups),
    _matching("match, 5,000 x 7,000 x 6", "SciPy", 3, partial(one_to_one, 5000, 7000)),
    _matching(
        "the same, half a deviation apart", "SciPy", None, partial(one_to_one, 5000, 7000, 0.5)
    ),
    _matching(
        "5,000 people, 100 sites with capacities",
        "SciPy's linprog",
        None,
        partial(within_capacities, 5000, 100),
    ),
    _matching("Levenshtein, 4,000 x 4,000", "RapidFuzz", 0.72, edits, goal=0.8),
]
