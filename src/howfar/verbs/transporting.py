"""Optimal transport between two point sets, or over a matrix of costs."""

from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any, cast

import numpy as np

from howfar.catalogue import registry
from howfar.catalogue.balanced import Balanced, Gap
from howfar.catalogue.comparison import RowComparison
from howfar.catalogue.places import unit_vectors
from howfar.catalogue.registry import MeasureLike
from howfar.core.arrays import Floats, Indices
from howfar.core.messages import HowfarError, Option, options_joined
from howfar.data.records import Records
from howfar.io.point_sets import PointSet
from howfar.prepare.defaults import Purpose
from howfar.prepare.plan import Plan
from howfar.prepare.preparing import prepare
from howfar.results.transport import Transport
from howfar.verbs.steps import verb


@verb
def transport(
    a: Any = None,
    b: Any = None,
    ground: MeasureLike = None,
    p: float = 1,
    *,
    mass: float = 1,
    cost: Any = None,
    weights: tuple[Any, Any] | None = None,
) -> Transport:
    """The cheapest way to move one point set onto another, at a cost of distance ** p a unit.

    Args:
        a, b: Rows of points, tables, `PointSet`s, or indexes of rows.
        ground: The measure between points. By default, the one that suits them.
        p: The power of the distance.
        mass: The share of the mass to move. The rest stays, so outliers need not count.
        cost: A matrix of costs, in place of a, b, ground and p. Infinity forbids a pair.
        weights: With `cost`, those of its rows and of its columns. Each are scaled to sum 1.

    >>> hf.transport([[0, 0], [4, 0]], [[0, 3], [4, 3]]).cost
    3.0
    >>> hf.transport(cost=[[1, 5], [7, 3]], mass=0.5).cost
    0.5
    """
    if isinstance(mass, bool) or not isinstance(mass, Real) or not 0 < float(mass) <= 1:
        raise HowfarError(f"mass must be a share above 0 and at most 1, not {mass!r}")
    if cost is not None:
        from howfar.verbs.costs import over_matrix

        if a is not None or b is not None or ground not in (None, "euclidean") or p != 1:
            replaced = options_joined(["ground", "p"])
            raise HowfarError(
                f"{Option('cost')} takes the place of the points, {replaced}; leave those out"
            )
        return over_matrix(cost, weights, float(mass))
    if a is None or b is None or weights is not None:
        raise HowfarError(
            "transport takes two point sets, with any weights as hf.PointSet(points, weights); or "
            f"{options_joined(['cost', 'weights'])}"
        )
    plan = prepare([a, b], registry.measure("wasserstein", ground=ground, p=p), Purpose.PAIR)
    comparison = cast(Any, plan.bind())
    moved, rows = comparison.transport(float(mass)), comparison.rows
    mapping = partial(_destinations, rows.y, _places_in(rows), _column_order(plan, a, rows.y))
    question = replace(moved.question, notes=list(plan.notes))
    return replace(moved, question=question, _mapping=mapping)


def _places_in(rows: RowComparison) -> list[list[int]]:
    """The columns of each latitude and longitude that the ground takes for a place."""
    if isinstance(rows.encoder, Balanced):
        return [term.positions for term in rows.encoder.terms if term.gap is Gap.PLACE]
    return [[0, 1]] if rows.measure.on_earth else []


def _column_order(plan: Plan, a: Any, compared: Records) -> Indices:
    """The compared columns as a has them. Its names for them may be other than theirs."""
    dataset, width = plan.operands[0].dataset, compared.shape[1]
    if dataset is None:
        used = plan.x.points.names
        given = a.records.names if isinstance(a, PointSet) else used
    else:
        given, used = dataset.sheet.columns, dataset.features
    ranks = {name: rank for rank, name in enumerate(given or ())}
    for names in (compared.names or (), used or ()):
        if len(names) == width and ranks.keys() >= set(names):
            return np.argsort([ranks[name] for name in names])
    return np.arange(width)


def _destinations(b: Records, places: list[list[int]], order: Indices, flows: Any) -> Floats:
    """The mean of the points of b that each row of the flows goes to."""
    b.require_numbers("mapped", "leave the column out")
    points, is_split = b.numbers(slice(None)), np.diff(flows.indptr) > 1
    with np.errstate(invalid="ignore"):
        means = flows @ points / flows.sum(axis=1)[:, None]
    for latitude, longitude in places:  # a single destination stays as it was given
        x, y, z = (flows[is_split] @ unit_vectors(points[:, [latitude, longitude]])).T
        means[is_split, latitude] = np.degrees(np.arctan2(z, np.hypot(x, y)))
        east, runs_to_360 = np.degrees(np.arctan2(y, x)), (points[:, longitude] > 180).any()
        means[is_split, longitude] = east % 360 if runs_to_360 else east
    return means.take(order, axis=1)
