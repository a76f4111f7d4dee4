"""Matching: one to one, or within capacities."""

from typing import Any

import numpy as np

from howfar.catalogue.comparison import Comparison, Goal
from howfar.catalogue.measure import Unnamed
from howfar.catalogue.names import MeasureLike
from howfar.errors import HowfarError, Option
from howfar.prepare.constraints import PairConstraints
from howfar.prepare.defaults import Purpose
from howfar.prepare.draft import resolve
from howfar.prepare.plan import Plan
from howfar.prepare.preparing import prepare
from howfar.results.found import Matching
from howfar.runtime.arrays import Indices, Scores
from howfar.runtime.settings import whole_number
from howfar.verbs.amounts import Amounts, amounts_for
from howfar.verbs.assigning import assigned
from howfar.verbs.backdrop import at_positions
from howfar.verbs.balance import balance_of
from howfar.verbs.same_things import linked_texts
from howfar.verbs.steps import check_thresholds, question_of, verb


@verb
def match(
    x: Any,
    y: Any,
    measure: MeasureLike = None,
    *,
    k: int = 1,
    within: float | None = None,
    at_least: float | None = None,
    same: Any = None,
    different: Any = None,
    among: Any = None,
    capacity: Any = None,
    demand: Any = None,
) -> Matching:
    """Gives each item of x its own items of y: the most pairs, at the least total distance.

    The result is a `Pairs`. Its `unmatched` has the positions in x that got none, and for tables
    its `balance` has each column's standardized difference, before and after. Of texts, with no
    measure and no limit given, only the pairs that `link` finds are made.

    Args:
        x: A collection of items.
        y: The collection to choose from, or an `Index` of it. Each of its items is used once.
        measure: A name, or the result of `hf.measure`. By default, the one that suits the data.
        k: The most for each item of x.
        within: Makes the sum of (within - distance) greatest, so that no poor pair is forced.
        at_least: The same, for the sum of (similarity - at_least).
        same, different, among: Rules on which pairs count, as in `nearest`.
        capacity: How often each item of y may be used: a number, one for each, or a column's name.
        demand: How much each item of x asks for, given in the same way. It may be split. With
            either, the result has `amounts` for the pairs, and `left_over` for the items of x.

    >>> found = hf.match([[0], [1], [50]], [[1], [2]])
    >>> found.distances.sum(), found.unmatched
    (np.float64(2.0), array([2]))
    """
    k, has_amounts = whole_number("k", k), capacity is not None or demand is not None
    if y is None or (within is not None and at_least is not None):
        raise HowfarError(
            "match takes two collections, and at most one of ",
            Option("within"),
            " and ",
            Option("at_least"),
        )
    if has_amounts and k > 1:
        raise HowfarError(
            Option("demand"), " says how much each item asks for; leave out ", Option("k")
        )
    constraints = PairConstraints(same, different, among)
    plan = prepare([x, y], measure, Purpose.PARTNERS, constraints, capacity=capacity, demand=demand)
    check_thresholds(plan.measure, within, at_least)
    goal, ceiling = (Goal.CLOSEST, within) if at_least is None else (Goal.MOST_ALIKE, -at_least)
    with plan.bound_anywhere() as comparison:
        is_open = ceiling is None and isinstance(resolve(measure, y), Unnamed)
        if is_open and (linked := linked_texts(plan, comparison)) is not None:
            if k == 1 and not has_amounts:
                return matching_of(plan, comparison, *linked)
            ceiling = _usual_reach(comparison.distances().paired(*linked))
        amounts = amounts_for(plan, 1 if has_amounts else min(k, len(plan.y)))
        left, right, units = assigned(comparison, goal, ceiling, amounts)
        return matching_of(plan, comparison, left, right, (amounts, units) if has_amounts else None)


def _usual_reach(distances: Scores) -> float:
    """A limit that nearly all the links are within, for where an item may be used again."""
    return float(np.quantile(distances, 0.98, method="higher")) + 1e-6 if len(distances) else 0


def matching_of(
    plan: Plan,
    comparison: Comparison,
    left: Indices,
    right: Indices,
    placed: tuple[Amounts, Indices] | None = None,
) -> Matching:
    """The result for these pairs, closest first. `placed` has how much goes along each."""
    distances = comparison.distances().paired(left, right)
    order = np.lexsort((right, left, distances))
    left, right, distances = left[order], right[order], distances[order]
    has_similarity = plan.measure.has_similarity
    alike = comparison.similarities_of(left, right, distances) if has_similarity else None
    question = question_of(plan, comparison)
    unmatched = question.placed(0, np.setdiff1d(np.arange(len(comparison.x)), left))
    pairs = question.placed(0, left), question.placed(1, right), distances, alike, question
    if placed is None:
        return Matching(*pairs, unmatched, balance_of(comparison, left, right))
    amounts, units = placed[0], placed[1][order]
    left_over = amounts.asked - np.bincount(left, units, len(amounts.asked)).astype(np.int64)
    along, lacking = (
        one if amounts.scale == 1 else one / amounts.scale for one in (units, left_over)
    )
    lacking, room = (
        at_positions(one, question.positions[side], question.shape[side], empty=0)
        for side, one in enumerate((lacking, amounts.capacities))
    )
    return Matching(*pairs, unmatched, {}, along, lacking, room)
