"""Nearest neighbors. Errors are of the distances found, against float64 brute force."""

import subprocess
import sys
from functools import partial

import faiss
import numpy as np
from scipy.spatial import distance
from sklearn.neighbors import BallTree

import howfar as hf
from benchmarks.harness import Contest, Workload, absolute_error, relative_error
from benchmarks.rows import central_angles, random_places

CHECKED = 4


def vectors(n, m, width, k=10, name="euclidean", indexed=False):
    rng = np.random.default_rng(0)
    x, y = (rng.standard_normal((count, width), "f4") for count in (n, m))
    expected = np.sort(distance.cdist(x[:CHECKED], y, name))[:, :k]
    metric, root = (faiss.METRIC_L2, 0.5) if name == "euclidean" else (faiss.METRIC_L1, 1)
    return Contest(
        partial(hf.nearest, x, hf.Index(y, name) if indexed else y, name, k=k),
        partial(faiss.knn, x, y, k, metric),
        lambda found: relative_error(found.distances[:CHECKED], expected),
        lambda found: relative_error(found[0][:CHECKED] ** root, expected),
    )


def hostile():
    """Tight clusters far apart, within which the filter rules nothing out; against no filter."""
    rng = np.random.default_rng(0)
    x, y = (rng.normal(size=(count, 128)).astype("f4") for count in (2000, 40_000))
    x[:, 0] += 1e4
    y[::3, 0] += 1e4
    return Contest(
        lambda: hf.nearest(x, y, k=10).distances,
        lambda: hf.nearest(x, y, "minkowski", k=10).distances,
        lambda found: relative_error(
            found[:CHECKED], np.sort(distance.cdist(x[:CHECKED], y))[:, :10]
        ),
    )


def places():
    rng = np.random.default_rng(0)
    x, y = random_places(rng, 100_000), random_places(rng, 100_000)
    expected = np.sort(central_angles(x[:CHECKED, None], y))[:, :5]
    return Contest(
        partial(hf.nearest, x, y, "haversine", k=5),
        lambda: BallTree(np.radians(y), metric="haversine").query(np.radians(x), 5),
        lambda found: absolute_error(found.distances[:CHECKED], expected),
        lambda found: absolute_error(found[0][:CHECKED], expected),
    )


def first_answer():
    def run(importing, call):
        script = f"{importing}; print({call}([[0, 0]], [[3, 4]])[0, 0])"
        return float(subprocess.check_output([sys.executable, "-c", script]))

    return Contest(
        partial(run, "import howfar", "howfar.pairwise"),
        partial(run, "from sklearn import metrics", "metrics.pairwise_distances"),
        lambda found: abs(found - 5),
    )


def single_pairs():
    a, b = np.random.default_rng(0).random((2, 16))
    return Contest(
        lambda: [hf.distance(a, b) for _ in range(1000)],
        lambda: [distance.euclidean(a, b) for _ in range(1000)],
        lambda found: relative_error(found[0], np.linalg.norm(a - b)),
    )


_search, _shapes = partial(Workload, "search"), partial(Workload, "shapes", floor=None)
WORKLOADS = [
    _search(
        "Euclidean, k = 10, 2,000 x 100,000 x 128",
        "faiss",
        1.3,
        partial(vectors, 2000, 100_000, 128),
    ),
    _search(
        "Manhattan, the same", "faiss", 3, partial(vectors, 2000, 100_000, 128, name="cityblock")
    ),
    _search("places, k = 5, 100,000 x 100,000", "BallTree", 10, places),
    _search("a new process's first answer", "scikit-learn", 1, first_answer),
    *(
        _shapes(title, "faiss", build=partial(vectors, *shape))
        for title, shape in {
            "1 x 1,000,000 x 128": (1, 1_000_000, 128),
            "the same, from an Index": (1, 1_000_000, 128, 10, "euclidean", True),
            "1,000,000 x 5 x 32, k = 1": (1_000_000, 5, 32, 1),
            "20,000 x 100,000 x 3": (20_000, 100_000, 3),
            "500 x 10,000 x 4,096": (500, 10_000, 4096),
            "1,000 x 100,000 x 128, k = 1,000": (1000, 100_000, 128, 1000),
        }.items()
    ),
    _shapes("a filter that rules out nothing", "howfar unfiltered", build=hostile),
    _shapes("1,000 calls of hf.distance", "SciPy", build=single_pairs),
]
