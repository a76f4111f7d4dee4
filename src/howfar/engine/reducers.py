"""Tiles of pairs, what a reducer is, and those that keep all scores or all within a limit."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar, cast

import numpy as np

from howfar.core import resources
from howfar.core.arrays import Flags, Indices, Scores, file_under
from howfar.engine.kernels import sinks
from howfar.engine.kernels.jit import Arguments, kernel

# Work is counted in operations on one lane. A task of this size takes some 10 to 50 ms:
# long enough to hide Python's share, and short enough for Ctrl-C.
TASK_WORK = 1_000_000_000
SMALL_WORK = 10_000_000  # less than this is not worth waking a thread for
_FAR = 2**61
Listed = tuple[Indices, Indices, Scores]
"""Rows, columns, and the scores of those pairs."""
Scan = Callable[[type[sinks.Sink], Arguments], None]
"""Runs a tile's kernel into a sink, given that sink's own arguments."""
Feed = Callable[["Reducer", "Skip"], Indices]
"""As `Scorer.feed`."""

PAIR_BYTES = 100  # a found pair, its copy while sorting, and its similarity

_MIRROR_WORK = 200  # a cheaper pair is scored again faster than it is copied


def positions(span: slice) -> Indices:
    return np.arange(span.start, span.stop)


@dataclass(frozen=True, eq=False)
class Bars:
    """Pairs that a rule leaves out: those in one group, and those before a row's first column."""

    left_groups: Indices
    right_groups: Indices
    first_columns: Indices

    @cached_property
    def padded_groups(self) -> Indices:
        """The spare lanes of a last panel read past the end of any slice of these."""
        return np.append(self.right_groups, np.zeros(64, np.int64))

    def take(self, rows: Indices, columns: Indices) -> "Bars":
        firsts = columns.searchsorted(self.first_columns[rows])
        return Bars(self.left_groups[rows], self.right_groups[columns], firsts)


@dataclass(frozen=True)
class Skip:
    """The pairs left out. Row i skips the columns from i + start to before i + stop, and bars."""

    start: int
    stop: int
    bars: Bars | None = None

    NOTHING: ClassVar["Skip"]
    SELF: ClassVar["Skip"]
    LOWER: ClassVar["Skip"]
    MIRRORED: ClassVar["Skip"]
    """As LOWER, but with the diagonal kept."""

    @property
    def halves(self) -> bool:
        return self.start < 0 <= self.stop

    @property
    def skips_self(self) -> bool:
        return self.stop > 0

    def barring(self, bars: Bars | None) -> "Skip":
        return self if bars is self.bars else replace(self, bars=bars)

    def keeps(self, rows: Indices, columns: Indices) -> Flags:
        offsets, bars = columns - rows, self.bars
        kept = (offsets < self.start) | (offsets >= self.stop)
        if bars is not None:
            kept &= bars.left_groups[rows] != bars.right_groups[columns]
            kept &= columns >= bars.first_columns[rows]
        return kept

    def keeps_of_first_row(self, width: int) -> Flags:
        """As `keeps` for every column, but quick enough for a single query."""
        kept = np.ones(width, bool)
        kept[max(0, self.start) : max(0, self.stop)] = False
        if (bars := self.bars) is not None:
            kept &= bars.right_groups != int(bars.left_groups[0])
            kept[: bars.first_columns[0]] = False
        return kept

    def among(self, rows: Indices, columns: Indices) -> "Skip":
        """The same pairs, for sides that hold only these rows and columns, in rising order."""
        bars = None if self.bars is None else self.bars.take(rows, columns)
        if self.start == self.stop or np.array_equal(rows, columns):
            return self.barring(bars)
        if rows[-1] < columns[0] or (columns[-1] < rows[0] and not self.halves):
            return Skip.NOTHING.barring(bars)
        # The diagonal is lost, so bars take its place. A group's bar covers an item's own pair.
        if bars is None:
            bars = Bars(rows if self.skips_self else -1 - rows, columns, np.zeros_like(rows))
        if self.halves:
            firsts = np.maximum(bars.first_columns, columns.searchsorted(rows + self.stop))
            bars = replace(bars, first_columns=firsts)
        return Skip.NOTHING.barring(bars)


Skip.NOTHING, Skip.SELF = Skip(-_FAR, -_FAR), Skip(0, 1)
Skip.LOWER, Skip.MIRRORED = Skip(-_FAR, 1), Skip(-_FAR, 0)


@dataclass(frozen=True)
class Place:
    """Some rows of the left side against some of the right, which are called its columns."""

    rows: slice
    columns: slice
    skip: Skip

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.stop - self.rows.start, self.columns.stop - self.columns.start

    @property
    def positions(self) -> tuple[Indices, Indices]:
        return positions(self.rows), positions(self.columns)


@dataclass(frozen=True)
class Tile(Place):
    """A place that is being scored."""

    undefined: Indices
    """For each row, a column with which its score was NaN, or -1."""

    @classmethod
    def whole(cls, shape: tuple[int, int], skip: Skip) -> "Tile":
        return cls(slice(0, shape[0]), slice(0, shape[1]), skip, np.full(shape[0], -1))

    def scanner(self, arguments: Arguments, write: Any, *choices: object) -> Scan:
        """A scan by the kernel `write(program, sink, barred, *choices)`."""
        shift, bars = self.rows.start - self.columns.start, self.skip.bars
        fixed = {
            "rows": self.shape[0],
            "columns": self.shape[1],
            "first_column": self.columns.start,
            "skip_from": shift + self.skip.start,
            "skip_to": shift + self.skip.stop,
            "undefined": self.undefined,
            **arguments,
        }
        if bars is not None:
            fixed["left_groups"] = bars.left_groups[self.rows]
            fixed["right_groups"] = bars.padded_groups[self.columns]
            fixed["first_columns"] = bars.first_columns[self.rows] - self.columns.start
        return lambda sink, own: kernel(write, sink, bars is not None, *choices)({**fixed, **own})

    def halves(self) -> tuple["Tile", "Tile"]:
        """The upper rows, and the lower."""
        (start, stop), half = (self.rows.start, self.rows.stop), self.shape[0] // 2
        return (
            replace(self, rows=slice(start, start + half), undefined=self.undefined[:half]),
            replace(self, rows=slice(start + half, stop), undefined=self.undefined[half:]),
        )

    def every_pair(self) -> tuple[Indices, Indices]:
        rows = positions(self.rows).repeat(self.shape[1])
        columns = np.tile(positions(self.columns), self.shape[0])
        if self.skip == Skip.NOTHING:
            return rows, columns
        kept = self.skip.keeps(rows, columns)
        return rows[kept], columns[kept]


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
    def absorb(self, tile: Tile, scan: Scan) -> None:
        """Take a tile inside the kernel, by calling `scan(sink, arguments)`."""

    def offer(self, rows: Indices, columns: Indices, scores: Scores) -> None:
        """Take scores that were computed outside a tile kernel."""
        raise NotImplementedError

    def deliver(self, tile: Tile, rows: Indices, columns: Indices, scores: Scores) -> None:
        """As `offer`, and tell the tile which scores are NaN."""
        undefined = np.isnan(scores)
        tile.undefined[rows[undefined] - tile.rows.start] = columns[undefined]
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

    def fill_symmetric(self, feed: Feed, skip: Skip, pair_work: int, fused: bool) -> Indices:
        """Take symmetric scores from `feed`: only half of the pairs, where that pays."""
        return feed(self, skip)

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

    def fill_symmetric(self, feed: Feed, skip: Skip, pair_work: int, fused: bool) -> Indices:
        if not (self.may_mirror and skip == Skip.NOTHING and pair_work > _MIRROR_WORK):
            return feed(self, skip)
        undefined = feed(self, Skip.MIRRORED)
        _mirror(self.out)
        return undefined

    def for_block(self, rows: Indices, columns: Indices) -> Callable[[], Reducer]:
        return partial(Everything.zeros, (len(rows), len(columns)), self.flat.dtype)

    def found(self) -> Scores:
        return self.out

    def _row_starts(self, rows: Indices) -> Indices:
        starts = rows * self.columns
        return starts - (rows + 1) * (rows + 2) // 2 if self.condensed else starts

    def absorb(self, tile: Tile, scan: Scan) -> None:
        starts = self._row_starts(positions(tile.rows)) + tile.columns.start
        scan(sinks.StoreSink, {"out": self.flat, "row_starts": starts})

    def offer(self, rows: Indices, columns: Indices, scores: Scores) -> None:
        self.flat[self._row_starts(rows) + columns] = scores

    def _store(self, position: int, scores: Scores) -> None:
        self.flat[position : position + len(scores)] = scores

    def take_block(self, tile: Tile, scores: Scores) -> None:
        undefined = np.isnan(scores.sum(axis=1))
        tile.undefined[undefined] = np.isnan(scores[undefined]).argmax(axis=1) + tile.columns.start
        self.merge(*tile.positions, scores)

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
        for columns in resources.spans(0, rows.start, 128):
            square[rows, columns] = square[columns, rows].T
        corner = square[rows, rows]
        np.copyto(corner, corner.T.copy(), where=np.tri(len(corner), k=-1, dtype=bool))

    resources.run(fill, resources.spans(0, len(square), 512)[::-1])


def scan_into(scan: Scan, limits: Scores, capacity: int) -> tuple[Listed, int]:
    """The first `capacity` pairs within their rows' limits, and how many there are in all."""
    rows, columns = np.empty((2, capacity), np.int64)
    scores, count = np.empty(capacity, limits.dtype), np.zeros(1, np.int64)
    found = {"found_rows": rows, "found_columns": columns, "found_scores": scores}
    scan(sinks.Collect, {"limits": limits, "capacity": capacity, "count": count, **found})
    total = int(count[0])
    return (rows[:total], columns[:total], scores[:total]), total


def count_within(scan: Scan, limits: Scores) -> int:
    return scan_into(scan, limits, 0)[1]


def collect(tile: Tile, scan: Scan, limits: Scores, expected: int = 0) -> Listed:
    """The pairs of a tile whose score is at most their row's limit."""
    capacity = min(tile.shape[0] * tile.shape[1], max(16_384, 2 * expected))
    (rows, columns, scores), count = scan_into(scan, limits, capacity)
    if count > capacity:
        _require_room(count)
        (rows, columns, scores), _ = scan_into(scan, limits, count)
    return rows + tile.rows.start, columns + tile.columns.start, scores.copy()


def _require_room(pairs: int) -> None:
    resources.require_memory(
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
        self.most_pairs = resources.current().memory // (2 * PAIR_BYTES * (1 + resources.threads()))

    def absorb(self, tile: Tile, scan: Scan) -> None:
        found = collect(tile, scan, self.limits(positions(tile.rows)), self._last_count)
        self._last_count = len(found[0])
        self._keep(*found)

    def offer(self, rows: Indices, columns: Indices, scores: Scores) -> None:
        kept = scores <= self.limits(rows)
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
