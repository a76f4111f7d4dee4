"""What a command hands to a verb."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from howfar.catalogue.measure import Measure
from howfar.cli.columns import unit_of
from howfar.cli.sources import Source, column_names
from howfar.results import Indices


@dataclass
class Job:
    sources: list[Source]
    sides: list[Any]
    """One collection for each file."""
    measure: Measure
    first_rows: list[Indices] | None = None
    """Where items are groups of rows: the first row of each."""

    @property
    def x(self) -> Any:
        return self.sides[0]

    @property
    def y(self) -> Any:
        return self.sides[1] if len(self.sides) > 1 else None

    @property
    def unit(self) -> str | None:
        return unit_of(self.measure)

    def carried(self, show: Sequence[str] | None) -> list[str]:
        return column_names(show, [source.sheet for source in self.sources], "--show")

    def carry(self, table: pl.DataFrame, names: list[str], **ends: Indices) -> pl.DataFrame:
        """Add the files' own columns to a result, such as match_address beside match."""
        for (end, items), side in zip(ends.items(), (0, -1), strict=True):
            rows = items if self.first_rows is None else self.first_rows[side][items]
            for name in (
                reversed(list(dict.fromkeys(self.sources[side].own(names)))) if names else ()
            ):
                shown = self.sources[side].typed(name).gather(rows).alias(f"{end}_{name}")
                table.insert_column(table.get_column_index(end) + 1, shown)
        return table
