"""What a command hands to a verb."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from howfar.catalogue.measure import Measure
from howfar.cli.inputs.columns import unit_of
from howfar.cli.inputs.naming import column_names
from howfar.cli.inputs.sources import Source
from howfar.cli.terminal import say
from howfar.compare.rules import Asked
from howfar.errors import HowfarError, listing
from howfar.runtime.arrays import Indices
from howfar.text.documents import Documents


@dataclass
class Job:
    """The files, the collections made from them, and the measure."""

    sources: list[Source]
    sides: list[Any]
    """One collection for each file."""
    measure: Measure
    first_rows: list[Indices] | None = None
    """Where items are groups of rows: the first row of each."""
    rules: Asked = field(default_factory=Asked)

    @property
    def x(self) -> Any:
        return self.sides[0]

    @property
    def y(self) -> Any:
        return self.sides[1] if len(self.sides) > 1 else None

    @property
    def unit(self) -> str | None:
        return unit_of(self.measure)

    def carrier(self, show: Sequence[str] | None) -> "Carrier":
        carrier = Carrier(self.sources, show, self.first_rows)
        if carrier.names and not self.measure._on_earth and not isinstance(self.x, Documents):
            shown = self.sources[-1].own(carrier.names)
            if compared := [name for name in shown if name in self.sources[-1].offered]:
                say(
                    f"--show {listing(compared)} is also compared; if it should not count, "
                    "--exclude it"
                )
        return carrier


class Carrier:
    """Adds the files' own columns to a result, such as match_address beside match."""

    def __init__(
        self,
        sources: list[Source],
        show: Sequence[str] | None,
        first_rows: list[Indices] | None = None,
    ) -> None:
        if show and not sources:
            raise HowfarError("--show names columns, which a folder of documents lacks")
        self.sources, self.first_rows = sources, first_rows
        self.names = column_names(show, [source.sheet for source in sources], "--show")

    def __call__(self, table: pl.DataFrame, **ends: Indices) -> pl.DataFrame:
        """`ends` gives the items behind a column: of the first file, and then of the last."""
        return self._carry(table, ends, lambda source: source.own(self.names))

    def with_names(self, table: pl.DataFrame, **ends: Indices) -> pl.DataFrame:
        """For people: a file's name column goes beside each bare id."""

        def lacking(source: Source) -> list[str]:
            name = None if self.first_rows else source.name_column()
            return [] if name is None or name in source.own(self.names) else [name]

        return self._carry(table.clone(), ends, lacking)

    def _carry(
        self, table: pl.DataFrame, ends: dict[str, Indices], names: Callable[[Source], list[str]]
    ) -> pl.DataFrame:
        for (end, items), side in zip(ends.items(), (0, -1) if self.sources else (), strict=False):
            rows = items if self.first_rows is None else self.first_rows[side][items]
            for name in reversed(dict.fromkeys(names(self.sources[side]))):
                shown = self.sources[side].typed(name, rows).alias(f"{end}_{name}")
                table.insert_column(table.get_column_index(end) + 1, shown)
        return table
