"""The text of a web page, a PDF, a Word file, a mail, RTF or LaTeX."""

import io
import posixpath
import re
import threading
import unicodedata
import zipfile
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any
from xml.etree import ElementTree

import numpy as np

from howfar.core.messages import HowfarError, install_hint
from howfar.core.reading import decode, require_sane_archive

_BLOCKS = re.compile("^(p|div|br|li|td|th|tr|pre|blockquote|title|section|dd|dt|h[1-6])$")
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

# TeX draws an accent as a glyph of its own, before its letter.
_ACCENTS = dict(
    zip(
        "\u00b4`\u00a8\u02c6\u02dc\u00af\u02d8\u02d9\u02da\u02dd\u02c7\u00b8\u02db",
        "\u0301\u0300\u0308\u0302\u0303\u0304\u0306\u0307\u030a\u030b\u030c\u0327\u0328",
        strict=True,
    )
)
# Where it stands beside its letter, only what cannot be an apostrophe or a quotation mark is one.
_LOOSE_ACCENT = re.compile("([\u00b4\u00a8\u02c6\u02dc]|(?<=[a-z])`)([aeiouAEIOU\u0131])")
_CUT_WORD = re.compile(r"(?<!\w)\w*\x02\w*")
_TITLE = re.compile(r"(?m)^\s*\\title\{(?:[^{}]|\{[^{}]*\})*\}")
_LINK = re.compile(r"\\href\{[^{}]*\}")  # on which pylatexenc fails
_MOST_WORDS_OF_A_STAMP = 20
_pdfium_lock = threading.Lock()  # PDFium allows one call at a time, even on different documents


def _html(raw: bytes, title: str, encoding: str | None) -> str:
    from bs4 import BeautifulSoup

    page = BeautifulSoup(io.StringIO(decode(raw, title, encoding, is_html=True)), "html.parser")
    for block in page.find_all(_BLOCKS):
        block.insert(0, "\n")  # blocks part words, and <b> or <a> in the middle of one does not
        block.append("\n")
    return page.get_text()


def _pdf(raw: bytes, title: str, encoding: str | None) -> str:
    try:
        import pypdfium2
    except ImportError:
        raise HowfarError(f"it needs {install_hint('office')}") from None
    pages, has_picture = [], False
    # Each object is closed here, since the garbage collector would do so outside the lock.
    with _pdfium_lock, closing(pypdfium2.PdfDocument(raw)) as document:
        for number in range(len(document)):
            with closing(document[number]) as page, closing(page.get_textpage()) as text:
                pages.append(_page_text(text, pypdfium2.raw))
                if not number:
                    has_picture = any(page.get_objects([pypdfium2.raw.FPDF_PAGEOBJ_IMAGE]))
    whole = re.sub("[\x02\ufffe]", "\x02", "\n".join(pages))  # PDFium's marks for a word cut in two
    words = set(re.findall(r"[^\W\d]+", _CUT_WORD.sub("", whole).lower()))

    def mended(cut: re.Match[str]) -> str:
        """The hyphen is the word's own if the text has both halves as words, and not the whole."""
        halves = cut[0].lower().split("\x02")
        is_compound = words.issuperset(halves) and "".join(halves) not in words
        return cut[0].replace("\x02", "-" if is_compound else "")

    whole = _CUT_WORD.sub(mended, whole)
    if len(words) < _MOST_WORDS_OF_A_STAMP and (has_picture or "scan" in "".join(words)):
        raise HowfarError("a scan, with no text but a stamp")
    return _LOOSE_ACCENT.sub(lambda match: _accented(match[2], match[1]), whole)


def _page_text(text: Any, pdfium: Any) -> str:
    """A page's text, with each accent that is a glyph of its own put on its letter."""
    if not any(map((whole := text.get_text_bounded()).__contains__, _ACCENTS)):
        return whole
    glyphs = [chr(pdfium.FPDFText_GetUnicode(text, at)) for at in range(text.count_chars())]
    left, bottom, right, top = np.array(list(map(text.get_charbox, range(len(glyphs))))).T
    is_letter = np.array([glyph.isalpha() and glyph not in _ACCENTS for glyph in glyphs])
    for at in [at for at, glyph in enumerate(glyphs) if glyph in _ACCENTS]:
        across, up = (left[at] + right[at]) / 2, (bottom[at] + top[at]) / 2
        away = np.abs(up - (bottom + top) / 2)
        under = is_letter & (left <= across) & (across <= right) & (away < 1.2 * (top - bottom))
        if under.any():
            letter = int(np.where(under, away, np.inf).argmin())
            glyphs[letter], glyphs[at] = _accented(glyphs[letter], glyphs[at]), ""
    return "".join(glyphs).encode("utf-16", "surrogatepass").decode("utf-16", "ignore")


def _accented(letter: str, accent: str) -> str:
    return unicodedata.normalize("NFC", letter.replace("\u0131", "i") + _ACCENTS[accent])


def _docx(raw: bytes, title: str, encoding: str | None) -> str:
    """All that Word shows of the body and the notes, with tracked changes accepted.

    Tags go by their local names, which are the same in Strict Open XML. No picture is opened.
    """
    require_sane_archive(raw, title)
    with zipfile.ZipFile(io.BytesIO(raw)) as package:
        (body,) = _related(package, "", "/officeDocument")
        parts = [body, *_related(package, body, "/footnotes", "/endnotes")]
        roots = [ElementTree.fromstring(package.read(part)) for part in parts]
    return "".join(piece for root in roots for piece in _shown(root))


def _related(package: zipfile.ZipFile, part: str, *kinds: str) -> list[str]:
    """The parts of these kinds that a part refers to, as far as they are there."""
    folder, name = posixpath.split(part)
    listing, members = posixpath.join(folder, "_rels", f"{name}.rels"), package.namelist()
    links = list(ElementTree.fromstring(package.read(listing))) if listing in members else []
    targets = [link.get("Target", "") for link in links if link.get("Type", "").endswith(kinds)]
    paths = [posixpath.normpath(posixpath.join(folder, target)).lstrip("/") for target in targets]
    return [path for path in paths if path in members]


def _shown(element: Any) -> Iterator[str]:
    for child in element:
        tag = str(child.tag).rpartition("}")[2]
        if tag == "t":
            yield child.text or ""
        elif tag not in _WORD_UNSHOWN:
            yield _WORD_MARKS.get(tag, "")
            yield from _shown(child)
            yield "\n" if tag in ("p", "txbxContent") else ""


def _latex(raw: bytes, title: str, encoding: str | None) -> str:
    """The title and the body."""
    from pylatexenc.latex2text import (
        EnvironmentTextSpec,
        LatexNodes2Text,
        MacroTextSpec,
        get_default_latex_context_db,
    )

    def as_typed(node: Any) -> str:
        return str(getattr(node.nodeargd, "verbatim_text", ""))

    # The library drops the words of the first kind, and makes words up for the second.
    shown = "texttt", "textsf", "textmd", "textup", "mbox", "title"
    silent = "maketitle", "includegraphics", "today", "cite", "citep", "citet", "ref"
    macros = [MacroTextSpec(name, discard=name in silent) for name in shown + silent]
    macros.append(MacroTextSpec("verb", as_typed))
    context = get_default_latex_context_db()
    verbatim = EnvironmentTextSpec("verbatim", as_typed)
    context.add_context_category("prose", macros, [verbatim], prepend=True)
    *preamble, body = decode(raw, title, encoding).split("\\begin{document}", 1)
    source = "\n".join([*_TITLE.findall("".join(preamble)), _LINK.sub("", body)])
    return str(LatexNodes2Text(context).latex_to_text(source))


def _mail(raw: bytes, title: str, encoding: str | None) -> str:
    """The subject and the body. Addresses and attachments are no part of the text."""
    import email.policy

    message = email.message_from_bytes(raw, policy=email.policy.default)
    if (body := message.get_body(("plain", "html"))) is None:
        return str(message["subject"] or "")
    read = _html if body.get_content_subtype() == "html" else decode
    content: Any = body.get_payload(decode=True)
    # These two are what mailers write when they do not know.
    declared = body.get_content_charset("us-ascii")
    charset = encoding if declared in ("us-ascii", "unknown-8bit") else declared
    return f"{message['subject'] or ''}\n{read(content, title, charset)}"


def _rtf(raw: bytes, title: str, encoding: str | None) -> str:
    from striprtf.striprtf import rtf_to_text

    return str(rtf_to_text(decode(raw, title, encoding), errors="replace"))


READERS: dict[str, Callable[[bytes, str, str | None], str]] = {
    ".txt": decode,
    ".md": decode,
    ".html": _html,
    ".htm": _html,
    ".pdf": _pdf,
    ".docx": _docx,
    ".tex": _latex,
    ".eml": _mail,
    ".rtf": _rtf,
}
