"""The record of how a source became items."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from howfar.items.columns import Kind
from howfar.reader.options import Names, ReadOptions


@dataclass(frozen=True)
class ColumnFormat:
    """What a column turned out to hold. It settles what a few new cells would leave in doubt."""

    kind: Kind
    decimal: str | None = None
    dates: str | None = None
    """The order of day, month and year."""
    order: Sequence[Any] = ()
    """Of ordered categories, from low to high."""


@dataclass(frozen=True)
class Recipe:
    """An Index keeps its recipe, and its queries and additions are read by it."""

    options: ReadOptions
    """As they were given, with the columns spelled as the source spells them."""
    label: Hashable | None = None
    features: Names = ()
    """The columns that are compared."""
    formats: Mapping[Hashable, ColumnFormat] = field(default_factory=dict)
    label_is_id: bool = True
    """If not, the label is only a name to show, which several rows may have."""
    revision: str | None = None
    """Of the model in the options, once the texts have their vectors."""
