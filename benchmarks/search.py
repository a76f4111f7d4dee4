"""Nearest neighbors. Errors are of the distances found, against float64 brute force."""

import subprocess
import sys
from functools import partial

import faiss
import numpy as np
from pykdtree.kdtree import KDTree
from scipy import sparse
from scipy.spatial import distance
from sklearn.metrics import pairwise_distances
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.neighbors import NearestNeighbors

import howfar as hf
from benchmarks.harness import Contest, Workload, absolute_error, relative_error
from benchmarks.rows import central_angles, embedding_like, random_places, unit_rows
from howfar import compat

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


def unit_vectors(places):
    latitudes, longitudes = np.radians(places).T
    across = np.cos(latitudes)
    return np.column_stack(
        [across * np.cos(longitudes), across * np.sin(longitudes), np.sin(latitudes)]
    )


def places(count, share_at_one_point=0.0):
    rng = np.random.default_rng(0)
    x, y = random_places(rng, count), random_places(rng, count)
    for side in (x, y):
        side[rng.random(count) < share_at_one_point] = 48.85, 2.35
    expected = np.sort(central_angles(x[:CHECKED, None], y))[:, :5]
    return Contest(
        partial(hf.nearest, x, y, "haversine", k=5),
        lambda: KDTree(unit_vectors(y)).query(unit_vectors(x), 5),
        lambda found: absolute_error(found.distances[:CHECKED], expected),
        lambda found: absolute_error(2 * np.arcsin(found[0][:CHECKED] / 2), expected),
    )


def few_columns(n, m, width, k):
    rng = np.random.default_rng(0)
    x, y = rng.random((n, width)), rng.random((m, width))
    expected = np.sort(distance.cdist(x[:CHECKED], y))[:, :k]
    return Contest(
        partial(hf.nearest, x, y, k=k),
        lambda: KDTree(y).query(x, k),
        lambda found: relative_error(found.distances[:CHECKED], expected),
        lambda found: relative_error(found[0][:CHECKED].reshape(-1, k), expected),
    )


def embeddings(n, m, width):
    """The peer is handed rows at unit length, and we scale them ourselves."""
    x, y = np.split(embedding_like(n + m, width), [n])
    expected = np.sort(distance.cdist(x[:CHECKED], y, "cosine"))[:, :10]
    return Contest(
        partial(hf.nearest, x, y, "cosine", k=10),
        partial(faiss.knn, unit_rows(x), unit_rows(y), 10, faiss.METRIC_INNER_PRODUCT),
        lambda found: absolute_error(found.distances[:CHECKED], expected),
        lambda found: absolute_error(1 - found[0][:CHECKED], expected),
    )


def filtered_queries():
    """Twenty single queries. The peer's index and bitmap are made beforehand, as is our Index."""
    x, y = np.split(embedding_like(200_020, 384), [20])
    allowed = np.random.default_rng(0).random(len(y)) < 0.3
    ours, theirs, bitmap = (
        hf.Index(y, "cosine"),
        faiss.IndexFlatIP(384),
        np.packbits(allowed, bitorder="little"),
    )
    theirs.add(unit_rows(y))
    expected = np.sort(distance.cdist(x[:1], y[allowed], "cosine"))[:, :10]

    def peer():
        among = faiss.SearchParameters(sel=faiss.IDSelectorBitmap(bitmap))
        return [theirs.search(row[None], 10, params=among) for row in unit_rows(x)]

    return Contest(
        lambda: [hf.nearest(row[None], ours, k=10, among=allowed) for row in x],
        peer,
        lambda found: absolute_error(found[0].distances, expected),
        lambda found: absolute_error(1 - found[0][0], expected),
    )


def against_scikit_learn(x, y, name):
    exact = [side.astype(float) for side in (x[:CHECKED], y)]
    expected = np.sort(pairwise_distances(*exact, name))[:, :10]
    return Contest(
        partial(hf.nearest, x, y, name, k=10),
        lambda: (
            NearestNeighbors(metric=name, algorithm="brute", n_jobs=-1).fit(y).kneighbors(x, 10)
        ),
        lambda found: absolute_error(found.distances[:CHECKED], expected),
        lambda found: absolute_error(found[0][:CHECKED], expected),
    )


def signed_sparse_sides():
    rng = np.random.default_rng(0)
    rows = sparse.random_array(
        (33_000, 20_000),
        density=40 / 20_000,
        format="csr",
        rng=rng,
        data_sampler=rng.standard_normal,
    )
    return rows[:3000], rows[3000:]


def sparse_rows(name):
    return against_scikit_learn(*signed_sparse_sides(), name)


def sparse_matrix():
    x, y = signed_sparse_sides()
    expected = distance.cdist(x[:20].toarray(), y[:500].toarray())
    return Contest(
        partial(hf.pairwise, x, y),
        partial(euclidean_distances, x, y),
        lambda found: relative_error(found[:20, :500], expected),
    )


def along_a_trend():
    x, y = (
        np.random.default_rng(0).normal(size=(2, 10_000, 32)) + np.linspace(0, 100, 10_000)[:, None]
    )
    return against_scikit_learn(x, y, "euclidean")


def closest_million():
    x = np.random.default_rng(0).normal(size=(5000, 16))

    def peer():
        distances = distance.pdist(x)
        return distances[np.argpartition(distances, 10**6)[: 10**6]]

    expected = np.sort(peer())
    return Contest(
        partial(hf.pairs, x, top=10**6),
        peer,
        lambda found: relative_error(found.distances, expected),
        lambda found: relative_error(np.sort(found), expected),
    )


def every_neighbor():
    x, y = np.random.default_rng(0).normal(size=(2, 3000, 16))
    expected = np.sort(distance.cdist(x[:CHECKED], y))

    def peer():
        distances = hf.pairwise(x, y)
        return np.take_along_axis(distances, distances.argsort(), 1)

    return Contest(
        lambda: hf.nearest(x, y, k=3000).distances,
        peer,
        lambda found: relative_error(found[:CHECKED], expected),
    )


def small_matrices():
    x, y = np.split(np.random.default_rng(0).random((30, 8)), [10])
    return Contest(
        lambda: [compat.cdist(x, y) for _ in range(1000)],
        lambda: [distance.cdist(x, y) for _ in range(1000)],
        lambda found: relative_error(found[0], distance.cdist(x, y)),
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
    _search("places, k = 5, 300,000 a side", "pykdtree", 1.5, partial(places, 300_000)),
    _search(
        "3 columns, k = 1, 500,000 a side",
        "pykdtree",
        1.5,
        partial(few_columns, 500_000, 500_000, 3, 1),
    ),
    _search(
        "8 columns, k = 10, 20,000 x 100,000",
        "pykdtree",
        1.3,
        partial(few_columns, 20_000, 100_000, 8, 10),
    ),
    _search("40,000 places, a tenth at one point", "pykdtree", 1, partial(places, 40_000, 0.1)),
    _search(
        "embeddings, cosine, k = 10, 1,000 x 100,000 x 384",
        "faiss",
        1.5,
        partial(embeddings, 1000, 100_000, 384),
    ),
    _search(
        "embeddings, 600 x 50,000 x 1,536", "faiss", 1.3, partial(embeddings, 600, 50_000, 1536)
    ),
    _search(
        "20 single queries on an Index, 30% allowed, 200,000 x 384", "faiss", 2, filtered_queries
    ),
    _search("one query, 1,000,000 x 128", "faiss", 1, partial(vectors, 1, 1_000_000, 128)),
    _search(
        "sparse Euclidean, 3,000 x 30,000, 40 a row",
        "scikit-learn",
        1.5,
        partial(sparse_rows, "euclidean"),
    ),
    _search("sparse cosine, with signs", "scikit-learn", 1.5, partial(sparse_rows, "cosine")),
    _search("the whole sparse Euclidean matrix", "scikit-learn", 1, sparse_matrix),
    _search("10,000 x 32, sorted along a trend", "scikit-learn", 1.5, along_a_trend),
    _search("the closest million pairs of 5,000 rows", "pdist, argpartition", 1, closest_million),
    _search("1,000 calls of compat.cdist, 10 x 20 rows", "SciPy", 0.1, small_matrices),
    _search("a new process's first answer", "scikit-learn", 1, first_answer),
    *(
        _shapes(title, "faiss", build=partial(vectors, *shape))
        for title, shape in {
            "1 x 1,000,000 x 128, from an Index": (1, 1_000_000, 128, 10, "euclidean", True),
            "1,000,000 x 5 x 32, k = 1": (1_000_000, 5, 32, 1),
            "500 x 10,000 x 4,096": (500, 10_000, 4096),
            "1,000 x 100,000 x 128, k = 1,000": (1000, 100_000, 128, 1000),
        }.items()
    ),
    _shapes("k = n = 3,000", "our matrix, and a sort", build=every_neighbor),
    _shapes("a filter that rules out nothing", "howfar unfiltered", build=hostile),
    _shapes("1,000 calls of hf.distance", "SciPy", build=single_pairs),
]
