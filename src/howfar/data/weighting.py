"""Row weightings that normalizers and documents share. Rows lie end to end, as in CSR."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from howfar.core.arrays import Floats


def inverse_frequencies(using: Any, count: Any) -> Floats:
    return np.log((1 + count) / (1 + using)) + 1


def to_unit_length(values: Floats, starts: NDArray[Any], power: int = 2) -> Floats:
    """Scale each row to length 1. NaN stays, and does not count. A row of zeros stays too."""
    sizes = np.diff(starts)
    firsts, sizes = starts[:-1][sizes > 0], sizes[sizes > 0]
    if not len(firsts):
        return values
    peaks = np.fmax.reduceat(np.abs(values), firsts)  # divided out first, or squares could overflow
    scaled = values / np.where(peaks > 0, peaks, 1).repeat(sizes)
    lengths = np.add.reduceat(np.fmax(np.abs(scaled), 0) ** power, firsts) ** (1 / power)
    return scaled / np.where(lengths > 0, lengths, 1).repeat(sizes)
