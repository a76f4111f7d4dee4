"""Single queries against an Index of long rows, which read little more than the leading axes.

The rows are turned to their principal axes and rounded to bytes. Each keeps its `error`: how far
the distance to it, as the kernel computes it, may be from the true one on its account.
A sample gives the axes. They only decide how much a bound rules out: any turn keeps distances.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from howfar.core import resources
from howfar.core.arrays import Flags, Floats, Indices, Scores
from howfar.engine.kernels.dense import empty_panels, pack
from howfar.engine.kernels.expr import Parts
from howfar.engine.kernels.jit import kernel
from howfar.engine.kernels.single import LANES, write_staged
from howfar.engine.shortcuts import Geometry
from howfar.engine.sides import DenseSide, Side, rows_of, spread_over

WIDTHS = range(64, 1537)  # narrower rows gain little, and the axes of wider ones take too long
_SAMPLE_ROWS = 3000
_LONGEST = 1e15  # the square of a longer row could overflow float32
_ROUNDOFF = 2.0**-24
MOST_SOUGHT = 128  # a larger heap leaves too much to the second stage
_LEADING_SHARE = 0.86  # of the variance
_MOST_LEADING = 0.65  # of the columns: beyond that, the plain filter is as fast
_ROWS_FOR_EACH_COLUMN = 10  # with fewer, turning the query takes as long as the search
_SPAN_BYTES = 8_000_000
_SMALLEST_ERROR = 1e-15  # covers what underflows in float32


@dataclass(frozen=True, eq=False)
class Axes:
    """A centre, and a turn about it after which the first columns vary the most."""

    centre: Scores
    turn: Scores
    """An axis in each row, in float32."""
    shares: Floats
    """The share of all variance that lies along the first axis, the first two, and so on."""

    @classmethod
    def of(cls, sample: Scores) -> "Axes | None":
        """None if the rows are too long for float32, or all alike."""
        if not np.abs(sample).max() < _LONGEST:
            return None
        centre = sample.mean(axis=0, dtype=np.float64).astype(sample.dtype)
        moved = (sample - centre).astype(np.float64)
        variances, axes = np.linalg.eigh(moved.T @ moved)
        if not variances.sum() > _LONGEST**-1:
            return None
        turn = np.ascontiguousarray(axes.T[::-1], np.float32)
        return cls(centre, turn, np.cumsum(variances[::-1]) / variances.sum())

    @property
    def error(self) -> float:
        """The most that `turned` moves a row from its true place, for each unit of its length.

        Each of the d coordinates is a sum of d products with a rounded axis.
        """
        width = len(self.centre)
        return float(1.01 * (width**0.5 * (width + 2) + 2) * _ROUNDOFF)

    def turned(self, values: Scores) -> tuple[Scores, Floats] | None:
        """The coordinates of each row, and the square of its length.

        None if a row is undefined, or too long for float32.
        """
        with np.errstate(all="ignore"):
            moved = (values - self.centre).astype(np.float32, copy=False)
            squares = np.einsum("ij,ij->i", moved, moved, dtype=np.float64)
        return (moved @ self.turn.T, squares) if squares.max() < _LONGEST**2 else None


@dataclass(frozen=True, eq=False)
class Staged:
    """A side's rows, as the kernel in two stages reads them."""

    axes: Axes
    scales: Scores
    """For each axis, minus twice what one unit of its bytes stands for."""
    size: int
    leading: int
    panels: NDArray[np.int16]
    """The leading columns, two bytes to a cell."""
    parts: Parts

    def nearest(
        self,
        query: Scores,
        size: int,
        geometry: Geometry,
        score: Callable[[Indices], Any],
        allowed: Flags | None = None,
    ) -> tuple[Indices, Scores] | None:
        """Rows that include the `size` nearest and their ties, in order, and their scores.

        `score` gives the measure's own scores of listed rows. None if that gives None, or if the
        query cannot be bounded. Only the `allowed` rows are found.
        """
        if (turned := self.axes.turned(query[None])) is None:
            return None
        least, parts = 0.0, self.parts
        if allowed is not None:
            parts = parts | {"squares": parts["squares"].copy()}
            # 0 / 0 is NaN, which is never near. Assigning by a mask takes as long as the search.
            with np.errstate(invalid="ignore"):
                parts["squares"][: self.size] *= np.divide(allowed, allowed, dtype=np.float32)
        while True:
            rows, radius = self._candidates(parts, turned[0][0], size, least)
            scores = score(rows) if len(rows) >= size else None
            if scores is None or not math.isfinite(scores.max()):
                return None
            last = float(np.partition(scores, size - 1)[size - 1])
            needed = math.sqrt(geometry.reach(last) * geometry.slack(np.dtype(np.float32)))
            if needed <= max(radius, least):
                return rows, scores
            least = needed

    def _candidates(
        self, parts: Parts, query: Scores, size: int, least: float
    ) -> tuple[Indices, float]:
        """All rows within a radius that holds `size` rows and is at least `least`; and that."""
        trailing = self.parts["rest"].shape[1]
        factors, rounded = np.zeros(self.leading + trailing, np.float32), query.copy()
        np.multiply(query, self.scales, out=factors[: len(query)])
        # The search is for the rounded query, so its own rounding adds to the error.
        levels = min(2**15 - 1, 2**24 // self.leading)  # no sum then overflows
        unit = float(np.abs(factors[: self.leading]).max()) / levels + 1e-36
        whole = np.rint(factors[: self.leading] / unit)
        rounded[: self.leading] = whole * unit / self.scales[: self.leading]
        squares, lost, tail = float(rounded @ rounded), query - rounded, query[self.leading :]
        moved = 1.01 * math.sqrt(lost @ lost) + _SMALLEST_ERROR
        error = 1.01 * self.axes.error * (math.sqrt(squares) + moved) + moved
        squares *= _shrinking(len(query))
        settings = squares, -2 * math.sqrt(tail @ tail), 3 * error, (least + error) * 1.001, unit
        fixed = {"query": factors, "whole": whole.astype(np.int16)}
        fixed["settings"] = np.array(settings, np.float32)
        sizes = {"leading": self.leading, "trailing": trailing, "heap_size": size}

        def scan(span: slice) -> tuple[Indices, Scores, float]:
            rows = span.stop - span.start
            own = rows_of(parts, span) | {"panels": self.panels[span.start // LANES :]}
            own["found"], own["listed"] = np.empty((2, rows), np.int64)
            own["bounds"], own["partial"] = np.empty((2, rows + LANES), np.float32)
            own["count"], own["heap_keys"] = np.zeros((2, size), np.int64)
            own["heap_scores"] = np.full(size, np.inf, np.float32)
            kernel(write_staged)({**fixed, **sizes, **own, "rows": rows})
            count, radius = own["count"][0], float(own["heap_scores"][0]) + settings[2]
            near, bounds = own["found"][:count] + span.start, own["bounds"][:count]
            return near, bounds, max(radius, settings[3])

        step = max(1, _SPAN_BYTES // (self.leading * LANES)) * LANES
        scanned = resources.run(scan, resources.spans(0, self.size, step))
        radius = min(own for _, _, own in scanned)
        rows = np.concatenate([found[bounds <= radius] for found, bounds, _ in scanned])
        return np.sort(rows), radius / 1.0001 - error


def staged_if_built(side: Side) -> Staged | None:
    return side.cache.get("staged")


def staged_for(side: DenseSide) -> Staged | None:
    """Building takes as long as a hundred queries, so a process that asks once is spared it."""
    if not side.cache.is_asked_again("single queries"):
        return None
    return side.cache.once("staged", partial(_build, side))


def _shrinking(width: int) -> float:
    """A factor for both squared lengths, after which the kernel's sums never overstate.

    A squared distance is off by at most g (r + r')^2, which is at most 2 g (r^2 + r'^2). Here g
    covers a float32 sum for each row's own squares, and one for the products.
    """
    return 1 - 2 * (width + 32) * 2.0**-23


def _build(side: DenseSide) -> Staged | None:
    width = side.width
    if width not in WIDTHS or len(side) < _ROWS_FOR_EACH_COLUMN * width:
        return None
    if (axes := Axes.of(side[spread_over(side, _SAMPLE_ROWS)]["values"])) is None:
        return None
    if (sample := axes.turned(side[spread_over(side, 2000)]["values"])) is None:
        return None
    # A cell beyond the range is clipped, which only raises its own row's error.
    steps = (np.abs(sample[0]).max(axis=0) * (1.2 / 127)).clip(_SMALLEST_ERROR)
    leading = max(16, 2 * (int(axes.shares.searchsorted(_LEADING_SHARE)) // 2 + 1))
    if leading > _MOST_LEADING * width:
        return None
    panels = empty_panels(len(side), leading // 2, LANES, np.int16)
    rest = np.zeros((len(side), -(-(width - leading) // LANES) * LANES), np.int8)
    # The spare lanes of the last panel hold NaN, which is never near.
    squares, rests, errors = np.full((3, len(panels) * LANES), np.nan, np.float32)
    for rows in resources.spans(0, len(side), 16 * LANES):
        resources.checkpoint()
        if (turned := axes.turned(side[rows]["values"])) is None:
            return None
        cells = np.rint(turned[0] / steps).clip(-127, 127)
        pack(cells[:, :leading].astype(np.int8).view(np.int16), panels[rows.start // LANES :])
        rest[rows, : width - leading] = cells[:, leading:]
        cells *= steps
        squares[rows], rests[rows] = _squares(cells), np.sqrt(_squares(cells[:, leading:]))
        length = np.sqrt(np.maximum(turned[1], squares[rows]))
        errors[rows] = 1.01 * np.sqrt(_squares(turned[0] - cells)) + 1.01 * axes.error * length
        squares[rows] *= _shrinking(width)
    parts: Parts = {"rest": rest, "squares": squares, "rests": rests, "errors": errors}
    return Staged(axes, -2 * steps, len(side), leading, panels, parts)


def _squares(rows: Scores) -> Scores:
    return np.einsum("ij,ij->i", rows, rows)
