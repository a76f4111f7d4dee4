"""The text of documents on disk, and the language of programs."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import PurePath
from typing import NamedTuple

from howfar.core import resources
from howfar.core.messages import HowfarError, Option, listing, warn
from howfar.core.reading import decode
from howfar.text.listing import Listing
from howfar.text.prose import READERS

# Pygments also knows these families, which hold data, prose or settings.
_NO_PROGRAMS = (
    "bibtex",
    "configs",
    "css",
    "data",
    "diff",
    "html",
    "make",
    "markup",
    "special",
    "templates",
    "textfmts",
)
# Where several languages share a suffix, the one that is taught.
_TAUGHT = {
    ".h": "cpp",
    ".m": "matlab",
    ".pl": "perl",
    ".r": "r",
    ".sql": "sql",
    ".v": "verilog",
    ".s": "gas",
    ".fs": "fsharp",
    ".vue": "vue",
    ".ipynb": "python",
    ".rmd": "r",
    ".qmd": "r",
}
# The others, and a line that gives each away.
_RIVALS = {
    ".pl": {"prolog": r"^:-|^[a-z]\w*(\(.*\))?\s*(:-|-->)|^[a-z]\w*\(.*\)\.\s*$"},
    ".m": {"objective-c": r"^\s*(#import|#include|@interface|@implementation)\b"},
    ".fs": {"glsl": r"^\s*(#version|uniform|void\s+main)\b", "forth": r"^: \S+ "},
    ".v": {"coq": r"^(Theorem|Lemma|Require|Definition|Fixpoint)\b"},
}
NOTEBOOKS = (".ipynb", ".rmd", ".qmd")
_CHUNK = re.compile(r"^[ \t]*(`{3,})[ \t]*\{(\w+).*?\n(.*?)^[ \t]*\1[ \t\r]*$", re.M | re.S)
_FRONT_MATTER = re.compile(r"\A---\s*\n.*?\n---\s*\n", re.S)
_MAGIC = re.compile(r"[ \t]*(%%?[A-Za-z]|![^=])")
_STRINGS_AND_COMMENTS = re.compile(r"""\"[^"]*\"|'[^']*'|#.*""")
# These come with programs, and do not make a folder one of prose.
_BESIDE_PROGRAMS = re.compile(r"(?i)readme|licen[cs]e|requirements|cmakelists|changelog|authors")


def language_of(path: PurePath, programs_only: bool = True) -> str | None:
    return _by_suffix(path.suffix.lower(), programs_only) if path.suffix else None


def language_shown_by(text: str, suffix: str) -> str | None:
    """Another language than the usual one for this suffix, if the program is plainly in it."""
    signs = _RIVALS.get(suffix, {})
    return next((name for name, sign in signs.items() if re.search(sign, text, re.M)), None)


@cache
def _by_suffix(suffix: str, programs_only: bool) -> str | None:
    from pygments.lexers import find_lexer_class_for_filename

    if suffix in _TAUGHT:
        return _TAUGHT[suffix]
    lexer = find_lexer_class_for_filename(f"file{suffix}")
    if lexer is None or not lexer.aliases or suffix in (".txt", ".md") or suffix[1:].isdigit():
        return None
    is_program = lexer.__module__.rpartition(".")[2] not in _NO_PROGRAMS
    return lexer.aliases[0] if is_program or not programs_only else None


def _notebook(text: str, suffix: str) -> tuple[str, str, str]:
    """A notebook's prose, its code, and the language of that. Outputs are no part of it."""
    if suffix != ".ipynb":
        chunks = _CHUNK.findall(text)
        prose = _FRONT_MATTER.sub("", _CHUNK.sub("", text))
        programs = [(name, code) for _, name, code in chunks if _program_named(name)]
        language = max(programs, key=lambda chunk: len(chunk[1]))[0].lower() if programs else "r"
        return prose, "\n".join(code for _, code in programs), language
    notebook = json.loads(text)
    about = notebook.get("metadata", {})
    named = about.get("language_info", {}).get("name")
    named = named or about.get("kernelspec", {}).get("language")
    prose, code = (
        "\n\n".join(
            "".join(cell["source"]) for cell in notebook["cells"] if cell["cell_type"] == kind
        )
        for kind in ("markdown", "code")
    )
    named = str(named or "python").lower()
    language = _program_named(named) or _program_named(named.rstrip("0123456789.")) or "python"
    return prose, _without_magics(code) if language == "python" else code, language


def _program_named(name: str) -> str | None:
    """The name, if it is of a language for programs."""
    from pygments.lexers import find_lexer_class_by_name

    with suppress(ValueError):
        family = find_lexer_class_by_name(name).__module__.rpartition(".")[2]
        return None if family in _NO_PROGRAMS else name
    return None


def _without_magics(code: str) -> str:
    """Inside brackets, or after a backslash, a line that begins with % is no magic."""
    lines, depth = [""], 0
    for line in code.split("\n"):
        is_magic = depth <= 0 and not lines[-1].endswith("\\") and _MAGIC.match(line)
        lines.append("" if is_magic else line)
        bare = _STRINGS_AND_COMMENTS.sub("", lines[-1])
        depth = max(0, depth + sum(map(bare.count, "([{")) - sum(map(bare.count, ")]}")))
    return "\n".join(lines[1:])


class Stretch(NamedTuple):
    """The part of a document's text that came from one file."""

    name: str
    start: int
    end: int
    language: str | None


def prose_among(paths: Sequence[PurePath]) -> int:
    """How many of the files are prose in their own right."""
    return sum(
        path.suffix.lower() in READERS and not _BESIDE_PROGRAMS.match(path.name) for path in paths
    )


def are_programs(paths: Sequence[PurePath]) -> bool:
    """Whether at least as many of the files are programs as are prose."""
    others = [path for path in paths if path.suffix.lower() not in READERS]
    return sum(language_of(path) is not None for path in others) >= max(1, prose_among(paths))


def paths_of(files: dict[str, Listing]) -> list[PurePath]:
    return [file.path for file in files.values()]


def _languages(files: dict[str, Listing], language: str | None) -> dict[str, str | None]:
    """The files that are read as code, each with its language."""
    by_suffix = {label: language_of(file.path) for label, file in files.items()}
    has_programs = any(by_suffix.values())
    if language is not None:
        return {
            label: language
            for label, file in files.items()
            if by_suffix[label]
            or file.inside is None
            or file.path.suffix.lower() in ("", ".txt")
            or not has_programs
        }
    if not has_programs:  # such as a course in HTML and CSS
        by_suffix = {
            label: language_of(file.path, programs_only=False) for label, file in files.items()
        }
    if not any(by_suffix.values()):
        raise HowfarError(
            f"no file's name says which language it is in; give that as {Option('language')}"
        )
    return {label: name for label, name in by_suffix.items() if name}


def chosen_files(
    files: dict[str, Listing], code: bool, language: str | None, all_files: bool
) -> dict[str, str | None]:
    """The files to read: the programs, each with its language, or the prose, or both."""
    prose: dict[str, str | None] = {
        label: None
        for label, file in files.items()
        if file.inside is None or file.path.suffix.lower() in (*READERS, *NOTEBOOKS)
    }
    if not all_files:
        return _languages(files, language) if code and files else prose
    programs = {
        label: name
        for label, file in files.items()
        if file.path.suffix.lower() not in READERS and (name := language_of(file.path))
    }
    both = prose | programs if are_programs(paths_of(files)) else programs | prose
    return {label: both[label] for label in files if label in both}


def _text_of(
    file: Listing, encoding: str | None, language: str | None, is_told: bool
) -> tuple[str, str | None]:
    """The text, and for code its language, which the text itself may settle."""
    if file.known is not None and (file.known[1] is None) == (language is None):
        return file.known
    raw, suffix = file.read(), file.path.suffix.lower()
    if suffix in NOTEBOOKS:
        prose, code, shown = _notebook(decode(raw, "it", encoding), suffix)
        return (prose, None) if language is None else (code, language if is_told else shown)
    if language is None:
        return READERS.get(suffix, decode)(raw, "it", encoding), None
    text = decode(raw, "it", encoding)
    return text, language if is_told else language_shown_by(text, suffix) or language


def read_documents(
    files: dict[str, Listing],
    title: str,
    encoding: str | None,
    chosen: dict[str, str | None],
    is_told: bool,
    by_folder: bool,
) -> tuple[dict[str, str], list[list[Stretch]]]:
    """The texts of the chosen files by label, and the files that make up each.

    With `by_folder`, those under each top folder are one document. `is_told` says that the user
    named the language, so that no file's text overrules it.
    """
    texts: dict[str, str] = {}
    stretches: dict[str, list[Stretch]] = {}
    failures = []
    with resources.progress("reading", len(chosen)) as advance:
        for label, file_language in chosen.items():
            inside, name = files[label].inside, label.encode(errors="backslashreplace").decode()
            try:
                text, file_language = _text_of(files[label], encoding, file_language, is_told)
            except Exception as error:  # parsers raise all sorts; the rest go on
                failures.append(f"{name} ({error or type(error).__name__})")
                continue
            if not text.strip():
                failures.append(f"{name} (no text)")
                continue
            owner = name.rsplit("/", len(inside.parts) - 1)[0] if by_folder and inside else name
            before = texts[owner] + "\n" if owner in texts else ""
            texts[owner] = before + text
            stretch = Stretch(name, len(before), len(texts[owner]), file_language)
            stretches.setdefault(owner, []).append(stretch)
            advance(1)
    if not texts:
        reason = f"found no {', '.join(READERS)} file, and no program"
        if failures:
            reason = f"could not read {listing(failures)}"
        raise HowfarError(f"there are no documents in {title}: {reason}")
    if failures:
        warn(f"left out as unread: {listing(failures, 50)}")
    if others := [label for label in files if label not in chosen]:
        warn(f"passed over files of other kinds: {listing(others)}")
    return texts, list(stretches.values())
