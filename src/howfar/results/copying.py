"""The result of looking for copied answers."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from howfar.errors import counted
from howfar.results.base import Columns, Question, Result
from howfar.runtime.arrays import Flags, Floats, Indices

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from howfar.jobs.copying.sheets import Sheets

STANDS_OUT = 0.05


@dataclass(frozen=True, repr=False, eq=False)
class Copying(Result):
    """Pairs of answer sheets, the most suspicious first. Only those that stand out are leads.

    `left` and `right` are positions. `same_wrong` counts the agreements that differ from the key,
    and `expected_same` those that two such people have when they work alone. `p_value` bounds the
    chance that any honest pair, of all those examined, has so high a `log10_ratio`.

    >>> hf.copying([list("AB"), list("AC")], key="AB").same_answers
    array([1])
    """

    left: Indices
    right: Indices
    same_answers: Indices
    same_wrong: Indices
    expected_same: Floats
    log10_ratio: Floats
    p_value: Floats
    questions: list[Hashable]
    notes: list[str]
    _question: Question
    _examined: int
    _sheets: "Sheets"

    def __len__(self) -> int:
        return len(self.left)

    @property
    def stands_out(self) -> Flags:
        """For each pair, whether its p-value is under 0.05."""
        return self.p_value < STANDS_OUT

    def _verdict(self) -> str:
        count, among = int(self.stands_out.sum()), f"among the {self._examined:,} examined"
        if not count:
            return f"no pair stands out {among}"
        at_least = "at least " if count == len(self) < self._examined else ""
        return (
            f"{at_least}{counted(count, 'pair')} {'stands' if count == 1 else 'stand'} out {among}"
        )

    def _heading(self) -> str:
        return self._verdict()

    def _columns(self) -> Columns:
        names = "same_answers", "same_wrong", "expected_same", "log10_ratio", "p_value"
        ends = self._question.named("left", 0, self.left) | self._question.named(
            "right", 1, self.right
        )
        return ends | {name: getattr(self, name) for name in names}

    def plot(self) -> "Figure":
        from howfar.report import charts

        columns, line = self._columns(), math.log10(self._examined / STANDS_OUT)
        names = list(zip(columns["left"], columns["right"], strict=True))
        return charts.against_a_line(names, self.log10_ratio, line, self._verdict())
