"""Cheap filters: copies of the rows in 8 or 16 bits give a proven lower bound of each pair's norm.

A row that cannot be rounded safely gets a bound of minus infinity, which rules nothing out.
An undefined row gets NaN, as it does from the measure.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from howfar.core.arrays import Scores
from howfar.engine.kernels import expr
from howfar.engine.kernels.expr import End, Expr, Parts, cell, item
from howfar.engine.kernels.jit import kernel, target
from howfar.engine.kernels.rounding import LENGTH, MOST_LANES, Rounding, write_rounded
from howfar.engine.kernels.single import write_rowwise
from howfar.engine.reducers import Reducer, Skip, Tile
from howfar.engine.scorers.base import Shortcut, TileScorer
from howfar.engine.scorers.folds import FoldScorer
from howfar.engine.shortcuts import NO_NORM
from howfar.engine.sides import DenseSide, named, plain_array, rows_of, spread_over, widths_of

_BYTE_WIDTHS = range(96, 60_000)  # narrower rows gain too little, and wider ones overflow
_FEWEST_LEVELS = 60
SAMPLE_ROWS = 256


@dataclass(frozen=True, eq=False)
class Filter:
    """A way to round rows, and the bound that the rounded rows give."""

    quantize: Callable[[DenseSide, Any, End], Parts]
    """Rounds some rows of a side, for the left or the right end of the bound."""
    bound: Expr
    """Of the 1-norm, of the square of the 2-norm, or of -2 x.y."""
    constants: Parts
    share: float
    """About what part of the measure's own time the bound takes."""
    rowwise: tuple[Expr, Expr] | None = None
    """The same bound by one plain sum of 32-bit integers, if it has that form, and that sum."""

    def scorer(self, left: DenseSide, right: DenseSide) -> FoldScorer:
        sides = self.coarse(left, "left"), self.coarse(right, "right")
        return FoldScorer(self.bound, *sides, self.constants, streams=False)

    def coarse(self, side: DenseSide, end: End, with_exact: bool = False) -> DenseSide:
        def encode(rows: Any) -> Parts:
            return (side[rows] if with_exact else {}) | self.quantize(side, rows, end)

        raw_bytes = side.raw_bytes if with_exact else side.item_bytes // 2
        rounded = DenseSide(side.size, encode, raw_bytes)
        if not (side.lasting and end == "right"):
            return rounded
        rounded.lasting = True
        return side.cache.once((self, with_exact), lambda: rounded)


def fit_filters(right: DenseSide, norm: float) -> list[Filter]:
    """The coarsest first. A sample sets the centre or the grid: poorly at worst, never wrongly."""
    sample = right[spread_over(right, SAMPLE_ROWS)]["values"]
    sample = sample[np.isfinite(sample).all(axis=1)]
    if not len(sample):
        return []
    with np.errstate(all="ignore"):
        if norm == 1:
            return _for_sums(sample)
        levels = target().byte_levels if sample.shape[1] in _BYTE_WIDTHS else None
        finest = for_squares(sample, None, norm == NO_NORM)
        return [for_squares(sample, levels, norm == NO_NORM), finest] if levels else [finest]


def _both(part: str) -> tuple[Expr, Expr]:
    return item("left", part, np.float32), item("right", part, np.float32)


def _around(centre: Scores, error: float) -> dict[str, Any]:
    """What the kernel needs, if rounding typically moves a row by `error` times its length."""
    width = len(centre)
    return {
        "width": width,
        "centre": np.append(centre, np.zeros(MOST_LANES, centre.dtype)),
        # Both also cover the rounding of the float32 arithmetic there.
        "constant.shrink": np.array([1 - error - (width + 40) * 1.2e-7], np.float32),
        "constant.slack": np.array([(width + 40) * 1.2e-7], np.float32),
        "constant.error_weight": np.array([1.02 * (1 + 1 / error)], np.float32),
        "constant.drift": np.array([(width / 16 + 16) * np.finfo(centre.dtype).eps], np.float32),
    }


def _readable(side: DenseSide, rows: Any) -> Scores:
    return side[rows]["values"] if side.unscaled is None else plain_array(side.unscaled(rows))


def _round(side: DenseSide, values: Scores, arguments: dict[str, Any], rounding: Rounding) -> None:
    if len(values):
        moved = np.empty(values.shape[1] + MOST_LANES, np.float32)
        kernel(write_rounded, values.dtype.name, side.unscaled is not None, rounding)(
            arguments | {"values": values, "count": len(values), "moved": moved}
        )


def for_one_query(query: Scores) -> Filter:
    """With the query as the centre, each row's floor is its bound, and nothing need be rounded."""
    fixed = _around(query, 1e-7)

    def quantize(side: DenseSide, rows: Any, _: End) -> Parts:
        values = _readable(side, rows)
        parts = {"floor": np.empty((len(values), 1), np.float32)}
        _round(side, values, fixed | parts, Rounding(levels=0))
        return parts

    return Filter(quantize, item("right", "floor", np.float32), {}, 0.1)


def for_squares(sample: Scores, left_levels: int | None, for_products: bool) -> Filter:
    """With z = row - centre, |z - z'|^2 = |z|^2 + |z'|^2 - 2 z.z'. In bytes, or else 16 bits.

    With `for_products`, the centre is 0 and the bound is of the last term alone.
    """
    centre, width = np.sort(sample[::4], axis=0)[len(sample) // 8], sample.shape[1]
    if for_products:
        centre = np.zeros_like(centre)
    in_halves = left_levels is not None and not target().has_byte_sums
    step, in_a_word = 1 / LENGTH, 2  # a typical step, for a row of length 1
    if left_levels is not None:
        moved = (sample[::4] - centre).astype(np.float64)
        peaks = np.nan_to_num(np.abs(moved).max(axis=1) / np.linalg.norm(moved, axis=1), nan=1)
        step, in_a_word = float(np.median(peaks).clip(1e-3, 1)) / left_levels, 4
    words, middle = -(-width // in_a_word), 0 if left_levels is None else left_levels + 1
    fixed = _around(centre, step * (width / 12) ** 0.5) | {
        "stride": words * in_a_word,
        "blocks": -(-words // expr.HALVED_WORDS),
        "left_middle": np.array([middle], np.int16),
    }
    sizes = ("length", "error") if for_products else ("floor",)
    roundings = {
        "left": Rounding(left_levels, middle, for_products, in_halves),
        "right": Rounding(None if left_levels is None else 127, 0, for_products, in_halves),
    }

    def quantize(side: DenseSide, rows: Any, end: End) -> Parts:
        values = _readable(side, rows)
        count = len(values)
        coarse = np.empty(count * words + MOST_LANES, np.int32)  # the last vector runs past the end
        parts: Parts = {name: np.empty((count, 1), np.float32) for name in ("step", *sizes)}
        parts |= {"total": np.empty((count, 1), np.int32), "coarse": coarse}
        if in_halves and end == "right":
            parts["openings"] = np.empty((count, fixed["blocks"]), np.int32)
        _round(side, values, fixed | parts, roundings[end])
        return parts | {"coarse": coarse[: count * words].reshape(count, words)}

    cells = cell("left", "coarse", np.int32), cell("right", "coarse", np.int32)
    if left_levels is None:
        product = fold = expr.total(expr.pair_products(*cells), "coarse")
    else:
        fold = expr.total(expr.byte_products(*cells), "coarse")
        product = fold - item("right", "total", np.int32) * middle
    bound = plain = _bound_by(product, for_products)
    if in_halves:
        product = expr.total(expr.byte_products(*cells, "openings"), "coarse")
        bound = _bound_by(product, for_products)
    return Filter(quantize, bound, {}, 0.6 / in_a_word, (plain, fold))


def _bound_by(product: Expr, for_products: bool) -> Expr:
    """The bound, given the product of two rounded rows."""
    if for_products:
        (length, other_length), (error, other_error) = _both("length"), _both("error")
        rest = -2 * (length * other_error + error * other_length)
    else:
        rest = _both("floor")[0] + _both("floor")[1]
    step, other_step = _both("step")
    return expr.multiply_add(product.astype(np.float32) * other_step, -2 * step, rest)


def _for_sums(sample: Scores) -> list[Filter]:
    """On a grid, sum |q - q'| = sum q + sum q' - 2 sum min(q, q'), all within 16 bits.

    Clipping to the grid's range only shortens distances, and each row's own rounding is taken off.
    """
    width, (low, high) = sample.shape[1], np.quantile(sample, [0.002, 0.998], axis=0)
    levels = 65_535 // width
    step = float((high - low).max()) * 1.2 / max(1, levels)
    if levels < _FEWEST_LEVELS or not 1e-25 < step < 1e25:
        return []
    origin = (low - 0.1 * (high - low)).astype(sample.dtype)

    def quantize(side: DenseSide, rows: Any, _: End) -> Parts:
        with np.errstate(over="ignore"):
            places = side[rows]["values"] - origin
            places *= 1 / step
        grid = np.rint(places.clip(0, levels, out=places))
        places -= grid
        floor = np.einsum("ij->i", grid - np.abs(places, out=places)) - (1 + 0.004 * width)
        coarse = np.fmax(grid, 0).astype(np.uint16)
        return {"coarse": coarse, "floor": floor.astype(np.float32)[:, None]}

    lower = expr.minimum(cell("left", "coarse", np.uint16), cell("right", "coarse", np.uint16))
    floors, shared = _both("floor"), expr.total(lower, "coarse").astype(np.float32)
    steps = expr.multiply_add(shared, -2, floors[0] + floors[1])
    bound = steps * expr.parameter("step", np.float32)
    return [Filter(quantize, bound, {"step": np.array([step], np.float32)}, 0.4)]


@dataclass(eq=False)
class RowwiseScorer(Shortcut, TileScorer):
    """Gives the same bounds as `plain`, by a `formula` that has the one sum `fold`."""

    plain: FoldScorer
    formula: Expr
    fold: Expr
    item_bytes = 8  # the items are read where they lie

    def start(self, reducer: Reducer, skip: Skip) -> None:
        self._left, self._right = self.plain.left.whole, self.plain.right.whole

    def scan(self, tile: Tile, prepared: Any, reducer: Reducer) -> None:
        left, right = rows_of(self._left, tile.rows), rows_of(self._right, tile.columns)
        arguments = named("left", left) | named("right", right) | named("width", widths_of(right))
        reducer.absorb(tile, tile.scanner(arguments, write_rowwise, self.formula, self.fold))
