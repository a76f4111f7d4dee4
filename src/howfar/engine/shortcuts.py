"""What a measure can declare about its scores, so that a search may skip pairs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from howfar.kernels.expr import Expr

JACCARD, OVERLAP, PRODUCT = range(3)  # the similarities that the inverted index knows


@dataclass(frozen=True)
class Geometry:
    """The score rises with a norm of the difference of the encoded rows."""

    norm: float
    """1, 2 or infinity."""
    reach: Callable[[Any], Any]
    """The most that the norm can be at a given score; for the 2-norm, its square. It must work on
    arrays and in formulas alike."""
    stretch: float = 1
    """How many times larger the norm may be for a pair that scores no worse than another."""

    def slack(self, dtype: np.dtype[Any]) -> float:
        """A factor well above the rounding of any score, even a cosine's near its careful path."""
        return 1.002 if dtype == np.float32 else 1 + 1e-9


@dataclass(frozen=True)
class Likeness:
    """The score of sparse rows follows from one of the inverted index's similarities."""

    kind: int
    threshold: Callable[[float], float] = lambda similarity: similarity
    """The index's similarity for a pair with this score. A measure declares it by similarity."""
    count: Expr | None = None
    """For sets: the fold that counts shared members, which the index gives exactly."""
