"""The results of screening, of the two-sample test, and of finding segments."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from howfar.core.arrays import Floats, Indices, Scores
from howfar.core.messages import counted
from howfar.results.base import Columns, Question, Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CLEAR = 0.05
"""The highest q-value of a difference that counts as more than chance."""


@dataclass(frozen=True, repr=False, eq=False)
class Screening(Result):
    """A row for each column screened (and each group, if over two), the most telling first.

    The Wasserstein and similarity distances are NaN for categories. `notes` says what was left out.
    `q_value` allows for the number of columns, and `difference` says in words which way each
    differs. `ks` is the Kolmogorov-Smirnov statistic, and `psi` the population stability index.

    >>> hf.screen([[0], [1]], by=["a", "b"]).kind.tolist()
    ['number']
    """

    group: NDArray[Any]
    feature: NDArray[Any]
    kind: NDArray[Any]
    hellinger: Floats
    wasserstein: Floats
    similarity_distance: Floats
    p_value: Floats
    q_value: Floats
    difference: NDArray[Any]
    ks: Floats
    psi: Floats
    notes: list[str]
    groups: list[Any]
    _tallies: dict[Hashable, tuple[list[Any], Indices]]

    _SHOWN_ROWS, _SHOWN_COLUMNS = 40, 11

    def heading(self) -> str:
        clear = list(dict.fromkeys(self.feature[self.q_value <= CLEAR].tolist()))
        if not clear:
            return f"no clear difference in {counted(len(self._tallies), 'column')}"
        return (
            f"{len(clear):,} of {counted(len(self._tallies), 'column')} clearly differ; most "
            f"of all {clear[0]}"
        )

    def plot(self) -> "Figure":
        from howfar.results.pictures import charts

        table = self.table_columns() | {"group": self.group, "clear": self.q_value <= CLEAR}
        return charts.screening(table, self.groups, self._tallies)

    def table_columns(self) -> Columns:
        which = ("feature", "kind") if len(self.groups) == 2 else ("group", "feature", "kind")
        distances = "hellinger", "wasserstein", "similarity_distance"
        names = *which, *distances, "p_value", "q_value", "difference", "ks", "psi"
        return {name: getattr(self, name) for name in names}


@dataclass(frozen=True, repr=False, eq=False)
class TwoSample(Result):
    """The similarity distance of two sets, beside what chance alone would give.

    `expected` is the mean over the shuffles, and `shuffled` has each one's. A small `p_value` says
    that the sets differ. A large one does not show that they are the same.

    >>> hf.two_sample([1, 2, 3], [1, 2, 3]).p_value
    1.0
    """

    similarity_distance: float
    expected: float
    p_value: float
    shuffled: Floats
    notes: Sequence[str] = ()

    def heading(self) -> str:
        verdict = (
            "the two sets differ by more than chance"
            if self.p_value <= CLEAR
            else "no clear difference between the two sets"
        )
        return f"{verdict} (p = {self.p_value:.2g})"

    def table_columns(self) -> Columns:
        names = "similarity_distance", "expected", "p_value"
        return {name: np.array([getattr(self, name)]) for name in names}

    def plot(self) -> "Figure":
        from howfar.results.pictures import charts

        return charts.shuffles(self.shuffled, self.similarity_distance, self.heading())


@dataclass(frozen=True, repr=False, eq=False)
class Description(Result):
    """A row for each segment."""

    _title: str
    _table: Columns

    _SHOWN_ROWS = 40

    def heading(self) -> str:
        return self._title

    def table_columns(self) -> Columns:
        return self._table


@dataclass(frozen=True, repr=False, eq=False)
class Segments(Result):
    """Each item's segment, counted from 0 and largest first, and its distance to that one's medoid.

    `medoids` has the position of each segment's most typical item. `silhouette` runs from -1 to 1:
    under 0.5 the segments are weak, and under 0.25 they only cut up one cloud. An item that cannot
    be compared has the label -1.

    >>> hf.segments([[0], [1], [2], [50], [51]], 2).labels
    array([0, 0, 0, 1, 1])
    """

    labels: Indices
    medoids: Indices
    distances: Scores
    silhouette: float
    question: Question
    _silhouettes: Floats
    _apart: list[str]
    _outcomes: dict[Hashable, list[str]]
    """For each column that is shown, what it holds in each segment."""
    _mapped: Indices
    """The items on the map, medoids first."""
    _between: Scores
    """Their distances."""
    _make_index: Callable[[], Any]

    @cached_property
    def index(self) -> Any:
        """The medoids as an `Index`. The position of a new item's nearest in it is its segment.

        >>> found = hf.segments([[0], [1], [2], [50], [51]], 2)
        >>> hf.nearest([[40]], found.index, k=1).indices
        array([[1]])
        """
        return self._make_index()

    @property
    def _sizes(self) -> Indices:
        return np.bincount(self.labels[self.labels >= 0], minlength=len(self.medoids))

    def describe(self) -> Description:
        """For each segment: its size, its typical item, and what sets it apart from the rest."""
        table = {
            "segment": np.arange(len(self.medoids)),
            "size": self._sizes,
            **{_free_name(name): np.array(words, object) for name, words in self._outcomes.items()},
            "typical": self.question.name(0, self.medoids),
            "silhouette": self._silhouettes,
            "sets_apart": np.array(self._apart, object),
        }
        return Description(self.heading(), table)

    def heading(self) -> str:
        if self.silhouette > 0.5:
            verdict = "well separated"
        elif self.silhouette > 0.25:
            verdict = "weak: they overlap"
        else:
            verdict = "weak: they only cut up one cloud"
        return (
            f"{counted(len(self.medoids), 'segment')} by {self.question.measure}, {verdict} "
            f"(silhouette {self.silhouette:.2f})"
        )

    def table_columns(self) -> Columns:
        items, show = np.arange(len(self.labels)), self.question.shown[0]
        cells = {} if show is None else show(items)
        shown = {_free_name(name): values for name, values in cells.items()}
        names = self.question.name(0, items)
        return {"label": names, "segment": self.labels, "distance": self.distances, **shown}

    def plot(self) -> "Figure":
        from howfar.results.pictures import charts

        return charts.segment_map(
            self._between, self.labels[self._mapped], self._sizes, self.heading()
        )


def _free_name(name: Hashable) -> str:
    """A heading for one of the user's columns, which none of the result's own has."""
    taken = "label", "segment", "distance", "size", "typical", "silhouette", "sets_apart"
    return f"label_{name}" if name in taken else str(name)
