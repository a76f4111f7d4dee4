"""The reducers of a transport: running values for each row, and the prices of arcs.

Column j always falls in lane j % lanes, and a row's columns are visited in order.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from howfar.core.arrays import Floats, Indices, Scores
from howfar.engine.best import Heaps
from howfar.engine.kernels import sinks
from howfar.engine.reducers import Listed, Reducer, Scan, Tile

_NO_KEY = 2**31 - 1
_COLUMN_BITS = 2**32 - 1


class LaneMinima(Reducer):
    """The lowest score under a limit in each lane, and its column, or -1."""

    one_thread_per_row = True

    def __init__(self, count: int, lanes: int, dtype: np.dtype[Any], limit: float) -> None:
        self.scores = np.full((count, lanes), limit, dtype)
        self.columns = np.full((count, lanes), -1, np.int32)

    def absorb(self, tile: Tile, scan: Scan) -> None:
        own = {"lane_scores": self.scores[tile.rows], "lane_columns": self.columns[tile.rows]}
        scan(sinks.LaneMinimum, own)

    def lowest(self, count: int, width: int) -> tuple[Indices, Floats]:
        """For each row, the columns of its `count` lowest lanes, or -1; and its lowest score.

        `width` is the number of real columns. Ties start from another lane in each row, so that
        repeated rows do not all pick the same columns.
        """
        columns, lanes = np.where(self.columns < width, self.columns, -1), self.scores.shape[1]
        # NumPy is slow along short rows, and quick across them.
        least = np.ascontiguousarray(self.scores.T).min(axis=0)
        if not 0 < count < lanes:
            return columns[:, :count], least.astype(np.float64)
        with np.errstate(all="ignore"):
            excess = (self.scores - least[:, None]).astype(np.float32)
        # Positive floats sort as their bits do. The lowest bits make room for the tie-break.
        rows, keys = np.arange(len(least), dtype=np.int32)[:, None], excess.view(np.int32) & -lanes
        keys |= (np.arange(lanes, dtype=np.int32) - rows * count) & (lanes - 1)
        keys[columns < 0] = _NO_KEY
        keys.sort(axis=1)
        keys = keys[:, :count]
        chosen = columns[rows, (keys + rows * count) & (lanes - 1)]
        return np.where(keys == _NO_KEY, -1, chosen), least.astype(np.float64)


class LaneSums(Reducer):
    """The sum of the scores in each lane."""

    one_thread_per_row = True

    def __init__(self, count: int, lanes: int) -> None:
        self.totals = np.zeros((count, lanes))

    def absorb(self, tile: Tile, scan: Scan) -> None:
        scan(sinks.LaneSum, {"lane_scores": self.totals[tile.rows]})


def shuffled_keys(count: int, seed: int) -> Indices:
    return np.random.default_rng(seed).integers(2**30, size=count) << 32


@dataclass(eq=False)
class Cheapest(Reducer):
    """For each row, the `size` lowest values of score - duals[column], up to the row's ceiling.

    Each row breaks ties in an order of its own, or repeated rows would all pick the same columns.
    """

    one_thread_per_row = True

    ceilings: Floats
    duals: Floats
    size: int
    dtype: np.dtype[Any]
    keys: tuple[Indices, Indices]
    """The `shuffled_keys` of the rows, and of the columns."""

    def __post_init__(self) -> None:
        self._padded = np.append(self.duals, np.zeros(64))  # a last panel has spare lanes
        self._column_keys = self.keys[1] + np.arange(len(self.duals))
        self._highest = self.duals.max()
        self._heaps = Heaps(np.asarray(self.ceilings, np.float64), self.size)

    def limits(self, rows: Indices) -> Scores:
        worst = self._heaps.scores[rows, 0]
        with np.errstate(over="ignore"):
            limits = worst + self._highest + 1e-15 * (np.abs(worst) + abs(self._highest))
            return np.nextafter(limits.astype(self.dtype), np.inf)

    def absorb(self, tile: Tile, scan: Scan) -> None:
        own = {
            "duals": self._padded[tile.columns.start :],
            "highest": np.array([self._highest]),
            "row_keys": self.keys[0][tile.rows],
            "column_keys": self._column_keys[tile.columns],
        }
        scan(sinks.CheapestSink, self._heaps.arguments(tile.rows.start) | own)

    def take_block(self, tile: Tile, scores: Scores) -> None:
        reduced = scores - self.duals[tile.columns]
        worst = self._heaps.scores[tile.rows, :1]
        super().take_block(tile, np.where(reduced > worst, np.inf, scores))

    def offer(self, rows: Indices, columns: Indices, scores: Scores) -> None:
        self._keep(rows, columns, scores - self.duals[columns])

    def _keep(self, rows: Indices, columns: Indices, reduced: Floats) -> None:
        keys = (self.keys[0][rows] + self._column_keys[columns]) & (2**62 - 1)
        self._heaps.offer(rows, keys, reduced)

    def for_block(self, rows: Indices, columns: Indices) -> Callable[[], Reducer]:
        keys, size = (self.keys[0][rows], self.keys[1][columns]), min(self.size, len(columns))
        return partial(Cheapest, self.ceilings[rows], self.duals[columns], size, self.dtype, keys)

    def by_row(self) -> tuple[Indices, Floats]:
        """Columns, or -1, and the scores less the duals. Each row's lowest comes first."""
        keys, reduced = self._heaps.finish()
        return np.bitwise_and(keys, _COLUMN_BITS, out=keys, where=keys >= 0), reduced

    def found(self) -> Listed:
        columns, reduced = self.by_row()
        rows, places = np.nonzero((columns >= 0) & (reduced < np.inf))
        return rows, columns[rows, places], reduced[rows, places]

    def merge(self, rows: Indices, columns: Indices, found: Listed) -> None:
        self._keep(rows[found[0]], columns[found[1]], found[2])
