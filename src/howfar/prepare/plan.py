"""The Plan: all that was read and decided for one call."""

import os
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from howfar.catalogue.comparison import Comparison, Fitted
from howfar.catalogue.measure import Measure
from howfar.engine.rules import Rules
from howfar.errors import HowfarError, counted
from howfar.files.destinations import check_destination
from howfar.items.columns import Column
from howfar.prepare.defaults import Purpose
from howfar.results.base import Backdrop, Question
from howfar.runtime import settings
from howfar.runtime.arrays import Indices
from howfar.runtime.notes import Notes

if TYPE_CHECKING:
    from howfar.reader.dataset import Dataset


@dataclass(frozen=True, eq=False)
class Operand:
    """One side of a call."""

    items: Any
    """The `Items` that are compared."""
    dataset: "Dataset | None"
    """What the reader made of it, with the same items. None if it needed no reading."""
    size: int
    """The number of positions, with those of items that were removed from an index."""
    positions: Indices | None
    """Where each item stands, if some were removed."""


@dataclass(frozen=True)
class Pairing:
    """Columns that are compared with each other."""

    columns: tuple[tuple[Hashable, ...], ...]
    """For each side, its own. Several may make up one value, as the parts of a name do."""


@dataclass(frozen=True, eq=False)
class Plan:
    """What is compared, by which measure, and under which rules. Printing it shows all that."""

    purpose: Purpose
    measure: Measure
    operands: tuple[Operand, ...]
    """x, and then y unless x is compared with itself."""
    pairing: Sequence[Pairing]
    rules: Rules | None
    columns: Mapping[str, Column]
    """The values of options such as `capacity=`, which are not compared, by option."""
    notes: Notes
    files: tuple[Path, ...]
    """Those that were read."""
    fitted: Fitted | None
    """What the index that is searched has learned already."""

    @property
    def x(self) -> Any:
        return self.operands[0].items

    @property
    def y(self) -> Any:
        """The side searched, which is x in a self-join."""
        return self.operands[-1].items

    @property
    def is_alone(self) -> bool:
        return len(self.operands) == 1

    @property
    def roles(self) -> list[dict[Hashable, str]]:
        """For each side, what each of its columns is taken for."""
        return [{} if side.dataset is None else side.dataset.roles for side in self.operands]

    def bind(self) -> Comparison:
        """Fit the measure, and encode both sides for the engine."""
        y = None if self.is_alone else self.y
        comparison = self.measure.bind(self.x, y, self.fitted, self.purpose is Purpose.PAIR)
        comparison.rules = self.rules
        return comparison

    @contextmanager
    def bound_anywhere(self) -> Iterator[Comparison]:
        """As `bind`, with scorers that run on the cluster, if one is set, until the block ends."""
        elsewhere = None
        if (client := settings.current().client) is not None:
            from howfar.engine.cluster.executor import Cluster

            elsewhere = Cluster(client).choose_scorer
        comparison = self.bind()
        comparison.elsewhere = elsewhere
        try:
            yield comparison
        finally:
            comparison.elsewhere = None  # a result may outlive the cluster, and still be drawn

    def question(self, by: str | None = None, backdrop: Backdrop | None = None) -> Question:
        """How a result names the items. `by` takes the place of the measure's name."""
        x, y = self.operands[0], self.operands[-1]
        shown = [None if side.dataset is None else side.dataset.shown for side in (x, y)]
        return Question(
            by or self.measure.name,
            (x.size, y.size),
            (x.items.labels, y.items.labels),
            self.is_alone,
            backdrop,
            (shown[0], shown[1]),
            (x.positions, y.positions),
            list(self.notes),
            None if by else self.measure.unit,
        )

    def destination(self, out: Any, suffixes: tuple[str, ...]) -> Path:
        """The path to write to. Raises if writing there would replace an input."""
        if not isinstance(out, str | os.PathLike):
            raise HowfarError(f"out must be the path of a file, not {type(out).__name__}")
        check_destination(Path(out), self.files, suffixes)
        return Path(out)

    def __repr__(self) -> str:
        lines = [f"{self.purpose.name.lower()}, by {self.measure!r}"]
        for side, roles in zip(self.operands, self.roles, strict=True):
            lines.append(f"{counted(len(side.items), 'item')} of {side.items.title} {roles or ''}")
        return "\n".join([*lines, *self.notes])
