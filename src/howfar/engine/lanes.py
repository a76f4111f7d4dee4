"""Reducers that keep one running value for each row and vector lane, with no scalar work at all.

Column j always falls in lane j % lanes, and a row's columns are visited in order.
"""

from typing import Any

import numpy as np

from howfar.engine.reducers import Reducer
from howfar.engine.tiles import Tile
from howfar.kernels import sinks
from howfar.runtime.arrays import Floats, Indices

_NO_KEY = 2**31 - 1


class LaneMinima(Reducer):
    """The lowest score under a limit in each lane, and its column, or -1."""

    one_thread_per_row = True

    def __init__(self, count: int, lanes: int, dtype: np.dtype[Any], limit: float) -> None:
        self.scores = np.full((count, lanes), limit, dtype)
        self.columns = np.full((count, lanes), -1, np.int32)

    def absorb(self, tile: Tile, scan: Any) -> None:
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

    def absorb(self, tile: Tile, scan: Any) -> None:
        scan(sinks.LaneSum, {"lane_scores": self.totals[tile.rows]})
