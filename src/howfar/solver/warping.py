"""Dynamic time warping. Each cell waits for the one before, so the lanes hold different pairs."""

import numpy as np

from howfar.core.arrays import Floats, Indices
from howfar.core.compiled import compiled
from howfar.solver.collection import Sets

_LANES = 32


@compiled
def _in_lanes(values: Floats, spans: Indices) -> Floats:
    """The series by step, axis and lane, filled up with zeros."""
    lanes = np.zeros(((spans[:, 1] - spans[:, 0]).max(), values.shape[1], _LANES))
    for lane in range(len(spans)):
        for step in range(spans[lane, 1] - spans[lane, 0]):
            for axis in range(values.shape[1]):
                lanes[step, axis, lane] = values[spans[lane, 0] + step, axis]
    return lanes


@compiled
def _warp(x: Floats, y: Floats, left: Indices, right: Indices, window: int, out: Floats) -> None:
    """Fill `out` with the squared distance of each pair of spans."""
    for first in range(0, len(out), _LANES):
        ours, theirs = left[first : first + _LANES], right[first : first + _LANES]
        a, b = _in_lanes(x, ours), _in_lanes(y, theirs)
        above, here = np.full((len(b) + 1, _LANES), np.inf), np.full((len(b) + 1, _LANES), np.inf)
        above[0] = 0
        for i in range(len(a)):
            start = min(len(b), max(0, i - window))
            here[start] = np.inf
            for j in range(start, min(len(b), i + window + 1)):
                for lane in range(_LANES):
                    least = min(min(above[j, lane], above[j + 1, lane]), here[j, lane])
                    here[j + 1, lane] = least + (a[i, 0, lane] - b[j, 0, lane]) ** 2
                for axis in range(1, x.shape[1]):
                    for lane in range(_LANES):
                        here[j + 1, lane] += (a[i, axis, lane] - b[j, axis, lane]) ** 2
            for lane in range(len(ours)):
                if ours[lane, 1] - ours[lane, 0] == i + 1:
                    out[first + lane] = here[theirs[lane, 1] - theirs[lane, 0], lane]
            above, here = here, above


def distances(x: Sets, y: Sets, window: int, rows: Indices, columns: Indices, _: Floats) -> Floats:
    """The distances of listed pairs. Like lengths go together, as the longest sets the cost."""
    left, right = x.spans(rows), y.spans(columns)
    order = np.lexsort((np.diff(right)[:, 0], np.diff(left)[:, 0]))
    squares, found = np.empty((2, len(rows)))
    _warp(x.points["values"], y.points["values"], left[order], right[order], window, squares)
    found[order] = np.sqrt(squares)
    return found


@compiled
def path(a: Floats, b: Floats, window: int) -> Indices:
    """The steps of the two series along a cheapest path."""
    sums = np.full((len(a) + 1, len(b) + 1), np.inf)
    sums[0, 0] = 0
    for i in range(len(a)):
        for j in range(max(0, i - window), min(len(b), i + window + 1)):
            least = min(sums[i, j], sums[i, j + 1], sums[i + 1, j])
            sums[i + 1, j + 1] = least + ((a[i] - b[j]) ** 2).sum()
    steps, count, i, j = np.empty((len(a) + len(b), 2), np.int64), 0, len(a) - 1, len(b) - 1
    while i >= 0 and j >= 0:
        steps[count, 0], steps[count, 1], count = i, j, count + 1
        both, up, back = sums[i, j], sums[i, j + 1], sums[i + 1, j]
        i, j = i - (back >= min(both, up)), j - (both <= up or back < up)
    return steps[:count][::-1]
