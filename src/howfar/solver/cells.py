"""Prices arcs by cells: for each source, the lowest cost + value[j], without a look at most j.

Optimal duals are nearly linear within a cell, so each cell keeps a plane that lies under its
values. A convex cost lies above its tangent at the cell's centre. Their sum is a bound that is
wrong only in the second order, where the one from the nearest corner and the least value is wrong
in the first.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from howfar.core import resources
from howfar.core.arrays import Floats
from howfar.engine.kernels.dense import in_panels
from howfar.engine.kernels.expr import (
    Expr,
    Parts,
    cell,
    constant,
    item,
    maximum,
    minimum,
    parameter,
    sqrt,
    total,
    where,
)
from howfar.engine.kernels.functions import arcsine_of_root, power
from howfar.engine.kernels.walking import FAN
from howfar.engine.scorers.trees import CellTree
from howfar.engine.sides import joined

_LEAF = 32
_ROUNDING = 4e-15  # of every term of a bound
_LONGEST_CHORD = 1.99  # a tangent to the arc grows too steep beyond it


@dataclass(frozen=True)
class Convexity:
    """The ground distance as a convex, rising function of a norm of the points' difference."""

    norm: int
    power: int = 1
    radius: float | None = None
    """Set for places: the points are unit vectors, and the distance is the arc on this sphere."""

    def _length(self, gap: Expr) -> Expr:
        return sqrt(total(gap * gap, "values")) if self.norm == 2 else total(abs(gap), "values")

    def _tangent(self, length: Expr, order: float) -> tuple[Expr, Expr]:
        """At most the cost at this length, and a slope under which the cost never falls from it."""
        if self.radius is None:
            return _power_and_slope(length, order * self.power)
        chord, radius = minimum(length, _LONGEST_CHORD), parameter("radius", np.float64)
        square = chord * chord * 0.25
        smaller = 2 * arcsine_of_root(minimum(square, 1 - square))
        angle = where(square > 0.5, math.pi - smaller, smaller)
        cost, slope = _power_and_slope(angle * radius, order)
        slope = slope * radius / sqrt(1 - square)
        return cost + slope * (length - chord), slope

    def bound(self, order: float, axes: str) -> Expr:
        """Of cost + value, over the points of a cell. `axes` is the part that the cells
        describe."""
        own, centre = cell("left", axes, np.float64), cell("right", "centre", np.float64)
        half, slope = (cell("right", part, np.float64) for part in ("half", "slope"))
        gap, outside = centre - own, maximum(abs(centre - own) - half, 0)
        if (self.norm, self.radius, order * self.power) == (2, None, 2):
            at_centre = total(gap * gap, "values")
            gradient = 2 * gap
            at_corner = total(outside * outside, "values")
        else:
            length = self._length(gap)
            at_centre, rise = self._tangent(length, order)
            at_corner = self._tangent(self._length(outside), order)[0]
            by_norm_2 = gap * where(length > 1e-140, rise / length, 0)
            gradient = by_norm_2 if self.norm == 2 else where(gap < 0, -rise, rise)
        loss = total(abs(gradient + slope) * half, "values")
        plane, least = (item("right", part, np.float64) for part in ("plane", "least"))
        by_plane = at_centre * (1 - 8 * _ROUNDING) + plane - loss * (1 + _ROUNDING)
        bound = maximum(at_corner * (1 - 8 * _ROUNDING) + least, by_plane)
        if axes == "values":
            return bound
        # Turning has rounded each point, in proportion to its distance from the origin.
        return bound - _ROUNDING * total(abs(own) + abs(centre) + half, "values")


def _power_and_slope(base: Expr, order: float) -> tuple[Expr, Expr]:
    if order == 1:
        return base, constant(1, np.float64)
    exponent = parameter("power_less_1", np.float64)
    lower = base ** int(order - 1) if order in (2, 3, 4) else power(base, exponent)
    return lower * base, lower * (exponent + 1)


def _describe(points: Floats, values: Floats) -> Parts:
    """For cells of equal size, given as (cell, axis, point) and (cell, point)."""
    low, high = points.min(axis=2), points.max(axis=2)
    centre = (low + high) / 2
    offsets = points - centre[..., None]
    half, rises = np.abs(offsets).max(axis=2) * (1 + _ROUNDING), values - values[:, :1]
    spread = offsets - offsets.mean(axis=2, keepdims=True)
    scatter = np.einsum("cap,cbp->cab", spread, spread)
    # Any slope gives a true bound. This keeps it modest across a cell that is flat.
    ridge = 1e-5 * np.einsum("caa->c", scatter)[:, None, None] + 1e-300
    pull = np.einsum("cap,cp->ca", spread, rises)[..., None]
    fitted = np.linalg.solve(scatter + ridge * np.eye(points.shape[1]), pull)[..., 0]
    slope = np.nan_to_num(fitted, posinf=0, neginf=0)
    error = _ROUNDING * (np.abs(values).max(axis=1) + (np.abs(slope) * half).sum(axis=1))
    plane = (values - np.einsum("ca,cap->cp", slope, offsets)).min(axis=1) - error
    least = values.min(axis=1) - error
    return {
        "centre": centre,
        "half": half,
        "slope": slope,
        "plane": plane[:, None],
        "least": least[:, None],
    }


def plane_tree(parts: Parts, values: Floats, axes: str) -> CellTree:
    """The points are in k-d order already."""
    points, count = parts[axes], len(values)
    levels: list[Parts] = []

    def describe(span: slice, size: int) -> Parts:
        firsts = np.arange(span.start, span.stop, size)
        members = np.minimum(firsts[:, None] + np.arange(size), count - 1)
        by_axis = np.ascontiguousarray(points[members].transpose(0, 2, 1))
        with np.errstate(all="ignore"):
            return _describe(by_axis, values[members])

    size = _LEAF
    while not levels or len(levels[-1]["least"]) > FAN:
        spans = resources.spans(0, count, max(size, 32_768))
        levels.append(joined(resources.run(partial(describe, size=size), spans)))
        size *= FAN
    typical = float(np.abs(values[:: 1 + count // 100]).mean())
    leaves = in_panels({name: part for name, part in parts.items() if name != "turned"}, _LEAF)
    scale = np.array([1 / typical if 1e-300 < typical < 1e300 else 1.0])
    return CellTree.of(leaves, np.arange(count), levels, scale)
