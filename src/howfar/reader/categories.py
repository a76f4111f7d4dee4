"""Which spellings are the same category."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import regex

from howfar.items.columns import Column
from howfar.runtime.arrays import Indices

_INVISIBLE = regex.compile(r"[\p{Default_Ignorable_Code_Point}--[\u200d\ufe0f]]", regex.VERSION1)
_FEW = 100
_GENOTYPE = re.compile(r"(?:([a-z])[/|]?\1 ?)+", re.IGNORECASE)


def plain(value: Any, keeps_case: bool = False) -> str:
    """The value as it is compared: single-spaced, in one Unicode form, and with no full stop."""
    text = str(value)
    if not text.isascii():
        text = _INVISIBLE.sub("", unicodedata.normalize("NFKC", text))
    text = " ".join(text.split())
    if text.endswith(".") and text[-2:-1].isalpha():
        text = text[:-1]
    # In lower case, a Turkish capital İ leaves its dot behind.
    return text if keeps_case else text.lower().replace("i\u0307", "i")


_plain_text = lru_cache(maxsize=4096)(plain)  # the columns of a wide table share their spellings


def capitals_matter(spellings: Sequence[str]) -> bool:
    """Whether capitals are the whole difference between some values, and not slips of typing.

    Typing gives basic, Basic and BASIC. It does not give genotypes such as AA, Aa and aa, a column
    of nothing but A and a, or codes such as xKq and xkQ.
    """
    variants = defaultdict(set)
    for spelling in spellings:
        variants[plain(spelling)].add(plain(spelling, keeps_case=True))
    clashes = [same for same in variants.values() if len(same) > 1]
    if not clashes:
        return False
    if all(map(_GENOTYPE.fullmatch, variants)) or [len(key) for key in variants] == [1]:
        return True
    coded = [same for same in clashes if sum(map(_has_odd_capitals, same)) > 1]
    return 2 * len(coded) > len(clashes)


def _has_odd_capitals(text: str) -> bool:
    return text not in (text.lower(), text.upper(), text.capitalize(), text.title())


def merged_categories(
    name: Hashable, spellings: Sequence[str], codes: Indices, marks: Collection[str], cased: bool
) -> Column:
    """A column in which each category is spelled as it is where it first comes.

    `codes` are positions in `spellings`, and `marks` the plain spellings of a missing cell.
    """
    keys = list(map(_plain_text if len(spellings) < _FEW else plain, spellings))
    present = [one for one, key in zip(spellings, keys, strict=True) if key not in marks]
    keeps_case = cased or (len(set(keys)) < len(keys) and capitals_matter(present))
    categories: list[str] = []
    code_of_key: dict[str, int] = {}
    new_codes = np.full(len(spellings), -1)
    for at, (spelling, key) in enumerate(zip(spellings, keys, strict=True)):
        if key not in marks:
            key = plain(spelling, keeps_case=True) if keeps_case else key
            new_codes[at] = code_of_key.setdefault(key, len(categories))
            if new_codes[at] == len(categories):
                categories.append(spelling)
    return Column.from_codes(name, new_codes[codes], categories)


class Vocabulary:
    """Known categories, which are found again however a new cell spells them."""

    def __init__(self, categories: Sequence[Any], cased: bool = False) -> None:
        self.categories, self.cased = categories, cased

    @cached_property
    def _exact(self) -> dict[Any, int]:
        return {value: code for code, value in enumerate(self.categories)}

    @cached_property
    def _keeps_case(self) -> bool:
        return self.cased or len(set(map(plain, self.categories))) < len(self.categories)

    @cached_property
    def _by_key(self) -> dict[Any, int]:
        """By plain text, and by number: a frame may hold 2134 where a file has 02134."""
        codes: dict[Any, int] = {}
        for code, value in enumerate(self.categories):
            codes.setdefault(plain(value, self._keeps_case), code)
            codes.setdefault(_as_number(value), code)
        codes.pop(None, None)
        return codes

    def find(self, value: Any) -> int | None:
        """The position of the category that the value stands for."""
        if value in self._exact:
            return self._exact[value]
        code = self._by_key.get(plain(value, self._keeps_case))
        if code is None and (code := self._by_key.get(_as_number(value))) is not None:
            are_both_text = isinstance(value, str) and isinstance(self.categories[code], str)
            return None if are_both_text else code  # as text, 01 and 1 are two codes
        return code

    def respelled(self, column: Column, marks: Collection[str]) -> Column:
        """The column as categories that are spelled as these are, where they are among them."""
        values, codes = column.factorized()
        spelled: dict[Any, int] = {}
        new_codes = np.full(len(values) + 1, -1)
        for at, value in enumerate(values):
            code = self.find(value)
            if code is not None or plain(value) not in marks:
                known = value if code is None else self.categories[code]
                new_codes[at] = spelled.setdefault(known, len(spelled))
        return Column.from_codes(column.name, new_codes[codes], list(spelled))


def _as_number(value: Any) -> float | None:
    with suppress(TypeError, ValueError, OverflowError):
        return number if abs(number := float(value)) < 2**53 else None
    return None
