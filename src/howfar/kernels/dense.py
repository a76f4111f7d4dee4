"""The two kernel shapes for rows: every pair of two blocks, and a list of pairs."""

from typing import Any

import numpy as np

from howfar.kernels.cpu import target
from howfar.kernels.expr import End, Expr
from howfar.kernels.lower import Lowering, Widths
from howfar.kernels.program import LANE, Program, Scalar, llvm_type
from howfar.kernels.sinks import Sink

TILE_ROWS = 4
_PAIRED_LANES = 8


def panel_lanes(formula: Expr) -> int:
    """How many items of the right side one tile takes: as many as its accumulators have lanes."""
    folded = [np.dtype(dtype) for _, dtype in formula.folds]
    widest = max((dtype.itemsize for dtype in folded), default=8)
    # Bit counts are short folds, and in a smaller tile the divisions overlap the next one.
    vectors = 2 if set(folded) == {np.dtype(np.uint64)} else target().vectors_per_row
    return min(64, vectors * target().register_bytes // widest)


def write_tiles(
    program: Program, formula: Expr, sink_type: type[Sink], lanes: int, widths: Widths, barred: bool
) -> None:
    """Score `rows` rows of the left side against `columns` items of the right, packed in panels.

    Row i leaves out the columns from i + skip_from up to, but not including, i + skip_to.
    If `barred`, it also leaves out those of its own group, and those before first_columns[i].
    Where a score is NaN, its column goes to undefined[i].
    """
    count, columns = program.integer("rows"), program.integer("columns")
    stretch, skip_from, skip_to = map(program.integer, ("stretch", "skip_from", "skip_to"))
    sink = sink_type(program, formula.dtype, lanes)

    def read(side: End, part: str, dtype: np.dtype[Any], row: int, at: Scalar) -> Any:
        if part == "limit":
            return program.splat(sink.limit(rows[row]), lanes)
        values, width = program.array(f"{side}.{part}", dtype), widths.of(program, part)
        if side == "left":
            return program.splat((values + rows[row] * width)[at], lanes)
        return (values + column * width).load(at * lanes, lanes)

    def finish(scores: list[Any]) -> None:
        inside = (top + TILE_ROWS <= count) & (column + lanes <= columns)
        clear = (rows[-1] + skip_to <= column) | (column + lanes <= top + skip_from)
        pending = sink.take_tile(rows, column, scores, inside & clear)
        halves = zip(scores[::2], scores[1::2], strict=True)
        undefined = [program.builder.fcmp_unordered("uno", *two) for two in halves]
        with program.when(pending | program.any_lane(undefined), likely=False):
            _write_lanes(program, sink, scores, top, column, pending, barred)

    # A stretch of panels stays in the cache while all the rows pass over it.
    with program.loop(0, columns, stretch) as start, program.loop(0, count, TILE_ROWS) as top:
        rows = [(top + row).at_most(count - 1) for row in range(TILE_ROWS)]
        first = (rows[-1] + skip_from <= start).choose((top + skip_to) & -lanes, start)
        with program.loop(
            first.at_least(start), (start + stretch).at_most(columns), lanes
        ) as column:
            sink.expect(rows, column)
            with Lowering(program, read, TILE_ROWS, lanes, widths).scores(formula) as scores:
                finish(scores)


def _write_lanes(
    program: Program,
    sink: Sink,
    scores: list[Any],
    top: Scalar,
    column: Scalar,
    pending: Scalar,
    barred: bool,
) -> None:
    """The rare way through a tile, lane by lane: edges, the diagonal, hits and NaN."""
    lanes = sink.lanes
    spilled = program.scratch(sink.dtype, TILE_ROWS * lanes)
    for position, vector in enumerate(scores):
        spilled.store(position * lanes, vector)

    def lanes_before(end: Scalar) -> Scalar:
        count = (end - column).at_least(0)
        return (count < 64).choose((program.index(1) << count) - 1, -1)

    with program.loop(top, (top + TILE_ROWS).at_most(program.integer("rows"))) as row:
        own = spilled + (row - top) * lanes
        vector = own.load(0, lanes)
        skipped = lanes_before(row + program.integer("skip_to"))
        skipped &= ~lanes_before(row + program.integer("skip_from"))
        if barred:
            own_group = program.splat(program.array("left_groups", np.int64)[row], lanes)
            groups = program.array("right_groups", np.int64).load(column, lanes)
            skipped |= program.bits(program.builder.icmp_signed("==", groups, own_group))
            skipped |= lanes_before(program.array("first_columns", np.int64)[row])
        real = lanes_before(program.integer("columns")) & ~skipped
        undefined = program.bits(program.builder.fcmp_unordered("uno", vector, vector)) & real
        with program.when(~undefined.equals(0)):
            program.array("undefined", np.int64)[row] = (
                program.integer("first_column") + column + undefined.lowest_bit()
            )
        wanted = program.bits(sink.wanted(row, column, vector)) & real
        with program.each_bit(pending.choose(wanted, 0)) as lane:
            sink.take(row, column + lane, own[lane])


def write_paired(program: Program, formula: Expr, widths: Widths) -> None:
    """out[i] = the score of row left_rows[i] against row right_rows[i], for `count` pairs.

    A formula that is not folded gives a row of `terms` values for each pair.
    """
    count = program.integer("count")

    def read(side: End, part: str, dtype: np.dtype[Any], _: int, at: Scalar) -> Any:
        values, width = program.array(f"{side}.{part}", dtype), widths.of(program, part)
        vector = llvm_type(dtype, _PAIRED_LANES)(None)
        for lane, row in enumerate(rows[side]):
            value = (values + row * width)[at].value
            vector = program.builder.insert_element(vector, value, LANE(lane))
        return vector

    def scatter(vector: Any, positions: list[Scalar]) -> None:
        for lane, position in enumerate(positions):
            value = program.builder.extract_element(vector, LANE(lane))
            program.array("out", formula.dtype).store(position, value)

    with program.loop(0, count, _PAIRED_LANES) as start:
        places = [(start + lane).at_most(count - 1) for lane in range(_PAIRED_LANES)]
        rows = {
            side: [program.array(f"{side}_rows", np.int64)[place] for place in places]
            for side in ("left", "right")
        }
        lowering = Lowering(program, read, 1, _PAIRED_LANES, widths)
        if formula.per_column:
            width = program.integer("terms")
            with lowering.each_column(formula, width) as (column, terms):
                scatter(terms[0], [place * width + column for place in places])
        else:
            scatter(lowering.tile(formula)[0], places)
