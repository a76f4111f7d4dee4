"""Scores sparse rows by a formula, without making them dense."""

from typing import Any

import numpy as np

from howfar.engine.reducers import Reducer
from howfar.engine.scorers.base import TileScorer
from howfar.engine.sides import SparseSide
from howfar.engine.tiles import SMALL_WORK, TASK_WORK, Tile
from howfar.kernels import merging
from howfar.kernels.expr import Expr, Parts
from howfar.kernels.jit import kernel
from howfar.runtime import pool
from howfar.runtime.arrays import Indices, Scores

_ENTRY_WORK = 150  # a scalar step costs as much as this many vector lanes


class MergeScorer(TileScorer):
    """Scores every pair of sparse rows, by walking both rows' columns in step."""

    def __init__(self, formula: Expr, left: SparseSide, right: SparseSide, constants: Parts):
        self.formula, self.left, self.right = formula, left, right
        self.shape, self.dtype, self.item_bytes = (len(left), len(right)), formula.dtype, 8
        entries = sum(len(side.values) // max(1, len(side)) for side in (left, right))
        self.pair_work = max(_ENTRY_WORK * entries, TASK_WORK // 100_000)
        self._arguments = left.arguments("left") | right.arguments("right")
        self._arguments |= {f"constant.{name}": value for name, value in constants.items()}

    def scan(self, tile: Tile, prepared: Any, reducer: Reducer) -> None:
        self.offer(tile, reducer, *tile.every_pair())

    def offer(
        self, tile: Tile, reducer: Reducer, rows: Indices, columns: Indices, **given: Any
    ) -> None:
        for span in pool.spans(0, len(rows), max(1, TASK_WORK // self.pair_work)):
            pool.checkpoint()
            own = {name: values[span] for name, values in given.items()}
            reducer.deliver(
                tile, rows[span], columns[span], self._score(rows[span], columns[span], **own)
            )

    def _score(self, rows: Indices, columns: Indices, overlaps: Any = None) -> Scores:
        out = np.empty(len(rows), self.dtype)
        listed = {
            "left_rows": np.ascontiguousarray(rows),
            "right_rows": np.ascontiguousarray(columns),
        }
        fold = None if overlaps is None else self.overlap_fold()
        arguments = {**self._arguments, **listed, "given": overlaps, "out": out, "count": len(out)}
        kernel(merging.write_merged, self.formula, fold)(arguments)
        return out

    def overlap_fold(self) -> Expr | None:
        return None

    def paired(self, rows: Indices, columns: Indices) -> Scores:
        spans = pool.spans(0, len(rows), max(1, 10 * SMALL_WORK // self.pair_work))
        scores = pool.run(lambda span: self._score(rows[span], columns[span]), spans)
        return np.concatenate([np.empty(0, self.dtype), *scores])


def terms_by_entry(term: Expr, side: SparseSide, constants: Parts) -> Scores:
    """A term's value for each stored entry."""
    out = np.empty(len(side.values), term.dtype)
    fixed = {f"constant.{name}": value for name, value in constants.items()} | {"out": out}

    def run(rows: slice) -> None:
        ends = side.arguments("left", rows.start) | side.arguments("right", rows.start)
        kernel(merging.write_entries, term)({**fixed, **ends, "count": rows.stop - rows.start})

    pool.run(run, pool.spans(0, len(side), 1 + len(side) * 100_000 // (1 + len(out))))
    return out
