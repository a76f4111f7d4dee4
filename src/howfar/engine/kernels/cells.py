"""The kernel shape for cells: groups of near queries visit the cells that may matter to them.

A pair passes three bounds, each dearer and tighter than the last: its cell's, that of the two short
rows, and that of the whole rows. Only the last is ever handed to the sink.
"""

from typing import Any

import numpy as np

from howfar.engine.kernels.dense import TILE_ROWS
from howfar.engine.kernels.expr import End, Expr
from howfar.engine.kernels.jit import target
from howfar.engine.kernels.lower import ANY_WIDTHS, Lowering, over_panel
from howfar.engine.kernels.program import Program, Value, any_lane
from howfar.engine.kernels.single import pair_score
from howfar.engine.kernels.sinks import Sink

GROUP_LANES = 16
"""A group of queries is filled up to a multiple of this."""
MOST_IN_A_GROUP = 512


def cell_lanes() -> int:
    """The rows in a panel of short rows. A cell is filled up to a multiple of this."""
    return 2 * target().register_bytes // 4


def write_cells(
    program: Program,
    sink_type: type[Sink],
    barred: bool,
    cell_bound: Expr,
    short_bound: Expr,
    whole_bound: Expr,
    whole_sum: Expr,
    halved: bool,
) -> None:
    """Search for `groups` groups of queries. Those of group g lie at starts[g]:starts[g + 1].

    The query at a place is the sink's row queries[place], and the item at a place its column
    order[place]. Spare places hold -1. Group g takes the `cells` cells in the order of its row of
    `visits`. `whole_sum` is the one sum in `whole_bound`, and all bounds are float32.
    If `halved`, the two sides are one, and each pair is looked at from one end only.
    """
    lanes, sink = cell_lanes(), sink_type(program, np.dtype("f4"), barred)
    starts, queries, visits = map(program.array, ("starts", "queries", "visits"))
    cell_starts, order = map(program.array, ("cell_starts", "order"))
    limits = program.scratch(np.float32, MOST_IN_A_GROUP)
    listed, count = program.scratch(np.int64, MOST_IN_A_GROUP), program.variable()
    cells = program.integer("cells")

    def read_for_cell(side: End, part: str, dtype: np.dtype[Any], _: int, at: Value) -> Value:
        width = ANY_WIDTHS.of(program, part)
        if side == "left":
            points = program.array(f"query.{part}", dtype)
            return points.load(block * width + at * GROUP_LANES, GROUP_LANES)
        position = visit if part == "apart" else cell * width + at
        return program.array(f"cell.{part}", dtype)[position]

    def list_visitors() -> None:
        bounds = Lowering(program, read_for_cell, GROUP_LANES).tile(cell_bound)[0]
        may_gain = bounds <= limits.load(block - first, GROUP_LANES)
        with program.each_bit(may_gain.bits()) as lane:
            listed[count.value], count.value = block + lane, count.value + 1

    def offer(place: Value, item: Value) -> None:
        row, column = queries[place], order[item]
        with program.when(column > -1):
            items: dict[End, Value] = {"left": place, "right": item}
            bound = pair_score(program, whole_bound, whole_sum, items, "whole_width")
            ends = row, column
            if halved:  # within its own cell, a pair is met from both ends
                swapped = (cell > home) & (column < row)
                ends = swapped.choose(column, row), swapped.choose(row, column)
            sink.offer(*ends, bound)
            limits[place - first] = sink.limit(row)

    def search_panel() -> None:
        lowering = over_panel(sink, places, panel, lanes, ANY_WIDTHS, "short.left", "short.right")
        bounds = zip(places, lowering.tile(short_bound), strict=True)
        masks = [vector <= limits[place - first] for place, vector in bounds]
        with program.when(any_lane(masks)):
            passed = program.scratch(np.int64, TILE_ROWS)
            for row, mask in enumerate(masks):
                passed[row] = mask.bits()
            with (
                program.loop(0, (count.value - top).at_most(TILE_ROWS)) as at,
                program.each_bit(passed[at]) as lane,
            ):
                offer(listed[top + at], panel + lane)

    with program.loop(0, program.integer("groups")) as group:
        first, last, home = starts[group], starts[group + 1], visits[group * cells]
        with program.loop(first, last) as place:
            limit = sink.limit(queries[place].at_least(0))
            limits[place - first] = (queries[place] > -1).choose(limit, np.nan)
        with program.loop(group * cells, (group + 1) * cells) as visit:
            cell, count.value = visits[visit], program.value(0)
            stop = (cell < home).choose(first, last) if halved else last
            with program.loop(first, stop, GROUP_LANES) as block:
                list_visitors()
            with (
                program.when(count.value > 0),
                program.loop(cell_starts[cell], cell_starts[cell + 1], lanes) as panel,
                program.loop(0, count.value, TILE_ROWS) as top,
            ):
                places = [listed[(top + row).at_most(count.value - 1)] for row in range(TILE_ROWS)]
                search_panel()
