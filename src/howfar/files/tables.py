"""The one reader of table files. It goes by a file's content, and then by its name."""

import io
import re
from pathlib import Path

from howfar.errors import HowfarError, Message, Option
from howfar.files import structured
from howfar.files.delimited import read_delimited
from howfar.files.geojson import NotJustPointsError
from howfar.files.locating import Layout
from howfar.files.maps import is_map, read_map
from howfar.files.npy import read_npy
from howfar.files.parquet import is_parquet
from howfar.files.plain import read_plain
from howfar.files.sheet import Sheet
from howfar.files.stored import read_parquet
from howfar.files.text import decode, read_bytes, title_of
from howfar.files.workbooks import read_workbook

_JSON = re.compile(r'\s*(\{\s*"|\[\s*[\[{])')


def read_table(path: Path, layout: Layout) -> Sheet:
    title, suffixes = title_of(path), set(map(str.lower, path.suffixes))
    if is_parquet(path):
        return _noting_unused(read_parquet(path, title), layout)
    if path.suffix.lower() == ".npy" and path.is_file():
        return _noting_unused(structured.array_sheet(read_npy(path, title), title), layout)
    if is_map(path):
        return _noting_unused(read_map(path, title, layout.sheet), layout, "sheet")
    raw = read_bytes(path)
    if raw.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        sheet = read_workbook(raw, title, layout)
        return _noting_unused(sheet, layout, "header", "sheet", "skip", "all_lines")
    if raw.startswith(b"PAR1") and (raw.endswith(b"PAR1") or b"\n" not in raw):
        return _noting_unused(read_parquet(raw, title), layout)
    if raw.startswith(b"\x93NUMPY"):
        return _noting_unused(
            structured.array_sheet(read_npy(io.BytesIO(raw), title), title), layout
        )
    if raw and path.suffix.lower() in (".xlsx", ".npy"):
        raise HowfarError(f"{title} is damaged, or is not the kind of file that its name says")

    is_json = bool(suffixes & {".json", ".jsonl", ".ndjson", ".geojson"})
    if not is_json and (plain := read_plain(raw, title, layout)) is not None:
        return plain
    text = decode(raw, title, layout.encoding)
    if is_json or _JSON.match(text):
        try:
            sheet = structured.read_json(text, title, layout)
        except NotJustPointsError:
            sheet = read_map(text.encode(errors="replace"), title, None)
        by_line = () if sheet.lines is None else ("header", "skip", "all_lines")
        return _noting_unused(sheet, layout, "encoding", *by_line)
    sheet = read_delimited(text, title, layout)
    return _noting_unused(sheet, layout, "header", "encoding", "skip", "separator", "all_lines")


def _noting_unused(sheet: Sheet, layout: Layout, *used: str) -> Sheet:
    for option, value in vars(layout).items():
        if option not in used and value != getattr(Layout(), option):
            sheet.notes.append(Message(Option(option), f" has no effect on {sheet.title}"))
    return sheet
