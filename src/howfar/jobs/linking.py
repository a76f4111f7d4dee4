"""Which rows are the same thing, and how sure that is."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from howfar.core.arrays import Floats, Indices
from howfar.core.messages import HowfarError, Option, counted
from howfar.data.base import as_labels
from howfar.data.columns import Column, join_columns
from howfar.engine.rules import runs_by_group
from howfar.io.dataset import Dataset, TextDataset
from howfar.io.infer.columns import is_text
from howfar.io.names import is_named_like_id
from howfar.io.sheet import folded
from howfar.prepare.constraints import PairConstraints
from howfar.prepare.defaults import Purpose
from howfar.prepare.fields import TEXT
from howfar.prepare.preparing import prepare
from howfar.results.base import Columns, Question, Result
from howfar.verbs.linkage.candidates import components
from howfar.verbs.linkage.evidence import SIMILAR
from howfar.verbs.linkage.rows import SURE, Linkage, linkage
from howfar.verbs.steps import at_positions, verb

if TYPE_CHECKING:
    from matplotlib.figure import Figure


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
class Entities(Result):
    """One row for each thing."""

    _table: Columns

    def __len__(self) -> int:
        return len(self._table["entity"])

    def heading(self) -> str:
        return (
            f"{len(self):,} of {counted(self._table['rows'].sum(), 'row')} are left after merging"
        )

    def table_columns(self) -> Columns:
        return self._table


@dataclass(frozen=True, repr=False, eq=False)
class Links(Result):
    """Rows that are the same thing. `left` and `right` are positions, and the surest come first.

    `chance` is the probability that a link is real. For one table, `entities`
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
    _rows: "_Rows | None"
    _left_out: Floats
    """The chances of the pairs that came close to being links, highest first."""

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_rows": None}  # which holds both tables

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
        if not (isinstance(link, int | np.integer) and -len(self) <= link < len(self)):
            raise HowfarError(f"there is no link at {link!r}, of {counted(len(self), 'link')}")
        return self._tables.evidence(int(link) % len(self), self.chance[link], self.question)

    def merged(self) -> "Entities":
        """One row for each entity, with the ids merged and each column's commonest known value.

        A row with no link is an entity of its own.

        >>> hf.link(["Acme Corp.", "Zenith Ltd", "ACME CORP"]).merged().to_polars().row(0)
        (0, 2, '0; 2', 'Acme Corp.')
        """
        return Entities(self._tables.merged(len(self), self.question))

    @property
    def notes(self) -> list[str]:
        """What was decided or left out, in sentences."""
        return list(self.question.notes)

    @property
    def _tables(self) -> "_Rows":
        if self._rows is None:
            raise HowfarError("a result that has been pickled no longer has the rows")
        return self._rows

    def for_review(self, most: int) -> list[LinkEvidence]:
        """The pairs whose chance is nearest to a half, whether they are links or not."""
        chances = np.append(self.chance, self._left_out)
        nearest = np.argsort(np.abs(chances - 0.5), kind="stable")[:most]
        doubtful = sorted(nearest[chances[nearest] < SURE].tolist())
        return [self._tables.evidence(at, chances[at], self.question) for at in doubtful]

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
def link(
    a: Any,
    b: Any = None,
    *,
    one_to_one: bool = False,
    same: Any = None,
    at_least: float | None = None,
) -> Links:
    """Finds the rows of two tables that are the same thing, or the duplicates in one table.

    It needs no threshold, blocking rule or labelled pair. Any number of rows may be one thing, in
    either table, and the data shows whether they are. `hf.read` chooses the columns, where not all
    are wanted.

    Args:
        a: A table, a path, a list of texts, or an `Index`.
        b: Another. Without it, each row of `a` gets an entity.
        one_to_one: Whether each row of two tables gets one partner at most: its likeliest.
        same: A column, or several, in which linked rows must agree. A blank agrees with nothing.
        at_least: The least chance of a link. By default, it must be over a half.

    >>> hf.link(["Acme Corp.", "Zenith Ltd", "ACME CORP"]).entities
    array([0, 1, 0])
    """
    if at_least is not None and not (isinstance(at_least, Real) and 0 < float(at_least) <= 1):
        raise HowfarError(
            f"{Option('at_least')} is a chance, over 0 and at most 1, not {at_least!r}"
        )
    if one_to_one and b is None:
        raise HowfarError(f"{Option('one_to_one')} is for two tables")
    least = 0.5 if at_least is None else at_least * (1 - 1e-9)
    plan = prepare([a, b], None, Purpose.LINKING, PairConstraints(same))
    tables, linked = [side.items for side in plan.operands], linkage(plan, least)
    left, right, chances = (
        _within(linked, least) if b is None else _between(linked, len(tables[0]), least)
    )
    if one_to_one:
        left, right, chances = _one_each(left, right, chances, least)
    order, count = np.lexsort((right, left, -chances)), int((chances > least).sum())
    left, right, chances = left[order], right[order], chances[order]
    question, entities = plan.question("linking"), None
    if b is None:
        numbers = components(len(tables[0]), left, right)
        entities = at_positions(numbers, question.positions[0], question.shape[0], empty=-1)
    return Links(
        question.placed(0, left[:count]),
        question.placed(1, right[:count]),
        chances[:count],
        entities,
        question,
        _Rows(linked, tables, left, right),
        chances[count:],
    )


def _between(linked: Linkage, count: int, least: float) -> tuple[Indices, Indices, Floats]:
    """Rows of the two tables, and their chances. Equal rows of a record are all linked.

    Where both records have several rows, they pair off in turn, and the rest go to the first.
    """
    rows, starts = runs_by_group(linked.records.of_row, len(linked.records))
    sizes = np.diff(starts)
    counts = np.where(
        linked.chances > least, np.maximum(sizes[linked.first], sizes[linked.second]), 1
    )
    pairs = np.arange(len(counts)).repeat(counts)
    turns = np.arange(len(pairs)) - (counts.cumsum() - counts)[pairs]
    left, right = (
        rows[starts[ends[pairs]] + turns * (turns < sizes[ends[pairs]])]
        for ends in (linked.first, linked.second)
    )
    return left, right - count, linked.chances[pairs]


def _one_each(
    left: Indices, right: Indices, chances: Floats, least: float
) -> tuple[Indices, Indices, Floats]:
    """Of links that share a row, only the first. Those with a chance over a half go before all."""
    taken: tuple[set[int], set[int]] = set(), set()
    kept = chances <= least
    order = np.argsort(-chances.clip(max=0.5), kind="stable")
    for at in order[~kept[order]].tolist():
        if left[at] not in taken[0] and right[at] not in taken[1]:
            kept[at] = True
            taken[0].add(left[at])
            taken[1].add(right[at])
    return left[kept], right[kept], chances[kept]


def _within(linked: Linkage, least: float) -> tuple[Indices, Indices, Floats]:
    """The linked rows of one table, and their chances. An exact copy is linked to the first."""
    record_of = linked.records.of_row
    first_rows = np.unique(record_of, return_index=True)[1]
    copies = np.delete(np.arange(len(record_of)), first_rows)
    copies = copies if linked.chance_of_copies > least else copies[:0]
    ends = np.sort([first_rows[linked.first], first_rows[linked.second]], axis=0)
    return (
        np.append(ends[0], first_rows[record_of[copies]]),
        np.append(ends[1], copies),
        np.append(linked.chances, np.full(len(copies), linked.chance_of_copies)),
    )


@dataclass(frozen=True)
class _Rows:
    """The tables behind some links. The pairs are the links, and then those that came close."""

    linked: Linkage
    tables: list[Dataset]
    left: Indices
    right: Indices

    def evidence(self, at: int, chance: float, question: Question) -> LinkEvidence:
        records, ends = self.linked.records, (self.left[at], self.right[at])
        offset = len(records.of_row) - len(self.tables[-1])
        first, second = records.of_row[[[ends[0]], [ends[1] + offset]]]
        alike = records.likeness(first, second)
        weights = np.full(len(alike), np.nan)
        if self.linked.evidence is not None and first != second:
            weights = self.linked.evidence.weights_of(first, second, alike)[:, 0]
        verdicts = np.select(
            [np.isnan(alike), alike == 1, alike >= SIMILAR],
            ["unknown", "same", "similar"],
            "different",
        )
        columns: Columns = {"column": as_labels(field.name for field in records.fields)}
        names: list[Any] = []
        for side, heading, row in zip((0, -1), ("left", "right"), ends, strict=True):
            cells = (_typed(self.tables[side], own.columns[side], row) for own in records.fields)
            columns[heading] = as_labels(cells)
            names.extend(question.name(side, question.placed(side, np.array([row]))))
        columns["verdict"] = verdicts[:, 0].astype(object)
        columns["bits"] = (weights.astype(np.float64) / np.log(2)).round(1)
        return LinkEvidence(names[0], names[1], float(chance), columns)

    def merged(self, links: int, question: Question) -> Columns:
        """A row for each entity that the first so many pairs make."""
        sizes = list(map(len, self.tables))
        entity = components(sum(sizes), self.left[:links], self.right[:links] + sum(sizes[:-1]))
        columns: Columns = {"entity": np.arange(entity.max() + 1), "rows": np.bincount(entity)}
        headings = ["ids"] if len(sizes) == 1 else ["left_ids", "right_ids"]
        for side, (heading, own) in enumerate(
            zip(headings, np.split(entity, sizes[:-1]), strict=True)
        ):
            listed: list[list[str]] = [[] for _ in columns["entity"]]
            names = question.name(side, question.placed(side, np.arange(len(own))))
            for number, name in zip(own.tolist(), names, strict=True):
                listed[number].append(str(name))
            columns[heading] = as_labels("; ".join(ids) or None for ids in listed)
        for name, cells in _cells_by_name(self.tables).items():
            columns[f"{name}_" if name in columns else name] = _commonest(cells, entity)
        return columns


def _cells_by_name(tables: list[Dataset]) -> dict[str, Column]:
    """Each column but the ids, through all the tables. Those of a file are as they were typed."""
    if isinstance(tables[0], TextDataset) and not tables[0].options.text:
        texts = [
            text for table in tables for text in getattr(table.texts, "texts", [None] * len(table))
        ]
        return {TEXT: Column.from_objects(TEXT, texts)}
    names = {folded(name): name for table in tables[::-1] for name in table.sheet.columns}
    order = dict.fromkeys(
        folded(name)
        for table in tables
        for name in table.sheet.columns
        if name != table.label or not is_named_like_id(name)
    )

    def cells(table: Dataset, name: Any) -> Column:
        if (own := table.sheet.find(name)) is None:
            return Column.from_codes(name, np.full(len(table), -1), ())
        if is_text(table.sheet.columns[own]):
            return table.reader.categories(own)
        if table.reader.kind(own) is not None:
            return table.reader.column(own)
        return Column.from_objects(name, table.reader.typed(own).to_list())

    return {
        str(names[key]): join_columns([cells(table, names[key]) for table in tables])
        for key in order
    }


def _commonest(cells: Column, entity: Indices) -> NDArray[Any]:
    """Each entity's commonest known value. Of two that tie, it is the earlier row's."""
    codes = cells.factorized()[1]
    _, same, counts = np.unique(entity * (codes.max() + 2) + codes + 1, False, True, True)
    order = np.lexsort((-counts[same] * (codes >= 0), entity))
    chosen = cells.take(order[np.flatnonzero(np.diff(entity[order], prepend=-1))])
    return as_labels(map(chosen.cell, range(len(chosen))))


def _typed(table: Dataset, names: Sequence[Any], row: int) -> str:
    if isinstance(table, TextDataset) and names == (TEXT,):
        return table.texts.texts[row]
    return " ".join(table.typed(name, np.array([row]))[0] for name in names).strip()
