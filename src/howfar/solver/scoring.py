"""Transport as a scorer for the engine: cheap lower bounds, and a solve where those fail.

On each axis, a set is summed up by the means of its eighths. Whatever the plan, points move on
that axis by at least the mean gap between those. The norm of these movements bounds the
Wasserstein distance, and is never below the distance between the centroids.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from howfar.core.arrays import Floats, Indices
from howfar.core.compiled import compiled_if_large
from howfar.engine.choose import Scoring
from howfar.engine.kernels import expr
from howfar.engine.kernels.expr import Expr, Parts, cell, item, maximum, sqrt, where
from howfar.engine.scorers.bounded import Bound, in_batches
from howfar.engine.sides import DenseSide
from howfar.solver.collection import Sets, Transporter, flipped, solve_listed
from howfar.solver.ground import Ground

_SLICES = 8
_PARTS = [*(f"slice{number}" for number in range(_SLICES)), "mean", "variance", "slack"]
_SOLVE_WORK = 800  # for each pair of points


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
    numbers = np.arange(len(sets))[chosen]
    out = np.zeros((len(numbers), len(_PARTS), len(origin)))
    for own, span in zip(out, map(sets.span, numbers), strict=True):
        values = sets.points["values"][span] - origin
        _summarize(values, np.ascontiguousarray(values.argsort(axis=0)), sets.weights[span], own)
    return {name: out[:, at] for at, name in enumerate(_PARTS)}


def summarized(x: Sets, y: Sets) -> tuple[DenseSide, DenseSide]:
    origin = y.points["values"][:1].sum(axis=0)
    left, right = (DenseSide(len(s), partial(_summaries, s, origin), 0) for s in (x, y))
    return left, right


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


def _mean_size(sets: Sets) -> int:
    return max(1, len(sets.flat.weights) // max(1, len(sets)))


def between_clusters(transporter: Transporter, left: Indices, right: Indices) -> Floats:
    n, m = _mean_size(transporter.x), _mean_size(transporter.y)
    exact = partial(transporter.distances, relative=False)
    return in_batches(exact, left, right, _SOLVE_WORK * n * m)


@dataclass(frozen=True)
class SetScores:
    """Scores offset + sign * distance. Only scores that rise with the distance are searched."""

    ground: Ground
    relative: bool
    bound: Expr | None
    """A lower bound of the distance, from `summarized` sets."""
    offset: float = 0
    sign: float = 1
    is_energy: bool = False

    def scoring(self) -> Scoring:
        bound = item("left", "values", np.float64) if self.bound is None else self.bound
        return Scoring(bound + self.offset, {}, self.ground.symmetric, costly=self._bind)

    def _bind(self, x: Sets, y: Sets) -> Bound:
        transporter = Transporter(self.ground, x.flat, y.flat)

        def distances(rows: Indices, columns: Indices, limits: Floats) -> Floats:
            if self.is_energy:
                return transporter.energies(rows, columns)
            if x.clusters is None:
                return transporter.distances(rows, columns, limits, self.relative)
            between = partial(between_clusters, transporter)
            flips = flipped(x, y, rows, columns) & self.ground.symmetric
            return solve_listed(between, x, y, rows, columns, limits, flips, 1, True)

        def exact(rows: Indices, columns: Indices, limits: Floats) -> Floats:
            found = distances(rows, columns, limits - self.offset * (1 + 1e-12))
            return self.offset + self.sign * found

        n, m = _mean_size(x), _mean_size(y)
        work = 20_000 + (200 * (n + m) if transporter.on_line else _SOLVE_WORK * n * m)
        if self.bound is None:  # every pair's bound is then 0
            left, right = (DenseSide.of({"values": np.zeros((len(side), 1))}) for side in (x, y))
            return Bound(left, right, exact, work)
        return Bound(*summarized(x.positive, y.positive), exact, work)
