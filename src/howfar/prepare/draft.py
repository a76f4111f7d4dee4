"""A plan in the making, and the sources that it starts from."""

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from howfar.catalogue import registry
from howfar.catalogue.comparison import Fitted
from howfar.catalogue.measure import Measure
from howfar.catalogue.names import MeasureLike
from howfar.catalogue.sets import SetMeasure
from howfar.catalogue.strings import StringMeasure
from howfar.errors import HowfarError
from howfar.items.base import is_dataset, is_frame
from howfar.items.columns import Column
from howfar.items.mapped import path_of
from howfar.prepare.constraints import PairConstraints
from howfar.prepare.defaults import Purpose, with_default
from howfar.prepare.plan import Pairing
from howfar.reader.arrays import has_named_columns, is_table
from howfar.runtime.arrays import Flags, Indices
from howfar.runtime.notes import Notes

_INDEX_OPENER = "howfar.index.store:Index.open"  # by name, since an index is built on `prepare`


class Offer(NamedTuple):
    """A source, with what comes along if it is held by a store."""

    source: Any
    measure: Measure | None = None
    file: Path | None = None
    size: int | None = None
    """The store's number of positions. None for a source that is no store."""
    positions: Indices | None = None
    allowed: Flags | None = None
    """Which items may be found, if removed ones are still among them."""
    fit_for: Callable[[Measure, Any], Fitted | None] | None = None
    """Gives what the store's own measure has learned from these of its items."""


class Storage(ABC):
    """A source that keeps its items, their measure, and what that has learned."""

    @property
    @abstractmethod
    def measure(self) -> Measure: ...

    @abstractmethod
    def offer(self, may_mask_removed: bool = False) -> Offer:
        """Its items as they are now."""


def load_if_index(source: Any) -> Any:
    """The index, if this is the path of a saved one. Any other source is returned as it is."""
    is_saved = isinstance(source, str | PathLike) and Path(source).suffix.lower() == ".npz"
    return pkgutil.resolve_name(_INDEX_OPENER)(Path(source)) if is_saved else source


def offer_of(source: Any, may_mask_removed: bool = False) -> Offer:
    if isinstance(source, Storage):
        return source.offer(may_mask_removed)
    if is_dataset(source):
        return Offer(source, source.measure, source.file)
    return Offer(source, file=path_of(source))


def resolve(measure: MeasureLike, searched: Any) -> Measure:
    """The measure that is asked for. An index's own serves if none is named, or just its name."""
    chosen = registry.measure(measure)
    if registry.is_measure(searched) and not (
        isinstance(searched, str) and isinstance(chosen, StringMeasure)
    ):
        raise HowfarError(
            f"{searched!r} is a measure, but it stands where the second input goes; write "
            f"measure={searched!r}"
        )
    brought = searched.measure if isinstance(searched, Storage) or is_dataset(searched) else None
    if brought is None:
        return chosen
    is_named_so = isinstance(measure, str) and chosen.name == brought.name
    return brought if is_named_so else with_default(chosen, brought)


@dataclass
class Draft:
    """What the steps of `prepare` have decided so far."""

    purpose: Purpose
    measure: Measure
    constraints: PairConstraints
    uses: Mapping[str, Any]
    """The verb's own options that name columns, items or further sources."""
    offers: list[Offer]
    sides: list[Any]
    """The sources at first, and in the end their items."""
    datasets: list[Any]
    """For each side, its `Dataset` once it is read, or None."""
    pairing: Sequence[Pairing] = ()
    columns: dict[str, Column] = field(default_factory=dict)
    notes: Notes = field(default_factory=Notes)

    @property
    def is_pair(self) -> bool:
        return self.purpose in (Purpose.PAIR, Purpose.SAMPLES)

    @property
    def titles(self) -> Sequence[str]:
        """What messages call the sides."""
        if "title" in self.uses:
            return [self.uses["title"]]
        return ("ab" if self.is_pair else "xy")[: len(self.sides)]

    @property
    def read(self) -> list[Any]:
        """The datasets of the sides that have one."""
        return [dataset for dataset in self.datasets if dataset is not None]

    def settle(self, measure: Measure, datasets: Sequence[Any], items: Sequence[Any]) -> None:
        """Record what has been made of the sides that were read."""
        self.measure = measure
        read = [at for at, dataset in enumerate(self.datasets) if dataset is not None]
        for at, dataset, made in zip(read, datasets, items, strict=True):
            self.datasets[at], self.sides[at] = dataset, made

    def regroup(self, sides: Sequence[Any], dataset: Any = None) -> None:
        """Go on with other sides than were given. `dataset` is that of the first."""
        self.notes = Notes(*(one.log for one in self.read), self.notes)
        self.offers, self.sides = list(map(Offer, sides)), list(sides)
        self.datasets = [dataset, *[None] * (len(sides) - 1)]


def goes_to_the_reader(side: Any, measure: Measure) -> bool:
    """Tables do. Arrays, sets and the like are taken as they are."""
    if isinstance(measure, StringMeasure):  # one column of a frame is just its strings
        return is_table(side) and not (is_frame(side) and len(getattr(side, "columns", ())) == 1)
    return is_table(side) if isinstance(measure, SetMeasure) else has_named_columns(side)
