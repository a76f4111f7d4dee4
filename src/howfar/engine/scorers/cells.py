"""Cells: real data fills little of its space, so a query need not look at most of the rows.

Rows are turned to their principal axes. A *short row* has the first few coordinates and the length
of the rest, and two short rows are never farther apart than the whole ones. The shortest are split
into cells around centres. A cell's ball, and the wall between it and the query's own cell, bound
all of its rows at once. Every bound here is of the square of the 2-norm.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple, cast

import numpy as np

from howfar.core import resources
from howfar.core.arrays import Floats, Indices, Scores
from howfar.engine.best import Best
from howfar.engine.kernels import expr
from howfar.engine.kernels.cells import GROUP_LANES, MOST_IN_A_GROUP, cell_lanes, write_cells
from howfar.engine.kernels.dense import in_panels
from howfar.engine.kernels.expr import Expr, Parts, cell, item
from howfar.engine.reducers import Reducer, Scan, Skip, Tile, as_score, scan_into
from howfar.engine.scorers.base import Scorer, Shortcut, all_scores
from howfar.engine.scorers.filters import SAMPLE_ROWS, Filter, for_squares
from howfar.engine.scorers.folds import FoldScorer
from howfar.engine.sides import DenseSide, filled, in_runs, named, spread_over, widths_of

_CELL_AXES, _ROWS_IN_A_CELL = 16, 128
_ROWS_FOR_EACH_CENTRE, _ROUNDS = 24, 3  # of the sample that k-means runs on
_SHORT_WIDTHS = (24, 32, 48, 64, 96, 128, 192)
_SAMPLED_ROWS = 2000
_LONGEST = 1e15  # the square of a longer row could overflow float32
# A short row is within 1e-6 of its length from its true place, which moves a squared distance by
# under 4e-6 of the two squared lengths. The rest covers the float32 sums of a cell's bound.
_DOUBT, _SLACK = 5e-6, 2e-5
_TASK_PAIRS, _MOST_LISTED = 100_000_000, 500_000
# Costs, counted in columns of 16 bits in a tile: of a pair beyond its columns, of a whole pair and
# of each of its columns, and of a product that turns a row.
PAIR_COST, _WHOLE_PAIR_COST, _WHOLE_COLUMN_COST, _TURN_COST = 24, 1000, 5, 7
_MOST_NEARNESS = 0.45  # of a usual squared distance: in noise, neighbors are farther than this


@dataclass(frozen=True, eq=False)
class Turn:
    """A centre, and orthonormal axes along which the rows vary the most."""

    centre: Floats
    axes: Floats
    """An axis in each column."""

    @classmethod
    def of(cls, sample: Scores) -> "Turn":
        """Any axes would give true bounds, so a few steps toward the principal ones will do."""
        centre = np.median(sample[::8], axis=0).astype(np.float64)
        moved = sample - centre
        # An outlier must not claim an axis, or overflow.
        lengths = np.linalg.norm(moved, axis=1, keepdims=True)
        usual = np.quantile(lengths, 0.9) or 1
        moved = (moved / np.maximum(lengths, usual)).astype(np.float32)
        basis = moved[np.linspace(0, len(moved) - 1, _SHORT_WIDTHS[-1] + 16).astype(int)].T
        basis = np.linalg.qr((moved.T @ (moved @ basis)).astype(np.float64))[0]
        along = moved @ basis.astype(np.float32)
        return cls(centre, basis @ np.linalg.eigh((along.T @ along).astype(float))[1][:, ::-1])

    def shortened(self, values: Scores, widths: tuple[int, ...]) -> tuple[list[Scores], Scores]:
        """Short rows of each width, and how much their squared distances may overstate.

        A row that is undefined, or too long, gets an infinite doubt, so that no bound holds for it.
        """
        with np.errstate(all="ignore"):
            moved = values - self.centre
            squares = np.einsum("ij,ij->i", moved, moved)
        if not (is_usable := squares < _LONGEST**2).all():
            moved[~is_usable], squares[~is_usable] = 0, 0
        turned, short = moved @ self.axes[:, : max(widths) - 1], []
        for width in widths:
            leading = turned[:, : width - 1]
            rest = np.sqrt((squares - np.einsum("ij,ij->i", leading, leading)).clip(0))
            short.append(np.concatenate([leading, rest[:, None]], axis=1, dtype=np.float32))
        return short, np.where(is_usable, _DOUBT * squares + 1e-30, np.inf).astype(np.float32)


class _Short(NamedTuple):
    """All the rows of a side, as the cells and the first filter see them."""

    points: Scores
    rows: Scores
    doubts: Scores

    @classmethod
    def of(cls, side: DenseSide, turn: Turn, width: int) -> "_Short":
        def encode(rows: Any) -> Parts:
            (points, short), doubts = turn.shortened(side[rows]["values"], (_CELL_AXES, width))
            return {"points": points, "rows": short, "doubts": doubts[:, None]}

        with resources.one_blas_thread:
            parts = DenseSide(len(side), encode, side.raw_bytes).whole
        return cls(parts["points"], parts["rows"], parts["doubts"][:, 0])

    def rounded(self, rounding: Filter, chosen: Indices, end: Any) -> Parts:
        parts = rounding.quantize(DenseSide.of({"values": self.rows}), chosen, end)
        return parts | {"floor": parts["floor"] - self.doubts[chosen, None]}


def _squares(part: str) -> Expr:
    return expr.total((cell("left", part, np.float32) - cell("right", part, np.float32)) ** 2, part)


def _between(points: Scores, others: Scores) -> FoldScorer:
    sides = DenseSide.of({"values": points}), DenseSide.of({"values": others})
    return FoldScorer(_squares("values"), *sides, {})


def _nearest_centres(points: Scores, centres: Scores) -> tuple[Indices, Scores]:
    """Each point's cell, and its squared distance to the centre of that."""
    scorer = _between(points, centres)
    scorer.run(best := Best(scorer.shape, 1, scorer.dtype), Skip.NOTHING)
    homes, squares = best.by_row()
    return homes[:, 0], squares[:, 0]


def _centres_of(points: Scores) -> Scores:
    """A few rounds of k-means on a sample. Cells grow with the rows, or finding one would not."""
    count = max(1, min(len(points) // _ROWS_IN_A_CELL, 3 * math.isqrt(len(points))))
    size = min(len(points), _ROWS_FOR_EACH_CENTRE * count)
    sample = points[np.random.default_rng(0).choice(len(points), size, replace=False)]
    centres = sample[:count]
    for _ in range(_ROUNDS):
        homes = _nearest_centres(sample, centres)[0]
        sizes = np.bincount(homes)
        sums = np.column_stack([np.bincount(homes, axis) for axis in sample.T])
        centres = (sums[sizes > 0] / sizes[sizes > 0, None]).astype(np.float32)
    return centres


def _cell_bound() -> Expr:
    """No row of a cell is nearer than its ball, or than the wall between it and the home cell."""
    to_centre, to_home = _squares("point"), item("left", "to_home", np.float32)
    radius, apart = item("right", "radius", np.float32), item("right", "apart", np.float32)
    ball = expr.sqrt(to_centre) * (1 - _SLACK) - radius
    # Rounding may have put a row into this cell although it lies just beyond the wall.
    unsure = (to_centre + to_home + 2 * (radius + apart) ** 2) * _SLACK + 1e-30
    wall = (to_centre - to_home - unsure) / (apart * (2 + _SLACK) + 1e-18)
    gap = expr.maximum(expr.maximum(ball, wall), 0)
    return gap * gap - (item("left", "doubt", np.float32) + item("right", "doubt", np.float32))


@dataclass(frozen=True, eq=False)
class Cells:
    """A side's rows in cells, rounded as the kernel reads them."""

    turn: Turn
    short: _Short
    centres: Scores
    homes: tuple[Indices, Scores]
    filters: tuple[Filter, Filter]
    """For the short rows, and for the whole ones."""
    arguments: dict[str, Any]

    @classmethod
    def of(cls, side: DenseSide, turn: Turn, width: int, whole: Filter) -> "Cells":
        short = _Short.of(side, turn, width)
        centres = _centres_of(short.points)
        homes, squares = _nearest_centres(short.points, centres)
        order, starts = in_runs(homes, len(centres), cell_lanes())
        items, (radii, doubts) = filled(order), np.zeros((2, len(centres)), np.float32)
        np.maximum.at(radii, homes, np.sqrt(squares) * (1 + _SLACK) + 1e-15)
        np.maximum.at(doubts, homes, short.doubts)
        rounding = for_squares(short.rows[spread_over(side, SAMPLE_ROWS)], None, False)
        panels = in_panels(short.rounded(rounding, items, "right"), cell_lanes())

        def encode(places: Any) -> Parts:
            return whole.quantize(side, items[places], "right")

        rounded = DenseSide(len(items), encode, side.raw_bytes).whole
        arguments: dict[str, Any] = {"order": order, "cell_starts": starts, "cells": len(centres)}
        arguments |= named("cell", {"point": centres, "radius": radii, "doubt": doubts})
        arguments |= named("short.right", panels) | named("right", rounded)
        widths = dict.fromkeys(("radius", "doubt", "apart", "to_home"), 1) | widths_of(panels)
        arguments |= named("width", widths)
        arguments |= {"width.point": centres.shape[1], "whole_width": rounded["coarse"].shape[1]}
        return cls(turn, short, centres, (homes, squares), (rounding, whole), arguments)


class Prospect(NamedTuple):
    """What a sample says of cells."""

    cost: float
    """For each pair, in columns of 16 bits in a tile."""
    turn: Turn
    width: int
    """Of the short rows."""

    @classmethod
    def of(cls, queries: Scores, reach: Floats, side: DenseSide, count: int) -> "Prospect | None":
        """For `count` queries like these, each of which needs the rows within its squared reach."""
        sample = side[spread_over(side, _SAMPLED_ROWS)]["values"]
        sample, width = sample[np.abs(sample).max(axis=1) < _LONGEST], sample.shape[1]
        if len(sample) < _SAMPLED_ROWS // 2:
            return None
        usual = np.median(all_scores(_between(sample[:32].astype("f4"), sample[::8].astype("f4"))))
        if not np.median(reach) < _MOST_NEARNESS * usual:
            return None
        turn = Turn.of(sample)
        widths = (_CELL_AXES, *(short for short in _SHORT_WIDTHS if short < width))
        widths += (width + 1,) if width < _SHORT_WIDTHS[-1] else ()
        shortened = (turn.shortened(rows, widths)[0] for rows in (queries, sample))
        in_cells, *passing = (
            np.mean(all_scores(_between(*two)) <= reach[:, None])
            for two in zip(*shortened, strict=True)
        )
        visited = min(1, 0.02 + 2 * math.sqrt(in_cells))  # as measured on images and clusters
        costs = [
            visited * (short + PAIR_COST)
            + share * (_WHOLE_PAIR_COST + _WHOLE_COLUMN_COST * width)
            + _TURN_COST * (short + 100) * (width + 100) * (1 / count + 1 / len(side))
            for short, share in zip(widths[1:], passing, strict=True)
        ]
        return cls(min(costs), turn, widths[1 + int(np.argmin(costs))])

    def room(self, left: DenseSide, right: DenseSide) -> int:
        """The bytes that a search through the cells takes."""
        short, whole = 4 * (self.width + _CELL_AXES) + 40, 2 * len(self.turn.centre)
        queries = 0 if left is right else short * len(left)
        return (short + 3 * self.width + whole) * len(right) + queries


@dataclass(eq=False)
class CellScorer(Shortcut):
    """Gives the bounds of `plain`, for the pairs that the cells cannot rule out."""

    left: DenseSide
    cells: Cells
    is_alone: bool

    def feed(self, reducer: Reducer, skip: Skip) -> Indices:
        tile = Tile.whole(self.shape, skip)
        self._each_task(tile, lambda scan, _: reducer.absorb(tile, scan), halved=False)
        return tile.undefined

    def feed_scores(
        self, exact: Scorer, reach: Callable[[Any], Any], reducer: Reducer, skip: Skip
    ) -> Indices:
        """Feed a reducer that has one limit for all rows with the scores of `exact`."""
        tile, first = Tile.whole(self.shape, skip), np.zeros(1, np.int64)

        def take(scan: Scan, queries: Indices) -> None:
            limit = reach(float(cast(Scores, reducer.limits(first))[0]))
            limits = np.full(self.shape[0], as_score(limit, self.dtype))
            capacity = max(self.shape[1], min(reducer.most_pairs, _MOST_LISTED))  # one query's fit
            (rows, columns, _), count = scan_into(
                lambda sink, own: scan(sink, {**own, "queries": queries}), limits, capacity
            )
            if count <= capacity:
                reducer.deliver(tile, rows, columns, exact.paired(rows, columns))
                return
            for half in np.array_split(np.flatnonzero(queries >= 0), 2):
                others = queries.copy()
                others[half] = -1
                take(scan, others)

        self._each_task(tile, take, halved=self.is_alone and skip.halves)
        return tile.undefined

    def _each_task(self, tile: Tile, take: Callable[[Scan, Indices], None], halved: bool) -> None:
        """Call `take` on the threads, with a function that scans some queries, and their rows."""
        cells, short = self.cells, self.cells.short
        homes, squares = cells.homes
        if not self.is_alone:
            short = _Short.of(self.left, cells.turn, short.rows.shape[1])
            homes, squares = _nearest_centres(short.points, cells.centres)
        queries, starts = in_runs(homes, len(cells.centres), GROUP_LANES)
        in_task = int(np.clip(_TASK_PAIRS // self.shape[1], GROUP_LANES, 4096))
        step = min(MOST_IN_A_GROUP, in_task // GROUP_LANES * GROUP_LANES)
        starts = np.union1d(starts, [at for ends in pairwise(starts) for at in range(*ends, step)])
        rounding, whole = cells.filters
        stages = _cell_bound(), rounding.bound, *cast(tuple[Expr, Expr], whole.rowwise)

        def run(groups: tuple[int, int]) -> None:
            own_starts = starts[groups[0] : groups[1] + 1]
            places = queries[own_starts[0] : own_starts[-1]]
            rows = filled(places)
            own_homes = homes[queries[own_starts[:-1]]]
            apart = np.sqrt(all_scores(_between(cells.centres[own_homes], cells.centres)))
            apart[np.arange(len(apart)), own_homes] = -1  # so that the home cell comes first
            visits = apart.argsort(axis=1)
            points = {
                "point": short.points[rows],
                "to_home": squares[rows, None],
                "doubt": short.doubts[rows, None],
            }
            arguments = cells.arguments | {
                "groups": len(visits),
                "starts": own_starts - own_starts[0],
                "queries": places,
                "visits": visits,
                "cell.apart": np.take_along_axis(apart, visits, 1).clip(0),
            }
            arguments |= named("query", in_panels(points, GROUP_LANES))
            arguments |= named("short.left", short.rounded(rounding, rows, "left"))
            arguments |= named("left", whole.quantize(self.left, rows, "left"))
            take(tile.scanner(arguments, write_cells, *stages, halved), places)
            advance(len(places))

        cuts = np.unique(starts.searchsorted([*range(0, len(queries), in_task), len(queries)]))
        with resources.progress("comparing", len(queries)) as advance:
            resources.run(run, list(pairwise(cuts.tolist())))
