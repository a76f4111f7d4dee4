"""Searches an Index that has grown, without building its tree, filter or postings again."""

from collections.abc import Callable, Sequence

import numpy as np

from howfar.engine.reducers import Reducer
from howfar.engine.scorers.base import Scorer, feed_block
from howfar.engine.sides import Side
from howfar.engine.tiles import Skip
from howfar.runtime.arrays import Indices, Scores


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
