"""The verbs for one pair, or for a list of pairs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from howfar.catalogue.measure import Measure
from howfar.compare.bind import bind_items
from howfar.compare.comparison import Comparison, Goal
from howfar.errors import HowfarError
from howfar.results import Explanation
from howfar.runtime.arrays import Scores
from howfar.verbs.quick import quick_distance
from howfar.verbs.steps import DEFAULT, compare, resolve, verb, warn_undefined


@verb
def distance(a: Any, b: Any, measure: str | Measure = "euclidean") -> float:
    """The distance between two items.

    Args:
        a, b: The items, such as two rows, places, sets, documents or point sets.
        measure: A name, or the result of `hf.measure`.

    >>> hf.distance([0, 0], [3, 4])
    5.0
    """
    if (quick := quick_distance(a, b, measure)) is not None:
        return quick
    chosen = resolve(measure, b)
    return float(_score_in_order(bind_items(chosen, a, b), False)[0])


@verb
def similarity(a: Any, b: Any, measure: str | Measure = "euclidean") -> float:
    """The similarity of two items, under a measure that has one.

    Args:
        a, b: The items, such as two rows, places, sets, documents or point sets.
        measure: A name, or the result of `hf.measure`.

    >>> hf.similarity({"a", "b"}, {"b"}, "jaccard")
    0.5
    """
    chosen = resolve(measure, b, similarity=True)
    return float(_score_in_order(bind_items(chosen, a, b), True)[0])


@verb
def explain(a: Any, b: Any, measure: str | Measure = "euclidean") -> Explanation:
    """What makes two items alike or not: the four binary counts, or each column's share.

    Args:
        a, b: The items, such as two rows, places, sets, documents or point sets.
        measure: A name, or the result of `hf.measure`.

    >>> hf.explain([0, 0], [1, 3], "manhattan").shares
    {0: 0.25, 1: 0.75}
    """
    chosen = resolve(measure, b)
    comparison, first = bind_items(chosen, a, b), np.zeros(1, np.int64)
    apart = float(_score_in_order(comparison, False)[0])
    alike = None
    if chosen.has_similarity:
        alike = float(comparison.similarities_of(first, first, np.array([apart]))[0])
    return comparison.explain(apart, alike)


@verb
def paired(
    x: Any, y: Any, measure: str | Measure = DEFAULT, *, similarity: bool = False
) -> NDArray[Any]:
    """The score of each item of x against the item at the same position in y.

    Args:
        x, y: Collections of one length.
        measure: A name, or the result of `hf.measure`.
        similarity: Whether to give similarities in place of distances.

    >>> hf.paired([[0], [1]], [[2], [5]])
    array([2., 4.])
    """
    chosen = resolve(measure, x if y is None else y, similarity)
    comparison = compare(chosen, x, y)
    if len(comparison.x) != len(comparison.y):
        raise HowfarError(
            f"paired needs as many items in x as in y, not {len(comparison.x):,} and "
            f"{len(comparison.y):,}; pairwise compares every item with every other"
        )
    scores = _score_in_order(comparison, similarity)
    for removed in comparison.removed:
        if removed is not None:
            scores[removed] = np.nan
    return scores


def _score_in_order(comparison: Comparison, similarity: bool) -> Scores:
    each = np.arange(len(comparison.x))
    goal = Goal.SIMILARITY if similarity else Goal.DISTANCE
    scores = comparison.scorer(goal).paired(each, each)
    undefined = np.flatnonzero(np.isnan(scores))
    warn_undefined(comparison, undefined, undefined)
    return scores
