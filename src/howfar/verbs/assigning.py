"""Hands a matching to the solver, with `capacity=` and `demand=` as whole numbers."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from howfar.catalogue.comparison import Comparison, Goal
from howfar.core.arrays import Floats, Indices
from howfar.core.messages import HowfarError, Option, counted, listing
from howfar.data.base import Items
from howfar.data.columns import Kind
from howfar.engine.choose import choose_scorer, priced
from howfar.engine.reducers import as_score
from howfar.engine.rules import Rules
from howfar.engine.scorers.base import Scorer
from howfar.engine.sides import Side, SparseSide
from howfar.prepare.plan import Plan
from howfar.verbs.steps import warn_undefined

_MOST_UNITS, _MOST_DECIMALS = 2**31 - 2, 6
# Pricing looks far past the nearest, where a tree pays only for very many pairs.
_PLAIN_PAIRS = 5_000_000_000


class Amounts(NamedTuple):
    """What each item of x asks for, and the room of each item of y, in units of 1 / `scale`."""

    demand: Indices
    room: Indices
    scale: int
    capacities: Floats
    """The capacities as they were given."""


def amounts_for(plan: Plan, k: int) -> Amounts:
    """The demands and capacities in whole units. For each item they default to k and to 1."""
    demand, room = amounts_of(plan, plan.x, "demand", k), amounts_of(plan, plan.y, "capacity", 1)
    both = np.append(demand, room.clip(max=demand.sum()))
    for scale in (10**decimals for decimals in range(_MOST_DECIMALS + 1)):
        if demand.sum() * scale > _MOST_UNITS:
            break
        if np.allclose(both * scale, (both * scale).round(), rtol=1e-12, atol=1e-9):
            units = np.rint(both * scale).astype(np.int64)
            return Amounts(units[: len(demand)], units[len(demand) :], scale, room)
    raise HowfarError(
        f"{Option('demand')} and {Option('capacity')} have too many digits: the demand may come to "
        f"{_MOST_UNITS:,} of the smallest step; round them"
    )


def amounts_of(plan: Plan, items: Items, name: str, default: int) -> Floats:
    """The option `demand` or `capacity` for each item, checked."""
    if name not in plan.columns:
        return np.full(len(items), float(default))
    option, column = Option(name), plan.columns[name]
    if len(column) != len(items) or (column.kind is not Kind.NUMBER and len(items)):
        raise HowfarError(
            f"{option} takes a number for each of the {counted(len(items), 'item')} of "
            f"{items.title}"
        )
    values = column.numbers()
    if len(negative := np.flatnonzero(values < 0)):
        where = f"row {items.row_name(negative[0])} of {items.title}"
        raise HowfarError(
            f"{option} is {values[negative[0]]:g} in {where}; if it means unknown, give it to "
            f"{Option('na')}"
        )
    if len(unknown := np.flatnonzero(column.missing)):
        names = listing([items.row_name(row) for row in unknown[:5].tolist()])
        plan.notes.omit(
            f"{option} is unknown, and taken for 0, in {counted(len(unknown), 'row')}, such as "
            f"{names}"
        )
    return np.where(column.missing, 0, values)


@dataclass(frozen=True)
class _Nodes:
    """The items that take part, with equal ones as one node, since their pairs would all tie."""

    members: Indices
    """The items, node by node."""
    units: Indices
    """The units of each member."""
    starts: Indices
    """Where each node's members begin."""

    @classmethod
    def of(cls, side: Side, units: Indices, groups: list[Indices]) -> "_Nodes":
        """The nodes of a side. Items in different `groups` have other rules, so never merge."""
        members = np.flatnonzero(units)
        if not isinstance(side, SparseSide):  # whose ties the kernels get through quickly
            return cls(members, units[members], np.arange(len(members)))
        firsts: dict[tuple[object, ...], int] = {}
        traits = np.column_stack([*groups, *side.items.values()])

        def first_like(item: int) -> int:
            entries = slice(*side.starts[item : item + 2])
            parts = side.columns[entries], side.values[entries], traits[item]
            return firsts.setdefault(tuple(part.tobytes() for part in parts), item)

        nodes = np.array(list(map(first_like, members.tolist())), np.int64)
        members = members[order := np.argsort(nodes, kind="stable")]
        return cls(members, units[members], np.flatnonzero(np.diff(nodes[order], prepend=-1)))

    @property
    def items(self) -> Indices:
        """The first member of each node."""
        return self.members[self.starts]

    @property
    def totals(self) -> Indices:
        return np.add.reduceat(self.units, self.starts)

    def shared_out(self, nodes: Indices, units: Indices) -> tuple[Indices, Indices, Indices]:
        """Cuts flows to these nodes into pieces for their members, of which the first fill first.

        Gives each piece's flow, its member and its units.
        """
        order, member_ends = np.argsort(nodes, kind="stable"), np.cumsum(self.units)
        nodes, units = nodes[order], units[order]
        # The units of all members lie along one line, and each flow takes a stretch of its node's.
        before = np.cumsum(units) - units
        begins = before - before[nodes.searchsorted(nodes)]
        begins += (member_ends - self.units)[self.starts[nodes]]
        cuts = np.unique(np.concatenate([begins, begins + units, member_ends]))
        flows = begins.searchsorted(cuts[:-1], "right") - 1
        is_used = (flows >= 0) & (cuts[:-1] < np.append(begins + units, 0)[flows])
        members = self.members[member_ends.searchsorted(cuts[:-1][is_used], "right")]
        return order[flows[is_used]], members, np.diff(cuts)[is_used]


def assigned(
    comparison: Comparison, goal: Goal, ceiling: float | None, amounts: Amounts
) -> tuple[Indices, Indices, Indices]:
    """The items of x, those of y, and the units that go along each pair."""
    from howfar.solver.partial import Candidates, assign  # loads Numba

    if not (amounts.demand.any() and amounts.room.any()):
        return (np.empty(0, np.int64),) * 3
    rules = comparison.rules or Rules.none((len(comparison.x), len(comparison.y)))
    groups = [rules.same, *filter(None, [rules.different])]
    rows = _Nodes.of(comparison.left, amounts.demand, [by_side[0] for by_side in groups])
    columns = _Nodes.of(comparison.right, amounts.room, [by_side[1] for by_side in groups])
    left, right = (
        side if len(nodes.starts) == len(side) else side.take(nodes.items)
        for side, nodes in ((comparison.left, rows), (comparison.right, columns))
    )
    scoring, pairs = comparison.scoring(goal), len(left) * len(right)
    limit = None
    if ceiling is not None and ceiling < math.inf:
        limit = float(as_score(ceiling, comparison.dtype))
    searching = scoring

    def with_prices(only: Rules, prices: Floats) -> Scorer:
        return choose_scorer(*priced(searching, left, right, prices), only)

    has_outline = scoring.geometry is not None and scoring.geometry.outline is not None
    if isinstance(left, SparseSide) and scoring.geometry and scoring.geometry.from_sums:
        scoring = replace(scoring, is_search=False)  # summing all overlaps beats the bounds here
    elif pairs < _PLAIN_PAIRS:
        scoring = replace(scoring, geometry=None)
    columns_each = np.median(rows.totals) / np.median(columns.totals)
    arcs = Candidates(
        partial(choose_scorer, scoring, left, right, elsewhere=comparison.elsewhere),
        rules.between(rows.items, columns.items),
        math.ceil(min(columns_each, 2 * len(right) / len(left))),  # if room is short, rows share it
        with_prices
        if has_outline and comparison.elsewhere is None and comparison.dtype == np.float64
        else None,
    )
    sources, sinks, units = assign(arcs, rows.totals, columns.totals, limit)
    partners = arcs.undefined.repeat(np.diff(rows.starts, append=len(rows.members)))
    warn_undefined(comparison, rows.members[partners >= 0], columns.items[partners[partners >= 0]])
    flows, left_items, units = rows.shared_out(sources, units)
    pieces, right_items, units = columns.shared_out(sinks[flows], units)
    return left_items[pieces], right_items, units
