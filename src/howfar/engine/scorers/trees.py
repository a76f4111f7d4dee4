"""Searches in few dimensions. A tree rules out whole cells, and the measure scores the rest."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from howfar.core import resources
from howfar.core.arrays import Indices, Scores
from howfar.engine.kernels import expr, walking
from howfar.engine.kernels.dense import empty_panels, in_panels, pack
from howfar.engine.kernels.expr import Expr, Parts, cell
from howfar.engine.kernels.jit import Arguments, kernel
from howfar.engine.kernels.lower import Widths
from howfar.engine.kernels.sinks import Sink
from howfar.engine.kernels.walking import FAN
from howfar.engine.reducers import Reducer, Scan, Skip, Tile, count_within, positions
from howfar.engine.scorers.base import Scorer, Shortcut, TileScorer
from howfar.engine.scorers.folds import FoldScorer
from howfar.engine.shortcuts import Geometry
from howfar.engine.sides import (
    DenseSide,
    filled,
    in_runs,
    joined,
    named,
    plain_array,
    spread_over,
    widths_of,
)

_IN_CACHE = 16_384  # points that one task orders to the end
LEAF, _TABLE_LEAF = 16, 32  # a table's leaves are a third empty, and its boxes cost more
_TRIED_QUERIES = 32
# A split between two values leaves a gap, and so rules out more than one through a range. Without
# this weight, a search of real diamonds scores 4.1% of the pairs, and with it 1.7%.
_GAP_WEIGHT = 8
_MOST_SHARE = 0.3  # of the pairs: a leaf takes about three times as long as its pairs in a tile
_ROWS_IN_A_TASK, _ROWS_UNDER_A_THRESHOLD = 32_768, 2048
_STEPS_BETWEEN_CHECKS, _PLACES_IN_A_TASK = 1_000_000, 400_000
_QUERIES_TOGETHER, _MOST_UNROLLED = 32, 12


def kd_order(points: Scores, smallest: int = 1) -> Indices:
    """An order in which every aligned run of 2^k points, down to `smallest`, is a k-d cell."""
    points, keys = np.ascontiguousarray(points), np.arange(len(points))
    whole = 1 << max(0, len(points) - 1).bit_length()
    fixed = {"points": points, "width": points.shape[1], "mask": whole - 1}
    write_keys = kernel(walking.write_split_keys, points.dtype.name)

    def halve(span: slice, size: int, until: int) -> None:
        own = keys[span]
        while size > until:
            write_keys({**fixed, "keys": own, "count": len(own), "size": size})
            full = len(own) // size * size
            own[:full].reshape(-1, size).partition(size // 2)
            if len(own) - full > size // 2:
                own[full:].partition(size // 2)
            size //= 2

    size = whole
    while size > smallest:
        until = max(smallest, size // 2 if size > _IN_CACHE else 1)
        resources.run(partial(halve, size=size, until=until), resources.spans(0, len(keys), size))
        size = until
    keys &= whole - 1
    return keys


@dataclass(frozen=True)
class CellTree:
    """Items in leaves, under cells of `FAN` children, as the kernel reads them."""

    arguments: dict[str, Any]
    widths: dict[str, int]
    leaf_size: int

    @classmethod
    def of(cls, leaves: Parts, order: Indices, levels: list[Parts], scale: Scores) -> "CellTree":
        """`levels` describe the cells, from the leaves up. A bound times `scale` is about 1."""
        cells = [in_panels(level, FAN) for level in levels[::-1]]
        leaf_size = next(iter(leaves.values())).shape[2]
        counts = np.array([len(next(iter(own.values()))) for own in levels[::-1]])
        arguments = named("right", leaves) | named("cells", joined(cells))
        arguments |= {
            "order": np.append(order, np.full(leaf_size, -1)),
            "counts": counts,
            "firsts": np.append(0, np.cumsum(-(-counts // FAN))),
            "deepest": len(levels) - 1,
            "constant.rank_scale": scale,
        }
        return cls(arguments, widths_of(leaves | cells[0]), leaf_size)


def _boxed(parts: Parts, geometry: Geometry) -> Scores:
    """The rows that the boxes are around."""
    return parts["values"] if geometry.outline is None else geometry.outline(parts)


def _leaves_by_value(outline: Scores, size: int) -> Indices:
    """For each row of a table, its leaf of at most `size` rows. Near leaves have near numbers."""
    sample = outline[:: 1 + len(outline) // 1000]
    has_middle = (sample > np.fmin.reduce(sample)) & (sample < np.fmax.reduce(sample))
    outline = outline * np.where(has_middle.any(axis=0), 1, _GAP_WEIGHT).astype(outline.dtype)
    if np.isnan(outline).any():  # blanks go beyond all values, and so into boxes of their own
        beyond = 2 * np.fmax.reduce(np.abs(outline), initial=0)
        outline = np.where(np.isnan(outline), beyond, outline)
    order, ends = np.arange(len(outline)), np.zeros(len(outline) + 1, np.int8)
    arguments = {"points": plain_array(outline), "width": outline.shape[1], "count": len(outline)}
    kernel(walking.write_value_splits)(arguments | {"size": size, "order": order, "ends": ends})
    leaves = np.empty_like(order)
    leaves[order] = np.cumsum(ends[:-1])
    return leaves


def box_tree(side: DenseSide, geometry: Geometry, read: Collection[str]) -> CellTree | None:
    """A tree whose cells are boxes, and whose leaves have the parts that are `read`.

    None if some item is undefined.
    """
    parts = side.take(slice(0, len(side))).whole
    boxed, leaf = _boxed(parts, geometry), LEAF if geometry.outline is None else _TABLE_LEAF
    if geometry.outline is None and np.isnan(boxed).any():
        return None
    if geometry.outline is None:
        places = np.pad(kd_order(boxed, leaf), (0, -len(boxed) % leaf), constant_values=-1)
    else:
        places = in_runs(_leaves_by_value(boxed, leaf), 0, leaf)[0]
    order, parts = filled(places), {name: parts[name] for name in read}
    leaves = {
        name: empty_panels(len(order), part.shape[1], leaf, part.dtype)
        for name, part in parts.items()
    }

    def fill(span: slice) -> tuple[Scores, Scores]:
        panels = slice(span.start // leaf, span.stop // leaf)
        for name, part in parts.items():
            pack(part.take(order[span], axis=0), leaves[name][panels])
        by_lane = boxed.take(order[span].reshape(-1, leaf).T, axis=0)
        return by_lane.min(axis=0), by_lane.max(axis=0)

    spans = resources.spans(0, len(order), (1 + 30_000 // side.item_bytes) * leaf)
    low, high = map(np.concatenate, zip(*resources.run(fill, spans), strict=True))
    with np.errstate(all="ignore"):
        typical = np.fmax.reduce((high - low)[:: 1 + len(low) // 100], axis=1).mean()
        power = 2 if geometry.norm == 2 else 1
        scale = float(np.nan_to_num(1 / typical**power, posinf=1)) or 1.0
    low[np.isnan(low)], high[np.isnan(high)] = -np.inf, np.inf
    levels = [{"low": low, "high": high}]
    while len(low) > FAN:
        starts = np.arange(0, len(low), FAN)
        low, high = np.minimum.reduceat(low, starts), np.maximum.reduceat(high, starts)
        levels.append({"low": low, "high": high})
    return CellTree.of(leaves, places, levels, np.array([scale], low.dtype))


class Walk(NamedTuple):
    """What a walk computes: a cell is of no use to a row if its bound is above the reach."""

    formula: Expr
    bound: Expr
    reach: Expr
    outline: Callable[[Parts], Scores] | None = None
    """Gives the part "outline" of some queries."""


def walk_among_boxes(formula: Expr, geometry: Geometry, dtype: np.dtype[Any]) -> Walk:
    """The formula itself is worked out only for leaves with an item within reach."""

    def norm(gap: Expr) -> Expr:
        if geometry.norm == math.inf:
            return expr.largest(abs(gap), part)
        return expr.total(gap * gap if geometry.norm == 2 else abs(gap), part)

    part = "values" if geometry.outline is None else "outline"
    own, other = cell("left", part, dtype), cell("right", part, dtype)
    low, high = cell("right", "low", dtype), cell("right", "high", dtype)
    nearest = expr.minimum(expr.maximum(own, low), high)
    reach = geometry.reach_of_limit(formula.dtype, dtype)
    if geometry.outline is not None:  # which is wider than the table, and so no use as a guard
        known_gap = expr.where(own == own, own - nearest, 0)
        return Walk(formula, norm(known_gap), reach, geometry.outline)
    return Walk(expr.guarded(norm(own - other) <= reach, formula), norm(own - nearest), reach)


@dataclass(eq=False)
class TreeScorer(Shortcut, TileScorer):
    """Searches dense rows of few columns, through a tree of the right side."""

    plain: FoldScorer
    tree: CellTree
    walk: Walk
    in_order: bool = False
    """Whether neighboring rows of the left side are near each other already."""
    last_share = 0.0
    """The part of its pairs that the last tile had to look at."""

    def start(self, reducer: Reducer, skip: Skip) -> None:
        in_budget = resources.fitting(8 * self.plain.item_bytes)
        most = _ROWS_UNDER_A_THRESHOLD if reducer.shares_limit else _ROWS_IN_A_TASK
        places = min(_PLACES_IN_A_TASK, reducer.most_pairs // 16)
        by_quota = most if reducer.shares_limit else places // (reducer.row_quota or 1)
        self.row_step = max(1, min(most, in_budget, by_quota))

    def scanner(self, tile: Tile) -> Scan:
        """Near rows go together, and find their leaves in the cache."""
        left, position = self.plain.left[tile.rows], np.zeros(2, np.int64)
        in_order = self.in_order or tile.shape[0] <= _QUERIES_TOGETHER
        if self.walk.outline is not None:
            left = left | {"outline": self.walk.outline(left)}
        boxed = left.get("outline", left["values"])
        if in_order:
            queries = np.arange(tile.shape[0])
        elif self.walk.outline is None:
            queries = kd_order(boxed, _QUERIES_TOGETHER)
        else:
            queries = _leaves_by_value(boxed, 4 * _QUERIES_TOGETHER).argsort()
        if self.walk.outline is None and np.isnan(boxed).any():
            undefined: Any = np.isnan(boxed).any(axis=1)
            tile.undefined[undefined] = 0
            queries = queries[~undefined[queries]]
        widths = self.tree.widths | widths_of(left)
        arguments = self.tree.arguments | named("left", left) | named("width", widths)
        arguments |= named("constant", self.plain.constants)
        arguments |= {"queries": queries, "rows": len(queries), "position": position}
        arguments["budget"] = _STEPS_BETWEEN_CHECKS // (1 + widths["values"] // 16)
        known = Widths.for_formula(self.walk.formula, widths, unrolled=range(1, _MOST_UNROLLED + 1))
        leaf_size = self.tree.leaf_size
        go_on = tile.scanner(arguments, walking.write_walk, *self.walk[:3], leaf_size, known)

        def scan(sink: type[Sink], own: Arguments) -> None:
            position[:] = 0
            while position[0] < len(queries):
                resources.checkpoint()
                go_on(sink, own)
            self.last_share = position[1] * leaf_size / max(1, len(queries) * self.shape[1])

        return scan

    def scan(self, tile: Tile, prepared: Any, reducer: Reducer) -> None:
        scan = self.scanner(tile)
        may_flood = reducer.shares_limit and math.prod(tile.shape) > reducer.most_pairs
        if may_flood and tile.shape[0] > 1:
            limits = cast(Scores, reducer.limits(positions(tile.rows)))
            if limits.max() == np.inf or count_within(scan, limits) > reducer.most_pairs:
                for half in tile.halves():
                    self.scan(half, prepared, reducer)
                return
        reducer.absorb(tile, scan)


def has_room_for_tree(side: DenseSide) -> bool:
    return (32 + 3 * side.item_bytes) * len(side) < resources.current().memory


def through_tree(plain: FoldScorer, geometry: Geometry) -> TreeScorer | None:
    """None if some item of the right side is undefined."""
    right = plain.right
    walk = walk_among_boxes(plain.formula, geometry, _boxed(right.layout, geometry).dtype)
    read = tuple(sorted({part for _, part in walk.formula.reads} & right.layout.keys()))
    tree = right.cache.once(("tree", geometry.norm, read), partial(box_tree, right, geometry, read))
    return None if tree is None else TreeScorer(plain, tree, walk)


@dataclass(eq=False)
class TriedTreeScorer(Shortcut):
    """Searches through a tree if a few queries show that it skips enough, and else by `other`."""

    plain: FoldScorer
    geometry: Geometry
    other: Scorer

    def feed(self, reducer: Reducer, skip: Skip) -> Indices:
        tree = through_tree(self.plain, self.geometry)
        if tree is not None and self.shape[0] > 4 * _TRIED_QUERIES:
            rows, columns = spread_over(self.plain.left, _TRIED_QUERIES), np.arange(self.shape[1])
            trial = TreeScorer(self.plain.for_rows(rows), tree.tree, tree.walk)
            trial.run(reducer.for_block(rows, columns)(), skip.among(rows, columns))
            # Symmetry and a filter each make the other way about twice as fast.
            doublings = self.plain.mirrors + (self.other is not self.plain)
            tree = tree if trial.last_share < _MOST_SHARE / 2**doublings else None
        return (tree or self.other).run(reducer, skip)
