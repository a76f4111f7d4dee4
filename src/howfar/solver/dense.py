"""Small problems, with every cost at hand: one, or many in a compiled loop."""

import math

import numpy as np

from howfar.runtime.arrays import Floats, Indices
from howfar.runtime.compiled import compiled_if_large
from howfar.solver.plan import fits, powered
from howfar.solver.simplex import OPTIMAL, optimize
from howfar.solver.tree import Arcs, Tree, share, star

_ROUNDING = 1 - 1e-9


@compiled_if_large
def _all_arcs(
    distances: Floats, n: int, m: int, flip: bool, scale: float, order: float
) -> tuple[Arcs, Floats, Floats, float]:
    """Every arc, duals that are feasible but not optimal, and the highest cost."""
    ends, costs = np.empty((2, n * m), np.uint32), np.empty(n * m, np.float64)
    u, v, highest = np.empty(n, np.float64), np.empty(m, np.float64), 0.0
    for i in range(n):
        least = math.inf
        for j in range(m):
            cost = powered(distances[j * n + i if flip else i * m + j], scale, order)
            ends[0, i * m + j], ends[1, i * m + j], costs[i * m + j] = i, n + j, cost
            least, highest = min(least, cost), max(highest, cost)
        u[i] = least
        for j in range(m):
            v[j] = min(v[j] if i else math.inf, costs[i * m + j] - least)
    return Arcs(ends[0], ends[1], costs), u, v, highest


@compiled_if_large
def _mean(values: Floats, weights: Floats) -> float:
    total = weight = 0.0
    for at in range(len(weights)):
        total, weight = total + weights[at] * values[at], weight + weights[at]
    return total / weight


@compiled_if_large
def start(
    distances: Floats, supply: Floats, demand: Floats, flip: bool, scale: float, order: float
) -> tuple[Tree, Arcs, float]:
    """The first basis, the arcs, and a lower bound: each point ships to its nearest."""
    arcs, u, v, highest = _all_arcs(distances, len(supply), len(demand), flip, scale, order)
    tree = star(supply, demand, u, v, 2 * highest if highest else 1.0)
    return tree, arcs, _mean(u, supply) + _mean(v, demand)


@compiled_if_large
def _longest(tree: Tree, distances: Floats, n: int, m: int, flip: bool) -> float:
    longest = 0.0
    for node in range(n + m):
        above = int(np.int64(tree.parent[node]))
        if above != n + m and share(tree, node) > 0:
            i, j = min(node, above), max(node, above) - n
            longest = max(longest, distances[j * n + i if flip else i * m + j])
    return longest


@compiled_if_large
def _solve(
    distances: Floats,
    supply: Floats,
    demand: Floats,
    flip: bool,
    order: float,
    relative: bool,
    limit: float,
) -> float:
    n, m, scale = len(supply), len(demand), 1.0
    while True:
        tree, arcs, bound = start(distances, supply, demand, flip, scale, order)
        naive = 1.0
        if relative:
            by_source = np.empty(n, np.float64)
            for i in range(n):
                by_source[i] = _mean(arcs.cost[i * m :], demand) * scale
            naive = _mean(by_source, supply) if bound < 1e200 else math.nan
        if scale * bound ** (1 / order) * _ROUNDING > limit * naive and 1e-200 < bound < 1e200:
            return math.inf
        state, cost = optimize(tree, arcs)
        if state != OPTIMAL:
            return -1.0
        longest = _longest(tree, distances, n, m, flip)
        if fits(longest, scale, order):
            found = scale * cost ** (1 / order) if longest < math.inf else longest
            return min(found / naive, 1.0) if relative and found else found
        scale = longest


@compiled_if_large
def list_pairs(left: Indices, right: Indices) -> tuple[Indices, Indices]:
    """Every pair of points of each problem. A side has a (start, stop) row for each problem."""
    total = 0
    for problem in range(len(left)):
        total += (left[problem, 1] - left[problem, 0]) * (right[problem, 1] - right[problem, 0])
    pairs, at = np.empty((2, total), np.int64), 0
    for problem in range(len(left)):
        for i in range(left[problem, 0], left[problem, 1]):
            for j in range(right[problem, 0], right[problem, 1]):
                pairs[0, at], pairs[1, at], at = i, j, at + 1
    return pairs[0], pairs[1]


@compiled_if_large
def solve_many(
    distances: Floats,
    left: Indices,
    right: Indices,
    left_weights: Floats,
    right_weights: Floats,
    flips: np.ndarray,
    order: float,
    relative: bool,
    limits: Floats,
) -> Floats:
    """Wasserstein distances, or with `relative` similarity distances, given the ground distances
    in the order of `list_pairs`. Infinity if proved above the limit, and -1 if stuck."""
    found, at = np.empty(len(left), np.float64), 0
    for problem in range(len(left)):
        supply = left_weights[left[problem, 0] : left[problem, 1]]
        demand = right_weights[right[problem, 0] : right[problem, 1]]
        own, flip = distances[at : at + len(supply) * len(demand)], flips[problem]
        at, undefined = at + len(own), False
        for distance in own:
            undefined |= math.isnan(distance)
        if flip:
            supply, demand = demand, supply
        found[problem] = (
            math.nan
            if undefined
            else _solve(own, supply, demand, flip, order, relative, limits[problem])
        )
    return found
