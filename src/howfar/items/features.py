"""How a column of any kind becomes binary features."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from howfar.errors import HowfarError, suggestion
from howfar.items.columns import Column, Kind, joint_codes
from howfar.reader.arrays import as_records, is_frame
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
    if isinstance(present, Mapping):
        if name in present and len(values) > 1 and present[name] not in values:
            raise HowfarError(
                f"present= gives {present[name]!r} for column {name!r}, which never holds it; "
                + suggestion(present[name], values)
            )
        return present.get(name)
    choices = present if isinstance(present, list | tuple | set) else [present]
    return next((value for value in values if value in choices), None)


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
            "give the measure reference= (the whole table) or present="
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


def one_hot(table: Any, *, present: Any = None) -> Any:
    """The table with its text columns as 0/1 features, as the binary measures see them.

    A yes/no column keeps its name. Any other column with two values becomes one feature, and a
    column with more becomes one for each value, named `column=value`. Other columns pass through.
    A missing cell is missing in all its features.

    Args:
        table: Rows with columns.
        present: The value that counts as present, or a dict of them by column; else the rarer.

    >>> hf.one_hot([["yes"], ["no"]]).tolist()
    [[1], [0]]
    """
    records = as_records(table, "table")
    for name in present if isinstance(present, Mapping) else ():
        records.position(name, "present=")
    frame = None
    if is_frame(table):
        from howfar.items import frames

        frame = frames.wrap(table, "table")
    made: dict[Hashable, Any] = {}
    for position in range(records.shape[1]):
        column = records.column(position)
        if column.kind in (Kind.TEXT, Kind.ORDERED):
            found = features(column.name, [column], present)
            cells = found.cells(column)
            new = {name: _indicator(cells, at) for at, name in enumerate(found.names)}
        else:
            new = {
                column.name: column.numbers() if frame is None else frame.get_column(column.name)
            }
        if clash := made.keys() & new.keys():
            raise HowfarError(f"two features would be named {clash.pop()!r}; rename a column")
        made |= new
    if frame is None:
        return np.column_stack([*made.values()]) if made else np.empty((len(records), 0))
    return frames.rebuild(frame, made)


def _indicator(cells: NDArray[np.int64], feature: int) -> NDArray[Any]:
    missing = cells == MISSING
    indicator = (cells == feature).astype(np.int8)
    return np.where(missing, np.nan, indicator) if missing.any() else indicator
