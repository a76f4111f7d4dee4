"""Large problems, in memory linear in the number of points.

Both sets are halved again and again, and solved from coarse to fine. At each level the coarser
duals pick a few promising arcs for each point, and the simplex runs on those alone. At the finest
level all pairs are then priced, and violated arcs added, until none is left: that is the proof.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from howfar.core import resources
from howfar.core.arrays import Floats, Indices
from howfar.core.compiled import compiled
from howfar.engine.kernels.expr import Parts
from howfar.engine.rules import runs_by_group
from howfar.engine.scorers.trees import kd_order
from howfar.engine.sides import rows_of
from howfar.solver.dense import solve_given
from howfar.solver.ground import Ground, size
from howfar.solver.plan import Problem, Shipment
from howfar.solver.simplex import TOLERANCE, improve, optimize_patiently
from howfar.solver.tree import Arcs, Tree, duals, flows, raise_penalty, rethread, star, unlinked

_COARSEST_PAIRS = 60_000
_FEWEST_SOURCES, _SMALLEST_REGION = 3000, 2500
_REGIONS_JOINED = 4  # how many make one of the next round
_ADDED = 10  # arcs for each point, in a pass of pricing
_KEPT = 0.25  # of the arcs, once the finest level has been solved on them
_MANY_PAIRS = 400_000_000
_LANDMARKS = 12
_MOST_SQUEEZED, _FEW_AXES = 0.02, 3


def _arc_counts(ground: Ground, level: Problem) -> tuple[int, int, int]:
    """How many arcs each point gets: at a coarse level, at the finest, and once that is solved."""
    if level.x["values"].shape[1] > _FEW_AXES:  # few sinks tie, and 16 arcs take a tenth longer
        return 6, 8, 0 if ground.is_curved else 16
    if size(level.x) * size(level.y) < _MANY_PAIRS:
        return (6, 8, 0) if ground.is_curved else (16, 16, 16)
    # Under a curved cost the coarse duals are a good guess. Along a ray, many sinks nearly tie.
    return (7, 10, 0) if ground.is_curved else (18, 24, 24)


def solve(ground: Ground, problem: Problem) -> Shipment:
    """The optimal plan. It is found sooner if the larger set is the sources."""
    x, y, squeeze = along_the_flow(ground, problem.x, problem.y)
    by_x, by_y = resources.run(partial(spatial_order, ground, squeeze=squeeze), [x, y])
    x, y = rows_of(x, by_x), rows_of(y, by_y)
    levels = _levels(ground, Problem(x, problem.supply[by_x], y, problem.demand[by_y]))
    origin, coarse = ground.origin_for_float32(x, y), None
    work = 2 * size(x) + sum(size(level.x) for level in levels)
    with resources.progress("transport", work) as advance:
        for level in levels[:0:-1]:
            coarse = level, _solve_level(ground.rough(), level, coarse, origin, None)
            advance(size(level.x))
        plan = _solve_level(ground, levels[0], coarse, origin, advance)
    u, v = np.empty_like(plan.u), np.empty_like(plan.v)
    u[by_x], v[by_y] = plan.u, plan.v
    return replace(plan, sources=by_x[plan.sources], sinks=by_y[plan.sinks], u=u, v=v)


def _levels(ground: Ground, finest: Problem) -> list[Problem]:
    def whole(weights: Floats) -> Floats:  # short integers are exact enough for a guess, and faster
        return np.ceil(weights / weights.mean() * 1024)

    levels = [finest]
    x, supply, y, demand = finest.x, whole(finest.supply), finest.y, whole(finest.demand)
    while size(x) * size(y) > _COARSEST_PAIRS:
        n, m = size(x), size(y)
        if 4 * n > m:
            x, supply = halve(ground, x, supply)
        if 4 * m > n:
            y, demand = halve(ground, y, demand)
        levels.append(Problem(x, supply, y, demand))
    return levels


def _solve_level(
    ground: Ground,
    level: Problem,
    coarse: tuple[Problem, Shipment] | None,
    origin: Floats | None,
    proving: Callable[[float], None] | None,
) -> Shipment:
    """`proving` reports progress at the finest level. A coarser one need only be feasible."""
    x, y = level.x, level.y
    if coarse is None:
        return solve_given(ground.all_costs(x, y), level.supply, level.demand)
    if_coarse, if_finest, once_solved = _arc_counts(ground, level)
    arcs, u, v = _seed(ground, level, *coarse, origin, if_finest if proving else if_coarse)
    typical = arcs.cost[:: 1 + len(arcs.cost) // 500]
    penalty = 64 * float(np.median(typical[typical > 0]) if typical.any() else arcs.cost.max() or 1)
    tree, remaining = star(level.supply, level.demand, u, v, penalty), 3.0 * size(x)
    if size(x) >= _FEWEST_SOURCES and (ground.is_curved or x["values"].shape[1] <= 2):
        _solve_by_regions(tree, arcs, level, *coarse)
    if proving and once_solved:
        # Arcs that are nearly violated now will be soon, so listing them saves passes of pricing.
        u, v = duals(tree, optimize_patiently(tree, arcs)[1])
        arcs = _tightest(arcs, u, v)
        arcs = _extended(arcs, ground, level, ground.cheapest(x, y, v, once_solved, origin)[0])
    while True:
        feasible, cost = optimize_patiently(tree, arcs)
        if feasible and (cost == 0 or not proving):
            break
        low, slack = (tree.low + tree.change)[:-1], 2 * TOLERANCE * cost
        sinks = ground.violated(x, y, tree.high[:-1], low, slack, _ADDED)
        if feasible and sinks.max() < 0:
            break
        if not feasible:
            raise_penalty(tree, penalty := min(1e290, max(64 * penalty, 2 * arcs.cost.max())))
        arcs = _extended(arcs, ground, level, sinks)
        if proving:
            proving(remaining := remaining / 2)
    return Shipment(*flows(tree), *duals(tree, cost), cost)


def _solve_by_regions(
    tree: Tree, arcs: Arcs, level: Problem, coarse: Problem, plan: Shipment
) -> None:
    """Sources go by their k-d cells, and a sink goes with the source that served it before."""
    n, m = size(level.x), size(level.y)
    by_mass, partners = np.argsort(plan.masses), np.zeros(size(coarse.y), np.int64)
    partners[plan.sinks[by_mass]] = plan.sources[by_mass] * (1 if n == size(coarse.x) else 2)
    homes = np.append(np.arange(n), partners if m == len(partners) else partners.repeat(2)[:m])
    smallest, rounds = -(-n // 2), 1  # the last round has two regions
    while smallest >= _REGIONS_JOINED * _SMALLEST_REGION:
        smallest, rounds = -(-smallest // _REGIONS_JOINED), rounds + 1
    for turn in range(rounds):
        optimize_regions(tree, arcs, homes // (smallest * _REGIONS_JOINED**turn))


def _seed(
    ground: Ground,
    level: Problem,
    coarse: Problem,
    plan: Shipment,
    origin: Floats | None,
    count: int,
) -> tuple[Arcs, Floats, Floats]:
    """Promising arcs, and guessed duals. The children of the coarse plan make the arcs feasible."""
    n, m = size(level.x), size(level.y)
    v = ground.cheapest(level.y, coarse.x, plan.u, 0, origin)[1]
    sinks, u = ground.cheapest(level.x, level.y, v, count, origin)
    sources, v = ground.cheapest(level.y, level.x, u, min(count, max(2, count * n // m)), origin)

    def children(parents: Indices, count: int, coarse_count: int) -> Indices:
        both = np.minimum(2 * parents[:, None] + np.arange(2), count - 1)
        return parents[:, None] if count == coarse_count else both

    inherited = (
        children(plan.sources, n, size(coarse.x))[:, :, None],
        children(plan.sinks, m, size(coarse.y))[:, None, :],
    )
    chosen = (np.arange(n)[:, None], sinks), (sources, np.arange(m)[:, None])
    return _arcs(ground, level, inherited, *chosen), u, v


def _tightest(arcs: Arcs, u: Floats, v: Floats) -> Arcs:
    """Each round measures all listed arcs. Pricing brings back any that is dropped too soon."""
    both = np.append(u, v)
    reduced = arcs.cost - both[arcs.source] - both[arcs.sink]
    most = np.quantile(reduced[:: 1 + len(reduced) // 2000], _KEPT)
    return arcs.take(np.flatnonzero(reduced <= most))


def _extended(arcs: Arcs, ground: Ground, level: Problem, sinks: Indices) -> Arcs:
    return _arcs(ground, level, (np.arange(len(sinks))[:, None], sinks)).followed_by(arcs)


def _arcs(ground: Ground, level: Problem, *ends: tuple[Any, Any]) -> Arcs:
    """Between sources and sinks that broadcast together: by source, with no repeats and no -1."""
    pairs = [np.broadcast_arrays(*pair) for pair in ends]
    listed = (np.concatenate(own, axis=None, dtype=np.int32) for own in zip(*pairs, strict=True))
    sources, sinks = _distinct(*listed, size(level.x), size(level.y))
    return Arcs.of(sources, sinks, ground.costs(level.x, level.y, sources, sinks), size(level.x))


@compiled
def _distinct(sources: Any, sinks: Any, n: int, m: int) -> tuple[Any, Any]:
    """The pairs, sorted by source, without repeats and without those that hold a -1."""
    starts, pairs = np.zeros(n + 2, np.int64), np.empty((2, len(sinks)), np.int32)
    for at in range(len(sinks)):
        starts[sources[at] + 2] += sources[at] >= 0 and sinks[at] >= 0
    for source in range(n):
        starts[source + 2] += starts[source + 1]
    for at in range(len(sinks)):
        if sources[at] >= 0 and sinks[at] >= 0:
            pairs[1, starts[sources[at] + 1]] = sinks[at]
            starts[sources[at] + 1] += 1
    last_source, count = np.zeros(m, np.int64), 0
    for source in range(n):
        for at in range(starts[source], starts[source + 1]):
            pairs[0, count], pairs[1, count] = source, (sink := pairs[1, at])
            count += last_source[sink] != source + 1
            last_source[sink] = source + 1
    return pairs[0, :count], pairs[1, :count]


def along_the_flow(ground: Ground, x: Parts, y: Parts) -> tuple[Parts, Parts, float]:
    """Under a plain length, arcs run along the gap between the sets, and a step that way changes no
    choice.

    Both sets then get the part `turned`, whose first axis is that direction. Also gives the factor
    by which to shrink that axis, so that points on one ray become neighbors.
    """
    if (ground.norm, ground.order) != (2, 1):
        return x, y, 1
    own, theirs = (side["values"][:: 1 + size(side) // 20_000] for side in (x, y))
    with np.errstate(all="ignore"):
        origin = np.median(own, axis=0)
        gap, spread = np.median(theirs, axis=0) - origin, np.median(np.abs(own - origin))
        length = np.linalg.norm(gap)
    # In many dimensions, only sets that lie well apart have arcs of one direction.
    least = 0.3 if len(gap) <= _FEW_AXES else 2 * len(gap) ** 0.5
    if not 1e-100 < least * spread < length < 1e100:
        return x, y, 1
    normal = gap / length
    normal[0] += math.copysign(1, normal[0])

    def reflected(points: Parts) -> Parts:
        with np.errstate(all="ignore"):
            moved = points["values"] - origin
            along = (moved * normal).sum(axis=1)
            return points | {"turned": moved - np.outer(along, 2 * normal / (normal @ normal))}

    return reflected(x), reflected(y), max(_MOST_SQUEEZED, float(0.25 * spread / length))


def spatial_order(ground: Ground, points: Parts, squeeze: float) -> Indices:
    """Under a general measure, the coordinates are distances to a few far-apart landmarks."""
    if "turned" in points:
        factors = np.append(squeeze, np.ones(points["turned"].shape[1] - 1))
        return kd_order(points["turned"] * factors)
    if ground.convexity is not None:
        return kd_order(points["values"])
    everyone, axes, landmark = np.arange(size(points)), [], 0
    for _ in range(_LANDMARKS):
        ends = everyone, np.full_like(everyone, landmark)
        axes.append(np.nan_to_num(ground.rough().distances(points, points, *ends)))
        landmark = int(np.minimum.reduce(axes).argmax())
    return kd_order(np.column_stack(axes))


def halve(ground: Ground, points: Parts, weights: Floats) -> tuple[Parts, Floats]:
    """Merge neighbors two by two: into their centre of mass, or else into the heavier."""
    first = np.arange(0, len(weights), 2)
    second, merged = np.minimum(first + 1, len(weights) - 1), np.add.reduceat(weights, first)
    if ground.convexity is None or ground.convexity.radius is not None:
        return rows_of(points, np.where(weights[second] > weights[first], second, first)), merged
    pull = (weights[second] / merged)[:, None]
    low, high = rows_of(points, first), rows_of(points, second)
    return {name: low[name] + (high[name] - low[name]) * pull for name in points}, merged


def optimize_regions(tree: Tree, arcs: Arcs, regions: Indices) -> None:
    """Improve a basis region by region, on all threads. Arcs between regions wait for later.

    A region's tree is small, so its pivots are cheap, and its nodes stay in the cache.
    `regions` has a number for each node but the root. No arc of the tree may cross a border.
    """
    root, count = len(regions), int(regions.max()) + 1
    order, starts = runs_by_group(regions, count)
    local = np.empty(root + 1, np.uint32)
    local[order] = np.arange(root) - starts[regions[order]]

    # NumPy sorts these by counting.
    short: Any = regions.astype(np.int16 if count < 2**15 else np.int32)
    of_arc = short[arcs.source]
    of_arc[of_arc != short[arcs.sink]] = -1
    by_region, arc_starts = runs_by_group(of_arc, count)

    def optimize(region: int) -> None:
        nodes = order[starts[region] : starts[region + 1]]
        sources = int(nodes.searchsorted(tree.sources))
        if not 0 < sources < len(nodes):
            return
        inside = by_region[arc_starts[region] : arc_starts[region + 1]]
        whole, local_root = np.append(nodes, root), np.uint32(len(nodes))
        own = unlinked(sources, tree.spare_bits, tree.flow[np.append(whole, root + 1)])
        own.parent[:] = np.where(tree.parent[whole] == root, local_root, local[tree.parent[whole]])
        own.step[:] = tree.step[whole]
        rethread(own)
        improve(own, Arcs(local[arcs.source[inside]], local[arcs.sink[inside]], arcs.cost[inside]))
        tree.parent[nodes] = whole[own.parent[:-1]]
        tree.flow[nodes] = own.flow[:-2]
        tree.step[nodes] = own.step[:-1]

    resources.run(optimize, range(count))
    rethread(tree)
