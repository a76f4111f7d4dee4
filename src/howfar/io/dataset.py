"""What the reader makes of a file, a folder or a frame."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, ClassVar, Self, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from howfar.core.arrays import Indices, Rows
from howfar.core.cache import Cache
from howfar.core.messages import HowfarError, Notes, Option, counted, listing, suggestion
from howfar.data.base import Items, Labels, LazyLabels, as_labels, positions_of
from howfar.data.columns import Column, Kind, rows_by_value
from howfar.data.records import Records, Table
from howfar.io.infer import roles
from howfar.io.infer.columns import ColumnReader, as_series, is_text
from howfar.io.infer.places import Finder
from howfar.io.names import vectors_among
from howfar.io.options import ColumnFormat, Recipe
from howfar.io.sheet import InBlock, Sheet, end_to_end, require_column
from howfar.text.documents import Documents
from howfar.text.letters import without_accents
from howfar.text.listing import Origin

_ROLE_OF_KIND = {Kind.NUMBER: "number", Kind.DATE: "date"}


class Dataset(Items):
    """A table or a folder that has been read, as `hf.read` gives it. It goes wherever x or y goes.

    Its items are its rows, or with `by=`, its groups of rows. `roles` says what each column is
    taken for, `notes` what was passed over, and `recipe` has all that was decided.

    >>> hf.read("examples/customers.csv", exclude="left").roles["joined"]
    'date'
    """

    is_dataset = True
    origins: tuple[Origin, ...] = ()
    """Of a whole file or folder: how to read it again."""
    noun: ClassVar[str]
    """What messages call one item."""

    def __init__(
        self,
        reader: ColumnReader,
        recipe: Recipe,
        notes: Notes,
        texts: Documents | None,
        file: Sequence[Path] = (),
    ) -> None:
        self.reader, self._recipe, self.log, self.texts = reader, recipe, notes, texts
        self.sheet, self.title, self.cache = reader.sheet, reader.sheet.title, Cache()
        self.options, self.features = recipe.options, recipe.features
        self.label, self.label_is_id = recipe.label, recipe.label_is_id
        self.known_formats = recipe.formats
        """What the columns were known to hold before they were read."""
        self.files = file
        """Those that it was read from."""
        self.measure: Any = None
        """The measure of the index that it comes from."""
        self.learned: dict[str, Any] = {}
        """Weights that have been learned from these very rows, by how they were asked for."""
        self.whole_sheet = self.sheet
        """With the rows that its conditions left out."""
        self.follows: Dataset | None = None
        """The side searched, if it was read by the recipe of that."""

    @property
    def recipe(self) -> Recipe:
        """The options, the label, the columns compared, and what those turned out to hold."""
        formats = self.reader.formats
        settled = {name: formats[name] for name in self.features if name in formats}
        return replace(self._recipe, formats=settled)

    @property
    def notes(self) -> list[str]:
        """What was passed over or decided, in sentences."""
        return list(self.log)

    @property
    def roles(self) -> dict[Hashable, str]:
        """For each column: label, number, date, category, place, vector, text, group, weight, or
        carried for one that is kept but not compared."""
        options, find = self.options, self.sheet.find
        by_column = dict.fromkeys(self.sheet.columns, "carried")
        by_column |= self._roles_of_features()
        by_column |= dict.fromkeys(self.sheet.found(options.text), "text")
        parts = {self.label: "label", find(options.by): "group", find(options.weight): "weight"}
        by_column |= {name: role for name, role in parts.items() if name is not None}
        for stem, names in vectors_among(self.sheet.columns).items():
            role, *_ = map(by_column.pop, names)
            by_column[stem] = "vector" if role in ("number", "category") else role
        return by_column

    def __len__(self) -> int:
        return len(self.sheet)

    def __repr__(self) -> str:
        by_role: dict[str, list[Hashable]] = {}
        for name, role in self.roles.items():
            by_role.setdefault(role, []).append(name)
        columns = "; ".join(f"{role}: {listing(names, 5)}" for role, names in by_role.items())
        size = counted(len(self), self.noun)
        return "\n".join([f"{size} of {self.title} ({columns})", *self.notes])

    def _roles_of_features(self) -> dict[Hashable, str]:
        return {}

    def __reduce__(self) -> Any:
        return restored_dataset, (self.sheet, self.recipe, self.texts)

    def changed(self, reader: ColumnReader | None = None, **in_recipe: Any) -> Self:
        """A copy with other cells, or with other fields in its recipe."""
        recipe = replace(self._recipe, **in_recipe)
        changed = type(self)(reader or self.reader, recipe, self.log, self.texts, self.files)
        changed.measure = self.measure
        changed.learned = self.learned if reader is None else {}
        return changed

    def with_cells(self, sheet: Sheet, texts: Documents | None = None, **in_recipe: Any) -> Any:
        """A dataset of other cells, which have been read by this recipe before."""
        return restored_dataset(sheet, replace(self._recipe, **in_recipe), texts)

    def first_rows(self, items: Indices) -> Indices:
        """The row at which each of these items begins."""
        return items

    def with_rows(self, rows: Indices) -> Self:
        return self.changed(self.reader.take(rows))

    def take(self, rows: Rows) -> Self:
        """The items at the positions `rows`, in that order."""
        return self.with_rows(positions_of(rows, len(self)))

    @cached_property
    def labels(self) -> Labels:  # type: ignore[override]
        """What results call the items. None where they go by their positions."""
        return self._row_labels

    @cached_property
    def _row_labels(self) -> Labels:
        sheet = self.sheet
        if self.label is None and sheet.labels is not None:
            return sheet.labels
        if self.label is None and sheet.positions is None and not self.options.count_from:
            return None
        return cast(Labels, LazyLabels(len(sheet), partial(_labels, self.reader, self.label)))

    def repeated_labels(self) -> list[str]:
        """The labels that several rows have. A table too large to hold is not looked at."""
        if isinstance(cells := self.sheet.columns[self.label], InBlock) and not is_text(cells):
            return []
        labels = self.reader.typed(self.label)
        repeated = labels.filter(labels.is_duplicated() & (labels != ""))
        return repeated.unique(maintain_order=True).to_list()

    def position_of(self, label: Any) -> int:
        """Where the one item is that has this label, as it is or as text."""
        labels = np.arange(len(self)) if self.labels is None else self.labels[:]
        positions = np.flatnonzero([str(candidate) == str(label) for candidate in labels.tolist()])
        if len(positions) > 1:
            raise HowfarError(
                f"{len(positions)} rows of {self.title} are labelled {label!r}; use another "
                f"{Option('id')}"
            )
        if not len(positions):
            raise HowfarError(
                f"nothing in {self.title} is labelled {label!r}; "
                + suggestion(label, labels[:10_000])
            )
        return int(positions[0])

    def named_column(self, name: Hashable, option: str) -> Hashable:
        """The column that an option names, in the source's spelling. Raises if there is none."""
        require_column([self.sheet], name, option)
        return self.sheet.find(name)

    def typed(self, name: Hashable, items: Indices) -> pl.Series:
        """These items' cells, as they were typed."""
        return self.reader.typed(name, self.first_rows(items))

    def shown(self, items: Indices) -> dict[Hashable, NDArray[Any]]:
        """The cells of the columns that go beside each label in a result."""
        names = self.sheet.found(self.options.show)
        return {name: self.typed(name, items).to_numpy() for name in names}

    def comparing(self, names: Sequence[Hashable], others: Sequence[Hashable] = ()) -> Self:
        """The same items, of which just these columns are compared.

        Failing an id, a column that is left over may then give the labels, unless it is in
        `others`.
        """
        names, others = tuple(names), tuple(others)

        def narrowed() -> Any:
            label, is_id = self.label, self.label_is_id
            if label in names and self.options.id is None:
                label = None
            if label is None and self.sheet.labels is None and self.measure is None:
                taken = {*names, *others, *roles.reserved_columns(self.reader)}
                spare = [name for name in self.sheet.columns if name not in taken]
                label, is_id = roles.telling_text(self.reader, spare), False
            if (names, label) == (self.features, self.label):
                return None
            return self.changed(features=names, label=label, label_is_id=is_id or label is None)

        changed: Self | None = self.cache.once(("comparing", names, others), narrowed)
        return self if changed is None else changed


class TableDataset(Dataset):
    """A table, whose items are its rows."""

    noun = "row"

    def _roles_of_features(self) -> dict[Hashable, str]:
        self.reader.read_ahead(self.features)
        place = self.place(expected=False) or ()
        kinds = {name: self.reader.format(name).kind for name in self.features if name not in place}
        by_kind = {name: _ROLE_OF_KIND.get(kind, "category") for name, kind in kinds.items()}
        return by_kind | dict.fromkeys(place, "place")

    def table_of(self, columns: Sequence[Column], names: Sequence[Hashable]) -> Table:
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
            size=len(self.sheet),
        )

    def stored_numbers(
        self, stored: Sequence[Hashable], names: Sequence[Hashable]
    ) -> Records | None:
        """These columns as one array, under those names, if they are stored as one."""
        if not stored or not all(map(self.reader.is_stored_number, stored)):
            return None
        if (grid := self.sheet.grid(stored)) is None:
            return None
        labels = self._row_labels
        return replace(
            grid, title=self.title, labels=labels, names=list(names), origins=None, from_table=True
        )

    def all_features(self, needed: Sequence[Hashable] = ()) -> Records:
        """The features as they were read, and any `needed` columns that are not among them."""
        wanted = {*self.features, *self.sheet.found(needed)}
        names = [name for name in self.sheet.columns if name in wanted]
        if (stored := self.stored_numbers(names, names)) is not None:
            return stored
        self.reader.read_ahead(names)
        return self.table_of(list(map(self.reader.column, names)), names)

    def whole_table(self, wanted: Sequence[Hashable] | None) -> Records:
        """All the columns. Only the features are read, or else those `wanted`, as numbers."""
        sheet, reader, names = self.sheet, self.reader, list(self.sheet.columns)
        if (stored := self.stored_numbers(names, names)) is not None:
            return stored
        read = self.features if wanted is None else sheet.found(wanted)
        if wanted is not None:
            formats = dict.fromkeys(read, ColumnFormat(Kind.NUMBER))
            reader = ColumnReader(sheet, self.options, formats)
        reader.read_ahead(read)
        columns = dict.fromkeys(names, Column.from_codes("", np.broadcast_to(-1, len(sheet)), ()))
        columns |= {name: reader.column(name) for name in read}
        return self.table_of(list(columns.values()), names)

    def as_typed(self) -> pl.DataFrame:
        """All the cells as they were typed, with null for an empty one."""
        columns = {str(name): as_series(self.sheet.cells(name)) for name in self.sheet.columns}
        if names := [name for name, column in columns.items() if is_text(column)]:
            texts, size = end_to_end([columns[name] for name in names]), len(self.sheet)
            texts = texts.replace("", None)
            columns |= {name: texts.slice(at * size, size) for at, name in enumerate(names)}
        return pl.DataFrame([column.alias(name) for name, column in columns.items()])

    @cached_property
    def _finder(self) -> Finder:
        """The finder of a place among the columns that are compared."""
        reader, names = self.reader, self.features

        def texts(position: int) -> list[str | None] | None:
            name = names[position]
            if reader.is_stored_number(name):
                return None
            typed, kind = reader.typed(name), reader.kind(name)
            if kind is Kind.NUMBER:
                return None
            if kind is not Kind.TEXT and not typed.str.contains("[°NSEW]").any():
                return None
            is_missing = typed.str.to_lowercase().is_in(list(reader.marks))
            return typed.scatter(is_missing.arg_true(), None).to_list()

        def cell(row: int, position: int) -> str:
            return reader.sheet.place(row, names[position])

        return Finder(self.title, names, cache(texts), cell, self.options.point_order)

    def place(self, expected: bool) -> tuple[Hashable, ...] | None:
        """The columns of latitude and longitude, or the one with both."""
        positions = self.cache.once(("place", expected), lambda: self._finder.positions(expected))
        return positions and tuple(self.features[at] for at in positions)

    def degrees(self, place: Sequence[Hashable]) -> list[Column]:
        """Latitude and longitude, as numbers."""
        parsed = self._finder.degrees(tuple(map(self.features.index, place)))
        return [
            self.reader.column(place[axis]) if degrees is None else Column.from_array(axis, degrees)
            for axis, degrees in enumerate(parsed)
        ]


class GroupedDataset(TableDataset):
    """A table whose items are point sets: the rows that have one value in the column `by`."""

    noun = "group"

    @cached_property
    def groups(self) -> dict[Hashable, Indices]:
        """The rows of each group."""
        return rows_by_value(self.reader.categories(self.sheet.find(self.options.by)))

    @cached_property
    def labels(self) -> Labels:  # type: ignore[override]
        return as_labels(self.groups)

    @cached_property
    def _beginnings(self) -> Indices:
        return np.array([rows[0] for rows in self.groups.values()], np.int64)

    def __len__(self) -> int:
        return len(self.groups)

    def first_rows(self, items: Indices) -> Indices:
        return self._beginnings[items]

    def take(self, rows: Rows) -> Self:
        items, members = positions_of(rows, len(self)), list(self.groups.values())
        return self.with_rows(np.concatenate([items[:0], *(members[at] for at in items)]))


class TextDataset(Dataset):
    """Documents, each with a row of cells: its file's name, or the rest of its table."""

    noun = "text"

    texts: Documents

    @property
    def recipe(self) -> Recipe:
        revision = self.texts.embeddings.revisions.get(str(self.texts.model))
        return replace(super().recipe, revision=revision)

    def with_rows(self, rows: Indices) -> Self:
        chosen = super().with_rows(rows)
        chosen.texts = self.texts.take(rows)
        return chosen

    def documents(self, folds_accents: bool = False, **defaults: Any) -> Documents:
        """The texts, with these options where the recipe has none."""
        options = defaults | self.options.given("ngram", "token", "stem", "weighting")

        def make() -> Documents:
            documents = self.texts.relabelled(self.title, self.labels, **options)
            if folds_accents:
                texts = pl.Series(documents.texts, dtype=pl.String)
                documents.texts = without_accents(texts).to_list()
            return documents

        return self.cache.once(("documents", folds_accents, *sorted(options.items())), make)


def dataset_of(reader: ColumnReader, recipe: Recipe, log: Notes, texts: Documents | None) -> Any:
    """The kind of dataset that the recipe and the texts call for."""
    if texts is not None:
        return TextDataset(reader, recipe, log, texts)
    is_grouped = reader.sheet.find(recipe.options.by) is not None
    return (GroupedDataset if is_grouped else TableDataset)(reader, recipe, log, None)


def restored_dataset(sheet: Sheet, recipe: Recipe, texts: Documents | None = None) -> Any:
    """The dataset of cells that have been read by this recipe before."""
    return dataset_of(ColumnReader(sheet, recipe.options, recipe.formats), recipe, Notes(), texts)


def _labels(reader: ColumnReader, label: Hashable | None, rows: Indices) -> NDArray[Any]:
    """The rows' labels, which keep their type. A file's row numbers are text, as its ids are."""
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
