"""A .npz file whose arrays can be mapped in place, and are checked when they are first read."""

import io
import json
import os
import struct
import sys
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from howfar.core.arrays import InPieces
from howfar.core.messages import HowfarError
from howfar.core.reading import before_reading
from howfar.core.writing import writing

_ALIGNMENT, _PADDING_FIELD = 64, 0xD935  # the field that other zip tools use for alignment
_LOCAL_HEADER = struct.Struct("<26xHH")
_ZIP64_FIELD = 20
_MAPPED_BYTES, _PIECE_BYTES = 16_000_000, 16_000_000


def write_archive(path: Path, arrays: Mapping[str, NDArray[Any] | InPieces]) -> None:
    """Write the arrays, uncompressed and little-endian.

    The file is on the disk before it takes its name. The second array's name tells its kind.
    """
    _require_same_kind(path, list(arrays)[1])
    with writing(path) as draft, draft.open("wb") as stream:
        with zipfile.ZipFile(stream, "w") as archive:
            for name, array in arrays.items():
                entry = zipfile.ZipInfo(f"{name}.npy")
                before = stream.tell() + _LOCAL_HEADER.size + len(entry.filename) + _ZIP64_FIELD + 4
                padding = -before % _ALIGNMENT
                entry.extra = struct.pack("<HH", _PADDING_FIELD, padding) + bytes(padding)
                with archive.open(entry, "w", force_zip64=True) as member:
                    _write_array(member, array)
        stream.flush()
        if draft.is_file():
            os.fsync(stream.fileno())


def _require_same_kind(path: Path, member: str) -> None:
    """An earlier version may be replaced, even a damaged one, but no other file."""
    if not path.is_file() or not path.stat().st_size or is_archive_with(path, member):
        return
    with suppress(OSError), path.open("rb") as stream:
        if b"header.npy" in stream.read(64) and not zipfile.is_zipfile(stream):
            return
    raise HowfarError(f"{path} is a file of another kind; save under another name, or delete it")


def _write_array(member: IO[bytes], array: NDArray[Any] | InPieces) -> None:
    dtype = array.dtype.newbyteorder("<")
    header = {"descr": dtype.str, "fortran_order": False, "shape": array.shape}
    np.lib.format.write_array_header_1_0(member, header)
    for block in array.blocks if isinstance(array, InPieces) else [array]:
        member.write(np.ascontiguousarray(block, dtype).reshape(-1).view(np.uint8).data)


class Archive:
    """An open archive, whose members are read inside `reading()`.

    It holds the file's map or its bytes, so saving anew under its name does not disturb it.
    """

    def __init__(self, path: Path, damaged: HowfarError) -> None:
        self.path, self.damaged = path, damaged
        before_reading(path)
        try:
            stream = path.open("rb")
        except OSError as error:
            raise HowfarError(f"cannot read {path}: {error.strerror}") from None
        with stream, self.reading(), zipfile.ZipFile(stream) as archive:
            self.state = file_state(os.fstat(stream.fileno()))
            self._entries = {entry.filename: entry for entry in archive.infolist()}
            stream.seek(0)
            # Windows lets nobody replace a file that is mapped.
            read: Any = np.fromfile if sys.platform == "win32" else partial(np.memmap, mode="r")
            self._bytes = read(stream, np.uint8)

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Report as damage whatever goes wrong in making sense of the file."""
        try:
            yield
        except (HowfarError, MemoryError, ImportError, Warning):  # these are not the file's fault
            raise
        except Exception:  # the parsers of zip, .npy and JSON raise all sorts
            raise self.damaged from None

    def array(self, name: str) -> NDArray[Any]:
        """The named array: a copy if it is small, and a view of the file if it is large."""
        entry = self._entries[f"{name}.npy"]
        start = entry.header_offset + _LOCAL_HEADER.size
        start += sum(_LOCAL_HEADER.unpack(self._bytes[entry.header_offset : start].tobytes()))
        stored = np.asarray(self._bytes[start : start + entry.file_size])
        if entry.compress_type != zipfile.ZIP_STORED or _checksum(stored) != entry.CRC:
            raise self.damaged
        header = io.BytesIO(stored[:4096].tobytes())
        np.lib.format.read_magic(header)
        shape, _, dtype = np.lib.format.read_array_header_1_0(header)
        array = stored[header.tell() :].view(dtype).reshape(shape)  # no view can hold objects
        if array.nbytes >= _MAPPED_BYTES and dtype.isnative:
            return array
        return array.astype(dtype.newbyteorder("="))

    def text(self, name: str) -> Any:
        """The value of a member that holds JSON."""
        return json.loads(self.array(name).tobytes())

    def header(self, kind: str, newest: int) -> dict[str, Any]:
        """The first member. Raises unless the file has this format, in a version up to `newest`."""
        header = self.text("header")
        if header["format"] != kind:
            raise self.damaged
        if header["version"] > newest:
            raise HowfarError(
                f"{self.path} has format version {header['version']}, and this howfar reads up to "
                f"{newest}; upgrade howfar"
            )
        return header


def file_state(status: os.stat_result) -> tuple[int, ...]:
    """A stamp that changes whenever the file is written anew."""
    return status.st_ino, status.st_size, status.st_mtime_ns


def as_member(value: Any) -> NDArray[np.uint8]:
    return np.frombuffer(json.dumps(value).encode(), np.uint8)


def _checksum(stored: NDArray[Any]) -> int:
    checksum = 0
    for start in range(0, len(stored), _PIECE_BYTES):  # in pieces, for Ctrl-C
        checksum = zlib.crc32(stored[start : start + _PIECE_BYTES].data, checksum)
    return checksum


def is_archive_with(path: Path, name: str) -> bool:
    if not path.is_file():  # a pipe must not be read twice
        return False
    with suppress(Exception), zipfile.ZipFile(path) as archive:  # damage raises all sorts
        return f"{name}.npy" in archive.namelist()
    return False
