"""--where and its kin. A condition is a column, a sign and a value, and is never run as code."""

import operator
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from howfar.cli.options import Choosing
from howfar.cli.terminal import say
from howfar.errors import HowfarError, counted, listing, suggestion
from howfar.files import spelling
from howfar.files.sheet import Sheet, folded, require_column
from howfar.items.columns import Kind
from howfar.reader.kinds import ColumnReader, plain_text
from howfar.reader.names import is_coordinate
from howfar.runtime.arrays import Flags

if TYPE_CHECKING:
    from howfar.cli.inputs.sources import Source

_SIGN = re.compile(r"==|!=|<>|<=|>=|=<|=>|[=<>~]")
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_SAME_AS = {"==": "=", "<>": "!=", "=<": "<=", "=>": ">="}
_MARKS_FOR_MISSING = (-99, -999, -9999)


class Condition(NamedTuple):
    """Such as BEDS >= 100, and the option that gave it."""

    option: str
    column: str
    sign: str
    value: str


def parse(text: str, option: str, sheets: Sequence[Sheet]) -> Condition:
    """The sign is the first that follows a column's name, since names may hold signs too."""
    readings = [
        Condition(
            option,
            text[: found.start()].strip(),
            _SAME_AS.get(found[0], found[0]),
            text[found.end() :].strip(),
        )
        for found in _SIGN.finditer(text)
    ]
    if not readings:
        raise HowfarError(
            f"{option} takes COLUMN=VALUE, not {text!r}; put one with < or > in quotes, or "
            "the shell takes it"
        )
    known = (one for one in readings if any(sheet.find(one.column) is not None for sheet in sheets))
    condition = next(known, readings[0])
    require_column(sheets, condition.column, option)
    return condition


def apply_conditions(sources: Sequence["Source"], choosing: Choosing) -> None:
    if len(sources) == 1 and (choosing.where_first or choosing.where_second):
        raise HowfarError(
            "--where-first and --where-second are for two files; with one, give --where"
        )
    shared = [parse(text, "--where", [s.sheet for s in sources]) for text in choosing.where or ()]
    in_both = [one.column for one in shared if all(source.own([one.column]) for source in sources)]
    if in_both and len(sources) > 1:
        say(
            f"both files have {listing(list(dict.fromkeys(in_both)))}, so --where filters both; "
            "--where-first or --where-second filters one"
        )
    _leave_out_the_split(sources, choosing)
    own = {"--where-first": choosing.where_first, "--where-second": choosing.where_second}
    for source, (option, texts) in zip(sources, [*own.items(), *own.items()], strict=False):
        conditions = [one for one in shared if source.own([one.column])]
        conditions += [parse(text, option, [source.sheet]) for text in texts or ()]
        if conditions:
            source.keep(meeting(source, conditions))


def _leave_out_the_split(sources: Sequence["Source"], choosing: Choosing) -> None:
    """A column that parts one file into cases and controls would make every pair differ."""
    first, second = (
        {folded(parse(text, option, [source.sheet]).column) for text in texts or ()}
        for source, option, texts in (
            (sources[0], "--where-first", choosing.where_first),
            (sources[-1], "--where-second", choosing.where_second),
        )
    )
    split = [
        name
        for name in sources[-1].offered
        if folded(name) in first & second and not is_coordinate(name)
    ]
    if split and not sources[-1].named:
        say(f"{listing(split)} only tells the two sides apart, and is not compared")
        for source in sources:
            source.offered = [name for name in source.offered if name not in source.own(split)]


def meeting(source: "Source", conditions: Sequence[Condition]) -> Flags:
    """On one column, those with = or ~ are alternatives. All else must hold together."""
    groups: dict[Any, Flags] = {}
    for at, one in enumerate(conditions):
        name = source.own([one.column])[0]
        key = (name, one.option) if one.sign in "=~" else at
        groups[key] = groups.get(key, np.False_) | _holds(source, name, one)
    kept, options = (
        np.logical_and.reduce(list(groups.values())),
        " and ".join(dict.fromkeys(one.option for one in conditions)),
    )
    if not kept.any():
        raise HowfarError(f"no row of {source.sheet.title} meets every {options}")
    say(
        f"{options} keeps {kept.sum():,} of the {counted(len(kept), 'row')} of {source.sheet.title}"
    )
    return kept


def _holds(source: "Source", name: str, condition: Condition) -> Flags:
    option, _, sign, value = condition
    cells, wanted = plain_text(source.typed(name)), plain_text(pl.Series([value]))[0]
    present = ~source.reader.categories(name).missing
    if sign in _ORDERS:
        return _in_order(source, name, condition) & present
    if sign == "~":
        found = cells.str.contains(wanted, literal=True).to_numpy() & present
    else:
        found = (cells == wanted).to_numpy()
        if not source.reader.is_text(name):
            with suppress(HowfarError):  # a column with a fault may still be matched as typed
                if (numbers := _as_numbers(source, name, value)) is not None:
                    found = found | np.ma.filled(numbers[0] == numbers[1], False)
    if not found.any():
        problem = (
            f"column {name!r} of {source.sheet.title} never "
            f"{'contains' if sign == '~' else 'holds'} {value!r}"
        )
        problem += "; " + suggestion(
            value, source.typed(name).unique(maintain_order=True).head(10_000)
        )
        if sign != "!=":
            raise HowfarError(f"{option}: {problem}")
        say(f"warning: {option}: {problem}")
    return ~found & present if sign == "!=" else found


def _as_numbers(source: "Source", name: str, value: str) -> tuple[NDArray[Any], Any] | None:
    """A column of numbers or dates, and the value as one of them. None if it is not."""
    column, spelled = source.reader.column(name), source.reader.spelled
    typed = Sheet("the condition", {name: pl.Series([value])}, np.ones(1, np.int64))
    own = ColumnReader(typed, replace(spelled, na=())).column(name)
    if own.kind is not column.kind or own.missing[0] or column.kind not in (Kind.NUMBER, Kind.DATE):
        return None
    # A plain Python number takes the column's type, so 0.1 equals a float32's 0.1.
    return np.ma.array(column.values, mask=column.missing), own.cell(0)


def _in_order(source: "Source", name: str, condition: Condition) -> Flags:
    option, _, sign, value = condition
    column, compare = source.reader.column(name), _ORDERS[sign]
    where = f"{option}: column {name!r} of {source.sheet.title}"
    if column.kind in (Kind.NUMBER, Kind.DATE):
        if (numbers := _as_numbers(source, name, value)) is None:
            raise HowfarError(f"{where} holds {column.kind.value}s, and {value!r} is not one")
        found = np.ma.filled(compare(*numbers), False)
        marks = np.intersect1d(column.numbers()[found], _MARKS_FOR_MISSING)
        if len(marks) and column.kind is Kind.NUMBER:
            say(
                f"{where} has {marks[0]:g}, which passes; if it means missing, give "
                f"--na={marks[0]:g}"
            )
        return found
    if column.kind is Kind.ORDERED:
        order = [folded(str(one)) for one in column.categories]
        if folded(value) not in order:
            raise HowfarError(f"{where} has no {value!r} in its order; {suggestion(value, order)}")
        return compare(column.values, order.index(folded(value)))
    cells, wanted = plain_text(source.typed(name)), plain_text(pl.Series([value]))
    if spelling.plain_numbers(wanted).count():
        codes = spelling.plain_numbers(cells)  # such as postal codes, which keep their zeros
        if codes.count() < (~column.missing).sum():
            raise HowfarError(
                f"{where} holds text, which cannot be compared with the number {value}"
            )
        return compare(codes, float(value)).fill_null(False).to_numpy()
    return compare(cells, wanted[0]).to_numpy()
