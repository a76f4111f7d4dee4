"""Scores that come whole tiles at a time from outside the kernels: from a library, or a matrix."""

import math
from typing import Any, Protocol

import numpy as np

from howfar.engine.reducers import Reducer
from howfar.engine.scorers.base import TileScorer
from howfar.engine.sides import Side
from howfar.engine.tiles import TASK_WORK, Tile, positions
from howfar.runtime import pool, settings
from howfar.runtime.arrays import Floats, Indices, Scores

_MOST_PAIRS = 1_000_000  # in a tile, all of whose scores are held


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
        most = min(_MOST_PAIRS, settings.current().memory // (64 * pool.threads()))
        self.pair_work = max(source.pair_work(left, right), TASK_WORK // most)
        self.item_bytes = 2000  # which keeps tiles about square

    def scan(self, tile: Tile, prepared: Any, reducer: Reducer) -> None:
        limits = reducer.limits(positions(tile.rows))
        limit = math.inf if limits is None else float(limits.max())
        reducer.take_block(tile, self.source.tile(self.left, self.right, tile, limit))

    def paired(self, rows: Indices, columns: Indices) -> Scores:
        spans = pool.spans(0, len(rows), 1 + TASK_WORK // (20 * self.pair_work))
        scores = pool.run(
            lambda at: self.source.paired(self.left, self.right, rows[at], columns[at]), spans
        )
        return np.concatenate([[], *scores])
