"""Tokens that know where they stand in their texts: for programs, and for showing evidence."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from howfar.files.documents import Stretch
from howfar.runtime import pool
from howfar.runtime.arrays import Indices
from howfar.text import scan, tokens
from howfar.text.tokens import Tokens


class Located(NamedTuple):
    """Tokens, and where each starts and ends in its text as typed."""

    tokens: Tokens
    starts: Indices
    ends: Indices


def _prose_tokens(text: str, token: str, stem: str | None) -> tuple[list[str], Indices]:
    """The distinct words, and for each token its word, its start and its end."""
    characters, starts, lengths = tokens.spans(text, token)
    ids, firsts = scan.intern(characters, starts, lengths)
    spelled = map(slice, starts[firsts].tolist(), (starts + lengths)[firsts].tolist())
    words = [tokens.fold(text[span], stem) for span in spelled]
    words = words if stem is None else tokens.stemmer(stem).stemWords(words)
    is_visible = np.array(list(map(bool, words)), bool)[ids]
    return words, np.column_stack([ids, starts, starts + lengths])[is_visible]


def _code_tokens(text: str, language: str) -> tuple[list[str], Indices]:
    from howfar.text.code import code_tokens

    numbers: dict[str, int] = {}
    rows = [
        (numbers.setdefault(word, len(numbers)), *at) for word, *at in code_tokens(text, language)
    ]
    return list(numbers), np.array(rows, np.int64).reshape(-1, 3)


def locate(
    texts: Sequence[str], files: Sequence[Sequence[Stretch]], token: str, stem: str | None
) -> Located:
    numbers: dict[str, int] = {}
    found, bounds, runs = [np.empty((0, 3), np.int64)], [0], [0]
    with pool.progress("reading tokens", len(texts)) as advance:
        for text, own in zip(texts, files, strict=True):
            for file in own:
                part = text[file.start : file.end]
                if token == "code":
                    words, rows = _code_tokens(part, str(file.language))
                else:
                    words, rows = _prose_tokens(part, token, stem)
                known = [numbers.setdefault(word, len(numbers)) if word else -1 for word in words]
                rows[:, 0] = np.array(known, np.int64)[rows[:, 0]]
                rows[:, 1:] += file.start
                found.append(rows)
                runs.append(runs[-1] + len(rows))
            bounds.append(runs[-1])
            advance(1)
    ids, starts, ends = np.concatenate(found).T
    whole = Tokens(list(numbers), ids.astype(np.int32), np.array(bounds), {}, np.array(runs))
    return Located(whole, starts, ends)
