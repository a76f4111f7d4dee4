"""Hands a matching to the solver, in the form that costs it the least."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from howfar.catalogue.comparison import Comparison, Goal
from howfar.engine.choose import choose_scorer
from howfar.engine.reducers import as_score
from howfar.engine.rules import Rules
from howfar.engine.sides import Side, SparseSide
from howfar.runtime.arrays import Indices
from howfar.verbs.amounts import Amounts
from howfar.verbs.steps import warn_undefined

# Pricing looks far past the nearest, where a tree pays only for very many pairs.
_PLAIN_PAIRS = 5_000_000_000


@dataclass(frozen=True)
class _Nodes:
    """The items that take part, with equal ones as one node, since their pairs would all tie."""

    members: Indices
    """The items, node by node."""
    units: Indices
    """Of each of those."""
    starts: Indices
    """Where each node's members begin."""

    @classmethod
    def of(cls, side: Side, units: Indices, groups: list[Indices]) -> "_Nodes":
        """Items in different `groups` come under different rules, and so are never equal."""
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
    from howfar.solver.arcs import Candidates  # loads Numba
    from howfar.solver.assignment import assign

    if not (amounts.asked.any() and amounts.room.any()):
        return (np.empty(0, np.int64),) * 3
    rules = comparison.rules or Rules.none((len(comparison.x), len(comparison.y)))
    groups = [rules.same, *filter(None, [rules.different])]
    rows = _Nodes.of(comparison.left, amounts.asked, [one[0] for one in groups])
    columns = _Nodes.of(comparison.right, amounts.room, [one[1] for one in groups])
    left, right = (
        side if len(nodes.starts) == len(side) else side.take(nodes.items)
        for side, nodes in ((comparison.left, rows), (comparison.right, columns))
    )
    scoring, pairs = comparison.scoring(goal), len(left) * len(right)
    limit = None
    if ceiling is not None and ceiling < math.inf:
        limit = float(as_score(ceiling, comparison.dtype))
    if isinstance(left, SparseSide) and scoring.geometry and scoring.geometry.from_sums:
        scoring = replace(scoring, is_search=False)  # summing all overlaps beats the bounds here
    elif pairs < _PLAIN_PAIRS:
        scoring = replace(scoring, geometry=None)
    arcs = Candidates(
        partial(choose_scorer, scoring, left, right, elsewhere=comparison.elsewhere),
        rules.between(rows.items, columns.items),
        math.ceil(np.median(rows.totals) / np.median(columns.totals)),
    )
    sources, sinks, units = assign(arcs, rows.totals, columns.totals, limit)
    partners = arcs.undefined.repeat(np.diff(rows.starts, append=len(rows.members)))
    warn_undefined(comparison, rows.members[partners >= 0], columns.items[partners[partners >= 0]])
    flows, own, units = rows.shared_out(sources, units)
    pieces, other, units = columns.shared_out(sinks[flows], units)
    return own[pieces], other, units
