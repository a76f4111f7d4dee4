"""What the user passed, as a named measure and the items that it compares."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from howfar.catalogue.measure import Measure
from howfar.catalogue.sets import SetMeasure
from howfar.catalogue.strings import StringMeasure
from howfar.compare.rules import NO_RULES, Asked
from howfar.items.base import is_frame
from howfar.reader.arrays import has_named_columns, is_table
from howfar.runtime.notes import Notes

if TYPE_CHECKING:
    from howfar.reader.dataset import Dataset


@dataclass
class Prepared:
    """`sides` has x, and y unless x is compared with itself."""

    measure: Measure
    sides: list[Any]
    datasets: "list[Dataset | None]"
    """For each side that the reader has read: what it made of it, with a row for each item."""
    asked: Asked = NO_RULES
    notes: Notes = field(default_factory=Notes)

    @property
    def x(self) -> Any:
        return self.sides[0]

    @property
    def y(self) -> Any:
        return self.sides[1] if len(self.sides) > 1 else None


def goes_to_the_reader(side: Any, measure: Measure) -> bool:
    """Tables do. Arrays, sets and the like are taken as they are."""
    if isinstance(measure, StringMeasure):  # one column of a frame is just its strings
        return is_table(side) and not (is_frame(side) and len(getattr(side, "columns", ())) == 1)
    return is_table(side) if isinstance(measure, SetMeasure) else has_named_columns(side)
