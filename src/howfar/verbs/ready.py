"""Small calls in microseconds, from one cache of scorers that are bound to buffers of their own.

The first call with some layout is prepared as any other is, and later ones reuse its kernels. Each
function gives None where it does not apply, or where a score is not finite. The verb then goes its
usual way, which has the checks and the messages.
"""

import math
import sys
import threading
from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache, partial
from typing import Any, cast

import numpy as np

from howfar.catalogue import registry
from howfar.catalogue.bits import BinaryPair, Bits
from howfar.catalogue.comparison import Fitted, Goal, RowComparison
from howfar.catalogue.measure import Measure, RowMeasure, Unnamed
from howfar.catalogue.pair import Formula
from howfar.catalogue.records import CountsOrBits
from howfar.catalogue.strings import StringMeasure, between_two
from howfar.core.arrays import Indices, Scores
from howfar.core.messages import HowfarError
from howfar.data.base import is_dataset
from howfar.data.columns import EXACT_INTEGERS
from howfar.data.grid import Grid
from howfar.engine.kernels.expr import Expr, item
from howfar.engine.scorers.folds import paired_call
from howfar.engine.staged import MOST_SOUGHT, staged_if_built
from howfar.io.options import UNKNOWN_CODES
from howfar.prepare import defaults
from howfar.prepare.defaults import Purpose
from howfar.prepare.plan import Storage
from howfar.prepare.preparing import prepare
from howfar.results.base import Question
from howfar.results.found import Neighbors

_MOST_WIDTH, _MOST_CELLS, _MOST_LAYOUTS = 8192, 100_000, 32
_NUMBERS = frozenset({float, int, bool, np.float64, np.int64, np.bool_})
_UNKNOWN_CODES = frozenset(UNKNOWN_CODES)
_by_name = threading.local()  # the scorers of measures that are given by name

Between = Callable[[Any, Any, bool], float | None]
"""Gives the distance of two items, or with True their similarity."""


@lru_cache(maxsize=256)
def _named(name: str | None) -> Measure | None:
    return registry.measure(name) if name is None or registry.is_measure(name) else None


def _cached(measure: Any, make: Callable[..., Any], *layout: Hashable, example: Any = ()) -> Any:
    """The scorer that `make` gives for this layout. Each thread has its own, with the measure."""
    if is_name := measure is None or type(measure) is str:
        kept: dict[Any, Any] = _by_name.__dict__.setdefault(cast(str, measure), {})
    elif isinstance(measure, Measure):
        kept = measure.cache.once("ready", threading.local).__dict__
    else:
        return None
    if (key := (make, layout)) not in kept:
        if len(kept) >= _MOST_LAYOUTS:
            kept.clear()
        measure = _named(measure) if is_name else measure
        # The layout of counts or bits depends on the values.
        can_be_kept = measure is not None and not isinstance(measure, CountsOrBits)
        kept[key] = make(measure, *(example or layout)) if can_be_kept else None
    return kept[key]


class _Ready:
    """Scores a few rows against a few others."""

    def __init__(self, comparison: RowComparison, shape: tuple[int, int]) -> None:
        self.comparison, self.measure, given = comparison, comparison.measure, comparison.given
        slots = partial(comparison.encoder.slots, dtype=given.dtype, form=comparison.form)
        if shape == (1, 1):  # one pair is encoded in one go
            self.left = self.right = slots((2, given.width))
        else:
            self.left, self.right = (slots((count, given.width)) for count in shape)
        self._out = np.empty(shape, comparison.dtype)
        self._calls: dict[bool, Callable[[], None]] = {}

    def load(self, left: Any, right: Any = None) -> None:
        """Encode rows, under a measure that shows NaN. Without `right`, the last ones stay."""
        self.left.cells[: len(left)] = left
        if right is not None:
            self.right.cells[-len(right) :] = right
            if self.right.refresh is not None and self.right is not self.left:
                self.right.refresh()
        if self.left.refresh is not None:
            self.left.refresh()

    def scores(self, similarity: bool = False) -> Scores:
        """Score the rows that were loaded last. The next call overwrites the result."""
        if similarity not in self._calls:
            scoring = self.comparison.scoring(Goal.SIMILARITY if similarity else Goal.DISTANCE)
            rows, columns = np.divmod(np.arange(self._out.size), self._out.shape[1])
            sides, out = (self.left.parts, self.right.parts), self._out.reshape(-1)
            pairs = rows, columns + (self.left is self.right)
            call = paired_call(scoring.formula, scoring.constants, sides, pairs, out)
            self._calls[similarity] = call
        self._calls[similarity]()
        return self._out

    def between(self, a: Any, b: Any, similarity: bool, are_exact: bool = False) -> float | None:
        """Score two rows. `are_exact` says that no cell is NaN, or too large for a float."""
        measure, (cells, _, refresh) = self.measure, self.left
        if similarity and not measure.has_similarity:
            return None
        cells[0], cells[1] = a, b
        if not measure.shows_nan:
            are_exact = are_exact or np.abs(cells).max() < EXACT_INTEGERS
            if not (are_exact and self.comparison.encoder.admits(cells)):
                return None
        if refresh is not None:
            refresh()
        score: float = self.scores(similarity).item()
        return score if math.isfinite(score) else None


def _between_records(
    ready: _Ready, columns: list[tuple[Any, Any]], a: Any, b: Any, similarity: bool
) -> float | None:
    """For records like the first pair. `columns` has each cell's key, and its codes or None."""
    try:
        left = [a[key] if codes is None else codes[a[key]] for key, codes in columns]
        right = [b[key] if codes is None else codes[b[key]] for key, codes in columns]
    except KeyError:  # a category that the reference lacks
        return None
    for cell in left + right:
        if cell in _UNKNOWN_CODES or not abs(cell) < EXACT_INTEGERS:
            return None
    return ready.between(left, right, similarity, are_exact=True)


def _for_records(measure: Measure, a: Any, b: Any) -> Between | None:
    """Prepare the first pair, and check that any pair like it needs only its codes."""
    has_reference, is_named = "reference" in measure.options, isinstance(a, dict)
    cells = [*a.values(), *b.values()] if is_named else [*a, *b]
    kinds = set(map(type, cells))
    # Without a reference, what the reader makes of two records depends on their values.
    if not kinds <= _NUMBERS | ({str} if has_reference else set()):
        return None
    if not isinstance(measure, RowMeasure | Unnamed) or "bins" in measure.options:
        return None
    if is_named and not (has_reference or measure.name):
        return None
    plan = prepare([a, b], measure, Purpose.PAIR)
    comparison, dataset = cast(RowComparison, plan.bind()), plan.operands[0].dataset
    given, codes = comparison.given, comparison.encoder.cell_codes(comparison.given)
    if codes is None or not _is_plain(comparison) or plan.notes.has_omissions:
        return None
    if dataset is not None and dataset.options.given("na", "normalize"):
        return None
    keys: Sequence[Any] = range(len(a))
    if dataset is not None:
        by_column = dict(zip(dataset.sheet.columns, a if is_named else keys, strict=False))
        keys = [name if is_named else by_column[name] for name in dataset.features]
    if len(keys) != given.layout.shape[1] or (is_named and not a.keys() & b.keys() >= set(keys)):
        return None
    columns = [(keys[at], known) for at, known in zip(given.kept, codes, strict=True)]
    if any(str in (type(a[key]), type(b[key])) for key, known in columns if known is None):
        return None  # text that spells a number or a date is for the reader
    return partial(_between_records, _Ready(comparison, (1, 1)), columns)


def _is_plain(comparison: RowComparison) -> bool:
    given, form = comparison.given, comparison.form
    has_residues = any(side.has_residues for side in given.sides)
    return not (given.is_sparse or form.pair.gaps or has_residues or form.exact)


def _for_vectors(
    measure: Measure, shape: tuple[int, int], width: int, dtype: np.dtype[Any]
) -> _Ready | None:
    """For rows of floats, under a measure that takes each cell as it is."""
    is_small = 0 < width <= _MOST_WIDTH and 0 < math.prod(shape) * (width + 8) <= _MOST_CELLS
    if not (is_small and dtype in ("f4", "f8") and isinstance(measure, RowMeasure | Unnamed)):
        return None
    if measure.options.keys() & {"bins", "weights"} or is_dataset(measure.options.get("reference")):
        return None
    try:
        row = np.ones(width, dtype)
        comparison = cast(RowComparison, prepare([row, row], measure, Purpose.PAIR).bind())
    except HowfarError:
        return None
    codes = comparison.encoder.cell_codes(comparison.given)
    is_as_it_is = codes == [None] * width and _is_plain(comparison)
    return _Ready(comparison, shape) if is_as_it_is else None


class _CountedPair(BinaryPair):
    """Two sets whose shared members have been counted."""

    @property
    def both(self) -> Expr:
        return item("left", "values", np.float64)


def _for_sets(measure: Measure) -> Between | None:
    """Scores two Python sets from their sizes and the size of their intersection."""
    chosen: Any = defaults.with_default(measure, defaults.MEMBERS) if not measure.options else None
    if not (isinstance(chosen, RowMeasure) and chosen.encoder is Bits and chosen.likeness):
        return None
    slots, first = np.empty(4), np.zeros(1, np.int64)
    sides = [{"values": slots[:1, None], "size": slots[at, None, None]} for at in (1, 2)]
    pair = _CountedPair("float64", unlearned=False)
    formulas = chosen.distance(pair), cast(Formula, chosen.similarity)(pair)
    calls = [paired_call(formula, {}, sides, (first, first), slots[3:]) for formula in formulas]

    def between(a: Any, b: Any, similarity: bool) -> float | None:
        if not {*map(type, a), *map(type, b)} <= {str, int}:
            return None
        slots[:3] = len(a & b), len(a), len(b)
        calls[similarity]()
        return float(slots[3])

    return between


def _for_strings(measure: Measure) -> Between | None:
    return partial(between_two, measure) if isinstance(measure, StringMeasure) else None


def _as_record(source: Any) -> Any:
    """A dict or a list of the cells, if that is what the item is to the reader."""
    kind, series = type(source), getattr(sys.modules.get("pandas"), "Series", None)
    is_row = kind in (dict, list, tuple, series) or (kind is np.ndarray and source.ndim == 1)
    if not is_row or len(source) > _MOST_WIDTH:
        return None
    if kind in (dict, list, tuple):
        return list(source) if kind is tuple else source
    if kind is np.ndarray:
        is_exact = source.dtype == np.float64 or source.dtype.kind in "bi"
        return source.tolist() if is_exact else None
    names = source.index.tolist()
    is_plain = source.dtype in (object, np.float64) and source.index.is_unique
    is_named = set(map(type, names)) == {str}
    return dict(zip(names, source.tolist(), strict=True)) if is_plain and is_named else None


def _layout(record: Any) -> Hashable:
    """The keys and the types of a record's cells."""
    if type(record) is dict:
        return *record, *map(type, record.values())
    return tuple(map(type, record))


def ready_score(a: Any, b: Any, measure: Any, similarity: bool = False) -> float | None:
    """The score of two vectors, places, records, sets or strings."""
    between, kind = None, type(a)
    if kind is np.ndarray is type(b) and a.ndim == 1 and a.shape == b.shape and a.dtype == b.dtype:
        if ready := _cached(measure, _for_vectors, (1, 1), len(a), a.dtype):
            return ready.between(a, b, similarity)
    elif kind in (set, frozenset) and type(b) in (set, frozenset):
        between = _cached(measure, _for_sets)
    elif kind is str is type(b):
        between = _cached(measure, _for_strings)
    if between is None and (a := _as_record(a)) and type(a) is type(b := _as_record(b)):
        between = _cached(measure, _for_records, _layout(a), _layout(b), example=(a, b))
    return None if between is None else between(a, b, similarity)


def ready_matrix(x: Any, y: Any, measure: Any) -> Scores | None:
    """The distances between two small arrays of floats."""
    are_tables = type(x) is type(y) is np.ndarray and x.ndim == 2
    if not (are_tables and x.shape[1:] == y.shape[1:] and x.dtype == y.dtype):
        return None
    measure = defaults.VECTORS if measure is None else measure
    ready = _cached(measure, _for_vectors, (len(x), len(y)), x.shape[1], x.dtype)
    if ready is None or not ready.measure.shows_nan:
        return None
    ready.load(x, y)
    scores: Scores = ready.scores()
    return scores.copy() if math.isfinite(scores.max()) else None


def ready_nearest(x: Any, searched: Any, asked: Any, k: int) -> Neighbors | None:
    """The nearest to one row of floats, in an index of such rows under its own measure."""
    if type(x) is not np.ndarray or not isinstance(searched, Storage):
        return None
    measure = searched.measure
    is_own = asked is None or asked is measure or (type(asked) is str and _named(asked) is measure)
    if not (is_own and isinstance(measure, RowMeasure) and measure.shows_nan) or measure.options:
        return None
    offer = searched.offer(may_mask_removed=True)
    if offer.positions is not None or offer.allowed is not None or offer.fit_for is None:
        return None
    if not isinstance(rows := offer.source, Grid) or x.shape != (1, rows.shape[1]):
        return None
    has_enough = len(rows) >= max(k, 2)
    if not (has_enough and rows.dtypes == {x.dtype} and (fitted := offer.fit_for(measure, rows))):
        return None
    found = _among_all(x, rows, measure, fitted) or _in_stages(x, rows, measure, fitted, k)
    if found is None:
        return None
    ready, columns = found
    scores = ready.scores()[0, : len(columns)]
    if not math.isfinite(scores.max()):
        return None
    near = (scores <= np.partition(scores, k - 1)[k - 1]).nonzero()[0]
    indices = near[scores[near].argsort(kind="stable")[None, :k]]
    distances = scores[indices]
    similarities = ready.scores(True)[0][indices] if measure.has_similarity else None
    question = Question(measure.name, (1, len(rows)), (None, rows.labels), alone=False)
    return Neighbors(columns[indices], distances, similarities, question)


def _among_all(
    x: Scores, rows: Grid, measure: RowMeasure, fitted: Fitted
) -> tuple[_Ready, Indices] | None:
    """Load the query beside all the rows of a small index. Returns the scorer, and its rows."""
    buffers = fitted.buffers
    if not hasattr(buffers, "ready"):
        buffers.ready = _for_vectors(measure, (1, len(rows)), x.shape[1], x.dtype)
        if buffers.ready is not None:
            buffers.ready.load(x, rows.numbers(slice(None), x.dtype))
    if buffers.ready is None:
        return None
    buffers.ready.load(x)
    return buffers.ready, np.arange(len(rows))


def _in_stages(
    x: Scores, rows: Grid, measure: RowMeasure, fitted: Fitted, k: int
) -> tuple[_Ready, Indices] | None:
    """As `_among_all`, with the candidates that the stages of a large index give."""

    def ready_for(count: int) -> Any:
        places = -(-count // 8) * 8 if count <= 64 else 1 << (count - 1).bit_length()
        return _cached(measure, _for_vectors, (1, places), x.shape[1], x.dtype)

    def score(columns: Indices) -> Scores | None:
        if (ready := ready_for(len(columns))) is None:
            return None
        ready.load(x, rows.numbers(np.resize(columns, len(ready.right.cells)), x.dtype))
        return cast(Scores, ready.scores()[0, : len(columns)])

    if k > MOST_SOUGHT or measure.geometry is None or (single := ready_for(1)) is None:
        return None
    side = fitted.side_if_built(single.comparison.form.pair)
    if side is None or (staged := staged_if_built(side)) is None:
        return None
    single.load(x)
    found = staged.nearest(single.left.parts["values"][0].copy(), k, measure.geometry, score)
    return None if found is None else (ready_for(len(found[0])), found[0])
