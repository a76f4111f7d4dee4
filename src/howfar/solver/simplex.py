"""The network simplex, on a given list of arcs."""

import numpy as np

from howfar import pool
from howfar.arrays import Floats
from howfar.compiled import compiled, inlined
from howfar.errors import HowfarError
from howfar.solver import masses
from howfar.solver.tree import Arcs, Node, Nodes, Tree, rebase, rebased, refresh_changes

# A plan is accepted when no arc's reduced cost is below -TOLERANCE * (its cost + the plan's cost).
# By duality, the plan's cost is then within twice that of the optimum, relative to it.
TOLERANCE = 2e-12
_DRIFT = 1e-11  # of the potentials' changes: smaller violations wait for the next round
_STEPS_BETWEEN_CHECKS = 60_000_000  # some 0.2 s

OPTIMAL, INFEASIBLE, PAUSED, STUCK = range(4)


def stuck() -> HowfarError:
    return HowfarError(
        "the transport plan cannot be proved optimal to 1e-10, since the distances span too many "
        "scales; compare the far-apart parts separately"
    )


@compiled
def optimize(tree: Tree, arcs: Arcs, budget: int) -> tuple[int, float]:
    """Pivot until no arc is violated, or about `budget` steps are spent. Gives (state, cost).

    Each round measures all arcs against precise potentials, and pivots among the nearly tight
    ones. A round resolves some ten digits, so costs of very different size take more rounds.
    """
    count = len(arcs.cost)
    ends, reals = np.empty((2, count), np.uint32), np.empty((3, count), np.float64)
    near, near_reduced, reduced = Arcs(ends[0], ends[1], reals[0]), reals[1], reals[2]
    paths = np.empty((2, len(tree.parent)), np.uint32)
    while True:
        cost, feasible = rebase(tree)
        noise = refresh_changes(tree)
        if feasible and cost == 0:
            return OPTIMAL, cost
        if budget <= 0:
            return PAUSED, cost
        violations, excess, worst = 0, 0.0, 0.0
        for arc in range(count):
            source, sink = arcs.source[arc], arcs.sink[arc]
            reduced[arc] = rebased(tree.high, tree.low, arcs.cost[arc], source, sink)
            gain = tree.change[source] - tree.change[sink] - reduced[arc]
            violated = gain > TOLERANCE * (cost + arcs.cost[arc])
            violations, excess = violations + violated, excess + gain * violated
            worst = max(worst, gain * violated)
        if not violations and not feasible:
            return INFEASIBLE, cost
        if not violations:
            return OPTIMAL if noise * 1e-15 <= TOLERANCE * cost else STUCK, cost
        kept, reach = 0, 8 * excess / violations + 2 * noise
        for arc in range(count):
            near.source[kept], near.sink[kept] = arcs.source[arc], arcs.sink[arc]
            near.cost[kept], near_reduced[kept] = arcs.cost[arc], reduced[arc]
            kept += reduced[arc] < reach
        spent = _pivot(
            tree, paths, near, near_reduced[:kept], max(worst, noise), TOLERANCE * cost / 2, budget
        )
        if not spent:
            return STUCK, cost
        budget -= spent


@inlined
def _pivot(
    tree: Tree, paths: Nodes, arcs: Arcs, reduced: Floats, scale: float, least: float, budget: int
) -> int:
    """Block search: enter the most violated of the next few arcs. Returns the steps spent."""
    nodes, count, change = len(tree.parent), len(reduced), tree.change
    block = max(16, int(count**0.5) // 5)
    start = idle = pivots = spent = 0
    while idle < count and spent < budget:
        stop, best, entering = min(start + block, count), -max(least, _DRIFT * scale), -1
        for arc in range(start, stop):
            at = Node(arc)
            value = reduced[at] - change[arcs.source[at]] + change[arcs.sink[at]]
            if value < best:
                entering, best = arc, value
        idle, start = idle + stop - start, stop if stop < count else 0
        if entering < 0:
            continue
        source, sink = arcs.source[entering], arcs.sink[entering]
        side, leaving, length = _push_flow(tree, paths, source, sink)
        if side:
            moved = _rehang(tree, paths[1], leaving, source, -arcs.cost[entering], -best)
        else:
            moved = _rehang(tree, paths[0], leaving, sink, arcs.cost[entering], best)
        spent += idle + length + moved
        idle, pivots, scale = 0, pivots + 1, max(scale, -best)
        if pivots % nodes == 0:
            scale = max(scale, refresh_changes(tree))
    return spent


@inlined
def _push_flow(tree: Tree, paths: Nodes, source: int, sink: int) -> tuple[int, int, int]:
    """Send all that can go round the cycle which a new arc closes; the scratch row gets the amount.

    paths[0] and paths[1] receive the nodes from the source, and from the sink, up to their common
    ancestor. Returns the path and the place in it of the arc that ran dry, and the cycle's length.
    """
    parent, flow, scratch = tree.parent, tree.flow, Node(len(tree.parent))
    lead = tree.depth[source] - tree.depth[sink]
    from_source, from_sink = max(lead, 0), max(-lead, 0)
    for place in range(from_source):
        paths[0, place], source = source, parent[source]
    for place in range(from_sink):
        paths[1, place], sink = sink, parent[sink]
    while source != sink:
        paths[0, Node(from_source)], paths[1, Node(from_sink)] = source, sink
        source, sink = parent[source], parent[sink]
        from_source, from_sink = from_source + 1, from_sink + 1
    # Flow falls on the first arc of each path, rises on the second, and so on.
    up, down = paths[0, :from_source], paths[1, :from_sink]
    places = masses.least_of_every_other(flow, up), masses.least_of_every_other(flow, down)
    side = 0 if from_source else 1
    if from_source and from_sink and masses.is_less(flow, down[places[1]], up[places[0]]):
        side = 1
    masses.copy(flow, scratch, paths[side, places[side]])
    masses.alternate(flow, up, scratch)
    masses.alternate(flow, down, scratch)
    return side, places[side], from_source + from_sink


@inlined
def _rehang(tree: Tree, path: Nodes, cut: int, anchor: int, step: float, shift: float) -> int:
    """Cut above path[cut], turn that subtree over so that path[0] is on top, and hang it from
    `anchor`. Its potentials move by `shift`. Returns how many nodes moved."""
    after, before, depth, change = tree.after, tree.before, tree.depth, tree.change
    first, gap_start, moved = path[0], before[path[cut]], 0
    deeper = depth[anchor] + 1 - depth[first]
    # `above` is the new parent. The part already moved ran from it up to `beyond` in the old
    # order, and ends at `tail` in the new one.
    above = beyond = tail = Node(anchor)
    for place in range(cut + 1):
        node = top = Node(path[place])
        level = depth[top]
        if place:
            after[tail], before[top] = top, tail
        stop = above if place else after[top]
        while node != stop:
            change[node] += shift
            depth[node] += deeper
            tail, node, moved = node, after[node], moved + 1
        if place:
            node, after[tail], before[beyond] = beyond, beyond, tail
        while depth[node] > level:
            change[node] += shift
            depth[node] += deeper
            tail, node, moved = node, after[node], moved + 1
        tree.parent[top] = above
        tree.step[top], step = step, -tree.step[top]
        masses.swap(tree.flow, top, len(after))
        above, beyond, deeper = top, node, deeper + 2
    after[gap_start], before[beyond] = beyond, gap_start
    after[tail], before[after[anchor]] = after[anchor], tail
    after[anchor], before[first] = first, anchor
    return moved


def optimize_patiently(tree: Tree, arcs: Arcs) -> tuple[bool, float]:
    """To the end, with pauses for Ctrl-C. Gives whether the plan is feasible, and its cost."""
    state = PAUSED
    while state == PAUSED:
        pool.checkpoint()
        state, cost = optimize(tree, arcs, _STEPS_BETWEEN_CHECKS)
    if state == STUCK:
        raise stuck()
    return state == OPTIMAL, cost
