"""Searches sparse rows by a norm. Their overlaps, summed column by column, rule most pairs out."""

from functools import partial
from typing import Any

import numpy as np

from howfar.engine.reducers import Reducer
from howfar.engine.scorers.merged import MergeScorer
from howfar.engine.shortcuts import NO_NORM, Geometry
from howfar.engine.sides import SparseSide
from howfar.engine.tiles import TASK_WORK, Skip, Tile
from howfar.kernels import merging
from howfar.kernels.expr import Expr, Parts
from howfar.kernels.jit import Arguments, kernel
from howfar.kernels.merging import NEAR_LANES
from howfar.kernels.sinks import Sink
from howfar.runtime.arrays import Floats


def can_bound(side: SparseSide) -> bool:
    """Whether no sum of products can overflow."""
    largest = float(np.finfo(side.values.dtype).max) ** 0.5 / 1e5
    return side._cache.once("bounded", lambda: not (np.abs(side.values) > largest).any())


def _factors(side: SparseSide, norm: float) -> Floats:
    return (np.abs(side.values) if norm == 1 else side.values).astype(np.float64)


def _floors(side: SparseSide, norm: float) -> Floats:
    """Each row's norm, or its square, less all that the sums here can be off by."""
    sizes = np.diff(side.starts)
    totals = np.bincount(
        np.arange(len(side)).repeat(sizes), _factors(side, norm) ** (norm or 2), len(side)
    )
    longest = sizes.max(initial=0) + 4
    # A product's own rounding is relative to the rows' lengths, and not to the score.
    kept = (
        -2 * np.finfo(side.values.dtype).eps * longest if norm == NO_NORM else 1 - 1e-15 * longest
    )
    floors = totals * kept + side.items["mark"]
    return np.append(floors, np.zeros(NEAR_LANES))


def _by_column(side: SparseSide, norm: float) -> Parts:
    order = np.argsort(side.columns, kind="stable")
    return {
        "in_columns": side.columns[order],
        "holders": np.arange(len(side)).repeat(np.diff(side.starts))[order],
        "held": _factors(side, norm)[order],
        "right_floors": _floors(side, norm),
    }


class OverlapScorer(MergeScorer):
    """For a measure with a geometry of norm 1 or 2, or a product, whatever the signs of the
    values."""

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
        postings = self.right._cache.once(
            ("by column", norm), partial(_by_column, self.right, norm)
        )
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
        arguments = {
            **self._arguments,
            **tile.arguments(padded=False),
            "first_row": tile.rows.start,
        }
        arguments["overlaps"] = np.zeros(self.shape[1] + NEAR_LANES)
        norm, barred = int(self.geometry.norm), tile.skip.bars is not None

        def scan(sink: type[Sink], own: Arguments) -> None:
            kernel(merging.write_near, self.formula, norm, reach, sink, barred)(
                {**arguments, **own}
            )

        reducer.absorb(tile, scan)
