"""Texts as runs of numbered tokens."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import regex
from numpy.typing import NDArray

from howfar.errors import HowfarError, suggestion
from howfar.runtime import pool
from howfar.runtime.arrays import Flags, Indices
from howfar.text import scan
from howfar.text.scan import Ids

_WORD = regex.compile(r"[\p{L}\p{M}\p{N}]")
_INVISIBLE = regex.compile(r"\p{Default_Ignorable_Code_Point}")
_UNSPACED = regex.compile(
    r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}\p{Yi}ー]"
)
_CHUNK_CHARACTERS = 4_000_000


def fold(text: str, stem: str | None = None) -> str:
    """In lower case and one Unicode form, without marks that do not show, such as soft hyphens."""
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
    present = scan.characters_in(characters)
    classes = np.zeros(len(present), np.uint8)
    for code in np.flatnonzero(present).tolist():
        if token == "char":
            classes[code] = scan.GAP if code == 10 else scan.ALONE
        elif _WORD.match(chr(code)) or _INVISIBLE.match(chr(code)):
            classes[code] = scan.ALONE if _UNSPACED.match(chr(code)) else scan.JOINS
    return characters, *scan.find_tokens(characters, classes)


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
        runs = np.union1d(before[self.runs], before[:-1][ignored])
        words = [self.words[at] for at in used.tolist()]
        return Tokens(words, ids.astype(np.int32), before[self.bounds], self.forms, runs)

    def first(self, count: int) -> "Tokens":
        """Those of the first texts."""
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
        ids, firsts = scan.intern(characters, starts, lengths)
        ends = (starts[firsts] + lengths[firsts]).tolist()
        words = list(map(joined.__getitem__, map(slice, starts[firsts].tolist(), ends)))
        text_ends = np.cumsum(np.fromiter(map(len, folded), np.int64, len(folded)) + 1)
        return words, ids, np.diff(starts.searchsorted(text_ends), prepend=0)

    step = 1 + len(texts) * _CHUNK_CHARACTERS // (1 + sum(map(len, texts)))
    chunks = pool.run(chunk, pool.spans(0, len(texts), step))
    words = list(dict.fromkeys(word for own, _, _ in chunks for word in own))
    stems = words if stem is None else stemmer(stem).stemWords(words)
    numbers = {word: number for number, word in enumerate(dict.fromkeys(stems))}
    by_word = (
        numbers if stem is None else dict(zip(words, map(numbers.__getitem__, stems), strict=True))
    )
    ids = [
        np.fromiter(map(by_word.__getitem__, own), np.int32, len(own))[local]
        for own, local, _ in chunks
    ]
    bounds = np.cumsum(np.concatenate([[0], *(sizes for _, _, sizes in chunks)]))
    forms = {} if stem is None else dict(zip(words, stems, strict=True))
    return Tokens(
        list(numbers), np.concatenate([np.empty(0, np.int32), *ids]), bounds, forms, bounds
    )
