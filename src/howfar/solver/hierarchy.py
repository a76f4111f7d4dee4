"""Orders a point set so that neighbors in the order are near in space, and halves it."""

import numpy as np

from howfar.arrays import Floats, Indices
from howfar.compiled import compiled, inlined
from howfar.engine.sides import rows_of
from howfar.kernels.expr import Parts
from howfar.solver.ground import Ground, size

_LANDMARKS = 12


def spatial_order(ground: Ground, points: Parts) -> Indices:
    """Under a general measure, the coordinates are distances to a few far-apart landmarks."""
    if ground.norm is not None:
        return kd_order(np.require(points["values"], requirements=["C", "W"]))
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
    if ground.norm is None:
        return rows_of(points, np.where(weights[second] > weights[first], second, first)), merged
    values, pull = points["values"], (weights[second] / merged)[:, None]
    return {"values": values[first] + (values[second] - values[first]) * pull}, merged


@inlined
def _widest_axis(points: Floats, order: Indices, start: int, stop: int) -> int:
    best, widest, stride = 0, -1.0, 1 + (stop - start) // 48
    for axis in range(points.shape[1]):
        total = squares = count = 0.0
        for at in range(start, stop, stride):
            value = points[order[at], axis] - points[order[start], axis]
            total, squares, count = total + value, squares + value * value, count + 1
        if squares - total * total / count > widest:
            best, widest = axis, squares - total * total / count
    return best


@inlined
def _partition(keys: Floats, order: Indices, low: int, high: int, middle: int) -> None:
    """Quickselect: the keys before `middle` end up no greater than those from it on."""
    while low < high:
        first, centre, last = keys[low], keys[(low + high) // 2], keys[high]
        pivot, left, right = max(min(first, centre), min(max(first, centre), last)), low, high
        while left <= right:
            while keys[left] < pivot:
                left += 1
            while keys[right] > pivot:
                right -= 1
            if left <= right:
                keys[left], keys[right] = keys[right], keys[left]
                order[left], order[right] = order[right], order[left]
                left, right = left + 1, right - 1
        low, high = left if right < middle else low, right if middle < left else high


@compiled
def kd_order(points: Floats) -> Indices:
    """An order in which every aligned run of 2^k points is a cell of a k-d tree."""
    count, run = len(points), 1
    order, keys = np.arange(count), np.empty(count, np.float64)
    while 2 * run < count:
        run *= 2
    while run > 1:
        for start in range(0, count - run, 2 * run):
            stop = min(start + 2 * run, count)
            axis = _widest_axis(points, order, start, stop)
            for at in range(start, stop):
                keys[at] = points[order[at], axis]
            _partition(keys, order, start, stop - 1, start + run)
        run //= 2
    return order
