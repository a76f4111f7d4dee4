"""Scores sides in parts: by rules, as listed, without repeats, or an index and its additions."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from howfar.core import resources
from howfar.core.arrays import Indices
from howfar.engine.kernels.expr import Parts
from howfar.engine.reducers import PAIR_BYTES, Bars, Reducer, Skip, Tile
from howfar.engine.rules import GroupBlock, Rules
from howfar.engine.scorers.base import Scorer, Shortcut, feed_block
from howfar.engine.sides import DenseSide, Side, members_of

_LISTED_PAIRS = 2000  # a smaller block is not worth a scorer of its own
_SHARED_PAIRS = 4_000_000  # a larger block keeps all threads busy by itself
_LISTED_AT_ONCE = 200_000
_MANY_COPIES = 20
_WORTH_DROPPING = 2  # times as many copies as can be of use


@dataclass(eq=False)
class ListedScorer(Shortcut):
    """Feeds a reducer the listed pairs, as if there were no others. Each is listed once."""

    rows: Indices
    columns: Indices

    def feed(self, reducer: Reducer, skip: Skip) -> Indices:
        whole = Tile.whole(self.shape, skip)
        step = min(_LISTED_AT_ONCE, reducer.most_pairs, resources.current().memory // PAIR_BYTES)
        with resources.progress("comparing", len(self.rows)) as advance:
            for span in resources.spans(0, len(self.rows), step):
                kept = skip.keeps(self.rows[span], self.columns[span])
                rows, columns = self.rows[span][kept], self.columns[span][kept]
                reducer.deliver(whole, rows, columns, self.paired(rows, columns))
                advance(span.stop - span.start)
        return whole.undefined


@dataclass(eq=False)
class _InParts(Shortcut):
    """`plain` scores listed pairs of the whole sides, and `for_block` chooses for two parts."""

    for_block: Callable[[Side, Side], Scorer]
    left: Side
    right: Side


@dataclass(eq=False)
class RuledScorer(_InParts):
    """Scores only the pairs that rules allow."""

    rules: Rules

    def feed(self, reducer: Reducer, skip: Skip) -> Indices:
        count, width = self.shape
        if self.rules.masks_columns and self._is_worth_keeping_whole():
            bars = Bars(np.full(count, -1), self.rules.same[1], np.zeros(count, np.int64))
            return self.for_block(self.left, self.right).run(reducer, skip.barring(bars))
        if self.rules.different is not None:
            skip = skip.barring(Bars(*self.rules.different, np.zeros(count, np.int64)))
        blocks = list(self.rules.blocks())
        sizes = np.array([len(block.rows) * len(block.columns) for block in blocks])
        if len(blocks) == 1 and sizes[0] == count * width:
            return self.for_block(self.left, self.right).run(reducer, skip)

        tile = Tile.whole(self.shape, skip)

        def score(block: GroupBlock) -> None:
            left = self.left.take(block.rows)
            alone = self.left is self.right and np.array_equal(*block)
            whole = len(block.columns) == width
            right = left if alone else self.right if whole else self.right.take(block.columns)
            feed_block(self.for_block(left, right), *block, reducer, tile)
            advance(len(block.rows) * len(block.columns))

        small = np.flatnonzero(sizes < _LISTED_PAIRS)
        batches = np.flatnonzero(np.diff(sizes[small].cumsum() // _LISTED_AT_ONCE)) + 1
        with resources.progress("comparing", sizes.sum()) as advance:
            for batch in np.split(small, batches) if len(small) else ():
                listed = ListedScorer(self.plain, *_every_pair([blocks[at] for at in batch]))
                np.maximum(tile.undefined, listed.run(reducer, skip), out=tile.undefined)
                advance(len(listed.rows))
            middling = np.flatnonzero((sizes >= _LISTED_PAIRS) & (sizes < _SHARED_PAIRS))
            resources.run(score, [blocks[at] for at in middling])
            for at in np.flatnonzero(sizes >= _SHARED_PAIRS):
                score(blocks[at])
        return tile.undefined

    def _is_worth_keeping_whole(self) -> bool:
        """What an Index has built is worth more than the columns that a part of it would spare."""
        allowed = self.shape[1] - int(np.count_nonzero(self.rules.same[1]))
        return self.right.lasting and self.left is not self.right and 20 * allowed > self.shape[1]


def _every_pair(blocks: list[GroupBlock]) -> tuple[Indices, Indices]:
    rows = np.concatenate([block.rows for block in blocks])
    columns = np.concatenate([block.columns for block in blocks])
    heights, widths = np.array([(len(block.rows), len(block.columns)) for block in blocks]).T
    owners = np.arange(len(blocks)).repeat(heights)
    places, _ = members_of(np.append(0, widths.cumsum()), owners)
    return rows.repeat(widths[owners]), columns[places]


@dataclass(eq=False)
class GrownScorer(_InParts):
    """Searches each segment of the right side apart."""

    segments: tuple[Side, Side]

    def feed(self, reducer: Reducer, skip: Skip) -> Indices:
        tile, rows, start = Tile.whole(self.shape, skip), np.arange(self.shape[0]), 0
        for segment in self.segments:
            columns = np.arange(start, start + len(segment))
            feed_block(self.for_block(self.left, segment), rows, columns, reducer, tile)
            start += len(segment)
        return tile.undefined


@dataclass(eq=False)
class ThinnedScorer(_InParts):
    """Leaves out the copies that cannot be among the best."""

    right: DenseSide
    symmetric: bool

    @property
    def has_many_ties(self) -> bool:
        return mean_copies(self.right) > _MANY_COPIES

    def feed(self, reducer: Reducer, skip: Skip) -> Indices:
        useful = (reducer.row_quota or self.shape[1]) + skip.skips_self
        # An earlier copy must be able to take a later one's place in any pair.
        stands_in = not skip.halves or (self.symmetric and reducer.shares_limit)
        if skip.bars or not stands_in or mean_copies(self.right) < _WORTH_DROPPING * useful:
            return self.for_block(self.left, self.right).run(reducer, skip)
        copies = self.right.cache.once("earlier copies", partial(_earlier_copies, self.right))
        rows, columns = np.arange(self.shape[0]), np.flatnonzero(copies < useful)
        left, right = self.left, self.right.take(columns)
        if skip.halves:
            rows, left = columns, right
        tile = Tile.whole(self.shape, skip)
        feed_block(self.for_block(left, right), rows, columns, reducer, tile)
        return tile.undefined


def _words(parts: Parts) -> NDArray[np.uint32]:
    cells = np.hstack([part.view(np.uint8) for part in parts.values()])
    return np.pad(cells, ((0, 0), (0, -cells.shape[1] % 4))).view(np.uint32)


def _hashes(side: DenseSide) -> NDArray[np.uint64]:
    words = -(-side.item_bytes // 4)
    factors = np.random.default_rng(0).integers(2**64, size=words, dtype=np.uint64)
    return np.concatenate(resources.run(lambda rows: _words(side[rows]) @ factors, side.pieces()))


def mean_copies(side: DenseSide) -> float:
    """By a sample, how many rows are equal to a row, itself included."""

    def estimate() -> float:
        count = min(len(side), int(4 * len(side) ** 0.5))
        sample = side.take(np.sort(np.random.default_rng(0).choice(len(side), count, False)))
        sizes = np.unique(_hashes(sample), return_counts=True)[1]
        return 1 + float(sizes @ (sizes - 1)) * len(side) / count**2

    return side.cache.once("copies", estimate)


def _earlier_copies(side: DenseSide) -> Indices:
    """For each row, how many equal ones are known to come before it."""
    hashes = _hashes(side)
    order = np.argsort(hashes, kind="stable")
    is_copy = np.append(False, hashes[order[1:]] == hashes[order[:-1]])
    places = np.flatnonzero(is_copy)
    later, earlier = side.take(order[places]), side.take(order[places - 1])

    def confirm(span: slice) -> None:
        is_copy[places[span]] = (_words(later[span]) == _words(earlier[span])).all(axis=1)

    resources.run(confirm, later.pieces())
    each, copies = np.arange(len(side)), np.empty(len(side), np.int64)
    copies[order] = each - np.maximum.accumulate(np.where(is_copy, 0, each))
    return copies
