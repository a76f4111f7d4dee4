"""The text of documents on disk."""

import io
from collections.abc import Callable, Iterable
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any

from howfar import pool
from howfar.errors import HowfarError, install_hint, listing, warn
from howfar.files.text import decode, read_bytes, require_sane_archive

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
    document = _office("pypdfium2").PdfDocument(raw)
    try:
        text = "\n".join(page.get_textpage().get_text_bounded() for page in document)
    finally:
        document.close()
    return text.replace("\x02", "").replace("\ufffe", "")  # PDFium's marks for a word cut in two


def _docx(raw: bytes, title: str, encoding: str | None) -> str:
    require_sane_archive(raw, title)
    body = _office("docx").Document(io.BytesIO(raw)).element.body
    return "\n".join(paragraph.text for paragraph in body.xpath(".//w:p"))


READERS: dict[str, Callable[[bytes, str, str | None], str]] = {
    ".txt": decode,
    ".md": decode,
    ".html": _html,
    ".htm": _html,
    ".pdf": _pdf,
    ".docx": _docx,
}


def _listed(sources: list[Path]) -> tuple[dict[str, Path], list[str]]:
    """Files by label, and those passed over. Hidden files and Word's lock files are neither."""
    files, others = {}, []
    for source in sources:
        if not source.exists() and len(sources) == 1:
            raise HowfarError(f"cannot read {source}: there is no such file or folder")
        if not source.is_dir():
            files[source.as_posix()] = source
            continue
        for path in sorted(source.rglob("*")):
            inside = path.relative_to(source)
            if not path.is_dir() and not any(part.startswith((".", "~$")) for part in inside.parts):
                label = (inside if len(sources) == 1 else path).as_posix()
                if path.suffix.lower() in READERS and (path.is_file() or not path.exists()):
                    files[label] = path
                else:
                    others.append(label)
    return files, others


def read_documents(
    source: str | PathLike[str] | Iterable[str | PathLike[str]], encoding: str | None
) -> tuple[list[str], list[str]]:
    """Labels and texts."""
    sources = [Path(source)] if isinstance(source, str | PathLike) else list(map(Path, source))
    files, others = _listed(sources)
    texts, failures = {}, []
    with pool.progress("reading", len(files)) as advance:
        for label, path in files.items():
            label = label.encode(errors="backslashreplace").decode()  # a name may be any bytes
            try:
                text = READERS.get(path.suffix.lower(), decode)(read_bytes(path), "it", encoding)
            except Exception as error:  # parsers raise all sorts; the rest go on
                failures.append(f"{label} ({error or type(error).__name__})")
                continue
            if text.strip():
                texts[label] = text
            else:
                failures.append(f"{label} (no text)")
            advance(1)
    if not texts:
        found = (
            f"could not read {listing(failures)}"
            if failures
            else f"found no {', '.join(READERS)} file"
        )
        raise HowfarError(f"there are no documents in {listing(sources)}: {found}")
    if failures:
        warn(f"left out {listing(failures, 50)}")
    if others:
        warn(f"passed over files of other kinds: {listing(others)}")
    return list(texts), list(texts.values())
