"""One-to-one matching: the most pairs that the rules allow, at the least total cost."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order, maximum_flow

from howfar.runtime import pool
from howfar.runtime.arrays import Indices
from howfar.solver import partial as partial_transport
from howfar.solver.arcs import Candidates


def assign(arcs: Candidates, each: int, ceiling: float | None) -> tuple[Indices, Indices]:
    """Each row gets up to `each` columns. With a ceiling, a pair is worth that less its cost."""
    n, m = arcs.shape
    arcs.add_nearest(np.inf if ceiling is None else ceiling)
    if not len(arcs.rows):
        return arcs.rows, arcs.columns
    arcs.add_at_random()
    count = 0 if ceiling is not None else _most_pairs(arcs, each)
    plan = partial_transport.solve(
        arcs, np.full(n, float(each)), np.ones(m), (n * each - count, m - count), ceiling
    )
    assert plan is not None  # the count was found among the listed arcs
    return plan.sources, plan.sinks


def _most_pairs(arcs: Candidates, each: int) -> int:
    """A maximum flow on the listed arcs, with more of them listed wherever one would raise it."""
    n, m = arcs.shape
    source, sink = n + m, n + m + 1
    while True:
        pool.checkpoint()
        tails = np.concatenate([arcs.rows, np.full(n, source), np.arange(n, n + m)])
        heads = np.concatenate([arcs.columns + n, np.arange(n), np.full(m, sink)])
        capacities = np.repeat(np.array([each + 1, each, 1], np.int32), [len(arcs.rows), n, m])
        graph = csr_array(
            (capacities, (tails.astype(np.int32), heads.astype(np.int32))),
            shape=(sink + 1, sink + 1),
        )
        found = maximum_flow(graph, source, sink)
        if found.flow_value == min(n * each, m):
            return int(found.flow_value)
        reached = np.zeros(sink + 1, bool)
        reached[breadth_first_order(graph - found.flow > 0, source, return_predecessors=False)] = (
            True
        )
        if not arcs.add_between(reached[:n], ~reached[n : n + m]):
            return int(found.flow_value)
