"""The verbs. Each checks its arguments, binds the measure, runs the engine and wraps the result."""

import math
from numbers import Real
from typing import Any, Literal, cast, overload

import numpy as np
from numpy.typing import NDArray

from howfar.catalogue import registry
from howfar.catalogue.measure import Comparison, Measure
from howfar.catalogue.sets import SetMeasure
from howfar.catalogue.single import quick_distance
from howfar.engine.reducers import PAIR_BYTES, Best, Everything, Within, mirror
from howfar.engine.tiles import Indices, Reducer, Scorer, Scores, Skip
from howfar.errors import HowfarError, listing, warn
from howfar.index import Index
from howfar.results import Explanation, Matrix, Neighbors, Pairs, Question, Transport
from howfar.settings import require_memory, whole_number


class _Default(str):
    """Tells the default from a "euclidean" that was typed, since an Index brings its own."""


_DEFAULT = _Default("euclidean")
_MIRROR_WORK = 200  # a cheaper pair is scored again faster than it is copied


def distance(a: Any, b: Any, measure: str | Measure = "euclidean") -> float:
    """The distance between two items."""
    if (quick := quick_distance(a, b, measure)) is not None:
        return quick
    chosen = _resolve(measure, b)
    return float(_score_in_order(chosen, chosen._compare_items(a, b), False)[0])


def similarity(a: Any, b: Any, measure: str | Measure = "euclidean") -> float:
    """The similarity of two items, under a measure that has one."""
    chosen = _resolve(measure, b, similarity=True)
    return float(_score_in_order(chosen, chosen._compare_items(a, b), True)[0])


def explain(a: Any, b: Any, measure: str | Measure = "euclidean") -> Explanation:
    """What makes two items alike or not: the four binary counts, or each column's share."""
    chosen = _resolve(measure, b)
    comparison, first = chosen._compare_items(a, b), np.zeros(1, np.int64)
    apart = float(_score_in_order(chosen, comparison, False)[0])
    alike = _similarities(chosen, comparison, first, first, np.array([apart]))
    found = comparison.explain(apart, None if alike is None else float(alike[0]))
    return found if comparison.with_evidence is None else comparison.with_evidence(found)


def paired(
    x: Any, y: Any, measure: str | Measure = _DEFAULT, *, similarity: bool = False
) -> NDArray[Any]:
    """The distance, or similarity, of each item of x to the item at the same position in y."""
    chosen = _resolve(measure, x if y is None else y, similarity)
    comparison = _bind(chosen, x, y)
    if len(comparison.x) != len(comparison.y):
        raise HowfarError(
            f"paired needs as many items in x as in y, not {len(comparison.x):,} and "
            f"{len(comparison.y):,}; pairwise compares every item with every other"
        )
    return _score_in_order(chosen, comparison, similarity)


@overload
def pairwise(
    x: Any,
    y: Any = None,
    measure: str | Measure = _DEFAULT,
    *,
    similarity: bool = False,
    condensed: bool = False,
    out: NDArray[Any] | None = None,
    labeled: Literal[False] = False,
) -> NDArray[Any]: ...
@overload
def pairwise(
    x: Any,
    y: Any = None,
    measure: str | Measure = _DEFAULT,
    *,
    similarity: bool = False,
    out: NDArray[Any] | None = None,
    labeled: Literal[True],
) -> Matrix: ...
def pairwise(
    x: Any,
    y: Any = None,
    measure: str | Measure = _DEFAULT,
    *,
    similarity: bool = False,
    condensed: bool = False,
    out: NDArray[Any] | None = None,
    labeled: bool = False,
) -> NDArray[Any] | Matrix:
    """The distance, or similarity, of every item of x to every item of y, or of x.

    `condensed` gives only the pairs above the diagonal, in the order of SciPy's `pdist`.
    `out` is an array to fill. `labeled` gives a `Matrix`, which carries the items' labels.
    """
    chosen = _resolve(measure, x if y is None else y, similarity)
    if condensed and (y is not None or labeled):
        raise HowfarError("condensed=True is for x against itself; leave out y and labeled=")
    comparison = _bind(chosen, x, y)
    count, columns = len(comparison.x), len(comparison.y)
    shape = (count * (count - 1) // 2,) if condensed else (count, columns)
    if out is None:
        require_memory(
            math.prod(shape) * comparison.dtype.itemsize,
            f"a matrix of {count:,} by {columns:,}",
            "nearest and pairs find the close items without one",
        )
        out = np.empty(shape, comparison.dtype)
    else:
        _check_out(out, shape, comparison.dtype, (x, y))
    scorer = comparison.similarities() if similarity else comparison.distances()
    reducer = Everything(out, columns, condensed)
    halved = y is None and chosen.symmetric and (scorer.pair_work > _MIRROR_WORK) and not condensed
    skip = Skip.LOWER if condensed else Skip.MIRRORED if halved else Skip.NOTHING
    _run(chosen, comparison, scorer, reducer, skip)
    if halved:
        mirror(out)
    return Matrix(out, _question(chosen, comparison, y is None), similarity) if labeled else out


def nearest(x: Any, y: Any = None, measure: str | Measure = _DEFAULT, *, k: int = 5) -> Neighbors:
    """For each item of x, its k nearest in y, or among the other items of x.

    Ties go to the lower index. Where there are fewer than k, the rest hold -1 and NaN.
    """
    chosen, k = _resolve(measure, x if y is None else y), whole_number("k", k)
    comparison = _bind(chosen, x, y)
    scorer = comparison.searcher(False)
    count, columns = scorer.shape
    require_memory(count * k * 24, f"{k:,} neighbors for each of {count:,} items", "lower k")
    reducer = Best(scorer.shape, max(1, min(k, columns)), scorer.dtype)
    _run(chosen, comparison, scorer, reducer, Skip.SELF if y is None else Skip.NOTHING)
    indices, distances = reducer.by_row()
    if k > reducer.size:
        padding = ((0, 0), (0, k - reducer.size))
        indices = np.pad(indices, padding, constant_values=-1)
        distances = np.pad(distances, padding, constant_values=np.nan)
    similarities = None
    if chosen.has_similarity:
        filled, similarities = np.nonzero(indices >= 0), np.full_like(distances, np.nan)
        similarities[filled] = _similarities(
            chosen, comparison, filled[0], indices[filled], distances[filled]
        )
    return Neighbors(indices, distances, similarities, _question(chosen, comparison, y is None))


def pairs(
    x: Any,
    y: Any = None,
    measure: str | Measure = _DEFAULT,
    *,
    within: float | None = None,
    at_least: float | None = None,
    top: int | None = None,
) -> Pairs:
    """The pairs `within` a distance, or with `at_least` a similarity, or the `top` closest.

    Thresholds are inclusive, and `top` may be added to one to cap the number of pairs.
    Without y, each pair of x comes once, with left < right.
    """
    chosen = _resolve(measure, x if y is None else y, similarity=at_least is not None)
    if (within, at_least, top) == (None,) * 3 or (within is not None and at_least is not None):
        raise HowfarError("pairs needs one of within= (a distance), at_least= (a similarity), top=")
    _check_threshold("within", within, 0 if chosen.range[0] == 0 else -math.inf, math.inf)
    _check_threshold("at_least", at_least, -math.inf, 1 - chosen.range[0])
    top = None if top is None else whole_number("top", top)
    comparison = _bind(chosen, x, y)
    by_similarity = at_least is not None and top is None
    scorer = comparison.searcher(by_similarity)
    reducer: Best | Within
    if top is not None:
        size = max(1, min(top, math.prod(scorer.shape)))
        require_memory(size * PAIR_BYTES, f"the top {size:,} pairs", "ask for fewer")
        reducer = Best(scorer.shape, size, scorer.dtype, overall=True)
    else:
        reducer = Within(within if at_least is None else -at_least, scorer.dtype)  # type: ignore[arg-type]
    _run(chosen, comparison, scorer, reducer, Skip.LOWER if y is None else Skip.NOTHING)
    left, right, scores = reducer.found()
    distances = comparison.distances().paired(left, right) if by_similarity else scores
    similarities = (
        -scores if by_similarity else _similarities(chosen, comparison, left, right, distances)
    )
    order = np.lexsort((right, left, distances))
    if within is not None:
        order = order[distances[order] <= Within(within, scorer.dtype).limit]
    if at_least is not None and similarities is not None:
        order = order[similarities[order] >= Within(at_least, scorer.dtype).limit]
    similarities = None if similarities is None else similarities[order]
    question = _question(chosen, comparison, y is None)
    return Pairs(left[order], right[order], distances[order], similarities, question)


def transport(a: Any, b: Any, ground: str | Measure = "euclidean", p: float = 1) -> Transport:
    """The cheapest way to move one point set onto another, at a cost of distance ** p a unit."""
    chosen = cast(SetMeasure, registry.measure("wasserstein", ground=ground, p=p))
    return chosen._compare_items(a, b).transport()


def _resolve(measure: str | Measure, second: Any, similarity: bool = False) -> Measure:
    if registry.is_measure(second):
        raise HowfarError(
            f"{second!r} is a measure, but it stands where the second input goes; "
            f"write measure={second!r}"
        )
    chosen = registry.measure(measure)
    if isinstance(second, Index) and (
        measure is _DEFAULT or (isinstance(measure, str) and chosen.name == second.measure.name)
    ):
        chosen = second.measure
    if similarity and not chosen.has_similarity:
        others = [entry.name for entry in registry.measures() if entry.has_similarity]
        raise HowfarError(
            f"{chosen.name} is a distance and has no similarity; "
            f"these have one: {listing(others, 40)}"
        )
    return chosen


def _bind(measure: Measure, x: Any, y: Any) -> Comparison:
    return measure._compare(*(side._side if isinstance(side, Index) else side for side in (x, y)))


def _check_threshold(name: str, value: Any, least: float, greatest: float) -> None:
    if value is not None and not (isinstance(value, Real) and least <= float(value) <= greatest):
        kind = (
            f"a similarity, at most {greatest:g}" if name == "at_least" else "a distance, 0 or more"
        )
        raise HowfarError(f"{name} must be {kind}, not {value!r}")


def _check_out(
    out: Any, shape: tuple[int, ...], dtype: np.dtype[Any], inputs: tuple[Any, Any]
) -> None:
    fits = isinstance(out, np.ndarray) and out.shape == shape and out.dtype == dtype
    if not (fits and out.flags.c_contiguous and out.flags.writeable and out.flags.aligned):
        raise HowfarError(f"out must be a writable, contiguous {dtype} array of shape {shape}")
    if any(isinstance(side, np.ndarray) and np.may_share_memory(out, side) for side in inputs):
        raise HowfarError("out overlaps an input, which would be overwritten; use another array")


def _question(measure: Measure, comparison: Comparison, alone: bool) -> Question:
    x, y = comparison.x, comparison.y
    return Question(measure.name, (len(x), len(y)), (x.labels, y.labels), alone, comparison)


def _similarities(
    measure: Measure, comparison: Comparison, rows: Indices, columns: Indices, distances: Scores
) -> Scores | None:
    return comparison.similarities_of(rows, columns, distances) if measure.has_similarity else None


def _score_in_order(measure: Measure, comparison: Comparison, similarity: bool) -> Scores:
    each = np.arange(len(comparison.x))
    scores = (comparison.similarities() if similarity else comparison.distances()).paired(
        each, each
    )
    undefined = np.flatnonzero(np.isnan(scores))
    _warn_undefined(measure, comparison, undefined, undefined)
    return scores


def _run(
    measure: Measure, comparison: Comparison, scorer: Scorer, reducer: Reducer, skip: Skip
) -> None:
    partners = scorer.run(reducer, skip)
    rows = np.flatnonzero(partners >= 0)
    _warn_undefined(measure, comparison, rows, partners[rows])


def _warn_undefined(
    measure: Measure, comparison: Comparison, rows: Indices, columns: Indices
) -> None:
    """Name the items behind the NaN scores, given some of the pairs that had one."""
    if not len(rows):
        return
    x, y = comparison.x, comparison.y
    bad_x, bad_y = comparison.undefined_items()
    named = [
        f"row{'s' * (len(bad) > 1)} {listing([side.row_name(row) for row in bad])} of {side.title}"
        for side, bad in ([(x, bad_x)] if x is y else [(x, bad_x), (y, bad_y)])
        if len(bad)
    ]
    others = np.flatnonzero(~np.isin(rows, bad_x) & ~np.isin(columns, bad_y))[:3]
    if len(others):
        examples = [f"({x.row_name(rows[at])}, {y.row_name(columns[at])})" for at in others]
        named.append(f"pairs such as {', '.join(examples)}")
    warn(f"{measure.name} is undefined for {' and '.join(named)}: {comparison.why_undefined()}")
