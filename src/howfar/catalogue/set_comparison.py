"""Binds a measure between sets to the transport solvers."""

from collections.abc import Hashable
from functools import cached_property, partial
from typing import cast

import numpy as np

from howfar.arrays import Floats, Indices
from howfar.catalogue.binding import setting_for
from howfar.catalogue.measure import Comparison, Goal
from howfar.catalogue.rows import RowComparison
from howfar.catalogue.sets import SetMeasure
from howfar.data.items import Items
from howfar.data.pointsets import Runs
from howfar.data.records import Records
from howfar.engine.blocks import Build, Side
from howfar.engine.scorers.folds import Encoded
from howfar.errors import HowfarError
from howfar.results import Explanation, Question, Transport
from howfar.solver import multiscale
from howfar.solver.collection import Clusterings, Sets, Transporter
from howfar.solver.ground import Ground
from howfar.solver.plan import Plan, UndefinedCostError
from howfar.solver.scoring import SetsBuild, between_clusters

_NORMS = {"manhattan": 1, "euclidean": 2}


def _norm(rows: RowComparison) -> int | None:
    pair, measure = rows.encoding.pair, rows.measure
    if pair.weighted or pair.gaps or pair.split or measure.family != "vectors":
        return None
    on_line = rows.setting.width == 1 and measure.name in ("chebyshev", "minkowski")
    return 1 if on_line else _NORMS.get(measure.name)


def _as_sets(runs: Runs, points: Encoded) -> Sets:
    return Sets(points.whole, runs.weights, runs.starts)


class SetComparison(Comparison):
    x: Runs
    y: Runs

    def __init__(self, measure: SetMeasure, x: Runs, y: Runs) -> None:
        self.measure, self.x, self.y, self.dtype = measure, x, y, np.dtype(np.float64)
        self.sets = self._point_sets(x), self._point_sets(y)
        left, right = (cast(Records, sets.members) for sets in self.sets)
        self.rows = rows = RowComparison(
            measure.ground, setting_for(measure.ground, left, right, right)
        )
        self.ground = Ground(
            rows.formula(measure.ground.distance),
            rows.encoding.constants,
            measure.ground.symmetric,
            _norm(rows),
            rows.encoding.exact,
            measure.order,
        )
        sources = _as_sets(self.sets[0], rows.left)
        sinks = sources if x is y else _as_sets(self.sets[1], rows.right)
        self.transporter = Transporter(self.ground, sources, sinks)
        self.left = self._side(x, sources)
        self.right = self.left if x is y else self._side(y, sinks)

    def _point_sets(self, runs: Runs) -> Runs:
        return runs

    def _side(self, runs: Runs, sets: Sets) -> Side:
        return sets

    def build(self, goal: Goal) -> Build:
        offset, sign = {Goal.SIMILARITY: (1, -1), Goal.MOST_ALIKE: (-1, 1)}.get(goal, (0, 1))
        on_earth = self.measure.ground.family == "places"
        return SetsBuild(self.ground, self.measure.relative, on_earth, offset, sign)

    def similarities_of(self, rows: Indices, columns: Indices, distances: Floats) -> Floats:
        return 1 - distances

    def undefined_items(self) -> tuple[Indices, Indices]:
        def owners(runs: Runs, members: Indices) -> Indices:
            return np.unique(
                np.searchsorted(runs.starts, members[runs.weights[members] > 0], "right") - 1
            )

        found = []
        for side, sets, points in zip(
            (self.x, self.y), self.sets, self.rows.undefined_items(), strict=True
        ):
            found.append(
                owners(sets, points) if side is sets else owners(side, owners(sets, points))
            )
        return found[0], found[1]

    def coordinates(self) -> tuple[Floats, Floats]:
        return self.rows.coordinates()

    def why_undefined(self) -> str:
        return f"the ground measure is undefined for a point ({self.rows.why_undefined()})"

    @cached_property
    def _plan(self) -> Plan:
        try:
            return self.transporter.plan()
        except UndefinedCostError:
            points = zip((self.rows.x, self.rows.y), self.rows.undefined_items(), strict=True)
            places = [
                f"row {side.row_name(row)} of {side.title}"
                for side, rows in points
                for row in rows[:1]
            ]
            raise HowfarError(
                f"{self.measure.ground.name} is undefined for "
                f"{' and '.join(places) or 'some points'} "
                f"({self.rows.why_undefined()}); leave such points out"
            ) from None

    def _flow_distances(self, plan: Plan) -> Floats:
        points = self.transporter.x.points, self.transporter.y.points
        return self.ground.distances(*points, plan.sources, plan.sinks)

    def _naive_cost(self, plan: Plan) -> float:
        return self.transporter.naive_cost(plan.scale)

    def transport(self) -> Transport:
        plan, self.is_on_earth = self._plan, self.rows.is_on_earth
        sides: tuple[Items, Items] = self.x.members, self.y.members
        shape, labels = (len(sides[0]), len(sides[1])), (sides[0].labels, sides[1].labels)
        return Transport(
            Question(self.measure.ground.name, shape, labels, alone=False, source=self),
            plan,
            self.ground.order,
            self._flow_distances(plan),
            partial(self._naive_cost, plan),
        )

    def explain(self, distance: float, similarity: float | None) -> Explanation:
        table = (moved := self.transport())._columns()
        flows = list(zip(table["left"].tolist(), table["right"].tolist(), strict=True))
        shares: dict[Hashable, float] = dict(zip(flows, table["share"].tolist(), strict=True))
        return Explanation(
            self.measure.name,
            distance,
            similarity,
            table,
            shares=shares,
            _drawn=moved if self.x is self.sets[0] else None,
        )


class ClusteringComparison(SetComparison):
    """The members of an item are clusters, and the ground between them is itself a transport."""

    def _point_sets(self, runs: Runs) -> Runs:
        return cast(Runs, runs.members)

    def _side(self, runs: Runs, sets: Sets) -> Side:
        return Clusterings.of(sets, runs.weights, runs.starts)

    @cached_property
    def _costs(self) -> Floats:
        left, right = np.mgrid[: len(self.x.members), : len(self.y.members)]
        return between_clusters(self.transporter, left.ravel(), right.ravel()).reshape(left.shape)

    @cached_property
    def _plan(self) -> Plan:
        if np.isnan(self._costs).any():
            raise HowfarError(f"{self.why_undefined()}; leave such points out")
        return multiscale.solve_given(self._costs, self.x.weights, self.y.weights)

    def _flow_distances(self, plan: Plan) -> Floats:
        return self._costs[plan.sources, plan.sinks]
