"""A problem, its solution, and the scaling that keeps their costs within the range of floats."""

import math
from dataclasses import dataclass, replace
from typing import Any

from howfar.core.arrays import Floats, Indices
from howfar.core.compiled import inlined
from howfar.engine.kernels.expr import Parts

HIGHEST_COST = 1e250


class UndefinedCostError(Exception):
    """The ground measure gave NaN for a pair of points."""


@dataclass(frozen=True)
class Problem:
    """All weights are above 0."""

    x: Parts
    supply: Floats
    y: Parts
    demand: Floats


@dataclass(frozen=True)
class Shipment:
    """Costs and duals are of (distance / scale) ** order."""

    sources: Indices
    sinks: Indices
    masses: Floats
    u: Floats
    v: Floats
    cost: float
    scale: float = 1.0
    distances: Any = None
    """The ground distance of each flow, once the plan is final."""

    def transposed(self) -> "Shipment":
        return replace(self, sources=self.sinks, sinks=self.sources, u=self.v, v=self.u)


@inlined
def powered(distance: float, scale: float, order: float) -> float:
    ratio = distance / scale
    return min(ratio if order == 1 else ratio * ratio if order == 2 else ratio**order, HIGHEST_COST)


@inlined
def fits(longest: float, scale: float, order: float) -> bool:
    """Whether a plan with this longest arc lost nothing to overflow or underflow."""
    return longest == 0 or longest == math.inf or 1e-200 < powered(longest, scale, order) < 1e200
