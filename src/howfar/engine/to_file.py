"""Writes a matrix into a .npy file, tile by tile."""

import io
import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import IO, Any

import numpy as np

from howfar.engine.reducers import Everything
from howfar.engine.tiles import Tile, positions
from howfar.kernels import sinks
from howfar.runtime import pool, settings
from howfar.runtime.arrays import Indices, Scores


class MatrixFile(Everything):
    """A matrix on disk. It is written, since a memory map would end the process on a full disk."""

    def __init__(
        self, file: IO[bytes], offset: int, dtype: np.dtype[Any], columns: int, condensed: bool
    ) -> None:
        super().__init__(np.empty(0, dtype), columns, condensed)
        self.file, self.offset, self._lock = file, offset, threading.Lock()
        self.may_mirror = False
        self.most_pairs = min(4_000_000, settings.current().memory // (16 * pool.threads()))

    def _store(self, position: int, scores: Scores) -> None:
        with self._lock:
            self.file.seek(self.offset + position * scores.itemsize)
            self.file.write(np.ascontiguousarray(scores).data)

    def absorb(self, tile: Tile, scan: Any) -> None:
        block = np.empty(tile.shape, self.flat.dtype)
        scan(sinks.StoreSink, {"out": block, "row_starts": np.arange(len(block)) * tile.shape[1]})
        self.merge(positions(tile.rows), positions(tile.columns), block)

    def offer(self, rows: Indices, columns: Indices, scores: Scores) -> None:
        positions = self._row_starts(rows) + columns
        breaks = np.flatnonzero(np.diff(positions, prepend=-2, append=-2) != 1)
        for start, stop in pairwise(breaks.tolist()):
            self._store(int(positions[start]), scores[start:stop])


@contextmanager
def matrix_file(
    path: Path, shape: tuple[int, ...], dtype: np.dtype[Any], columns: int
) -> Iterator[MatrixFile]:
    """The header is written last, so that no reader takes an unfinished file for a matrix."""
    header, fields = io.BytesIO(), {"descr": dtype.str, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(header, fields)
    with path.open("wb") as file:
        file.truncate(header.tell() + math.prod(shape) * dtype.itemsize)
        yield MatrixFile(file, header.tell(), dtype, columns, len(shape) == 1)
        file.seek(0)
        file.write(header.getvalue())
