"""The files in a folder or a zip archive, and whether they have changed since they were read.

An archive is read in memory, and never unpacked.
"""

import hashlib
import io
import os
import re
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, count
from pathlib import Path, PurePath
from typing import IO, Any, NamedTuple

from howfar.core.messages import HowfarError, listing, warn
from howfar.core.reading import before_reading, is_zip, read_bytes

MOST_UNPACKED_BYTES, MOST_PACKED_FILES, MOST_NESTED = 2_000_000_000, 50_000, 3
_GENERATED = {"__pycache__", "__MACOSX", "node_modules", "site-packages"}
# What teaching platforms write beside the work: a time, a receipt, or the teacher's comments.
_PAPERWORK = re.compile(r"timestamp\.txt|submission_metadata\.ya?ml|feedbackText\.html")
# Blackboard's receipt also holds what was typed into the text box.
_RECEIPT = re.compile(r"(.+_attempt_)[0-9-]{19}\.txt")
_TYPED = re.compile(rb"(?s)Submission Field:\s*(?!There (?:is|are) no student)(\S.*)\n\s*Comments:")
_NOTHING_TYPED = re.compile(rb"Submission Field:\s*(There (is|are) no student|Comments:)")

_OUR_MARK = b'<meta name="generator" content="howfar">'

_Members = Iterator[tuple[PurePath, Callable[[], bytes]]]


class Listing(NamedTuple):
    """A file, and its path within the folder given. A file given by name has none."""

    path: PurePath
    inside: PurePath | None
    read: Callable[[], bytes]
    known: tuple[str, str | None] | None = None
    """Its text and language, if an index has them already."""


@dataclass(frozen=True)
class Origin:
    """A file or a folder that items were read from, as it was just before."""

    path: Path
    options: dict[str, Any] | None
    """The keywords of `hf.read`, less the templates. None for a path that went to an index bare."""
    stamps: dict[str, list[int]]
    """Each file's size, and the times when its content and its entry last changed. The key is a
    digest of its path in the folder, so that a removed document leaves no name behind."""
    prefix: str = ""
    """Of documents: what their labels have before the path in the folder."""
    apart: Sequence[str] = ()
    """The templates, by their paths from the folder, since they may lie in it."""

    @classmethod
    def of(
        cls, source: Any, options: dict[str, Any] | None, templates: Sequence[Path] = ()
    ) -> tuple["Origin", ...]:
        """The source's origin, or none if it cannot be read again, as a frame or a pipe cannot."""
        if not isinstance(source, str | os.PathLike) or _is_index(os.fspath(source)):
            return ()
        with suppress(OSError, ValueError):  # the reader says what is wrong
            if (path := Path(source).resolve()).is_file() or path.is_dir():
                prefix = "" if path.is_dir() or is_zip(path) else Path(source).as_posix()
                apart = [os.path.relpath(template.resolve(), path) for template in templates]
                return (cls(path, options, {}, prefix, apart).restamped(),)
        return ()

    def restamped(self) -> "Origin":
        """The origin as it is now. Raises `OSError` if any of it cannot be listed."""
        is_shapefile = self.path.suffix.lower() == ".shp"  # whose columns are in a file beside it
        stamps = dict(_stamps(self.path, ""))
        for part in filter(Path.exists, [self.path.with_suffix(".dbf")] if is_shapefile else []):
            stamps |= _stamps(part, part.name)
        return replace(self, stamps=stamps)

    def with_stamps_of(self, path: Path) -> "Origin":
        """The origin, after this file or folder in it has been read again."""
        inside = "/".join(path.relative_to(self.path).parts)
        with suppress(OSError):  # it is in an archive
            return replace(self, stamps=self.stamps | dict(_stamps(path, inside)))
        return self

    def has_changed(self) -> bool:
        """Whether it is there, with other files or other content. A copy has new entries only."""
        with suppress(OSError):
            then, now = (
                {key: stamp[:2] for key, stamp in origin.stamps.items()}
                for origin in (self, self.restamped())
            )
            return bool(now) and now != then
        return False

    def has_as_before(self, inside: PurePath, earlier: "Origin") -> bool:
        """Whether the file at this path in the folder, or the archive with it, is unchanged."""
        keys = (_digest("/".join(path.parts)) for path in (inside, *inside.parents))
        return any(self.stamps.get(key, ()) == earlier.stamps.get(key) for key in keys)


def _is_index(name: str) -> bool:
    """An index is no source to follow, and may be kept in its own folder."""
    return name.lower().endswith(".npz")


def _digest(inside: str) -> str:
    return hashlib.blake2b(inside.encode(errors="surrogatepass"), digest_size=8).hexdigest()


def _stamps(entry: Path | os.DirEntry[str], inside: str) -> Iterator[tuple[str, list[int]]]:
    if not entry.is_dir():
        status = entry.stat()
        yield _digest(inside), [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
        return
    for child in list(os.scandir(entry)):
        is_there = child.is_file() or child.is_dir(follow_symlinks=False)
        if is_there and not (_is_index(child.name) or _is_passed_over([child.name])):
            yield from _stamps(child, f"{inside}/{child.name}" if inside else child.name)


def listed_files(sources: Sequence[Path], left_out: Sequence[Path] = ()) -> dict[str, Listing]:
    """The files by label, less hidden ones, what tools generate, and a platform's paperwork."""
    files, ours, foreign, unpacker = {}, [], {}, _Unpacker()
    for source in sources:
        if not source.exists() and len(sources) == 1:
            raise HowfarError(f"cannot read {source}: there is no such file or folder")
        if source.is_dir():
            members = _in_folder(source, left_out, unpacker)
        elif is_zip(source):
            members = unpacker.members(source, PurePath(), str(source))
        else:
            files[source.as_posix()] = Listing(source, None, partial(read_bytes, source))
            continue
        for inside, read in members:
            label = (inside if len(sources) == 1 else source / inside).as_posix()
            if inside.suffix.lower() in (".html", ".htm") and _is_our_page(source / inside, read):
                ours.append(label)
            elif receipt := _RECEIPT.fullmatch(label):
                if typed := _TYPED.search(content := read()):  # the text box gives HTML
                    path = (source / inside).with_suffix(".html")
                    files[label] = Listing(path, inside, partial(bytes, typed[1]))
                elif not _NOTHING_TYPED.search(content):
                    foreign[label] = receipt[1]
            else:
                files[label] = Listing(source / inside, inside, read)
    owners = {"".join(label.rpartition("_attempt_")[:2]) for label in files}
    if unread := [label for label, owner in foreign.items() if owner not in owners]:
        warn(f"unread: {listing(unread, 50)} (Blackboard's text box is found only in English)")
    if ours:
        warn(f"passed over howfar's own reports: {listing(ours, 50)}")
    if unpacker.refused:
        warn(f"left out {listing(unpacker.refused, 50)}")
    return files


def _is_our_page(path: Path, read: Callable[[], bytes]) -> bool:
    """Whether howfar wrote it. Any other page is somebody's work, and safe from our outputs."""
    # A fault is named when the file is read as a document.
    with suppress(Exception), path.open("rb") if path.is_file() else io.BytesIO(read()) as page:
        if _OUR_MARK in page.read(1000):
            return True
    before_reading(path)
    return False


def _is_passed_over(parts: Sequence[str]) -> bool:
    is_hidden = any(part.startswith((".", "~$")) or part in _GENERATED for part in parts)
    return is_hidden or bool(_PAPERWORK.fullmatch(parts[-1]))


def _in_folder(folder: Path, left_out: Sequence[Path], unpacker: "_Unpacker") -> _Members:
    root = folder.resolve()
    apart = [path.resolve() for path in left_out]
    apart = [path for path in apart if path.is_relative_to(root) and path != root]
    for path in sorted(folder.rglob("*")):
        inside, real = path.relative_to(folder), path.resolve()
        if path.is_dir() or _is_passed_over(inside.parts) or any(map(real.is_relative_to, apart)):
            continue
        if not real.is_relative_to(root):
            unpacker.refused.append(f"{inside} (a link that leads out of the folder)")
        elif path.exists() and not path.is_file():  # a pipe would never end
            unpacker.refused.append(f"{inside} (no plain file)")
        elif is_zip(path):
            yield from unpacker.members(path, inside, str(path))
        else:
            yield inside, partial(read_bytes, path)


class _Unpacker:
    """Keeps count of all the archives of one source. `zipfile` reads no more than a member says."""

    def __init__(self) -> None:
        self.size = self.count = 0
        self.refused: list[str] = []

    def members(
        self, file: Path | IO[bytes], under: PurePath, title: str, depth: int = 1
    ) -> _Members:
        try:
            archive = zipfile.ZipFile(
                io.BytesIO(read_bytes(file)) if isinstance(file, Path) else file
            )
        except (zipfile.BadZipFile, ValueError, NotImplementedError):
            if not under.parts:
                raise HowfarError(f"{title} is damaged, or is no zip archive") from None
            self.refused.append(f"{under} (damaged)")
            return
        members = {}
        for member in archive.infolist():
            steps = re.split(r"[/\\]", member.filename)
            parts = [step for step in steps if step not in ("", ".", "..")]
            if parts and not member.is_dir() and not _is_passed_over(parts):
                name = under.joinpath(*parts)
                numbered = (name.with_stem(f"{name.stem} ({at})") for at in count(2))
                members[next(one for one in chain([name], numbered) if one not in members)] = member
        self.size += sum(member.file_size for member in members.values())
        self.count += len(members)
        if self.size > MOST_UNPACKED_BYTES or self.count > MOST_PACKED_FILES:
            raise HowfarError(
                f"{title} passes the limit for archives, which is {MOST_UNPACKED_BYTES / 1e9:g} GB "
                f"unpacked and {MOST_PACKED_FILES:,} files; unpack what is to be compared"
            )
        for inside, member in sorted(members.items()):
            if not is_zip(inside):
                yield inside, partial(archive.read, member)
            elif depth == MOST_NESTED:
                self.refused.append(f"{inside} (archives are opened only {MOST_NESTED} deep)")
            else:
                try:
                    packed = io.BytesIO(archive.read(member))
                except Exception as error:  # such as a password, or damage
                    self.refused.append(f"{inside} ({error})")
                else:
                    yield from self.members(packed, inside, title, depth + 1)
