"""Transport as a scorer for the engine: a lower bound, and a solve where that is not enough."""

from dataclasses import dataclass
from functools import partial

from howfar.arrays import Floats, Indices
from howfar.engine.scorers.bounded import BoundedScorer, in_batches
from howfar.engine.scorers.folds import Encoded, FoldScorer
from howfar.engine.tiles import Scorer
from howfar.kernels.expr import Expr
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
class SetsBuild:
    """Scores offset + sign * distance. Only scores that rise with the distance are searched."""

    ground: Ground
    relative: bool
    on_earth: bool
    offset: float
    sign: float

    def __call__(self, x: Sets | Clusterings, y: Sets | Clusterings) -> Scorer:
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

        formula, left, right = self._bound(x, y)
        n, m = _mean_size(sources, len(x)), _mean_size(sinks, len(y))
        work = 200 * (n + m) if transporter.on_line else _SOLVE_WORK * n * m
        bound = FoldScorer(formula + self.offset, left, right, {})
        return BoundedScorer(bound, exact, 20_000 + work)

    def _bound(self, x: Sets | Clusterings, y: Sets | Clusterings) -> tuple[Expr, Encoded, Encoded]:
        if isinstance(x, Sets) and isinstance(y, Sets) and self.ground.order >= 1:
            if self.ground.norm is not None:
                formula = bounds.lower_bound(self.ground.norm, self.relative)
                return formula, *bounds.summarized(x.positive, y.positive)
            if self.on_earth and not self.relative:  # no arc is shorter than its chord
                formula = bounds.lower_bound(2, False) * float(self.ground.constants["radius"][0])
                return formula, *bounds.summarized(x.positive, y.positive)
        return bounds.no_bound(), bounds.no_summaries(len(x)), bounds.no_summaries(len(y))
