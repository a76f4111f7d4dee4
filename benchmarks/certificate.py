"""python -m benchmarks.certificate POINTS P: solve in the plane, and check the plan by its duals.

The check takes every pair, and shares nothing with the solver's pricing by cells.
"""

import resource
import sys
import time

import numpy as np

import howfar as hf
from benchmarks.transport import clouds


def lowest_reduced_cost(x, y, u, v, p):
    if p == 2:  # the tightest arc has the largest 2 x.y - y.y + v
        lifted = np.column_stack([2 * y, v - (y * y).sum(axis=1)])
        j = hf.nearest(np.column_stack([x, np.ones(len(x))]), lifted, "dot", k=1).indices[:, 0]
        return (((x - y[j]) ** 2).sum(axis=1) - u - v[j]).min()
    bands = np.array_split(np.arange(len(x)), 1 + len(x) * len(y) // 4_000_000)
    return min(((hf.pairwise(x[rows], y) - v).min(axis=1) - u[rows]).min() for rows in bands)


if __name__ == "__main__":
    count, p = map(int, sys.argv[1:])
    x, a, y, b = clouds(count, count, 2)
    hf.transport(x[:20_000], y[:20_000], p=p)
    start = time.perf_counter()
    found = hf.transport(x, y, p=p)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(
        f"cost {found.cost!r} in {time.perf_counter() - start:.1f} s, with {peak:.2f} GB resident"
    )
    (u, v), plan = found.potentials, found.plan.tocoo()
    moved = plan.data @ np.linalg.norm(x[plan.row] - y[plan.col], axis=1) ** p
    errors = {
        "marginals": max(np.abs(plan.sum(1) / a - 1).max(), np.abs(plan.sum(0) / b - 1).max()),
        "gap between the plan and the duals": abs(moved - a @ u - b @ v) / moved,
        "violation": max(0, -lowest_reduced_cost(x, y, u, v, p)) / moved,
    }
    print(", ".join(f"{name} {error:.0e}" for name, error in errors.items()))
    sys.exit(int(max(errors.values()) > 1e-10))
