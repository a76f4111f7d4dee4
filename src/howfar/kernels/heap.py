"""A max-heap of (score, key) entries, which keeps the best few of whatever it is offered.

Entries are ordered by score and then by key, so the outcome does not depend on their order.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from howfar.kernels.program import Array, Program, Scalar

Entry = tuple[Scalar, Scalar]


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
