"""Binds a measure between sets to the transport solvers."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, cast

import numpy as np

from howfar.catalogue.balanced import Balanced
from howfar.catalogue.comparison import (
    Comparison,
    Fitted,
    Goal,
    RowComparison,
    aligned_for,
    shares_by_pair,
)
from howfar.core.arrays import Floats, Indices
from howfar.core.messages import HowfarError
from howfar.data.base import as_labels
from howfar.data.collecting import align
from howfar.data.records import joined_columns
from howfar.data.runs import Runs
from howfar.engine.choose import Scoring
from howfar.engine.kernels.expr import Expr
from howfar.engine.sides import DenseSide, Side
from howfar.results.base import Question
from howfar.results.explanation import Explanation
from howfar.results.transport import Transport
from howfar.solver.cells import Convexity
from howfar.solver.collection import Sets, Transporter
from howfar.solver.dense import solve_given
from howfar.solver.ground import Ground
from howfar.solver.plan import Shipment, UndefinedCostError
from howfar.solver.scoring import SetScores, between_clusters, lower_bound

if TYPE_CHECKING:
    from howfar.catalogue.sets import SetMeasure


def _norm(rows: RowComparison) -> int | None:
    """1 or 2, if the ground is just that norm. On a line, all norms are the same."""
    if not (rows.measure.is_norm and rows.form.pair.is_plain):
        return None
    if (geometry := rows.measure.geometry) is not None and geometry.norm <= 2:
        return int(geometry.norm)
    return 1 if rows.given.width == 1 else None


def _convexity(rows: RowComparison) -> Convexity | None:
    if (norm := _norm(rows)) is not None:
        return Convexity(norm)
    if not rows.form.pair.is_plain:
        return None
    if rows.measure.on_earth:
        return Convexity(2, radius=float(rows.form.constants["radius"][0]))
    return Convexity(2, power=2) if rows.measure.is_squared_length else None


def _as_sets(runs: Runs, points: Side) -> Sets:
    if isinstance(runs.members, Runs):
        clusters = _as_sets(runs.members, points)
        return Sets({"values": clusters.fingerprints}, runs.weights, runs.starts, clusters)
    return points.cache.once(
        "sets", lambda: Sets(cast(DenseSide, points).whole, runs.weights, runs.starts)
    )


def _owners(runs: Runs, points: Indices) -> Indices:
    """The items in which any of these points has weight, itself or through its cluster."""
    members = _owners(runs.members, points) if isinstance(runs.members, Runs) else points
    weighty = members[runs.weights[members] > 0]
    return np.unique(np.searchsorted(runs.starts, weighty, "right") - 1)


class SetComparison(Comparison):
    """Point sets or clusterings. Their points are encoded as rows, under the ground measure."""

    measure: "SetMeasure"
    x: Runs
    y: Runs
    left: Sets
    right: Sets

    def __init__(
        self, measure: "SetMeasure", x: Runs, y: Runs, fitted: Fitted | None, is_pair: bool
    ) -> None:
        self.measure, self.x, self.y, ground = measure, x, y, measure.ground
        left, right = x.points, y.points
        # Neither of two sets is the side searched, so the ground learns from both. No norm learns.
        learns = is_pair and "reference" in ground.accepted_options() and not ground.is_norm
        teacher = joined_columns(align([right, left])) if learns else right
        self.rows = rows = RowComparison(ground, aligned_for(ground, left, right, teacher), fitted)
        self.encoder, between = rows.encoder, rows.scoring(Goal.DISTANCE)
        self.ground = Ground(
            between.formula,
            between.constants,
            ground.symmetric,
            _norm(rows),
            rows.form.exact,
            measure.order,
            convexity=_convexity(rows),
        )
        self.left = _as_sets(x, rows.left)
        self.right = self.left if x is y else _as_sets(y, rows.right)
        self.transporter = Transporter(self.ground, self.left.flat, self.right.flat)

    def scoring(self, goal: Goal) -> Scoring:
        offset, sign = {Goal.SIMILARITY: (1, -1), Goal.MOST_ALIKE: (-1, 1)}.get(goal, (0, 1))
        return SetScores(
            self.ground, self.measure.relative, self._bound(), offset, sign, self.measure.is_energy
        ).scoring()

    def _bound(self) -> Expr | None:
        if self.measure.nested or self.measure.is_energy or self.ground.order < 1:
            return None
        if self.ground.norm is not None:
            return lower_bound(self.ground.norm, self.measure.relative)
        if self.measure.ground.on_earth and not self.measure.relative:
            # No arc is shorter than its chord.
            return lower_bound(2, False) * float(self.ground.constants["radius"][0])
        return None

    def similarities_of(self, rows: Indices, columns: Indices, distances: Floats) -> Floats:
        return 1 - distances

    def undefined_items(self) -> tuple[Indices, Indices]:
        left, right = map(_owners, (self.x, self.y), self.rows.undefined_items())
        return left, right

    def why_undefined(self) -> str:
        return f"the ground measure is undefined for a point ({self.rows.why_undefined()})"

    def _plan(self, mass: float) -> Shipment:
        try:
            return self.transporter.plan(mass)
        except UndefinedCostError:
            points = zip((self.rows.x, self.rows.y), self.rows.undefined_items(), strict=True)
            places = [
                f"row {side.row_name(row)} of {side.title}"
                for side, rows in points
                for row in rows[:1]
            ]
            raise HowfarError(
                f"{self.measure.ground.name} is undefined for "
                f"{' and '.join(places) or 'some points'} ({self.rows.why_undefined()}); leave "
                "such points out"
            ) from None

    def _plan_of_clusters(self) -> Shipment:
        """The ground between clusters is itself a transport."""
        left, right = np.mgrid[: len(self.x.members), : len(self.y.members)]
        costs = between_clusters(self.transporter, left.ravel(), right.ravel()).reshape(left.shape)
        if np.isnan(costs).any():
            raise HowfarError(f"{self.why_undefined()}; leave such points out")
        plan = solve_given(costs, self.x.weights, self.y.weights)
        return replace(plan, distances=costs[plan.sources, plan.sinks])

    def transport(self, mass: float = 1) -> Transport:
        plan = self._plan_of_clusters() if self.measure.nested else self._plan(mass)
        x, y = self.x.members, self.y.members
        return Transport(
            Question(self.measure.ground.name, (len(x), len(y)), (x.labels, y.labels), alone=False),
            plan,
            self.ground.order,
            partial(self.transporter.naive_cost, plan.scale, mass),
            self._drawn_points(),
            self.measure.ground.on_earth,
            self.rows.x.names,
        )

    def _drawn_points(self) -> tuple[Floats, Floats]:
        """The points for a picture. Where no column's unit matters, none may take it over."""
        sides = self.rows.x, self.rows.y
        if not isinstance(encoder := self.encoder, Balanced) or sides[0].shape[1] <= 2:
            return sides[0].numbers(slice(None)), sides[1].numbers(slice(None))
        first, second = (encoder.recode(side).numbers(slice(None)) for side in sides)
        spread = np.ma.masked_invalid(np.vstack([first, second])).std(axis=0).filled(0)
        return first / np.where(spread, spread, 1), second / np.where(spread, spread, 1)

    def explain(self, distance: float, similarity: float | None) -> Explanation:
        if self.measure.is_energy:
            pairs = as_labels(["across", "within left", "within right"])
            terms = {"pairs": pairs, "mean": np.array(self.transporter.mean_distances(0, 0))}
            return Explanation(self.measure.name, distance, similarity, terms)
        table = (moved := self.transport()).table_columns()
        shares, drawn = shares_by_pair(table), None if self.measure.nested else moved
        return Explanation(
            self.measure.name, distance, similarity, table, shares=shares, _drawn=drawn
        )
