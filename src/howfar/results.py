"""What the verbs return."""

import html
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from howfar.errors import HowfarError, counted, printable

if TYPE_CHECKING:
    import polars
    from matplotlib.figure import Figure

    from howfar.solver.plan import Plan

Columns = dict[str, NDArray[Any]]
Indices = NDArray[np.int64]


def cell_text(value: Any) -> str:
    """A cell for people to read: short, on one line, and with nothing that a terminal obeys."""
    if value is None or (isinstance(value, float | np.floating) and np.isnan(value)):
        return ""
    return printable(f"{value:.6g}" if isinstance(value, float | np.floating) else str(value))


class Result(ABC):
    """A result that reads as a table, with the same columns as the command prints."""

    _SHOWN_ROWS: ClassVar[int] = 12
    _SHOWN_COLUMNS: ClassVar[int] = 10

    @abstractmethod
    def _columns(self) -> Columns: ...

    @abstractmethod
    def _heading(self) -> str: ...

    def plot(self) -> "Figure":
        """A picture of the result, as a Matplotlib figure. Its `savefig` writes it."""
        from howfar.report import plots

        draw = getattr(plots, type(self).__name__.lower(), None)
        if draw is None:
            raise HowfarError("the catalogue has no picture; print it")
        return draw(self)

    def to_polars(self) -> "polars.DataFrame":
        import polars

        def series(name: str, values: NDArray[Any]) -> polars.Series:
            if values.dtype != object:
                return polars.Series(name, values, nan_to_null=values.dtype.kind == "f")
            cells = values.tolist()
            types = set(map(type, cells)) - {type(None)}
            if len(types) > 1 or types & {tuple, frozenset, np.datetime64, np.timedelta64}:
                cells = [None if cell is None else str(cell) for cell in cells]
            return polars.Series(name, cells, dtype=None if types else polars.String)

        return polars.DataFrame([series(*column) for column in self._columns().items()])

    def to_pandas(self) -> Any:
        return _pandas().DataFrame(self._columns()).infer_objects()

    def _preview(self) -> list[list[str]]:
        columns = list(self._columns().items())
        cut = len(columns[0][1]) > self._SHOWN_ROWS
        shown = [
            [cell_text(name), *map(cell_text, values[: self._SHOWN_ROWS]), *["..."] * cut]
            for name, values in columns[: self._SHOWN_COLUMNS]
        ]
        return shown + [["..."] * len(shown[0])] * (len(columns) > self._SHOWN_COLUMNS)

    def __repr__(self) -> str:
        padded = [[cell.ljust(max(map(len, cells))) for cell in cells] for cells in self._preview()]
        lines = ("  ".join(row).rstrip() for row in zip(*padded, strict=True))
        return "\n".join([self._heading(), *lines])

    def _repr_html_(self) -> str:
        rows = (
            "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row)
            for number, row in enumerate(zip(*self._preview(), strict=True))
            for tag in ["td" if number else "th"]
        )
        body = "".join(f"<tr>{row}</tr>" for row in rows)
        return f"<table><caption>{html.escape(self._heading())}</caption>{body}</table>"


def _pandas() -> Any:
    try:
        import pandas
    except ImportError:
        raise HowfarError("to_pandas needs pandas; install it, or use to_polars") from None
    return pandas


@dataclass(frozen=True)
class Question:
    """What was compared with what."""

    measure: str
    shape: tuple[int, int]
    labels: tuple[NDArray[Any] | None, NDArray[Any] | None]
    alone: bool
    source: Any = None
    """The comparison, which pictures draw on. A pickled result leaves it behind."""

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "source": None}

    def name(self, side: int, indices: Indices) -> NDArray[Any]:
        labels = self.labels[side]
        return indices if labels is None else labels[indices]

    def ranked(self, indices: Indices) -> tuple[Any, Columns]:
        """The places that are filled, and the columns that name them."""
        filled = np.nonzero(indices >= 0)
        match = self.name(1, indices[filled])
        return filled, {"query": self.name(0, filled[0]), "rank": filled[1] + 1, "match": match}

    def sparse(self, rows: Indices, columns: Indices, values: NDArray[Any]) -> Any:
        from scipy.sparse import csr_array

        order = np.argsort(rows, kind="stable")
        starts = np.searchsorted(rows[order], np.arange(self.shape[0] + 1))
        return csr_array((values[order], columns[order], starts), shape=self.shape)


def _scores(distances: NDArray[Any], similarities: NDArray[Any] | None, kept: Any) -> Columns:
    scores = {"distance": distances[kept]}
    return scores if similarities is None else scores | {"similarity": similarities[kept]}


@dataclass(frozen=True, repr=False, eq=False)
class Neighbors(Result):
    """For each query, its neighbors, nearest first. An empty place holds -1 and NaN."""

    indices: Indices
    distances: NDArray[Any]
    similarities: NDArray[Any] | None
    _question: Question

    def __len__(self) -> int:
        return len(self.indices)

    def _heading(self) -> str:
        queries, k = self.indices.shape
        return f"the {k} nearest to each of {counted(queries, 'item')}, by {self._question.measure}"

    def _columns(self) -> Columns:
        filled, columns = self._question.ranked(self.indices)
        return columns | _scores(self.distances, self.similarities, filled)

    def to_sparse(self) -> Any:
        """The distances as a SciPy CSR array, each row nearest first. Zeros are stored."""
        filled = np.nonzero(self.indices >= 0)
        return self._question.sparse(filled[0], self.indices[filled], self.distances[filled])


@dataclass(frozen=True, repr=False, eq=False)
class Pairs(Result):
    """Pairs of items, closest first. `left` and `right` are positions in x and in y."""

    left: Indices
    right: Indices
    distances: NDArray[Any]
    similarities: NDArray[Any] | None
    _question: Question

    def __len__(self) -> int:
        return len(self.left)

    def _heading(self) -> str:
        return f"{counted(len(self), 'pair')}, by {self._question.measure}"

    def _columns(self) -> Columns:
        return {
            "left": self._question.name(0, self.left),
            "right": self._question.name(1, self.right),
            **_scores(self.distances, self.similarities, slice(None)),
        }

    def to_sparse(self, *, symmetric: bool = False) -> Any:
        """The distances as a SciPy CSR array, with zeros stored.

        Each pair is there once. `symmetric` adds its mirror image, as clustering methods expect.
        """
        if not symmetric:
            return self._question.sparse(self.left, self.right, self.distances)
        if not self._question.alone:
            raise HowfarError("only the pairs within one collection can be made symmetric")
        ends = np.column_stack([self.left, self.right])
        return self._question.sparse(ends.ravel(), ends[:, ::-1].ravel(), self.distances.repeat(2))

    def groups(self) -> list[list[int]]:
        """The connected sets of positions, in order of their first. Lone items are left out.

        With two collections, the positions of y follow those of x: item j of y is len(x) + j.
        """
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        offset = 0 if self._question.alone else self._question.shape[0]
        members, ends = np.unique([self.left, self.right + offset], return_inverse=True)
        links = coo_array((np.ones(len(self)), ends.reshape(2, -1)), shape=(len(members),) * 2)
        groups: dict[int, list[int]] = {}
        numbers = connected_components(links, directed=False)[1]
        for member, number in zip(members.tolist(), numbers.tolist(), strict=True):
            groups.setdefault(number, []).append(member)
        return list(groups.values())


@dataclass(frozen=True, repr=False, eq=False)
class Matrix(Result):
    """All distances or similarities, with the labels of their rows and columns."""

    values: NDArray[Any]
    _question: Question
    _similar: bool

    @property
    def rows(self) -> list[Any]:
        return list(self._question.name(0, np.arange(self.values.shape[0])).tolist())

    @property
    def columns(self) -> list[Any]:
        return list(self._question.name(1, np.arange(self.values.shape[1])).tolist())

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.values, dtype, copy=copy)

    def _heading(self) -> str:
        return "{:,} by {:,} matrix, by {}".format(*self.values.shape, self._question.measure)

    def _columns(self) -> Columns:
        columns = {"": self._question.name(0, np.arange(len(self.values)))}
        copies: Counter[str] = Counter()
        for label, values in zip(map(str, self.columns), self.values.T, strict=True):
            name = label
            while name in columns or name == "label":  # labels may repeat, and headings may not
                copies[label] += 1
                name = f"{label} ({copies[label] + 1})"
            columns[name] = values
        return {"label": columns.pop(""), **columns}

    def to_pandas(self) -> Any:
        return _pandas().DataFrame(self.values, index=self.rows, columns=self.columns)


@dataclass(frozen=True, repr=False, eq=False)
class Explanation(Result):
    """Why two items are as alike as they are.

    Binary measures give `counts` (M00, M01, M10, M11). The others give `shares`: the part of the
    distance that is due to each column, or under `rare_match`, the part of the similarity.
    Between point sets, the shares are those of the flows, by (source, destination). Between
    documents they are those of the shared terms, and `passages` lists the shared text.
    """

    measure: str
    distance: float
    similarity: float | None
    _table: Columns
    counts: dict[str, float] = field(default_factory=dict)
    shares: dict[Hashable, float] = field(default_factory=dict)
    passages: list[str] = field(default_factory=list)
    _drawn: Result | None = None

    def plot(self) -> "Figure":
        return super().plot() if self._drawn is None else self._drawn.plot()

    def _heading(self) -> str:
        similarity = "" if self.similarity is None else f", similarity {self.similarity:.6g}"
        passage = (
            f"; longest passage: {cell_text(self.passages[0][:200])!r}" if self.passages else ""
        )
        return f"{self.measure}: distance {self.distance:.6g}{similarity}{passage}"

    def _columns(self) -> Columns:
        return self._table

    def _summary(self) -> str:
        if self.passages and self.counts:
            longest = self.passages[0][:80] + "..." * (len(self.passages[0]) > 80)
            return f"{counted(len(self.passages), 'shared passage')}, the longest: {longest}"
        largest = sorted(self.shares.items(), key=lambda entry: -entry[1])[:3]
        spelled = "{0[0]} to {0[1]} {1:.0%}" if "mass" in self._table else "{} {:.0%}"
        shares = [spelled.format(name, share) for name, share in largest if share > 0]
        return ", ".join(shares or [f"{name}={count:g}" for name, count in self.counts.items()])


@dataclass(frozen=True, repr=False, eq=False)
class Transport(Result):
    """An optimal plan between two point sets, and its proof. As a table: the flows, dearest first.

    Costs and potentials are of distance ** p. With weights a and b scaled to sum 1, the potentials
    (u, v) have u[i] + v[j] <= cost(i, j) for all pairs, and a @ u + b @ v equal to `cost`.
    """

    _question: Question
    _solved: "Plan"
    _order: float
    _distances: NDArray[np.float64]
    _naive: Callable[[], float]

    @cached_property
    def _unit(self) -> float:
        with np.errstate(over="ignore"):
            return float(np.float64(self._solved.scale) ** self._order)

    @cached_property
    def _scaled_naive_cost(self) -> float:
        return self._naive()

    @property
    def cost(self) -> float:
        return self._solved.cost * self._unit

    @property
    def distance(self) -> float:
        """The Wasserstein distance: cost ** (1 / p)."""
        return self._solved.scale * self._solved.cost ** (1 / self._order)

    @property
    def naive_cost(self) -> float:
        """The cost if every point ships to every other in proportion. Computed on first use."""
        return self._scaled_naive_cost * self._unit

    @property
    def similarity_distance(self) -> float:
        """cost / naive_cost. The measure of that name is this for p = 1."""
        return self._solved.cost and min(1.0, self._solved.cost / self._scaled_naive_cost)

    @cached_property
    def plan(self) -> Any:
        """The mass that goes from each point of a to each of b, as a SciPy CSR array."""
        solved = self._solved
        return self._question.sparse(solved.sources, solved.sinks, solved.masses).sorted_indices()

    @property
    def potentials(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        return self._solved.u * self._unit, self._solved.v * self._unit

    def _heading(self) -> str:
        return f"transport by {self._question.measure}: cost {self.cost:.6g}"

    def _columns(self) -> Columns:
        solved = self._solved
        costs = solved.masses * (self._distances / solved.scale) ** self._order
        order = np.lexsort((solved.sinks, solved.sources, -costs))
        return {
            "left": self._question.name(0, solved.sources[order]),
            "right": self._question.name(1, solved.sinks[order]),
            "mass": solved.masses[order],
            "distance": self._distances[order],
            "share": costs[order] / (solved.cost or 1),
        }


@dataclass(frozen=True, repr=False, eq=False)
class Screening(Result):
    """A row for each column screened (and each group, if over two), the most telling first.

    The Wasserstein and similarity distances are NaN for categories. `notes` says what was left out.
    """

    group: NDArray[Any]
    feature: NDArray[Any]
    kind: NDArray[Any]
    hellinger: NDArray[np.float64]
    wasserstein: NDArray[np.float64]
    similarity_distance: NDArray[np.float64]
    p_value: NDArray[np.float64]
    notes: list[str]
    _groups: list[Any]
    _tallies: dict[Hashable, tuple[list[Any], Indices]]

    _SHOWN_ROWS = 40

    def _heading(self) -> str:
        return "; ".join([f"{counted(len(self._tallies), 'column')} screened", *self.notes])

    def _columns(self) -> Columns:
        names = (
            "group",
            "feature",
            "kind",
            "hellinger",
            "wasserstein",
            "similarity_distance",
            "p_value",
        )
        return {name: getattr(self, name) for name in names[len(self._groups) == 2 :]}


@dataclass(frozen=True, repr=False, eq=False)
class Hits(Result):
    """For each query, its documents, best first. An empty place holds -1 and NaN."""

    indices: Indices
    scores: NDArray[np.float64]
    _question: Question

    def _heading(self) -> str:
        return f"{counted(int((self.indices >= 0).sum()), 'hit')}, by {self._question.measure}"

    def _columns(self) -> Columns:
        filled, columns = self._question.ranked(self.indices)
        return columns | {"score": self.scores[filled]}
