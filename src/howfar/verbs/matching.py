"""One-to-one matching."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from howfar.catalogue.names import MeasureLike
from howfar.compare.comparison import Goal
from howfar.compare.defaults import Purpose
from howfar.compare.rules import Asked
from howfar.engine.choose import choose_scorer
from howfar.engine.reducers import as_score
from howfar.engine.rules import Rules
from howfar.errors import HowfarError, Option
from howfar.results.found import Matching
from howfar.runtime.settings import whole_number
from howfar.verbs.balance import balance_of
from howfar.verbs.steps import (
    check_thresholds,
    report_undefined,
    task_for,
    verb,
)

# Pricing looks far past the nearest, where a tree pays only for very many pairs.
_PLAIN_PAIRS = 5_000_000_000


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
) -> Matching:
    """Gives each item of x its own items of y: the most pairs, at the least total distance.

    The result is a `Pairs`. Its `unmatched` has the positions in x that got none, and for tables
    its `balance` has each column's standardized difference, before and after.

    Args:
        x: A collection of items.
        y: The collection to choose from, or an `Index` of it. No item of it is used twice.
        measure: A name, or the result of `hf.measure`. By default, the one that suits the data.
        k: The most for each item of x.
        within: Makes the sum of (within - distance) greatest, so that no poor pair is forced.
        at_least: The same, for the sum of (similarity - at_least).
        same, different, among: Rules on which pairs count, as in `nearest`.

    >>> found = hf.match([[0], [1], [50]], [[1], [2]])
    >>> found.distances.sum(), found.unmatched
    (np.float64(2.0), array([2]))
    """
    from howfar.solver.arcs import Candidates  # loads Numba
    from howfar.solver.assignment import assign

    k = whole_number("k", k)
    if y is None or (within is not None and at_least is not None):
        raise HowfarError(
            "match takes two collections, and at most one of ",
            Option("within"),
            " and ",
            Option("at_least"),
        )
    task = task_for(x, y, measure, Asked(same, different, among), Purpose.PARTNERS)
    check_thresholds(task.measure, within, at_least)
    goal, ceiling = (Goal.CLOSEST, within) if at_least is None else (Goal.MOST_ALIKE, -at_least)
    with task.compared_anywhere() as comparison:
        shape = len(comparison.x), len(comparison.y)
        left = right = np.empty(0, np.int64)
        if all(shape):
            scoring = comparison.scoring(goal)
            if math.prod(shape) < _PLAIN_PAIRS:
                scoring = replace(scoring, geometry=None)
            scorer = partial(
                choose_scorer,
                scoring,
                comparison.left,
                comparison.right,
                elsewhere=comparison.elsewhere,
            )
            arcs = Candidates(scorer, comparison.rules or Rules.none(shape), min(k, shape[1]))
            ceiling = (
                None
                if ceiling is None or ceiling == math.inf
                else float(as_score(ceiling, comparison.dtype))
            )
            left, right = assign(arcs, min(k, shape[1]), ceiling)
            report_undefined(comparison, arcs.undefined)
        distances = comparison.distances().paired(left, right)
        order = np.lexsort((right, left, distances))
        left, right, distances = left[order], right[order], distances[order]
        alike = (
            comparison.similarities_of(left, right, distances)
            if task.measure.has_similarity
            else None
        )
        question, balance = task.question(comparison), balance_of(comparison, left, right)
        unmatched = question.placed(0, np.setdiff1d(np.arange(shape[0]), left))
        left, right = question.placed(0, left), question.placed(1, right)
        return Matching(left, right, distances, alike, question, unmatched, balance)
