"""Searches behind a filter. Whatever is reported is scored by the measure's own formula.

For each row's nearest, the lowest bounds make a shortlist. For a threshold or the top pairs, the
bound guards each tile, which is scored in full only if some pair in it may be of use. Either way,
a bound that rules out nothing costs only the filter's own time.
"""

import math
from typing import Any

import numpy as np

from howfar import pool
from howfar.arrays import Indices, Scores
from howfar.engine.reducers import Best, Reducer
from howfar.engine.scorers.base import Scorer, all_scores, feed_block
from howfar.engine.scorers.filters import SAMPLE_ROWS, Filter, spread_over
from howfar.engine.scorers.folds import FoldScorer
from howfar.engine.shortcuts import Geometry
from howfar.engine.tiles import Skip, Tile, positions
from howfar.kernels import expr

_MOST_CROWDING = 4
_RESCORING_COST = 120  # a place on a shortlist takes as long as this many pairs in a tile


class FilteredScorer(Scorer):
    """Searches dense rows of many columns, behind a filter."""

    def __init__(self, plain: FoldScorer, geometry: Geometry, cheap: Filter) -> None:
        self.shape, self.dtype, self.pair_work = plain.shape, plain.dtype, plain.pair_work
        self.plain, self.geometry, self.cheap = plain, geometry, cheap
        self.bounds = cheap.scorer(plain.left, plain.right)
        self.bounds.mirrors = plain.mirrors  # not to the bit, but either order bounds the distance

    def paired(self, rows: Indices, columns: Indices) -> Scores:
        return self.plain.paired(rows, columns)

    def _reach(self, limit: Any) -> Any:
        return self.geometry.reach(limit) * self.geometry.slack(np.dtype(np.float32)) + 1e-30

    def feed(self, reducer: Reducer, skip: Skip) -> Indices:
        crowding = self.plain.right._cache.once(
            ("crowding", self.plain.formula.key), self._crowding
        )
        if not crowding < _MOST_CROWDING:
            return self.plain.run(reducer, skip)
        if (size := reducer.row_quota) is None or reducer.shares_limit:
            return self._guarded().run(reducer, skip)
        extra = size * max(0, crowding - 1)
        listed = size + math.ceil(extra + 3 * math.sqrt(extra)) + 3
        if listed * _RESCORING_COST > self.shape[1]:
            return self.plain.run(reducer, skip)
        return self._from_shortlists(reducer, skip, size, listed)

    def _crowding(self) -> float:
        """By a sample, how many times too many candidates the bounds let through.

        Among a row's near items the count grows about exponentially with the distance, and the
        bounds fall short of the distances by a gap. This only steers the work, never the result.
        """
        columns = spread_over(self.plain.right, SAMPLE_ROWS)
        if len(columns) < SAMPLE_ROWS // 4:
            return 1
        queries = self.plain.right if self.plain.right.lasting else self.plain.left
        sides = queries.take(spread_over(queries, 8)), self.plain.right.take(columns)
        near, far = 2, 16
        with np.errstate(all="ignore"):
            exact = np.sort(
                all_scores(FoldScorer(self.plain.formula, *sides, self.plain.constants))
            )
            reach = self.geometry.reach(exact.astype(np.float64))
            gaps = reach[:, far] - np.sort(all_scores(self.cheap.scorer(*sides)))[:, far]
            growth = math.log(far / near) / (reach[:, far] - reach[:, near])
            return float(np.exp(2 * np.sort(gaps * growth)[len(gaps) // 2]))

    def _guarded(self) -> FoldScorer:
        beyond = self.cheap.bound > self._reach(expr.limit(self.dtype).astype(np.float32))
        left, right = (
            self.cheap.coarse(side, with_exact=True) for side in (self.plain.left, self.plain.right)
        )
        constants = self.plain.constants | self.cheap.constants
        return FoldScorer(expr.guarded(~beyond, self.plain.formula), left, right, constants)

    def _from_shortlists(self, reducer: Reducer, skip: Skip, size: int, listed: int) -> Indices:
        lowest = Best(self.shape, listed, self.bounds.dtype)
        undefined = self.bounds.run(lowest, skip)
        candidates, bounds = lowest.by_row()

        def settle(span: slice) -> Indices:
            """Score what may matter, and return the rows whose shortlists prove too short."""
            rows, own = positions(span), candidates[span]
            tile = Tile(span, slice(0, self.shape[1]), skip, undefined[span])
            scores = np.full(own.shape, np.nan, self.dtype)
            reach = np.full((len(rows), 1), np.inf)
            for places in (slice(0, size), slice(size, listed)):
                row, place = np.nonzero(bounds[span, places] <= reach)
                place += places.start
                scores[row, place] = self.plain.paired(rows[row], own[row, place])
                last = np.sort(scores, axis=1)[:, size - 1, None].astype(np.float64)
                with np.errstate(over="ignore"):
                    reach = np.nan_to_num(self._reach(last), nan=np.inf, posinf=np.inf)
            needed = bounds[span] <= reach
            row, place = np.nonzero(needed & ~needed[:, -1:])
            reducer.deliver(tile, rows[row], own[row, place], scores[row, place])
            return rows[needed[:, -1]]

        step = min(1 + 20_000 // listed, -(-self.shape[0] // pool.threads()))
        unsettled = np.concatenate(pool.run(settle, pool.spans(0, self.shape[0], step)))
        if len(unsettled):
            some = FoldScorer(
                self.plain.formula,
                self.plain.left.take(unsettled),
                self.plain.right,
                self.plain.constants,
            )
            everyone = np.arange(self.shape[1])
            undefined[unsettled] = feed_block(some, unsettled, everyone, reducer, skip)
        return undefined
