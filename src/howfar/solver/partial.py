"""Transport in which some mass may stay behind, and matching, on any scorer's costs.

A spare sink takes what the sources keep, and a spare source fills what the sinks go without. The
simplex runs on a few listed arcs, and all the others are priced until none is violated. So the
memory is linear.
"""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order, maximum_flow

from howfar.core import resources
from howfar.core.arrays import Flags, Floats, Indices, sorted_unique
from howfar.engine.pricing import Cheapest, shuffled_keys
from howfar.engine.reducers import Listed, Skip
from howfar.engine.rules import Rules
from howfar.engine.scorers.base import Scorer
from howfar.solver.plan import Shipment
from howfar.solver.simplex import TOLERANCE, optimize_patiently
from howfar.solver.tree import Arcs, duals, flows, raise_penalty, star

_NEAREST, _ADDED, _AT_RANDOM = 10, 6, 2
_MORE_IF_PRICED = 3  # pivots then take most of the time, and more arcs spare a third of them
_FEASIBLE = 1 - 1e-13  # of all mass: weights that balance but for rounding count as balanced


class Candidates:
    """Listed arcs, and the means to price all the others. `scorer` gives the costs under rules."""

    def __init__(
        self,
        scorer: Callable[[Rules], Scorer],
        rules: Rules,
        each: int = 1,
        priced: Callable[[Rules, Floats], Scorer] | None = None,
    ) -> None:
        """`each` is how many arcs of one row a plan may well use.

        `priced`, if there is one, gives the costs plus a price for each column, and skips more.
        """
        self._priced, self._factor = priced, 1 if priced is None else _MORE_IF_PRICED
        self._scorer, self.rules, self._each = scorer, rules, each
        self.shape = len(rules.same[0]), len(rules.same[1])
        self._listing = scorer(rules)
        self._keys = shuffled_keys(self.shape[0], 0), shuffled_keys(self.shape[1], 1)
        self.rows = np.empty(0, np.int64)
        self.columns = np.empty(0, np.int64)
        self.costs = np.empty(0)
        self._known = np.empty(0, np.int64)
        self.undefined = np.full(self.shape[0], -1)
        """For each row, a column with which it has no cost, or -1."""
        self._floors = np.full(self.shape[0], -np.inf)
        """No arc of the row that is not listed costs less."""

    def add(self, rows: Indices, columns: Indices) -> int:
        """List those that the rules allow and that have a finite cost. Returns how many are new."""
        allowed = self.rules.allow(rows, columns)
        keys = sorted_unique(rows[allowed] * self.shape[1] + columns[allowed])
        keys = keys[np.append(self._known, -1)[self._known.searchsorted(keys)] != keys]
        self._known = np.sort(np.append(self._known, keys), kind="stable")
        rows, columns = np.divmod(keys, self.shape[1])
        costs = self._listing.paired(rows, columns).astype(np.float64)
        finite = np.isfinite(costs)
        self.rows = np.append(self.rows, rows[finite])
        self.columns = np.append(self.columns, columns[finite])
        self.costs = np.append(self.costs, costs[finite])
        return int(finite.sum())

    def _cheapest(self, rules: Rules, ceilings: Floats, duals: Floats, count: int) -> Listed:
        if self._priced is None:
            scorer = self._scorer(rules)
        else:
            scorer, duals = self._priced(rules, -duals), np.zeros_like(duals)
        reducer = Cheapest(ceilings, duals, min(count, self.shape[1]), scorer.dtype, self._keys)
        np.maximum(self.undefined, scorer.run(reducer, Skip.NOTHING), out=self.undefined)
        return reducer.found()

    def add_nearest(self, ceiling: float = np.inf) -> None:
        count = _NEAREST * self._factor + 2 * (self._each - 1)
        rows, columns, costs = self._cheapest(
            self.rules, np.full(self.shape[0], ceiling), np.zeros(self.shape[1]), count
        )
        self.add(rows, columns)
        self._floors[rows] = costs  # the last of each row stays
        self._floors[np.bincount(rows, minlength=self.shape[0]) < count] = ceiling

    def add_at_random(self) -> None:
        """Far arcs let the first plan reach everywhere, so that its duals are roughly right."""
        generator, rows, columns = np.random.default_rng(0), [], []
        for block in self.rules.blocks():
            count = max(len(block.rows) * self._each, min(len(block.columns), 4 * len(block.rows)))
            for _ in range(_AT_RANDOM):
                rows.append(np.resize(block.rows, count))
                columns.append(np.resize(generator.permutation(block.columns), count))
        if rows:
            self.add(np.concatenate(rows), np.concatenate(columns))

    def add_between(self, rows: Flags, columns: Flags) -> int:
        """Some arcs from these rows to these columns, if there are any."""
        ceilings, duals = np.full(self.shape[0], np.inf), np.zeros(self.shape[1])
        found = self._cheapest(self.rules.only(rows, columns), ceilings, duals, _ADDED + self._each)
        return self.add(*found[:2])

    def add_violated(self, u: Floats, v: Floats, slack: float) -> int:
        """Some arcs with cost - u - v below -slack, if there are any."""
        u, v = u + v.max(), v - v.max()
        ceilings = u - (slack + 4e-16 * np.abs(u))
        doubtful = ceilings > self._floors
        if not doubtful.any():
            return 0
        count = _ADDED * self._factor + self._each
        return self.add(*self._cheapest(self.rules.only(doubtful), ceilings, v, count)[:2])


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
    supply = np.append(supply, kept[1]) if kept[1] else supply
    demand = np.append(demand, kept[0]) if kept[0] else demand
    spare = _spare_arcs(n, m, kept, None if keeping is None else keeping - shift)

    def listed() -> Arcs:
        both = Arcs.of(arcs.rows, arcs.columns, arcs.costs - shift, len(supply)).followed_by(spare)
        return both.take(np.argsort(both.source, kind="stable"))

    current = listed()
    u = np.zeros(len(supply))
    u[:n] = np.inf
    np.minimum.at(u, arcs.rows, arcs.costs - shift)
    penalty = 2 * float(current.cost.max(initial=0)) or 1.0
    tree = star(supply, demand, np.minimum(u, penalty), np.zeros(len(demand)), penalty)
    with resources.progress("matching", 1) as advance:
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
            if cost == 0 or not arcs.add_violated(u[:n] + shift, v[:m], 4 * TOLERANCE * cost):
                break
            current = listed()
            advance(remaining / 4)
            remaining *= 3 / 4
    real, scale = (rows < n) & (columns < m), supply.sum() / whole
    masses = masses[real] * scale
    cost = float(cost * scale + shift * masses.sum())
    return Shipment(rows[real], columns[real], masses, u[:n] + shift, v[:m], cost)


def _spare_arcs(n: int, m: int, kept: tuple[float, float], keeping: float | None) -> Arcs:
    """To the spare sink, which is number m, and from the spare source, which is number n."""
    sources = np.arange(n if kept[0] else 0)
    sinks = np.arange(m + (keeping is not None) if kept[1] else 0)
    rows = np.append(sources, np.full(len(sinks), n))
    columns = np.append(np.full(len(sources), m), sinks)
    return Arcs.of(rows, columns, np.where(rows < n, keeping or 0.0, 0.0), n + bool(kept[1]))


def move(
    scorer: Callable[[Rules], Scorer], supply: Floats, demand: Floats, mass: float
) -> Shipment | None:
    """The cheapest way to move a share of the mass, or None if a cost is NaN or there is no way.

    All weights are above 0.
    """
    n, m = len(supply), len(demand)
    arcs = Candidates(scorer, Rules.none((n, m)), 1 + m // n)
    arcs.add_nearest()
    arcs.add_at_random()
    # Filling the sinks in order is one way to move it all.
    ends = [np.cumsum(weights) / weights.sum() for weights in (supply, demand)]
    steps = np.concatenate([[0], *ends])
    rows, columns = (own.searchsorted(steps) for own in ends)
    for down, across in ((0, 0), (0, 1), (1, 0), (1, 1)):
        arcs.add(np.minimum(rows + down, n - 1), np.minimum(columns + across, m - 1))
    kept = (1 - mass) * demand.sum(), (1 - mass) * supply.sum()
    plan = solve(arcs, supply, demand, kept)
    if plan is None:  # some pairs are forbidden, and only all the others can tell what is possible
        arcs.add(*np.divmod(np.arange(n * m), m))
        plan = solve(arcs, supply, demand, kept)
    return None if (arcs.undefined >= 0).any() else plan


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
    plan = solve(arcs, asked.astype(float), room.astype(float), kept, ceiling)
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
        resources.checkpoint()
        tails = np.concatenate([arcs.rows, np.full(n, source), np.arange(n, n + m)], dtype=np.int32)
        heads = np.concatenate([arcs.columns + n, np.arange(n), np.full(m, sink)], dtype=np.int32)
        capacities = np.concatenate([asked[arcs.rows] + 1, asked, room], dtype=np.int32)
        graph = csr_array((capacities, (tails, heads)), shape=(sink + 1, sink + 1))
        found = maximum_flow(graph, source, sink)
        if found.flow_value == min(asked.sum(), room.sum()):
            return int(found.flow_value)
        reached, has_room = np.zeros(sink + 1, bool), graph - found.flow > 0
        reached[breadth_first_order(has_room, source, return_predecessors=False)] = True
        if not arcs.add_between(reached[:n], ~reached[n : n + m]):
            return int(found.flow_value)
