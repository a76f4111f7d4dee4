"""Names for the kinds of array, and the small operations on arrays that several packages share."""

import mmap
from collections.abc import Iterable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]
Flags = NDArray[np.bool_]
Scores = NDArray[Any]
"""Of float32 or float64, as the inputs were."""
_MARGIN = 2**21  # the system maps a page's neighbors along with it, up to this far
_SCATTERED_ROWS = 32


class InPieces(NamedTuple):
    """An array that is written some rows at a time."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    blocks: Iterable[NDArray[Any]]


Rows: TypeAlias = slice | NDArray[np.int64]


def sorted_unique(*arrays: NDArray[Any]) -> NDArray[Any]:
    """The arrays' values, once each. `np.unique` hashes them, and takes up to 50 times as long."""
    ordered = np.sort(np.concatenate(arrays, axis=None))
    return ordered[np.append(True, ordered[1:] != ordered[:-1])[: len(ordered)]]


def file_under(array: Any) -> np.memmap[Any, Any] | None:
    """The memory map that an array is a view of, if any."""
    while isinstance(array, np.ndarray) and not isinstance(array.base, mmap.mmap):
        array = array.base
    return array if isinstance(array, np.memmap) else None


def is_read_only(array: Any) -> bool:
    """Whether the array is mapped from a file that cannot be changed through it."""
    file = file_under(array)
    return file is not None and file.mode == "r"


def can_release(file: np.memmap[Any, Any]) -> bool:
    """A copy-on-write map would lose its changes."""
    return file.mode != "c" and hasattr(mmap, "MADV_DONTNEED")


def read_rows(array: NDArray[Any], rows: Rows, mapping: Any) -> NDArray[Any]:
    """A copy of the rows. Their pages are given back, and stay in the system's cache."""
    if isinstance(rows, slice):
        block = np.array(array[rows])
        _release(array[rows], mapping)
        return block
    block, order = np.empty((len(rows), *array.shape[1:]), array.dtype), np.argsort(rows)
    for start in range(0, len(rows), _SCATTERED_ROWS):
        places = order[start : start + _SCATTERED_ROWS]
        block[places] = array[rows[places]]
        _release(array[rows[places[0]] : rows[places[-1]] + 1], mapping)
    return block


def _release(view: NDArray[Any], mapping: Any) -> None:
    if view.size:
        origin = np.frombuffer(mapping, np.uint8).ctypes.data
        low, high = (address - origin for address in byte_bounds(view))
        start = max(0, low - low % mmap.PAGESIZE - _MARGIN)
        mapping.madvise(mmap.MADV_DONTNEED, start, min(high + _MARGIN, len(mapping)) - start)


def inverse_frequencies(using: Any, count: Any) -> Floats:
    return np.log((1 + count) / (1 + using)) + 1


def to_unit_length(values: Floats, starts: NDArray[Any], power: int = 2) -> Floats:
    """Scale each row to length 1. Rows lie end to end, as in CSR.

    NaN stays, and does not count. A row of zeros stays too.
    """
    sizes = np.diff(starts)
    firsts, sizes = starts[:-1][sizes > 0], sizes[sizes > 0]
    if not len(firsts):
        return values
    peaks = np.fmax.reduceat(np.abs(values), firsts)  # divided out first, or squares could overflow
    scaled = values / np.where(peaks > 0, peaks, 1).repeat(sizes)
    lengths = np.add.reduceat(np.fmax(np.abs(scaled), 0) ** power, firsts) ** (1 / power)
    return scaled / np.where(lengths > 0, lengths, 1).repeat(sizes)
