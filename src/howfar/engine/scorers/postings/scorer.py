"""Searches sparse rows through the index. Candidates are scored by the measure's own formula."""

import threading
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from howfar.core import resources
from howfar.core.arrays import sorted_unique
from howfar.core.cache import Cache
from howfar.engine.reducers import Reducer, Skip, Tile
from howfar.engine.scorers.postings import index, probe
from howfar.engine.scorers.postings.index import Common, IndexRows, Postings
from howfar.engine.scorers.sparse import MergeScorer
from howfar.engine.shortcuts import OVERLAP, Likeness
from howfar.engine.sides import SparseSide

_ROWS_IN_A_TASK = 512


def _as_rows(side: SparseSide, sets: bool, width: int, used: Any) -> IndexRows:
    """After the indexed `width`, one column is for empty sets, and one for all unknown columns.

    `used`, if given, lists the columns that are indexed.
    """
    starts, columns, values = side.starts, side.columns, side.values.astype(np.float32)
    if used is not None:
        places = np.searchsorted(used, columns)
        is_indexed = np.append(used, -1)[places] == columns
        columns = np.where(is_indexed, places, width + 1).astype(np.int32)
    elif side.width > width:
        columns = np.where(columns < width, columns, np.int32(width + 1))
    undefined = np.isnan(side.items["mark"])
    sizes = side.items["size"].astype(np.float32) if sets else np.ones(len(side), np.float32)
    empty = np.flatnonzero((np.diff(starts) == 0) & ~undefined) if sets else ()
    if len(empty):  # two empty sets are identical, so they share a column of their own
        columns = np.insert(columns, starts[empty], width)
        values, sizes[empty] = np.insert(values, starts[empty], 1), 1
        starts = starts + np.searchsorted(empty, np.arange(len(starts)))
    sizes[undefined] = np.nan
    np.nan_to_num(values, copy=False)
    return IndexRows(starts, columns, values, np.empty(0, np.uint8), sizes)


class Indexed:
    """The right side, indexed. It can be kept, and searched from several threads."""

    def __init__(self, side: SparseSide, sets: bool) -> None:
        is_hashed = side.width > 4 * len(side.columns)  # nothing may then be as long as the width
        used = sorted_unique(side.columns) if is_hashed else None
        width = side.width if used is None else len(used)
        self.as_rows = partial(_as_rows, sets=sets, width=width, used=used)
        self.rows, self.width = self.as_rows(side), width + 2
        self.frequencies = np.bincount(self.rows.columns, minlength=self.width).astype(np.int32)
        self.cache = Cache()

    def ranked(self, fewest: int) -> IndexRows:
        build = partial(index.with_rests, self.rows, self.frequencies, fewest)
        return self.cache.once(("rests", fewest), build)

    def for_joins(self, kind: int, threshold: float, fewest: int) -> Postings:
        rows, rounded = self.ranked(fewest), np.floor(threshold * 0.99 * 10) / 10
        build = partial(index.invert, rows, self.width, kind, rounded)
        return self.cache.once(("joins", kind, rounded, fewest), build)

    def for_sums(self, fewest: int) -> tuple[Postings, Common]:
        def make() -> tuple[Postings, Common]:
            usable = (self.frequencies >= fewest)[self.rows.columns].view(np.uint8)
            postings = index.invert(self.rows._replace(rests=usable), self.width, OVERLAP, 0)
            return postings, Common(postings, len(self.rows.sizes))

        return self.cache.once(("sums", fewest), make)


@dataclass(eq=False)
class IndexScorer(MergeScorer):
    """For measures of overlap, between rows with no negative values."""

    likeness: Likeness
    _by_thread: Cache = field(default_factory=Cache)
    row_step = _ROWS_IN_A_TASK

    def start(self, reducer: Reducer, skip: Skip) -> None:
        build = partial(Indexed, self.right, sets=self.likeness.count is not None)
        self._indexed = indexed = self.right.cache.once("index", build)
        alone = self.left is self.right
        self._fewest = 2 if skip.skips_self else 1
        self._undefined = np.flatnonzero(np.isnan(indexed.rows.sizes))
        self._queries = indexed.rows if alone else indexed.as_rows(self.left)
        self._rising = reducer.row_quota is not None and reducer.shares_limit
        least = self._threshold(reducer)
        if least > 0 or self._rising:
            self._postings = indexed.for_joins(self.likeness.kind, max(least, 0), self._fewest)
            if alone:
                self._queries = indexed.ranked(self._fewest)
            else:
                self._queries = index.with_rests(self._queries, indexed.frequencies, 1)

    def _threshold(self, reducer: Reducer) -> float:
        """The similarity that every pair must reach, if there is one."""
        if reducer.row_quota is not None and not reducer.shares_limit:
            return -1
        limits = reducer.limits(np.arange(1 if reducer.shares_limit else self.shape[0]))
        if limits is None:
            return -1
        return self.likeness.threshold(float(limits.max().clip(-9, 9))) - 1e-6

    def _work(self, kept: int) -> probe.Work:
        size, room = self.shape[1], 2 * self.shape[1] + min(64 * kept, 10**6) + kept + 50_000
        return probe.Work(
            np.zeros(size, np.float32),
            np.empty(size, np.int32),
            np.zeros(self._indexed.width, np.float32),
            np.empty(kept, np.float32),
            np.empty(room, np.int64),
            np.empty(room, np.int64),
            np.empty(room),
        )

    def scan(self, tile: Tile, prepared: Any, reducer: Reducer) -> None:
        kind, indexed, x = self.likeness.kind, self._indexed, self._queries
        thread, kept = threading.get_ident(), min(reducer.row_quota or 1, self.shape[1])
        work = self._by_thread.once((thread, kept), partial(self._work, kept))
        skip, row = probe.Skipped(tile.skip.start, tile.skip.stop), tile.rows.start
        if (bars := tile.skip.bars) is not None:
            skip = probe.Skipped(*skip[:2], bars.left_groups, bars.right_groups, bars.first_columns)
        # A search for the top pairs starts in small steps, while its threshold rises.
        step = 4 if self._rising else tile.shape[0]
        while row < tile.rows.stop:
            resources.checkpoint()
            least, step = self._threshold(reducer), min(2 * step, _ROWS_IN_A_TASK)
            last = min(tile.rows.stop, row + step)
            if least > 0:
                sides = x, indexed.rows, self._postings
                row, count = probe.reaching(kind, *sides, work, row, last, skip, least)
            else:
                # The sums are begun for as many rows as there is room for.
                postings, common = indexed.for_sums(self._fewest)
                sums = self._by_thread.once((thread, common), common.room)
                last = min(last, row + len(sums))
                common.overlaps(x, row, last, sums)
                batch = postings, probe.Ahead(common.slots, sums), work, row, last, skip
                if reducer.row_quota is not None:
                    row, count = probe.closest(kind, x, indexed.rows, *batch)
                else:
                    row, count = probe.every(x, *batch)
            rows, known = work.rows[:count], None
            if (fold := self.likeness.count) is not None:  # the empty sets' column is no member
                sizes = self.left.items["size"][rows]
                known = fold, np.minimum(np.rint(work.overlaps[:count]), sizes)
            self.offer(tile, reducer, rows, work.columns[:count], known)
        self._note_undefined(tile)

    def _note_undefined(self, tile: Tile) -> None:
        """Undefined rows have no postings, so no probe meets them."""
        if len(self._undefined):
            tile.undefined[:] = self._undefined[0]
        tile.undefined[np.isnan(self._queries.sizes[tile.rows])] = 0
