"""Compares sparse rows by a norm, from their overlaps, which are summed column by column."""

from functools import partial
from typing import Any

import numpy as np

from howfar.engine.reducers import Reducer
from howfar.engine.scorers.merged import MergeScorer
from howfar.engine.shortcuts import NO_NORM, Geometry
from howfar.engine.sides import SparseSide
from howfar.engine.tiles import TASK_WORK, Skip, Tile
from howfar.kernels import merging
from howfar.kernels.expr import Expr, Parts, item
from howfar.kernels.jit import Arguments, kernel
from howfar.kernels.merging import NEAR_LANES
from howfar.kernels.sinks import Sink
from howfar.runtime.arrays import Floats, Indices

_SUMMED_AT_ONCE = 4_000_000


def can_bound(*sides: SparseSide) -> bool:
    """Whether no sum of products can overflow."""

    def is_moderate(side: SparseSide) -> bool:
        largest = float(np.finfo(side.values.dtype).max) ** 0.5 / 1e5
        return not (np.abs(side.values) > largest).any()

    return all(side.cache.once("bounded", partial(is_moderate, side)) for side in sides)


def _factors(side: SparseSide, norm: float) -> Floats:
    return (np.abs(side.values) if norm == 1 else side.values).astype(np.float64)


def _totals(side: SparseSide, norm: float) -> Floats:
    rows = np.arange(len(side)).repeat(np.diff(side.starts))
    totals = np.bincount(rows, _factors(side, norm) ** (norm or 2), len(side))
    return totals.astype(np.float64) + side.items["mark"]


def _floors(side: SparseSide, norm: float) -> Floats:
    """Each row's norm, or its square, less all that the sums here can be off by."""
    longest = np.diff(side.starts).max(initial=0) + 4
    # A product's own rounding is relative to the rows' lengths, and not to the score.
    kept = (
        -2 * np.finfo(side.values.dtype).eps * longest if norm == NO_NORM else 1 - 1e-15 * longest
    )
    return np.append(_totals(side, norm) * kept, np.zeros(NEAR_LANES))


def _by_column(side: SparseSide, norm: float) -> Parts:
    order = np.argsort(side.columns, kind="stable")
    return {
        "in_columns": side.columns[order],
        "holders": np.arange(len(side)).repeat(np.diff(side.starts))[order],
        "held": _factors(side, norm)[order],
        "right_floors": _floors(side, norm),
    }


class OverlapScorer(MergeScorer):
    """Searches by a norm of 1 or 2, or by a product. The overlaps rule most pairs out."""

    def __init__(
        self,
        formula: Expr,
        left: SparseSide,
        right: SparseSide,
        constants: Parts,
        geometry: Geometry,
    ) -> None:
        super().__init__(formula, left, right, constants)
        self.geometry = geometry

    def start(self, reducer: Reducer, skip: Skip) -> None:
        norm, (count, columns) = self.geometry.norm, self.shape
        postings = self.right.cache.once(("by column", norm), partial(_by_column, self.right, norm))
        used, places = np.unique(self.left.columns, return_inverse=True)
        begins, ends = (
            postings["in_columns"].searchsorted(used, end)[places] for end in ("left", "right")
        )
        own = {
            "begins": begins,
            "ends": ends,
            "factors": _factors(self.left, norm),
            "left_floors": _floors(self.left, norm),
        }
        self._arguments |= postings | own
        # A task is short even where the bounds rule out nothing.
        pairs = min(reducer.most_pairs, 20 * TASK_WORK // self.pair_work)
        self.row_step = max(1, min(count, pairs // columns))

    def scan(self, tile: Tile, prepared: Any, reducer: Reducer) -> None:
        reach = self.geometry.reach_of_limit(self.dtype, np.float64)
        self._absorb(tile, reducer, merging.write_near, int(self.geometry.norm), reach)

    def _absorb(self, tile: Tile, reducer: Reducer, write: Any, *choices: object) -> None:
        arguments = {
            **self._arguments,
            **tile.arguments(padded=False),
            "first_row": tile.rows.start,
            "overlaps": np.zeros(self.shape[1] + NEAR_LANES),
        }

        def scan(sink: type[Sink], own: Arguments) -> None:
            written = kernel(write, self.formula, *choices, sink, tile.skip.bars is not None)
            written({**arguments, **own})

        reducer.absorb(tile, scan)


class SummedScorer(OverlapScorer):
    """Scores all of many pairs: those that are far apart by their two lengths and their overlap.

    That loses no digits to cancellation, but its last bit can differ from the formula's.
    """

    def run(self, reducer: Reducer, skip: Skip) -> Indices:
        return self.feed(reducer, skip)  # scoring a pair again is faster than copying it

    def start(self, reducer: Reducer, skip: Skip) -> None:
        super().start(reducer, skip)
        self.row_step = max(1, min(reducer.most_pairs, _SUMMED_AT_ONCE) // self.shape[1])
        self._arguments["left_squares"] = _totals(self.left, 2)
        self._arguments["right_squares"] = np.append(_totals(self.right, 2), np.zeros(NEAR_LANES))

    def scan(self, tile: Tile, prepared: Any, reducer: Reducer) -> None:
        assert self.geometry.from_sums is not None
        sums = (item("left", name, np.float64) for name in ("squares", "product"))
        score = self.geometry.from_sums(*sums).astype(self.dtype)
        self._absorb(tile, reducer, merging.write_summed, score)
