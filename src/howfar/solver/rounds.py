"""Runs the simplex to its end, with pauses for Ctrl-C, and on a tour once subtrees grow large."""

import numpy as np

from howfar.runtime import pool
from howfar.solver import simplex, tour
from howfar.solver.simplex import OPTIMAL, STUCK, TOLERANCE, VIOLATED, Near, Round, stuck
from howfar.solver.tree import Arcs, Nodes, Tree, rethread

_STEPS_BETWEEN_CHECKS = 30_000_000  # some 0.1 s
_TOUR_NODES = 4000
_TOUR_SHIFTS = 300  # a pivot on the tour takes as long as shifting this many potentials


def optimize_patiently(tree: Tree, arcs: Arcs) -> tuple[bool, float]:
    """As `simplex.optimize`. Gives whether the plan is feasible, and its cost."""
    state, cost = improve(tree, arcs)
    if state == STUCK:
        raise stuck()
    return state == OPTIMAL, cost


def improve(tree: Tree, arcs: Arcs) -> tuple[int, float]:
    """Pivot as long as that helps. Gives the state that it ends in, and the cost."""
    nodes, shifts = len(tree.parent), 0.0
    near = Near(*np.empty((2, len(arcs.cost)), np.uint32), *np.empty((2, len(arcs.cost))))
    paths, may_tour = np.empty((2, nodes), np.uint32), nodes >= _TOUR_NODES
    steps = min(_STEPS_BETWEEN_CHECKS, 100 * nodes) if may_tour else _STEPS_BETWEEN_CHECKS
    while True:
        state, cost, scale, reach = simplex.survey(tree, arcs)
        if state != VIOLATED:
            return state, cost
        count = simplex.list_near(tree, arcs, reach, near)
        now = Round(0, 0, scale, TOLERANCE * cost / 2, 0, 0)
        while now.idle < count and not (may_tour and shifts > _TOUR_SHIFTS):
            pool.checkpoint()
            last, now = now, Round(*simplex.pivot(tree, paths, near, count, now, steps))
            shifts = (now.moved - last.moved) / max(1, now.pivots - last.pivots)
        if now.idle < count:
            now = _on_tour(tree, paths, near, count, now)
        if not now.pivots:
            return STUCK, cost


def _on_tour(tree: Tree, paths: Nodes, near: Near, count: int, now: Round) -> Round:
    """It ends early after many pivots, so that the drift of the potentials stays small."""
    ring, most = tour.tour_of(tree), now.pivots + len(tree.parent)
    while now.idle < count and now.pivots < most:
        pool.checkpoint()
        now = Round(*tour.pivot(tree, ring, paths, near, count, now, _STEPS_BETWEEN_CHECKS))
    rethread(tree)
    tree.change[-1] = 0  # the root's, from which the others are worked out again
    return now
