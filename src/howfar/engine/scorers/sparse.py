"""Scores sparse rows without making them dense: by a formula, or from their overlaps."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from howfar.core import resources
from howfar.core.arrays import Floats, Indices, Scores
from howfar.engine.kernels import merging
from howfar.engine.kernels.expr import Expr, Parts, item
from howfar.engine.kernels.jit import kernel
from howfar.engine.kernels.merging import NEAR_LANES
from howfar.engine.reducers import SMALL_WORK, TASK_WORK, Reducer, Skip, Tile
from howfar.engine.scorers.base import TileScorer, in_spans
from howfar.engine.scorers.folds import listed_pairs
from howfar.engine.shortcuts import NO_NORM, Geometry
from howfar.engine.sides import SparseSide, named

_ENTRY_WORK = 150  # a scalar step costs as much as this many vector lanes
_SUMMED_AT_ONCE = 4_000_000
KnownFold = tuple[Expr, Floats] | None
"""A fold of the formula that need not be computed, and its value for each pair."""


@dataclass(eq=False)
class MergeScorer(TileScorer):
    """Scores every pair of sparse rows, by walking both rows' columns in step."""

    formula: Expr
    left: SparseSide
    right: SparseSide
    constants: Parts
    item_bytes = 8

    def __post_init__(self) -> None:
        left, right = self.left, self.right
        self.shape, self.dtype = (len(left), len(right)), self.formula.dtype
        entries = sum(len(side.values) // max(1, len(side)) for side in (left, right))
        self.pair_work = max(_ENTRY_WORK * entries, TASK_WORK // 100_000)
        self._arguments = left.arguments("left") | right.arguments("right")
        self._arguments |= named("constant", self.constants)

    def scan(self, tile: Tile, prepared: Any, reducer: Reducer) -> None:
        self.offer(tile, reducer, *tile.every_pair())

    def offer(
        self, tile: Tile, reducer: Reducer, rows: Indices, columns: Indices, known: KnownFold = None
    ) -> None:
        for span in resources.spans(0, len(rows), max(1, TASK_WORK // self.pair_work)):
            resources.checkpoint()
            scores = self._score(rows[span], columns[span], known and (known[0], known[1][span]))
            reducer.deliver(tile, rows[span], columns[span], scores)

    def _score(self, rows: Indices, columns: Indices, known: KnownFold = None) -> Scores:
        out, (fold, values) = np.empty(len(rows), self.dtype), known or (None, 0)
        arguments = self._arguments | listed_pairs(rows, columns, out) | {"given": values}
        kernel(merging.write_merged, self.formula, fold)(arguments)
        return out

    def paired(self, rows: Indices, columns: Indices) -> Scores:
        step = max(1, 10 * SMALL_WORK // self.pair_work)
        return in_spans(self._score, rows, columns, step).astype(self.dtype, copy=False)


def terms_by_entry(term: Expr, side: SparseSide, constants: Parts) -> Scores:
    """A term's value for each stored entry."""
    out = np.empty(len(side.values), term.dtype)
    fixed = named("constant", constants) | {"out": out}

    def run(rows: slice) -> None:
        ends = side.arguments("left", rows.start) | side.arguments("right", rows.start)
        kernel(merging.write_entries, term)({**fixed, **ends, "count": rows.stop - rows.start})

    resources.run(run, resources.spans(0, len(side), 1 + len(side) * 100_000 // (1 + len(out))))
    return out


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
    eps = np.finfo(side.values.dtype).eps
    kept = -2 * eps * longest if norm == NO_NORM else 1 - 1e-15 * longest
    return np.append(_totals(side, norm) * kept, np.zeros(NEAR_LANES))


def _by_column(side: SparseSide, norm: float) -> Parts:
    order = np.argsort(side.columns, kind="stable")
    return {
        "in_columns": side.columns[order],
        "holders": np.arange(len(side)).repeat(np.diff(side.starts))[order],
        "held": _factors(side, norm)[order],
        "right_floors": _floors(side, norm),
    }


@dataclass(eq=False)
class OverlapScorer(MergeScorer):
    """Searches by a norm of 1 or 2, or by a product. The overlaps rule most pairs out."""

    geometry: Geometry

    def start(self, reducer: Reducer, skip: Skip) -> None:
        norm, (count, columns) = self.geometry.norm, self.shape
        postings = self.right.cache.once(("by column", norm), partial(_by_column, self.right, norm))
        used, places = np.unique(self.left.columns, return_inverse=True)
        self._arguments |= postings | {
            "begins": postings["in_columns"].searchsorted(used, "left")[places],
            "ends": postings["in_columns"].searchsorted(used, "right")[places],
            "factors": _factors(self.left, norm),
            "left_floors": _floors(self.left, norm),
        }
        # A task is short even where the bounds rule out nothing.
        pairs = min(reducer.most_pairs, 20 * TASK_WORK // self.pair_work)
        self.row_step = max(1, min(count, pairs // columns))

    def scan(self, tile: Tile, prepared: Any, reducer: Reducer) -> None:
        reach = self.geometry.reach_of_limit(self.dtype, np.float64)
        self._absorb(tile, reducer, merging.write_near, int(self.geometry.norm), reach)

    def _absorb(self, tile: Tile, reducer: Reducer, write: Any, *choices: object) -> None:
        own = {"first_row": tile.rows.start, "overlaps": np.zeros(self.shape[1] + NEAR_LANES)}
        reducer.absorb(tile, tile.scanner(self._arguments | own, write, self.formula, *choices))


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
