"""Tiles: the rectangles of pairs that are scored in one go, less the pairs that are skipped."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from howfar.kernels.jit import Arguments
from howfar.runtime.arrays import Flags, Indices, Scores

# Work is counted in operations on one lane. A task of this size takes some 10 to 50 ms:
# long enough to hide Python's share, and short enough for Ctrl-C.
TASK_WORK = 1_000_000_000
SMALL_WORK = 10_000_000  # less than this is not worth waking a thread for
_FAR = 2**61


def positions(span: slice) -> Indices:
    return np.arange(span.start, span.stop)


@dataclass(frozen=True, eq=False)
class Bars:
    """Pairs that a rule leaves out: those in one group, and those before a row's first column."""

    left_groups: Indices
    right_groups: Indices
    first_columns: Indices

    @cached_property
    def padded_groups(self) -> Indices:
        return np.append(self.right_groups, np.zeros(64, np.int64))  # a last panel has spare lanes

    def take(self, rows: Indices, columns: Indices) -> "Bars":
        firsts = columns.searchsorted(self.first_columns[rows])
        return Bars(self.left_groups[rows], self.right_groups[columns], firsts)


@dataclass(frozen=True)
class Skip:
    """The pairs left out. Row i skips the columns from i + start to before i + stop, and bars."""

    start: int
    stop: int
    bars: Bars | None = None

    NOTHING: ClassVar["Skip"]
    SELF: ClassVar["Skip"]
    LOWER: ClassVar["Skip"]
    MIRRORED: ClassVar["Skip"]
    """As LOWER, but with the diagonal kept."""

    @property
    def halves(self) -> bool:
        return self.start < 0 <= self.stop

    @property
    def skips_self(self) -> bool:
        return self.stop > 0

    def barring(self, bars: Bars | None) -> "Skip":
        return self if bars is self.bars else replace(self, bars=bars)

    def keeps(self, rows: Indices, columns: Indices) -> Flags:
        offsets, bars = columns - rows, self.bars
        kept = (offsets < self.start) | (offsets >= self.stop)
        if bars is not None:
            kept &= bars.left_groups[rows] != bars.right_groups[columns]
            kept &= columns >= bars.first_columns[rows]
        return kept

    def among(self, rows: Indices, columns: Indices) -> "Skip":
        """The same pairs, for sides that hold only these rows and columns, in rising order."""
        bars = None if self.bars is None else self.bars.take(rows, columns)
        if self.start == self.stop or np.array_equal(rows, columns):
            return self.barring(bars)
        # The diagonal is lost, so bars take its place. A group's bar covers an item's own pair.
        if bars is None:
            bars = Bars(rows if self.skips_self else -1 - rows, columns, np.zeros_like(rows))
        if self.halves:
            firsts = np.maximum(bars.first_columns, columns.searchsorted(rows + self.stop))
            bars = replace(bars, first_columns=firsts)
        return Skip.NOTHING.barring(bars)


Skip.NOTHING, Skip.SELF = Skip(-_FAR, -_FAR), Skip(0, 1)
Skip.LOWER, Skip.MIRRORED = Skip(-_FAR, 1), Skip(-_FAR, 0)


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

    def arguments(self, padded: bool = True) -> Arguments:
        """`padded` is for a kernel that reads the groups of a whole panel at once."""
        shift = self.rows.start - self.columns.start
        arguments = {
            "rows": self.shape[0],
            "columns": self.shape[1],
            "first_column": self.columns.start,
            "skip_from": shift + self.skip.start,
            "skip_to": shift + self.skip.stop,
            "undefined": self.undefined,
        }
        if (bars := self.skip.bars) is not None:
            arguments["left_groups"] = bars.left_groups[self.rows]
            groups = (
                bars.padded_groups[self.columns.start :]
                if padded
                else bars.right_groups[self.columns]
            )
            arguments["right_groups"] = groups.astype(np.int64, copy=False)
            arguments["first_columns"] = bars.first_columns[self.rows] - self.columns.start
        return arguments

    def halves(self) -> tuple["Tile", "Tile"]:
        """The upper rows, and the lower."""
        (start, stop), half = (self.rows.start, self.rows.stop), self.shape[0] // 2
        return (
            replace(self, rows=slice(start, start + half), undefined=self.undefined[:half]),
            replace(self, rows=slice(start + half, stop), undefined=self.undefined[half:]),
        )

    def note_undefined(self, rows: Indices, columns: Indices, scores: Scores) -> None:
        undefined = np.isnan(scores)
        self.undefined[rows[undefined] - self.rows.start] = columns[undefined]

    def every_pair(self) -> tuple[Indices, Indices]:
        rows = positions(self.rows).repeat(self.shape[1])
        columns = np.tile(positions(self.columns), self.shape[0])
        if self.skip == Skip.NOTHING:
            return rows, columns
        kept = self.skip.keeps(rows, columns)
        return rows[kept], columns[kept]
