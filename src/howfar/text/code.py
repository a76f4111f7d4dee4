"""Programs as tokens that renaming, layout and comments do not change."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from pygments import lexers
from pygments.token import Comment, Name, Operator, Punctuation, String
from pygments.util import ClassNotFound

from howfar.errors import HowfarError, suggestion

_ANY_NAME = "\N{LEFT ANGLE BRACKET}name\N{RIGHT ANGLE BRACKET}"


@cache
def lexer_for(language: str) -> Any:
    try:
        return lexers.get_lexer_by_name(language)
    except ClassNotFound:
        known = (alias for _, aliases, _, _ in lexers.get_all_lexers() for alias in aliases)
        raise HowfarError(
            f"there is no language {language!r}; {suggestion(language, known)}"
        ) from None


def code_tokens(text: str, language: str) -> Iterator[tuple[str, int, int]]:
    """Each token as it is compared, and where it starts and ends."""
    plain = text.replace("\r\n", " \n").replace("\r", "\n") + "\n"  # so that places stay the same
    last, end = "", 0
    for _, kind, value in lexer_for(language).get_tokens_unprocessed(plain):
        start, end = end, end + len(value)
        if kind in Comment or kind in String.Doc or not value.strip(" \t\n\f\\\ufeff"):
            continue
        if kind in Name or kind in String:
            is_renamable = kind in Name and last != "."
            last = _ANY_NAME if is_renamable else " ".join(value.replace("'", '"').split())
            yield last, start, end
            continue
        # Lexers join marks that touch, such as ");", and keywords such as "not in".
        for found in re.finditer(
            r"\w+|\S" if kind in Punctuation or kind in Operator else r"\S+", value
        ):
            last = found[0]
            yield last, start + found.start(), start + found.end()
