"""A dataset as an index holds it: in memory of its own, and ready to be added to."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import polars as pl

from howfar.errors import HowfarError, Option, listing
from howfar.files.sheet import Cells, GridBlock, InBlock, Sheet
from howfar.items.base import Labels, joined_labels
from howfar.items.columns import Column, Kind, join_columns
from howfar.items.grid import Grid
from howfar.items.table import require_same_kind
from howfar.reader.arrays import has_named_columns
from howfar.reader.columns import as_text, is_text
from howfar.reader.dataset import Dataset
from howfar.reader.opening import read_one, read_query
from howfar.reader.options import ReadOptions
from howfar.reader.roles import with_a_part
from howfar.reader.texts import as_dataset
from howfar.runtime.arrays import Flags, Indices
from howfar.text.documents import Documents

# These have done their work once the cells are there, and the texts have their templates.
_SPENT_OPTIONS = ("header", "encoding", "sheet", "skip", "all_lines", "separator", "ignore")
_KIND_OPTIONS = ("by", "weight", "nominal", "numeric", "cased", "ordinal")
_SHEET_FIELDS = ("size", "positions", "labels", "labels_are_counts", "is_file", "has_header")


class StoredDataset(Dataset):
    """Numbers and dates that are compared are kept as they were read, and all else as typed."""

    stored_as = "dataset"

    @classmethod
    def of(cls, dataset: Dataset, with_carried: bool, needed: Sequence[Hashable] = ()) -> Self:
        """A copy. Without `with_carried`, it has only what it needs and what is `needed`."""
        sheet, features = dataset._sheet, dataset._features
        used = {dataset._label, *features, *with_a_part(dataset._reader), *needed}
        floats = _floats(dataset)
        in_block = {} if floats is None else _in_block(floats, features)
        columns = {
            name: in_block.get(name) or _copied_cells(dataset, name)
            for name in sheet.columns
            if with_carried or name in used
        }
        labels = None if sheet.labels is None else np.array(sheet.labels[:])
        kept = replace(sheet, columns=columns, labels=labels, lines=None, notes=[], repeated={})
        spent: dict[str, Any] = dict.fromkeys(_SPENT_OPTIONS)
        options = replace(
            dataset._options,
            **spent,
            columns=features if dataset._options.columns else (),
        )
        stored = cls._restored(kept, replace(dataset.recipe, options=options), dataset._texts)
        stored._learned = dict(dataset._learned)
        return stored

    def conformed(self, added: Any) -> Self:
        """New rows, read by this recipe. Only those from `hf.read` bring columns of their own."""
        incoming = self._read_addition(added)
        source = incoming._sheet
        names = {name: source.find(name) for name in self._sheet.columns}
        if not (source.has_header and self._sheet.has_header):
            names |= zip(self._features, incoming._features, strict=False)
        if self._label is not None:
            names[self._label] = incoming._label
        if lacking := [name for name in self._features if names[name] is None]:
            raise HowfarError(
                f"{source.title} lacks columns that the index has: {listing(lacking)}"
            )
        columns: dict[Hashable, Cells] = {
            name: self._cells_like(name, incoming, theirs)
            for name, theirs in names.items()
            if theirs is not None
        }
        if isinstance(added, Dataset):
            others = [name for name in source.columns if name not in names.values()]
            columns |= {name: incoming._reader.typed(name) for name in others}
        labels = source.labels
        if self._label is not None and incoming._label is None and labels is not None:
            columns[self._label] = Column.from_array(self._label, labels[:])
        if self._label is not None or (self._sheet.labels is None and source.labels_are_counts):
            labels = None
        sheet = replace(
            self._sheet,
            columns=columns,
            size=len(source),
            positions=source.positions,
            labels=labels,
        )
        marks: dict[str, Any] = {
            name: tuple(
                dict.fromkeys(getattr(self._options, name) + getattr(incoming._options, name))
            )
            for name in ("na", "not_na")
        }
        recipe = replace(self._recipe, options=replace(self._options, **marks))
        return self._restored(sheet, recipe, incoming._texts)

    def _read_addition(self, added: Any) -> Dataset:
        if self._texts is not None and not has_named_columns(added):
            texts = added if isinstance(added, Documents) else self._texts.conformed(added)
            column = self._options.text[0] if len(self._options.text) == 1 else None
            return as_dataset(texts, "the new items", {}, column)
        incoming = read_query(added, "the new items", self)
        for option, value in incoming._options.given(*_KIND_OPTIONS).items():
            if value != getattr(self._options, option):
                raise HowfarError(
                    "the index keeps how its columns are read; leave out ",
                    Option(option),
                    ", or make it anew",
                )
        is_folder = incoming._texts is not None and not incoming._options.text
        if self._options.where and not incoming._options.where and not is_folder:
            incoming._notes.add(
                f"the index takes only rows where {' and '.join(self._options.where)}; ",
                Option("where"),
                " gives another condition",
            )
            return read_one(incoming, incoming.title, ReadOptions(where=self._options.where))
        return incoming

    def _cells_like(self, name: Hashable, incoming: Dataset, theirs: Hashable) -> Cells:
        cells, is_kept_as_text = incoming._sheet.cells(theirs), is_text(self._sheet.columns[name])
        if name not in self._features or self._reader.kind(name) is None:
            return as_text(cells) if is_kept_as_text else _copied_cells(incoming, theirs)
        is_number = self._reader.is_stored_number(name)
        model = Column.from_array(name, np.zeros(1)) if is_number else self._reader.column(name)
        column = incoming._reader.like(theirs, self._reader, model)
        require_same_kind(model, column)
        if is_kept_as_text:
            return cells if is_text(cells) else as_text(column)
        return column.take(np.arange(len(column)))

    def numbered_from(self, start: int, earlier: Any) -> Self:
        """The rows go on from the last number of the earlier ones, which may have gaps."""
        last = earlier._sheet.positions_of(np.arange(len(earlier._sheet))[-1:])
        positions = max([start, *(last + 1)]) + self._sheet.positions_of()
        sheet = replace(self._sheet, positions=positions)
        return self._restored(sheet, self._recipe, self._texts)

    def join(self, others: Sequence[Any]) -> Self:
        parts = [self, *others]
        sheets, in_block = [part._sheet for part in parts], _joined_floats(parts)
        names = dict.fromkeys(name for sheet in sheets for name in sheet.columns)
        positions = np.concatenate([sheet.positions_of() for sheet in sheets])
        has_labels = any(sheet.labels is not None for sheet in sheets)
        sheet = replace(
            self._sheet,
            columns={name: in_block.get(name) or _joined_cells(sheets, name) for name in names},
            size=len(positions),
            positions=None if np.array_equal(positions, np.arange(len(positions))) else positions,
            labels=joined_labels(parts) if has_labels else None,
        )
        texts = None if self._texts is None else self._texts.join([one._texts for one in others])
        return self._restored(sheet, replace(self._recipe, options=parts[-1]._options), texts)

    def without_the_rest(self, rows: Indices) -> Self:
        kept = self.take(rows)
        columns = {
            name: cells.without_unused() if isinstance(cells, Column) else cells
            for name, cells in kept._sheet.columns.items()
        }
        return self._restored(replace(kept._sheet, columns=columns), self._recipe, kept._texts)

    def labelled(self, labels: Labels) -> Self:
        """A dataset's rows keep their numbers through every change, and need no labels for it."""
        return self

    def equals(self, others: Any) -> Flags:
        if self._groups is None:
            return super().equals(others)
        both, offset = self.join([others]), len(self._sheet)
        pairs = zip(self._groups.values(), others._groups.values(), strict=True)
        return np.array(
            [len(a) == len(b) and both.are_equal(a, b + offset).all() for a, b in pairs], bool
        )

    def are_equal(self, first: Indices, second: Indices) -> Flags:
        equal = (
            np.ones(len(first), bool)
            if self._texts is None
            else self._texts.are_equal(first, second)
        )
        for name in self._sheet.columns:
            equal &= (
                self._reader.typed(name, first) == self._reader.typed(name, second)
            ).to_numpy()
        return equal

    def to_arrays(self) -> dict[str, Any]:
        floats = self._numbers(self._features, self._features)
        held_elsewhere = set(() if floats is None else self._features)
        if len(self._options.text) == 1:
            held_elsewhere |= set(self._options.text)
        columns: dict[Hashable, Any] = {}
        for name in self._sheet.columns:
            cells = None if name in held_elsewhere else self._sheet.cells(name)
            columns[name] = cells.to_list() if isinstance(cells, pl.Series) else cells
        return {
            "recipe": self.recipe,
            "columns": columns,
            "floats": None if floats is None else replace(floats, labels=None),
            "texts": self._texts,
            "learned": self._learned,
            **{name: getattr(self._sheet, name) for name in _SHEET_FIELDS},
        }

    @classmethod
    def from_arrays(cls, **fields: Any) -> Self:
        recipe, floats, texts = fields["recipe"], fields["floats"], fields["texts"]
        in_block = {} if floats is None else _in_block(floats, recipe.features)
        columns = {}
        for name, stored in fields["columns"].items():
            if name in in_block:
                columns[name], stored = in_block[name], floats
            elif isinstance(stored, Column):
                columns[name] = stored
            else:
                stored = texts.texts if stored is None else stored
                columns[name] = pl.Series(stored, dtype=pl.String)
            if len(stored) != fields["size"]:
                raise ValueError(f"column {name!r} does not fit the others")
        sheet = Sheet(fields["title"], columns, **{name: fields[name] for name in _SHEET_FIELDS})
        stored = cls._restored(sheet, recipe, texts)
        stored._learned = fields["learned"]
        return stored


def _in_block(grid: Grid, names: Sequence[Hashable]) -> dict[Hashable, Any]:
    block = GridBlock(replace(grid, labels=None, names=None))
    return {name: InBlock(block, at) for at, name in enumerate(names)}


def _floats(dataset: Dataset) -> Grid | None:
    """A copy of the compared columns as one array, which is faster to search and can be mapped."""
    names, reader = dataset._features, dataset._reader
    if isinstance(grid := dataset._numbers(names, names), Grid):
        return grid.own_copy()
    if not names or any(reader.kind(name) is not Kind.NUMBER for name in names):
        return None
    table = dataset._rows(list(map(reader.column, names)), names)
    if table.dtypes not in ({np.dtype(np.float32)}, {np.dtype(np.float64)}):
        return None
    return Grid(title=dataset.title, array=table.numbers(slice(None), *table.dtypes))


def _copied_cells(dataset: Dataset, name: Hashable) -> Cells:
    reader, cells = dataset._reader, dataset._sheet.cells(name)
    is_typed = name in dataset._features or not is_text(cells)
    kind = reader.kind(name) if is_typed else None
    if kind is None or (is_text(cells) and kind in (Kind.TEXT, Kind.ORDERED)):
        return as_text(cells)
    return reader.column(name).take(np.arange(len(cells)))


def _joined_floats(parts: Sequence[Dataset]) -> dict[Hashable, Any]:
    names = parts[0]._features
    if not isinstance(grid := parts[0]._numbers(names, names), Grid):
        return {}
    grid = replace(grid, labels=None)
    tables = [part._rows(list(map(part._reader.column, names)), names) for part in parts[1:]]
    whole = grid.join([grid.conformed(replace(table, labels=None)) for table in tables])
    return _in_block(whole, names) if isinstance(whole, Grid) else {}


def _joined_cells(sheets: Sequence[Sheet], name: Hashable) -> Cells:
    """A column that only some of the sheets have is empty in the others."""
    parts = [sheet.cells(name) if name in sheet.columns else None for sheet in sheets]
    columns = [cells for cells in parts if isinstance(cells, Column)]
    if len(columns) == len(parts):
        return join_columns(columns)
    return pl.concat(
        pl.repeat("", len(sheet), eager=True) if cells is None else as_text(cells)
        for sheet, cells in zip(sheets, parts, strict=True)
    )
