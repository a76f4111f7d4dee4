"""A program's language, from its file's name."""

from functools import cache
from pathlib import Path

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
}


def language_of(path: Path, programs_only: bool = True) -> str | None:
    return _by_suffix(path.suffix.lower(), programs_only) if path.suffix else None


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
