"""Points on a line. With order 1 or more, shipping them in sorted order is optimal."""

import math

import numpy as np

from howfar.core.arrays import Floats, Indices
from howfar.core.compiled import compiled_if_large, inlined
from howfar.solver import masses
from howfar.solver.plan import fits, powered
from howfar.solver.tree import two_sum


@compiled_if_large
def staircase(
    x: Floats, supply: Floats, y: Floats, demand: Floats, scale: float, order: float, steps: Floats
) -> tuple[float, float]:
    """The cost between sorted points, and the longest arc in use.

    The plan has n + m - 1 steps, some perhaps empty, each of which moves on by one source or one
    sink. Unless `steps` has no rows, it receives (source, sink, mass, u, v) for each.
    """
    n, m = len(x), len(y)
    if not len(steps) and masses.all_ones(supply) and masses.all_ones(demand):
        return _between_equal_weights(x, y, scale, order)
    left = masses.exact_masses(supply, demand, np.int64(0))
    whole = masses.to_float(left, n + m, 0)
    i = j = 0
    total = lost = longest = u = v = 0.0
    new_source = False
    for step in range(n + m - 1):
        source_ends = j == m - 1 or (i < n - 1 and masses.is_less(left, i, n + j))
        spent, other = (i, n + j) if source_ends else (n + j, i)
        mass, distance = masses.to_float(left, spent, 0) / whole, abs(x[i] - y[j])
        masses.add(left, other, spent, -1)
        cost = powered(distance, scale, order)
        if mass > 0:
            total, error = two_sum(total, mass * cost)
            lost, longest = lost + error, max(longest, distance)
        if len(steps):
            u, v = (cost - v, v) if new_source else (u, cost - u)
            steps[step, 0], steps[step, 1], steps[step, 2] = i, j, mass
            steps[step, 3], steps[step, 4] = u, v
        i, j, new_source = i + source_ends, j + (not source_ends), source_ends
    return total + lost, longest


@inlined
def _between_equal_weights(x: Floats, y: Floats, scale: float, order: float) -> tuple[float, float]:
    """The same walk with whole masses in registers: m for each source, and n for each sink."""
    n, m = len(x), len(y)
    i = j = shipped = 0
    total = lost = longest = 0.0
    while i < n:
        source_end, sink_end = (i + 1) * m, (j + 1) * n
        mass, distance = min(source_end, sink_end) - shipped, abs(x[i] - y[j])
        total, error = two_sum(total, mass * powered(distance, scale, order))
        lost, longest, shipped = lost + error, max(longest, distance), shipped + mass
        i, j = i + (source_end == shipped), j + (sink_end == shipped)
    return (total + lost) / (n * m), longest


@inlined
def _mass_beyond(weights: Floats, beyond: Floats) -> None:
    """Summed from the far end: 1 minus the mass so far would lose a light tail."""
    total = lost = 0.0
    for at in range(len(weights) - 1, -1, -1):
        total, error = two_sum(total, weights[at])
        lost += error
        beyond[at] = total + lost


@compiled_if_large
def naive_cost(x: Floats, supply: Floats, y: Floats, demand: Floats) -> float:
    """The mean distance between sorted points: each gap counts for the pairs that straddle it."""
    n, m = len(x), len(y)
    x_beyond, y_beyond = np.zeros(n + 1, np.float64), np.zeros(m + 1, np.float64)
    _mass_beyond(supply, x_beyond)
    _mass_beyond(demand, y_beyond)
    i = j = 0
    x_behind = y_behind = total = lost = 0.0
    last = min(x[0], y[0])
    while i < n or j < m:
        from_x = j == m or (i < n and x[i] < y[j])
        here = x[i] if from_x else y[j]
        straddling = x_behind * y_beyond[j] + y_behind * x_beyond[i]
        total, error = two_sum(total, (here - last) * (straddling / (x_beyond[0] * y_beyond[0])))
        lost, last = lost + error, here
        if from_x:
            x_behind, i = x_behind + supply[i], i + 1
        else:
            y_behind, j = y_behind + demand[j], j + 1
    return total + lost


@compiled_if_large
def solve_many(
    x: Floats,
    y: Floats,
    left: Indices,
    right: Indices,
    left_weights: Floats,
    right_weights: Floats,
    order: float,
    relative: bool,
) -> Floats:
    """As `dense.solve_many`, for sets whose points are sorted."""
    found, no_steps = np.empty(len(left), np.float64), np.empty((0, 5), np.float64)
    for problem in range(len(left)):
        a = slice(left[problem, 0], left[problem, 1])
        b = slice(right[problem, 0], right[problem, 1])
        sides, scale = (x[a], left_weights[a], y[b], right_weights[b]), 1.0
        while True:
            cost, longest = staircase(*sides, scale, order, no_steps)
            if fits(longest, scale, order):
                break
            scale = longest
        distance = scale * cost ** (1 / order) if longest < math.inf else longest
        if relative and distance:
            distance = min(distance / naive_cost(*sides), 1.0)
        found[problem] = distance
    return found


def between_samples(x: Floats, y: Floats) -> tuple[float, float]:
    """The Wasserstein and similarity distances between two sorted samples."""
    sides = x, np.ones(len(x)), y, np.ones(len(y))
    moved = staircase(*sides, 1.0, 1.0, np.empty((0, 5)))[0]
    return moved, moved and min(1.0, moved / naive_cost(*sides))
