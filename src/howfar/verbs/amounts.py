"""`capacity=` and `demand=`, as the whole numbers that the solver takes."""

from typing import NamedTuple

import numpy as np

from howfar.errors import HowfarError, Option, counted, listing
from howfar.items.base import Items
from howfar.items.columns import Kind
from howfar.prepare.plan import Plan
from howfar.runtime.arrays import Floats, Indices

_MOST_UNITS, _MOST_DECIMALS = 2**31 - 2, 6


class Amounts(NamedTuple):
    """What each item of x asks for, and the room of each item of y, in units of 1 / `scale`."""

    asked: Indices
    room: Indices
    scale: int
    capacities: Floats
    """As they were given."""


def amounts_for(plan: Plan, k: int) -> Amounts:
    """Without a demand each item asks for k, and without a capacity each has room for one."""
    asked, room = _values(plan, plan.x, "demand", k), _values(plan, plan.y, "capacity", 1)
    both = np.append(asked, room.clip(max=asked.sum()))
    for scale in (10**decimals for decimals in range(_MOST_DECIMALS + 1)):
        if asked.sum() * scale > _MOST_UNITS:
            break
        if np.allclose(both * scale, (both * scale).round(), rtol=1e-12, atol=1e-9):
            units = np.rint(both * scale).astype(np.int64)
            return Amounts(units[: len(asked)], units[len(asked) :], scale, room)
    raise HowfarError(
        Option("demand"),
        " and ",
        Option("capacity"),
        f" have too many digits: the demand may come to {_MOST_UNITS:,} of the smallest step; "
        "round them",
    )


def _values(plan: Plan, items: Items, name: str, default: int) -> Floats:
    if name not in plan.columns:
        return np.full(len(items), float(default))
    option, column = Option(name), plan.columns[name]
    if len(column) != len(items) or (column.kind is not Kind.NUMBER and len(items)):
        raise HowfarError(
            option,
            f" takes a number for each of the {counted(len(items), 'item')} of {items.title}",
        )
    values = column.numbers()
    if len(negative := np.flatnonzero(values < 0)):
        where = f"row {items.row_name(negative[0])} of {items.title}"
        raise HowfarError(
            option,
            f" is {values[negative[0]]:g} in {where}; if it means unknown, give it to ",
            Option("na"),
        )
    if len(unknown := np.flatnonzero(column.missing)):
        names = listing([items.row_name(row) for row in unknown[:9].tolist()], 5)
        plan.notes.omit(
            option,
            f" is unknown, and taken for 0, in {counted(len(unknown), 'row')}, such as {names}",
        )
    return np.where(column.missing, 0, values)
