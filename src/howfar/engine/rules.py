"""Rules on which pairs count, and the blocks of pairs that they leave."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from howfar.core.arrays import Flags, Indices

_FEWEST_APART, _MOST_APART = 500, 64


class GroupBlock(NamedTuple):
    """Some rows against some columns, both in rising order."""

    rows: Indices
    columns: Indices


def runs_by_group(groups: Indices, count: int) -> tuple[Indices, Indices]:
    """The positions sorted by group, without those of group -1, and where each group starts."""
    order = np.argsort(groups, kind="stable")
    return order, groups[order].searchsorted(np.arange(count + 1))


@dataclass(frozen=True, eq=False)
class Rules:
    """Each rule has a group for every item of the left side, and for every item of the right."""

    same: tuple[Indices, Indices]
    """A pair needs the same group. An item of group -1 is in no pair."""
    different: tuple[Indices, Indices] | None = None
    """A pair needs different groups."""
    masks_columns: bool = False
    """Whether all that the rules do is to put some columns in group -1."""

    @classmethod
    def none(cls, shape: tuple[int, int]) -> "Rules":
        return cls((np.zeros(shape[0], np.int64), np.zeros(shape[1], np.int64)))

    @classmethod
    def among(cls, rows: int, columns: Flags) -> "Rules":
        groups: Any = columns.view(np.int8) - np.int8(1)  # wider ones would delay a single query
        return cls((np.zeros(rows, np.int64), groups), masks_columns=True)

    def between(self, rows: Indices, columns: Indices) -> "Rules":
        """The rules for sides that have only these items."""
        different = self.different and (self.different[0][rows], self.different[1][columns])
        return Rules((self.same[0][rows], self.same[1][columns]), different)

    def only(self, rows: Flags | bool = True, columns: Flags | bool = True) -> "Rules":
        same = np.where(rows, self.same[0], -1), np.where(columns, self.same[1], -1)
        return Rules(same, self.different)

    def allow(self, rows: Indices, columns: Indices) -> Flags:
        allowed = (self.same[0][rows] == self.same[1][columns]) & (self.same[0][rows] >= 0)
        if self.different is not None:
            allowed &= self.different[0][rows] != self.different[1][columns]
        return allowed

    def count(self) -> int:
        """Of the pairs allowed, in both orders and with each item's own."""
        total = _pairs_within(*self.same)
        if self.different is not None:
            step = 1 + max(own.max(initial=0) for own in self.different)
            both = (
                np.where(a < 0, -1, a * step + b)
                for a, b in zip(self.same, self.different, strict=True)
            )
            total -= _pairs_within(*both)
        return total

    def blocks(self) -> Iterator[GroupBlock]:
        """They hold each pair allowed, and no row twice. `different` bars some more in them."""
        count = 1 + int(self.same[0].max(initial=-1))
        (rows, row_starts), (columns, starts) = (runs_by_group(own, count) for own in self.same)
        for group in np.flatnonzero(np.diff(row_starts) * np.diff(starts)).tolist():
            own_rows = rows[row_starts[group] : row_starts[group + 1]]
            yield from self._apart(GroupBlock(own_rows, columns[starts[group] : starts[group + 1]]))

    def _apart(self, block: GroupBlock) -> Iterator[GroupBlock]:
        """A large group that must not meet itself gets a block without its own columns."""
        if self.different is None or len(block.columns) < _FEWEST_APART:
            yield block
            return
        left, right = self.different[0][block.rows], self.different[1][block.columns]
        groups, sizes = np.unique(right, return_counts=True)
        large = groups[sizes >= max(_FEWEST_APART, len(right) // _MOST_APART)]
        parts = [GroupBlock(block.rows[left == one], block.columns[right != one]) for one in large]
        parts.append(GroupBlock(block.rows[~np.isin(left, large)], block.columns))
        yield from (part for part in parts if len(part.rows) and len(part.columns))


def _pairs_within(left: Indices, right: Indices) -> int:
    left, right = np.sort(left[left >= 0]), np.sort(right)
    return int((right.searchsorted(left, "right") - right.searchsorted(left)).sum())
