"""Real data, beside the last release and beside approximate tools, whose error is their misses."""

from functools import partial

import faiss
import numpy as np

import howfar as hf
from benchmarks import real_jobs
from benchmarks.harness import Contest, Workload, relative_error
from benchmarks.real_jobs import K, components, images
from benchmarks.released import run_by

RELEASE = "25e749c"


def against_the_release(name):
    ours, peer = real_jobs.JOBS[name](), run_by(RELEASE, "-P", real_jobs.__file__, name)
    expected = peer()
    return Contest(ours, peer, lambda found: relative_error(found, expected))


def by_descent(rows):
    from pynndescent import NNDescent  # takes seconds to import

    return NNDescent(rows, n_neighbors=K + 1, n_jobs=-1).neighbor_graph[0]


def by_hnsw(rows):
    index = faiss.IndexHNSWFlat(rows.shape[1], 16)
    index.add(rows)
    index.hnsw.efSearch = 32
    return index.search(rows, K + 1)[1]


def against(peer, make_rows):
    rows = make_rows()
    peer(rows[:5000])
    tried = np.arange(0, len(rows), len(rows) // 500)
    exact = faiss.knn(rows[tried], rows, K + 1)[1]

    def missed(found):
        lists = zip(tried, exact, found[tried], strict=True)
        return np.mean([len({*true} - {row, *own}) / K for row, true, own in lists])

    return Contest(lambda: hf.nearest(rows, k=K).indices, partial(peer, rows), missed)


def ten_times_the_customers():
    few, many = (real_jobs.graph(real_jobs.customers(count)) for count in (100_000, 1_000_000))
    return Contest(many, lambda: [few() for _ in range(30)], lambda _: 0)


_TARGETS = {
    "images": ("70,000 images of 784 pixels, k = 15", 4, 6.5),
    "components": ("their first 50 principal components", 2, 5),
    "shifted": ("those with four shifted copies: 350,000", 4, 9),
    "noise": ("Gaussian noise, 70,000 x 50", 0.9, None),
    "queries": ("500 single queries on an Index of 60,000 images", 2, 10),
    "diamonds": ("53,940 diamonds, k = 15", 4, 20),
    "customers": ("50,000 customers, k = 15", 5, 20),
    "match": ("match, 12,000 customers a side", 2, 5),
    "records": ("100 single pairs of customers", 50, 1000),
    "quoted": ("reading 400,000 customers from a CSV file with quotes", 3, 7),
    "transport": ("transport, 20,000 a side in 50 components", 2, 5),
}
_GRAPHS = {
    "70,000 images": images,
    "their 50 components": components,
    "350,000 x 50": partial(components, 350_000),
}
WORKLOADS = [
    *(
        Workload("real", title, "howfar 0.2.0", floor, partial(against_the_release, name), goal)
        for name, (title, floor, goal) in _TARGETS.items()
    ),
    Workload("real", "a million customers", "30 times our 100,000", 1, ten_times_the_customers, 2),
    *(
        Workload("approximate", title, name, None, partial(against, peer, rows), 1)
        for title, rows in _GRAPHS.items()
        for name, peer in (("PyNNDescent", by_descent), ("faiss HNSW", by_hnsw))
    ),
]
