"""same=, different= and among=, as the engine's rules."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from howfar.catalogue import registry
from howfar.catalogue.measure import Measure, RowMeasure
from howfar.engine.rules import Rules
from howfar.errors import HowfarError, counted
from howfar.items.base import Items
from howfar.items.columns import Column, Kind, joint_codes
from howfar.items.records import Records
from howfar.reader.arrays import as_column, as_records
from howfar.runtime.arrays import Flags, Indices
from howfar.text.documents import Documents


@dataclass(frozen=True)
class Asked:
    """The rules as the user gave them."""

    same: Any = None
    different: Any = None
    among: Any = None

    def without_columns(
        self, measure: Measure, x: Any, y: Any
    ) -> tuple["Asked", Measure, Any, Any]:
        """Turn the names of columns into labels, and take those columns out of all the data."""
        named = {
            option: given if isinstance(given, list) else [given]
            for option, given in (("same", self.same), ("different", self.different))
            if _may_be_names(given)
        }
        if (
            not named
            or not isinstance(measure, RowMeasure)
            or isinstance(x, Documents)
            or isinstance(y, Documents)
        ):
            return self, measure, x, y
        sides = [as_records(x, "x")] if y is None else [as_records(x, "x"), as_records(y, "y")]
        for option, names in list(named.items()):
            are_labels = isinstance(getattr(self, option), list) and len(names) == len(sides[0])
            if are_labels and not set(names) <= set(sides[0].names or ()):
                del named[option]
        labels = {
            option: tuple(
                Groups([side.column(side.position(name, f"{option}=")) for name in names])
                for side in (sides[0], sides[-1])
            )
            for option, names in named.items()
        }
        used = [name for names in named.values() for name in names]
        if "reference" in measure.options:
            reference = _without(measure._reference, used)
            measure = registry.measure(measure, reference=reference)
        x, y = _without(sides[0], used), None if y is None else _without(sides[1], used)
        return replace(self, **labels), measure, x, y

    def rules(self, x: Items, y: Items) -> Rules | None:
        """x is y when a collection meets itself."""
        if self.same is None and self.different is None and self.among is None:
            return None
        if self.same is None and self.different is None and x is not y:
            allowed = _mask(self.among, y)
            if allowed.any() or not (len(x) and len(y)):
                return Rules.among(len(x), allowed)
        same, different = (np.zeros(len(x), np.int64), np.zeros(len(y), np.int64)), None
        if self.same is not None:
            same = _groups("same=", self.same, x, y)
        if self.different is not None:
            left, right = _groups("different=", self.different, x, y)
            if x is y and not np.array_equal(left, right):
                raise HowfarError(
                    "x is compared with itself, so different= takes one set of labels"
                )
            # A missing label is the same as no other, so each gets a group of its own.
            spare = 1 + max(left.max(initial=0), right.max(initial=0))
            left = np.where(left < 0, spare + np.arange(len(x)), left)
            different = left, left if x is y else np.where(right < 0, spare + len(x), right)
        if self.among is not None:
            same = same[0], np.where(_mask(self.among, y), same[1], -1)
        rules = Rules(same, different)
        each = np.arange(len(x))
        own_pairs = int(rules.allow(each, each).sum()) if x is y else 0
        if len(x) and len(y) > (x is y) and rules.count() == own_pairs:
            given = [f"{name}=" for name, value in vars(self).items() if value is not None]
            raise HowfarError(f"under {' and '.join(given)}, no pair is left to compare")
        return rules


@dataclass(frozen=True)
class Groups:
    """One column or several. Their values together are an item's group."""

    columns: list[Column]


def _may_be_names(given: Any) -> bool:
    if isinstance(given, list):
        return len(given) > 0 and all(isinstance(name, str | int) for name in given)
    return isinstance(given, str | int)


def _without(items: Records, names: list[Any]) -> Records:
    kept = [at for at in range(items.shape[1]) if items.column_name(at) not in names]
    return items.select(kept)


def _groups(option: str, given: Any, x: Items, y: Items) -> tuple[Indices, Indices]:
    """A number for each item's group, or -1 where its label is missing."""
    if isinstance(given, str | int):
        raise HowfarError(f"{option} names a column, which these items lack; give a label for each")
    is_two = (
        isinstance(given, tuple)
        and len(given) == 2
        and not any(np.isscalar(one) or one is None for one in given)
    )
    sides = []
    for own, items in zip(given if is_two else (given, given), (x, y), strict=True):
        sides.append(own.columns if isinstance(own, Groups) else [as_column(own, option)])
        if (count := len(sides[-1][0].values)) != len(items):
            way_out = "" if is_two or x is y else "; give a tuple of two, for x and for y"
            sizes = f"{counted(count, 'label')} for the {counted(len(items), 'item')}"
            raise HowfarError(f"{option} has {sizes} of {items.title}{way_out}")
    groups = np.zeros(len(x) + len(y), np.int64)
    for columns in zip(*sides, strict=True):
        _require_one_kind(option, columns)
        values, codes = joint_codes(columns)
        own = np.concatenate(codes)
        joined = np.unique(groups * (len(values) + 1) + own, return_inverse=True)[1]
        groups = np.where((groups < 0) | (own < 0), -1, joined)
    return groups[: len(x)], groups[len(x) :]


def _require_one_kind(option: str, columns: Sequence[Column]) -> None:
    """Text never equals a number, so every pair would count as different."""
    text = {
        isinstance(column.cell(int(column.missing.argmin())), str)
        for column in columns
        if not column.missing.all()
    }
    if len(text) > 1 and any(column.kind is Kind.NUMBER for column in columns):
        raise HowfarError(
            f"{option} has text on one side and numbers on the other; make them one kind"
        )


def _mask(given: Any, y: Items) -> Flags:
    column = as_column(given, "among=")
    if len(column.values) != len(y) or (len(y) and column.kind is not Kind.BOOLEAN):
        raise HowfarError(
            f"among= must be True or False for each of the {counted(len(y), 'item')} of {y.title}"
        )
    return column.values.astype(bool) & ~column.missing


def without_removed(
    rules: Rules | None, shape: tuple[int, int], rows: Flags | None, columns: Flags | None
) -> Rules | None:
    """The flags mark the items that have been removed from an Index on either side."""
    if rows is None and columns is None:
        return rules
    if rows is None and columns is not None and (rules is None or rules.masks_columns):
        return Rules.among(shape[0], ~columns if rules is None else ~columns & (rules.same[1] == 0))
    return (rules or Rules.none(shape)).only(
        True if rows is None else ~rows, True if columns is None else ~columns
    )
