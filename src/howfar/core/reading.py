"""What kind of file a path names, its bytes, and its text."""

import codecs
import gzip
import io
import re
import sys
import zipfile
import zlib
from contextlib import ExitStack, suppress
from pathlib import Path, PurePath
from typing import IO, Any

from howfar.core.messages import HowfarError, Option

MAP_SUFFIXES = (".gpkg", ".shp", ".kml", ".kmz", ".gpx", ".fgb")
MOST_BYTES = 2_000_000_000
MOST_MEMBERS = 10_000


def title_of(path: Path) -> str:
    return "standard input" if str(path) == "-" else str(path)


def read_bytes(path: Path) -> bytes:
    """The content of a file or of standard input, unpacked if it is gzip."""
    title = title_of(path)
    try:
        with ExitStack() as stack:
            stream: Any = (
                sys.stdin.buffer if str(path) == "-" else stack.enter_context(path.open("rb"))
            )
            if has_size := path.is_file() and str(path) != "-":
                require_size(path.stat().st_size, title)
            if stream.peek(2)[:2] == b"\x1f\x8b":
                stream = stack.enter_context(gzip.open(stream))
            elif has_size:
                return path.read_bytes()
            return _read_within_limit(stream, title)
    except (OSError, EOFError, zlib.error) as error:
        raise HowfarError(
            f"cannot read {title}: {getattr(error, 'strerror', None) or error}"
        ) from None


def _read_within_limit(stream: IO[bytes], title: str) -> bytes:
    pieces, size = [], 0
    while piece := stream.read(1 << 24):
        pieces.append(piece)
        require_size(size := size + len(piece), title)
    return b"".join(pieces)


def require_size(size: int, title: str) -> None:
    if size > MOST_BYTES:
        raise HowfarError(
            f"{title} holds more than {MOST_BYTES / 1000000000.0:g} GB, the limit for its format; "
            "save it as Parquet or .npy"
        )


def require_sane_archive(raw: bytes, title: str) -> None:
    """An xlsx or docx file is a zip archive, whose unpacked size is checked before it is opened."""
    try:
        members = zipfile.ZipFile(io.BytesIO(raw)).infolist()
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        raise HowfarError(
            f"{title} is damaged, or is not the kind of file that its name says"
        ) from None
    if len(members) > MOST_MEMBERS:
        raise HowfarError(f"{title} has {len(members):,} parts, and the limit is {MOST_MEMBERS:,}")
    require_size(sum(member.file_size for member in members), title)


def decode(raw: bytes, title: str, encoding: str | None = None, is_html: bool = False) -> str:
    if encoding is not None:
        try:
            return codecs.decode(raw, encoding).removeprefix("\ufeff")
        except (LookupError, UnicodeError, TypeError) as error:
            raise HowfarError(f"cannot read {title} as {encoding}: {error}") from None
    if not raw:  # which UnicodeDammit reports as damaged
        return ""
    from bs4.dammit import EncodingDetector, UnicodeDammit

    declared = EncodingDetector.find_declared_encoding(raw, True, True) if is_html else None
    encodings = ["utf-8", declared or "windows-1252", "windows-1252"]
    text = UnicodeDammit(raw, user_encodings=encodings).unicode_markup or ""
    if "\0" in text:
        raise HowfarError(
            f"{title} is not text, or needs ", Option("encoding"), " (such as utf-16-le)"
        )
    return text


def is_zip(path: PurePath) -> bool:
    return path.suffix.lower() == ".zip"


def parts_of(folder: Path) -> list[Path]:
    """In the order of their numbers. Spark and its kin keep unfinished work under . and _ names."""

    def is_data(path: Path) -> bool:
        parts = path.relative_to(folder).parts
        return path.is_file() and not any(part[0] in "._" and "=" not in part for part in parts)

    def numbers_apart(path: Path) -> list[Any]:
        return [
            int(piece) if at % 2 else piece
            for at, piece in enumerate(re.split("([0-9]+)", str(path)))
        ]

    return sorted(filter(is_data, folder.rglob("*.parquet")), key=numbers_apart)


def is_parquet(path: Path) -> bool:
    """A file, or a folder of them."""
    return (
        bool(parts_of(path))
        if path.is_dir()
        else path.is_file() and path.suffix.lower() == ".parquet"
    )


def is_map(path: Path) -> bool:
    if path.suffix.lower() == ".zip":
        with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
            return any(name.lower().endswith(MAP_SUFFIXES) for name in archive.namelist())
    if path.is_dir():  # a Shapefile is several files
        return path.suffix.lower() == ".gdb" or any(path.glob("*.shp"))
    return path.suffix.lower() in MAP_SUFFIXES
