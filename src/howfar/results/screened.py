"""The result of screening."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from howfar.errors import counted
from howfar.results.base import Columns, Result
from howfar.runtime.arrays import Indices

if TYPE_CHECKING:
    from matplotlib.figure import Figure


CLEAR = 0.05
"""The highest q-value of a difference that counts as more than chance."""


@dataclass(frozen=True, repr=False, eq=False)
class Screening(Result):
    """A row for each column screened (and each group, if over two), the most telling first.

    The Wasserstein and similarity distances are NaN for categories. `notes` says what was left out.
    `q_value` allows for the number of columns, and `difference` says in words which way each
    differs.

    >>> hf.screen([[0], [1]], by=["a", "b"]).kind.tolist()
    ['number']
    """

    group: NDArray[Any]
    feature: NDArray[Any]
    kind: NDArray[Any]
    hellinger: NDArray[np.float64]
    wasserstein: NDArray[np.float64]
    similarity_distance: NDArray[np.float64]
    p_value: NDArray[np.float64]
    q_value: NDArray[np.float64]
    difference: NDArray[Any]
    notes: list[str]
    groups: list[Any]
    _tallies: dict[Hashable, tuple[list[Any], Indices]]

    _SHOWN_ROWS = 40

    def verdict(self) -> str:
        clear = list(dict.fromkeys(self.feature[self.q_value <= CLEAR].tolist()))
        if not clear:
            return f"no clear difference in {counted(len(self._tallies), 'column')}"
        return (
            f"{len(clear):,} of {counted(len(self._tallies), 'column')} clearly differ; most "
            f"of all {clear[0]}"
        )

    def heading(self) -> str:
        return self.verdict()

    def _footnotes(self) -> list[str]:
        return self.notes

    def plot(self) -> "Figure":
        from howfar.report import groups

        return groups.screening(
            self.table_columns() | {"group": self.group, "clear": self.q_value <= CLEAR},
            self.groups,
            self._tallies,
        )

    def table_columns(self) -> Columns:
        names = (
            "group",
            "feature",
            "kind",
            "hellinger",
            "wasserstein",
            "similarity_distance",
            "p_value",
            "q_value",
            "difference",
        )
        return {name: getattr(self, name) for name in names[len(self.groups) == 2 :]}
