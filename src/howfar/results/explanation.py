"""The evidence for one pair."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from howfar.core.messages import counted, shortened
from howfar.results.base import Columns, Result, cell_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False, eq=False)
class Explanation(Result):
    """Why two items are as alike as they are.

    Binary measures give `counts` (M00, M01, M10, M11). The others give `shares`: the part of the
    distance that is due to each column, or under `rare_match`, the part of the similarity.
    Between point sets, the shares are those of the flows, by (source, destination). Between
    documents they are those of the shared terms, and `passages` lists the shared text.

    >>> hf.explain([1, 1], [1, 0], "jaccard").counts
    {'M00': 0, 'M01': 0, 'M10': 1, 'M11': 1}
    """

    measure: str
    distance: float
    similarity: float | None
    _table: Columns
    counts: dict[str, float] = field(default_factory=dict)
    shares: dict[Hashable, float] = field(default_factory=dict)
    passages: list[str] = field(default_factory=list)
    _drawn: Result | None = None
    _whole: str = "distance"
    """What the shares are of."""
    notes: Sequence[str] = ()

    def plot(self) -> "Figure":
        from howfar.results.pictures import charts

        if self._drawn is not None:
            return self._drawn.plot()
        largest = sorted(self.shares.items(), key=lambda part: -part[1])[:20]
        parts = [(self._named(key), value) for key, value in largest or self.counts.items()]
        label = f"share of the {self._whole}" if self.shares else "count"
        return charts.parts(parts, label, self.heading())

    def heading(self) -> str:
        similarity = "" if self.similarity is None else f", similarity {self.similarity:.6g}"
        passage = (
            f"; longest passage: {cell_text(self.passages[0][:200])!r}" if self.passages else ""
        )
        return f"{self.measure}: distance {self.distance:.6g}{similarity}{passage}"

    def table_columns(self) -> Columns:
        return self._table

    def summary(self) -> str:
        if self.passages and self.counts:
            longest = shortened(self.passages[0], 80)
            return f"{counted(len(self.passages), 'shared passage')}, the longest: {longest}"
        largest = sorted(self.shares.items(), key=lambda entry: -entry[1])[:3]
        shares = ", ".join(f"{self._named(key)} {share:.0%}" for key, share in largest if share > 0)
        counts = ", ".join(f"{name}={count:g}" for name, count in self.counts.items())
        return f"{self._whole} from {shares}" if shares else counts

    def _named(self, key: Any) -> str:
        return "{} to {}".format(*key) if "mass" in self._table else str(key)


@dataclass(frozen=True, repr=False, eq=False)
class SideBySide(Result):
    """One pair under several measures. `explanations` has one for each, the most suited first.

    >>> hf.compare("examples/customers.csv", rows=["C01", "C02"]).to_polars().columns
    ['measure', 'distance', 'similarity', 'why']
    """

    explanations: list[Explanation]

    def heading(self) -> str:
        return self.explanations[0].heading()

    def _footnotes(self) -> Sequence[str]:
        return self.explanations[0].notes

    def plot(self) -> "Figure":
        return self.explanations[0].plot()

    def table_columns(self) -> Columns:
        rows = self.explanations
        return {
            "measure": np.array([row.measure for row in rows], object),
            "distance": np.array([row.distance for row in rows], float),
            "similarity": np.array([row.similarity for row in rows], float),
            "why": np.array([row.summary() for row in rows], object),
        }
