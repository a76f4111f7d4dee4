"""Turns a sheet's cells into columns of numbers, dates or categories."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import narwhals.stable.v2 as nw
import numpy as np
import polars as pl

from howfar import pool
from howfar.arrays import Indices
from howfar.data.columns import Column, Kind
from howfar.data.frames import from_series
from howfar.data.identifiers import is_named_like_id, is_unique_text
from howfar.data.items import as_labels
from howfar.data.names import is_coordinate
from howfar.data.records import Table
from howfar.errors import HowfarError, warn
from howfar.files import spelling
from howfar.files.sheet import Sheet

MISSING_MARKS = ("", "na", "n/a", "nan", "null", "#n/a")


@dataclass(frozen=True)
class Spelling:
    """What the user says of how cells are spelled."""

    na: Sequence[str] = ()
    decimal: str | None = None
    dates: str | None = None


def plain_text(cells: pl.Series) -> pl.Series:
    """As it is compared: single-spaced, in lower case and one Unicode form, with no full stop."""
    distinct = cells.unique()
    plain = (
        distinct.str.normalize("NFKC")
        .str.replace_all(r"\s+", " ")
        .str.strip_chars()
        .str.to_lowercase()
        .str.replace(r"(\p{L})\.$", "${1}")
    )
    return cells if plain.equals(distinct) else cells.replace_strict(distinct, plain)


def as_text(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Duration, pl.Object):
        return pl.Series(
            [None if cell is None else str(cell) for cell in cells.to_list()], dtype=pl.String
        )
    return cells.cast(pl.String)


def _blank(cells: pl.Series, where: pl.Series) -> pl.Series:
    return pl.select(pl.when(~where).then(cells)).to_series()


class ColumnReader:
    """Reads each column of a sheet once, when it is first asked for."""

    def __init__(self, sheet: Sheet, spelled: Spelling) -> None:
        self.sheet, self.spelled = sheet, spelled
        self._marks = [*MISSING_MARKS, *(mark.strip().lower() for mark in spelled.na)]
        self._columns: dict[str, Column] = {}

    def filtered(self, sheet: Sheet, rows: Indices) -> "ColumnReader":
        """A reader of some of the rows. Columns already read keep their kind."""
        reader = ColumnReader(sheet, self.spelled)
        reader._columns = {name: column.take(rows) for name, column in self._columns.items()}
        return reader

    def column(self, name: str) -> Column:
        """Numbers or dates if most of the cells are, in which case all must be; else categories."""
        if name not in self._columns:
            self._columns[name] = self._read(name)
        return self._columns[name]

    def is_text(self, name: str) -> bool:
        try:
            return self.column(name).kind is Kind.TEXT
        except HowfarError:  # numbers or dates, with a fault that matters only if they are used
            return False

    def identifiers(self, nominal: Collection[str] = ()) -> list[str]:
        """Columns named like an id, and a first column of unique text."""
        found = [name for name in self.sheet.columns if is_named_like_id(name)]
        first = next(iter(self.sheet.columns))
        may_be = first not in found and first not in nominal and self.is_text(first)
        return [first, *found] if may_be and is_unique_text(self.column(first)) else found

    def categories(self, name: str) -> Column:
        cells = plain_text(as_text(self.sheet.columns[name]))
        return self._wrap(name, _blank(cells, cells.is_in(self._marks)))

    def _wrap(self, name: str, cells: pl.Series) -> Column:
        return from_series(name, nw.from_native(cells, series_only=True))

    def _present(self, name: str) -> pl.Series:
        cells = as_text(self.sheet.columns[name]).str.strip_chars()
        return _blank(cells, cells.str.to_lowercase().is_in(self._marks))

    def _read(self, name: str) -> Column:
        cells = self.sheet.columns[name]
        if cells.dtype.is_nested():
            raise HowfarError(
                f"column {name!r} of {self.sheet.title} holds lists or objects; --exclude it"
            )
        if cells.dtype == pl.Categorical:
            return self.categories(name)
        if cells.dtype != pl.String:
            return self._without_marks(self._wrap(name, cells))
        numbers = spelling.plain_numbers(cells)
        if numbers.null_count() > (cells == "").sum() + cells.null_count() or self._may_group(name):
            if (
                not cells.str.contains("[0-9]").any()
                and not plain_text(cells).is_in(self._marks).all()
            ):
                return self.categories(name)
            present = self._present(name)
            numbers = self._spelled_numbers(name, present)
            if 2 * numbers.count() < present.count():
                dates = self._dates(name, present)
                return self.categories(name) if dates is None else self._wrap(name, dates)
            if not spelling.is_zero_padded(present):
                self._require_all(name, present, numbers, "number")
        if spelling.is_zero_padded(cells):
            return self.categories(name)
        return self._without_marks(self._wrap(name, numbers))

    def _without_marks(self, column: Column) -> Column:
        """--na 0 also takes 0.0, and works where a file stores numbers as numbers."""
        marks = pl.Series(list(self.spelled.na), dtype=pl.String).cast(pl.Float64, strict=False)
        if column.kind is not Kind.NUMBER or not marks.count():
            return column
        return replace(column, missing=column.missing | np.isin(column.values, marks.to_numpy()))

    def _may_group(self, name: str) -> bool:
        """Whether the points in plain-looking numbers might mark thousands."""
        cells = self.sheet.columns[name]
        if self.spelled.decimal is not None:
            return self.spelled.decimal == ","
        if cells.head(50).str.contains(r"\.([0-9]{4}|[0-9]{1,2}$)").any():
            return False
        pointed = cells.filter(cells.str.contains(".", literal=True))
        return len(pointed) > 0 and pointed.str.contains(r"^[-+]?[1-9][0-9]{0,2}\.[0-9]{3}$").all()

    def _readings(self, present: pl.Series) -> tuple[pl.Series, pl.Series]:
        bare = spelling.bare_numbers(present)
        return spelling.parse_numbers(bare, "."), spelling.parse_numbers(bare, ",")

    def _spelled_numbers(self, name: str, present: pl.Series) -> pl.Series:
        if 2 * present.str.contains("[0-9]").sum() < present.count():
            return present.clear(len(present))
        point, comma = self._readings(present)
        decimal = self.spelled.decimal
        if decimal is None and point.count() != comma.count():
            decimal = "." if point.count() > comma.count() else ","
        differ = (point != comma).fill_null(False)
        if decimal is None and differ.any() and 2 * point.count() >= present.count():
            row = int(differ.arg_true()[0])
            decimal = self._decimal_elsewhere
            if decimal is None and is_coordinate(name) and point.count() == comma.count():
                decimal = "," if "," in present[row] else "."  # degrees never run to thousands
            if decimal is None and ("," in present[row] or self.sheet.separator == ";"):
                raise HowfarError(
                    f"{self.sheet.place(row, name)} holds {present[row]!r}, which may be "
                    f"{point[row]} or {comma[row]}; say which mark is decimal with --decimal"
                )
        return comma if decimal == "," else point

    @cached_property
    def _decimal_elsewhere(self) -> str | None:
        """The decimal mark of the columns that can be read in only one way, if they agree."""
        marks = set()
        for name, cells in self.sheet.columns.items():
            if cells.dtype == pl.String:
                present = self._present(name).drop_nulls().head(10_000)
                point, comma = (reading.null_count() == 0 for reading in self._readings(present))
                marks |= {"." if point else ","} if point != comma else set()
        return marks.pop() if len(marks) == 1 else None

    def _dates(self, name: str, present: pl.Series) -> pl.Series | None:
        if 2 * spelling.looks_like_date(present).sum() < present.count():
            return None
        orders = [self.spelled.dates] if self.spelled.dates else ["dmy", "mdy"]
        readings = sorted(
            (spelling.parse_dates(present, order) for order in orders), key=pl.Series.null_count
        )
        best, other = readings[0], readings[-1]
        if 2 * best.count() < present.count():
            return None
        differ = (best != other).fill_null(False)
        dotted = present.str.contains(r"^[0-9]+\.").all()  # only day-first countries write dots
        if best.count() == other.count() and differ.any() and not dotted:
            row = int(differ.arg_true()[0])
            raise HowfarError(
                f"{self.sheet.place(row, name)} holds {present[row]!r}, where day and month could "
                "be either way round; give --dates dmy or --dates mdy"
            )
        self._require_all(name, present, best, "date")
        return best

    def _require_all(self, name: str, present: pl.Series, read: pl.Series, kind: str) -> None:
        if (unread := present.is_not_null() & read.is_null()).any():
            row = unread.arg_true()[0]
            raise HowfarError(
                f"{self.sheet.place(row, name)} holds {present[row]!r} among {kind}s; correct it, "
                "or give it to --na if it means missing, or the column to --nominal"
            )


def records_of(sheet: Sheet) -> Table:
    """A whole file, read as the command reads it with no options. Its ids are the labels."""
    reader, labels = ColumnReader(sheet, Spelling()), None
    if ids := reader.identifiers():
        labels = as_labels(as_text(sheet.columns[ids[0]]).str.strip_chars())
    for note in sheet.notes:
        warn(note)
    names = [name for name in sheet.columns if name not in ids]
    columns = pool.run(reader.column, names)
    return Table(title=sheet.title, labels=labels, names=names, columns=columns, size=len(sheet))
