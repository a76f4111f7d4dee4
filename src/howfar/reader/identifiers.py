"""Which columns only name the rows, and so say nothing of how alike they are."""

import re
from collections.abc import Hashable
from functools import lru_cache

import numpy as np

from howfar.items.columns import Column, Kind
from howfar.reader.names import name_words

# Row names as R and pandas save them, and ids written as one word, as "paid" and "valid" are not.
_ID = re.compile(
    r"row ?names?|unnamed \d+|index level \d+|(uu|gu|user|customer|client|student|patient|object"
    r"|employee|person|passenger|member|account|order|product|item|sample|record|case|row|doc)id"
)
_NUMBERING = re.compile(r"(^| )(no|nr|num|number|code|index|idx|row|serial|obs)$")
_NEARLY_ALL, _FEWEST_TO_TELL = 0.9, 10


@lru_cache(maxsize=65_536)
def is_named_like_id(name: Hashable) -> bool:
    words = name_words(name)
    spaced = " ".join(words)
    return not str(name).strip() or "id" in words[:1] + words[-1:] or bool(_ID.fullmatch(spaced))


@lru_cache(maxsize=65_536)
def is_named_like_numbering(name: Hashable) -> bool:
    """Such as "Seat No". Only the values tell it from a count, such as "page number"."""
    return "#" in str(name) or bool(_NUMBERING.search(" ".join(name_words(name))))


def _distinct_share(column: Column) -> float:
    present = column.values[~column.missing]
    return len(np.unique(present)) / max(1, len(present))


def is_unique_text(column: Column) -> bool:
    """As a table's first column, such a one holds its ids, whatever its name."""
    return column.kind is Kind.TEXT and _distinct_share(column) == 1


def numbers_the_rows(column: Column) -> bool:
    """Whether it has another whole number for each of enough rows."""
    is_whole = column.kind is Kind.NUMBER and not (column.values[~column.missing] % 1).any()
    return is_whole and (~column.missing).sum() >= _FEWEST_TO_TELL and _distinct_share(column) == 1


def may_be_id(column: Column) -> bool:
    """Text with nearly a value for each row, or unique numbers under a name like "Seat No"."""
    present = int((~column.missing).sum())
    if present <= 2:
        return False
    if column.kind is Kind.TEXT:
        has_enough = len(column.categories) > _NEARLY_ALL * present
        return has_enough and _distinct_share(column) > _NEARLY_ALL
    return is_named_like_numbering(column.name) and _distinct_share(column) == 1


def names_rows(column: Column) -> bool:
    """A ward_id with a few values is a category like any other."""
    return may_be_id(column) or (is_named_like_id(column.name) and _distinct_share(column) > 0.5)
