"""Small problems, with every cost at hand: one, or many in a compiled loop."""

import math
from contextlib import nullcontext

import numpy as np

from howfar.core import resources
from howfar.core.arrays import Flags, Floats, Indices
from howfar.core.compiled import compiled, compiled_if_large, inlined, interpreted
from howfar.solver.plan import HIGHEST_COST, Shipment, fits, powered
from howfar.solver.simplex import OPTIMAL, TOLERANCE, optimize, optimize_patiently, stuck
from howfar.solver.tree import Arcs, Tree, duals, flows, share, star

_ROUNDING = 1 - 1e-9
_FEW_PAIRS = 3000  # so few are all offered
_SEEDS, _ADDED = 8, 4  # arcs for each point


@compiled_if_large
def _mean(values: Floats, weights: Floats) -> float:
    total = weight = 0.0
    for at in range(len(weights)):
        total, weight = total + weights[at] * values[at], weight + weights[at]
    return total / weight


@compiled_if_large
def _start(
    distances: Floats, supply: Floats, demand: Floats, scale: float, order: float
) -> tuple[Tree, Arcs, float]:
    """The first basis, every arc, and a lower bound: each point ships to its nearest."""
    n, m = len(supply), len(demand)
    ends, costs = np.empty((2, n * m), np.uint32), np.empty(n * m, np.float64)
    u, v, highest = np.empty(n, np.float64), np.empty(m, np.float64), 0.0
    for i in range(n):
        least = math.inf
        for j in range(m):
            cost = powered(distances[i * m + j], scale, order)
            ends[0, i * m + j], ends[1, i * m + j], costs[i * m + j] = i, n + j, cost
            least, highest = min(least, cost), max(highest, cost)
        u[i] = least
        for j in range(m):
            v[j] = min(v[j] if i else math.inf, costs[i * m + j] - least)
    tree = star(supply, demand, u, v, 2 * highest if highest else 1.0)
    return tree, Arcs(ends[0], ends[1], costs), _mean(u, supply) + _mean(v, demand)


@compiled_if_large
def _longest(tree: Tree, distances: Floats, n: int, m: int) -> float:
    longest = 0.0
    for node in range(n + m):
        above = int(np.int64(tree.parent[node]))
        if above != n + m and share(tree, node) > 0:
            i, j = min(node, above), max(node, above) - n
            longest = max(longest, distances[i * m + j])
    return longest


@compiled_if_large
def _solve(
    distances: Floats, supply: Floats, demand: Floats, order: float, relative: bool, limit: float
) -> float:
    n, m, scale = len(supply), len(demand), 1.0
    while True:
        tree, arcs, bound = _start(distances, supply, demand, scale, order)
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
        longest = _longest(tree, distances, n, m)
        if fits(longest, scale, order):
            found = scale * cost ** (1 / order) if longest < math.inf else longest
            return min(found / naive, 1.0) if relative and found else found
        scale = longest


@compiled_if_large
def list_pairs(left: Indices, right: Indices, flips: Flags) -> tuple[Indices, Indices]:
    """Every pair of points of each problem, source by source.

    A side has a (start, stop) row for each problem. The sources of a flipped one are on the right.
    """
    total = 0
    for problem in range(len(left)):
        total += (left[problem, 1] - left[problem, 0]) * (right[problem, 1] - right[problem, 0])
    pairs, at = np.empty((2, total), np.int64), 0
    for problem in range(len(left)):
        side = np.int64(flips[problem])
        sources, sinks = (right, left) if side else (left, right)
        for i in range(sources[problem, 0], sources[problem, 1]):
            for j in range(sinks[problem, 0], sinks[problem, 1]):
                pairs[side, at], pairs[1 - side, at], at = i, j, at + 1
    return pairs[0], pairs[1]


@compiled_if_large
def solve_many(
    distances: Floats,
    left: Indices,
    right: Indices,
    left_weights: Floats,
    right_weights: Floats,
    flips: Flags,
    order: float,
    relative: bool,
    limits: Floats,
) -> Floats:
    """Wasserstein distances, or with `relative` similarity distances, given the ground distances
    in the order of `list_pairs`. Infinity if proved above the limit, and -1 if stuck."""
    found, at = np.full(len(left), math.nan), 0
    for problem in range(len(left)):
        supply = left_weights[left[problem, 0] : left[problem, 1]]
        demand = right_weights[right[problem, 0] : right[problem, 1]]
        own = distances[at : at + len(supply) * len(demand)]
        at, undefined = at + len(own), False
        for distance in own:
            undefined |= math.isnan(distance)
        if flips[problem]:
            supply, demand = demand, supply
        if not undefined:
            found[problem] = _solve(own, supply, demand, order, relative, limits[problem])
    return found


def _star_over(costs: Floats, supply: Floats, demand: Floats) -> Tree:
    """The first basis of `_start`, by NumPy."""
    u = costs.min(axis=1)
    bands = resources.spans(0, len(u), 1 + 30_000 // costs.shape[1])
    v = np.min([(costs[rows] - u[rows, None]).min(axis=0) for rows in bands], axis=0)
    return star(supply, demand, u, v, 2 * float(costs.max()) or 1.0)


def _all_arcs(costs: Floats) -> Arcs:
    sources, sinks = np.indices(costs.shape, np.uint32).reshape(2, -1)
    return Arcs(sources, sinks + len(costs), costs.ravel())


def solve_given(costs: Floats, supply: Floats, demand: Floats) -> Shipment:
    costs = np.minimum(costs, HIGHEST_COST)
    tree = _star_over(costs, supply, demand)
    cost = optimize_patiently(tree, _all_arcs(costs))[1]
    return Shipment(*flows(tree), *duals(tree, cost), cost)


def solve_listing(costs: Floats) -> float:
    """The least cost between equal weights, with too many costs to offer to the simplex at once.

    It gets the most promising arcs, until no other is violated. The shuffles of `two_sample` are
    such problems, and the general solver takes twice as long over them.
    """
    is_small = costs.size <= _FEW_PAIRS
    with interpreted() if is_small else nullcontext():  # a short loop is not worth compiling
        tree = _star_over(costs, *map(np.ones, costs.shape))
    if is_small:
        return optimize_patiently(tree, _all_arcs(costs))[1]
    arcs = _promising(costs, tree.step, tree.low, np.inf, _SEEDS)  # a star's steps are its duals
    while True:
        feasible, cost = optimize_patiently(tree, arcs)
        if feasible and cost == 0:
            return cost
        slack = 2 * TOLERANCE * cost
        added = _promising(costs, tree.high, tree.low + tree.change, -slack, _ADDED)
        if not len(added.cost):
            if not feasible:
                raise stuck()
            return cost
        arcs = added.followed_by(arcs)


@inlined
def _keep(values: Floats, partners: Indices, value: float, partner: int) -> None:
    """Insert into a short list that is in falling order, and drop its first."""
    place = 0
    while place + 1 < len(values) and values[place + 1] > value:
        values[place], partners[place] = values[place + 1], partners[place + 1]
        place += 1
    values[place], partners[place] = value, partner


@compiled
def _promising(costs: Floats, high: Floats, low: Floats, ceiling: float, count: int) -> Arcs:
    """For each source and each sink, its few arcs of the lowest reduced cost under the ceiling."""
    n, m = costs.shape
    values, partners = np.full((n + m, count), ceiling), np.full((n + m, count), -1)
    reduced, worst = np.empty(m), np.full(m, ceiling)
    sink_high, sink_low = high[n : n + m], low[n : n + m]
    for i in range(n):
        own, hits = costs[i], 0
        for j in range(m):
            reduced[j] = (
                own[j] * (1 + 2 * TOLERANCE) - (high[i] - sink_high[j]) - (low[i] - sink_low[j])
            )
            hits += reduced[j] < ceiling
        first = i * 7919 % m  # each row starts elsewhere, or repeated rows would pick the same arcs
        for step in range(m if hits else 0):
            j = first + step - (m if first + step >= m else 0)
            if reduced[j] < values[i, 0]:
                _keep(values[i], partners[i], reduced[j], n + j)
            if reduced[j] < worst[j]:
                _keep(values[n + j], partners[n + j], reduced[j], i)
                worst[j] = values[n + j, 0]
    ends, listed, found = np.empty((2, partners.size), np.uint32), np.empty(partners.size), 0
    for node in range(n + m):
        for partner in partners[node]:
            if partner >= 0:
                source, sink = min(node, partner), max(node, partner)
                ends[0, found] = source
                ends[1, found] = sink
                listed[found] = costs[source, sink - n]
                found += 1
    return Arcs(ends[0, :found], ends[1, :found], listed[:found])


def part_of(matrix: Floats, rows: Indices, columns: Indices) -> Floats:
    if len(rows) * len(columns) <= _FEW_PAIRS:
        return matrix[np.ix_(rows, columns)]
    return _gathered(matrix, rows, columns)


@compiled
def _gathered(matrix: Floats, rows: Indices, columns: Indices) -> Floats:
    """As matrix[np.ix_(rows, columns)], without the GIL."""
    part = np.empty((len(rows), len(columns)))
    for i in range(len(rows)):
        own = matrix[rows[i]]
        for j in range(len(columns)):
            part[i, j] = own[np.uint64(columns[j])]
    return part
