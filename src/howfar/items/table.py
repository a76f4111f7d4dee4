"""Rows whose columns are each of their own kind."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from howfar.errors import HowfarError
from howfar.items.base import Rows, joined_labels
from howfar.items.columns import Column, Kind, join_columns
from howfar.items.records import Records


@dataclass(frozen=True, kw_only=True)
class Table(Records):
    """Columns, each of its own kind."""

    stored_as = "table"
    columns: Sequence[Column]
    size: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.size, len(self.columns)

    @property
    def dtypes(self) -> set[np.dtype[Any]]:
        return {column.values.dtype for column in self.columns}

    @property
    def is_numeric(self) -> bool:
        return all(column.kind in (Kind.NUMBER, Kind.BOOLEAN) for column in self.columns)

    @property
    def is_table(self) -> bool:
        return self.names is not None or not self.is_numeric

    def conformed(self, added: Any) -> Any:
        if (added := super().conformed(added)) is not None:
            for position, column in enumerate(self.columns):
                require_same_kind(column, added.column(position))
        return added

    def join(self, others: Sequence[Any]) -> Records:
        return joined_columns([self, *others])

    def compact(self, rows: NDArray[np.int64]) -> Self:
        kept = self.take(rows)
        return replace(kept, columns=[column.without_unused() for column in kept.columns])

    def own_copy(self) -> Self:
        return self.take(np.arange(len(self)))

    def to_arrays(self) -> dict[str, Any]:
        return super().to_arrays() | {"columns": list(self.columns), "size": self.size}

    def _stack(self, rows: Rows, dtype: DTypeLike, read: Callable[[Column], Any]) -> NDArray[Any]:
        count = len(range(self.size)[rows] if isinstance(rows, slice) else rows)
        block = np.empty((len(self.columns), count), dtype)
        for position, column in enumerate(self.columns):
            block[position] = read(column)
        return np.ascontiguousarray(block.T)

    def numbers(self, rows: Rows, dtype: DTypeLike = np.float64) -> NDArray[Any]:
        if self._is_wide:
            return self._all_numbers[rows].astype(dtype)
        return self._stack(rows, dtype, lambda column: column.numbers(rows, dtype))

    @property
    def _is_wide(self) -> bool:
        """Whether a copy of all cells pays, since a block of rows has a price for each column."""
        return len(self.columns) >= 100 and self.size <= 10 * len(self.columns)

    @cached_property
    def _all_numbers(self) -> NDArray[np.float64]:
        return self._stack(slice(None), np.float64, Column.numbers)

    @property
    def has_residues(self) -> bool:
        return any(column.has_residues for column in self.columns)

    def residues(self, rows: Rows) -> NDArray[np.float64]:
        return self._stack(rows, np.float64, lambda column: column.residues(rows))

    def known(self, rows: Rows) -> NDArray[np.bool_]:
        if self._is_wide:
            return ~np.isnan(self._all_numbers[rows])
        return ~self._stack(rows, bool, lambda column: column.missing[rows])

    def column(self, position: int) -> Column:
        return self.columns[position]

    def _with(self, rows: Rows, positions: Sequence[int] | None) -> Self:
        if positions is not None:
            return replace(self, columns=[self.columns[at] for at in positions])
        size = len(range(self.size)[rows] if isinstance(rows, slice) else rows)
        return replace(self, columns=[column.take(rows) for column in self.columns], size=size)


def table_like(records: Records, columns: Sequence[Column]) -> Table:
    """The same rows with other columns."""
    names = None if records.names is None else [column.name for column in columns]
    return Table(
        title=records.title, labels=records.labels, names=names, columns=columns, size=len(records)
    )


def joined_columns(parts: Sequence[Records]) -> Table:
    """The rows of all the parts, which have the same columns in the same order."""
    lead = parts[0]
    columns = [join_columns([part.column(at) for part in parts]) for at in range(lead.shape[1])]
    labels, size = joined_labels(parts), sum(map(len, parts))
    return Table(title=lead.title, labels=labels, names=lead.names, columns=columns, size=size)


def require_same_kind(column: Column, added: Column) -> None:
    kinds = {column.kind, added.kind}
    is_fine = len(kinds) == 1 or kinds in ({Kind.NUMBER, Kind.BOOLEAN}, {Kind.TEXT, Kind.ORDERED})
    if not is_fine and not added.missing.all() and not column.missing.all():
        raise HowfarError(
            f"{column.name!r} is a {column.kind.value} column in the index, and a "
            f"{added.kind.value} column in the new items"
        )
