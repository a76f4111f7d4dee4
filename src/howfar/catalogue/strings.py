"""Measures between short strings, such as names. RapidFuzz computes them."""

from dataclasses import dataclass
from typing import Any

from howfar.catalogue.comparison import Comparison, Fitted
from howfar.catalogue.measure import Measure
from howfar.items.base import Items


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class StringMeasure(Measure):
    """A distance of RapidFuzz's, between the code points of two strings in NFC."""

    module: str
    """Its name in `rapidfuzz.distance`."""
    counts_edits: bool = False
    """Whether the distance is a count, which the similarity divides by the longer length."""
    undefined: str = "a missing string"

    @property
    def has_similarity(self) -> bool:
        return True

    def collect(self, given: Any, title: str) -> Items:
        from howfar.catalogue.string_comparison import as_strings  # loads RapidFuzz

        return as_strings(given, title)

    def bind(self, x: Any, y: Any, fitted: Fitted | None, is_pair: bool) -> Comparison:
        from howfar.catalogue.string_comparison import StringComparison

        return StringComparison(self, x, x if y is None else y)


MEASURES = (
    StringMeasure(
        name="levenshtein",
        aliases=("edit_distance",),
        family="strings",
        formula="the fewest insertions, deletions and substitutions of characters",
        suits="typing mistakes in names and codes",
        module="Levenshtein",
        counts_edits=True,
        one_order=False,
        triangle=True,
    ),
    StringMeasure(
        name="jaro_winkler",
        family="strings",
        formula="similarity: Jaro's, with a weight of 0.1 for a shared beginning",
        suits="people's names, whose beginnings are seldom mistyped",
        module="JaroWinkler",
        range=(0, 1),
    ),
)
