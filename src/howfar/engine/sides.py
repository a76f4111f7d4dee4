"""Sides: items in the form that kernels read."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from howfar.core import resources
from howfar.core.arrays import Indices, Rows
from howfar.core.cache import Cached, derived
from howfar.engine.kernels.expr import Parts

CACHED_BYTES = 2_100_000  # what fits a core's cache


class Side(Cached, ABC):
    """One collection, encoded. Whatever scorers derive from it goes into its `_cache`."""

    lasting = False
    """Whether an Index holds the side, so that costly preparations serve many searches."""
    remote: tuple[Any, Callable[[Any], "Side"]] | None = None
    """If the items lie on a cluster: those items, and a function that encodes a chunk there."""

    segments: "tuple[Side, Side] | None" = None
    """For an Index that has grown: its earlier items, with all that was built, and the rest."""

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    @abstractmethod
    def item_bytes(self) -> float: ...

    @abstractmethod
    def take(self, chosen: Rows) -> "Side":
        """The chosen items, in that order. A slice can be pickled, and holds nothing else."""


def members_of(starts: Indices, chosen: Rows) -> tuple[Rows, Indices]:
    """For runs that lie end to end: where the members of the chosen ones are, and their starts."""
    if isinstance(chosen, slice):
        ends = starts[chosen.start : chosen.stop + 1]
        return slice(ends[0], ends[-1]), ends - ends[0]
    sizes = starts[chosen + 1] - starts[chosen]
    own_starts = np.append(0, np.cumsum(sizes))
    return np.arange(own_starts[-1]) + (starts[chosen] - own_starts[:-1]).repeat(sizes), own_starts


def plain_array(array: NDArray[Any]) -> NDArray[Any]:
    """Contiguous and aligned, as kernels read it."""
    flags = array.flags
    return array if flags.c_contiguous and flags.aligned else np.array(array, order="C")


def rows_of(parts: Parts, rows: Rows) -> Parts:
    return {name: part[rows] for name, part in parts.items()}


def joined(pieces: Sequence[Parts]) -> Parts:
    return {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}


def named(prefix: str, parts: Mapping[str, Any]) -> dict[str, Any]:
    """The parts under the names by which a kernel asks for them."""
    return {f"{prefix}.{name}": part for name, part in parts.items()}


def widths_of(parts: Parts) -> dict[str, int]:
    return {name: part.shape[1] for name, part in parts.items()}


class DenseSide(Side):
    """Rows of equal width. They are encoded a block at a time, so they may stay on disk."""

    unscaled: Callable[[Any], NDArray[Any]] | None = None
    """For rows at unit length: reads them as they were. A filter scales them faster, if roughly."""

    def __init__(self, size: int, encode: Callable[[Rows], Parts], raw_bytes: int) -> None:
        """`raw_bytes` is the room that one row takes while it is being encoded."""
        self.size, self._encode, self.raw_bytes = size, encode, raw_bytes

    @classmethod
    def of(cls, parts: Parts) -> "DenseSide":
        """Rows that are encoded already."""
        side = cls(len(next(iter(parts.values()))), partial(rows_of, parts), 0)
        side.is_a_view = True
        return side

    def __len__(self) -> int:
        return self.size

    @property
    def item_bytes(self) -> int:
        return sum(part.shape[1] * part.itemsize for part in self.layout.values())

    @property
    def width(self) -> int:
        return self.layout["values"].shape[1]

    def take(self, chosen: Rows) -> "DenseSide":
        if isinstance(chosen, slice):
            return DenseSide.of(self._in_pieces(chosen))
        side = DenseSide(len(chosen), lambda rows: self[chosen[rows]], self.raw_bytes)
        if (unscaled := self.unscaled) is not None:
            side.unscaled = lambda rows: unscaled(chosen[rows])
        return side

    def __getitem__(self, rows: Rows) -> Parts:
        parts = self._encode(rows)
        return {name: plain_array(part) for name, part in parts.items()}

    @derived
    def layout(self) -> Parts:
        """The parts with no rows: their widths and types."""
        return self[0:0]

    @derived
    def whole(self) -> Parts:
        return self._in_pieces(slice(0, self.size))

    @derived
    def is_a_view(self) -> bool:
        """Whether all rows are read where they lie, in one array, so `whole` costs nothing."""
        first = self[:2]
        if len(self) < 2 or not all(map(np.may_share_memory, first.values(), self[:2].values())):
            return False
        return all(
            last.ctypes.data - first[name].ctypes.data == (len(self) - 2) * last.strides[0]
            for name, last in self[len(self) - 2 : len(self)].items()
        )

    def sample(self, most: int) -> "DenseSide":
        return self.take(spread_over(self, most))

    def pieces(self, rows: slice = slice(None)) -> list[slice]:
        """Spans that can each be encoded within the cache."""
        start, stop, _ = rows.indices(self.size)
        return resources.spans(start, stop, 1 + CACHED_BYTES // max(8, self.raw_bytes))

    def _in_pieces(self, rows: slice) -> Parts:
        """Temporary copies stay small, and threads share the work."""
        spans = self.pieces(rows)
        if len(spans) < 2 or self.is_a_view:
            return self[rows]
        parts = {
            name: np.empty((rows.stop - rows.start, part.shape[1]), part.dtype)
            for name, part in self.layout.items()
        }

        def fill(span: slice) -> None:
            for name, part in self[span].items():
                parts[name][span.start - rows.start : span.stop - rows.start] = part

        resources.run(fill, spans)
        return parts


@dataclass(eq=False)
class SparseSide(Side):
    """Rows in CSR form, with sorted columns, and `items`: arrays with one value for each row."""

    starts: Indices
    columns: NDArray[np.int32]
    values: NDArray[Any]
    width: int
    items: Parts

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def item_bytes(self) -> float:
        return 24 + (self.columns.nbytes + self.values.nbytes) / max(1, len(self))

    def take(self, chosen: Rows) -> "SparseSide":
        entries, starts = members_of(self.starts, chosen)
        items = rows_of(self.items, chosen)
        return SparseSide(starts, self.columns[entries], self.values[entries], self.width, items)

    def arguments(self, end: str, first: int = 0) -> Parts:
        arrays = {"starts": self.starts[first:], "columns": self.columns, "values": self.values}
        return named(end, arrays | self.items)


@dataclass(eq=False)
class ListSide(Side):
    """Items as they are, for a measure that the kernels do not score."""

    items: NDArray[Any]

    def __len__(self) -> int:
        return len(self.items)

    @property
    def item_bytes(self) -> float:
        sample = self.items[:: 1 + len(self) // 100]
        return 8 + sum(map(sys.getsizeof, sample)) / max(1, len(sample))

    def take(self, chosen: Rows) -> "ListSide":
        return ListSide(self.items[chosen])


def spread_over(side: DenseSide, most: int) -> Indices:
    return np.linspace(0, side.size - 1, min(most, side.size)).astype(np.int64)


def in_runs(groups: Indices, count: int, step: int) -> tuple[Indices, Indices]:
    """The items group by group, each filled up with -1 to a multiple of `step`, and the starts."""
    sizes, order = np.bincount(groups, minlength=count), np.argsort(groups, kind="stable")
    starts = np.append(0, np.cumsum(-(-sizes // step) * step))
    places = np.full(starts[-1], -1)
    places[np.arange(len(order)) + (starts[:-1] - np.cumsum(sizes) + sizes).repeat(sizes)] = order
    return places, starts


def filled(places: Indices) -> Indices:
    """The items at these places, where a spare place repeats the item before it."""
    return places[np.maximum.accumulate(np.where(places >= 0, np.arange(len(places)), 0))]
