"""Whether two sets of rows come from one population."""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, cast

import numpy as np

from howfar.catalogue import registry
from howfar.catalogue.registry import MeasureLike
from howfar.catalogue.set_comparison import SetComparison
from howfar.core import resources
from howfar.core.arrays import Indices
from howfar.core.messages import HowfarError
from howfar.core.resources import whole_number
from howfar.engine.scorers.base import all_scores
from howfar.engine.sides import rows_of
from howfar.jobs.groups.results import TwoSample
from howfar.prepare.defaults import Purpose
from howfar.prepare.preparing import prepare
from howfar.solver.collection import Sets, Transporter
from howfar.solver.dense import part_of, solve_listing

Between = Callable[[Indices, Indices], tuple[float, float]]
"""The similarity distance and the energy distance between two parts of the pool."""


def two_sample(
    a: Any,
    b: Any,
    ground: MeasureLike = None,
    shuffles: int = 199,
    *,
    rows: Sequence[Hashable] | None = None,
) -> TwoSample:
    """Tests whether two tables or point sets are from one population, over all columns together.

    The rows are pooled, and dealt out again at random. The same input gives the same result.

    Args:
        a, b: Tables, rows of points, indexes of those, or `PointSet`s without weights.
        ground: The measure between rows. By default, the one that suits them. It learns from the
            pool.
        shuffles: How often to deal. The least p-value is 1 / (1 + shuffles).
        rows: For tables that were read with `by=`: the name of a group of a, and of one of b.

    >>> hf.two_sample(range(30), range(20, 50)).p_value
    0.005
    """
    shuffles = whole_number("shuffles", shuffles)
    measure = registry.measure("similarity_distance", ground=ground)
    plan = prepare([a, b], measure, Purpose.SAMPLES, rows=rows)
    pooled = cast(SetComparison, plan.bind())
    sets = pooled.transporter.x
    if sets.sizes.min() < 2:
        raise HowfarError(
            "two_sample needs at least 2 rows in each set, and about 4 to show anything"
        )
    if not (sets.weights == 1).all():
        raise HowfarError(
            "two_sample deals out rows that count equally; repeat rows in place of weights"
        )
    between, count, total = _between(pooled), int(sets.sizes[0]), len(sets.weights)

    def dealt(shuffle: int) -> tuple[float, float]:
        order = np.random.default_rng(shuffle).permutation(total) if shuffle else np.arange(total)
        distances = between(np.sort(order[:count]), np.sort(order[count:]))
        if math.isnan(distances[0]):
            raise HowfarError(f"{pooled.why_undefined()}; leave such rows out")
        advance(1)
        return distances

    with resources.progress("shuffling", 1 + shuffles) as advance:
        statistics = np.array([dealt(0), *resources.run(dealt, range(1, 1 + shuffles))]).T
    # Energy sees a small shift in many columns, and transport a change of spread. Each deal goes by
    # the one that is more extreme for it, so the p-value allows for having tried both.
    ranks = np.max([np.sort(own).searchsorted(own * (1 - 1e-9)) for own in statistics], axis=0)
    p_value = float(np.mean(ranks >= ranks[0]))
    observed, shuffled = float(statistics[0, 0]), statistics[0, 1:]
    return TwoSample(observed, float(shuffled.mean()), p_value, shuffled, list(plan.notes))


def _between(pooled: SetComparison) -> Between:
    points, total = pooled.transporter.x.points, len(pooled.rows.x)

    def from_points(first: Indices, second: Indices) -> tuple[float, float]:
        both = rows_of(points, np.append(first, second))
        sets = Sets(both, np.ones(total), np.array([0, len(first), total]))
        transporter, zero = Transporter(pooled.ground, sets, sets), np.zeros(1, np.int64)
        relative = transporter.distances(zero, zero + 1, np.full(1, np.inf), True)
        return float(relative[0]), float(transporter.energies(zero, zero + 1)[0])

    needed = total**2 * (8 + 2 * resources.threads())  # each thread holds a quarter of the matrix
    if pooled.transporter.on_line or needed > resources.current().memory:
        return from_points
    matrix = all_scores(pooled.rows.distances())
    if not 1e-100 < matrix.max() < 1e100:  # also NaN; the solver for points knows what to do
        return from_points

    sums = matrix.sum(axis=1)

    def from_matrix(first: Indices, second: Indices) -> tuple[float, float]:
        costs = part_of(matrix, first, second)
        across, cost = float(costs.mean()), solve_listing(costs)
        within = sum(
            (sums[own].sum() - across * costs.size) / len(own) ** 2 for own in (first, second)
        )
        return cost and min(1.0, cost / across), math.sqrt(max(0, 2 * across - within))

    return from_matrix
