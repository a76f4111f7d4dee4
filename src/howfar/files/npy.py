"""NumPy's own format, which can be read in place."""

from pathlib import Path
from typing import Any

import numpy as np

from howfar.errors import HowfarError


def read_npy(source: Any, title: str) -> np.ndarray:
    try:
        array = np.load(source, mmap_mode="r" if isinstance(source, Path) else None)
    except Exception as error:  # NumPy parses the header as Python, and lets its errors through
        raise HowfarError(f"cannot read {title} as a NumPy array: {error}") from None
    if not isinstance(array, np.ndarray) or array.ndim not in (1, 2) or array.dtype.kind == "c":
        raise HowfarError(f"{title} must hold real values in rows and columns")
    return array
