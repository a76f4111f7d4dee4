"""Gives new values back in the kind of container that the old ones came in."""

from typing import Any

import numpy as np

from howfar.items.columns import Column
from howfar.items.records import Records, table_like
from howfar.reader.arrays import as_columns, is_frame


class Container:
    """What a normalizer was given, with its rows read."""

    def __init__(self, given: Any) -> None:
        if hasattr(given, "__array__") and not (hasattr(given, "ndim") or is_frame(given)):
            given = np.asarray(given)
        self.given, self.records = given, as_columns(given, "x")

    def refill(self, chosen: Records, values: Any) -> Any:
        """The container with `values` in place of the `chosen` columns."""
        given, records = self.given, self.records
        positions = list(chosen.origins or range(records.shape[1]))
        if records.is_sparse:
            return self._refill_sparse(positions, values)
        if is_frame(given):
            return self._refill_frame(positions, values)
        if isinstance(given, Records):
            columns = [records.column(at) for at in range(records.shape[1])]
            for at, new in zip(positions, values.T, strict=True):
                columns[at] = Column.from_array(columns[at].name, new)
            return table_like(records, columns)
        if positions != list(range(records.shape[1])):
            whole = np.array(
                records.numbers(slice(None)) if records.is_numeric else np.array(given, object)
            )
            whole[:, positions] = values
            values = whole
        return values[:, 0] if np.ndim(given) == 1 and records.names is None else values

    def _refill_frame(self, positions: list[int], values: Any) -> Any:
        from howfar.items import frames

        wrapped = frames.wrap(self.given, "x")
        if not hasattr(wrapped, "columns"):
            return frames.rebuild_series(wrapped, values[:, 0])
        columns = {name: wrapped.get_column(name) for name in wrapped.columns}
        columns |= {wrapped.columns[at]: new for at, new in zip(positions, values.T, strict=True)}
        return frames.rebuild(wrapped, columns)

    def _refill_sparse(self, positions: list[int], values: Any) -> Any:
        from scipy import sparse

        from howfar.items.sparse import as_sparse

        if positions != list(range(self.records.shape[1])):
            others = np.setdiff1d(np.arange(self.records.shape[1]), positions)
            joined = sparse.hstack(
                [values, as_sparse(self.records).matrix[:, others]], format="csc"
            )
            values = joined[:, np.argsort([*positions, *others])]
        return type(self.given)(values) if sparse.issparse(self.given) else sparse.csr_array(values)
