"""Cheap lower bounds between point sets, which let a search skip most solves.

On each axis, a set is summed up by the means of its eighths. Whatever the plan, points move on
that axis by at least the mean gap between those. The norm of these movements bounds the
Wasserstein distance, and is never below the distance between the centroids.
"""

from functools import partial

import numpy as np

from howfar.engine.sides import DenseSide
from howfar.kernels import expr
from howfar.kernels.expr import Expr, Parts, cell, item, maximum, sqrt, where
from howfar.runtime.arrays import Floats, Indices
from howfar.runtime.compiled import compiled_if_large
from howfar.solver.collection import Sets

_SLICES = 8
_PARTS = [*(f"slice{number}" for number in range(_SLICES)), "mean", "variance", "slack"]


@compiled_if_large
def _summarize(values: Floats, by_axis: Indices, weights: Floats, out: Floats) -> None:
    whole = 0.0
    for weight in weights:
        whole += weight
    for axis in range(values.shape[1]):
        number, room, mean, reach = 0, 1.0, 0.0, 0.0
        for place in range(len(weights)):
            point = by_axis[place, axis]
            value, mass = values[point, axis], weights[point] / whole * _SLICES
            mean, reach = mean + value * mass / _SLICES, max(reach, abs(value))
            while mass > room and number < _SLICES - 1:
                out[number, axis] += value * room
                number, mass, room = number + 1, mass - room, 1.0
            out[number, axis] += value * mass
            room -= mass
        for point in range(len(weights)):
            out[_SLICES + 1, axis] += (values[point, axis] - mean) ** 2 * (weights[point] / whole)
        out[_SLICES, axis], out[_SLICES + 2, axis] = mean, reach * (1e-13 + 1e-15 * len(weights))


def _summaries(sets: Sets, origin: Floats, chosen: slice | Indices) -> Parts:
    numbers = np.arange(len(sets.sizes))[chosen]
    out = np.zeros((len(numbers), len(_PARTS), len(origin)))
    for own, span in zip(out, map(sets.span, numbers), strict=True):
        values = sets.points["values"][span] - origin
        _summarize(values, np.ascontiguousarray(values.argsort(axis=0)), sets.weights[span], own)
    return {name: out[:, at] for at, name in enumerate(_PARTS)}


def summarized(x: Sets, y: Sets) -> tuple[DenseSide, DenseSide]:
    origin = y.points["values"][:1].sum(axis=0)
    left, right = (DenseSide(len(s.sizes), partial(_summaries, s, origin), 0) for s in (x, y))
    return left, right


def no_summaries(count: int) -> DenseSide:
    return DenseSide.of({"values": np.zeros((count, 1))})


def no_bound() -> Expr:
    return item("left", "values", np.float64)


def lower_bound(norm: int, relative: bool) -> Expr:
    """Of the Wasserstein distance of order 1 or more, or of the similarity distance."""

    def both(part: str) -> tuple[Expr, Expr]:
        return cell("left", part, np.float64), cell("right", part, np.float64)

    def length(term: Expr) -> Expr:
        return expr.total(term, "mean") if norm == 1 else sqrt(expr.total(term * term, "mean"))

    slack = both("slack")[0] + both("slack")[1]
    gaps = [abs(left - right) for left, right in map(both, _PARTS[:_SLICES])]
    bound = length(maximum(sum(gaps[1:], gaps[0]) * (1 / _SLICES) - slack, 0))
    trusted = (bound > 1e-140) & (bound < 1e140)  # beyond, the squares left the range of floats
    if relative:  # the naive cost is at most the root mean square of the distances
        apart = abs(both("mean")[0] - both("mean")[1]) + slack
        bound = bound / length(sqrt(apart * apart + both("variance")[0] + both("variance")[1]))
    return where(trusted, bound * (1 - 1e-9), 0)
