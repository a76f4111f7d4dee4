"""The files of a command: their rows after --where, their labels, and the columns on offer."""

import copy
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from howfar.cli.inputs.conditions import apply_conditions
from howfar.cli.inputs.indexes import OpenIndex, is_index, open_index
from howfar.cli.inputs.naming import column_names
from howfar.cli.inputs.reading import layout_for, spelling_for
from howfar.cli.options import Choosing, Reading
from howfar.cli.terminal import say
from howfar.errors import HowfarError, counted, listing
from howfar.files.locating import Layout
from howfar.files.sheet import Sheet, require_column
from howfar.files.tables import read_table
from howfar.items.base import as_labels
from howfar.items.columns import Column, Kind
from howfar.items.records import Table
from howfar.reader.identifiers import is_named_like_id, may_be_id
from howfar.reader.kinds import ColumnReader, Spelling, as_text
from howfar.reader.large import Large, open_large
from howfar.reader.names import is_coordinate, name_words
from howfar.reader.places import Finder, parse_angle, parse_point
from howfar.runtime.arrays import Indices


class Source:
    """One file."""

    def __init__(self, sheet: Sheet, spelled: Spelling, large: Large | None = None) -> None:
        self.sheet, self.reader = sheet, ColumnReader(sheet, spelled)
        self.large = large
        """If set, the sheet has only the first rows."""
        self.rows: Indices | None = None
        """Of a large file, the rows in use, if not all."""
        self.label: str | None = None
        self.nominal: set[str] = set()
        self.offered: list[str] = []
        """The columns that may be compared."""
        self.carried: list[str] = []
        """Columns with a part of their own, such as a rule's, which never give the labels."""
        self.index: OpenIndex | None = None
        """Set if the file is a saved index."""
        self.positions = np.arange(len(sheet))
        """Of the rows in use, among those that were read."""
        self.named = False
        """Whether --columns chose them."""

    def own(self, names: Sequence[str]) -> list[str]:
        """Those of the names that this file has, in its spelling."""
        return [found for name in names if (found := self.sheet.find(name)) is not None]

    def column(self, name: str) -> Column:
        return self.reader.categories(name) if name in self.nominal else self.reader.column(name)

    def is_text(self, name: str) -> bool:
        return name in self.nominal or self.reader.is_text(name)

    def typed(self, name: str, rows: Indices | None = None) -> pl.Series:
        cells = self.sheet.columns[name]
        if rows is not None:
            large = self.large
            cells = cells.gather(rows) if large is None else large.cells(name, self._in_file(rows))
        return as_text(cells).str.strip_chars().fill_null("")

    def _in_file(self, rows: Indices) -> Indices:
        return rows if self.rows is None else self.rows[rows]

    def read_whole(self) -> None:
        if self.large is not None:
            self.sheet, self.large = self.large.whole(), None
            self.reader = ColumnReader(self.sheet, self.reader.spelled)
            self.positions = np.arange(len(self.sheet))

    def keys(self, name: str) -> Column:
        """A column of groups. They ignore case, and each is labelled as its first row spells it."""
        column = self.reader.categories(name)
        codes, first_rows = np.unique(column.values, return_index=True)
        spelled = dict(zip(codes.tolist(), self.typed(name).gather(first_rows), strict=True))
        return replace(column, categories=[spelled.get(at) for at in range(len(column.categories))])

    def name_column(self) -> str | None:
        """A column that tells a person more than the labels do, where those are bare ids."""
        if self.label is not None and "name" in name_words(self.label):
            return None
        named = [
            name for name in self.sheet.columns if name_words(name)[-1:] in (["name"], ["title"])
        ]
        named = [name for name in named if name != self.label and self.reader.is_text(name)]
        return min(named, key=lambda name: len(name_words(name)), default=None)

    def place_finder(self) -> Finder:
        """A column of places is unique text, so one that passes for the id may be it."""
        first = next(iter(self.sheet.columns))
        may_be = (
            not self.named
            and self.index is None
            and first not in (*self.offered, self.label, *self.carried)
            and not is_named_like_id(first)
        )
        cell = self.typed(first)[0] if may_be and self.is_text(first) else ""
        is_place = parse_point(cell) or (is_coordinate(first) and parse_angle(cell))
        names = [first, *self.offered] if is_place else self.offered

        def texts(position: int) -> list[str | None] | None:
            name = names[position]
            if not self.is_text(name) and not self.typed(name).str.contains("[°NSEW]").any():
                return None
            with suppress(HowfarError):
                if self.column(name).kind is Kind.NUMBER:
                    return None
            return self.reader.present(name).to_list()

        def place(row: int, position: int) -> str:
            return self.sheet.place(row, names[position])

        return Finder(self.sheet.title, names, cache(texts), place, self.reader.spelled.point_order)

    def only(self, rows: Indices) -> "Source":
        """A copy with these rows, in this order."""
        chosen = copy.copy(self)
        chosen.sheet, chosen.positions = self.sheet.take(rows), self.positions[rows]
        chosen.reader = self.reader.filtered(chosen.sheet, rows)
        return chosen

    def keep(self, kept: NDArray[np.bool_]) -> None:
        chosen = self.only(np.flatnonzero(kept))
        self.sheet, self.reader, self.positions = chosen.sheet, chosen.reader, chosen.positions

    def identifiers(self) -> list[str]:
        return self.reader.identifiers(self.nominal)

    def labels(self, rows: Indices | None = None) -> pl.Series:
        """`rows` is for a large file."""
        counted_from_1 = self.sheet.numbers if rows is None else self._in_file(rows) + 1
        if rows is not None and self.index is not None:
            counted_from_1 = self.index.kept["numbers"][counted_from_1 - 1]
        numbers = pl.Series(counted_from_1).cast(pl.String)
        if self.label is None:
            return numbers
        typed = self.typed(self.label, rows)
        return typed.zip_with(typed != "", "row " + numbers)

    def settle_label(self, compared: Sequence[str]) -> None:
        """Failing an id, the first text column that is not compared gives the labels."""
        if self.label is None and self.index is None:
            spare = (name for name in self.sheet.columns if name not in (*compared, *self.carried))
            candidates = [name for name in self.identifiers() if name not in compared]
            self.label = next(iter(candidates), None)
            if self.label is None:
                texts = list(filter(self.reader.is_text, spare))
                telling = (name for name in texts if may_be_id(self.reader.column(name)))
                # Names may repeat, but a column of yes and no tells nobody which row is meant.
                is_poor = texts and len(self.reader.column(texts[0]).categories) <= 2
                self.label = next(chain(telling if is_poor else (), texts), None)
        repeated = self.labels().filter(self.labels().is_duplicated()).unique(maintain_order=True)
        if len(repeated):
            say(
                f"warning: {counted(len(repeated), 'label')} in column {self.label!r} of "
                f"{self.sheet.title} stand for several rows ({listing(repeated.to_list(), 2)}); "
                "--show COLUMN tells them apart"
            )

    def table(self, columns: Sequence[Column], names: Sequence[str]) -> Table:
        if not self.named:
            self.sheet.require_unrepeated(self.offered)
        renamed = [replace(column, name=name) for column, name in zip(columns, names, strict=True)]
        labels, title = as_labels(self.labels().to_list()), self.sheet.title
        return Table(title=title, labels=labels, names=names, columns=renamed, size=len(self.sheet))


def open_sources(
    paths: Sequence[Path], choosing: Choosing, reading: Reading, may_stream: bool = False
) -> list[Source]:
    opened = []
    by_file = _for_each(reading.sheet, paths, "--sheet"), _for_each(reading.skip, paths, "--skip")
    for path, name, skip in zip(paths, *by_file, strict=True):
        layout = layout_for(reading, name, skip)
        if is_index(path):
            large = open_index(path).large() if may_stream else None
            opened.append((open_index(path).sheet() if large is None else large.head, large))
            continue
        large = open_large(path) if may_stream and layout == Layout() else None
        opened.append((read_table(path, layout) if large is None else large.head, large))
    sheets = [sheet for sheet, _ in opened]
    for note in (note for sheet in sheets for note in sheet.notes):
        say(note)
    spelled = spelling_for(reading, choosing, sheets)
    sources = [Source(sheet, spelled, large) for sheet, large in opened]
    for path, source in zip(paths, sources, strict=True):
        if is_index(path):
            source.index = open_index(path)
            if (removed := source.index.saved.removed) is not None:
                source.keep(~removed)
    offer_columns(sources, choosing)
    apply_conditions(sources, choosing)
    return sources


def offer_columns(sources: list[Source], choosing: Choosing) -> None:
    sheets = [source.sheet for source in sources]
    excluded = column_names(choosing.exclude, sheets, "--exclude")
    nominal = column_names(choosing.nominal, sheets, "--nominal")
    labels = _for_each(choosing.id, sources, "--id")
    lists = _for_each(choosing.columns, sources, "--columns")
    for source, label, listed in zip(sources, labels, lists, strict=True):
        source.nominal = set(source.own(nominal))
        if label is not None:
            require_column(sheets if len(choosing.id or ()) == 1 else [source.sheet], label, "--id")
            source.label = source.sheet.find(label)
        elif source.index is not None:
            source.label = source.index.kept["label"]
        if listed is None and source.index is not None:
            offered = source.index.kept["compared"]
        elif listed is not None:
            source.named = True
            offered = source.own(column_names([listed], [source.sheet], "--columns"))
        else:
            # A query file may be too short to tell an id from a category: the other file decides.
            searched = source is sources[-1]
            ids = [*filter(is_named_like_id, source.sheet.columns), *source.sheet.index]
            never = {*(source.identifiers() if searched else ids), source.label}
            offered = [name for name in source.sheet.columns if name not in never]
        left_out = set(source.own(excluded))
        source.offered = [name for name in dict.fromkeys(offered) if name not in left_out]


def _for_each(
    given: Sequence[str] | None, sources: Sequence[object], option: str
) -> Sequence[str | None]:
    if given and len(given) > len(sources):
        raise HowfarError(
            f"{option} is given {len(given)} times for {counted(len(sources), 'file')}"
        )
    return given if given and len(given) > 1 else [given[0] if given else None] * len(sources)
