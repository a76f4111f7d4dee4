"""Whole matrices of 4,000 by 4,000 rows. Errors are taken over the first rows."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import faiss
import gower
import numkong
import numpy as np
import pandas as pd
import polars as pl
from scipy.spatial.distance import cdist
from sklearn.metrics import pairwise as sklearn

import howfar as hf
from benchmarks.harness import Contest, Workload, absolute_error, relative_error
from howfar.core.resources import current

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


def embedding_like(count, width):
    """A decaying spectrum and a common direction, which make bounds weaker than on random rows."""
    rng = np.random.default_rng(0)
    axes = (
        np.linalg.qr(rng.standard_normal((width, width)))[0]
        / np.sqrt(np.arange(1, width + 1))[:, None]
    )
    common = 1.5 * rng.standard_normal(width) / np.sqrt(width)
    return rng.standard_normal((count, width), "f4") @ axes.astype("f4") + common.astype("f4")


def unit_rows(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def cosines():
    x, y = np.split(embedding_like(2 * SIZE, 768), 2)
    return against_scipy(
        x,
        y,
        "cosine",
        lambda: unit_rows(x) @ unit_rows(y).T,
        absolute_error,
        lambda found: 1 - found,
    )


def numkong_on_threads(x, y, pack, compare, **options):
    """NumKong leaves threads to its caller, and frees the GIL for them."""
    packed = pack(y, **options)
    with ThreadPoolExecutor(current().threads) as threads:
        return list(
            threads.map(lambda part: compare(part, packed), np.array_split(x, current().threads))
        )


def jaccard():
    x, y = np.random.default_rng(0).random((2, SIZE, 1024)) < 0.3
    packed = np.packbits(x, axis=1), np.packbits(y, axis=1)
    peer = partial(
        numkong_on_threads, *packed, numkong.hammings_pack, numkong.jaccards_packed, dtype="uint1"
    )
    return against_scipy(x, y, "jaccard", peer, absolute_error, np.vstack)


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


def balanced():
    """The two measures differ, so each is checked against its own distances for some rows."""
    rng, count = np.random.default_rng(0), 20_000
    numbers = {f"amount_{name}": rng.lognormal(size=count) for name in "abcdef"}
    table = pl.DataFrame(numbers | {name: rng.choice(list("abcd"), count) for name in "uvwst"})

    def error(name, found):
        rows = hf.pairwise(table[:CHECKED], table, name)
        return absolute_error(found.distances[:CHECKED], np.sort(rows)[:, 1:6])

    return Contest(
        partial(hf.nearest, table, measure="balanced"),
        partial(hf.nearest, table, measure="gower"),
        partial(error, "balanced"),
        partial(error, "gower"),
    )


def one_record():
    """The peer is our own general path, which a single pair of records bypasses."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"age": rng.normal(40, 9, 1000), "plan": rng.choice(list("abc"), 1000)})
    measure, (a, b) = hf.measure("gower", reference=table), table[:2].to_dict("records")
    expected = (abs(a["age"] - b["age"]) / np.ptp(table.age) + (a["plan"] != b["plan"])) / 2
    return Contest(
        lambda: [hf.distance(a, b, measure) for _ in range(100)],
        lambda: [hf.paired([a], [b], measure) for _ in range(100)],
        lambda found: absolute_error(np.ravel(found), expected),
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


def reading():
    """A million rows of 20 numbers and 5 words, read as the command reads them."""
    rng, folder = np.random.default_rng(0), tempfile.TemporaryDirectory()
    words = {f"word{at}": rng.choice(list("abcde"), 10**6) for at in range(5)}
    numbers = rng.normal(size=(10**6, 20)).round(4)
    pl.DataFrame(numbers).with_columns(**words).write_csv(Path(folder.name, "table.csv"))
    return Contest(
        lambda: hf.read(Path(folder.name, "table.csv")).all_features().column(0).values,
        lambda: pl.read_csv(Path(folder.name, "table.csv"))[:, 0].to_numpy(),
        lambda found: absolute_error(found, numbers[:, 0]),
    )


def faiss_manhattan(x, y):
    return faiss.pairwise_distances(x, y, faiss.METRIC_L1)


_rows = partial(Workload, "rows")
WORKLOADS = [
    _rows(
        "Euclidean float32, 128 columns",
        "faiss",
        0.6,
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
        1.5,
        partial(vectors, "cosine", "f4", sklearn.cosine_distances, error=absolute_error),
    ),
    _rows("cosine float32, 768 columns", "NumPy's product", 0.72, cosines, goal=0.9),
    _rows(
        "Manhattan float32",
        "faiss",
        1.44,
        partial(vectors, "cityblock", "f4", faiss_manhattan),
        goal=2.2,
    ),
    _rows("Jaccard, 1,024 bits", "NumKong", None, jaccard),
    _rows("simple matching, 64 columns", "SciPy", 10, simple_matching),
    _rows("Gower, 20 mixed columns", "gower", 30, mixed),
    _rows("Gower, 100 single pairs of records", "our general path", 20, one_record),
    _rows("nearest under balanced, 20,000 mixed rows", "our gower", 0.9, balanced),
    _rows("great circle", "scikit-learn", 8, great_circle),
    Workload("files", "reading 1,000,000 rows of CSV", "Polars", 0.41, reading, goal=0.67),
]
