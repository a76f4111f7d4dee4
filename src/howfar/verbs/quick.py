"""Small, plain calls in microseconds: the same kernels, bound once to buffers of their own.

Each function gives None where it does not apply, or where a score is not finite. The verb then
goes its usual way, which has the checks and the messages.
"""

import math
import threading
from collections.abc import Callable, Hashable
from functools import cache
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from howfar.catalogue import registry
from howfar.catalogue.comparison import Fitted, Goal
from howfar.catalogue.measure import Measure, RowMeasure
from howfar.catalogue.row_comparison import RowComparison
from howfar.encoding.bits import BinaryPair, Bits
from howfar.encoding.earth import Sphere, unit_vectors
from howfar.encoding.mixed import Mixed
from howfar.encoding.pair import NormalizedPair
from howfar.engine.scorers.folds import FoldScorer, terms_call
from howfar.engine.sides import DenseSide
from howfar.engine.staged import MOST_SOUGHT, staged_if_built
from howfar.index.store import Index
from howfar.items.grid import Grid
from howfar.kernels.expr import Expr, item
from howfar.prepare import defaults
from howfar.prepare.defaults import Purpose
from howfar.prepare.preparing import prepare
from howfar.results.base import Question
from howfar.results.found import Neighbors
from howfar.runtime.arrays import Floats, Indices, Scores
from howfar.verbs.quick_records import quick_records_distance

_MOST_WIDTH, _MOST_CELLS, _MOST_KEPT = 8192, 100_000, 32
_local = threading.local()


@cache
def _plain_measure(name: str | None) -> RowMeasure | None:
    """The measure between rows that has this name, or that arrays get if none is named."""
    name = defaults.VECTORS if name is None else name
    found = registry.measure(name) if registry.is_measure(name) else None
    return found if isinstance(found, RowMeasure) else None


def _without_options(measure: Any) -> RowMeasure | None:
    if measure is None or type(measure) is str:
        return _plain_measure(measure)
    return measure if isinstance(measure, RowMeasure) and not measure.options else None


class _Ready:
    """Scores every row of `left` against every row of `right`, into `out`."""

    def __init__(self, measure: Measure, shape: tuple[int, int], sample: NDArray[Any]) -> None:
        comparison = cast(RowComparison, prepare([sample, sample], measure, Purpose.PAIR).bind())
        scorer, pair = cast(FoldScorer, comparison.distances()), comparison.form.pair
        given = values = np.empty((sum(shape), scorer.left.layout["values"].shape[1]), scorer.dtype)
        self.pair = pair
        self._rescalings: list[Callable[[], None]] = []
        if isinstance(pair, NormalizedPair):
            given, term = np.empty(values.shape), pair.rescaled("left")
            self._rescalings = [
                terms_call(term, {"raw": given[rows]}, {}, scorer.constants, values[rows])
                for rows in (slice(shape[0]), slice(shape[0], None))
            ]
        self.left, self.right = np.split(given, shape[:1])
        self.out, self.similarities = np.empty((2, *shape), scorer.dtype)
        self.encoded_left = values[: shape[0]]
        sides = [{"values": part} for part in np.split(values, shape[:1])]
        listed = sides[0], sides[1], *np.divmod(np.arange(self.out.size), shape[1])
        self._score = scorer.paired_call(*listed, self.out.reshape(-1))
        self.score_alike = cache(
            lambda: cast(FoldScorer, comparison.scorer(Goal.SIMILARITY)).paired_call(
                *listed, self.similarities.reshape(-1)
            )
        )

    def score(self, left: Any, right: Any = None) -> Scores:
        """Without `right`, the last one stays."""
        self.left[:] = left
        if right is not None:
            self.right[:] = right
        for rescale in self._rescalings[: 1 if right is None else 2]:
            rescale()
        self._score()
        return self.out


def _kept(key: Hashable, make: Callable[..., Any], *arguments: Any) -> Any:
    """Each thread has its own buffers."""
    kept: dict[Any, Any] = _local.__dict__
    if key not in kept:
        if len(kept) >= _MOST_KEPT:
            kept.clear()
        kept[key] = make(*arguments)
    return kept[key]


def _for_vectors(
    measure: Measure, shape: tuple[int, int], width: int, dtype: np.dtype[Any]
) -> _Ready | None:
    if (
        dtype.char in "fd"
        and dtype.isnative
        and 0 < width <= _MOST_WIDTH
        and 0 < math.prod(shape) * (width + 8) <= _MOST_CELLS
    ):
        return _Ready(measure, shape, np.ones(width, dtype))
    return None


def _as_vectors(a: Any, b: Any) -> tuple[Any, Any] | None:
    if type(a) is not np.ndarray or type(b) is not np.ndarray:
        plain = isinstance(a, list | tuple) and isinstance(b, list | tuple)
        if not (plain and all(type(v) in (float, int) and abs(v) <= 2**53 for v in (*a, *b))):
            return None
        a, b = np.array(a, np.float64), np.array(b, np.float64)
    return (a, b) if a.ndim == 1 and a.shape == b.shape and a.dtype == b.dtype else None


def quick_distance(a: Any, b: Any, measure: Any) -> float | None:
    """For two vectors of floats, places, mixed records, or sets of strings and whole numbers."""
    if isinstance(measure, RowMeasure) and measure.encoder is Mixed:
        return quick_records_distance(a, b, measure)
    if (measure := _without_options(measure)) is None:
        return None
    if measure.encoder is Bits and measure.likeness is not None:
        return _between_sets(a, b, measure)
    is_on_sphere = measure.encoder is Sphere
    if not (measure.shows_nan or is_on_sphere) or (both := _as_vectors(a, b)) is None:
        return None
    a, b = both
    if is_on_sphere:
        if a.dtype != np.float64 or len(a) != 2 or not (np.abs(both) <= (90, 360)).all():
            return None
        ready = _kept(measure, _Ready, measure, (1, 1), a)
        return ready.score(*unit_vectors(np.array(both))).item()
    key = measure, (1, 1), len(a), a.dtype
    if (ready := _kept(key, _for_vectors, *key)) is None:
        return None
    distance = ready.score(a, b).item()
    return distance if math.isfinite(distance) else None


class _CountedPair(BinaryPair):
    """Two sets whose shared members have been counted."""

    @property
    def both(self) -> Expr:
        return item("left", "values", np.float64)


def _for_sets(measure: RowMeasure) -> tuple[Floats, Callable[[], None]]:
    """The slots are the shared members, the two sizes, and the distance."""
    slots, first = np.empty((4, 1, 1)), np.zeros(1, np.int64)
    formula = measure.distance(_CountedPair("float64", unlearned=False))
    left, right = ({"values": slots[0], "size": slots[at]} for at in (1, 2))
    scorer = FoldScorer(formula, DenseSide.of(left), DenseSide.of(right), {})
    return slots.reshape(-1), scorer.paired_call(left, right, first, first, slots[3, 0])


def _between_sets(a: Any, b: Any, measure: RowMeasure) -> float | None:
    if not (
        {type(a), type(b)} <= {set, frozenset} and {*map(type, a), *map(type, b)} <= {str, int}
    ):
        return None
    slots, score = _kept(measure, _for_sets, measure)
    slots[:3] = len(a & b), len(a), len(b)
    score()
    return float(slots[3])


def quick_matrix(x: Any, y: Any, measure: Any) -> Scores | None:
    """For two small arrays of floats."""
    if not type(x) is type(y) is np.ndarray:
        return None
    if (measure := _without_options(measure)) is None or not measure.shows_nan:
        return None
    if x.ndim != 2 or x.shape[1:] != y.shape[1:] or x.dtype != y.dtype:
        return None
    key = measure, (len(x), len(y)), x.shape[1], x.dtype
    if (ready := _kept(key, _for_vectors, *key)) is None:
        return None
    scores = ready.score(x, y)
    return scores.copy() if math.isfinite(scores.max()) else None


def quick_nearest(x: Any, index: Index, asked: Any, k: int) -> Neighbors | None:
    """For one row of floats, and an index of such rows under its own measure."""
    now = index.snapshot
    if type(x) is not np.ndarray or (measure := _without_options(now.measure)) is None:
        return None
    if not measure.shows_nan or not (asked is None or _without_options(asked) is measure):
        return None
    if now.removed is not None or not isinstance(rows := now.contents.items, Grid):
        return None
    if x.shape != (1, rows.shape[1]) or rows.dtypes != {x.dtype} or k > len(rows):
        return None
    if (fitted := now.contents.fitted) is None:
        return None
    found = _among_all(x, rows, measure, fitted) or _in_stages(x, rows, measure, fitted, k)
    if found is None:
        return None
    ready, columns = found
    scores = ready.out[0, : len(columns)]
    near = (scores <= np.partition(scores, k - 1)[k - 1]).nonzero()[0]
    indices, similarities = near[scores[near].argsort(kind="stable")[None, :k]], None
    if measure.has_similarity:
        ready.score_alike()()
        similarities = ready.similarities[0][indices]
    question = Question(measure.name, (1, len(rows)), (None, rows.labels), alone=False)
    return Neighbors(columns[indices], scores[indices], similarities, question)


def _among_all(
    x: Scores, rows: Grid, measure: RowMeasure, fitted: Fitted
) -> tuple[_Ready, Indices] | None:
    """For a small index. Gives what holds the scores, and the rows that they are of."""
    own = fitted.buffers
    if not hasattr(own, "ready"):
        own.ready = _for_vectors(measure, (1, len(rows)), x.shape[1], x.dtype)
        if own.ready is not None:
            own.ready.score(x, rows.numbers(slice(None), x.dtype))
    if own.ready is None or not math.isfinite(own.ready.score(x).max()):
        return None
    return own.ready, np.arange(len(rows))


def _in_stages(
    x: Scores, rows: Grid, measure: RowMeasure, fitted: Fitted, k: int
) -> tuple[_Ready, Indices] | None:
    """As `_among_all`, for a large index whose usual way has built its stages."""

    def ready_for(count: int) -> Any:
        places = -(-count // 8) * 8 if 1 < count <= 64 else 1 << (count - 1).bit_length()
        key = measure, (1, places), x.shape[1], x.dtype
        return _kept(key, _for_vectors, *key)

    def score(columns: Indices) -> Scores | None:
        ready = ready_for(len(columns))
        if ready is None:
            return None
        own = rows.numbers(np.resize(columns, len(ready.right)), x.dtype)
        return cast(Scores, ready.score(x, own)[0, : len(columns)])

    if k > MOST_SOUGHT or measure.geometry is None or (single := ready_for(1)) is None:
        return None
    if (side := fitted.side_if_built(single.pair)) is None:
        return None
    if (staged := staged_if_built(side)) is None:
        return None
    single.score(x, x)
    found = staged.nearest(single.encoded_left[0], k, measure.geometry, score)
    return None if found is None else (ready_for(len(found[0])), found[0])
