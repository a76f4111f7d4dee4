"""One column's distribution in each group."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from howfar.items.columns import Column, Kind
from howfar.runtime.arrays import Floats, Indices

_MOST_UNBINNED, _DAY = 20, 86_400


@dataclass(frozen=True)
class Tally:
    """A column's count table: a row for each group, and a column for each category or bin."""

    column: Column
    counts: Indices
    headings: list[Any]
    """Categories, or (low, high) bins. The last column counts the missing cells."""
    ordered: list[Floats] | None = None
    """For numbers and dates: each group's values in order, less the origin. Dates are in days."""
    origin: float = 0

    def against_the_rest(self, group: int) -> tuple[Indices, Indices]:
        return self.counts[group], self.counts.sum(axis=0) - self.counts[group]

    def samples(self, group: int) -> tuple[Floats, Floats] | None:
        """The group's values in order, and those of the rest, if both have any."""
        if self.ordered is None:
            return None
        others = self.ordered[:group] + self.ordered[group + 1 :]
        rest = others[0] if len(others) == 1 else np.sort(np.concatenate(others))
        return (self.ordered[group], rest) if len(self.ordered[group]) and len(rest) else None


def hellinger(first: Indices, second: Indices) -> Floats:
    roots = [np.sqrt(counts / counts.sum(axis=-1, keepdims=True)) for counts in (first, second)]
    return np.minimum(np.sqrt(((roots[0] - roots[1]) ** 2).sum(axis=-1) / 2), 1)


def _sorted(numbers: Floats) -> Floats:
    ordered = np.sort(numbers)
    return ordered[: ordered.searchsorted(np.inf, "right")]  # NaN sorts last


def tally_of(column: Column, members: Sequence[Indices], bins: int) -> Tally:
    """`members` has the rows of each group."""
    if column.kind not in (Kind.NUMBER, Kind.DATE) or column.missing.all():
        values, codes = column.factorized()
        size = len(values) + 1
        counts = np.array([np.bincount(codes[rows] % size, minlength=size) for rows in members])
        return Tally(column, counts, list(values))

    numbers, origin = column.numbers(), 0.0
    if column.has_residues:
        origin = numbers[~column.missing][0]
        numbers = (numbers - origin) + column.residues()
    by_group, pooled = [_sorted(numbers[rows]) for rows in members], _sorted(numbers)
    distinct = pooled[np.append(True, pooled[1:] != pooled[:-1])]
    tops = distinct
    if len(distinct) > _MOST_UNBINNED:  # a bin takes the values up to and including its top
        cuts = pooled[(len(pooled) - 1) * np.arange(1, bins) // bins]
        # A pile at the maximum gets a bin of its own, or it could hide all that lies below it.
        tops = np.unique([*np.where(cuts == distinct[-1], distinct[-2], cuts), distinct[-1]])
    counts = np.array(
        [
            np.diff([0, *own.searchsorted(tops, "right"), len(rows)])
            for own, rows in zip(by_group, members, strict=True)
        ]
    )
    lows = distinct[np.append(0, distinct.searchsorted(tops[:-1], "right"))]
    ends = np.column_stack([lows, tops]) + origin
    if column.values.dtype.kind == "M":
        ends = ends.astype(np.int64).astype("M8[s]").astype("M8[D]")
    if column.kind is Kind.DATE:
        by_group, origin = [own / _DAY for own in by_group], origin / _DAY
    return Tally(column, counts, list(map(tuple, ends.tolist())), by_group, origin)
