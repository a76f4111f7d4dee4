"""Transport over costs that the user gives."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from howfar.core.arrays import Floats, Indices
from howfar.core.messages import HowfarError, Option
from howfar.data.base import Labels, as_labels
from howfar.data.collecting import as_records, is_sparse
from howfar.engine.choose import Scoring, choose_scorer
from howfar.engine.kernels.expr import constant
from howfar.engine.reducers import Tile
from howfar.engine.sides import ListSide
from howfar.io.point_sets import PointSet
from howfar.results.base import Question
from howfar.results.transport import Transport
from howfar.solver.partial import move
from howfar.solver.plan import Shipment


@dataclass(frozen=True)
class _Matrix:
    """The matrix as a source of scores. The sides hold positions in it."""

    costs: Floats

    def pair_work(self, left: ListSide, right: ListSide) -> int:
        return 100

    def tile(self, left: ListSide, right: ListSide, tile: Tile, limit: float) -> Floats:
        rows, columns = left.items[tile.rows], right.items[tile.columns]
        return self.costs[rows, columns[0] : columns[-1] + 1][:, columns - columns[0]]

    def paired(self, left: ListSide, right: ListSide, rows: Indices, columns: Indices) -> Floats:
        return self.costs[left.items[rows], right.items[columns]]


def _checked(cost: Any) -> tuple[Floats, tuple[Labels, Labels]]:
    if is_sparse(cost):
        raise HowfarError(
            f"{Option('cost')} takes a dense matrix, with infinity for the pairs that are forbidden"
        )
    records = as_records(cost, "the costs")
    records.require_numbers("transport", "give a matrix of numbers")
    if not all(records.shape):
        raise HowfarError(f"{Option('cost')} is empty; it needs at least one row and one column")
    if records.extent[2] or records.extent[0] == -np.inf:
        records.refuse(lambda block: ~(block > -np.inf), "is {value}; infinity forbids a pair")
    names = None if records.names is None else as_labels(records.names)
    return records.numbers(slice(None)), (records.labels, names)


def over_matrix(cost: Any, weights: Any, mass: float) -> Transport:
    costs, labels = _checked(cost)
    if weights is not None and not (isinstance(weights, tuple | list) and len(weights) == 2):
        raise HowfarError(
            f"{Option('weights')} takes two sequences: for the rows, and for the columns"
        )
    sets = [
        PointSet(np.arange(size), side_weights)
        for size, side_weights in zip(costs.shape, weights or (None, None), strict=True)
    ]
    supply, demand = (points.unscaled_weights for points in sets)
    rows, columns = np.flatnonzero(supply), np.flatnonzero(demand)
    scoring = Scoring(constant(0, np.float64), {}, outside=_Matrix(costs))
    scorer = partial(choose_scorer, scoring, ListSide(rows), ListSide(columns))
    plan = move(scorer, supply[rows], demand[columns], mass)
    if plan is None:
        raise HowfarError("this mass cannot be moved without a pair whose cost is infinite")
    # A point of weight 0 ships nothing, and gets the highest dual that is feasible.
    u, v = np.zeros(len(supply)), np.zeros(len(demand))
    u[rows], v[columns] = plan.u, plan.v
    v[demand == 0] = (
        (costs[np.ix_(rows, demand == 0)] - plan.u[:, None]).min(axis=0).clip(max=plan.v.max())
    )
    u[supply == 0] = (costs[supply == 0] - v).min(axis=1).clip(max=plan.u.max())
    sources, sinks = rows[plan.sources], columns[plan.sinks]
    moved = costs[sources, sinks]
    total = math.fsum(moved * plan.masses)
    plan = Shipment(sources, sinks, plan.masses, u, v, total, distances=moved)
    weighted = costs if len(rows) * len(columns) == costs.size else costs[np.ix_(rows, columns)]
    naive = mass * float(sets[0].weights[rows] @ weighted @ sets[1].weights[columns])
    question = Question("the costs given", costs.shape, labels, alone=False)
    positions = sets[0].points, sets[1].points
    return Transport(question, plan, 1, partial(float, naive), positions, on_earth=False)
