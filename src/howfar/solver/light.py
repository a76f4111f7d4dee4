"""Points of no weight, or next to none, which join a plan once the others are solved.

Masses are exact, so a tail of weights down to 1e-80 would take pivots at every scale, to no effect.
"""

import math
from dataclasses import replace

import numpy as np

from howfar.arrays import Floats, Indices
from howfar.engine.sides import rows_of
from howfar.solver import multiscale
from howfar.solver.ground import Ground
from howfar.solver.multiscale import Problem
from howfar.solver.plan import Plan

_LIGHT = 1e-15  # of a side's mass, for all its light points together
_MOST_ERROR = 2e-11  # of the cost


def solve(ground: Ground, problem: Problem) -> Plan:
    """As `multiscale.solve`. The light points are left out first, if that provably does no harm."""
    (sources, lost), (sinks, more_lost) = _heavy(problem.supply), _heavy(problem.demand)
    if not lost + more_lost:
        return multiscale.solve(ground, problem)
    heavy = Problem(
        rows_of(problem.x, sources),
        problem.supply[sources],
        rows_of(problem.y, sinks),
        problem.demand[sinks],
    )
    plan = multiscale.solve(ground, heavy)
    # The two problems differ by this much mass, which nowhere costs more than the dearest arc.
    highest = replace(ground, scale=plan.scale).highest_cost(problem.x, problem.y)
    if 2 * (lost + more_lost) * highest <= _MOST_ERROR * plan.cost < math.inf:
        return with_the_rest(ground, plan, problem, sources, sinks)
    return multiscale.solve(ground, problem)


def _heavy(weights: Floats) -> tuple[Indices, float]:
    """The points that count, and the share of the mass that the others have."""
    shares = weights / weights.sum()
    light = np.flatnonzero(shares < _LIGHT)
    light = light[np.argsort(shares[light], kind="stable")]
    light = light[shares[light].cumsum() <= _LIGHT]
    if 20 * len(light) < len(weights):  # so few do not slow the solver
        light = light[:0]
    return np.delete(np.arange(len(weights)), light), float(shares[light].sum())


def with_the_rest(
    ground: Ground, plan: Plan, whole: Problem, sources: Indices, sinks: Indices
) -> Plan:
    """Extend a plan between these points to all.

    Each other point gets the highest dual that is feasible, and ships along the arc that sets it.
    """
    ground, (n, m) = replace(ground, scale=plan.scale), (len(whole.supply), len(whole.demand))
    u, v = np.empty(n), np.empty(m)
    u[sources], v[sinks] = plan.u, plan.v
    rows, columns = np.delete(np.arange(n), sources), np.delete(np.arange(m), sinks)
    suppliers, v[columns] = ground.tightest(
        rows_of(whole.x, sources), rows_of(whole.y, columns), plan.u, axis=0
    )
    takers, u[rows] = ground.tightest(rows_of(whole.x, rows), whole.y, v, axis=1)
    tails = np.concatenate([sources[plan.sources], sources[suppliers], rows])
    heads = np.concatenate([sinks[plan.sinks], columns, takers])
    masses = np.concatenate(
        [
            plan.masses,
            whole.demand[columns] / whole.demand.sum(),
            whole.supply[rows] / whole.supply.sum(),
        ]
    )
    # A light source and a light sink may have picked each other.
    keys, places = np.unique((tails * m + heads)[masses > 0], return_inverse=True)
    return replace(
        plan,
        sources=keys // m,
        sinks=keys % m,
        masses=np.bincount(places, masses[masses > 0]),
        u=u,
        v=v,
    )
