"""The ground cost, evaluated on the fly by the engine's kernels. It is never stored as n x m."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, cast

import numpy as np

from howfar.core import resources
from howfar.core.arrays import Floats, Indices
from howfar.engine.best import Best
from howfar.engine.choose import Scoring
from howfar.engine.kernels import expr
from howfar.engine.kernels.expr import Expr, Parts, cell, constant, item, parameter
from howfar.engine.kernels.functions import power, rough_sqrt
from howfar.engine.pricing import Cheapest, LaneMinima, LaneSums, shuffled_keys
from howfar.engine.reducers import Reducer, Skip
from howfar.engine.scorers.base import Scorer
from howfar.engine.scorers.bounded import (
    GEODESIC_WORK,
    BoundedScorer,
    PartsFunction,
    in_batches,
    refined,
)
from howfar.engine.scorers.filters import SAMPLE_ROWS, for_squares
from howfar.engine.scorers.folds import FoldScorer
from howfar.engine.scorers.trees import TreeScorer, Walk
from howfar.engine.sides import DenseSide, rows_of, spread_over
from howfar.solver import line
from howfar.solver.cells import Convexity, plane_tree
from howfar.solver.plan import HIGHEST_COST, Problem, UndefinedCostError
from howfar.solver.simplex import TOLERANCE

_CELL_PAIRS, _CELL_WIDTH, _MOST_SHARE = 100_000_000, 4, 0.2
_LISTED_PAIRS = 200_000
_ROUNDED_WIDTH, _ROUNDED_POINTS = 12, 500
_CLUSTER_PAIRS = 100_000_000  # fewer are not worth sending
_PAIRS_IN_A_BAND = 2_000_000_000


def size(points: Parts) -> int:
    return len(points["values"])


def _with(points: Parts, **columns: np.ndarray) -> Parts:
    added = {name: np.ascontiguousarray(values)[:, None] for name, values in columns.items()}
    return points | added


def _gap(dtype: Any) -> Expr:
    return cell("left", "values", dtype) - cell("right", "values", dtype)


def _rise(part: str) -> Expr:
    return item("left", part, np.float64) - item("right", part, np.float64)


@dataclass(frozen=True)
class Ground:
    """A row measure's formula. The cost of an arc is (distance / scale) ** order."""

    distance: Expr
    constants: Parts
    symmetric: bool
    norm: int | None = None
    """1 or 2, if the distance is just that norm of the difference. It enables shortcuts."""
    exact: PartsFunction | None = None
    """If set, `distance` is only a lower bound of this function."""
    order: float = 1.0
    scale: float = 1.0
    convexity: Convexity | None = None

    @cached_property
    def cost(self) -> Expr:
        if self._is_plain and self.order == self.norm:
            return expr.minimum(self._plain_cost(np.float64), HIGHEST_COST)
        ratio = self.distance if self.exact is None else expr.maximum(self.distance, 0)
        if self.scale != 1:
            ratio = ratio / parameter("cost_scale", np.float64)
        if self.order in (1, 2, 3):
            return expr.minimum(ratio ** int(self.order), HIGHEST_COST)
        return expr.minimum(power(ratio, parameter("cost_order", np.float64)), HIGHEST_COST)

    @property
    def _is_plain(self) -> bool:
        return self.norm is not None and self.order in (1, 2) and self.scale == 1

    def _plain_cost(self, dtype: Any) -> Expr:
        """The cost with no care for overflow, and with a rough square root if it needs one."""
        total = expr.total(abs(_gap(dtype)) if self.norm == 1 else _gap(dtype) ** 2, "values")
        if self.order == self.norm:
            return total
        return rough_sqrt(total) if self.norm == 2 else total**2

    @property
    def _all_constants(self) -> Parts:
        own = {"cost_scale": np.array([self.scale]), "cost_order": np.array([float(self.order)])}
        if self.convexity is not None:
            own["power_less_1"] = np.array([self.order * self.convexity.power - 1.0])
        return self.constants | own

    def scoring(self) -> Scoring:
        """The costs, for the engine."""

        def exact(x: Parts, y: Parts) -> Floats:
            return self.costs(x, y, np.arange(size(x)), np.arange(size(y)))

        costly = None if self.exact is None else partial(refined, exact)
        return Scoring(self.cost, self._all_constants, costly=costly)

    def _scorer(self, formula: Expr, x: Parts, y: Parts) -> FoldScorer:
        sides = DenseSide.of(x), DenseSide.of(y)
        return FoldScorer(formula, *sides, self._all_constants, may_narrow=False)

    def _scan(self, scorer: Scorer, reducer: Reducer) -> None:
        if (scorer.run(reducer, Skip.NOTHING) >= 0).any():
            raise UndefinedCostError

    def distances(self, x: Parts, y: Parts, sources: Indices, sinks: Indices) -> Floats:
        if (exact := self.exact) is None:
            return self._scorer(self.distance, x, y).paired(sources, sinks)
        return in_batches(
            lambda i, j, _: exact(rows_of(x, i), rows_of(y, j)), sources, sinks, GEODESIC_WORK
        )

    def costs(self, x: Parts, y: Parts, sources: Indices, sinks: Indices) -> Floats:
        if self.exact is None:
            costs = self._scorer(self.cost, x, y).paired(sources, sinks)
        else:
            with np.errstate(over="ignore"):
                costs = (self.distances(x, y, sources, sinks) / self.scale) ** self.order
        if np.isnan(costs).any():
            raise UndefinedCostError
        return np.minimum(costs, HIGHEST_COST)

    def all_costs(self, x: Parts, y: Parts) -> Floats:
        sources, sinks = np.indices((size(x), size(y)))
        return self.costs(x, y, sources.ravel(), sinks.ravel()).reshape(sources.shape)

    def mean_costs(self, x: Parts, y: Parts, demand: Floats) -> Floats:
        """Of each point of x, over all of y by their weights."""
        if self.exact is not None:
            spans = resources.spans(0, size(x), max(1, _LISTED_PAIRS // size(y)))
            totals = [(self.all_costs(rows_of(x, at), y) * demand).sum(axis=1) for at in spans]
            return np.concatenate(totals) / demand.sum()
        formula = self.cost * item("right", "weight", np.float64)
        scorer = self._scorer(formula, x, _with(y, weight=demand / demand.sum()))
        self._scan(scorer, sums := LaneSums(size(x), scorer.column_step))
        return sums.totals.sum(axis=1)

    def least(self, x: Parts, y: Parts, duals: Floats, axis: int) -> Floats:
        """The minimum of the costs less these duals, along an axis of their matrix."""
        own, others = (x, y) if axis else (y, x)
        if size(own) and self.exact is None and (axis or self.symmetric):
            return self.cheapest(own, others, duals, 0, None)[1]
        least = np.empty(size(own))
        for span in resources.spans(0, size(own), 1 + _LISTED_PAIRS // size(others)):
            band = rows_of(own, span)
            costs = self.all_costs(band, y) if axis else self.all_costs(x, band).T
            least[span] = (costs - duals).min(axis=1)
        return least

    def highest_cost(self, x: Parts, y: Parts) -> float:
        """No arc costs more."""
        if self.exact is not None:
            return (math.pi * 1.02 * float(self.constants["radius"][0]) / self.scale) ** self.order
        if self.convexity is not None and self.convexity.radius is None:
            both, first = np.vstack([x["values"], y["values"]]), np.zeros(1, np.int64)
            corners = [{"values": end[None]} for end in (both.min(axis=0), both.max(axis=0))]
            return float(self.costs(corners[0], corners[1], first, first)[0])
        return -float(self._lowest(self._scorer(-self.cost, x, y), math.inf, 0)[1].min())

    def origin_for_float32(self, x: Parts, y: Parts) -> Floats | None:
        """A centre, if float32 coordinates around it are fine enough for guessing at arcs."""
        if not self._is_plain:
            return None
        samples = [side["values"][:: 1 + size(side) // 200] for side in (x, y)]
        centres = [np.median(sample, axis=0) for sample in samples]
        radii = [np.abs(s - centre).max(axis=1) for s, centre in zip(samples, centres, strict=True)]
        spread = max(np.median(radius) for radius in radii)
        reach = max(np.abs(centres[0] - centres[1]).max(), *(np.quantile(r, 0.9) for r in radii))
        return centres[0] if 1e-9 < spread < 1e9 and reach < 30 * spread else None

    def _rounded(self, x: Parts, y: Parts) -> tuple[Expr, Parts, Parts] | None:
        """For many columns: a close lower bound of the squared distance, and the rows it reads."""
        left, right = DenseSide.of(x), DenseSide.of(y)
        is_large = min(size(x), size(y)) >= _ROUNDED_POINTS and left.width >= _ROUNDED_WIDTH
        if not (is_large and self._is_plain and self.norm == 2):
            return None
        rounding = for_squares(right[spread_over(right, SAMPLE_ROWS)]["values"], None, False)
        x = rounding.quantize(left, slice(None), "left")
        y = rounding.quantize(right, slice(None), "right")
        is_bounded = all(np.isfinite(side["floor"]).all() for side in (x, y))
        return (rounding.bound, x, y) if is_bounded else None

    def cheapest(
        self, x: Parts, y: Parts, v: Floats, count: int, origin: Floats | None
    ) -> tuple[Indices, Floats]:
        """For each point of x, some j with a low cost - v[j], and about the lowest value."""
        dual = item("right", "dual", np.float64)
        if self._has_cells(x, y):
            guess = self._guarded(self.cost - dual, expr.limit(np.float64) + dual)
            scorer = self._scorer(guess, x, _with(y, dual=v))
            if walker := self._by_cells(scorer, -v, constant(0, np.float64), math.inf, count):
                return self._lowest(walker, math.inf, count)
        if origin is None:
            return self._lowest(
                self._scorer(self.cost - dual, x, _with(y, dual=v)), math.inf, count
            )
        if (rounded := self._rounded(x, y)) is not None:
            squares, x, y = rounded
            cost = squares if self.order == 2 else rough_sqrt(expr.maximum(squares, 0))
        else:
            cost = self._plain_cost(np.float32)
            moved = ((side["values"] - origin).clip(-1e15, 1e15) for side in (x, y))
            x, y = ({"values": values.astype(np.float32)} for values in moved)
        y = _with(y, dual=v.clip(-1e36, 1e36).astype(np.float32))
        scorer = self._scorer(cost - item("right", "dual", np.float32), x, y)
        return self._lowest(scorer, math.inf, count)

    def _lowest(
        self, scorer: FoldScorer | TreeScorer, limit: float, count: int
    ) -> tuple[Indices, Floats]:
        """For each row, some columns with low scores under the limit, and the lowest score."""
        n, m = scorer.shape
        if isinstance(scorer, FoldScorer):
            self._scan(scorer, minima := LaneMinima(n, scorer.column_step, scorer.dtype, limit))
            return minima.lowest(count, m)
        keys = shuffled_keys(n, 0), shuffled_keys(m, 1)  # a tree has no lanes, so it fills heaps
        cheapest = Cheapest(np.full(n, limit), np.zeros(m), max(1, count), scorer.dtype, keys)
        self._scan(scorer, cheapest)
        columns, scores = cheapest.by_row()
        return columns[:, :count], scores[:, 0].copy()

    def _guarded(self, formula: Expr, reach: Expr) -> Expr:
        """If the cost is a square root, pairs beyond the reach do without the formula."""
        if not (self._is_plain and (self.norm, self.order) == (2, 1)):
            return formula
        squares = expr.total(_gap(np.float64) ** 2, "values")
        return expr.guarded(squares <= expr.multiply_add(reach, abs(reach), 1e-290), formula)

    @property
    def is_curved(self) -> bool:
        """Whether the cost is strictly convex, so that neighboring sources ship to neighboring
        sinks."""
        return self.convexity is not None and self.order * self.convexity.power > 1

    def _has_cells(self, x: Parts, y: Parts) -> bool:
        if self.convexity is None or self.order * self.convexity.power < 1 or self.scale != 1:
            return False
        is_large = size(x) * size(y) >= _CELL_PAIRS and y["values"].shape[1] <= _CELL_WIDTH
        return is_large and all(
            np.abs(side["values"]).max() < 1e60 ** (1 / self.order) for side in (x, y)
        )

    def _by_cells(
        self, scorer: FoldScorer, values: Floats, own: Expr, limit: float, count: int
    ) -> TreeScorer | None:
        """For scores of cost + values[j] - own. None if a trial shows that cells rule out
        little."""
        axes = "turned" if "turned" in scorer.right.whole else "values"
        bound = cast(Convexity, self.convexity).bound(self.order, axes) - own
        tree = plane_tree(scorer.right.whole, values, axes)
        walk = Walk(scorer.formula, bound, expr.limit(np.float64))
        trial = TreeScorer(scorer.for_rows(spread_over(scorer.left, 32)), tree, walk)
        self._lowest(trial, limit, count)
        pays = trial.last_share < _MOST_SHARE
        return TreeScorer(scorer, tree, walk, in_order=True) if pays else None

    def violated(
        self, x: Parts, y: Parts, high: Floats, low: Floats, slack: float, count: int
    ) -> Indices:
        """For each source, some of the sinks whose reduced cost is below -slack, if any, or -1."""
        n, limit = size(x), -slack
        pad = np.abs(low) + 1e-15 * np.abs(high)
        x = _with(x, high=high[:n], low=low[:n], edge=(high + pad)[:n])
        y = _with(y, high=high[n:], low=low[n:], edge=(high - pad)[n:])
        reduced, walker = (self.cost * (1 + 2 * TOLERANCE) - _rise("high")) - _rise("low"), None
        guarded = self._guarded(reduced, _rise("edge"))
        if self._has_cells(x, y):
            # Measured from a middling one, the potentials keep their digits in one float.
            potentials = (high - np.median(high[:: 1 + n // 100])) + low
            x = _with(x, reach=potentials[:n] + 1e-15 * np.abs(potentials[:n]))
            scorer, reach = self._scorer(guarded, x, y), item("left", "reach", np.float64)
            walker = self._by_cells(scorer, potentials[n:], reach, limit, count)
        scorer = self._scorer(guarded, x, y)
        if (rounded := self._rounded(x, y)) is not None:
            reach = _rise("edge") if self.order == 2 else _rise("edge") * abs(_rise("edge"))
            is_beyond = rounded[0].astype(np.float64) > reach + 1e-30
            scorer = self._scorer(expr.guarded(~is_beyond, reduced), x | rounded[1], y | rounded[2])
        if self.exact is None:
            return self._lowest(walker or scorer, limit, count)[0]

        def exactly(sources: Indices, sinks: Indices, _limits: Floats) -> Floats:
            costs = self.costs(x, y, sources, sinks) * (1 + 2 * TOLERANCE)
            return costs - (high[sources] - high[n + sinks]) - (low[sources] - low[n + sinks])

        best = Best(scorer.shape, count, scorer.dtype, limit=limit)
        self._scan(BoundedScorer(scorer, exactly, GEODESIC_WORK, walker), best)
        return best.by_row()[0]

    def rough(self) -> "Ground":
        """A ground that is close, and runs on the kernels alone."""
        if self.exact is None:
            return self
        return replace(self, exact=None, distance=expr.maximum(self.distance, 0))


def naive_cost(ground: Ground, problem: Problem) -> float:
    """What it costs if every point ships to every other, in proportion.

    Sums that split by axis have closed forms. Any other takes every pair.
    """
    shape, (x, y) = ground.convexity, (problem.x["values"], problem.y["values"])
    if shape is not None and shape.radius is None:
        degree = shape.power * ground.order
        splits_by_axis = x.shape[1] == 1 or shape.norm == degree
        if splits_by_axis and degree == 2:
            return _mean_square(problem, ground.scale ** (1 / shape.power))
        if splits_by_axis and degree == 1:
            return sum(map(partial(_mean_gap, problem), x.T, y.T)) / ground.scale
    return float((_mean_costs(ground, problem) * problem.supply).sum() / problem.supply.sum())


def _mean_square(problem: Problem, scale: float) -> float:
    """Both variances, and the square of the gap between the means."""
    origin, means, variances = problem.x["values"][problem.supply.argmax()], [], []
    for points, weights in ((problem.x, problem.supply), (problem.y, problem.demand)):
        shifted = (points["values"] - origin) / scale
        means.append(np.average(shifted, 0, weights))
        variances.append(np.average((shifted - means[-1]) ** 2, 0, weights))
    return float(np.sum(variances) + ((means[0] - means[1]) ** 2).sum())


def _mean_gap(problem: Problem, x: Floats, y: Floats) -> float:
    by_x, by_y = np.argsort(x), np.argsort(y)
    return line.naive_cost(x[by_x], problem.supply[by_x], y[by_y], problem.demand[by_y])


def _mean_costs(ground: Ground, problem: Problem) -> Floats:
    """A band of sources at a time. A source's mean does not depend on its band, or on where it
    runs."""
    n, m, client = size(problem.x), size(problem.y), resources.current().client
    bands = resources.spans(0, n, max(1000, min(50_000, _PAIRS_IN_A_BAND // m)))
    if client is not None and n * m >= _CLUSTER_PAIRS:
        return _on_cluster(client, ground, problem, bands)
    means = np.empty(n)
    with resources.progress("naive cost", n) as advance:
        for band in bands:
            means[band] = ground.mean_costs(rows_of(problem.x, band), problem.y, problem.demand)
            advance(band.stop - band.start)
    return means


def _on_cluster(client: Any, ground: Ground, problem: Problem, bands: list[slice]) -> Floats:
    from howfar.engine.executor import Cluster, Parcel, Sent

    cluster, means = Cluster(client), np.empty(size(problem.x))
    sinks = Sent(client, lambda: Parcel((ground, problem.y, problem.demand)))

    def submit(band: slice) -> Any:
        return client.submit(_on_worker, Parcel(rows_of(problem.x, band)), sinks(), pure=False)

    for number, found in cluster.results([partial(submit, band) for band in bands]):
        means[bands[number]] = found
    return means


def _on_worker(sources: Any, sinks: Any) -> Floats:
    ground, y, demand = sinks.content
    with resources.config(threads=1, progress=False, client=False):
        return ground.mean_costs(sources.content, y, demand)
