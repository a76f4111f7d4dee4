"""Tokens that know where they stand in their texts: for programs, and for showing evidence."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from howfar.files.documents import Stretch
from howfar.runtime import pool
from howfar.runtime.arrays import Indices
from howfar.text import tokens
from howfar.text.tokens import Tokens


class Located(NamedTuple):
    """Tokens, and where each starts and ends in its text as typed."""

    tokens: Tokens
    starts: Indices
    ends: Indices


def _prose_tokens(text: str, token: str, stem: str | None) -> Iterable[tuple[str, int, int]]:
    _, starts, lengths = tokens.spans(text, token)
    spans = starts.tolist(), (starts + lengths).tolist()
    words = [tokens.fold(text[start:end], stem) for start, end in zip(*spans, strict=True)]
    stems = words if stem is None else tokens.stemmer(stem).stemWords(words)
    return (found for found in zip(stems, *spans, strict=True) if found[0])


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
                    from howfar.text.code import code_tokens

                    read: Iterable[tuple[str, int, int]] = code_tokens(part, str(file.language))
                else:
                    read = _prose_tokens(part, token, stem)
                rows = [(numbers.setdefault(word, len(numbers)), *span) for word, *span in read]
                found.append(
                    np.array(rows, np.int64).reshape(-1, 3) + np.array([0, file.start, file.start])
                )
                runs.append(runs[-1] + len(rows))
            bounds.append(runs[-1])
            advance(1)
    ids, starts, ends = np.concatenate(found).T
    return Located(
        Tokens(list(numbers), ids.astype(np.int32), np.array(bounds), {}, np.array(runs)),
        starts,
        ends,
    )
