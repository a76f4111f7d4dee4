"""What all results share: a table, a picture, and the names of the items."""

import html
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

import numpy as np
from numpy.typing import NDArray

from howfar.core.arrays import Floats, Indices, Scores
from howfar.core.machine import require_polars
from howfar.core.messages import HowfarError, printable

if TYPE_CHECKING:
    import polars
    from matplotlib.figure import Figure


Columns = dict[str, NDArray[Any]]


def cell_text(value: Any) -> str:
    """A cell for people to read: short, on one line, and with nothing that a terminal obeys."""
    if value is None or (isinstance(value, float | np.floating) and np.isnan(value)):
        return ""
    return printable(f"{value:.6g}" if isinstance(value, float | np.floating) else str(value))


def thinned(count: int, most: int) -> Indices:
    """All the positions, or if they are too many a fixed sample of them, in order."""
    if count <= most:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, most, replace=False))


class Result(ABC):
    """A result that reads as a table, with the same columns as the command prints."""

    _SHOWN_ROWS: ClassVar[int] = 12
    _SHOWN_COLUMNS: ClassVar[int] = 10

    @abstractmethod
    def table_columns(self) -> Columns: ...

    @abstractmethod
    def heading(self) -> str: ...

    def _footnotes(self) -> Sequence[str]:
        """What was decided or left out: the notes of its question, or else its own."""
        return getattr(getattr(self, "question", self), "notes", ())

    def plot(self) -> "Figure":
        """A picture of the result, as a Matplotlib figure. Its `savefig` writes it."""
        raise HowfarError("this result has no picture; print it")

    def to_polars(self) -> "polars.DataFrame":
        """The result as a Polars table."""
        return as_polars(self.table_columns())

    def to_pandas(self) -> Any:
        """The result as a pandas table."""
        return pandas_module().DataFrame(self.table_columns()).infer_objects()

    def _preview(self) -> list[list[str]]:
        columns = list(self.table_columns().items())
        more = ["..."] if len(columns[0][1]) > self._SHOWN_ROWS else []
        shown = [
            [cell_text(name), *map(cell_text, values[: self._SHOWN_ROWS]), *more]
            for name, values in columns[: self._SHOWN_COLUMNS]
        ]
        if len(columns) > self._SHOWN_COLUMNS:
            shown.append(["..."] * len(shown[0]))
        return shown

    def __repr__(self) -> str:
        padded = [[cell.ljust(max(map(len, cells))) for cell in cells] for cells in self._preview()]
        lines = ("  ".join(row).rstrip() for row in zip(*padded, strict=True))
        return "\n".join([self.heading(), *lines, *map(printable, self._footnotes())])

    def _repr_html_(self) -> str:
        body = ""
        for number, row in enumerate(zip(*self._preview(), strict=True)):
            tag = "td" if number else "th"
            body += f"<tr>{''.join(f'<{tag}>{html.escape(cell)}</{tag}>' for cell in row)}</tr>"
        notes = "".join(f"<p>{html.escape(note)}</p>" for note in self._footnotes())
        return f"<table><caption>{html.escape(self.heading())}</caption>{body}</table>{notes}"


def as_polars(columns: Columns) -> "polars.DataFrame":
    require_polars()
    import polars

    def series(name: str, values: NDArray[Any]) -> polars.Series:
        if values.dtype != object:
            return polars.Series(name, values, nan_to_null=values.dtype.kind == "f")
        cells = values.tolist()
        types = set(map(type, cells)) - {type(None)}
        if len(types) > 1 or types & {tuple, frozenset, np.datetime64, np.timedelta64}:
            cells = [None if cell is None else str(cell) for cell in cells]
        return polars.Series(name, cells, dtype=None if types else polars.String)

    return polars.DataFrame([series(*column) for column in columns.items()])


def pandas_module() -> Any:
    try:
        import pandas
    except ImportError:
        raise HowfarError("to_pandas needs pandas; install it, or use to_polars") from None
    return pandas


class Backdrop(Protocol):
    """What a picture shows behind a result. It is costly, so a verb supplies it on demand."""

    def places(self) -> tuple[Floats, Floats] | None:
        """The latitudes and longitudes of both sides, if their items are places."""

    def distribution(self, closest: Scores) -> tuple[Scores, Scores, int]:
        """Distances, how many pairs each stands for, and the number of all pairs."""


Shown = Callable[[Indices], dict[Hashable, NDArray[Any]]]
"""Gives the cells that go beside the labels of some items, by column."""


@dataclass(frozen=True)
class Question:
    """What was compared with what."""

    measure: str
    shape: tuple[int, int]
    """The number of positions on each side."""
    labels: tuple[NDArray[Any] | None, NDArray[Any] | None]
    alone: bool
    source: Backdrop | None = None
    """A pickled result leaves it behind, as it does the cells that are shown."""
    shown: tuple[Shown | None, Shown | None] = None, None
    positions: tuple[Indices | None, Indices | None] = None, None
    """Each item's position, on a side that is an index from which some have been removed."""
    notes: Sequence[str] = ()
    unit: str | None = None

    def __getstate__(self) -> dict[str, Any]:
        notes = list(map(str, self.notes))
        return {**self.__dict__, "source": None, "shown": (None, None), "notes": notes}

    @property
    def by(self) -> str:
        """The measure, with its unit if it has one."""
        return f"by {self.measure}" + (f" in {self.unit}" if self.unit else "")

    def placed(self, side: int, items: Indices) -> Indices:
        """The positions of these items. An empty place stays -1."""
        positions = self.positions[side]
        return items if positions is None else np.append(positions, -1)[items]

    def items(self, side: int, positions: Indices) -> Indices:
        """The items at these positions, counted among those that are left."""
        known = self.positions[side]
        return positions if known is None else known.searchsorted(positions)

    def name(self, side: int, positions: Indices) -> NDArray[Any]:
        """The labels at these positions. One that is vacant has None."""
        labels, known = self.labels[side], self.positions[side]
        if labels is None or known is None:
            return positions if labels is None else labels[positions]
        names, is_there = np.full(len(positions), None), np.isin(positions, known)
        names[is_there] = labels[self.items(side, positions[is_there])]
        return names

    def named(self, heading: str, side: int, positions: Indices) -> Columns:
        """The column of labels, and after it any that are shown, such as match_address."""
        show = self.shown[side]
        cells = {} if show is None else show(self.items(side, positions))
        beside = {f"{heading}_{name}": values for name, values in cells.items()}
        return {heading: self.name(side, positions), **beside}

    def ranked(self, indices: Indices) -> tuple[Any, Columns]:
        """The places that are filled, and the columns that name them."""
        filled = np.nonzero(indices >= 0)
        queries = self.named("query", 0, filled[0])
        matches = self.named("match", 1, indices[filled])
        return filled, {**queries, "rank": filled[1] + 1, **matches}

    def sparse(self, rows: Indices, columns: Indices, values: NDArray[Any]) -> Any:
        from scipy.sparse import csr_array

        order = np.argsort(rows, kind="stable")
        starts = np.searchsorted(rows[order], np.arange(self.shape[0] + 1))
        return csr_array((values[order], columns[order], starts), shape=self.shape)
