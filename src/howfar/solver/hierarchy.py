"""Orders a point set so that neighbors in the order are near in space, and halves it."""

import math

import numpy as np

from howfar.arrays import Floats, Indices
from howfar.engine.ordering import kd_order
from howfar.engine.sides import rows_of
from howfar.kernels.expr import Parts
from howfar.solver.ground import Ground, size

_LANDMARKS = 12
_MOST_SQUEEZED = 0.02


def spatial_order(ground: Ground, points: Parts, others: Parts) -> Indices:
    """Under a general measure, the coordinates are distances to a few far-apart landmarks."""
    if (ground.norm, ground.order) == (2, 1):
        return kd_order(_squeezed(points["values"], others["values"]))
    if ground.convexity is not None:
        return kd_order(points["values"])
    everyone, axes, landmark = np.arange(size(points)), [], 0
    for _ in range(_LANDMARKS):
        distances = ground.rough().distances(
            points, points, everyone, np.full_like(everyone, landmark)
        )
        axes.append(np.nan_to_num(distances))
        landmark = int(np.minimum.reduce(axes).argmax())
    return kd_order(np.column_stack(axes))


def _squeezed(points: Floats, others: Floats) -> Floats:
    """Between sets that lie apart, all arcs run one way, and a step along it changes no choice.

    So that direction is shrunk, and points on one ray become neighbors.
    """
    own, theirs = (side[:: 1 + len(side) // 500] for side in (points, others))
    with np.errstate(all="ignore"):
        gap, spread = (
            np.median(theirs, axis=0) - np.median(own, axis=0),
            np.median(np.abs(own - np.median(own, axis=0))),
        )
        length = np.linalg.norm(gap)
        if not 1e-100 < 2 * spread < length < 1e100:
            return points
        # A reflection brings the gap onto the first axis.
        normal = gap / length
        normal[0] += math.copysign(1, normal[0])
        turned = points - np.outer((points * normal).sum(axis=1), 2 * normal / (normal @ normal))
    turned[:, 0] *= max(_MOST_SQUEEZED, 0.4 * spread / length)
    return turned


def halve(ground: Ground, points: Parts, weights: Floats) -> tuple[Parts, Floats]:
    """Merge neighbors two by two: into their centre of mass, or else into the heavier."""
    first = np.arange(0, len(weights), 2)
    second, merged = np.minimum(first + 1, len(weights) - 1), np.add.reduceat(weights, first)
    if ground.convexity is None or ground.convexity.radius is not None:
        return rows_of(points, np.where(weights[second] > weights[first], second, first)), merged
    values, pull = points["values"], (weights[second] / merged)[:, None]
    return {"values": values[first] + (values[second] - values[first]) * pull}, merged
