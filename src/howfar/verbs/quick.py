"""One plain pair in microseconds: the same kernel, with nothing to set up."""

import math
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from howfar.binding.bind import bind_items
from howfar.binding.rows import RowComparison
from howfar.catalogue import registry
from howfar.catalogue.measure import RowMeasure
from howfar.encoding.pair import NormalizedPair
from howfar.engine.scorers.folds import FoldScorer, terms_call

_MOST_WIDTH, _MOST_KEPT = 8192, 32
_NAMES = frozenset(
    name
    for entry in registry.measures()
    if isinstance(entry, RowMeasure) and entry.shows_nan
    for name in (entry.name, *entry.aliases)
)
_local = threading.local()


def _prepare(name: str, width: int, dtype: np.dtype[Any]) -> Callable[[Any, Any], float]:
    sample = np.ones(width, dtype)
    comparison = bind_items(registry.measure(name), sample, sample)
    scorer = comparison.distances()
    assert isinstance(comparison, RowComparison)
    assert isinstance(scorer, FoldScorer)
    given = values = np.empty((2, width), scorer.dtype)
    steps = []
    if isinstance(pair := comparison.form.pair, NormalizedPair):
        given = np.empty((2, width))
        steps.append(
            terms_call(pair.rescaled("left"), {"raw": given}, {}, scorer.constants, values)
        )
    out, first = np.empty(1, scorer.dtype), np.zeros(1, np.int64)
    steps.append(
        scorer.paired_call({"values": values[:1]}, {"values": values[1:]}, first, first, out)
    )
    left, right = given

    def score(a: Any, b: Any) -> float:
        left[:], right[:] = a, b
        for step in steps:
            step()
        return out.item()

    return score


def quick_distance(a: Any, b: Any, measure: Any) -> float | None:
    """None unless both are float vectors of one length and type, with a finite distance."""
    if type(measure) is not str or measure not in _NAMES:
        return None
    if type(a) is not np.ndarray or type(b) is not np.ndarray:
        plain = isinstance(a, list | tuple) and isinstance(b, list | tuple)
        if not (plain and all(type(v) in (float, int) and abs(v) <= 2**53 for v in (*a, *b))):
            return None
        a, b = np.array(a, np.float64), np.array(b, np.float64)
    key = measure, a.shape, a.dtype
    if b.shape != key[1] or b.dtype != key[2]:
        return None
    kept: dict[Any, Any] = _local.__dict__
    if key not in kept:
        if a.ndim != 1 or not 0 < len(a) <= _MOST_WIDTH or a.dtype.char not in "fd":
            return None
        if len(kept) >= _MOST_KEPT:
            kept.clear()
        kept[key] = _prepare(measure, len(a), a.dtype)
    distance = kept[key](a, b)
    return distance if math.isfinite(distance) else None
