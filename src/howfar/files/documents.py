"""The text of documents on disk."""

import re
from typing import NamedTuple

from howfar.errors import HowfarError, Option, listing, warn
from howfar.files.languages import language_of, language_shown_by
from howfar.files.listing import Listing
from howfar.files.notebooks import NOTEBOOKS, read_notebook
from howfar.files.prose import READERS
from howfar.files.text import decode
from howfar.runtime import pool

# These come with programs, and do not make a folder one of prose.
_BESIDE_PROGRAMS = re.compile(r"(?i)readme|licen[cs]e|requirements|cmakelists|changelog|authors")


class Stretch(NamedTuple):
    """The part of a document's text that came from one file."""

    name: str
    start: int
    end: int
    language: str | None


class Read(NamedTuple):
    """Documents from disk. One may be several files, end to end."""

    labels: list[str]
    texts: list[str]
    files: list[list[Stretch]]


def prose_among(files: dict[str, Listing]) -> int:
    """How many of the files are prose in their own right."""
    paths = [file.path for file in files.values()]
    return sum(
        one.suffix.lower() in READERS and not _BESIDE_PROGRAMS.match(one.name) for one in paths
    )


def are_programs(files: dict[str, Listing]) -> bool:
    """Whether at least as many of the files are programs as are prose."""
    others = [file.path for file in files.values() if file.path.suffix.lower() not in READERS]
    return sum(language_of(path) is not None for path in others) >= max(1, prose_among(files))


def _languages(files: dict[str, Listing], language: str | None) -> dict[str, str | None]:
    """The files that are read as code, each with its language."""
    found = {label: language_of(path) for label, (path, _, _) in files.items()}
    if language is not None:
        return {
            label: language
            for label, (path, inside, _) in files.items()
            if found[label]
            or inside is None
            or path.suffix.lower() in ("", ".txt")
            or not any(found.values())
        }
    if not any(found.values()):  # such as a course in HTML and CSS
        found = {
            label: language_of(path, programs_only=False) for label, (path, _, _) in files.items()
        }
    if not any(found.values()):
        raise HowfarError(
            "no file's name says which language it is in; give that as ", Option("language")
        )
    return {label: own for label, own in found.items() if own}


def _text_of(
    file: Listing, encoding: str | None, language: str | None, is_told: bool
) -> tuple[str, str | None]:
    """The text, and for code its language, which the text itself may settle."""
    raw, suffix = file.read(), file.path.suffix.lower()
    if suffix in NOTEBOOKS:
        notebook = read_notebook(decode(raw, "it", encoding), suffix)
        if language is None:
            return notebook.prose, None
        return notebook.code, language if is_told else notebook.language
    if language is None:
        return READERS.get(suffix, decode)(raw, "it", encoding), None
    text = decode(raw, "it", encoding)
    return text, language if is_told else language_shown_by(text, suffix) or language


def read_documents(
    files: dict[str, Listing],
    title: str,
    encoding: str | None,
    code: bool,
    language: str | None,
    by_folder: bool,
) -> Read:
    """With `by_folder`, the files under each top folder are one document."""
    if code and files:
        chosen = _languages(files, language)
    else:
        chosen = {
            label: None
            for label, (path, inside, _) in files.items()
            if inside is None or path.suffix.lower() in (*READERS, *NOTEBOOKS)
        }
    texts: dict[str, str] = {}
    stretches: dict[str, list[Stretch]] = {}
    failures = []
    with pool.progress("reading", len(chosen)) as advance:
        for label, own in chosen.items():
            inside, name = files[label].inside, label.encode(errors="backslashreplace").decode()
            try:
                text, own = _text_of(files[label], encoding, own, language is not None)
            except Exception as error:  # parsers raise all sorts; the rest go on
                failures.append(f"{name} ({error or type(error).__name__})")
                continue
            if not text.strip():
                failures.append(f"{name} (no text)")
                continue
            owner = name.rsplit("/", len(inside.parts) - 1)[0] if by_folder and inside else name
            before = texts[owner] + "\n" if owner in texts else ""
            texts[owner] = before + text
            stretches.setdefault(owner, []).append(
                Stretch(name, len(before), len(texts[owner]), own)
            )
            advance(1)
    if not texts:
        found = (
            f"could not read {listing(failures)}"
            if failures
            else f"found no {', '.join(READERS)} file, and no program"
        )
        raise HowfarError(f"there are no documents in {title}: {found}")
    if failures:
        warn(f"left out as unread: {listing(failures, 50)}")
    if others := [label for label in files if label not in chosen]:
        warn(f"passed over files of other kinds: {listing(others)}")
    return Read(list(texts), list(texts.values()), list(stretches.values()))
