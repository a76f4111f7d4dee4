"""Scores only a listed set of pairs."""

import numpy as np

from howfar.engine.reducers import PAIR_BYTES, Reducer
from howfar.engine.scorers.base import Scorer
from howfar.engine.tiles import Skip, Tile
from howfar.runtime import pool, settings
from howfar.runtime.arrays import Indices, Scores

_MOST_AT_ONCE = 200_000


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
        step = min(_MOST_AT_ONCE, reducer.most_pairs, settings.current().memory // PAIR_BYTES)
        with pool.progress("comparing", len(self.rows)) as advance:
            for span in pool.spans(0, len(self.rows), step):
                kept = skip.keeps(self.rows[span], self.columns[span])
                rows, columns = self.rows[span][kept], self.columns[span][kept]
                reducer.deliver(whole, rows, columns, self.paired(rows, columns))
                advance(span.stop - span.start)
        return whole.undefined
