"""Orders a point set so that neighbors in the order are near in space, and halves it."""

import math

import numpy as np

from howfar.engine.ordering import kd_order
from howfar.engine.sides import rows_of
from howfar.kernels.expr import Parts
from howfar.runtime.arrays import Floats, Indices
from howfar.solver.ground import Ground, size

_LANDMARKS = 12
_MOST_SQUEEZED, _FEW_AXES = 0.02, 3


def along_the_flow(ground: Ground, x: Parts, y: Parts) -> tuple[Parts, Parts, float]:
    """Under a plain length, arcs run along the gap between the sets, and a step that way changes no
    choice.

    Both sets then get the part `turned`, whose first axis is that direction. Also gives the factor
    by which to shrink that axis, so that points on one ray become neighbors.
    """
    if (ground.norm, ground.order) != (2, 1):
        return x, y, 1
    own, theirs = (side["values"][:: 1 + size(side) // 20_000] for side in (x, y))
    with np.errstate(all="ignore"):
        origin = np.median(own, axis=0)
        gap, spread = np.median(theirs, axis=0) - origin, np.median(np.abs(own - origin))
        length = np.linalg.norm(gap)
    # In many dimensions, only sets that lie well apart have arcs of one direction.
    least = 0.3 if len(gap) <= _FEW_AXES else 2 * len(gap) ** 0.5
    if not 1e-100 < least * spread < length < 1e100:
        return x, y, 1
    normal = gap / length
    normal[0] += math.copysign(1, normal[0])

    def reflected(points: Parts) -> Parts:
        with np.errstate(all="ignore"):
            moved = points["values"] - origin
            return points | {
                "turned": moved
                - np.outer((moved * normal).sum(axis=1), 2 * normal / (normal @ normal))
            }

    return reflected(x), reflected(y), max(_MOST_SQUEEZED, float(0.25 * spread / length))


def spatial_order(ground: Ground, points: Parts, squeeze: float) -> Indices:
    """Under a general measure, the coordinates are distances to a few far-apart landmarks."""
    if "turned" in points:
        return kd_order(
            points["turned"] * np.append(squeeze, np.ones(points["turned"].shape[1] - 1))
        )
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
    pull = (weights[second] / merged)[:, None]
    return {
        name: part[first] + (part[second] - part[first]) * pull for name, part in points.items()
    }, merged
