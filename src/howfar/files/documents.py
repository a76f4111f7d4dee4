"""The text of documents on disk."""

import io
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from howfar.errors import HowfarError, Option, install_hint, listing, warn
from howfar.files.languages import language_of
from howfar.files.text import decode, read_bytes, require_sane_archive
from howfar.runtime import pool

_BLOCKS = [
    "p",
    "div",
    "br",
    "li",
    "td",
    "th",
    "tr",
    "pre",
    "blockquote",
    "title",
    "section",
    "dd",
    "dt",
]


_GENERATED = {"__pycache__", "__MACOSX", "node_modules", "site-packages"}

_WORD_MARKS = {
    "tab": "\t",
    "ptab": "\t",
    "br": "\n",
    "cr": "\n",
    "noBreakHyphen": "-",
    "txbxContent": "\n",
}
# Deleted and moved text, formatting, readings above characters, and a text box's second copy.
_WORD_UNSHOWN = {"del", "moveFrom", "pPr", "rPr", "rt", "Fallback"}

_pdfium_lock = threading.Lock()  # PDFium allows one call at a time, even on different documents


def _office(module: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise HowfarError(f"it needs {install_hint('office')}") from None


def _html(raw: bytes, title: str, encoding: str | None) -> str:
    from bs4 import BeautifulSoup

    page = BeautifulSoup(io.StringIO(decode(raw, title, encoding, is_html=True)), "html.parser")
    for block in page.find_all([*_BLOCKS, *(f"h{level}" for level in range(1, 7))]):
        block.insert(0, "\n")  # blocks part words, and <b> or <a> in the middle of one does not
        block.append("\n")
    return page.get_text()


def _pdf(raw: bytes, title: str, encoding: str | None) -> str:
    pages = []
    # Each object is closed here, since the garbage collector would do so outside the lock.
    with _pdfium_lock, closing(_office("pypdfium2").PdfDocument(raw)) as document:
        for number in range(len(document)):
            with closing(document[number]) as page, closing(page.get_textpage()) as text:
                pages.append(text.get_text_bounded())
    return re.sub("[\x02\ufffe]", "", "\n".join(pages))  # PDFium's marks for a word cut in two


def _docx(raw: bytes, title: str, encoding: str | None) -> str:
    """All that Word shows of the body and the notes, with tracked changes accepted."""
    require_sane_archive(raw, title)
    document = _office("docx").Document(io.BytesIO(raw))
    roots = [document.element.body]
    for relation in document.part.rels.values():
        if relation.reltype.endswith(("/footnotes", "/endnotes")):
            roots.append(_office("docx.oxml").parse_xml(relation.target_part.blob))
    return "".join(piece for root in roots for piece in _shown(root))


def _shown(element: Any) -> Iterator[str]:
    for child in element:
        tag = str(child.tag).rpartition("}")[2]
        if tag == "t":
            yield child.text or ""
        elif tag not in _WORD_UNSHOWN:
            yield _WORD_MARKS.get(tag, "")
            yield from _shown(child)
            yield "\n" if tag in ("p", "txbxContent") else ""


READERS: dict[str, Callable[[bytes, str, str | None], str]] = {
    ".txt": decode,
    ".md": decode,
    ".html": _html,
    ".htm": _html,
    ".pdf": _pdf,
    ".docx": _docx,
}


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


class Listing(NamedTuple):
    """A file, and its path within the folder given. A file given by name has none."""

    path: Path
    inside: Path | None


def listed_files(sources: Sequence[Path], left_out: Sequence[Path] = ()) -> dict[str, Listing]:
    """By label. Hidden files, Word's lock files, and what tools generate are passed over."""
    files, apart = {}, [path.resolve() for path in left_out]
    for source in sources:
        if not source.exists() and len(sources) == 1:
            raise HowfarError(f"cannot read {source}: there is no such file or folder")
        if not source.is_dir():
            files[source.as_posix()] = Listing(source, None)
            continue
        inner = [
            path
            for path in apart
            if path.is_relative_to(source.resolve()) and path != source.resolve()
        ]
        for path in sorted(source.rglob("*")):
            inside = path.relative_to(source)
            is_hidden = any(
                part.startswith((".", "~$")) or part in _GENERATED for part in inside.parts
            )
            if not (path.is_dir() or is_hidden or any(map(path.resolve().is_relative_to, inner))):
                files[(inside if len(sources) == 1 else path).as_posix()] = Listing(path, inside)
    return files


def are_programs(files: dict[str, Listing]) -> bool:
    """Whether at least as many of the files are programs as are prose."""
    others = [path for path, _ in files.values() if path.suffix.lower() not in READERS]
    return sum(language_of(path) is not None for path in others) >= max(1, len(files) - len(others))


def _languages(files: dict[str, Listing], language: str | None) -> dict[str, str | None]:
    """The files that are read as code, each with its language."""
    found = {label: language_of(path) for label, (path, _) in files.items()}
    if language is not None:
        return {
            label: language
            for label, (path, inside) in files.items()
            if found[label]
            or inside is None
            or path.suffix.lower() in ("", ".txt")
            or not any(found.values())
        }
    if not any(found.values()):  # such as a course in HTML and CSS
        found = {
            label: language_of(path, programs_only=False) for label, (path, _) in files.items()
        }
    if not any(found.values()):
        raise HowfarError(
            "no file's name says which language it is in; give that as ", Option("language")
        )
    return {label: own for label, own in found.items() if own}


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
            for label, (path, inside) in files.items()
            if inside is None or path.suffix.lower() in READERS
        }
    for label, (path, inside) in files.items():
        if inside is not None and path.exists() and not path.is_file():  # a pipe would never end
            chosen.pop(label, None)
    texts: dict[str, str] = {}
    stretches: dict[str, list[Stretch]] = {}
    failures = []
    with pool.progress("reading", len(chosen)) as advance:
        for label, own in chosen.items():
            (path, inside), name = files[label], label.encode(errors="backslashreplace").decode()
            reader = decode if code else READERS.get(path.suffix.lower(), decode)
            try:
                text = reader(read_bytes(path), "it", encoding)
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
        warn(f"left out {listing(failures, 50)}")
    if others := [label for label in files if label not in chosen]:
        warn(f"passed over files of other kinds: {listing(others)}")
    return Read(list(texts), list(texts.values()), list(stretches.values()))
