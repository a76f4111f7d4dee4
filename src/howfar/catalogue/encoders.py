"""The checked inputs of a row measure, the base encoders, and how columns become numbers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from howfar.catalogue.pair import Pair, pack_bits
from howfar.core.arrays import Flags, Floats, Rows
from howfar.core.messages import HowfarError, Option, counted
from howfar.data.base import as_labels
from howfar.data.columns import MISSING, Column, Features, Kind, features, vocabulary
from howfar.data.grid import Chunked, Grid
from howfar.data.records import JointColumns, Records, table_like
from howfar.engine.kernels.expr import Parts
from howfar.engine.scorers.bounded import PartsFunction
from howfar.engine.shortcuts import Geometry
from howfar.engine.sides import DenseSide, Side

SKIPPING: Mapping[str, Any] = {"missing": None, "min_shared": 0.5, "reference": None}
WEIGHTED: Mapping[str, Any] = {"weights": None, **SKIPPING}


@dataclass(frozen=True)
class Aligned:
    """Both sides and the reference, with the options of the measure that is to compare them."""

    name: str
    x: Records
    y: Records
    """The same object as x when x is compared with itself."""
    reference: Records | None
    """None for a bare pair that was given none."""
    options: Mapping[str, Any]
    weights: Floats | None
    gaps: bool
    dtype: np.dtype[Any]
    """Of the results."""
    layout: Records
    """The columns as options name them, before those of weight 0 were dropped."""
    kept: Sequence[int]
    joint: Sequence[JointColumns]

    @property
    def width(self) -> int:
        return self.x.shape[1]

    @property
    def sides(self) -> tuple[Records, ...]:
        return (self.x,) if self.x is self.y else (self.x, self.y)

    @property
    def everything(self) -> tuple[Records, Records, Records]:
        """The reference, or y if there is none, and then x and y."""
        return self.y if self.reference is None else self.reference, self.x, self.y

    @property
    def weighted(self) -> bool:
        return self.weights is not None

    @property
    def has_residues(self) -> bool:
        return self.x.has_residues or self.y.has_residues

    @property
    def is_sparse(self) -> bool:
        return self.x.is_sparse or self.y.is_sparse

    def columns_at(self, position: int) -> list[Column]:
        """One column of `everything`."""
        return each_once(lambda records: records.column(position), self.everything)

    def features_at(self, position: int) -> Features:
        name, present = self.x.column_name(position), self.options["present"]
        return features(name, self.columns_at(position), present, self.reference is not None)

    def learn_from(self, what: str) -> Records:
        if self.reference is None:
            raise HowfarError(
                f"{self.name} learns {what} from data, and two items are too few; give it the "
                f"whole collection: hf.measure({self.name!r}, reference=...)"
            )
        return self.reference

    def narrowed(self, positions: Any) -> "Aligned":
        """The same rows as plain tables, with only some columns."""

        def narrow(records: Records) -> Records:
            chosen = records.select(list(map(int, positions)))
            names = [records.column_name(at) for at in positions]
            dtype = next(iter(chosen.dtypes)) if len(chosen.dtypes) == 1 else float
            return Grid(title=records.title, names=names, array=chosen.numbers(slice(None), dtype))

        reference, x, y = each_once(narrow, self.everything)
        weights = None if self.weights is None else self.weights[positions]
        kept = [self.kept[at] for at in positions]
        return replace(
            self, x=x, y=y, reference=self.reference and reference, weights=weights, kept=kept
        )

    def first_pair(self) -> Parts:
        """The first row of each side, as a table with a row for each column."""
        positions = range(self.width)
        table = {"column": as_labels(map(self.x.column_name, positions))}
        for heading, side in (("left", self.x), ("right", self.y)):
            table[heading] = as_labels(side.column(position).cell(0) for position in positions)
        return table

    def per_column(self, option: str) -> Floats:
        """An option's number for each column in use, or NaN where it gives none."""
        return spread_option(self.layout, option, self.options[option], math.nan)[list(self.kept)]

    def flagged(self, option: str) -> Flags:
        """Which columns in use an option lists."""
        listed = dict.fromkeys(self.options[option] or (), 1.0)
        return spread_option(self.layout, option, listed, 0)[list(self.kept)] > 0

    def constants(self, dtype: DTypeLike = np.float64, fewest_shared: int = 1) -> Parts:
        """The constants that `Pair` reads."""
        needed = math.ceil(self.options.get("min_shared", 1) * self.width - 1e-9)
        total = self.width if self.weights is None else self.weights.sum()
        needed = max(needed, fewest_shared)
        constants = scalar_constants(columns=self.width, total_weight=total, needed=needed)
        if self.weights is not None:
            constants["weights"] = self.weights.astype(dtype)
        return constants


def scalar_constants(dtype: DTypeLike = np.float64, **values: float) -> Parts:
    return {name: np.array([value], dtype) for name, value in values.items()}


def each_once(change: Callable[[Records], Any], collections: Sequence[Records]) -> list[Any]:
    """Apply a change so that collections which were one object still are."""
    distinct = {id(records): records for records in collections}
    changed = {key: change(records) for key, records in distinct.items()}
    return [changed[id(records)] for records in collections]


def spread_option(
    layout: Records,
    option: str,
    setting: Mapping[Hashable, float] | Sequence[float] | None,
    default: float,
) -> Floats:
    """An option's number for each column, from a dict by name or a list by position."""
    values = np.full(layout.shape[1], default, np.float64)
    if isinstance(setting, Mapping) and layout.open_ended:
        values[:] = [setting.get(name, default) for name in layout.names or ()]
    elif isinstance(setting, Mapping):
        for name, value in setting.items():
            values[layout.position(name, Option(option))] = value
    elif setting is not None and layout.open_ended:
        raise HowfarError(f"sets have no column order; give {Option(option)} as a dict, by member")
    elif setting is not None:
        if len(setting) != len(values):
            raise HowfarError(
                f"{Option(option)} has {counted(len(setting), 'value')}, but {layout.title} has "
                f"{counted(len(values), 'column')}; give one for each column"
            )
        values[:] = setting
    return values


def look_packed(items: Records, are_features: bool) -> bool:
    """Whether the bytes look like packed bits.

    In packed bytes all eight bits are about equally common, which is rare in counts or codes.
    Pixels have that property too. So unless the measure is for features, most bytes must also have
    only one or two bits set, as in a sparse fingerprint.
    """
    if items.dtypes != {np.dtype(np.uint8)} or items.is_sparse or items.shape[1] < 4:
        return False
    sample = items.numbers(slice(0, 1 + 20_000 // items.shape[1]), np.uint8).reshape(-1, 1)
    used = sample[sample[:, 0] > 0]
    shares = np.unpackbits(used, axis=1).sum(axis=0) / max(1, len(used))
    ones = np.bitwise_count(used)
    if len(np.unique(used)) < 8 or shares.min() < 0.25 * shares.max():
        return False
    return bool((ones == 8).mean() < 0.1 if are_features else (ones <= 2).mean() > 0.45)


@dataclass(frozen=True)
class Form:
    """How two particular sides are laid out for a formula. Missing cells, for one, change it."""

    pair: Pair
    constants: Parts
    cells: int = 0
    """The room that a row takes while it is encoded, in float64s, if not one for each column."""
    geometry: Geometry | None = None
    """A geometry that depends on the options, in place of the measure's own."""
    exact: PartsFunction | None = None
    """The exact score, if the measure's formula is only a lower bound of it."""


class Slots(NamedTuple):
    """Buffers in which a few rows are encoded again and again, without allocating."""

    cells: NDArray[Any]
    """The rows go here, with codes for their categories."""
    parts: Parts
    """What the formula reads."""
    refresh: Callable[[], object] | None
    """Brings the parts up to date with the cells. None if they are the same memory."""


@dataclass(frozen=True, eq=False)
class Encoder(ABC):
    """What a measure has learned, as plain arrays and dicts. It turns rows into a side."""

    options: ClassVar[Mapping[str, Any]] = WEIGHTED
    """The options that a measure with this encoder takes, and their defaults."""
    skips_gaps: ClassVar[bool] = False
    """Whether missing cells are skipped by default in an array too, as they are in a table."""

    @staticmethod
    def select(items: Records) -> Records:
        """The columns to compare, picked from each side before the sides are aligned."""
        return items

    @classmethod
    def fit(cls, aligned: Aligned) -> "Encoder":
        """Learn from the reference. The sides only add to the values that get a code."""
        return cls()

    def covers(self, aligned: Aligned) -> bool:
        """Whether new queries for the same y would leave the fit as it is."""
        return not aligned.is_sparse

    @property
    def has_learned(self) -> bool:
        """Whether the encoding of an item depends on the others."""
        return bool(fields(self))

    @abstractmethod
    def form(self, aligned: Aligned) -> Form:
        """The layout of these sides. Raises if they hold what the measure cannot compare."""

    def recode(self, items: Records) -> Records:
        """The items after any work on whole columns. `parts` then takes a block at a time."""
        return items

    def parts(self, items: Records, rows: Rows, form: Form) -> Parts:
        """The arrays that the formula reads, for some rows of the recoded items."""
        parts = {"values": items.numbers(rows, form.pair.dtype)}
        if form.pair.split:
            parts["residues"] = items.residues(rows)
        return parts

    def encode(self, items: Records, form: Form) -> Side:
        recoded, raw_bytes = self.recode(items), 8 * (form.cells or items.shape[1])
        side = DenseSide(len(items), partial(self._block, form, items, recoded), raw_bytes)
        if isinstance(recoded, Chunked):
            side.remote = recoded, partial(self._chunk, form, raw_bytes)
        return side

    def cell_codes(self, aligned: Aligned) -> Sequence[Mapping[Any, int] | None] | None:
        """For each column, the code of each value, or None for numbers, which stay as they are.

        The result is None if a new pair of rows takes more than that to encode.
        """
        return None if self.has_learned and aligned.reference is None else [None] * aligned.width

    def admits(self, cells: NDArray[Any]) -> bool:
        """Whether these finite cells can be encoded with no new fit, and with no error."""
        return True

    def slots(self, shape: tuple[int, int], dtype: np.dtype[Any], form: Form) -> Slots:
        rows = Grid(title="", array=np.zeros(shape, dtype))
        encoded = partial(self.parts, rows, slice(None), form)
        parts = {name: np.array(part, order="C") for name, part in encoded().items()}

        def refresh() -> None:
            for name, part in encoded().items():
                parts[name][:] = part

        return Slots(rows.array, parts, refresh)

    def evidence(self, aligned: Aligned) -> Parts | None:
        """The table that explains the first pair, for measures with no term by column."""
        return None

    def _block(self, form: Form, items: Records, recoded: Records, rows: Rows) -> Parts:
        parts = self.parts(recoded, rows, form)
        if form.pair.gaps:
            parts["known"] = pack_bits(items.known(rows))
        return parts

    def _chunk(self, form: Form, raw_bytes: int, chunk: Records) -> Side:
        side = DenseSide(len(chunk), partial(self._block, form, chunk, chunk), raw_bytes)
        return side.take(slice(0, len(chunk)))


@dataclass(frozen=True)
class Coding:
    """How one column becomes numbers. Numbers and dates need no codes."""

    kind: Kind | None
    """None if an option says how to read it, whatever it holds."""
    codes: dict[Any, int] | None = None
    presence: Features | None = None

    def numbers(self, column: Column) -> Column:
        if self.presence is not None:
            cells = self.presence.cells(column)
            return Column.from_array(column.name, cells >= 0, cells == MISSING)
        if self.codes is None:
            return column
        codes = column.codes_in(self.codes, len(self.codes))
        return Column.from_array(column.name, codes, codes < 0)

    def covers(self, column: Column) -> bool:
        if self.presence is not None:
            return self.presence.cover(column)
        if self.kind is Kind.ORDERED and self.codes is not None:
            is_category = column.kind in (Kind.ORDERED, Kind.TEXT)
            return is_category and all(value in self.codes for value in column.factorized()[0])
        return self.kind in (None, column.kind) or bool(column.missing.all())


def _kind(aligned: Aligned, position: int) -> Kind:
    columns = [(side, side.column(position)) for side in aligned.everything]
    titles = {column.kind: side.title for side, column in columns if not column.missing.all()}
    if titles.keys() == {Kind.ORDERED, Kind.TEXT}:
        return next(iter(titles))  # the reference's
    if titles.keys() == {Kind.NUMBER, Kind.BOOLEAN}:
        return Kind.NUMBER
    if len(titles) > 1:
        kinds = " and ".join(f"a {kind.value} column in {title}" for kind, title in titles.items())
        name = aligned.x.column_name(position)
        raise HowfarError(
            f"{name!r} is {kinds}; give it one kind, or list it in {Option('nominal')}"
        )
    return next(iter(titles), Kind.TEXT)


def _reading_of(aligned: Aligned, position: int, nominal: bool, asymmetric: bool) -> Coding:
    columns, name = aligned.columns_at(position), aligned.x.column_name(position)
    if asymmetric:
        presence = aligned.features_at(position)
        if len(presence.names) > 1:
            raise HowfarError(
                f"column {name!r} is in {Option('asymmetric')}, but the reference does not hold "
                f"just two values; say with {Option('present')} which one counts"
            )
        return Coding(None, presence=presence)
    kind = None if nominal else _kind(aligned, position)
    if kind not in (None, Kind.TEXT, Kind.ORDERED):
        return Coding(kind)
    codes, ordered = vocabulary(columns), len(columns[0].categories)
    if kind is Kind.ORDERED and len(codes) > ordered > 0:
        raise HowfarError(
            f"column {name!r} holds {list(codes)[ordered]!r}, which has no place in the order of "
            "its categories; give both sides the same categories"
        )
    return Coding(kind, codes)


def _has_plain_numbers(items: Records) -> bool:
    return items.is_numeric and np.dtype(bool) not in items.dtypes and not items.has_residues


def readings_of(aligned: Aligned, nominal: Flags, asymmetric: Flags) -> list[Coding] | None:
    """How each column becomes numbers, or None if all are plain numbers already."""
    if not (nominal | asymmetric).any() and all(map(_has_plain_numbers, aligned.everything)):
        return None
    return [_reading_of(aligned, at, nominal[at], asymmetric[at]) for at in range(aligned.width)]


def as_numbers(items: Records, readings: list[Coding] | None) -> Records:
    """The rows with codes for their categories. With no readings, they are numbers already."""
    if readings is None:
        return items
    columns = [coding.numbers(items.column(at)) for at, coding in enumerate(readings)]
    return table_like(items, columns)


@dataclass(frozen=True, eq=False)
class TableEncoder(Encoder):
    """An encoder for columns of any kinds, each of which is read as numbers."""

    skips_gaps = True
    readings: list[Coding] | None
    """None if all columns are plain numbers. They then stay on disk, or on a cluster."""

    def covers(self, aligned: Aligned) -> bool:
        if aligned.is_sparse:
            return False
        if self.readings is None:
            return _has_plain_numbers(aligned.x)
        return all(coding.covers(aligned.x.column(at)) for at, coding in enumerate(self.readings))

    def recode(self, items: Records) -> Records:
        return as_numbers(items, self.readings)

    def cell_codes(self, aligned: Aligned) -> list[dict[Any, int] | None] | None:
        if self.readings is None:
            return [None] * aligned.width
        if any(coding.presence for coding in self.readings):
            return None
        return [coding.codes for coding in self.readings]
