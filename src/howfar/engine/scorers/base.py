"""What every scorer offers, and how tiles are cut to the memory budget and run on threads."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from howfar.core import resources
from howfar.core.arrays import Indices, Scores
from howfar.engine.kernels.dense import TILE_ROWS
from howfar.engine.reducers import SMALL_WORK, TASK_WORK, Everything, Reducer, Skip, Tile

_BLOCK_BYTES = 8_000_000
_FEWEST_ROWS, _MANY_ROWS = 32, 2000  # the left side is encoded again for each block


class Scorer(ABC):
    """A measure, bound to the two sides that it compares."""

    shape: tuple[int, int]
    dtype: np.dtype[Any]
    pair_work: int
    """About how many operations one pair takes."""
    mirrors = False
    """Whether the sides are one, and a pair's score serves for the pair in the other order."""
    fuses = False
    """Whether all scores reach the reducer inside a kernel, through `Reducer.absorb`."""

    @property
    def has_many_ties(self) -> bool:
        return False

    def sample_size(self, most: int) -> int:
        """How many listed pairs can be scored in a moment."""
        return int(np.clip(4e9 // self.pair_work, 200, most))

    def run(self, reducer: Reducer, skip: Skip) -> Indices:
        """Feed the reducer. Returns, for each row, a column that gave NaN, or -1."""
        if self.mirrors:
            return reducer.fill_symmetric(self.feed, skip, self.pair_work, self.fuses)
        return self.feed(reducer, skip)

    @abstractmethod
    def feed(self, reducer: Reducer, skip: Skip) -> Indices:
        """As `run`, with no use of symmetry."""

    def remote_matrix(self, what: str, way_out: str) -> tuple[Any, Indices] | None:
        """On a cluster: all scores as a Dask array that stays there, and what `run` returns."""
        return None

    @abstractmethod
    def paired(self, rows: Indices, columns: Indices) -> Scores:
        """The scores of listed pairs, with the same bits as `run` gives them."""


@dataclass(eq=False)
class Shortcut(Scorer):
    """Gives the scores of `plain`, but feeds a reducer without a look at every pair."""

    plain: Scorer

    def __post_init__(self) -> None:
        plain = self.plain
        self.shape, self.dtype, self.pair_work = plain.shape, plain.dtype, plain.pair_work

    def paired(self, rows: Indices, columns: Indices) -> Scores:
        return self.plain.paired(rows, columns)


class TileScorer(Scorer):
    """A scorer that works tile by tile, on this machine's threads."""

    item_bytes: int
    """About how much working space one item takes."""
    column_step = 1
    """Blocks of columns are cut at multiples of this."""
    row_step: int | None = None
    """Set by a scorer that indexes the whole right side: tiles are then this many whole rows."""

    def start(self, reducer: Reducer, skip: Skip) -> None:
        """Called once, before any tile."""

    def prepare(self, columns: slice) -> Any:
        """Whatever `scan` needs of a block of the right side. It is made once for all rows."""

    @abstractmethod
    def scan(self, tile: Tile, prepared: Any, reducer: Reducer) -> None: ...

    def feed(self, reducer: Reducer, skip: Skip) -> Indices:
        (count, columns), undefined = self.shape, np.full(self.shape[0], -1, np.int64)
        if not count or not columns:
            return undefined
        self.start(reducer, skip)
        block_size, cut_rows, shares_rows = self._cuts(reducer)

        def run_block(block: slice) -> None:
            prepared = self.prepare(block)

            def run_rows(rows: slice) -> None:
                tile = Tile(rows, block, skip, undefined[rows])
                self.scan(tile, prepared, reducer)
                first = max(block.start, rows.start) if skip.halves else block.start
                advance(tile.shape[0] * (block.stop - first))

            resources.run(run_rows, cut_rows(block.stop if skip.halves else count))

        blocks = resources.spans(0, columns, block_size)
        with resources.progress("comparing", count * columns / (1 + skip.halves)) as advance:
            if shares_rows:
                reducer.share_rows()
                resources.run(run_block, blocks)
            else:
                for block in blocks:
                    run_block(block)
        return undefined

    def _cuts(self, reducer: Reducer) -> tuple[int, Callable[[int], list[slice]], bool]:
        """The columns in a block, how to cut so many rows, and whether threads share the rows."""
        (count, columns), threads = self.shape, resources.threads()
        if self.row_step is not None:
            return columns, partial(_tapering, self.row_step, _FEWEST_ROWS, threads), False
        threads = 1 if count * columns * self.pair_work < SMALL_WORK else threads
        items_in_budget = resources.current().memory // (2 * threads * self.item_bytes)
        few_rows = count < min(columns, _FEWEST_ROWS * threads) and not reducer.one_thread_per_row
        block_size = min(
            items_in_budget,
            _BLOCK_BYTES * (2 if count > _MANY_ROWS else 1) // self.item_bytes,
            TASK_WORK // (self.pair_work * min(count, _FEWEST_ROWS)),
            -(-columns // threads) if few_rows else columns,
        )
        block_size = max(1, -(-block_size // self.column_step)) * self.column_step
        row_work = self.pair_work * min(block_size, columns)
        row_step = min(items_in_budget, TASK_WORK // row_work)
        row_step = min(row_step, max(TILE_ROWS, reducer.most_pairs // min(block_size, columns)))
        fewest = max(_FEWEST_ROWS // 2, min(count // (2 * threads), 5 * SMALL_WORK // row_work))
        cut_rows = partial(_tapering, row_step, fewest, 1 if few_rows else threads)
        return block_size, cut_rows, few_rows and threads > 1


def _tapering(step: int, fewest: int, threads: int, count: int) -> list[slice]:
    """Spans that shrink toward the end, so that the threads finish together."""
    spans, start = [], 0
    while start < count:
        size = step if threads == 1 else min(step, max(fewest, (count - start) // (2 * threads)))
        size = max(1, size - size % TILE_ROWS if size > TILE_ROWS else size)
        spans.append(slice(start, min(count, start + size)))
        start += size
    return spans


def all_scores(scorer: Scorer) -> Scores:
    out = np.empty(scorer.shape, scorer.dtype)
    scorer.run(Everything(out, scorer.shape[1]), Skip.NOTHING)
    return out


def feed_block(
    scorer: Scorer, rows: Indices, columns: Indices, reducer: Reducer, whole: Tile
) -> None:
    """Feed a reducer from a scorer whose sides hold only these rows and columns of the whole."""
    own, merge = reducer.for_block(rows, columns)(), partial(reducer.merge, rows, columns)
    own.spill_to(merge)
    partners = scorer.run(own, whole.skip.among(rows, columns))
    merge(own.found())
    whole.undefined[rows[partners >= 0]] = columns[partners[partners >= 0]]


def in_spans(
    score: Callable[[Indices, Indices], Scores], rows: Indices, columns: Indices, step: int
) -> Scores:
    """Score listed pairs on the threads, so many at a time."""
    spans = resources.spans(0, len(rows), step)
    return np.concatenate([[], *resources.run(lambda at: score(rows[at], columns[at]), spans)])
