"""A program's language, from its file's name."""

import re
from functools import cache
from pathlib import PurePath

# Pygments also knows these families, which hold data, prose or settings.
_NO_PROGRAMS = (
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
