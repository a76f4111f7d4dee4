"""A dataset as an index holds it: in memory of its own, and ready to be added to."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import polars as pl

from howfar.core.arrays import Flags, Indices, Rows, sorted_unique
from howfar.core.messages import HowfarError, Option, listing, warn
from howfar.data.base import Items, Labels, joined_labels
from howfar.data.collecting import has_named_columns
from howfar.data.columns import Column, Kind, join_columns
from howfar.data.grid import Grid
from howfar.data.records import Records, require_same_kind
from howfar.io.conditions import meeting, parse
from howfar.io.dataset import Dataset, GroupedDataset, TableDataset, restored_dataset
from howfar.io.infer.columns import ColumnReader, as_series, as_text, is_text
from howfar.io.infer.kinds import masked
from howfar.io.infer.roles import reserved_columns
from howfar.io.infer.spellings import has_leading_zero
from howfar.io.opening import read_query
from howfar.io.options import OUTLINES
from howfar.io.sheet import Cells, Sheet, block_columns
from howfar.io.texts import as_dataset
from howfar.text.documents import Documents

# These have done their work once the cells are there, and the texts have their templates.
_SPENT_OPTIONS = ("header", "encoding", "sheet", "skip", "all_lines", "separator", "ignore")
_KIND_OPTIONS = ("by", "weight", "nominal", "numeric", "cased", "ordinal")
_SHEET_FIELDS = ("size", "positions", "labels", "labels_are_counts", "is_file", "has_header")


class StoredDataset(Items):
    """A dataset as the items of an index.

    Numbers and dates that are compared are kept as they were read, and all else as typed.
    """

    stored_as = "dataset"

    def __init__(self, dataset: Dataset) -> None:
        self.dataset, self.texts = dataset, dataset.texts
        self.title, self.labels = dataset.title, dataset.labels

    def __reduce__(self) -> Any:
        return StoredDataset, (self.dataset,)

    def __len__(self) -> int:
        return len(self.dataset)

    def as_source(self) -> Dataset:
        return self.dataset

    def take(self, rows: Rows) -> Self:
        return type(self)(self.dataset.take(rows))

    @classmethod
    def of(cls, dataset: Dataset, with_carried: bool, needed: Sequence[Hashable] = ()) -> Self:
        """A copy of a dataset. Without `with_carried`, only the columns in use or in `needed`."""
        sheet, features = dataset.sheet, dataset.features
        used = {dataset.label, *features, *reserved_columns(dataset.reader), *needed}
        floats = _floats(dataset)
        in_block = {} if floats is None else block_columns(floats, features)
        columns = {
            name: in_block.get(name) or _copied_cells(dataset, name)
            for name in sheet.columns
            if with_carried or name in used
        }
        labels = None if sheet.labels is None else np.array(sheet.labels[:])
        kept = replace(sheet, columns=columns, labels=labels, lines=None, notes=[], repeated={})
        spent: dict[str, Any] = dict.fromkeys(_SPENT_OPTIONS)
        options = replace(
            dataset.options, **spent, columns=features if dataset.options.columns else ()
        )
        stored = restored_dataset(kept, replace(dataset.recipe, options=options), dataset.texts)
        stored.learned = dict(dataset.learned)
        return cls(stored)

    def conformed(self, added: Any) -> Self:
        """New rows, read by this recipe. Only those from `hf.read` bring columns of their own."""
        stored = self.dataset
        incoming = self._read_addition(added)
        source = incoming.sheet
        names = {name: source.find(name) for name in stored.sheet.columns}
        if not (source.has_header and stored.sheet.has_header):
            names |= zip(stored.features, incoming.features, strict=False)
        if stored.label is not None:
            names[stored.label] = incoming.label
        if lacking := [name for name in stored.features if names[name] is None]:
            raise HowfarError(
                f"{source.title} lacks columns that the index has: {listing(lacking)}"
            )
        overturned = [
            name for name in stored.features if self._overturns(name, incoming, names[name])
        ]
        columns: dict[Hashable, Cells] = {
            name: incoming.reader.typed(incoming_name)
            if name in overturned
            else self._cells_like(name, incoming, incoming_name)
            for name, incoming_name in names.items()
            if incoming_name is not None
        }
        others = [name for name in source.columns if name not in names.values()]
        brought = others if isinstance(added, Dataset) else {OUTLINES} & {*others}
        columns |= {name: incoming.reader.typed(name) for name in brought}
        if compared := [name for name in others if name in incoming.features]:
            warn(f"the index does not compare these columns of {source.title}: {listing(compared)}")
        labels = source.labels
        if stored.label is not None and incoming.label is None and labels is not None:
            columns[stored.label] = Column.from_array(stored.label, labels[:])
        if stored.label is not None or (stored.sheet.labels is None and source.labels_are_counts):
            labels = None
        sheet = replace(
            stored.sheet,
            columns=columns,
            size=len(source),
            positions=source.positions,
            labels=labels,
        )
        marks: dict[str, Any] = {
            name: tuple(
                dict.fromkeys(getattr(stored.options, name) + getattr(incoming.options, name))
            )
            for name in ("na", "not_na")
        }
        options = replace(stored.options, **marks)
        formats = {
            name: form for name, form in stored.known_formats.items() if name not in overturned
        }
        return type(self)(
            stored.with_cells(sheet, incoming.texts, options=options, formats=formats)
        )

    def _overturns(self, name: Hashable, incoming: Dataset, incoming_name: Hashable) -> bool:
        """Whether new cells show that a column never held numbers: it was blank, or has codes."""
        reader = self.dataset.reader
        if reader.kind(name) is not Kind.NUMBER or name in self.dataset.options.numeric:
            return False
        unguided = ColumnReader(incoming.sheet, incoming.options, {})
        if unguided.kind(incoming_name) in (Kind.NUMBER, None):
            return False
        has_codes = has_leading_zero(incoming.reader.typed(incoming_name)).any()
        return has_codes or bool(reader.column(name).missing.all())

    def _read_addition(self, added: Any) -> Dataset:
        stored = self.dataset
        if self.texts is not None and not has_named_columns(added):
            texts = added if isinstance(added, Documents) else self.texts.conformed(added)
            column = stored.options.text[0] if len(stored.options.text) == 1 else None
            return as_dataset(texts, "the new items", {}, column)
        incoming = read_query(added, "the new items", stored)
        for option, value in incoming.options.given(*_KIND_OPTIONS).items():
            if value != getattr(stored.options, option):
                raise HowfarError(
                    f"the index keeps how its columns are read; leave out {Option(option)}, or "
                    "make it anew"
                )
        return incoming

    def qualifying(self, added: Any) -> tuple[Any, list[Any]]:
        """The new rows that meet the index's conditions, and the labels of those that do not."""
        where = self.dataset.options.where
        if not where or (self.texts is not None and not has_named_columns(added)):
            return added, []
        incoming = self._read_addition(added)
        if incoming.options.where or (incoming.texts is not None and not incoming.options.text):
            return added, []
        incoming.log.add(
            f"the index takes only rows where {' and '.join(where)}; {Option('where')} gives "
            "another condition"
        )
        conditions = [parse(text, "where", [incoming.sheet]) for text in where]
        meets = meeting(incoming.reader, conditions, incoming.log, may_keep_none=True)
        labels = incoming.labels if len(incoming) == len(meets) else None  # or they are of groups
        refused = [] if labels is None else labels[np.flatnonzero(~meets)].tolist()
        return incoming.with_rows(np.flatnonzero(meets)), refused

    def row_digests(self) -> list[int]:
        """For each row, a number that depends on its cells but for its id, within this process."""
        stored, digests = self.dataset, np.zeros(len(self.dataset.sheet), np.uint64)
        for name in stored.sheet.columns:
            if name != stored.label or not stored.label_is_id:
                cells = stored.sheet.cells(name)
                is_float = isinstance(cells, Column) and cells.values.dtype.kind == "f"
                values = as_series(cells).cast(pl.Float64) if is_float else as_text(cells)
                digests ^= values.hash(hash(name) % 2**32).to_numpy()
        return digests.tolist()

    def of_commoner_kind(self) -> tuple[Self, Indices]:
        """The programs, as code, or else the prose; and their rows."""
        assert self.texts is not None
        rows, language = self.texts.commoner_kind()
        kept, texts = self.dataset.take(rows), self.texts.take(rows)
        options = replace(kept.options, all_files=None)
        if language is not None:
            texts = texts.relabelled(texts.title, texts.labels, token="code", language=language)
            options = replace(options, token="code", stem=None)
        return type(self)(kept.with_cells(kept.sheet, texts, options=options)), rows

    def _cells_like(self, name: Hashable, incoming: Dataset, incoming_name: Hashable) -> Cells:
        stored = self.dataset
        cells = incoming.sheet.cells(incoming_name)
        is_kept_as_text = is_text(stored.sheet.columns[name])
        if name not in stored.features or stored.reader.kind(name) is None:
            return as_text(cells) if is_kept_as_text else _copied_cells(incoming, incoming_name)
        is_number = stored.reader.is_stored_number(name)
        model = Column.from_array(name, np.zeros(1)) if is_number else stored.reader.column(name)
        column = incoming.reader.like(incoming_name, stored.reader, model, unmasks=True)
        require_same_kind(model, column)
        if is_kept_as_text:
            return cells if is_text(cells) else as_text(column)
        return column.take(np.arange(len(column)))

    def numbered_from(self, start: int, earlier: Any) -> Self:
        """These rows, numbered on from the last of the earlier ones, which may have gaps."""
        last = earlier.dataset.sheet.positions_of(np.arange(len(earlier.dataset.sheet))[-1:])
        positions = max([start, *(last + 1)]) + self.dataset.sheet.positions_of()
        sheet = replace(self.dataset.sheet, positions=positions)
        return type(self)(self.dataset.with_cells(sheet, self.texts))

    def join(self, others: Sequence[Any]) -> Self:
        parts = [part.dataset for part in (self, *others)]
        sheets, in_block = [part.sheet for part in parts], _joined_floats(parts)
        names = dict.fromkeys(name for sheet in sheets for name in sheet.columns)
        positions = np.concatenate([sheet.positions_of() for sheet in sheets])
        has_labels = any(sheet.labels is not None for sheet in sheets)
        sheet = replace(
            self.dataset.sheet,
            columns={name: in_block.get(name) or _joined_cells(sheets, name) for name in names},
            size=len(positions),
            positions=None if np.array_equal(positions, np.arange(len(positions))) else positions,
            labels=joined_labels(parts) if has_labels else None,
        )
        texts = None if self.texts is None else self.texts.join([part.texts for part in others])
        formats = {
            name: form
            for name, form in self.dataset.known_formats.items()
            if all(name in part.known_formats for part in parts)
        }
        return type(self)(
            self.dataset.with_cells(sheet, texts, options=parts[-1].options, formats=formats)
        )

    def without_the_rest(self, rows: Indices) -> Self:
        kept = self.dataset.take(rows)
        columns, formats = dict(kept.sheet.columns), dict(kept.known_formats)
        for name, cells in columns.items():
            if isinstance(cells, Column):
                columns[name] = cells = _without_trace(cells)
                if name in formats and cells.kind is Kind.ORDERED:
                    formats[name] = replace(formats[name], order=cells.categories)
        sheet = replace(kept.sheet, columns=columns)
        return type(self)(kept.with_cells(sheet, kept.texts, formats=formats))

    def labelled(self, labels: Labels) -> Self:
        """Itself, since a dataset's rows keep their numbers through every change."""
        return self

    def equals(self, others: Any) -> Flags:
        if not isinstance(self.dataset, GroupedDataset):
            return super().equals(others)
        both, offset = self.join([others]), len(self.dataset.sheet)
        pairs = zip(self.dataset.groups.values(), others.dataset.groups.values(), strict=True)
        return np.array(
            [len(a) == len(b) and both.are_equal(a, b + offset).all() for a, b in pairs], bool
        )

    def are_equal(self, first: Indices, second: Indices) -> Flags:
        texts, typed = self.texts, self.dataset.reader.typed
        equal = np.ones(len(first), bool) if texts is None else texts.are_equal(first, second)
        for name in self.dataset.sheet.columns:
            equal &= (typed(name, first) == typed(name, second)).to_numpy()
        return equal

    def to_arrays(self) -> dict[str, Any]:
        stored = self.dataset
        floats = _stored_features(stored)
        held_elsewhere = set(() if floats is None else stored.features)
        if len(stored.options.text) == 1:
            held_elsewhere |= set(stored.options.text)
        columns: dict[Hashable, Any] = {}
        for name in stored.sheet.columns:
            cells = None if name in held_elsewhere else stored.sheet.cells(name)
            columns[name] = cells.to_list() if isinstance(cells, pl.Series) else cells
        return {
            "recipe": stored.recipe,
            "columns": columns,
            "floats": None if floats is None else replace(floats, labels=None),
            "texts": self.texts,
            "learned": stored.learned,
            **{name: getattr(stored.sheet, name) for name in _SHEET_FIELDS},
        }

    @classmethod
    def from_arrays(cls, **fields: Any) -> Self:
        recipe, floats, texts = fields["recipe"], fields["floats"], fields["texts"]
        in_block = {} if floats is None else block_columns(floats, recipe.features)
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
        stored = restored_dataset(sheet, recipe, texts)
        stored.learned = fields["learned"]
        return cls(stored)


def _without_trace(column: Column) -> Column:
    """No category that no row has is spelled out. In an order, it keeps its place."""
    if column.kind is not Kind.ORDERED:
        return column.without_unused()
    used = set(sorted_unique(column.values[~column.missing]).tolist())
    categories = [one if at in used else masked(one) for at, one in enumerate(column.categories)]
    return replace(column, categories=categories)


def _stored_features(dataset: Dataset) -> Records | None:
    if not isinstance(dataset, TableDataset):
        return None
    return dataset.stored_numbers(dataset.features, dataset.features)


def _floats(dataset: Dataset) -> Grid | None:
    """A copy of the compared columns as one array, which is faster to search and can be mapped."""
    names, reader = dataset.features, dataset.reader
    if isinstance(grid := _stored_features(dataset), Grid):
        return grid.own_copy()
    if not (names and isinstance(dataset, TableDataset)) or any(
        reader.kind(name) is not Kind.NUMBER for name in names
    ):
        return None
    table = dataset.table_of(list(map(reader.column, names)), names)
    if table.dtypes not in ({np.dtype(np.float32)}, {np.dtype(np.float64)}):
        return None
    return Grid(title=dataset.title, array=table.numbers(slice(None), *table.dtypes))


def _copied_cells(dataset: Dataset, name: Hashable) -> Cells:
    reader, cells = dataset.reader, dataset.sheet.cells(name)
    is_typed = name in dataset.features or not is_text(cells)
    kind = reader.kind(name) if is_typed else None
    if kind is None or (is_text(cells) and kind in (Kind.TEXT, Kind.ORDERED)):
        return as_text(cells)
    return reader.column(name).take(np.arange(len(cells)))


def _joined_floats(parts: Sequence[Any]) -> dict[Hashable, Any]:
    names = parts[0].features
    has_text = any(is_text(part.sheet.columns[name]) for part in parts for name in names)
    if has_text or not isinstance(grid := _stored_features(parts[0]), Grid):
        return {}
    grid = replace(grid, labels=None)
    tables = [part.table_of(list(map(part.reader.column, names)), names) for part in parts[1:]]
    whole = grid.join([grid.conformed(replace(table, labels=None)) for table in tables])
    return block_columns(whole, names) if isinstance(whole, Grid) else {}


def _joined_cells(sheets: Sequence[Sheet], name: Hashable) -> Cells:
    """One column of all the sheets, end to end. It is empty in those that lack it."""
    parts = [sheet.cells(name) if name in sheet.columns else None for sheet in sheets]
    columns = [cells for cells in parts if isinstance(cells, Column)]
    if len(columns) == len(parts):
        masks = {tuple(map(masked, one.categories)) for one in columns if one.kind is Kind.ORDERED}
        if len(masks) == 1 and all(column.kind is Kind.ORDERED for column in columns):
            spellings = zip(*(column.categories for column in columns), strict=True)
            order = [min(same, key=lambda one: one == masked(one)) for same in spellings]
            columns = [replace(column, categories=order) for column in columns]
        return join_columns(columns)
    return pl.concat(
        pl.repeat("", len(sheet), eager=True) if cells is None else as_text(cells)
        for sheet, cells in zip(sheets, parts, strict=True)
    )
