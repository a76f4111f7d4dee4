"""The network simplex, on a given list of arcs."""

from typing import NamedTuple

import numpy as np

from howfar.core import resources
from howfar.core.arrays import Floats
from howfar.core.compiled import compiled_if_large, compiled_in_place, inlined
from howfar.core.messages import HowfarError
from howfar.solver import masses
from howfar.solver.tour import Tour, rehang_on_tour, tour_of
from howfar.solver.tree import Arcs, Node, Nodes, Tree, rebase, rebased, refresh_changes, rethread

# A plan is accepted when no arc's reduced cost is below -TOLERANCE * (its cost + the plan's cost).
# By duality, the plan's cost is then within twice that of the optimum, relative to it.
TOLERANCE = 2e-12
_DRIFT = 1e-11  # of the potentials' changes: smaller violations wait for the next round

_LONGEST_SCAN = 96
_UNLIMITED = 2**62
_STEPS_BETWEEN_CHECKS = 30_000_000  # some 0.1 s
_TOUR_NODES = 4000
_TOUR_SHIFTS = 300  # a pivot on the tour takes as long as shifting this many potentials
OPTIMAL, INFEASIBLE, VIOLATED, STUCK = range(4)


def stuck() -> HowfarError:
    return HowfarError(
        "the transport plan cannot be proved optimal to 1e-10, since the distances span too many "
        "scales; compare the far-apart parts separately"
    )


class Near(NamedTuple):
    """The arcs that are violated or nearly so, among which a round pivots."""

    source: Nodes
    sink: Nodes
    reduced: Floats
    """Under the potentials high + low."""
    cost: Floats


class Round(NamedTuple):
    """Where a round stands. It can be paused after any pivot."""

    start: int
    """The next arc to look at."""
    idle: int
    """How many arcs have been looked at since the last pivot."""
    scale: float
    """Of the changes to the potentials, which decides how far they have drifted."""
    least: float
    """Of the violations that are worth a pivot."""
    pivots: int
    moved: int
    """How many potentials have been shifted."""


@compiled_in_place
def _survey(tree: Tree, arcs: Arcs) -> tuple[int, float, float, float]:
    """Measure all arcs against precise potentials.

    Gives the state, the plan's cost, the scale of the violations, and the reduced cost below which
    an arc is near.
    """
    cost, feasible = rebase(tree)
    noise = refresh_changes(tree)
    if feasible and cost == 0:
        return OPTIMAL, cost, 0.0, 0.0
    violations, excess, worst = 0, 0.0, 0.0
    for arc in range(len(arcs.cost)):
        source, sink = arcs.source[arc], arcs.sink[arc]
        reduced = rebased(tree.high, tree.low, arcs.cost[arc], source, sink)
        gain = tree.change[source] - tree.change[sink] - reduced
        violated = gain > TOLERANCE * (cost + arcs.cost[arc])
        violations, excess = violations + violated, excess + gain * violated
        worst = max(worst, gain * violated)
    if not violations:
        is_proved = noise * 1e-15 <= TOLERANCE * cost
        return INFEASIBLE if not feasible else OPTIMAL if is_proved else STUCK, cost, 0.0, 0.0
    return VIOLATED, cost, max(worst, noise), 8 * excess / violations + 2 * noise


@compiled_in_place
def _list_near(tree: Tree, arcs: Arcs, reach: float, near: Near) -> int:
    """`near` has room for all arcs. Returns how many it got."""
    kept = 0
    for arc in range(len(arcs.cost)):
        source, sink, cost = arcs.source[arc], arcs.sink[arc], arcs.cost[arc]
        near.source[Node(kept)], near.sink[Node(kept)], near.cost[Node(kept)] = source, sink, cost
        near.reduced[Node(kept)] = reduced = rebased(tree.high, tree.low, cost, source, sink)
        kept += int(reduced < reach)
    return kept


@compiled_if_large
def optimize(tree: Tree, arcs: Arcs) -> tuple[int, float]:
    """Pivot until no arc is violated, without a pause. Gives the state and the cost.

    Each round measures all arcs against precise potentials, and pivots among the nearly tight
    ones. A round resolves some ten digits, so costs of very different size take more rounds.
    """
    ends = np.empty((2, len(arcs.cost)), np.uint32)
    reals = np.empty((2, len(arcs.cost)), np.float64)
    near = Near(ends[0], ends[1], reals[0], reals[1])
    paths = np.empty((2, len(tree.parent)), np.uint32)
    while True:
        state, cost, scale, reach = _survey(tree, arcs)
        if state != VIOLATED:
            return state, cost
        count = _list_near(tree, arcs, reach, near)
        fresh = Round(0, 0, scale, TOLERANCE * cost / 2, 0, 0)
        if not Round(*pivot(tree, None, paths, near, count, fresh, np.int64(_UNLIMITED))).pivots:
            return STUCK, cost


def optimize_patiently(tree: Tree, arcs: Arcs) -> tuple[bool, float]:
    """As `optimize`. Gives whether the plan is feasible, and its cost."""
    state, cost = improve(tree, arcs)
    if state == STUCK:
        raise stuck()
    return state == OPTIMAL, cost


def improve(tree: Tree, arcs: Arcs) -> tuple[int, float]:
    """Pivot as long as that helps. Gives the state that it ends in, and the cost."""
    nodes, shifts = len(tree.parent), 0.0
    near = Near(*np.empty((2, len(arcs.cost)), np.uint32), *np.empty((2, len(arcs.cost))))
    paths, may_tour = np.empty((2, nodes), np.uint32), nodes >= _TOUR_NODES
    steps = min(_STEPS_BETWEEN_CHECKS, 100 * nodes) if may_tour else _STEPS_BETWEEN_CHECKS
    while True:
        state, cost, scale, reach = _survey(tree, arcs)
        if state != VIOLATED:
            return state, cost
        count = _list_near(tree, arcs, reach, near)
        now = Round(0, 0, scale, TOLERANCE * cost / 2, 0, 0)
        while now.idle < count and not (may_tour and shifts > _TOUR_SHIFTS):
            resources.checkpoint()
            last, now = now, Round(*pivot(tree, None, paths, near, count, now, steps))
            shifts = (now.moved - last.moved) / max(1, now.pivots - last.pivots)
        if now.idle < count:
            now = _on_tour(tree, paths, near, count, now)
        if not now.pivots:
            return STUCK, cost


def _on_tour(tree: Tree, paths: Nodes, near: Near, count: int, now: Round) -> Round:
    """It ends early after many pivots, so that the drift of the potentials stays small."""
    tour, most = tour_of(tree), now.pivots + len(tree.parent)
    while now.idle < count and now.pivots < most:
        resources.checkpoint()
        now = Round(*pivot(tree, tour, paths, near, count, now, _STEPS_BETWEEN_CHECKS))
    rethread(tree)
    tree.change[-1] = 0  # the root's, from which the others are worked out again
    return now


@compiled_in_place
def pivot(
    tree: Tree, tour: Tour | None, paths: Nodes, near: Near, count: int, before: Round, budget: int
) -> tuple[int, int, float, float, int, int]:
    """Enter the most violated of the next few arcs, until none is or `budget` steps are spent.

    Gives the fields of the next `Round`. Numba compiles it apart with and without a tour.
    """
    start, idle, scale, least, pivots, moved = before
    change, block = tree.change, _LONGEST_SCAN
    if tour is None:
        block = min(max(16, int(count**0.5) // 5), block)
    while idle < count and budget > 0:
        stop, best, entering = min(start + block, count), -max(least, _DRIFT * scale), -1
        for arc in range(start, stop):
            source, sink = near.source[Node(arc)], near.sink[Node(arc)]
            value = near.reduced[Node(arc)] - change[source] + change[sink]
            if tour is not None:
                value -= tour.offset[tour.block_of[source]] - tour.offset[tour.block_of[sink]]
            if value < best:
                entering, best = arc, value
        idle, start = idle + stop - start, stop if stop < count else 0
        if entering < 0:
            continue
        source, sink, cost = near.source[entering], near.sink[entering], near.cost[entering]
        lengths = _climb(tree, tour, paths, source, sink)
        side, cut = _push_flow(tree, paths, lengths[0], lengths[1])
        anchor, sign = (source, -1.0) if side else (sink, 1.0)
        if tour is None:
            shifted = _rehang(tree, paths[side], cut, anchor, sign * cost, sign * best)
            budget -= idle + lengths[0] + lengths[1] + shifted
        else:
            shifted = rehang_on_tour(tree, tour, paths[side], cut, anchor, sign * cost, sign * best)
            for node in paths[side, cut + 1 : lengths[side]]:
                tour.size[node] -= shifted
            for node in paths[1 - side, : lengths[1 - side]]:
                tour.size[node] += shifted
            budget -= idle + 4 * (lengths[0] + lengths[1] + tour.tokens.shape[1])
        idle, pivots, moved, scale = 0, pivots + 1, moved + shifted, max(scale, -best)
        if tour is None and pivots % len(change) == 0:
            scale = max(scale, refresh_changes(tree))
    return start, idle, scale, least, pivots, moved


@inlined
def _climb(tree: Tree, tour: Tour | None, paths: Nodes, source: int, sink: int) -> tuple[int, int]:
    """List the nodes from the source, and from the sink, up to their common ancestor.

    The one that lies deeper, or has the smaller subtree, is never that ancestor.
    """
    from_source = from_sink = 0
    while source != sink:
        paths[0, Node(from_source)], paths[1, Node(from_sink)] = source, sink
        if tour is None:
            is_source = tree.depth[source] > tree.depth[sink]
        else:
            is_source = tour.size[source] < tour.size[sink]
        source = tree.parent[source] if is_source else source
        sink = sink if is_source else tree.parent[sink]
        from_source, from_sink = from_source + is_source, from_sink + (not is_source)
    return from_source, from_sink


@inlined
def _push_flow(tree: Tree, paths: Nodes, from_source: int, from_sink: int) -> tuple[int, int]:
    """Send all that can go round the cycle which a new arc closes; the scratch row gets the amount.

    Returns the path, and the place in it, of the arc that ran dry.
    """
    flow, scratch = tree.flow, Node(len(tree.parent))
    # Flow falls on the first arc of each path, rises on the second, and so on.
    up, down = paths[0, :from_source], paths[1, :from_sink]
    places = masses.least_of_every_other(flow, up), masses.least_of_every_other(flow, down)
    side = 0 if from_source else 1
    if from_source and from_sink and masses.is_less(flow, down[places[1]], up[places[0]]):
        side = 1
    masses.copy(flow, scratch, paths[side, places[side]])
    masses.alternate(flow, up, scratch)
    masses.alternate(flow, down, scratch)
    return side, places[side]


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
