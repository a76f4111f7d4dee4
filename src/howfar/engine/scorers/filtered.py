"""Searches behind a filter. Whatever is reported is scored by the measure's own formula.

For each row's nearest, the lowest bounds make a shortlist. For a threshold or the top pairs, the
bound guards each tile, which is scored in full only if some pair in it may be of use. Either way,
a bound that rules out nothing costs only the filter's own time.
"""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product
from typing import Any, cast

import numpy as np

from howfar.core import resources
from howfar.core.arrays import Floats, Indices, Scores
from howfar.engine.best import Best
from howfar.engine.kernels import expr
from howfar.engine.reducers import Reducer, Skip, Tile, positions
from howfar.engine.scorers.base import Scorer, Shortcut, all_scores, feed_block
from howfar.engine.scorers.cells import PAIR_COST, Cells, CellScorer, Prospect
from howfar.engine.scorers.filters import SAMPLE_ROWS, Filter, RowwiseScorer
from howfar.engine.scorers.folds import FoldScorer
from howfar.engine.scorers.parts import mean_copies
from howfar.engine.scorers.trees import has_room_for_tree, through_tree
from howfar.engine.shortcuts import Geometry
from howfar.engine.sides import DenseSide, spread_over
from howfar.engine.staged import MOST_SOUGHT, staged_for

_MOST_CROWDING, _GUARDED_ROWS = 4, 96
_RESCORING_COST = 120  # a pair from a shortlist takes as long as this many pairs in a tile
_HEAP_CELLS = 12_000  # and a place in a heap as long as this many cells
_SPARE_SHARE, _ROWWISE_WIDTH = 0.025, 96
_MOST_NEARBY, _TREE_ROWS = 0.13, 500
# Cells cost time for each row of either side, and save it for each pair. With fewer pairs for each
# row, or fewer queries on an Index, they made searches of images up to 2.8 times slower.
_CELL_PAIRS_A_ROW, _KEPT_CELL_QUERIES, _KEPT_CELL_ITEMS = 8000, 2000, 20_000
_TRIED_QUERIES, _MOST_SOUGHT_SHARE = 24, 0.01


@dataclass(eq=False)
class FilteredScorer(Shortcut):
    """Searches dense rows of many columns, behind the filter that suits them."""

    plain: FoldScorer
    geometry: Geometry
    filters: list[Filter]

    def _reach(self, limit: Any) -> Any:
        return self.geometry.reach(limit) * self.geometry.slack(np.dtype(np.float32)) + 1e-30

    def feed(self, reducer: Reducer, skip: Skip) -> Indices:
        if (prospect := self._prospect(reducer, skip)) is not None:
            return self._through_cells(prospect, reducer, skip)
        if (size := reducer.row_quota) is None or reducer.shares_limit:
            return self._for_one_limit().run(reducer, skip)
        if (found := self._in_stages(size, skip)) is not None:
            reducer.offer(np.zeros_like(found[0]), *found)
            return np.full(1, -1)
        least, chosen = 1.0, None
        for at, cheap in enumerate(self.filters):
            may_pay = cheap.share + self._cost(size, size) < least
            if may_pay and (crowding := self._crowding(cheap)) < 100:
                needed = size * max(1, crowding)
                listed = self._list_length(size, needed - size)
                if (cost := cheap.share + self._cost(needed, listed)) < least:
                    least, chosen = cost, (at, listed)
        if chosen is None:
            seeks_few = size < self.shape[1] * _MOST_NEARBY / 4
            return (self._unfiltered() if seeks_few else self.plain).run(reducer, skip)
        return self._from_shortlists(self._rough(self.filters[chosen[0]]), reducer, skip, *chosen)

    def _prospect(self, reducer: Reducer, skip: Skip) -> Prospect | None:
        """None unless a few queries show that cells beat the filters."""
        (count, columns), left, right = self.shape, self.plain.left, self.plain.right
        size = None if reducer.shares_limit else reducer.row_quota
        if (
            self.geometry.norm != 2
            or not (self.filters and self.filters[-1].rowwise)
            or not (reducer.shares_limit or 0 < (size or 0) < _MOST_SOUGHT_SHARE * columns)
            or not self._is_large_enough_for_cells()
        ):
            return None
        rows = spread_over(left, _TRIED_QUERIES)

        def by_trial() -> Prospect | None:
            tried = reducer
            if size is not None:
                tried = Best((len(rows), columns), size + _spare(size), self.dtype)
                self.plain.for_rows(rows).run(tried, skip.among(rows, np.arange(columns)))
            with np.errstate(all="ignore"):
                reach = self._reach(cast(Scores, tried.limits(np.arange(len(rows)))).astype(float))
            # What is built for an Index serves later searches too.
            served = columns if right.lasting else count
            with resources.one_blas_thread:
                return Prospect.of(left[rows]["values"], reach, right, served)

        is_kept = right.lasting and size is not None and skip.bars is None
        prospect = right.cache.once(("prospect", size), by_trial) if is_kept else by_trial()
        halves = skip.halves or (self.plain.mirrors and size is not None)
        filtering = right.width * self.filters[0].share / self.filters[-1].share + PAIR_COST
        # Without cells, a self-join looks at half of the pairs. With them, only a threshold does.
        most = filtering * (0.55 if halves and size is not None else 0.8)
        return prospect if prospect is not None and prospect.cost < most else None

    def _is_large_enough_for_cells(self) -> bool:
        """An Index keeps its cells, so a smaller search will do once it has come a second time."""
        (count, columns), right = self.shape, self.plain.right
        if count * columns >= _CELL_PAIRS_A_ROW * (count + columns):
            return True
        is_large = right.lasting and count >= _KEPT_CELL_QUERIES and columns >= _KEPT_CELL_ITEMS
        return is_large and right.cache.is_asked_again("large searches")

    def _through_cells(self, prospect: Prospect, reducer: Reducer, skip: Skip) -> Indices:
        left, right, whole = self.plain.left, self.plain.right, self.filters[-1]
        if prospect.room(left, right) > resources.current().memory and not right.lasting:
            return self._in_halves(reducer, skip)
        build = partial(Cells.of, right, prospect.turn, prospect.width, whole)
        cells = right.cache.once(("cells", whole), build) if right.lasting else build()
        rough = CellScorer(whole.scorer(left, right), left, cells, left is right)
        if (size := reducer.row_quota) is None or reducer.shares_limit:
            return rough.feed_scores(self.plain, self._reach, reducer, skip)
        listed = size + _spare(size) + self._tied(size)
        return self._from_shortlists(rough, reducer, skip, len(self.filters) - 1, listed)

    def _in_halves(self, reducer: Reducer, skip: Skip) -> Indices:
        """Search each half of the larger side apart, where cells for all would not fit."""
        tile, (all_rows, all_columns) = Tile.whole(self.shape, skip), map(np.arange, self.shape)
        cuts = (2, 1) if self.shape[0] > self.shape[1] else (1, 2)
        for rows, columns in product(*map(np.array_split, (all_rows, all_columns), cuts)):
            plain = self.plain.between(self.plain.left.take(rows), self.plain.right.take(columns))
            half = FilteredScorer(plain, self.geometry, self.filters)
            feed_block(half, rows, columns, reducer, tile)
        return tile.undefined

    def _for_one_limit(self) -> Scorer:
        if not self.plain.right.lasting and self.shape[0] < _GUARDED_ROWS:
            return self._unfiltered()
        cheap = next((one for one in self.filters if self._crowding(one) < _MOST_CROWDING), None)
        return self._unfiltered() if cheap is None else self._guarded(cheap)

    def _in_stages(self, size: int, skip: Skip) -> tuple[Indices, Scores] | None:
        """For one query against an Index: some columns, with its nearest among them."""
        left, right = self.plain.left, self.plain.right
        if len(left) != 1 or not right.lasting or self.geometry.norm != 2 or size > MOST_SOUGHT:
            return None
        if (staged := staged_for(right)) is None:
            return None
        return staged.nearest(
            left[:1]["values"][0],
            size,
            self.geometry,
            lambda columns: self.plain.paired(np.zeros_like(columns), columns),
            None if skip == Skip.NOTHING else skip.keeps_of_first_row(len(right)),
        )

    def _cost(self, rescored: float, listed: int) -> float:
        """Of a row's shortlist, as a share of scoring the whole row."""
        heap_cost = listed * _HEAP_CELLS / self.plain.right.width
        return (rescored * _RESCORING_COST + heap_cost) / self.shape[1]

    def _tied(self, size: int) -> int:
        """The places on a shortlist that repeated rows may take."""
        return min(size + 1, int(3 * (mean_copies(self.plain.right) - 1)))

    def _list_length(self, size: int, extra: float) -> int:
        """A list that proves too short costs a second pass, so it is longer where that is cheap."""
        count, columns = self.shape
        tied = self._tied(size) if count >= _GUARDED_ROWS else 0
        ample = size + tied + math.ceil(2 * extra + 3 * math.sqrt(extra)) + 3
        affordable = _SPARE_SHARE / self._cost(0, 1) * (1 + _GUARDED_ROWS / count)
        return min(columns, max(ample, min(4 * ample, int(affordable))))

    def _crowding(self, cheap: Filter) -> float:
        key = "crowding", self.plain.formula.key, cheap
        return self.plain.right.cache.once(key, partial(self._sampled_crowding, cheap))

    def _sampled_crowding(self, cheap: Filter) -> float:
        """By a sample, how many times too many candidates the bounds let through.

        Among a row's near items the count grows about exponentially with the distance, and the
        bounds fall short of the distances by a gap. This only steers the work, never the result.
        """
        if self.shape[1] < SAMPLE_ROWS // 4:
            return 1
        (sides, reach), near, far = self._sample, 2, 16
        with np.errstate(all="ignore"):
            gaps = reach[:, far] - np.sort(all_scores(cheap.scorer(*sides)))[:, far]
            growth = math.log(far / near) / (reach[:, far] - reach[:, near])
            # Clusters are too small to reach that far in a sample, and may be far tighter.
            closest = math.log(2) / (reach[:, 2 * near + 1] - reach[:, near]) / 3
            growth = np.where(np.isfinite(closest), np.maximum(growth, closest), growth)
            # Nearer than the sample can show, the count grows faster still.
            rising = 1 + math.log(self.shape[1] / len(sides[1])) / 6
            return float(np.exp(rising * np.sort(gaps * growth)[len(gaps) // 2]))

    @cached_property
    def _sample(self) -> tuple[tuple[DenseSide, DenseSide], Floats]:
        """Some rows of each side, and for each of the left, its norms in rising order."""
        right = self.plain.right
        queries = right if right.lasting else self.plain.left
        sides = queries.sample(8), right.sample(SAMPLE_ROWS)
        with np.errstate(all="ignore"):
            scores = np.sort(all_scores(self.plain.between(*sides)))
            return sides, self.geometry.reach(scores.astype(np.float64))

    def _unfiltered(self) -> Scorer:
        """Filters fail where near rows are far nearer than the rest, and there a tree does well."""
        is_large = self.shape[0] >= _TREE_ROWS and self.shape[1] >= SAMPLE_ROWS
        if not (is_large and self.geometry.is_plain and has_room_for_tree(self.plain.right)):
            return self.plain
        reach = self._sample[1]
        nearby = (reach <= reach[:, 2:3] * 2.5**self.geometry.norm).mean()
        tree = through_tree(self.plain, self.geometry) if nearby < _MOST_NEARBY else None
        return tree or self.plain

    def _guarded(self, cheap: Filter) -> FoldScorer:
        beyond = cheap.bound > self.geometry.reach_of_limit(self.dtype, np.float32)
        left = cheap.coarse(self.plain.left, "left", with_exact=True)
        right = cheap.coarse(self.plain.right, "right", with_exact=True)
        constants = self.plain.constants | cheap.constants
        return FoldScorer(expr.guarded(~beyond, self.plain.formula), left, right, constants)

    def _rough(self, cheap: Filter) -> Scorer:
        tiled = cheap.scorer(self.plain.left, self.plain.right)
        is_wide = self.plain.right.width >= _ROWWISE_WIDTH
        rough: Scorer = tiled
        if cheap.rowwise and self.shape[0] <= 2 and self.plain.right.lasting and is_wide:
            rough = RowwiseScorer(tiled, *cheap.rowwise)
        rough.mirrors = self.plain.mirrors  # not to the bit, but either order bounds the distance
        return rough

    def _from_shortlists(
        self, rough: Scorer, reducer: Reducer, skip: Skip, at: int, listed: int
    ) -> Indices:
        """List each row's lowest bounds by the filter `at`, and score those that may matter."""
        size = cast(int, reducer.row_quota)
        lowest = Best(self.shape, listed, rough.dtype)
        undefined = rough.run(lowest, skip)
        candidates, bounds = lowest.by_row()
        # Whatever is not on a row's list has at least this bound.
        unlisted = np.where(candidates[:, -1] < 0, lowest.ceilings, bounds[:, -1])

        finer, finer_filters = None, self.filters[at + 1 :]
        if finer_filters and self.plain.right.unscaled and self.shape[0] >= _GUARDED_ROWS:
            # Scaling a row exactly takes far longer than rounding it again.
            finer = finer_filters[0].scorer(self.plain.left, self.plain.right)

        def settle(span: slice) -> Indices:
            """Score what may matter, and return the rows whose shortlists prove too short."""
            rows, own = positions(span), candidates[span]
            tile = Tile(span, slice(0, self.shape[1]), skip, undefined[span])
            scores = np.full(own.shape, np.nan, self.dtype)
            reach, is_scored = np.full((len(rows), 1), np.inf), np.zeros(own.shape, bool)
            for places in (slice(0, size), slice(size, listed)):
                row, place = np.nonzero(bounds[span, places] <= reach)
                place += places.start
                if places.start and finer is not None:
                    kept = ~(finer.paired(rows[row], own[row, place]) > reach[row, 0])
                    row, place = row[kept], place[kept]
                is_scored[row, place] = True
                scores[row, place] = self.plain.paired(rows[row], own[row, place])
                last = np.sort(scores, axis=1)[:, size - 1, None].astype(np.float64)
                with np.errstate(over="ignore", invalid="ignore"):
                    reach = np.nan_to_num(self._reach(last), nan=np.inf, posinf=np.inf)
            too_short = (unlisted[span] <= reach[:, 0]) & (unlisted[span] < np.inf)
            row, place = np.nonzero(is_scored & ~too_short[:, None])
            reducer.deliver(tile, rows[row], own[row, place], scores[row, place])
            return rows[too_short]

        step = min(1 + 20_000 // listed, -(-self.shape[0] // resources.threads()))
        unsettled = np.concatenate(resources.run(settle, resources.spans(0, self.shape[0], step)))
        if len(unsettled):
            again = FilteredScorer(self.plain.for_rows(unsettled), self.geometry, finer_filters)
            whole = Tile.whole(self.shape, skip)
            feed_block(again, unsettled, np.arange(self.shape[1]), reducer, whole)
            undefined[unsettled] = whole.undefined[unsettled]
        return undefined


def _spare(size: int) -> int:
    """The further places on a shortlist by tight bounds, which prove that it is long enough."""
    return 5 + size // 5
