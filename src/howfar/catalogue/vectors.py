"""Measures between vectors, and between distributions over the same categories."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from howfar.catalogue.measure import RowMeasure
from howfar.catalogue.numbers import (
    Directions,
    Numbers,
    NumbersWithOrder,
    OrderedPair,
    Profiles,
    Ranks,
    RootShares,
    Shares,
    Standardized,
    UnweightedNumbers,
    Whitened,
)
from howfar.catalogue.pair import Pair
from howfar.engine.kernels.expr import Expr, maximum, minimum, parameter, patch, sqrt, where
from howfar.engine.kernels.functions import arcsine_of_root, log, polynomial, power
from howfar.engine.shortcuts import NO_NORM, PRODUCT, Geometry, Likeness

_NEARLY_PARALLEL = 0.99


def _relative(pair: Pair) -> Expr:
    """Each difference over the largest, so that no power of it overflows or vanishes."""
    peak = pair.max(abs(pair.difference))
    return abs(pair.difference) / where(peak > 0, peak, 1)


def _norm(pair: Pair, raised: Expr, root: Callable[[Expr], Expr]) -> Expr:
    peak = pair.max(abs(pair.difference))
    return where(peak < math.inf, peak * root(pair.sum(raised)), peak)


def euclidean(pair: Pair) -> Expr:
    squares = pair.sum(pair.difference**2)
    info = np.finfo(squares.dtype)
    unsafe = (squares < float(info.tiny / info.eps)) | (squares == math.inf)
    # Equal rows are the usual cause, and need no second sum.
    careful = _norm(pair, _relative(pair) ** 2, sqrt)
    differs = unsafe & (pair.max(abs(pair.difference)) != 0)
    return patch(unsafe, patch(differs, careful, sqrt(squares)), sqrt(squares))


def manhattan(pair: Pair) -> Expr:
    return pair.sum(abs(pair.difference))


def chebyshev(pair: Pair) -> Expr:
    return maximum(pair.max(abs(pair.difference)), 0)


def _raised(pair: OrderedPair) -> Expr:
    if pair.order is None:
        return power(_relative(pair), parameter("p", pair.dtype))
    if pair.order == math.inf:
        return where(_relative(pair) == 1, _relative(pair), 0)
    return _relative(pair) ** int(pair.order)


def minkowski(pair: OrderedPair) -> Expr:
    if named := {1: manhattan, 2: euclidean, math.inf: chebyshev}.get(pair.order or 0):
        return named(pair)
    return _norm(pair, _raised(pair), lambda total: power(total, 1 / parameter("p", pair.dtype)))


def _canberra_term(pair: Pair) -> Expr:
    shrink = where(abs(pair.a) + abs(pair.b) == math.inf, 0.5, 1).astype(pair.dtype)
    size = abs(pair.a) * shrink + abs(pair.b) * shrink
    gap = where(shrink < 1, abs(pair.a * shrink - pair.b * shrink), abs(pair.difference))
    return where(size > 0, gap / size, 0)


def braycurtis(pair: Pair) -> Expr:
    gap, size = pair.total(abs(pair.difference)), pair.total(abs(pair.a + pair.b))
    small_a, small_b = pair.a * 2.0**-40, pair.b * 2.0**-40
    shrunk = pair.total(abs(small_a - small_b)) / pair.total(abs(small_a + small_b))
    return patch(gap + size == math.inf, shrunk, where(gap > 0, gap / size, 0))


def _cosine_distance(pair: Pair) -> Expr:
    """1 less the dot product. Near 0 that has lost its digits, so the chord takes over."""
    dot = pair.total(pair.a * pair.b)
    return patch(dot > _NEARLY_PARALLEL, pair.total(pair.difference**2) * 0.5, minimum(1 - dot, 2))


def _cosine_similarity(pair: Pair) -> Expr:
    dot = pair.total(pair.a * pair.b)
    return patch(dot > _NEARLY_PARALLEL, 1 - pair.total(pair.difference**2) * 0.5, maximum(dot, -1))


def angle(pair: Pair) -> Expr:
    """The angle between unit vectors: from the chord to b, or past a right angle, to -b."""
    near = pair.total(pair.difference**2)
    far = patch(near > 3, pair.total((pair.a + pair.b) ** 2), 4 - near)
    smaller = 2 * arcsine_of_root(minimum(near, far) * 0.25)
    return where(near > far, math.pi - smaller, smaller)


def _divergence(pair: Pair) -> Expr:
    """p ln(p / m) + q ln(q / m), where m is their mean."""
    high, low, both = maximum(pair.a, pair.b), minimum(pair.a, pair.b), pair.a + pair.b
    inverse = 1 / maximum(both, float(np.finfo(pair.dtype).tiny))
    logs = high * log(2 * high * inverse) + where(low > 0, low * log(2 * low * inverse), 0)
    # For close p and q those two terms cancel, so there it is a series in their relative gap.
    square = ((high - low) * inverse) ** 2
    orders = range(1, 7 if pair.dtype == "float32" else 14)
    series = both * square * polynomial(square, [0.5 / (k * (2 * k - 1)) for k in orders])
    return where(square > 1 / 16, logs, series)


def _squares_term(pair: Pair) -> Expr:
    return pair.term(_relative(pair) ** 2)


def _absolute_term(pair: Pair) -> Expr:
    return pair.term(_relative(pair))


_vector = partial(
    RowMeasure, family="vectors", encoder=Numbers, term=_squares_term, ignores_zeros=True
)
_norm_of_difference = partial(_vector, triangle=True, is_norm=True, needs_one_scale=True)
_LENGTH, _CHORD = Geometry(2, lambda score: score * score), Geometry(2, lambda score: 2 * score)
_cosine = partial(_vector, distance=_cosine_distance, similarity=_cosine_similarity, range=(0, 2))
_correlation = partial(_cosine, ignores_zeros=False, undefined="all values equal", geometry=_CHORD)
_distribution = partial(
    _vector,
    family="distributions",
    encoder=Shares,
    range=(0, 1),
    triangle=True,
    undefined="all zeros",
)

MEASURES = (
    _norm_of_difference(
        name="euclidean",
        aliases=("l2",),
        formula="sqrt(sum (x - y)^2)",
        suits="straight-line distance between numbers on one scale",
        distance=euclidean,
        geometry=replace(_LENGTH, from_sums=lambda squares, _: sqrt(squares)),
        shows_nan=True,
    ),
    _vector(
        name="sqeuclidean",
        formula="sum (x - y)^2",
        suits="least squares, k-means",
        is_squared_length=True,
        needs_one_scale=True,
        shows_nan=True,
        distance=lambda pair: pair.sum(pair.difference**2),
        geometry=Geometry(2, lambda score: score, lambda squares, _: squares),
    ),
    _norm_of_difference(
        name="manhattan",
        aliases=("cityblock", "l1"),
        formula="sum abs(x - y)",
        suits="numbers with outliers; city blocks",
        distance=manhattan,
        term=_absolute_term,
        geometry=Geometry(1, lambda score: score),
        shows_nan=True,
    ),
    _norm_of_difference(
        name="chebyshev",
        formula="max abs(x - y)",
        suits="tolerances: only the worst column counts",
        encoder=UnweightedNumbers,
        distance=chebyshev,
        term=lambda pair: pair.term(_relative(pair), _relative(pair) == 1),
        geometry=Geometry(math.inf, lambda score: score),
    ),
    _norm_of_difference(
        name="minkowski",
        formula="(sum abs(x - y)^p)^(1/p)",
        suits="anything from manhattan (p = 1) to chebyshev (p = inf)",
        encoder=NumbersWithOrder,
        same_as="euclidean",
        distance=minkowski,
        term=lambda pair: pair.term(_raised(pair)),
    ),
    _cosine(
        name="cosine",
        formula="1 - x.y / (norm x * norm y)",
        suits="direction, whatever the length: embeddings, word counts",
        likeness=Likeness(PRODUCT),
        encoder=Directions,
        shows_nan=True,
        undefined="all zeros",
        geometry=replace(_CHORD, from_sums=lambda _, product: minimum(1 - product, 2)),
    ),
    _vector(
        name="dot",
        formula="similarity: x.y",
        suits="embeddings whose length counts, as recommenders make them",
        similarity=lambda pair: pair.sum(pair.a * pair.b),
        distance=lambda pair: 0 - pair.sum(pair.a * pair.b),
        term=lambda pair: pair.term(pair.a * pair.b),
        term_of="similarity",
        range=(-math.inf, math.inf),
        identity=False,
        undefined="products too large for a float",
        # Searches multiply the reach by a little over 1. That lowers a negative one, so add more.
        geometry=Geometry(NO_NORM, lambda score: 2 * score + 0.005 * abs(score)),
    ),
    _vector(
        name="angular",
        formula="arccos(x.y / (norm x * norm y)), in radians",
        suits="as cosine, where a true metric is needed",
        encoder=Directions,
        shows_nan=True,
        distance=angle,
        range=(0, math.pi),
        triangle=True,
        undefined="all zeros",
        geometry=_LENGTH,  # no chord is longer than its arc
    ),
    _correlation(
        name="correlation",
        formula="1 - Pearson's r",
        suits="the shape of a profile, whatever its level and scale",
        encoder=Profiles,
    ),
    _correlation(
        name="spearman",
        formula="1 - Pearson's r of the two rows' ranks",
        suits="profiles that rise and fall together, however unevenly",
        encoder=Ranks,
    ),
    _vector(
        name="canberra",
        formula="sum abs(x - y) / (abs x + abs y)",
        suits="relative differences, on columns of very different size",
        distance=lambda pair: pair.sum(_canberra_term(pair)),
        term=lambda pair: pair.term(_canberra_term(pair)),
        triangle=True,
    ),
    _vector(
        name="braycurtis",
        formula="sum abs(x - y) / sum abs(x + y)",
        suits="abundances, such as species counts",
        distance=braycurtis,
        term=_absolute_term,
    ),
    _vector(
        name="seuclidean",
        formula="sqrt(sum (x - y)^2 / variance)",
        suits="numbers in different units",
        encoder=Standardized,
        distance=euclidean,
        triangle=True,
    ),
    _vector(
        name="mahalanobis",
        formula="sqrt((x - y)' inverse(covariance) (x - y))",
        suits="numbers in different units that vary together",
        encoder=Whitened,
        ignores_zeros=False,
        distance=euclidean,
        triangle=True,
    ),
)


DISTRIBUTIONS = (
    _distribution(
        name="hellinger",
        formula="norm(sqrt P - sqrt Q) / sqrt 2",
        suits="counts or probabilities over the same categories",
        encoder=RootShares,
        distance=lambda pair: minimum(sqrt(pair.total(pair.difference**2) * 0.5), 1),
        geometry=Geometry(2, lambda score: 2 * score * score),
    ),
    _distribution(
        name="total_variation",
        formula="sum abs(P - Q) / 2",
        suits="the share that must change category",
        distance=lambda pair: minimum(pair.total(abs(pair.difference)) * 0.5, 1),
        term=_absolute_term,
        geometry=Geometry(1, lambda score: 2 * score),
    ),
    _distribution(
        name="jensenshannon",
        formula="sqrt((KL(P, M) + KL(Q, M)) / 2), where M = (P + Q) / 2",
        suits="distributions, in terms of information",
        distance=lambda pair: sqrt(minimum(pair.total(_divergence(pair)) * 0.5, math.log(2))),
        term=lambda pair: pair.term(_divergence(pair)),
        range=(0, math.sqrt(math.log(2))),
    ),
)
