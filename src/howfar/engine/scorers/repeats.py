"""Searches a side in parts: its rows without their repeats, or an index and its additions."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from howfar.core import resources
from howfar.core.arrays import Indices, Scores
from howfar.engine.kernels.expr import Parts
from howfar.engine.reducers import Reducer, Skip
from howfar.engine.scorers.base import Scorer, feed_block
from howfar.engine.sides import DenseSide, Side

_MANY_COPIES = 20
_WORTH_DROPPING = 2  # times as many copies as can be of use


def _words(parts: Parts) -> NDArray[np.uint32]:
    cells = np.hstack([part.view(np.uint8) for part in parts.values()])
    return np.pad(cells, ((0, 0), (0, -cells.shape[1] % 4))).view(np.uint32)


def _hashes(side: DenseSide) -> NDArray[np.uint64]:
    factors = np.random.default_rng(0).integers(
        2**64, size=-(-side.item_bytes // 4), dtype=np.uint64
    )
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


class ThinnedScorer(Scorer):
    """Leaves out the copies that cannot be among the best. `for_block` chooses for what is left."""

    def __init__(
        self,
        plain: Scorer,
        for_block: Callable[[Side, Side], Scorer],
        left: DenseSide,
        right: DenseSide,
        symmetric: bool,
    ) -> None:
        self.plain, self.for_block, self.left, self.right = plain, for_block, left, right
        self.shape, self.dtype, self.pair_work = plain.shape, plain.dtype, plain.pair_work
        self.symmetric = symmetric

    def paired(self, rows: Indices, columns: Indices) -> Scores:
        return self.plain.paired(rows, columns)

    @property
    def has_many_ties(self) -> bool:
        return mean_copies(self.right) > _MANY_COPIES

    def feed(self, reducer: Reducer, skip: Skip) -> Indices:
        useful = (reducer.row_quota or self.shape[1]) + skip.skips_self
        # An earlier copy must be able to take a later one's place in any pair.
        stands_in = skip.bars is None and (
            not skip.halves or (self.symmetric and reducer.shares_limit)
        )
        if not stands_in or mean_copies(self.right) < _WORTH_DROPPING * useful:
            return self.for_block(self.left, self.right).run(reducer, skip)
        copies = self.right.cache.once("earlier copies", partial(_earlier_copies, self.right))
        rows, columns = np.arange(self.shape[0]), np.flatnonzero(copies < useful)
        left, right = self.left, self.right.take(columns)
        if skip.halves:
            rows, left = columns, right
        undefined = np.full(self.shape[0], -1)
        undefined[rows] = feed_block(self.for_block(left, right), rows, columns, reducer, skip)
        return undefined


class GrownScorer(Scorer):
    """`listing` scores listed pairs of the whole sides, and `for_segment` chooses for each part."""

    def __init__(
        self, listing: Scorer, for_segment: Callable[[Side], Scorer], segments: Sequence[Side]
    ) -> None:
        self.listing, self.for_segment, self.segments = listing, for_segment, segments
        self.shape, self.dtype, self.pair_work = listing.shape, listing.dtype, listing.pair_work

    def paired(self, rows: Indices, columns: Indices) -> Scores:
        return self.listing.paired(rows, columns)

    def feed(self, reducer: Reducer, skip: Skip) -> Indices:
        rows, undefined, start = np.arange(self.shape[0]), np.full(self.shape[0], -1), 0
        for segment in self.segments:
            columns = np.arange(start, start + len(segment))
            np.maximum(
                undefined,
                feed_block(self.for_segment(segment), rows, columns, reducer, skip),
                out=undefined,
            )
            start += len(segment)
        return undefined
