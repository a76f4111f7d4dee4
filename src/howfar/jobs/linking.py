"""Which rows are the same thing, and how sure that is."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from howfar.core.arrays import Floats, Indices
from howfar.core.messages import HowfarError, Notes, counted
from howfar.io.dataset import Dataset, TextDataset
from howfar.prepare.defaults import Purpose
from howfar.prepare.fields import TEXT
from howfar.prepare.preparing import prepare
from howfar.results.base import Columns, Question, Result
from howfar.verbs.linkage.rows import Linkage, in_turn, link_of_rows, linkage
from howfar.verbs.steps import at_positions, verb

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SURE = 0.9
"""A link with less chance than this is worth a person's look."""
_COPY = -1  # in place of a pair of records, for two rows of one record
_SIMILAR = 0.4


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
        from howfar.results.pictures import charts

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
        from howfar.results.pictures import charts

        return charts.chances(self.chance, self._left_out, self.heading())


@verb
def link(a: Any, b: Any = None) -> Links:
    """Finds the rows of two tables that are the same thing, or the duplicates in one table.

    It needs no threshold, blocking rule or labelled pair. Between two tables, a row gets one
    partner at most, but rows that repeat each other exactly are all linked. `hf.read` chooses the
    columns, where not all are wanted.

    Args:
        a: A table, a path, a list of texts, or an `Index`.
        b: Another. Without it, each row of `a` gets an entity.

    >>> hf.link(["Acme Corp.", "Zenith Ltd", "ACME CORP"]).entities
    array([0, 1, 0])
    """
    plan = prepare([a, b], purpose=Purpose.LINKING)
    tables, linked = [side.items for side in plan.operands], linkage(plan)
    first_rows = np.unique(linked.record_of, return_index=True)[1]
    if linked.groups is None:
        left, right, pairs = _between(linked, len(tables[0]), plan.notes)
    else:
        left, right, pairs = _within(linked, first_rows)
    near = np.flatnonzero(linked.chances <= 0.5)
    left = np.append(left, first_rows[linked.first[near]])
    right = np.append(right, first_rows[linked.second[near]] - len(tables[0]))
    pairs = np.append(pairs, near)
    chances = np.append(linked.chances, 1.0)[pairs]
    order = np.lexsort((right, left, -chances))
    left, right, pairs, chances = left[order], right[order], pairs[order], chances[order]

    question, count = plan.question("linking"), len(pairs) - len(near)
    evidence = partial(_evidence, linked, tables, question, np.column_stack([left, right, pairs]))
    ends = question.placed(0, left[:count]), question.placed(1, right[:count])
    return Links(
        *ends, chances[:count], _entities(linked, question), question, evidence, chances[count:]
    )


def _between(linked: Linkage, count: int, notes: Notes) -> tuple[Indices, Indices, Indices]:
    """Rows of the two tables, and the pair of records behind each link."""
    link_of = link_of_rows(linked, count)
    left, right = in_turn(*link_of)
    first_pair = np.zeros(len(linked.chances), np.int64)
    links, firsts = np.unique(link_of[0][left], return_index=True)
    first_pair[links] = firsts
    extra_left, extra_right = (
        np.setdiff1d(np.flatnonzero(of_rows >= 0), paired)
        for of_rows, paired in zip(link_of, (left, right), strict=True)
    )
    if extra := len(extra_left) + len(extra_right):
        notes.add(f"{counted(extra, 'row')} that only repeat another row got the same partner")
    lefts = np.concatenate([left, extra_left, left[first_pair[link_of[1][extra_right]]]])
    rights = np.concatenate([right, right[first_pair[link_of[0][extra_left]]], extra_right])
    return lefts, rights, link_of[0][lefts]


def _within(linked: Linkage, first_rows: Indices) -> tuple[Indices, Indices, Indices]:
    """The rows and the pairs of records for one table. An exact copy is linked to the first."""
    copies = np.setdiff1d(np.arange(len(linked.record_of)), first_rows)
    ends = np.sort([first_rows[linked.first], first_rows[linked.second]], axis=0)
    pairs = np.append(np.arange(len(linked.chances)), np.full(len(copies), _COPY))
    return (
        np.append(ends[0], first_rows[linked.record_of[copies]]),
        np.append(ends[1], copies),
        pairs,
    )


def _entities(linked: Linkage, question: Question) -> Indices | None:
    """Each row's entity, numbered in the order of their first rows."""
    if linked.groups is None:
        return None
    _, firsts, groups = np.unique(
        linked.groups[linked.record_of], return_index=True, return_inverse=True
    )
    numbers = firsts.argsort().argsort()[groups]
    return at_positions(numbers, question.positions[0], question.shape[0], empty=-1)


def _evidence(
    linked: Linkage, tables: list[Dataset], question: Question, listed: Indices, at: int
) -> LinkEvidence:
    """The evidence for one link.

    `listed` has the two rows of each link, and its pair of records.
    """
    left, right, pair = listed[at]
    if pair == _COPY:
        alike = np.array([1 if field.codes[left] >= 0 else np.nan for field in linked.fields])
        chance, weights = 1.0, np.full(len(alike), np.nan)
    else:
        chance, alike, weights = linked.chances[pair], linked.likeness[pair], linked.weights[pair]
    verdicts = np.select(
        [np.isnan(alike), alike == 1, alike >= _SIMILAR],
        ["unknown", "same", "similar"],
        "different",
    )
    table = {
        "column": [field.name for field in linked.fields],
        "left": [_typed(tables[0], field.columns[0], left) for field in linked.fields],
        "right": [_typed(tables[-1], field.columns[-1], right) for field in linked.fields],
        "verdict": verdicts.tolist(),
    }
    columns = {name: np.array(cells, object) for name, cells in table.items()}
    columns["bits"] = (weights.astype(np.float64) / np.log(2)).round(1)
    names = [
        question.name(side, question.placed(side, np.array([row])))[0]
        for side, row in enumerate((left, right))
    ]
    return LinkEvidence(names[0], names[1], float(chance), columns)


def _typed(table: Dataset, names: Sequence[Any], row: int) -> str:
    if isinstance(table, TextDataset) and names == (TEXT,):
        return table.texts.texts[row]
    return " ".join(table.typed(name, np.array([row]))[0] for name in names).strip()
