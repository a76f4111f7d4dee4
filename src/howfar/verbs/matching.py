"""Matching: one to one, or within capacities."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from howfar.catalogue.comparison import Comparison, Goal
from howfar.catalogue.measure import Unnamed
from howfar.catalogue.registry import MeasureLike
from howfar.core.arrays import Floats, Indices, Scores
from howfar.core.messages import HowfarError, Option
from howfar.core.resources import whole_number
from howfar.data.collecting import align
from howfar.data.columns import Column, Kind, join_columns
from howfar.data.records import Records
from howfar.engine.rules import Rules
from howfar.prepare.constraints import PairConstraints
from howfar.prepare.defaults import Purpose
from howfar.prepare.plan import Plan, resolve
from howfar.prepare.preparing import prepare
from howfar.results.found import Matching
from howfar.text.documents import Documents
from howfar.verbs.assigning import Amounts, amounts_for, assigned
from howfar.verbs.steps import allowed, at_positions, check_thresholds, question_of, verb

_MOST_COLUMNS, _MOST_CATEGORIES = 100, 12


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
    costs: Any = None,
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
        costs: Travel times or other costs, in the place of a measure, as in `nearest`.

    >>> found = hf.match([[0], [1], [50]], [[1], [2]])
    >>> found.distances.sum(), found.unmatched
    (np.float64(2.0), array([2]))
    """
    k, has_amounts = whole_number("k", k), capacity is not None or demand is not None
    if y is None or (within is not None and at_least is not None):
        raise HowfarError(
            f"match takes two collections, and at most one of {Option('within')} and "
            f"{Option('at_least')}"
        )
    if has_amounts and k > 1:
        raise HowfarError(
            f"{Option('demand')} says how much each item asks for; leave out {Option('k')}"
        )
    constraints = PairConstraints(same, different, among)
    plan = prepare(
        [x, y],
        measure,
        Purpose.PARTNERS,
        constraints,
        capacity=capacity,
        demand=demand,
        costs=costs,
    )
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
    unmatched = question.placed(0, np.delete(np.arange(len(comparison.x)), left))
    pairs = question.placed(0, left), question.placed(1, right), distances, alike, question
    if placed is None:
        return Matching(*pairs, unmatched, balance_of(plan, left, right, np.ones(len(left))))
    amounts = placed[0]
    units: Any = placed[1][order]
    balance = balance_of(plan, left, right, units)
    left_over: Any = amounts.demand - np.bincount(left, units, len(amounts.demand)).astype(np.int64)
    if amounts.scale != 1:
        units, left_over = units / amounts.scale, left_over / amounts.scale
    lacking = at_positions(left_over, question.positions[0], question.shape[0], empty=0)
    room = at_positions(amounts.capacities, question.positions[1], question.shape[1], empty=0)
    return Matching(*pairs, unmatched, balance, units, lacking, room)


def linked_texts(plan: Plan, comparison: Comparison) -> tuple[Indices, Indices] | None:
    """The links that the rules allow, one to one. None unless texts are compared by spelling."""
    searched = plan.y
    if not isinstance(searched, Documents) or searched.model or searched.token == "code":
        return None
    if not (len(comparison.x) and len(comparison.y)):
        return None
    from howfar.verbs.linkage.rows import linkage, paired_rows  # loads Polars

    sources = [side.items if side.dataset is None else side.dataset for side in plan.operands]
    linked = linkage(prepare(sources, purpose=Purpose.LINKING), may_repeat=False)
    rules = comparison.rules or Rules.none((len(comparison.x), len(comparison.y)))
    plan.notes.add(
        f"only texts that are likely to be the same thing are paired; {Option('at_least')} sets a "
        "limit of your own"
    )
    return allowed(comparison, *paired_rows(linked, rules.same))


def balance_of(
    plan: Plan, left: Indices, right: Indices, amounts: Floats
) -> dict[Hashable, tuple[float, float]]:
    """Standardized differences, by column or "column=value". Empty unless the items are rows.

    Both are the mean of x less that of y, over the pooled deviation before matching. They cover the
    columns that both tables have, compared or not.
    """
    x, y = plan.x, plan.y
    if not (isinstance(x, Records) and isinstance(y, Records) and len(left)):
        return {}
    if x.is_sparse or y.is_sparse or plan.measure.on_earth or x.shape[1] > _MOST_COLUMNS:
        return {}
    x, y = align([x, y])
    columns = {x.column_name(at): [x.column(at), y.column(at)] for at in range(x.shape[1])}
    if all(datasets := [side.dataset for side in plan.operands]):
        from howfar.prepare.columns import shared_but_not_compared  # loads Polars

        columns |= shared_but_not_compared(datasets[0], datasets[1], plan.columns.values())
    return {
        name: _differences(values, len(x), left, right, amounts)
        for heading, both in columns.items()
        for name, values in _as_numbers(heading, join_columns(both)).items()
    }


def _differences(
    values: Floats, size: int, left: Indices, right: Indices, amounts: Floats
) -> tuple[float, float]:
    """The standardized difference before and after. The first `size` values are those of x."""
    sides: list[Any] = np.split(np.ma.masked_invalid(values), [size])
    x, y = sides
    with np.errstate(all="ignore"):
        spread = np.ma.sqrt(sum(np.ma.var(side, ddof=int(side.count() > 1)) for side in sides) / 2)
        gaps = (
            x.mean() - y.mean(),
            np.ma.average(x[left], weights=amounts) - np.ma.average(y[right], weights=amounts),
        )
        before, after = (np.ma.filled(gap / spread if gap != 0 else gap, np.nan) for gap in gaps)
    return float(before), float(after)


def _as_numbers(name: Hashable, column: Column) -> dict[Hashable, Floats]:
    if column.kind is not Kind.TEXT:
        return {name: column.numbers()}
    counts = np.bincount(column.values[~column.missing], minlength=len(column.categories))
    used = [code for code in np.argsort(-counts, kind="stable").tolist() if counts[code]]
    shown = used[1:] if len(used) == 2 else used[:_MOST_CATEGORIES]
    return {
        f"{name}={column.categories[code]}": np.where(column.missing, np.nan, column.values == code)
        for code in shown
    }
