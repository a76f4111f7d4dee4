"""Panels: rows transposed in groups, so that one load gives one column of many items."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from howfar.kernels.cpu import CACHE_LINE
from howfar.kernels.jit import kernel
from howfar.kernels.program import Program, llvm_type

_SQUARE = 8
_FEWEST_CELLS = 20_000  # fewer are not worth a kernel


def empty_panels(count: int, width: int, lanes: int, dtype: DTypeLike) -> NDArray[Any]:
    """Room for `count` items as (panel, column, lane), starting on a cache line."""
    shape = (-(-count // lanes), width, lanes)
    size = shape[0] * width * lanes * np.dtype(dtype).itemsize
    raw = np.empty(size + CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % CACHE_LINE
    return raw[start : start + size].view(dtype).reshape(shape)


def as_panels(rows: NDArray[Any], lanes: int) -> NDArray[Any]:
    panels = empty_panels(len(rows), rows.shape[1], lanes, rows.dtype)
    pack(rows, panels)
    return panels


def pack(rows: NDArray[Any], panels: NDArray[Any]) -> None:
    _, width, lanes = panels.shape
    full, rest = divmod(len(rows), lanes)
    fits = (
        width >= _SQUARE and lanes % _SQUARE == 0 and rows.itemsize >= 2 and rows.flags.c_contiguous
    )
    if fits and rows.size >= _FEWEST_CELLS:
        sizes = {"count": full * lanes, "width": width, "lanes": lanes}
        kernel(write_transposed, rows.itemsize)({"rows": rows, "panels": panels, **sizes})
    else:
        panels[:full] = rows[: full * lanes].reshape(full, lanes, width).transpose(0, 2, 1)
    if rest:  # spare lanes repeat a real item: made-up values could set off the careful paths
        panels[full, :, :rest] = rows[-rest:].T
        panels[full, :, rest:] = rows[-1][:, None]


def transposed(program: Program, vectors: list[Any]) -> list[Any]:
    """A square of vectors, turned over in registers."""
    size = len(vectors)
    half, picks = size // 2, llvm_type(np.int32, size)
    zips = [picks([first + at // 2 + size * (at % 2) for at in range(size)]) for first in (0, half)]
    for _ in range(size.bit_length() - 1):
        vectors = [
            program.builder.shuffle_vector(vectors[at], vectors[at + half], pick)
            for at in range(half)
            for pick in zips
        ]
    return vectors


def write_transposed(program: Program, itemsize: int) -> None:
    """Pack `count` rows, a whole number of panels. A last square overlaps the one before it."""
    count, width, lanes = map(program.integer, ("count", "width", "lanes"))
    rows, panels = (program.array(name, f"i{itemsize}") for name in ("rows", "panels"))
    with program.loop(0, count, lanes) as first, program.loop(0, width, _SQUARE) as start:
        column = start.at_most(width - _SQUARE)
        with program.loop(0, lanes, _SQUARE) as lane:
            square = [
                rows.load((first + lane + at) * width + column, _SQUARE) for at in range(_SQUARE)
            ]
            for at, vector in enumerate(transposed(program, square)):
                panels.store(first * width + (column + at) * lanes + lane, vector)
