"""Whole matrices of 4,000 by 4,000 rows. Errors are taken over the first rows."""

from functools import partial

import faiss
import gower
import numpy as np
import pandas as pd
import simsimd
from scipy.spatial.distance import cdist
from sklearn.metrics import pairwise as sklearn

import howfar as hf
from benchmarks.harness import Contest, Workload, absolute_error, relative_error
from howfar.settings import current

SIZE, CHECKED = 4000, 64


def against_scipy(x, y, name, peer, error=relative_error, finish=np.asarray):
    expected = cdist(x[:CHECKED], y, name)
    return Contest(
        partial(hf.pairwise, x, y, name),
        peer,
        lambda found: error(found[:CHECKED], expected),
        lambda found: error(finish(found)[:CHECKED], expected),
    )


def vectors(name, dtype, peer, **checking):
    x, y = np.random.default_rng(0).standard_normal((2, SIZE, 128)).astype(dtype)
    return against_scipy(x, y, name, partial(peer, x, y), **checking)


def jaccard():
    x, y = np.random.default_rng(0).random((2, SIZE, 1024)) < 0.3
    packed = np.packbits(x, axis=1), np.packbits(y, axis=1)
    peer = partial(simsimd.cdist, *packed, "jaccard", dtype="bin8", threads=current().threads)
    return against_scipy(x, y, "jaccard", peer, absolute_error)


def simple_matching():
    x, y = np.random.default_rng(0).integers(1, 6, (2, SIZE, 64))
    return against_scipy(x, y, "hamming", partial(cdist, x, y, "hamming"), absolute_error)


def mixed():
    rng = np.random.default_rng(0)
    numbers, words = rng.random((SIZE, 10)), rng.choice(list("abcde"), (SIZE, 10))
    table = pd.concat([pd.DataFrame(numbers), pd.DataFrame(words, dtype=object)], axis=1)
    table.columns = [f"column{at}" for at in range(20)]
    scaled = numbers / np.ptp(numbers, axis=0)
    mismatches = (words[:CHECKED, None] != words).sum(axis=2)
    expected = (cdist(scaled[:CHECKED], scaled, "cityblock") + mismatches) / 20
    return Contest(
        partial(hf.pairwise, table, measure="gower"),
        partial(gower.gower_matrix, table, cat_features=np.arange(20) >= 10),
        lambda found: absolute_error(found[:CHECKED], expected),
    )


def random_places(rng, count):
    latitudes = np.degrees(np.arcsin(rng.uniform(-1, 1, count)))
    return np.column_stack([latitudes, rng.uniform(-180, 180, count)])


def central_angles(x, y):
    """Vincenty's formula for the sphere, which is accurate at every distance."""
    (lat1, lon1), (lat2, lon2) = (np.moveaxis(np.radians(side), -1, 0) for side in (x, y))
    north = np.cos(lat1) * np.sin(lat2) - np.sin(lat1) * np.cos(lat2) * np.cos(lon2 - lon1)
    along = np.sin(lat1) * np.sin(lat2) + np.cos(lat1) * np.cos(lat2) * np.cos(lon2 - lon1)
    return np.arctan2(np.hypot(np.cos(lat2) * np.sin(lon2 - lon1), north), along)


def great_circle():
    rng = np.random.default_rng(0)
    x, y = random_places(rng, SIZE), random_places(rng, SIZE)
    expected = central_angles(x[:CHECKED, None], y)
    return Contest(
        partial(hf.pairwise, x, y, "great_circle"),
        partial(sklearn.haversine_distances, np.radians(x), np.radians(y)),
        lambda found: absolute_error(found[:CHECKED] / 6371.0088, expected),
        lambda found: absolute_error(found[:CHECKED], expected),
    )


def faiss_manhattan(x, y):
    return faiss.pairwise_distances(x, y, faiss.METRIC_L1)


_rows = partial(Workload, "rows")
WORKLOADS = [
    _rows(
        "Euclidean float32, 128 columns",
        "faiss",
        0.8,
        partial(vectors, "euclidean", "f4", faiss.pairwise_distances, finish=np.sqrt),
    ),
    _rows(
        "Euclidean float64",
        "scikit-learn",
        1.2,
        partial(vectors, "euclidean", "f8", sklearn.euclidean_distances),
    ),
    _rows(
        "cosine float32",
        "scikit-learn",
        2.5,
        partial(vectors, "cosine", "f4", sklearn.cosine_distances, error=absolute_error),
    ),
    _rows("Manhattan float32", "faiss", 2.2, partial(vectors, "cityblock", "f4", faiss_manhattan)),
    _rows("Jaccard, 1,024 bits", "SimSIMD", 4, jaccard),
    _rows("simple matching, 64 columns", "SciPy", 10, simple_matching),
    _rows("Gower, 20 mixed columns", "gower", 30, mixed),
    _rows("great circle", "scikit-learn", 8, great_circle),
]
