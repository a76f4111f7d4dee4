"""Scores sparse rows by a formula, without making them dense."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from howfar import pool
from howfar.arrays import Indices, Scores
from howfar.engine.tiles import SMALL_WORK, TASK_WORK, Reducer, Tile, TileScorer
from howfar.kernels import merging
from howfar.kernels.expr import Expr, Parts
from howfar.kernels.jit import kernel

_ENTRY_WORK = 150  # a scalar step costs as much as this many vector lanes


@dataclass(frozen=True)
class Compressed:
    """Rows in CSR form, with sorted columns, and `items`: arrays with one value for each row."""

    starts: Indices
    columns: NDArray[np.int32]
    values: NDArray[Any]
    width: int
    items: Parts = field(default_factory=dict)
    kept: dict[str, Any] = field(default_factory=dict, init=False)
    """What has been built from these rows, such as their index."""

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def item_bytes(self) -> float:
        return 24 + (self.columns.nbytes + self.values.nbytes) / max(1, len(self))

    def block(self, rows: slice) -> "Compressed":
        starts = self.starts[rows.start : rows.stop + 1]
        entries, items = slice(starts[0], starts[-1]), {k: v[rows] for k, v in self.items.items()}
        parts = starts - starts[0], self.columns[entries], self.values[entries]
        return Compressed(*parts, self.width, items)

    def arguments(self, side: str, first: int = 0) -> Parts:
        arrays: Parts = {
            "starts": self.starts[first:],
            "columns": self.columns,
            "values": self.values,
        }
        return {f"{side}.{name}": array for name, array in (arrays | self.items).items()}

    def map_entries(self, term: Expr, constants: Parts) -> Scores:
        out = np.empty(len(self.values), term.dtype)
        fixed = {f"constant.{name}": value for name, value in constants.items()} | {"out": out}

        def run(rows: slice) -> None:
            sides = self.arguments("left", rows.start) | self.arguments("right", rows.start)
            kernel(merging.write_entries, term)({**fixed, **sides, "count": rows.stop - rows.start})

        pool.run(run, pool.spans(0, len(self), 1 + len(self) * 100_000 // (1 + len(out))))
        return out


class MergeScorer(TileScorer):
    def __init__(self, formula: Expr, left: Compressed, right: Compressed, constants: Parts):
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
            tile.deliver(
                reducer, rows[span], columns[span], self._score(rows[span], columns[span], **own)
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
