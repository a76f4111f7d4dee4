"""The naive cost: what it costs if every point ships to every other, in proportion."""

from functools import partial
from typing import Any

import numpy as np

from howfar.core import resources
from howfar.core.arrays import Floats
from howfar.engine.sides import rows_of
from howfar.solver import line
from howfar.solver.ground import Ground, size
from howfar.solver.multiscale import Problem

_CLUSTER_PAIRS = 100_000_000  # fewer are not worth sending
_PAIRS_IN_A_BAND = 2_000_000_000


def naive_cost(ground: Ground, problem: Problem) -> float:
    """Sums that split by axis have closed forms. Any other takes every pair."""
    shape, (x, y) = ground.convexity, (problem.x["values"], problem.y["values"])
    if shape is not None and shape.radius is None:
        norm = 2 if x.shape[1] == 1 and shape.power * ground.order == 2 else shape.norm
        if (norm, shape.power * ground.order) == (2, 2):
            return _mean_square(problem, ground.scale ** (1 / shape.power))
        if (norm == 1 or x.shape[1] == 1) and shape.power * ground.order == 1:
            return (
                sum(
                    _mean_gap(a, problem.supply, b, problem.demand)
                    for a, b in zip(x.T, y.T, strict=True)
                )
                / ground.scale
            )
    return float((_mean_costs(ground, problem) * problem.supply).sum() / problem.supply.sum())


def _mean_square(problem: Problem, scale: float) -> float:
    """Both variances, and the square of the gap between the means."""
    origin, means, variances = problem.x["values"][problem.supply.argmax()], [], []
    for points, weights in ((problem.x, problem.supply), (problem.y, problem.demand)):
        shifted = (points["values"] - origin) / scale
        means.append(np.average(shifted, 0, weights))
        variances.append(np.average((shifted - means[-1]) ** 2, 0, weights))
    return float(np.sum(variances) + ((means[0] - means[1]) ** 2).sum())


def _mean_gap(x: Floats, supply: Floats, y: Floats, demand: Floats) -> float:
    by_x, by_y = np.argsort(x), np.argsort(y)
    return line.naive_cost(x[by_x], supply[by_x], y[by_y], demand[by_y])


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
