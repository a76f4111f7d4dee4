"""Rows that are one array of numbers: in memory, mapped from a file, or on a cluster."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from howfar.core import arrays, resources
from howfar.core.arrays import Flags, Floats, Indices, InPieces, Rows
from howfar.core.messages import HowfarError
from howfar.data.base import joined_labels, positions_of
from howfar.data.columns import Column, loses_digits, residues_of
from howfar.data.records import Found, Records, joined_columns, require_same_kind


@dataclass(frozen=True, kw_only=True)
class Grid(Records):
    """A two-dimensional array of numbers or booleans, in any layout, perhaps memory-mapped."""

    stored_as = "grid"
    array: NDArray[Any]
    chosen: Indices | None = None
    """The array's columns that are in use, if not all. They are picked block by block."""
    from_table: bool = False

    @cached_property
    def mapping(self) -> Any:
        """The memory map under the array, if it is large and its pages can be given back."""
        file = arrays.file_under(self.array)
        large = file is not None and resources.is_large(file.nbytes)
        return file.base if file is not None and large and arrays.can_release(file) else None

    def _read(self, array: NDArray[Any], rows: Rows) -> NDArray[Any]:
        return array[rows] if self.mapping is None else arrays.read_rows(array, rows, self.mapping)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.array), self.array.shape[1] if self.chosen is None else len(self.chosen)

    @property
    def dtypes(self) -> set[np.dtype[Any]]:
        return {self.array.dtype}

    @property
    def is_table(self) -> bool:
        return self.from_table

    @cached_property
    def extent(self) -> tuple[float, float, bool]:
        return (0, 1, False) if self.array.dtype == bool else super().extent

    @cached_property
    def is_finite(self) -> bool:
        if "extent" in vars(self) or self.array.dtype.kind != "f":
            return super().is_finite
        # This is faster than finding the extent.
        return all(self.survey(lambda block: np.isfinite(block).all()))

    def block(self, rows: Rows) -> NDArray[Any]:
        block = self._read(self.array, rows)
        return block if self.chosen is None else block[:, self.chosen]

    def blocks(self) -> list[slice]:
        """Spans of rows, sized by the columns stored, since all are read whichever are chosen."""
        return Records.blocks(self if self.chosen is None else replace(self, chosen=None))

    def numbers(self, rows: Rows, dtype: DTypeLike = np.float64) -> NDArray[Any]:
        return np.require(self.block(rows), dtype, ["C", "A", "E"])

    def nonzero(self, rows: Rows) -> Flags:
        block = self.block(rows)
        return block if block.dtype == bool else np.asarray((block != 0) & (block == block))

    @cached_property
    def has_residues(self) -> bool:
        is_wide = self.array.itemsize >= 8 and self.array.dtype != np.float64
        return is_wide and any(self.survey(loses_digits))

    def residues(self, rows: Rows) -> Floats:
        return residues_of(self.block(rows))

    def column(self, position: int) -> Column:
        values = self.array[:, position if self.chosen is None else self.chosen[position]]
        if self.mapping is None:
            values = self._read(values, slice(None))
        else:
            values = np.concatenate([self._read(values, rows) for rows in self.blocks()])
        return Column.from_array(self.column_name(position), np.ascontiguousarray(values))

    def _with(self, rows: Rows, positions: Sequence[int] | None) -> Self:
        if positions is None:
            return replace(self, array=self.array[rows])
        chosen = np.asarray(positions, np.int64)
        return replace(self, chosen=chosen if self.chosen is None else self.chosen[chosen])

    def with_array(self, array: NDArray[Any]) -> "Grid":
        """A plain grid like this one, for an array that has just its chosen columns."""
        return Grid(
            title=self.title,
            labels=self.labels,
            names=self.names,
            array=array,
            from_table=self.from_table,
        )

    def own_copy(self) -> "Grid":
        """A copy, unless the rows are in a large file that cannot be changed through them."""
        if self.mapping is not None and arrays.is_read_only(self.array):
            return self
        return self.with_array(np.array(self.block(slice(None)), order="C"))

    def conformed(self, added: Any) -> Any:
        added = super().conformed(added)
        if added is None or isinstance(added, Grid):
            return added
        if not added.is_numeric or added.has_residues:
            first_row = self.take(slice(0, 1))
            for position in range(self.shape[1]):
                require_same_kind(first_row.column(position), added.column(position))
            return added
        array = added.numbers(slice(None), added.result_dtype)
        return Grid(title=added.title, labels=added.labels, array=array)

    def join(self, others: Sequence[Any]) -> Records:
        if not all(isinstance(part, Grid) for part in others):
            return joined_columns([self, *others])
        added = np.concatenate([part.block(slice(None)) for part in others])
        return replace(self.grown(added), labels=joined_labels([self, *others]))

    def grown(self, added: NDArray[Any]) -> "Grid":
        """These rows and the added ones. The rows that were there are not copied for a few."""
        dtype = np.result_type(self.array, added)
        if dtype != self.array.dtype or self.chosen is not None or 8 * len(added) > len(self):
            return self.with_array(np.concatenate([self.block(slice(None)), added]))
        return GrownGrid(
            title=self.title,
            names=self.names,
            array=self.array,
            from_table=self.from_table,
            first=self,
            added=Grid(title=self.title, array=added.astype(dtype, copy=False)),
        )

    def to_arrays(self) -> dict[str, Any]:
        rows = InPieces(self.shape, self.array.dtype, map(self.block, self.blocks()))
        return super().to_arrays() | {"array": rows, "from_table": self.from_table}


@dataclass(frozen=True, kw_only=True)
class GrownGrid(Grid):
    """A large array, which is not copied, and the rows that have been added after it."""

    first: Grid
    added: Grid

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.first) + len(self.added), super().shape[1]

    def block(self, rows: Rows) -> NDArray[Any]:
        count = len(self.first)
        if isinstance(rows, slice) and rows.indices(len(self))[1] <= count and rows.step is None:
            block = self.first.block(rows)
        else:
            chosen = positions_of(rows, len(self))
            is_added = chosen >= count
            block = np.empty((len(chosen), self.array.shape[1]), self.array.dtype)
            block[~is_added] = self.first.block(chosen[~is_added])
            block[is_added] = self.added.block(chosen[is_added] - count)
        return block if self.chosen is None else block[:, self.chosen]

    def own_copy(self) -> Grid:
        return self

    def grown(self, added: NDArray[Any]) -> Grid:
        return self.first.grown(np.concatenate([self.added.array, added]))

    @cached_property
    def is_finite(self) -> bool:
        return self.first.is_finite and self.added.is_finite

    def column(self, position: int) -> Column:
        at = position if self.chosen is None else self.chosen[position]
        values = np.append(self.first.column(at).values, self.added.column(at).values)
        return Column.from_array(self.column_name(position), values)

    def _with(self, rows: Rows, positions: Sequence[int] | None) -> Any:
        if positions is not None:
            return super()._with(rows, positions)
        return self.with_array(self.block(rows))


def is_dask_array(value: Any) -> bool:
    return hasattr(value, "__dask_graph__") and len(getattr(value, "numblocks", ())) == 2


def holds_plain_numbers(array: Any) -> bool:
    """Whether a Dask array's chunks are plain numbers.

    Masked or sparse chunks need the care that only `as_records` takes.
    """
    return array.dtype.kind in "biuf" and type(array._meta) in (np.ndarray, np.memmap)


def _on_chunk(work: Callable[[Grid], Found], chunk: NDArray[Any], chosen: Any) -> Found:
    with resources.config(threads=1, client=False):
        return work(Grid(title="", array=chunk, chosen=chosen))


@dataclass(frozen=True, kw_only=True)
class Chunked(Grid):
    """Rows on a cluster. Surveys of them run on its workers."""

    array: Any
    client: Any

    @classmethod
    def of(cls, array: Any, title: str, client: Any) -> "Chunked":
        if np.isnan(array.shape).any():
            raise HowfarError(f"the size of {title} is unknown; call its compute_chunk_sizes()")
        return cls(title=title, array=client.persist(array.rechunk({1: -1})), client=client)

    def _fetch(self, array: Any) -> NDArray[Any]:
        if not array.size:
            return np.empty(array.shape, array.dtype)
        return np.asarray(self.client.compute(array).result())

    def _read(self, array: Any, rows: Rows) -> NDArray[Any]:
        return self._fetch(array[rows])

    def cut(self, count: int) -> list[slice]:
        """About `count` spans, each of whole chunks or of a part of one."""
        edges = np.unique(np.cumsum([0, *self.array.chunks[0]]))
        if (chunks := len(edges) - 1) > 2 * count:
            edges = np.union1d(edges[:: chunks // count], edges[-1:])
        elif count >= 2 * chunks:
            steps = np.linspace(edges[:-1], edges[1:], count // chunks + 1)
            edges = np.unique(steps.astype(np.int64))
        return [slice(*ends) for ends in pairwise(edges.tolist())]

    def submit(self, work: Callable[[Grid], Any], spans: list[slice]) -> list[Any]:
        """Futures of the work's result for each span. The spans must cover all rows."""
        from dask.delayed import delayed

        sizes = tuple(span.stop - span.start for span in spans)
        chunks = self.array.rechunk({0: sizes}).to_delayed().ravel()
        run = delayed(lambda chunk, chosen=self.chosen: _on_chunk(work, chunk, chosen), pure=False)
        return list(self.client.compute([run(chunk) for chunk in chunks]))

    def survey(self, look: Callable[[NDArray[Any]], Found]) -> list[Found]:
        spans = self.cut(self.array.numblocks[0]) if len(self) else []
        futures = self.submit(lambda grid: grid.survey(look), spans) if spans else []
        return [finding for findings in self.client.gather(futures) for finding in findings]
