"""What the reader makes of a file, a folder or a frame."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from howfar.errors import HowfarError, Option, counted, listing, suggestion
from howfar.files.sheet import InBlock, Sheet, end_to_end
from howfar.items.base import Items, Labels, LazyLabels, Rows, as_labels, positions_of
from howfar.items.columns import Column, Kind, rows_by_value
from howfar.items.records import Records
from howfar.items.table import Table
from howfar.reader import roles
from howfar.reader.columns import ColumnReader, as_series, is_text
from howfar.reader.names import vectors_among
from howfar.reader.options import ReadOptions
from howfar.reader.places import Finder
from howfar.reader.recipe import ColumnFormat, Recipe
from howfar.runtime.arrays import Indices
from howfar.runtime.cache import Cache
from howfar.runtime.notes import Notes
from howfar.text.accents import without_accents
from howfar.text.documents import Documents

_ROLE_OF_KIND = {Kind.NUMBER: "number", Kind.DATE: "date"}


class Dataset(Items):
    """A table or a folder that has been read, as `hf.read` gives it. It goes wherever x or y goes.

    Its items are its rows, or with `by=`, its groups of rows. `roles` says what each column is
    taken for, `notes` what was passed over, and `recipe` has all that was decided.

    >>> hf.read("examples/customers.csv", exclude="left").roles["joined"]
    'date'
    """

    def __init__(  # only the reader makes one
        self,
        reader: ColumnReader,
        recipe: Recipe,
        notes: Notes,
        texts: Documents | None = None,
        file: Path | None = None,
    ) -> None:
        self._reader, self._recipe, self._notes, self._texts = reader, recipe, notes, texts
        self.title, self._file, self._cache = reader.sheet.title, file, Cache()
        self._measure: Any = None
        """What the index that it comes from is searched by."""
        self._learned: dict[str, Any] = {}
        """Weights that have been learned from these very rows, by how they were asked for."""
        self._follows: Dataset | None = None
        """The side searched, if it was read by the recipe of that."""

    @property
    def recipe(self) -> Recipe:
        """The options, the label, the columns compared, and what those turned out to hold."""
        formats = self._reader.formats
        settled = {name: formats[name] for name in self._features if name in formats}
        texts = self._texts
        revision = None if texts is None else texts._revisions.get(str(texts.model))
        return replace(self._recipe, formats=settled, revision=revision)

    @property
    def notes(self) -> list[str]:
        """What was passed over or decided, in sentences."""
        return list(self._notes)

    @property
    def roles(self) -> dict[Hashable, str]:
        """For each column: label, number, date, category, place, vector, text, group, weight, or
        carried for one that is kept but not compared."""
        options, find = self._options, self._sheet.find
        self._reader.read_ahead(self._features)
        place = self._place(expected=False) or ()
        found = dict.fromkeys(self._sheet.columns, "carried")
        for name in self._features:
            found[name] = (
                "place"
                if name in place
                else _ROLE_OF_KIND.get(self._reader.format(name).kind, "category")
            )
        found |= dict.fromkeys(self._sheet.found(options.text), "text")
        parts = {self._label: "label", find(options.by): "group", find(options.weight): "weight"}
        found |= {name: role for name, role in parts.items() if name is not None}
        for stem, names in vectors_among(self._sheet.columns).items():
            role, *_ = map(found.pop, names)
            found[stem] = "vector" if role in ("number", "category") else role
        return found

    def __len__(self) -> int:
        return len(self._sheet) if self._groups is None else len(self._groups)

    def __repr__(self) -> str:
        by_role: dict[str, list[Hashable]] = {}
        for name, role in self.roles.items():
            by_role.setdefault(role, []).append(name)
        noun = "group" if self._groups else "row" if self._texts is None else "text"
        columns = "; ".join(f"{role}: {listing(names, 5)}" for role, names in by_role.items())
        return "\n".join([f"{counted(len(self), noun)} of {self.title} ({columns})", *self.notes])

    def __reduce__(self) -> Any:
        return self._restored, (self._sheet, self.recipe, self._texts)

    @classmethod
    def _restored(cls, sheet: Sheet, recipe: Recipe, texts: Documents | None = None) -> Self:
        """The dataset of cells that have been read by this recipe before."""
        return cls(ColumnReader(sheet, recipe.options, recipe.formats), recipe, Notes(), texts)

    @property
    def _sheet(self) -> Sheet:
        return self._reader.sheet

    @property
    def _options(self) -> ReadOptions:
        return self._recipe.options

    @property
    def _features(self) -> tuple[Hashable, ...]:
        return self._recipe.features

    @property
    def _label(self) -> Hashable | None:
        return self._recipe.label

    def _changed(self, reader: ColumnReader | None = None, **in_recipe: Any) -> Self:
        recipe = replace(self._recipe, **in_recipe)
        changed = type(self)(reader or self._reader, recipe, self._notes, self._texts, self._file)
        changed._measure = self._measure
        changed._learned = self._learned if reader is None else {}
        return changed

    # Rows, groups and labels.

    @cached_property
    def _groups(self) -> dict[Hashable, Indices] | None:
        """The rows of each group, if the items are groups."""
        if (by := self._sheet.find(self._options.by)) is None or self._texts is not None:
            return None
        return rows_by_value(self._reader.categories(by))

    def _first_rows(self, items: Indices) -> Indices:
        if self._groups is None:
            return items
        return self._cache.once("first rows", self._rows_that_begin_groups)[items]

    def _rows_that_begin_groups(self) -> Indices:
        return np.array([rows[0] for rows in (self._groups or {}).values()], np.int64)

    def _with_rows(self, rows: Indices) -> Self:
        chosen = self._changed(self._reader.take(rows))
        chosen._texts = None if self._texts is None else self._texts.take(rows)
        return chosen

    def take(self, rows: Rows) -> Self:
        """The items at the positions `rows`, in that order."""
        items = positions_of(rows, len(self))
        if self._groups is None:
            return self._with_rows(items)
        members = list(self._groups.values())
        return self._with_rows(np.concatenate([items[:0], *(members[at] for at in items)]))

    @cached_property
    def labels(self) -> Labels:  # type: ignore[override]
        """What results call the items. None where they go by their positions."""
        return self._row_labels if self._groups is None else as_labels(self._groups)

    @cached_property
    def _row_labels(self) -> Labels:
        sheet = self._sheet
        if self._label is None and sheet.labels is not None:
            return sheet.labels
        if self._label is None and sheet.positions is None and not self._options.count_from:
            return None
        labels_of = partial(_labels, self._reader, self._label)
        return cast(Labels, LazyLabels(len(sheet), labels_of))

    def _repeated_labels(self) -> list[str]:
        """Those of a table that is too large to hold are not looked at."""
        if isinstance(cells := self._sheet.columns[self._label], InBlock) and not is_text(cells):
            return []
        labels = self._reader.typed(self._label)
        repeated = labels.filter(labels.is_duplicated() & (labels != ""))
        return repeated.unique(maintain_order=True).to_list()

    def _position(self, label: Any) -> int:
        """Where the one item is that has this label, as it is or as text."""
        labels = np.arange(len(self)) if self.labels is None else self.labels[:]
        found = np.flatnonzero([str(one) == str(label) for one in labels.tolist()])
        if len(found) > 1:
            raise HowfarError(
                f"{len(found)} rows of {self.title} are labelled {label!r}; use another ",
                Option("id"),
            )
        if not len(found):
            raise HowfarError(
                f"nothing in {self.title} is labelled {label!r}; "
                + suggestion(label, labels[:10_000])
            )
        return int(found[0])

    def _typed(self, name: Hashable, items: Indices) -> pl.Series:
        """These items' cells, as they were typed."""
        return self._reader.typed(name, self._first_rows(items))

    def _shown(self, items: Indices) -> dict[Hashable, NDArray[Any]]:
        """The cells of the columns that go beside each label in a result."""
        names = self._sheet.found(self._options.show)
        return {name: self._typed(name, items).to_numpy() for name in names}

    # Columns.

    def _comparing(self, names: Sequence[Hashable], others: Sequence[Hashable] = ()) -> Self:
        """The same items, of which just these columns are compared.

        Failing an id, a column that is left over may then give the labels, unless it is in
        `others`.
        """
        names, others = tuple(names), tuple(others)

        def narrowed() -> Any:
            label, is_id = self._label, self._recipe.label_is_id
            if label in names and self._options.id is None:
                label = None
            if label is None and self._sheet.labels is None and self._measure is None:
                taken = {*names, *others, *roles.with_a_part(self._reader)}
                spare = [name for name in self._sheet.columns if name not in taken]
                label, is_id = roles.telling_text(self._reader, spare), False
            if (names, label) == (self._features, self._label):
                return None
            return self._changed(features=names, label=label, label_is_id=is_id or label is None)

        changed: Self | None = self._cache.once(("comparing", names, others), narrowed)
        return self if changed is None else changed

    def _rows(self, columns: Sequence[Column], names: Sequence[Hashable]) -> Table:
        """A table of these rows, with the columns under these names."""
        renamed = [
            column if column.name == name else replace(column, name=name)
            for column, name in zip(columns, names, strict=True)
        ]
        return Table(
            title=self.title,
            labels=self._row_labels,
            names=list(names),
            columns=renamed,
            size=len(self._sheet),
        )

    def _numbers(self, stored: Sequence[Hashable], names: Sequence[Hashable]) -> Records | None:
        """These columns as one array, under those names, if they are stored as one."""
        if not stored or not all(map(self._reader.is_stored_number, stored)):
            return None
        if (grid := self._sheet.grid(stored)) is None:
            return None
        labels = self._row_labels
        return replace(
            grid, title=self.title, labels=labels, names=list(names), origins=None, from_table=True
        )

    def _all_features(self, needed: Sequence[Hashable] = ()) -> Records:
        """The features as they were read, and any `needed` columns that are not among them."""
        wanted = {*self._features, *self._sheet.found(needed)}
        names = [name for name in self._sheet.columns if name in wanted]
        if (stored := self._numbers(names, names)) is not None:
            return stored
        self._reader.read_ahead(names)
        return self._rows(list(map(self._reader.column, names)), names)

    def _whole_table(self, wanted: Sequence[Hashable] | None) -> Records:
        """All the columns. Only the features are read, or else those `wanted`, as numbers."""
        sheet, reader, names = self._sheet, self._reader, list(self._sheet.columns)
        if (stored := self._numbers(names, names)) is not None:
            return stored
        read = self._features if wanted is None else sheet.found(wanted)
        if wanted is not None:
            reader = ColumnReader(
                sheet, self._options, dict.fromkeys(read, ColumnFormat(Kind.NUMBER))
            )
        reader.read_ahead(read)
        columns = dict.fromkeys(names, Column.from_codes("", np.broadcast_to(-1, len(sheet)), ()))
        columns |= {name: reader.column(name) for name in read}
        return self._rows(list(columns.values()), names)

    def _as_typed(self) -> pl.DataFrame:
        """All the cells as they were typed, with null for an empty one."""
        cells = {str(name): self._sheet.cells(name) for name in self._sheet.columns}
        columns = {
            n: as_series(one) if isinstance(one, Column) else one for n, one in cells.items()
        }
        if names := [name for name, one in columns.items() if is_text(one)]:
            texts, size = end_to_end([columns[name] for name in names]), len(self._sheet)
            texts = texts.replace("", None)
            columns |= {name: texts.slice(at * size, size) for at, name in enumerate(names)}
        return pl.DataFrame([one.alias(name) for name, one in columns.items()])

    def _finder(self) -> Finder:
        """It looks for a place among the columns that are compared."""
        reader, names = self._reader, self._features

        def texts(position: int) -> list[str | None] | None:
            name = names[position]
            if reader.is_stored_number(name):
                return None
            typed, kind = reader.typed(name), reader.kind(name)
            if kind is Kind.NUMBER or not (
                kind is Kind.TEXT or typed.str.contains("[°NSEW]").any()
            ):
                return None
            is_missing = typed.str.to_lowercase().is_in(list(reader.marks))
            return typed.scatter(is_missing.arg_true(), None).to_list()

        def cell(row: int, position: int) -> str:
            return self._sheet.place(row, names[position])

        def cached_texts(position: int) -> list[str | None] | None:
            return self._cache.once(("texts", position), partial(texts, position))

        return Finder(self.title, names, cached_texts, cell, self._options.point_order)

    def _place(self, expected: bool) -> tuple[Hashable, ...] | None:
        """The columns of latitude and longitude, or the one with both."""
        found = self._cache.once(("place", expected), lambda: self._finder().positions(expected))
        return found and tuple(self._features[at] for at in found)

    def _degrees(self, place: Sequence[Hashable]) -> list[Column]:
        """Latitude and longitude, as numbers."""
        parsed = self._finder().degrees(tuple(map(self._features.index, place)))
        return [
            self._reader.column(place[axis])
            if degrees is None
            else Column.from_array(axis, degrees)
            for axis, degrees in enumerate(parsed)
        ]

    def _documents(self, folds_accents: bool = False, **defaults: Any) -> Documents:
        """The texts, with these options where the recipe has none."""
        options = defaults | self._options.given("ngram", "token", "stem", "weighting")

        def make() -> Documents:
            assert self._texts is not None
            documents = self._texts._relabelled(self.title, self.labels, **options)
            if folds_accents:
                documents.texts = without_accents(
                    pl.Series(documents.texts, dtype=pl.String)
                ).to_list()
            return documents

        return self._cache.once(("documents", folds_accents, *sorted(options.items())), make)


def _labels(reader: ColumnReader, label: Hashable | None, rows: Indices) -> NDArray[Any]:
    """Labels keep their type. The numbers of a file's rows are text, as its ids are."""
    sheet = reader.sheet
    numbers = sheet.positions_of(rows) + (reader.options.count_from or 0)
    if label is None:
        return pl.Series(numbers).cast(pl.String).to_numpy() if sheet.is_file else numbers
    cells = sheet.cells(label, rows)
    if not is_text(cells):
        values = map(cells.cell, range(len(rows))) if isinstance(cells, Column) else cells
        return as_labels(values)
    typed = reader.typed(label, rows)
    return typed.zip_with(typed != "", "row " + pl.Series(numbers).cast(pl.String)).to_numpy()
