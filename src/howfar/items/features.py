"""How a column of any kind becomes binary features."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from howfar.errors import HowfarError, Option, suggestion
from howfar.items.columns import Column, Kind, joint_codes
from howfar.runtime.arrays import Indices

ABSENT, MISSING, _UNKNOWN = -1, -2, -3
_ANSWERS = {"yes": True, "true": True, "y": True, "no": False, "false": False, "n": False}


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
        return _is_numeric(column) if self.of_value is None else _UNKNOWN not in self.cells(column)


def _is_numeric(column: Column) -> bool:
    return column.kind in (Kind.NUMBER, Kind.BOOLEAN)


def _answer(value: Any) -> bool | None:
    return _ANSWERS.get(str(value).casefold()) if isinstance(value, str | bool) else None


def chosen_value(present: Any, name: Hashable, values: Sequence[Any]) -> Any:
    """The value that `present=` picks in a column: by the column's name, or by being in it."""
    if not isinstance(present, Mapping):
        return _first_among(
            values, present if isinstance(present, list | tuple | set) else [present]
        )
    if name not in present:
        return None
    chosen = _first_among(values, [present[name]])
    if chosen is None and len(values) > 1:
        raise HowfarError(
            Option("present"),
            f" gives {present[name]!r} for column {name!r}, which never holds it; "
            + suggestion(present[name], values),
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
    if not named and all(map(_is_numeric, columns)):
        return Features([name], 1, None)
    values, codes = joint_codes(columns)
    tally = np.bincount(codes[0][codes[0] >= 0], minlength=len(values))
    seen = sorted(np.flatnonzero(tally).tolist(), key=lambda code: str(values[code]))
    feature_of: dict[int, int]
    names: list[Hashable]
    if (chosen := chosen_value(present, name, values)) is not None:
        feature_of = {code: 0 if value == chosen else ABSENT for code, value in enumerate(values)}
        names = [f"{name}={chosen}"]
    elif all(
        _answer(values[at]) is not None for at in (seen if has_reference else range(len(values)))
    ):
        answers = {code: _answer(value) for code, value in enumerate(values)}
        feature_of = {at: 0 if yes else ABSENT for at, yes in answers.items() if yes is not None}
        names = [name]
    elif not has_reference:
        raise HowfarError(
            f"column {name!r} is text, and two rows do not tell which of its values mean present; "
            "give the measure reference= (the whole table) or ",
            Option("present"),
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
