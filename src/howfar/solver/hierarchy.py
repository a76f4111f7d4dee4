"""Orders a point set so that neighbors in the order are near in space, and halves it."""

import numpy as np

from howfar.arrays import Floats, Indices
from howfar.engine.ordering import kd_order
from howfar.engine.sides import rows_of
from howfar.kernels.expr import Parts
from howfar.solver.ground import Ground, size

_LANDMARKS = 12


def spatial_order(ground: Ground, points: Parts) -> Indices:
    """Under a general measure, the coordinates are distances to a few far-apart landmarks."""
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


def halve(ground: Ground, points: Parts, weights: Floats) -> tuple[Parts, Floats]:
    """Merge neighbors two by two: into their centre of mass, or else into the heavier."""
    first = np.arange(0, len(weights), 2)
    second, merged = np.minimum(first + 1, len(weights) - 1), np.add.reduceat(weights, first)
    if ground.convexity is None or ground.convexity.radius is not None:
        return rows_of(points, np.where(weights[second] > weights[first], second, first)), merged
    values, pull = points["values"], (weights[second] / merged)[:, None]
    return {"values": values[first] + (values[second] - values[first]) * pull}, merged
