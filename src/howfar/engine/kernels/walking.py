"""The kernels for k-d trees: ordering the points, and walking down to the leaves.

One vector holds the bounds of all the children of a cell, and one the scores of a whole leaf.
"""

import numpy as np

from howfar.engine.kernels.expr import Expr, parameter
from howfar.engine.kernels.lower import Widths, evaluate, over_panel
from howfar.engine.kernels.program import Program, Value
from howfar.engine.kernels.sinks import Sink

FAN = 16
_DEEPEST = 16
_SPENT = 2**31 - 1  # the rank of a child that has been visited, or does not exist
_SAMPLED = 32
_MOST_SPLITS = 128  # deep, of which the last half are at the middle


def _ranked(value: Expr) -> Expr:
    """An int32 that rises with the value. Rounding may make two equal, but never swaps them."""
    bits = (value * parameter("rank_scale", value.dtype) + 0).astype(np.float32).view(np.int32)
    return bits ^ ((bits >> 31) & _SPENT)


def write_walk(
    program: Program,
    sink_type: type[Sink],
    barred: bool,
    formula: Expr,
    bound: Expr,
    reach: Expr,
    leaf_size: int,
    widths: Widths,
) -> None:
    """Walk for the rows queries[position[0]:rows], until `budget` steps are spent.

    position[1] counts the leaves that are visited.

    A cell is passed over if its `bound` is above `reach`, which is a function of the row's limit.
    The cells of each depth start at panel firsts[depth], and there are counts[depth] of them.
    The items lie in the leaves in the `order` given, which is filled up with -1.
    """
    sink, position = sink_type(program, formula.dtype, barred), program.array("position")
    depth, cell, spent, radius = (program.variable(0) for _ in range(4))
    waiting = program.scratch(np.int32, _DEEPEST * FAN)
    numbers, none_left = program.lane_numbers(FAN), program.value(_SPENT, np.int32, FAN)

    def measure_radius() -> None:
        rank = evaluate(program, _ranked(reach), {"limit": sink.limit(row)})
        radius.value = rank.astype(np.int64) | (FAN - 1)

    def list_children() -> None:
        panel = program.array("firsts")[depth.value] + cell.value
        lowering = over_panel(sink, [row], panel * FAN, FAN, widths, "left", "cells")
        ranks = lowering.tile(_ranked(bound) & -FAN)[0]
        existing = (program.array("counts")[depth.value] - cell.value * FAN).at_most(FAN)
        exists = numbers < existing.astype(np.int32)
        waiting[depth.value * FAN] = exists.choose(ranks | numbers, none_left)

    def score_leaf(first: Value) -> None:
        position[1] += 1
        lowering = over_panel(sink, [row], first, leaf_size, widths, "left", "right")
        with lowering.scores(formula) as (scores,):
            spilled = program.scratch(formula.dtype, leaf_size)
            spilled[0] = scores
            with program.each_bit((~(scores > sink.limit(row))).bits()) as lane:
                column = program.array("order")[first + lane]
                with program.when(column > -1):
                    sink.offer(row, column, spilled[lane])
            spent.value += 4
            measure_radius()

    def enter(child: Value) -> None:
        spent.value += 1
        with program.either(depth.value.equals(program.integer("deepest"))) as (leaf, inner):
            with leaf:
                score_leaf(child * leaf_size)
            with inner:
                depth.value, cell.value = depth.value + 1, child
                list_children()

    rows, budget = map(program.integer, ("rows", "budget"))
    with program.repeat() as only_while:
        only_while((position[0] < rows) & (spent.value < budget))
        row = program.array("queries")[position[0]]
        position[0] += 1
        depth.value = cell.value = program.value(0)
        measure_radius()
        list_children()
        with program.repeat() as while_walking:
            while_walking(depth.value > -1)
            ranks = waiting.load(depth.value * FAN, FAN)
            lowest = ranks.folded(Value.at_most).lane()
            is_open = (lowest.astype(np.int64) <= radius.value) & (lowest < _SPENT)
            with program.either(is_open) as (downward, upward):
                with downward:
                    waiting[depth.value * FAN] = ranks.equals(lowest).choose(none_left, ranks)
                    enter(cell.value * FAN + (lowest.astype(np.int64) & (FAN - 1)))
                with upward:
                    depth.value, cell.value = depth.value - 1, cell.value >> FAN.bit_length() - 1


def write_split_keys(program: Program, dtype: str) -> None:
    """For cells of `size` points, up to `count`: keys that sort along the cell's widest axis.

    A key holds its point's position in the bits of `mask`, and the coordinate above those.
    """
    count, size, width, mask = map(program.integer, ("count", "size", "width", "mask"))
    points, keys = program.array("points", dtype), program.array("keys")

    def coordinate(place: Value, axis: Value) -> Value:
        return points[(keys[place] & mask) * width + axis].astype(np.float64)

    with program.loop(0, count, size) as start:
        stop = (start + size).at_most(count)
        stride = ((stop - start) >> _SAMPLED.bit_length() - 1).at_least(1)
        widest, chosen = program.variable(-1, np.float64), program.variable(0)
        with program.loop(0, width) as axis:
            origin = coordinate(start, axis)
            sampled, total, squares = (program.variable(0, np.float64) for _ in range(3))
            with program.loop(start, stop, stride) as place:
                gap = coordinate(place, axis) - origin
                sampled.value += 1
                total.value += gap
                squares.value += gap * gap
            spread = sampled.value * squares.value - total.value * total.value
            chosen.value = (spread > widest.value).choose(axis, chosen.value)
            widest.value = spread.at_least(widest.value)

        # Measured from a point of the cell, the coordinates can spare their lowest bits.
        origin = coordinate(start, chosen.value)
        with program.loop(start, stop) as place:
            bits = (coordinate(place, chosen.value) - origin).view(np.int64)
            in_order = bits ^ ((bits >> 63) & (2**63 - 1))
            keys[place] = (in_order & ~mask) | (keys[place] & mask)


def write_value_splits(program: Program) -> None:
    """Reorder the `count` points in `order`, and set ends[i] where a leaf ends before place i.

    A cell of more than `size` points is split at its mean, along the axis with the largest mean
    deviation. Unlike a median, that never cuts through the points that share a category.
    """
    size, width = program.integer("size"), program.integer("width")
    points, order = program.array("points", np.float32), program.array("order")
    stops = program.scratch(np.int64, _MOST_SPLITS)

    def coordinate(place: Value, axis: Value) -> Value:
        return points[order[place] * width + axis].astype(np.float64)

    def axis_and_mean(start: Value, stop: Value) -> tuple[Value, Value]:
        stride = ((stop - start) >> _SAMPLED.bit_length() - 2).at_least(1)
        widest, middle = program.variable(0, np.float64), program.variable(0, np.float64)
        chosen = program.variable(0)
        with program.loop(0, width) as axis:
            sampled, total, deviation = (program.variable(0, np.float64) for _ in range(3))
            with program.loop(start, stop, stride) as place:
                sampled.value += 1
                total.value += coordinate(place, axis)
            mean = total.value / sampled.value
            with program.loop(start, stop, stride) as place:
                deviation.value += (coordinate(place, axis) - mean).at_least(0)
            with program.when(deviation.value > widest.value):
                widest.value, middle.value, chosen.value = deviation.value, mean, axis
        return chosen.value, middle.value

    def split(start: Value, stop: Value) -> Value:
        (axis, mean), front = axis_and_mean(start, stop), program.variable(start)
        with program.loop(start, stop) as place:
            is_low, moved = coordinate(place, axis) <= mean, order[place]
            order[place], order[front.value] = order[front.value], moved
            front.value = is_low.choose(front.value + 1, front.value)
        is_split = (front.value > start) & (front.value < stop) & (depth.value < _MOST_SPLITS // 2)
        return is_split.choose(front.value, (start + stop) >> 1)

    cursor, depth, stops[0] = program.variable(0), program.variable(0), program.integer("count")
    with program.repeat() as only_while:
        only_while(depth.value > -1)
        start, stop = cursor.value, stops[depth.value]
        with program.either(stop - start > size) as (too_large, small):
            with too_large:
                stops[depth.value + 1] = split(start, stop)
                depth.value += 1
            with small:
                program.array("ends", np.int8)[stop] = 1
                cursor.value, depth.value = stop, depth.value - 1
