"""The kernels for dense rows: all pairs of two blocks, listed pairs, packing and checking."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from howfar.engine.kernels.expr import End, Expr
from howfar.engine.kernels.jit import BYTES_AHEAD, CACHE_LINE, kernel, target
from howfar.engine.kernels.lower import Lowering, Widths
from howfar.engine.kernels.program import LANE, Program, Scalar, llvm_type
from howfar.engine.kernels.sinks import Sink

TILE_ROWS = 4
_PAIRED_LANES = 8
_SQUARE = 8
_FEWEST_CELLS = 20_000  # fewer are not worth a kernel
_FEWEST_CHECKED = 100_000  # fewer are not worth a kernel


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


def empty_panels(count: int, width: int, lanes: int, dtype: DTypeLike) -> NDArray[Any]:
    """Room for `count` items as (panel, column, lane), starting on a cache line."""
    shape = (-(-count // lanes), width, lanes)
    size = shape[0] * width * lanes * np.dtype(dtype).itemsize
    raw = np.empty(size + CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % CACHE_LINE
    return raw[start : start + size].view(dtype).reshape(shape)


def as_panels(rows: NDArray[Any], lanes: int) -> NDArray[Any]:
    panels = empty_panels(len(rows), rows.shape[1], lanes, rows.dtype)
    pack(rows, panels)
    return panels


def pack(rows: NDArray[Any], panels: NDArray[Any]) -> None:
    _, width, lanes = panels.shape
    full, rest = divmod(len(rows), lanes)
    fits = (
        width >= _SQUARE and lanes % _SQUARE == 0 and rows.itemsize >= 2 and rows.flags.c_contiguous
    )
    if fits and rows.size >= _FEWEST_CELLS:
        sizes = {"count": full * lanes, "width": width, "lanes": lanes}
        kernel(write_transposed, rows.itemsize)({"rows": rows, "panels": panels, **sizes})
    else:
        panels[:full] = rows[: full * lanes].reshape(full, lanes, width).transpose(0, 2, 1)
    if rest:  # spare lanes repeat a real item: made-up values could set off the careful paths
        panels[full, :, :rest] = rows[-rest:].T
        panels[full, :, rest:] = rows[-1][:, None]


def transposed(program: Program, vectors: list[Any]) -> list[Any]:
    """A square of vectors, turned over in registers."""
    size = len(vectors)
    half, picks = size // 2, llvm_type(np.int32, size)
    zips = [picks([first + at // 2 + size * (at % 2) for at in range(size)]) for first in (0, half)]
    for _ in range(size.bit_length() - 1):
        vectors = [
            program.builder.shuffle_vector(vectors[at], vectors[at + half], pick)
            for at in range(half)
            for pick in zips
        ]
    return vectors


def write_transposed(program: Program, itemsize: int) -> None:
    """Pack `count` rows, a whole number of panels. A last square overlaps the one before it."""
    count, width, lanes = map(program.integer, ("count", "width", "lanes"))
    rows, panels = (program.array(name, f"i{itemsize}") for name in ("rows", "panels"))
    with program.loop(0, count, lanes) as first, program.loop(0, width, _SQUARE) as start:
        column = start.at_most(width - _SQUARE)
        with program.loop(0, lanes, _SQUARE) as lane:
            square = [
                rows.load((first + lane + at) * width + column, _SQUARE) for at in range(_SQUARE)
            ]
            for at, vector in enumerate(transposed(program, square)):
                panels.store(first * width + (column + at) * lanes + lane, vector)


def write_check(program: Program, dtype: str) -> None:
    """out[0] is NaN unless all of `count` values, a multiple of a cache line, are finite."""
    builder, values = program.builder, program.array("values", dtype)
    lanes = CACHE_LINE // values.dtype.itemsize
    total = program.variable(llvm_type(dtype, lanes)(None))
    with program.loop(0, program.integer("count"), lanes) as at:
        values.prefetch(at + BYTES_AHEAD // values.dtype.itemsize)
        vector = values.load(at, lanes)
        builder.store(builder.fadd(builder.load(total), builder.fsub(vector, vector)), total)
    program.array("out", dtype)[0] = program.across(builder.load(total), builder.fadd)


def all_finite(block: NDArray[Any]) -> bool:
    is_plain = (
        block.dtype in (np.float32, np.float64) and block.flags.c_contiguous and block.flags.aligned
    )
    if block.size < _FEWEST_CHECKED or not is_plain:
        return bool(np.isfinite(block).all())
    values, out = block.reshape(-1), np.empty(1, block.dtype)
    count = len(values) - len(values) % CACHE_LINE
    kernel(write_check, block.dtype.name)({"values": values, "count": count, "out": out})
    return bool(out[0] == 0 and np.isfinite(values[count:]).all())
