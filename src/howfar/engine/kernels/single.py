"""The kernels for a query or two, whose lanes hold the columns of one pair, or rows in 8 bits.

It is for sums of integers, whose order does not matter. Items that a rule bars are never read.
"""

import math
from typing import Any

import numpy as np

from howfar.engine.kernels.expr import End, Expr
from howfar.engine.kernels.jit import BYTES_AHEAD, CACHE_LINE, target
from howfar.engine.kernels.lower import Lowering, Widths, fold_step
from howfar.engine.kernels.program import INDEX, LANE, Array, Program, Scalar, llvm_type
from howfar.engine.kernels.sinks import Heap, Sink

_LISTED, _AHEAD = 2048, 10  # items


def pair_score(
    program: Program,
    formula: Expr,
    fold: Expr,
    items: dict[End, Scalar],
    width_name: str,
    upcoming: Scalar | None = None,
) -> Scalar:
    """One pair's score, with its columns in the lanes. `fold` is the formula's one sum, of int32.

    The right item `upcoming` is fetched into the cache meanwhile.
    """
    builder, lanes, width = (
        program.builder,
        target().register_bytes // 4,
        program.integer(width_name),
    )
    total, running = (
        program.variable(llvm_type(np.int32, lanes)(None)),
        Expr("running", np.int32, *fold.args),
    )

    def cells_of(side: End, item: Scalar) -> Array:
        return program.array(f"{side}.{fold.detail}", np.int32) + item * width

    def add(at: Scalar, mask: Any) -> None:
        def read(side: End, *_: Any) -> Any:
            cells = cells_of(side, items[side])
            return cells.load(at, lanes) if mask is None else cells.load_where(at, mask)

        if upcoming is not None:
            cells_of("right", upcoming).prefetch(at)
        lowering = Lowering(program, read, 1, lanes, Widths(False, ()))
        # Added apart from the total, so that no step waits for the one before.
        lowering.known[running.key, 0] = llvm_type(np.int32, lanes)(None)
        builder.store(
            builder.add(builder.load(total), lowering.tile(fold_step(fold, running))[0]), total
        )

    def read_item(side: End, name: str, dtype: np.dtype[Any], *_: Any) -> Any:
        return program.array(f"{side}.{name}", dtype).load(items[side], 1)

    with program.loop(0, width & -lanes, lanes) as at:
        add(at, None)
    with program.when((width & (lanes - 1)) > 0):
        numbers = llvm_type(np.int64, lanes)(list(range(lanes)))
        add(
            width & -lanes,
            builder.icmp_signed("<", numbers, program.splat(width & (lanes - 1), lanes)),
        )
    lowering = Lowering(program, read_item, 1, 1, Widths(False, ()))
    lowering.known[fold.key, 0] = program.splat(program.across(builder.load(total), builder.add), 1)
    return program.lane(lowering.tile(formula)[0])


def write_rowwise(
    program: Program, formula: Expr, fold: Expr, sink_type: type[Sink], barred: bool
) -> None:
    """Score `rows` rows against `columns` items. `fold` is the one sum in the formula."""
    sink, columns = sink_type(program, formula.dtype, 1), program.integer("columns")
    listed, count = program.scratch(np.int64, _LISTED), program.scratch(np.int64)
    with (
        program.loop(0, columns, _LISTED) as start,
        program.loop(0, program.integer("rows")) as row,
    ):
        count[0] = program.index(0)
        with program.loop(start, (start + _LISTED).at_most(columns)) as column:
            listed[count[0]] = column
            if barred:
                is_barred = program.array("right_groups", np.int64)[column].equals(
                    program.array("left_groups", np.int64)[row]
                )
                count[0] = is_barred.choose(count[0], count[0] + 1)
            else:
                count[0] = count[0] + 1
        with program.loop(0, count[0]) as place:
            found = pair_score(
                program,
                formula,
                fold,
                {"left": row, "right": listed[place]},
                f"width.{fold.detail}",
                listed[(place + _AHEAD).at_most(count[0] - 1)],
            )
            with program.when(~(found > sink.limit(row)), likely=False):
                sink.offer(row, listed[place], found, barred)


# The kernel that bounds one query's distance to rows in 8 bits, in two stages.
#
# The leading columns of all rows are read in panels. The rest is read only of the rows that may
# still be among the nearest. Sums are in no fixed order, so nothing here is ever reported.


LANES = 64
_ROWS_AHEAD = 6  # rows of the second stage that are fetched in advance


def write_staged(program: Program) -> None:
    """List those of the first `rows` rows whose lower bound is within the radius.

    The radius is the largest in a heap of the lowest likely distances, plus the `margin`, or else
    the `least` radius if that is more. The query has the steps folded in, and is doubled and
    negated. Its leading columns are also given as `whole` numbers of a `unit`.
    """
    builder, vector = program.builder, llvm_type(np.float32, LANES)
    rows, leading, trailing = map(program.integer, ("rows", "leading", "trailing"))
    query, settings, squares, rests, errors, partial, bounds = (
        program.array(name, np.float32)
        for name in ("query", "settings", "squares", "rests", "errors", "partial", "bounds")
    )
    own_squares, own_rest, margin, least, unit = (settings[at] for at in range(5))
    found, count, listed = (program.array(n, np.int64) for n in ("found", "count", "listed"))
    heap, rest = Heap.numbered(program, np.float32, program.index(0)), program.array("rest", "i1")

    # Rounding seldom moves a row straight toward the query. If it does, the caller asks again.
    likely_share = Scalar(program, llvm_type(np.float32)(0.25))

    def multiply_add(a: Any, b: Any, c: Any) -> Any:
        return program.intrinsic(f"llvm.fmuladd.v{LANES}f32", vector, a, b, c)

    def leading_products(panel: Array) -> Any:
        """Two columns at a time, as whole numbers. Compilers know this shape as one instruction."""
        words, wide = llvm_type(np.int32, LANES), llvm_type(np.int32, 2 * LANES)
        total = program.variable(words(None))
        with program.loop(0, leading, 2) as column:
            for offset in range(0, 2 * LANES, CACHE_LINE):
                panel.prefetch(column * LANES + (BYTES_AHEAD + offset))
            two = program.array("whole", np.int16).load(column, 2)
            factors = builder.sext(program.lanes_of(two, [0, 1] * LANES), wide)
            terms = builder.mul(builder.sext(panel.load(column * LANES, 2 * LANES), wide), factors)
            halves = (program.lanes_of(terms, range(first, 2 * LANES, 2)) for first in (0, 1))
            builder.store(builder.add(builder.load(total), builder.add(*halves)), total)
        return builder.fmul(builder.sitofp(builder.load(total), vector), program.splat(unit, LANES))

    def trailing_product(cells: Array) -> Scalar:
        total = program.variable(vector(None))
        with program.loop(0, trailing, LANES) as column:
            own = builder.sitofp(cells.load(column, LANES), vector)
            factors = query.load(leading + column, LANES)
            builder.store(multiply_add(factors, own, builder.load(total)), total)
        return program.across(builder.load(total), builder.fadd)

    def radius() -> Scalar:
        return (heap[0][0] + margin).at_least(least)

    def leading_bounds(first: Scalar) -> Any:
        """Of the squares. The two rests cannot point more alike than in one direction."""
        so_far = partial.load(first, LANES)
        return multiply_add(program.splat(own_rest, LANES), rests.load(first, LANES), so_far)

    def finish(row: Scalar) -> None:
        total = (partial[row] + trailing_product(rest + row * trailing)).at_least(0).value
        distance = Scalar(program, program.intrinsic("llvm.sqrt.f32", total.type, total))
        partial[row] = Scalar(program, total.type(math.nan))  # so that it is finished only once
        with program.when(distance - errors[row] <= radius()):
            found[count[0]], bounds[count[0]] = row, distance - errors[row]
            count[0] = count[0] + 1
            heap.offer((distance + errors[row] * likely_share, row))

    lowest, lowest_in = program.variable(vector(math.inf)), program.scratch(np.int32, LANES)
    lowest_in.store(0, llvm_type(np.int32, LANES)(-1))
    with program.loop(0, rows, LANES) as first:
        panel = program.array("panels", np.int8) + first * leading
        so_far = leading_products(panel)
        lengths = builder.fadd(squares.load(first, LANES), program.splat(own_squares, LANES))
        partial.store(first, builder.fadd(so_far, lengths))
        is_lower = builder.fcmp_ordered("<", own := leading_bounds(first), builder.load(lowest))
        builder.store(builder.select(is_lower, own, builder.load(lowest)), lowest)
        here = program.splat(Scalar(program, builder.trunc(first.value, LANE)), LANES)
        lowest_in.store(0, builder.select(is_lower, here, lowest_in.load(0, LANES)))
    # The best row of each lane comes first, which leaves a radius close to the last.
    with program.loop(0, program.index(LANES)) as lane, program.when(lowest_in[lane] > -1):
        finish(lowest_in[lane].widened() + lane)

    waiting = program.scratch(np.int64)
    waiting[0] = program.index(0)
    with program.loop(0, rows, LANES) as first:
        reach = builder.fadd(program.splat(radius(), LANES), errors.load(first, LANES))
        is_near = builder.fcmp_ordered("<=", leading_bounds(first), builder.fmul(reach, reach))
        with program.each_bit(Scalar(program, builder.bitcast(is_near, INDEX))) as lane:
            listed[waiting[0]], waiting[0] = first + lane, waiting[0] + 1
    with program.loop(0, waiting[0]) as at:
        upcoming = rest + listed[(at + _ROWS_AHEAD).at_most(waiting[0] - 1)] * trailing
        with program.loop(0, trailing, CACHE_LINE) as column:
            upcoming.prefetch(column)
        finish(listed[at])
