"""Transport between the sets of two collections. Each pair goes to the solver that suits it.

Masses are exact, so a tail of weights down to 1e-80 would take pivots at every scale, to no effect.
"""

import math
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from howfar.core import resources
from howfar.core.arrays import Flags, Floats, Indices, Rows
from howfar.core.cache import derived
from howfar.core.compiled import interpreted
from howfar.engine.choose import choose_scorer
from howfar.engine.kernels.expr import Parts
from howfar.engine.sides import DenseSide, Side, members_of, rows_of
from howfar.solver import dense, line, multiscale, simplex
from howfar.solver.ground import Ground, naive_cost, size
from howfar.solver.partial import move
from howfar.solver.plan import Problem, Shipment, UndefinedCostError, fits

_LIGHT = 1e-15  # of a side's mass, for all its light points together
_MOST_ERROR = 2e-11  # of the cost
_DENSE_PAIRS = 40_000
_BATCH_PAIRS = 400_000


def _at_fitting_scale(
    solve: Callable[[Ground, Problem], Shipment], ground: Ground, problem: Problem
) -> Shipment:
    """Solve at scale 1, and again at the scale of the plan's longest arc if 1 was too far off."""
    while True:
        plan = solve(ground, problem)
        distances = ground.distances(problem.x, problem.y, plan.sources, plan.sinks)
        longest = float(distances.max())
        with interpreted():
            if fits(np.float64(longest), ground.scale, ground.order):
                cost = plan.cost if longest < math.inf else longest
                return replace(plan, cost=cost, scale=ground.scale, distances=distances)
        ground = replace(ground, scale=longest)


def _solve_on_line(ground: Ground, problem: Problem) -> Shipment:
    x, y = problem.x["values"][:, 0], problem.y["values"][:, 0]
    by_x, by_y = resources.run(np.argsort, [x, y])
    sides = x[by_x], problem.supply[by_x], y[by_y], problem.demand[by_y]
    steps, u, v = np.empty((len(x) + len(y) - 1, 5)), np.empty(len(x)), np.empty(len(y))
    cost = line.staircase(*sides, ground.scale, float(ground.order), steps)[0]
    sources, sinks = by_x[steps[:, 0].astype(np.int64)], by_y[steps[:, 1].astype(np.int64)]
    u[sources], v[sinks], used = steps[:, 3], steps[:, 4], steps[:, 2] > 0
    return Shipment(sources[used], sinks[used], steps[used, 2], u, v, float(cost))


def _solve_part(mass: float, ground: Ground, problem: Problem) -> Shipment:
    sides = DenseSide.of(problem.x), DenseSide.of(problem.y)
    scorer = partial(choose_scorer, ground.scoring(), *sides)
    if (plan := move(scorer, problem.supply, problem.demand, mass)) is None:
        raise UndefinedCostError
    return plan


def _solve_all(ground: Ground, problem: Problem) -> Shipment:
    """As `multiscale.solve`. Light points travel with the heaviest, if that provably does no
    harm."""
    (sources, lost), (sinks, more_lost) = _heavy(problem.supply), _heavy(problem.demand)
    if not lost + more_lost:
        return multiscale.solve(ground, problem)
    supply, demand = problem.supply[sources], problem.demand[sinks]
    hosts = supply.argmax(), demand.argmax()
    supply[hosts[0]] += lost * problem.supply.sum()
    demand[hosts[1]] += more_lost * problem.demand.sum()
    heavy = Problem(rows_of(problem.x, sources), supply, rows_of(problem.y, sinks), demand)
    plan = multiscale.solve(ground, heavy)
    # This much mass was moved to another point, and no arc costs more than the dearest.
    highest = ground.highest_cost(problem.x, problem.y)
    outward, inward = (
        np.where(ends == host, plan.masses, 0).argmax()
        for ends, host in zip((plan.sources, plan.sinks), hosts, strict=True)
    )
    has_room = min(plan.masses[outward], plan.masses[inward]) > 4 * _LIGHT
    if not (has_room and 2 * (lost + more_lost) * highest <= _MOST_ERROR * plan.cost):
        return multiscale.solve(ground, problem)

    plan = _with_all_duals(ground, plan, problem, sources, sinks)
    rows = np.delete(np.arange(size(problem.x)), sources)
    columns = np.delete(np.arange(size(problem.y)), sinks)
    light_supply = problem.supply[rows] / problem.supply.sum()
    light_demand = problem.demand[columns] / problem.demand.sum()
    masses = np.concatenate([plan.masses, light_supply, light_demand])
    masses[outward] -= lost
    masses[inward] -= more_lost
    tails = np.concatenate([plan.sources, rows, np.full(len(columns), plan.sources[inward])])
    heads = np.concatenate([plan.sinks, np.full(len(rows), plan.sinks[outward]), columns])
    added = slice(len(plan.masses), None)
    costs = ground.costs(problem.x, problem.y, tails, heads)
    extra = (costs[added] * masses[added]).sum() - lost * costs[outward] - more_lost * costs[inward]
    return replace(plan, sources=tails, sinks=heads, masses=masses, cost=plan.cost + float(extra))


def _heavy(weights: Floats) -> tuple[Indices, float]:
    """The points that count, and the share of the mass that the others have."""
    shares = weights / weights.sum()
    light = np.flatnonzero(shares < _LIGHT)
    light = light[np.argsort(shares[light], kind="stable")]
    light = light[shares[light].cumsum() <= _LIGHT]
    if 20 * len(light) < len(weights):  # so few do not slow the solver
        light = light[:0]
    return np.delete(np.arange(len(weights)), light), float(shares[light].sum())


def _with_all_duals(
    ground: Ground, plan: Shipment, whole: Problem, sources: Indices, sinks: Indices
) -> Shipment:
    """A plan between these points, as one between all. Each other gets its highest feasible
    dual."""
    n, m = len(whole.supply), len(whole.demand)
    u, v = np.empty(n), np.empty(m)
    u[sources], v[sinks] = plan.u, plan.v
    rows, columns = np.delete(np.arange(n), sources), np.delete(np.arange(m), sinks)
    v[columns] = ground.least(rows_of(whole.x, sources), rows_of(whole.y, columns), plan.u, axis=0)
    u[rows] = ground.least(rows_of(whole.x, rows), whole.y, v, axis=1)
    return replace(plan, sources=sources[plan.sources], sinks=sinks[plan.sinks], u=u, v=v)


@dataclass(eq=False)
class Sets(Side):
    """Sets of weighted members, end to end. `points` has a row for each member."""

    points: Parts
    weights: Floats
    starts: Indices
    clusters: "Sets | None" = None
    """For clusterings: the members, which are sets too. Their fingerprints stand as the points."""

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def flat(self) -> "Sets":
        """The sets that hold the points: these, or their clusters."""
        return self if self.clusters is None else self.clusters

    @property
    def item_bytes(self) -> float:
        parts = self.flat.weights, *self.flat.points.values()
        return sum(part.nbytes for part in parts) / len(self)

    def take(self, chosen: Rows) -> "Sets":
        members, starts = members_of(self.starts, chosen)
        clusters = None if self.clusters is None else self.clusters.take(members)
        return Sets(rows_of(self.points, members), self.weights[members], starts, clusters)

    def spans(self, chosen: Indices) -> Indices:
        return np.column_stack([self.starts[chosen], self.starts[chosen + 1]])

    def span(self, chosen: int) -> slice:
        return slice(self.starts[chosen], self.starts[chosen + 1])

    @derived
    def sizes(self) -> Indices:
        return np.diff(self.starts)

    @property
    def positive(self) -> "Sets":
        """Without the members of weight 0."""
        return self._without_weightless or self

    @derived
    def _without_weightless(self) -> "Sets | None":
        if self.weights.all():
            return None
        kept = np.flatnonzero(self.weights)
        return Sets(rows_of(self.points, kept), self.weights[kept], kept.searchsorted(self.starts))

    @derived
    def fingerprints(self) -> Indices:
        values = np.ascontiguousarray(self.points["values"])
        spans = map(self.span, range(len(self)))
        prints = [zlib.crc32(self.weights[at].data, zlib.crc32(values[at].data)) for at in spans]
        return self.sizes << 32 | np.array(prints, np.int64)

    @derived
    def sorted_line(self) -> tuple[Floats, Floats]:
        values, weights = np.array(self.points["values"][:, 0]), self.weights.copy()
        for span in map(self.span, range(len(self))):
            if (weights[span] == 1).all():
                values[span].sort()
            else:
                order = values[span].argsort()
                values[span], weights[span] = values[span][order], weights[span][order]
        return values, weights


def solve_listed(
    between: Callable[[Indices, Indices], Floats],
    x: Sets,
    y: Sets,
    rows: Indices,
    columns: Indices,
    limits: Floats,
    flips: Flags,
    order: float,
    relative: bool,
) -> Floats:
    """Solve with all of each problem's ground distances at hand, which `between` gives."""
    found = np.empty(len(rows))
    batches = np.cumsum(x.sizes[rows] * y.sizes[columns]) // _BATCH_PAIRS
    for batch in np.split(np.arange(len(rows)), np.flatnonzero(np.diff(batches)) + 1):
        resources.checkpoint()
        spans = x.spans(rows[batch]), y.spans(columns[batch])
        distances = between(*dense.list_pairs(*spans, flips[batch]))
        settings = flips[batch], float(order), relative, limits[batch].astype(np.float64)
        found[batch] = dense.solve_many(distances, *spans, x.weights, y.weights, *settings)
    if (found < 0).any():
        raise simplex.stuck()
    return found


def flipped(x: Sets, y: Sets, rows: Indices | int, columns: Indices | int) -> Flags:
    """Which pairs to solve from y to x. The larger set leads, and between equals the content
    decides, so that a pair gives the same bits either way round."""
    return x.fingerprints[rows] < y.fingerprints[columns]


def _problem(x: Sets, row: int, y: Sets, column: int) -> Problem:
    left, right = x.take(slice(row, row + 1)), y.take(slice(column, column + 1))
    return Problem(left.points, left.weights, right.points, right.weights)


class Transporter:
    """Solves listed pairs of sets: on a line, with all costs at hand, or coarse to fine."""

    def __init__(self, ground: Ground, x: Sets, y: Sets) -> None:
        self.ground, self.x, self.y = ground, x, y
        has_one_axis = ground.norm is not None and x.points["values"].shape[1] == 1
        self.on_line = has_one_axis and ground.order >= 1

    def distances(self, rows: Indices, columns: Indices, limits: Floats, relative: bool) -> Floats:
        """Wasserstein distances, or with `relative` similarity distances."""
        x, y, order = self.x.positive, self.y.positive, float(self.ground.order)
        if self.on_line:
            sides = [x] if x is y else [x, y]
            resources.run(lambda sets: sets.sorted_line, sides)
            (left, supply), (right, demand) = x.sorted_line, y.sorted_line
            spans = x.spans(rows), y.spans(columns)
            return line.solve_many(left, right, *spans, supply, demand, order, relative)
        small, found = x.sizes[rows] * y.sizes[columns] <= _DENSE_PAIRS, np.empty(len(rows))
        if small.any():
            between = partial(self.ground.distances, x.points, y.points)
            flips = flipped(x, y, rows, columns) & self.ground.symmetric
            chosen = rows[small], columns[small], limits[small], flips[small]
            found[small] = solve_listed(between, x, y, *chosen, order, relative)
        for at in np.flatnonzero(~small):
            found[at] = self._solve_large(self._oriented(rows[at], columns[at])[0], relative)
        return found

    def _oriented(self, row: int, column: int) -> tuple[Problem, bool]:
        """The problem between two sets, the way round that it is solved, and if that is flipped."""
        x, y = self.x.positive, self.y.positive
        if self.ground.symmetric and flipped(x, y, row, column):
            return _problem(y, column, x, row), True
        return _problem(x, row, y, column), False

    def energies(self, rows: Indices, columns: Indices) -> Floats:
        """The energy distances of listed pairs."""
        means = np.array(list(map(self.mean_distances, rows.tolist(), columns.tolist())))
        across, left, right = means.reshape(-1, 3).T
        return np.sqrt((2 * across - (left + right)).clip(0))

    def mean_distances(self, row: int, column: int) -> tuple[float, float, float]:
        """Over all pairs of points: across two sets, within the first, and within the second."""

        def mean(problem: Problem) -> float:
            try:
                return naive_cost(self.ground, problem)
            except UndefinedCostError:
                return math.nan

        def within(sets: Sets, at: int) -> float:
            return sets.cache.once(("within", at), lambda: mean(_problem(sets, at, sets, at)))

        across = mean(self._oriented(row, column)[0])
        return across, within(self.x.positive, row), within(self.y.positive, column)

    def _solve_large(self, problem: Problem, relative: bool) -> float:
        try:
            plan = _at_fitting_scale(_solve_all, self.ground, problem)
            if relative and plan.cost:
                scaled = replace(self.ground, scale=plan.scale)
                return min(1.0, plan.cost / naive_cost(scaled, problem))
        except UndefinedCostError:
            return np.nan
        return float(plan.scale * plan.cost ** (1 / self.ground.order))

    def naive_cost(self, scale: float, mass: float) -> float:
        """Between the first sets, in the units of their plan."""
        problem = _problem(self.x.positive, 0, self.y.positive, 0)
        return mass * naive_cost(replace(self.ground, scale=scale), problem)

    def plan(self, mass: float) -> Shipment:
        """Between the first sets, with duals for all their points."""
        whole = _problem(self.x, 0, self.y, 0)
        if self.on_line and mass == 1:
            return _at_fitting_scale(_solve_on_line, self.ground, whole)
        if mass < 1:
            problem = _problem(self.x.positive, 0, self.y.positive, 0)
            plan = _at_fitting_scale(partial(_solve_part, mass), self.ground, problem)
        else:
            problem, is_flipped = self._oriented(0, 0)
            plan = _at_fitting_scale(_solve_all, self.ground, problem)
            plan = plan.transposed() if is_flipped else plan
        if whole.supply.all() and whole.demand.all():
            return plan
        sources, sinks = np.flatnonzero(whole.supply), np.flatnonzero(whole.demand)
        full = _with_all_duals(replace(self.ground, scale=plan.scale), plan, whole, sources, sinks)
        if mass == 1:
            return full
        return replace(full, u=full.u.clip(max=plan.u.max()), v=full.v.clip(max=plan.v.max()))
