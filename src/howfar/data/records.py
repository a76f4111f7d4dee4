"""Collections of rows, and tables of mixed columns. They are read a block at a time."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from howfar.core import resources
from howfar.core.arrays import Flags, Floats, Indices, Rows
from howfar.core.messages import HowfarError, counted, listing, suggestion
from howfar.data.base import Items, Labels, joined_labels
from howfar.data.columns import Column, Kind, constant_in, join_columns, settled_at

_SURVEY_CELLS = 250_000
Found = TypeVar("Found")
CellTest = Callable[[NDArray[Any]], Flags]


@dataclass(frozen=True, kw_only=True)
class Records(Items, ABC):
    """Rows with columns, however they are stored."""

    is_sparse: ClassVar[bool] = False
    title: str
    labels: Labels = None
    names: Sequence[Hashable] | None = None
    origins: Sequence[int] | None = None
    """After `select`, the positions that the columns had before."""
    namer: Callable[[int], str] | None = None
    """How messages call a row, if not by its label."""
    open_ended: bool = False
    """Whether a column that is not named is simply all zeros, as with sets."""
    empty_is_undefined: bool = False
    """Whether a row of zeros compares with nothing, as a text with no words."""

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]: ...

    @property
    @abstractmethod
    def dtypes(self) -> set[np.dtype[Any]]: ...

    @abstractmethod
    def numbers(self, rows: Rows, dtype: DTypeLike = np.float64) -> NDArray[Any]:
        """Rows as contiguous floats, with NaN where a cell is missing."""

    @abstractmethod
    def column(self, position: int) -> Column: ...

    @abstractmethod
    def _with(self, rows: Rows, positions: Sequence[int] | None) -> Self: ...

    def __len__(self) -> int:
        return self.shape[0]

    def row_name(self, row: int) -> str:
        return super().row_name(row) if self.namer is None else self.namer(row)

    def select(self, positions: Sequence[int]) -> Self:
        if len(positions) == self.shape[1] and list(positions) == list(range(self.shape[1])):
            return self
        names = None if self.names is None else [self.names[at] for at in positions]
        return replace(self._with(slice(None), positions), names=names, origins=positions)

    def take(self, rows: Rows) -> Self:
        labels = None if self.labels is None else self.labels[rows]
        return replace(self._with(rows, None), labels=labels)

    def conformed(self, added: Any) -> Any:
        if not isinstance(added, Records) or added.open_ended != self.open_ended:
            return None
        return added if self.open_ended else added.with_columns_of(self)

    def with_columns_of(self, reference: "Records") -> Self:
        """These rows in the reference's columns: by name if both have names, else by position."""
        if self.names is None or reference.names is None:
            if self.shape[1] != reference.shape[1]:
                raise HowfarError(
                    f"{self.title} has {counted(self.shape[1], 'column')} and {reference.title} "
                    f"has {reference.shape[1]}; compare the same columns on both sides"
                )
            return self if reference.names is None else replace(self, names=reference.names)
        for side, other in ((self, reference), (reference, self)):
            theirs = set(other.names or ())
            if lone := [repr(name) for name in side.names or () if name not in theirs]:
                raise HowfarError(
                    f"{side.title} has columns that {other.title} lacks: {listing(lone)}; "
                    "columns are matched by name, so rename them or leave them out"
                )
        positions = {name: position for position, name in enumerate(self.names)}
        return self.select([positions[name] for name in reference.names])

    def are_equal(self, first: Indices, second: Indices) -> Flags:
        numbers = self.numbers(first), self.numbers(second)
        equal = (numbers[0] == numbers[1]) | (np.isnan(numbers[0]) & np.isnan(numbers[1]))
        if self.has_residues:
            equal &= self.residues(first) == self.residues(second)
        return np.asarray(equal.all(axis=1))

    def to_arrays(self) -> dict[str, Any]:
        labels = None if self.labels is None else self.labels[:]
        return {"labels": labels, "names": None if self.names is None else list(self.names)}

    @property
    def is_numeric(self) -> bool:
        return True

    @property
    def is_boolean(self) -> bool:
        return self.dtypes == {np.dtype(bool)}

    @property
    def has_residues(self) -> bool:
        return False

    def residues(self, rows: Rows) -> Floats:
        """What float64 loses of each number."""
        return np.zeros_like(self.numbers(rows))

    def known(self, rows: Rows) -> Flags:
        return ~np.isnan(self.numbers(rows))

    def nonzero(self, rows: Rows) -> Flags:
        return np.asarray(np.abs(self.numbers(rows)) > 0)

    def blocks(self) -> list[slice]:
        cells = min(_SURVEY_CELLS, resources.current().memory // (32 * resources.threads()))
        return resources.spans(0, len(self), max(1, cells // max(1, self.shape[1])))

    def block(self, rows: Rows) -> NDArray[Any]:
        """Rows as they are stored, if that is in one array, and else as floats."""
        return self.numbers(rows)

    def survey(self, look: Callable[[NDArray[Any]], Found]) -> list[Found]:
        """What `look` finds in each block of rows. It runs wherever the rows are."""
        return resources.run(lambda rows: look(self.block(rows)), self.blocks())

    @cached_property
    def extent(self) -> tuple[float, float, bool]:
        """The least and the greatest number, and whether any cell is missing."""

        def look(block: NDArray[Any]) -> tuple[float, float, bool]:
            least = block.min() if block.size else np.nan
            if least == least:
                return float(least), float(block.max()), False
            present = block[~np.isnan(block)].astype(np.float64)
            return present.min(initial=np.inf), present.max(initial=-np.inf), block.size > 0

        extents = [(np.inf, -np.inf, False), *self.survey(look)]
        least, greatest, gaps = zip(*extents, strict=True)
        return min(least), max(greatest), any(gaps)

    @cached_property
    def is_finite(self) -> bool:
        """Whether no cell is missing or infinite."""
        return not self.extent[2] and self.extent[0] > -np.inf and self.extent[1] < np.inf

    @property
    def is_table(self) -> bool:
        """Whether the rows came from a table, where a blank cell is usual, and not an array."""
        return False

    @property
    def has_gaps(self) -> bool:
        return not self.is_finite and self.extent[2]

    @cached_property
    def constants(self) -> dict[int, float]:
        """The columns of floats that differ by rounding at most, each with its middle value."""
        candidates: Sequence[int] = range(self.shape[1])
        if self.is_numeric:  # two rows rule out most columns of a wide table at once
            two = np.nan_to_num(self.numbers(slice(0, 2)), nan=np.nan, posinf=0, neginf=0) / 2
            differ = (abs(two[:1] - two[-1:]) > 1e-5 * abs(two[:1])).any(0)
            candidates = np.flatnonzero(~differ).tolist()
        middles = {at: constant_in(self.column(at)) for at in candidates if len(self) > 1}
        return {at: value for at, value in middles.items() if value is not None}

    @cached_property
    def has_noise(self) -> bool:
        """Whether some cell differs from its column's constant."""
        return any(settled_at(self.column(at), value) for at, value in self.constants.items())

    def refuse(self, is_bad: CellTest, problem: str) -> None:
        """Raise for the first cell that is bad, if any. `problem` may mention its {value}."""

        def look(block: NDArray[Any]) -> tuple[int, list[tuple[int, int, float]]]:
            first = np.argwhere(is_bad(block.astype(np.float64, copy=False)))[:1]
            return len(block), [(row, at, float(block[row, at])) for row, at in first]

        start = 0
        for size, bad in self.survey(look):
            if bad:
                row, position, value = bad[0]
                raise self._refusal(start + row, position, value, problem)
            start += size

    def _refusal(self, row: int, position: int, value: float, problem: str) -> HowfarError:
        return HowfarError(
            f"{self.place(row, position)} " + problem.replace("{value}", f"{value:g}")
        )

    def refuse_negatives(self, problem: str) -> None:
        if self.extent[0] < 0:
            self.refuse(lambda block: block < 0, problem)

    def require_finite(self) -> None:
        if not self.is_finite and (self.extent[0] == -np.inf or self.extent[1] == np.inf):
            self.refuse(np.isinf, "is {value}; replace it with a finite number, or drop the row")

    @property
    def result_dtype(self) -> np.dtype[Any]:
        narrow = all(dtype.kind == "f" and dtype.itemsize <= 4 for dtype in self.dtypes)
        return np.dtype(np.float32 if narrow else np.float64)

    def column_name(self, position: int) -> Hashable:
        return int(position) if self.names is None else self.names[position]

    def place(self, row: int, position: int) -> str:
        return f"row {self.row_name(row)}, column {self.column_name(position)!r} of {self.title}"

    def position(self, name: Hashable, option: str) -> int:
        """Where the column is that an option names: by name, or in an array by number."""
        names = range(self.shape[1]) if self.names is None else self.names
        if name not in names:
            raise HowfarError(
                f"{option} names the column {name!r}, which {self.title} lacks; "
                f"{suggestion(name, names)}"
            )
        return list(names).index(name)

    def require_numbers(self, user: str, way_out: str) -> None:
        if self.is_numeric:
            return
        for position in range(self.shape[1]):
            column = self.column(position)
            if column.is_numeric or column.missing.all():
                continue
            rows = np.flatnonzero(~column.missing).tolist()
            row = next((row for row in rows if not _spells_number(column.cell(row))), rows[0])
            raise HowfarError(
                f"{user} needs numbers, but {self.place(row, position)} holds the "
                f"{column.kind.value} {str(column.cell(row))!r}; {way_out}"
            )


def _spells_number(cell: Any) -> bool:
    if isinstance(cell, str):
        return cell.strip().lstrip("+-").replace(".", "", 1).isdigit()
    return isinstance(cell, Real)


class JointColumns(NamedTuple):
    """Columns that together hold one value: a latitude and a longitude, or an embedding."""

    name: str
    is_place: bool
    members: tuple[Hashable, ...]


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
        return all(column.is_numeric for column in self.columns)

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

    def without_the_rest(self, rows: Indices) -> Self:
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
    def _all_numbers(self) -> Floats:
        return self._stack(slice(None), np.float64, Column.numbers)

    @property
    def has_residues(self) -> bool:
        return any(column.has_residues for column in self.columns)

    def residues(self, rows: Rows) -> Floats:
        return self._stack(rows, np.float64, lambda column: column.residues(rows))

    def known(self, rows: Rows) -> Flags:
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
    first = parts[0]
    columns = [join_columns([part.column(at) for part in parts]) for at in range(first.shape[1])]
    labels, size = joined_labels(parts), sum(map(len, parts))
    return Table(title=first.title, labels=labels, names=first.names, columns=columns, size=size)


def require_same_kind(column: Column, added: Column) -> None:
    kinds = {column.kind, added.kind}
    is_fine = len(kinds) == 1 or kinds in ({Kind.NUMBER, Kind.BOOLEAN}, {Kind.TEXT, Kind.ORDERED})
    if not is_fine and not added.missing.all() and not column.missing.all():
        raise HowfarError(
            f"{column.name!r} is a {column.kind.value} column in the index, and a "
            f"{added.kind.value} column in the new items"
        )


def at_constants(table: Records, constants: dict[int, float]) -> Records:
    """The table with each of these columns' cells at its constant, where they are that close."""
    quiet = {at: settled_at(table.column(at), value) for at, value in constants.items()}
    if all(column is None for column in quiet.values()):
        return table
    return table_like(table, [quiet.get(at) or table.column(at) for at in range(table.shape[1])])
