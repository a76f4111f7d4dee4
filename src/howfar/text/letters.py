"""Letters without what would part one spelling from another: accents, and other scripts."""

import unicodedata
from functools import cache
from string import ascii_letters

import polars as pl

# Unicode does not take these apart into a letter and a mark.
_WITH_STROKES = {"ß": "ss", "æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "ð": "d", "þ": "th"}
_WITH_STROKES["\u0131"] = "i"


def without_accents(texts: pl.Series) -> pl.Series:
    """The texts in lower case, without accents.

    The vowel signs of Indic and other scripts stay, since they are letters.
    """
    apart = texts.str.normalize("NFKD").str.to_lowercase()
    bare = apart.str.replace_all(r"[\u0300-\u036f\p{Default_Ignorable_Code_Point}]", "")
    return bare.str.replace_many(_WITH_STROKES).str.normalize("NFC")


@cache
def _latin_by_lookalike() -> dict[int, str]:
    from confusable_homoglyphs.confusables import confusables_data

    table = {}
    for letter in ascii_letters:
        for entry in confusables_data.get(letter, ()):
            other = entry["c"]
            is_foreign = len(other) == 1 and not unicodedata.normalize("NFKC", other).isascii()
            if is_foreign and other.isalpha():
                # The list has capital I under small l.
                table[ord(other)] = "I" if letter == "l" and other.isupper() else letter
    return table


def without_lookalikes(text: str) -> str:
    """The text with a Latin letter for each that looks like one. Every place stays the same."""
    return text if text.isascii() else text.translate(_latin_by_lookalike())
