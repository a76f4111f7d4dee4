"""The kernels for dense rows: all pairs of two blocks, listed pairs, packing and checking."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from howfar.engine.kernels.expr import End, Expr, Parts
from howfar.engine.kernels.jit import CACHE_LINE, kernel, target
from howfar.engine.kernels.lower import Lowering, Widths, over_panel
from howfar.engine.kernels.program import Program, Value, any_lane
from howfar.engine.kernels.sinks import Sink

TILE_ROWS = 4
_PAIRED_LANES = 8
_SQUARE = 8
_FEWEST_CELLS = 20_000  # fewer are not worth a kernel


def panel_lanes(formula: Expr) -> int:
    """How many items of the right side one tile takes: as many as its accumulators have lanes."""
    folded = [np.dtype(dtype) for _, dtype in formula.folds]
    widest = max((dtype.itemsize for dtype in folded), default=8)
    # Bit counts are short folds, and in a smaller tile the divisions overlap the next one.
    vectors = 2 if set(folded) == {np.dtype(np.uint64)} else target().vectors_per_row
    return min(64, vectors * target().register_bytes // widest)


def write_tiles(
    program: Program, sink_type: type[Sink], barred: bool, formula: Expr, lanes: int, widths: Widths
) -> None:
    """Score `rows` rows of the left side against `columns` items of the right, packed in panels.

    Row i leaves out the columns from i + skip_from up to, but not including, i + skip_to.
    Where a score is NaN, its column goes to undefined[i].
    """
    count, columns = program.integer("rows"), program.integer("columns")
    stretch, skip_from, skip_to = map(program.integer, ("stretch", "skip_from", "skip_to"))
    sink = sink_type(program, formula.dtype, barred, lanes)

    def finish(scores: list[Value]) -> None:
        inside = (top + TILE_ROWS <= count) & (column + lanes <= columns)
        clear = (rows[-1] + skip_to <= column) | (column + lanes <= top + skip_from)
        pending = sink.take_tile(rows, column, scores, inside & clear)
        halves = zip(scores[::2], scores[1::2], strict=True)  # one instruction tests two vectors
        undefined = any_lane(upper.is_nan() | lower.is_nan() for upper, lower in halves)
        with program.when(pending | undefined, likely=False):
            _write_lanes(sink, scores, top, column, pending)

    # A stretch of panels stays in the cache while all the rows pass over it.
    with program.loop(0, columns, stretch) as start, program.loop(0, count, TILE_ROWS) as top:
        rows = [(top + row).at_most(count - 1) for row in range(TILE_ROWS)]
        first = (rows[-1] + skip_from <= start).choose((top + skip_to) & -lanes, start)
        stop = (start + stretch).at_most(columns)
        with program.loop(first.at_least(start), stop, lanes) as column:
            sink.expect(rows, column)
            lowering = over_panel(sink, rows, column, lanes, widths, "left", "right")
            with lowering.scores(formula) as scores:
                finish(scores)


def _write_lanes(
    sink: Sink, scores: list[Value], top: Value, column: Value, pending: Value
) -> None:
    """The rare way through a tile, lane by lane: edges, the diagonal, hits and NaN."""
    program, lanes = sink.program, sink.lanes
    spilled = program.scratch(sink.dtype, TILE_ROWS * lanes)
    for position, vector in enumerate(scores):
        spilled[position * lanes] = vector

    def lanes_before(end: Value) -> Value:
        count = (end - column).at_least(0)
        return (count < 64).choose((program.value(1) << count) - 1, -1)

    with program.loop(top, (top + TILE_ROWS).at_most(program.integer("rows"))) as row:
        row_scores = spilled + (row - top) * lanes
        vector = row_scores.load(0, lanes)
        skipped = lanes_before(row + program.integer("skip_to"))
        skipped &= ~lanes_before(row + program.integer("skip_from"))
        if sink.barred:
            skipped |= sink.in_own_group(row, column, lanes).bits()
            skipped |= lanes_before(program.array("first_columns")[row])
        real = lanes_before(program.integer("columns")) & ~skipped
        undefined = vector.is_nan().bits() & real
        with program.when(~undefined.equals(0)):
            sink.note_undefined(row, column + undefined.lowest_bit())
        wanted = sink.wanted(row, column, vector).bits() & real
        with program.each_bit(pending.choose(wanted, 0)) as lane:
            sink.take(row, column + lane, row_scores[lane])


def write_paired(program: Program, formula: Expr, widths: Widths) -> None:
    """out[i] = the score of row left_rows[i] against row right_rows[i], for `count` pairs.

    A formula that is not folded gives a row of `terms` values for each pair.
    """
    count = program.integer("count")

    def read(side: End, part: str, dtype: np.dtype[Any], _: int, at: Value) -> Value:
        values, width = program.array(f"{side}.{part}", dtype), widths.of(program, part)
        vector = program.value(0, dtype, _PAIRED_LANES)
        for lane, row in enumerate(rows[side]):
            vector = vector.with_lane(lane, (values + row * width)[at])
        return vector

    def scatter(vector: Value, positions: list[Value]) -> None:
        for lane, position in enumerate(positions):
            program.array("out", formula.dtype)[position] = vector.lane(lane)

    with program.loop(0, count, _PAIRED_LANES) as start:
        places = [(start + lane).at_most(count - 1) for lane in range(_PAIRED_LANES)]
        rows = {
            side: [program.array(f"{side}_rows")[place] for place in places]
            for side in ("left", "right")
        }
        lowering = Lowering(program, read, _PAIRED_LANES, widths=widths)
        if formula.per_column:
            width = program.integer("terms")
            with lowering.each_column(formula, width) as (column, terms):
                scatter(terms[0], [place * width + column for place in places])
        else:
            scatter(lowering.tile(formula)[0], places)


def empty_panels(count: int, width: int, lanes: int, dtype: DTypeLike) -> NDArray[Any]:
    """Room for `count` items as (panel, column, lane), starting on a cache line."""
    shape = (-(-count // lanes), width, lanes)
    size = shape[0] * width * lanes * np.dtype(dtype).itemsize
    raw = np.empty(size + CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % CACHE_LINE
    return raw[start : start + size].view(dtype).reshape(shape)


def in_panels(parts: Parts, lanes: int) -> Parts:
    panels = {}
    for name, rows in parts.items():
        panels[name] = empty_panels(len(rows), rows.shape[1], lanes, rows.dtype)
        pack(rows, panels[name])
    return panels


def pack(rows: NDArray[Any], panels: NDArray[Any]) -> None:
    _, width, lanes = panels.shape
    full, rest = divmod(len(rows), lanes)
    has_squares = width >= _SQUARE and lanes % _SQUARE == 0 and rows.itemsize >= 2
    if has_squares and rows.flags.c_contiguous and rows.size >= _FEWEST_CELLS:
        sizes = {"count": full * lanes, "width": width, "lanes": lanes}
        kernel(write_transposed, rows.itemsize)({"rows": rows, "panels": panels, **sizes})
    else:
        panels[:full] = rows[: full * lanes].reshape(full, lanes, width).transpose(0, 2, 1)
    if rest:  # spare lanes repeat a real item: made-up values could set off the careful paths
        panels[full, :, :rest] = rows[-rest:].T
        panels[full, :, rest:] = rows[-1][:, None]


def _transposed(vectors: list[Value]) -> list[Value]:
    """A square of vectors, turned over in registers."""
    size, half = _SQUARE, _SQUARE // 2
    zips = [[first + at // 2 + size * (at % 2) for at in range(size)] for first in (0, half)]
    for _ in range(size.bit_length() - 1):
        vectors = [
            vectors[at].pick(lanes, vectors[at + half]) for at in range(half) for lanes in zips
        ]
    return vectors


def write_transposed(program: Program, itemsize: int) -> None:
    """Pack `count` rows, a whole number of panels. A last square overlaps the one before it."""
    count, width, lanes = map(program.integer, ("count", "width", "lanes"))
    rows, panels = (program.array(name, f"i{itemsize}") for name in ("rows", "panels"))
    with program.loop(0, count, lanes) as first, program.loop(0, width, _SQUARE) as start:
        column = start.at_most(width - _SQUARE)
        with program.loop(0, lanes, _SQUARE) as lane:
            corner = rows + ((first + lane) * width + column)
            square = [corner.load(width * at, _SQUARE) for at in range(_SQUARE)]
            for at, vector in enumerate(_transposed(square)):
                panels[first * width + (column + at) * lanes + lane] = vector
