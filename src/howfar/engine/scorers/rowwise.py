"""Runs a filter for a query or two against an Index, reading only the items that may be found."""

from typing import Any

from howfar.engine.reducers import Reducer
from howfar.engine.scorers.base import TileScorer
from howfar.engine.scorers.folds import FoldScorer, named
from howfar.engine.sides import rows_of
from howfar.engine.tiles import Skip, Tile
from howfar.kernels.expr import Expr
from howfar.kernels.jit import Arguments, kernel
from howfar.kernels.rowwise import write_rowwise
from howfar.kernels.sinks import Sink
from howfar.runtime.arrays import Indices, Scores


class RowwiseScorer(TileScorer):
    """Gives the same bounds as `tiled`, by a `formula` that has the one sum `fold`."""

    def __init__(self, tiled: FoldScorer, formula: Expr, fold: Expr) -> None:
        self.tiled, self.formula, self.fold = tiled, formula, fold
        self.shape, self.dtype, self.pair_work = tiled.shape, tiled.dtype, tiled.pair_work
        self.item_bytes = 8  # the items are read where they lie

    def paired(self, rows: Indices, columns: Indices) -> Scores:
        return self.tiled.paired(rows, columns)

    def start(self, reducer: Reducer, skip: Skip) -> None:
        self._left, self._right = self.tiled.left.whole, self.tiled.right.whole

    def scan(self, tile: Tile, prepared: Any, reducer: Reducer) -> None:
        arguments = {
            **tile.arguments(padded=False),
            f"width.{self.fold.detail}": self._right[self.fold.detail].shape[1],
        }
        arguments |= named("left", rows_of(self._left, tile.rows)) | named(
            "right", rows_of(self._right, tile.columns)
        )

        def scan(sink: type[Sink], own: Arguments) -> None:
            kernel(write_rowwise, self.formula, self.fold, sink, tile.skip.bars is not None)(
                {**arguments, **own}
            )

        reducer.absorb(tile, scan)
