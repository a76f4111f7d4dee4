"""One-to-one matching."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from howfar.catalogue.measure import Measure
from howfar.compare.comparison import Goal
from howfar.compare.rules import Asked
from howfar.engine.choose import choose_scorer
from howfar.engine.reducers import as_score
from howfar.engine.rules import Rules
from howfar.errors import HowfarError
from howfar.results.found import Matching
from howfar.runtime.settings import whole_number
from howfar.verbs.balance import balance_of
from howfar.verbs.steps import (
    DEFAULT,
    check_thresholds,
    compared_anywhere,
    question_of,
    report_undefined,
    resolve,
    verb,
)

# Pricing looks far past the nearest, where a tree pays only for very many pairs.
_PLAIN_PAIRS = 5_000_000_000


@verb
def match(
    x: Any,
    y: Any,
    measure: str | Measure = DEFAULT,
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
        measure: A name, or the result of `hf.measure`. By default, the index's or "euclidean".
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

    chosen, k = resolve(measure, y, similarity=at_least is not None), whole_number("k", k)
    if y is None or (within is not None and at_least is not None):
        raise HowfarError("match takes two collections, and at most one of within= and at_least=")
    check_thresholds(chosen, within, at_least)
    goal, ceiling = (Goal.CLOSEST, within) if at_least is None else (Goal.MOST_ALIKE, -at_least)
    with compared_anywhere(chosen, x, y, Asked(same, different, among)) as comparison:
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
            comparison.similarities_of(left, right, distances) if chosen.has_similarity else None
        )
        unmatched = np.setdiff1d(np.arange(shape[0]), left)
        if (removed := comparison.removed[0]) is not None:
            unmatched = unmatched[~removed[unmatched]]
        balance = balance_of(comparison, left, right)
        return Matching(
            left, right, distances, alike, question_of(comparison, False), unmatched, balance
        )
