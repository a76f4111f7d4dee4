"""What kind of file a path names, its bytes, and its text."""

import codecs
import gzip
import io
import os
import re
import sys
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from contextvars import ContextVar
from pathlib import Path, PurePath
from typing import IO, Any

from howfar.core.messages import HowfarError, Option

MAP_SUFFIXES = (".gpkg", ".shp", ".kml", ".kmz", ".gpx", ".fgb")
MOST_BYTES = 2_000_000_000
MOST_MEMBERS = 10_000
_UNPACKED_UNSEEN = 200_000_000  # beyond this, the size is found before more is kept
_BESIDE_A_MAP = re.compile(
    r"(?i)readme|licen[cs]e|version|metadata|^\.|\.(png|jpe?g|xml|csv|xlsx?)$"
)


_outputs: ContextVar[tuple[Path, ...]] = ContextVar("outputs", default=())


@contextmanager
def guarding(outputs: Iterable[Path]) -> Iterator[None]:
    """Within the block, it is an error to read one of these files, which are to be written."""
    token = _outputs.set((*_outputs.get(), *outputs))
    try:
        yield
    finally:
        _outputs.reset(token)


def before_reading(path: Path) -> None:
    """Raise if an output would replace this input. Every reader calls it, for any option."""
    for output in _outputs.get():
        require_apart(output, path)


def require_apart(output: Path, source: Path) -> None:
    """Raise if writing the output would change the source: a file, a folder of parts, or "-"."""
    try:
        read = os.fstat(sys.stdin.fileno()) if str(source) == "-" else source.stat()
    except (OSError, ValueError):  # whoever reads it will say what is wrong
        return
    if output.is_file() and os.path.samestat(output.stat(), read):
        raise HowfarError(f"{output} is one of the inputs; write the result to another file")
    is_inside = source.is_dir() and output.resolve().is_relative_to(source.resolve())
    if is_inside and output.suffix.lower() == ".parquet" and is_parquet(source):
        raise HowfarError(f"{output} would be a part of the input {source}; write it elsewhere")


def title_of(path: Path) -> str:
    return "standard input" if str(path) == "-" else str(path)


def read_bytes(path: Path) -> bytes:
    """The content of a file or of standard input, unpacked if it is gzip."""
    title = title_of(path)
    before_reading(path)
    try:
        if str(path) != "-" and path.is_file():
            require_size(path.stat().st_size, title)
            raw = path.read_bytes()
        else:
            with nullcontext(sys.stdin.buffer) if str(path) == "-" else path.open("rb") as stream:
                raw = _read_within_limit(stream, title)
        return _unpacked(raw, title) if raw.startswith(b"\x1f\x8b") else raw
    except (OSError, EOFError, zlib.error) as error:
        raise HowfarError(
            f"cannot read {title}: {getattr(error, 'strerror', None) or error}"
        ) from None


def _unpacked(packed: bytes, title: str) -> bytes:
    pieces: list[bytes] = []
    with gzip.open(io.BytesIO(packed)) as stream:
        while stream.tell() <= min(_UNPACKED_UNSEEN, MOST_BYTES):
            pieces.append(stream.read(1 << 20))
            if not pieces[-1]:
                return b"".join(pieces)
        pieces.clear()
        require_size(stream.seek(MOST_BYTES + 1), title)
    return gzip.decompress(packed)


def _read_within_limit(stream: IO[bytes], title: str) -> bytes:
    pieces, size = [], 0
    while piece := stream.read(1 << 24):
        pieces.append(piece)
        require_size(size := size + len(piece), title)
    return b"".join(pieces)


def require_size(size: int, title: str) -> None:
    if size > MOST_BYTES:
        raise HowfarError(
            f"{title} holds more than {MOST_BYTES / 1e9:g} GB, the limit for its format; "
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
        raise HowfarError(f"{title} is not text, or needs {Option('encoding')} (such as utf-16-le)")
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
    """Whether this is a map, or holds one and little else. A Shapefile is several files."""
    if is_zip(path):
        with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
            names = [PurePath(name).name for name in archive.namelist() if name[-1:] != "/"]
            return _are_of_maps(names, MAP_SUFFIXES)
    if path.is_dir():
        return path.suffix.lower() == ".gdb" or _are_of_maps(os.listdir(path), (".shp",))
    return path.suffix.lower() in MAP_SUFFIXES


def _are_of_maps(names: list[str], suffixes: tuple[str, ...]) -> bool:
    stems = {name.partition(".")[0] for name in names if name.lower().endswith(suffixes)}
    others = [name for name in names if name.partition(".")[0] not in stems]
    return bool(stems) and sum(not _BESIDE_A_MAP.search(name) for name in others) < 2
