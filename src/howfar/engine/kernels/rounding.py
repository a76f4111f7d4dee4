"""The kernel that rounds rows to small integers for a filter, in one pass over memory.

Its lanes hold the columns of one row, and its sums are in no fixed order. So nothing that it
computes is ever reported: the filter allows for its errors.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from howfar.engine.kernels.expr import (
    HALVED_WORDS,
    End,
    Expr,
    constant,
    item,
    maximum,
    multiply_add,
    parameter,
    sqrt,
    where,
)
from howfar.engine.kernels.jit import BYTES_AHEAD, CACHE_LINE, target
from howfar.engine.kernels.lower import Lowering, Widths, fold_step
from howfar.engine.kernels.program import Array, Program, Scalar, llvm_type

MOST_LANES = 32
LENGTH = 32_000  # of a row in 16 bits: its cells fit int16, and its products int32
_BLOCK = 4 * HALVED_WORDS
# Rounding lengthens the 64 cells of half a block by 4 at most, and 181 squared fits int16.
_HALF_LENGTH = 176.9
_ROUNDER = 1.5 * 2**23  # added to a float32, it leaves the nearest whole number in the low bits


class Rounding(NamedTuple):
    """What the rounded cells are like."""

    levels: int | None
    """For bytes, the largest size of a cell. None for 16 bits, and 0 for the floor alone."""
    middle: int = 0
    """What is added to every cell, to make it unsigned."""
    for_products: bool = False
    """Whether rows get a `length` and an `error` in place of a floor. See `_sizes`."""
    in_halves: bool = False
    """Whether the bytes are for sums in 16 bits. See `expr.byte_products`."""


def _given(name: str, dtype: DTypeLike = np.float32) -> Expr:
    return item("left", name, dtype)


def write_rounded(program: Program, given: str, to_unit_length: bool, rounding: Rounding) -> None:
    """Round `count` rows, less the `centre`, to whole steps: into `coarse`, `stride` cells apart.

    Each row also gets its `step`, its `floor` and the `total` of its cells. See `_floor`.
    """
    builder, width, dtype = program.builder, program.integer("width"), np.dtype(given)
    lanes = target().register_bytes // 2
    whole_type = np.int16 if rounding.levels is None else np.int8
    moved = program.array("moved", np.float32)
    known: dict[str, Any] = {}

    def value(formula: Expr, count: int = 1) -> Any:
        def read(_side: End, part: str, *_: Any) -> Any:
            own = known[part]
            return program.splat(own, count) if isinstance(own, Scalar) else own

        vector = Lowering(program, read, 1, count, Widths(False, ())).tile(formula)[0]
        return program.lane(vector) if count == 1 else vector

    def sweep(visit: Callable[[Scalar, Any], None], **folds: tuple[str, Expr]) -> None:
        """Visit the row a vector at a time, and make each sum or maximum known by its name."""
        places = {
            name: program.variable(llvm_type(term.dtype, lanes)(None))
            for name, (_, term) in folds.items()
        }

        def step(column: Scalar, mask: Any) -> None:
            visit(column, mask)
            for name, (op, term) in folds.items():
                known["running"] = builder.load(places[name])
                folded = fold_step(Expr(op, term.dtype, term), _given("running", term.dtype))
                builder.store(value(folded, lanes), places[name])

        with program.loop(0, width & -lanes, lanes) as column:
            step(column, None)
        with program.when((width & (lanes - 1)) > 0):
            step(width & -lanes, in_last_vector)
        for name, (op, term) in folds.items():
            known[name] = program.across(
                builder.load(places[name]), partial(combine, op, term.dtype)
            )

    def combine(op: str, dtype: np.dtype[Any], a: Any, b: Any) -> Any:
        if op == "max":
            return builder.select(builder.fcmp_ordered(">", a, b), a, b)
        return builder.fadd(a, b) if dtype.kind == "f" else builder.add(a, b)

    def load(column: Scalar, mask: Any) -> None:
        known["raw"] = own.load(column, lanes) if mask is None else own.load_where(column, mask)
        for offset in range(0, lanes * dtype.itemsize, CACHE_LINE):
            own.prefetch(column + (BYTES_AHEAD + offset) // dtype.itemsize)

    def centre(column: Scalar, mask: Any) -> None:
        load(column, mask)
        known["centre"] = program.array("centre", dtype).load(column, lanes)
        scaled = raw * _given("scale", dtype) if to_unit_length else raw
        known["moved"] = value((scaled - _given("centre", dtype)).astype(np.float32), lanes)
        moved.store(column, known["moved"])

    def round_off(column: Scalar, _: Any) -> None:
        known["moved"] = moved.load(column, lanes)
        cells = value((whole + rounding.middle).astype(whole_type), lanes)
        program.array("coarse", whole_type).store(row * program.integer("stride") + column, cells)

    raw, z = _given("raw", dtype), _given("moved")
    shifted = multiply_add(z, _given("inverse"), _ROUNDER)
    whole = shifted.view(np.int32) - constant(_ROUNDER, np.float32).view(np.int32)
    lost = multiply_add(z, _given("inverse"), _ROUNDER - shifted)
    numbers = llvm_type(np.int64, lanes)(list(range(lanes)))
    in_last_vector = builder.icmp_signed("<", numbers, program.splat(width & (lanes - 1), lanes))

    def write_row() -> None:
        if to_unit_length:
            sweep(load, raw_squares=("sum", raw * raw), raw_peak=("max", abs(raw)))
            known["scale"] = value(1 / sqrt(_given("raw_squares", dtype)))
        sweep(centre, squares=("sum", z * z), peak=("max", abs(z)))
        if rounding.levels == 0:
            known["step"] = known["lost"] = value(constant(0, np.float32))
            program.array("floor", np.float32)[row] = value(_floor(dtype, to_unit_length)[1])
            return
        if rounding.levels is None:
            known["step"] = value(sqrt(_given("squares")) * (1 / LENGTH))
        else:
            step = _given("peak") * (1 / rounding.levels)
            if rounding.in_halves:
                known["half_squares"] = _longest_half(program, moved, lanes)
                step = maximum(step, sqrt(_given("half_squares")) * (1 / _HALF_LENGTH))
            known["step"] = value(step)
        known["inverse"] = value(1 / _given("step"))
        sweep(round_off, lost=("sum", lost * lost), total=("sum", whole))
        if rounding.in_halves and not rounding.middle:
            _write_openings(program, row, lanes)
        step, floor = _floor(dtype, to_unit_length)
        program.array("step", np.float32)[row] = value(step)
        for name, part in (_sizes() if rounding.for_products else {"floor": floor}).items():
            program.array(name, np.float32)[row] = value(part)
        program.array("total", np.int32)[row] = known["total"]

    with program.loop(0, program.integer("count")) as row:
        own = program.array("values", dtype) + row * width
        write_row()


@contextmanager
def _sums_by_half(
    program: Program, term: Callable[[Scalar], Any], dtype: DTypeLike, lanes: int
) -> Iterator[tuple[Scalar, Any]]:
    """A loop that yields each block's first column, and two sums of the term over that block: of
    the cells in the lower halves of its words, and in the upper."""
    builder, width = program.builder, program.integer("width")
    add = builder.fadd if np.dtype(dtype).kind == "f" else builder.add
    with program.loop(0, width, _BLOCK) as start:
        place = program.variable(llvm_type(dtype, lanes)(None))
        with program.loop(start, (start + _BLOCK).at_most(width), lanes) as column:
            builder.store(add(builder.load(place), term(column)), place)
        sums = builder.load(place)
        while (half := sums.type.count // 2) >= 4:
            sums = add(*(program.lanes_of(sums, range(at, at + half)) for at in (0, half)))
        yield start, add(program.lanes_of(sums, (0, 2)), program.lanes_of(sums, (1, 3)))


def _longest_half(program: Program, moved: Array, lanes: int) -> Scalar:
    """The largest sum of squares of half a block. Past the row's end, `moved` holds zeros."""

    def squares(column: Scalar) -> Any:
        cells = moved.load(column, lanes)
        return program.builder.fmul(cells, cells)

    longest = program.scratch(np.float32)
    longest.store(0, llvm_type(np.float32)(0))
    with _sums_by_half(program, squares, np.float32, lanes) as (_, sums):
        longest[0] = longest[0].at_least(program.lane(sums, 0).at_least(program.lane(sums, 1)))
    return longest[0]


def _write_openings(program: Program, row: Scalar, lanes: int) -> None:
    """What cancels, in each half of a block, the `left_middle` added to the other row."""
    builder, blocks = program.builder, program.integer("blocks")
    cells = program.array("coarse", np.int8) + row * program.integer("stride")
    openings = program.array("openings", np.int32) + row * blocks

    def widened(column: Scalar) -> Any:
        return builder.sext(cells.load(column, lanes), llvm_type(np.int16, lanes))

    middle = program.splat(program.array("left_middle", np.int16)[0], 2)
    with _sums_by_half(program, widened, np.int16, lanes) as (start, sums):
        word = builder.bitcast(builder.neg(builder.mul(sums, middle)), llvm_type(np.int32))
        openings.store(start >> (_BLOCK.bit_length() - 1), word)


def _floor(dtype: np.dtype[Any], to_unit_length: bool) -> tuple[Expr, Expr]:
    """A row's step and floor, with |z - z'|^2 >= floor + floor' - 2 step step' (q . q').

    If rounding moves z by e, then 2 z.z' is off by at most 2 (e |z'| + e' |z| + e e'). For any
    t > 0, that is at most the sum over both rows of t |z|^2 + e^2 (1 + 1/t).
    """
    squares, step = _given("squares"), _given("step")
    is_nothing = squares < 1e-42
    is_safe = (squares > 1e-25) & (squares < 1e30)
    error = _given("lost") * step * step * parameter("error_weight", np.float32)
    floor = where(
        is_safe,
        squares * parameter("shrink", np.float32) - error,
        where(squares == squares, -math.inf, squares),
    )
    floor = where(is_nothing, 0, floor)
    if to_unit_length:
        # The measure's own unit row lies within `drift` of ours.
        drift, length = parameter("drift", np.float32), _given("raw_squares", dtype)
        has_length = (length > 1e-25) & (length < 1e30)
        is_safe = is_safe & has_length
        floor = where(has_length, floor - 4 * drift * (sqrt(squares) + drift), -math.inf)
        floor = where(_given("raw_peak", dtype) == 0, math.nan, floor)
    return where(is_safe, step, 0), floor


def _sizes() -> dict[str, Expr]:
    """z.z' is within length error' + error length' of step step' (q . q')."""
    squares, length = _given("squares"), sqrt(_given("squares"))
    error = sqrt(_given("lost")) * _given("step") * 1.01
    sizes = {"length": length + error, "error": error + length * parameter("slack", np.float32)}
    is_safe = (squares > 1e-25) & (squares < 1e30)
    unsafe = where(squares < 1, 1e-12, constant(math.inf, np.float32))
    return {name: where(is_safe, size, unsafe) for name, size in sizes.items()}
