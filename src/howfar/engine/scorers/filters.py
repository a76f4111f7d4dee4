"""Cheap filters: 16-bit copies of the rows give a proven lower bound of each pair's norm.

A row that cannot be rounded safely gets a bound of minus infinity, which rules nothing out.
An undefined row gets NaN, as it does from the measure.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from howfar.arrays import Scores
from howfar.engine.scorers.folds import FoldScorer
from howfar.engine.sides import DenseSide
from howfar.kernels import expr
from howfar.kernels.expr import Expr, Parts, cell, item

_LENGTH = 32_000  # of a quantized row: its cells fit int16, and its products int32
_FEWEST_LEVELS = 60
SAMPLE_ROWS = 256


@dataclass(frozen=True, eq=False)
class Filter:
    """A way to round rows, and the bound that the rounded rows give."""

    quantize: Callable[[Scores], Parts]
    bound: Expr
    """Of the 1-norm, or of the square of the 2-norm."""
    constants: Parts

    def scorer(self, left: DenseSide, right: DenseSide) -> FoldScorer:
        return FoldScorer(self.bound, self.coarse(left), self.coarse(right), self.constants)

    def coarse(self, side: DenseSide, with_exact: bool = False) -> DenseSide:
        def encode(rows: Any) -> Parts:
            parts = side[rows]
            return (parts if with_exact else {}) | self.quantize(parts["values"])

        rounded = DenseSide(side.size, encode, side.raw_bytes)
        rounded.lasting = side.lasting
        return side._cache.once((self, with_exact), lambda: rounded) if side.lasting else rounded


def spread_over(side: DenseSide, most: int) -> Any:
    return np.linspace(0, side.size - 1, min(most, side.size)).astype(np.int64)


def fit_filter(right: DenseSide, norm: float) -> Filter | None:
    """A sample sets the centre or the grid. A poor one makes bounds loose, never wrong."""
    sample = right[spread_over(right, SAMPLE_ROWS)]["values"]
    sample = sample[np.isfinite(sample).all(axis=1)]
    with np.errstate(all="ignore"):
        return (_for_squares if norm == 2 else _for_sums)(sample) if len(sample) else None


def _both(part: str) -> tuple[Expr, Expr]:
    return item("left", part, np.float32), item("right", part, np.float32)


def _for_squares(sample: Scores) -> Filter:
    """With z = row - centre, |z - z'|^2 = |z|^2 + |z'|^2 - 2 z.z'.

    Rounding z to whole steps moves it by at most e |z|, where e = sqrt(width) / 2 / _LENGTH. So
    2 z.z' is off by at most (2e + e^2)(|z|^2 + |z'|^2), which `floor` takes off, along with the
    rounding of the float32 arithmetic here.
    """
    centre, width = np.sort(sample[::4], axis=0)[len(sample) // 8], sample.shape[1]
    error = 0.52 * width**0.5 / _LENGTH
    shrink = 1 - (2 * error + error**2) - (width + 40) * 1.2e-7

    def quantize(values: Scores) -> Parts:
        coarse = np.zeros((len(values), width + width % 2), np.int16)
        with np.errstate(all="ignore"):
            moved = values - centre
            squares = np.einsum("ij,ij->i", moved, moved)[:, None]
            unsafe = ((squares > 1e-42) & (squares < 1e-25)) | (squares > 1e30)
            step = np.where(unsafe | (squares < 1e-25), 0, np.sqrt(squares) / _LENGTH)
            moved *= 1 / step
            np.rint(moved, out=coarse[:, :width], casting="unsafe")
        floor = np.where(unsafe, -np.inf, squares * shrink).astype(np.float32)
        return {"coarse": coarse.view(np.int32), "step": step.astype(np.float32), "floor": floor}

    cells = cell("left", "coarse", np.int32), cell("right", "coarse", np.int32)
    (step, other_step), floors = _both("step"), _both("floor")
    scaled = expr.total(expr.pair_products(*cells), "coarse").astype(np.float32) * other_step
    return Filter(quantize, expr.multiply_add(scaled, -2 * step, floors[0] + floors[1]), {})


def _for_sums(sample: Scores) -> Filter | None:
    """On a grid, sum |q - q'| = sum q + sum q' - 2 sum min(q, q'), all within 16 bits.

    Clipping to the grid's range only shortens distances, and each row's own rounding is taken off.
    """
    width, (low, high) = sample.shape[1], np.quantile(sample, [0.002, 0.998], axis=0)
    levels = 65_535 // width
    step = float((high - low).max()) * 1.2 / max(1, levels)
    if levels < _FEWEST_LEVELS or not 1e-25 < step < 1e25:
        return None
    origin = (low - 0.1 * (high - low)).astype(sample.dtype)

    def quantize(values: Scores) -> Parts:
        with np.errstate(over="ignore"):
            places = values - origin
            places *= 1 / step
        grid = np.rint(places.clip(0, levels, out=places))
        places -= grid
        floor = np.einsum("ij->i", grid - np.abs(places, out=places)) - (1 + 0.004 * width)
        return {
            "coarse": np.fmax(grid, 0).astype(np.uint16),
            "floor": floor.astype(np.float32)[:, None],
        }

    lower = expr.minimum(cell("left", "coarse", np.uint16), cell("right", "coarse", np.uint16))
    floors, shared = _both("floor"), expr.total(lower, "coarse").astype(np.float32)
    steps = expr.multiply_add(shared, -2, floors[0] + floors[1])
    bound = steps * expr.parameter("step", np.float32)
    return Filter(quantize, bound, {"step": np.array([step], np.float32)})
