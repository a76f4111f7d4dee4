"""Obviously right twins of the fast paths: one pair at a time, in plain arithmetic."""

import math

import numpy as np
from scipy.spatial import distance as scipy
from scipy.stats import rankdata

import howfar as hf
from howfar.engine.kernels.jit import target
from howfar.engine.scorers import filters
from howfar.engine.scorers.base import all_scores
from howfar.engine.shortcuts import NO_NORM
from howfar.engine.sides import DenseSide

ROW_FAMILIES = ("records", "vectors", "places", "distributions")
ROW_MEASURES = [entry for entry in hf.measures() if entry.family in ROW_FAMILIES]
NAMES = [entry.name for entry in ROW_MEASURES]
NOMINAL = ("smc", "hamming", "rare_match")


def sample(name, rng, count, width=9):
    """Rows that suit the measure, with no undefined ones."""
    family = hf.measure(name).family
    if family == "places":
        return np.column_stack([rng.uniform(-90, 90, count), rng.uniform(-180, 180, count)])
    if name in NOMINAL:
        return rng.integers(1, 4, (count, width)).astype(float)
    if family == "records" and name not in ("gower", "balanced"):
        return (rng.random((count, width)) < 0.5).astype(float)
    if family == "distributions":
        return rng.random((count, width)) * (rng.random((count, width)) < 0.8) + np.eye(1, width)
    return rng.normal(size=(count, width))


def central_angle(a, b):
    (lat1, lon1), (lat2, lon2) = np.radians(a), np.radians(b)
    east = math.cos(lat2) * math.sin(lon2 - lon1)
    north = math.cos(lat1) * math.sin(lat2) - math.sin(lat1) * math.cos(lat2) * math.cos(
        lon2 - lon1
    )
    up = math.sin(lat1) * math.sin(lat2) + math.cos(lat1) * math.cos(lat2) * math.cos(lon2 - lon1)
    return math.atan2(math.hypot(east, north), up)


def binary(name, a, b):
    a, b = a != 0, b != 0
    if name == "overlap":
        smaller = min(a.sum(), b.sum())
        return 1 - (a & b).sum() / smaller if smaller else float(a.any() or b.any())
    if name != "russellrao" and not (a | b).any():
        return 0.0
    return getattr(scipy, name)(a, b)


def distance(name, a, b, reference):
    if name in ("smc", "hamming"):
        return np.mean(a != b)
    if name == "rare_match":
        shares = (reference == a).mean(axis=0)
        return 1 + np.log(shares[a == b]).sum() / (len(a) * math.log(len(reference)))
    if name == "balanced":
        return (np.abs(a - b) / np.abs(reference[:, None] - reference).mean(axis=(0, 1))).mean()
    if name == "gower":
        return (np.abs(a - b) / np.ptp([*reference, a, b], axis=0)).mean()
    if name == "tanimoto":
        return np.abs(a - b).sum() / (np.maximum(a, b).sum() or 1)
    if name == "spearman":
        return scipy.correlation(rankdata(a), rankdata(b))
    if hf.measure(name).family == "records":
        return binary(name, a, b)
    if name == "geodesic":
        from pyproj import Geod

        return Geod(ellps="WGS84").inv(a[1], a[0], b[1], b[0])[2] / 1000
    if name in ("haversine", "great_circle"):
        return central_angle(a, b) * (1 if name == "haversine" else 6371.0088)
    if name == "dot":
        return -(a @ b)
    if name == "angular":
        u, v = a / np.linalg.norm(a), b / np.linalg.norm(b)
        return 2 * math.atan2(np.linalg.norm(u - v), np.linalg.norm(u + v))
    if name == "hellinger":
        return np.linalg.norm(np.sqrt(a / a.sum()) - np.sqrt(b / b.sum())) / math.sqrt(2)
    if name == "total_variation":
        return np.abs(a / a.sum() - b / b.sum()).sum() / 2
    if name == "seuclidean":
        return scipy.seuclidean(a, b, reference.var(axis=0, ddof=1))
    if name == "mahalanobis":
        return scipy.mahalanobis(a, b, np.linalg.inv(np.cov(reference.T)))
    return getattr(scipy, "cityblock" if name == "manhattan" else name)(a, b)


def matrix(name, x, y):
    return np.array([[distance(name, a, b, y) for b in y] for a in x])


def nearest(scores, k, alone=False):
    scores = scores.copy()
    if alone:
        np.fill_diagonal(scores, np.nan)
    indices = np.argsort(scores, axis=1, kind="stable")[:, :k]
    distances = np.take_along_axis(scores, indices, axis=1)
    return np.where(np.isnan(distances), -1, indices), distances


def pairs(scores, wanted, alone=False, top=None):
    left, right = np.nonzero(np.triu(wanted, 1) if alone else wanted)
    return sorted(zip(scores[left, right].tolist(), left.tolist(), right.tolist(), strict=True))[
        :top
    ]


def listed(found):
    columns = (found.distances, found.left, found.right)
    return list(zip(*(column.tolist() for column in columns), strict=True))


def assert_verbs_agree(x, y, measure, k=4):
    """Every search returns exactly what can be read off the whole matrix."""
    alone, scores = y is None, hf.pairwise(x, y, measure)
    found = hf.nearest(x, y, measure, k=k)
    indices, distances = nearest(scores, k, alone)
    np.testing.assert_array_equal(found.indices[:, : indices.shape[1]], indices)
    np.testing.assert_array_equal(found.distances[:, : indices.shape[1]], distances)
    defined = ~np.isnan(scores)
    limit = np.sort(scores[defined])[defined.sum() // 5]
    within = hf.pairs(x, y, measure, within=float(limit))
    assert listed(within) == pairs(scores, scores <= limit, alone)
    assert listed(hf.pairs(x, y, measure, top=23)) == pairs(scores, defined, alone, 23)
    if hf.measure(measure).has_similarity:
        alike = hf.pairwise(x, y, measure, similarity=True)
        limit = np.sort(alike[defined])[-1 - defined.sum() // 5]
        found = hf.pairs(x, y, measure, at_least=float(limit))
        assert listed(found) == pairs(scores, alike >= limit, alone)
        np.testing.assert_array_equal(found.similarities, alike[found.left, found.right])
    if alone:
        upper = scores[np.triu_indices(len(scores), 1)]
        np.testing.assert_array_equal(hf.pairwise(x, measure=measure, condensed=True), upper)


def assert_byte_products_are_exact(width, rng):
    """Rows that are flat within some bytes of each word load one 16-bit sum the most."""
    columns = np.arange(width)
    used = [columns >= 0, columns % 4 < 2, columns % 4 > 1, columns % 2 == 0, columns >= 90]
    signs = [np.ones(width), -np.ones(width), rng.choice([-1, 1], width), rng.normal(size=width)]
    rows = np.array([mask * sign for mask in used for sign in signs], "f4")
    side = DenseSide.of({"values": np.vstack([rows, -rows])})
    cheap = filters.fit_filters(side, NO_NORM)[0]
    left, right = (cheap.coarse(side, end).whole for end in ("left", "right"))
    if (levels := target().byte_levels) is None:
        a, b = (parts["coarse"].view(np.int16).astype(int) for parts in (left, right))
    else:
        a = left["coarse"].view(np.uint8).astype(int) - (levels + 1)
        b = right["coarse"].view(np.int8).astype(int)
    expected = -2 * (a @ b.T * left["step"] * right["step"].T)
    expected -= 2 * (left["length"] * right["error"].T + left["error"] * right["length"].T)
    np.testing.assert_allclose(all_scores(cheap.scorer(side, side)), expected, 1e-5, 1e-4)
