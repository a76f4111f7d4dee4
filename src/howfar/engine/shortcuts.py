"""What a measure can declare about its scores, so that a search may skip pairs."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from howfar.engine.kernels import expr
from howfar.engine.kernels.expr import Expr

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


@dataclass(frozen=True)
class Likeness:
    """The score of sparse rows follows from one of the inverted index's similarities."""

    kind: int
    threshold: Callable[[float], float] = lambda similarity: similarity
    """The index's similarity for a pair with this score. A measure declares it by similarity."""
    count: Expr | None = None
    """For sets: the fold that counts shared members, which the index gives exactly."""
