"""The reducer for very many of the closest pairs, for which a heap would be slow."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from howfar.engine.reducers import PAIR_BYTES, Listed, Reducer, Within
from howfar.runtime import pool, settings
from howfar.runtime.arrays import Indices, Scores

_FIRST_PAIRS = 1_400_000  # a tile may find all its pairs, until the limit has fallen


class Lowest(Within):
    """The `size` lowest of all pairs. It lists those under a limit, which falls when they pile up.

    `limit` may start at a guess. If that was too low, fewer than `size` are found.
    """

    def __init__(
        self, shape: tuple[int, int], size: int, dtype: np.dtype[Any], limit: float, least: float
    ) -> None:
        """No score is below `least`."""
        super().__init__(limit, dtype)
        self.row_quota, self.size, self.width, self.least = size, size, shape[1], least
        self.most_pairs = max(
            size, min(_FIRST_PAIRS, settings.current().memory // (PAIR_BYTES * pool.threads()))
        )
        # The highest score of use, and the last row that may tie with it. They change together.
        self._bar = self.limit, shape[0]

    def limits(self, rows: Indices) -> Scores:
        limit, last_row = self._bar
        lower = np.nextafter(limit, -np.inf, dtype=limit.dtype) if limit > self.least else -np.inf
        return np.where(rows <= last_row, limit, lower).astype(limit.dtype)

    def offer(self, rows: Indices, columns: Indices, scores: Scores) -> None:
        kept = scores <= self.limits(rows)
        self._keep(rows[kept], columns[kept], scores[kept])

    def _make_room(self) -> None:
        if self._count > 1.5 * self.size:
            kept = self.found()
            self._found, self._count = [*self._found, kept], self.size

    def for_block(self, rows: Indices, columns: Indices) -> Callable[[], Reducer]:
        shape = len(rows), len(columns)
        return partial(Lowest, shape, self.size, self.limit.dtype, self._bar[0], self.least)

    def spill_to(self, drain: Callable[[Listed], None]) -> None:
        """It never outgrows its size by much."""

    def found(self) -> Listed:
        rows, columns, scores = super().found()
        if len(scores) <= self.size:
            return rows, columns, scores
        limit = np.partition(scores, self.size - 1)[self.size - 1]
        kept, tied = scores < limit, np.flatnonzero(scores == limit)
        keys, room = rows[tied] * self.width + columns[tied], self.size - np.count_nonzero(kept)
        last_key = np.partition(keys, room - 1)[room - 1]
        kept[tied[keys <= last_key]] = True
        self._bar = limit, int(last_key // self.width)
        return rows[kept], columns[kept], scores[kept]
