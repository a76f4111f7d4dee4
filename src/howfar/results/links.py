"""The result of linking."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from howfar.errors import HowfarError, counted
from howfar.results.base import Columns, Question, Result
from howfar.runtime.arrays import Floats, Indices

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SURE = 0.9
"""A link with less chance than this is worth a person's look."""


@dataclass(frozen=True, repr=False, eq=False)
class LinkEvidence(Result):
    """Two rows side by side, with what each column says."""

    left: Any
    right: Any
    chance: float
    _table: Columns

    _SHOWN_ROWS = 40

    def heading(self) -> str:
        return f"{self.left} and {self.right}, with a chance of {self.chance:.3g}"

    def table_columns(self) -> Columns:
        return self._table

    def plot(self) -> "Figure":
        from howfar.report import charts

        named = list(zip(self._table["column"], np.nan_to_num(self._table["bits"]), strict=True))
        return charts.parts(named, "evidence for the link, in bits", self.heading())


@dataclass(frozen=True, repr=False, eq=False)
class Links(Result):
    """Rows that are the same thing. `left` and `right` are positions, and the surest come first.

    `chance` is the probability that a link is real, and is over a half. For one table, `entities`
    has a number for each row, which duplicates share, and the links are those that hold each
    entity together. The table then has a line for each row.

    >>> links = hf.link(["Anna Müller", "Li Wei"], ["Piet Smit", "ANNA MULLER"])
    >>> links.left, links.right
    (array([0]), array([1]))
    """

    left: Indices
    right: Indices
    chance: Floats
    entities: Indices | None
    question: Question
    _evidence: Callable[[int], LinkEvidence] | None
    """For a link, or after those, for a pair that is left out."""
    _left_out: Floats
    """The chances of the pairs that came close to being links, highest first."""

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_evidence": None}  # which holds both tables

    def __len__(self) -> int:
        return len(self.left)

    def explain(self, link: int) -> LinkEvidence:
        """The two rows of a link, column by column.

        `bits` is how much each column alone speaks for the link, or if negative, against it.

        Args:
            link: Its position among the links.

        >>> hf.link(["Anna Müller", "Li Wei"], ["ANNA MULLER"]).explain(0).to_polars()["verdict"][0]
        'same'
        """
        if self._evidence is None:
            raise HowfarError("a result that has been pickled no longer has the rows to explain")
        if not (isinstance(link, int | np.integer) and -len(self) <= link < len(self)):
            raise HowfarError(f"there is no link at {link!r}, of {counted(len(self), 'link')}")
        return self._evidence(int(link) % len(self))

    def for_review(self, most: int) -> list[LinkEvidence]:
        """The pairs whose chance is nearest to a half, whether they are links or not."""
        assert self._evidence is not None
        chances = np.append(self.chance, self._left_out)
        nearest = np.argsort(np.abs(chances - 0.5), kind="stable")[:most]
        doubtful = sorted(nearest[chances[nearest] < SURE].tolist())
        return list(map(self._evidence, doubtful))

    def heading(self) -> str:
        doubtful = int((self.chance < SURE).sum())
        doubts = f"; {doubtful:,} with a chance under {SURE}" if doubtful else ""
        if self.entities is None:
            return counted(len(self), "link") + doubts
        rows = int((self.entities >= 0).sum())
        count = f"{rows - len(self):,} {'entity' if rows - len(self) == 1 else 'entities'}"
        return f"{count} in {counted(rows, 'row')}, by {counted(len(self), 'link')}{doubts}"

    def table_columns(self) -> Columns:
        named = self.question.named
        if self.entities is None:
            ends = named("left", 0, self.left) | named("right", 1, self.right)
            return ends | {"chance": self.chance}
        rows, surest = np.flatnonzero(self.entities >= 0), np.full(len(self.entities), np.nan)
        np.fmax.at(surest, np.append(self.left, self.right), np.tile(self.chance, 2))
        return named("row", 0, rows) | {"entity": self.entities[rows], "chance": surest[rows]}

    def plot(self) -> "Figure":
        from howfar.report import charts

        return charts.chances(self.chance, self._left_out, self.heading())
