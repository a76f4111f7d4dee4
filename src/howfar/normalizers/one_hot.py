"""Categories as columns of zeros and ones."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from howfar.errors import Option
from howfar.items.columns import Kind
from howfar.items.features import MISSING, features
from howfar.normalizers.containers import Container


def one_hot(table: Any, *, present: Any = None) -> Any:
    """The table with its text columns as 0/1 features, as the binary measures see them.

    A yes/no column keeps its name. Any other column with two values becomes one feature, and a
    column with more becomes one for each value, named `column=value`. Other columns pass through.
    A missing cell is missing in all its features.

    Args:
        table: Rows with columns.
        present: The value that counts as present, or a dict of them by column; else the rarer.

    >>> hf.one_hot([["yes"], ["no"]]).tolist()
    [[1], [0]]
    """
    given = Container(table)
    records, changes = given.records, {}
    for name in present if isinstance(present, Mapping) else ():
        records.position(name, Option("present"))
    for column in map(records.column, range(records.shape[1])):
        if column.kind in (Kind.TEXT, Kind.ORDERED) and len(column.categories):
            found = features(column.name, [column], present)
            cells = found.cells(column)
            changes[column.name] = [
                (one, _indicator(cells, at)) for at, one in enumerate(found.names)
            ]
        elif given.dataset is None:
            changes[column.name] = [(column.name, column.numbers())]
    if given.dataset is not None:
        return given.with_columns(changes)
    made = [values for change in changes.values() for _, values in change]
    return np.column_stack(made) if made else np.empty((len(records), 0))


def _indicator(cells: NDArray[np.int64], feature: int) -> NDArray[Any]:
    missing = cells == MISSING
    indicator = (cells == feature).astype(np.int8)
    return np.where(missing, np.nan, indicator) if missing.any() else indicator
