"""The one reader: from files, folders and frames to datasets."""

import os
import sys
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
import polars as pl

from howfar.core.messages import HowfarError, Notes, Option, counted, listing, options_joined
from howfar.data import frames
from howfar.data.base import is_frame
from howfar.data.collecting import as_records, files_of, is_lazy_frame
from howfar.data.columns import Column, Kind, is_missing
from howfar.data.grid import Grid
from howfar.data.records import Records
from howfar.io import texts
from howfar.io.conditions import Condition, meeting, parse
from howfar.io.dataset import Dataset, TableDataset, dataset_of
from howfar.io.formats.locating import Layout
from howfar.io.formats.maps import with_places
from howfar.io.formats.parquet import collected
from howfar.io.formats.registry import are_texts, is_document, read_table
from howfar.io.infer import roles, spellings
from howfar.io.infer.columns import ColumnReader, as_series, is_text
from howfar.io.infer.places import is_coordinate, parse_point
from howfar.io.options import COLUMN_LISTS, NAMES, TERM_OPTIONS, ColumnFormat, ReadOptions, Recipe
from howfar.io.sheet import (
    Cells,
    Sheet,
    block_columns,
    column_names,
    folded,
    numbered_names,
    require_column,
)
from howfar.text.documents import Documents, template_paths

_NEEDED_IN_EACH = ("columns", "text", "by")
_KEPT_ON_REREADING = [name for name in NAMES if name not in ("where", "exclude")]
_SHARED_WITH_QUERIES = (
    *("na", "not_na", "decimal", "dates", "latest_year", "point_order"),
    *("by", "weight", "normalize", "normalize_each", "by_folder", "count_from"),
    *TERM_OPTIONS,
)


class Unread(NamedTuple):
    """Rows whose strings are to be read as the text of a file would be."""

    records: Records


def _sheet_of(source: Any, title: str, options: ReadOptions) -> Sheet:
    """The cells of a file, a frame, or anything else that holds rows."""
    if isinstance(source, str | os.PathLike):
        return read_table(Path(source), Layout.of(options))
    if is_lazy_frame(source):
        source = collected(source, title)
    if getattr(source, "active_geometry_name", None) is not None:
        return _map_sheet(source, title)
    if is_frame(source) and hasattr(source, "columns"):
        return _frame_sheet(frames.wrap(source, title), title)
    if isinstance(source, Records):
        return records_sheet(source)
    records = source.records if isinstance(source, Unread) else as_records(source, title)
    sheet = records_sheet(records)
    return replace(sheet, columns={name: _unread(cells) for name, cells in sheet.columns.items()})


def _with_vectors(sheet: Sheet, options: ReadOptions) -> Sheet:
    """The sheet with an embedding for each column that spells equally long lists of numbers."""
    as_typed = sheet.found([*options.text, *options.nominal, *options.show, options.id])
    columns: dict[Hashable, Cells] = {}
    for name, cells in sheet.columns.items():
        vectors = None
        if isinstance(cells, pl.Series) and is_text(cells) and name not in as_typed:
            vectors = spellings.parse_vectors(cells)
        columns |= {name: cells} if vectors is None else _vector_columns(name, vectors, sheet.title)
    return sheet if len(columns) == len(sheet.columns) else replace(sheet, columns=columns)


def _vector_columns(name: Hashable, vectors: np.ndarray, title: str) -> dict[Hashable, Cells]:
    names = [f"{name}.{at}" for at in range(vectors.shape[1])]
    return block_columns(Grid(title=title, array=vectors), names)


def records_sheet(records: Records) -> Sheet:
    """A sheet whose cells are all believed as they are."""
    if records.is_sparse:
        raise HowfarError(
            f"{records.title} holds sets or sparse rows, which have no columns to read"
        )
    names = records.names or numbered_names(records.shape[1])
    if isinstance(records, Grid):
        columns = block_columns(records, names)
    else:
        columns = {name: records.column(at) for at, name in enumerate(names)}
    sheet = Sheet(records.title, columns, len(records), labels=records.labels, is_file=False)
    return replace(sheet, has_header=records.names is not None)


def _unread(cells: Cells) -> Cells:
    """Strings as text that has yet to be read. Numbers among them are text too, as in a file."""
    if not isinstance(cells, Column) or cells.kind is not Kind.TEXT:
        return cells
    are_plain = all(isinstance(value, str | Real) for value in cells.categories)
    return as_series(cells) if are_plain else cells


def _map_sheet(frame: Any, title: str) -> Sheet:
    """The sheet of a GeoDataFrame."""
    sheet = _frame_sheet(frames.wrap(frame.select_dtypes(exclude="geometry"), title), title)
    columns, notes = with_places(sheet.columns, np.array(frame.geometry), frame.crs, title)
    return replace(sheet, columns=columns, notes=notes, size=len(frame))


def _frame_sheet(frame: Any, title: str) -> Sheet:
    columns: dict[Hashable, Cells] = {}
    floats = _float_block(frame, title)
    for name in frame.columns:
        if name in floats:
            columns[name] = floats[name]
        elif (texts := _as_texts(series := frame.get_column(name))) is not None:
            columns[name] = texts
        elif (vectors := frames.stacked_vectors(name, series)) is not None:
            columns |= _vector_columns(name, vectors, title)
        else:
            columns[name] = _cells(name, series)
    index, labels = nw.maybe_get_index(frame), frames.index_labels(frame)
    are_counts = index is not None and index.name is None and index.dtype.kind in "iu"
    if are_counts and labels is not None and np.array_equal(labels, np.arange(len(frame))):
        labels = None
    return Sheet(
        title, columns, len(frame), labels=labels, labels_are_counts=are_counts, is_file=False
    )


def _float_block(frame: Any, title: str) -> Mapping[Hashable, Cells]:
    """A pandas frame's float columns as one block, since their array is quicker to take whole."""
    if not frame.implementation.is_pandas():
        return {}
    native = frame.to_native()
    dtypes = native.dtypes.tolist()
    commonest = max((np.dtype(np.float64), np.dtype(np.float32)), key=dtypes.count)
    positions = [at for at, dtype in enumerate(dtypes) if dtype == commonest]
    if len(positions) < 2:
        return {}
    chosen = native if len(positions) == len(dtypes) else native.iloc[:, positions]
    return block_columns(Grid(title=title, array=chosen.to_numpy()), chosen.columns)


def _as_texts(series: Any) -> pl.Series | None:
    """The column, if it holds nothing but strings and missing cells."""
    if frames.holds_objects(series):
        cells = series.to_native().tolist()
        return pl.Series(cells, dtype=pl.String) if set(map(type, cells)) == {str} else None
    if series.implementation.is_polars() or series.dtype != nw.String:
        return None
    if "pyarrow" in sys.modules:
        return pl.Series(series.to_arrow())
    return pl.Series([None if is_missing(cell) else cell for cell in series], dtype=pl.String)


def _cells(name: Hashable, series: Any) -> Cells:
    if series.implementation.is_polars() and series.dtype != nw.Object:
        return series.to_native()
    try:
        column = frames.from_series(name, series)
    except HowfarError:  # such as lists, which matter only if the column is used
        return pl.Series(series.to_list(), dtype=pl.Object)
    return column if series.dtype in (nw.Categorical, nw.Enum) else _unread(column)


def read_one(source: Any, title: str, options: ReadOptions | None = None) -> Dataset:
    if isinstance(source, Dataset) and options is None:
        return source
    return read_together([source], [options or ReadOptions()], [title])[0]


def read_query(source: Any, title: str, searched: Dataset) -> Dataset:
    """The source, read by the recipe of the side that it is compared with."""
    if source is searched or (isinstance(source, Dataset) and source.follows is searched):
        return source
    if isinstance(source, Dataset):
        opened = _Opened(
            source.sheet, source.options, Notes(source.log), source.texts, source.files
        )
        return opened.dataset(searched, source)
    options = _for_queries(ReadOptions(), searched)
    return _open(source, title, options, [source], searched.texts is not None).dataset(searched)


def read_together(
    sources: Sequence[Any],
    options: Sequence[ReadOptions],
    titles: Sequence[str] = ("x", "y"),
    own_conditions: Sequence[Mapping[str, Sequence[str]]] = ({}, {}),
    may_be_text: bool = False,
    apart: Sequence[Path] = (),
) -> list[Dataset]:
    """A dataset for each source. The last is the side searched, by whose recipe the rest are read.

    A column that an option names has to be in only one of the sources. `own_conditions` has those
    that hold for one source alone, by the option that gave them. With `may_be_text`, a .txt file is
    a document. Folders in `apart` are left out of any folder that holds them.
    """
    last = sources[-1]
    is_text = may_be_text or any(side.text for side in options) or any(map(are_texts, sources))
    if isinstance(last, Dataset):
        options = [*(_for_queries(side, last) for side in options[:-1]), options[-1]]
    opened = [
        _open(source, title, side_options, [*sources, *apart], is_text)
        for source, title, side_options in zip(sources, titles, options, strict=False)
    ]
    sheets = [side.sheet for side in opened]
    for side in opened:
        side.options = _with_columns_found(side.options, side.sheet, sheets)
    _filter_rows(opened, own_conditions)
    searched = opened[-1].dataset(None, last if isinstance(last, Dataset) else None)
    return [*(side.dataset(searched) for side in opened[:-1]), searched]


@dataclass(eq=False)
class _Opened:
    """A source whose cells are there, and whose columns have no roles yet."""

    sheet: Sheet
    options: ReadOptions
    notes: Notes
    texts: Documents | None
    files: Sequence[Path]
    known: dict[Hashable, ColumnFormat] = field(default_factory=dict)
    whole_sheet: Sheet | None = None

    def keep(self, rows: np.ndarray) -> None:
        self.whole_sheet = self.sheet if self.whole_sheet is None else self.whole_sheet
        self.sheet = self.sheet.take(rows)
        self.texts = None if self.texts is None else self.texts.take(rows)

    def dataset(self, searched: Dataset | None, before: Dataset | None = None) -> Dataset:
        """Give the columns their roles. `before` is the source as it was read earlier, if so."""
        if searched is not None:
            self._follow(searched)
        if self.texts is None:
            self._drop_rows_without_an_item()
        reader = ColumnReader(self.sheet, self.options, self.known)
        if self.options.text and self.texts is None:
            self.texts = texts.from_columns(reader)
            if self.options.by_folder:
                self.notes.omit(f"{Option('by_folder')} has no effect on a table")
        if self.texts is None:
            for option in self.options.given(*TERM_OPTIONS, "by_folder"):
                raise HowfarError(
                    f"{Option(option)} is for documents; give a folder, or name the column in "
                    f"{Option('text')}"
                )
        recipe = _recipe(reader, searched, before, is_text=self.texts is not None)
        dataset: Dataset = dataset_of(reader, recipe, self.notes, self.texts)
        dataset.files = self.files
        dataset.whole_sheet = self.whole_sheet or (
            self.sheet if before is None else before.whole_sheet
        )
        dataset.measure = None if before is None else before.measure
        if before is not None and before.sheet is self.sheet:
            dataset.learned = before.learned
        dataset = dataset if self.texts is None else dataset.comparing(())
        dataset.follows = searched
        return dataset

    def _follow(self, searched: Dataset) -> None:
        """Take the formats of the side searched, and its options where this query has none."""
        options, sheet = _for_queries(self.options, searched), self.sheet
        has_texts = self.texts is not None or bool(options.text)
        if searched.texts is not None and not has_texts:
            if not searched.options.text:
                raise HowfarError(
                    f"{sheet.title} is a table; say which column holds the texts, with "
                    f"{Option('text')}"
                )
            names = column_names(searched.options.text, [sheet], "text")
            options = replace(options, text=tuple(names))
        if searched.texts is None and has_texts:
            raise HowfarError(
                f"{searched.title} has rows, and {sheet.title} has texts; for a table of texts, "
                f"name the column in {Option('text')}"
            )
        if options.id is None and searched.options.id is not None:
            options = replace(options, id=sheet.find(searched.options.id))
        self.options, self.known = options, self.known | _formats_of(searched, sheet)

    def _drop_rows_without_an_item(self) -> None:
        options, reader = self.options, ColumnReader(self.sheet, self.options, {})
        if options.text:
            lacking, what = (texts.joined_cells(reader) == "").to_numpy(), "with no text"
        elif options.by is not None:
            require_column([self.sheet], options.by, "by")
            lacking, what = reader.categories(self.sheet.find(options.by)).missing, "in no group"
        else:
            return
        if lacking.any():
            ids = roles.identifiers(reader, by_values=False)
            rows = np.flatnonzero(lacking)
            names = reader.typed(ids[0], rows) if ids else self.sheet.positions_of(rows) + 1
            self.notes.omit(
                f"left out {counted(len(rows), 'row')} of {self.sheet.title} {what}: "
                + listing(list(names))
            )
            self.keep(np.flatnonzero(~lacking))


def _open(
    source: Any, title: str, options: ReadOptions, all_sources: Sequence[Any], is_text: bool
) -> _Opened:
    notes = Notes()
    if isinstance(source, Dataset):
        return _reopened(source, options)
    file = Path(source) if isinstance(source, str | os.PathLike) else None
    files = [*files_of(source), *template_paths(options.ignore)]
    if file is not None and is_text and is_document(file):
        sheet, documents, options = texts.from_disk(file, options, all_sources, notes)
        return _Opened(sheet, options, notes, documents, files)
    sheet = _with_vectors(_sheet_of(source, title, options), options)
    notes.add_all(sheet.notes)
    return _Opened(sheet, options, notes, None, files)


def _reopened(dataset: Dataset, new_options: ReadOptions) -> _Opened:
    """Open a dataset again. An option given now replaces the one that it was read with."""
    options, documents = new_options.filled_from(dataset.options, _KEPT_ON_REREADING), dataset.texts
    if documents is not None:
        options = replace(options, text=dataset.options.text)
        documents = texts.with_options(documents, options)
    notes, known = Notes(dataset.log), dict(dataset.known_formats)
    return _Opened(dataset.sheet, options, notes, documents, dataset.files, known)


def _with_columns_found(options: ReadOptions, sheet: Sheet, sheets: Sequence[Sheet]) -> ReadOptions:
    """The options with their lists and patterns spelled out as columns of this sheet."""
    resolved: dict[str, Any] = {}
    for option, value in options.given(*COLUMN_LISTS, "id", "by", "weight").items():
        among = [sheet] if option in _NEEDED_IN_EACH else sheets
        if option in COLUMN_LISTS:
            resolved[option] = tuple(dict.fromkeys(sheet.found(column_names(value, among, option))))
        else:
            require_column(among, value, option)
            resolved[option] = sheet.find(value)
    resolved["ordinal"] = {
        name: order
        for listed, order in options.ordinal.items()
        for name in sheet.found(column_names([listed], sheets, "ordinal"))
    }
    return replace(options, **resolved)


def _filter_rows(
    opened: Sequence[_Opened], side_conditions: Sequence[Mapping[str, Sequence[str]]]
) -> None:
    sheets, alone = [side.sheet for side in opened], []
    for side, by_option in zip(opened, side_conditions, strict=False):
        parsed = [parse(text, "where", sheets) for text in side.options.where]
        shared = [condition for condition in parsed if side.sheet.found([condition.column])]
        in_all = [c.column for c in shared if all(sheet.found([c.column]) for sheet in sheets)]
        if in_all and side is not opened[-1]:
            side.notes.add(
                f"both files have {listing(list(dict.fromkeys(in_all)))}, so {Option('where')} "
                f"filters both; {options_joined(['where_first', 'where_second'], 'or')} filters one"
            )
        clauses = [(text, option) for option, listed in by_option.items() for text in listed]
        alone.append([parse(text, option, [side.sheet]) for text, option in clauses])
        if conditions := shared + alone[-1]:
            reader = ColumnReader(side.sheet, side.options, side.known)
            side.keep(np.flatnonzero(meeting(reader, conditions, side.notes)))
            side.known = reader.formats
    _exclude_the_split(opened, alone)


def _exclude_the_split(opened: Sequence[_Opened], alone: list[list[Condition]]) -> None:
    """Exclude a column that parts one file into cases and controls, as every pair would differ."""
    if len(opened) < 2 or opened[-1].options.columns:
        return
    first, second = ({folded(condition.column) for condition in side} for side in alone)
    split = opened[-1].sheet.found(sorted(first & second))
    if split := [name for name in split if not is_coordinate(name)]:
        note = f"{listing(split)} only tells the two sides apart, and is not compared"
        opened[-1].notes.add(note)
        for source in opened:
            source.options = replace(source.options, exclude=(*source.options.exclude, *split))


def _for_queries(options: ReadOptions, searched: Dataset) -> ReadOptions:
    """The options, filled from the side searched.

    An index no longer has the files of its templates, so they come from its texts.
    """
    templates = None if searched.texts is None else searched.texts.templates
    recorded = searched.options.filled_from(ReadOptions(ignore=templates), ["ignore"])
    return options.filled_from(recorded, _SHARED_WITH_QUERIES)


def _formats_of(searched: Dataset, sheet: Sheet) -> dict[Hashable, ColumnFormat]:
    """What the side searched holds in the columns that this sheet has too."""
    shared = [name for name in searched.features if sheet.find(name) is not None]
    reader = searched.reader
    reader.read_ahead(shared)

    def is_blank(name: Hashable) -> bool:
        return searched.cache.once(("blank", name), lambda: bool(reader.column(name).missing.all()))

    return {
        sheet.find(name): reader.format_for_queries(name)
        for name in shared
        if reader.kind(name) not in (None, Kind.BOOLEAN)
        and (reader.is_stored_number(name) or not is_blank(name))
    }


def _recipe(
    reader: ColumnReader, searched: Dataset | None, before: Dataset | None, is_text: bool
) -> Recipe:
    sheet, options = reader.sheet, reader.options
    if before is not None and searched is None:
        ids = [name for name in sheet.columns if name not in before.features]
    else:
        ids = roles.identifiers(reader, by_values=True)
    label_choices = ids
    if searched is not None:  # a few rows do not tell an id from a category, so that side decides
        compared = set(sheet.found(searched.features))
        ids += sheet.found([searched.label]) if searched.label_is_id else []
        ids = [name for name in ids if name not in compared]
        label_choices = [*ids, *sheet.found([searched.label])]
    features = () if is_text else roles.features(reader, ids)
    taken = {*features, *roles.reserved_columns(reader)}
    if options.id is not None:
        label = sheet.find(options.id)
    elif before is not None and before.label not in features and searched is None:
        return Recipe(options, before.label, features, reader.known, before.label_is_id)
    elif sheet.labels is not None and not sheet.labels_are_counts:
        label = None
    else:
        label = next((name for name in label_choices if name not in taken), None)
    return Recipe(options, label, features, reader.known)


def typed_places(places: Any) -> Dataset:
    """Places such as "46.9,7.4" or (46.9, 7.4), each labelled as it was given."""
    is_single = isinstance(places, str) or all(isinstance(place, Real) for place in places)
    typed = [
        place if isinstance(place, str) else ",".join(map(str, place))
        for place in ([places] if is_single else places)
    ]
    points = list(map(parse_point, typed))
    if None in points:
        raise HowfarError(
            f"{Option('at')} takes LATITUDE,LONGITUDE in degrees, such as 46.9,7.4, not "
            f"{typed[points.index(None)]!r}"
        )
    degrees = pl.DataFrame(points, ["latitude", "longitude"], orient="row")
    as_typed = ReadOptions(not_na=("0",))  # whoever types 0,0 means it
    return read_one(degrees.with_columns(id=pl.Series(typed)), "the places given", as_typed)


def read_rows(source: Any, title: str) -> TableDataset:
    """The source as rows with columns. Texts are refused."""
    if not isinstance(dataset := read_one(source, title), TableDataset):
        raise HowfarError(f"{dataset.title} has texts, where a table is needed")
    return dataset
