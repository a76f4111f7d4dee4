"""Searches in few dimensions. A k-d tree names the candidates, and the measure scores them."""

from dataclasses import replace
from typing import Any

import numpy as np

from howfar import pool, settings
from howfar.arrays import Indices, Scores
from howfar.engine.reducers import Reducer
from howfar.engine.scorers.base import Scorer, TileScorer
from howfar.engine.shortcuts import Geometry
from howfar.engine.sides import DenseSide
from howfar.engine.tiles import TASK_WORK, Skip, Tile, positions

_ROWS_IN_A_TASK = 4096
_LISTED = 200_000  # candidates at once
_TINY = 1e-140  # the tree squares differences without care


def _huge(side: DenseSide) -> float:
    """Beyond this, squares may overflow: in the tree, or in scores, which would then tie."""
    return float(np.finfo(side.layout["values"].dtype).max) ** 0.5 / 64


def _points(side: DenseSide, rows: Any) -> Scores:
    return np.asarray(side[rows]["values"], np.float64)


def _tree(points: Scores, leaf_size: int) -> Any:
    from scipy.spatial import cKDTree

    return cKDTree(points, leaf_size, balanced_tree=False, compact_nodes=False)


def tree_for(right: DenseSide) -> Any:
    """None if the points are undefined or too large for a tree."""

    def build() -> Any:
        points = _points(right, slice(None))
        return _tree(points, 24) if np.abs(points).max() < _huge(right) else None

    right.hold()
    return right._cache.once("tree", build)


def _runs(rows: Indices, longest: int) -> list[slice]:
    runs = np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1) if len(rows) else []
    return [span for run in runs for span in pool.spans(int(run[0]), int(run[-1]) + 1, longest)]


class TreeScorer(Scorer):
    """Searches dense rows of few columns, through a tree of the right side."""

    def __init__(self, plain: TileScorer, left: DenseSide, tree: Any, geometry: Geometry) -> None:
        self.plain, self.left, self.tree, self.geometry = plain, left, tree, geometry
        self.shape, self.dtype, self.pair_work = plain.shape, plain.dtype, plain.pair_work
        self._prepared: Any = None

    def feed(self, reducer: Reducer, skip: Skip) -> Indices:
        """Queries go in the order of a tree of their own, so each finds its leaves in the cache."""
        count, undefined = self.shape[0], np.full(self.shape[0], -1)
        everything = Tile(slice(0, count), slice(0, self.shape[1]), skip, undefined)

        def search(rows: Indices) -> Indices:
            crowded = self._search(everything, reducer, rows)
            advance(len(rows) - len(crowded))
            return crowded

        def scan(rows: slice) -> None:
            self._scan_plainly(replace(everything, rows=rows, undefined=undefined[rows]), reducer)
            advance(rows.stop - rows.start)

        with pool.progress("comparing", count) as advance:
            for band in pool.spans(0, count, settings.current().memory // (64 * self.tree.m)):
                order = self._order(band)
                tasks = np.array_split(order, -(-len(order) // _ROWS_IN_A_TASK))
                crowded = np.sort(np.concatenate(pool.run(search, tasks)))
                most_pairs = min(reducer.most_pairs, TASK_WORK // self.pair_work)
                pool.run(scan, _runs(crowded, 4 + most_pairs // self.shape[1]))
        return undefined

    def _order(self, band: slice) -> Indices:
        if band.stop - band.start < _ROWS_IN_A_TASK:
            return positions(band)
        points = np.nan_to_num(_points(self.left, band)).clip(-1e140, 1e140)
        return _tree(points, 128).indices + band.start

    def paired(self, rows: Indices, columns: Indices) -> Scores:
        return self.plain.paired(rows, columns)

    def _widened(self, radii: Scores) -> Scores:
        underflow = max(_TINY, float(np.finfo(self.dtype).tiny) ** 0.5)
        return radii * self.geometry.slack(self.dtype) + underflow * (self.geometry.norm == 2)

    def _radii(self, reducer: Reducer, rows: Indices) -> Scores:
        with np.errstate(over="ignore"):
            reach = self.geometry.reach(np.asarray(reducer.limits(rows), np.float64)).clip(0)
        return self._widened(np.sqrt(reach) if self.geometry.norm == 2 else reach) + 1e-300

    def _scan_plainly(self, tile: Tile, reducer: Reducer) -> None:
        """For rows with very many ties or hits, where a tree is no help."""
        if self._prepared is None:
            self._prepared = self.plain.prepare(tile.columns)
        self.plain.scan(tile, self._prepared, reducer)

    def _search(self, tile: Tile, reducer: Reducer, rows: Indices) -> Indices:
        """Ask for ever more neighbors, until each row's farthest is clearly of no use.

        Returns the rows for which that would take too many.
        """
        usable = np.abs(_points(self.left, rows)).max(axis=1) < _huge(self.left)
        pending, wanted, count = rows[usable], None, 4
        if reducer.row_quota is not None:  # a pair among the overall best is among its row's best
            wanted = reducer.row_quota
            count = count if reducer.shares_limit else wanted + 1 + tile.skip.skips_self
        while len(pending) and count <= max(16, self.shape[1] // 16):
            batches = np.array_split(
                pending, min(len(pending), 1 + len(pending) * count // _LISTED)
            )
            left_over = [self._settle(tile, reducer, batch, count, wanted) for batch in batches]
            pending, count = np.concatenate(left_over), 3 * count
        return np.append(pending, rows[~usable])

    def _settle(
        self, tile: Tile, reducer: Reducer, rows: Indices, count: int, wanted: int | None
    ) -> Indices:
        """Offer the candidates of the rows for which `count` is enough, and return the others."""
        pool.checkpoint()
        radii, points = self._radii(reducer, rows), _points(self.left, rows)
        norms, columns = self.tree.query(
            points, count, p=self.geometry.norm, distance_upper_bound=radii.max()
        )
        allowed = tile.skip.keeps(rows[:, None], np.minimum(columns, self.shape[1] - 1))
        if wanted is not None and wanted < count:
            last = norms[:, wanted - 1]
            if tile.skip != Skip.NOTHING:
                last = np.where(allowed.cumsum(axis=1) >= wanted, norms, np.inf).min(axis=1)
            radii = np.minimum(radii, self._widened(last * self.geometry.stretch))
        near = (norms <= radii[:, None]) & (columns < self.shape[1])
        settled = ~near[:, -1]
        near &= settled[:, None] & allowed
        listed = rows[np.nonzero(near)[0]], columns[near]
        reducer.deliver(tile, *listed, self.plain.paired(*listed))
        return rows[~settled]
