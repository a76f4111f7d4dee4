"""Rows that are mostly zeros. Python sets are such rows, with a column for each member."""

from collections.abc import Hashable, Sequence
from collections.abc import Set as AbstractSet
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy import sparse

from howfar.core.arrays import Flags, Floats, Indices, Rows, sorted_unique
from howfar.core.messages import HowfarError
from howfar.data.base import Labels, joined_labels
from howfar.data.columns import Column, loses_digits, residues_of
from howfar.data.grid import Grid
from howfar.data.records import CellTest, Records


@dataclass(frozen=True, kw_only=True)
class SparseRows(Records):
    """Rows in a SciPy CSR array."""

    is_sparse, stored_as = True, "sparse"
    matrix: sparse.csr_array
    """Sorted indices, with no repeats and no stored zeros."""

    @property
    def shape(self) -> tuple[int, int]:
        return int(self.matrix.shape[0]), int(self.matrix.shape[1])

    @property
    def dtypes(self) -> set[np.dtype[Any]]:
        return {self.matrix.dtype}

    def numbers(self, rows: Rows, dtype: DTypeLike = np.float64) -> NDArray[Any]:
        return np.asarray(self.matrix[rows].toarray(), dtype)

    @cached_property
    def has_residues(self) -> bool:
        return loses_digits(self.matrix.data)

    def residues(self, rows: Rows) -> Floats:
        return residues_of(self.matrix[rows].toarray())

    @cached_property
    def _by_column(self) -> sparse.csc_array:
        return self.matrix.tocsc()

    def column(self, position: int) -> Column:
        stored = self._by_column
        span = slice(*stored.indptr[position : position + 2])
        values = np.zeros(len(self), stored.dtype)
        values[stored.indices[span]] = stored.data[span]
        return Column.from_array(self.column_name(position), values)

    @cached_property
    def extent(self) -> tuple[float, float, bool]:
        stored = self.matrix.data
        if self.matrix.nnz < self.shape[0] * self.shape[1]:
            stored = np.append(stored, stored.dtype.type(0))
        return Grid(title=self.title, array=stored[:, None]).extent

    def refuse(self, is_bad: CellTest, problem: str) -> None:
        if (bad := is_bad(self.matrix.data.astype(np.float64))).any():
            entry = bad.argmax()
            row = int(np.searchsorted(self.matrix.indptr, entry, "right")) - 1
            position, value = self.matrix.indices[entry], self.matrix.data[entry]
            raise self._refusal(row, position, value, problem)

    def _with(self, rows: Rows, positions: Sequence[int] | None) -> Self:
        matrix = self.matrix[rows] if positions is None else self.matrix[:, list(positions)]
        return replace(self, matrix=matrix.sorted_indices())

    def join(self, others: Sequence[Any]) -> Records:
        parts = over_all_members([self, *others]) if self.open_ended else [self, *others]
        matrix = sparse.vstack([as_sparse(part).matrix for part in parts], format="csr")
        return replace(parts[0], matrix=matrix, labels=joined_labels(parts))

    def are_equal(self, first: Indices, second: Indices) -> Flags:
        return np.diff((self.matrix[first] != self.matrix[second]).indptr) == 0

    def to_arrays(self) -> dict[str, Any]:
        """The fields that a file keeps. Of sets, those have only the members still in use."""
        kept = self.select(sorted_unique(self.matrix.indices).tolist()) if self.open_ended else self
        return Records.to_arrays(kept) | {
            "values": kept.matrix.data,
            "columns": kept.matrix.indices,
            "starts": kept.matrix.indptr,
            "width": kept.shape[1],
            "are_sets": self.open_ended,
        }

    @classmethod
    def from_arrays(cls, **fields: Any) -> Self:
        values, columns, starts = (np.array(fields.pop(n)) for n in ("values", "columns", "starts"))
        matrix = sparse.csr_array((values, columns, starts), (len(starts) - 1, fields.pop("width")))
        matrix.check_format()  # kernels trust the positions
        return cls(matrix=matrix, open_ended=fields.pop("are_sets"), **fields)

    def over(self, positions: dict[Hashable, int]) -> Self:
        """The same rows, with their named columns moved to these positions."""
        moved = np.array([positions[name] for name in self.names or ()], np.int64)
        if (moved == np.arange(len(moved))).all():  # as for the side that leads
            return replace(self, matrix=widened(self.matrix, len(positions)), names=list(positions))
        parts = (self.matrix.data, moved[self.matrix.indices], self.matrix.indptr)
        matrix = sparse.csr_array(parts, shape=(len(self), len(positions))).sorted_indices()
        return replace(self, matrix=matrix, names=list(positions))


def over_all_members(collections: Sequence[Any]) -> list[SparseRows]:
    """Collections of sets, each with a column for every member that any of them has."""
    members = dict.fromkeys(name for sets in collections for name in sets.names or ())
    positions = {name: position for position, name in enumerate(members)}
    return [sets.over(positions) for sets in collections]


def from_sets(sets: Sequence[AbstractSet[Any]], title: str, labels: Labels) -> SparseRows:
    members: set[Any] = set().union(*sets)
    # A set's own order changes from run to run, and the order of a sum changes its last bit.
    positions = {member: at for at, member in enumerate(sorted(members, key=repr))}
    starts = np.cumsum([0, *map(len, sets)])
    indices = np.fromiter((positions[member] for row in sets for member in row), np.int64)
    parts = (np.ones(len(indices), bool), indices, starts)
    matrix = sparse.csr_array(parts, shape=(len(sets), len(positions))).sorted_indices()
    return SparseRows(
        title=title, labels=labels, names=list(positions), matrix=matrix, open_ended=True
    )


def from_scipy(source: Any, title: str) -> SparseRows:
    if source.ndim != 2 or source.dtype.kind == "c":
        raise HowfarError(f"{title} must be a sparse matrix of real numbers, with rows and columns")
    # Narrow integers are widened, since adding up repeated entries must not overflow.
    is_narrow = source.dtype.kind in "iu" and source.dtype.itemsize < 8
    matrix = sparse.csr_array(source.astype(np.float64 if is_narrow else source.dtype, copy=True))
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    if matrix.dtype.kind in "iu" and not loses_digits(matrix.data):
        matrix = matrix.astype(np.float64)
    if matrix.shape[1] >= 2**31:
        raise HowfarError(f"{title} has over 2^31 columns; drop those that no row uses")
    return SparseRows(title=title, matrix=matrix)


def as_sparse(records: Records) -> SparseRows:
    if isinstance(records, SparseRows):
        return records
    blocks = [sparse.csr_array(records.numbers(rows)) for rows in records.blocks() or [slice(0)]]
    return SparseRows(title=records.title, matrix=sparse.vstack(blocks, format="csr"))


def widened(matrix: sparse.csr_array, width: int) -> sparse.csr_array:
    parts = matrix.data, matrix.indices, matrix.indptr
    return sparse.csr_array(parts, shape=(matrix.shape[0], width))
