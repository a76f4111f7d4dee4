"""How alike two groups are in each column, before and after they are matched."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from howfar.catalogue.comparison import Comparison
from howfar.items.columns import Column, Kind, join_columns
from howfar.items.records import Records
from howfar.runtime.arrays import Floats, Indices

_MOST_COLUMNS, _MOST_CATEGORIES = 100, 12


def balance_of(
    comparison: Comparison, left: Indices, right: Indices
) -> dict[Hashable, tuple[float, float]]:
    """Standardized differences, by column or "column=value". Empty unless the items are rows.

    Both are the mean of x less that of y, over the pooled deviation before matching.
    """
    x, y = comparison.x, comparison.y
    if not (isinstance(x, Records) and isinstance(y, Records) and len(left)):
        return {}
    if x.is_sparse or y.is_sparse or comparison.measure.on_earth or x.shape[1] > _MOST_COLUMNS:
        return {}
    found = {}
    for at in range(x.shape[1]):
        joined = join_columns([x.column(at), y.column(at)])
        for name, values in _as_numbers(x.column_name(at), joined):
            sides: list[Any] = np.split(np.ma.masked_invalid(values), [len(x)])
            with np.errstate(all="ignore"):
                spread = np.ma.sqrt(
                    sum(np.ma.var(side, ddof=int(side.count() > 1)) for side in sides) / 2
                )
                gaps = (
                    sides[0].mean() - sides[1].mean(),
                    sides[0][left].mean() - sides[1][right].mean(),
                )
                before, after = (
                    float(np.ma.filled(gap / spread if gap != 0 else gap, np.nan)) for gap in gaps
                )
            found[name] = before, after
    return found


def _as_numbers(name: Hashable, column: Column) -> list[tuple[Hashable, Floats]]:
    if column.kind is not Kind.TEXT:
        return [(name, column.numbers())]
    counts = np.bincount(column.values[~column.missing], minlength=len(column.categories))
    used = [code for code in np.argsort(-counts, kind="stable").tolist() if counts[code]]
    shown = used[1:] if len(used) == 2 else used[:_MOST_CATEGORIES]
    return [
        (
            f"{name}={column.categories[code]}",
            np.where(column.missing, np.nan, column.values == code),
        )
        for code in shown
    ]
