"""Improves a basis region by region, on all threads. Arcs between regions wait for later.

A region's tree is small, so its pivots are cheap, and its nodes stay in the cache.
"""

from typing import Any

import numpy as np

from howfar.engine.rules import runs_by_group
from howfar.runtime import pool
from howfar.runtime.arrays import Indices
from howfar.solver.rounds import improve
from howfar.solver.tree import Arcs, Nodes, Tree, rethread


def optimize_regions(tree: Tree, arcs: Arcs, regions: Indices) -> None:
    """`regions` has a number for each node but the root. No arc of the tree may cross a border."""
    root, count = len(regions), int(regions.max()) + 1
    order, starts = runs_by_group(regions, count)
    local = np.empty(root + 1, np.uint32)
    local[order] = np.arange(root) - starts[regions[order]]

    short: Any = regions.astype(
        np.int16 if count < 2**15 else np.int32
    )  # NumPy sorts these by counting
    of_arc = short[arcs.source]
    of_arc[of_arc != short[arcs.sink]] = -1
    by_region, arc_starts = runs_by_group(of_arc, count)

    def optimize(region: int) -> None:
        nodes = order[starts[region] : starts[region + 1]]
        sources = int(nodes.searchsorted(tree.sources))
        if not 0 < sources < len(nodes):
            return
        inside = by_region[arc_starts[region] : arc_starts[region + 1]]
        own, whole = _part_of(tree, nodes, sources, local), np.append(nodes, root)
        improve(own, Arcs(local[arcs.source[inside]], local[arcs.sink[inside]], arcs.cost[inside]))
        tree.parent[nodes], tree.flow[nodes], tree.step[nodes] = (
            whole[own.parent[:-1]],
            own.flow[:-2],
            own.step[:-1],
        )

    pool.run(optimize, range(count))
    rethread(tree)


def _part_of(tree: Tree, nodes: Indices, sources: int, local: Nodes) -> Tree:
    """`local` has each node's number within its region."""
    root, size = len(tree.parent) - 1, len(nodes) + 1
    whole = np.append(nodes, root)
    part = Tree(
        sources=sources,
        spare_bits=tree.spare_bits,
        parent=np.where(
            tree.parent[whole] == root, np.uint32(len(nodes)), local[tree.parent[whole]]
        ),
        depth=np.zeros(size, np.int32),
        after=np.empty(size, np.uint32),
        before=np.empty(size, np.uint32),
        flow=tree.flow[np.append(whole, root + 1)],
        step=tree.step[whole],
        high=np.zeros(size),
        low=np.zeros(size),
        change=np.zeros(size),
    )
    rethread(part)
    return part
