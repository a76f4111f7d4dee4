"""Problems whose costs are all at hand, but too many to offer to the simplex at once.

The shuffles of `two_sample` are such. The general solver takes twice as long over them.
"""

from contextlib import nullcontext

import numpy as np

from howfar.runtime import pool
from howfar.runtime.arrays import Floats, Indices
from howfar.runtime.compiled import compiled, inlined, interpreted
from howfar.solver import simplex
from howfar.solver.masses import equal_masses
from howfar.solver.rounds import optimize_patiently
from howfar.solver.simplex import TOLERANCE
from howfar.solver.tree import Arcs, star_of

_FEW_PAIRS = 3000  # so few are all offered
_SEEDS, _ADDED = 8, 4  # arcs for each point


def solve_listing(costs: Floats) -> float:
    """The least cost between equal weights. The simplex gets the most promising arcs, until no
    other is violated."""
    u, highest = costs.min(axis=1), float(costs.max())
    v = np.min(
        [
            (costs[rows] - u[rows, None]).min(axis=0)
            for rows in pool.spans(0, len(u), 1 + 30_000 // costs.shape[1])
        ],
        axis=0,
    )
    spare_bits = (2 * len(u)).bit_length()
    is_small = costs.size <= _FEW_PAIRS
    with interpreted() if is_small else nullcontext():  # a short loop is not worth compiling
        tree = star_of(
            equal_masses(len(u), len(v), spare_bits), spare_bits, u, v, 2 * highest or 1.0
        )
    if is_small:
        sources, sinks = np.indices(costs.shape, np.uint32).reshape(2, -1)
        return optimize_patiently(tree, Arcs(sources, sinks + len(u), costs.ravel()))[1]
    potentials = np.append(u, -v)
    arcs = _promising(costs, potentials, np.zeros_like(potentials), np.inf, _SEEDS)
    while True:
        feasible, cost = optimize_patiently(tree, arcs)
        if feasible and cost == 0:
            return cost
        slack = 2 * simplex.TOLERANCE * cost
        added = _promising(costs, tree.high, tree.low + tree.change, -slack, _ADDED)
        if not len(added.cost):
            if not feasible:
                raise simplex.stuck()
            return cost
        arcs = Arcs._make(np.append(added[field], arcs[field]) for field in range(3))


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
                ends[0, found], ends[1, found], listed[found] = (
                    source,
                    sink,
                    costs[source, sink - n],
                )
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
