"""Gives new values back in the kind of container that the old ones came in."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from howfar.core.arrays import Indices
from howfar.core.messages import HowfarError, Option
from howfar.data.base import is_frame
from howfar.data.collecting import as_columns, column_for, is_table, unwrapped
from howfar.data.columns import Column, Kind, rows_by_value
from howfar.data.grid import Grid
from howfar.data.records import Records, table_like


class Container:
    """What a normalizer was given, with its rows read.

    Of a table, only the columns that are compared are read, and those that are `wanted` as numbers.
    """

    def __init__(self, source: Any, wanted: Sequence[Hashable] | None = None) -> None:
        source = unwrapped(source, "x")
        self.given, self.dataset = source, None
        self._batch_position: int | None = None
        if is_table(source):
            from howfar.io.opening import read_rows  # loads Polars, which arrays do without

            self.dataset = read_rows(source, "x")
            self.records = self.dataset.whole_table(wanted)
        else:
            self.records = as_columns(source, "x")

    def position(self, name: Hashable, option: str) -> int:
        heading = None if self.dataset is None else self.dataset.sheet.find(name)
        return self.records.position(name if heading is None else heading, option)

    def batches(self, by: Any) -> list[Indices]:
        """The rows of each batch. A column that names them is then not among the usual ones."""
        if self.dataset is not None and np.isscalar(by):
            self._batch_position = self.position(by, Option("by"))
            keys = self.dataset.reader.categories(self.records.column_name(self._batch_position))
        else:
            keys, self._batch_position = column_for(self.records, by, Option("by"))
        if keys.has_gaps:
            row = self.records.row_name(int(keys.missing.argmax()))
            raise HowfarError(f"row {row} of {self.records.title} is in no batch of {Option('by')}")
        return list(rows_by_value(keys).values())

    def usual_positions(self) -> Sequence[int]:
        """Where the columns of numbers are, without ids. In a table, an embedding is left alone."""
        records = self.records
        everything = [at for at in range(records.shape[1]) if at != self._batch_position]
        if records.names is None or records.is_sparse:
            return everything
        names = set(records.names if self.dataset is None else self.dataset.features)
        if self.dataset is not None and self.dataset.options.columns:
            return [at for at in everything if records.names[at] in names]
        if is_frame(self.given):
            names &= set(getattr(self.given, "column_names", self.given.columns))
        is_array = isinstance(records, Grid) and records.array.dtype != bool
        return [
            at
            for at in everything
            if records.names[at] in names and (is_array or records.column(at).kind is Kind.NUMBER)
        ]

    def refill(self, chosen: Records, values: Any) -> Any:
        """The container with `values` in place of the `chosen` columns."""
        source, records = self.given, self.records
        positions = list(chosen.origins or range(records.shape[1]))
        if records.is_sparse:
            return self._refill_sparse(positions, values)
        if is_frame(source) or self.dataset is not None:
            names = map(records.column_name, positions)
            changes = {name: [(name, new)] for name, new in zip(names, values.T, strict=True)}
            return self.with_columns(changes)
        if isinstance(source, Records):
            columns = [records.column(at) for at in range(records.shape[1])]
            for at, new in zip(positions, values.T, strict=True):
                columns[at] = Column.from_array(columns[at].name, new)
            return table_like(records, columns)
        if positions != list(range(records.shape[1])):
            cells = records.numbers(slice(None)) if records.is_numeric else np.array(source, object)
            whole = np.array(cells)
            whole[:, positions] = values
            values = whole
        return values[:, 0] if np.ndim(source) == 1 and records.names is None else values

    def with_columns(self, changes: Mapping[Hashable, list[tuple[Hashable, Any]]]) -> Any:
        """The table with some columns replaced, each by any number. A file gives a Polars table."""
        from howfar.data import frames

        table = self.given
        if self.dataset is not None and not is_frame(table):
            table = self.dataset.as_typed()
        frame = frames.wrap(table, "x")
        if not hasattr(frame, "columns"):
            return frames.rebuild_series(frame, changes[0][0][1])
        columns: dict[Hashable, Any] = {}
        for name in frame.columns:
            for heading, values in changes.get(name) or [(name, frame.get_column(name))]:
                if heading in columns:
                    raise HowfarError(f"two columns would be named {heading!r}; rename one")
                columns[heading] = values
        return frames.rebuild(frame, columns)

    def _refill_sparse(self, positions: list[int], values: Any) -> Any:
        from scipy import sparse

        from howfar.data.sparse import as_sparse

        if positions != list(range(self.records.shape[1])):
            others = np.setdiff1d(np.arange(self.records.shape[1]), positions)
            untouched = as_sparse(self.records).matrix[:, others]
            joined = sparse.hstack([values, untouched], format="csc")
            values = joined[:, np.argsort([*positions, *others])]
        return type(self.given)(values) if sparse.issparse(self.given) else sparse.csr_array(values)
