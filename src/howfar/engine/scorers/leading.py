"""A filter for joins that reads only the leading principal axes of each row.

A row is shortened to those coordinates and the length of the rest. Two short rows are never
farther apart than the whole ones, and under a tight limit they rule out nearly as many pairs.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from howfar.core import resources
from howfar.core.arrays import Scores
from howfar.engine.kernels.expr import End, Parts
from howfar.engine.scorers.filters import SAMPLE_ROWS, Filter, for_squares
from howfar.engine.sides import DenseSide, spread_over
from howfar.engine.staged import Axes, axes_of

_WIDTHS = (16, 24, 32, 48, 64, 96, 128, 192, 256)  # of a short row
_FEWEST_PAIRS, _PAIRS_FOR_EACH_CELL = 10**8, 500  # of the turn, which must be found first
_PAIRS_IN_A_TILE = 64  # one pair that passes has them all scored
_TRIED_ROWS, _TRIED_COLUMNS = 300, 1500


def on_leading_axes(left: DenseSide, right: DenseSide, reach: float, share: float) -> Filter | None:
    """For pairs whose squared distance is at most `reach`. None unless it beats that `share`."""
    width = right.layout["values"].shape[1]
    if len(left) * len(right) < max(_FEWEST_PAIRS, _PAIRS_FOR_EACH_CELL * width**2):
        return None
    if (axes := axes_of(right)) is None:
        return None
    sample = (
        left.take(spread_over(left, _TRIED_ROWS)),
        right.take(spread_over(right, _TRIED_COLUMNS)),
    )
    count = _best_width(axes, *sample, reach, share)
    if count is None or 4 * count * (len(left) + len(right)) > resources.current().memory // 2:
        return None
    short_right = _shortened(axes, count, right)
    short_left = short_right if left is right else _shortened(axes, count, left)
    if short_left is None or short_right is None:
        return None
    short = {"left": short_left, "right": short_right}
    rounded = for_squares(short_right[spread_over(short_right, SAMPLE_ROWS)]["values"], None, False)

    def quantize(_: DenseSide, rows: Any, end: End) -> Parts:
        parts = rounded.quantize(short[end], rows, end)
        return parts | {"floor": parts["floor"] - short[end][rows]["doubt"]}

    return replace(rounded, quantize=quantize, rowwise=None, lasts=False)


def _best_width(
    axes: Axes, left: DenseSide, right: DenseSide, reach: float, share: float
) -> int | None:
    """The width that costs the least on a sample, with the tiles that it lets through in vain."""
    width, best = len(axes.centre), None
    turned = [axes.turned(side.whole["values"]) for side in (left, right)]
    if turned[0] is None or turned[1] is None:
        return None
    (rows, row_squares), (columns, column_squares) = turned[0], turned[1]
    least_products = ((row_squares[:, None] + column_squares - reach) / 2).astype(np.float32)
    needed = np.mean(rows @ columns.T >= least_products)
    for count in _WIDTHS:
        if (reading := 0.3 * count / width) >= share:
            break
        products = _short(rows, row_squares, count) @ _short(columns, column_squares, count).T
        in_vain = np.mean(products >= least_products) - needed
        if (cost := reading + _PAIRS_IN_A_TILE * in_vain) < share:
            share, best = cost, count
    return best


def _short(turned: Scores, squares: Any, count: int) -> Scores:
    leading = turned[:, : count - 1]
    rest = squares - np.einsum("ij,ij->i", leading, leading, dtype=np.float64)
    return np.column_stack([leading, np.sqrt(rest.clip(0)).astype(np.float32)])


def _shortened(axes: Axes, count: int, side: DenseSide) -> DenseSide | None:
    """Short rows s, with |x - x'|^2 >= |s - s'|^2 - doubt - doubt'.

    Let e be the turn's error, and r a row's length. The square of the rest is raised by 3 e r^2,
    so that it is surely no less than the true one, and that raises |s|^2 by as much. Twice the
    product over the leading axes is off by at most (2 e + e^2) (r^2 + r'^2). The doubt, 6 e r^2,
    covers both, and the rounding to float32.
    """

    values, doubt = (np.empty((len(side), width), np.float32) for width in (count, 1))
    for rows in side.pieces():
        resources.checkpoint()
        if (turned := axes.turned(side[rows]["values"], count - 1)) is None:
            return None
        leading, squares = turned
        values[rows] = _short(leading, squares * (1 + 3 * axes.error), count)
        doubt[rows, 0] = 6 * axes.error * squares
    return DenseSide.of({"values": values, "doubt": doubt})
