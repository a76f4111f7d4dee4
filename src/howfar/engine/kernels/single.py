"""The kernels for a query or two, whose lanes hold the columns of one pair, or rows in 8 bits.

It is for sums of integers, whose order does not matter. Items that a rule bars are never read.
"""

import math
from typing import Any

import numpy as np

from howfar.engine.kernels.expr import End, Expr
from howfar.engine.kernels.jit import BYTES_AHEAD, CACHE_LINE, target
from howfar.engine.kernels.lower import Lowering, fold_step
from howfar.engine.kernels.program import Array, Program, Value, pair_products
from howfar.engine.kernels.sinks import Heap, Sink

_LISTED, _AHEAD = 2048, 10  # items


def pair_score(
    program: Program,
    formula: Expr,
    fold: Expr,
    items: dict[End, Value],
    width_name: str,
    upcoming: Value | None = None,
) -> Value:
    """One pair's score, with its columns in the lanes. `fold` is the formula's one sum, of int32.

    The right item `upcoming` is fetched into the cache meanwhile.
    """
    lanes, width = target().register_bytes // 4, program.integer(width_name)
    total, running = program.variable(0, np.int32, lanes), Expr("running", np.int32, *fold.args)

    def cells_of(side: End, item: Value) -> Array:
        return program.array(f"{side}.{fold.detail}", np.int32) + item * width

    def read_cells(side: End, *_: Any) -> Value:
        return cells_of(side, items[side]).load(at, lanes, mask)

    def read_item(side: End, name: str, dtype: np.dtype[Any], *_: Any) -> Value:
        return program.array(f"{side}.{name}", dtype).load(items[side], 1)

    for at, mask in program.vectors(width, lanes):  # noqa: B007 - `read_cells` reads the mask
        if upcoming is not None:
            cells_of("right", upcoming).prefetch(at)
        lowering = Lowering(program, read_cells, lanes)
        # Added apart from the total, so that no step waits for the one before.
        lowering.known[running.key, 0] = program.value(0, np.int32, lanes)
        total.value += lowering.tile(fold_step(fold, running))[0]
    lowering = Lowering(program, read_item)
    lowering.known[fold.key, 0] = total.value.sum().spread(1)
    return lowering.tile(formula)[0].lane()


def write_rowwise(
    program: Program, sink_type: type[Sink], barred: bool, formula: Expr, fold: Expr
) -> None:
    """Score `rows` rows against `columns` items. `fold` is the one sum in the formula."""
    sink, listed = sink_type(program, formula.dtype, barred), program.scratch(np.int64, _LISTED)
    rows, columns = map(program.integer, ("rows", "columns"))
    with program.loop(0, columns, _LISTED) as start, program.loop(0, rows) as row:
        count = program.variable(0)
        with program.loop(start, (start + _LISTED).at_most(columns)) as column:
            listed[count.value] = column
            is_barred = sink.in_own_group(row, column) if barred else program.value(False, bool)
            count.value = is_barred.choose(count.value, count.value + 1)
        with program.loop(0, count.value) as place:
            items: dict[End, Value] = {"left": row, "right": listed[place]}
            upcoming = listed[(place + _AHEAD).at_most(count.value - 1)]
            score = pair_score(program, formula, fold, items, f"width.{fold.detail}", upcoming)
            with program.when(~(score > sink.limit(row)), likely=False):
                sink.offer(row, listed[place], score)


# The kernel that bounds one query's distance to rows in 8 bits, in two stages.
#
# The leading columns of all rows are read in panels. The rest is read only of the rows that may
# still be among the nearest. Sums are in no fixed order, so nothing here is ever reported.


LANES = 64
_ROWS_AHEAD = 6  # rows of the second stage that are fetched in advance
# Rounding seldom moves a row straight toward the query. If it does, the caller asks again.
_LIKELY_SHARE = 0.25


def write_staged(program: Program) -> None:
    """List those of the first `rows` rows whose lower bound is within the radius.

    The radius is the largest in a heap of the lowest likely distances, plus the `margin`, or else
    the `least` radius if that is more. The query has the steps folded in, and is doubled and
    negated. Its leading columns are also given as `whole` numbers of a `unit`.
    """
    rows, leading, trailing = map(program.integer, ("rows", "leading", "trailing"))
    query, settings, squares, rests, errors, partial, bounds = (
        program.array(name, np.float32)
        for name in ("query", "settings", "squares", "rests", "errors", "partial", "bounds")
    )
    own_squares, own_rest, margin, least, unit = (settings[at] for at in range(5))
    found, count, listed = map(program.array, ("found", "count", "listed"))
    heap, rest = Heap.numbered(program, np.float32, program.value(0)), program.array("rest", "i1")

    def leading_products(panel: Array) -> Value:
        """Two columns at a time, as whole numbers."""
        total = program.variable(0, np.int32, LANES)
        with program.loop(0, leading, 2) as column:
            for offset in range(0, 2 * LANES, CACHE_LINE):
                panel.prefetch(column * LANES + (BYTES_AHEAD + offset))
            factors = program.array("whole", np.int16).load(column, 2).pick([0, 1] * LANES)
            total.value += pair_products(panel.load(column * LANES, 2 * LANES), factors)
        return total.value.astype(np.float32) * unit

    def trailing_product(cells: Array) -> Value:
        total = program.variable(0, np.float32, LANES)
        with program.loop(0, trailing, LANES) as column:
            vector = cells.load(column, LANES).astype(np.float32)
            factors = query.load(leading + column, LANES)
            total.value = program.math("fmuladd", factors, vector, total.value)
        return total.value.sum()

    def radius() -> Value:
        return (heap[0][0] + margin).at_least(least)

    def leading_bounds(first: Value) -> Value:
        """Of the squares. The two rests cannot point more alike than in one direction."""
        so_far = partial.load(first, LANES)
        return program.math("fmuladd", own_rest.spread(LANES), rests.load(first, LANES), so_far)

    def finish(row: Value) -> None:
        total = partial[row] + trailing_product(rest + row * trailing)
        distance = program.math("sqrt", total.at_least(0))
        partial[row] = math.nan  # so that it is finished only once
        with program.when(distance - errors[row] <= radius()):
            found[count[0]], bounds[count[0]] = row, distance - errors[row]
            count[0] += 1
            heap.offer((distance + errors[row] * _LIKELY_SHARE, row))

    lowest = program.variable(math.inf, np.float32, LANES)
    lowest_in = program.scratch(np.int32, LANES)
    lowest_in[0] = program.value(-1, np.int32, LANES)
    with program.loop(0, rows, LANES) as first:
        so_far = leading_products(program.array("panels", np.int8) + first * leading)
        partial[first] = so_far + (squares.load(first, LANES) + own_squares)
        is_lower = (panel_bounds := leading_bounds(first)) < lowest.value
        lowest.value = is_lower.choose(panel_bounds, lowest.value)
        lowest_in[0] = is_lower.choose(first.astype(np.int32), lowest_in.load(0, LANES))
    # The best row of each lane comes first, which leaves a radius close to the last.
    with program.loop(0, LANES) as lane, program.when(lowest_in[lane] > -1):
        finish(lowest_in[lane].astype(np.int64) + lane)

    waiting = program.variable(0)
    with program.loop(0, rows, LANES) as first:
        reach = radius() + errors.load(first, LANES)
        with program.each_bit((leading_bounds(first) <= reach * reach).bits()) as lane:
            listed[waiting.value], waiting.value = first + lane, waiting.value + 1
    with program.loop(0, waiting.value) as at:
        upcoming = rest + listed[(at + _ROWS_AHEAD).at_most(waiting.value - 1)] * trailing
        with program.loop(0, trailing, CACHE_LINE) as column:
            upcoming.prefetch(column)
        finish(listed[at])
