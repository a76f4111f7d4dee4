"""Where in their texts two documents, or a document and a query, meet."""

import numpy as np

from howfar.arrays import Indices
from howfar.text import tokens
from howfar.text.documents import Documents
from howfar.text.scan import intern

Span = tuple[int, int]

_SHORTEST_PASSAGE = {"word": 3, "char": 15}


def _located(text: str, options: Documents) -> tuple[list[str], Indices, Indices]:
    """Each token as it is compared, and where it starts and ends in the text as typed."""
    _, starts, lengths = tokens.spans(text, options.token)
    ends = starts + lengths
    words = list(
        map(tokens.fold, map(text.__getitem__, map(slice, starts.tolist(), ends.tolist())))
    )
    return (
        words if options.stem is None else tokens.stemmer(options.stem).stemWords(words),
        starts,
        ends,
    )


def shared_spans(first: str, second: str, options: Documents) -> tuple[list[Span], list[Span]]:
    """In each text, the longest stretches made of shingles that the other has too."""
    sides = [_located(text, options) for text in (first, second)]
    sizes = [len(words) for words, _, _ in sides]
    length = min(max(options.ngram, _SHORTEST_PASSAGE[options.token]), *sizes)
    if not length:
        return [], []
    words = sides[0][0] + sides[1][0]
    numbers = {word: number for number, word in enumerate(words)}
    symbols = np.fromiter(map(numbers.__getitem__, words), np.int32, len(words))
    places = [np.arange(size - length + 1) for size in sizes]
    starts = np.append(places[0], places[1] + sizes[0])
    ids = np.split(
        intern(symbols, starts, np.full(len(starts), length, np.int32))[0], [len(places[0])]
    )
    found: list[list[Span]] = []
    for (_, begins, ends), own, other in zip(sides, ids, ids[::-1], strict=True):
        shared = np.flatnonzero(np.isin(own, other))
        runs = (
            np.split(shared, np.flatnonzero(np.diff(shared) >= length) + 1) if len(shared) else []
        )
        found.append([(int(begins[run[0]]), int(ends[run[-1] + length - 1])) for run in runs])
    return found[0], found[1]


def shared_passages(first: str, second: str, options: Documents) -> list[str]:
    """As the first text spells them, longest first."""
    passages = (
        " ".join(first[start:end].split()) for start, end in shared_spans(first, second, options)[0]
    )
    return sorted(dict.fromkeys(passages), key=len, reverse=True)


def snippet(text: str, query: str, options: Documents, width: int = 110) -> str:
    """The stretch of the text with the most of the query's words, longer ones counting more."""
    wanted = set(_located(query, options)[0])
    words, starts, _ = _located(text, options)
    hits = [(int(start), word) for start, word in zip(starts, words, strict=True) if word in wanted]

    def worth(at: int) -> int:
        near = {word for start, word in hits[at : at + 20] if start < hits[at][0] + width - 15}
        return sum(len(word) ** 2 for word in near)

    start = hits[max(range(len(hits)), key=worth)][0] if hits else 0
    shown = " ".join(text[start : start + width].split())
    before, after = "..." if start else "", "..." if start + width < len(text) else ""
    return before + shown + after
