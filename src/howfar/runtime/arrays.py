"""Names for the kinds of array that the whole package passes around."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]
Flags = NDArray[np.bool_]
Scores = NDArray[Any]
"""Of float32 or float64, as the inputs were."""


class InPieces(NamedTuple):
    """An array that is written some rows at a time."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    blocks: Iterable[NDArray[Any]]
