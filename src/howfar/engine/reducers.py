"""What a reducer is, and the plain ones: those that keep all scores, or all within a limit."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from howfar.engine.tiles import Skip, Tile, positions
from howfar.items.mapped import file_under
from howfar.kernels import sinks
from howfar.runtime import pool, settings
from howfar.runtime.arrays import Indices, Scores

Listed = tuple[Indices, Indices, Scores]
"""Rows, columns, and the scores of those pairs."""

PAIR_BYTES = 100  # a found pair, its copy while sorting, and its similarity

_MIRROR_WORK = 200  # a cheaper pair is scored again faster than it is copied


class Half(NamedTuple):
    """How to fill a reducer from half of the pairs: feed this one with this skip, and finish."""

    reducer: "Reducer"
    skip: Skip
    finish: Callable[[], None] = lambda: None


class Reducer(ABC):
    """Keeps what a verb wants of the scores. Lower scores are better.

    Scorers steer by these attributes and by `limits`, and never by a reducer's class.
    """

    row_quota: int | None = None
    """If set, at most this many pairs of any one row are kept, and the limits fall as they come."""
    shares_limit = False
    """Whether one limit holds for all rows."""
    takes_ceilings = False
    """Whether `start_from` may be called."""
    keeps_all = False
    one_thread_per_row = False
    most_pairs = 2**61
    """The largest tile that it can take."""

    @abstractmethod
    def absorb(self, tile: Tile, scan: Any) -> None:
        """Take a tile inside the kernel, by calling `scan(sink, arguments)`."""

    def offer(self, rows: Indices, columns: Indices, scores: Scores) -> None:
        """Take scores that were computed outside a tile kernel."""
        raise NotImplementedError

    def deliver(self, tile: Tile, rows: Indices, columns: Indices, scores: Scores) -> None:
        """As `offer`, and tell the tile which scores are NaN."""
        tile.note_undefined(rows, columns, scores)
        self.offer(rows, columns, scores)

    def take_block(self, tile: Tile, scores: Scores) -> None:
        """Take all the scores of a tile, from outside a kernel."""
        rows = positions(tile.rows)
        limits = cast(Scores, self.limits(rows))
        places, columns = np.nonzero(~(scores > limits[:, None]))
        kept = tile.skip.keeps(rows[places], columns + tile.columns.start)
        places, columns = places[kept], columns[kept]
        self.deliver(tile, rows[places], columns + tile.columns.start, scores[places, columns])

    def limits(self, rows: Indices) -> Scores | None:
        """The highest score that each row still has a use for. None if every score is kept."""
        return None

    def start_from(self, ceilings: Scores) -> None:
        """Before any score comes: each row will have its quota at or under its ceiling."""
        raise NotImplementedError

    def share_rows(self) -> None:  # noqa: B027 - most reducers need no change
        """Get ready for several threads to work on the same rows at once."""

    def from_half(self, skip: Skip, pair_work: int, fused: bool) -> Half | None:
        """For symmetric scores. None where scoring only half of the pairs would not pay."""
        return None

    def for_block(self, rows: Indices, columns: Indices) -> Callable[[], "Reducer"]:
        """Makes an empty reducer like this one for these rows and columns, on any machine."""
        raise NotImplementedError

    def spill_to(self, drain: Callable[[Listed], None]) -> None:  # noqa: B027 - most never grow
        """From now on, hand the pairs kept to `drain` whenever they outgrow the memory budget."""

    def found(self) -> Any:
        """What has been kept, in the form that `merge` takes. It ends the reducer's work."""
        raise NotImplementedError

    def merge(self, rows: Indices, columns: Indices, found: Any) -> None:
        """Take what the reducer of this block has found."""
        self.offer(rows[found[0]], columns[found[1]], found[2])


class Everything(Reducer):
    """Fills a matrix, or the condensed upper triangle of a square one."""

    keeps_all = True

    def __init__(self, out: Scores, columns: int, condensed: bool = False) -> None:
        self.out, self.flat, self.columns, self.condensed = out, out.reshape(-1), columns, condensed
        self.may_mirror = not condensed and file_under(out) is None

    @classmethod
    def zeros(cls, shape: tuple[int, int], dtype: np.dtype[Any]) -> "Everything":
        return cls(np.zeros(shape, dtype), shape[1])

    def from_half(self, skip: Skip, pair_work: int, fused: bool) -> Half | None:
        if self.may_mirror and skip == Skip.NOTHING and pair_work > _MIRROR_WORK:
            return Half(self, Skip.MIRRORED, partial(_mirror, self.out))
        return None

    def for_block(self, rows: Indices, columns: Indices) -> Callable[[], Reducer]:
        return partial(Everything.zeros, (len(rows), len(columns)), self.flat.dtype)

    def found(self) -> Scores:
        return self.out

    def _row_starts(self, rows: Indices) -> Indices:
        starts = rows * self.columns
        return starts - (rows + 1) * (rows + 2) // 2 if self.condensed else starts

    def absorb(self, tile: Tile, scan: Any) -> None:
        starts = self._row_starts(positions(tile.rows)) + tile.columns.start
        scan(sinks.StoreSink, {"out": self.flat, "row_starts": starts})

    def offer(self, rows: Indices, columns: Indices, scores: Scores) -> None:
        self.flat[self._row_starts(rows) + columns] = scores

    def _store(self, position: int, scores: Scores) -> None:
        self.flat[position : position + len(scores)] = scores

    def take_block(self, tile: Tile, scores: Scores) -> None:
        undefined = np.isnan(scores.sum(axis=1))
        tile.undefined[undefined] = np.isnan(scores[undefined]).argmax(axis=1) + tile.columns.start
        self.merge(positions(tile.rows), positions(tile.columns), scores)

    def merge(self, rows: Indices, columns: Indices, found: Scores) -> None:
        """The rows and the columns must each be a run."""
        start, stop = int(columns[0]), int(columns[-1]) + 1
        if self.out.ndim == 2:
            self.out[rows[0] : rows[-1] + 1, start:stop] = found
            return
        row_starts = self._row_starts(rows).tolist()
        if found.shape[1] == self.columns and not self.condensed:
            self._store(row_starts[0], found.ravel())
            return
        for row, row_start, scores in zip(rows.tolist(), row_starts, found, strict=True):
            first = max(start, row + 1) if self.condensed else start
            if first < stop:
                self._store(row_start + first, scores[first - start :])


def _mirror(square: Scores) -> None:
    """Copy the upper triangle onto the lower, in blocks that fit the cache."""

    def fill(rows: slice) -> None:
        for columns in pool.spans(0, rows.start, 128):
            square[rows, columns] = square[columns, rows].T
        corner = square[rows, rows]
        np.copyto(corner, corner.T.copy(), where=np.tri(len(corner), k=-1, dtype=bool))

    pool.run(fill, pool.spans(0, len(square), 512)[::-1])


def _scan_into(scan: Any, limits: Scores, capacity: int) -> tuple[Listed, int]:
    rows, columns = np.empty((2, capacity), np.int64)
    scores, count = np.empty(capacity, limits.dtype), np.zeros(1, np.int64)
    found = {"found_rows": rows, "found_columns": columns, "found_scores": scores}
    scan(sinks.Collect, {"limits": limits, "capacity": capacity, "count": count, **found})
    return (rows, columns, scores), int(count[0])


def count_within(scan: Any, limits: Scores) -> int:
    return _scan_into(scan, limits, 0)[1]


def collect(tile: Tile, scan: Any, limits: Scores, expected: int = 0) -> Listed:
    """The pairs of a tile whose score is at most their row's limit."""
    capacity = min(tile.shape[0] * tile.shape[1], max(16_384, 2 * expected))
    (rows, columns, scores), count = _scan_into(scan, limits, capacity)
    if count > capacity:
        _require_room(count)
        (rows, columns, scores), _ = _scan_into(scan, limits, count)
    return (
        rows[:count] + tile.rows.start,
        columns[:count] + tile.columns.start,
        scores[:count].copy(),
    )


def _require_room(pairs: int) -> None:
    settings.require_memory(
        pairs * PAIR_BYTES,
        f"the {pairs:,} pairs that have passed the threshold so far",
        "tighten the threshold, or ask for the top pairs",
    )


def as_score(threshold: float, dtype: np.dtype[Any]) -> Any:
    with np.errstate(over="ignore"):
        return dtype.type(threshold)


class Within(Reducer):
    """Every pair whose score is at most a limit."""

    shares_limit = True

    def __init__(self, limit: float, dtype: np.dtype[Any]) -> None:
        self.limit = as_score(limit, dtype)
        self._found = [(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, dtype))]
        self._count, self._last_count, self._lock = 0, 0, threading.Lock()
        self._drain: Callable[[Listed], None] | None = None

    def spill_to(self, drain: Callable[[Listed], None]) -> None:
        self._drain = drain
        self.most_pairs = settings.current().memory // (2 * PAIR_BYTES * (1 + pool.threads()))

    def absorb(self, tile: Tile, scan: Any) -> None:
        found = collect(tile, scan, self.limits(positions(tile.rows)), self._last_count)
        self._last_count = len(found[0])
        self._keep(*found)

    def offer(self, rows: Indices, columns: Indices, scores: Scores) -> None:
        kept = scores <= self.limit
        self._keep(rows[kept], columns[kept], scores[kept])

    def _keep(self, rows: Indices, columns: Indices, scores: Scores) -> None:
        if not len(rows):
            return
        with self._lock:
            self._found.append((rows, columns, scores))
            self._count += len(rows)
            self._make_room()

    def _make_room(self) -> None:
        if self._drain is not None and self._count > self.most_pairs:
            self._drain(self.found())
        _require_room(self._count)

    def limits(self, rows: Indices) -> Scores:
        return np.full(len(rows), self.limit)

    def for_block(self, rows: Indices, columns: Indices) -> Callable[[], Reducer]:
        return partial(Within, self.limit, self.limit.dtype)

    def found(self) -> Listed:
        """The pairs that have come since the last call."""
        rows, columns, scores = map(np.concatenate, zip(*self._found, strict=True))
        self._found, self._count = self._found[:1], 0
        return rows, columns, scores
