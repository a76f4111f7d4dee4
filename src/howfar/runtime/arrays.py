"""Names for the kinds of array that the whole package passes around."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]
Flags = NDArray[np.bool_]
Scores = NDArray[Any]
"""Of float32 or float64, as the inputs were."""
