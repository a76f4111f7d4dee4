"""The kernel shape for a query or two: the lanes hold the columns of one pair.

It is for sums of integers, whose order does not matter. Items that a rule bars are never read.
"""

from typing import Any

import numpy as np

from howfar.kernels.cpu import target
from howfar.kernels.expr import End, Expr
from howfar.kernels.lower import Lowering, Widths, fold_step
from howfar.kernels.program import Array, Program, Scalar, llvm_type
from howfar.kernels.sinks import Sink

_LISTED, _AHEAD = 2048, 10  # items


def write_rowwise(
    program: Program, formula: Expr, fold: Expr, sink_type: type[Sink], barred: bool
) -> None:
    """Score `rows` rows against `columns` items. `fold` is the one sum in the formula."""
    builder, sink, lanes = (
        program.builder,
        sink_type(program, formula.dtype, 1),
        target().register_bytes // 4,
    )
    part, width, columns = (
        fold.detail,
        program.integer(f"width.{fold.detail}"),
        program.integer("columns"),
    )
    listed, count = program.scratch(np.int64, _LISTED), program.scratch(np.int64)
    numbers = llvm_type(np.int64, lanes)(list(range(lanes)))
    in_last_vector = builder.icmp_signed("<", numbers, program.splat(width & (lanes - 1), lanes))

    def cells_of(side: End, item: Scalar) -> Array:
        return program.array(f"{side}.{part}", np.int32) + item * width

    def summed(items: dict[End, Scalar], upcoming: Scalar) -> Scalar:
        total, running = (
            program.variable(llvm_type(np.int32, lanes)(None)),
            Expr("running", np.int32, *fold.args),
        )

        def add(at: Scalar, mask: Any) -> None:
            def read(side: End, *_: Any) -> Any:
                own = cells_of(side, items[side])
                return own.load(at, lanes) if mask is None else own.load_where(at, mask)

            cells_of("right", upcoming).prefetch(at)
            lowering = Lowering(program, read, 1, lanes, Widths(False, ()))
            lowering.known[running.key, 0] = builder.load(total)
            builder.store(lowering.tile(fold_step(fold, running))[0], total)

        with program.loop(0, width & -lanes, lanes) as at:
            add(at, None)
        with program.when((width & (lanes - 1)) > 0):
            add(width & -lanes, in_last_vector)
        return program.across(builder.load(total), builder.add)

    def score(items: dict[End, Scalar], upcoming: Scalar) -> Scalar:
        def read(side: End, name: str, dtype: np.dtype[Any], *_: Any) -> Any:
            return program.array(f"{side}.{name}", dtype).load(items[side], 1)

        lowering = Lowering(program, read, 1, 1, Widths(False, ()))
        lowering.known[fold.key, 0] = program.splat(summed(items, upcoming), 1)
        return program.lane(lowering.tile(formula)[0])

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
            found = score(
                {"left": row, "right": listed[place]},
                listed[(place + _AHEAD).at_most(count[0] - 1)],
            )
            with program.when(~(found > sink.limit(row)), likely=False):
                sink.offer(row, listed[place], found, barred)
