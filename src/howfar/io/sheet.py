"""A table as it stands in a file or a frame: named columns, with every cell as it was typed."""

import fnmatch
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from howfar.core.arrays import Indices
from howfar.core.messages import HowfarError, Option, suggestion
from howfar.data.base import Labels, name_of
from howfar.data.columns import Column
from howfar.data.grid import Grid
from howfar.io.names import vectors_among

MOST_COLUMNS, MOST_CELLS = 100_000, 100_000_000


class Block(ABC):
    """Columns that are stored together, perhaps on disk, and read only when they are asked for."""

    is_text = False
    """Whether the cells are text, all of which is in memory."""

    @abstractmethod
    def cells(self, position: int, rows: Indices | None) -> pl.Series | Column:
        """One column: all of it, or these rows."""

    def holds_numbers(self, position: int) -> bool:
        """Whether the column is stored as numbers, which `grid` can give."""
        return False

    def numbers(self, position: int) -> Column | None:
        """What a column of text spells, if it is known to hold only blanks and plain numbers."""
        return None

    def least(self, position: int) -> float:
        """The lowest number in a column, if that is below 0 and quick to tell. Otherwise 0."""
        return 0

    def grid(self, positions: Sequence[int]) -> Grid | None:
        """These columns as one array, unless that would change a value."""
        return None

    @abstractmethod
    def take(self, rows: Indices) -> "Block": ...


@dataclass(frozen=True, eq=False)
class GridBlock(Block):
    """The columns of an array."""

    rows: Grid

    def cells(self, position: int, rows: Indices | None) -> Column:
        return (self.rows if rows is None else self.rows.take(rows)).column(position)

    def holds_numbers(self, position: int) -> bool:
        return self.rows.array.dtype != bool

    def least(self, position: int) -> float:
        return self._least[position]

    @cached_property
    def _least(self) -> list[float]:
        return np.fmin.reduce(self.rows.array, initial=0).tolist()

    def grid(self, positions: Sequence[int]) -> Grid:
        return self.rows.select(positions)

    def take(self, rows: Indices) -> Block:
        return GridBlock(self.rows.take(rows))


class InBlock(NamedTuple):
    """A column of a `Block`."""

    block: Block
    position: int


Cells = pl.Series | Column | InBlock
"""A Polars series of strings is text that has yet to be read. A `Column` is believed as it is."""


def end_to_end(columns: Sequence[pl.Series]) -> pl.Series:
    """The columns as one series.

    Short ones are copied into one piece, since each step has a price for every piece.
    """
    return pl.concat(columns, rechunk=len(columns[0]) < 10_000)


def folded(name: Hashable) -> str:
    return " ".join(str(name).casefold().split())


@dataclass(frozen=True)
class Sheet:
    """Named columns of cells, and where each row came from."""

    title: str
    columns: dict[Hashable, Cells]
    size: int
    positions: Indices | None = None
    """Each row's position among all that were read, if some have been left out."""
    lines: Indices | None = None
    """Each row's line in the file, where that is how a person would look for it."""
    separator: str | None = None
    notes: list[str] = field(default_factory=list)
    repeated: dict[str, list[str]] = field(default_factory=dict)
    """Names that several columns have, and what those are called here, such as "points (2)"."""
    index: Sequence[Hashable] = ()
    """The columns that the source itself marks as naming its rows."""
    labels: Labels = None
    """What a frame or a dict calls its rows."""
    labels_are_counts: bool = False
    """Whether those are only what is left of a frame's row numbers, so that an id says more."""
    is_file: bool = True
    has_header: bool = True
    """Whether the names are the source's own. If not, columns are matched by their position."""

    def __len__(self) -> int:
        return self.size

    @cached_property
    def _by_folded_name(self) -> dict[str, Hashable]:
        return {folded(name): name for name in reversed(self.columns)}

    def find(self, name: Hashable) -> Hashable | None:
        """The column of this name, whatever its letter case."""
        if name is None:
            return None
        return name if name in self.columns else self._by_folded_name.get(folded(name))

    def found(self, names: Collection[Hashable]) -> list[Hashable]:
        """Those of the names that this sheet has, in its own spelling."""
        return [column for name in names if (column := self.find(name)) is not None]

    def copies(self, name: Hashable) -> list[str]:
        """What the columns that share this name are called here."""
        by_folded_name = {folded(original): copies for original, copies in self.repeated.items()}
        return by_folded_name.get(folded(name), [])

    def cells(self, name: Hashable, rows: Indices | None = None) -> pl.Series | Column:
        cells = self.columns[name]
        if isinstance(cells, InBlock):
            return cells.block.cells(cells.position, rows)
        if rows is None:
            return cells
        return cells.take(rows) if isinstance(cells, Column) else cells.gather(rows)

    def numbers(self, name: Hashable) -> Column | None:
        """See `Block.numbers`."""
        cells = self.columns[name]
        column = cells.block.numbers(cells.position) if isinstance(cells, InBlock) else None
        return None if column is None else replace(column, name=name)

    def grid(self, names: Sequence[Hashable]) -> Grid | None:
        """These columns as one array, if they are stored as one."""
        stored = [cells for name in names if isinstance(cells := self.columns[name], InBlock)]
        if len(stored) < len(names) or len({cells.block for cells in stored}) != 1:
            return None
        return stored[0].block.grid([cells.position for cells in stored])

    def positions_of(self, rows: Indices | None = None) -> Indices:
        chosen = np.arange(self.size) if rows is None else rows
        return chosen if self.positions is None else self.positions[chosen]

    def take(self, rows: Indices) -> "Sheet":
        blocks: dict[Block, Block] = {}
        columns: dict[Hashable, Cells] = {}
        for name, cells in self.columns.items():
            if not isinstance(cells, InBlock):
                columns[name] = self.cells(name, rows)
                continue
            if cells.block not in blocks:
                blocks[cells.block] = cells.block.take(rows)
            columns[name] = InBlock(blocks[cells.block], cells.position)
        return replace(
            self,
            columns=columns,
            size=len(rows),
            positions=self.positions_of(rows),
            lines=None if self.lines is None else self.lines[rows],
            labels=None if self.labels is None else self.labels[rows],
        )

    def require_unrepeated(self, names: Collection[Hashable]) -> None:
        for name, copies in self.repeated.items():
            if any(column in names for column in copies):
                places = [str(at + 1) for at, column in enumerate(self.columns) if column in copies]
                raise HowfarError(
                    f"columns {' and '.join(places)} of {self.title} are all named {name!r}; "
                    f"rename them, give them to {Option('exclude')}, or name one as {copies[0]!r}"
                )

    def place(self, row: int, name: Hashable) -> str:
        """Where a cell is, as a message says it. Files count from 1, and frames from 0."""
        if self.lines is not None:
            where = f"line {self.lines[row]}"
        elif self.labels is not None:
            where = f"row {name_of(self.labels, row)}"
        else:
            where = f"row {self.positions_of(np.array([row]))[0] + self.is_file}"
        return f"{where}, column {name!r} of {self.title}"


def require_column(sheets: Sequence[Sheet], name: Hashable, option: str) -> None:
    """Raise unless at least one of the sheets has the column."""
    if all(sheet.find(name) is None for sheet in sheets):
        for sheet in sheets:
            sheet.require_unrepeated(sheet.copies(name))
        known = [column for sheet in sheets for column in sheet.columns]
        where = " or ".join(dict.fromkeys(sheet.title for sheet in sheets))
        raise HowfarError(
            f"{Option(option)}: there is no column {name!r} in {where}; {suggestion(name, known)}"
        )


def require_width(width: int, title: str) -> None:
    if width > MOST_COLUMNS:
        raise HowfarError(f"{title} has {width:,} columns, and the limit is {MOST_COLUMNS:,}")


def named_sheet(
    title: str, names: Sequence[str], columns: Sequence[Cells], size: int, **fields: Any
) -> Sheet:
    """A file's sheet. Names are trimmed, and those that repeat are numbered."""
    require_width(len(names), title)
    if not names or not size:
        prose = "; to compare texts, give their folder" if title.lower().endswith(".txt") else ""
        raise HowfarError(f"{title} has no rows of data{prose}")
    names = [
        " ".join(name.split()) or ("" if not at else f"column {at + 1}")
        for at, name in enumerate(names)
    ]
    repeated: dict[str, list[str]] = {
        name: [] for name, count in Counter(names).items() if count > 1
    }
    for at, name in enumerate(names):
        if name in repeated:
            names[at] = f"{name} ({len(repeated[name]) + 1})"
            repeated[name].append(names[at])
    if len(set(names)) < len(names):
        raise HowfarError(f"several columns of {title} have one name; rename them")
    return Sheet(title, dict(zip(names, columns, strict=True)), size, repeated=repeated, **fields)


def numbered_names(count: int) -> list[str]:
    """Names for columns that have none: "column 1", "column 2" and so on."""
    return [f"column {at + 1}" for at in range(count)]


def block_columns(grid: Grid, names: Iterable[Hashable]) -> dict[Hashable, Cells]:
    """An array's columns under these names. They stay in the array."""
    block = GridBlock(replace(grid, labels=None))
    return {name: InBlock(block, at) for at, name in enumerate(names)}


def array_sheet(array: np.ndarray, title: str) -> Sheet:
    """The sheet of an array from a file. Columns without names are numbered."""
    if array.dtype.names or array.dtype.kind not in "biuf":
        by_column = np.atleast_2d(array.T)
        columns = [array[name] for name in array.dtype.names or ()] or list(by_column)
        names = array.dtype.names or numbered_names(len(columns))
        native = (
            np.ascontiguousarray(column, column.dtype.newbyteorder("=")) for column in columns
        )
        cells = list(map(pl.Series, native))
        return named_sheet(title, names, cells, len(array), has_header=bool(array.dtype.names))
    if not array.size:
        raise HowfarError(f"{title} has no rows of data")
    grid = Grid(title=title, array=np.asarray(array).reshape(len(array), -1))
    numbered = block_columns(grid, numbered_names(grid.shape[1]))
    return Sheet(title, numbered, len(grid), has_header=False)


def column_names(
    entries: Iterable[Hashable], sheets: Sequence[Sheet], option: str
) -> list[Hashable]:
    """The columns that an option lists. Each must be in at least one of the sheets.

    An entry is a name, a list such as A,B, a pattern such as Q*, or the name of a vector. An
    exact name comes first.
    """

    def is_exact(name: Hashable) -> bool:
        return any(sheet.find(name) is not None for sheet in sheets)

    names: list[Hashable] = []
    for entry in entries:
        is_single = is_exact(entry) or not isinstance(entry, str)
        for name in [entry] if is_single else map(str.strip, str(entry).split(",")):
            matches = [] if is_exact(name) else _standing_for(name, sheets, option)
            if not matches:
                require_column(sheets, name, option)
            names += matches or [name]
    return list(dict.fromkeys(names))


def _standing_for(pattern: Hashable, sheets: Sequence[Sheet], option: str) -> list[Hashable]:
    matches: list[Hashable] = []
    for sheet in sheets:
        matches += [
            name for name in sheet.columns if fnmatch.fnmatchcase(folded(name), folded(pattern))
        ]
        for stem, parts in vectors_among(sheet.columns).items():
            matches += parts if folded(stem) == folded(pattern) else []
        if option in ("exclude", "show"):
            matches += sheet.copies(pattern)
    return matches
