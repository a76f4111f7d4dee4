"""Collections joined end to end, as an index that is added to needs them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from howfar.items.align import align
from howfar.items.base import Items, Labels, Rows
from howfar.items.columns import Column, join_columns
from howfar.items.records import Grid, Records, Table
from howfar.reader.pointsets import Runs


@dataclass(frozen=True, kw_only=True)
class GrownGrid(Grid):
    """A large array, which is not copied, and the rows that have been added after it."""

    first: Grid
    added: Grid

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.first) + len(self.added), super().shape[1]

    def block(self, rows: Rows) -> NDArray[Any]:
        count = len(self.first)
        if isinstance(rows, slice) and rows.indices(len(self))[1] <= count and rows.step is None:
            block = self.first.block(rows)
        else:
            chosen = np.arange(*rows.indices(len(self))) if isinstance(rows, slice) else rows
            block, is_added = (
                np.empty((len(chosen), self.array.shape[1]), self.array.dtype),
                chosen >= count,
            )
            block[~is_added], block[is_added] = (
                self.first.block(chosen[~is_added]),
                self.added.block(chosen[is_added] - count),
            )
        return block if self.chosen is None else block[:, self.chosen]

    @cached_property
    def is_finite(self) -> bool:
        return self.first.is_finite and self.added.is_finite

    def column(self, position: int) -> Column:
        at = position if self.chosen is None else self.chosen[position]
        values = np.append(self.first.column(at).values, self.added.column(at).values)
        return Column.from_array(self.column_name(position), values)

    def _with(self, rows: Rows, positions: Sequence[int] | None) -> Any:
        if positions is not None:
            return super()._with(rows, positions)
        return with_array(self, self.block(rows))


def with_array(grid: Grid, array: NDArray[Any]) -> Grid:
    """A plain grid like this one, for an array that has just its chosen columns."""
    return Grid(
        title=grid.title,
        labels=grid.labels,
        names=grid.names,
        array=array,
        from_table=grid.from_table,
    )


def joined_labels(parts: Sequence[Items]) -> Labels:
    """An item without a label goes by its position."""
    if all(part.labels is None for part in parts):
        return None
    starts = np.cumsum([0, *map(len, parts)])
    return np.concatenate(
        [
            np.arange(start, start + len(part)) if part.labels is None else part.labels[:]
            for start, part in zip(starts, parts, strict=False)
        ],
        dtype=object,
    )


def joined_records(parts: Sequence[Records]) -> Records:
    """The parts have the same columns in the same order, unless they are sets."""
    lead, labels = parts[0], joined_labels(parts)
    if lead.is_sparse:
        from scipy import sparse

        from howfar.items.sparse import as_sparse

        own = [as_sparse(part) for part in (align(parts) if lead.open_ended else parts)]
        matrix = sparse.vstack([part.matrix for part in own], format="csr")
        return replace(own[0], matrix=matrix, labels=labels)
    if isinstance(lead, Grid) and all(isinstance(part, Grid) for part in parts):
        return replace(_joined_grids(lead, cast(Sequence[Grid], parts[1:])), labels=labels)
    columns = [join_columns([part.column(at) for part in parts]) for at in range(lead.shape[1])]
    return Table(
        title=lead.title,
        labels=labels,
        names=lead.names,
        columns=columns,
        size=sum(map(len, parts)),
    )


def _joined_grids(lead: Grid, others: Sequence[Grid]) -> Grid:
    first, later = (
        (lead.first, [lead.added, *others]) if isinstance(lead, GrownGrid) else (lead, others)
    )
    added = np.concatenate([part.block(slice(None)) for part in later])
    dtype = np.result_type(first.array, added)
    if dtype != first.array.dtype or first.chosen is not None or 8 * len(added) > len(first):
        return with_array(lead, np.concatenate([first.block(slice(None)), added]))
    tail = Grid(title=lead.title, array=added.astype(dtype, copy=False))
    return GrownGrid(
        title=lead.title,
        names=lead.names,
        array=first.array,
        from_table=lead.from_table,
        first=first,
        added=tail,
    )


def joined_runs(parts: Sequence[Runs]) -> Runs:
    members = [part.members for part in parts]
    if isinstance(members[0], Runs):
        joined: Items = joined_runs(cast(list[Runs], members))
    else:
        joined = replace(
            joined_records(align(cast(list[Records], members))), namer=None, labels=None
        )
    starts = np.cumsum([0, *np.concatenate([np.diff(part.starts) for part in parts])])
    return Runs(
        parts[0].title,
        joined_labels(parts),
        joined,
        np.concatenate([part.weights for part in parts]),
        starts,
    )
