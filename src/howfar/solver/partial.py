"""Transport in which some mass may stay behind, on any scorer's costs, in linear memory.

A spare sink takes what the sources keep, and a spare source fills what the sinks go without. The
simplex runs on a few listed arcs, and all the others are priced until none is violated.
"""

import math
from collections.abc import Callable

import numpy as np

from howfar.engine.reducers import Listed
from howfar.engine.rules import Rules
from howfar.engine.scorers.base import Scorer
from howfar.runtime import pool
from howfar.runtime.arrays import Floats
from howfar.solver import simplex
from howfar.solver.arcs import Candidates
from howfar.solver.plan import Shipment
from howfar.solver.rounds import optimize_patiently
from howfar.solver.tree import Arcs, duals, flows, raise_penalty, star

_FEASIBLE = 1 - 1e-13  # of all mass: weights that balance but for rounding count as balanced


def solve(
    arcs: Candidates,
    supply: Floats,
    demand: Floats,
    kept: tuple[float, float],
    keeping: float | None = None,
) -> Shipment | None:
    """`kept` is the spare sink's mass, and the spare source's. None if the listed arcs cannot do.

    With `keeping`, the spare ones may also serve each other, and a source pays that to keep mass.
    The plan's masses are shares of the supply.
    """
    (n, m), whole = arcs.shape, supply.sum()
    # The simplex takes no negative costs. A shift adds the same to every plan.
    shift = min(0.0, arcs.costs.min(initial=0), keeping or 0)
    supply, demand = (
        np.append(own, spare) if spare else own
        for own, spare in zip((supply, demand), kept[::-1], strict=True)
    )
    spare = _spare_arcs(n, m, kept, None if keeping is None else keeping - shift)

    def listed() -> Arcs:
        rows, columns, costs = (
            np.append(*two)
            for two in zip((arcs.rows, arcs.columns, arcs.costs - shift), spare, strict=True)
        )
        order = np.argsort(rows, kind="stable")
        return Arcs(
            rows[order].astype(np.uint32),
            (columns[order] + len(supply)).astype(np.uint32),
            costs[order],
        )

    current = listed()
    u = np.zeros(len(supply))
    u[:n] = np.inf
    np.minimum.at(u, arcs.rows, arcs.costs - shift)
    penalty = 2 * float(current.cost.max(initial=0)) or 1.0
    tree = star(supply, demand, np.minimum(u, penalty), np.zeros(len(demand)), penalty)
    with pool.progress("matching", 1) as advance:
        remaining = 1.0
        while True:
            feasible, cost = optimize_patiently(tree, current)
            rows, columns, masses = flows(tree)
            if not feasible and penalty < (n + m + 2) * current.cost.max(initial=0):
                raise_penalty(tree, penalty := 64 * penalty)
                continue
            if masses.sum() < _FEASIBLE and not feasible:
                return None
            u, v = duals(tree, cost)
            if cost == 0 or not arcs.add_violated(
                u[:n] + shift, v[:m], 4 * simplex.TOLERANCE * cost
            ):
                break
            current = listed()
            advance(remaining / 4)
            remaining *= 3 / 4
    real, scale = (rows < n) & (columns < m), supply.sum() / whole
    masses = masses[real] * scale
    return Shipment(
        rows[real],
        columns[real],
        masses,
        u[:n] + shift,
        v[:m],
        float(cost * scale + shift * masses.sum()),
    )


def _spare_arcs(n: int, m: int, kept: tuple[float, float], keeping: float | None) -> Listed:
    rows, columns, costs = [], [], []
    if kept[0]:
        rows, columns, costs = [np.arange(n)], [np.full(n, m)], [np.full(n, keeping or 0.0)]
    if kept[1]:
        count = m if keeping is None else m + 1
        rows, columns, costs = (
            [*rows, np.full(count, n)],
            [*columns, np.arange(count)],
            [*costs, np.zeros(count)],
        )
    empty = np.empty(0, np.int64)
    return (
        np.concatenate([empty, *rows]),
        np.concatenate([empty, *columns]),
        np.concatenate([[], *costs]),
    )


def move(
    scorer: Callable[[Rules], Scorer], supply: Floats, demand: Floats, mass: float
) -> tuple[Shipment | None, Candidates]:
    """The cheapest way to move a share of the mass. All weights are above 0."""
    arcs = Candidates(
        scorer, Rules.none((len(supply), len(demand))), 1 + len(demand) // len(supply)
    )
    arcs.add_nearest()
    arcs.add_at_random()
    # Filling the sinks in order is one way to move it all.
    ends = [np.cumsum(weights) / weights.sum() for weights in (supply, demand)]
    steps = np.concatenate([[0], *ends])
    rows, columns = (own.searchsorted(steps) for own in ends)
    for down, across in ((0, 0), (0, 1), (1, 0), (1, 1)):
        arcs.add(
            np.minimum(rows + down, len(supply) - 1), np.minimum(columns + across, len(demand) - 1)
        )
    kept = (1 - mass) * demand.sum(), (1 - mass) * supply.sum()
    plan = solve(arcs, supply, demand, kept)
    if plan is None:  # some pairs are forbidden, and only all the others can tell what is possible
        arcs.add(*np.divmod(np.arange(math.prod(arcs.shape)), arcs.shape[1]))
        plan = solve(arcs, supply, demand, kept)
    return plan, arcs
