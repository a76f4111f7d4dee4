"""Turns a sheet's cells into columns of numbers, dates or categories."""

import datetime
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import narwhals.stable.v2 as nw
import numpy as np
import polars as pl

from howfar.errors import HowfarError, listing, warn
from howfar.files import spelling, times
from howfar.files.sheet import Sheet, folded
from howfar.items.columns import Column, Kind
from howfar.items.frames import from_series
from howfar.items.records import Table
from howfar.reader.identifiers import is_named_like_id, is_unique_text
from howfar.reader.names import is_coordinate
from howfar.runtime import pool
from howfar.runtime.arrays import Floats, Indices

_SAMPLED = 100


@dataclass(frozen=True)
class Spelling:
    """What the user says of how cells are spelled."""

    na: Sequence[str] = ()
    decimal: str | None = None
    dates: str | None = None
    not_na: Sequence[str] = ()
    point_order: str | None = None
    latest_year: int | None = None
    """The last year that two digits may stand for."""
    orders: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By folded column name: its values, from low to high."""
    numeric: Collection[str] = ()
    """Folded names of columns that are numbers, however they look."""


def plain_text(cells: pl.Series) -> pl.Series:
    """As it is compared: single-spaced, in lower case and one Unicode form, with no full stop."""
    distinct = cells.unique()
    plain = (
        distinct.str.normalize("NFKC")
        .str.replace_all(r"\s+", " ")
        .str.strip_chars()
        .str.to_lowercase()
        .str.replace_all("i\u0307", "i")  # what is left of a Turkish capital İ
        .str.replace_all(r"[\p{Default_Ignorable_Code_Point}--[\u200d\ufe0f]]", "")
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
        marks, values = (
            {one.strip().lower() for one in own} for own in (spelled.na, spelled.not_na)
        )
        self._marks = list({*spelling.MISSING_MARKS, *marks} - values)
        self._columns: dict[str, Column] = {}

    def filtered(self, sheet: Sheet, rows: Indices) -> "ColumnReader":
        """A reader of some of the rows. Columns already read keep their kind."""
        reader = ColumnReader(sheet, self.spelled)
        reader._columns = {name: column.take(rows) for name, column in self._columns.items()}
        return reader

    def with_numbers(self, columns: Mapping[str, Floats]) -> "ColumnReader":
        """A reader of the sheet with these columns added, or read in this way."""
        added = {
            name: pl.Series(values, nan_to_null=True)
            for name, values in columns.items()
            if name not in self.sheet.columns
        }
        reader = ColumnReader(replace(self.sheet, columns=self.sheet.columns | added), self.spelled)
        reader._columns = self._columns | {
            name: Column.from_array(name, own) for name, own in columns.items()
        }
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
        found = [
            name
            for name in self.sheet.columns
            if is_named_like_id(name) or name in self.sheet.index
        ]
        first = next(iter(self.sheet.columns))
        may_be = first not in found and first not in nominal and self.is_text(first)
        return [first, *found] if may_be and is_unique_text(self.column(first)) else found

    def categories(self, name: str) -> Column:
        cells = plain_text(as_text(self.sheet.columns[name]))
        return self._wrap(name, _blank(cells, cells.is_in(self._marks)))

    def _wrap(self, name: str, cells: pl.Series) -> Column:
        return from_series(name, nw.from_native(cells, series_only=True))

    def present(self, name: str) -> pl.Series:
        def read(cells: pl.Series) -> pl.Series:
            cells = cells.str.strip_chars()
            return _blank(cells, cells.str.to_lowercase().is_in(self._marks))

        return spelling.by_distinct(read, as_text(self.sheet.columns[name]))

    def _read(self, name: str) -> Column:
        cells = self.sheet.columns[name]
        if cells.dtype.is_nested():
            raise HowfarError(
                f"column {name!r} of {self.sheet.title} holds lists or objects; --exclude it"
            )
        if (order := self.spelled.orders.get(folded(name))) is not None:
            return self.ordered(name, plain_text(pl.Series(list(order), dtype=pl.String)).to_list())
        if cells.dtype == pl.Categorical:
            return self.categories(name)
        if cells.dtype == pl.Time:
            cells = cells.cast(pl.Int64).cast(pl.Duration("ns"))
        if cells.dtype != pl.String:
            return self._without_marks(self._wrap(name, cells))

        is_numeric = folded(name) in self.spelled.numeric
        if not is_numeric and (days := times.iso_days(cells)) is not None:
            return self._wrap(name, days)
        if not is_numeric and len(cells) > _SAMPLED and self._seems_text(name):
            return self._as_words(name)
        numbers = spelling.plain_numbers(cells)
        has_others = (
            numbers.null_count() and numbers.null_count() > (cells == "").sum() + cells.null_count()
        )
        is_code = not is_numeric and spelling.is_zero_padded(cells)
        if has_others or self._may_group(name):
            present = self.present(name)
            numbers = self._spelled_numbers(name, present)
            if 2 * numbers.count() < present.count() and not is_numeric:
                moments = self._times(name, present)
                return self._as_words(name) if moments is None else self._wrap(name, moments)
            if not is_code:
                self._require_all(name, present, numbers, "number")
        return self.categories(name) if is_code else self._without_marks(self._wrap(name, numbers))

    def _seems_text(self, name: str) -> bool:
        """A quick way past the other readings: no value has a digit, and not all are missing."""
        cells = self.sheet.columns[name]
        if cells.head(_SAMPLED).str.contains("[0-9]").any():
            return False
        distinct = cells.unique()
        return (
            not distinct.str.contains("[0-9]").any()
            and not plain_text(distinct).is_in(self._marks).all()
        )

    def _as_words(self, name: str) -> Column:
        column = self.categories(name)
        order = times.calendar_order(column.categories) if len(column.categories) <= 12 else None
        return column if order is None else self.ordered(name, order)

    def ordered(self, name: str, order: list[str]) -> Column:
        column = self.categories(name)
        codes = column.codes_in({value: at for at, value in enumerate(order)}, unknown=-2)
        if (codes == -2).any():
            row = int((codes == -2).argmax())
            raise HowfarError(
                f"{self.sheet.place(row, name)} holds {column.cell(row)!r}, which --ordinal does "
                "not list"
            )
        return Column.from_codes(name, codes, order, ordered=True)

    def _times(self, name: str, present: pl.Series) -> pl.Series | None:
        if 2 * present.str.contains("[0-9]").sum() < present.count():
            return None
        if (dates := self._dates(name, present)) is not None:
            return dates
        months = times.months_as_dates(present)
        if (months != present).sum() > 0.9 * present.count():  # not seasons such as 2019-20
            return self._dates(name, months)
        durations = times.parse_durations(present)
        if 2 * durations.count() <= present.count():
            return None
        self._require_all(name, present, durations, "time")
        return durations

    def _with_centuries(self, name: str, present: pl.Series, dates: pl.Series) -> pl.Series:
        """Unless it is said, 69 to 99 are in the 1900s. That is doubted where it splits a
        column."""
        short = times.has_short_year(present)
        if not short.any():
            return dates
        if self.spelled.latest_year is not None:
            return times.in_century(dates, short, self.spelled.latest_year)
        years, now = dates.dt.year().filter(short), datetime.date.today().year
        if (years > now + (1 if (years < 2000).any() else 15)).any():
            row = int(short.arg_true()[int(years.arg_max() or 0)])
            raise HowfarError(
                f"{self.sheet.place(row, name)} holds {present[row]!r}, which may be in "
                f"{dates[row].year} or "
                f"in {dates[row].year - 100}; give the last year that can be meant, as "
                f"--latest-year {now}"
            )
        return dates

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
        bare = spelling.by_distinct(spelling.bare_numbers, present)
        return spelling.parse_numbers(bare, "."), spelling.parse_numbers(bare, ",")

    def _spelled_numbers(self, name: str, present: pl.Series) -> pl.Series:
        if 2 * present.str.contains("[0-9]").sum() < present.count():
            return present.clear(len(present))
        point, comma = self._readings(present)
        if 2 * max(point.count(), comma.count()) >= present.count():
            self._require_one_currency(name, present)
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

    def _require_one_currency(self, name: str, present: pl.Series) -> None:
        if (
            len(found := spelling.currencies(present)) > 1
            and folded(name) not in self.spelled.numeric
        ):
            raise HowfarError(
                f"column {name!r} of {self.sheet.title} has amounts in {listing(found, 3)}; "
                "convert them "
                "to one currency, or give the column to --numeric if they are the same"
            )

    @cached_property
    def _decimal_elsewhere(self) -> str | None:
        """The decimal mark of the columns that can be read in only one way, if they agree."""
        marks = set()
        for name, cells in self.sheet.columns.items():
            if cells.dtype == pl.String:
                present = self.present(name).drop_nulls().head(10_000)
                point, comma = (reading.null_count() == 0 for reading in self._readings(present))
                marks |= {"." if point else ","} if point != comma else set()
        return marks.pop() if len(marks) == 1 else None

    def _dates(self, name: str, present: pl.Series) -> pl.Series | None:
        if 2 * times.looks_like_date(present).sum() < present.count():
            return None
        orders = [self.spelled.dates] if self.spelled.dates else ["dmy", "mdy"]
        readings = sorted(
            (
                spelling.by_distinct(partial(times.parse_dates, order=order), present)
                for order in orders
            ),
            key=pl.Series.null_count,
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
        return self._with_centuries(name, present, best)

    def _require_all(self, name: str, present: pl.Series, read: pl.Series, kind: str) -> None:
        if (unread := present.is_not_null() & read.is_null()).any():
            row, lines = unread.arg_true()[0], self.sheet.lines
            way_out = (
                f"; or --skip {lines[row]} if that line is no data"
                if row < 2 and lines is not None
                else ""
            )
            raise HowfarError(
                f"{self.sheet.place(row, name)} holds {present[row]!r} among {kind}s; correct it, "
                "or give it to --na if it means missing, or the column to --nominal" + way_out
            )


def records_of(sheet: Sheet) -> Table:
    """A whole file, read as the command reads it with no options. Its ids are the labels."""
    reader, labels = ColumnReader(sheet, Spelling()), None
    if ids := reader.identifiers():
        labels = as_text(sheet.columns[ids[0]]).str.strip_chars().to_numpy()
    for note in sheet.notes:
        warn(note)
    names = [name for name in sheet.columns if name not in ids]
    sheet.require_unrepeated(names)
    columns = pool.run(reader.column, names)
    return Table(title=sheet.title, labels=labels, names=names, columns=columns, size=len(sheet))
