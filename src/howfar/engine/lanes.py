"""Reducers that keep one running value for each row and vector lane, with no scalar work at all.

Column j always falls in lane j % lanes, and a row's columns are visited in order.
"""

from typing import Any

import numpy as np

from howfar.engine.reducers import Reducer
from howfar.engine.tiles import Tile
from howfar.kernels import sinks


class LaneMinima(Reducer):
    """The lowest score under a limit in each lane, and its column, or -1."""

    one_thread_per_row = True

    def __init__(self, count: int, lanes: int, dtype: np.dtype[Any], limit: float) -> None:
        self.scores = np.full((count, lanes), limit, dtype)
        self.columns = np.full((count, lanes), -1, np.int32)

    def absorb(self, tile: Tile, scan: Any) -> None:
        own = {"lane_scores": self.scores[tile.rows], "lane_columns": self.columns[tile.rows]}
        scan(sinks.LaneMinimum, own)


class LaneSums(Reducer):
    """The sum of the scores in each lane."""

    one_thread_per_row = True

    def __init__(self, count: int, lanes: int) -> None:
        self.totals = np.zeros((count, lanes))

    def absorb(self, tile: Tile, scan: Any) -> None:
        scan(sinks.LaneSum, {"lane_scores": self.totals[tile.rows]})
