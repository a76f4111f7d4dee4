"""The result of one transport problem."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from howfar.core.arrays import Floats
from howfar.core.messages import HowfarError, Option
from howfar.results.base import Columns, Question, Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from howfar.solver.plan import Shipment


@dataclass(frozen=True, repr=False, eq=False)
class Transport(Result):
    """An optimal plan between two point sets, and its proof. As a table: the flows, dearest first.

    Costs and potentials are of distance ** p. With weights a and b scaled to sum 1, the potentials
    (u, v) have u[i] + v[j] <= cost(i, j) for all pairs, and a @ u + b @ v equal to `cost`;
    or where only a share m of the mass moves, equal to `cost` + (1 - m) (max u + max v).

    >>> hf.transport([0, 4], [1, 5]).plan.toarray().tolist()
    [[0.5, 0.0], [0.0, 0.5]]
    """

    question: Question
    _solved: "Shipment"
    _order: float
    _naive: Callable[[], float]
    _points: tuple[Floats, Floats]
    on_earth: bool
    _names: Any = None
    """Those of the points' columns."""
    _mapping: Callable[[Any], Floats] | None = None
    """Gives `mapped` from `plan`."""

    @cached_property
    def unit(self) -> float:
        with np.errstate(over="ignore"):
            return float(np.float64(self._solved.scale) ** self._order)

    @cached_property
    def _scaled_naive_cost(self) -> float:
        return self._naive()

    @property
    def cost(self) -> float:
        return float(self._solved.cost * self.unit)

    @property
    def distance(self) -> float:
        """The Wasserstein distance: cost ** (1 / p)."""
        return self._solved.scale * self._solved.cost ** (1 / self._order)

    @property
    def naive_cost(self) -> float:
        """The cost if every point ships to every other in proportion. Computed on first use."""
        return self._scaled_naive_cost * self.unit

    @property
    def similarity_distance(self) -> float:
        """cost / naive_cost. For p = 1, the measure of that name. NaN if the cost is negative."""
        if self._solved.cost < 0:
            return math.nan
        return self._solved.cost and min(1.0, self._solved.cost / self._scaled_naive_cost)

    @cached_property
    def plan(self) -> Any:
        """The mass that goes from each point of a to each of b, as a SciPy CSR array."""
        solved = self._solved
        return self.question.sparse(solved.sources, solved.sinks, solved.masses).sorted_indices()

    @cached_property
    def mapped(self) -> Floats:
        """Where each point of a goes, on average, in a's columns. One that ships nothing gets NaN.

        Places are averaged on the sphere.

        >>> hf.transport([0, 4], [1, 7]).mapped
        array([[1.],
               [7.]])
        """
        if self._mapping is None:
            raise HowfarError(f"mapped needs points, and {Option('cost')} has none; use the plan")
        return self._mapping(self.plan)

    @property
    def potentials(self) -> tuple[Floats, Floats]:
        return self._solved.u * self.unit, self._solved.v * self.unit

    def heading(self) -> str:
        return f"transport by {self.question.measure}: cost {self.cost:.6g}"

    def plot(self) -> "Figure":
        from howfar.results.pictures import maps

        links = maps.Lines(self._solved.sources, self._solved.sinks, self._solved.masses)
        return maps.flows(*self._points, links, self.on_earth, self._names, self.heading())

    def table_columns(self) -> Columns:
        solved = self._solved
        costs = solved.masses * (solved.distances / solved.scale) ** self._order
        order = np.lexsort((solved.sinks, solved.sources, -costs))
        return {
            "left": self.question.name(0, solved.sources[order]),
            "right": self.question.name(1, solved.sinks[order]),
            "mass": solved.masses[order],
            "distance": solved.distances[order],
            "share": costs[order] / (solved.cost or 1),
        }
