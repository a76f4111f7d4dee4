"""The reducers that keep the lowest few scores, of each row or of all pairs, in heaps."""

import math
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from howfar.core import resources
from howfar.core.arrays import Indices, Scores
from howfar.core.cache import Cache
from howfar.engine.kernels import sinks
from howfar.engine.kernels.jit import kernel
from howfar.engine.kernels.sinks import write_offers, write_sort
from howfar.engine.reducers import PAIR_BYTES, Feed, Listed, Reducer, Scan, Skip, Tile, Within

_EMPTY = np.iinfo(np.int64).max
_HEAP_WORK = 100_000  # about what one place in a heap costs over a whole search
_KEY_BITS = 32
_LAST_KEY = 2**_KEY_BITS - 1
_MANY = 128  # from this size on, sorting beats a heap
_PAIRS_AT_ONCE = 1_000_000
_FIRST_PAIRS = 1_400_000  # a tile may find all its pairs, until the limit has fallen


def _sorted_rows(scores: Scores, keys: Indices) -> tuple[Scores, Indices]:
    """Each row by score and then by key, with NaN last."""
    order = np.argsort(scores, axis=1)
    order += np.arange(0, scores.size, scores.shape[1])[:, None]
    scores, keys = scores.take(order), keys.take(order)
    tied = scores[:, 1:] == scores[:, :-1]
    if tied.any():
        # Two sorts of plain integers are several times faster than one lexsort.
        levels = np.zeros(scores.shape, np.int64)
        np.cumsum(~tied, axis=1, out=levels[:, 1:])
        keys = np.sort(levels << _KEY_BITS | np.minimum(keys, _LAST_KEY), axis=1) & _LAST_KEY
        keys[keys == _LAST_KEY] = _EMPTY
    return scores, keys


def _is_descending(scores: Scores, keys: Indices) -> bool:
    tied = scores[:, 1:] == scores[:, :-1]
    return bool(((scores[:, 1:] < scores[:, :-1]) | (tied & (keys[:, 1:] <= keys[:, :-1]))).all())


class Heaps:
    """A heap for each ceiling, which keeps the `size` lowest (score, key) entries up to that."""

    def __init__(self, ceilings: Scores, size: int) -> None:
        count, dtype = len(ceilings), ceilings.dtype
        self.scores, self.keys = np.empty((count, size), dtype), np.empty((count, size), np.int64)
        for rows in resources.spans(0, count, 1 + _PAIRS_AT_ONCE // size):  # in pieces, for Ctrl-C
            resources.checkpoint()
            self.scores[rows], self.keys[rows] = ceilings[rows, None], _EMPTY

    def arguments(self, first: int = 0) -> dict[str, Any]:
        scores, keys = self.scores[first:], self.keys[first:]
        return {"heap_scores": scores, "heap_keys": keys, "heap_size": keys.shape[1]}

    def offer(self, heaps: Indices, keys: Indices, scores: Scores) -> None:
        entries = {
            "heaps": np.ascontiguousarray(heaps, np.int64),
            "keys": np.ascontiguousarray(keys, np.int64),
            "scores": np.ascontiguousarray(scores, self.scores.dtype),
        }
        offers = kernel(write_offers, self.scores.dtype.name)
        offers({**self.arguments(), **entries, "count": len(keys)})

    def finish(self) -> tuple[Indices, Scores]:
        """Keys and scores, best first. Places never filled hold -1 and NaN."""
        count, size = self.keys.shape
        sort = kernel(write_sort, self.scores.dtype.name)

        def sort_span(span: slice) -> None:
            scores, keys = self.scores[span], self.keys[span]
            if size < _MANY or keys.max(where=keys < _EMPTY, initial=0) >= _LAST_KEY:
                sort({**self.arguments(span.start), "count": len(keys)})
            elif _is_descending(scores, keys):
                scores[:], keys[:] = scores[:, ::-1], keys[:, ::-1]
            else:
                scores[:], keys[:] = _sorted_rows(scores, keys)
            if (keys[:, -1] == _EMPTY).any():
                empty = keys == _EMPTY
                keys[empty], scores[empty] = -1, np.nan

        resources.run(sort_span, resources.spans(0, count, max(1, 200_000 // size)))
        return self.keys, self.scores


class Best(Reducer):
    """The `size` lowest scores of each row, or with `overall`, of all pairs together."""

    def __init__(
        self,
        shape: tuple[int, int],
        size: int,
        dtype: np.dtype[Any],
        overall: bool = False,
        limit: float = np.inf,
    ) -> None:
        self.size, self.dtype, self.overall, self.limit = size, dtype, overall, limit
        self.count, self.key_step = (1, shape[1]) if overall else (shape[0], 0)
        self.row_quota, self.shares_limit, self._per_thread = size, overall, overall
        self.ceilings = np.broadcast_to(dtype.type(limit), self.count)
        self._sorts = not overall and size >= max(_MANY, shape[1] // 16) and shape[1] < _LAST_KEY
        if size >= 8 * _MANY or self._sorts:  # each pair then takes long, and Ctrl-C must not wait
            self.most_pairs = min(_PAIRS_AT_ONCE, resources.fitting(PAIR_BYTES))
        self._heaps: dict[int, Heaps] = {}
        self._lock = threading.Lock()

    def share_rows(self) -> None:
        self._per_thread = True

    @property
    def takes_ceilings(self) -> bool:  # type: ignore[override]
        return not (self.overall or self._heaps)

    def start_from(self, ceilings: Scores) -> None:
        self.ceilings = np.minimum(self.ceilings, ceilings, dtype=self.dtype)

    def fill_symmetric(self, feed: Feed, skip: Skip, pair_work: int, fused: bool) -> Indices:
        """Each thread then needs heaps of its own for all rows, which take time and room."""
        fits = self.size * self.count < resources.fitting(16)
        pays = self.count * pair_work > _HEAP_WORK * resources.threads() * self.size
        has_row_heaps = not (self.overall or self._sorts)
        if fused and has_row_heaps and skip.barring(None) == Skip.SELF and fits and pays:
            return feed(Mutual(self), Skip.LOWER.barring(skip.bars))
        return feed(self, skip)

    def for_block(self, rows: Indices, columns: Indices) -> Callable[[], Reducer]:
        shape = len(rows), len(columns)
        size = min(self.size, shape[0] * shape[1] if self.overall else shape[1])
        return partial(Best, shape, size, self.dtype, self.overall, self.limit)

    def own_heaps(self) -> Heaps:
        owner = threading.get_ident() if self._per_thread else 0
        with self._lock:
            if owner not in self._heaps:
                self._heaps[owner] = Heaps(self.ceilings, self.size)
            return self._heaps[owner]

    def _heap_of(self, rows: Indices) -> Indices:
        return np.zeros_like(rows) if self.overall else rows

    def absorb(self, tile: Tile, scan: Scan) -> None:
        is_wide = self._sorts and self.size <= 2 * tile.shape[1]
        if is_wide and math.prod(tile.shape) <= 2 * self.most_pairs:
            self._absorb_by_sorting(tile, scan)
            return
        layout = {
            "heap_step": int(not self.overall),
            "key_step": self.key_step,
            "first_key": tile.rows.start * self.key_step + tile.columns.start,
        }
        heaps = self.own_heaps().arguments(0 if self.overall else tile.rows.start)
        scan(sinks.BestSink, heaps | layout)

    def _absorb_by_sorting(self, tile: Tile, scan: Scan) -> None:
        """For a good part of all columns. A row in descending order is a heap too."""
        heaps, (count, width) = self.own_heaps(), tile.shape
        scores = np.full(tile.shape, np.nan, self.dtype)
        scan(sinks.StoreSink, {"out": scores, "row_starts": np.arange(count) * width})
        rows, columns = tile.positions
        keys = np.broadcast_to(columns, tile.shape)
        if tile.skip.bars is not None:  # whole vectors are stored without a look at the bars
            scores[~tile.skip.keeps(rows[:, None], keys)] = np.nan
        kept_scores, kept_keys = heaps.scores[tile.rows], heaps.keys[tile.rows]
        fills = (scores <= kept_scores[:, :1]).sum(axis=1).min() >= self.size
        if not (fills and kept_keys.min() == _EMPTY):
            scores, keys = np.hstack([kept_scores, scores]), np.hstack([kept_keys, keys])
        scores, keys = _sorted_rows(scores, np.ascontiguousarray(keys))
        kept_scores[:], kept_keys[:] = scores[:, self.size - 1 :: -1], keys[:, self.size - 1 :: -1]

    def offer(self, rows: Indices, columns: Indices, scores: Scores) -> None:
        self.own_heaps().offer(self._heap_of(rows), rows * self.key_step + columns, scores)

    def limits(self, rows: Indices) -> Scores:
        return self.own_heaps().scores[self._heap_of(rows), 0]

    def by_row(self) -> tuple[Indices, Scores]:
        merged, *others = list(self._heaps.values()) or [self.own_heaps()]
        for other in others:
            rows = np.arange(self.count).repeat(self.size)
            merged.offer(rows, other.keys.ravel(), other.scores.ravel())
        return merged.finish()

    def found(self) -> Listed:
        keys, scores = self.by_row()
        rows, places = np.nonzero(keys >= 0)
        keys, scores = keys[rows, places], scores[rows, places]
        if self.overall:
            return keys // self.key_step, keys % self.key_step, scores
        return rows, keys, scores


def with_places(indices: Indices, scores: Scores, count: int) -> tuple[Indices, Scores]:
    """Each row's best, cut or filled up to `count` places. An empty one holds -1 and NaN."""
    if indices.shape[1] == count:
        return indices, scores
    padding = ((0, 0), (0, max(0, count - indices.shape[1])))
    return (
        np.pad(indices[:, :count], padding, constant_values=-1),
        np.pad(scores[:, :count], padding, constant_values=np.nan),
    )


class Mutual(Reducer):
    """Fills `Best` from half of the pairs: each score goes to the heaps of both its items.

    It takes scores only inside a kernel, so it serves only scorers that fuse.
    """

    def __init__(self, best: Best) -> None:
        best.share_rows()
        self.best = best
        self._worst = Cache()

    def _unfilled(self) -> dict[str, Any]:
        room = self.best.count + 64  # the last panel's spare lanes read past the end
        scores = np.pad(self.best.ceilings, (0, room - self.best.count))
        return {"worst_scores": scores, "worst_keys": np.full(room, _EMPTY)}

    def absorb(self, tile: Tile, scan: Scan) -> None:
        worst = self._worst.once(threading.get_ident(), self._unfilled)
        heaps = self.best.own_heaps().arguments()
        scan(sinks.BestOfBoth, heaps | worst | {"first_row": tile.rows.start})


class Lowest(Within):
    """The `size` lowest of all pairs. It lists those under a limit, which falls when they pile up.

    `limit` may start at a guess. If that was too low, fewer than `size` are found.
    """

    def __init__(
        self, shape: tuple[int, int], size: int, dtype: np.dtype[Any], limit: float, least: float
    ) -> None:
        """No score is below `least`."""
        super().__init__(limit, dtype)
        self.row_quota, self.size, self.width, self.least = size, size, shape[1], least
        self.most_pairs = max(size, min(_FIRST_PAIRS, resources.fitting(PAIR_BYTES)))
        # The highest score of use, and the last row that may tie with it. They change together.
        self._bar = self.limit, shape[0]

    def limits(self, rows: Indices) -> Scores:
        limit, last_row = self._bar
        lower = np.nextafter(limit, -np.inf, dtype=limit.dtype) if limit > self.least else -np.inf
        return np.where(rows <= last_row, limit, lower).astype(limit.dtype)

    def _make_room(self) -> None:
        if self._count > 1.5 * self.size:
            kept = self.found()
            self._found, self._count = [*self._found, kept], self.size

    def for_block(self, rows: Indices, columns: Indices) -> Callable[[], Reducer]:
        shape = len(rows), len(columns)
        return partial(Lowest, shape, self.size, self.limit.dtype, self._bar[0], self.least)

    def spill_to(self, drain: Callable[[Listed], None]) -> None:
        """It never outgrows its size by much."""

    def found(self) -> Listed:
        rows, columns, scores = super().found()
        if len(scores) <= self.size:
            return rows, columns, scores
        limit = np.partition(scores, self.size - 1)[self.size - 1]
        kept, tied = scores < limit, np.flatnonzero(scores == limit)
        keys, room = rows[tied] * self.width + columns[tied], self.size - np.count_nonzero(kept)
        last_key = np.partition(keys, room - 1)[room - 1]
        kept[tied[keys <= last_key]] = True
        self._bar = limit, int(last_key // self.width)
        return rows[kept], columns[kept], scores[kept]
