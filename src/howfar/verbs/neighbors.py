"""Each item's nearest."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from howfar.catalogue.comparison import Comparison, Goal
from howfar.catalogue.registry import MeasureLike
from howfar.core.arrays import Indices
from howfar.core.messages import HowfarError, Notes, Option, counted, listing
from howfar.core.resources import require_places, whole_number
from howfar.engine.best import Best, with_places
from howfar.engine.reducers import Skip
from howfar.prepare.constraints import PairConstraints
from howfar.prepare.plan import Plan
from howfar.prepare.preparing import prepare
from howfar.results.found import Neighbors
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

    >>> hf.nearest([[0], [10]], [[9], [2], [4]], k=2).indices
    array([[1, 2],
           [0, 2]])
    """
    if beyond is not None and (k not in (None, 1) or not beyond >= 0):
        raise HowfarError(
            Option("beyond"),
            " takes a distance, and lists each row's one nearest; leave out ",
            Option("k"),
        )
    k = whole_number("k", (5 if beyond is None else 1) if k is None else k)
    query_rows = None
    if at is not None or rows is not None:
        from howfar.prepare.reading import queries_for  # loads Polars

        x, y, measure, query_rows = queries_for(x, y, measure, at, rows)
    constraints = PairConstraints(
        same,
        different,
        among,
        may_leave_none=beyond is not None,
        may_mask_removed=query_rows is None,
    )
    is_plain = constraints.is_empty and beyond is None and isinstance(x, np.ndarray)
    if is_plain and (quick := ready_nearest(x, y, measure, k)) is not None:
        return quick
    plan = prepare([x, y], measure, constraints=constraints)
    by_groups = same is not None or different is not None
    with plan.bound_anywhere() as comparison:
        neighbors = _search(plan, comparison, k, query_rows, by_groups)
    return neighbors if beyond is None else _only_beyond(neighbors, beyond)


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
        notes.add(f"the rules leave nothing to find for {counted(len(lonely), 'row')}: {names}")


def _only_beyond(neighbors: Neighbors, beyond: float) -> Neighbors:
    """Empty the place of each query whose nearest is within reach, and say how many are not."""
    is_served, question = neighbors.distances <= beyond, neighbors.question
    reach, notes = f"{beyond:g} {question.unit or ''}".strip(), Notes()
    unserved = np.flatnonzero(neighbors.indices[:, 0] < 0)
    if question.positions[0] is not None:
        unserved = np.intersect1d(unserved, question.positions[0])
    notes.add(
        f"{(~is_served).sum():,} of {counted(len(neighbors), 'row')} with nothing within {reach}"
    )
    neighbors.indices[is_served], neighbors.distances[is_served] = -1, np.nan
    if neighbors.similarities is not None:
        neighbors.similarities[is_served] = np.nan
    question = replace(question, notes=[*question.notes, *notes])
    return replace(neighbors, question=question, unserved=unserved)
