"""same=, different= and among=, as the engine's rules."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from howfar.catalogue import registry
from howfar.catalogue.measure import Measure, RowMeasure
from howfar.core.arrays import Flags, Indices
from howfar.core.messages import HowfarError, Option, counted, options_joined
from howfar.data.base import Items
from howfar.data.collecting import as_column, as_records
from howfar.data.columns import Column, Kind, joint_codes
from howfar.data.records import Records
from howfar.engine.rules import Rules
from howfar.text.documents import Documents

Positions = tuple[Indices | None, Indices | None]
"""For x and y: where each item stands, if the side is an index from which some were removed."""


@dataclass(frozen=True)
class PairConstraints:
    """Which pairs count, as the user gave it."""

    same: Any = None
    different: Any = None
    among: Any = None
    may_leave_none: bool = False
    """Whether it is no error if they allow no pair."""
    may_mask_removed: bool = False
    """Whether the removed items of an index may be barred by a rule, in place of being left out."""

    @property
    def is_empty(self) -> bool:
        return self.same is None and self.different is None and self.among is None

    def named(self) -> dict[str, list[Any]]:
        """The rules that may be given as the names of columns, and those names."""
        rules = {"same": self.same, "different": self.different}
        return {
            rule: names if isinstance(names, list) else [names]
            for rule, names in rules.items()
            if _may_be_names(names)
        }

    @property
    def has_conditions(self) -> bool:
        """Whether `among` is given as conditions, such as "beds>=100"."""
        is_listed = isinstance(self.among, list | tuple) and len(self.among) > 0
        return isinstance(self.among[0] if is_listed else self.among, str)

    def without_columns(
        self, measure: Measure, sides: list[Any]
    ) -> tuple["PairConstraints", Measure, list[Any]]:
        """Turn the rules' columns of plain rows into labels, and take those columns out."""
        named = self.named()
        are_texts = any(isinstance(side, Documents) for side in sides)
        if not named or not isinstance(measure, RowMeasure) or are_texts:
            return self, measure, sides
        sides = [as_records(side, title) for side, title in zip(sides, "xy", strict=False)]
        for rule, names in list(named.items()):
            are_labels = isinstance(getattr(self, rule), list) and len(names) == len(sides[0])
            if are_labels and not set(names) <= set(sides[0].names or ()):
                del named[rule]
        labels: dict[str, Any] = {
            rule: tuple(
                Groups([side.column(side.position(name, Option(rule))) for name in names])
                for side in (sides[0], sides[-1])
            )
            for rule, names in named.items()
        }
        used = [name for names in named.values() for name in names]
        if "reference" in measure.options:
            measure = registry.measure(measure, reference=_without(measure.reference_rows, used))
        return replace(self, **labels), measure, [_without(side, used) for side in sides]

    def rules(
        self, x: Items, other: Items | None, positions: Positions = (None, None)
    ) -> Rules | None:
        """Build the engine's pair rules. For a self-join, the other side is None."""
        if self.is_empty:
            return None
        is_alone, y = other is None, x if other is None else other
        if self.same is None and self.different is None and not is_alone:
            allowed = _mask(self.among, y, positions[1])
            if allowed.any() or not (len(x) and len(y)):
                return Rules.among(len(x), allowed)
        same, different = (np.zeros(len(x), np.int64), np.zeros(len(y), np.int64)), None
        if self.same is not None:
            same = _groups(Option("same"), self.same, x, y, positions)
        if self.different is not None:
            left, right = _groups(Option("different"), self.different, x, y, positions)
            if is_alone and not np.array_equal(left, right):
                raise HowfarError(
                    f"x is compared with itself, so {Option('different')} takes one set of labels"
                )
            # A missing label is the same as no other, so each gets a group of its own.
            spare = 1 + max(left.max(initial=0), right.max(initial=0))
            left = np.where(left < 0, spare + np.arange(len(x)), left)
            different = left, left if is_alone else np.where(right < 0, spare + len(x), right)
        if self.among is not None:
            same = same[0], np.where(_mask(self.among, y, positions[1]), same[1], -1)
        rules = Rules(same, different)
        each = np.arange(len(x))
        self_pairs = int(rules.allow(each, each).sum()) if is_alone else 0
        has_pairs = len(x) > 0 and len(y) > is_alone
        if has_pairs and rules.count() == self_pairs and not self.may_leave_none:
            options = options_joined(
                name for name in ("same", "different", "among") if getattr(self, name) is not None
            )
            raise HowfarError(f"under {options}, no pair is left to compare")
        return rules


UNCONSTRAINED = PairConstraints()


@dataclass(frozen=True)
class Groups:
    """One column or several. Their values together are an item's group."""

    columns: list[Column]


def _may_be_names(setting: Any) -> bool:
    if isinstance(setting, list):
        return len(setting) > 0 and all(isinstance(name, str | int) for name in setting)
    return isinstance(setting, str | int)


def _without(items: Records, names: list[Any]) -> Records:
    kept = [at for at in range(items.shape[1]) if items.column_name(at) not in names]
    return items.select(kept)


def _groups(
    option: Option, labels: Any, x: Items, y: Items, positions: Positions
) -> tuple[Indices, Indices]:
    """A number for each item's group, or -1 where its label is missing."""
    if isinstance(labels, str | int):
        raise HowfarError(f"{option} names a column, which these items lack; give a label for each")
    is_per_side = (
        isinstance(labels, tuple)
        and len(labels) == 2
        and not any(np.isscalar(part) or part is None for part in labels)
    )
    sides = []
    for side, items, kept in zip(
        labels if is_per_side else (labels, labels), (x, y), positions, strict=True
    ):
        sides.append(
            side.columns if isinstance(side, Groups) else [of_those_left(side, option, kept)]
        )
        if (count := len(sides[-1][0].values)) != len(items):
            way_out = "" if is_per_side or x is y else "; give a tuple of two, for x and for y"
            sizes = f"{counted(count, 'label')} for the {counted(len(items), 'item')}"
            raise HowfarError(f"{option} has {sizes} of {items.title}{way_out}")
    groups = np.zeros(len(x) + len(y), np.int64)
    for columns in zip(*sides, strict=True):
        _require_one_kind(option, columns)
        values, codes = joint_codes(columns)
        all_codes = np.concatenate(codes)
        joined = np.unique(groups * (len(values) + 1) + all_codes, return_inverse=True)[1]
        groups = np.where((groups < 0) | (all_codes < 0), -1, joined)
    return groups[: len(x)], groups[len(x) :]


def _require_one_kind(option: Option, columns: Sequence[Column]) -> None:
    """Raise if text meets numbers, since every pair would then count as different."""
    text = {
        isinstance(column.cell(int(column.missing.argmin())), str)
        for column in columns
        if not column.missing.all()
    }
    if len(text) > 1 and any(column.kind is Kind.NUMBER for column in columns):
        raise HowfarError(
            f"{option} has text on one side and numbers on the other; make them one kind"
        )


def of_those_left(values: Any, option: Option, positions: Indices | None) -> Column:
    """A value for each item. For an index, those of removed items may still be among them."""
    column = as_column(values, option)
    has_all = positions is not None and len(column) > max(len(positions), positions.max(initial=0))
    return column.take(positions) if has_all and positions is not None else column


def _mask(among: Any, y: Items, positions: Indices | None) -> Flags:
    column = of_those_left(among, Option("among"), positions)
    if len(column.values) != len(y) or (len(y) and column.kind is not Kind.BOOLEAN):
        raise HowfarError(
            f"{Option('among')} must be True or False for each of the {counted(len(y), 'item')} of "
            f"{y.title}"
        )
    return column.values.astype(bool) & ~column.missing
