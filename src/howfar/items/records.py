"""Collections of rows. They are read a block at a time, and never changed."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from howfar.errors import HowfarError, suggestion, warn
from howfar.items import mapped
from howfar.items.base import Items, Labels, Rows
from howfar.items.columns import Column, Kind, loses_digits, residues_of
from howfar.kernels.checking import all_finite
from howfar.runtime import pool, settings

_SURVEY_CELLS = 250_000
Found = TypeVar("Found")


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

    @property
    def is_numeric(self) -> bool:
        return True

    @property
    def has_residues(self) -> bool:
        return False

    def residues(self, rows: Rows) -> NDArray[np.float64]:
        """What float64 loses of each number."""
        return np.zeros_like(self.numbers(rows))

    def known(self, rows: Rows) -> NDArray[np.bool_]:
        return ~np.isnan(self.numbers(rows))

    def nonzero(self, rows: Rows) -> NDArray[np.bool_]:
        return np.asarray(np.abs(self.numbers(rows)) > 0)

    def blocks(self) -> list[slice]:
        cells = min(_SURVEY_CELLS, settings.current().memory // (32 * pool.threads()))
        return pool.spans(0, len(self), max(1, cells // max(1, self.shape[1])))

    def _stored(self, rows: slice) -> NDArray[Any]:
        return self.numbers(rows)

    def survey(self, look: Callable[[NDArray[Any]], Found]) -> list[Found]:
        """What `look` finds in each block of rows. It runs wherever the rows are."""
        return pool.run(lambda rows: look(self._stored(rows)), self.blocks())

    @cached_property
    def extent(self) -> tuple[float, float, bool]:
        """The least and the greatest number, and whether any cell is missing."""

        if self.dtypes == {np.dtype(bool)} and not isinstance(self, Table):
            return 0, 1, False

        def look(block: NDArray[Any]) -> tuple[float, float, bool]:
            least = block.min() if block.size else np.nan
            if least == least:
                return float(least), float(block.max()), False
            present = block[~np.isnan(block)].astype(np.float64)
            return present.min(initial=np.inf), present.max(initial=-np.inf), block.size > 0

        found = [(np.inf, -np.inf, False), *self.survey(look)]
        least, greatest, gaps = zip(*found, strict=True)
        return min(least), max(greatest), any(gaps)

    @cached_property
    def is_finite(self) -> bool:
        """Whether no cell is missing or infinite. Where `extent` is not needed, this is faster."""
        if "extent" in vars(self) or not isinstance(self, Grid) or self.array.dtype.kind != "f":
            return not self.extent[2] and self.extent[0] > -np.inf and self.extent[1] < np.inf
        return all(self.survey(all_finite))

    @property
    def has_gaps(self) -> bool:
        return not self.is_finite and self.extent[2]

    def refuse(self, is_bad: Callable[[NDArray[Any]], NDArray[np.bool_]], problem: str) -> None:
        """Raise for the first cell that is bad, if any. `problem` may mention its {value}."""

        def look(block: NDArray[Any]) -> tuple[int, list[tuple[int, int, float]]]:
            first = np.argwhere(is_bad(block.astype(np.float64, copy=False)))[:1]
            return len(block), [(row, at, float(block[row, at])) for row, at in first]

        start = 0
        for size, bad in self.survey(look):
            if bad:
                row, position, value = bad[0]
                said = problem.replace("{value}", f"{value:g}")
                raise HowfarError(f"{self.place(start + row, position)} {said}")
            start += size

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
                + suggestion(name, names)
            )
        return list(names).index(name)

    def require_numbers(self, user: str, way_out: str) -> None:
        if self.is_numeric:
            return
        for position in range(self.shape[1]):
            column = self.column(position)
            if column.kind in (Kind.NUMBER, Kind.BOOLEAN) or column.missing.all():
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


@dataclass(frozen=True, kw_only=True)
class Grid(Records):
    """A two-dimensional array of numbers or booleans, in any layout, perhaps memory-mapped."""

    array: NDArray[Any]
    chosen: NDArray[np.int64] | None = None
    """The array's columns that are in use, if not all. They are picked block by block."""
    from_table: bool = False

    @cached_property
    def mapping(self) -> Any:
        """The memory map under the array, if it is large and its pages can be given back."""
        file = mapped.file_under(self.array)
        large = file is not None and settings.is_large(file.nbytes)
        return file.base if file is not None and large and mapped.can_release(file) else None

    def _read(self, array: NDArray[Any], rows: Rows) -> NDArray[Any]:
        return array[rows] if self.mapping is None else mapped.read_rows(array, rows, self.mapping)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.array), self.array.shape[1] if self.chosen is None else len(self.chosen)

    @property
    def dtypes(self) -> set[np.dtype[Any]]:
        return {self.array.dtype}

    def block(self, rows: Rows) -> NDArray[Any]:
        block = self._read(self.array, rows)
        return block if self.chosen is None else block[:, self.chosen]

    def _stored(self, rows: slice) -> NDArray[Any]:
        return self.block(rows)

    def blocks(self) -> list[slice]:
        """Sized by the columns stored, since those are read whichever are chosen."""
        return Records.blocks(self if self.chosen is None else replace(self, chosen=None))

    def numbers(self, rows: Rows, dtype: DTypeLike = np.float64) -> NDArray[Any]:
        return np.require(self.block(rows), dtype, ["C", "A", "E"])

    def nonzero(self, rows: Rows) -> NDArray[np.bool_]:
        block = self.block(rows)
        return block if block.dtype == bool else np.asarray((block != 0) & (block == block))

    @cached_property
    def has_residues(self) -> bool:
        is_wide = self.array.itemsize >= 8 and self.array.dtype != np.float64
        return is_wide and any(self.survey(loses_digits))

    def residues(self, rows: Rows) -> NDArray[np.float64]:
        return residues_of(self.block(rows))

    def column(self, position: int) -> Column:
        values = self.array[:, position if self.chosen is None else self.chosen[position]]
        if self.mapping is not None:
            values = np.concatenate([self._read(values, rows) for rows in self.blocks()])
        return Column.from_array(self.column_name(position), np.ascontiguousarray(values))

    def _with(self, rows: Rows, positions: Sequence[int] | None) -> Self:
        if positions is None:
            return replace(self, array=self.array[rows])
        chosen = np.asarray(positions, np.int64)
        return replace(self, chosen=chosen if self.chosen is None else self.chosen[chosen])


@dataclass(frozen=True, kw_only=True)
class Table(Records):
    """Columns, each of its own kind."""

    columns: Sequence[Column]
    size: int
    has_vectors: bool = False
    """Whether some of the columns were one column of lists, as embeddings are stored."""

    @property
    def shape(self) -> tuple[int, int]:
        return self.size, len(self.columns)

    @property
    def dtypes(self) -> set[np.dtype[Any]]:
        return {column.values.dtype for column in self.columns}

    @property
    def is_numeric(self) -> bool:
        return all(column.kind in (Kind.NUMBER, Kind.BOOLEAN) for column in self.columns)

    def _stack(self, rows: Rows, dtype: DTypeLike, read: Callable[[Column], Any]) -> NDArray[Any]:
        count = len(range(self.size)[rows] if isinstance(rows, slice) else rows)
        block = np.empty((len(self.columns), count), dtype)
        for position, column in enumerate(self.columns):
            block[position] = read(column)
        return np.ascontiguousarray(block.T)

    def numbers(self, rows: Rows, dtype: DTypeLike = np.float64) -> NDArray[Any]:
        return self._stack(rows, dtype, lambda column: column.numbers(rows, dtype))

    @property
    def has_residues(self) -> bool:
        return any(column.has_residues for column in self.columns)

    def residues(self, rows: Rows) -> NDArray[np.float64]:
        return self._stack(rows, np.float64, lambda column: column.residues(rows))

    def known(self, rows: Rows) -> NDArray[np.bool_]:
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


def warn_of_numbers_as_text(records: Records, position: int, consequence: str) -> None:
    """One stray cell makes pandas read a whole column of fractions as text."""
    column = records.column(position)
    sample = column.categories[:200] if column.kind is Kind.TEXT else ()
    fractions = sum(
        isinstance(cell, str) and "." in cell and _spells_number(cell) for cell in sample
    )
    if len(sample) > 20 and 2 * fractions > len(sample):
        warn(
            f"column {column.name!r} of {records.title} holds numbers as text, so {consequence}; "
            "convert it to numbers"
        )
