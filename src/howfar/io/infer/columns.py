"""Reads the columns of a sheet, each once, when it is first asked for."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, cast

import narwhals.stable.v2 as nw
import numpy as np
import polars as pl

from howfar.core import resources
from howfar.core.arrays import Indices
from howfar.core.messages import HowfarError, Notes, Option
from howfar.data.columns import Column, Kind
from howfar.data.frames import from_series
from howfar.io.infer import spellings
from howfar.io.infer.kinds import KindFinder, Reading, Vocabulary, masked, merged_categories, plain
from howfar.io.infer.spellings import TextColumn, plain_numbers, text_columns
from howfar.io.options import UNKNOWN_CODES, ColumnFormat, ReadOptions
from howfar.io.sheet import InBlock, Sheet

_CELLS_AT_ONCE, _SAMPLED_CELLS = 200_000, 200_000
_MONTHS_IN_A_YEAR, _FEWEST_BESIDE_A_CODE = 12, 5


def is_text(cells: object) -> bool:
    """Whether these are cells that have yet to be read."""
    if isinstance(cells, InBlock):
        return cells.block.is_text
    return isinstance(cells, pl.Series) and cells.dtype == pl.String


def as_text(cells: pl.Series | Column) -> pl.Series:
    """The cells as a person would type them. A missing one is empty."""
    cells = as_series(cells)
    if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Duration, pl.Object):
        cells = pl.Series([None if cell is None else str(cell) for cell in cells], dtype=pl.String)
    elif cells.dtype == pl.Datetime:
        cells = cells.cast(pl.String).str.replace(r"( 00:00:00)?\.0+$", "")
    return cells.cast(pl.String).str.strip_chars().fill_null("")


def as_series(column: pl.Series | Column) -> pl.Series:
    if isinstance(column, pl.Series):
        return column
    if column.kind in (Kind.TEXT, Kind.ORDERED):
        spelled = pl.Series([*map(str, column.categories), None], dtype=pl.String)
        return spelled.gather(np.where(column.missing, len(column.categories), column.values))
    values = column.values
    if column.kind is Kind.DATE:
        values = values.astype(f"{values.dtype.kind}8[us]")
    return pl.Series(values).clone().scatter(np.flatnonzero(column.missing), None)


class ColumnReader:
    """Reads a sheet's columns: text for what it spells, and typed cells as they are."""

    def __init__(
        self, sheet: Sheet, options: ReadOptions, known: Mapping[Hashable, ColumnFormat]
    ) -> None:
        """Make a reader. `known` has the columns whose kind is settled. Options come before it."""
        self.sheet, self.options = sheet, options
        self.known = {
            **known,
            **dict.fromkeys(sheet.found(options.numeric), ColumnFormat(Kind.NUMBER)),
            **dict.fromkeys(sheet.found(options.nominal), ColumnFormat(Kind.TEXT)),
        }
        for name, order in options.ordinal.items():
            self.known[sheet.find(name)] = ColumnFormat(Kind.ORDERED, order=order)
        self.marks = {*spellings.MISSING_MARKS, *map(plain, options.na)}
        self.marks -= set(map(plain, options.not_na))
        self.unknown_codes: dict[tuple[Hashable, int], None] = {}
        """Each column and number that has been found to stand for "unknown" there, in order."""
        self.cased = set(sheet.found(options.cased))
        self._read: dict[Hashable, Reading | HowfarError] = {}
        self._for_queries: dict[Hashable, ColumnFormat] = {}
        self._categories: dict[Hashable, Column] = {}
        self.vocabularies: dict[Hashable, Vocabulary] = {}

    @property
    def formats(self) -> dict[Hashable, ColumnFormat]:
        """What each column that has been read turned out to hold."""
        read = {name: entry[1] for name, entry in self._read.items() if isinstance(entry, tuple)}
        return {name: entry for name, entry in (self.known | read).items() if name is not None}

    def take(self, rows: Indices) -> "ColumnReader":
        """A reader of some of the rows. Columns that have been read keep their kind."""
        return ColumnReader(self.sheet.take(rows), self.options, self.formats)

    def column(self, name: Hashable) -> Column:
        return self._reading(name)[0]

    def format(self, name: Hashable) -> ColumnFormat:
        return ColumnFormat(Kind.NUMBER) if self.is_stored_number(name) else self._reading(name)[1]

    def format_for_queries(self, name: Hashable) -> ColumnFormat:
        """The format with the column's floor, by which a query's -999 is judged."""
        if name not in self._for_queries:
            self._for_queries[name] = replace(self.format(name), floor=self._floor(name))
        return self._for_queries[name]

    def _floor(self, name: Hashable) -> float | None:
        if self.is_stored_number(name):
            block, position = cast(InBlock, self.sheet.columns[name])
            return block.least(position)
        if (column := self.column(name)).kind is not Kind.NUMBER:
            return None
        return float(column.values[~column.missing].min(initial=0))

    def kind(self, name: Hashable) -> Kind | None:
        """The column's kind, or None if it has a fault, which matters only if it is used."""
        try:
            return self.format(name).kind
        except HowfarError:
            return None

    def is_stored_number(self, name: Hashable) -> bool:
        """Whether the column is in an array, or on disk, and can be used just as it is there."""
        cells, known = self.sheet.columns[name], self.known.get(name)
        return (
            isinstance(cells, InBlock)
            and (known is None or known.kind is Kind.NUMBER)
            and not len(self._missing_numbers)
            and cells.block.holds_numbers(cells.position)
            and not (
                self.sheet.has_header and _may_have_code(cells.block.least(cells.position), known)
            )
        )

    def typed(self, name: Hashable, rows: Indices | None = None) -> pl.Series:
        return as_text(self.sheet.cells(name, rows))

    def _reading(self, name: Hashable) -> Reading:
        if name not in self._read:
            self._read_batch([name])
        if isinstance(reading := self._read[name], HowfarError):
            raise reading
        return reading

    def read_ahead(self, names: Sequence[Hashable]) -> None:
        """Read these columns together, which is much faster than one by one."""
        unread = [n for n in names if n not in self._read and is_text(self.sheet.columns[n])]
        step = max(1, _CELLS_AT_ONCE // max(1, len(self.sheet)))
        batches = [unread[span] for span in resources.spans(0, len(unread), step)]
        resources.run(self._read_batch, batches)

    def _read_batch(self, names: Sequence[Hashable]) -> None:
        may_be_plain = list(filter(self._may_be_plain, names))
        parsed = {name: self.sheet.numbers(name) for name in may_be_plain}
        numbers = {name: column for name, column in parsed.items() if column is not None}
        cells: dict[Hashable, Any] = {
            name: self.sheet.cells(name) for name in names if name not in numbers
        }
        texts = {name: column for name, column in cells.items() if is_text(column)}
        if unparsed := [name for name in may_be_plain if name in texts]:
            numbers |= plain_numbers(unparsed, [texts[name] for name in unparsed])
        for name, column in numbers.items():
            decimal = "." if column.values.dtype.kind == "f" else None
            self._read[name] = self._without_marks(column), ColumnFormat(Kind.NUMBER, decimal)
            texts.pop(name, None)
        as_spelled = text_columns(list(texts.values()), self.marks) if texts else []
        spelled = dict(zip(texts, as_spelled, strict=True))
        for name in names:
            try:
                if name in spelled:
                    self._read[name] = self._from_text(name, spelled[name])
                elif name not in self._read:
                    self._read[name] = self._from_typed(name, self._believed(name, cells[name]))
            except HowfarError as error:
                self._read[name] = error

    def _may_be_plain(self, name: Hashable) -> bool:
        known = self.known.get(name)
        is_open = known is None or (known.kind is Kind.NUMBER and known.decimal != ",")
        return is_open and self.options.decimal != "," and len(self.sheet) > 0

    def _from_text(self, name: Hashable, text: TextColumn) -> Reading:
        known = self.known.get(name)
        if known is None or known.kind not in (Kind.TEXT, Kind.ORDERED):
            finder = KindFinder(
                self.sheet, self.options, name, text, known, lambda: self._agreed_decimal
            )
            if (reading := finder.read()) is not None:
                return self._without_marks(reading[0]), reading[1]
        column = self._merged(name, text)
        order = known.order if known else None
        if known is None and len(column.categories) <= _MONTHS_IN_A_YEAR:
            order = spellings.calendar_order(list(map(plain, column.categories)))
        return self._ordered(column, order) if order else (column, ColumnFormat(Kind.TEXT))

    def _merged(self, name: Hashable, text: TextColumn) -> Column:
        column = merged_categories(name, text.texts(), text.codes, self.marks, name in self.cased)
        return self._categories.setdefault(name, column)

    def _believed(self, name: Hashable, cells: pl.Series | Column) -> Column:
        if isinstance(cells, Column):
            return self._without_marks(cells if cells.name == name else replace(cells, name=name))
        if cells.dtype.is_nested() or cells.dtype == pl.Object:
            raise HowfarError(
                f"column {name!r} of {self.sheet.title} holds lists or objects, and not single "
                f"values or equally long lists of numbers; give it to {Option('exclude')}"
            )
        if cells.dtype == pl.Time:
            cells = cells.cast(pl.Int64).cast(pl.Duration("ns"))
        return self._without_marks(from_series(name, nw.from_native(cells, series_only=True)))

    def _from_typed(self, name: Hashable, column: Column) -> Reading:
        known = self.known.get(name)
        if known is not None and known.kind is Kind.ORDERED:
            return self._ordered(column, known.order)
        if known is not None and known.kind is Kind.TEXT:
            column = _as_categories(column)
        elif known is not None and known.kind is Kind.NUMBER and column.kind is Kind.TEXT:
            return self._from_text(name, text_columns([as_text(column)], self.marks)[0])
        if known is not None and known.kind is column.kind:
            return column, known
        order = column.categories if column.kind is Kind.ORDERED else ()
        return column, ColumnFormat(column.kind, order=order)

    def _ordered(self, column: Column, order: Sequence[Hashable]) -> Reading:
        values, codes = column.factorized()
        places = list(map(Vocabulary(order).find, values))
        ranks = np.array([*(-2 if place is None else place for place in places), -1])[codes]
        if (ranks == -2).any():
            row = int((ranks == -2).argmax())
            raise HowfarError(
                f"{self.sheet.place(row, column.name)} holds {column.cell(row)!r}, which has no "
                f"place in the order of its categories; list them all in {Option('ordinal')}"
            )
        spelled = dict(zip(places, values, strict=True))  # a masked category gets its name back
        order = [
            spelled.get(at, value) if value == masked(value) else value
            for at, value in enumerate(order)
        ]
        ranked = Column.from_codes(column.name, ranks, order, ordered=True)
        return ranked, ColumnFormat(Kind.ORDERED, order=order)

    @cached_property
    def _missing_numbers(self) -> np.ndarray:
        """The missing marks as numbers, so that 0 also takes 0.0, and numbers stored as such."""
        if not self.options.na:
            return np.empty(0)
        return pl.Series(self.options.na).cast(pl.Float64, strict=False).drop_nulls().to_numpy()

    def _without_marks(self, column: Column) -> Column:
        if column.kind is not Kind.NUMBER:
            return column
        marks = self._missing_numbers
        floor = self.known[column.name].floor if column.name in self.known else None
        for code in _codes_for_unknown(column, floor) if self.sheet.has_header else ():
            if str(code) not in self.options.not_na:
                self.unknown_codes[column.name, code], marks = None, np.append(marks, code)
        if not len(marks):
            return column
        return replace(column, missing=column.missing | np.isin(column.values, marks))

    @cached_property
    def _agreed_decimal(self) -> str | None:
        """The decimal mark of the columns that can be read in only one way, if they agree."""
        rows = np.arange(min(len(self.sheet), max(50, _SAMPLED_CELLS // len(self.sheet.columns))))
        head, marks = self.sheet.take(rows), set()
        heads: list[Any] = [
            head.cells(name) for name, cells in head.columns.items() if is_text(cells)
        ]
        for text in text_columns(heads, self.marks) if heads else ():
            fitting = [
                m for m in ".," if text.count(text.spellings.numbers(m).fits) == text.present
            ]
            marks |= set(fitting) if len(fitting) == 1 else set()
        return marks.pop() if len(marks) == 1 else None

    def categories(self, name: Hashable) -> Column:
        """The column as categories, whatever it holds."""
        if name not in self._categories:
            cells = self.sheet.cells(name)
            if isinstance(cells, pl.Series) and is_text(cells):
                return self._merged(name, text_columns([cells], self.marks)[0])
            self._categories[name] = _as_categories(self._believed(name, cells))
        return self._categories[name]

    def like(
        self, name: Hashable, searched: "ColumnReader", model: Column, unmasks: bool = False
    ) -> Column:
        """The column, read to be compared with `model`, which is a column of the side searched."""
        if model.kind is Kind.ORDERED:
            column = self._ordered(self.categories(name), model.categories)[0]
            return column if unmasks else replace(column, categories=model.categories)
        if model.kind is not Kind.TEXT:
            return self.column(name)
        if model.name not in searched.vocabularies:
            vocabulary = Vocabulary(model.categories, model.name in searched.cased)
            searched.vocabularies[model.name] = vocabulary
        cells = self.sheet.cells(name)
        if isinstance(cells, pl.Series) and is_text(cells):
            cells = _verbatim(name, cells)
        return searched.vocabularies[model.name].respelled(self._believed(name, cells), self.marks)


def _codes_below(floor: float) -> list[int]:
    """The numbers such as -999 that lie far below this. Since -99 may be real, it needs more."""
    return [code for code in UNKNOWN_CODES if (floor >= 0 if code == -99 else floor > code / 4)]


def _may_have_code(least: float, known: ColumnFormat | None) -> bool:
    if known is None or known.floor is None:
        return least in UNKNOWN_CODES
    return any(least <= code for code in _codes_below(known.floor))


def _codes_for_unknown(column: Column, floor: float | None) -> list[int]:
    """The column's numbers that stand for unknown, beside the `floor` of the side searched or its
    own."""
    least = np.fmin.reduce(column.values) if len(column) and column.values.dtype.kind in "if" else 0
    if floor is not None:
        return [code for code in _codes_below(floor) if least <= code and code in column.values]
    if least not in UNKNOWN_CODES:
        return []
    others = column.values[~np.isin(column.values, UNKNOWN_CODES) & ~column.missing]
    codes = [code for code in _codes_below(others.min(initial=0)) if code in column.values]
    return [code for code in codes if code != -99 or len(others) >= _FEWEST_BESIDE_A_CODE]


def _verbatim(name: Hashable, cells: pl.Series) -> Column:
    if len(cells) < 2000:  # for so few, Python is quicker to start than Polars
        return Column.from_objects(name, [cell and cell.strip() for cell in cells.to_list()])
    (text,) = text_columns([cells], ())
    return Column.from_codes(name, text.codes, text.texts())


def _as_categories(column: Column) -> Column:
    values, codes = column.factorized()
    return column if column.kind is Kind.TEXT else Column.from_codes(column.name, codes, values)


def note_unknown_codes(reader: ColumnReader, names: Collection[Hashable], notes: Notes) -> None:
    for name, code in list(reader.unknown_codes):
        if name in names:
            notes.add(
                f"took {code} in {name!r} of {reader.sheet.title} for unknown; "
                f"{Option('not_na', code)} keeps it as a number"
            )
