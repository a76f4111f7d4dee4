"""The ground cost, evaluated on the fly by the engine's kernels. It is never stored as n x m."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from howfar import pool
from howfar.arrays import Floats, Indices
from howfar.compiled import compiled
from howfar.engine.best import Best
from howfar.engine.choose import Scoring
from howfar.engine.lanes import LaneMinima, LaneSums
from howfar.engine.reducers import Reducer
from howfar.engine.scorers.base import Scorer
from howfar.engine.scorers.bounded import (
    GEODESIC_WORK,
    BoundedScorer,
    PartsFunction,
    in_batches,
    refined,
)
from howfar.engine.scorers.folds import FoldScorer
from howfar.engine.sides import DenseSide, rows_of
from howfar.engine.tiles import Skip
from howfar.kernels import expr
from howfar.kernels.expr import Expr, Parts, cell, item, parameter
from howfar.kernels.functions import power, rough_sqrt
from howfar.solver.plan import HIGHEST_COST, UndefinedCostError
from howfar.solver.simplex import TOLERANCE

_MOST_LANES, _NO_KEY = 64, 2**31 - 1


def size(points: Parts) -> int:
    return len(points["values"])


def _with(points: Parts, **columns: np.ndarray) -> Parts:
    return points | {
        name: np.ascontiguousarray(values)[:, None] for name, values in columns.items()
    }


def _gap(dtype: Any) -> Expr:
    return cell("left", "values", dtype) - cell("right", "values", dtype)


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

    def rows_of_costs(self, x: Parts, y: Parts, rows: slice) -> Floats:
        sources, sinks = np.mgrid[rows, : size(y)]
        return self.costs(x, y, sources.ravel(), sinks.ravel()).reshape(sources.shape)

    def naive_cost(self, x: Parts, supply: Floats, y: Parts, demand: Floats) -> float:
        """The cost if every point ships to every other, in proportion."""
        if self.exact is None:
            formula = self.cost * item("right", "weight", np.float64)
            scorer = self._scorer(formula, x, _with(y, weight=demand / demand.sum()))
            self._scan(scorer, sums := LaneSums(size(x), scorer.column_step))
            means = sums.totals.sum(axis=1)
        else:
            spans = pool.spans(0, size(x), max(1, 200_000 // size(y)))
            totals = [(self.rows_of_costs(x, y, rows) * demand).sum(axis=1) for rows in spans]
            means = np.concatenate(totals) / demand.sum()
        return float((means * supply).sum() / supply.sum())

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

    @cached_property
    def _guess(self) -> Expr:
        return self.cost - item("right", "dual", np.float64)

    @cached_property
    def _float32_guess(self) -> Expr:
        return self._plain_cost(np.float32) - item("right", "dual", np.float32)

    def cheapest(
        self, x: Parts, y: Parts, v: Floats, count: int, origin: Floats | None
    ) -> tuple[Indices, Floats]:
        """For each point of x, some j with a low cost - v[j], and about the lowest value."""
        formula = self._guess if origin is None else self._float32_guess
        if origin is not None:
            v = v.clip(-1e36, 1e36)
            x, y = (
                {"values": (s["values"] - origin).clip(-1e15, 1e15).astype(np.float32)}
                for s in (x, y)
            )
        return self._lowest(
            self._scorer(formula, x, _with(y, dual=v.astype(formula.dtype))), math.inf, count
        )

    def _lowest(self, scorer: FoldScorer, limit: float, count: int) -> tuple[Indices, Floats]:
        minima = LaneMinima(scorer.shape[0], scorer.column_step, scorer.dtype, limit)
        self._scan(scorer, minima)
        chosen, least = np.full((scorer.shape[0], count), -1), np.empty(scorer.shape[0])

        def choose(at: slice) -> None:
            _choose(minima.scores[at], minima.columns[at], scorer.shape[1], chosen[at], least[at])

        pool.run(choose, pool.spans(0, len(chosen), 2048))
        return chosen, least

    @cached_property
    def _reduced(self) -> Expr:
        def rise(part: str) -> Expr:
            return item("left", part, np.float64) - item("right", part, np.float64)

        reduced = (self.cost * (1 + 2 * TOLERANCE) - rise("high")) - rise("low")
        if self._is_plain and (self.norm, self.order) == (
            2,
            1,
        ):  # compare squares: most need no root
            squares, reach = expr.total(_gap(np.float64) ** 2, "values"), rise("edge")
            possible = squares <= expr.multiply_add(reach, abs(reach), 1e-290)
            reduced = expr.guarded(possible, reduced)
        return reduced

    def violated(
        self, x: Parts, y: Parts, high: Floats, low: Floats, slack: float, count: int
    ) -> Indices:
        """For each source, some of the sinks whose reduced cost is below -slack, if any, or -1."""
        n, limit = size(x), -slack
        pad = np.abs(low) + 1e-15 * np.abs(high)
        x = _with(x, high=high[:n], low=low[:n], edge=(high + pad)[:n])
        y = _with(y, high=high[n:], low=low[n:], edge=(high - pad)[n:])
        scorer = self._scorer(self._reduced, x, y)
        if self.exact is None:
            return self._lowest(scorer, limit, count)[0]

        def exactly(sources: Indices, sinks: Indices, _limits: Floats) -> Floats:
            costs = self.costs(x, y, sources, sinks) * (1 + 2 * TOLERANCE)
            return costs - (high[sources] - high[n + sinks]) - (low[sources] - low[n + sinks])

        best = Best(scorer.shape, count, scorer.dtype, limit=limit)
        self._scan(BoundedScorer(scorer, exactly, GEODESIC_WORK), best)
        return best.by_row()[0]

    def rough(self) -> "Ground":
        """A ground that is close, and runs on the kernels alone."""
        return (
            self
            if self.exact is None
            else replace(self, exact=None, distance=expr.maximum(self.distance, 0))
        )


@compiled
def _choose(scores: Floats, columns: Indices, width: int, chosen: Indices, least: Floats) -> None:
    """Each row's lowest few lanes. Ties start from another lane in each row, so that repeated
    points do not all pick the same partners."""
    lanes, count = scores.shape[1], chosen.shape[1]
    keys = np.empty(_MOST_LANES, np.int32)
    excess = keys.view(np.float32)
    for row in range(len(scores)):
        a = b = c = d = scores[row, 0]
        for lane in range(0, lanes, 4):  # four chains, which the CPU runs side by side
            a, b = min(a, scores[row, lane]), min(b, scores[row, lane + 1])
            c, d = min(c, scores[row, lane + 2]), min(d, scores[row, lane + 3])
        lowest = min(a, b, c, d)
        least[row] = lowest
        if not count:
            continue
        # Positive floats sort as their bits do. The lowest bits make room for the tie-break.
        for lane in range(lanes):
            excess[lane] = scores[row, lane] - lowest
        for lane in range(_MOST_LANES):
            real = lane < lanes and 0 <= columns[row, lane] < width
            turn = (lane - row * count) & (lanes - 1)
            keys[lane] = keys[lane] & -_MOST_LANES | turn if real else _NO_KEY
        for place in range(count):
            best = np.int32(_NO_KEY)
            for lane in range(_MOST_LANES):
                best = min(best, keys[lane])
            if best == _NO_KEY:
                break
            for lane in range(_MOST_LANES):
                keys[lane] = _NO_KEY if keys[lane] == best else keys[lane]
            chosen[row, place] = columns[row, (best + row * count) & (lanes - 1)]
