"""The verbs for one pair, or for a list of pairs."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from howfar.catalogue.comparison import Comparison, Goal
from howfar.catalogue.registry import MeasureLike
from howfar.core.arrays import Indices, Scores
from howfar.core.messages import HowfarError
from howfar.prepare.defaults import Purpose
from howfar.prepare.plan import Plan
from howfar.prepare.preparing import prepare
from howfar.results.explanation import Explanation
from howfar.verbs.ready import ready_score
from howfar.verbs.steps import at_positions, question_of, require_similarity, verb, warn_undefined

_FIRST = np.zeros(1, np.int64)


@verb
def distance(a: Any, b: Any, measure: MeasureLike = None) -> float:
    """The distance between two items.

    Args:
        a, b: The items, such as two rows, places, sets, documents or point sets.
        measure: A name, or the result of `hf.measure`.

    >>> hf.distance([0, 0], [3, 4])
    5.0
    """
    if (quick := ready_score(a, b, measure)) is not None:
        return quick
    return _score_of_pair(a, b, measure, similarity=False)


@verb
def similarity(a: Any, b: Any, measure: MeasureLike = None) -> float:
    """The similarity of two items, under a measure that has one.

    Args:
        a, b: The items, such as two rows, places, sets, documents or point sets.
        measure: A name, or the result of `hf.measure`.

    >>> hf.similarity({"a", "b"}, {"b"}, "jaccard")
    0.5
    """
    if (quick := ready_score(a, b, measure, similarity=True)) is not None:
        return quick
    return _score_of_pair(a, b, measure, similarity=True)


def _score_of_pair(a: Any, b: Any, measure: MeasureLike, similarity: bool) -> float:
    """Score a pair, and warn of what was left out, since a bare number shows no notes."""
    plan = prepare([a, b], measure, Purpose.PAIR)
    plan.notes.warn_of_omissions()
    return float(_scores_of(plan.bind(), similarity, _FIRST, _FIRST)[0])


@verb
def explain(a: Any, b: Any, measure: MeasureLike = None) -> Explanation:
    """What makes two items alike or not: the four binary counts, or each column's share.

    Args:
        a, b: The items, such as two rows, places, sets, documents or point sets.
        measure: A name, or the result of `hf.measure`.

    >>> hf.explain([0, 0], [1, 3], "manhattan").shares
    {0: 0.25, 1: 0.75}
    """
    return explained(prepare([a, b], measure, Purpose.PAIR))


def explained(plan: Plan) -> Explanation:
    comparison = plan.bind()
    apart = float(_scores_of(comparison, False, _FIRST, _FIRST)[0])
    alike = None
    if plan.measure.has_similarity:
        alike = float(comparison.similarities_of(_FIRST, _FIRST, np.array([apart]))[0])
    return replace(comparison.explain(apart, alike), notes=list(plan.notes))


@verb
def paired(
    x: Any, y: Any, measure: MeasureLike = None, *, similarity: bool = False
) -> NDArray[Any]:
    """The score of each item of x against the item at the same position in y.

    Args:
        x, y: Collections of one length.
        measure: A name, or the result of `hf.measure`.
        similarity: Whether to give similarities in place of distances.

    >>> hf.paired([[0], [1]], [[2], [5]])
    array([2., 4.])
    """
    plan = prepare([x, y], measure)
    plan.notes.warn_of_omissions()
    question = question_of(plan, comparison := plan.bind())
    if question.shape[0] != question.shape[1]:
        raise HowfarError(
            "paired needs as many items in x as in y, not {:,} and {:,}; pairwise compares every "
            "item with every other".format(*question.shape)
        )
    known = [positions for positions in question.positions if positions is not None]
    if not known:
        each = np.arange(len(comparison.x))
        return _scores_of(comparison, similarity, each, each)
    both = np.intersect1d(known[0], known[-1])
    rows, columns = question.items(0, both), question.items(1, both)
    scores = _scores_of(comparison, similarity, rows, columns)
    return at_positions(scores, both, question.shape[0])


def _scores_of(comparison: Comparison, similarity: bool, rows: Indices, columns: Indices) -> Scores:
    if similarity:
        require_similarity(comparison.measure)
    goal = Goal.SIMILARITY if similarity else Goal.DISTANCE
    scores = comparison.scorer(goal).paired(rows, columns)
    undefined = np.isnan(scores)
    warn_undefined(comparison, rows[undefined], columns[undefined])
    return scores
