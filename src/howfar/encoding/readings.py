"""How each column of a mixed table becomes numbers."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from howfar.encoding.aligned import Aligned
from howfar.errors import HowfarError, Option
from howfar.items.columns import Column, Kind, vocabulary
from howfar.items.features import MISSING, Features, features
from howfar.items.records import Records
from howfar.items.table import table_like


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


def _kind(given: Aligned, position: int) -> Kind:
    columns = [(side, side.column(position)) for side in given.everything]
    found = {column.kind: side.title for side, column in columns if not column.missing.all()}
    if found.keys() == {Kind.ORDERED, Kind.TEXT}:
        return next(iter(found))  # the reference's
    if found.keys() == {Kind.NUMBER, Kind.BOOLEAN}:
        return Kind.NUMBER
    if len(found) > 1:
        kinds = " and ".join(f"a {kind.value} column in {title}" for kind, title in found.items())
        name = given.x.column_name(position)
        raise HowfarError(
            f"{name!r} is {kinds}; give it one kind, or list it in ", Option("nominal")
        )
    return next(iter(found), Kind.TEXT)


def reading_of(given: Aligned, position: int, nominal: bool, asymmetric: bool) -> Coding:
    columns, name = given.columns_at(position), given.x.column_name(position)
    if asymmetric:
        found = features(name, columns, given.options["present"], given.reference is not None)
        if len(found.names) > 1:
            raise HowfarError(
                f"column {name!r} is in ",
                Option("asymmetric"),
                ", but the reference does not hold just two values; say with ",
                Option("present"),
                " which one counts",
            )
        return Coding(None, presence=found)
    kind = None if nominal else _kind(given, position)
    if kind not in (None, Kind.TEXT, Kind.ORDERED):
        return Coding(kind)
    codes, ordered = vocabulary(columns), len(columns[0].categories)
    if kind is Kind.ORDERED and len(codes) > ordered > 0:
        raise HowfarError(
            f"column {name!r} holds {list(codes)[ordered]!r}, which has no place in the order of "
            "its categories; give both sides the same categories"
        )
    return Coding(kind, codes)


def has_plain_numbers(items: Records) -> bool:
    return items.is_numeric and np.dtype(bool) not in items.dtypes and not items.has_residues


def as_numbers(items: Records, readings: list[Coding] | None) -> Records:
    """The rows with codes for their categories. With no readings, they are numbers already."""
    if readings is None:
        return items
    return table_like(items, [one.numbers(items.column(at)) for at, one in enumerate(readings)])


def cover(items: Records, readings: list[Coding] | None) -> bool:
    """Whether the readings serve for these rows too."""
    if readings is None:
        return has_plain_numbers(items)
    return all(one.covers(items.column(at)) for at, one in enumerate(readings))


def codes_of(readings: list[Coding] | None, width: int) -> list[dict[Any, int] | None] | None:
    """See `Encoder.cell_codes`."""
    if readings is None:
        return [None] * width
    return None if any(one.presence for one in readings) else [one.codes for one in readings]
