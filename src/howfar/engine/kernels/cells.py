"""The kernel shape for cells: groups of near queries visit the cells that may matter to them.

A pair passes three bounds, each dearer and tighter than the last: its cell's, that of the two short
rows, and that of the whole rows. Only the last is ever handed to the sink.
"""

from typing import Any

import numpy as np

from howfar.engine.kernels.dense import TILE_ROWS
from howfar.engine.kernels.expr import End, Expr
from howfar.engine.kernels.jit import target
from howfar.engine.kernels.lower import Lowering, Widths
from howfar.engine.kernels.program import Program, Scalar
from howfar.engine.kernels.single import pair_score
from howfar.engine.kernels.sinks import Sink

GROUP_LANES = 16
"""A group of queries is filled up to a multiple of this."""
MOST_IN_A_GROUP = 512
_ANY_WIDTH = Widths(False, ())


def cell_lanes() -> int:
    """The rows in a panel of short rows. A cell is filled up to a multiple of this."""
    return 2 * target().register_bytes // 4


def write_cells(
    program: Program,
    cell_bound: Expr,
    short_bound: Expr,
    whole_bound: Expr,
    whole_sum: Expr,
    sink_type: type[Sink],
    barred: bool,
    halved: bool,
) -> None:
    """Search for `groups` groups of queries. Those of group g lie at starts[g]:starts[g + 1].

    The query at a place is the sink's row queries[place], and the item at a place its column
    order[place]. Spare places hold -1. Group g takes the `cells` cells in the order of its row of
    `visits`. `whole_sum` is the one sum in `whole_bound`, and all bounds are float32.
    If `halved`, the two sides are one, and each pair is looked at from one end only.
    """
    builder, lanes, sink = program.builder, cell_lanes(), sink_type(program, np.dtype("f4"), 1)
    starts, queries, visits, cell_starts, order = (
        program.array(name, np.int64)
        for name in ("starts", "queries", "visits", "cell_starts", "order")
    )
    limits = program.scratch(np.float32, MOST_IN_A_GROUP)
    listed, count = program.scratch(np.int64, MOST_IN_A_GROUP), program.scratch(np.int64)
    cells = program.integer("cells")

    def read_for_cell(side: End, part: str, dtype: np.dtype[Any], _: int, at: Scalar) -> Any:
        width = _ANY_WIDTH.of(program, part)
        if side == "left":
            points = program.array(f"query.{part}", dtype)
            return points.load(block * width + at * GROUP_LANES, GROUP_LANES)
        position = visit if part == "apart" else cell * width + at
        return program.splat(program.array(f"cell.{part}", dtype)[position], GROUP_LANES)

    def read_short(side: End, part: str, dtype: np.dtype[Any], row: int, at: Scalar) -> Any:
        values, width = program.array(f"short.{side}.{part}", dtype), _ANY_WIDTH.of(program, part)
        if side == "left":
            return program.splat((values + places[row] * width)[at], lanes)
        return (values + panel * width).load(at * lanes, lanes)

    def list_visitors() -> None:
        bounds = Lowering(program, read_for_cell, 1, GROUP_LANES, _ANY_WIDTH).tile(cell_bound)[0]
        may_gain = builder.fcmp_ordered("<=", bounds, limits.load(block - first, GROUP_LANES))
        with program.each_bit(program.bits(may_gain)) as lane:
            listed[count[0]], count[0] = block + lane, count[0] + 1

    def offer(place: Scalar, item: Scalar) -> None:
        row, column = queries[place], order[item]
        with program.when(column > -1):
            items: dict[End, Scalar] = {"left": place, "right": item}
            bound = pair_score(program, whole_bound, whole_sum, items, "whole_width")
            ends = row, column
            if halved:  # within its own cell, a pair is met from both ends
                swapped = (cell > home) & (column < row)
                ends = swapped.choose(column, row), swapped.choose(row, column)
            sink.offer(*ends, bound, barred)
            limits[place - first] = sink.limit(row)

    def search_panel() -> None:
        bounds = Lowering(program, read_short, TILE_ROWS, lanes, _ANY_WIDTH).tile(short_bound)
        masks = [
            builder.fcmp_ordered("<=", vector, program.splat(limits[place - first], lanes))
            for place, vector in zip(places, bounds, strict=True)
        ]
        with program.when(program.any_lane(masks)):
            passed = program.scratch(np.int64, TILE_ROWS)
            for row, mask in enumerate(masks):
                passed[row] = program.bits(mask)
            with (
                program.loop(0, (count[0] - top).at_most(TILE_ROWS)) as at,
                program.each_bit(passed[at]) as lane,
            ):
                offer(listed[top + at], panel + lane)

    with program.loop(0, program.integer("groups")) as group:
        first, last, home = starts[group], starts[group + 1], visits[group * cells]
        with program.loop(first, last) as place:
            limit = sink.limit(queries[place].at_least(0))
            unmet = Scalar(program, limit.value.type(np.nan))
            limits[place - first] = (queries[place] > -1).choose(limit, unmet)
        with program.loop(group * cells, (group + 1) * cells) as visit:
            cell, count[0] = visits[visit], program.index(0)
            stop = (cell < home).choose(first, last) if halved else last
            with program.loop(first, stop, GROUP_LANES) as block:
                list_visitors()
            with (
                program.when(count[0] > 0),
                program.loop(cell_starts[cell], cell_starts[cell + 1], lanes) as panel,
                program.loop(0, count[0], TILE_ROWS) as top,
            ):
                places = [listed[(top + row).at_most(count[0] - 1)] for row in range(TILE_ROWS)]
                search_panel()
