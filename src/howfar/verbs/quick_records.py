"""The distance between two records of mixed cells, with the reference learned only once.

The first pair of each layout goes the usual way, which has the checks. Later ones reuse its kernel.
"""

import sys
import threading
from collections.abc import Hashable
from typing import Any, cast
from weakref import WeakKeyDictionary

import numpy as np

from howfar.catalogue.measure import RowMeasure
from howfar.catalogue.row_comparison import RowComparison
from howfar.encoding.mixed import Mixed
from howfar.engine.scorers.folds import FoldScorer
from howfar.prepare.defaults import Purpose
from howfar.prepare.preparing import prepare

_NUMBERS = frozenset({float, int, bool, np.float64, np.int64, np.bool_})
_MOST_LAYOUTS = 32


class _Local(threading.local):
    """Each thread has its own buffers, for as long as their measure lives."""

    def __init__(self) -> None:
        self.by_measure: WeakKeyDictionary[RowMeasure, dict[Hashable, _ReadyRecords | None]]
        self.by_measure = WeakKeyDictionary()


_local = _Local()


class _ReadyRecords:
    """Scores two records whose cells have the keys and types of the pair that was compared."""

    def __init__(self, comparison: RowComparison, columns: list[tuple[Any, Any]]) -> None:
        """`columns` has each compared cell's key, and its codes or None."""
        self._columns, self._out = columns, np.empty(1)
        self._values = np.empty((2, 1, len(columns)))
        # The formula for rows outside the reference's range is right for those inside it too.
        left, right = ({"values": row, "outside": np.ones((1, 1))} for row in self._values)
        scorer, first = cast(FoldScorer, comparison.distances()), np.zeros(1, np.int64)
        self._score = scorer.paired_call(left, right, first, first, self._out)

    def score(self, a: dict[Any, Any], b: dict[Any, Any]) -> float | None:
        """None for a category that the reference lacks."""
        try:
            self._values[:, 0] = [
                [own[key] if codes is None else codes[own[key]] for key, codes in self._columns]
                for own in (a, b)
            ]
        except KeyError:
            return None
        self._score()
        return self._out.item()


def _prepared(measure: RowMeasure, a: Any, b: Any) -> _ReadyRecords | None:
    prepared = prepare([a, b], measure, Purpose.PAIR)
    comparison = cast(RowComparison, prepared.bind())
    given, pair = comparison.given, comparison.form.pair
    codes = cast(Mixed, comparison.encoder).plain_codes(given.width)
    keys = given.x.names if isinstance(a, dict) else given.kept
    is_plain = given.dtype == np.float64 and not (given.is_sparse or pair.gaps or pair.split)
    if codes is None or keys is None or not is_plain:
        return None
    columns = list(zip(keys, codes, strict=True))
    # Text that spells a number or a date, and marks for a missing number, are for the reader.
    has_marks = any(
        one is not None and one.options.na for one in (side.dataset for side in prepared.operands)
    )
    cells = [
        own.get(key) if isinstance(own, dict) else own[key]
        for own in (a, b)
        for key, known in columns
        if known is None
    ]
    if (
        has_marks
        or prepared.notes.has_omissions
        or not all(type(cell) in _NUMBERS for cell in cells)
    ):
        return None
    return _ReadyRecords(comparison, columns)


def _plain_record(record: Any) -> dict[Any, Any] | list[Any] | None:
    """A dict or a list of texts and of numbers that float64 holds exactly, if it is one."""
    pandas = sys.modules.get("pandas")
    if pandas is not None and type(record) is pandas.Series:
        is_plain = record.dtype in (object, np.float64) and record.index.is_unique
        if not is_plain or not all(type(name) is str for name in record.index.tolist()):
            return None
        record = dict(zip(record.index.tolist(), record.tolist(), strict=True))
    elif type(record) is np.ndarray and record.ndim == 1 and record.dtype == np.float64:
        record = record.tolist()
    elif type(record) not in (dict, list, tuple):
        return None
    for cell in record.values() if isinstance(record, dict) else record:
        if type(cell) is not str and not (type(cell) in _NUMBERS and -(2**53) <= cell <= 2**53):
            return None
    return record if isinstance(record, dict) else list(record)


def quick_records_distance(a: Any, b: Any, measure: RowMeasure) -> float | None:
    """For a measure whose encoder is `Mixed`. None where the usual way must be taken."""
    a, b = _plain_record(a), _plain_record(b)
    if a is None or type(a) is not type(b):
        return None
    keyed = [own if isinstance(own, dict) else dict(enumerate(own)) for own in (a, b)]
    layout = type(a), *((*own, *map(type, own.values())) for own in keyed)
    known = _local.by_measure.setdefault(measure, {})
    if layout not in known:
        if len(known) >= _MOST_LAYOUTS:
            return None
        known[layout] = _prepared(measure, a, b)
    ready = known[layout]
    return None if ready is None else ready.score(*keyed)
