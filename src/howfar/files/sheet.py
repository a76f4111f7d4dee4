"""A table as it stands in a file: named columns, with every cell as it was typed."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from howfar.errors import HowfarError, suggestion
from howfar.runtime.arrays import Indices

MOST_COLUMNS, MOST_CELLS = 100_000, 100_000_000


def folded(name: str) -> str:
    return " ".join(name.casefold().split())


@dataclass(frozen=True)
class Sheet:
    """Named columns of cells, and where in the file each row stands."""

    title: str
    columns: dict[str, pl.Series]
    numbers: NDArray[np.int64]
    """Each row's number among the file's rows, from 1. Filters leave it as it is."""
    lines: NDArray[np.int64] | None = None
    """Each row's line in the file, where that is how a person would look for it."""
    separator: str | None = None
    notes: list[str] = field(default_factory=list)
    repeated: dict[str, list[str]] = field(default_factory=dict)
    """Names that several columns have, and what those are called here, such as "points (2)"."""
    index: Sequence[str] = ()
    """The columns that the file itself marks as naming its rows."""

    def __len__(self) -> int:
        return len(self.numbers)

    def find(self, name: str) -> str | None:
        """The column of this name, whatever its letter case."""
        if name in self.columns:
            return name
        return next((known for known in self.columns if folded(known) == folded(name)), None)

    def copies(self, name: str) -> list[str]:
        return next((own for one, own in self.repeated.items() if folded(one) == folded(name)), [])

    def take(self, rows: Indices) -> "Sheet":
        columns = {name: cells.gather(rows) for name, cells in self.columns.items()}
        lines = None if self.lines is None else self.lines[rows]
        return replace(self, columns=columns, numbers=self.numbers[rows], lines=lines)

    def require_unrepeated(self, names: Collection[str]) -> None:
        for name, copies in self.repeated.items():
            if any(one in names for one in copies):
                places = " and ".join(
                    str(at + 1) for at, one in enumerate(self.columns) if one in copies
                )
                raise HowfarError(
                    f"columns {places} of {self.title} are all named {name!r}; rename them, "
                    f"--exclude them, or name one as {copies[0]!r}"
                )

    def place(self, row: int, name: str) -> str:
        where = f"row {self.numbers[row]}" if self.lines is None else f"line {self.lines[row]}"
        return f"{where}, column {name!r} of {self.title}"


def require_column(sheets: Sequence[Sheet], name: str, option: str) -> None:
    """Raise unless at least one of the sheets has the column."""
    if all(sheet.find(name) is None for sheet in sheets):
        for sheet in sheets:
            sheet.require_unrepeated(sheet.copies(name))
        known = [column for sheet in sheets for column in sheet.columns]
        where = " or ".join(dict.fromkeys(sheet.title for sheet in sheets))
        raise HowfarError(
            f"{option}: there is no column {name!r} in {where}; {suggestion(name, known)}"
        )


def require_width(width: int, title: str) -> None:
    if width > MOST_COLUMNS:
        raise HowfarError(f"{title} has {width:,} columns, and the limit is {MOST_COLUMNS:,}")


def named_sheet(
    title: str, names: Sequence[str], columns: Sequence[pl.Series], **rest: Any
) -> Sheet:
    require_width(len(names), title)
    if not names or not len(columns[0]):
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
    numbers = np.arange(1, len(columns[0]) + 1)
    return Sheet(title, dict(zip(names, columns, strict=True)), numbers, repeated=repeated, **rest)
