"""The two-sample test, beside a loop over POT."""

from functools import cache, partial

import numpy as np
import ot

import howfar as hf
from benchmarks.harness import Contest, Workload, relative_error


def shuffled(width):
    pooled = np.random.default_rng(0).normal(size=(1000, width))

    def peer():
        matrix, found = ot.dist(pooled, metric="euclidean"), []
        for seed in range(1, 200):
            order = np.random.default_rng(seed).permutation(1000)
            costs = matrix[np.ix_(order[:500], order[500:])]
            found.append(ot.emd2([], [], costs) / costs.mean())
        return np.array(found)

    answer = cache(peer)
    return Contest(
        lambda: hf.two_sample(pooled[:500], pooled[500:]).shuffled,
        peer,
        lambda found: relative_error(found, answer()),
    )


WORKLOADS = [
    Workload(
        "groups", f"two_sample, 500 a side, {width} columns", "POT", 4, partial(shuffled, width)
    )
    for width in (2, 10)
]
