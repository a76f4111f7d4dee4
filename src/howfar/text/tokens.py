"""Texts as runs of numbered tokens. No Python runs for each character."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import regex
from numpy.typing import NDArray

from howfar.core import resources
from howfar.core.arrays import Flags, Floats, Indices, sorted_unique
from howfar.core.compiled import compiled
from howfar.core.messages import HowfarError, suggestion

GAP, JOINS, ALONE = range(3)  # a character: separates tokens, is part of a word, or is a token

Ids = NDArray[np.int32]
_WORD = regex.compile(r"[\p{L}\p{M}\p{N}]")
_INVISIBLE = regex.compile(r"\p{Default_Ignorable_Code_Point}")
_UNSPACED = regex.compile(
    r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}\p{Yi}ー]"
)
_CHUNK_CHARACTERS = 4_000_000


@compiled
def characters_in(text: NDArray[Any]) -> Flags:
    present = np.zeros(0x110000 if text.itemsize > 1 else 256, np.bool_)
    for character in text:
        present[character] = True
    return present


@compiled
def find_tokens(text: NDArray[Any], classes: NDArray[np.uint8]) -> tuple[Indices, Ids]:
    """Where each token starts, and its length."""
    count, before = 0, np.uint8(GAP)
    for character in text:
        kind = np.uint8(classes[character])
        count, before = count + ((kind == ALONE) | ((kind == JOINS) & (before != JOINS))), kind
    starts, lengths = np.empty(count + 1, np.int64), np.zeros(count + 1, np.int32)
    token, before = np.uint64(0), np.uint8(GAP)
    for at in range(len(text)):  # without branches, since words are too short to predict
        kind = np.uint8(classes[text[at]])
        starts[token] = at  # overwritten until a token begins, and `token` moves on
        token += np.uint64((kind == ALONE) | ((kind == JOINS) & (before != JOINS)))
        lengths[token] += kind != GAP
        before = kind
    return starts[:count], lengths[1:]


@compiled
def intern(symbols: NDArray[Any], starts: Indices, lengths: Ids) -> tuple[Ids, Indices]:
    """Number the runs of symbols by first appearance. Returns each run's number, and which run
    is the first of each. Runs are compared in full, so a hash collision cannot merge two."""
    ids, firsts = np.empty(len(starts), np.int32), np.empty(len(starts), np.int64)
    hashes = np.empty(len(starts), np.uint32)
    for run in range(len(starts)):
        mixed = np.uint64(lengths[run])
        for at in range(starts[run], starts[run] + lengths[run]):
            mixed = (mixed ^ (mixed >> np.uint64(29)) ^ np.uint64(symbols[at])) * np.uint64(
                0x9E3779B97F4A7C15
            )
        hashes[run] = mixed >> np.uint64(32)
    table, count = np.zeros(1024, np.int64), 0  # a slot holds (hash, number + 1), or 0
    for run in range(len(starts)):
        if 2 * count > len(table):
            table = _grown(table)
        tag, length, mask = np.int64(hashes[run] >> 1), lengths[run], len(table) - 1
        slot = tag & mask
        while table[slot]:
            if table[slot] >> 32 == tag:
                first, at = firsts[(table[slot] & 0xFFFFFFFF) - 1], 0
                if lengths[first] == length:
                    while at < length and symbols[starts[first] + at] == symbols[starts[run] + at]:
                        at += 1
                    if at == length:
                        break
            slot = (slot + 1) & mask
        if not table[slot]:
            firsts[count], count = run, count + 1
            table[slot] = tag << 32 | count
        ids[run] = (table[slot] & 0xFFFFFFFF) - 1
    return ids, firsts[:count]


@compiled
def _grown(table: Indices) -> Indices:
    larger = np.zeros(4 * len(table), np.int64)
    for entry in table:
        if entry:
            slot = (entry >> 32) & (len(larger) - 1)
            while larger[slot]:
                slot = (slot + 1) & (len(larger) - 1)
            larger[slot] = entry
    return larger


@compiled
def tally(ids: Ids, bounds: Indices, width: int) -> tuple[Indices, Ids, Floats]:
    """Each row's distinct ids, in order of appearance, and their counts, as CSR."""
    starts, places = np.zeros(len(bounds), np.int64), np.zeros(width, np.int64)
    columns, counts, total = np.empty(len(ids), np.int32), np.empty(len(ids), np.float64), 0
    for row in range(len(bounds) - 1):
        for term in ids[bounds[row] : bounds[row + 1]]:
            if places[term] > starts[row]:
                counts[places[term] - 1] += 1
            else:
                columns[total], counts[total] = term, 1
                total = places[term] = total + 1
        starts[row + 1] = total
    return starts, columns[:total], counts[:total]


def fold(text: str, stem: str | None = None) -> str:
    """The text in lower case and one Unicode form, without unseen marks such as soft hyphens."""
    is_turkish = stem is not None and stem.lower() == "turkish"
    if text.isascii() and not is_turkish:
        return text.lower()
    text = unicodedata.normalize("NFKC", _INVISIBLE.sub("", text)).replace("\u0130", "i")
    # Capital I stands for a dotted and a dotless letter. Only the Turkish stemmer needs them apart.
    text = text.replace("I", "\u0131") if is_turkish else text.replace("\u0131", "i")
    return unicodedata.normalize("NFKC", text.casefold()).replace("i\u0307", "i")


def stemmer(language: str) -> Any:
    import snowballstemmer  # which uses the faster PyStemmer where that is installed

    try:
        return snowballstemmer.stemmer(language.lower())
    except (KeyError, AttributeError, UnicodeError):
        near = suggestion(language, snowballstemmer.algorithms())
        raise HowfarError(f"there is no stemmer for {language!r}; {near}") from None


def spans(text: str, token: str) -> tuple[NDArray[Any], Indices, Ids]:
    """The text's characters, and the start and length of each token."""
    narrow = text.isascii()
    encoded = text.encode("ascii" if narrow else "utf-32-le", "surrogatepass")
    characters = np.frombuffer(encoded, np.uint8 if narrow else np.uint32)
    present = characters_in(characters)
    classes = np.zeros(len(present), np.uint8)
    for code in np.flatnonzero(present).tolist():
        if token == "char":
            classes[code] = GAP if code == 10 else ALONE
        elif _WORD.match(chr(code)) or _INVISIBLE.match(chr(code)):
            classes[code] = ALONE if _UNSPACED.match(chr(code)) else JOINS
    return characters, *find_tokens(characters, classes)


@dataclass(frozen=True)
class Tokens:
    """The tokens of several texts."""

    words: list[str]
    ids: Ids
    """All the texts' tokens, end to end, as positions in `words`."""
    bounds: Indices
    forms: dict[str, str]
    """The stem of each word that stood in the texts, if they were stemmed."""
    runs: Indices
    """Bounds that no shingle crosses: of texts, of their files, and of what templates leave."""

    def without(self, ignored: Flags) -> "Tokens":
        """The other tokens, with a break wherever some were taken out."""
        before = np.append(0, np.cumsum(~ignored))
        used, ids = np.unique(self.ids[~ignored], return_inverse=True)
        runs = sorted_unique(before[self.runs], before[:-1][ignored])
        words = [self.words[at] for at in used.tolist()]
        return Tokens(words, ids.astype(np.int32), before[self.bounds], self.forms, runs)

    def first(self, count: int) -> "Tokens":
        """The tokens of the first texts."""
        end = self.bounds[count]
        runs = self.runs[self.runs <= end]
        return replace(self, ids=self.ids[:end], bounds=self.bounds[: count + 1], runs=runs)


def tokenize(texts: Sequence[str], token: str, stem: str | None) -> Tokens:
    def chunk(rows: slice) -> tuple[list[str], Ids, Indices]:
        folded = [fold(text, stem) for text in texts[rows]]
        if token == "char":  # any run of white space is one space
            folded = [" ".join(text.split()) for text in folded]
        joined = "\n".join(folded)
        characters, starts, lengths = spans(joined, token)
        ids, firsts = intern(characters, starts, lengths)
        ends = (starts[firsts] + lengths[firsts]).tolist()
        words = list(map(joined.__getitem__, map(slice, starts[firsts].tolist(), ends)))
        text_ends = np.cumsum(np.fromiter(map(len, folded), np.int64, len(folded)) + 1)
        return words, ids, np.diff(starts.searchsorted(text_ends), prepend=0)

    step = 1 + len(texts) * _CHUNK_CHARACTERS // (1 + sum(map(len, texts)))
    chunks = resources.run(chunk, resources.spans(0, len(texts), step))
    words = list(dict.fromkeys(word for chunk_words, _, _ in chunks for word in chunk_words))
    stems = words if stem is None else stemmer(stem).stemWords(words)
    numbers = {word: number for number, word in enumerate(dict.fromkeys(stems))}
    by_word = (
        numbers if stem is None else dict(zip(words, map(numbers.__getitem__, stems), strict=True))
    )
    ids = [
        np.fromiter(map(by_word.__getitem__, chunk_words), np.int32, len(chunk_words))[local]
        for chunk_words, local, _ in chunks
    ]
    bounds = np.cumsum(np.concatenate([[0], *(sizes for _, _, sizes in chunks)]))
    forms = {} if stem is None else dict(zip(words, stems, strict=True))
    return Tokens(
        list(numbers), np.concatenate([np.empty(0, np.int32), *ids]), bounds, forms, bounds
    )
