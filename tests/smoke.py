"""Every kernel family against plain NumPy, without pytest. `make smoke-arm64` runs it emulated."""

import platform

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

import howfar as hf

rng = np.random.default_rng(0)


def check(family, found, expected, tolerance=1e-10):
    np.testing.assert_allclose(found, expected, tolerance, tolerance)
    print(f"{platform.machine()}: {family} ok", flush=True)


def main():
    x, y = rng.normal(size=(100, 20)), rng.normal(size=(3100, 20))
    for name in ("euclidean", "cosine", "cityblock"):
        expected = cdist(x, y, name)
        check(f"{name} tiles", hf.pairwise(x, y, name), expected)
        found = hf.nearest(x.astype("f4"), y.astype("f4"), name, k=2)
        check(f"{name} filter", found.distances, np.sort(expected)[:, :2], 1e-5)
    check("listed pairs", hf.paired(x, y[:100]), np.linalg.norm(x - y[:100], axis=1))
    check("bits", hf.pairwise(x > 0, y > 0, "jaccard"), cdist(x > 0, y > 0, "jaccard"))
    check("codes", hf.pairwise(x.round(), y.round(), "smc"), cdist(x.round(), y.round(), "hamming"))
    check(
        "logarithms", hf.pairwise(x**2, y**2, "jensenshannon"), cdist(x**2, y**2, "jensenshannon")
    )
    scaled = x / np.ptp(x, axis=0)
    check("gower", hf.pairwise(x, measure="gower"), cdist(scaled, scaled, "cityblock") / 20)
    check("places", hf.distance((0, 0), (0, 90), "haversine"), np.pi / 2)
    flat = y[:, :2]
    check("tree", hf.nearest(flat, k=1).distances[:, 0], np.sort(cdist(flat, flat))[:, 1])
    thin = x * (x > 1)
    check("sparse rows", hf.pairwise(sparse.csr_array(thin)), cdist(thin, thin))
    found = hf.nearest(sparse.csr_array(thin), k=1)
    check("overlaps", found.distances[:, 0], np.sort(cdist(thin, thin))[:, 1])
    wide = rng.normal(size=(4000, 130))
    found = hf.nearest(wide[:1], hf.Index(wide, "dot"), k=2)
    check("one query on an index", found.similarities[0], -np.sort(-wide @ wide[0])[:2])
    texts = hf.Documents([" ".join(f"w{at}" for at in np.flatnonzero(row > 0)) for row in x])
    found = hf.nearest(texts, measure="jaccard", k=1)
    check("documents", found.distances[:, 0], np.sort(cdist(x > 0, x > 0, "jaccard"))[:, 1])
    check("strings", hf.distance("kitten", "sitting", "levenshtein"), 3)
    check("line", hf.distance([1, 2, 3], [2, 3, 4], "wasserstein"), 1)
    for size in (30, 400):
        costs = cdist(flat[:size], flat[-size:])
        least = costs[linear_sum_assignment(costs)].mean()
        check(f"transport of {size}", hf.distance(flat[:size], flat[-size:], "wasserstein"), least)
    check("matching", hf.match(flat[:400], flat[-400:]).distances.mean(), least)


if __name__ == "__main__":
    main()
