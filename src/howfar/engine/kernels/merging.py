"""The kernel shape for sparse rows: a fold walks the columns that either row has.

It visits them in the same order, and empties its sums at the same columns, as a dense kernel.
Columns where both rows are 0 add nothing, so the results have the same bits.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from howfar.engine.kernels.expr import End, Expr
from howfar.engine.kernels.lower import BLOCK_COLUMNS, Lowering, evaluate, fold_step
from howfar.engine.kernels.program import Program, Value
from howfar.engine.kernels.sinks import Sink

_SIDES: tuple[End, End] = ("left", "right")
_PAST_THE_END = 2**62
NEAR_LANES = 16


class _MergeLowering(Lowering):
    """Lowers a formula's folds to a walk over two sparse rows."""

    def __init__(self, program: Program, rows: dict[End, Value]) -> None:
        super().__init__(program, self._read)
        self.item_rows = rows
        self.entries: dict[End, tuple[Value, Value]] = {}
        """Inside a fold: the entry that each side has reached, and whether it is in this column."""

    def _read(self, side: End, part: str, dtype: np.dtype[Any], _row: int, _at: Value) -> Value:
        values = self.program.array(f"{side}.{part}", dtype)
        if part != "values":
            return values.load(self.item_rows[side], 1)
        entry, is_here = self.entries[side]
        return is_here.choose(values.load(entry, 1), 0)

    def span(self, side: End) -> tuple[Value, Value]:
        starts = self.program.array(f"{side}.starts") + self.item_rows[side]
        return starts[0], starts[1]

    def column_of(self, side: End, entry: Value) -> Value:
        return self.program.array(f"{side}.columns", np.int32)[entry].astype(np.int64)

    def _fold(self, node: Expr) -> list[Value]:
        program, term = self.program, node.args[0]
        self.hoist(node.args, set())
        running = Expr("running", term.dtype, *node.args)
        block = BLOCK_COLUMNS[term.dtype.name] if node.op == "sum" else _PAST_THE_END
        partial, total = program.variable(0, term.dtype, 1), program.variable(0, np.float64, 1)
        starts, stops = zip(*map(self.span, _SIDES), strict=True)
        following, last_block = list(map(program.variable, starts)), program.variable(0)

        def emptied() -> Value:
            return total.value + partial.value.astype(np.float64, is_signed=False)

        with program.repeat() as only_while, self._scope():
            left_over = [following[at].value < stops[at] for at in (0, 1)]
            only_while(left_over[0] | left_over[1])
            entries = [left_over[at].choose(following[at].value, 0) for at in (0, 1)]
            columns = [
                left_over[at].choose(self.column_of(side, entries[at]), _PAST_THE_END)
                for at, side in enumerate(_SIDES)
            ]
            self.column = columns[0].at_most(columns[1])
            for side, entry, column, place in zip(_SIDES, entries, columns, following, strict=True):
                self.entries[side] = entry, (is_here := column.equals(self.column))
                place.value = is_here.choose(place.value + 1, place.value)
            in_same_block = (self.column & -block).equals(last_block.value)
            last_block.value = self.column & -block
            total.value = in_same_block.choose(total.value, emptied())
            self.known[running.key, 0] = in_same_block.choose(partial.value, 0)
            partial.value = self._value(fold_step(node, running), 0)
        return [emptied().astype(node.dtype)]


def write_merged(program: Program, formula: Expr, given: Expr | None) -> None:
    """out[i] = the score of row left_rows[i] against row right_rows[i], for `count` pairs.

    `given` is a fold in the formula that the caller has computed already, into the array `given`.
    """
    with program.loop(0, program.integer("count")) as at:
        rows = {side: program.array(f"{side}_rows")[at] for side in _SIDES}
        lowering = _MergeLowering(program, rows)
        if given is not None:
            lowering.known[given.key, 0] = program.array("given", given.dtype).load(at, 1)
        program.array("out", formula.dtype)[at] = lowering.tile(formula)[0]


def write_entries(program: Program, term: Expr) -> None:
    """out[e] = a term of the left side alone, for each stored entry e of `count` rows."""
    with program.loop(0, program.integer("count")) as row:
        lowering = _MergeLowering(program, {"left": row, "right": row})
        lowering.hoist([term], set())
        with program.loop(*lowering.span("left")) as entry:
            lowering.column = lowering.column_of("left", entry)
            lowering.entries["left"] = entry, entry.equals(entry)
            program.array("out", term.dtype)[entry] = lowering.tile(term)[0].lane()


def write_products(program: Program, lanes: int) -> None:
    """`count` sparse rows times `size` dense ones in panels, in float32. Empty rows are left out.

    A panel stays in the cache while all the sparse rows pass over it.
    """
    size, width = program.integer("size"), program.integer("width")
    starts, columns = program.array("starts"), program.array("columns")
    with program.loop(0, size, lanes) as first, program.loop(0, program.integer("count")) as row:
        panel = program.array("panels", np.float32) + first * width
        total = program.variable(0, np.float32, lanes)
        with program.loop(starts[row], starts[row + 1]) as entry:
            value = program.array("values", np.float32)[entry]
            total.value += value * panel.load(columns[entry] * lanes, lanes)
        with program.when(starts[row] < starts[row + 1]):
            program.array("out", np.float32)[row * size + first] = total.value


@contextmanager
def _each_posting(program: Program, row: Value) -> Iterator[tuple[Value, Value]]:
    """Each entry of a left row, with each entry of the right side that is in its column."""
    starts, begins, ends = map(program.array, ("left.starts", "begins", "ends"))
    with (
        program.loop(starts[row], starts[row + 1]) as entry,
        program.loop(begins[entry], ends[entry]) as posting,
    ):
        yield entry, posting


def _add_overlaps(program: Program, row: Value, norm: int) -> None:
    """Into `overlaps`, by right row. The caller sets them back to 0."""
    overlaps, holders = program.array("overlaps", np.float64), program.array("holders")
    with _each_posting(program, row) as (entry, posting):
        own = program.array("factors", np.float64)[entry]
        other = program.array("held", np.float64)[posting]
        overlaps[holders[posting]] += own.at_most(other) if norm == 1 else own * other


def write_summed(
    program: Program, sink_type: type[Sink], barred: bool, formula: Expr, from_sums: Expr
) -> None:
    """Score the `rows` of the left side, from `first_row` on, against all of the right.

    The squared distance is the sum of both rows' squares, less twice their overlap. Where that
    takes away more than three quarters, or the squares may have underflowed, the formula is used.
    """
    lanes, columns = NEAR_LANES, program.integer("columns")
    sink = sink_type(program, formula.dtype, barred, lanes)
    overlaps, spilled = program.array("overlaps", np.float64), program.scratch(formula.dtype, lanes)

    with program.loop(0, program.integer("rows")) as row:
        own = row + program.integer("first_row")
        _add_overlaps(program, own, 2)
        own_squares = program.array("left_squares", np.float64)[own]
        skipped = row + program.integer("skip_from"), row + program.integer("skip_to")
        with program.loop(0, columns, lanes) as first:
            both = own_squares + program.array("right_squares", np.float64).load(first, lanes)
            product = overlaps.load(first, lanes)
            squares = both - product * 2
            overlaps[first] = program.value(0, np.float64, lanes)
            far = (squares * 4 > both + 1e-280).bits()
            scores = evaluate(program, from_sums, {"squares": squares, "product": product}, lanes)
            is_clear = (skipped[1] <= first) | (first + lanes <= skipped[0])
            is_whole = far.equals(-1 if barred else 2**lanes - 1) & (first + lanes <= columns)
            is_wanted = (first < skipped[0]) | (skipped[1] < first + lanes)
            pending = sink.take_tile([row], first, [scores], is_whole & is_clear)
            with program.when(pending & is_wanted):
                spilled[0] = scores
                with program.loop(0, (columns - first).at_most(lanes)) as lane:
                    with program.when(((far >> lane) & 1).equals(0)):
                        merged = _MergeLowering(program, {"left": own, "right": first + lane})
                        spilled[lane] = merged.tile(formula)[0].lane()
                    sink.offer(row, first + lane, spilled[lane])


def write_near(
    program: Program, sink_type: type[Sink], barred: bool, formula: Expr, norm: int, reach: Expr
) -> None:
    """Search by a norm of the difference: the `rows` of the left side, from `first_row` on.

    The norm is at least both rows' own, less twice their overlap.
    """
    sink, lanes, done = sink_type(program, formula.dtype, barred), NEAR_LANES, -math.inf
    overlaps, floors = (program.array(name, np.float64) for name in ("overlaps", "right_floors"))
    radius, columns = program.variable(0, np.float64), program.integer("columns")

    def measure_radius() -> None:
        limit = evaluate(program, reach, {"limit": sink.limit(row)})
        radius.value = limit - program.array("left_floors", np.float64)[own]

    def visit(column: Value) -> None:
        bound = floors[column] - overlaps[column] * 2
        with program.when(~(bound > radius.value) & ~overlaps[column].equals(done)):
            score = _MergeLowering(program, {"left": own, "right": column}).tile(formula)[0]
            sink.offer(row, column, score.lane())
            measure_radius()
        overlaps[column] = done

    with program.loop(0, program.integer("rows")) as row:
        own = row + program.integer("first_row")
        _add_overlaps(program, own, norm)
        measure_radius()
        # Rows that overlap are the likeliest, and leave a limit that spares most of the others.
        with _each_posting(program, own) as (_, posting):
            visit(program.array("holders")[posting])
        with program.loop(0, columns, lanes) as first:
            within = ~(floors.load(first, lanes) - overlaps.load(first, lanes) > radius.value)
            with program.each_bit(within.bits()) as lane, program.when(first + lane < columns):
                visit(first + lane)
            overlaps[first] = program.value(0, np.float64, lanes)
