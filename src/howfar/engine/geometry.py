"""What lets a search skip pairs: a score that rises with a norm of the encoded rows' difference."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Geometry:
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
