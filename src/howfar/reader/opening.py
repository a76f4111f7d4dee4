"""The one reader: from files, folders and frames to datasets."""

import os
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from howfar.errors import HowfarError, Option, counted, listing, options_joined
from howfar.files.sheet import Sheet, folded, require_column
from howfar.items.columns import Kind
from howfar.reader import roles, texts
from howfar.reader.columns import ColumnReader
from howfar.reader.conditions import Condition, meeting, parse
from howfar.reader.dataset import Dataset, TableDataset, TextDataset, dataset_of, texts_of
from howfar.reader.names import is_coordinate
from howfar.reader.naming import column_names
from howfar.reader.options import COLUMN_LISTS, NAMES, TERM_OPTIONS, ReadOptions
from howfar.reader.places import parse_point
from howfar.reader.recipe import ColumnFormat, Recipe
from howfar.reader.sources import sheet_of
from howfar.runtime.notes import Notes
from howfar.text.documents import Documents

_NEEDED_IN_EACH = ("columns", "text", "by")
_NOT_KEPT_ON_REREADING = ("where", "exclude")


def read_one(source: Any, title: str, options: ReadOptions | None = None) -> Dataset:
    if isinstance(source, Dataset) and options is None:
        return source
    return read_together([source], [options or ReadOptions()], [title])[0]


def read_query(source: Any, title: str, searched: Dataset) -> Dataset:
    """The source, read by the recipe of the side that it is compared with."""
    if source is searched or (isinstance(source, Dataset) and source.follows is searched):
        return source
    if isinstance(source, Dataset):
        options = _following(source.options, searched, source.sheet, texts_of(source) is not None)
        opened = _Opened(source.sheet, options, source.log, texts_of(source), source.file)
        return opened.dataset(searched, source)
    options = _for_queries(ReadOptions(), searched)
    opened = _open(source, title, options, [source], is_text=texts_of(searched) is not None)
    opened.options = _following(opened.options, searched, opened.sheet, opened.texts is not None)
    return opened.dataset(searched)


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
    is_text = may_be_text or any(one.text for one in options) or any(map(texts.are_texts, sources))
    if isinstance(last, Dataset):
        options = [*(_for_queries(one, last) for one in options[:-1]), options[-1]]
    opened = [
        _open(source, title, given, [*sources, *apart], is_text)
        for source, title, given in zip(sources, titles, options, strict=False)
    ]
    sheets = [one.sheet for one in opened]
    for one in opened:
        one.options = _with_columns_found(one.options, one.sheet, sheets)
    _filter_rows(opened, own_conditions)
    searched = opened[-1].dataset(None, last if isinstance(last, Dataset) else None)
    queries = []
    for one in opened[:-1]:
        one.options = _following(one.options, searched, one.sheet, one.texts is not None)
        queries.append(one.dataset(searched))
    return [*queries, searched]


class _Opened:
    """A source whose cells are there, and whose columns have no roles yet."""

    def __init__(
        self,
        sheet: Sheet,
        options: ReadOptions,
        notes: Notes,
        texts: Documents | None = None,
        file: Path | None = None,
    ) -> None:
        self.sheet, self.options, self.texts, self.file = sheet, options, texts, file
        self.notes = Notes(notes)
        self.known: dict[Hashable, ColumnFormat] = {}

    def keep(self, rows: np.ndarray) -> None:
        self.sheet = self.sheet.take(rows)
        self.texts = None if self.texts is None else self.texts.take(rows)

    def dataset(self, searched: Dataset | None, before: Dataset | None = None) -> Dataset:
        """`before` is what the source was, if it has been read already."""
        self._drop_rows_without_an_item()
        known = self.known | ({} if searched is None else _formats_of(searched, self.sheet))
        reader = ColumnReader(self.sheet, self.options, known)
        if self.options.text and self.texts is None:
            self.texts = texts.from_columns(reader)
            if self.options.by_folder:
                self.notes.omit(Option("by_folder"), " has no effect on a table")
        elif self.texts is None and (given := self.options.given(*TERM_OPTIONS, "by_folder")):
            raise HowfarError(
                Option(next(iter(given))),
                " is for documents; give a folder, or name the column in ",
                Option("text"),
            )
        recipe = _recipe(reader, searched, before, is_text=self.texts is not None)
        dataset: Dataset = dataset_of(reader, recipe, self.notes, self.texts)
        dataset.file = self.file
        dataset.measure = None if before is None else before.measure
        if before is not None and before.sheet is self.sheet:
            dataset.learned = before.learned
        dataset = dataset if self.texts is None else dataset.comparing(())
        dataset.follows = searched
        return dataset

    def _drop_rows_without_an_item(self) -> None:
        options, reader = self.options, ColumnReader(self.sheet, self.options, {})
        if options.text and self.texts is None:
            lacking, what = (texts.joined_cells(reader) == "").to_numpy(), "with no text"
        elif options.by is not None and self.texts is None:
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
    if file is not None and is_text and texts.is_document(file):
        sheet, documents, options = texts.from_disk(file, options, all_sources, notes)
        return _Opened(sheet, options, notes, documents, file)
    sheet = sheet_of(source, title, options)
    notes.add_all(sheet.notes)
    return _Opened(sheet, options, notes, None, file)


def _reopened(dataset: Dataset, given: ReadOptions) -> _Opened:
    """An option that is given again replaces the one that the dataset was read with."""
    kept = [name for name in NAMES if name not in _NOT_KEPT_ON_REREADING]
    options, documents = given.filled_from(dataset.options, kept), texts_of(dataset)
    if documents is not None:
        options = replace(options, text=dataset.options.text)
        documents = texts.with_options(documents, options)
    opened = _Opened(dataset.sheet, options, dataset.log, documents, dataset.file)
    opened.known = dict(dataset.known_formats)
    return opened


def _with_columns_found(options: ReadOptions, sheet: Sheet, sheets: Sequence[Sheet]) -> ReadOptions:
    """The options with their lists and patterns spelled out as columns of this sheet."""
    found: dict[str, Any] = {}
    for option, given in options.given(*COLUMN_LISTS, "id", "by", "weight").items():
        among = [sheet] if option in _NEEDED_IN_EACH else sheets
        if option in COLUMN_LISTS:
            found[option] = tuple(dict.fromkeys(sheet.found(column_names(given, among, option))))
        else:
            require_column(among, given, option)
            found[option] = sheet.find(given)
    found["ordinal"] = {
        name: order
        for listed, order in options.ordinal.items()
        for name in sheet.found(column_names([listed], sheets, "ordinal"))
    }
    return replace(options, **found)


def _filter_rows(
    opened: Sequence[_Opened], own_conditions: Sequence[Mapping[str, Sequence[str]]]
) -> None:
    sheets, alone = [one.sheet for one in opened], []
    for one, by_option in zip(opened, own_conditions, strict=False):
        parsed = [parse(text, "where", sheets) for text in one.options.where]
        shared = [condition for condition in parsed if one.sheet.found([condition.column])]
        in_all = [c.column for c in shared if all(sheet.found([c.column]) for sheet in sheets)]
        if in_all and one is not opened[-1]:
            one.notes.add(
                f"both files have {listing(list(dict.fromkeys(in_all)))}, so ",
                Option("where"),
                " filters both; ",
                options_joined(["where_first", "where_second"], "or"),
                " filters one",
            )
        alone.append(
            [parse(text, name, [one.sheet]) for name, given in by_option.items() for text in given]
        )
        if conditions := shared + alone[-1]:
            reader = ColumnReader(one.sheet, one.options, one.known)
            one.keep(np.flatnonzero(meeting(reader, conditions, one.notes)))
            one.known = reader.formats
    _exclude_the_split(opened, alone)


def _exclude_the_split(opened: Sequence[_Opened], alone: list[list[Condition]]) -> None:
    """A column that parts one file into cases and controls would make every pair differ."""
    if len(opened) < 2 or opened[-1].options.columns:
        return
    first, second = ({folded(condition.column) for condition in side} for side in alone)
    split = opened[-1].sheet.found(sorted(first & second))
    if split := [name for name in split if not is_coordinate(name)]:
        opened[-1].notes.add(
            f"{listing(split)} only tells the two sides apart, and is not compared"
        )
        for one in opened:
            one.options = replace(one.options, exclude=(*one.options.exclude, *split))


def _for_queries(options: ReadOptions, searched: Dataset) -> ReadOptions:
    """An index no longer has the files of its templates, so they come from its texts."""
    templates = searched.texts.templates if isinstance(searched, TextDataset) else None
    recorded = searched.options
    return options.for_queries_of(recorded.filled_from(ReadOptions(ignore=templates), ["ignore"]))


def _following(options: ReadOptions, searched: Dataset, sheet: Sheet, is_text: bool) -> ReadOptions:
    """A query's options, with those of the side searched where it has none."""
    options = _for_queries(options, searched)
    if texts_of(searched) is not None and not is_text and not options.text:
        if not searched.options.text:
            raise HowfarError(
                f"{sheet.title} is a table; say which column holds the texts, with ", Option("text")
            )
        options = replace(options, text=tuple(column_names(searched.options.text, [sheet], "text")))
    if texts_of(searched) is None and (is_text or options.text):
        raise HowfarError(
            f"{searched.title} has rows, and {sheet.title} has texts; for a table of texts, name "
            "the column in ",
            Option("text"),
        )
    if options.id is None and searched.options.id is not None:
        options = replace(options, id=sheet.find(searched.options.id))
    return options


def _formats_of(searched: Dataset, sheet: Sheet) -> dict[Hashable, ColumnFormat]:
    """What the side searched holds in the columns that this sheet has too."""
    shared = [name for name in searched.features if sheet.find(name) is not None]
    reader = searched.reader
    reader.read_ahead(shared)
    return {
        sheet.find(name): reader.format(name)
        for name in shared
        if reader.kind(name) not in (None, Kind.BOOLEAN)
        and (reader.is_stored_number(name) or not _is_blank(searched, name))
    }


def _is_blank(dataset: Dataset, name: Hashable) -> bool:
    return dataset.cache.once(
        ("blank", name), lambda: bool(dataset.reader.column(name).missing.all())
    )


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
    taken = {*features, *roles.with_a_part(reader)}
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
    is_one = isinstance(places, str) or all(isinstance(one, Real) for one in places)
    typed = [
        one if isinstance(one, str) else ",".join(map(str, one))
        for one in ([places] if is_one else places)
    ]
    points = list(map(parse_point, typed))
    if None in points:
        raise HowfarError(
            Option("at"),
            " takes LATITUDE,LONGITUDE in degrees, such as 46.9,7.4, not "
            f"{typed[points.index(None)]!r}",
        )
    degrees = pl.DataFrame(points, ["latitude", "longitude"], orient="row")
    return read_one(degrees.with_columns(id=pl.Series(typed)), "the places given")


def read_rows(source: Any, title: str) -> TableDataset:
    """The source as rows with columns. Texts are refused."""
    if not isinstance(dataset := read_one(source, title), TableDataset):
        raise HowfarError(f"{dataset.title} has texts, where a table is needed")
    return dataset
