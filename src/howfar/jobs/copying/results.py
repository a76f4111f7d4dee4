"""The results of looking for copied answers and texts."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from howfar.core.arrays import Flags, Floats, Indices
from howfar.core.messages import counted
from howfar.results.base import Columns, Question, Result, Shown, as_polars
from howfar.results.found import Pairs, connected

if TYPE_CHECKING:
    import polars
    from matplotlib.figure import Figure

    from howfar.prepare.answers.sheets import Sheets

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
    question: Question
    examined: int
    sheets: "Sheets"
    public_notes: list[str]
    """Those that name nobody."""
    _persons: Indices

    def __len__(self) -> int:
        return len(self.left)

    @property
    def stands_out(self) -> Flags:
        """For each pair, whether its p-value is under 0.05."""
        return self.p_value < STANDS_OUT

    def heading(self) -> str:
        return _verdict(self.stands_out, self.examined)

    def cases(self) -> list[Indices]:
        """For each case, the positions of its pairs."""
        return _cases(self._persons[self.left], self._persons[self.right], self.stands_out)

    def table_columns(self) -> Columns:
        names = "same_answers", "same_wrong", "expected_same", "log10_ratio", "p_value"
        named = self.question.named
        ends = named("left", 0, self.left) | named("right", 1, self.right)
        return ends | {name: getattr(self, name) for name in names}

    def plot(self) -> "Figure":
        line = math.log10(self.examined / STANDS_OUT)
        return _chart(self, self.log10_ratio, line, "strength of the evidence (log10 ratio)")


@dataclass(frozen=True, repr=False, eq=False)
class CopiedTexts(Pairs):
    """Pairs of essays or programs, the strongest evidence first. Those that stand out are leads.

    `shared` counts the words, or a program's tokens, in the runs that both have. `set_aside` has
    the longest passages that were not counted, because much of the class shares them.

    >>> hf.copying("examples/essays").stands_out.sum()
    np.int64(1)
    """

    shared: Indices
    stands_out: Flags
    set_aside: list[str]
    examined: int
    _needed: int
    unit: str
    public_notes: list[str]
    _is_new: Flags
    texts: Any
    """The documents, their `Passages`, and the shortest run that counts."""

    def heading(self) -> str:
        return _verdict(self.stands_out, self.examined)

    def cases(self) -> list[Indices]:
        """For each case, the positions of its pairs. Taking from one source joins no two people."""
        partners = np.where(self._is_new[self.right], self.right, self.left)
        return _cases(self.left, partners, self.stands_out)

    def people(self, pairs: Indices | None = None) -> "polars.DataFrame":
        """A row for each person in a pair that stands out: how much is found elsewhere, and where.

        Args:
            pairs: The positions of the pairs to go by, if not all that stand out.

        >>> hf.copying("examples/essays").people().select("person", "found_in").row(0)
        ('essay1.txt', 'essay3.txt')
        """
        chosen = self.stands_out if pairs is None else pairs
        left, right, (_, passages, length) = self.left[chosen], self.right[chosen], self.texts
        ends, others = np.append(left, right), np.append(right, left)
        people = np.unique(ends[self._is_new[ends]])
        partners = [others[ends == person] for person in people]
        found = np.array(
            [passages.found_in(*each, length) for each in zip(people, partners, strict=True)], int
        )
        sizes = np.diff(passages.located.tokens.bounds)[people]
        places = ["; ".join(map(str, self.question.name(0, ends))) for ends in partners]
        columns = {
            "person": self.question.name(0, people),
            f"{self.unit}s": sizes,
            "found_elsewhere": found,
            "share": found / sizes.clip(1),
            "found_in": np.array(places, object),
            "set_aside": sizes - np.diff(passages.tokens.bounds)[people],
        }
        return as_polars(columns)

    def table_columns(self) -> Columns:
        return super().table_columns() | {"shared": self.shared, "stands_out": self.stands_out}

    def plot(self) -> "Figure":
        line = None if self.unit == "token" else self._needed
        return _chart(self, self.shared, line, f"{self.unit}s in shared runs")


Verdict = Copying | CopiedTexts


def _chart(verdict: Verdict, evidence: Any, line: float | None, label: str) -> "Figure":
    from howfar.results.pictures import charts

    name = verdict.question.name
    names = list(zip(name(0, verdict.left), name(1, verdict.right), strict=True))
    return charts.verdicts(names, evidence, verdict.stands_out, line, label, verdict.heading())


def question_within(by: str, items: Any, shown: Shown | None, notes: Sequence[str]) -> Question:
    """The `Question` of a verdict on the pairs within one collection."""
    shape, labels = (len(items), len(items)), (items.labels, items.labels)
    return Question(by, shape, labels, True, shown=(shown, shown), notes=notes)


def _verdict(stands_out: Flags, examined: int) -> str:
    count, among = int(stands_out.sum()), f"among the {examined:,} examined"
    if not count:
        return f"no pair stands out {among}"
    return f"{counted(count, 'pair')} {'stands' if count == 1 else 'stand'} out {among}"


def _cases(left: Indices, right: Indices, stands_out: Flags) -> list[Indices]:
    """For each case, the positions of its pairs. The strongest case comes first.

    A case is the people who are joined by pairs that stand out.
    """
    groups = connected(left[stands_out], right[stands_out])
    return sorted((np.flatnonzero(stands_out & np.isin(left, group)) for group in groups), key=min)
