"""Matching: as much as the rules and the room allow, at the least total cost."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order, maximum_flow

from howfar.runtime import pool
from howfar.runtime.arrays import Indices
from howfar.solver import partial as partial_transport
from howfar.solver.arcs import Candidates


def assign(
    arcs: Candidates, asked: Indices, room: Indices, ceiling: float | None
) -> tuple[Indices, Indices, Indices]:
    """The rows, the columns, and how much goes along each pair. No row or column has 0.

    With a ceiling, a unit is worth that less its cost.
    """
    arcs.add_nearest(np.inf if ceiling is None else ceiling)
    if not len(arcs.rows):
        return arcs.rows, arcs.columns, arcs.rows
    arcs.add_at_random()
    placed = 0 if ceiling is not None else _most_placed(arcs, asked, room)
    kept = float(asked.sum() - placed), float(room.sum() - placed)
    plan = partial_transport.solve(arcs, asked.astype(float), room.astype(float), kept, ceiling)
    assert plan is not None  # that much was placed along the listed arcs
    return plan.sources, plan.sinks, np.rint(plan.masses * asked.sum()).astype(np.int64)


def _most_placed(arcs: Candidates, asked: Indices, room: Indices) -> int:
    """A maximum flow on the listed arcs, with more of them listed wherever one would raise it."""
    n, m = arcs.shape
    source, sink = n + m, n + m + 1
    if (room > 1).any():  # nearby columns fill up, and filling all in order reaches the far ones
        for block in arcs.rules.blocks():
            ends = np.cumsum(asked[block.rows]), np.cumsum(room[block.columns])
            steps = np.concatenate([[0], *ends])
            steps = steps[steps < min(own[-1] for own in ends)]
            rows, columns = (own.searchsorted(steps, "right") for own in ends)
            arcs.add(block.rows[rows], block.columns[columns])
    while True:
        pool.checkpoint()
        tails = np.concatenate([arcs.rows, np.full(n, source), np.arange(n, n + m)])
        heads = np.concatenate([arcs.columns + n, np.arange(n), np.full(m, sink)])
        capacities = np.concatenate([asked[arcs.rows] + 1, asked, room], dtype=np.int32)
        graph = csr_array(
            (capacities, (tails.astype(np.int32), heads.astype(np.int32))),
            shape=(sink + 1, sink + 1),
        )
        found = maximum_flow(graph, source, sink)
        if found.flow_value == min(asked.sum(), room.sum()):
            return int(found.flow_value)
        reached = np.zeros(sink + 1, bool)
        reached[breadth_first_order(graph - found.flow > 0, source, return_predecessors=False)] = (
            True
        )
        if not arcs.add_between(reached[:n], ~reached[n : n + m]):
            return int(found.flow_value)
