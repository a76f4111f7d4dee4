"""Conditions on rows. Each is a column, a sign and a value, and is never run as code."""

import math
import operator
import re
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from howfar.core.arrays import Flags
from howfar.core.messages import (
    HowfarError,
    Notes,
    Option,
    counted,
    options_joined,
    suggestion,
)
from howfar.data.columns import Column, Kind
from howfar.io.infer.columns import ColumnReader, note_unknown_codes
from howfar.io.infer.kinds import Vocabulary, plain
from howfar.io.options import ReadOptions
from howfar.io.sheet import Sheet, require_column

_SIGN = re.compile(r"==|!=|<>|<=|>=|=<|=>|[=<>~]")
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_SAME_AS = {"==": "=", "<>": "!=", "=<": "<=", "=>": ">="}
_AMOUNT = r"(\d[\d,]*\.?\d*)"
_BETWEEN = re.compile(rf"{_AMOUNT} ?(?:-|\u2013|\u2014|\.\.|to) ?{_AMOUNT}")
_OPEN_RANGES = {
    re.compile(
        rf"(?:>=|\u2265|at least) ?{_AMOUNT}|{_AMOUNT} ?(?:\+|(?:or|and) (?:more|over|above|up))"
    ): ">=",
    re.compile(rf"(?:>|over|above|more than) ?{_AMOUNT}"): ">",
    re.compile(
        rf"(?:<=|\u2264|up to|at most) ?{_AMOUNT}|{_AMOUNT} (?:or|and) (?:less|fewer|under|below)"
    ): "<=",
    re.compile(rf"(?:<|under|below|less than|fewer than) ?{_AMOUNT}"): "<",
}


class Condition(NamedTuple):
    """Such as BEDS >= 100, and the option that gave it."""

    option: str
    column: str
    sign: str
    value: str


def parse(text: str, option: str, sheets: Sequence[Sheet]) -> Condition:
    """Parse a condition.

    Names may hold signs too, so its sign is the first after a column's name.
    """
    readings = []
    for match in _SIGN.finditer(text):
        column, value = text[: match.start()].strip(), text[match.end() :].strip()
        readings.append(Condition(option, column, _SAME_AS.get(match[0], match[0]), value))
    if not readings:
        raise HowfarError(
            f"{Option(option)} takes COLUMN=VALUE, not {text!r}; in a shell, put one with < or > "
            "in quotes"
        )
    known = (
        reading for reading in readings if any(sheet.found([reading.column]) for sheet in sheets)
    )
    condition = next(known, readings[0])
    require_column(sheets, condition.column, option)
    return condition


def meeting(
    reader: ColumnReader, conditions: Sequence[Condition], notes: Notes, may_keep_none: bool = False
) -> Flags:
    """Which rows meet the conditions.

    On one column, those with = or ~ are alternatives. All else must hold together. With
    `may_keep_none`, a value that no row has is no error.
    """
    groups: dict[Any, Flags] = {}
    for at, condition in enumerate(conditions):
        name = reader.sheet.find(condition.column)
        key = (name, condition.option) if condition.sign in "=~" else at
        groups[key] = groups.get(key, np.False_) | _Test(reader, name, condition, notes).holds(
            may_keep_none
        )
    kept, title = np.logical_and.reduce(list(groups.values())), reader.sheet.title
    options = options_joined(dict.fromkeys(condition.option for condition in conditions))
    if not (kept.any() or may_keep_none):
        raise HowfarError(f"no row of {title} meets every {options}")
    notes.add(f"{options} keeps {kept.sum():,} of the {counted(len(kept), 'row')} of {title}")
    return kept


class _Test(NamedTuple):
    """One condition, on one sheet."""

    reader: ColumnReader
    name: Hashable
    condition: Condition
    notes: Notes

    def _about_column(self, problem: str) -> str:
        column = f"column {self.name!r} of {self.reader.sheet.title}"
        return f"{Option(self.condition.option)}: {column} {problem}"

    def holds(self, may_keep_none: bool) -> Flags:
        """Which rows pass. A missing cell does only if the condition asks for its very spelling."""
        sign, value = self.condition.sign, self.condition.value
        if sign in _ORDERS:
            return self._in_order()
        column = self.reader.categories(self.name)
        matches = self._containing(column) if sign == "~" else self._equal(column)
        if not (matches.any() or may_keep_none):
            problem = self._about_column(
                f"never {'contains' if sign == '~' else 'holds'} {value!r}; "
                f"{suggestion(value, column.categories[:10_000])}"
            )
            if sign != "!=":
                raise HowfarError(problem)
            self.notes.omit(problem)
        return ~matches & ~column.missing if sign == "!=" else matches

    def _containing(self, column: Column) -> Flags:
        wanted = plain(self.condition.value)
        return _by_category(column, [wanted in plain(value) for value in column.categories])

    def _equal(self, column: Column) -> Flags:
        value = self.condition.value
        if (code := Vocabulary(column.categories).find(value)) is not None:
            matches = column.values == code
        else:
            spelled = self.reader.typed(self.name).str.to_lowercase()
            matches = column.missing & (spelled == plain(value)).to_numpy()
        if (quantities := self._quantities()) is not None:
            matches = matches | np.ma.filled(quantities[0] == quantities[1], False)
        elif self.reader.kind(self.name) is Kind.NUMBER and (ends := _as_range(plain(value))):
            numbers = self.reader.column(self.name).numbers()
            matches = (ends[0] <= numbers) & (numbers <= ends[1])
        return matches

    def _quantities(self) -> tuple[np.ma.MaskedArray, Any] | None:
        """A column of numbers or dates, and the value as one of them. None if it is not."""
        if self.reader.kind(self.name) not in (Kind.NUMBER, Kind.DATE):
            return None
        typed = Sheet("the condition", {self.name: pl.Series([self.condition.value])}, 1)
        spelling = ReadOptions(**self.reader.options.given("decimal", "dates", "latest_year"))
        known = {self.name: self.reader.format(self.name)}
        value_reader = ColumnReader(typed, spelling, known)
        if value_reader.kind(self.name) is None or value_reader.column(self.name).missing[0]:
            return None
        column = self.reader.column(self.name)
        # A plain Python number takes the column's type, so 0.1 equals a float32's 0.1.
        value = value_reader.column(self.name).cell(0)
        return np.ma.array(column.values, mask=column.missing), value

    def _in_order(self) -> Flags:
        column, value = self.reader.column(self.name), self.condition.value
        compare = _ORDERS[self.condition.sign]
        if column.kind is Kind.ORDERED:
            if (rank := Vocabulary(column.categories).find(value)) is None:
                way_out = suggestion(value, column.categories)
                raise HowfarError(self._about_column(f"has no {value!r} in its order; {way_out}"))
            return compare(column.values, rank) & ~column.missing
        if column.kind not in (Kind.NUMBER, Kind.DATE):
            return self._text_in_order(self.reader.categories(self.name))
        if (quantities := self._quantities()) is None:
            problem = f"holds {column.kind.value}s, and {value!r} is not one"
            problem += ", as 2024-01-31 is" * (column.kind is Kind.DATE)
            raise HowfarError(self._about_column(problem))
        note_unknown_codes(self.reader, [self.name], self.notes)
        return np.ma.filled(compare(*quantities), False)

    def _text_in_order(self, column: Column) -> Flags:
        compare, wanted = _ORDERS[self.condition.sign], plain(self.condition.value)
        texts = list(map(plain, column.categories))
        limit, ranges = _as_range(wanted), list(map(_as_range, texts))
        if limit is None and not all(ranges):
            return _by_category(column, [compare(text, wanted) for text in texts])
        if limit is None or limit[0] != limit[1]:
            raise HowfarError(
                self._about_column(f"cannot be ordered by {wanted!r}; give one number")
            )
        holds = []
        for category, ends in zip(column.categories, ranges, strict=True):
            if ends is None or compare(ends[0], limit[0]) != compare(ends[1], limit[0]):
                why = f"which lies on both sides of {wanted}" if ends else "which is no number"
                way_out = f"ask for its values with =, or give it to {Option('na')}"
                raise HowfarError(self._about_column(f"holds text, {category!r}, {why}; {way_out}"))
            holds.append(compare(ends[0], limit[0]))
        return _by_category(column, holds)


def _as_range(text: str) -> tuple[float, float] | None:
    """The least and the greatest value that a text such as 7, 10-19 or 500+ allows."""

    def amounts(match: re.Match[str]) -> list[float]:
        return [float(digits.replace(",", "")) for digits in match.groups() if digits]

    if (number := pl.Series([text]).cast(pl.Float64, strict=False)[0]) is not None:
        return number, number
    if match := _BETWEEN.fullmatch(text):
        low, high = amounts(match)
        return (low, high) if low <= high else None
    for pattern, sign in _OPEN_RANGES.items():
        if match := pattern.fullmatch(text):
            far = math.inf if ">" in sign else -math.inf
            near = amounts(match)[0] if "=" in sign else math.nextafter(amounts(match)[0], far)
            return min(near, far), max(near, far)
    return None


def _by_category(column: Column, holds: Sequence[bool]) -> Flags:
    return np.array([*holds, False])[column.values]
