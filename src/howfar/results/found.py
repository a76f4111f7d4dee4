"""What the searches and the matrices return."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from howfar.core.arrays import Floats, Indices, sorted_unique
from howfar.core.messages import HowfarError, counted, listing, printable
from howfar.results.base import Columns, Question, Result, pandas_module

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _scores(distances: NDArray[Any], similarities: NDArray[Any] | None, kept: Any) -> Columns:
    scores = {"distance": distances[kept]}
    return scores if similarities is None else scores | {"similarity": similarities[kept]}


@dataclass(frozen=True, repr=False, eq=False)
class Neighbors(Result):
    """For each query, its neighbors, nearest first. An empty place holds -1 and NaN.

    >>> hf.nearest([[0]], [[3]], k=2).indices
    array([[ 0, -1]])
    """

    indices: Indices
    distances: NDArray[Any]
    similarities: NDArray[Any] | None
    question: Question
    unserved: Indices = field(default_factory=lambda: np.empty(0, np.int64))
    """The queries that are listed although they have no neighbor."""
    served: float | None = None
    """With a limit: the share of the queries, or of their demand, with a neighbor within it."""

    def __len__(self) -> int:
        return len(self.indices)

    def heading(self) -> str:
        queries, k = self.indices.shape
        return f"the {k} nearest to each of {counted(queries, 'item')}, {self.question.by}"

    def plot(self) -> "Figure":
        from howfar.results.pictures import charts, maps

        question, filled = self.question, np.nonzero(self.indices >= 0)
        places = question.source.places() if question.source and len(filled[0]) else None
        if places is None:
            return charts.by_rank(self.distances, f"{question.measure} distance", self.heading())
        links = maps.Lines(filled[0], self.indices[filled], np.where(filled[1], 0.5, 1.2))
        title = f"{counted(len(sorted_unique(filled[0])), 'place')}, and the nearest to each"
        return maps.linked_places(*places, links, question.name, ("queries", "nearest"), title)

    def table_columns(self) -> Columns:
        filled, columns = self.question.ranked(self.indices)
        columns |= _scores(self.distances, self.similarities, filled)
        if not len(self.unserved):
            return columns
        last, count = self.question.named("query", 0, self.unserved), len(self.unserved)
        blank = {
            name: np.full(count, np.nan if cells.dtype.kind == "f" else None)
            for name, cells in columns.items()
        }
        return {name: np.append(cells, (blank | last)[name]) for name, cells in columns.items()}

    def to_sparse(self) -> Any:
        """The distances as a SciPy CSR array, each row nearest first. Zeros are stored."""
        filled = np.nonzero(self.indices >= 0)
        return self.question.sparse(filled[0], self.indices[filled], self.distances[filled])


@dataclass(frozen=True, repr=False, eq=False)
class Pairs(Result):
    """Pairs of items, closest first. `left` and `right` are positions in x and in y.

    >>> hf.pairs([[0], [1], [9]], within=2).groups()
    [[0, 1]]
    """

    left: Indices
    right: Indices
    distances: NDArray[Any]
    similarities: NDArray[Any] | None
    question: Question

    def __len__(self) -> int:
        return len(self.left)

    def heading(self) -> str:
        return f"{counted(len(self), 'pair')}, {self.question.by}"

    def plot(self) -> "Figure":
        from howfar.results.pictures import charts, maps

        question, title = self.question, self.heading()
        if places := question.source and len(self) and question.source.places():
            links = maps.Lines(self.left, self.right, np.full(len(self), 1.2))
            return maps.linked_places(
                *places, links, question.name, ("left", "right"), charts.short(title, 90)
            )
        behind = question.source.distribution(self.distances) if question.source else None
        if len(self) and np.isfinite(self.distances[0]):
            left, right = question.name(0, self.left[:1])[0], question.name(1, self.right[:1])[0]
            title += f"; the closest is {charts.short(left)} and {charts.short(right)}"
        return charts.among_all_pairs(self.distances, behind, question.measure, title)

    def table_columns(self) -> Columns:
        return {
            **self.question.named("left", 0, self.left),
            **self.question.named("right", 1, self.right),
            **_scores(self.distances, self.similarities, slice(None)),
        }

    def to_sparse(self, *, symmetric: bool = False) -> Any:
        """The distances as a SciPy CSR array, with zeros stored.

        Each pair is there once. `symmetric` adds its mirror image, as clustering methods expect.
        """
        if not symmetric:
            return self.question.sparse(self.left, self.right, self.distances)
        if not self.question.alone:
            raise HowfarError("only the pairs within one collection can be made symmetric")
        ends = np.column_stack([self.left, self.right])
        return self.question.sparse(ends.ravel(), ends[:, ::-1].ravel(), self.distances.repeat(2))

    def groups(self) -> list[list[int]]:
        """The connected sets of positions, in order of their first. Lone items are left out.

        With two collections, the positions of y follow those of x: item j of y is len(x) + j.
        """
        offset = 0 if self.question.alone else self.question.shape[0]
        return connected(self.left, self.right + offset)


def connected(left: Indices, right: Indices) -> list[list[int]]:
    """The sets of items that these pairs join, in order of their first."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    members, ends = np.unique([left, right], return_inverse=True)
    links = coo_array((np.ones(len(left)), ends.reshape(2, -1)), shape=(len(members),) * 2)
    groups: dict[int, list[int]] = {}
    numbers = connected_components(links, directed=False)[1]
    for member, number in zip(members.tolist(), numbers.tolist(), strict=True):
        groups.setdefault(number, []).append(member)
    return list(groups.values())


@dataclass(frozen=True, repr=False, eq=False)
class Hits(Result):
    """For each query, its documents, best first. An empty place holds -1 and NaN.

    >>> hf.search(["hen", "cat"], "cat", k=2).indices
    array([[ 1, -1]])
    """

    indices: Indices
    scores: Floats
    question: Question

    def heading(self) -> str:
        return f"{counted(int((self.indices >= 0).sum()), 'hit')}, {self.question.by}"

    def plot(self) -> "Figure":
        from howfar.results.pictures import charts

        return charts.by_rank(self.scores, "score", self.heading())

    def table_columns(self) -> Columns:
        filled, columns = self.question.ranked(self.indices)
        return columns | {"score": self.scores[filled]}


@dataclass(frozen=True, repr=False, eq=False)
class Matching(Pairs):
    """Pairs in which no item of y is used more often than it may be."""

    unmatched: Indices
    """The positions in x that are in no pair."""
    balance: dict[Hashable, tuple[float, float]]
    """Each column's standardized difference between x and y, before and after matching."""
    amounts: NDArray[Any] | None = None
    """With capacities or demands: how much goes along each pair."""
    left_over: NDArray[Any] | None = None
    """With those: for each item of x, how much of it has no place."""
    _capacities: NDArray[Any] | None = None

    def table_columns(self) -> Columns:
        return super().table_columns() | ({} if self.amounts is None else {"amount": self.amounts})

    def left_over_table(self) -> Columns:
        """The items of x that lack something, as a table."""
        if self.left_over is None:
            return self.question.named("left", 0, self.unmatched)
        lacking = np.flatnonzero(self.left_over)
        return self.question.named("left", 0, lacking) | {"amount": self.left_over[lacking]}

    def heading(self) -> str:
        heading = f"{counted(len(self), 'matched pair')}, {self.question.by}"
        if self.amounts is not None and self.left_over is not None:
            placed = self.amounts.sum()
            heading += f"; placed {placed:,.12g} of {placed + self.left_over.sum():,.12g}"
        names = self.left_over_table()["left"].tolist()
        if self.left_over is not None and (
            empty := np.count_nonzero(self.left_over[self.unmatched])
        ):
            heading += f"; {empty:,} of {counted(len(self.left_over), 'row')} got nothing"
        what = "unmatched" if self.amounts is None else "left over"
        return f"{heading}; {what}: {listing(names, 5)}" if names else heading

    def balance_lines(self) -> list[str]:
        """Each column's difference before and after matching, the worst after it first."""
        worst = sorted(self.balance.items(), key=lambda entry: -np.nan_to_num(abs(entry[1][1])))
        return [f"{name} {before:+.2f} to {after:+.2f}" for name, (before, after) in worst]

    def __repr__(self) -> str:
        lines = listing(self.balance_lines(), 12)
        return super().__repr__() + (
            f"\nstandardized differences: {printable(lines)}" if lines else ""
        )

    def plot(self) -> "Figure":
        from howfar.results.pictures import charts, maps

        if self._capacities is None or self.left_over is None or not len(self):
            return charts.balance(self.balance, self.heading()) if self.balance else super().plot()
        question, title = self.question, charts.short(self.heading(), 100)
        used = np.bincount(self.right, self.amounts, len(self._capacities))
        fullness = used / np.where(self._capacities > 0, self._capacities, np.nan)
        if question.source is None or (places := question.source.places()) is None:
            fullest = np.argsort(-used, kind="stable")[:40]
            names = map(str, question.name(1, fullest))
            named = list(zip(names, fullness[fullest].tolist(), strict=True))
            return charts.parts(named, "share of its capacity that is used", title)
        links = maps.Lines(self.left, self.right, np.full(len(self), 0.6))
        filling = maps.Filling(fullness, np.flatnonzero(self.left_over))
        return maps.linked_places(
            *places, links, question.name, ("placed", "sites"), title, filling
        )


@dataclass(frozen=True, repr=False, eq=False)
class Matrix(Result):
    """All distances or similarities, with the labels of their rows and columns.

    >>> hf.pairwise({"a": [0], "b": [1]}, labeled=True).rows
    ['a', 'b']
    """

    values: NDArray[Any]
    question: Question
    _similar: bool

    @property
    def rows(self) -> list[Any]:
        return list(self.question.name(0, np.arange(self.values.shape[0])).tolist())

    @property
    def columns(self) -> list[Any]:
        return list(self.question.name(1, np.arange(self.values.shape[1])).tolist())

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.values, dtype, copy=copy)

    def heading(self) -> str:
        return "{:,} by {:,} matrix, by {}".format(*self.values.shape, self.question.measure)

    def plot(self) -> "Figure":
        from howfar.results.pictures import charts

        name, alone, measure = self.question.name, self.question.alone, self.question.measure
        return charts.heat_map(self.values, name, alone, self._similar, measure, self.heading())

    def table_columns(self) -> Columns:
        columns = {"": self.question.name(0, np.arange(len(self.values)))}
        copies: Counter[str] = Counter()
        for label, values in zip(map(str, self.columns), self.values.T, strict=True):
            name = label
            while name in columns or name == "label":  # labels may repeat, and headings may not
                copies[label] += 1
                name = f"{label} ({copies[label] + 1})"
            columns[name] = values
        return {"label": columns.pop(""), **columns}

    def to_pandas(self) -> Any:
        return pandas_module().DataFrame(self.values, index=self.rows, columns=self.columns)
