"""The one reader of table files. It goes by a file's content, and then by its name."""

import io
import re
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from howfar.errors import HowfarError
from howfar.files import structured
from howfar.files.delimited import read_delimited
from howfar.files.sheet import Sheet
from howfar.files.stored import is_parquet, open_stored, read_npy, reading_parquet, scan_parquet
from howfar.files.text import decode, read_bytes, title_of
from howfar.files.workbooks import read_workbook

_JSON = re.compile(r'\s*(\{\s*"|\[\s*[\[{])')


@dataclass(frozen=True)
class Layout:
    """What the user says of a file, where it cannot be told from the file."""

    header: bool | None = None
    encoding: str | None = None
    sheet: str | None = None


def read_table(path: Path, layout: Layout) -> Sheet:
    title, suffixes = title_of(path), set(map(str.lower, path.suffixes))
    if is_parquet(path) and isinstance(frame := open_stored(path), pl.LazyFrame):
        return structured.frame_sheet(frame, title)
    raw = read_bytes(path)
    if raw.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return read_workbook(raw, title, layout.sheet, layout.header)
    if raw.startswith(b"PAR1") and (raw.endswith(b"PAR1") or b"\n" not in raw):
        with reading_parquet(title):
            return structured.frame_sheet(scan_parquet(io.BytesIO(raw)), title)
    if raw.startswith(b"\x93NUMPY"):
        return structured.array_sheet(read_npy(io.BytesIO(raw), title), title)
    if raw and path.suffix.lower() in (".xlsx", ".npy"):
        raise HowfarError(f"{title} is damaged, or is not the kind of file that its name says")
    text = decode(raw, title, layout.encoding)
    if suffixes & {".json", ".jsonl", ".ndjson"} or _JSON.match(text):
        return structured.read_json(text, title, layout.header)
    return read_delimited(text, title, layout.header)
