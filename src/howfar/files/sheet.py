"""A table as it stands in a file: named columns, with every cell as it was typed."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from howfar import pool
from howfar.arrays import Indices
from howfar.errors import HowfarError, counted, suggestion

MOST_COLUMNS = 100_000
_TITLE_ROWS = 30
_TOTAL = re.compile(r"(grand )?totals?:?", re.IGNORECASE)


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

    def __len__(self) -> int:
        return len(self.numbers)

    def find(self, name: str) -> str | None:
        """The column of this name, whatever its letter case."""
        if name in self.columns:
            return name
        return next((known for known in self.columns if folded(known) == folded(name)), None)

    def take(self, rows: Indices) -> "Sheet":
        columns = {name: cells.gather(rows) for name, cells in self.columns.items()}
        lines = None if self.lines is None else self.lines[rows]
        return replace(self, columns=columns, numbers=self.numbers[rows], lines=lines)

    def place(self, row: int, name: str) -> str:
        where = f"row {self.numbers[row]}" if self.lines is None else f"line {self.lines[row]}"
        return f"{where}, column {name!r} of {self.title}"


def require_column(sheets: Sequence[Sheet], name: str, option: str) -> None:
    """Raise unless at least one of the sheets has the column."""
    if all(sheet.find(name) is None for sheet in sheets):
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
    repeated, count = Counter(names).most_common(1)[0]
    if count > 1:
        places = " and ".join(str(at + 1) for at, name in enumerate(names) if name == repeated)
        raise HowfarError(f"columns {places} of {title} are all named {repeated!r}; rename them")
    numbers = np.arange(1, len(columns[0]) + 1)
    return Sheet(title, dict(zip(names, columns, strict=True)), numbers, **rest)


@dataclass(frozen=True)
class Cells:
    """The text cells of a file, row after row. Rows may differ in length."""

    flat: pl.Series
    lengths: NDArray[np.int64]
    lines: NDArray[np.int64]


def locate_table(cells: Cells, title: str, header: bool | None, separator: str | None) -> Sheet:
    """The table among the cells: below any title, without empty rows and columns."""
    starts = np.cumsum(cells.lengths) - cells.lengths
    filled = np.append((cells.flat.str.strip_chars() != "").to_numpy(), False)
    counts = (
        np.add.reduceat(filled, starts, dtype=np.int64) * (cells.lengths > 0)
        if len(starts)
        else starts
    )
    rows = np.flatnonzero(counts)
    if not len(rows):
        raise HowfarError(f"{title} is empty")
    sample = [filled[starts[row] :][: cells.lengths[row]] for row in rows[: 4 * _TITLE_ROWS]]
    first = _first_row(sample, rows)
    notes = [f"{title}: passed over {counted(first, 'line')} above the table"] if first else []
    rows, width = rows[first:], int(cells.lengths[rows[first]])
    require_width(width, title)
    last_filled = int(np.flatnonzero(sample[first])[-1]) + 1
    for row in rows[cells.lengths[rows] != width].tolist():
        length = cells.lengths[row]
        if length < last_filled or filled[starts[row] + width : starts[row] + length].any():
            raise HowfarError(
                f"line {cells.lines[row]} of {title} has {counted(length, 'cell')}, but line "
                f"{cells.lines[rows[0]]} has {width}; look there for a missing or stray separator"
            )
    width = min(width, int(cells.lengths[rows].min()))
    used = [at for at in range(width) if filled[starts[rows] + at].any()]
    top = [cells.flat[int(starts[rows[0]] + at)] for at in used]
    if header is None:
        _require_names(top, title)
    names = [f"column {at + 1}" for at in range(len(used))] if header is False else top
    rows = rows if header is False else rows[1:]
    if len(rows) > 2 and _TOTAL.fullmatch(
        last := cells.flat[int(starts[rows[-1]] + used[0])].strip()
    ):
        notes.append(f"{title}: left out line {cells.lines[rows[-1]]}, the row {last!r}")
        rows = rows[:-1]
    columns = pool.run(lambda at: cells.flat.gather(starts[rows] + at), used)
    return named_sheet(
        title, names, columns, lines=cells.lines[rows], separator=separator, notes=notes
    )


def _first_row(sample: list[NDArray[np.bool_]], rows: NDArray[np.int64]) -> int:
    """How many of the rows that hold anything are a title or notes."""
    counts = [int(row.sum()) for row in sample]
    gaps = np.flatnonzero(np.diff(rows[: len(sample) - 1]) > 1)
    for at, row in enumerate(sample[: min(_TITLE_ROWS, len(sample) - 1)]):
        leftmost = min(int(later.argmax()) for later in sample[at + 1 :])
        is_title = counts[at] == 1 < max(counts) and row.argmax() <= leftmost
        # Notes end at an empty line. They are narrower than a header, even one that lacks a name.
        end = next((int(gap) + 1 for gap in gaps if at <= gap < _TITLE_ROWS), None)
        is_note = end is not None and all(
            counts[note] + 1 < counts[end]
            or len(sample[note]) != len(sample[end]) == len(sample[-1])
            for note in range(at, end)
        )
        if not (is_title or is_note):
            return at
    return 0


def _require_names(top: list[str], title: str) -> None:
    """A first row of numbers is data, unless it counts up as question numbers or years do."""
    cells = pl.Series(top).str.strip_chars().str.replace(",", ".", literal=True)
    numbers = cells.filter(cells != "").cast(pl.Float64, strict=False)
    if numbers.null_count() == 0 and (len(numbers) < 3 or (numbers.diff().drop_nulls() != 1).any()):
        raise HowfarError(
            f"the first row of {title} holds only numbers; give --no-header if it is data, "
            "or --header if it names the columns"
        )
