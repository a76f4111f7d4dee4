"""Points of no weight, or next to none, which join a plan once the others are solved.

Masses are exact, so a tail of weights down to 1e-80 would take pivots at every scale, to no effect.
"""

import math
from dataclasses import replace

import numpy as np

from howfar.engine.sides import rows_of
from howfar.runtime.arrays import Floats, Indices
from howfar.solver import multiscale
from howfar.solver.ground import Ground, size
from howfar.solver.multiscale import Problem
from howfar.solver.plan import Shipment

_LIGHT = 1e-15  # of a side's mass, for all its light points together
_MOST_ERROR = 2e-11  # of the cost


def solve(ground: Ground, problem: Problem) -> Shipment:
    """As `multiscale.solve`. Light points travel with the heaviest, if that provably does no
    harm."""
    (sources, lost), (sinks, more_lost) = _heavy(problem.supply), _heavy(problem.demand)
    if not lost + more_lost:
        return multiscale.solve(ground, problem)
    supply, demand = problem.supply[sources], problem.demand[sinks]
    hosts = supply.argmax(), demand.argmax()
    supply[hosts[0]] += lost * problem.supply.sum()
    demand[hosts[1]] += more_lost * problem.demand.sum()
    plan = multiscale.solve(
        ground, Problem(rows_of(problem.x, sources), supply, rows_of(problem.y, sinks), demand)
    )
    # This much mass was moved to another point, and no arc costs more than the dearest.
    highest = replace(ground, scale=plan.scale).highest_cost(problem.x, problem.y)
    outward, inward = (
        np.where(ends == host, plan.masses, 0).argmax()
        for ends, host in zip((plan.sources, plan.sinks), hosts, strict=True)
    )
    has_room = min(plan.masses[outward], plan.masses[inward]) > 4 * _LIGHT
    if not (has_room and 2 * (lost + more_lost) * highest <= _MOST_ERROR * plan.cost < math.inf):
        return multiscale.solve(ground, problem)

    plan = with_all_duals(ground, plan, problem, sources, sinks)
    rows, columns = (
        np.delete(np.arange(size(problem.x)), sources),
        np.delete(np.arange(size(problem.y)), sinks),
    )
    masses = np.concatenate(
        [
            plan.masses,
            problem.supply[rows] / problem.supply.sum(),
            problem.demand[columns] / problem.demand.sum(),
        ]
    )
    masses[outward] -= lost
    masses[inward] -= more_lost
    tails = np.concatenate([plan.sources, rows, np.full(len(columns), plan.sources[inward])])
    heads = np.concatenate([plan.sinks, np.full(len(rows), plan.sinks[outward]), columns])
    added = slice(len(plan.masses), None)
    costs = replace(ground, scale=plan.scale).costs(problem.x, problem.y, tails, heads)
    extra = (costs[added] * masses[added]).sum() - lost * costs[outward] - more_lost * costs[inward]
    return replace(plan, sources=tails, sinks=heads, masses=masses, cost=plan.cost + float(extra))


def _heavy(weights: Floats) -> tuple[Indices, float]:
    """The points that count, and the share of the mass that the others have."""
    shares = weights / weights.sum()
    light = np.flatnonzero(shares < _LIGHT)
    light = light[np.argsort(shares[light], kind="stable")]
    light = light[shares[light].cumsum() <= _LIGHT]
    if 20 * len(light) < len(weights):  # so few do not slow the solver
        light = light[:0]
    return np.delete(np.arange(len(weights)), light), float(shares[light].sum())


def with_all_duals(
    ground: Ground, plan: Shipment, whole: Problem, sources: Indices, sinks: Indices
) -> Shipment:
    """A plan between these points, as one between all. Each other gets its highest feasible
    dual."""
    ground, (n, m) = replace(ground, scale=plan.scale), (len(whole.supply), len(whole.demand))
    u, v = np.empty(n), np.empty(m)
    u[sources], v[sinks] = plan.u, plan.v
    rows, columns = np.delete(np.arange(n), sources), np.delete(np.arange(m), sinks)
    v[columns] = ground.least(rows_of(whole.x, sources), rows_of(whole.y, columns), plan.u, axis=0)
    u[rows] = ground.least(rows_of(whole.x, rows), whole.y, v, axis=1)
    return replace(plan, sources=sources[plan.sources], sinks=sinks[plan.sinks], u=u, v=v)
