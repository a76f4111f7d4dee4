"""Programs as tokens that renaming does not change, and tokens that know where they stand."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from pygments import lexers
from pygments.token import Comment, Error, Keyword, Name, Operator, Punctuation, String, Text
from pygments.util import ClassNotFound

from howfar.core import resources
from howfar.core.arrays import Indices
from howfar.core.messages import HowfarError, suggestion
from howfar.text import tokens
from howfar.text.files import Stretch
from howfar.text.tokens import Tokens, intern

_DIRECTIVE = re.compile(r"\s*(#|include|import|<\?\w*|\?>)?\s*")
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


class _Piece(NamedTuple):
    """A token as the lexer gives it."""

    kind: Any
    text: str
    start: int


def code_tokens(text: str, language: str) -> Iterator[tuple[str, int, int]]:
    """Each token as it is compared, and where it starts and ends."""
    plain = text.replace("\r\n", " \n").replace("\r", "\n") + "\n"  # so that places stay the same
    lexer = lexer_for(language)
    pieces = _without_docstrings(_pieces(lexer, plain))
    is_caseless, kept = bool(getattr(lexer, "flags", 0) & re.IGNORECASE), _library_calls(pieces)
    is_caseless |= "pascal" in lexer.aliases
    for at, (kind, value, start) in enumerate(pieces):
        if kind in Name or (
            kind in Keyword and is_caseless and value.isalpha() and len(value) == 1
        ):
            yield value if at in kept else _ANY_NAME, start, start + len(value)
        elif kind in Text or kind in Error:  # some lexers, as for shells, leave names unmarked
            for match in re.finditer(r"([^\W\d]\w*)|\d+|\S", value):
                yield (
                    _ANY_NAME if match[1] else match[0],
                    start + match.start(),
                    start + match.end(),
                )
        elif kind in String:
            yield '"' + " ".join(value.strip("\"'`").split()), start, start + len(value)
        else:
            # Lexers join marks that touch, such as ");", and keywords such as "not in".
            pattern = r"\w+|\S" if kind in Punctuation or kind in Operator else r"\S+"
            for match in re.finditer(pattern, value):
                word = match[0].lower() if is_caseless else match[0]
                yield word, start + match.start(), start + match.end()


def _pieces(lexer: Any, text: str, offset: int = 0, is_macro: bool = False) -> list[_Piece]:
    """The lexer's tokens without comments and layout. A string is one, and a macro is code."""
    pieces: list[_Piece] = []
    end, is_in_string = offset, False
    for _, kind, value in lexer.get_tokens_unprocessed(text):
        start, end = end, end + len(value)
        if kind is Comment.Preproc and not is_macro and not _DIRECTIVE.fullmatch(value):
            pieces += _pieces(lexer, value + "\n", start, is_macro=True)
        elif kind in String and is_in_string:
            pieces[-1] = pieces[-1]._replace(text=pieces[-1].text + value)
        elif (
            (kind in Text or kind in Error)
            and value.strip()
            and pieces
            and pieces[-1].kind is kind
            and pieces[-1].start + len(pieces[-1].text) == start
        ):  # some give a letter at a time
            pieces[-1] = pieces[-1]._replace(text=pieces[-1].text + value)
        elif kind not in Comment and value.strip(" \t\n\f\\\ufeff"):
            pieces.append(_Piece(kind, value, start))
        is_in_string = kind in String and bool(pieces) and pieces[-1].kind in String
    return pieces


def _without_docstrings(pieces: list[_Piece]) -> list[_Piece]:
    """The pieces that are no docstrings.

    Lexers take any long string that begins a line for one, even inside brackets.
    """
    kept, depth = [], 0
    for piece in pieces:
        if piece.kind in Punctuation:
            depth += sum(map(piece.text.count, "([{")) - sum(map(piece.text.count, ")]}"))
        is_quoted = piece.text.lstrip("rRuUbB").startswith(('"', "'"))
        if piece.kind not in String.Doc or (depth > 0 and is_quoted):
            kept.append(piece)
    return kept


def _library_calls(pieces: list[_Piece]) -> set[int]:
    """Where a method is called that the program does not define, and so cannot rename."""
    names = [at for at, piece in enumerate(pieces) if piece.kind in Name]
    members = {at for at in names if at and pieces[at - 1].text.endswith(".")}
    defined = {pieces[at].text for at in names if at not in members}
    return {
        at
        for at in members
        if pieces[at].text not in defined
        and any(after.text.startswith("(") for after in pieces[at + 1 : at + 2])
    }


class Located(NamedTuple):
    """Tokens, and where each starts and ends in its text as typed."""

    tokens: Tokens
    starts: Indices
    ends: Indices


def _prose_tokens(text: str, token: str, stem: str | None) -> tuple[list[str], Indices]:
    """The distinct words, and for each token its word, its start and its end."""
    characters, starts, lengths = tokens.spans(text, token)
    ids, firsts = intern(characters, starts, lengths)
    spelled = map(slice, starts[firsts].tolist(), (starts + lengths)[firsts].tolist())
    words = [tokens.fold(text[span], stem) for span in spelled]
    words = words if stem is None else tokens.stemmer(stem).stemWords(words)
    is_visible = np.array(list(map(bool, words)), bool)[ids]
    return words, np.column_stack([ids, starts, starts + lengths])[is_visible]


def _code_tokens(text: str, language: str) -> tuple[list[str], Indices]:
    numbers: dict[str, int] = {}
    rows = [
        (numbers.setdefault(word, len(numbers)), *at) for word, *at in code_tokens(text, language)
    ]
    return list(numbers), np.array(rows, np.int64).reshape(-1, 3)


def locate(
    texts: Sequence[str], files: Sequence[Sequence[Stretch]], token: str, stem: str | None
) -> Located:
    numbers: dict[str, int] = {}
    parts, bounds, runs = [np.empty((0, 3), np.int64)], [0], [0]
    with resources.progress("reading tokens", len(texts)) as advance:
        for text, stretches in zip(texts, files, strict=True):
            for file in stretches:
                part = text[file.start : file.end]
                if token == "code":
                    words, rows = _code_tokens(part, str(file.language))
                else:
                    words, rows = _prose_tokens(part, token, stem)
                known = [numbers.setdefault(word, len(numbers)) if word else -1 for word in words]
                rows[:, 0] = np.array(known, np.int64)[rows[:, 0]]
                rows[:, 1:] += file.start
                parts.append(rows)
                runs.append(runs[-1] + len(rows))
            bounds.append(runs[-1])
            advance(1)
    ids, starts, ends = np.concatenate(parts).T
    whole = Tokens(list(numbers), ids.astype(np.int32), np.array(bounds), {}, np.array(runs))
    return Located(whole, starts, ends)
