"""Transport against POT, with its cost matrix and no iteration cap; and time warping."""

from functools import cache, partial

import numpy as np
import ot

import howfar as hf
from benchmarks.harness import Contest, Workload, relative_error


def clouds(n, m, dimensions, weighted=False):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(n, dimensions)), rng.normal(0.3, 1, (m, dimensions))
    a, b = (rng.random(count) if weighted else np.ones(count) for count in (n, m))
    return x, a / a.sum(), y, b / b.sum()


def against_exact(ours, peer):
    """The peer is exact too, so it is the oracle. Its first answer is kept."""
    answer = cache(peer)
    return Contest(ours, peer, lambda found: relative_error(found, answer()))


def emd(x, a, y, b):
    return ot.emd2(a, b, ot.dist(x, y, "euclidean"), numItermax=10**9)


def one_pair(*shape):
    x, a, y, b = clouds(*shape)
    return against_exact(
        lambda: hf.distance(hf.PointSet(x, a), hf.PointSet(y, b), "wasserstein"),
        partial(emd, x, a, y, b),
    )


def blobs():
    pixels = np.argwhere(np.ones((60, 60))).astype(float)
    a, b = (np.exp(-((pixels - centre) ** 2).sum(axis=1) / 15) for centre in ((20, 22), (38, 35)))
    a, b = a / a.sum(), b / b.sum()
    return against_exact(
        lambda: hf.distance(hf.PointSet(pixels, a), hf.PointSet(pixels, b), "wasserstein"),
        partial(emd, pixels, a, pixels, b),
    )


def far_apart():
    x, a, y, b = clouds(7000, 7000, 2)
    return against_exact(
        partial(hf.distance, x, y + 20, "wasserstein"), partial(emd, x, a, y + 20, b)
    )


def on_a_line():
    x, _, y, _ = clouds(1_000_000, 1_000_000, 1)
    x, y = x.ravel(), y.ravel()
    expected = np.abs(np.sort(x) - np.sort(y)).mean()
    ours, peer = partial(hf.distance, x, y, "wasserstein"), partial(ot.wasserstein_1d, x, y)
    return Contest(ours, peer, lambda found: relative_error(found, expected))


def many_small():
    rng = np.random.default_rng(0)
    sets = [rng.normal(rng.normal(size=3), 1, (rng.integers(15, 46), 3)) for _ in range(120)]
    return against_exact(
        partial(hf.pairwise, sets[:60], sets[60:], "wasserstein"),
        lambda: np.array([[emd(x, [], y, []) for y in sets[60:]] for x in sets[:60]]),
    )


_transport = partial(Workload, "transport")
WORKLOADS = [
    _transport("7,000 x 7,000 in the plane", "POT", 33, partial(one_pair, 7000, 7000, 2), goal=50),
    _transport("4,500 x 3,700 weighted, 3-D", "POT", 20, partial(one_pair, 4500, 3700, 3, True)),
    _transport("4,500 x 4,500, 32-D", "POT", 20, partial(one_pair, 4500, 4500, 32)),
    _transport("7,000 x 7,000, far apart", "POT", None, far_apart),
    _transport("two blobs as 60 x 60 images, tails to 1e-80", "POT", 3, blobs),
    _transport("1,000,000 x 1,000,000 on a line", "POT", 5, on_a_line),
    _transport("3,600 pairs of small sets", "POT", 4, many_small),
]


def walks(count, seed):
    return np.random.default_rng(seed).normal(size=(count, 200)).cumsum(axis=1)


def warping_matrix():
    from dtaidistance import dtw

    x = walks(320, 0)
    return against_exact(
        partial(hf.pairwise, x, measure="dtw"), partial(dtw.distance_matrix_fast, x)
    )


def warping_search():
    x, y, measure = walks(200, 0), walks(10_000, 1), hf.measure("dtw", window=20)
    return against_exact(
        lambda: hf.nearest(x, y, measure).distances,
        lambda: np.sort(hf.pairwise(x, y, measure))[:, :5],
    )


WORKLOADS += [
    Workload(
        "series", "the dtw matrix of 320 series of 200", "dtaidistance", 6, warping_matrix, 15
    ),
    Workload(
        "series", "nearest by dtw, 200 x 10,000, window 20", "our matrix", 3, warping_search, 20
    ),
]
