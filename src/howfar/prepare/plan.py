"""The Plan, which has all that was read and decided for one call, and its draft."""

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from howfar.catalogue import registry
from howfar.catalogue.comparison import Comparison, Fitted
from howfar.catalogue.measure import Measure
from howfar.catalogue.registry import MeasureLike
from howfar.catalogue.sets import SetMeasure
from howfar.catalogue.strings import StringMeasure
from howfar.core import resources
from howfar.core.arrays import Flags, Indices
from howfar.core.messages import HowfarError, Notes, counted
from howfar.core.writing import check_destination
from howfar.data.base import is_dataset, is_frame
from howfar.data.collecting import files_of, has_named_columns, is_table
from howfar.data.columns import Column
from howfar.engine.rules import Rules
from howfar.engine.scorers.bounded import Nearby
from howfar.prepare.constraints import PairConstraints
from howfar.prepare.defaults import Purpose, with_default
from howfar.results.base import Backdrop, Question

if TYPE_CHECKING:
    from howfar.io.dataset import Dataset

_INDEX_OPENER = "howfar.index.store:Index.open"  # by name, since an index is built on `prepare`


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
    nearby: Nearby | None = None
    """Gives the distances in the measure's place: to lines and areas, or the user's own costs."""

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
        if self.nearby is None:
            comparison = self.measure.bind(self.x, y, self.fitted, self.purpose is Purpose.PAIR)
        else:
            from howfar.catalogue.nearby import NearbyComparison  # loads Numba

            comparison = NearbyComparison(self.measure, self.x, self.y, self.nearby)
        comparison.rules = self.rules
        return comparison

    @contextmanager
    def bound_anywhere(self) -> Iterator[Comparison]:
        """As `bind`, with scorers that run on the cluster, if one is set, until the block ends."""
        elsewhere = None
        if (client := resources.current().client) is not None:
            from howfar.engine.executor import Cluster

            elsewhere = Cluster(client).choose_scorer
        comparison = self.bind()
        comparison.elsewhere = elsewhere
        try:
            yield comparison
        finally:
            comparison.elsewhere = None  # a result may outlive the cluster, and still be drawn

    def question(self, by: str | None = None, backdrop: Backdrop | None = None) -> Question:
        """The `Question` by which a result names the items. `by` replaces the measure's name."""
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
        if not isinstance(out, str | PathLike):
            raise HowfarError(f"out must be the path of a file, not {type(out).__name__}")
        check_destination(Path(out), self.files, suffixes)
        return Path(out)

    def __repr__(self) -> str:
        lines = [f"{self.purpose.name.lower()}, by {self.measure!r}"]
        for side, roles in zip(self.operands, self.roles, strict=True):
            lines.append(f"{counted(len(side.items), 'item')} of {side.items.title} {roles or ''}")
        return "\n".join([*lines, *self.notes])


class Offer(NamedTuple):
    """A source, with what comes along if it is held by a store."""

    source: Any
    measure: Measure | None = None
    files: Sequence[Path] = ()
    """Those that it was read from."""
    size: int | None = None
    """The store's number of positions. None for a source that is no store."""
    positions: Indices | None = None
    allowed: Flags | None = None
    """Which items may be found, if removed ones are still among them."""
    fit_for: Callable[[Measure, Any], Fitted | None] | None = None
    """Gives what the store's own measure has learned from these of its items."""
    whole: "Offer | None" = None
    """All its items, if this has only the programs or the prose of a folder with both."""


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
        return Offer(source, source.measure, source.files)
    return Offer(source, files=files_of(source))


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
    stored = searched.measure if isinstance(searched, Storage) or is_dataset(searched) else None
    if stored is None:
        return chosen
    is_named_so = isinstance(measure, str) and chosen.name == stored.name
    return stored if is_named_so else with_default(chosen, stored)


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
    nearby: Nearby | None = None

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
        self.notes = Notes(*(side.log for side in self.read), self.notes)
        self.offers, self.sides = list(map(Offer, sides)), list(sides)
        self.datasets = [dataset, *[None] * (len(sides) - 1)]


def goes_to_the_reader(side: Any, measure: Measure) -> bool:
    """Whether a side is read as a table. Arrays, sets and the like are taken as they are."""
    if isinstance(measure, StringMeasure):  # one column of a frame is just its strings
        return is_table(side) and not (is_frame(side) and len(getattr(side, "columns", ())) == 1)
    return is_table(side) if isinstance(measure, SetMeasure) else has_named_columns(side)
