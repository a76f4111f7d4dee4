"""The registry of table formats. A file goes by its content, and then by its name."""

import io
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from howfar.core.messages import HowfarError, Option
from howfar.core.reading import (
    before_reading,
    decode,
    is_map,
    is_parquet,
    is_zip,
    read_bytes,
    title_of,
)
from howfar.data.base import is_dataset
from howfar.data.collecting import read_npy
from howfar.io.formats import json
from howfar.io.formats.delimited import read_delimited, read_plain
from howfar.io.formats.locating import Layout
from howfar.io.formats.maps import NotJustPointsError, read_map
from howfar.io.formats.parquet import read_parquet
from howfar.io.formats.workbooks import read_workbook
from howfar.io.sheet import Sheet, array_sheet
from howfar.text.files import language_of
from howfar.text.prose import READERS

_JSON = re.compile(r'\s*(\{\s*"|\[\s*[\[{])')
_JSON_SUFFIXES = {".json", ".jsonl", ".ndjson", ".geojson"}
_BY_LINE = "header", "skip", "all_lines"
_OF_TEXT = *_BY_LINE, "encoding", "separator"


@dataclass(frozen=True)
class TableFile:
    """A file that is to be read as a table. Its content is read once, when it is first needed."""

    path: Path
    title: str
    layout: Layout

    @cached_property
    def raw(self) -> bytes:
        return read_bytes(self.path)

    @cached_property
    def text(self) -> str:
        return decode(self.raw, self.title, self.layout.encoding)

    @property
    def is_named_json(self) -> bool:
        return not _JSON_SUFFIXES.isdisjoint(map(str.lower, self.path.suffixes))


class Format(NamedTuple):
    """A way to store a table."""

    read: Callable[[TableFile], Sheet | None]
    """Gives None for a file that is in another format."""
    options: tuple[str, ...] = ()
    """Those of the `Layout` that have an effect on it."""
    suffixes: tuple[str, ...] = ()
    """A file that is named so is a table, and never a document."""


def _parquet_on_disk(file: TableFile) -> Sheet | None:
    return read_parquet(file.path, file.title) if is_parquet(file.path) else None


def _array_on_disk(file: TableFile) -> Sheet | None:
    if file.path.suffix.lower() != ".npy" or not file.path.is_file():
        return None
    return array_sheet(read_npy(file.path, file.title), file.title)


def _map(file: TableFile) -> Sheet | None:
    return read_map(file.path, file.title, file.layout.sheet) if is_map(file.path) else None


def _workbook(file: TableFile) -> Sheet | None:
    if file.raw.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return read_workbook(file.raw, file.title, file.layout)
    return None


def _binary_stream(file: TableFile) -> Sheet | None:
    """Parquet or an array that comes through a pipe, or under another name."""
    raw, title = file.raw, file.title
    if raw.startswith(b"PAR1") and (raw.endswith(b"PAR1") or b"\n" not in raw):
        return read_parquet(raw, title)
    if raw.startswith(b"\x93NUMPY"):
        return array_sheet(read_npy(io.BytesIO(raw), title), title)
    if raw and file.path.suffix.lower() in (".xlsx", ".npy"):
        raise HowfarError(f"{title} is damaged, or is not the kind of file that its name says")
    return None


def _plain_csv(file: TableFile) -> Sheet | None:
    return None if file.is_named_json else read_plain(file.raw, file.title, file.layout)


def _json(file: TableFile) -> Sheet | None:
    if not (file.is_named_json or _JSON.match(file.text)):
        return None
    try:
        sheet = json.read_json(file.text, file.title, file.layout)
    except NotJustPointsError:
        sheet = read_map(file.text.encode(errors="replace"), file.title, None)
    if sheet.lines is None:
        _note_unused(sheet, file.layout, _BY_LINE)
    return sheet


def _delimited(file: TableFile) -> Sheet:
    return read_delimited(file.text, file.title, file.layout)


FORMATS = (
    Format(_parquet_on_disk, suffixes=(".parquet",)),
    Format(_array_on_disk, suffixes=(".npy",)),
    Format(_map, ("sheet",)),
    Format(_workbook, (*_BY_LINE, "sheet")),
    Format(_binary_stream),
    Format(_plain_csv, _OF_TEXT),
    Format(_json, (*_BY_LINE, "encoding")),
    Format(_delimited, _OF_TEXT, (".csv", ".tsv", ".dat", ".data", ".tab", ".out", ".log", ".gz")),
)
"""In the order in which they are tried. The last takes any text."""


def is_document(path: Path) -> bool:
    """Whether this is a folder of documents, or could be one of them."""
    suffix = path.suffix.lower()
    if is_map(path):
        return False
    if path.is_dir() or is_zip(path):
        return not is_parquet(path)
    is_named_like_table = any(suffix in entry.suffixes for entry in FORMATS)
    return suffix in READERS or (not is_named_like_table and language_of(path) is not None)


def are_texts(source: Any) -> bool:
    """Whether the source can only be documents. A .txt file may also hold a table."""
    if is_dataset(source):
        return getattr(source, "texts", None) is not None
    if not isinstance(source, str | os.PathLike):
        return False
    return is_document(Path(source)) and Path(source).suffix.lower() != ".txt"


def read_table(path: Path, layout: Layout) -> Sheet:
    before_reading(path)
    file = TableFile(path, title_of(path), layout)
    entry, sheet = next(
        (candidate, sheet) for candidate in FORMATS if (sheet := candidate.read(file)) is not None
    )
    _note_unused(sheet, layout, [option for option in vars(layout) if option not in entry.options])
    return sheet


def _note_unused(sheet: Sheet, layout: Layout, options: Sequence[str]) -> None:
    for option in options:
        if getattr(layout, option) != getattr(Layout(), option):
            sheet.notes.append(f"{Option(option)} has no effect on {sheet.title}")
