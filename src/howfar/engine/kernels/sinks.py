"""What a kernel does with a tile of scores while they are in registers, and its heaps.

Entries are ordered by score and then by key, so the outcome does not depend on their order.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from howfar.engine.kernels.jit import CACHE_LINE
from howfar.engine.kernels.program import Array, Program, Value, any_lane

Entry = tuple[Value, Value]


def _before(first: Entry, second: Entry) -> Value:
    return (first[0] < second[0]) | (first[0].equals(second[0]) & (first[1] < second[1]))


@dataclass
class Heap:
    """Writes the code for one heap of (score, key) entries, with the worst on top."""

    program: Program
    scores: Array
    keys: Array
    size: Value

    @classmethod
    def numbered(cls, program: Program, dtype: DTypeLike, number: Value) -> "Heap":
        """One of the equal heaps that lie back to back in the kernel's arguments."""
        size = program.integer("heap_size")
        scores, keys = program.array("heap_scores", dtype), program.array("heap_keys")
        return cls(program, scores + number * size, keys + number * size, size)

    def __getitem__(self, place: Value | int) -> Entry:
        return self.scores[place], self.keys[place]

    def __setitem__(self, place: Value, entry: Entry) -> None:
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

    def _replace_worst(self, entry: Entry, size: Value) -> None:
        hole = self.program.variable(0)
        with self.program.repeat() as only_while:
            left = hole.value * 2 + 1
            only_while(left < size)
            right = (left + 1).at_most(size - 1)
            child = _before(self[left], self[right]).choose(right, left)
            only_while(_before(entry, self[child]))
            self[hole.value] = self[child]
            hole.value = child
        self[hole.value] = entry


def write_offers(program: Program, dtype: str) -> None:
    """Offer `count` entries, each to the heap that `heaps` names for it."""
    with program.loop(0, program.integer("count")) as at:
        heap = Heap.numbered(program, dtype, program.array("heaps")[at])
        heap.offer((program.array("scores", dtype)[at], program.array("keys")[at]))


def write_sort(program: Program, dtype: str) -> None:
    """Sort `count` heaps in place, best first."""
    with program.loop(0, program.integer("count")) as number:
        Heap.numbered(program, dtype, number).sort()


def _beats(scores: Value, worst: Value, wins_ties: Value) -> Value:
    """The lanes that would enter a heap. Data full of ties would otherwise send all of them."""
    return wins_ties.choose(scores <= worst, scores < worst)


@dataclass
class Sink(ABC):
    """Writes the code that takes a tile's scores: whole if it can, and else lane by lane.

    Rows and columns count from the corner of the block that the kernel was called for.
    """

    program: Program
    dtype: np.dtype[Any]
    barred: bool
    """Whether a row leaves out those of its own group, and those before first_columns[row]."""
    lanes: int = 1

    def expect(self, rows: list[Value], column: Value) -> None:  # noqa: B027 - optional
        """Called before a tile is scored."""

    def take_tile(
        self, rows: list[Value], column: Value, scores: list[Value], whole: Value
    ) -> Value:
        """Handle a tile with vector instructions. True if single lanes remain to be taken."""
        by_row = zip(rows, scores, strict=True)
        return any_lane(self.within_limits(row, column, vector) for row, vector in by_row)

    def limit(self, row: Value) -> Value:
        return self.program.value(np.inf, self.dtype)

    def within_limits(self, row: Value, column: Value, scores: Value) -> Value:
        """A quick test of every tile: the lanes that may be worth taking."""
        return scores <= self.limit(row)

    def wanted(self, row: Value, column: Value, scores: Value) -> Value:
        """A closer test, of the tiles that have passed that one."""
        return self.within_limits(row, column, scores)

    def in_own_group(self, row: Value, column: Value, lanes: int | None = None) -> Value:
        groups = self.program.array("right_groups").load(column, lanes)
        return groups.equals(self.program.array("left_groups")[row])

    def offer(self, row: Value, column: Value, score: Value) -> None:
        """Take one pair from a kernel that has no tiles, unless the pair is skipped."""
        program = self.program
        kept = column < row + program.integer("skip_from")
        kept |= row + program.integer("skip_to") <= column
        if self.barred:
            kept &= ~self.in_own_group(row, column)
            kept &= program.array("first_columns")[row] <= column
        with program.when(kept & self.within_limits(row, column, score)):
            self.take(row, column, score)
        with program.when(kept & score.is_nan(), likely=False):
            self.note_undefined(row, column)

    def note_undefined(self, row: Value, column: Value) -> None:
        self.program.array("undefined")[row] = self.program.integer("first_column") + column

    @abstractmethod
    def take(self, row: Value, column: Value, score: Value) -> None: ...


class StoreSink(Sink):
    """Writes every score, to out[row_starts[row] + column]."""

    def position_of(self, row: Value, column: Value) -> Value:
        return self.program.array("row_starts")[row] + column

    def expect(self, rows: list[Value], column: Value) -> None:
        """Fetch the output's cache lines while the fold runs, or the stores would wait for them."""
        out = self.program.array("out", self.dtype)
        for row in rows:
            for lane in range(0, self.lanes, CACHE_LINE // self.dtype.itemsize):
                out.prefetch(self.position_of(row, column) + (lane + self.lanes), for_writing=True)

    def take_tile(
        self, rows: list[Value], column: Value, scores: list[Value], whole: Value
    ) -> Value:
        with self.program.when(whole, likely=True):
            for row, vector in zip(rows, scores, strict=True):
                self.take(row, column, vector)
        return ~whole

    def within_limits(self, row: Value, column: Value, scores: Value) -> Value:
        return self.program.value(True, bool, scores.lanes)

    def take(self, row: Value, column: Value, score: Value) -> None:
        self.program.array("out", self.dtype)[self.position_of(row, column)] = score


class BestSink(Sink):
    """Keeps the lowest scores in heaps: one for each row, or with `heap_step` 0, one for all."""

    def _heap(self, row: Value) -> Heap:
        return Heap.numbered(self.program, self.dtype, row * self.program.integer("heap_step"))

    def _key(self, row: Value, column: Value) -> Value:
        return row * self.program.integer("key_step") + column + self.program.integer("first_key")

    def limit(self, row: Value) -> Value:
        return self._heap(row).scores[0]

    def wanted(self, row: Value, column: Value, scores: Value) -> Value:
        worst, worst_key = self._heap(row)[0]
        return _beats(scores, worst, self._key(row, column) < worst_key)

    def take(self, row: Value, column: Value, score: Value) -> None:
        self._heap(row).offer((score, self._key(row, column)))


@dataclass
class BestOfBoth(Sink):
    """As `BestSink`, into the heaps of both the row and the column.

    worst_scores and worst_keys repeat the top of every heap, side by side, for vector loads.
    """

    def __post_init__(self) -> None:
        self.top, self.left = map(self.program.integer, ("first_row", "first_column"))
        self.scores = self.program.array("worst_scores", self.dtype)
        self.keys = self.program.array("worst_keys")

    def within_limits(self, row: Value, column: Value, scores: Value) -> Value:
        for_row = scores <= self.scores[self.top + row]
        return for_row | (scores <= self.scores.load(self.left + column, self.lanes))

    def wanted(self, row: Value, column: Value, scores: Value) -> Value:
        row, column = self.top + row, self.left + column
        worst, worst_keys = (tops.load(column, self.lanes) for tops in (self.scores, self.keys))
        for_row = _beats(scores, self.scores[row], column < self.keys[row])
        return for_row | _beats(scores, worst, row < worst_keys)

    def take(self, row: Value, column: Value, score: Value) -> None:
        both = self.top + row, self.left + column
        for owner, other in (both, both[::-1]):
            with self.program.when(score <= self.scores[owner]):
                heap = Heap.numbered(self.program, self.dtype, owner)
                heap.offer((score, other))
                self.scores[owner], self.keys[owner] = heap[0]


class Collect(Sink):
    """Lists the scores up to limits[row]. It counts on past `capacity`, and writes no further."""

    def limit(self, row: Value) -> Value:
        return self.program.array("limits", self.dtype)[row]

    def take(self, row: Value, column: Value, score: Value) -> None:
        count = self.program.array("count")
        place = count[0]
        with self.program.when(place < self.program.integer("capacity")):
            self.program.array("found_rows")[place] = row
            self.program.array("found_columns")[place] = column
            self.program.array("found_scores", self.dtype)[place] = score
        count[0] = place + 1


class _ByLane(Sink):
    """Keeps a vector for each row. It is for two different sides: no pair may be skipped."""

    def _kept(self, row: Value) -> Array:
        return self.program.array("lane_scores", self.dtype) + row * self.lanes

    def _columns_from(self, first: Value) -> Value:
        return first.astype(np.int32) + self.program.lane_numbers(self.lanes)

    def take(self, row: Value, column: Value, score: Value) -> None:
        """Never reached: whole vectors are taken."""


class LaneMinimum(_ByLane):
    """Spare lanes of the last panel repeat its last item, under columns that do not exist."""

    def take_tile(
        self, rows: list[Value], column: Value, scores: list[Value], whole: Value
    ) -> Value:
        kept = [self._kept(row).load(0, self.lanes) for row in rows]
        lower = [new < old for new, old in zip(scores, kept, strict=True)]
        with self.program.when(any_lane(lower)):
            columns = self._columns_from(column + self.program.integer("first_column"))
            for row, mask, new, old in zip(rows, lower, scores, kept, strict=True):
                self._kept(row)[0] = mask.choose(new, old)
                kept_columns = self.program.array("lane_columns", np.int32) + row * self.lanes
                kept_columns[0] = mask.choose(columns, kept_columns.load(0, self.lanes))
        return whole & 0


class LaneSum(_ByLane):
    """Adds each score to its lane's total."""

    def take_tile(
        self, rows: list[Value], column: Value, scores: list[Value], whole: Value
    ) -> Value:
        exists = self._columns_from(column - self.program.integer("columns")) < 0
        # All loads come first, since the last tile of a block repeats its last row.
        kept = [self._kept(row).load(0, self.lanes) for row in rows]
        for row, new, old in zip(rows, scores, kept, strict=True):
            self._kept(row)[0] = exists.choose(old + new, old)
        return whole & 0


class CheapestSink(Sink):
    """Keeps each row's lowest score - duals[column], in float64, with ties in a shuffled order."""

    def _heap(self, row: Value) -> Heap:
        return Heap.numbered(self.program, np.float64, row)

    def _reduced(self, scores: Value, column: Value) -> Value:
        duals = self.program.array("duals", np.float64).load(column, scores.lanes)
        return scores.astype(np.float64) - duals

    def limit(self, row: Value) -> Value:
        """The heap's worst plus the highest dual, rounded well up."""
        worst, highest = self._heap(row).scores[0], self.program.array("highest", np.float64)[0]
        sizes = worst.at_least(worst * -1) + highest.at_least(highest * -1)
        return (worst + highest + sizes * (4 * float(np.finfo(self.dtype).eps))).astype(self.dtype)

    def within_limits(self, row: Value, column: Value, scores: Value) -> Value:
        return self._reduced(scores, column) <= self._heap(row).scores[0]

    def take(self, row: Value, column: Value, score: Value) -> None:
        turn = self.program.array("row_keys")[row]
        key = (turn + self.program.array("column_keys")[column]) & (2**62 - 1)
        self._heap(row).offer((self._reduced(score, column), key))
