"""Measures between short strings, such as names. RapidFuzz computes them."""

import unicodedata
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import lazy_loader
import numpy as np
from numpy.typing import NDArray

from howfar.catalogue.comparison import Comparison, Fitted, Goal
from howfar.catalogue.measure import Measure
from howfar.core.arrays import Floats, Indices
from howfar.core.messages import HowfarError
from howfar.data.base import Items, as_labels, is_frame
from howfar.data.collecting import as_columns
from howfar.data.columns import is_missing
from howfar.data.runs import Strings
from howfar.engine.choose import Scoring
from howfar.engine.kernels.expr import constant
from howfar.engine.reducers import Tile
from howfar.engine.sides import ListSide
from howfar.results.explanation import Explanation
from howfar.text.documents import Documents

rapidfuzz = lazy_loader.load("rapidfuzz")  # other measures need not wait for it


def as_strings(source: Any, title: str) -> Strings:
    if isinstance(source, Strings):
        return source
    labels = as_labels(source) if isinstance(source, Mapping) else None
    if isinstance(source, Documents):
        cells, labels = source.texts, source.labels
    elif isinstance(source, str):
        raise HowfarError(f"{title} must be a list of strings; for just two, use hf.distance")
    elif isinstance(source, list | tuple | Mapping):
        cells = list(source.values() if isinstance(source, Mapping) else source)
    else:
        records = as_columns(source, title)
        if records.shape[1] != 1:
            raise HowfarError(
                f"{title} has {records.shape[1]} columns; give the one with the strings"
            )
        column = records.column(0)
        cells, labels = [column.cell(row) for row in range(len(records))], records.labels
        if labels is None and is_frame(source):
            from howfar.data import frames

            labels = frames.index_labels(frames.wrap(source, title))
    for position, cell in enumerate(cells):
        if not (isinstance(cell, str) or is_missing(cell)):
            raise HowfarError(
                f"item {position} of {title} is a {type(cell).__name__}, not a string"
            )
    strings = (
        unicodedata.normalize("NFC", text) if isinstance(text, str) else None for text in cells
    )
    return Strings(title, labels, as_labels(strings))


def between_two(measure: "StringMeasure", a: str, b: str, similarity: bool) -> float:
    """The score of one pair, as the engine would give it."""
    a, b = unicodedata.normalize("NFC", a), unicodedata.normalize("NFC", b)
    distance = float(getattr(rapidfuzz.distance, measure.module).distance(a, b))
    whole = max(len(a), len(b), 1) if measure.counts_edits else 1
    return (whole - distance) / whole if similarity else distance


def _lengths(strings: NDArray[Any]) -> Floats:
    return np.array([np.nan if text is None else len(text) for text in strings], np.float64)


@dataclass(frozen=True)
class _Scores:
    """RapidFuzz as a source of scores for the engine."""

    measure: "StringMeasure"
    goal: Goal

    def pair_work(self, left: ListSide, right: ListSide) -> int:
        shorter, longer = sorted(max(1, side.item_bytes - 57) for side in (left, right))
        return int(30 * longer * (1 + shorter // 64))

    def _finish(
        self, distances: Floats, left: NDArray[Any], right: NDArray[Any], outer: bool
    ) -> Floats:
        if self.goal.is_distance and None not in left and None not in right:
            return distances
        longer = (np.maximum.outer if outer else np.maximum)(_lengths(left), _lengths(right))
        if self.goal.is_distance:
            return np.where(np.isnan(longer), np.nan, distances)
        whole = np.maximum(longer, 1) if self.measure.counts_edits else longer * 0 + 1
        alike = (whole - distances) / whole
        return -alike if self.goal is Goal.MOST_ALIKE else alike

    def _call(
        self, function: Any, left: NDArray[Any], right: NDArray[Any], **options: Any
    ) -> Floats:
        scorer = getattr(rapidfuzz.distance, self.measure.module).distance
        sides = ([text or "" for text in side.tolist()] for side in (left, right))
        return function(*sides, scorer=scorer, dtype=np.float64, **options)

    def tile(self, left: ListSide, right: ListSide, tile: Tile, limit: float) -> Floats:
        sides = left.items[tile.rows], right.items[tile.columns]
        may_cut = self.measure.counts_edits and self.goal.is_distance and 0 <= limit < 2**30
        distances = self._call(
            rapidfuzz.process.cdist, *sides, score_cutoff=int(limit) if may_cut else None
        )
        return self._finish(distances, *sides, outer=True)

    def paired(self, left: ListSide, right: ListSide, rows: Indices, columns: Indices) -> Floats:
        sides = left.items[rows], right.items[columns]
        return self._finish(self._call(rapidfuzz.process.cpdist, *sides), *sides, outer=False)


class StringComparison(Comparison):
    """Strings, which are compared as they are, in their own letter case."""

    measure: "StringMeasure"
    x: Strings
    y: Strings

    def __init__(self, measure: "StringMeasure", x: Strings, y: Strings) -> None:
        self.measure, self.x, self.y = measure, x, y
        self.left = ListSide(x.strings)
        self.right = self.left if x is y else ListSide(y.strings)

    def scoring(self, goal: Goal) -> Scoring:
        return Scoring(
            constant(0, np.float64), {}, symmetric=True, outside=_Scores(self.measure, goal)
        )

    def undefined_items(self) -> tuple[Indices, Indices]:
        left, right = _lengths(self.x.strings), _lengths(self.y.strings)
        return np.flatnonzero(np.isnan(left)), np.flatnonzero(np.isnan(right))

    def explain(self, distance: float, similarity: float | None) -> Explanation:
        """The fewest edits that turn the first string into the second."""
        first, second = self.x.strings[0] or "", self.y.strings[0] or ""
        steps = rapidfuzz.distance.Levenshtein.opcodes(first, second)
        edits = [step for step in steps if step.tag != "equal"]
        table = {
            "edit": as_labels(step.tag for step in edits),
            "position": np.array([step.src_start for step in edits], np.int64),
            "left": as_labels(first[step.src_start : step.src_end] for step in edits),
            "right": as_labels(second[step.dest_start : step.dest_end] for step in edits),
        }
        words, sizes = [], []
        for edit, at, old, new in zip(*table.values(), strict=True):
            change = f"{old!r} by {new!r}" if old and new else repr(old or new)
            words.append(f"{edit} {change} at {at}")
            sizes.append(max(len(old), len(new)))
        total = max(1, sum(sizes))
        shares: dict[Hashable, float] = {
            word: size / total for word, size in zip(words, sizes, strict=True)
        }
        return Explanation(
            self.measure.name, distance, similarity, table, shares=shares, _whole="edits"
        )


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

    def collect(self, source: Any, title: str) -> Items:
        return as_strings(source, title)

    def bind(self, x: Any, y: Any, fitted: Fitted | None, is_pair: bool) -> Comparison:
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
