"""Measures between series, whose points come in an order."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from howfar.catalogue import vectors
from howfar.catalogue.comparison import Comparison, Fitted, Goal, shares_by_pair
from howfar.catalogue.measure import RowMeasure
from howfar.catalogue.sets import SetMeasure
from howfar.core.arrays import Floats
from howfar.core.messages import HowfarError, Option
from howfar.data.base import Items
from howfar.data.collecting import align, as_records, has_named_columns, is_sparse
from howfar.data.grid import Grid
from howfar.data.records import Records
from howfar.data.runs import Runs
from howfar.engine.choose import Scoring
from howfar.engine.kernels.expr import End, Expr, cell, maximum, minimum, sqrt, total
from howfar.engine.scorers.bounded import Bound
from howfar.engine.sides import DenseSide
from howfar.io.point_sets import as_runs
from howfar.results.explanation import Explanation

if TYPE_CHECKING:
    from howfar.solver.collection import Sets


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SeriesMeasure(SetMeasure):
    """Dynamic time warping. A series is a row, a list, or a group of a long table's rows."""

    is_ordered: bool = True

    @property
    def ground(self) -> RowMeasure:
        return vectors.MEASURES[0]

    def collect(self, source: Any, title: str) -> Items:
        is_array = isinstance(source, np.ndarray) and source.ndim == 2
        if (
            is_array
            or is_sparse(source)
            or isinstance(source, Records)
            or has_named_columns(source)
        ):
            return _of_rows(as_records(source, title))
        return as_runs(source, title, nested=False)

    def collect_one(self, item: Any, title: str) -> Items:
        return self.collect(item if isinstance(item, Records | Runs) else [item], title)

    def bind(self, x: Any, y: Any, fitted: Fitted | None, is_pair: bool) -> Comparison:
        return Warping(self, x, x if y is None else y)


def _of_rows(rows: Records) -> Runs:
    """A series of each row. Blanks at its end only make it shorter."""
    rows.require_numbers("dtw", "leave the column out")
    values = rows.numbers(slice(None))
    is_inside = np.logical_or.accumulate(~np.isnan(values[:, ::-1]), axis=1)[:, ::-1]
    is_inside[:, :1] = True
    if len(bad := np.argwhere(is_inside & ~np.isfinite(values))):
        place = rows.place(*bad[0])
        raise HowfarError(f"{place} is missing or infinite; fill it in, since dtw takes no gaps")
    points, starts = values[is_inside, None], np.append(0, is_inside.sum(axis=1).cumsum())
    labels = None if rows.labels is None else rows.labels[:]
    return Runs(
        rows.title, labels, Grid(title=rows.title, array=points), np.ones(len(points)), starts
    )


def _as_side(runs: Runs, points: Records) -> "Sets":
    from howfar.solver.collection import Sets  # loads Numba, which other measures do without

    points.require_numbers("dtw", "leave the column out")
    points.refuse(lambda block: ~np.isfinite(block), "is {value}; dtw takes only finite numbers")
    return Sets({"values": points.numbers(slice(None))}, runs.weights, runs.starts)


def _beyond_envelope(end: End, other: End) -> Expr:
    value = cell(end, "values", np.float64)
    low, high = cell(other, "low", np.float64), cell(other, "high", np.float64)
    return total((value - minimum(maximum(value, low), high)) ** 2, "values")


def _with_envelopes(side: "Sets", window: int, is_even: bool) -> DenseSide:
    """Each point is matched with one within the window. Uneven series have just their first."""
    from scipy.ndimage import maximum_filter1d, minimum_filter1d

    if not is_even:
        firsts = side.points["values"][side.starts[:-1]]
        return DenseSide.of({"values": firsts, "low": firsts, "high": firsts})
    values = side.points["values"].reshape(len(side), -1, side.points["values"].shape[1])

    def encode(rows: Any) -> dict[str, Floats]:
        series, size = values[rows], 2 * min(window, values.shape[1]) + 1
        low = minimum_filter1d(series, size, 1, mode="nearest")
        high = maximum_filter1d(series, size, 1, mode="nearest")
        parts = {"values": series, "low": low, "high": high}
        return {name: part.reshape(len(series), values[0].size) for name, part in parts.items()}

    return DenseSide(len(side), encode, 24 * values[0].size)


def _bound(window: int, x: "Sets", y: "Sets") -> Bound:
    from howfar.solver import warping

    lengths = np.append(np.diff(x.starts), np.diff(y.starts))
    is_even = bool(len(x) and len(y) and lengths.min() == lengths.max())
    left, right = (_with_envelopes(side, window, is_even) for side in (x, y))
    length = int(lengths.max(initial=1))
    work = 200 + length * min(length, 2 * window + 1) * x.points["values"].shape[1] // 2
    return Bound(left, right, partial(warping.distances, x, y, window), work)


class Warping(Comparison):
    """Series under `dtw`. A search warps only the pairs that their envelopes cannot rule out."""

    left: "Sets"
    right: "Sets"

    def __init__(self, measure: SeriesMeasure, x: Runs, y: Runs) -> None:
        self.measure, self.x, self.y = measure, x, y
        points = align([x.points, y.points])
        self.left = _as_side(x, points[0])
        self.right = self.left if x is y else _as_side(y, points[1])
        self.window = int(min(measure.options.get("window", 2**40), 2**40))
        for one, other in ((x, y), (y, x)) if len(x) and len(y) else ():
            longer, shorter = np.diff(one.starts), np.diff(other.starts)
            if (gap := longer.max() - shorter.min()) > self.window:
                names = one.row_name(int(longer.argmax())), other.row_name(int(shorter.argmin()))
                raise HowfarError(
                    f"series {names[0]} has {longer.max():,} points and {names[1]} has "
                    f"{shorter.min():,}, so no path lies within the window; give at least "
                    f"{Option('window', int(gap))}"
                )

    def scoring(self, goal: Goal) -> Scoring:
        squares = maximum(_beyond_envelope("left", "right"), _beyond_envelope("right", "left"))
        return Scoring(sqrt(squares) * (1 - 1e-9), {}, True, costly=partial(_bound, self.window))

    def explain(self, distance: float, similarity: float | None) -> Explanation:
        """The warping path: which step of one series goes with which of the other."""
        from howfar.solver import warping

        a, b = (side.points["values"][: side.starts[1]] for side in (self.left, self.right))
        left, right = warping.path(a, b, self.window).T
        squares = np.square(a[left] - b[right]).sum(axis=1)
        table = {"left": left, "right": right, "share": squares / (squares.sum() or 1)}
        shares = shares_by_pair(table)
        return Explanation(self.measure.name, distance, similarity, table, shares=shares)


MEASURES = (
    SeriesMeasure(
        name="dtw",
        family="series",
        formula="sqrt(the least sum of (x - y)^2 along a warping path)",
        suits="series of one shape that run faster or slower, or differ in length",
        defaults={"window": None},
        undefined="values too large for a float",
    ),
)
