"""Each item's nearest."""

from typing import Any

import numpy as np

from howfar.catalogue.measure import Measure
from howfar.compare.comparison import Comparison, Goal
from howfar.compare.rules import Asked
from howfar.engine.best import Best, with_places
from howfar.engine.tiles import Skip
from howfar.index.store import Index
from howfar.results import Neighbors
from howfar.runtime.settings import require_places, whole_number
from howfar.verbs.quick import quick_nearest
from howfar.verbs.steps import DEFAULT, compared_anywhere, question_of, resolve, run, verb


@verb
def nearest(
    x: Any,
    y: Any = None,
    measure: str | Measure = DEFAULT,
    *,
    k: int = 5,
    same: Any = None,
    different: Any = None,
    among: Any = None,
) -> Neighbors:
    """For each item of x, its k nearest in y, or among the other items of x.

    Ties go to the lower index. Where there are fewer than k, the rest hold -1 and NaN.

    Args:
        x: A collection of items.
        y: The collection searched, or an `Index` of it. By default, x itself.
        measure: A name, or the result of `hf.measure`. By default, the index's or "euclidean".
        k: How many for each item.
        same: Only pairs of one group. A column's name or a list of them, which are then not
            compared; or a label for each item; or a tuple of labels for x and for y.
        different: Only pairs from different groups, given in the same way.
        among: True for each item of y that may be found.

    >>> hf.nearest([[0], [10]], [[9], [2], [4]], k=2).indices
    array([[1, 2],
           [0, 2]])
    """
    chosen, k = resolve(measure, x if y is None else y), whole_number("k", k)
    is_plain = same is None and different is None and among is None
    if (
        is_plain
        and isinstance(y, Index)
        and chosen is y.measure
        and (quick := quick_nearest(x, y, k)) is not None
    ):
        return quick
    with compared_anywhere(chosen, x, y, Asked(same, different, among)) as comparison:
        return _search(comparison, k, y is None)


def _search(comparison: Comparison, k: int, alone: bool) -> Neighbors:
    scorer = comparison.scorer(Goal.CLOSEST)
    count, columns = scorer.shape
    require_places(count, k, columns)
    reducer = Best(scorer.shape, max(1, min(k, columns)), scorer.dtype)
    run(comparison, scorer, reducer, Skip.SELF if alone else Skip.NOTHING)
    indices, distances = with_places(*reducer.by_row(), k)
    similarities = None
    if comparison.measure.has_similarity:
        filled, similarities = np.nonzero(indices >= 0), np.full_like(distances, np.nan)
        similarities[filled] = comparison.similarities_of(
            filled[0], indices[filled], distances[filled]
        )
    return Neighbors(indices, distances, similarities, question_of(comparison, alone))
