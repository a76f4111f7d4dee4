"""Rows that are mostly zeros. Python sets are such rows, with a column for each member."""

from collections.abc import Callable, Hashable, Sequence
from collections.abc import Set as AbstractSet
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy import sparse

from howfar.errors import HowfarError
from howfar.items.base import Labels, Rows
from howfar.items.columns import Column, loses_digits, residues_of
from howfar.items.records import Grid, Records
from howfar.runtime.arrays import Floats


@dataclass(frozen=True, kw_only=True)
class SparseRows(Records):
    """Rows in a SciPy CSR array."""

    is_sparse = True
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

    def nonzero(self, rows: Rows) -> NDArray[np.bool_]:
        return np.asarray(abs(self.matrix[rows].toarray()) > 0)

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
        own, values = (
            slice(*stored.indptr[position : position + 2]),
            np.zeros(len(self), stored.dtype),
        )
        values[stored.indices[own]] = stored.data[own]
        return Column.from_array(self.column_name(position), values)

    @cached_property
    def extent(self) -> tuple[float, float, bool]:
        stored = self.matrix.data
        if self.matrix.nnz < self.shape[0] * self.shape[1]:
            stored = np.append(stored, stored.dtype.type(0))
        return Grid(title=self.title, array=stored[:, None]).extent

    def refuse(self, is_bad: Callable[[NDArray[Any]], NDArray[np.bool_]], problem: str) -> None:
        if (bad := is_bad(self.matrix.data.astype(np.float64))).any():
            entry = bad.argmax()
            row = int(np.searchsorted(self.matrix.indptr, entry, "right")) - 1
            said = problem.replace("{value}", f"{self.matrix.data[entry]:g}")
            raise HowfarError(f"{self.place(row, self.matrix.indices[entry])} {said}")

    def _with(self, rows: Rows, positions: Sequence[int] | None) -> Self:
        matrix = self.matrix[rows] if positions is None else self.matrix[:, list(positions)]
        return replace(self, matrix=matrix.sorted_indices())

    def over(self, positions: dict[Hashable, int]) -> Self:
        """The same rows, with their named columns moved to these positions."""
        moved = np.array([positions[name] for name in self.names or ()], np.int64)
        if (moved == np.arange(len(moved))).all():  # as for the side that leads
            return replace(self, matrix=widened(self.matrix, len(positions)), names=list(positions))
        parts = (self.matrix.data, moved[self.matrix.indices], self.matrix.indptr)
        matrix = sparse.csr_array(parts, shape=(len(self), len(positions))).sorted_indices()
        return replace(self, matrix=matrix, names=list(positions))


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


def from_scipy(given: Any, title: str) -> SparseRows:
    if given.ndim != 2 or given.dtype.kind == "c":
        raise HowfarError(f"{title} must be a sparse matrix of real numbers, with rows and columns")
    # Narrow integers are widened, since adding up repeated entries must not overflow.
    is_narrow = given.dtype.kind in "iu" and given.dtype.itemsize < 8
    matrix = sparse.csr_array(given.astype(np.float64 if is_narrow else given.dtype, copy=True))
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
