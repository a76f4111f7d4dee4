"""What a measure can declare about its scores, so that a search may skip pairs."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from howfar.core.arrays import Floats, Indices, Scores
from howfar.engine.kernels import expr
from howfar.engine.kernels.expr import Expr, Parts

_MOST_MARKS = 8  # rarer values tell a box apart too seldom to pay for a column
NO_NORM = 0
JACCARD, OVERLAP, PRODUCT = range(3)  # the similarities that the inverted index knows


@dataclass(frozen=True)
class Geometry:
    """The score rises with a norm of the difference of the encoded rows."""

    norm: float
    """1, 2 or infinity; or `NO_NORM`, for a score that rises with -2 x.y instead."""
    reach: Callable[[Any], Any]
    """The most that the norm can be at a given score; for the 2-norm, its square. It must work on
    arrays and in formulas alike."""
    from_sums: Callable[[Expr, Expr], Expr] | None = None
    """The score, given the square of the 2-norm and the product of rows that are far apart."""
    outline: Callable[[Parts], Scores] | None = None
    """For a table: gives the rows that the norm is of, with NaN for an unknown cell."""

    @property
    def is_plain(self) -> bool:
        """Whether it is a true norm, of the rows as they are."""
        return self.norm != NO_NORM and self.outline is None

    def slack(self, dtype: np.dtype[Any]) -> float:
        """A factor well above the rounding of any score, even a cosine's near its careful path."""
        return 1.002 if dtype == np.float32 else 1 + 1e-9

    def reach_of_limit(self, scored_in: np.dtype[Any], dtype: DTypeLike) -> Expr:
        """In a kernel: a norm above this, in `dtype`, is of no use to the row's reducer."""
        limit = expr.limit(scored_in)
        underflow = max(np.finfo(own).tiny for own in (scored_in, dtype))
        slack = max(self.slack(np.dtype(own)) for own in (scored_in, dtype))
        reach = self.reach(limit.astype(dtype)) * slack + float(underflow) * 1e8
        return expr.where(limit == -math.inf, -math.inf, reach)


@dataclass(frozen=True, eq=False)
class Outline:
    """A table's rows in float32, so that a Manhattan distance is never more than their score.

    A number keeps its column. A category gets a column for each of its commonest values.
    """

    numbers: Indices
    """Where the numbers are among the cells."""
    lows: Floats
    highs: Floats
    """Numbers are clipped to these, which only brings rows closer, and bounds their rounding."""
    scales: Floats
    marked: Indices
    """For each further column, where its category is among the cells."""
    codes: Floats
    sizes: Floats

    @classmethod
    def of(
        cls,
        numbers: list[tuple[int, float, float, float]],
        categories: list[tuple[int, float, Floats]],
    ) -> "Outline":
        """A number is a position, two ends and a scale. A category is a position, a scale, and its
        codes from the commonest on."""
        marks = []
        for position, scale, codes in categories:
            # Two rows differ in at most two of a column's marks, so each has half of the scale.
            shown, size = (
                (codes[:1], scale) if len(codes) <= 2 else (codes[:_MOST_MARKS], scale / 2)
            )
            marks += [(position, code, size) for code in shown]
        positions, lows, highs, scales = np.array(numbers, float).reshape(-1, 4).T
        marked, codes, sizes = np.array(marks, float).reshape(-1, 3).T
        return cls(positions.astype(int), lows, highs, scales, marked.astype(int), codes, sizes)

    def __call__(self, cells: Floats) -> Scores:
        """A blank stays NaN."""
        count = len(self.numbers)
        outline = np.zeros((len(cells), max(1, count + len(self.marked))), np.float32)
        clipped = cells[:, self.numbers].clip(self.lows, self.highs)
        outline[:, :count] = (clipped - (self.lows / 2 + self.highs / 2)) * self.scales
        marked = cells[:, self.marked]
        marks = (marked == self.codes) * self.sizes.astype(np.float32)
        marks[np.isnan(marked)] = np.nan
        outline[:, count : count + len(self.marked)] = marks
        return outline

    @property
    def rounding(self) -> float:
        """The most that float32 adds to a distance."""
        return 2e-7 * float((self.highs - self.lows) @ self.scales + self.sizes.sum())


@dataclass(frozen=True)
class Likeness:
    """The score of sparse rows follows from one of the inverted index's similarities."""

    kind: int
    threshold: Callable[[float], float] = lambda similarity: similarity
    """The index's similarity for a pair with this score. A measure declares it by similarity."""
    count: Expr | None = None
    """For sets: the fold that counts shared members, which the index gives exactly."""
