"""What a kernel does with a tile of scores while they are in registers, and its heaps.

Entries are ordered by score and then by key, so the outcome does not depend on their order.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from howfar.engine.kernels.jit import CACHE_LINE
from howfar.engine.kernels.program import LANE, Array, Program, Scalar, llvm_type

Entry = tuple[Scalar, Scalar]
_SIGNS = "<=", "<"  # where a tie wins, and where it loses


def _before(first: Entry, second: Entry) -> Scalar:
    return (first[0] < second[0]) | (first[0].equals(second[0]) & (first[1] < second[1]))


@dataclass
class Heap:
    """Writes the code for one heap of (score, key) entries, with the worst on top."""

    program: Program
    scores: Array
    keys: Array
    size: Scalar

    @classmethod
    def numbered(cls, program: Program, dtype: DTypeLike, number: Scalar) -> "Heap":
        """One of the equal heaps that lie back to back in the kernel's arguments."""
        size = program.integer("heap_size")
        scores, keys = program.array("heap_scores", dtype), program.array("heap_keys", np.int64)
        return cls(program, scores + number * size, keys + number * size, size)

    def __getitem__(self, place: Scalar | int) -> Entry:
        return self.scores[place], self.keys[place]

    def __setitem__(self, place: Scalar, entry: Entry) -> None:
        self.scores[place], self.keys[place] = entry

    def offer(self, entry: Entry) -> None:
        with self.program.when(_before(entry, self[0])):
            self._replace_worst(entry, self.size)

    def sort(self) -> None:
        with self.program.loop(1, self.size) as taken:
            last = self.size - taken
            displaced = self[last]
            self[last] = self[0]
            self._replace_worst(displaced, last)

    def _replace_worst(self, entry: Entry, size: Scalar) -> None:
        hole = self.program.scratch(np.int64)
        hole[0] = self.program.index(0)
        with self.program.repeat() as only_while:
            left = hole[0] * 2 + 1
            only_while(left < size)
            right = (left + 1).at_most(size - 1)
            child = _before(self[left], self[right]).choose(right, left)
            only_while(_before(entry, self[child]))
            self[hole[0]] = self[child]
            hole[0] = child
        self[hole[0]] = entry


def write_offers(program: Program, dtype: str) -> None:
    """Offer `count` entries, each to the heap that `heaps` names for it."""
    with program.loop(0, program.integer("count")) as at:
        heap = Heap.numbered(program, dtype, program.array("heaps", np.int64)[at])
        heap.offer((program.array("scores", dtype)[at], program.array("keys", np.int64)[at]))


def write_sort(program: Program, dtype: str) -> None:
    """Sort `count` heaps in place, best first."""
    with program.loop(0, program.integer("count")) as number:
        Heap.numbered(program, dtype, number).sort()


# What a kernel does with a tile of scores while they are still in registers.
#
# Rows and columns count from the corner of the block that the kernel was called for.


class Sink(ABC):
    """Writes the code that takes a tile's scores: whole if it can, and else lane by lane."""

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

    def limit(self, row: Scalar) -> Scalar:
        raise NotImplementedError

    def offer(self, row: Scalar, column: Scalar, score: Scalar, barred: bool) -> None:
        """Take one pair from a kernel that has no tiles, unless the pair is skipped."""
        program = self.program
        kept = column < row + program.integer("skip_from")
        kept |= row + program.integer("skip_to") <= column
        if barred:
            own_group = program.array("left_groups", np.int64)[row]
            kept &= ~program.array("right_groups", np.int64)[column].equals(own_group)
            kept &= program.array("first_columns", np.int64)[row] <= column
        with program.when(kept & (score <= self.limit(row))):
            self.take(row, column, score)
        with program.when(kept & ~score.equals(score), likely=False):
            program.array("undefined", np.int64)[row] = program.integer("first_column") + column

    @abstractmethod
    def wanted(self, row: Scalar, column: Scalar, scores: Any) -> Any:
        """The lanes that may be worth taking."""

    @abstractmethod
    def take(self, row: Scalar, column: Scalar, score: Scalar) -> None: ...


class StoreSink(Sink):
    """Writes every score, to out[row_starts[row] + column]."""

    def position_of(self, row: Scalar, column: Scalar) -> Scalar:
        return self.program.array("row_starts", np.int64)[row] + column

    def limit(self, row: Scalar) -> Scalar:
        return Scalar(self.program, llvm_type(self.dtype)(np.inf))

    def expect(self, rows: list[Scalar], column: Scalar) -> None:
        """Fetch the output's cache lines while the fold runs, or the stores would wait for them."""
        out = self.program.array("out", self.dtype)
        for row in rows:
            for lane in range(0, self.lanes, CACHE_LINE // self.dtype.itemsize):
                out.prefetch(self.position_of(row, column) + (lane + self.lanes), for_writing=True)

    def take_tile(
        self, rows: list[Scalar], column: Scalar, scores: list[Any], whole: Scalar
    ) -> Scalar:
        with self.program.when(whole, likely=True):
            for row, vector in zip(rows, scores, strict=True):
                self.program.array("out", self.dtype).store(self.position_of(row, column), vector)
        return ~whole

    def wanted(self, row: Scalar, column: Scalar, scores: Any) -> Any:
        return self.builder.fcmp_unordered("==", scores, scores)

    def take(self, row: Scalar, column: Scalar, score: Scalar) -> None:
        self.program.array("out", self.dtype)[self.position_of(row, column)] = score


class BestSink(Sink):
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
        return self.program.splat(self.limit(row), self.lanes)

    def limit(self, row: Scalar) -> Scalar:
        return self._heap(row).scores[0]

    def wanted(self, row: Scalar, column: Scalar, scores: Any) -> Any:
        # Data full of ties would otherwise send every lane to the heap.
        wins_ties = self._key(row, column) < self._heap(row).keys[0]
        masks = (self.builder.fcmp_ordered(sign, scores, self._worst(row)) for sign in _SIGNS)
        return self.builder.select(wins_ties.value, *masks)

    def take(self, row: Scalar, column: Scalar, score: Scalar) -> None:
        self._heap(row).offer((score, self._key(row, column)))


class BestOfBoth(Sink):
    """As `BestSink`, into the heaps of both the row and the column.

    worst_scores and worst_keys repeat the top of every heap, side by side, for vector loads.
    """

    def __init__(self, program: Program, dtype: np.dtype[Any], lanes: int) -> None:
        super().__init__(program, dtype, lanes)
        self.top, self.left = program.integer("first_row"), program.integer("first_column")
        self.scores = program.array("worst_scores", dtype)
        self.keys = program.array("worst_keys", np.int64)

    def _limits(self, row: Scalar, column: Scalar) -> tuple[Any, Any]:
        own = self.program.splat(self.scores[self.top + row], self.lanes)
        return own, self.scores.load(self.left + column, self.lanes)

    def take_tile(
        self, rows: list[Scalar], column: Scalar, scores: list[Any], whole: Scalar
    ) -> Scalar:
        masks = [
            self.builder.fcmp_ordered("<=", vector, limit)
            for row, vector in zip(rows, scores, strict=True)
            for limit in self._limits(row, column)
        ]
        return self.program.any_lane(masks)

    def wanted(self, row: Scalar, column: Scalar, scores: Any) -> Any:
        key, keys = self.top + row, self.keys.load(self.left + column, self.lanes)
        wins_ties = (
            (self.left + column < self.keys[key]).value,
            self.builder.icmp_signed("<", self.program.splat(key, self.lanes), keys),
        )
        masks = (
            self.builder.select(
                wins, *(self.builder.fcmp_ordered(s, scores, limit) for s in _SIGNS)
            )
            for wins, limit in zip(wins_ties, self._limits(row, column), strict=True)
        )
        return self.builder.or_(*masks)

    def take(self, row: Scalar, column: Scalar, score: Scalar) -> None:
        both = self.top + row, self.left + column
        for owner, other in (both, both[::-1]):
            with self.program.when(score <= self.scores[owner]):
                heap = Heap.numbered(self.program, self.dtype, owner)
                heap.offer((score, other))
                self.scores[owner], self.keys[owner] = heap[0]


class Collect(Sink):
    """Lists the scores up to limits[row]. It counts on past `capacity`, and writes no further."""

    def limit(self, row: Scalar) -> Scalar:
        return self.program.array("limits", self.dtype)[row]

    def wanted(self, row: Scalar, column: Scalar, scores: Any) -> Any:
        limit = self.program.splat(self.limit(row), self.lanes)
        return self.builder.fcmp_ordered("<=", scores, limit)

    def take(self, row: Scalar, column: Scalar, score: Scalar) -> None:
        count = self.program.array("count", np.int64)
        place = count[0]
        with self.program.when(place < self.program.integer("capacity")):
            self.program.array("found_rows", np.int64)[place] = row
            self.program.array("found_columns", np.int64)[place] = column
            self.program.array("found_scores", self.dtype)[place] = score
        count[0] = place + 1


class _ByLane(Sink):
    """Keeps a vector for each row. It is for two different sides: no pair may be skipped."""

    def _kept(self, row: Scalar) -> Array:
        return self.program.array("lane_scores", self.dtype) + row * self.lanes

    def _columns_from(self, first: Scalar) -> Any:
        narrow = Scalar(self.program, self.builder.trunc(first.value, LANE))
        offsets = llvm_type(np.int32, self.lanes)(list(range(self.lanes)))
        return self.builder.add(self.program.splat(narrow, self.lanes), offsets)

    def wanted(self, row: Scalar, column: Scalar, scores: Any) -> Any:
        return llvm_type(bool, self.lanes)(None)

    def take(self, row: Scalar, column: Scalar, score: Scalar) -> None:
        """Never reached: whole vectors are taken."""


class LaneMinimum(_ByLane):
    """Spare lanes of the last panel repeat its last item, under columns that do not exist."""

    def take_tile(
        self, rows: list[Scalar], column: Scalar, scores: list[Any], whole: Scalar
    ) -> Scalar:
        kept = [self._kept(row).load(0, self.lanes) for row in rows]
        lower = [self.builder.fcmp_ordered("<", *two) for two in zip(scores, kept, strict=True)]
        with self.program.when(self.program.any_lane(lower)):
            columns = self._columns_from(column + self.program.integer("first_column"))
            for row, mask, new, old in zip(rows, lower, scores, kept, strict=True):
                self._kept(row).store(0, self.builder.select(mask, new, old))
                own = self.program.array("lane_columns", np.int32) + row * self.lanes
                own.store(0, self.builder.select(mask, columns, own.load(0, self.lanes)))
        return whole & 0


class LaneSum(_ByLane):
    """Adds each score to its lane's total."""

    def take_tile(
        self, rows: list[Scalar], column: Scalar, scores: list[Any], whole: Scalar
    ) -> Scalar:
        beyond = self._columns_from(column - self.program.integer("columns"))
        real = self.builder.icmp_signed("<", beyond, beyond.type(None))
        # All loads come first, since the last tile of a block repeats its last row.
        kept = [self._kept(row).load(0, self.lanes) for row in rows]
        for row, new, old in zip(rows, scores, kept, strict=True):
            self._kept(row).store(0, self.builder.select(real, self.builder.fadd(old, new), old))
        return whole & 0


class CheapestSink(Sink):
    """Keeps each row's lowest score - duals[column], in float64, with ties in a shuffled order."""

    def _heap(self, row: Scalar) -> Heap:
        return Heap.numbered(self.program, np.float64, row)

    def _reduced(self, scores: Any, column: Scalar, lanes: int | None) -> Any:
        if self.dtype != np.float64:
            scores = self.builder.fpext(scores, llvm_type(np.float64, lanes))
        return self.builder.fsub(
            scores, self.program.array("duals", np.float64).load(column, lanes)
        )

    def limit(self, row: Scalar) -> Scalar:
        """The heap's worst plus the highest dual, rounded well up."""
        worst, highest = self._heap(row).scores[0], self.program.array("highest", np.float64)[0]
        real = self.program.real
        sizes = worst.at_least(worst * real(-1)) + highest.at_least(highest * real(-1))
        limit = worst + highest + sizes * real(4 * float(np.finfo(self.dtype).eps))
        return Scalar(self.program, self.builder.fptrunc(limit.value, llvm_type(self.dtype)))

    def wanted(self, row: Scalar, column: Scalar, scores: Any) -> Any:
        worst = self.program.splat(self._heap(row).scores[0], self.lanes)
        return self.builder.fcmp_ordered("<=", self._reduced(scores, column, self.lanes), worst)

    def take(self, row: Scalar, column: Scalar, score: Scalar) -> None:
        turn = self.program.array("row_keys", np.int64)[row]
        key = (turn + self.program.array("column_keys", np.int64)[column]) & (2**62 - 1)
        self._heap(row).offer((Scalar(self.program, self._reduced(score.value, column, None)), key))
