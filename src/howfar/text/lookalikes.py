"""Letters of other scripts that look like Latin ones, from Unicode's list of confusables."""

import unicodedata
from functools import cache
from string import ascii_letters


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
