"""Two rows, as a measure's formula sees them. Weights and missing values are applied here."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from howfar.core.arrays import Flags
from howfar.engine.kernels import expr
from howfar.engine.kernels.expr import End, Expr, cell, column_constant, item, parameter, where

Formula = Callable[[Any], Expr]
"""A function of a `Pair` of the class that the measure's encoder gives."""


def as_words(packed: NDArray[np.uint8]) -> NDArray[np.uint64]:
    words = np.zeros((len(packed), -(-packed.shape[1] // 8) * 8), np.uint8)
    words[:, : packed.shape[1]] = packed
    return words.view(np.uint64)


def pack_bits(flags: Flags) -> NDArray[np.uint64]:
    return as_words(np.packbits(flags, axis=1, bitorder="little"))


def count_bits(words: Expr, part: str) -> Expr:
    return expr.total(expr.popcount(words), part).astype(np.float64)


def sum_of_both(part: str) -> Expr:
    """The sum of two rows' numbers, in a part that has one number for each row."""
    return item("left", part, np.float64) + item("right", part, np.float64)


@dataclass(frozen=True)
class Pair:
    """Two rows' values for a formula, with folds that apply weights and skip missing cells."""

    dtype: str
    weighted: bool = False
    gaps: bool = False
    """Whether either side has a missing cell."""
    split: bool = False
    """Whether the numbers have more digits than float64, with the rest in the part `residues`."""
    part: str = "values"

    @property
    def is_plain(self) -> bool:
        """Whether the stored values are all that a score depends on, as shortcuts assume."""
        return not (self.weighted or self.gaps or self.split)

    def counts(self) -> dict[str, Expr]:
        """The counts that explain a pair. Empty if each column's share explains it."""
        return {}

    def value(self, side: End) -> Expr:
        return cell(side, self.part, self.dtype)

    @property
    def a(self) -> Expr:
        return self.value("left")

    @property
    def b(self) -> Expr:
        return self.value("right")

    @property
    def difference(self) -> Expr:
        if not self.split:
            return self.a - self.b
        low_a, low_b = cell("left", "residues", self.dtype), cell("right", "residues", self.dtype)
        return (self.a - self.b) + (low_a - low_b)

    @property
    def weight(self) -> Expr:
        return column_constant("weights", self.dtype if self.a.dtype.kind == "f" else np.float64)

    def both_have(self) -> Expr:
        return (self.a == self.a) & (self.b == self.b)

    def _conditions(self, *extra: Expr) -> tuple[Expr, ...]:
        return (*extra, self.both_have()) if self.gaps else extra

    def _weigh(self, term: Expr) -> Expr:
        return term * self.weight if self.weighted else term

    def total(self, term: Expr, *only: Expr) -> Expr:
        """The weighted sum over the columns that both rows have."""
        return expr.total(self._weigh(term), self.part, *self._conditions(*only))

    def max(self, term: Expr) -> Expr:
        return expr.largest(term, self.part, *self._conditions())

    def count(self, *only: Expr) -> Expr:
        """The weight of the shared columns in which the conditions hold."""
        if self.weighted:
            return expr.total(self.weight, self.part, *self._conditions(*only))
        ones = expr.total(expr.constant(1, self.dtype), self.part, *self._conditions(*only))
        return ones if ones.dtype.kind == "f" else ones.astype(np.float64)

    @property
    def shared_columns(self) -> Expr:
        both = cell("left", "known", np.uint64) & cell("right", "known", np.uint64)
        return count_bits(both, "known")

    @property
    def incomplete(self) -> Expr:
        return self.shared_columns < parameter("columns", np.float64)

    @property
    def shared_weight(self) -> Expr:
        full = parameter("total_weight", np.float64)
        if not self.gaps:
            return full
        return where(self.incomplete, self.count(), full) if self.weighted else self.shared_columns

    def sum(self, term: Expr) -> Expr:
        """The `total`, scaled up to the full width."""
        total = self.total(term)
        if not self.gaps:
            return total
        scale = parameter("total_weight", np.float64) / self.shared_weight
        return total * scale.astype(total.dtype)

    def term(self, term: Expr, *only: Expr) -> Expr:
        """What `total` adds in each column."""
        term = self._weigh(term)
        for condition in self._conditions(*only):
            term = where(condition, term, 0)
        return term

    def score(self, formula: Callable[[Self], Expr]) -> Expr:
        scored = formula(self)
        if not self.gaps:
            return scored
        return where(self.shared_columns < parameter("needed", np.float64), math.nan, scored)


Rescaling = Callable[[Expr, Pair], Expr]
"""Rescales a row's value by sums over the row, and works its column's weight into it."""


@dataclass(frozen=True, kw_only=True)
class NormalizedPair(Pair):
    """Rows that were rescaled once, beforehand. A pair with gaps is rescaled on what it shares."""

    normalize: Rescaling

    @property
    def is_plain(self) -> bool:
        return not self.gaps  # the weights are worked into the values

    @property
    def raw(self) -> Pair:
        return Pair("float64", self.weighted, self.gaps, part="raw")

    def value(self, side: End) -> Expr:
        if not self.gaps:
            return super().value(side)
        return self.normalize(self.raw.value(side), self.raw).astype(self.dtype)

    def both_have(self) -> Expr:
        return self.raw.both_have()

    def _weigh(self, term: Expr) -> Expr:
        return term

    def score(self, formula: Callable[[Self], Expr]) -> Expr:
        complete = formula(replace(self, gaps=False))
        if not self.gaps:
            return complete
        return super().score(lambda pair: expr.patch(pair.incomplete, formula(pair), complete))
