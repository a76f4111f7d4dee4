"""The kernel that rounds rows to small integers for a filter, in one pass over memory.

Its lanes hold the columns of one row, and its sums are in no fixed order. So nothing that it
computes is ever reported: the filter allows for its errors.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from howfar.engine.kernels.expr import (
    HALVED_WORDS,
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
from howfar.engine.kernels.lower import evaluate, fold_step
from howfar.engine.kernels.program import Array, Program, Value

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


def _known(name: str, dtype: DTypeLike = np.float32) -> Expr:
    return item("left", name, dtype)


def write_rounded(
    program: Program, dtype_name: str, to_unit_length: bool, rounding: Rounding
) -> None:
    """Round `count` rows, less the `centre`, to whole steps: into `coarse`, `stride` cells apart.

    Each row also gets its `step`, its `floor` and the `total` of its cells. See `_floor`.
    """
    width, dtype = program.integer("width"), np.dtype(dtype_name)
    lanes = target().register_bytes // 2
    whole_type = np.int16 if rounding.levels is None else np.int8
    moved = program.array("moved", np.float32)
    known: dict[str, Value] = {}

    def value(formula: Expr, count: int = 1) -> Value:
        return evaluate(program, formula, known, count)

    def sweep(visit: Callable[[Value, Value | None], None], **folds: tuple[str, Expr]) -> None:
        """Visit the row a vector at a time, and make each sum or maximum known by its name."""
        places = {name: program.variable(0, term.dtype, lanes) for name, (_, term) in folds.items()}
        for column, mask in program.vectors(width, lanes):
            visit(column, mask)
            for name, (op, term) in folds.items():
                known["running"] = places[name].value
                step = fold_step(Expr(op, term.dtype, term), _known("running", term.dtype))
                places[name].value = value(step, lanes)
        for name, (op, _) in folds.items():
            vector = places[name].value
            known[name] = vector.folded(Value.at_least).lane() if op == "max" else vector.sum()

    def load(column: Value, mask: Value | None) -> None:
        known["raw"] = values.load(column, lanes, mask)
        for offset in range(0, lanes * dtype.itemsize, CACHE_LINE):
            values.prefetch(column + (BYTES_AHEAD + offset) // dtype.itemsize)

    def centre(column: Value, mask: Value | None) -> None:
        load(column, mask)
        known["centre"] = program.array("centre", dtype).load(column, lanes)
        scaled = raw * _known("scale", dtype) if to_unit_length else raw
        known["moved"] = value((scaled - _known("centre", dtype)).astype(np.float32), lanes)
        moved[column] = known["moved"]

    def round_off(column: Value, _: Any) -> None:
        known["moved"] = moved.load(column, lanes)
        cells = value((whole + rounding.middle).astype(whole_type), lanes)
        program.array("coarse", whole_type)[row * program.integer("stride") + column] = cells

    raw, z = _known("raw", dtype), _known("moved")
    shifted = multiply_add(z, _known("inverse"), _ROUNDER)
    whole = shifted.view(np.int32) - constant(_ROUNDER, np.float32).view(np.int32)
    lost = multiply_add(z, _known("inverse"), _ROUNDER - shifted)

    def write_row() -> None:
        if to_unit_length:
            sweep(load, raw_squares=("sum", raw * raw), raw_peak=("max", abs(raw)))
            known["scale"] = value(1 / sqrt(_known("raw_squares", dtype)))
        sweep(centre, squares=("sum", z * z), peak=("max", abs(z)))
        if rounding.levels == 0:
            known["step"] = known["lost"] = value(constant(0, np.float32))
            program.array("floor", np.float32)[row] = value(_floor(dtype, to_unit_length)[1])
            return
        if rounding.levels is None:
            known["step"] = value(sqrt(_known("squares")) * (1 / LENGTH))
        else:
            step = _known("peak") * (1 / rounding.levels)
            if rounding.in_halves:
                known["half_squares"] = _longest_half(program, moved, lanes)
                step = maximum(step, sqrt(_known("half_squares")) * (1 / _HALF_LENGTH))
            known["step"] = value(step)
        known["inverse"] = value(1 / _known("step"))
        sweep(round_off, lost=("sum", lost * lost), total=("sum", whole))
        if rounding.in_halves and not rounding.middle:
            _write_openings(program, row, lanes)
        step, floor = _floor(dtype, to_unit_length)
        program.array("step", np.float32)[row] = value(step)
        for name, part in (_sizes() if rounding.for_products else {"floor": floor}).items():
            program.array(name, np.float32)[row] = value(part)
        program.array("total", np.int32)[row] = known["total"]

    with program.loop(0, program.integer("count")) as row:
        values = program.array("values", dtype) + row * width
        write_row()


@contextmanager
def _sums_by_half(
    program: Program, term: Callable[[Value], Value], dtype: DTypeLike, lanes: int
) -> Iterator[tuple[Value, Value]]:
    """A loop that yields each block's first column, and two sums of the term over that block: of
    the cells in the lower halves of its words, and in the upper."""
    width = program.integer("width")
    with program.loop(0, width, _BLOCK) as start:
        total = program.variable(0, dtype, lanes)
        with program.loop(start, (start + _BLOCK).at_most(width), lanes) as column:
            total.value += term(column)
        sums = total.value.folded(Value.__add__, lanes=4)
        yield start, sums.pick((0, 2)) + sums.pick((1, 3))


def _longest_half(program: Program, moved: Array, lanes: int) -> Value:
    """The largest sum of squares of half a block. Past the row's end, `moved` holds zeros."""

    def squares(column: Value) -> Value:
        cells = moved.load(column, lanes)
        return cells * cells

    longest = program.variable(0, np.float32)
    with _sums_by_half(program, squares, np.float32, lanes) as (_, sums):
        longest.value = longest.value.at_least(sums.lane(0).at_least(sums.lane(1)))
    return longest.value


def _write_openings(program: Program, row: Value, lanes: int) -> None:
    """What cancels, in each half of a block, the `left_middle` added to the other row."""
    cells = program.array("coarse", np.int8) + row * program.integer("stride")
    openings = program.array("openings", np.int32) + row * program.integer("blocks")

    def widened(column: Value) -> Value:
        return cells.load(column, lanes).astype(np.int16)

    middle = program.array("left_middle", np.int16)[0]
    with _sums_by_half(program, widened, np.int16, lanes) as (start, sums):
        openings[start >> (_BLOCK.bit_length() - 1)] = (sums * middle * -1).view(np.int32)


def _floor(dtype: np.dtype[Any], to_unit_length: bool) -> tuple[Expr, Expr]:
    """A row's step and floor, with |z - z'|^2 >= floor + floor' - 2 step step' (q . q').

    If rounding moves z by e, then 2 z.z' is off by at most 2 (e |z'| + e' |z| + e e'). For any
    t > 0, that is at most the sum over both rows of t |z|^2 + e^2 (1 + 1/t).
    """
    squares, step = _known("squares"), _known("step")
    is_nothing = squares < 1e-42
    is_safe = (squares > 1e-25) & (squares < 1e30)
    error = _known("lost") * step * step * parameter("error_weight", np.float32)
    floor = where(
        is_safe,
        squares * parameter("shrink", np.float32) - error,
        where(squares == squares, -math.inf, squares),
    )
    floor = where(is_nothing, 0, floor)
    if to_unit_length:
        # The measure's own unit row lies within `drift` of ours.
        drift, length = parameter("drift", np.float32), _known("raw_squares", dtype)
        has_length = (length > 1e-25) & (length < 1e30)
        is_safe = is_safe & has_length
        floor = where(has_length, floor - 4 * drift * (sqrt(squares) + drift), -math.inf)
        floor = where(_known("raw_peak", dtype) == 0, math.nan, floor)
    return where(is_safe, step, 0), floor


def _sizes() -> dict[str, Expr]:
    """z.z' is within length error' + error length' of step step' (q . q')."""
    squares, length = _known("squares"), sqrt(_known("squares"))
    error = sqrt(_known("lost")) * _known("step") * 1.01
    sizes = {"length": length + error, "error": error + length * parameter("slack", np.float32)}
    is_safe = (squares > 1e-25) & (squares < 1e30)
    unsafe = where(squares < 1, 1e-12, constant(math.inf, np.float32))
    return {name: where(is_safe, size, unsafe) for name, size in sizes.items()}
