"""Transport as a scorer for the engine: a lower bound, and a solve where that is not enough."""

from dataclasses import dataclass
from functools import partial

from howfar.engine.choose import Scoring
from howfar.engine.scorers.bounded import Bound, in_batches
from howfar.kernels.expr import Expr
from howfar.runtime.arrays import Floats, Indices
from howfar.solver import bounds
from howfar.solver.collection import Clusterings, Sets, Transporter, flipped, solve_listed
from howfar.solver.ground import Ground

_SOLVE_WORK = 800  # for each pair of points


def _mean_size(sets: Sets, items: int) -> int:
    return max(1, len(sets.weights) // max(1, items))


def between_clusters(transporter: Transporter, left: Indices, right: Indices) -> Floats:
    n, m = (_mean_size(sets, len(sets)) for sets in (transporter.x, transporter.y))
    exact = partial(transporter.distances, relative=False)
    return in_batches(exact, left, right, _SOLVE_WORK * n * m)


@dataclass(frozen=True)
class SetScores:
    """Scores offset + sign * distance. Only scores that rise with the distance are searched."""

    ground: Ground
    relative: bool
    bound: Expr | None
    """A lower bound of the distance, from `bounds.summarized` sets."""
    offset: float = 0
    sign: float = 1

    def scoring(self) -> Scoring:
        bound = bounds.no_bound() if self.bound is None else self.bound
        return Scoring(bound + self.offset, {}, self.ground.symmetric, costly=self._bind)

    def _bind(self, x: Sets | Clusterings, y: Sets | Clusterings) -> Bound:
        sources, sinks = (s.clusters if isinstance(s, Clusterings) else s for s in (x, y))
        transporter = Transporter(self.ground, sources, sinks)

        def distances(rows: Indices, columns: Indices, limits: Floats) -> Floats:
            if isinstance(x, Sets) or isinstance(y, Sets):
                return transporter.distances(rows, columns, limits, self.relative)
            sides, between = (x.outer, y.outer), partial(between_clusters, transporter)
            flips = flipped(*sides, rows, columns) & self.ground.symmetric
            return solve_listed(between, *sides, rows, columns, limits, flips, 1, True)

        def exact(rows: Indices, columns: Indices, limits: Floats) -> Floats:
            found = distances(rows, columns, limits - self.offset * (1 + 1e-12))
            return self.offset + self.sign * found

        n, m = _mean_size(sources, len(x)), _mean_size(sinks, len(y))
        work = 20_000 + (200 * (n + m) if transporter.on_line else _SOLVE_WORK * n * m)
        if self.bound is None:
            return Bound(bounds.no_summaries(len(x)), bounds.no_summaries(len(y)), exact, work)
        return Bound(*bounds.summarized(sources.positive, sinks.positive), exact, work)
