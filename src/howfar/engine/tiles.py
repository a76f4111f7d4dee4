"""Cuts all pairs into tiles that fit the memory budget, and runs them on the thread pool."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from howfar import pool, settings
from howfar.arrays import Indices, Scores
from howfar.kernels.dense import TILE_ROWS
from howfar.kernels.jit import Arguments

# Work is counted in operations on one lane. A task of this size takes some 10 to 50 ms:
# long enough to hide Python's share, and short enough for Ctrl-C.
TASK_WORK = 1_000_000_000
SMALL_WORK = 10_000_000  # less than this is not worth waking a thread for
_BLOCK_BYTES = 8_000_000
_FEWEST_ROWS = 32
_FAR = 2**61


class Skip(Enum):
    """The pairs left out when a collection meets itself, as offsets from the diagonal."""

    NOTHING = (-_FAR, -_FAR)
    SELF = (0, 1)
    LOWER = (-_FAR, 1)
    MIRRORED = (-_FAR, 0)

    @property
    def halves(self) -> bool:
        return self in (Skip.LOWER, Skip.MIRRORED)

    def keeps(self, rows: Indices, columns: Indices) -> NDArray[np.bool_]:
        offsets = columns - rows
        return (offsets < self.value[0]) | (offsets >= self.value[1])


@dataclass(frozen=True)
class Tile:
    rows: slice
    columns: slice
    skip: Skip
    undefined: Indices
    """For each row, a column with which its score was NaN, or -1."""

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.stop - self.rows.start, self.columns.stop - self.columns.start

    def arguments(self) -> Arguments:
        shift = self.rows.start - self.columns.start
        return {
            "rows": self.shape[0],
            "columns": self.shape[1],
            "first_column": self.columns.start,
            "skip_from": shift + self.skip.value[0],
            "skip_to": shift + self.skip.value[1],
            "undefined": self.undefined,
        }

    def deliver(self, reducer: "Reducer", rows: Indices, columns: Indices, scores: Scores) -> None:
        """Hand over scores that were computed outside a tile kernel."""
        undefined = np.isnan(scores)
        self.undefined[rows[undefined] - self.rows.start] = columns[undefined]
        reducer.offer(rows, columns, scores)

    def every_pair(self) -> tuple[Indices, Indices]:
        rows = np.arange(self.rows.start, self.rows.stop).repeat(self.shape[1])
        columns = np.tile(np.arange(self.columns.start, self.columns.stop), self.shape[0])
        if self.skip is Skip.NOTHING:
            return rows, columns
        kept = self.skip.keeps(rows, columns)
        return rows[kept], columns[kept]


class Reducer(ABC):
    """Keeps what a verb wants of the scores. Lower scores are better."""

    one_thread_per_row = False
    most_pairs = _FAR
    """In one tile, for a reducer that holds a tile's scores."""

    @abstractmethod
    def absorb(self, tile: Tile, scan: Any) -> None:
        """Take a tile inside the kernel, by calling `scan(sink, arguments)`."""

    def offer(self, rows: Indices, columns: Indices, scores: Scores) -> None:
        """Take scores that were computed outside a tile kernel."""
        raise NotImplementedError

    def limits(self, rows: Indices) -> Scores | None:
        """The highest score that each row still has a use for. None if every score is kept."""
        return None

    def share_rows(self) -> None:  # noqa: B027 - most reducers need no change
        """Get ready for several threads to work on the same rows at once."""


class Scorer(ABC):
    """A measure, bound to the two sides that it compares."""

    shape: tuple[int, int]
    dtype: np.dtype[Any]
    pair_work: int
    """About how many operations one pair takes."""

    def sample_size(self, most: int) -> int:
        """How many listed pairs can be scored in a moment."""
        return int(np.clip(4e9 // self.pair_work, 200, most))

    @abstractmethod
    def run(self, reducer: Reducer, skip: Skip) -> Indices:
        """Feed the reducer. Returns, for each row, a column that gave NaN, or -1."""

    @abstractmethod
    def paired(self, rows: Indices, columns: Indices) -> Scores:
        """The scores of listed pairs, with the same bits as `run` gives them."""


class TileScorer(Scorer):
    """A scorer that works tile by tile, on this machine's threads."""

    item_bytes: int
    """About how much working space one item takes."""
    column_step = 1
    """Blocks of columns are cut at multiples of this."""
    row_step: int | None = None
    """Set by a scorer that indexes the whole right side: tiles are then this many whole rows."""

    def run(self, reducer: Reducer, skip: Skip) -> Indices:
        return _run_tiles(self, reducer, skip)

    def start(self, reducer: Reducer, skip: Skip) -> None:
        """Called once, before any tile."""

    def prepare(self, columns: slice) -> Any:
        """Whatever `scan` needs of a block of the right side. It is made once for all rows."""

    @abstractmethod
    def scan(self, tile: Tile, prepared: Any, reducer: Reducer) -> None: ...


def _run_tiles(scorer: TileScorer, reducer: Reducer, skip: Skip) -> Indices:
    count, columns = scorer.shape
    undefined = np.full(count, -1, np.int64)
    if not count or not columns:
        return undefined
    scorer.start(reducer, skip)
    if scorer.row_step is not None:
        return _run_whole_rows(scorer, reducer, skip, scorer.row_step, undefined)
    work = count * columns * scorer.pair_work
    threads = 1 if work < SMALL_WORK else pool.threads()
    items_in_budget = settings.current().memory // (2 * threads * scorer.item_bytes)
    few_rows = count < _FEWEST_ROWS * threads and columns > count and not reducer.one_thread_per_row
    block_size = min(
        items_in_budget,
        _BLOCK_BYTES // scorer.item_bytes,
        TASK_WORK // (scorer.pair_work * min(count, _FEWEST_ROWS)),
        -(-columns // threads) if few_rows else columns,
    )
    block_size = max(1, -(-block_size // scorer.column_step)) * scorer.column_step
    row_work = scorer.pair_work * min(block_size, columns)
    row_step = min(items_in_budget, TASK_WORK // row_work)
    row_step = min(row_step, max(TILE_ROWS, reducer.most_pairs // min(block_size, columns)))
    fewest = max(_FEWEST_ROWS // 2, min(count // (2 * threads), 5 * SMALL_WORK // row_work))
    total = count * columns / (2 if skip.halves else 1)

    def run_block(block: slice) -> None:
        prepared = scorer.prepare(block)

        def run_rows(rows: slice) -> None:
            tile = Tile(rows, block, skip, undefined[rows])
            scorer.scan(tile, prepared, reducer)
            first = max(block.start, rows.start) if skip.halves else block.start
            advance(tile.shape[0] * (block.stop - first))

        last = block.stop if skip.halves else count
        pool.run(run_rows, _tapering(last, row_step, fewest, 1 if few_rows else threads))

    blocks = pool.spans(0, columns, block_size)
    with pool.progress("comparing", total) as advance:
        if few_rows and threads > 1:
            reducer.share_rows()
            pool.run(run_block, blocks)
        else:
            for block in blocks:
                run_block(block)
    return undefined


def _run_whole_rows(
    scorer: TileScorer, reducer: Reducer, skip: Skip, step: int, undefined: Indices
) -> Indices:
    def run_rows(rows: slice) -> None:
        scorer.scan(Tile(rows, slice(0, scorer.shape[1]), skip, undefined[rows]), None, reducer)
        advance(rows.stop - rows.start)

    with pool.progress("comparing", len(undefined)) as advance:
        pool.run(run_rows, _tapering(len(undefined), step, _FEWEST_ROWS, pool.threads()))
    return undefined


def _tapering(count: int, step: int, fewest: int, threads: int) -> list[slice]:
    """Spans that shrink toward the end, so that the threads finish together."""
    spans, start = [], 0
    while start < count:
        size = step if threads == 1 else min(step, max(fewest, (count - start) // (2 * threads)))
        size = max(1, size - size % TILE_ROWS if size > TILE_ROWS else size)
        spans.append(slice(start, min(count, start + size)))
        start += size
    return spans
