"""The kernel shape for sparse rows: a fold walks the columns that either row has.

It visits them in the same order, and empties its sums at the same columns, as a dense kernel.
Columns where both rows are 0 add nothing, so the results have the same bits.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from howfar.engine.kernels.expr import End, Expr, item
from howfar.engine.kernels.lower import BLOCK_COLUMNS, Lowering, Widths, fold_step
from howfar.engine.kernels.program import LANE, Program, Scalar, llvm_type
from howfar.engine.kernels.sinks import Sink

_SIDES: tuple[End, End] = ("left", "right")
_PAST_THE_END = 2**62
NEAR_LANES = 16


class _MergeLowering(Lowering):
    """Lowers a formula's folds to a walk over two sparse rows."""

    def __init__(self, program: Program, rows: dict[End, Scalar]) -> None:
        super().__init__(program, self._read, 1, 1, Widths(blocked=False, known=()))
        self.item_rows = rows
        self.entries: dict[End, tuple[Scalar, Scalar]] = {}
        """Inside a fold: the entry that each side has reached, and whether it is in this column."""

    def _read(self, side: End, part: str, dtype: np.dtype[Any], _row: int, _at: Scalar) -> Any:
        values = self.program.array(f"{side}.{part}", dtype)
        if part != "values":
            return values.load(self.item_rows[side], 1)
        entry, is_here = self.entries[side]
        value = values.load(entry, 1)
        return self.builder.select(is_here.value, value, value.type(None))

    def span(self, side: End) -> tuple[Scalar, Scalar]:
        starts = self.program.array(f"{side}.starts", np.int64) + self.item_rows[side]
        return starts[0], starts[1]

    def column_of(self, side: End, entry: Scalar) -> Scalar:
        return self.program.array(f"{side}.columns", np.int32)[entry].widened()

    def _fold(self, node: Expr) -> list[Any]:
        program, term = self.program, node.args[0]
        self.hoist(node.args, set())
        running = Expr("running", term.dtype, *node.args)
        block = BLOCK_COLUMNS[term.dtype.name] if node.op == "sum" else _PAST_THE_END
        zero, wide = llvm_type(term.dtype, 1)(None), np.dtype(np.float64)
        partial, total = program.variable(zero), program.variable(llvm_type(wide, 1)(None))
        state = program.scratch(np.int64, 3)  # each side's next entry, and the current block
        spans = [self.span(side) for side in _SIDES]
        state[0], state[1], state[2] = spans[0][0], spans[1][0], program.index(0)

        def emptied() -> Any:
            widened = self._cast(self.builder.load(partial), term.dtype, wide)
            return self.builder.fadd(self.builder.load(total), widened)

        with program.repeat() as only_while, self._scope():
            left_over = [state[at] < spans[at][1] for at in (0, 1)]
            only_while(left_over[0] | left_over[1])
            entries = [left_over[at].choose(state[at], 0) for at in (0, 1)]
            columns = [
                left_over[at].choose(self.column_of(side, entries[at]), _PAST_THE_END)
                for at, side in enumerate(_SIDES)
            ]
            self.column = columns[0].at_most(columns[1])
            for at, side in enumerate(_SIDES):
                self.entries[side] = entries[at], columns[at].equals(self.column)
                state[at] = self.entries[side][1].choose(state[at] + 1, state[at])
            same = (self.column & -block).equals(state[2]).value
            state[2] = self.column & -block
            self.builder.store(
                self.builder.select(same, self.builder.load(total), emptied()), total
            )
            self.known[running.key, 0] = self.builder.select(same, self.builder.load(partial), zero)
            self.builder.store(self._value(fold_step(node, running), 0), partial)
        return [self._cast(emptied(), wide, node.dtype)]


def write_merged(program: Program, formula: Expr, given: Expr | None) -> None:
    """out[i] = the score of row left_rows[i] against row right_rows[i], for `count` pairs.

    `given` is a fold in the formula that the caller has computed already, into the array `given`.
    """
    with program.loop(0, program.integer("count")) as at:
        rows = {side: program.array(f"{side}_rows", np.int64)[at] for side in _SIDES}
        lowering = _MergeLowering(program, rows)
        if given is not None:
            lowering.known[given.key, 0] = program.array("given", given.dtype).load(at, 1)
        program.array("out", formula.dtype).store(at, lowering.tile(formula)[0])


def write_entries(program: Program, term: Expr) -> None:
    """out[e] = a term of the left side alone, for each stored entry e of `count` rows."""
    with program.loop(0, program.integer("count")) as row:
        lowering = _MergeLowering(program, {"left": row, "right": row})
        lowering.hoist([term], set())
        with program.loop(*lowering.span("left")) as entry:
            lowering.column = lowering.column_of("left", entry)
            lowering.entries["left"] = entry, entry.equals(entry)
            value = program.builder.extract_element(lowering.tile(term)[0], LANE(0))
            program.array("out", term.dtype).store(entry, value)


def write_products(program: Program, lanes: int) -> None:
    """`count` sparse rows times `size` dense ones in panels, in float32. Empty rows are left out.

    A panel stays in the cache while all the sparse rows pass over it.
    """
    builder, size, width = program.builder, program.integer("size"), program.integer("width")
    starts, columns = program.array("starts", np.int64), program.array("columns", np.int64)
    with program.loop(0, size, lanes) as first, program.loop(0, program.integer("count")) as row:
        panel = program.array("panels", np.float32) + first * width
        total = program.variable(llvm_type(np.float32, lanes)(None))
        with program.loop(starts[row], starts[row + 1]) as entry:
            value = program.splat(program.array("values", np.float32)[entry], lanes)
            term = builder.fmul(value, panel.load(columns[entry] * lanes, lanes))
            builder.store(builder.fadd(builder.load(total), term), total)
        with program.when(starts[row] < starts[row + 1]):
            program.array("out", np.float32).store(row * size + first, builder.load(total))


@contextmanager
def _each_posting(program: Program, row: Scalar) -> Iterator[tuple[Scalar, Scalar]]:
    """Each entry of a left row, with each entry of the right side that is in its column."""
    starts, begins, ends = (program.array(n, np.int64) for n in ("left.starts", "begins", "ends"))
    with (
        program.loop(starts[row], starts[row + 1]) as entry,
        program.loop(begins[entry], ends[entry]) as posting,
    ):
        yield entry, posting


def _add_overlaps(program: Program, row: Scalar, norm: int) -> None:
    """Into `overlaps`, by right row. The caller sets them back to 0."""
    overlaps, holders = program.array("overlaps", np.float64), program.array("holders", np.int64)
    with _each_posting(program, row) as (entry, posting):
        own = program.array("factors", np.float64)[entry]
        other = program.array("held", np.float64)[posting]
        overlaps[holders[posting]] += own.at_most(other) if norm == 1 else own * other


def write_summed(
    program: Program, formula: Expr, from_sums: Expr, sink_type: type[Sink], barred: bool
) -> None:
    """Score the `rows` of the left side, from `first_row` on, against all of the right.

    The squared distance is the sum of both rows' squares, less twice their overlap. Where that
    takes away more than three quarters, or the squares may have underflowed, the formula is used.
    """
    builder, lanes, columns = program.builder, NEAR_LANES, program.integer("columns")
    sink, overlaps = sink_type(program, formula.dtype, lanes), program.array("overlaps", np.float64)
    spilled = program.scratch(formula.dtype, lanes)

    def value(part: Expr) -> Any:
        def read(_: End, name: str, *_rest: Any) -> Any:
            return known[name]

        return Lowering(program, read, 1, lanes, Widths(False, ())).tile(part)[0]

    both, product, squares = (item("left", n, np.float64) for n in ("both", "product", "squares"))
    with program.loop(0, program.integer("rows")) as row:
        own = row + program.integer("first_row")
        _add_overlaps(program, own, 2)
        own_squares = program.splat(program.array("left_squares", np.float64)[own], lanes)
        skipped = row + program.integer("skip_from"), row + program.integer("skip_to")
        with program.loop(0, columns, lanes) as first:
            other_squares = program.array("right_squares", np.float64).load(first, lanes)
            known = {"both": builder.fadd(own_squares, other_squares)}
            known["product"] = overlaps.load(first, lanes)
            known["squares"] = value(both - 2 * product)
            overlaps.store(first, llvm_type(np.float64, lanes)(None))
            far, scores = program.bits(value(4 * squares > both + 1e-280)), value(from_sums)
            is_clear = (skipped[1] <= first) | (first + lanes <= skipped[0])
            is_whole = far.equals(-1 if barred else 2**lanes - 1) & (first + lanes <= columns)
            is_wanted = (first < skipped[0]) | (skipped[1] < first + lanes)
            with program.when(
                sink.take_tile([row], first, [scores], is_whole & is_clear) & is_wanted
            ):
                spilled.store(0, scores)
                with program.loop(0, (columns - first).at_most(lanes)) as lane:
                    with program.when(((far >> lane) & 1).equals(0)):
                        merged = _MergeLowering(program, {"left": own, "right": first + lane})
                        spilled[lane] = program.lane(merged.tile(formula)[0])
                    sink.offer(row, first + lane, spilled[lane], barred)


def write_near(
    program: Program, formula: Expr, norm: int, reach: Expr, sink_type: type[Sink], barred: bool
) -> None:
    """Search by a norm of the difference: the `rows` of the left side, from `first_row` on.

    The norm is at least both rows' own, less twice their overlap.
    """
    builder, lanes = program.builder, NEAR_LANES
    sink, overlaps = sink_type(program, formula.dtype, 1), program.array("overlaps", np.float64)
    floors, done = program.array("right_floors", np.float64), program.real(-math.inf)
    radius = program.scratch(np.float64)

    def measure_radius() -> None:
        def read(*_: Any) -> Any:
            return program.splat(sink.limit(row), 1)

        limit = Lowering(program, read, 1, 1, Widths(False, ())).tile(reach)[0]
        radius[0] = program.lane(limit) - program.array("left_floors", np.float64)[own]

    def visit(column: Scalar) -> None:
        bound = floors[column] - overlaps[column] * program.real(2)
        with program.when(~(bound > radius[0]) & ~overlaps[column].equals(done)):
            score = _MergeLowering(program, {"left": own, "right": column}).tile(formula)[0]
            sink.offer(row, column, program.lane(score), barred)
            measure_radius()
        overlaps[column] = done

    with program.loop(0, program.integer("rows")) as row:
        own = row + program.integer("first_row")
        _add_overlaps(program, own, norm)
        measure_radius()
        # Rows that overlap are the likeliest, and leave a limit that spares most of the others.
        with _each_posting(program, own) as (_, posting):
            visit(program.array("holders", np.int64)[posting])
        with program.loop(0, program.integer("columns"), lanes) as first:
            bounds = builder.fsub(floors.load(first, lanes), overlaps.load(first, lanes))
            within = builder.fcmp_unordered("<=", bounds, program.splat(radius[0], lanes))
            with (
                program.each_bit(program.bits(within)) as lane,
                program.when(first + lane < program.integer("columns")),
            ):
                visit(first + lane)
            overlaps.store(first, llvm_type(np.float64, lanes)(None))
