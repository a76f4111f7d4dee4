"""The kernels for k-d trees: ordering the points, and walking down to the leaves.

One vector holds the bounds of all the children of a cell, and one the scores of a whole leaf.
"""

from typing import Any

import numpy as np

from howfar.engine.kernels.expr import End, Expr, parameter
from howfar.engine.kernels.lower import Lowering, Widths
from howfar.engine.kernels.program import INDEX, LANE, Program, Scalar, llvm_type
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
    formula: Expr,
    bound: Expr,
    reach: Expr,
    sink_type: type[Sink],
    leaf_size: int,
    widths: Widths,
    barred: bool,
) -> None:
    """Walk for the rows queries[position[0]:rows], until `budget` steps are spent.

    position[1] counts the leaves that are visited.

    A cell is passed over if its `bound` is above `reach`, which is a function of the row's limit.
    The cells of each depth start at panel firsts[depth], and there are counts[depth] of them.
    The items lie in the leaves in the `order` given, which is filled up with -1.
    """
    builder, sink = program.builder, sink_type(program, formula.dtype, leaf_size)
    position, state = program.array("position", np.int64), program.scratch(np.int64, 4)
    depth, cell, spent, radius = (state + at for at in range(4))
    waiting = program.scratch(np.int32, _DEEPEST * FAN)
    numbers = llvm_type(np.int32, FAN)(list(range(FAN)))

    def lowering(source: str, panel: Scalar, lanes: int) -> Lowering:
        def read(side: End, part: str, dtype: np.dtype[Any], _: int, at: Scalar) -> Any:
            if part == "limit":
                return program.splat(sink.limit(row), lanes)
            width = widths.of(program, part)
            if side == "left":
                return program.splat(program.array(f"left.{part}", dtype)[row * width + at], lanes)
            values = program.array(f"{source}.{part}", dtype)
            return values.load((panel * width + at) * lanes, lanes)

        return Lowering(program, read, 1, lanes, widths)

    def measure_radius() -> None:
        radius[0] = program.lane(lowering("", row, 1).tile(_ranked(reach))[0]).widened() | (FAN - 1)

    def list_children() -> None:
        panel = program.array("firsts", np.int64)[depth[0]] + cell[0]
        ranks = lowering("cells", panel, FAN).tile(_ranked(bound) & -FAN)[0]
        existing = (program.array("counts", np.int64)[depth[0]] - cell[0] * FAN).at_most(FAN)
        last = program.splat(Scalar(program, builder.trunc(existing.value, LANE)), FAN)
        exists = builder.icmp_signed("<", numbers, last)
        waiting.store(
            depth[0] * FAN, builder.select(exists, builder.or_(ranks, numbers), none_left)
        )

    def score_leaf(leaf: Scalar) -> None:
        position[1] = position[1] + 1
        with lowering("right", leaf, leaf_size).scores(formula) as (scores,):
            spilled = program.scratch(formula.dtype, leaf_size)
            spilled.store(0, scores)
            limits = program.splat(sink.limit(row), leaf_size)
            with program.each_bit(
                program.bits(builder.fcmp_unordered("<=", scores, limits))
            ) as lane:
                column = program.array("order", np.int64)[leaf * leaf_size + lane]
                with program.when(column > -1):
                    sink.offer(row, column, spilled[lane], barred)
            spent[0] = spent[0] + 4
            measure_radius()

    none_left = llvm_type(np.int32, FAN)([_SPENT] * FAN)
    spent[0] = program.index(0)
    with program.repeat() as only_while:
        only_while((position[0] < program.integer("rows")) & (spent[0] < program.integer("budget")))
        row = program.array("queries", np.int64)[position[0]]
        position[0] = position[0] + 1
        depth[0] = cell[0] = program.index(0)
        measure_radius()
        list_children()
        with program.repeat() as while_walking:
            while_walking(depth[0] > -1)
            ranks = waiting.load(depth[0] * FAN, FAN)
            lowest = program.across(
                ranks, lambda a, b: builder.select(builder.icmp_signed("<", a, b), a, b)
            )
            is_open = (lowest.widened() <= radius[0]) & (lowest < _SPENT)
            with program.either(is_open) as (downward, upward):
                with downward:
                    taken = builder.icmp_signed("==", ranks, program.splat(lowest, FAN))
                    waiting.store(depth[0] * FAN, builder.select(taken, none_left, ranks))
                    child = cell[0] * FAN + (lowest.widened() & (FAN - 1))
                    spent[0] = spent[0] + 1
                    with program.either(depth[0].equals(program.integer("deepest"))) as (
                        leaf,
                        inner,
                    ):
                        with leaf:
                            score_leaf(child)
                        with inner:
                            depth[0], cell[0] = depth[0] + 1, child
                            list_children()
                with upward:
                    depth[0], cell[0] = depth[0] - 1, cell[0] >> FAN.bit_length() - 1


def write_split_keys(program: Program, dtype: str) -> None:
    """For cells of `size` points, up to `count`: keys that sort along the cell's widest axis.

    A key holds its point's position in the bits of `mask`, and the coordinate above those.
    """
    count, size, width, mask = map(program.integer, ("count", "size", "width", "mask"))
    points, keys = program.array("points", dtype), program.array("keys", np.int64)
    builder = program.builder

    def coordinate(place: Scalar, axis: Scalar) -> Scalar:
        return points[(keys[place] & mask) * width + axis].widened()

    with program.loop(0, count, size) as start:
        stop = (start + size).at_most(count)
        stride = ((stop - start) >> _SAMPLED.bit_length() - 1).at_least(1)
        widest, chosen = program.scratch(np.float64), program.scratch(np.int64)
        widest[0], chosen[0] = program.real(-1), program.index(0)
        with program.loop(0, width) as axis:
            sums, origin = program.scratch(np.float64, 3), coordinate(start, axis)
            sums[0] = sums[1] = sums[2] = program.real(0)
            with program.loop(start, stop, stride) as place:
                gap = coordinate(place, axis) - origin
                sums[0], sums[1], sums[2] = (
                    sums[0] + program.real(1),
                    sums[1] + gap,
                    sums[2] + gap * gap,
                )
            spread = sums[0] * sums[2] - sums[1] * sums[1]
            chosen[0] = (spread > widest[0]).choose(axis, chosen[0])
            widest[0] = spread.at_least(widest[0])

        # Measured from a point of the cell, the coordinates can spare their lowest bits.
        origin = coordinate(start, chosen[0])
        with program.loop(start, stop) as place:
            gap = coordinate(place, chosen[0]) - origin
            bits = Scalar(program, builder.bitcast(gap.value, INDEX))
            in_order = bits ^ ((bits >> 63) & (2**63 - 1))
            keys[place] = (in_order & ~mask) | (keys[place] & mask)


def write_value_splits(program: Program) -> None:
    """Reorder the `count` points in `order`, and set ends[i] where a leaf ends before place i.

    A cell of more than `size` points is split at its mean, along the axis with the largest mean
    deviation. Unlike a median, that never cuts through the points that share a category.
    """
    size, width = program.integer("size"), program.integer("width")
    points, order = program.array("points", np.float32), program.array("order", np.int64)
    ends, cursor = program.array("ends", np.int8), program.scratch(np.int64, 3)
    chosen, front = cursor + 1, cursor + 2
    stops, depth = program.scratch(np.int64, _MOST_SPLITS), program.scratch(np.int64)
    sums, best, zero = (
        program.scratch(np.float64, 3),
        program.scratch(np.float64, 2),
        program.real(0),
    )

    def coordinate(place: Scalar, axis: Scalar) -> Scalar:
        return points[order[place] * width + axis].widened()

    def choose_axis(start: Scalar, stop: Scalar) -> None:
        stride = ((stop - start) >> _SAMPLED.bit_length() - 2).at_least(1)
        best[0], best[1], chosen[0] = zero, zero, program.index(0)
        with program.loop(0, width) as axis:
            sums[0] = sums[1] = sums[2] = zero
            with program.loop(start, stop, stride) as place:
                sums[0], sums[1] = sums[0] + program.real(1), sums[1] + coordinate(place, axis)
            mean = Scalar(program, program.builder.fdiv(sums[1].value, sums[0].value))
            with program.loop(start, stop, stride) as place:
                sums[2] = sums[2] + (coordinate(place, axis) - mean).at_least(zero)
            with program.when(sums[2] > best[0]):
                best[0], best[1], chosen[0] = sums[2], mean, axis

    def split(start: Scalar, stop: Scalar) -> Scalar:
        choose_axis(start, stop)
        front[0] = start
        with program.loop(start, stop) as place:
            is_low, moved = coordinate(place, chosen[0]) <= best[1], order[place]
            order[place], order[front[0]] = order[front[0]], moved
            front[0] = is_low.choose(front[0] + 1, front[0])
        is_split = (front[0] > start) & (front[0] < stop) & (depth[0] < _MOST_SPLITS // 2)
        return is_split.choose(front[0], (start + stop) >> 1)

    cursor[0], depth[0], stops[0] = program.index(0), program.index(0), program.integer("count")
    with program.repeat() as only_while:
        only_while(depth[0] > -1)
        start, stop = cursor[0], stops[depth[0]]
        with program.either(stop - start > size) as (too_large, small):
            with too_large:
                stops[depth[0] + 1] = split(start, stop)
                depth[0] = depth[0] + 1
            with small:
                ends[stop] = Scalar(program, llvm_type(np.int8)(1))
                cursor[0], depth[0] = stop, depth[0] - 1
