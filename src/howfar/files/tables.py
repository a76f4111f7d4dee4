"""The one reader of table files."""

import io
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from howfar.errors import HowfarError
from howfar.files.delimited import read_delimited
from howfar.files.sheet import Sheet, named_sheet
from howfar.files.text import decode, read_bytes, title_of


@dataclass(frozen=True)
class Layout:
    """What the user says of a file, where it cannot be told from the file."""

    header: bool | None = None
    encoding: str | None = None


def read_table(path: Path, layout: Layout = Layout()) -> Sheet:
    title, raw = title_of(path), read_bytes(path)
    if raw.startswith(b"PAR1") or path.suffix.lower() == ".parquet":
        return _read_parquet(raw, title)
    return read_delimited(decode(raw, title, layout.encoding), title, layout.header)


def _read_parquet(raw: bytes, title: str) -> Sheet:
    try:
        frame = pl.read_parquet(io.BytesIO(raw))
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise HowfarError(f"cannot read {title} as Parquet: {str(error).splitlines()[0]}") from None
    return named_sheet(title, frame.columns, frame.get_columns())
