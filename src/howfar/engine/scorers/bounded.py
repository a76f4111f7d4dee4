"""Scores from outside the kernels: after a lower bound, by whole tiles, or by growing reach."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple, Protocol, cast

import numpy as np

from howfar.core import resources
from howfar.core.arrays import Floats, Indices, Scores
from howfar.engine.best import Best
from howfar.engine.kernels.expr import Parts
from howfar.engine.reducers import TASK_WORK, Reducer, Tile, collect, count_within, positions
from howfar.engine.rules import Rules
from howfar.engine.scorers.base import TileScorer, in_spans
from howfar.engine.scorers.folds import FoldScorer
from howfar.engine.scorers.trees import TreeScorer
from howfar.engine.sides import DenseSide, Side

Exact = Callable[[Indices, Indices, Scores], Scores]
"""Scores listed pairs. For a pair proved to be above its limit, it may return infinity."""

PartsFunction = Callable[[Parts, Parts], Scores]
"""Scores row i of one block of encoded items against row i of another."""

GEODESIC_WORK = 30_000
_ROWS_THROUGH_A_TREE, _LISTED = 1024, 500_000
_MOST_PAIRS = 1_000_000  # in a tile, all of whose scores are held


def _batch_size(exact_work: int) -> int:
    return max(1, TASK_WORK // (8 * exact_work))


def in_batches(exact: Exact, rows: Indices, columns: Indices, exact_work: int) -> Scores:
    def score(rows: Indices, columns: Indices) -> Scores:
        return exact(rows, columns, np.full(len(rows), np.inf))

    return in_spans(score, rows, columns, _batch_size(exact_work))


class Bound(NamedTuple):
    """The sides that a lower bound reads, and the function behind it, with its work for a pair."""

    left: DenseSide
    right: DenseSide
    exact: Exact
    exact_work: int


Costly = Callable[[Any, Any], Bound]
"""Sets up a measure that is no formula, for two sides."""


def refined(exact: PartsFunction, left: DenseSide, right: DenseSide) -> Bound:
    """For a function of the same rows that the bound reads."""
    return Bound(
        left, right, lambda rows, columns, _: exact(left[rows], right[columns]), GEODESIC_WORK
    )


class BoundedScorer(TileScorer):
    """Calls `exact` only for the pairs whose bound is within the reducer's limits."""

    def __init__(
        self, bound: FoldScorer, exact: Exact, exact_work: int, tree: TreeScorer | None = None
    ) -> None:
        """`tree` finds the same bounds, for a search in few dimensions."""
        self.bound, self.exact, self.exact_work = bound, exact, exact_work
        self.shape, self.dtype = bound.shape, bound.dtype
        self.item_bytes = bound.item_bytes
        self.column_step = bound.column_step if bound.right.lasting else 1
        # Tiles stay small enough to list every pair, in case the bound rules out none.
        self.pair_work = max(bound.pair_work, TASK_WORK // _LISTED, exact_work // 16)
        self._batch, self.tree = _batch_size(exact_work), tree
        self.row_step = None if tree is None else _ROWS_THROUGH_A_TREE

    def prepare(self, columns: slice) -> Any:
        return cache(partial(self.bound.panels, columns))  # a whole matrix needs no bounds

    def paired(self, rows: Indices, columns: Indices) -> Scores:
        return in_batches(self.exact, rows, columns, self.exact_work).astype(self.dtype)

    def scan(self, tile: Tile, prepared: Any, reducer: Reducer) -> None:
        own_rows = positions(tile.rows)
        limits = reducer.limits(own_rows)
        if limits is None:
            self._score(tile, reducer, *tile.every_pair())
            return
        scan = self.tree.scanner(tile) if self.tree else self.bound.scanner(tile, prepared())
        done = np.empty(0, np.int64)
        if reducer.row_quota is not None and np.isposinf(limits).any():
            # The pairs with the lowest bounds are scored first, which gives the rest a limit.
            overall = reducer.shares_limit
            size = min(reducer.row_quota, tile.shape[1] * (tile.shape[0] if overall else 1))
            likely = Best((tile.shape[0], self.shape[1]), size, self.dtype, overall)
            likely.absorb(replace(tile, rows=slice(0, tile.shape[0])), scan)
            rows, columns, _ = likely.found()
            self._score(tile, reducer, own_rows[rows], columns)
            done = own_rows[rows] * self.shape[1] + columns
            limits = cast(Scores, reducer.limits(own_rows))
        elif self.tree is not None and tile.shape[0] > 1 and count_within(scan, limits) > _LISTED:
            for half in tile.halves():
                self.scan(half, prepared, reducer)
            return
        rows, columns, bounds = collect(tile, scan, limits)
        fresh = np.flatnonzero(~np.isin(rows * self.shape[1] + columns, done))
        fresh = fresh[np.argsort(bounds[fresh])]
        self._score(tile, reducer, rows[fresh], columns[fresh], bounds[fresh])

    def _score(
        self,
        tile: Tile,
        reducer: Reducer,
        all_rows: Indices,
        all_columns: Indices,
        bounds: Scores | None = None,
    ) -> None:
        start, step = 0, min(self._batch, max(16, tile.shape[0]))
        while start < len(all_rows):  # batches grow, since limits soon stop falling
            resources.checkpoint()
            span = slice(start, start + step)
            start, step = span.stop, min(2 * step, self._batch)
            rows, columns = all_rows[span], all_columns[span]
            limits = reducer.limits(rows)
            if limits is None:
                limits = np.full(len(rows), np.inf)
            if bounds is not None:
                alive = bounds[span] <= limits
                rows, columns, limits = rows[alive], columns[alive], limits[alive]
            scores = self.exact(rows, columns, limits).astype(self.dtype)
            reducer.deliver(tile, rows, columns, scores)


class Outside(Protocol):
    """A source of float64 scores for two sides."""

    def pair_work(self, left: Any, right: Any) -> int: ...

    def tile(self, left: Any, right: Any, tile: Tile, limit: float) -> Floats:
        """A score above the limit may be given as any other that is."""

    def paired(self, left: Any, right: Any, rows: Indices, columns: Indices) -> Floats: ...


class OutsideScorer(TileScorer):
    """Runs such a source on the engine's threads, within its memory budget."""

    def __init__(self, source: Outside, left: Side, right: Side) -> None:
        self.source, self.left, self.right = source, left, right
        self.shape, self.dtype = (len(left), len(right)), np.dtype(np.float64)
        most = min(_MOST_PAIRS, resources.fitting(64))
        self.pair_work = max(source.pair_work(left, right), TASK_WORK // most)
        self.item_bytes = 2000  # which keeps tiles about square

    def scan(self, tile: Tile, prepared: Any, reducer: Reducer) -> None:
        limits = reducer.limits(positions(tile.rows))
        limit = math.inf if limits is None else float(limits.max())
        reducer.take_block(tile, self.source.tile(self.left, self.right, tile, limit))

    def paired(self, rows: Indices, columns: Indices) -> Scores:
        score = partial(self.source.paired, self.left, self.right)
        return in_spans(score, rows, columns, 1 + TASK_WORK // (20 * self.pair_work))


class Nearby(Protocol):
    """A source of float64 scores that can list the pairs within a reach. Items go by position."""

    most_pairs: int
    """Of any one row."""

    def first_reach(self, rows: Indices) -> Floats:
        """For each row, a reach that likely holds its nearest."""

    def within(self, rows: Indices, reach: Floats) -> tuple[Indices, Indices]:
        """At least the pairs within each row's reach, once each: places in `rows`, and columns."""

    def paired(self, rows: Indices, columns: Indices) -> Floats: ...


class NearbyScorer(TileScorer):
    """Doubles each row's reach until it holds all that the reducer has a use for."""

    def __init__(self, source: Nearby, left: Any, right: Any, rules: Rules | None) -> None:
        """The sides hold the source's positions, in rising order."""
        self.source, self.rules, self._rows, self._columns = source, rules, left.items, right.items
        self.shape, self.dtype = (len(left), len(right)), np.dtype(np.float64)
        self.pair_work = GEODESIC_WORK
        fitting = resources.fitting(100 * source.most_pairs + 1)
        self.row_step = max(1, min(_ROWS_THROUGH_A_TREE, fitting))

    def paired(self, rows: Indices, columns: Indices) -> Scores:
        return in_spans(self.source.paired, self._rows[rows], self._columns[columns], _LISTED)

    def scan(self, tile: Tile, prepared: Any, reducer: Reducer) -> None:
        rows, done = positions(tile.rows), np.empty(0, np.int64)
        if reducer.limits(rows) is None:
            reducer.deliver(tile, *(pairs := tile.every_pair()), self.paired(*pairs))
            return
        rows = rows if self.rules is None else rows[self.rules.same[0][rows] >= 0]
        reach = self.source.first_reach(self._rows[rows])
        while len(rows):
            resources.checkpoint()
            limits = cast(Scores, reducer.limits(rows))
            places, items = self.source.within(self._rows[rows], np.minimum(reach, limits))
            near = rows[places]
            columns = self._columns.searchsorted(items).clip(max=self.shape[1] - 1)
            keys = near * self.shape[1] + columns
            is_new = (self._columns[columns] == items) & ~np.isin(keys, done)
            is_new &= tile.skip.keeps(near, columns)
            if self.rules is not None:
                is_new &= self.rules.allow(near, columns)
            near, columns, done = near[is_new], columns[is_new], np.append(done, keys[is_new])
            reducer.deliver(tile, near, columns, self.paired(near, columns))
            has_seen_all = np.bincount(places, minlength=len(rows)) >= self.source.most_pairs
            is_open = (cast(Scores, reducer.limits(rows)) > reach) & ~has_seen_all
            rows, reach = rows[is_open], 2 * reach[is_open]
