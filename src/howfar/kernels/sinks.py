"""What a kernel does with a tile of scores while they are still in registers.

Rows and columns count from the corner of the block that the kernel was called for.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from howfar.kernels.cpu import CACHE_LINE
from howfar.kernels.heap import Heap
from howfar.kernels.program import Program, Scalar


class Sink(ABC):
    def __init__(self, program: Program, dtype: np.dtype[Any], lanes: int) -> None:
        self.program, self.builder, self.dtype, self.lanes = program, program.builder, dtype, lanes

    def expect(self, rows: list[Scalar], column: Scalar) -> None:  # noqa: B027 - optional
        """Called before a tile is scored."""

    def take_tile(
        self, rows: list[Scalar], column: Scalar, scores: list[Any], whole: Scalar
    ) -> Scalar:
        """Handle a tile with vector instructions. True if single lanes remain to be taken."""
        masks = [self.wanted(row, column, vector) for row, vector in zip(rows, scores, strict=True)]
        return self.program.any_lane(masks)

    @abstractmethod
    def wanted(self, row: Scalar, column: Scalar, scores: Any) -> Any:
        """The lanes that may be worth taking."""

    @abstractmethod
    def take(self, row: Scalar, column: Scalar, score: Scalar) -> None: ...


class Store(Sink):
    """Writes every score, to out[row_starts[row] + column]."""

    def _position(self, row: Scalar, column: Scalar) -> Scalar:
        return self.program.array("row_starts", np.int64)[row] + column

    def expect(self, rows: list[Scalar], column: Scalar) -> None:
        """Fetch the output's cache lines while the fold runs, or the stores would wait for them."""
        out = self.program.array("out", self.dtype)
        for row in rows:
            for lane in range(0, self.lanes, CACHE_LINE // self.dtype.itemsize):
                out.prefetch_for_writing(self._position(row, column) + (lane + self.lanes))

    def take_tile(
        self, rows: list[Scalar], column: Scalar, scores: list[Any], whole: Scalar
    ) -> Scalar:
        with self.program.when(whole, likely=True):
            for row, vector in zip(rows, scores, strict=True):
                self.program.array("out", self.dtype).store(self._position(row, column), vector)
        return ~whole

    def wanted(self, row: Scalar, column: Scalar, scores: Any) -> Any:
        return self.builder.fcmp_unordered("==", scores, scores)

    def take(self, row: Scalar, column: Scalar, score: Scalar) -> None:
        self.program.array("out", self.dtype)[self._position(row, column)] = score


class Best(Sink):
    """Keeps the lowest scores in heaps: one for each row, or with `heap_step` 0, one for all."""

    def _heap(self, row: Scalar) -> Heap:
        return Heap.numbered(self.program, self.dtype, row * self.program.integer("heap_step"))

    def _key(self, row: Scalar, column: Scalar) -> Scalar:
        return row * self.program.integer("key_step") + column + self.program.integer("first_key")

    def take_tile(
        self, rows: list[Scalar], column: Scalar, scores: list[Any], whole: Scalar
    ) -> Scalar:
        masks = [
            self.builder.fcmp_ordered("<=", vector, self._worst(row))
            for row, vector in zip(rows, scores, strict=True)
        ]
        return self.program.any_lane(masks)

    def _worst(self, row: Scalar) -> Any:
        return self.program.splat(self._heap(row).scores[0], self.lanes)

    def wanted(self, row: Scalar, column: Scalar, scores: Any) -> Any:
        # Data full of ties would otherwise send every lane to the heap.
        wins_ties = self._key(row, column) < self._heap(row).keys[0]
        masks = (self.builder.fcmp_ordered(sign, scores, self._worst(row)) for sign in ("<=", "<"))
        return self.builder.select(wins_ties.value, *masks)

    def take(self, row: Scalar, column: Scalar, score: Scalar) -> None:
        self._heap(row).offer((score, self._key(row, column)))


class Collect(Sink):
    """Lists the scores up to limits[row]. It counts on past `capacity`, and writes no further."""

    def wanted(self, row: Scalar, column: Scalar, scores: Any) -> Any:
        limit = self.program.array("limits", self.dtype)[row]
        return self.builder.fcmp_ordered("<=", scores, self.program.splat(limit, self.lanes))

    def take(self, row: Scalar, column: Scalar, score: Scalar) -> None:
        count = self.program.array("count", np.int64)
        place = count[0]
        with self.program.when(place < self.program.integer("capacity")):
            self.program.array("found_rows", np.int64)[place] = row
            self.program.array("found_columns", np.int64)[place] = column
            self.program.array("found_scores", self.dtype)[place] = score
        count[0] = place + 1
