"""Each item's nearest."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from howfar.catalogue.comparison import Comparison, Goal
from howfar.catalogue.registry import MeasureLike
from howfar.core.arrays import Indices
from howfar.core.messages import HowfarError, Notes, Option, counted, listing, options_joined
from howfar.core.resources import require_places, whole_number
from howfar.engine.best import Best, with_places
from howfar.engine.reducers import Skip
from howfar.prepare.constraints import PairConstraints
from howfar.prepare.plan import Plan
from howfar.prepare.preparing import prepare
from howfar.results.found import Neighbors
from howfar.verbs.assigning import amounts_of
from howfar.verbs.ready import ready_nearest
from howfar.verbs.steps import at_positions, question_of, run, verb


@verb
def nearest(
    x: Any,
    y: Any = None,
    measure: MeasureLike = None,
    *,
    k: int | None = None,
    same: Any = None,
    different: Any = None,
    among: Any = None,
    at: Any = None,
    rows: Any = None,
    beyond: float | None = None,
    within: float | None = None,
    demand: Any = None,
    costs: Any = None,
) -> Neighbors:
    """For each item of x, its k nearest in y, or among the other items of x.

    Ties go to the lower index. Where there are fewer than k, the rest hold -1 and NaN.

    Args:
        x: A collection of items.
        y: The collection searched, or an `Index` of it. By default, x itself.
        measure: A name, or the result of `hf.measure`. By default, the one that suits the data.
        k: How many for each item: 5, or with `beyond`, 1.
        same: Only pairs of one group. A column's name or a list of them, which are then not
            compared; or a label for each item; or a tuple of labels for x and for y.
        different: Only pairs from different groups, given in the same way.
        among: True for each item of y that may be found, or conditions such as "beds>=100".
        at: The queries are these places, such as (46.9, 7.4), and x is the side searched.
        rows: The queries are the items of x with these labels.
        beyond: Only the queries whose nearest is farther than this, or that have none, are listed.
        within: Only neighbors at this distance or less are listed.
        demand: With either limit: a column's name, or a number for each query. The result's
            `served` is the share of it that has a neighbor within the limit.
        costs: Travel times or other costs, in the place of a measure. A file or a table, with rows
            of from, to and cost, or a matrix with labels. A pair that is not listed has no route.

    >>> hf.nearest([[0], [10]], [[9], [2], [4]], k=2).indices
    array([[1, 2],
           [0, 2]])
    """
    if beyond is not None and (k not in (None, 1) or not beyond >= 0):
        raise HowfarError(
            f"{Option('beyond')} takes a distance, and lists each row's one nearest; leave out "
            f"{Option('k')}"
        )
    limit = beyond if within is None else within
    if (within is not None and (beyond is not None or not within >= 0)) or (
        limit is None and demand is not None
    ):
        raise HowfarError(
            f"give one distance, in {options_joined(['within', 'beyond'], 'or')}; "
            f"{Option('demand')} needs one"
        )
    may_be_cut = k is None and within is not None
    k = whole_number("k", (5 if beyond is None else 1) if k is None else k)
    query_rows = None
    if at is not None or rows is not None:
        from howfar.prepare.reading import queries_for  # loads Polars

        x, y, measure, query_rows = queries_for(x, y, measure, at, rows)
    constraints = PairConstraints(
        same,
        different,
        among,
        may_leave_none=limit is not None,
        may_mask_removed=query_rows is None and costs is None,
    )
    is_plain = (
        constraints.is_empty and limit is None and costs is None and isinstance(x, np.ndarray)
    )
    if is_plain and (quick := ready_nearest(x, y, measure, k)) is not None:
        return quick
    plan = prepare([x, y], measure, constraints=constraints, demand=demand, costs=costs)
    by_groups = any(rule is not None for rule in (same, different, costs))
    with plan.bound_anywhere() as comparison:
        neighbors = _search(plan, comparison, k, query_rows, by_groups)
    if may_be_cut and k < len(plan.y) and (full := (neighbors.distances[:, -1] <= within).sum()):
        plan.notes.add(
            f"the nearest {k} are listed, and {counted(full, 'row')} may have more; see "
            f"{Option('k')}"
        )
    return neighbors if limit is None else _limited(neighbors, plan, limit, within is not None)


def _search(
    plan: Plan, comparison: Comparison, k: int, query_rows: Indices | None, by_groups: bool
) -> Neighbors:
    """Each query's k nearest. It must not find itself, at `query_rows` of the items searched."""
    scorer = comparison.scorer(Goal.CLOSEST)
    count, columns = scorer.shape
    require_places(count, k, columns)
    reducer = Best(scorer.shape, max(1, min(k + (query_rows is not None), columns)), scorer.dtype)
    run(comparison, scorer, reducer, Skip.SELF if plan.is_alone else Skip.NOTHING)
    indices, distances = with_places(*reducer.by_row(), k + (query_rows is not None))
    if query_rows is not None:
        others = np.argsort(indices == query_rows[:, None], axis=1, kind="stable")[:, :k]
        indices = np.take_along_axis(indices, others, 1)
        distances = np.take_along_axis(distances, others, 1)
    similarities = None
    if comparison.measure.has_similarity:
        filled, similarities = np.nonzero(indices >= 0), np.full_like(distances, np.nan)
        similarities[filled] = comparison.similarities_of(
            filled[0], indices[filled], distances[filled]
        )
    _note_the_lonely(plan, np.flatnonzero(indices[:, 0] < 0), by_groups)
    question = question_of(plan, comparison)
    spread = partial(at_positions, positions=question.positions[0], size=question.shape[0])
    alike = None if similarities is None else spread(similarities)
    return Neighbors(
        spread(question.placed(1, indices), empty=-1), spread(distances), alike, question
    )


def _note_the_lonely(plan: Plan, lonely: Indices, by_groups: bool) -> None:
    notes = plan.notes
    if plan.is_alone and len(plan.x) == 1:
        notes.add("one row has no neighbors; give it first, and the rows to search second")
    elif len(lonely) and by_groups:
        labels = plan.x.labels
        names = listing((lonely if labels is None else labels[lonely]).tolist())
        cause = "the routes leave" if plan.measure.name == "cost" else "the rules leave"
        notes.add(f"{cause} nothing to find for {counted(len(lonely), 'row')}: {names}")


def _limited(neighbors: Neighbors, plan: Plan, limit: float, lists_near: bool) -> Neighbors:
    """Only the neighbors within the limit, or else only the queries that have none there."""
    is_near, question = neighbors.distances <= limit, neighbors.question
    queries = question.placed(0, np.arange(len(plan.x)))
    is_served, reach = is_near[queries, 0], f"{limit:g} {question.unit or ''}".strip()
    notes = Notes()
    notes.add(
        f"{(~is_served).sum():,} of {counted(len(queries), 'row')} with nothing within {reach}"
    )
    demand = amounts_of(plan, plan.x, "demand", 1)
    served = float(demand[is_served].sum() / demand.sum()) if demand.any() else np.nan
    if "demand" in plan.columns:
        notes.add(
            f"{demand[is_served].sum():,.12g} of a demand of {demand.sum():,.12g} ({served:.1%}) "
            f"has something within {reach}"
        )
    is_listed, alike = is_near == lists_near, neighbors.similarities
    return Neighbors(
        np.where(is_listed, neighbors.indices, -1),
        np.where(is_listed, neighbors.distances, np.nan),
        None if alike is None else np.where(is_listed, alike, np.nan),
        replace(question, notes=[*plan.notes, *notes]),
        queries[:0] if lists_near else queries[neighbors.indices[queries, 0] < 0],
        served,
    )
