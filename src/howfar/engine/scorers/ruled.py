"""Scores only the pairs that rules allow, or that are listed."""

from collections.abc import Callable

import numpy as np

from howfar.core import resources
from howfar.core.arrays import Indices, Scores
from howfar.engine.reducers import PAIR_BYTES, Bars, Reducer, Skip, Tile
from howfar.engine.rules import GroupBlock, Rules
from howfar.engine.scorers.base import Scorer, feed_block
from howfar.engine.sides import Side, members_of

_LISTED_PAIRS = 2000  # a smaller block is not worth a scorer of its own
_SHARED_PAIRS = 4_000_000  # a larger block keeps all threads busy by itself
_LISTED_AT_ONCE = 200_000
_MOST_AT_ONCE = 200_000


class RuledScorer(Scorer):
    """`listing` scores listed pairs of the whole sides, and `for_block` chooses for two parts."""

    def __init__(
        self,
        listing: Scorer,
        for_block: Callable[[Side, Side], Scorer],
        left: Side,
        right: Side,
        rules: Rules,
    ) -> None:
        self.listing, self.for_block = listing, for_block
        self.left, self.right, self.rules = left, right, rules
        self.shape, self.dtype, self.pair_work = listing.shape, listing.dtype, listing.pair_work

    def paired(self, rows: Indices, columns: Indices) -> Scores:
        return self.listing.paired(rows, columns)

    def feed(self, reducer: Reducer, skip: Skip) -> Indices:
        undefined, (count, width) = np.full(self.shape[0], -1), self.shape
        if self.rules.masks_columns and self._is_worth_keeping_whole():
            bars = Bars(np.full(count, -1), self.rules.same[1], np.zeros(count, np.int64))
            return self.for_block(self.left, self.right).run(reducer, skip.barring(bars))
        if self.rules.different is not None:
            skip = skip.barring(Bars(*self.rules.different, np.zeros(count, np.int64)))
        blocks = list(self.rules.blocks())
        sizes = np.array([len(block.rows) * len(block.columns) for block in blocks])
        if len(blocks) == 1 and sizes[0] == count * width:
            return self.for_block(self.left, self.right).run(reducer, skip)

        def score(block: GroupBlock) -> None:
            left = self.left.take(block.rows)
            alone = self.left is self.right and np.array_equal(*block)
            whole = len(block.columns) == width
            right = left if alone else self.right if whole else self.right.take(block.columns)
            undefined[block.rows] = feed_block(self.for_block(left, right), *block, reducer, skip)
            advance(len(block.rows) * len(block.columns))

        small = np.flatnonzero(sizes < _LISTED_PAIRS)
        batches = np.flatnonzero(np.diff(sizes[small].cumsum() // _LISTED_AT_ONCE)) + 1
        with resources.progress("comparing", sizes.sum()) as advance:
            for batch in np.split(small, batches) if len(small) else ():
                listed = ListedScorer(self.listing, *_every_pair([blocks[at] for at in batch]))
                np.maximum(undefined, listed.run(reducer, skip), out=undefined)
                advance(len(listed.rows))
            middling = np.flatnonzero((sizes >= _LISTED_PAIRS) & (sizes < _SHARED_PAIRS))
            resources.run(score, [blocks[at] for at in middling])
            for at in np.flatnonzero(sizes >= _SHARED_PAIRS):
                score(blocks[at])
        return undefined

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


class ListedScorer(Scorer):
    """Feeds a reducer the listed pairs, as if there were no others. Each is listed once."""

    def __init__(self, plain: Scorer, rows: Indices, columns: Indices) -> None:
        self.plain, self.rows, self.columns = plain, rows, columns
        self.shape, self.dtype, self.pair_work = plain.shape, plain.dtype, plain.pair_work

    def paired(self, rows: Indices, columns: Indices) -> Scores:
        return self.plain.paired(rows, columns)

    def feed(self, reducer: Reducer, skip: Skip) -> Indices:
        count, width = self.shape
        whole = Tile(slice(0, count), slice(0, width), skip, np.full(count, -1))
        step = min(_MOST_AT_ONCE, reducer.most_pairs, resources.current().memory // PAIR_BYTES)
        with resources.progress("comparing", len(self.rows)) as advance:
            for span in resources.spans(0, len(self.rows), step):
                kept = skip.keeps(self.rows[span], self.columns[span])
                rows, columns = self.rows[span][kept], self.columns[span][kept]
                reducer.deliver(whole, rows, columns, self.paired(rows, columns))
                advance(span.stop - span.start)
        return whole.undefined
