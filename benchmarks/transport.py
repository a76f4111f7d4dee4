"""Optimal transport against POT, whose time includes its cost matrix, with no iteration cap."""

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


def against_pot(ours, peer):
    """POT is exact too, so it is the oracle. Its first answer is kept."""
    answer = cache(peer)
    return Contest(ours, peer, lambda found: relative_error(found, answer()))


def emd(x, a, y, b):
    return ot.emd2(a, b, ot.dist(x, y, "euclidean"), numItermax=10**9)


def one_pair(*shape):
    x, a, y, b = clouds(*shape)
    return against_pot(
        lambda: hf.distance(hf.PointSet(x, a), hf.PointSet(y, b), "wasserstein"),
        partial(emd, x, a, y, b),
    )


def blobs():
    pixels = np.argwhere(np.ones((60, 60))).astype(float)
    a, b = (np.exp(-((pixels - centre) ** 2).sum(axis=1) / 15) for centre in ((20, 22), (38, 35)))
    a, b = a / a.sum(), b / b.sum()
    return against_pot(
        lambda: hf.distance(hf.PointSet(pixels, a), hf.PointSet(pixels, b), "wasserstein"),
        partial(emd, pixels, a, pixels, b),
    )


def far_apart():
    x, a, y, b = clouds(7000, 7000, 2)
    return against_pot(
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
    return against_pot(
        partial(hf.pairwise, sets[:60], sets[60:], "wasserstein"),
        lambda: np.array([[emd(x, [], y, []) for y in sets[60:]] for x in sets[:60]]),
    )


_transport = partial(Workload, "transport")
WORKLOADS = [
    _transport("7,000 x 7,000 in the plane", "POT", 50, partial(one_pair, 7000, 7000, 2)),
    _transport("4,500 x 3,700 weighted, 3-D", "POT", 20, partial(one_pair, 4500, 3700, 3, True)),
    _transport("4,500 x 4,500, 32-D", "POT", 20, partial(one_pair, 4500, 4500, 32)),
    _transport("7,000 x 7,000, far apart", "POT", None, far_apart),
    _transport("two blobs as 60 x 60 images, tails to 1e-80", "POT", 3, blobs),
    _transport("1,000,000 x 1,000,000 on a line", "POT", 5, on_a_line),
    _transport("3,600 pairs of small sets", "POT", 4, many_small),
]
