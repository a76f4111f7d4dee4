"""Tiles: the rectangles of pairs that are scored in one go, less the pairs that are skipped."""

from dataclasses import dataclass
from enum import Enum

import numpy as np
from numpy.typing import NDArray

from howfar.arrays import Indices, Scores
from howfar.kernels.jit import Arguments

# Work is counted in operations on one lane. A task of this size takes some 10 to 50 ms:
# long enough to hide Python's share, and short enough for Ctrl-C.
TASK_WORK = 1_000_000_000
SMALL_WORK = 10_000_000  # less than this is not worth waking a thread for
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
    """Some rows of the left side against some of the right, which are the tile's columns."""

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

    def note_undefined(self, rows: Indices, columns: Indices, scores: Scores) -> None:
        undefined = np.isnan(scores)
        self.undefined[rows[undefined] - self.rows.start] = columns[undefined]

    def every_pair(self) -> tuple[Indices, Indices]:
        rows = np.arange(self.rows.start, self.rows.stop).repeat(self.shape[1])
        columns = np.tile(np.arange(self.columns.start, self.columns.stop), self.shape[0])
        if self.skip is Skip.NOTHING:
            return rows, columns
        kept = self.skip.keeps(rows, columns)
        return rows[kept], columns[kept]
