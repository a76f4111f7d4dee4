"""Names without the accents and capitals that would part one name from itself."""

import polars as pl

# Unicode does not take these apart into a letter and a mark.
_WITH_STROKES = {"ß": "ss", "æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "ð": "d", "þ": "th"}
_WITH_STROKES["\u0131"] = "i"


def without_accents(texts: pl.Series) -> pl.Series:
    """In lower case. The vowel signs of Indic and other scripts stay, since they are letters."""
    apart = texts.str.normalize("NFKD").str.to_lowercase()
    bare = apart.str.replace_all(r"[\u0300-\u036f\p{Default_Ignorable_Code_Point}]", "")
    return bare.str.replace_many(_WITH_STROKES).str.normalize("NFC")
