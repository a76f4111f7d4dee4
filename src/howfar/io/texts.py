"""Documents, from folders and files or from the columns of a table."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from howfar.core.messages import HowfarError, Notes, Option
from howfar.io.dataset import Dataset, restored_dataset
from howfar.io.formats.registry import is_document
from howfar.io.infer.columns import ColumnReader
from howfar.io.options import ReadOptions, Recipe
from howfar.io.sheet import Sheet
from howfar.text.documents import Documents, template_paths
from howfar.text.files import are_programs, paths_of
from howfar.text.listing import listed_files

_FOR_TABLES = ("id", "columns", "exclude", "show", "where", "by", "weight")
_FOR_CELLS = ("na", "not_na", "decimal", "dates", "header", "sheet", "skip", "separator")


def from_disk(
    path: Path, options: ReadOptions, all_sources: Sequence[Any], notes: Notes
) -> tuple[Sheet, Documents, ReadOptions]:
    """A sheet of the documents' names, their texts, and the options with the tokens settled."""
    others = [Path(source) for source in all_sources if isinstance(source, str | os.PathLike)]
    if len(others) == len(all_sources) and all(map(is_document, others)):
        for option in options.given("text", *_FOR_TABLES):
            raise HowfarError(f"{Option(option)} names columns, which a folder of documents lacks")
        for option in options.given(*_FOR_CELLS):
            notes.omit(f"{Option(option)} has no effect on documents")
    # A template or an archive may lie inside the folder.
    files = listed_files([path], [*others, *template_paths(options.ignore)])
    paths, is_open = paths_of(files), options.token is None and options.language is None
    all_files = bool(options.all_files) and is_open
    if options.token is None and not all_files and (not is_open or are_programs(paths)):
        options = replace(options, token="code")
    terms = options.given("token", "language", "ignore", "model")
    by_folder = bool(options.by_folder)
    documents = Documents.from_files(
        files, str(path), options.encoding, by_folder, all_files, **terms
    )
    options = replace(options, text=(), all_files=all_files or None)
    return sheet_of_names(documents, str(path)), documents, options


def sheet_of_names(documents: Documents, title: str) -> Sheet:
    names = pl.Series(documents.labels, dtype=pl.String)
    return replace(Sheet(title, {"file": names}, len(documents)), index=["file"])


def joined_cells(reader: ColumnReader) -> pl.Series:
    """Each row's text. A cell that is marked as missing adds nothing to it."""
    joined = pl.repeat("", len(reader.sheet), eager=True)
    for name in reader.sheet.found(reader.options.text):
        cells = reader.typed(name)
        is_short = cells.str.len_bytes() <= max(map(len, reader.marks), default=0)
        is_missing = is_short & cells.str.head(20).str.to_lowercase().is_in(list(reader.marks))
        joined = (joined + " " + cells.scatter(is_missing.arg_true(), "")).str.strip_chars()
    return joined


def from_columns(reader: ColumnReader) -> Documents:
    terms = reader.options.given("token", "language", "ignore", "model")
    if "language" in terms:
        terms.setdefault("token", "code")
    return Documents(joined_cells(reader).to_list(), **terms)


def as_dataset(
    documents: Documents, title: str, terms: dict[str, Any], column: Any = None
) -> Dataset:
    """Texts that came with no table. With `column`, they are its cells too."""
    labels = None if documents.labels is None else documents.labels[:]
    columns: Any = {} if column is None else {column: pl.Series(documents.texts, dtype=pl.String)}
    sheet = Sheet(title, columns, len(documents), labels=labels, is_file=False)
    return restored_dataset(sheet, Recipe(ReadOptions(**terms)), documents)


def with_options(documents: Documents, options: ReadOptions) -> Documents:
    """Texts that have been read before, with the templates and the model that are given now."""
    terms = options.given("ignore", "model", "language")
    if "language" in terms:
        terms["token"] = "code"
    return documents.relabelled(documents.title, documents.labels, **terms) if terms else documents
