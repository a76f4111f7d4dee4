"""A column of a table, the kinds of value that it can hold, and its binary features."""

import datetime
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from enum import Enum
from functools import cached_property
from itertools import chain, repeat
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from howfar.core.arrays import Flags, Floats, Indices, Rows, sorted_unique
from howfar.core.messages import HowfarError, Option, suggestion
from howfar.data.base import as_labels

_LARGEST_NOISY = 1e6
EXACT_INTEGERS = 2**53  # beyond this, float64 skips some
_TICKS = {"ns": 1e9, "us": 1e6, "ms": 1e3}
ABSENT, MISSING, _UNKNOWN = -1, -2, -3
_ANSWERS = {"yes": True, "true": True, "y": True, "no": False, "false": False, "n": False}


class Kind(Enum):
    """What a column holds, as messages call it."""

    NUMBER = "number"
    BOOLEAN = "boolean"
    DATE = "date"
    ORDERED = "ordered category"
    TEXT = "text"


@dataclass(frozen=True)
class Column:
    """A column of one kind. For categories, `values` holds positions in `categories`."""

    name: Hashable
    kind: Kind
    values: NDArray[Any]
    missing: Flags
    categories: Sequence[Any] = ()

    @classmethod
    def from_array(
        cls, name: Hashable, values: NDArray[Any], missing: Flags | None = None
    ) -> "Column":
        kind = {"b": Kind.BOOLEAN, "M": Kind.DATE, "m": Kind.DATE}.get(values.dtype.kind)
        if kind is None and values.dtype.kind not in "iuf":
            cells = values.tolist()
            if missing is not None:
                cells = [None if gone else cell for cell, gone in zip(cells, missing, strict=True)]
            return cls.from_objects(name, cells)
        gaps = np.isnan(values) if values.dtype.kind in "fmM" else np.zeros(len(values), bool)
        return cls(name, kind or Kind.NUMBER, values, gaps if missing is None else gaps | missing)

    @classmethod
    def from_codes(
        cls, name: Hashable, codes: NDArray[Any], categories: Sequence[Any], ordered: bool = False
    ) -> "Column":
        """A column of categories, from their codes. A code of -1 is a missing cell."""
        return cls(name, Kind.ORDERED if ordered else Kind.TEXT, codes, codes < 0, categories)

    @classmethod
    def from_objects(cls, name: Hashable, cells: Sequence[Any]) -> "Column":
        if str not in set(map(type, cells)):
            missing = np.fromiter(map(is_missing, cells), bool, len(cells))
            typed = _as_typed_array(as_labels(cells)[~missing].tolist())
            if typed is not None:
                return cls.from_array(name, spread(typed, missing), missing)
        try:
            categories = [cell for cell in dict.fromkeys(cells) if not is_missing(cell)]
        except TypeError as error:
            raise HowfarError(
                f"column {name!r} holds cells that are not single values ({error}); give each "
                "value a column of its own"
            ) from None
        positions = {cell: position for position, cell in enumerate(categories)}
        codes = np.fromiter(map(positions.get, cells, repeat(-1)), np.int64, len(cells))
        return cls.from_codes(name, codes, categories)

    def __len__(self) -> int:
        return len(self.values)

    def to_arrays(self) -> dict[str, Any]:
        """The fields that a file keeps."""
        cells = {"values": self.values, "missing": self.missing, "categories": [*self.categories]}
        return {"name": self.name, "kind": self.kind.value, **cells}

    def without_unused(self) -> "Column":
        """The same cells, with no unordered category that none of them has."""
        if self.kind is not Kind.TEXT:
            return self
        used = sorted_unique(self.values[~self.missing])
        codes = np.where(self.missing, -1, used.searchsorted(self.values))
        return replace(self, values=codes, categories=[self.categories[at] for at in used])

    def take(self, rows: Rows) -> "Column":
        return replace(self, values=self.values[rows], missing=self.missing[rows])

    def cell(self, row: int) -> Any:
        if self.missing[row]:
            return None
        value = self.values[row]
        if self.kind in (Kind.TEXT, Kind.ORDERED):
            return self.categories[value]
        if self.values.dtype.kind == "M" and (day := value.astype("M8[D]")) == value:
            return day  # which is shown without a time
        return value if self.kind is Kind.DATE else value.item()

    @cached_property
    def has_gaps(self) -> bool:
        return bool(self.missing.any())

    @property
    def is_numeric(self) -> bool:
        return self.kind in (Kind.NUMBER, Kind.BOOLEAN)

    def _numeric(self, rows: Rows) -> tuple[NDArray[Any], float]:
        """The values as plain numbers, and how many of them make one unit: for dates, a second."""
        values = self.values[rows]
        if self.kind is not Kind.DATE:
            return values, 1.0
        unit = np.datetime_data(values.dtype)[0]
        if unit not in _TICKS:
            values = values.astype(f"{values.dtype.kind}8[s]")
        return values.astype(np.int64), _TICKS.get(unit, 1.0)

    def numbers(self, rows: Rows = slice(None), dtype: DTypeLike = np.float64) -> NDArray[Any]:
        """The cells as floats, NaN where missing.

        Dates give whole seconds, and categories their codes.
        """
        values, ticks = self._numeric(rows)
        numbers = (values if ticks == 1 else values // int(ticks)).astype(dtype)
        if self.has_gaps:
            numbers[self.missing[rows]] = np.nan
        return numbers

    def residues(self, rows: Rows = slice(None)) -> Floats:
        """What `numbers` leaves out: parts of a second, and the last digits of huge integers."""
        values, ticks = self._numeric(rows)
        remainders = residues_of(values) if ticks == 1 else values % int(ticks) / ticks
        return np.where(self.missing[rows], 0.0, remainders)

    @cached_property
    def has_residues(self) -> bool:
        may_lose = self.kind is Kind.DATE or loses_digits(self.values)
        return may_lose and bool(self.residues().any())

    @cached_property
    def origin(self) -> float:
        """The value to count from. Integers beyond 2^53 keep their digits if it is one of them."""
        return float(self.numbers()[~self.missing][0]) if self.has_residues else 0.0

    def known_numbers(self, origin: float = 0) -> Floats:
        """The cells that are not missing, less the origin. They may be the column's own array."""
        is_as_stored = self.values.dtype == np.float64 and not self.has_gaps
        values = self.values if is_as_stored else self.numbers()
        if origin or self.has_residues:
            values = (values - origin) + self.residues()
        return values[~self.missing] if self.has_gaps else values

    def factorized(self) -> tuple[Sequence[Any], Indices]:
        """The distinct values, and each cell's position among them, or -1."""
        if self.kind in (Kind.TEXT, Kind.ORDERED):
            return self.categories, self.values
        distinct, positions = np.unique(self.values[~self.missing], return_inverse=True)
        codes = np.full(len(self.values), -1)
        codes[~self.missing] = positions
        return list(distinct) if self.kind is Kind.DATE else distinct.tolist(), codes

    def codes_in(self, codes: Mapping[Any, int], unknown: int, missing: int = -1) -> Indices:
        """Each cell's code, looked up by its value."""
        distinct, positions = self.factorized()
        return np.array([*(codes.get(value, unknown) for value in distinct), missing])[positions]


def vocabulary(columns: Sequence[Column]) -> dict[Any, int]:
    """A code for each value of the columns, from 0. The first column's values come first."""
    distinct = {id(column): column for column in columns}.values()
    values = dict.fromkeys(value for column in distinct for value in column.factorized()[0])
    return dict(zip(values, range(len(values)), strict=True))


def joint_codes(columns: Sequence[Column]) -> tuple[list[Any], list[Indices]]:
    """The columns' `vocabulary` as a list, and each column's codes in it."""
    codes = vocabulary(columns)
    return list(codes), [column.codes_in(codes, -1) for column in columns]


def spread(present: NDArray[Any], missing: Flags) -> NDArray[Any]:
    """The values that are present, put back in their rows."""
    if not missing.any():
        return present
    values = np.zeros(len(missing), present.dtype)
    values[~missing] = present
    return values


def loses_digits(values: NDArray[Any]) -> bool:
    """Whether float64 may be too narrow for some of the values."""
    if values.dtype.kind in "iu" and values.itemsize == 8 and values.size:
        return bool(values.max() > EXACT_INTEGERS or int(values.min()) < -EXACT_INTEGERS)
    return values.dtype.kind == "f" and values.itemsize > 8


def residues_of(values: NDArray[Any]) -> Floats:
    """The values minus their float64 roundings, exactly."""
    rounded = values.astype(np.float64)
    if values.dtype.kind in "iu" and values.itemsize == 8:
        low = values & 0xFFF  # the rest has at most 52 bits, so both halves convert exactly
        return np.asarray((values - low).astype(np.float64) - rounded + low)
    return np.asarray(values - rounded, np.float64)


def is_missing(cell: Any) -> bool:
    if cell is None or type(cell).__name__ in ("NAType", "NaTType", "MaskedConstant"):
        return True
    return isinstance(cell, Real | Decimal | np.datetime64 | np.timedelta64) and bool(cell != cell)


def _as_typed_array(cells: list[Any]) -> NDArray[Any] | None:
    """Python objects as an array of booleans, numbers or dates, if that is what they all are."""
    types = set(map(type, cells))

    def all_are(*classes: type) -> bool:
        return all(issubclass(cell_type, classes) for cell_type in types)

    if types and all_are(bool, np.bool_):
        return np.array(cells, bool)
    if types and all_are(datetime.timedelta, np.timedelta64):
        return np.array(cells, "m8[us]")
    if types and all_are(Integral) and min(cells) >= -(2**63) and max(cells) < 2**63:
        return np.array(cells, np.int64)
    if all_are(Real, Decimal, np.bool_):
        return np.array(cells, np.float64)
    if all_are(datetime.date, np.datetime64):
        naive = [
            cell.astimezone(datetime.UTC).replace(tzinfo=None)
            if getattr(cell, "tzinfo", None)
            else cell
            for cell in cells
        ]
        return np.array(naive, "M8[us]")
    return None


def join_columns(columns: list[Column]) -> Column:
    """The columns end to end. Columns of different kinds join as categories."""
    name, kinds = columns[0].name, {column.kind for column in columns if not column.missing.all()}
    if len(kinds) > 1 or kinds & {Kind.TEXT, Kind.ORDERED}:
        values, codes = joint_codes(columns)
        # Text takes the order of the first column, if that has a place for all of it.
        has_places = columns[0].kind is Kind.ORDERED and len(values) == len(columns[0].categories)
        is_ordered = kinds == {Kind.ORDERED} or has_places
        return Column.from_codes(name, np.concatenate(codes), values, is_ordered)
    dtype = np.result_type(*(c.values for c in columns if c.kind in kinds or not kinds))
    joined = [c.values if c.kind in kinds else np.zeros(len(c.values), dtype) for c in columns]
    widened = np.concatenate(joined, dtype=np.float64 if dtype.kind == "f" else dtype)
    return Column.from_array(name, widened, np.concatenate([c.missing for c in columns]))


def rows_by_value(column: Column) -> dict[Hashable, Indices]:
    """The rows that hold each value, in order of first appearance."""
    values, codes = column.factorized()
    order = np.argsort(codes, kind="stable")[column.missing.sum() :]
    runs = np.split(order, np.flatnonzero(np.diff(codes[order])) + 1) if len(order) else []
    return {values[codes[rows[0]]]: rows for rows in sorted(runs, key=lambda rows: rows[0])}


@dataclass(frozen=True)
class Features:
    """The binary features of one column."""

    names: list[Hashable]
    learned: int
    """How many of them the reference has. The rest stand for values that it lacks."""
    of_value: dict[Any, int] | None
    """The feature that each value has, or ABSENT. None for numbers, which are present unless 0."""

    def cells(self, column: Column) -> Indices:
        """The feature that each cell has, or ABSENT, or MISSING."""
        if self.of_value is None:
            return np.where(column.missing, MISSING, np.where(column.values != 0, 0, ABSENT))
        return column.codes_in(self.of_value, _UNKNOWN, MISSING)

    def cover(self, column: Column) -> bool:
        return column.is_numeric if self.of_value is None else _UNKNOWN not in self.cells(column)


def _answer(value: Any) -> bool | None:
    return _ANSWERS.get(str(value).casefold()) if isinstance(value, str | bool) else None


def _chosen_value(present: Any, name: Hashable, values: Sequence[Any]) -> Any:
    """The value that `present=` picks in a column: by the column's name, or by being in it."""
    if not isinstance(present, Mapping):
        choices = present if isinstance(present, list | tuple | set) else [present]
        return _first_among(values, choices)
    if name not in present:
        return None
    chosen = _first_among(values, [present[name]])
    if chosen is None and len(values) > 1:
        raise HowfarError(
            f"{Option('present')} gives {present[name]!r} for column {name!r}, which never holds "
            f"it; {suggestion(present[name], values)}"
        )
    return present[name] if chosen is None else chosen


def _first_among(values: Sequence[Any], choices: Collection[Any]) -> Any:
    """The first value that is one of the choices, or failing that, is spelled like one."""
    spelled = {str(choice).casefold() for choice in choices if choice is not None}
    alike = (value for value in values if str(value).casefold().removesuffix(".0") in spelled)
    return next(chain((value for value in values if value in choices), alike), None)


def features(
    name: Hashable, columns: Sequence[Column], present: Any, has_reference: bool = True
) -> Features:
    """The features of one column of several collections, of which the first is the reference."""
    named = isinstance(present, Mapping) and name in present
    if not named and all(column.is_numeric for column in columns):
        return Features([name], 1, None)
    values, codes = joint_codes(columns)
    tally = np.bincount(codes[0][codes[0] >= 0], minlength=len(values))
    seen = sorted(np.flatnonzero(tally).tolist(), key=lambda code: str(values[code]))
    telling = seen if has_reference else range(len(values))
    feature_of: dict[int, int]
    names: list[Hashable]
    if (chosen := _chosen_value(present, name, values)) is not None:
        feature_of = {code: 0 if value == chosen else ABSENT for code, value in enumerate(values)}
        names = [f"{name}={chosen}"]
    elif all(_answer(values[code]) is not None for code in telling):
        answers = {code: _answer(value) for code, value in enumerate(values)}
        feature_of = {at: 0 if yes else ABSENT for at, yes in answers.items() if yes is not None}
        names = [name]
    elif not has_reference:
        raise HowfarError(
            f"column {name!r} is text, and two rows do not tell which of its values mean present; "
            f"give the measure reference= (the whole table) or {Option('present')}"
        )
    elif len(seen) == 2:
        rarer, commoner = sorted(seen, key=lambda code: tally[code])
        feature_of, names = {rarer: 0, commoner: ABSENT}, [f"{name}={values[rarer]}"]
    else:
        feature_of = {code: feature for feature, code in enumerate(seen)}
        names = [f"{name}={values[code]}" for code in seen]
    learned = len(names)
    for code in np.unique(np.concatenate(codes)).tolist():
        if code >= 0 and code not in feature_of:
            feature_of[code] = len(names)
            names.append(f"{name}={values[code]}")
    return Features(names, learned, {values[code]: at for code, at in feature_of.items()})


def _noise_of(column: Column, value: float) -> float:
    """How far some sums and products may move a value. Large whole numbers may be exact ids."""
    is_float = column.kind is Kind.NUMBER and column.values.dtype.kind == "f"
    if not is_float or not abs(value) < _LARGEST_NOISY:
        return -1
    return abs(value) * (5e-7 if column.values.itemsize < 8 else 1e-14)


def constant_in(column: Column) -> float | None:
    """The column's one value, if its spread is only rounding noise."""
    if column.kind is not Kind.NUMBER:
        return None
    for rows in (slice(2), slice(None)):  # two rows rule out most columns
        known = column.values[rows][~column.missing[rows]]
        noise = _noise_of(column, float(known[0])) if len(known) else 0
        if len(known) and not float(known.max()) - float(known.min()) <= noise:
            return None
    return float(np.partition(known, len(known) // 2)[len(known) // 2]) if len(known) else None


def settled_at(column: Column, value: float) -> Column | None:
    """The column with this value for those within rounding of it. None if nothing changes."""
    if (noise := _noise_of(column, value)) < 0:
        return None
    is_near = (abs(column.values - value) <= noise) & (column.values != value)
    if not is_near.any():
        return None
    return replace(column, values=np.where(is_near, value, column.values))


def without_noise(column: Column) -> Column:
    """The column with one value throughout, if its values differ only by rounding."""
    value = constant_in(column)
    return column if value is None else settled_at(column, value) or column
